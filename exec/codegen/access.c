/* Chooses the instructions for each pattern of addresses. */
#include "exec/codegen/access.h"

#include <assert.h>

#include "exec/codegen/module.h"
#include "exec/codegen/ops/instructions.h"

/* Up to this stride, loading all that lies between the lanes is quicker than picking them out. */
enum { DENSE_STRIDE = 4 };

/* An access to reals, integers or stored bits. It takes one part of a complex number. */
typedef struct {
    sm_code *code;
    const char *element, *vector; /* LLVM's types */
    int lanes, size;
    sm_code_pointer base;
    int64_t stride;
    sm_code_value offsets, mask;
    int offset_bytes; /* what an offset counts */
} plain_access;

static plain_access plain(sm_code *code, const sm_code_access *access, int part)
{
    const int size = sm_type_size(sm_type_component(access->type));
    const int whole = sm_type_size(access->type);
    plain_access a = {
        .code = code,
        .element = sm_code_stored_type(access->type),
        .lanes = access->lanes,
        .size = size,
        .base = sm_code_offset(code, access->base, (sm_code_value){0}, 0, (int64_t)part * size),
        .stride = access->stride * (whole / size),
        .offsets = access->offsets,
        .mask = access->mask,
        .offset_bytes = whole};
    a.vector = sm_code_vector_of(code, a.element, a.lanes);
    if (a.offsets.lanes == 1) {
        a.base = sm_code_offset(code, a.base, a.offsets, whole, 0);
        a.offsets = (sm_code_value){0};
        a.stride = 0;
    }
    if (a.lanes == 1)
        a.stride = 1;
    return a;
}

static const int *strided_picks(sm_code *code, int lanes, int first, int step)
{
    int *picks = SM_NEW(sm_code_arena(code), int, lanes);
    for (int i = 0; i < lanes; i++)
        picks[i] = first + i * step;
    return picks;
}

static const char *reversed(const plain_access *a, const char *element, const char *x)
{
    return sm_code_pick(a->code, element, a->lanes, x, NULL,
                        strided_picks(a->code, a->lanes, a->lanes - 1, -1), a->lanes);
}

static const char *lane_address(const plain_access *a, int lane)
{
    if (a->offsets.text)
        return sm_code_offset(a->code, a->base, sm_code_slice(a->code, a->offsets, lane, 1),
                              a->offset_bytes, 0)
            .text;
    return sm_code_offset(a->code, a->base, (sm_code_value){0}, 0, lane * a->stride * a->size).text;
}

/* The same lanes of a descending access, from the lowest address up. */
static plain_access ascending(const plain_access *a)
{
    plain_access up = *a;
    up.base.text = lane_address(a, a->lanes - 1);
    up.stride = -a->stride;
    if (a->mask.lanes > 1)
        up.mask.text = reversed(a, "i1", a->mask.text);
    return up;
}

static const char *all_addresses(const plain_access *a)
{
    sm_code_value offsets = a->offsets;
    if (!offsets.text)
        offsets =
            sm_code_immediate(a->code, "mul", sm_code_iota(a->code, SM_S64, a->lanes), a->stride);
    return sm_code_assign(a->code, "getelementptr [%d x i8], ptr %s, %s %s",
                          a->offsets.text ? a->offset_bytes : a->size, a->base.text,
                          sm_code_type(a->code, offsets.type, a->lanes), offsets.text);
}

static const char *lane_mask(const plain_access *a)
{
    return a->mask.text ? sm_code_splat(a->code, a->mask, a->lanes).text : "splat (i1 true)";
}

/* Whether to leave the lanes' addresses to LLVM, as a gather or a scatter. */
static bool uses_intrinsic(const plain_access *a)
{
    const sm_isa isa = sm_code_isa(a->code);
    const bool has_gathers = sm_isa_vectors(isa) == SM_ISA_AVX512 || sm_code_uses_sve(isa);
    return a->mask.text || (a->offsets.text && has_gathers && a->size >= 4 && a->lanes >= 8);
}

static bool is_contiguous(const plain_access *a)
{
    return !a->offsets.text && a->stride == 1;
}

/* Loads */

static const char *load_plain(const plain_access *a);

/* A mask of one lane turns the whole access off, so it is a branch. */
static const char *load_if(const plain_access *a)
{
    plain_access unmasked = *a;
    unmasked.mask = (sm_code_value){0};
    const sm_code_pointer slot = sm_code_stack(a->code, (int64_t)a->lanes * a->size);
    sm_code_line(a->code, "store %s zeroinitializer, ptr %s, align 1", a->vector, slot.text);
    sm_code_if(a->code, a->mask);
    sm_code_line(a->code, "store %s %s, ptr %s, align 1", a->vector, load_plain(&unmasked),
                 slot.text);
    sm_code_end(a->code);
    return sm_code_assign(a->code, "load %s, ptr %s, align 1", a->vector, slot.text);
}

static const char *load_masked(const plain_access *a)
{
    sm_code *code = a->code;
    const char *suffix = sm_code_mangled(code, a->element, a->lanes), *mask = lane_mask(a);
    if (is_contiguous(a))
        return sm_code_assign(
            code,
            "call %s @llvm.masked.load.%s.p0(ptr %s, i32 %d, <%d x i1> %s, %s zeroinitializer)",
            a->vector, suffix, a->base.text, a->size, a->lanes, mask, a->vector);
    return sm_code_assign(code,
                          "call %s @llvm.masked.gather.%s.v%dp0(<%d x ptr> %s, i32 %d, "
                          "<%d x i1> %s, %s zeroinitializer)",
                          a->vector, suffix, a->lanes, a->lanes, all_addresses(a), a->size,
                          a->lanes, mask, a->vector);
}

static const char *load_lanes(const plain_access *a)
{
    const char *x = "poison";
    for (int i = 0; i < a->lanes; i++) {
        const char *element = sm_code_assign(a->code, "load %s, ptr %s, align %d", a->element,
                                             lane_address(a, i), a->size);
        x = sm_code_assign(a->code, "insertelement %s %s, %s %s, i32 %d", a->vector, x, a->element,
                           element, i);
    }
    return x;
}

static const char *load_plain(const plain_access *a)
{
    if (a->mask.lanes == 1)
        return load_if(a);
    if (!a->offsets.text && a->stride < 0 && a->stride >= -DENSE_STRIDE) {
        const plain_access up = ascending(a);
        return reversed(a, a->element, load_plain(&up));
    }
    if (uses_intrinsic(a))
        return load_masked(a);
    if (a->offsets.text || a->stride < 0 || a->stride > DENSE_STRIDE)
        return load_lanes(a);
    const int stride = (int)a->stride, span = (a->lanes - 1) * stride + 1;
    const char *all =
        sm_code_assign(a->code, "load %s, ptr %s, align %d",
                       sm_code_vector_of(a->code, a->element, span), a->base.text, a->size);
    return stride == 1 ? all
                       : sm_code_pick(a->code, a->element, span, all, NULL,
                                      strided_picks(a->code, a->lanes, 0, stride), a->lanes);
}

/* Adjacent complex numbers are twice as many adjacent reals. */
static bool is_run_of_pairs(const sm_code_access *access)
{
    return access->lanes > 1 && access->stride == 1 && !access->offsets.text;
}

static sm_code_access as_reals(sm_code *code, const sm_code_access *access)
{
    sm_code_access reals = *access;
    reals.type = sm_type_component(access->type);
    reals.lanes *= 2;
    if (access->mask.lanes > 1) {
        int *picks = SM_NEW(sm_code_arena(code), int, reals.lanes);
        for (int i = 0; i < reals.lanes; i++)
            picks[i] = i / 2;
        reals.mask = sm_code_shuffle(code, access->mask, (sm_code_value){0}, picks, reals.lanes);
    }
    return reals;
}

static sm_code_value load_complex(sm_code *code, const sm_code_access *access)
{
    const char *parts[2];
    if (is_run_of_pairs(access)) {
        const sm_code_access reals = as_reals(code, access);
        const sm_code_value both = sm_code_load(code, &reals);
        for (int part = 0; part < 2; part++)
            parts[part] =
                sm_code_shuffle(code, both, (sm_code_value){0},
                                strided_picks(code, access->lanes, part, 2), access->lanes)
                    .text;
    } else {
        for (int part = 0; part < 2; part++) {
            const plain_access a = plain(code, access, part);
            parts[part] = load_plain(&a);
        }
    }
    return (sm_code_value){
        .type = access->type, .lanes = access->lanes, .text = parts[0], .imaginary = parts[1]};
}

sm_code_value sm_code_load(sm_code *code, const sm_code_access *access)
{
    const bool repeats = access->offsets.text ? access->offsets.lanes == 1 : access->stride == 0;
    if (repeats && access->lanes > 1 && access->mask.lanes <= 1) {
        sm_code_access one = *access;
        one.lanes = 1;
        return sm_code_splat(code, sm_code_load(code, &one), access->lanes);
    }
    if (sm_type_kind(access->type) == SM_KIND_COMPLEX)
        return load_complex(code, access);
    const plain_access a = plain(code, access, 0);
    return sm_code_from_stored(code, access->type, access->lanes, load_plain(&a));
}

/* Stores */

static void store_masked(const plain_access *a, const char *x)
{
    sm_code *code = a->code;
    const char *suffix = sm_code_mangled(code, a->element, a->lanes), *mask = lane_mask(a);
    if (is_contiguous(a))
        sm_code_line(code,
                     "call void @llvm.masked.store.%s.p0(%s %s, ptr %s, i32 %d, <%d x i1> %s)",
                     suffix, a->vector, x, a->base.text, a->size, a->lanes, mask);
    else
        sm_code_line(
            code,
            "call void @llvm.masked.scatter.%s.v%dp0(%s %s, <%d x ptr> %s, i32 %d, <%d x i1> %s)",
            suffix, a->lanes, a->vector, x, a->lanes, all_addresses(a), a->size, a->lanes, mask);
}

static void store_plain(const plain_access *a, const char *x)
{
    if (a->mask.lanes == 1) {
        plain_access unmasked = *a;
        unmasked.mask = (sm_code_value){0};
        sm_code_if(a->code, a->mask);
        store_plain(&unmasked, x);
        sm_code_end(a->code);
    } else if (!a->offsets.text && a->stride == -1) {
        const plain_access up = ascending(a);
        store_plain(&up, reversed(a, a->element, x));
    } else if (uses_intrinsic(a)) {
        store_masked(a, x);
    } else if (is_contiguous(a)) {
        sm_code_line(a->code, "store %s %s, ptr %s, align %d", a->vector, x, a->base.text, a->size);
    } else {
        for (int i = 0; i < a->lanes; i++) {
            const char *element = sm_code_pick(a->code, a->element, a->lanes, x, NULL, &i, 1);
            sm_code_line(a->code, "store %s %s, ptr %s, align %d", a->element, element,
                         lane_address(a, i), a->size);
        }
    }
}

static void store_pairs(sm_code *code, const sm_code_access *access, sm_code_value value)
{
    const sm_code_access reals = as_reals(code, access);
    int *picks = SM_NEW(sm_code_arena(code), int, reals.lanes);
    for (int i = 0; i < reals.lanes; i++)
        picks[i] = i / 2 + i % 2 * access->lanes;
    sm_code_value both = {.type = reals.type, .lanes = reals.lanes};
    both.text = sm_code_pick(code, sm_code_stored_type(reals.type), access->lanes, value.text,
                             value.imaginary, picks, reals.lanes);
    sm_code_store(code, &reals, both);
}

void sm_code_store(sm_code *code, const sm_code_access *access, sm_code_value value)
{
    assert(value.type == access->type);
    value = sm_code_splat(code, value, access->lanes);
    if (value.imaginary && is_run_of_pairs(access)) {
        store_pairs(code, access, value);
        return;
    }
    plain_access a = plain(code, access, 0);
    store_plain(&a, sm_code_to_stored(code, value));
    if (value.imaginary) {
        a = plain(code, access, 1);
        store_plain(&a, value.imaginary);
    }
}

sm_code_value sm_code_load_at(sm_code *code, sm_code_pointer at, sm_type type, int lanes)
{
    return sm_code_load(code,
                        &(sm_code_access){.base = at, .type = type, .lanes = lanes, .stride = 1});
}

void sm_code_store_at(sm_code *code, sm_code_pointer at, sm_code_value value)
{
    sm_code_store(
        code, &(sm_code_access){.base = at, .type = value.type, .lanes = value.lanes, .stride = 1},
        value);
}
