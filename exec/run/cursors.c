/* Takes a dynamic slice without copying it. */
#include "exec/run/cursors.h"

#include "base/scalar.h"

static void point_at_slice(const void *state, const sm_call *call, void *scratch)
{
    (void)scratch;
    const sm_view *whole = &call->operands[0], *slice = call->results;
    int64_t elements = 0;
    for (int d = 0; d < whole->box.rank; d++) {
        const int64_t room = whole->box.span[d].stop - slice->box.span[d].stop;
        const sm_view *start = &call->operands[1 + d];
        if (room)
            elements +=
                sm_clamp(sm_scalar_index(start->type, start->data), 0, room) * whole->stride[d];
    }
    sm_slot_move(*(sm_slot *const *)state, whole->data + elements * sm_type_size(whole->type));
}

sm_kernel sm_cursor_kernel(sm_slot *const *cursor)
{
    return (sm_kernel){.run = point_at_slice, .state = cursor};
}
