/* Checks a node against its target's signature, and runs the routine on each problem of the batch.
 * Problems are solved in turn, since not every LAPACK may be called from several threads. Small
 * ones need no LAPACK, and are solved many at a time on all threads. */
#include <limits.h>
#include <math.h>
#include <pthread.h>

#include "base/scalar.h"
#include "exec/kernels/lapack/small.h"
#include "exec/kernels/lapack/targets.h"
#include "exec/kernels/linalg.h"
#include "exec/kernels/structured/parallel.h"
#include "exec/kernels/structured/views.h"
#include "ir/matrix_op.h"

enum {
    UNKNOWN = -1,
    BLOCK_ELEMENTS = 1024,
    SMALL_BLOCK_ELEMENTS = 4096,
    FEWEST_SMALL_PROBLEMS = 4,
    BLOCK_WORK = 66,  /* per row or column: enough for LAPACK's largest block size, 64 */
    FIXED_WORK = 4200 /* for the triangular factor of one block of reflectors */
};

/* An operand or result, in scratch. Problems are copied there a block at a time, and each starts
 * on a cache line, so that its place in the block cannot change how it is rounded. */
typedef struct {
    sm_view matrix; /* of one problem, without data */
    int64_t at, bytes;
    bool is_fresh, is_status, is_spared;
} slot;

typedef struct {
    const sm_target *target;
    sm_problem problem; /* without addresses */
    sm_matrix_op op;
    int batch_rank;
    bool by_rows; /* matrices are staged row-major, so that LAPACK sees their transposes */
    sm_small_routine *small; /* or NULL */
    int64_t pitch;           /* for `small`: the problems of a block, and a few unused ones */
    sm_blocks blocks;
    slot in[SM_MAX_OPERANDS], out[SM_MAX_RESULTS];
    int64_t work_at, real_work_at, integer_work_at, scratch_bytes;
} batch_state;

/* Copies a block of problems between a slot and the call's view. */
static void transfer(const batch_state *b, const sm_call *call, const sm_box *block, const slot *s,
                     char *scratch, const sm_view *view, bool to_slot)
{
    if (s->is_spared)
        return;
    sm_view staged = sm_view_dense(s->matrix.type, block, scratch + s->at);
    for (int d = 0; !b->small && d < block->rank; d++)
        staged.stride[d] *= s->bytes / sm_type_size(staged.type);
    for (int d = 0; d < s->matrix.box.rank; d++) {
        staged.stride[staged.box.rank] = s->matrix.stride[d] * (b->small ? b->pitch : 1);
        staged.box.span[staged.box.rank++] = view->box.span[block->rank + d];
    }
    if (!sm_box_elements(&staged.box))
        return;
    sm_view part = sm_view_crop(view, &staged.box);
    sm_view_convert(call->cpu->isa, to_slot ? &staged : &part, to_slot ? &part : &staged);
}

static void fill_with_nan(sm_view view, void *data)
{
    view.data = data;
    _Alignas(SM_MAX_ELEMENT_SIZE) char parts[SM_MAX_ELEMENT_SIZE];
    sm_type part = sm_type_component(view.type);
    sm_scalar_set_real(part, parts, NAN);
    sm_scalar_set_real(part, parts + sm_type_size(part), NAN);
    sm_view_fill(&view, parts);
}

static sm_problem problem_at(const batch_state *b, const sm_node *node, int64_t member,
                             char *scratch)
{
    sm_problem problem = b->problem;
    problem.work = scratch + b->work_at;
    problem.real_work = scratch + b->real_work_at;
    problem.integer_work = (int *)(scratch + b->integer_work_at);
    for (int i = 0; i < node->operand_count; i++)
        problem.in[i] = scratch + b->in[i].at + member * b->in[i].bytes;
    for (int i = 0; i < node->result_count; i++)
        problem.out[i] = scratch + b->out[i].at + member * b->out[i].bytes;
    return problem;
}

static void solve(const batch_state *b, const sm_node *node, int64_t member, char *scratch)
{
    const sm_problem problem = problem_at(b, node, member, scratch);
    for (int i = 0; i < node->result_count; i++)
        if (b->out[i].is_fresh)
            memset(problem.out[i], 0, (size_t)b->out[i].bytes);
    int status = b->target->run(&problem);
    for (int i = 0; i < node->result_count; i++) {
        if (b->out[i].is_status)
            *(int32_t *)problem.out[i] = status;
        else if (status == SM_NO_ANSWER && !b->out[i].is_spared &&
                 sm_type_is_inexact(b->out[i].matrix.type))
            fill_with_nan(b->out[i].matrix, problem.out[i]);
    }
}

/* A serial OpenBLAS hands out its work buffers from one table with no lock, so two threads that
 * call it together can get the same buffer. All executables of the process therefore take turns. */
static pthread_mutex_t lapack_lock = PTHREAD_MUTEX_INITIALIZER;

static void solve_block(const batch_state *b, const sm_node *node, int64_t count, char *scratch)
{
    if (b->small) {
        const sm_problem problem = problem_at(b, node, 0, scratch);
        for (int64_t member = 0; member < count;
             member += SM_SMALL_VECTOR_BYTES / sm_type_size(problem.type))
            b->small(&problem, member, b->pitch);
        return;
    }
    pthread_mutex_lock(&lapack_lock);
    for (int64_t member = 0; member < count; member++)
        solve(b, node, member, scratch);
    pthread_mutex_unlock(&lapack_lock);
}

static void run_blocks(const void *state, const sm_call *call, sm_span blocks, char *scratch)
{
    const batch_state *b = state;
    if (b->small) /* so that the lanes without a problem hold numbers */
        memset(scratch, 0, (size_t)b->scratch_bytes);
    for (int64_t index = blocks.start; index < blocks.stop; index++) {
        sm_box block = sm_blocks_at(&b->blocks, index);
        for (int i = 0; i < call->node->operand_count; i++)
            transfer(b, call, &block, &b->in[i], scratch, &call->operands[i], true);
        solve_block(b, call->node, sm_box_elements(&block), scratch);
        for (int i = 0; i < call->node->result_count; i++)
            transfer(b, call, &block, &b->out[i], scratch, &call->results[i], false);
    }
}

static void run_batch(const void *state, const sm_call *call, void *scratch)
{
    const batch_state *b = state;
    run_blocks(b, call, (sm_span){0, b->blocks.count}, scratch);
}

/* Reals narrower than f32 are worked on in f32. */
static sm_type working_type(sm_type type)
{
    return sm_type_kind(type) == SM_KIND_REAL && sm_type_bits(type) < 32 ? SM_F32 : type;
}

static sm_type type_of_letter(char letter, sm_type type)
{
    switch (letter) {
    case 'T':
        return type;
    case 'R':
        return sm_type_component(type);
    case 'C':
        return sm_type_component(type) == SM_F32 ? SM_C64 : SM_C128;
    default:
        return SM_S32;
    }
}

static bool bind_size(sm_problem *x, char letter, int64_t size)
{
    if (letter == 'k')
        return size == sm_min(x->m, x->n);
    if (letter == 'l')
        return size == sm_max(x->n - 1, 0);
    static const char letters[] = "mnpqr";
    int *sizes[] = {&x->m, &x->n, &x->p, &x->q, &x->r};
    int *bound = sizes[strchr(letters, letter) - letters];
    if (*bound == UNKNOWN && size <= INT_MAX)
        *bound = (int)size;
    return *bound == size;
}

/* Gives `value` a slot, if it is as a word of the signature says. */
static bool bind_word(batch_state *b, const sm_node *node, const char *word, const sm_value *value,
                      const sm_box *box, slot *out)
{
    const sm_shape *shape = &value->shape, *first = &node->operands[0]->shape;
    const bool is_spared = out->is_spared;
    if (*word == '=') {
        *out = b->in[word[1] - '0'];
        out->is_fresh = false;
        out->is_spared = is_spared;
        return is_spared || sm_shape_equal(shape, &node->operands[word[1] - '0']->shape);
    }
    if (is_spared)
        return true;
    int rank = (int)strcspn(word, " ") - 1;
    sm_view matrix = {.type = type_of_letter(*word, b->problem.type), .box.rank = rank};
    if (shape->rank != b->batch_rank + rank || working_type(shape->type) != matrix.type ||
        memcmp(shape->dim, first->dim, (size_t)b->batch_rank * sizeof *shape->dim) != 0)
        return false;
    int64_t elements = 1;
    for (int k = 0; k < rank; k++) {
        const int d = b->by_rows ? rank - 1 - k : k;
        int64_t size = sm_span_length(box->span[b->batch_rank + d]);
        if (!bind_size(&b->problem, word[1 + k], size))
            return false;
        matrix.box.span[d].stop = size;
        matrix.stride[d] = elements;
        elements *= size;
    }
    int64_t bytes = sm_round_up(elements * sm_type_size(matrix.type), 64);
    int64_t all =
        b->small ? elements * sm_type_size(matrix.type) * b->pitch : bytes * b->blocks.elements;
    *out = (slot){matrix, sm_reserve_scratch(&b->scratch_bytes, all), bytes, true, *word == 'S',
                  false};
    return true;
}

static bool bind_words(batch_state *b, const sm_node *node, const char *words,
                       sm_value *const *values, const sm_view *views, int count, slot *slots)
{
    for (int i = 0; i < count; i++) {
        if (!*words || !bind_word(b, node, words, values[i], &views[i].box, &slots[i]))
            return false;
        words += strcspn(words, " ");
        words += strspn(words, " ");
    }
    return !*words;
}

/* Cuts the batch into blocks, each of which holds many problems if they are small. */
static sm_blocks cut_batch(const sm_call *call, int batch_rank, bool in_lanes)
{
    sm_box batch = call->operands->box;
    batch.rank = batch_rank;
    int64_t largest = 1;
    for (int i = 0; i < call->node->operand_count; i++)
        largest = sm_max(largest, sm_box_elements(&call->operands[i].box));
    largest = sm_ceil_div(largest, sm_max(sm_box_elements(&batch), 1));
    return sm_blocks_cut(&batch, in_lanes ? sm_round_up(sm_ceil_div(SMALL_BLOCK_ELEMENTS, largest),
                                                        FEWEST_SMALL_PROBLEMS)
                                          : BLOCK_ELEMENTS / largest);
}

/* It depends on the whole shapes, so that every tile of a batch is rounded alike. */
static bool has_small_problems(const sm_call *call, int batch_rank)
{
    int64_t problems = 1;
    for (int i = 0; i < call->node->operand_count; i++) {
        const sm_shape *shape = &call->node->operands[i]->shape;
        for (int d = 0; d < shape->rank; d++) {
            if (d >= batch_rank && shape->dim[d] > SM_SMALL_ORDER)
                return false;
            problems *= i == 0 && d < batch_rank ? shape->dim[d] : 1;
        }
    }
    return problems >= FEWEST_SMALL_PROBLEMS;
}

static bool has_rows_in_memory(const sm_call *call)
{
    const sm_view *largest = call->operands;
    for (int i = 1; i < call->node->operand_count; i++)
        if (sm_box_elements(&call->operands[i].box) > sm_box_elements(&largest->box))
            largest = &call->operands[i];
    return largest->box.rank && largest->stride[largest->box.rank - 1] == 1;
}

static bool bind(batch_state *b, const sm_call *call)
{
    const sm_node *node = call->node;
    sm_problem *x = &b->problem;
    if (!node->operand_count)
        return false;
    x->type = working_type(node->operands[0]->shape.type);
    x->m = x->n = x->p = x->q = x->r = UNKNOWN;
    b->batch_rank = node->operands[0]->shape.rank - ((int)strcspn(b->target->operands, " ") - 1);
    if (!sm_type_is_inexact(x->type) || b->batch_rank < sm_attr_int(node, SM_ATTR_BATCH_RANK))
        return false;
    b->small =
        has_small_problems(call, b->batch_rank) ? sm_small_form(b->target->run, x->type) : NULL;
    b->by_rows = !b->small && has_rows_in_memory(call) && sm_target_transpose(b->target, x->option);
    b->blocks = cut_batch(call, b->batch_rank, b->small);
    /* An odd number of vectors keeps a matrix's elements from meeting in one set of the cache. */
    b->pitch = (sm_ceil_div(b->blocks.elements, 4) | 1) * 4;
    const uint32_t spared = sm_matrix_op_spared(&b->op, node);
    for (int i = 0; i < node->result_count && i < SM_MAX_RESULTS; i++)
        b->out[i].is_spared = spared >> i & 1;
    sm_target_skip_vectors(b->target, spared, node->result_count, x->option);
    if (!bind_words(b, node, b->target->operands, node->operands, call->operands,
                    node->operand_count, b->in))
        return false;
    if (x->m == UNKNOWN)
        x->m = x->n;
    return bind_words(b, node, b->target->results, node->results, call->results, node->result_count,
                      b->out) &&
           (!b->target->accepts || b->target->accepts(x));
}

/* The counts cover what LAPACK documents for each routine, so that it need not be asked. */
static bool reserve_work(batch_state *b)
{
    sm_problem *x = &b->problem;
    if (b->op.work == SM_NO_WORK)
        return true;
    int64_t edges = (b->op.work == SM_WORK_BY_COLUMNS ? 0 : (int64_t)x->m) + x->n;
    int64_t k = b->op.work == SM_WORK_BY_AREA ? sm_min(x->m, x->n) : 0;
    int64_t work = FIXED_WORK + BLOCK_WORK * edges + 4 * k * k;
    int64_t reals = 1 + 4 * edges + 3 * k * k + 2 * k * sm_max(x->m, x->n);
    if (sm_max(work, reals) > INT_MAX)
        return false;
    x->work_count = (int)work;
    x->real_count = (int)reals;
    x->integer_count = (int)(3 + 4 * edges);
    b->work_at = sm_reserve_scratch(&b->scratch_bytes, work * sm_type_size(x->type));
    b->real_work_at =
        sm_reserve_scratch(&b->scratch_bytes, reals * sm_type_size(sm_type_component(x->type)));
    b->integer_work_at =
        sm_reserve_scratch(&b->scratch_bytes, x->integer_count * (int64_t)sizeof(int));
    return true;
}

static const char *shapes_text(sm_arena *arena, sm_value *const *values, int count)
{
    const char *text = "";
    for (int i = 0; i < count; i++)
        text =
            sm_format(arena, "%s%s%s", text, i ? ", " : "", sm_shape_text(&values[i]->shape).text);
    return text;
}

sm_status sm_prepare_linalg(sm_arena *arena, const sm_call *call, sm_kernel *out, sm_error *err)
{
    const sm_node *node = call->node;
    batch_state *b = SM_NEW(arena, batch_state, 1);
    SM_TRY(sm_target_find(arena, node, &b->target, b->problem.option, err));
    const char *name = node->op == SM_OP_CUSTOM_CALL ? node->target : sm_op_name(node->op);
    b->op = sm_matrix_op_of(node);
    if (!b->op.kind || !bind(b, call))
        return sm_fail_at(err, SM_BAD_INPUT, node->origin,
                          "%s, with these options, cannot take (%s) to (%s)", name,
                          shapes_text(arena, node->operands, node->operand_count),
                          shapes_text(arena, node->results, node->result_count));
    if (!reserve_work(b))
        return sm_fail_at(err, SM_UNSUPPORTED, node->origin,
                          "the matrices of %s are too large for LAPACK's 32-bit sizes", name);
    const sm_parallel job = {run_blocks, b->blocks.count, b->scratch_bytes * 8, b->scratch_bytes};
    *out = b->small ? sm_parallel_kernel(arena, &job, b, call->cpu)
                    : (sm_kernel){run_batch, b, b->scratch_bytes};
    return SM_OK;
}
