/* Takes the steps off a dot's operand, from the last one back to the codes. This is done for each
 * field, and the fields must differ only in their shifts. */
#include "partition/prepare/quantised/recipe.h"

#include <math.h>
#include <string.h>

#include "base/scalar.h"

enum { MAX_TERM_DEPTH = 4, MAX_TRACED_STEPS = 2 * SM_MAX_DECODING_STEPS };

/* The operands of steps */

void sm_step_term_digits(sm_arena *arena, const sm_step_term *term, sm_digits *digits)
{
    for (int i = 0; i < SM_COUNT(term->operands) && term->operands[i]; i++)
        sm_step_term_digits(arena, term->operands[i], digits);
    sm_digits own = term->operands[0] ? (sm_digits){0} : sm_digits_of(arena, &term->element);
    for (int i = 0; i < own.count; i++)
        if (sm_digits_find(digits, own.at[i]) < 0)
            SM_PUSH(arena, *digits, own.at[i]);
}

static bool has_fewer_elements(sm_arena *arena, const sm_step_term *term, const sm_value *tensor)
{
    sm_digits digits = {0};
    sm_step_term_digits(arena, term, &digits);
    return sm_digits_size(&digits) < sm_shape_elements(&tensor->shape);
}

/* An elementwise op becomes part of the term only if it works on elements that repeat. */
static sm_step_term *trace_term(sm_digit_tracer *tracer, sm_traced_element element, int depth)
{
    while (sm_trace_view(tracer, &element))
        continue;
    sm_step_term stored = {.element = element}, applied = stored;
    sm_op op = sm_absorbable_op(element.tensor);
    if (depth == MAX_TERM_DEPTH || op == SM_OP_COUNT || !sm_op_describe(op)->elementwise)
        return SM_COPY(tracer->arena, &stored, 1);
    for (int i = 0; i < element.tensor->node->operand_count; i++)
        applied.operands[i] = trace_term(tracer, sm_operand_element(&element, i), depth + 1);
    bool gains = has_fewer_elements(tracer->arena, &applied, element.tensor);
    return SM_COPY(tracer->arena, gains ? &applied : &stored, 1);
}

static bool same_term(sm_arena *arena, const sm_step_term *a, const sm_step_term *b)
{
    if (!a || !b)
        return a == b;
    bool same = a->operands[0] ? a->element.tensor == b->element.tensor
                               : sm_same_element(arena, &a->element, &b->element);
    for (int i = 0; i < SM_COUNT(a->operands); i++)
        same = same && same_term(arena, a->operands[i], b->operands[i]);
    return same;
}

/* Steps */

static bool is_step_type(sm_type type)
{
    return type == SM_F32 || type == SM_BF16 || type == SM_F16 || sm_type_is_integer(type);
}

static bool is_step_op(sm_op op, sm_type type)
{
    return op == SM_OP_ADD || op == SM_OP_SUBTRACT ||
           ((op == SM_OP_MULTIPLY || op == SM_OP_DIVIDE) && !sm_type_is_integer(type));
}

/* If a step makes the element, describes the step and moves the element to its first operand. */
static bool trace_step(sm_digit_tracer *tracer, sm_traced_element *element, sm_recipe_step *step)
{
    sm_type type = element->tensor->shape.type;
    *step = (sm_recipe_step){sm_absorbable_op(element->tensor), *element, NULL};
    if (!is_step_type(type))
        return false;
    if (step->op == SM_OP_CONVERT) {
        sm_type from = element->tensor->node->operands[0]->shape.type;
        if (!is_step_type(from) || (sm_type_is_integer(type) && !sm_type_is_integer(from)))
            return false;
        *element = sm_operand_element(element, 0);
        return true;
    }
    bool commutes = step->op == SM_OP_ADD || step->op == SM_OP_MULTIPLY;
    for (int side = 1; is_step_op(step->op, type) && side >= !commutes; side--) {
        step->operand = trace_term(tracer, sm_operand_element(element, side), 0);
        if (has_fewer_elements(tracer->arena, step->operand, element->tensor)) {
            *element = sm_operand_element(element, !side);
            return true;
        }
    }
    return false;
}

/* Whether a step that directly follows the codes is better counted as part of their values. */
static bool belongs_to_codes(const sm_recipe_step *step)
{
    if (step->op == SM_OP_CONVERT)
        return true;
    const sm_value *operand = step->operand->element.tensor;
    if ((step->op != SM_OP_ADD && step->op != SM_OP_SUBTRACT) || operand->shape.rank > 0 ||
        sm_absorbable_op(operand) != SM_OP_CONSTANT || !operand->node->literal)
        return false;
    double value = sm_scalar_real(operand->shape.type, operand->node->literal);
    return value == floor(value);
}

/* Steps work in f32, which cannot hold a long unsigned integer that has wrapped around. */
static bool add_step(sm_weight_recipe *recipe, const sm_recipe_step *step)
{
    sm_type type = step->result.tensor->shape.type;
    if (step->op == SM_OP_CONVERT && (type == SM_F32 || type == SM_S32 || type == SM_S64))
        return true;
    if (type == SM_U32 || type == SM_U64 || recipe->step_count == SM_MAX_DECODING_STEPS)
        return false;
    recipe->steps[recipe->step_count++] = *step;
    return true;
}

/* Finds the steps and the code of the field that the digits select at present. */
static bool trace_field(sm_digit_tracer *tracer, sm_code_search search, sm_evaluator evaluate,
                        sm_weight_recipe *recipe)
{
    sm_recipe_step steps[MAX_TRACED_STEPS];
    int count = 0, choices_before[MAX_TRACED_STEPS];
    sm_traced_element element = recipe->weight;
    while (count < MAX_TRACED_STEPS) {
        if (sm_trace_view(tracer, &element))
            continue;
        choices_before[count] = search.choices;
        if (trace_step(tracer, &element, &steps[count]))
            count++;
        else if (search.choices > 0 && sm_trace_choice(tracer, &element))
            search.choices--;
        else
            break;
    }
    while (count > 0 && belongs_to_codes(&steps[count - 1])) {
        element = steps[--count].result;
        search.choices = choices_before[count];
    }
    recipe->step_count = 0;
    while (count > 0)
        if (!add_step(recipe, &steps[--count]))
            return false;
    return sm_find_code_field(tracer, &element, search, evaluate, &recipe->code);
}

/* Fields */

static bool differ_only_in_shift(sm_arena *arena, const sm_weight_recipe *a,
                                 const sm_weight_recipe *b)
{
    bool same =
        sm_same_element(arena, &a->code.source, &b->code.source) && a->code.bits == b->code.bits &&
        a->step_count == b->step_count &&
        !memcmp((const char *)a->code.values, (const char *)b->code.values, sizeof a->code.values);
    for (int i = 0; same && i < a->step_count; i++)
        same = a->steps[i].op == b->steps[i].op &&
               a->steps[i].result.tensor->shape.type == b->steps[i].result.tensor->shape.type &&
               same_term(arena, a->steps[i].operand, b->steps[i].operand);
    return same;
}

/* Sets the digits to the field with that number, and gives the number of fields. */
static int64_t select_field(const sm_digits *digits, int64_t number)
{
    int64_t count = 1;
    for (int i = digits->count - 1; i >= 0; i--) {
        sm_digit *digit = digits->at[i];
        if (digit->selects_field) {
            digit->value = number / count % digit->size;
            count *= digit->size;
        }
    }
    return count;
}

/* Traces each field, but stops early if that changes the digits. */
static bool trace_fields(sm_digit_tracer *tracer, sm_code_search search, sm_evaluator evaluate,
                         sm_weight_recipe *recipe)
{
    recipe->digits = sm_digits_of(tracer->arena, &recipe->weight);
    int64_t count = select_field(&recipe->digits, 0);
    if (count > SM_MAX_FIELDS || recipe->digits.count > SM_MAX_RANK)
        return false;
    recipe->field_count = (int)count;
    sm_weight_recipe other = {.weight = recipe->weight};
    for (int field = 0; field < count; field++) {
        sm_weight_recipe *traced = field ? &other : recipe;
        select_field(&recipe->digits, field);
        if (!trace_field(tracer, search, evaluate, traced))
            return false;
        if (tracer->changes)
            return true;
        if (field && !differ_only_in_shift(tracer->arena, recipe, &other))
            return false;
        recipe->shifts[field] = traced->code.shift;
    }
    return true;
}

/* A reordering leaves a digit of its own in the index, which no tensor of the recipe may keep. */
static bool has_only_digits_of_weight(sm_arena *arena, const sm_weight_recipe *recipe)
{
    sm_digits used = sm_digits_of(arena, &recipe->code.source);
    for (int i = 0; i < used.count; i++)
        if (used.at[i]->selects_field)
            return false;
    for (int i = 0; i < recipe->step_count; i++)
        if (recipe->steps[i].operand)
            sm_step_term_digits(arena, recipe->steps[i].operand, &used);
    for (int i = 0; i < used.count; i++)
        if (sm_digits_find(&recipe->digits, used.at[i]) < 0)
            return false;
    return true;
}

/* The digits are settled first, since that needs no evaluation. */
static bool try_search(sm_arena *arena, sm_value *weights, sm_code_search search,
                       sm_evaluator evaluate, sm_weight_recipe *out)
{
    sm_digit_tracer tracer = {.arena = arena};
    *out = (sm_weight_recipe){.weight.tensor = weights};
    for (int d = 0; d < weights->shape.rank; d++)
        out->weight.index[d] = sm_digit_create(&tracer, weights->shape.dim[d]);
    do {
        tracer.changes = 0;
        if (!trace_fields(&tracer, search, NULL, out))
            return false;
    } while (tracer.changes);
    return has_only_digits_of_weight(arena, out) && trace_fields(&tracer, search, evaluate, out) &&
           !tracer.changes;
}

/* Whether a tensor that could hold codes lies a few ops back. Most dots fail this quick test. */
static bool may_come_from_codes(const sm_value *tensor, int *budget)
{
    sm_type type = tensor->shape.type;
    if (sm_type_is_integer(type) ||
        (sm_type_is_inexact(type) && sm_type_bits(type) <= SM_MAX_CODE_BITS))
        return tensor->shape.rank > 0;
    sm_op op = sm_absorbable_op(tensor);
    bool passes =
        op != SM_OP_COUNT && (sm_op_describe(op)->elementwise || sm_op_describe(op)->view ||
                              op == SM_OP_CONCATENATE || op == SM_OP_GATHER);
    for (int i = 0; passes && i < tensor->node->operand_count && --*budget > 0; i++)
        if (may_come_from_codes(tensor->node->operands[i], budget))
            return true;
    return false;
}

/* A concatenation may join fields or whole tensors of codes. If the unpacking cannot be absorbed
 * at all, its result serves as codes. */
bool sm_find_weight_recipe(sm_arena *arena, sm_value *weights, sm_evaluator evaluate,
                           sm_weight_recipe *out)
{
    static const sm_code_search searches[] = {{3, true}, {1, true}, {0, true}, {0, false}};
    int budget = 64;
    if (!may_come_from_codes(weights, &budget))
        return false;
    for (int i = 0; i < SM_COUNT(searches); i++)
        if (try_search(arena, weights, searches[i], evaluate, out))
            return true;
    return false;
}
