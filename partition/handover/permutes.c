/* Carries an irregular exchange in rounds of permutes. Each sender cuts out a window that holds its
 * piece, and each receiver writes the piece from that window into its tile. */
#include <limits.h>

#include "partition/handover/localiser.h"
#include "sharding/padded.h"

/* One dimension of a round. A window starts before its piece where it would otherwise stick out of
 * the receiver's tile. */
typedef struct {
    sm_per_device source, target; /* where the window starts in the two tiles */
    sm_per_device shift, length;  /* of the piece: minus its start in the window, and its size */
} round_dim;

static round_dim lay_out(const sm_localiser *l, const sm_permute_round *round, const sm_split *from,
                         const sm_split *to, int dim)
{
    int64_t *source = sm_blank_numbers(l), *target = sm_blank_numbers(l);
    int64_t *shift = sm_blank_numbers(l), *length = sm_blank_numbers(l);
    for (int d = 0; d < l->devices->count; d++) {
        const sm_route *route = round->receiving[d];
        if (!route)
            continue;
        const sm_span piece = route->box.span[dim];
        const int64_t start = piece.start - sm_split_span(to, d).start;
        target[d] = sm_min(start, to->longest - round->size[dim]);
        shift[d] = target[d] - start;
        length[d] = sm_span_length(piece);
        source[route->from] = piece.start + shift[d] - sm_split_span(from, route->from).start;
    }
    return (round_dim){sm_per_device_of(l, source), sm_per_device_of(l, target),
                       sm_per_device_of(l, shift), sm_per_device_of(l, length)};
}

static sm_value *send_round(sm_localiser *l, const sm_permute_round *round, sm_value *window)
{
    int64_t *pairs = SM_NEW(l->arena, int64_t, 2 * l->devices->count);
    int count = 0;
    for (int d = 0; d < l->devices->count; d++)
        if (round->receiving[d] && round->receiving[d]->from != d) {
            pairs[count++] = round->receiving[d]->from;
            pairs[count++] = d;
        }
    if (!count)
        return window;
    return *sm_local_emit(
        l, sm_local_collective(l, SM_OP_COLLECTIVE_PERMUTE, window, (sm_ints){pairs, count}, 2),
        NULL);
}

/* Whether the device receives in this round; NULL if all do that have a box. */
static sm_value *is_receiver(sm_localiser *l, const sm_permute_round *round, const sm_placement *to)
{
    int64_t *flags = sm_blank_numbers(l);
    for (int d = 0; d < l->devices->count; d++)
        if (sm_placement_elements(to, d))
            flags[d] = round->receiving[d] != NULL;
    const sm_per_device receives = sm_per_device_of(l, flags);
    return receives.at ? sm_compare_with(l, SM_EQ, sm_own_number(l, receives), sm_uniform(1))
                       : NULL;
}

typedef struct {
    const sm_placement *from, *to;
    sm_monoid reduction; /* if the exchange settles */
    sm_value *source, *target;
} transfer;

/* While the target is NULL, no piece has arrived that a window could spoil. */
static void run_round(sm_localiser *l, transfer *t, const sm_permute_round *round)
{
    const sm_shape tile = sm_tile_shape(t->to, t->source->shape.type);
    round_dim dims[SM_MAX_RANK];
    sm_value *window = t->source, *starts[SM_MAX_RANK] = {0};
    for (int d = 0; d < tile.rank; d++) {
        dims[d] = lay_out(l, round, t->from->dim[d], t->to->dim[d], d);
        window = sm_take_window(l, window, d, dims[d].source, round->size[d], NULL);
        starts[d] = sm_own_number(l, dims[d].target);
    }
    window = send_round(l, round, window);
    if (!t->target) {
        for (int d = 0; d < tile.rank; d++)
            window =
                sm_take_window(l, window, d, sm_add_multiple(l, sm_uniform(0), -1, dims[d].target),
                               tile.dim[d], NULL);
        t->target = window;
        return;
    }
    sm_value *is_piece = is_receiver(l, round, t->to);
    if (is_piece)
        is_piece = sm_repeat(l, is_piece, &window->shape);
    for (int d = 0; d < tile.rank; d++)
        if (dims[d].length.least < round->size[d])
            is_piece = sm_both(l, is_piece,
                               sm_is_within(l, &window->shape, d, sm_own_number(l, dims[d].shift),
                                            dims[d].length));
    sm_value *old =
        is_piece || t->reduction ? sm_read_box(l, t->target, starts, round->size) : NULL;
    if (t->reduction)
        window = sm_emit_binary(&l->emit, sm_monoid_op(t->reduction), old, window);
    t->target = sm_write_box(l, t->target, sm_where(l, is_piece, window, old), starts);
}

static bool is_idle(const sm_localiser *l, const sm_permute_round *round)
{
    bool idle = true;
    for (int d = 0; d < l->devices->count; d++)
        idle &= !round->receiving[d];
    return idle;
}

sm_value *sm_permute(sm_localiser *l, sm_value *x, const sm_placement *from, const sm_placement *to)
{
    transfer t = {from, to, to->partial ? SM_NO_MONOID : from->reduction, x, NULL};
    const sm_shape tile = sm_tile_shape(to, x->shape.type);
    if (t.reduction)
        t.target = sm_emit_identity(&l->emit, &tile, t.reduction);
    const sm_permute_rounds rounds = sm_pack_routes(l->arena, l->devices, from, to, INT_MAX);
    for (int r = is_idle(l, rounds.at); r < rounds.count; r++)
        run_round(l, &t, &rounds.at[r]);
    return t.target;
}
