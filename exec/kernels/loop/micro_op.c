/* Finds the runner of a micro-op. */
#include "exec/kernels/loop/micro_op.h"

#include "ir/graph.h"

const sm_micro_op_set *sm_micro_op_set_of(sm_isa isa)
{
    static const sm_micro_op_set *const sets[SM_ISA_COUNT] = {
        [SM_ISA_PORTABLE] = &sm_micro_ops_portable,
#if defined(__aarch64__)
        [SM_ISA_NEON] = &sm_micro_ops_neon,
#elif defined(__x86_64__)
        [SM_ISA_AVX2] = &sm_micro_ops_avx2,
        [SM_ISA_AVX512] = &sm_micro_ops_avx512,
#endif
    };
    return sets[sm_isa_vectors(isa)];
}

static sm_micro_op_runner *find_runner(const sm_micro_op_set *set, int code, sm_type type)
{
    if (code == SM_MICRO_COPY || code == SM_MICRO_SPREAD)
        return set->move;
    switch (type) {
    case SM_S32:
        return set->s32;
    case SM_U32:
        return set->u32;
    case SM_S64:
        return set->s64;
    case SM_U64:
        return set->u64;
    case SM_F32:
        return set->f32;
    case SM_F64:
        return set->f64;
    case SM_C64:
        return set->c64;
    case SM_C128:
        return set->c128;
    default:
        return set->resize;
    }
}

sm_type sm_lane_type(sm_type type)
{
    if (sm_type_bits(type) >= 32)
        return type;
    sm_kind kind = sm_type_kind(type);
    return kind == SM_KIND_REAL ? SM_F32 : kind == SM_KIND_SIGNED ? SM_S32 : SM_U32;
}

sm_op sm_lane_monoid_op(sm_monoid monoid, sm_type type)
{
    return type == SM_PRED && monoid == SM_SUM ? SM_OP_OR : sm_monoid_op(monoid);
}

sm_micro_op sm_micro_op_make(sm_isa isa, int code, sm_type type, int detail)
{
    return (sm_micro_op){.run = find_runner(sm_micro_op_set_of(isa), code, type),
                         .code = code,
                         .detail = detail,
                         .type = type,
                         .in = {1, 2, 3}};
}

void sm_micro_op_apply(const sm_micro_op *micro_op, int64_t count, void *out, const void *x,
                       const void *y)
{
    char *slots[] = {out, (char *)x, (char *)y, NULL};
    micro_op->run(micro_op,
                  &(sm_loop_block){.count = count, .rows = 1, .width = count, .slots = slots});
}

static bool keeps_bits(sm_type from, sm_type to)
{
    sm_type source = sm_lane_type(from), target = sm_lane_type(to);
    if (to == SM_PRED)
        return from == SM_PRED;
    return source == target || (sm_type_is_integer(source) && sm_type_is_integer(target) &&
                                sm_type_size(source) == sm_type_size(target));
}

int sm_conversion_route(sm_type from, sm_type to, sm_type route[2])
{
    bool from_complex = sm_type_kind(from) == SM_KIND_COMPLEX;
    bool to_complex = sm_type_kind(to) == SM_KIND_COMPLEX;
    int count = 0;
    if (from_complex != to_complex) {
        sm_type part = sm_type_component(from_complex ? from : to);
        if (!keeps_bits(from, part))
            route[count++] = part;
        from = part;
    }
    if (!keeps_bits(from, to))
        route[count++] = to;
    return count;
}
