/* Finds where a band lies, and runs its kernel there. */
#include "exec/run/bands.h"

sm_span sm_band_span(const sm_bands *bands, int64_t number)
{
    int last = bands->box.rank - 1;
    int64_t start = bands->tile.span[last].start + (bands->first + number) * bands->length;
    return sm_span_intersect((sm_span){start, start + bands->length}, bands->box.span[last]);
}

/* Sets `offset` to the band's first index, counted from the box's. */
static const sm_band_kernel *locate(const sm_bands *b, int64_t band, int64_t *offset)
{
    int last = b->box.rank - 1;
    int64_t number = band % b->per_line, line = band / b->per_line;
    offset[last] = sm_band_span(b, number).start - b->box.span[last].start;
    for (int d = last - 1; d >= 0; d--) {
        offset[d] = line % sm_span_length(b->box.span[d]);
        line /= sm_span_length(b->box.span[d]);
    }
    return &b->kernels[number == 0                 ? SM_FIRST_BAND
                       : number == b->per_line - 1 ? SM_LAST_BAND
                                                   : SM_MIDDLE_BAND];
}

static char *data_at(const sm_bands *b, const sm_call *call, int index, const int64_t *offset)
{
    const sm_view *whole = sm_call_view(call, index);
    int64_t elements = 0;
    for (int d = 0; d < b->box.rank; d++)
        if (b->dim[index][d] >= 0)
            elements += offset[d] * whole->stride[b->dim[index][d]];
    return whole->data + elements * sm_type_size(whole->type);
}

double sm_band_position(const sm_bands *bands, int64_t band)
{
    int64_t offset[SM_MAX_RANK], before = 0;
    locate(bands, band, offset);
    for (int d = 0; d < bands->box.rank; d++)
        before = before * sm_span_length(bands->tile.span[d]) + bands->box.span[d].start -
                 bands->tile.span[d].start + offset[d];
    return (double)before / (double)sm_box_elements(&bands->tile);
}

sm_view sm_band_view(const sm_bands *bands, const sm_call *call, int index, int64_t band)
{
    int64_t offset[SM_MAX_RANK];
    sm_view view = locate(bands, band, offset)->views[index];
    view.data = data_at(bands, call, index, offset);
    return view;
}

typedef struct {
    const sm_bands *bands;
    const sm_call *call;
    int64_t first;
    char *scratch;
} band_job;

/* Copies only the dimensions that a view has, which are a small part of its struct. */
static void copy_layout(sm_view *to, const sm_view *from)
{
    to->type = from->type;
    to->packed = to->starts_high = false;
    to->box.rank = from->box.rank;
    for (int d = 0; d < from->box.rank; d++) {
        to->box.span[d] = from->box.span[d];
        to->stride[d] = from->stride[d];
    }
}

static void run_band(void *context, int64_t index, int thread)
{
    const band_job *e = context;
    const sm_bands *b = e->bands;
    char *scratch = e->scratch + thread * b->thread_bytes;
    int64_t offset[SM_MAX_RANK];
    const sm_band_kernel *m = locate(b, e->first + index, offset);
    sm_view *views = (sm_view *)scratch;
    for (int s = 0; s < b->view_count; s++) {
        copy_layout(&views[s], &m->views[s]);
        views[s].data = data_at(b, e->call, s, offset);
    }
    const sm_call call = {e->call->node, views, views + e->call->node->operand_count, &b->cpu};
    m->kernel.run(m->kernel.state, &call, scratch + b->views_bytes);
}

void sm_bands_run(const sm_bands *bands, const sm_call *call, sm_span which, void *scratch)
{
    band_job e = {bands, call, which.start, scratch};
    sm_pool_run(bands->threads > 1 ? call->cpu->pool : NULL, sm_span_length(which), run_band, &e);
}

void sm_bands_run_all(const void *state, const sm_call *call, void *scratch)
{
    sm_bands_run(state, call, (sm_span){0, ((const sm_bands *)state)->count}, scratch);
}
