/* Finds the field of the codes that an element is computed from, and tabulates its values. */
#include "partition/prepare/quantised/codes.h"

#include <math.h>
#include <string.h>

#include "base/scalar.h"

enum { CODES = 1 << SM_MAX_CODE_BITS, MAX_TERMS = 96 };

/* An expression in one element of the codes. */
typedef struct term {
    enum { SOURCE, KNOWN, APPLIED, PIECE, LOOK_UP } kind;
    sm_type type;
    const sm_node *node; /* APPLIED: the op. LOOK_UP: the constant that is its table */
    struct term *operands[3];
    int piece;       /* PIECE: which part of the operand's bits, counted from the lowest */
    bool is_uniform; /* it does not depend on the codes */
    char *values;    /* for each of CODES codes, once they are known */
} term;

typedef struct {
    sm_digit_tracer *tracer;
    sm_evaluator evaluate;
    sm_traced_element source;
    int term_count;
} finder;

static int operand_count(const term *t)
{
    return t->kind == APPLIED ? t->node->operand_count : t->kind == PIECE || t->kind == LOOK_UP;
}

static char *allocate_values(const finder *f, sm_type type)
{
    return sm_alloc(f->tracer->arena, CODES, (size_t)sm_type_size(type));
}

/* Tracing */

static term *create(finder *f, term model)
{
    return SM_COPY(f->tracer->arena, &model, 1);
}

static bool is_wide_real(sm_type type)
{
    return sm_type_is_inexact(type) && sm_type_bits(type) > SM_MAX_CODE_BITS;
}

static term *trace_source(finder *f, const sm_traced_element *element)
{
    sm_type type = element->tensor->shape.type;
    if (type == SM_PRED || is_wide_real(type) || sm_type_bits(type) > 32 ||
        (f->source.tensor && !sm_same_element(f->tracer->arena, &f->source, element)))
        return NULL;
    f->source = *element;
    return create(f, (term){SOURCE, .type = type});
}

static term *known(finder *f, sm_type type, const void *value)
{
    term *t =
        create(f, (term){KNOWN, type, .is_uniform = true, .values = allocate_values(f, type)});
    size_t size = (size_t)sm_type_size(type);
    for (size_t code = 0; code < CODES; code++)
        memcpy(t->values + code * size, value, size);
    return t;
}

static term *trace_constant(finder *f, const sm_traced_element *element)
{
    const sm_shape *shape = &element->tensor->shape;
    int64_t offset = 0;
    for (int d = 0; d < shape->rank; d++)
        offset = offset * shape->dim[d] + sm_digit_enumerate(f->tracer, element->index[d]);
    const char *literal = element->tensor->node->literal;
    return known(f, shape->type, literal + offset * sm_type_size(shape->type));
}

static term *trace_iota(finder *f, const sm_traced_element *element)
{
    sm_digit *along = element->index[sm_attr_int(element->tensor->node, SM_ATTR_DIMENSION)];
    if (along->size > SM_MAX_FIELDS)
        return NULL;
    char value[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_integer(element->tensor->shape.type, value, sm_digit_enumerate(f->tracer, along));
    return known(f, element->tensor->shape.type, value);
}

/* The constant behind a gather that looks single elements up in a short list, or NULL. */
static const sm_node *table_of(const sm_node *gather)
{
    const sm_value *table = gather->operands[0], *result = gather->results[0];
    bool looks_up = table->node && table->node->op == SM_OP_CONSTANT && table->node->literal &&
                    table->shape.rank == 1 &&
                    sm_attr_list(gather, SM_ATTR_COLLAPSED_DIMS).count == 1 &&
                    sm_attr_int(gather, SM_ATTR_INDEX_VECTOR_DIM) == result->shape.rank;
    return looks_up && result->shape.rank < SM_MAX_RANK ? table->node : NULL;
}

static term *trace(finder *f, sm_traced_element element, sm_code_search search);

static term *trace_operands(finder *f, term model, const sm_traced_element *element,
                            sm_code_search search)
{
    model.type = element->tensor->shape.type;
    model.is_uniform = true;
    for (int i = 0; i < operand_count(&model); i++) {
        sm_traced_element operand = sm_operand_element(element, model.kind == LOOK_UP ? 1 : i);
        if (model.kind == LOOK_UP)
            operand.index[element->tensor->shape.rank] = sm_digit_create(f->tracer, 1);
        model.operands[i] = trace(f, operand, search);
        if (!model.operands[i])
            return NULL;
        model.is_uniform &= model.operands[i]->is_uniform;
    }
    return create(f, model);
}

/* Whether the op rounds real numbers to codes, which then are the source. */
static bool quantises(const sm_node *node)
{
    return (node->op == SM_OP_CONVERT || node->op == SM_OP_BITCAST || node->op == SM_OP_REPACK) &&
           is_wide_real(node->operands[0]->shape.type) &&
           !is_wide_real(node->results[0]->shape.type);
}

static term *trace(finder *f, sm_traced_element element, sm_code_search search)
{
    if (++f->term_count > MAX_TERMS)
        return NULL;
    while (sm_trace_view(f->tracer, &element))
        continue;
    const sm_shape *shape = &element.tensor->shape;
    const sm_node *node = element.tensor->node;
    sm_op op = sm_absorbable_op(element.tensor);
    if (op == SM_OP_CONSTANT && node->literal && sm_shape_elements(shape) <= SM_MAX_FIELDS)
        return trace_constant(f, &element);
    if (op == SM_OP_IOTA)
        return trace_iota(f, &element);
    if (op == SM_OP_COUNT || quantises(node) ||
        (!search.unpacks && sm_type_bits(shape->type) <= SM_MAX_CODE_BITS))
        return trace_source(f, &element);
    if (search.choices > 0 && sm_trace_choice(f->tracer, &element))
        return trace(f, element, (sm_code_search){search.choices - 1, search.unpacks});
    if (sm_op_describe(op)->elementwise)
        return trace_operands(f, (term){APPLIED, .node = node}, &element, search);
    if (op == SM_OP_GATHER && table_of(node))
        return trace_operands(f, (term){LOOK_UP, .node = table_of(node)}, &element, search);
    if (op == SM_OP_REPACK && shape->rank > node->operands[0]->shape.rank) {
        int piece = (int)sm_digit_enumerate(f->tracer, element.index[shape->rank - 1]);
        return trace_operands(f, (term){PIECE, .piece = piece}, &element, search);
    }
    return trace_source(f, &element);
}

/* Evaluation */

static uint64_t low_bits(int count)
{
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

static uint64_t bits_of(const term *t, int64_t code)
{
    uint64_t bits = 0;
    int size = sm_type_size(t->type);
    memcpy(&bits, t->values + code * size, (size_t)sm_min(size, sizeof bits));
    return bits & low_bits(sm_type_bits(t->type));
}

static void set_bits(term *t, int64_t code, uint64_t bits)
{
    int size = sm_type_size(t->type);
    bits &= low_bits(sm_type_bits(t->type));
    if (sm_type_is_integer(t->type))
        sm_scalar_set_integer(t->type, t->values + code * size, (int64_t)bits);
    else
        memcpy(t->values + code * size, &bits, (size_t)sm_min(size, sizeof bits));
}

static bool apply(const finder *f, term *t)
{
    sm_value values[4] = {{.shape = {t->type, 1, {CODES}}}};
    sm_value *pointers[4] = {values, values + 1, values + 2, values + 3};
    const void *operands[3];
    for (int i = 0; i < operand_count(t); i++) {
        values[i + 1].shape = (sm_shape){t->operands[i]->type, 1, {CODES}};
        operands[i] = t->operands[i]->values;
    }
    sm_node node = *t->node;
    node.results = pointers;
    node.operands = pointers + 1;
    sm_error ignored;
    return f->evaluate(f->tracer->arena, &node, operands, (void *[]){t->values}, &ignored) == SM_OK;
}

static void look_up(term *t, int64_t code)
{
    const term *indices = t->operands[0];
    int64_t size = sm_type_size(t->type), last = t->node->results[0]->shape.dim[0] - 1;
    int64_t index =
        sm_scalar_index(indices->type, indices->values + code * sm_type_size(indices->type));
    memcpy(t->values + code * size,
           (const char *)t->node->literal + sm_clamp(index, 0, last) * size, (size_t)size);
}

/* Computes the term for each code, which lies `shift` bits up in the source. */
static bool evaluate_term(const finder *f, term *t, int shift)
{
    if (t->values)
        return true;
    for (int i = 0; i < operand_count(t); i++)
        if (!evaluate_term(f, t->operands[i], shift))
            return false;
    t->values = allocate_values(f, t->type);
    if (t->kind == APPLIED)
        return apply(f, t);
    for (int64_t code = 0; code < CODES; code++) {
        if (t->kind == LOOK_UP)
            look_up(t, code);
        else if (t->kind == PIECE)
            set_bits(t, code,
                     bits_of(t->operands[0], code) >> t->piece * sm_type_bits(t->type) % 64);
        else
            set_bits(t, code, (uint64_t)code << shift);
    }
    return true;
}

/* The bits that matter */

static bool is_known(const finder *f, term *t, uint64_t *bits)
{
    if (!t->is_uniform || !evaluate_term(f, t, 0))
        return false;
    *bits = bits_of(t, 0);
    return true;
}

/* The bits of a shift's first operand on which the `wanted` bits of its result depend. */
static uint64_t needed_by_shift(sm_op op, int width, uint64_t wanted, int distance)
{
    if (op == SM_OP_SHIFT_LEFT)
        return wanted >> distance;
    bool wants_sign = op == SM_OP_SHIFT_RIGHT_ARITHMETIC && wanted & ~low_bits(width - distance);
    return wanted << distance | (uint64_t)wants_sign << (width - 1);
}

/* The bits of operand i on which the `wanted` bits of an op on integers may depend. */
static uint64_t needed_by_op(const finder *f, const term *t, int i, uint64_t wanted)
{
    sm_op op = t->node->op;
    int width = sm_type_bits(t->operands[i]->type);
    if (op == SM_OP_CONVERT || op == SM_OP_BITCAST) {
        bool wants_sign =
            sm_type_kind(t->operands[i]->type) == SM_KIND_SIGNED && wanted & ~low_bits(width);
        return wanted | (uint64_t)wants_sign << (width - 1);
    }
    uint64_t other;
    if (operand_count(t) != 2 || !is_known(f, t->operands[!i], &other))
        return UINT64_MAX;
    if (op == SM_OP_AND || op == SM_OP_OR || op == SM_OP_XOR)
        return op == SM_OP_AND ? wanted & other : wanted;
    bool shifts = op == SM_OP_SHIFT_LEFT || op == SM_OP_SHIFT_RIGHT_LOGICAL ||
                  op == SM_OP_SHIFT_RIGHT_ARITHMETIC;
    if (shifts && i == 0 && other < (uint64_t)width)
        return needed_by_shift(op, width, wanted, (int)other);
    if (i != 0 || sm_type_kind(t->type) != SM_KIND_UNSIGNED || __builtin_popcountll(other) != 1)
        return UINT64_MAX;
    return op == SM_OP_REMAINDER ? wanted & (other - 1)
           : op == SM_OP_DIVIDE  ? wanted << __builtin_ctzll(other)
                                 : UINT64_MAX;
}

/* The bits of the source on which the `wanted` bits of a term may depend. */
static uint64_t needed_bits(const finder *f, const term *t, uint64_t wanted)
{
    wanted &= low_bits(sm_type_bits(t->type));
    if (t->kind == SOURCE)
        return wanted;
    uint64_t needed = 0;
    for (int i = 0; !t->is_uniform && i < operand_count(t); i++) {
        const term *operand = t->operands[i];
        uint64_t of_operand = UINT64_MAX;
        if (t->kind == PIECE && sm_type_bits(operand->type) <= 64)
            of_operand = wanted << t->piece * sm_type_bits(t->type);
        else if (t->kind == APPLIED && sm_type_is_integer(t->type) &&
                 sm_type_is_integer(operand->type))
            of_operand = needed_by_op(f, t, i, wanted);
        needed |= needed_bits(f, operand, of_operand);
    }
    return needed;
}

/* Keeps only the bits of the codes that make a difference to `values`. */
static bool keep_deciding_bits(const float *values, int shift, sm_code_field *out)
{
    uint32_t bits[CODES], deciding = 0;
    memcpy(bits, values, sizeof bits);
    for (uint32_t code = 0; code < CODES; code++)
        for (uint32_t bit = 1; bit < CODES; bit *= 2)
            deciding |= bits[code] != bits[code ^ bit] ? bit : 0;
    if (!deciding)
        return false;
    int lowest = __builtin_ctz(deciding);
    out->shift = shift + lowest;
    out->bits = 32 - __builtin_clz(deciding) - lowest;
    for (int code = 0; code < 1 << out->bits; code++)
        out->values[code] = values[code << lowest];
    return true;
}

static bool tabulate(const finder *f, term *t, sm_code_field *out)
{
    uint64_t needed = needed_bits(f, t, UINT64_MAX);
    int shift = needed ? __builtin_ctzll(needed) : 0;
    if (needed >> shift >= CODES || !evaluate_term(f, t, shift))
        return false;
    float values[CODES];
    for (int64_t code = 0; code < CODES; code++) {
        double value = sm_scalar_real(t->type, t->values + code * sm_type_size(t->type));
        values[code] = (float)value;
        if (values[code] != value && !isnan(value))
            return false;
    }
    return keep_deciding_bits(values, shift, out);
}

bool sm_find_code_field(sm_digit_tracer *tracer, const sm_traced_element *element,
                        sm_code_search search, sm_evaluator evaluate, sm_code_field *out)
{
    finder f = {.tracer = tracer, .evaluate = evaluate};
    term *t = trace(&f, *element, search);
    *out = (sm_code_field){.source = f.source};
    return t && f.source.tensor && (!evaluate || tabulate(&f, t, out));
}
