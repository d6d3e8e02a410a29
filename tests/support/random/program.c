/* Turns a recipe into a program, one step for each row. */
#include "tests/support/fixture.h"
#include "tests/support/random/generator.h"
#include "tests/support/random/routes.h"

recipe recipe_from_seed(uint64_t seed, int least_devices)
{
    uint64_t state = seed << 16;
    recipe made = {.rows = 2 + (int)fixture_draw(&state, RECIPE_ROWS - 1),
                   .least_devices = least_devices};
    for (int row = 0; row < made.rows; row++)
        for (int column = 0; column < RECIPE_COLUMNS; column++)
            made.choice[row][column] = (uint16_t)fixture_draw(&state, UINT16_MAX);
    return made;
}

int64_t draw(generator *g, int64_t limit)
{
    if (limit <= 1 || g->column[g->row] == RECIPE_COLUMNS)
        return 0;
    int column = g->column[g->row]++;
    int64_t choice = g->source->choice[g->row][column] % limit;
    g->program->used.choice[g->row][column] = (uint16_t)choice;
    return choice;
}

int64_t draw_between(generator *g, int64_t low, int64_t high)
{
    int64_t count = high - low + 1;
    return low + (sm_clamp(0, low, high) - low + draw(g, count)) % count;
}

bool one_in(generator *g, int odds)
{
    return draw(g, odds) == odds - 1;
}

void draw_order(generator *g, int count, int64_t *order)
{
    for (int i = 0; i < count; i++) {
        int64_t other = i - draw(g, i + 1);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

sm_ints draw_subset(generator *g, int count)
{
    int64_t *members = SM_NEW(g->arena, int64_t, count);
    int taken = 0;
    for (int i = 0; i < count; i++)
        if (one_in(g, 2))
            members[taken++] = i;
    return (sm_ints){members, taken};
}

/* Half of the entries are the simplest value. */
sm_ints draw_list(generator *g, int count, int64_t low, int64_t high)
{
    int64_t *list = SM_NEW(g->arena, int64_t, count);
    for (int i = 0; i < count; i++)
        list[i] = one_in(g, 2) ? draw_between(g, low, high) : sm_clamp(0, low, high);
    return (sm_ints){list, count};
}

/* A step is listed as often as it should be drawn. */
static generator_step *const steps[] = {step_unary,         step_binary,
                                        step_binary,        step_binary,
                                        step_binary,        step_select,
                                        step_cast,          step_broadcast,
                                        step_broadcast,     step_reshape,
                                        step_reshape,       step_reshape,
                                        step_transpose,     step_transpose,
                                        step_reverse,       step_slice,
                                        step_slice,         step_slice,
                                        step_pad,           step_pad,
                                        step_concatenate,   step_concatenate,
                                        step_dynamic_slice, step_dynamic_update,
                                        step_gather,        step_gather,
                                        step_scatter,       step_scatter,
                                        step_dot,           step_dot,
                                        step_dot,           step_convolution,
                                        step_convolution,   step_reduce,
                                        step_reduce,        step_reduce,
                                        step_argmax,        step_reduce_window,
                                        step_cumulative,    step_select_and_scatter,
                                        step_sort,          step_top_k,
                                        step_random_bits,   step_fft,
                                        step_solve,         step_transcendental,
                                        step_while,         step_while,
                                        step_conditional,   step_barrier,
                                        step_manual,        step_manual,
                                        step_add_totals,    step_disturb,
                                        step_ragged_dot,    step_relocate};

/* Faults hide where ops of one family meet, so most programs draw mostly from one. */
static generator_step *const sums[] = {
    step_add_totals, step_add_totals, step_add_totals, step_disturb, step_disturb, step_binary,
    step_dot,        step_reduce,     step_transpose,  step_reshape, step_scatter, step_gather,
    step_while,      step_while,      step_slice,      step_cast};
static generator_step *const rearrangements[] = {
    step_slice,     step_slice,   step_pad,       step_pad,         step_reshape,     step_reshape,
    step_transpose, step_reverse, step_broadcast, step_concatenate, step_concatenate, step_binary};
static generator_step *const windows[] = {
    step_convolution, step_reduce_window,     step_pad, step_slice, step_reverse,
    step_cumulative,  step_select_and_scatter};
static generator_step *const updates[] = {
    step_while,         step_while,          step_conditional, step_dynamic_update,
    step_dynamic_slice, step_dynamic_update, step_scatter,     step_binary,
    step_transpose,     step_reverse,        step_barrier,     step_select};
static generator_step *const regions[] = {step_manual,      step_manual,     step_while,
                                          step_conditional, step_add_totals, step_binary};
static generator_step *const fusions[] = {step_binary, step_binary,    step_unary,     step_select,
                                          step_cast,   step_broadcast, step_transpose, step_reduce,
                                          step_dot,    step_slice};

static generator_step *const split_work[] = {step_split_sort, step_split_fft, step_split_matrix,
                                             step_split_matrix, step_flatten};
static generator_step *const masks[] = {
    step_grouped_dot,       step_one_hot,         step_attention, step_attention,
    step_scanned_attention, step_layers_and_back, step_while,     step_manual};
static generator_step *const nests[] = {
    step_normalise, step_normalise, step_restack, step_restack,       step_binary,
    step_binary,    step_broadcast, step_reduce,  step_argmax,        step_dot,
    step_gather,    step_scatter,   step_cast,    step_transcendental};

static generator_step *const routes[] = {
    step_split_table, step_frames, step_split_table, step_frames, step_split_table, step_frames,
    step_roll,        step_layers, step_layers,      step_manual, step_conditional, step_transpose};
static generator_step *const quantised[] = {
    step_quantised_dot, step_quantised_dot,  step_four_bits,   step_four_bits, step_four_bits,
    step_while,         step_manual,         step_conditional, step_gather,    step_scatter,
    step_dynamic_slice, step_dynamic_update, step_slice,       step_reshape,   step_concatenate};

static generator_step *const moves[] = {
    step_gather,  step_gather,    step_dynamic_slice, step_dynamic_update, step_slice,  step_pad,
    step_reshape, step_transpose, step_concatenate,   step_broadcast,      step_reverse};

static const struct {
    generator_step *const *steps;
    int count;
} themes[] = {{steps, SM_COUNT(steps)},     {steps, SM_COUNT(steps)},
              {sums, SM_COUNT(sums)},       {rearrangements, SM_COUNT(rearrangements)},
              {windows, SM_COUNT(windows)}, {updates, SM_COUNT(updates)},
              {regions, SM_COUNT(regions)}, {fusions, SM_COUNT(fusions)},
              {masks, SM_COUNT(masks)},     {split_work, SM_COUNT(split_work)},
              {moves, SM_COUNT(moves)},     {nests, SM_COUNT(nests)},
              {routes, SM_COUNT(routes)},   {quantised, SM_COUNT(quantised)}};

static void take_step(generator *g)
{
    int theme = one_in(g, 6) ? 0 : g->theme;
    if (g->program->only_moves)
        moves[draw(g, SM_COUNT(moves))](g);
    else if (g->emit.graph->replica_count > 1 && !g->diverges && one_in(g, 5))
        step_across_replicas(g);
    else if (g->manual_depth && !g->diverges && one_in(g, 3))
        step_collective(g);
    else
        themes[theme].steps[draw(g, themes[theme].count)](g);
}

/* Each step has a row of its own, so that deleting one leaves the others' choices in place. */
void take_steps(generator *g, int count)
{
    int outer_row = g->row;
    const sm_origin *outer_origin = g->emit.origin;
    for (int i = 0; i < count && g->next_row < g->source->rows; i++) {
        g->row = g->next_row++;
        sm_origin origin = {.name = sm_format(g->arena, "step%d", g->row),
                            .on_host = g->nesting ? outer_origin->on_host : one_in(g, 32)};
        g->emit.origin = SM_COPY(g->arena, &origin, 1);
        take_step(g);
    }
    g->row = outer_row;
    g->emit.origin = outer_origin;
}

void add_output(generator *g, sm_value *value, bool approximate)
{
    sm_graph *graph = g->program->graph;
    sm_port port = {.sharding = facts_of(g, value)->as_output, .origin = g->emit.origin};
    sm_region_add_result(graph, graph->body, value);
    SM_PUSH(g->arena, graph->outputs, port);
    SM_PUSH(g->arena, g->program->approximate, approximate);
}

random_program *random_program_create(sm_arena *arena, const recipe *source)
{
    static const sm_origin whole = {.name = "program"};
    random_program *program = SM_NEW(arena, random_program, 1);
    program->graph = sm_graph_create(arena, NULL);
    program->used.rows = source->rows;
    program->used.least_devices = source->least_devices;
    generator g = {.program = program,
                   .arena = arena,
                   .emit = {program->graph, program->graph->body, &whole},
                   .source = source,
                   .next_row = 1};
    draw_mesh(&g);
    g.theme = (int)draw(&g, SM_COUNT(themes));
    program->only_moves = themes[g.theme].steps == moves;
    program->large = one_in(&g, 50);
    g.annotation_odds = 2 << draw(&g, 4);
    take_steps(&g, RECIPE_ROWS);
    for (int i = 0; i < g.pool.count; i++)
        if (!facts_of(&g, g.pool.at[i])->used || facts_of(&g, g.pool.at[i])->shown)
            add_output(&g, g.pool.at[i], false);
    return program;
}
