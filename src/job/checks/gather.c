/* In each round, every rank offers one of its tiles to all. */
#include "job/checks/gather.h"

#include <string.h>

#include "formats/tensor/slabs.h"

static int64_t bytes_of(const sm_view *tile)
{
    return sm_box_elements(&tile->box) * sm_type_size(tile->type) >> tile->packed;
}

static int64_t bytes_from(const sm_view *tile, int64_t offset, int64_t most)
{
    return sm_max(0, sm_min(most, bytes_of(tile) - offset));
}

/* Gives all ranks' tiles. They travel in parts, as a gather takes the same size from every rank. */
static sm_tiles gather_tiles(sm_arena *arena, const sm_job *job, const sm_view *mine)
{
    enum { PART_BYTES = 1 << 20 };
    const int ranks = sm_world_size(job->world);
    const sm_tiles all = sm_tiles_like(
        arena, (sm_tiles){sm_job_gather(arena, job, mine, sizeof *mine), ranks, ranks});
    int64_t longest = 0;
    for (int rank = 0; rank < ranks; rank++)
        longest = sm_max(longest, bytes_of(&all.at[rank]));
    const int64_t part = sm_min(longest, PART_BYTES);
    char *sent = SM_NEW(arena, char, part), *received = SM_NEW(arena, char, part *ranks);
    for (int64_t offset = 0; offset < longest; offset += part) {
        if (offset < bytes_of(mine))
            memcpy(sent, mine->data + offset, (size_t)bytes_from(mine, offset, part));
        sm_world_gather(job->world, sent, received, (size_t)part);
        for (int rank = 0; rank < ranks; rank++)
            if (offset < bytes_of(&all.at[rank]))
                memcpy(all.at[rank].data + offset, received + rank * part,
                       (size_t)bytes_from(&all.at[rank], offset, part));
    }
    return all;
}

static void gather_input(sm_arena *arena, const sm_job *to, const sm_job *from, int input)
{
    const sm_tiles targets = sm_job_tiles(arena, to, SM_INPUT_SIDE, input);
    const sm_tiles sources = sm_job_state_tiles(arena, from, input);
    const sm_view nothing = {.type = SM_U8, .box = {.rank = 1}, .data = SM_NEW(arena, char, 1)};
    int64_t rounds = sources.count;
    sm_world_max(from->world, &rounds, 1);
    for (int round = 0; round < rounds; round++) {
        const sm_tiles all =
            gather_tiles(arena, from, round < sources.count ? &sources.at[round] : &nothing);
        for (int rank = 0; rank < all.count; rank++)
            for (int t = 0; bytes_of(&all.at[rank]) && t < targets.count; t++)
                sm_copy_overlap(&targets.at[t], &all.at[rank]);
    }
}

void sm_job_gather_inputs(const sm_job *to, const sm_job *from)
{
    for (int input = 0; input < from->program->inputs.count; input++) {
        sm_arena *scratch = sm_arena_child(from->arena);
        gather_input(scratch, to, from, input);
        sm_arena_destroy(scratch);
    }
}
