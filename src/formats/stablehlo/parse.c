/* MLIR's own grammar: ops, regions, the names of values, aliases and resources. */
#include "formats/stablehlo/syntax.h"

#include <inttypes.h>
#include <string.h>

#include "formats/stablehlo/forms.h"

/* The binding of a value's name, which lasts as long as its region. */
struct sm_mlir_binding {
    sm_mlir_value **values;
    int count, depth;
    void **slot;
    sm_mlir_binding *hidden; /* the binding of an outer region that this one shadows */
};

/* %name or %name:3, before an op's equals sign. */
typedef struct {
    sm_mlir_value *first;
    int64_t count;
} result_group;

typedef SM_LIST(result_group) result_groups;

static sm_status bind(sm_mlir_parser *p, sm_mlir_value **values, int count, sm_error *err)
{
    sm_bytes name = values[0]->name;
    void **slot = sm_map_slot(p->names, name.data, name.size);
    sm_mlir_binding binding = {values, count, p->depth, slot, *slot};
    if (binding.hidden && binding.hidden->depth == p->depth)
        return sm_fail(err, SM_BAD_INPUT, values[0]->at, "%%%.*s is defined twice", (int)name.size,
                       name.data);
    *slot = SM_COPY(p->s.arena, &binding, 1);
    SM_PUSH(p->s.arena, p->bindings, *slot);
    return SM_OK;
}

static sm_status scan_value_name(sm_scanner *s, sm_bytes *out, sm_error *err)
{
    if (!sm_scan_accept(s, "%"))
        return sm_scan_unexpected(s, "a value such as %0", err);
    *out = sm_scan_word(s, "$.-");
    return out->size ? SM_OK : sm_scan_unexpected(s, "the name of a value", err);
}

sm_status sm_mlir_parse_name(sm_mlir_parser *p, sm_mlir_value **out, sm_error *err)
{
    *out = SM_NEW(p->s.arena, sm_mlir_value, 1);
    (*out)->at = sm_scan_loc(&p->s);
    return scan_value_name(&p->s, &(*out)->name, err);
}

sm_status sm_mlir_parse_operand(sm_mlir_parser *p, sm_mlir_op *op, sm_error *err)
{
    sm_scanner *s = &p->s;
    sm_loc at = sm_scan_loc(s);
    sm_bytes name;
    int64_t index = 0;
    SM_TRY(scan_value_name(s, &name, err));
    if (s->at < s->end && *s->at == '#' && sm_scan_accept(s, "#"))
        SM_TRY(sm_scan_integer(s, &index, err));
    const sm_mlir_binding *binding = sm_map_get(p->names, name.data, name.size);
    if (!binding)
        return sm_fail(err, SM_BAD_INPUT, at, "%%%.*s is not defined before this use",
                       (int)name.size, name.data);
    if (index < 0 || index >= binding->count)
        return sm_fail(err, SM_BAD_INPUT, at, "%%%.*s has no result %" PRId64, (int)name.size,
                       name.data, index);
    binding->values[index]->is_used = true;
    SM_PUSH(s->arena, op->operands, binding->values[index]);
    return SM_OK;
}

sm_status sm_mlir_parse_operands(sm_mlir_parser *p, sm_mlir_op *op, sm_error *err)
{
    while (sm_scan_peek(&p->s) == '%') {
        SM_TRY(sm_mlir_parse_operand(p, op, err));
        sm_scanner ahead = p->s;
        if (!sm_scan_accept(&ahead, ",") || sm_scan_peek(&ahead) != '%')
            break;
        p->s = ahead;
    }
    return SM_OK;
}

sm_status sm_mlir_parse_arguments(sm_mlir_parser *p, sm_mlir_values *out, sm_error *err)
{
    sm_scanner *s = &p->s;
    SM_TRY(sm_scan_expect(s, "(", err));
    for (bool first = true; !sm_scan_accept(s, ")"); first = false) {
        sm_mlir_value *argument;
        if (!first && !sm_scan_accept(s, ","))
            return sm_scan_unexpected(s, "',' or ')'", err);
        SM_TRY(sm_mlir_parse_name(p, &argument, err));
        SM_TRY(sm_scan_expect(s, ":", err));
        SM_TRY(sm_mlir_scan_type(p->file, s, &argument->type, err));
        SM_TRY(sm_mlir_scan_attrs(p->file, s, &argument->attrs, err));
        SM_TRY(sm_mlir_scan_location(s, &argument->location, err));
        SM_PUSH(s->arena, *out, argument);
    }
    return SM_OK;
}

static sm_status parse_result_names(sm_mlir_parser *p, result_groups *groups, int64_t *total,
                                    sm_error *err)
{
    *total = 0;
    if (sm_scan_peek(&p->s) != '%')
        return SM_OK;
    do {
        result_group group = {.count = 1};
        SM_TRY(sm_mlir_parse_name(p, &group.first, err));
        if (sm_scan_accept(&p->s, ":"))
            SM_TRY(sm_scan_integer(&p->s, &group.count, err));
        if (group.count < 1 || group.count > INT32_MAX)
            return sm_fail(err, SM_BAD_INPUT, group.first->at, "the number of results is wrong");
        *total += group.count;
        SM_PUSH(p->s.arena, *groups, group);
    } while (sm_scan_accept(&p->s, ","));
    return sm_scan_expect(&p->s, "=", err);
}

/* (%a, %b) <{properties}> ({region}, {region}) */
static sm_status parse_generic(sm_mlir_parser *p, sm_mlir_op *op, sm_error *err)
{
    SM_TRY(sm_mlir_parse_pattern(p, "( % ) ?( < & > )?", op, err));
    if (!sm_scan_accept(&p->s, "("))
        return SM_OK;
    do
        SM_TRY(sm_mlir_parse_region(p, op, (sm_mlir_values){0}, err));
    while (sm_scan_accept(&p->s, ","));
    return sm_scan_expect(&p->s, ")", err);
}

static sm_status parse_pretty(sm_mlir_parser *p, sm_mlir_op *op, sm_error *err)
{
    if (op->form->parse)
        return op->form->parse(p, op, err);
    if (op->form->pattern && !sm_mlir_broadcasts(op))
        return sm_mlir_parse_pattern(p, op->form->pattern, op, err);
    return sm_mlir_parse_operands(p, op, err);
}

sm_status sm_mlir_parse_signature(sm_mlir_parser *p, sm_mlir_op *op, int64_t named, sm_error *err)
{
    sm_mlir_types types = {0};
    SM_TRY(sm_mlir_scan_types(p->file, &p->s, true, &types, err));
    int first = (int)sm_max(types.count - named, 0);
    if (sm_scan_accept(&p->s, "->")) {
        first = types.count;
        SM_TRY(sm_mlir_scan_types(p->file, &p->s, false, &types, err));
    }
    sm_mlir_value *results = SM_NEW(p->s.arena, sm_mlir_value, types.count - first);
    for (int i = first; i < types.count; i++) {
        results[i - first].type = types.at[i];
        SM_PUSH(p->s.arena, op->results, &results[i - first]);
    }
    return SM_OK;
}

static sm_status name_results(sm_mlir_parser *p, sm_mlir_op *op, const result_groups *groups,
                              int64_t named, sm_error *err)
{
    if (named && !op->results.count)
        return sm_scan_unexpected(&p->s, "':' and the types of the results", err);
    if (named && named != op->results.count)
        return sm_fail(err, SM_BAD_INPUT, op->at, "there are %" PRId64 " names for %d results",
                       named, op->results.count);
    sm_mlir_value **next = op->results.at;
    for (int i = 0; i < groups->count; next += groups->at[i++].count) {
        (*next)->name = groups->at[i].first->name;
        (*next)->at = groups->at[i].first->at;
        SM_TRY(bind(p, next, (int)groups->at[i].count, err));
    }
    return SM_OK;
}

static sm_status parse_op_name(sm_scanner *s, sm_mlir_op *op, sm_error *err)
{
    sm_loc at = sm_scan_loc(s);
    if (sm_scan_peek(s) == '"')
        SM_TRY(sm_scan_string(s, SM_ESCAPES_MLIR, &op->name, err));
    else if ((op->name = sm_scan_word(s, ".$")).size == 0)
        return sm_scan_unexpected(s, "an op", err);
    op->form = sm_mlir_find_form(op->name);
    if (op->form)
        return SM_OK;
    if (sm_scan_at_end(s))
        return sm_scan_unexpected(s, "the rest of an op", err);
    return sm_fail(err, SM_UNSUPPORTED, at, "the op '%.*s' is unknown or not supported",
                   (int)op->name.size, op->name.data);
}

static sm_status parse_op(sm_mlir_parser *p, sm_mlir_region *region, sm_error *err)
{
    sm_scanner *s = &p->s;
    sm_mlir_op *op = SM_NEW(s->arena, sm_mlir_op, 1);
    op->at = sm_scan_loc(s);
    result_groups groups = {0};
    int64_t named;
    SM_TRY(parse_result_names(p, &groups, &named, err));
    bool is_generic = sm_scan_peek(s) == '"';
    SM_TRY(parse_op_name(s, op, err));
    if (named && op->form->import == NULL)
        return sm_fail(err, SM_BAD_INPUT, op->at, "%s has no results", op->form->name);
    SM_TRY(is_generic ? parse_generic(p, op, err) : parse_pretty(p, op, err));
    SM_TRY(sm_mlir_scan_attrs(p->file, s, &op->attrs, err));
    SM_TRY(sm_mlir_flatten_attrs(p, op, err));
    if (sm_scan_accept(s, ":"))
        SM_TRY(sm_mlir_parse_signature(p, op, named, err));
    SM_TRY(name_results(p, op, &groups, named, err));
    SM_PUSH(s->arena, region->ops, op);
    return sm_mlir_scan_location(s, &op->location, err);
}

static sm_status parse_block(sm_mlir_parser *p, sm_mlir_region *region, sm_error *err)
{
    sm_scanner *s = &p->s;
    if (sm_scan_accept(s, "^")) {
        sm_scan_word(s, "$.-");
        if (sm_scan_peek(s) == '(')
            SM_TRY(sm_mlir_parse_arguments(p, &region->arguments, err));
        SM_TRY(sm_scan_expect(s, ":", err));
    }
    for (int i = 0; i < region->arguments.count; i++)
        SM_TRY(bind(p, &region->arguments.at[i], 1, err));
    while (!sm_scan_accept(s, "}")) {
        if (sm_scan_peek(s) == '^')
            return sm_fail(err, SM_UNSUPPORTED, sm_scan_loc(s), "a region can have only one block");
        if (sm_scan_at_end(s))
            return sm_scan_unexpected(s, "an op or '}'", err);
        SM_TRY(parse_op(p, region, err));
    }
    return SM_OK;
}

sm_status sm_mlir_parse_region(sm_mlir_parser *p, sm_mlir_op *op, sm_mlir_values arguments,
                               sm_error *err)
{
    if (p->depth == SM_MAX_NESTING)
        return sm_fail(err, SM_UNSUPPORTED, sm_scan_loc(&p->s), "regions nest more than %d deep",
                       SM_MAX_NESTING);
    sm_mlir_region *region = SM_NEW(p->s.arena, sm_mlir_region, 1);
    region->arguments = arguments;
    SM_PUSH(p->s.arena, op->regions, region);
    SM_TRY(sm_scan_expect(&p->s, "{", err));

    sm_map *outer_names = p->names;
    int outer_bindings = p->bindings.count;
    if (sm_mlir_is(op, "func.func"))
        p->names = SM_COPY(p->s.arena, &(sm_map){.arena = p->s.arena}, 1);
    p->depth++;
    SM_TRY(parse_block(p, region, err));
    p->depth--;
    while (p->bindings.count > outer_bindings) {
        const sm_mlir_binding *binding = p->bindings.at[--p->bindings.count];
        *binding->slot = binding->hidden;
    }
    p->names = outer_names;
    return SM_OK;
}

/* #name = attribute, or !name = type */
static sm_status parse_alias(sm_mlir_parser *p, sm_error *err)
{
    sm_bytes name = sm_scan_word(&p->s, "#!.$-");
    sm_scanner *definition = SM_NEW(p->s.arena, sm_scanner, 1);
    SM_TRY(sm_scan_expect(&p->s, "=", err));
    SM_TRY(sm_mlir_scan_value(p->file, &p->s, definition, err));
    *sm_map_slot(p->file->aliases, name.data, name.size) = definition;
    return SM_OK;
}

/* dialect_resources: {builtin: {name: "0x...", ...}} #-} */
static sm_status parse_resources(sm_mlir_parser *p, sm_error *err)
{
    sm_scanner *s = &p->s;
    while (!sm_scan_accept(s, "#-}")) {
        if (sm_scan_accept(s, "}") || sm_scan_accept(s, ","))
            continue;
        sm_scanner key, *value = SM_NEW(s->arena, sm_scanner, 1);
        sm_bytes name;
        SM_TRY(sm_mlir_scan_term(p->file, s, &key, err));
        SM_TRY(sm_mlir_read_text(key, &name, err));
        SM_TRY(sm_scan_expect(s, ":", err));
        if (sm_scan_accept(s, "{"))
            continue;
        SM_TRY(sm_mlir_scan_term(p->file, s, value, err));
        *sm_map_slot(&p->file->resources, name.data, name.size) = value;
    }
    return SM_OK;
}

/* The start of the blank lines and line comments that end at `at`. */
static const char *start_of_gap(sm_bytes text, const char *at)
{
    while (at > text.data) {
        const char *line = at - 1;
        while (line > text.data && line[-1] != '\n')
            line--;
        const char *first = line;
        while (first < at && (*first == ' ' || *first == '\t' || *first == '\r' || *first == '\n'))
            first++;
        if (first < at && *first != '/')
            break;
        at = line;
    }
    return at;
}

/* A line of "// -----" after a module starts a part of the file that has its own aliases. */
static void notice_new_part(sm_mlir_parser *p, const char *since)
{
    static const char marker[] = "// -----";
    sm_mlir_file *file = p->file;
    const sm_mlir_op *last = file->top.ops.count ? file->top.ops.at[file->top.ops.count - 1] : NULL;
    if (!last || !sm_mlir_is(last, "builtin.module") ||
        !memmem(since, (size_t)(p->s.at - since), marker, strlen(marker)))
        return;
    file->types = (sm_map){.arena = file->arena};
    file->aliases = SM_COPY(file->arena, &file->types, 1);
}

sm_status sm_mlir_parse(sm_scanner s, sm_mlir_file *file, sm_error *err)
{
    sm_arena *arena = s.arena;
    sm_bytes text = {s.at, (size_t)(s.end - s.at)};
    const sm_map empty = {.arena = arena};
    sm_map names = empty;
    *file = (sm_mlir_file){
        .arena = arena, .aliases = SM_COPY(arena, &empty, 1), .resources = empty, .types = empty};
    sm_mlir_parser p = {.s = s, .file = file, .names = &names};
    while (!sm_scan_at_end(&p.s)) {
        int line = p.s.line;
        if (sm_scan_peek(&p.s) == '#' || sm_scan_peek(&p.s) == '!') {
            SM_TRY(parse_alias(&p, err));
        } else if (sm_scan_accept(&p.s, "{-#")) {
            SM_TRY(parse_resources(&p, err));
        } else {
            SM_TRY(parse_op(&p, &file->top, err));
            file->top.ops.at[file->top.ops.count - 1]->aliases = file->aliases;
        }
        sm_scan_peek(&p.s);
        if (p.s.line > line)
            notice_new_part(&p, start_of_gap(text, p.s.at));
    }
    return SM_OK;
}
