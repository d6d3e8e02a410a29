/* shardmill.h: loading a program, and asking about its inputs and outputs. */
#include "api/program.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(SM_RANK_LIMIT == SM_MAX_RANK, "the header's structs hold any shape");

sm_words sm_api_words(const char *const *list)
{
    sm_words words = {.at = (const char **)list};
    while (list && list[words.count])
        words.count++;
    return words;
}

sm_status sm_api_take_program_options(const sm_program_options_t *theirs, sm_planning *planning,
                                      sm_error *err)
{
    sm_program_options_t options = {0};
    SM_TRY(sm_api_take_grown(theirs, &options, offsetof(sm_program_options_t, carry_variables),
                             sizeof options, err));
    planning->spec = options.spec;
    planning->spec_text = options.spec_text;
    planning->fetches = sm_api_words(options.fetches);
    planning->shapes = sm_api_words(options.shapes);
    planning->signature = options.signature;
    planning->carries_variables = options.carry_variables != 0;
    planning->ignore_annotations = options.ignore_annotations != 0;
    planning->entry = options.entry;
    return SM_OK;
}

typedef struct {
    sm_planning planning;
    sm_api_program *made;
} loading;

static sm_status read_graph(void *context, sm_error *err)
{
    loading *l = context;
    sm_arena *arena = l->made->handle.arena, *scratch = sm_arena_child(arena);
    sm_planning *planning = &l->planning;
    /* Outputs are named by these, and the readers take text to end in a NUL, as a file's does. */
    planning->fetches.at = SM_COPY(scratch, planning->fetches.at, planning->fetches.count);
    for (int i = 0; i < planning->fetches.count; i++)
        planning->fetches.at[i] = sm_format(arena, "%s", planning->fetches.at[i]);
    if (planning->signature)
        planning->signature = sm_format(arena, "%s", planning->signature);
    sm_bytes *content = &planning->content;
    if (content->data)
        content->data = sm_copy_text(scratch, content->data, content->size);
    SM_TRY(sm_planning_read(arena, planning, (sm_tensors){0}, &l->made->graph, err));
    sm_arena_destroy(scratch);
    return SM_OK;
}

static sm_status load(loading *l, const sm_program_options_t *options, sm_program_t **program,
                      sm_error *err)
{
    SM_NEED(program, err);
    if (!l->planning.program)
        return sm_api_refuse(err, "the program's path or name is NULL");
    if (!l->planning.content.data && l->planning.content.size)
        return sm_api_refuse(err, "'bytes' is NULL");
    SM_TRY(sm_api_take_program_options(options, &l->planning, err));
    SM_TRY(sm_handle_create(SM_PROGRAM_HANDLE, sizeof *l->made, NULL, &l->made, err));
    return sm_handle_enter(&l->made->handle, read_graph, l, err);
}

static sm_status_t load_from(const char *path, sm_bytes content,
                             const sm_program_options_t *options, sm_program_t **program)
{
    sm_error err;
    loading l = {.planning = {.program = path, .content = content}};
    sm_status status = load(&l, options, program, &err);
    return sm_handle_deliver(l.made, SM_PROGRAM_HANDLE, program, status, &err);
}

sm_status_t sm_program_load(const char *path, const sm_program_options_t *options,
                            sm_program_t **program)
{
    return load_from(path, (sm_bytes){0}, options, program);
}

sm_status_t sm_program_load_bytes(const char *name, const void *bytes, size_t size,
                                  const sm_program_options_t *options, sm_program_t **program)
{
    return load_from(name, (sm_bytes){size ? bytes : "", size}, options, program);
}

sm_status_t sm_program_free(sm_program_t *program)
{
    return sm_handle_free(program, SM_PROGRAM_HANDLE);
}

/* Inputs and outputs */

static sm_status count_side(const sm_graph *program, sm_side_t side, int *count, sm_error *err)
{
    if (side != SM_INPUT && side != SM_OUTPUT)
        return sm_api_refuse(err, "'side' is neither SM_INPUT nor SM_OUTPUT");
    *count = side == SM_INPUT ? program->inputs.count : program->outputs.count;
    return SM_OK;
}

sm_status sm_api_check_port(const sm_graph *program, sm_side_t side, int index, sm_error *err)
{
    int count;
    SM_TRY(count_side(program, side, &count, err));
    if (index < 0 || index >= count)
        return sm_api_refuse(err, "there is no %s %d; the program has %d",
                             side == SM_INPUT ? "input" : "output", index, count);
    return SM_OK;
}

static sm_status count_ports(const sm_program_t *token, sm_side_t side, int *count, sm_error *err)
{
    const sm_api_program *program;
    SM_TRY(sm_handle_find(token, SM_PROGRAM_HANDLE, &program, err));
    SM_NEED(count, err);
    return count_side(program->graph, side, count, err);
}

sm_status_t sm_program_count(const sm_program_t *program, sm_side_t side, int *count)
{
    sm_error err;
    return sm_api_return(count_ports(program, side, count, &err), &err);
}

sm_tensor_t sm_api_tensor(const char *name, const sm_shape *shape)
{
    sm_tensor_t tensor = {.name = name ? name : "",
                          .type = sm_type_name(shape->type),
                          .element_bytes = (size_t)sm_type_size(shape->type),
                          .rank = shape->rank};
    memcpy(tensor.sizes, shape->dim, (size_t)shape->rank * sizeof *shape->dim);
    return tensor;
}

sm_status sm_api_check_buffer(sm_type type, int64_t count, const void *elements, size_t bytes,
                              sm_error *err)
{
    if (bytes != (size_t)(count * sm_type_size(type)))
        return sm_api_refuse(err, "it has %" PRId64 " bytes, not %zu", count * sm_type_size(type),
                             bytes);
    if (bytes && !elements)
        return sm_api_refuse(err, "the buffer is NULL");
    return SM_OK;
}

sm_status sm_api_check_narrow(sm_type type, const void *elements, size_t bytes, sm_error *err)
{
    int bits = sm_type_bits(type);
    int least = sm_type_kind(type) == SM_KIND_SIGNED && bits < 8 ? -(1 << (bits - 1)) : 0;
    const unsigned char *byte = elements;
    for (size_t i = 0; bits < 8 && i < bytes; i++)
        if ((unsigned char)(byte[i] - least) >> bits)
            return sm_api_refuse(err, "element %zu is the byte 0x%02x, which is no %s", i, byte[i],
                                 sm_type_name(type));
    return SM_OK;
}

static sm_status describe_port(const sm_program_t *token, sm_side_t side, int index,
                               sm_tensor_t *tensor, sm_error *err)
{
    const sm_api_program *program;
    SM_TRY(sm_handle_find(token, SM_PROGRAM_HANDLE, &program, err));
    const sm_graph *graph = program->graph;
    SM_TRY(sm_api_check_port(graph, side, index, err));
    const sm_port *port = side == SM_INPUT ? &graph->inputs.at[index] : &graph->outputs.at[index];
    sm_values values = side == SM_INPUT ? graph->body->parameters : graph->body->results;
    sm_tensor_t answer = sm_api_tensor(port->name, &values.at[index]->shape);
    answer.donated = port->donated;
    answer.stored = port->stored != NULL;
    return sm_api_give(tensor, &answer, sizeof answer, err);
}

sm_status_t sm_program_tensor(const sm_program_t *program, sm_side_t side, int index,
                              sm_tensor_t *tensor)
{
    sm_error err;
    return sm_api_return(describe_port(program, side, index, tensor, &err), &err);
}
