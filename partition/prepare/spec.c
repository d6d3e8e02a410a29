/* Spec files: reads one, chooses the tensors and ops that it names, and annotates them. */
#include "partition/prepare/spec.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/text/json.h"
#include "base/text/names.h"
#include "partition/prepare/annotations.h"
#include "partition/prepare/directives.h"
#include "sharding/mesh.h"
#include "sharding/syntax/opsharding.h"

typedef struct {
    sm_graph *graph;
    sm_arena *scratch;
    sm_loc at;
    const sm_mesh *mesh; /* the spec's, else the program's, else NULL */
    SM_LIST(sm_node *) nodes;
    sm_directives *directives;
} spec;

/* An input, an output or an op, and the entry of the spec that has chosen it. */
typedef struct {
    const char *names[2]; /* either may be NULL */
    const char *key;
    json_t *value;
    size_t specificity;
    const char *conflict; /* an equally specific key that says something else */
} target;

/* One name of a target. */
typedef struct {
    const char *text;
    int target;
} target_name;

typedef SM_LIST(target_name) name_index;

typedef struct {
    const char *section, *noun;
    target *at;
    int count;
    bool has_positions;
    name_index exact, normal; /* sorted; the names as written, and from sm_name_normal */
} targets;

/* The mesh */

static sm_status read_mesh(spec *s, json_t *axes, sm_error *err)
{
    sm_arena *arena = s->graph->arena;
    if (!json_object_size(axes))
        return sm_fail(err, SM_BAD_INPUT, s->at, "\"mesh\" should read like {\"x\": 2, \"y\": 4}");
    SM_LIST(sm_mesh_axis) list = {0};
    const char *name;
    json_t *size;
    json_object_foreach(axes, name, size)
    {
        json_int_t number = json_integer_value(size);
        if (!json_is_integer(size) || number > SM_MAX_DEVICES)
            return sm_fail(err, SM_BAD_INPUT, s->at,
                           "mesh: the size of \"%s\" must be a whole number from 1 to %d", name,
                           SM_MAX_DEVICES);
        SM_PUSH(arena, list, (sm_mesh_axis){sm_format(arena, "%s", name), number});
    }
    sm_mesh mesh = {.name = "mesh", .axes = list.at, .axis_count = list.count};
    if (sm_mesh_check(arena, &mesh, err) != SM_OK)
        return sm_error_wrap(err, s->at, "mesh");
    s->directives->mesh = s->mesh = SM_COPY(arena, &mesh, 1);
    s->directives->dimensions = NULL;
    s->graph->partition_count = (int)sm_mesh_size(&mesh);
    return SM_OK;
}

/* Shardings. The errors of these functions name no location; callers add it. */

static sm_status read_axis(const spec *s, const json_t *name, sm_mesh_sharding *draft, int dim,
                           sm_error *err)
{
    if (!json_is_string(name))
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "dimension %d must be null, an axis's name or a list of names", dim);
    if (!strcmp(json_string_value(name), "?")) {
        draft->open_dims |= 1U << dim;
        return SM_OK;
    }
    if (!s->mesh)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "axis \"%s\" needs a \"mesh\", and neither spec nor program has one",
                       json_string_value(name));
    sm_axis_ref axis;
    SM_TRY(sm_mesh_find_axis(s->scratch, s->mesh, json_string_value(name), &axis, err));
    SM_PUSH(s->graph->arena, draft->named.dim[dim], axis);
    return SM_OK;
}

/* Reads a list of axes like JAX's PartitionSpec: dimensions beyond the end of the list are not
 * tiled. */
static sm_status read_axis_list(const spec *s, const json_t *list, int rank, sm_sharding **out,
                                sm_error *err)
{
    static const sm_mesh no_mesh = {.name = "mesh"};
    if (json_array_size(list) > (size_t)rank)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                       "the list has %zu entries, but the tensor has rank %d",
                       json_array_size(list), rank);
    sm_mesh_sharding draft = {.named.mesh = s->mesh ? s->mesh : &no_mesh, .rank = rank};
    for (int d = 0; d < (int)json_array_size(list); d++) {
        const json_t *entry = json_array_get(list, (size_t)d);
        for (size_t i = 0; i < json_array_size(entry); i++)
            SM_TRY(read_axis(s, json_array_get(entry, i), &draft, d, err));
        if (!json_is_array(entry) && !json_is_null(entry))
            SM_TRY(read_axis(s, entry, &draft, d, err));
    }
    return sm_mesh_sharding_finish(s->graph->arena, &draft, out, err);
}

static sm_status read_sharding(const spec *s, const json_t *value, int rank, sm_sharding **out,
                               sm_error *err)
{
    sm_arena *arena = s->graph->arena;
    *out = NULL;
    if (json_is_array(value))
        return read_axis_list(s, value, rank, out, err);
    if (json_is_string(value))
        return sm_sharding_parse(arena, NULL, sm_bytes_of(json_string_value(value)), out, err);
    if (json_is_object(value))
        return sm_sharding_parse(arena, NULL, sm_json_text(s->scratch, value), out, err);
    if (json_is_null(value))
        return SM_OK;
    return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                   "a sharding is an OpSharding, a list of mesh axes or null");
}

/* The sharding of one of a target's `count` tensors. NULL leaves the choice to the partitioner. */
static sm_status tensor_sharding(const spec *s, const json_t *value, const sm_shape *shape,
                                 int index, int count, const sm_sharding **out, sm_error *err)
{
    sm_sharding *read;
    SM_TRY(read_sharding(s, value, shape->rank, &read, err));
    const sm_sharding *sharding = read;
    if (read && read->kind == SM_SHARDING_TUPLE && read->element_count == count)
        sharding = read->elements[index];
    if (sharding) {
        int64_t devices = sm_sharding_device_count(sharding);
        SM_TRY(sm_sharding_check(sharding, shape, (int)devices, err));
    }
    bool silent = sharding && sharding->kind == SM_SHARDING_UNKNOWN && !sharding->in_group;
    *out = silent ? NULL : sharding;
    return SM_OK;
}

/* Choosing targets */

static const char *label(const spec *s, const targets *all, int index)
{
    const target *t = &all->at[index];
    const char *name = t->names[0] ? t->names[0] : t->names[1];
    return name && *name ? sm_format(s->scratch, "%s %s", all->noun, name)
                         : sm_format(s->scratch, "%s %d", all->noun, index);
}

/* How specific a key is, by its number of literal characters. A position or a whole name beats
 * every pattern. */
static size_t specificity_of(const char *key)
{
    size_t letters = 0;
    for (const char *c = key; *c; c++)
        letters += *c != '*' && *c != '?';
    return letters == strlen(key) ? SIZE_MAX : letters + 1;
}

static void claim(target *t, const char *key, json_t *value)
{
    size_t specificity = specificity_of(key);
    if (specificity > t->specificity) {
        t->key = key;
        t->value = value;
        t->specificity = specificity;
        t->conflict = NULL;
    } else if (specificity == t->specificity && !json_equal(value, t->value)) {
        t->conflict = key;
    }
}

static int by_text(const void *a, const void *b)
{
    const target_name *x = a, *y = b;
    int order = strcmp(x->text, y->text);
    return order ? order : x->target - y->target;
}

static void index_names(const spec *s, targets *all)
{
    for (int i = 0; i < all->count; i++)
        for (int k = 0; k < SM_COUNT(all->at[i].names); k++) {
            const char *name = all->at[i].names[k];
            if (!name)
                continue;
            SM_PUSH(s->scratch, all->exact, (target_name){name, i});
            SM_PUSH(s->scratch, all->normal, (target_name){sm_name_normal(s->scratch, name), i});
        }
    if (all->exact.count) {
        qsort(all->exact.at, (size_t)all->exact.count, sizeof(target_name), by_text);
        qsort(all->normal.at, (size_t)all->normal.count, sizeof(target_name), by_text);
    }
}

/* The positions of the names that start with the first `length` bytes of `text`. */
static sm_span names_starting(const name_index *index, const char *text, size_t length)
{
    int low = 0, high = index->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (strncmp(index->at[middle].text, text, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < index->count && !strncmp(index->at[high].text, text, length))
        high++;
    return (sm_span){low, high};
}

static sm_status matches_nothing(const spec *s, const targets *all, const char *key, sm_error *err)
{
    enum { EXAMPLES = 4 };
    const char *examples = "";
    for (int i = 0; i < all->count && i < EXAMPLES; i++)
        examples = sm_format(s->scratch, "%s%s%s", examples, i ? ", " : ": ", label(s, all, i));
    return sm_fail(err, SM_BAD_INPUT, s->at, "%s: \"%s\" matches no %s; the program has %d%s%s",
                   all->section, key, all->noun, all->count, examples,
                   all->count > EXAMPLES ? ", ..." : "");
}

/* Chooses the targets that a key names. A key that equals a target's name exactly is not treated as
 * a pattern. */
static sm_status choose_by_name(const spec *s, const targets *all, const char *key, json_t *value,
                                sm_error *err)
{
    sm_span found = names_starting(&all->exact, key, strlen(key) + 1);
    bool exactly = sm_span_length(found) > 0;
    const char *pattern = sm_name_pattern(s->scratch, key);
    size_t literal = strcspn(pattern, "*?");
    if (!exactly)
        found = names_starting(&all->normal, pattern, literal + !pattern[literal]);
    int last = -1;
    for (int i = 0; !exactly && !strcmp(pattern, "*") && i < all->count; i++)
        claim(&all->at[last = i], key, value); /* "*" also matches a target with no name */
    for (int64_t i = found.start; i < found.stop; i++) {
        const target_name *name = &(exactly ? all->exact.at : all->normal.at)[i];
        if (!exactly && !sm_name_fits(pattern, name->text))
            continue;
        if (last >= 0 && all->has_positions && !strpbrk(key, "*?"))
            return sm_fail(err, SM_BAD_INPUT, s->at,
                           "%s: \"%s\" could be position %d or %d; give the position", all->section,
                           key, last, name->target);
        last = name->target;
        claim(&all->at[last], key, value);
    }
    return last >= 0 ? SM_OK : matches_nothing(s, all, key, err);
}

static sm_status choose(const spec *s, const targets *all, const char *key, json_t *value,
                        sm_error *err)
{
    if (!all->has_positions || !*key || key[strspn(key, "0123456789")])
        return choose_by_name(s, all, key, value, err);
    long long position = strtoll(key, NULL, 10);
    if (position >= all->count)
        return matches_nothing(s, all, key, err);
    claim(&all->at[position], key, value);
    return SM_OK;
}

static sm_status choose_all(const spec *s, const targets *all, json_t *entries, sm_error *err)
{
    if (!json_is_object(entries))
        return sm_fail(err, SM_BAD_INPUT, s->at, "\"%s\" should read like {\"name\": sharding}",
                       all->section);
    const char *key;
    json_t *value;
    json_object_foreach(entries, key, value)
    {
        SM_TRY(choose(s, all, key, value, err));
    }
    for (int i = 0; i < all->count; i++)
        if (all->at[i].conflict)
            return sm_fail(err, SM_BAD_INPUT, s->at, "%s: \"%s\" and \"%s\" disagree about %s",
                           all->section, all->at[i].key, all->at[i].conflict, label(s, all, i));
    return SM_OK;
}

static sm_status wrap_target_error(const spec *s, const targets *all, int index, sm_error *err)
{
    return sm_error_wrap(err, s->at, "%s: \"%s\", for %s", all->section, all->at[index].key,
                         label(s, all, index));
}

/* The sections */

static targets port_targets(const spec *s, targets all, const sm_port *ports, int count)
{
    all.at = SM_NEW(s->scratch, target, count);
    all.count = count;
    all.has_positions = true;
    for (int i = 0; i < all.count; i++)
        all.at[i] = (target){.names = {ports[i].name}};
    index_names(s, &all);
    return all;
}

/* A pattern passes over a tensor with fewer dimensions than its list has entries, such as the count
 * in an optimiser's state, as long as the list suits another of its tensors. */
static void pass_over_lower_ranks(const spec *s, const targets *all, sm_values values)
{
    sm_map suited = {.arena = s->scratch};
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < all->count; i++) {
            target *t = &all->at[i];
            if (!t->key)
                continue;
            void **slot = sm_map_slot(&suited, t->key, strlen(t->key));
            if (json_array_size(t->value) <= (size_t)values.at[i]->shape.rank)
                *slot = t;
            else if (pass == 1 && *slot)
                t->key = NULL;
        }
}

static sm_status annotate_ports(const spec *s, targets all, sm_port *ports, sm_values values,
                                json_t *entries, sm_error *err)
{
    all = port_targets(s, all, ports, values.count);
    SM_TRY(choose_all(s, &all, entries, err));
    pass_over_lower_ranks(s, &all, values);
    for (int i = 0; i < all.count; i++)
        if (all.at[i].key && tensor_sharding(s, all.at[i].value, &values.at[i]->shape, 0, 1,
                                             &ports[i].sharding, err) != SM_OK)
            return wrap_target_error(s, &all, i, err);
    return SM_OK;
}

static sm_status read_inputs(spec *s, json_t *entries, sm_error *err)
{
    return annotate_ports(s, (targets){.section = "inputs", .noun = "input"}, s->graph->inputs.at,
                          s->graph->body->parameters, entries, err);
}

static sm_status read_outputs(spec *s, json_t *entries, sm_error *err)
{
    return annotate_ports(s, (targets){.section = "outputs", .noun = "output"},
                          s->graph->outputs.at, s->graph->body->results, entries, err);
}

/* The nodes that give the values of the file's ops. An op may have become several nodes with one
 * origin, and its value then comes from those that none of the others uses. */
static sm_node **nodes_with_values(const spec *s, int *count)
{
    bool *inner = SM_NEW(s->scratch, bool, s->graph->node_count);
    for (int i = 0; i < s->nodes.count; i++) {
        const sm_node *node = s->nodes.at[i];
        for (int k = 0; k < node->operand_count; k++)
            if (node->operands[k]->node && node->operands[k]->node->origin == node->origin)
                inner[node->operands[k]->node->id] = true;
    }
    sm_node **nodes = SM_NEW(s->scratch, sm_node *, s->nodes.count);
    *count = 0;
    for (int i = 0; i < s->nodes.count; i++) {
        const sm_node *node = s->nodes.at[i], *owner = node->parent->owner;
        if (!inner[node->id] && !(owner && owner->origin == node->origin))
            nodes[(*count)++] = s->nodes.at[i];
    }
    return nodes;
}

static targets op_targets(const spec *s, const char *section, sm_node *const *nodes, int count)
{
    targets all = {section, "op", SM_NEW(s->scratch, target, count), .count = count};
    for (int i = 0; i < count; i++)
        all.at[i] = (target){.names = {nodes[i]->origin->name, nodes[i]->origin->scope}};
    index_names(s, &all);
    return all;
}

static sm_status read_ops(spec *s, json_t *entries, sm_error *err)
{
    int count;
    sm_node **nodes = nodes_with_values(s, &count);
    targets all = op_targets(s, "ops", nodes, count);
    SM_TRY(choose_all(s, &all, entries, err));
    for (int i = 0; i < count; i++)
        for (int k = 0; all.at[i].key && k < nodes[i]->result_count; k++) {
            sm_value *result = nodes[i]->results[k];
            if (tensor_sharding(s, all.at[i].value, &result->shape, k, nodes[i]->result_count,
                                &result->sharding, err) != SM_OK)
                return wrap_target_error(s, &all, i, err);
        }
    return SM_OK;
}

/* Gives the node a copy of its origin with the host mark. Nodes that shared an origin share the
 * copy. */
static void mark_for_host(const spec *s, sm_map *marked, sm_node *node)
{
    void **slot = sm_map_slot(marked, (const void *)&node->origin, sizeof(void *));
    if (!*slot) {
        sm_origin origin = *node->origin;
        origin.on_host = true;
        *slot = SM_COPY(s->graph->arena, &origin, 1);
    }
    node->origin = *slot;
}

static sm_status read_host(spec *s, json_t *patterns, sm_error *err)
{
    bool valid = json_is_array(patterns);
    for (size_t i = 0; i < json_array_size(patterns); i++)
        valid &= json_is_string(json_array_get(patterns, i));
    if (!valid)
        return sm_fail(err, SM_BAD_INPUT, s->at, "\"host\" should read like [\"sort.*\"]");
    targets all = op_targets(s, "host", s->nodes.at, s->nodes.count);
    for (size_t i = 0; i < json_array_size(patterns); i++)
        SM_TRY(choose(s, &all, json_string_value(json_array_get(patterns, i)), json_true(), err));
    sm_map marked = {.arena = s->scratch};
    for (int i = 0; i < all.count; i++) {
        const sm_node *owner = s->nodes.at[i]->parent->owner;
        if (all.at[i].key || (owner && owner->origin->on_host))
            mark_for_host(s, &marked, s->nodes.at[i]);
    }
    return SM_OK;
}

static bool has_op_named(const spec *s, const char *name)
{
    for (int i = 0; i < s->nodes.count; i++)
        if (s->nodes.at[i]->origin->name && !strcmp(s->nodes.at[i]->origin->name, name))
            return true;
    return false;
}

/* Appends what NAME:DIMENSION stands for: a dimension of some inputs or, failing that, of ops. */
static sm_status read_dimension(const spec *s, targets *inputs, const char *text,
                                sm_dimension_entries *out, sm_error *err)
{
    sm_arena *arena = s->graph->arena;
    const char *colon = text ? strrchr(text, ':') : NULL;
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return sm_fail(err, SM_BAD_INPUT, s->at,
                       "dimensions: each entry is a name and a dimension, such as \"tokens:0\"");
    const char *name = sm_copy_text(arena, text, (size_t)(colon - text));
    int dim = (int)sm_min(strtoll(colon + 1, NULL, 10), SM_MAX_RANK), before = out->count;
    if (!sm_span_length(names_starting(&inputs->exact, name, strlen(name) + 1)) &&
        has_op_named(s, name)) {
        SM_PUSH(arena, *out, (sm_dimension_entry){.dimension = {.op = name, .dim = dim}});
        return SM_OK;
    }
    SM_TRY(choose(s, inputs, name, json_true(), err));
    for (int i = 0; i < inputs->count; i++) {
        if (inputs->at[i].key && dim < s->graph->body->parameters.at[i]->shape.rank)
            SM_PUSH(arena, *out, (sm_dimension_entry){.dimension = {.input = i, .dim = dim}});
        inputs->at[i] = (target){.names = {inputs->at[i].names[0]}};
    }
    if (out->count == before)
        return sm_fail(err, SM_BAD_INPUT, s->at, "dimensions: \"%s\" has no dimension %s", name,
                       colon + 1);
    return SM_OK;
}

/* Appends NAME:DIMENSION, or NAME:DIMENSION unless NAME:DIMENSION. */
static sm_status read_dimension_entry(const spec *s, targets *inputs, const char *text,
                                      sm_dimension_entries *out, sm_error *err)
{
    static const char word[] = " unless ";
    const char *found = text ? strstr(text, word) : NULL;
    if (!found)
        return read_dimension(s, inputs, text, out, err);
    int first = out->count;
    sm_dimension_entries exceptions = {0};
    SM_TRY(read_dimension(s, inputs, sm_copy_text(s->scratch, text, (size_t)(found - text)), out,
                          err));
    SM_TRY(read_dimension(s, inputs, found + strlen(word), &exceptions, err));
    for (int i = first; i < out->count && exceptions.count; i++)
        out->at[i] = (sm_dimension_entry){out->at[i].dimension, exceptions.at[0].dimension, true};
    return SM_OK;
}

static sm_status read_dimensions(spec *s, json_t *axes, sm_error *err)
{
    static const char form[] = "\"dimensions\" should read like {\"data\": [\"tokens:0\"]}";
    if (!json_is_object(axes))
        return sm_fail(err, SM_BAD_INPUT, s->at, "%s", form);
    if (!s->mesh)
        return sm_fail(err, SM_BAD_INPUT, s->at,
                       "\"dimensions\" needs a \"mesh\", and neither spec nor program has one");
    targets inputs = port_targets(s, (targets){.section = "dimensions", .noun = "input"},
                                  s->graph->inputs.at, s->graph->inputs.count);
    sm_dimension_entries *lists =
        SM_NEW(s->graph->arena, sm_dimension_entries, s->mesh->axis_count);
    const char *name;
    json_t *list;
    json_object_foreach(axes, name, list)
    {
        sm_axis_ref axis;
        if (sm_mesh_find_axis(s->scratch, s->mesh, name, &axis, err) != SM_OK)
            return sm_error_wrap(err, s->at, "dimensions");
        if (!json_is_array(list))
            return sm_fail(err, SM_BAD_INPUT, s->at, "%s", form);
        for (size_t i = 0; i < json_array_size(list); i++)
            SM_TRY(read_dimension_entry(s, &inputs, json_string_value(json_array_get(list, i)),
                                        &lists[axis.axis], err));
    }
    s->directives->mesh = s->mesh;
    s->directives->dimensions = lists;
    return SM_OK;
}

static sm_status read_ignore_annotations(spec *s, json_t *flag, sm_error *err)
{
    if (!json_is_boolean(flag))
        return sm_fail(err, SM_BAD_INPUT, s->at, "\"ignore_annotations\" is true or false");
    if (json_is_true(flag))
        sm_drop_annotations(s->graph);
    return SM_OK;
}

static sm_status read_recompute(spec *s, json_t *level, sm_error *err)
{
    const json_int_t number = json_is_integer(level) ? json_integer_value(level) : -1;
    if (number < SM_RECOMPUTE_NOTHING || number > SM_RECOMPUTE_PRODUCTS)
        return sm_fail(err, SM_BAD_INPUT, s->at,
                       "\"recompute\" is 0 for nothing, 1 for cheap values, or 2 for products too");
    s->directives->recompute = (sm_recompute_level)number;
    s->directives->fixes_recompute = true;
    return SM_OK;
}

/* The sections of a spec file, in the order in which they are applied. */
static const struct {
    const char *key;
    sm_status (*read)(spec *s, json_t *value, sm_error *err);
} sections[] = {{"ignore_annotations", read_ignore_annotations},
                {"mesh", read_mesh},
                {"dimensions", read_dimensions},
                {"inputs", read_inputs},
                {"outputs", read_outputs},
                {"ops", read_ops},
                {"host", read_host},
                {"recompute", read_recompute}};

static sm_status check_keys(const spec *s, json_t *root, sm_error *err)
{
    if (!json_is_object(root))
        return sm_fail(err, SM_BAD_INPUT, s->at, "a spec is a JSON object, not a list");
    const char *key;
    json_t *value;
    json_object_foreach(root, key, value)
    {
        bool known = false;
        for (int i = 0; i < SM_COUNT(sections); i++)
            known |= !strcmp(key, sections[i].key);
        if (!known)
            return sm_fail(err, SM_BAD_INPUT, s->at,
                           "unknown key \"%s\"; a spec has mesh, dimensions, inputs, outputs, ops, "
                           "host, recompute and ignore_annotations",
                           key);
    }
    return SM_OK;
}

static sm_status collect_node(void *context, sm_node *node, sm_error *err)
{
    (void)err;
    spec *s = context;
    SM_PUSH(s->scratch, s->nodes, node);
    return SM_OK;
}

static sm_status apply(spec *s, sm_bytes content, sm_error *err)
{
    json_t *root;
    SM_TRY(sm_json_parse(s->scratch, s->at.file, content, &root, err));
    SM_TRY(check_keys(s, root, err));
    SM_TRY(sm_region_walk(s->graph->body, collect_node, s, err));
    s->mesh = sm_find_mesh(s->graph);
    for (int i = 0; i < SM_COUNT(sections); i++) {
        json_t *value = json_object_get(root, sections[i].key);
        if (value)
            SM_TRY(sections[i].read(s, value, err));
    }
    return SM_OK;
}

sm_status sm_spec_apply(sm_graph *graph, const char *file, sm_bytes content, sm_error *err)
{
    spec s = {.graph = graph, .scratch = sm_arena_child(graph->arena), .at.file = file};
    const sm_directives first = {
        .text = {sm_copy_text(graph->arena, content.data, content.size), content.size}};
    graph->directives = s.directives =
        SM_COPY(graph->arena, graph->directives ? graph->directives : &first, 1);
    sm_status status = apply(&s, content, err);
    sm_arena_destroy(s.scratch);
    return status;
}
