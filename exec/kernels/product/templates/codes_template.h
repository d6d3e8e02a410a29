/* The kernels of code_kernels.h, written once. The file that includes this one first defines the
 * vocabulary of micro_template.h for f32, and:
 *
 *   CODE_KERNELS              the name of the sm_code_kernels to define
 *   scale_add(a, b, c)        multiply_add, for a `c` that is needed again
 *   widen_u8(p), widen_s8(p)  a vector of 32-bit integers from LANES bytes
 *   look_up_16(table, codes)  a macro, if there is an instruction: table[code] for codes below
 * 16 */
#include <string.h>

#include "base/scalar.h"
#include "exec/kernels/product/micro.h"
#include "exec/kernels/product/templates/specialised.h"

typedef int32_t words __attribute__((vector_size(sizeof(vector))));
typedef uint32_t unsigned_words __attribute__((vector_size(sizeof(vector))));

typedef float loose_vector __attribute__((vector_size(sizeof(vector)), aligned(1), may_alias));

SPECIALISED vector load(const void *from)
{
    return *(const loose_vector *)from;
}

SPECIALISED void store(float *to, vector value)
{
    *(loose_vector *)to = value;
}

SPECIALISED vector real_of(words integers)
{
    return __builtin_convertvector(integers, vector);
}

/* Codes */

SPECIALISED int64_t element_size(sm_code_reading reading, const sm_code_format *format)
{
    if (reading == SM_ANY_CODES)
        return format->element_size;
    return reading == SM_WORD_FIELDS || reading == SM_DECODED_WEIGHTS ? 4 : 1;
}

SPECIALISED bool is_in_pairs(sm_code_reading reading)
{
    return reading == SM_NIBBLE_PAIRS || reading == SM_FLIPPED_NIBBLE_PAIRS;
}

SPECIALISED words read_pairs(sm_code_reading reading, const char *from)
{
    return (words)widen_u8(from) ^ (reading == SM_FLIPPED_NIBBLE_PAIRS ? 0x88 : 0);
}

SPECIALISED words read_elements(int64_t size, const char *from)
{
    if (size == 2)
        return (words)((unsigned_words)widen((const uint16_t *)from) >> 16);
    return size == 1 ? (words)widen_u8(from) : (words)load(from);
}

SPECIALISED vector look_up(const float *table, words codes)
{
    vector values = splat(0);
    UNROLLED_BLOCK
    for (int i = 0; i < LANES; i++)
        values[i] = table[codes[i]];
    return values;
}

#ifndef look_up_16
#define look_up_16 look_up
#endif

/* A subnormal code has no leading 1. It is read as if it had one, which is then taken off. */
SPECIALISED vector byte_floats(const sm_code_format *format, words codes)
{
    words magnitude = codes & 0x7f, subnormal = magnitude < format->first_normal;
    words bits = ((magnitude | (subnormal & format->first_normal)) << format->shift) + format->base;
    words leading_one = subnormal & (format->base + (1 << 23));
    bits = (words)((vector)bits - (vector)leading_one);
    bits |= (magnitude > format->last_finite) & 0x7f800000;
    return (vector)(bits | (words)((unsigned_words)(codes ^ magnitude) << 24));
}

/* The values of one vector of codes. For pairs, `shift` is a constant. */
SPECIALISED vector read_values(sm_code_reading reading, const sm_code_format *format,
                               const char *from, int shift)
{
    if (reading == SM_DECODED_WEIGHTS)
        return load(from);
    if (reading == SM_SIGNED_BYTES)
        return real_of((words)widen_s8(from));
    if (is_in_pairs(reading))
        return real_of(shift ? read_pairs(reading, from) >> 4 : read_pairs(reading, from) & 15);
    words elements = read_elements(element_size(reading, format), from);
    if (reading == SM_BYTE_FLOATS)
        return byte_floats(format, elements);
    /* With a count for each lane, x86 shifts in one step. */
    words codes = elements >> ((words){0} + shift) & format->mask;
    if (reading == SM_NIBBLE_TABLE)
        return look_up_16(format->values, codes);
    if (reading != SM_ANY_CODES || !format->values)
        return real_of(codes ^ format->flip);
    if (format->mask < 16)
        return look_up_16(format->values, codes);
    return look_up(format->values, codes);
}

/* Decoding */

SPECIALISED void decode_as(sm_code_reading reading, float *to, sm_code_format format,
                           sm_line_of_codes line, sm_code_groups groups, int count)
{
    int64_t size = element_size(reading, &format), whole = count - count % LANES, i = 0;
    for (; groups.others == 1 && i < whole; i += LANES) {
        vector values = read_values(reading, &format, line.codes + i * size, line.shift);
        store(to + i, scale_add(values, load(line.scales + i), load(line.offsets + i)));
    }
    for (int64_t stop = groups.first, g = 0; i < whole; stop += groups.others, g++) {
        vector scale = splat(line.scales[g]), offset = splat(line.offsets[g]);
        for (int64_t end = sm_min(stop, whole); i < end; i += LANES) {
            vector values = read_values(reading, &format, line.codes + i * size, line.shift);
            store(to + i, scale_add(values, scale, offset));
        }
    }
}

static void decode_vectors(float *to, const sm_code_format *format, const sm_line_of_codes *line,
                           sm_code_groups groups, int count)
{
    sm_code_reading reading = format->reading;
    if (reading == SM_SIGNED_BYTES)
        decode_as(SM_SIGNED_BYTES, to, *format, *line, groups, count);
    else if (reading == SM_BYTE_FIELDS)
        decode_as(SM_BYTE_FIELDS, to, *format, *line, groups, count);
    else if (reading == SM_WORD_FIELDS)
        decode_as(SM_WORD_FIELDS, to, *format, *line, groups, count);
    else if (reading == SM_NIBBLE_TABLE)
        decode_as(SM_NIBBLE_TABLE, to, *format, *line, groups, count);
    else if (reading == SM_BYTE_FLOATS)
        decode_as(SM_BYTE_FLOATS, to, *format, *line, groups, count);
    else
        decode_as(SM_ANY_CODES, to, *format, *line, groups, count);
}

/* The last codes are copied, so that no memory behind them is read. */
static void decode(float *to, const sm_code_format *format, const sm_line_of_codes *line,
                   sm_code_groups groups, int count)
{
    decode_vectors(to, format, line, groups, count);
    int64_t rest = count % LANES, done = count - rest;
    if (!rest)
        return;
    uint32_t codes[LANES] = {0};
    memcpy(codes, line->codes + done * format->element_size, (size_t)(rest * format->element_size));
    int64_t group = (done + groups.others - groups.first) / groups.others;
    sm_line_of_codes last = {(char *)codes, line->shift, line->scales + group,
                             line->offsets + group};
    decode_vectors(to + done, format, &last, (sm_code_groups){groups.others, groups.others}, LANES);
}

#include "exec/kernels/product/templates/code_products_template.h"
#include "exec/kernels/product/templates/code_steps_template.h"

const sm_code_kernels CODE_KERNELS = {.widen = widen_operand,
                                      .apply = apply_step,
                                      .round = round_to_type,
                                      .decode = decode,
                                      .dots = multiply_by_dots,
                                      .sweep = multiply_by_sweep};
