/* Makes the weights of a QUANTISED_DOT from its codes, a part of a line at a time. */
#include "exec/kernels/product/quantised/decoder.h"

#include <math.h>
#include <string.h>

#include "exec/kernels/loop.h"

/* Preparing */

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Whether the kernels give each value of the table if they read its codes as floats. */
static bool try_byte_floats(const sm_code_kernels *kernels, sm_code_format *format, int mantissa)
{
    enum { CODES = 1 << SM_MAX_CODE_BITS };
    sm_code_format floats = *format;
    floats.reading = SM_BYTE_FLOATS;
    floats.shift = 23 - mantissa;
    floats.first_normal = 1 << mantissa;
    floats.base = (int32_t)(bits_of(format->values[floats.first_normal]) & 0x3f800000) - (1 << 23);
    while (floats.last_finite < CODES / 2 - 1 && isfinite(format->values[floats.last_finite + 1]))
        floats.last_finite++;
    char codes[CODES];
    for (int code = 0; code < CODES; code++)
        codes[code] = (char)code;
    float values[CODES + SM_CODE_PADDING];
    kernels->decode(values, &floats, &(sm_line_of_codes){codes, 0, &(float){1}, &(float){0}},
                    (sm_code_groups){CODES, CODES}, CODES);
    for (int code = 0; code < CODES; code++)
        if (values[code] != format->values[code] &&
            !(isnan(values[code]) && isnan(format->values[code])))
            return false;
    *format = floats;
    return true;
}

static void choose_table_reading(sm_arena *arena, sm_ints table, sm_decoder *d)
{
    enum { NIBBLES = 16, MOST_MANTISSA_BITS = 4 };
    float *values = SM_NEW(arena, float, sm_max(table.count, NIBBLES));
    for (int code = 0; code < table.count; code++)
        memcpy(&values[code], &(uint32_t){(uint32_t)table.at[code]}, sizeof(float));
    d->format.values = values;
    d->format.reading =
        table.count <= NIBBLES && d->format.element_size == 1 ? SM_NIBBLE_TABLE : SM_ANY_CODES;
    d->least = -INFINITY;
    d->greatest = INFINITY;
    bool whole_bytes = table.count == 1 << SM_MAX_CODE_BITS && d->format.element_size == 1;
    for (int mantissa = 1; whole_bytes && mantissa <= MOST_MANTISSA_BITS; mantissa++)
        if (try_byte_floats(d->kernels, &d->format, mantissa))
            return;
}

static void choose_integer_reading(const sm_node *node, sm_decoder *d)
{
    sm_code_format *format = &d->format;
    format->flip = (int32_t)sm_attr_int(node, SM_ATTR_CODE_FLIP);
    d->least = d->bias = (float)sm_attr_int(node, SM_ATTR_CODE_BIAS);
    d->greatest = d->least + (float)format->mask;
    format->reading = format->element_size == 4   ? SM_WORD_FIELDS
                      : format->element_size == 1 ? SM_BYTE_FIELDS
                                                  : SM_ANY_CODES;
    if (format->element_size == 1 && format->flip == 128) {
        format->reading = SM_SIGNED_BYTES;
        d->bias += 128;
    }
}

static bool need_not_round(const sm_node *node, sm_type type)
{
    sm_type result = node->results[0]->shape.type;
    return type == SM_F32 || sm_type_is_integer(type) || type == result ||
           (type == SM_F16 && result == SM_BF16);
}

/* Folding rounds the offset. That is exact for one multiplication and a bias of a power of two. */
static void choose_folding(const sm_node *node, sm_decoder *d)
{
    const sm_decoding_step *last = d->step_count ? &d->steps[d->step_count - 1] : NULL;
    bool relaxed = sm_has_default_precision(node);
    int exponent;
    bool exact = d->step_count == 1 && last->op == SM_OP_MULTIPLY &&
                 (d->bias == 0 || fabsf(frexpf(d->bias, &exponent)) == 0.5F);
    d->may_scale_sums = relaxed;
    d->may_fold = relaxed || exact || !last;
    for (int i = 0; i < d->step_count - 1; i++)
        d->may_fold &= need_not_round(node, d->steps[i].type);
    d->final_type = !last || (relaxed && need_not_round(node, last->type)) ? SM_F32 : last->type;
}

bool sm_decoder_prepare(sm_arena *arena, const sm_call *call, sm_decoder *out)
{
    const sm_node *node = call->node;
    const sm_micro *micro = sm_micro_of(call->cpu->isa, SM_F32);
    *out = (sm_decoder){.isa = call->cpu->isa,
                        .kernels = micro->codes,
                        .lanes = micro->lanes,
                        .side = (int)sm_attr_int(node, SM_ATTR_CODES_OPERAND)};
    if (!sm_find_weight_layout(call, &out->layout))
        return false;
    out->format.element_size = out->layout.element_size;
    out->format.mask = (1 << sm_attr_int(node, SM_ATTR_CODE_BITS)) - 1;
    if (sm_attr_present(node, SM_ATTR_CODE_VALUES))
        choose_table_reading(arena, sm_attr_list(node, SM_ATTR_CODE_VALUES), out);
    else
        choose_integer_reading(node, out);
    sm_ints ops = sm_attr_list(node, SM_ATTR_STEP_OPS),
            types = sm_attr_list(node, SM_ATTR_STEP_TYPES);
    for (int i = 0, operand = 0; i < ops.count; operand += ops.at[i++] != SM_OP_CONVERT)
        out->steps[i] = (sm_decoding_step){(sm_op)ops.at[i], (sm_type)types.at[i], operand};
    out->step_count = ops.count;
    choose_folding(node, out);
    return true;
}

/* Starting a run */

/* A bound on an operand that is a dense array of bytes, none of them negative. Else infinity. */
static float upper_bound(const sm_view *operand)
{
    if (sm_type_size(operand->type) != 1 || !sm_view_is_dense(operand))
        return INFINITY;
    int64_t count = sm_box_elements(&operand->box), i = 0;
    uint64_t bits = 0, word;
    for (; i + 8 <= count; i += 8) {
        memcpy(&word, operand->data + i, sizeof word);
        bits |= word;
    }
    for (; i < count; i++)
        bits |= (uint8_t)operand->data[i];
    for (int shift = 32; shift >= 8; shift /= 2)
        bits |= bits >> shift;
    return operand->type == SM_S8 && bits & 128 ? INFINITY : (float)(bits & 255);
}

/* Programs subtract zero points in a narrow type, which they know to be wide enough for them. Only
 * the data can show that. */
static bool may_wrap(const sm_decoder *d, const sm_call *call)
{
    float least = d->least, greatest = d->greatest;
    int last = d->step_count - 1;
    while (last >= 0 && !sm_type_is_integer(d->steps[last].type))
        last--;
    for (const sm_decoding_step *step = d->steps; step < d->steps + last + 1; step++) {
        float bound =
            step->op == SM_OP_CONVERT ? 0 : upper_bound(&call->operands[2 + step->operand]);
        least -= step->op == SM_OP_SUBTRACT ? bound : 0;
        greatest += step->op == SM_OP_ADD ? bound : 0;
        float range = ldexpf(1, sm_type_bits(step->type));
        float lowest = sm_type_kind(step->type) == SM_KIND_UNSIGNED ? 0 : -range / 2;
        if (least < lowest || greatest >= lowest + range)
            return true;
    }
    return false;
}

sm_decoding sm_decoding_start(const sm_decoder *decoder, const sm_call *call)
{
    sm_decoding d = {decoder, call->operands[decoder->side].data,
                     .folds = decoder->may_fold && !may_wrap(decoder, call)};
    for (int i = 0; i < call->node->operand_count - 2; i++) {
        const sm_view *operand = &call->operands[2 + i];
        d.operands[i] = (sm_step_operand){operand->type, operand->data,
                                          decoder->layout.group_stride.at[SM_IN_STEP_OPERANDS + i]};
        d.operand_sizes[i] = sm_type_size(operand->type);
    }
    return d;
}

bool sm_decodes_in_registers(const sm_decoding *d)
{
    sm_type type = d->decoder->final_type;
    return d->folds && (type == SM_F32 || type == SM_BF16) &&
           d->decoder->format.reading != SM_ANY_CODES;
}

/* Factors */

/* The groups that a part touches. */
typedef struct {
    int64_t first;
    int count;
    sm_code_groups lengths;
    bool spreads; /* the kernels need each group's factors repeated for each of its weights */
} group_range;

static group_range groups_of(const sm_decoder *decoder, sm_line_part part, bool for_each_weight)
{
    int64_t length = decoder->layout.group, first = part.start ? part.start / length : 0;
    int64_t head = (first + 1) * length - part.start;
    group_range range = {first, 1, {SM_LONGEST_PART, SM_LONGEST_PART}, false};
    if (head < part.count) {
        range.lengths = (sm_code_groups){(int)head, (int)sm_min(length, SM_LONGEST_PART)};
        range.count += (part.count - (int)head + range.lengths.others - 1) / range.lengths.others;
    }
    bool in_vectors = !((range.lengths.first | range.lengths.others) & (decoder->lanes - 1));
    range.spreads = range.lengths.others > 1 && (for_each_weight || !in_vectors);
    return range;
}

static void spread(float *values, const group_range *range, int count)
{
    for (int group = range->count - 1; range->spreads && group >= 0; group--) {
        float value = values[group];
        int start = group ? range->lengths.first + (group - 1) * range->lengths.others : 0;
        while (count > start)
            values[--count] = value;
    }
}

static sm_code_groups groups_for_kernels(const group_range *range)
{
    return range->spreads ? (sm_code_groups){1, 1} : range->lengths;
}

/* The same groups of some evenly spaced lines. */
typedef struct {
    const sm_weight_offsets *first_line, *stride;
    int lines;
    int64_t first;
    int count;
} group_block;

/* Converts a step operand for each group of a block, and sets `multiples` unless it is NULL. */
static void widen_operand(const sm_decoding *d, int i, const group_block *block, float *to,
                          float *multiples)
{
    const sm_decoder *decoder = d->decoder;
    sm_step_operand operand = d->operands[i];
    int64_t size = d->operand_sizes[i], apart = block->stride->at[SM_IN_STEP_OPERANDS + i];
    operand.data +=
        (block->first_line->at[SM_IN_STEP_OPERANDS + i] + block->first * operand.stride) * size;
    if (block->count == 1)
        operand.stride = apart;
    bool in_one_run = block->lines == 1 || apart == operand.stride * block->count;
    int count = in_one_run ? block->lines * block->count : block->count;
    for (int done = 0; done < block->lines * block->count; done += count) {
        decoder->kernels->widen(to + done, multiples ? multiples + done : NULL, decoder->bias,
                                &operand, count);
        operand.data += apart * size;
    }
}

static void fold_steps(const sm_decoding *d, const group_block *block, const sm_line_factors *f)
{
    const sm_decoder *decoder = d->decoder;
    const sm_code_groups each = {1, 1};
    int count = block->lines * block->count;
    bool scales_first = decoder->step_count && decoder->steps[0].op == SM_OP_MULTIPLY;
    if (scales_first)
        widen_operand(d, 0, block, f->scales, f->offsets);
    else
        decoder->kernels->widen(f->scales, f->offsets, decoder->bias,
                                &(sm_step_operand){SM_F32, (const char *)&(float){1}, 0}, count);
    for (int i = scales_first; i < decoder->step_count; i++) {
        sm_op op = decoder->steps[i].op;
        if (op == SM_OP_CONVERT)
            continue;
        widen_operand(d, decoder->steps[i].operand, block, f->spare, NULL);
        decoder->kernels->apply(f->offsets, op, f->spare, each, count);
        if (op == SM_OP_MULTIPLY || op == SM_OP_DIVIDE)
            decoder->kernels->apply(f->scales, op, f->spare, each, count);
    }
}

void sm_fold_lines(const sm_decoding *d, sm_line_part part, const sm_weight_offsets *stride,
                   int lines, int groups, const sm_line_factors *factors)
{
    int64_t first = part.start / d->decoder->layout.group;
    fold_steps(d, &(group_block){part.line, stride, lines, first, groups}, factors);
}

static group_block block_of(sm_line_part part, const group_range *range)
{
    return (group_block){part.line, part.line, 1, range->first, range->count};
}

static void fold_part(const sm_decoding *d, sm_line_part part, sm_line_factors *f)
{
    group_range range = groups_of(d->decoder, part, f->for_each_weight);
    group_block block = block_of(part, &range);
    fold_steps(d, &block, f);
    spread(f->scales, &range, part.count);
    spread(f->offsets, &range, part.count);
    f->groups = groups_for_kernels(&range);
    f->line = *part.line;
    f->start = part.start;
    f->count = part.count;
}

sm_line_of_codes sm_line_of(const sm_decoding *d, sm_line_part part, sm_line_factors *factors)
{
    if (factors->count != part.count || factors->start != part.start ||
        !sm_same_step_operands(&factors->line, part.line))
        fold_part(d, part, factors);
    sm_line_of_codes line = sm_codes_of(d, part);
    line.scales = factors->scales;
    line.offsets = factors->offsets;
    return line;
}

/* Weights */

static void round_weights(const sm_decoder *decoder, float *weights, sm_type type, int count,
                          float *spare)
{
    if (type == SM_F16) {
        sm_convert_elements(decoder->isa, SM_F16, spare, SM_F32, weights, count);
        sm_convert_elements(decoder->isa, SM_F32, weights, SM_F16, spare, count);
    } else if (type != SM_F32) {
        decoder->kernels->round(weights, type, count);
    }
}

static void decode_in_steps(const sm_decoding *d, sm_line_part part, float *spare, float *to)
{
    const sm_decoder *decoder = d->decoder;
    sm_line_of_codes line = sm_codes_of(d, part);
    line.scales = &(float){1};
    line.offsets = &decoder->bias;
    decoder->kernels->decode(to, &decoder->format, &line,
                             (sm_code_groups){SM_LONGEST_PART, SM_LONGEST_PART}, part.count);
    group_range range = groups_of(decoder, part, false);
    group_block block = block_of(part, &range);
    for (int i = 0; i < decoder->step_count; i++) {
        const sm_decoding_step *step = &decoder->steps[i];
        if (step->op != SM_OP_CONVERT) {
            widen_operand(d, step->operand, &block, spare, NULL);
            spread(spare, &range, part.count);
            decoder->kernels->apply(to, step->op, spare, groups_for_kernels(&range), part.count);
        }
        round_weights(decoder, to, step->type, part.count, spare);
    }
}

void sm_decode_part(const sm_decoding *d, sm_line_part part, sm_line_factors *factors,
                    int64_t ahead, float *to)
{
    const sm_decoder *decoder = d->decoder;
    const char *later = sm_codes_of(d, part).codes + ahead;
    for (int i = 0; i < part.count * decoder->format.element_size; i += SM_LINE_BYTES)
        __builtin_prefetch(later + i, 0, 2);
    if (!d->folds) {
        decode_in_steps(d, part, factors->spare, to);
        return;
    }
    sm_line_of_codes line = sm_line_of(d, part, factors);
    decoder->kernels->decode(to, &decoder->format, &line, factors->groups, part.count);
    round_weights(decoder, to, decoder->final_type, part.count, factors->spare);
}
