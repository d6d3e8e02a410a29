/* Staging views through dense buffers for compiled scalar functions. */
#include "exec/kernels/structured/function.h"

#include "exec/codegen/access.h"
#include "exec/codegen/elementwise.h"
#include "exec/kernels/structured/parallel.h"
#include "exec/kernels/structured/views.h"

sm_status sm_function_compile(sm_arena *arena, const sm_region *region, sm_isa isa, int64_t block,
                              sm_function *out, sm_error *err)
{
    int inputs = region->parameters.count, count = inputs + region->results.count;
    sm_type *types = SM_NEW(arena, sm_type, count);
    int64_t *buffer_at = SM_NEW(arena, int64_t, count);
    *out = (sm_function){.region = region,
                         .isa = isa,
                         .monoid = sm_region_monoid(region),
                         .input_count = inputs,
                         .output_count = region->results.count,
                         .types = types,
                         .buffer_at = buffer_at};
    SM_TRY(sm_lanes_compile(arena, region, isa, &out->lanes, err));
    out->lanes_at = sm_reserve_scratch(&out->scratch_bytes, sm_lanes_scratch_bytes(out->lanes));
    out->pointers_at = sm_reserve_scratch(&out->scratch_bytes, count * (int64_t)sizeof(void *));
    for (int i = 0; i < count; i++) {
        types[i] =
            (i < inputs ? region->parameters.at[i] : region->results.at[i - inputs])->shape.type;
        buffer_at[i] = sm_reserve_scratch(&out->scratch_bytes, block * sm_type_size(types[i]));
    }
    return SM_OK;
}

static void write_lanes(sm_code *code, const sm_function *function, const sm_code_pointer *arrays,
                        sm_code_value index, int lanes)
{
    const int inputs = function->input_count, count = inputs + function->output_count;
    sm_code_value *values = SM_NEW(sm_code_arena(code), sm_code_value, count);
    for (int i = 0; i < count; i++) {
        if (i == inputs)
            sm_code_function(code, function->region, values, values + inputs);
        const sm_code_pointer at =
            sm_code_offset(code, arrays[i], index, sm_type_size(function->types[i]), 0);
        if (i < inputs)
            values[i] = sm_code_load_at(code, at, function->types[i], lanes);
        else
            sm_code_store_at(code, at, sm_code_splat(code, values[i], lanes));
    }
}

/* The interpreter passes each op's values through memory, which a single op does not mind. */
void sm_function_generate(sm_arena *arena, sm_function *function, const sm_call *call,
                          double elements)
{
    const double saved_ns = 0.15 * elements * (function->region->nodes.count - 1);
    if (!sm_compiler_pays(call->cpu->compiler, call->node, saved_ns))
        return;
    sm_arena *temporary = sm_arena_child(arena);
    sm_code *code = sm_code_create(temporary, function->isa, 1, 1);
    const int count = function->input_count + function->output_count;
    const int lanes = sm_code_vector_bytes(function->isa) / 4;
    sm_code_pointer *arrays = SM_NEW(temporary, sm_code_pointer, count);
    for (int i = 0; i < count; i++)
        arrays[i] = sm_code_load_pointer(code, sm_code_pointer_argument(code, 0),
                                         i * (int64_t)sizeof(void *));
    const sm_code_value all = sm_code_integer_argument(code, 0);
    const sm_code_value whole = sm_code_binary(code, SM_OP_AND, all, sm_code_index(code, -lanes));
    write_lanes(code, function, arrays, sm_code_for(code, sm_code_index(code, 0), whole, lanes),
                lanes);
    sm_code_end(code);
    write_lanes(code, function, arrays, sm_code_for(code, whole, all, 1), 1);
    sm_code_end(code);
    function->generated = sm_compiler_add(call->cpu->compiler, code, call->node);
    sm_arena_destroy(temporary);
}

void sm_function_run(const sm_function *function, int64_t count, char *scratch)
{
    void **pointers = sm_function_arrays(function, scratch);
    if (function->generated)
        ((void (*)(void **, int64_t))function->generated->entry)(pointers, count);
    else
        sm_lanes_run(function->lanes, count, (const void *const *)pointers,
                     pointers + function->input_count, scratch + function->lanes_at);
}

void sm_function_apply(const sm_function *function, const sm_view *inputs, const sm_view *outputs,
                       char *scratch)
{
    void **pointers = sm_function_arrays(function, scratch);
    int first_output = function->input_count, count = first_output + function->output_count;
    for (int i = 0; i < count; i++) {
        const sm_view *view = i < first_output ? &inputs[i] : &outputs[i - first_output];
        bool direct = view->type == function->types[i] && sm_view_is_dense(view);
        pointers[i] = direct ? view->data : scratch + function->buffer_at[i];
        if (!direct && i < first_output) {
            sm_view buffer = sm_view_dense(function->types[i], &view->box, pointers[i]);
            sm_view_convert(function->isa, &buffer, view);
        }
    }
    sm_function_run(function, sm_box_elements(&outputs->box), scratch);
    for (int i = first_output; i < count; i++) {
        const sm_view *view = &outputs[i - first_output];
        if (pointers[i] != view->data) {
            sm_view buffer = sm_view_dense(function->types[i], &view->box, pointers[i]);
            sm_view_convert(function->isa, view, &buffer);
        }
    }
}

void sm_function_fold(const sm_function *reducer, const sm_view *views, char *scratch)
{
    if (reducer->monoid != SM_NO_MONOID && views[0].type == views[1].type)
        sm_combine_views(reducer->isa, reducer->monoid, views, views, 2);
    else
        sm_function_apply(reducer, views, views, scratch);
}

void sm_function_combine(const sm_function *reducer, int64_t count, sm_row to, sm_row left,
                         sm_row right, char *scratch)
{
    void **pointers = sm_function_arrays(reducer, scratch);
    int n = reducer->output_count;
    for (int i = 0; i < n; i++) {
        int size = sm_type_size(reducer->types[i]);
        pointers[i] = left.arrays[i] + left.offset * size;
        pointers[n + i] = right.arrays[i] + right.offset * size;
        pointers[2 * n + i] = to.arrays[i] + to.offset * size;
    }
    sm_function_run(reducer, count, scratch);
}

const sm_region *sm_widen_reducer(sm_arena *arena, const sm_node *node, const sm_region *reducer)
{
    sm_monoid monoid = sm_region_monoid(reducer);
    sm_type type = reducer->results.at[0]->shape.type;
    if ((monoid != SM_SUM && monoid != SM_PRODUCT) || sm_type_kind(type) != SM_KIND_REAL ||
        sm_type_bits(type) >= 32)
        return reducer;
    sm_emitter draft = sm_function_draft(arena, node, NULL);
    return sm_emit_monoid_function(&draft, SM_F32, monoid);
}

sm_emitter sm_function_draft(sm_arena *arena, const sm_node *node, const sm_region *model)
{
    sm_graph *graph = sm_graph_create(arena, NULL);
    return (sm_emitter){graph, model ? sm_region_clone(graph, model) : graph->body, node->origin};
}

sm_value *sm_function_add_parameter(const sm_emitter *draft, sm_type type)
{
    return sm_region_add_parameter(draft->graph, draft->region, &(sm_shape){.type = type});
}

sm_value *const *sm_made_by(const sm_value *value, sm_op op)
{
    return value->node && value->node->op == op ? value->node->operands : NULL;
}
