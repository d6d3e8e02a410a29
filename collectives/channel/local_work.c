/* Shares a round's folds among threads, and then its copies. */
#include "collectives/channel/local_work.h"

enum {
    PART_BYTES = 16 << 10, /* less work than this is not worth handing to another thread */
    PARTS_PER_THREAD = 2
};

typedef struct {
    const sm_local_work *work;
    bool folds;    /* or else copies */
    int64_t parts; /* of each item */
} local_job;

/* The first dimension that is long enough to cut evenly, or else the longest. */
static int dimension_to_cut(const sm_box *box, int64_t parts)
{
    int best = 0;
    for (int d = 1; d < box->rank; d++) {
        const int64_t length = sm_span_length(box->span[best]);
        if (length % parts && length < 4 * parts && sm_span_length(box->span[d]) > length)
            best = d;
    }
    return best;
}

static sm_view slab_of(const sm_view *view, int d, sm_span indices)
{
    sm_box box = view->box;
    box.span[d] = (sm_span){box.span[d].start + indices.start, box.span[d].start + indices.stop};
    return sm_view_crop(view, &box);
}

static void copy_part(const sm_local_work *work, int64_t parts, int64_t part)
{
    if (parts == 1 || !work->to->box.rank) {
        if (part == 0)
            sm_view_copy(work->to, work->from);
        return;
    }
    const int d = dimension_to_cut(&work->to->box, parts);
    const sm_span indices = sm_span_tile(sm_span_length(work->to->box.span[d]), parts, part);
    if (!sm_span_length(indices))
        return;
    const sm_view to = slab_of(work->to, d, indices), from = slab_of(work->from, d, indices);
    sm_view_copy(&to, &from);
}

static void do_part(void *context, int64_t index, int thread)
{
    (void)thread;
    const local_job *job = context;
    const sm_local_work *work = &job->work[index / job->parts];
    const int64_t part = index % job->parts;
    if (job->folds && work->fold)
        sm_fold_run(work->fold, sm_span_tile(work->fold->target.elements, job->parts, part));
    else if (!job->folds && !work->fold)
        copy_part(work, job->parts, part);
}

static int64_t bytes_of(const sm_local_work *work)
{
    return work->fold ? sm_piece_bytes(&work->fold->target) * work->fold->count
                      : sm_box_elements(&work->to->box) * sm_type_size(work->to->type);
}

static void do_kind(const sm_local_work *work, int count, bool folds, const sm_workers *workers)
{
    int64_t bytes = 0, items = 0;
    for (int i = 0; i < count; i++)
        if (!work[i].fold == !folds) {
            bytes += workers ? bytes_of(&work[i]) : 0;
            items++;
        }
    local_job job = {work, folds, 1};
    if (bytes < 2 * (int64_t)PART_BYTES) {
        for (int i = 0; items && i < count; i++)
            do_part(&job, i, 0);
        return;
    }
    const int64_t wanted = sm_min(bytes / PART_BYTES, PARTS_PER_THREAD * (int64_t)workers->threads);
    job.parts = sm_ceil_div(wanted, items);
    workers->run(workers->pool, count * job.parts, do_part, &job);
}

void sm_do_local_work(const sm_local_work *work, int count, const sm_workers *workers)
{
    do_kind(work, count, true, workers);
    do_kind(work, count, false, workers);
}
