/* RESHAPE and REPACK: the same elements, or the same bits, grouped differently. */
#include "base/scalar.h"
#include "exec/kernels/structured/kernels.h"
#include "exec/kernels/structured/parallel.h"
#include "exec/kernels/structured/views.h"

static void run_reshape(const void *state, const sm_call *call, void *scratch)
{
    (void)state;
    const sm_view *x = call->operands, *result = call->results;
    void *flat = sm_view_is_dense(result) ? result->data : sm_view_is_dense(x) ? x->data : scratch;
    if (flat != x->data || !sm_view_is_dense(x)) {
        sm_view before = sm_view_dense(x->type, &x->box, flat);
        sm_transfer(call->cpu, &before, x);
    }
    if (flat != result->data) {
        sm_view after = sm_view_dense(result->type, &result->box, flat);
        sm_transfer(call->cpu, result, &after);
    }
}

sm_status sm_prepare_reshape(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    (void)arena, (void)err;
    const sm_view *x = call->operands;
    *out = (sm_kernel){.run = run_reshape};
    if (!sm_view_is_dense(x) && !sm_view_is_dense(call->results))
        out->scratch_bytes = sm_box_elements(&x->box) * sm_type_size(x->type);
    return SM_OK;
}

/* The memory of `wide`, seen with the type and box of `narrow`, which has 4 bits at least. */
static sm_view as_pieces(const sm_view *wide, const sm_view *narrow)
{
    int last = wide->box.rank, bits = sm_type_bits(narrow->type);
    sm_view pieces = {
        .type = narrow->type, .box = narrow->box, .data = wide->data, .packed = bits == 4};
    pieces.box.span[last].start = 0;
    for (int d = 0; d < last; d++)
        pieces.stride[d] = wide->stride[d] * (sm_type_bits(wide->type) / bits);
    pieces.stride[last] = 1;
    return sm_view_crop(&pieces, &narrow->box);
}

static void run_repack_bytes(const void *state, const sm_call *call, void *scratch)
{
    (void)state, (void)scratch;
    const sm_view *x = call->operands, *result = call->results;
    bool splits = result->box.rank > x->box.rank;
    sm_view pieces = splits ? as_pieces(x, result) : as_pieces(result, x);
    if (pieces.packed)
        sm_view_copy(splits ? result : &pieces, splits ? &pieces : x);
    else
        sm_transfer(call->cpu, splits ? result : &pieces, splits ? &pieces : x);
}

/* Stores the low bits of `bits` as an element narrower than a byte lies in memory. */
static void store_narrow(sm_type type, char *element, unsigned bits)
{
    if (sm_type_is_integer(type))
        sm_scalar_set_integer(type, element, bits);
    else
        *element = (char)(bits & ((1U << sm_type_bits(type)) - 1));
}

static void run_split_bits(const void *state, const sm_call *call, void *scratch)
{
    (void)state, (void)scratch;
    const sm_view *x = call->operands, *result = call->results;
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&result->box, index); more;
         more = sm_box_next(&result->box, index)) {
        int64_t bit = index[x->box.rank] * sm_type_bits(result->type);
        unsigned char byte = (unsigned char)x->data[sm_view_offset(x, index) + bit / 8];
        store_narrow(result->type, result->data + sm_view_offset(result, index), byte >> bit % 8);
    }
}

static void run_join_bits(const void *state, const sm_call *call, void *scratch)
{
    (void)state, (void)scratch;
    const sm_view *x = call->operands, *result = call->results;
    int last = result->box.rank, bits = sm_type_bits(x->type);
    int64_t index[SM_MAX_RANK];
    for (bool more = sm_box_first(&result->box, index); more;
         more = sm_box_next(&result->box, index)) {
        unsigned char bytes[SM_MAX_ELEMENT_SIZE] = {0};
        for (index[last] = 0; index[last] < x->box.span[last].stop; index[last]++) {
            unsigned piece = (unsigned char)x->data[sm_view_offset(x, index)] & ((1U << bits) - 1);
            int64_t bit = index[last] * bits;
            bytes[bit / 8] |= (unsigned char)(piece << bit % 8);
        }
        char *element = result->data + sm_view_offset(result, index);
        if (sm_type_bits(result->type) < 8)
            store_narrow(result->type, element, bytes[0]);
        else
            memcpy(element, bytes, (size_t)sm_type_size(result->type));
    }
}

sm_status sm_prepare_repack(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    (void)arena, (void)err;
    int from = sm_type_bits(call->operands->type), to = sm_type_bits(call->results->type);
    if (from >= 4 && to >= 4)
        *out = (sm_kernel){.run = run_repack_bytes};
    else
        *out = (sm_kernel){.run = to < from ? run_split_bits : run_join_bits};
    return SM_OK;
}
