/* The stages that join the outputs in one .npz file. No rank holds more than its own tiles and one
 * slab. */
#include "cli/job.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "formats/tensor/npz_writer.h"

typedef struct {
    const sm_job *job;
    int count, rank;
    sm_shape *shapes;
    sm_tiles *tiles;
    sm_npz_writer writer;
} joiner;

/* Whether the tiles would take many short writes, as the columns of a tall matrix do. */
static bool is_scattered(const joiner *j, int output)
{
    enum { FEW_WRITES = 256, SHORT_WRITE = 4096 };
    const sm_shape *shape = &j->shapes[output];
    int64_t writes = 0, bytes = 0;
    for (int i = 0; i < j->tiles[output].count; i++) {
        const sm_box *box = &j->tiles[output].at[i].box;
        sm_slabs slabs = sm_slabs_of(shape, box, 0, NULL);
        writes += sm_slabs_count(&slabs);
        bytes += sm_box_elements(box) * sm_type_size(shape->type);
    }
    return writes > FEW_WRITES && bytes / writes < SHORT_WRITE;
}

/* The ranks put the tensor together slab by slab, and the first `writers` take turns to write. */
static void write_merged(joiner *j, int output, int writers)
{
    sm_box whole = sm_box_whole(&j->shapes[output]);
    sm_slabs slabs = sm_slabs_of(&j->shapes[output], &whole, 0, j->writer.buffer);
    int turn = 0;
    for (sm_slab slab; sm_slabs_next(&slabs, &slab); turn = (turn + 1) % writers) {
        memset(slab.view.data, 0, (size_t)slab.size);
        for (int i = 0; i < j->tiles[output].count; i++)
            sm_copy_overlap(&slab.view, &j->tiles[output].at[i]);
        sm_world_xor(j->job->world, turn, slab.view.data, (size_t)slab.size);
        if (j->rank == turn)
            sm_npz_write_slab(&j->writer, output, &slab);
    }
}

/* Every rank writes its part in place, and rank 0 learns the CRCs. */
static void write_elements(joiner *j)
{
    sm_world *world = j->job->world;
    int64_t *scattered = SM_NEW(j->job->arena, int64_t, j->count);
    for (int output = 0; output < j->count; output++)
        scattered[output] = is_scattered(j, output);
    sm_world_max(world, scattered, j->count);
    for (int output = 0; output < j->count; output++) {
        if (scattered[output])
            write_merged(j, output, sm_world_size(world));
        else
            for (int i = 0; i < j->tiles[output].count; i++)
                sm_npz_write_tile(&j->writer, output, &j->tiles[output].at[i]);
    }
    sm_world_xor(world, 0, j->writer.crc_shares, j->count * sizeof *j->writer.crc_shares);
}

/* A pipe needs each CRC before its member, so the elements go by twice: first to no file. */
static void write_in_order(joiner *j, const sm_destination *file)
{
    write_elements(j);
    j->writer.descriptor = file ? fileno(file->stream) : -1;
    j->writer.in_order = true;
    for (int output = 0; output < j->count; output++) {
        uint32_t shares = j->writer.crc_shares[output];
        sm_npz_write_header(&j->writer, output);
        write_merged(j, output, 1);
        j->writer.crc_shares[output] = shares;
    }
    sm_npz_write_directory(&j->writer);
}

static sm_status write_in_place(joiner *j, const char *temporary, sm_error *err)
{
    sm_npz_writer *writer = &j->writer;
    writer->descriptor = open(temporary, O_WRONLY | O_CLOEXEC);
    if (writer->descriptor < 0)
        sm_error_set(
            err, SM_FAILED, (sm_loc){.file = j->job->request->outputs},
            "rank %d cannot open what rank 0 created (%s); all ranks must share the folder",
            j->rank, strerror(errno));
    sm_status status =
        sm_world_agree(j->job->world, writer->descriptor < 0 ? SM_FAILED : SM_OK, err);
    if (status == SM_OK)
        write_elements(j);
    if (status == SM_OK && j->rank == 0) {
        for (int output = 0; output < j->count; output++)
            sm_npz_write_header(writer, output);
        sm_npz_write_directory(writer);
    }
    /* A network file system reports a full disk only now. */
    if (writer->descriptor >= 0 && close(writer->descriptor) != 0 && !writer->cause)
        writer->cause = errno;
    return status;
}

static joiner start_joining(const sm_job *job)
{
    joiner j = {
        .job = job, .count = job->program->outputs.count, .rank = sm_world_rank(job->world)};
    j.shapes = SM_NEW(job->arena, sm_shape, j.count);
    j.tiles = SM_NEW(job->arena, sm_tiles, j.count);
    for (int output = 0; output < j.count; output++) {
        j.shapes[output] = *sm_executable_output_shape(job->executable, output);
        j.tiles[output] = sm_job_tiles(job->arena, job, SM_OUTPUT_SIDE, output);
    }
    j.writer = sm_npz_writer_create(job->arena, j.shapes, j.count);
    return j;
}

sm_status sm_job_write_outputs(sm_job *job, sm_error *err)
{
    const char *path = job->request->outputs;
    if (!path)
        return SM_OK;
    sm_status status =
        job->speaks ? sm_destination_open(job->arena, path, &job->outputs_file, err) : SM_OK;
    SM_TRY(sm_world_agree(job->world, status, err));
    const sm_destination *file = job->outputs_file;
    char temporary[PATH_MAX] = "";
    if (file && file->temporary)
        snprintf(temporary, sizeof temporary, "%s", file->temporary);
    sm_world_broadcast(job->world, 0, temporary, sizeof temporary);

    joiner j = start_joining(job);
    if (*temporary)
        SM_TRY(write_in_place(&j, temporary, err));
    else
        write_in_order(&j, file);
    if (j.writer.cause)
        return sm_fail(err, SM_FAILED, (sm_loc){.file = file ? file->path : path},
                       "cannot write: %s", strerror(j.writer.cause));
    return SM_OK;
}

sm_status sm_job_commit_outputs(sm_job *job, sm_error *err)
{
    return job->outputs_file ? sm_destination_close(job->outputs_file, err) : SM_OK;
}
