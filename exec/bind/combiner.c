#include "exec/bind/combiner.h"

#include "exec/kernels/loop/micro_op.h"
#include "sharding/placement.h"

typedef struct {
    sm_combiner base;
    sm_micro_op combine, widen, narrow;
} combiner;

static void combine(const sm_combiner *self, int64_t count, void *out, const void *left,
                    const void *right)
{
    sm_micro_op_apply(&((const combiner *)self)->combine, count, out, left, right);
}

static void widen(const sm_combiner *self, int64_t count, void *out, const void *in)
{
    sm_micro_op_apply(&((const combiner *)self)->widen, count, out, in, NULL);
}

static void narrow(const sm_combiner *self, int64_t count, void *out, const void *in)
{
    sm_micro_op_apply(&((const combiner *)self)->narrow, count, out, in, NULL);
}

/* All terms of a look-up but one are -0, which as an integer is the least. So taking the greatest
 * keeps every bit of the one that was found, even of a NaN. */
static bool merges_bits(const sm_value *partial)
{
    sm_type type = partial->shape.type;
    const sm_node *node = partial->node;
    return node && (node->op == SM_OP_GATHER || node->op == SM_OP_DYNAMIC_SLICE) &&
           (type == SM_F16 || type == SM_BF16 || type == SM_F32 || type == SM_F64);
}

/* Combines elements of type `stored` as if they were of `type`. */
static const sm_combiner *create(sm_arena *arena, sm_isa isa, sm_type stored, sm_type type,
                                 sm_monoid monoid)
{
    sm_type lane = sm_lane_type(type);
    /* Narrow integers lose nothing between two levels of the tree, but narrow reals would round. */
    combiner c = {{.lane = lane == type ? stored : lane,
                   .partial = sm_type_kind(type) == SM_KIND_REAL ? lane : stored,
                   .combine = combine,
                   .widen = widen,
                   .narrow = narrow},
                  sm_micro_op_make(isa, sm_lane_monoid_op(monoid, type), lane, 0),
                  sm_micro_op_make(isa, SM_MICRO_WIDEN, type, 0),
                  sm_micro_op_make(isa, SM_MICRO_NARROW, type, 0)};
    return SM_COPY(arena, &c, 1);
}

const sm_combiner *sm_combiner_of(sm_arena *arena, sm_isa isa, sm_type type, sm_monoid monoid)
{
    return create(arena, isa, type, type, monoid);
}

const sm_combiner *sm_combiner_for(sm_arena *arena, sm_isa isa, const sm_value *partial)
{
    sm_type type = partial->shape.type;
    if (!merges_bits(partial))
        return sm_combiner_of(arena, isa, type, partial->placement->reduction);
    return create(arena, isa, type,
                  type == SM_F64   ? SM_S64
                  : type == SM_F32 ? SM_S32
                                   : SM_S16,
                  SM_MAX);
}
