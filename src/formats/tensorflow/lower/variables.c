/* Rules for resource variables, and for restoring them from a checkpoint. */
#include <stdlib.h>
#include <string.h>

#include "base/text/scanner.h"
#include "formats/tensorflow/build.h"
#include "formats/tensorflow/checkpoint.h"

/* What TensorFlow names a variable that no other handle shares. */
#define ANONYMOUS "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

static sm_value *handle(sm_tf_call *c)
{
    sm_tf_importer *im = c->im;
    sm_bytes container = sm_tf_attr_text(c->def, "container", "");
    sm_bytes name = sm_tf_attr_text(c->def, "shared_name", "");
    if (!name.size || sm_bytes_equal(name, ANONYMOUS))
        name = sm_bytes_of(c->emit.origin->scope);
    const char *key = sm_format(im->scratch, "%.*s\n%.*s", (int)container.size, container.data,
                                (int)name.size, name.data);
    void **slot = sm_map_slot(&im->variable_names, key, strlen(key));
    if (!*slot) {
        sm_tf_variable variable = {.name = sm_copy_text(im->arena, name.data, name.size)};
        *slot = SM_COPY(im->scratch, &variable, 1);
        SM_PUSH(im->scratch, im->variables, *slot);
    }
    SM_PUSH(im->scratch, c->out, (sm_tf_tensor){.variable = *slot});
    return NULL;
}

sm_value *sm_tf_read_variable(sm_tf_call *c, int input)
{
    const sm_tf_variable *variable = sm_tf_input(c, input).variable;
    SM_TF_REQUIRE(c, variable, "input %d must be a variable's handle", input);
    SM_TF_REQUIRE(c, variable->value, "the variable %s is read before anything is assigned to it",
                  variable->name);
    return variable->value;
}

static sm_value *assign_to(sm_tf_call *c, int input, sm_value *value)
{
    sm_tf_variable *variable = sm_tf_input(c, input).variable;
    SM_TF_REQUIRE(c, variable, "input %d must be a variable's handle", input);
    bool own = variable->joiner && !strcmp(variable->joiner->op, "TPUReplicatedInput");
    if (c->cluster && c->cluster->replicas > 1 && !own)
        return sm_tf_fail(c, SM_UNSUPPORTED,
                          "%d replicas would write the one variable %s; give each its own, through "
                          "a TPUReplicatedInput",
                          c->cluster->replicas, variable->name);
    variable->value = value;
    return NULL;
}

/* Assigns a value that must be like the old one. */
static sm_value *update(sm_tf_call *c, int input, sm_value *value)
{
    const sm_value *old = sm_tf_read_variable(c, input);
    SM_TF_REQUIRE(
        c, sm_shape_equal(&old->shape, &value->shape) || !sm_shape_is_static(&value->shape),
        "it would turn the variable from %s into %s", SM_TF_SHAPE(old), SM_TF_SHAPE(value));
    return assign_to(c, input, value);
}

static sm_value *read_variable(sm_tf_call *c)
{
    sm_value *value = sm_tf_read_variable(c, 0);
    sm_type type = sm_tf_type(c, "dtype", value->shape.type);
    SM_TF_REQUIRE(c, type == value->shape.type, "it reads %s, but the variable holds %s",
                  sm_type_name(type), SM_TF_SHAPE(value));
    return value;
}

static sm_value *is_initialized(sm_tf_call *c)
{
    sm_tf_variable *variable = sm_tf_input(c, 0).variable;
    if (variable && !variable->value)
        variable->was_found_unset = true;
    return sm_tf_scalar(c, SM_PRED, variable && variable->value);
}

/* Names an input. A name that another input has gets a suffix, so that a file's tensor feeds just
 * one. */
static void name_input(sm_graph *graph, int index, const char *wanted)
{
    const char *name = wanted;
    for (int i = 0, suffix = 0; i < graph->inputs.count; i++)
        if (i != index && !strcmp(graph->inputs.at[i].name, name)) {
            name = sm_format(graph->arena, "%s_%d", wanted, ++suffix);
            i = -1;
        }
    graph->inputs.at[index].name = name;
}

static sm_value *assign(sm_tf_call *c)
{
    if (c->im->restoring && !sm_tf_input(c, 1).value)
        return NULL; /* a variable of strings stays unset, so only reading it is refused */
    sm_value *value = sm_tf_in(c, 1);
    const sm_tf_variable *variable = sm_tf_input(c, 0).variable;
    /* The input takes the variable's name, since a SavedModel's keys are paths through Python
     * objects, which users would not recognise. */
    if (c->im->restoring && variable && !value->node && value->region == c->im->graph->body)
        name_input(c->im->graph, value->index, variable->name);
    if (variable && variable->value && sm_tf_attr_flag(c->def, "validate_shape", false))
        return update(c, 0, value);
    return assign_to(c, 0, value);
}

static sm_value *assign_combined(sm_tf_call *c)
{
    sm_value *old = sm_tf_read_variable(c, 0);
    return update(c, 0, sm_tf_binary(c, (sm_op)c->op->variant, old, sm_tf_in(c, 1)));
}

static sm_value *scatter(sm_tf_call *c)
{
    sm_value *old = sm_tf_read_variable(c, 0);
    return update(
        c, 0,
        sm_tf_scatter_rows(c, old, sm_tf_in(c, 1), sm_tf_in(c, 2), (sm_monoid)c->op->variant));
}

static sm_value *subtract_update(sm_tf_call *c, sm_value *step)
{
    return update(c, 0, sm_tf_subtract(c, sm_tf_read_variable(c, 0), step));
}

/* (variable, rate, gradient) */
static sm_value *gradient_descent(sm_tf_call *c)
{
    return subtract_update(c, sm_tf_multiply(c, sm_tf_in(c, 1), sm_tf_in(c, 2)));
}

/* (variable, velocity, rate, gradient, momentum). Keras keeps the velocity times -rate. */
static sm_value *momentum(sm_tf_call *c)
{
    bool keras = c->op->variant;
    sm_value *rate = sm_tf_in(c, 2), *push = sm_tf_in(c, 3), *decay = sm_tf_in(c, 4);
    if (keras)
        push = sm_tf_unary(c, SM_OP_NEGATE, sm_tf_multiply(c, push, rate));
    sm_value *velocity = sm_tf_add(c, sm_tf_multiply(c, sm_tf_read_variable(c, 1), decay), push);
    update(c, 1, velocity);
    if (sm_tf_attr_flag(c->def, "use_nesterov", false))
        velocity = sm_tf_add(c, sm_tf_multiply(c, velocity, decay), push);
    return subtract_update(c, keras ? sm_tf_unary(c, SM_OP_NEGATE, velocity)
                                    : sm_tf_multiply(c, velocity, rate));
}

static sm_value *one_minus(sm_tf_call *c, int input)
{
    sm_value *x = sm_tf_in(c, input);
    return sm_tf_subtract(c, sm_tf_like(c, x, 1), x);
}

/* Moves an average toward a sample, by the fraction 1 - d, where d is the input numbered
 * `decay`. */
static sm_value *blend(sm_tf_call *c, sm_value *average, sm_value *sample, int decay)
{
    sm_value *gap = sm_tf_subtract(c, sample, average);
    return sm_tf_add(c, average, sm_tf_multiply(c, gap, one_minus(c, decay)));
}

static sm_value *adam(sm_tf_call *c)
{
    enum { MEAN = 1, SQUARES, BETA1_POWER, BETA2_POWER, RATE, BETA1, BETA2, EPSILON, GRADIENT };
    sm_value *gradient = sm_tf_in(c, GRADIENT);
    sm_value *mean = blend(c, sm_tf_read_variable(c, MEAN), gradient, BETA1);
    sm_value *squares =
        blend(c, sm_tf_read_variable(c, SQUARES), sm_tf_multiply(c, gradient, gradient), BETA2);
    update(c, MEAN, mean);
    update(c, SQUARES, squares);
    if (sm_tf_attr_flag(c->def, "use_nesterov", false))
        mean = blend(c, mean, gradient, BETA1);
    sm_value *rate =
        sm_tf_multiply(c, sm_tf_in(c, RATE), sm_tf_unary(c, SM_OP_SQRT, one_minus(c, BETA2_POWER)));
    sm_value *step = sm_tf_multiply(c, mean, sm_tf_divide(c, rate, one_minus(c, BETA1_POWER)));
    sm_value *root = sm_tf_add(c, sm_tf_unary(c, SM_OP_SQRT, squares), sm_tf_in(c, EPSILON));
    return subtract_update(c, sm_tf_divide(c, step, root));
}

/* One string of a constant input. As in any constant, the last string repeats. */
static sm_bytes string_in(sm_tf_call *c, int input, size_t position)
{
    const Sm__Tf__Tensor *strings = sm_tf_input(c, input).strings;
    if (!strings)
        sm_tf_fail(c, SM_UNSUPPORTED, "input %d must be constant strings", input);
    if (!strings || !strings->n_string_val)
        return sm_bytes_of("");
    return sm_tf_bytes(
        strings->string_val[sm_min((int64_t)position, (int64_t)strings->n_string_val - 1)]);
}

/* Opens a checkpoint once. A relative prefix starts at the program's folder. */
static sm_tf_checkpoint *open_checkpoint(sm_tf_call *c, sm_bytes prefix)
{
    sm_tf_importer *im = c->im;
    const char *slash = im->file && *prefix.data != '/' ? strrchr(im->file, '/') : NULL;
    const char *path = sm_format(im->scratch, "%.*s%.*s", slash ? (int)(slash + 1 - im->file) : 0,
                                 slash ? im->file : "", (int)prefix.size, prefix.data);
    void **slot = sm_map_slot(&im->checkpoints, path, strlen(path));
    sm_tf_checkpoint *checkpoint = *slot;
    sm_error err;
    if (!checkpoint && !sm_tf_failed(c) && sm_checkpoint_open(im->arena, path, &checkpoint, &err))
        sm_tf_fail(c, err.code, "%s", err.text);
    return *slot = checkpoint;
}

static sm_value *stored_parameter(sm_tf_call *c, const sm_tensor *tensor)
{
    sm_graph *graph = c->im->graph;
    void **slot = sm_map_slot(&c->im->restored, &tensor, sizeof(const sm_tensor *));
    if (!*slot) {
        sm_origin origin = {.name = tensor->name, .at.file = c->im->file};
        SM_PUSH(graph->arena, graph->inputs,
                (sm_port){.name = tensor->name,
                          .origin = SM_COPY(graph->arena, &origin, 1),
                          .stored = tensor});
        *slot = sm_region_add_parameter(graph, graph->body, &tensor->shape);
    }
    return *slot;
}

/* A place in dimension `d` of `box` that no slice straddles, as near the middle as can be, or
 * -1. */
static int64_t find_cut(const sm_stored_slice *slices, int count, const sm_box *box, int d)
{
    int64_t best = -1, middle = (box->span[d].start + box->span[d].stop) / 2;
    for (int i = 0; i < count; i++) {
        int64_t cut = slices[i].box.span[d].start;
        bool better =
            cut > box->span[d].start && (best < 0 || llabs(cut - middle) < llabs(best - middle));
        for (int k = 0; better && k < count; k++)
            better = slices[k].box.span[d].start >= cut || slices[k].box.span[d].stop <= cut;
        best = better ? cut : best;
    }
    return best;
}

/* Joins the slices that fill `box`, by cutting it in two until one is left. Reorders them. */
static sm_value *join_slices(sm_tf_call *c, sm_stored_slice *slices, int count, const sm_box *box)
{
    if (count == 1 && sm_box_elements(&slices->box) == sm_box_elements(box))
        return stored_parameter(c, slices->tensor);
    for (int d = 0; d < box->rank; d++) {
        int64_t cut = find_cut(slices, count, box, d);
        if (cut < 0)
            continue;
        int before = 0;
        for (int i = 0; i < count; i++)
            if (slices[i].box.span[d].start < cut) {
                sm_stored_slice moved = slices[before];
                slices[before++] = slices[i];
                slices[i] = moved;
            }
        sm_box low = *box, high = *box;
        low.span[d].stop = high.span[d].start = cut;
        sm_value *parts[2];
        parts[0] = join_slices(c, slices, before, &low);
        parts[1] = join_slices(c, slices + before, count - before, &high);
        return sm_tf_concatenate(c, parts, 2, d);
    }
    return sm_tf_fail(c, SM_BAD_INPUT, "the slices of a tensor in the checkpoint do not tile it");
}

static sm_value *stored_value(sm_tf_call *c, sm_tf_checkpoint *checkpoint, sm_bytes key)
{
    enum { MAX_SLICES = 1024 };
    const sm_stored_tensor *stored;
    sm_error err;
    if (sm_checkpoint_find(checkpoint, key, &stored, &err) != SM_OK)
        return sm_tf_fail(c, err.code, "%s", err.text);
    int count = stored->slices.count;
    if (count > MAX_SLICES)
        return sm_tf_fail(c, SM_UNSUPPORTED, "%.*s was saved in more than %d slices", (int)key.size,
                          key.data, MAX_SLICES);
    sm_box whole = sm_box_whole(&stored->shape);
    return join_slices(c, SM_COPY(c->im->scratch, stored->slices.at, count), count, &whole);
}

/* "6 8 0,3:-" is the whole shape and then, for each dimension, start,length or a dash for all. */
static sm_value *stored_slice(sm_tf_call *c, sm_value *whole, sm_bytes spec)
{
    sm_scanner s = sm_scan(c->im->scratch, NULL, spec);
    sm_tf_sizes sizes = sm_tf_sizes_of(c, whole), starts = {.count = sizes.count};
    sm_error err;
    bool valid = true;
    for (int d = 0; valid && d < sizes.count; d++) {
        int64_t size;
        valid = sm_scan_integer(&s, &size, &err) == SM_OK && size == whole->shape.dim[d];
    }
    for (int d = 0; valid && d < sizes.count; d++)
        valid =
            (!d || sm_scan_accept(&s, ":")) &&
            (sm_scan_accept(&s, "-") ||
             (sm_scan_integer(&s, &starts.at[d].known, &err) == SM_OK && sm_scan_accept(&s, ",") &&
              sm_scan_integer(&s, &sizes.at[d].known, &err) == SM_OK));
    SM_TF_REQUIRE(c, valid && sm_scan_at_end(&s), "'%.*s' is no slice of %s", (int)spec.size,
                  spec.data, SM_TF_SHAPE(whole));
    return sm_tf_slice(c, whole, &starts, &sizes, NULL);
}

static sm_value *restore(sm_tf_call *c)
{
    const Sm__Tf__Value *dtypes = sm_tf_attr(c->def, "dtypes");
    sm_tf_checkpoint *checkpoint = open_checkpoint(c, string_in(c, 0, 0));
    SM_TF_REQUIRE(c, dtypes && dtypes->list, "it lacks the attribute dtypes");
    for (size_t i = 0; i < dtypes->list->n_type; i++) {
        sm_type type;
        if (!sm_tf_element_type(dtypes->list->type[i], &type)) {
            sm_tf_give(c, NULL);
            continue;
        }
        sm_bytes key = string_in(c, 1, i), slice = string_in(c, 2, i);
        sm_value *value = stored_value(c, checkpoint, key);
        SM_TF_REQUIRE(c, value->shape.type == type,
                      "it restores %.*s as %s, but the checkpoint has %s", (int)key.size, key.data,
                      sm_type_name(type), SM_TF_SHAPE(value));
        sm_tf_give(c, slice.size ? stored_slice(c, value, slice) : value);
    }
    return NULL;
}

const sm_tf_op sm_tf_variable_ops[] = {
    {"VarHandleOp", .rule = handle},
    {"VarIsInitializedOp", .rule = is_initialized},
    {"ReadVariableOp", .rule = read_variable},
    {"AssignVariableOp", .rule = assign},
    {"AssignAddVariableOp", .rule = assign_combined, SM_OP_ADD},
    {"AssignSubVariableOp", .rule = assign_combined, SM_OP_SUBTRACT},
    {"ResourceScatterUpdate", .rule = scatter, SM_NO_MONOID},
    {"ResourceScatterAdd", .rule = scatter, SM_SUM},
    {"ResourceApplyGradientDescent", .rule = gradient_descent},
    {"ResourceApplyMomentum", .rule = momentum, false},
    {"ResourceApplyKerasMomentum", .rule = momentum, true},
    {"ResourceApplyAdam", .rule = adam},
    {"RestoreV2", .rule = restore},
    {0},
};
