/* Looks through a state at about the speed of memory. */
#include "job/steps/nonfinite.h"

#include <math.h>

#include "base/scalar.h"

static void count_value(sm_nonfinite *counts, double value, int64_t times)
{
    counts->nans += isnan(value) ? times : 0;
    counts->positive += value == INFINITY ? times : 0;
    counts->negative += value == -INFINITY ? times : 0;
}

/* Counts by value, since each one-byte type encodes NaNs and infinities in its own way. */
static void count_bytes(sm_nonfinite *counts, sm_type type, const uint8_t *bytes, int64_t count)
{
    int64_t seen[UINT8_MAX + 1] = {0};
    for (int64_t i = 0; i < count; i++)
        seen[bytes[i]]++;
    for (int byte = 0; byte <= UINT8_MAX; byte++)
        if (seen[byte])
            count_value(counts, sm_scalar_real(type, &(uint8_t){(uint8_t)byte}), seen[byte]);
}

/* In every type wider than a byte, NaNs and infinities have an exponent of all ones, which lies in
 * the last two bytes. */
static void count_tile(sm_nonfinite *counts, const sm_view *tile)
{
    if (tile->packed) /* no 4-bit type has such values */
        return;
    sm_type type = sm_type_component(tile->type);
    int64_t size = sm_type_size(type);
    int64_t bytes = sm_box_elements(&tile->box) * sm_type_size(tile->type);
    const uint8_t *data = (const uint8_t *)tile->data;
    if (size == 1) {
        count_bytes(counts, type, data, bytes);
        return;
    }
    int exponent = type == SM_F16 ? 0x7c00 : type == SM_F64 ? 0x7ff0 : 0x7f80;
    for (const uint8_t *element = data; element < data + bytes; element += size)
        if (((element[size - 1] << 8 | element[size - 2]) & exponent) == exponent)
            count_value(counts, sm_scalar_real(type, element), 1);
}

sm_nonfinite *sm_count_nonfinite(sm_arena *arena, const sm_job *job)
{
    int count = job->program->inputs.count;
    sm_nonfinite *mine = SM_NEW(arena, sm_nonfinite, count);
    for (int i = 0; i < count; i++) {
        if (!job->program->inputs.at[i].fed_by ||
            !sm_type_is_inexact(job->program->body->parameters.at[i]->shape.type))
            continue;
        sm_tiles tiles = sm_job_state_tiles(arena, job, i);
        for (int t = 0; t < tiles.count; t++)
            count_tile(&mine[i], &tiles.at[t]);
    }
    sm_nonfinite *all = sm_job_gather(arena, job, mine, (size_t)count * sizeof *mine);
    for (int64_t i = count; i < (int64_t)count * job->map.ranks; i++) {
        all[i % count].nans += all[i].nans;
        all[i % count].positive += all[i].positive;
        all[i % count].negative += all[i].negative;
    }
    return all;
}

sm_status sm_check_finite(sm_arena *arena, const sm_job *job, const sm_nonfinite *allowed, int step,
                          sm_error *err)
{
    const sm_nonfinite *found = sm_count_nonfinite(arena, job);
    for (int i = 0; i < job->program->inputs.count; i++) {
        bool has_nans = found[i].nans > allowed[i].nans;
        if (has_nans || (found[i].positive && !allowed[i].positive) ||
            (found[i].negative && !allowed[i].negative))
            return sm_fail(err, SM_FAILED, SM_NOWHERE, "after step %d, %s holds %s", step,
                           sm_port_text(arena, job->program, SM_INPUT_SIDE, i),
                           has_nans ? "NaN" : "an infinity");
    }
    return SM_OK;
}
