/* Random products with quantised weights. The weights are [batch, depth, columns] or [batch,
 * columns, depth]. */
#include "tests/support/quantised/spellings.h"

#include "tests/support/fixture.h"

typedef enum { STACKED, IN_HALVES, BY_SHIFTS, BY_BITCAST, UNPACKING_COUNT } unpacking;

typedef struct {
    const sm_emitter *e;
    uint64_t seed;
    input_maker *make_input;
    void *context;
    sm_type stored;
    int bits, fields;
    unpacking way;
    sm_shape weights;           /* in the type of the activations */
    int depth, columns, packed; /* dimensions of the weights */
    int64_t group;
} speller;

static int64_t pick(speller *s, int64_t limit)
{
    return fixture_draw(&s->seed, limit);
}

#define PICK_FROM(s, ...) (SM_INTS(__VA_ARGS__).at[pick(s, SM_INTS(__VA_ARGS__).count)])

static sm_value *with_number(const speller *s, sm_op op, sm_value *x, double number)
{
    return sm_emit_binary(s->e, op, x, sm_emit_splat(s->e, &x->shape, number));
}

static sm_value *emit_plain(const speller *s, sm_node model, const sm_shape *shape)
{
    model.origin = s->e->origin;
    model.result_count = 1;
    return sm_region_append(s->e->graph, s->e->region, &model, shape)->results[0];
}

/* Broadcasts x along a new dimension after number `before`. */
static sm_value *repeated(const speller *s, sm_value *x, int before, int64_t count)
{
    sm_shape shape = {.rank = x->shape.rank + 1};
    int64_t kept[SM_MAX_RANK];
    shape.dim[before + 1] = count;
    for (int d = 0; d < x->shape.rank; d++) {
        kept[d] = d + (d > before);
        shape.dim[kept[d]] = x->shape.dim[d];
    }
    return sm_emit_broadcast(s->e, x, &shape, (sm_ints){kept, x->shape.rank});
}

static void pick_sizes(speller *s, int64_t most_weights)
{
    static const struct {
        sm_type stored;
        int bits;
    } formats[] = {{SM_S8, 8},  {SM_U8, 8},       {SM_U8, 4},     {SM_U8, 4},
                   {SM_S8, 4},  {SM_U8, 2},       {SM_S32, 4},    {SM_U32, 4},
                   {SM_S32, 8}, {SM_U32, 3},      {SM_U16, 4},    {SM_S4, 4},
                   {SM_U4, 4},  {SM_F8E4M3FN, 8}, {SM_F8E5M2, 8}, {SM_F4E2M1FN, 4}};
    int64_t format = pick(s, SM_COUNT(formats));
    s->stored = formats[format].stored;
    s->bits = formats[format].bits;
    s->fields = sm_type_bits(s->stored) / s->bits;
    s->depth = 1 + (int)pick(s, 2);
    s->columns = 3 - s->depth;
    s->packed = 1 + (int)pick(s, 2);
    s->weights =
        (sm_shape){(sm_type)PICK_FROM(s, SM_F32, SM_BF16, SM_F16), 3, {PICK_FROM(s, 1, 1, 2, 3)}};
    s->group = PICK_FROM(s, 16, 32, 32, 64, 24, 5, 1) * (s->packed == s->depth ? s->fields : 1);
    int64_t room = most_weights / s->weights.dim[0], unit = s->packed == s->columns ? s->fields : 1;
    int64_t most_groups = sm_max(sm_min(2500, room / 16 / unit) / s->group, 1);
    s->weights.dim[s->depth] = s->group * (1 + (s->group == 1) + pick(s, 1 + pick(s, most_groups)));
    s->weights.dim[s->columns] =
        unit * (8 + pick(s, sm_clamp(room / s->weights.dim[s->depth] / unit, 1, 3000)));
    s->way = (unpacking)pick(s, UNPACKING_COUNT);
    if (s->way == IN_HALVES) /* no group may lie in two of the halves */
        s->weights.dim[s->packed] = sm_round_up(s->weights.dim[s->packed],
                                                s->fields * (s->packed == s->depth ? s->group : 2));
    /* The last dimension of the codes is long enough for a dot to absorb them. */
    while (s->weights.dim[2] < 16 * (s->packed == 2 ? s->fields : 1))
        s->weights.dim[2] *= 2;
}

/* Codes */

static sm_value *field_of(const speller *s, sm_value *codes, int field, bool has_sign)
{
    int above = sm_type_bits(s->stored) - s->bits;
    if (has_sign)
        return with_number(s, SM_OP_SHIFT_RIGHT_ARITHMETIC,
                           with_number(s, SM_OP_SHIFT_LEFT, codes, above - field * s->bits), above);
    return with_number(s, SM_OP_AND,
                       with_number(s, SM_OP_SHIFT_RIGHT_LOGICAL, codes, field * s->bits),
                       (1 << s->bits) - 1);
}

static sm_value *joined_fields(speller *s, sm_value *codes, bool stacks)
{
    sm_value *fields[32];
    bool has_sign = sm_type_kind(s->stored) == SM_KIND_SIGNED && pick(s, 2), backwards = pick(s, 2);
    for (int i = 0; i < s->fields; i++) {
        fields[i] = field_of(s, codes, backwards ? s->fields - 1 - i : i, has_sign);
        if (stacks)
            fields[i] = repeated(s, fields[i], s->packed, 1);
    }
    return sm_emit_concatenate(s->e, fields, s->fields, s->packed + stacks);
}

static sm_value *unpacked(speller *s, sm_value *codes)
{
    unpacking way = s->way;
    if (way == STACKED || way == IN_HALVES)
        return joined_fields(s, codes, way == STACKED);
    if (way == BY_BITCAST && s->packed == 2 && s->bits >= 4) {
        sm_shape shape = codes->shape;
        shape.type = s->bits == 8 ? SM_S8 : (sm_type)PICK_FROM(s, SM_S4, SM_U4);
        shape.dim[shape.rank++] = s->fields;
        return emit_plain(s, (sm_node){.op = SM_OP_REPACK, .operands = &codes, .operand_count = 1},
                          &shape);
    }
    sm_value *words = repeated(s, codes, s->packed, s->fields);
    sm_value *shifts =
        with_number(s, SM_OP_MULTIPLY, sm_emit_iota(s->e, &words->shape, s->packed + 1), s->bits);
    return with_number(s, SM_OP_AND, sm_emit_binary(s->e, SM_OP_SHIFT_RIGHT_LOGICAL, words, shifts),
                       (1 << s->bits) - 1);
}

static sm_value *code_values(speller *s)
{
    sm_shape shape = s->weights;
    shape.type = s->stored;
    shape.dim[s->packed] /= s->fields;
    int64_t most = sm_type_is_integer(s->stored) ? INT32_MAX : 4;
    sm_value *codes = s->make_input(s->context, &shape, -most, most);
    return s->fields == 1 ? codes : sm_emit_reshape(s->e, unpacked(s, codes), &s->weights);
}

/* Steps */

/* Applies an op with an operand for each group, which may also span several columns. */
static sm_value *with_groups(speller *s, sm_op op, sm_value *x, int64_t low, int64_t high)
{
    sm_shape shape = x->shape;
    int64_t deep = pick(s, 5) ? s->group : shape.dim[s->depth];
    int64_t wide = pick(s, 5) ? 1 : shape.dim[s->columns] % 2 ? shape.dim[s->columns] : 2;
    deep = deep * wide == 1 ? shape.dim[s->depth] : deep;
    shape.dim[s->depth] /= deep;
    shape.dim[s->columns] /= wide;
    sm_value *operand = s->make_input(s->context, &shape, low, high);
    operand = repeated(s, operand, 2, s->depth == 2 ? deep : wide);
    operand = repeated(s, operand, 1, s->depth == 1 ? deep : wide);
    return sm_emit_binary(s->e, op, x, sm_emit_reshape(s->e, operand, &x->shape));
}

static sm_value *dequantised(speller *s)
{
    sm_value *x = code_values(s);
    bool has_small_integers = sm_type_is_integer(s->stored) && s->bits <= 4;
    int64_t zero = pick(s, 6);
    if (zero == 0 && has_small_integers) /* which wraps around if the zero points are large */
        x = with_groups(s, SM_OP_SUBTRACT, sm_emit_convert(s->e, x, SM_S8), 0,
                        PICK_FROM(s, 15, 15, 255));
    else if (zero == 1 && has_small_integers) /* which needs a table of values */
        x = sm_emit_binary(s->e, SM_OP_MULTIPLY, x, x);
    x = sm_emit_convert(s->e, x, s->weights.type);
    if (zero == 2 || zero == 3)
        x = zero == 2 ? with_number(s, SM_OP_SUBTRACT, x, 8)
                      : with_groups(s, SM_OP_SUBTRACT, x, 0, 15);
    if (pick(s, 6))
        x = with_groups(s, SM_OP_MULTIPLY, x, -7, 7);
    return pick(s, 4) ? x : with_groups(s, SM_OP_ADD, x, -15, 15);
}

sm_value *emit_quantised_product(const sm_emitter *e, uint64_t seed, int64_t most_weights,
                                 input_maker *make_input, void *context)
{
    speller s = {e, seed, make_input, .context = context};
    pick_sizes(&s, most_weights);
    int side = (int)pick(&s, 2);
    int64_t rows = PICK_FROM(&s, 1, 1, 1, 2, 3, 5, 8, 13, 20, 50), batch = s.weights.dim[0];
    sm_shape activations = {s.weights.type, 3, {batch, rows, s.weights.dim[s.depth]}};
    sm_value *operands[2];
    operands[side] = dequantised(&s);
    operands[!side] = make_input(context, &activations, -3, 3);
    sm_shape result = {SM_F32, 3, {batch}};
    result.dim[1 + side] = s.weights.dim[s.columns];
    result.dim[2 - side] = rows;
    const sm_attr attrs[] = {
        {SM_ATTR_LHS_BATCH, SM_INTS(0)},
        {SM_ATTR_RHS_BATCH, SM_INTS(0)},
        {SM_ATTR_LHS_CONTRACTING, SM_INTS(side ? 2 : s.depth)},
        {SM_ATTR_RHS_CONTRACTING, SM_INTS(side ? s.depth : 2)},
        {SM_ATTR_PRECISION, SM_INTS(pick(&s, 5) ? SM_PRECISION_DEFAULT : SM_PRECISION_HIGHEST)}};
    return emit_plain(&s,
                      (sm_node){.op = SM_OP_DOT,
                                .operands = operands,
                                .operand_count = 2,
                                .attrs = attrs,
                                .attr_count = SM_COUNT(attrs)},
                      &result);
}
