/* Constants, moves between lanes, and single instructions. */
#include "exec/codegen/ops/instructions.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/scalar.h"
#include "base/text/strbuf.h"

const char *sm_code_vector_of(sm_code *code, const char *element, int lanes)
{
    return lanes == 1 ? element : sm_format(sm_code_arena(code), "<%d x %s>", lanes, element);
}

const char *sm_code_mangled(sm_code *code, const char *element, int lanes)
{
    const char *name = element[0] == 'f' ? "f32" : element[0] == 'd' ? "f64" : element;
    return lanes == 1 ? name : sm_format(sm_code_arena(code), "v%d%s", lanes, name);
}

/* Constants */

/* LLVM spells a float as the bits of a double. Converting a NaN would make it quiet. */
static const char *real_text(sm_code *code, sm_type type, const char *element)
{
    const double value = sm_scalar_real(type, element);
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    if (isnan(value) && (type == SM_F32 || type == SM_BF16)) {
        const size_t size = (size_t)sm_type_size(type);
        uint32_t word = 0;
        memcpy((char *)&word + sizeof word - size, element, size);
        bits = (uint64_t)(word >> 31) << 63 | 0x7ffULL << 52 | (uint64_t)(word & 0x7fffff) << 29;
    }
    return sm_format(sm_code_arena(code), "0x%016" PRIX64, bits);
}

/* The element's bytes as a signed number. */
static const char *bits_text(sm_code *code, int size, const void *element)
{
    const sm_type type = size == 1 ? SM_S8 : size == 2 ? SM_S16 : size == 4 ? SM_S32 : SM_S64;
    return sm_format(sm_code_arena(code), "%" PRId64, sm_scalar_index(type, element));
}

sm_code_value sm_code_constant(sm_code *code, sm_type type, const void *element)
{
    const sm_type part = sm_type_component(type);
    const int size = sm_type_size(part);
    sm_code_value x = {.type = type, .lanes = 1};
    if (type == SM_PRED)
        x.text = *(const char *)element ? "true" : "false";
    else if (sm_type_is_inexact(type))
        x.text = real_text(code, part, element);
    else if (size < 4)
        x.text = sm_format(sm_code_arena(code), "%" PRId64, sm_scalar_index(type, element));
    else
        x.text = bits_text(code, size, element);
    if (part != type)
        x.imaginary = real_text(code, part, (const char *)element + size);
    else if (size < 4 && sm_type_is_inexact(type))
        x.stored = bits_text(code, size, element);
    return x;
}

sm_code_value sm_code_integer(sm_code *code, sm_type type, int64_t value)
{
    char element[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_integer(type, element, value);
    return sm_code_constant(code, type, element);
}

sm_code_value sm_code_real(sm_code *code, sm_type type, double value)
{
    char element[SM_MAX_ELEMENT_SIZE];
    sm_scalar_set_real(type, element, value);
    return sm_code_constant(code, type, element);
}

sm_code_value sm_code_index(sm_code *code, int64_t value)
{
    return sm_code_integer(code, SM_S64, value);
}

sm_code_value sm_code_integers(sm_code *code, sm_type type, const int64_t *values, int lanes)
{
    if (lanes == 1)
        return sm_code_integer(code, type, values[0]);
    sm_strbuf text = {.arena = sm_code_arena(code)};
    for (int i = 0; i < lanes; i++)
        sm_strbuf_print(&text, "%s%s %s", i ? ", " : "<", sm_code_type(code, type, 1),
                        sm_code_integer(code, type, values[i]).text);
    sm_strbuf_print(&text, ">");
    return (sm_code_value){.type = type, .lanes = lanes, .text = text.data};
}

sm_code_value sm_code_iota(sm_code *code, sm_type type, int lanes)
{
    int64_t *values = SM_NEW(sm_code_arena(code), int64_t, lanes);
    for (int i = 0; i < lanes; i++)
        values[i] = i;
    return sm_code_integers(code, type, values, lanes);
}

/* Lanes */

static const char *repeat(sm_code *code, const char *element, const char *x, int lanes)
{
    if (!x)
        return NULL;
    if (x[0] != '%')
        return sm_format(sm_code_arena(code), "splat (%s %s)", element, x);
    const char *type = sm_code_vector_of(code, element, lanes);
    const char *first =
        sm_code_assign(code, "insertelement %s poison, %s %s, i32 0", type, element, x);
    return sm_code_assign(code, "shufflevector %s %s, %s poison, <%d x i32> zeroinitializer", type,
                          first, type, lanes);
}

sm_code_value sm_code_splat(sm_code *code, sm_code_value x, int lanes)
{
    if (x.lanes == lanes)
        return x;
    assert(x.lanes == 1);
    const char *element = sm_code_type(code, x.type, 1);
    x.lanes = lanes;
    x.text = repeat(code, element, x.text, lanes);
    x.imaginary = repeat(code, element, x.imaginary, lanes);
    x.stored = repeat(code, sm_code_stored_type(x.type), x.stored, lanes);
    return x;
}

int sm_code_match_lanes(sm_code *code, sm_code_value *xs, int count)
{
    int lanes = 1;
    for (int i = 0; i < count; i++)
        lanes = (int)sm_max(lanes, xs[i].lanes);
    for (int i = 0; i < count; i++)
        xs[i] = sm_code_splat(code, xs[i], lanes);
    return lanes;
}

const char *sm_code_pick(sm_code *code, const char *element, int from, const char *x, const char *y,
                         const int *picks, int lanes)
{
    if (lanes == 1) {
        const char *source = picks[0] < from ? x : y;
        return from == 1 ? source
                         : sm_code_assign(code, "extractelement <%d x %s> %s, i32 %d", from,
                                          element, source, picks[0] % from);
    }
    if (from == 1) {
        x = sm_code_assign(code, "bitcast %s %s to <1 x %s>", element, x, element);
        y = y ? sm_code_assign(code, "bitcast %s %s to <1 x %s>", element, y, element) : NULL;
    }
    sm_strbuf mask = {.arena = sm_code_arena(code)};
    for (int i = 0; i < lanes; i++)
        if (picks[i] < 0)
            sm_strbuf_print(&mask, ", i32 poison");
        else
            sm_strbuf_print(&mask, ", i32 %d", picks[i]);
    return sm_code_assign(code, "shufflevector <%d x %s> %s, <%d x %s> %s, <%d x i32> <%s>", from,
                          element, x, from, element, y ? y : "poison", lanes, mask.data + 2);
}

/* The operands have equal lanes, or `y` is no value. */
static sm_code_value pick_forms(sm_code *code, sm_code_value x, sm_code_value y, const int *picks,
                                int lanes)
{
    const char *element = sm_code_type(code, x.type, 1);
    sm_code_value result = {.type = x.type, .lanes = lanes};
    result.text = sm_code_pick(code, element, x.lanes, x.text, y.text, picks, lanes);
    if (x.imaginary)
        result.imaginary =
            sm_code_pick(code, element, x.lanes, x.imaginary, y.imaginary, picks, lanes);
    if (x.stored && (y.stored || !y.text))
        result.stored = sm_code_pick(code, sm_code_stored_type(x.type), x.lanes, x.stored, y.stored,
                                     picks, lanes);
    return result;
}

/* Appends lanes that hold anything. */
static sm_code_value lengthen(sm_code *code, sm_code_value x, int lanes)
{
    if (x.lanes == lanes || x.lanes == 1)
        return sm_code_splat(code, x, lanes);
    int *picks = SM_NEW(sm_code_arena(code), int, lanes);
    for (int i = 0; i < lanes; i++)
        picks[i] = i < x.lanes ? i : -1;
    return pick_forms(code, x, (sm_code_value){0}, picks, lanes);
}

sm_code_value sm_code_shuffle(sm_code *code, sm_code_value x, sm_code_value y, const int *picks,
                              int lanes)
{
    bool unchanged = lanes == x.lanes, uses_y = false;
    for (int i = 0; i < lanes; i++) {
        unchanged &= picks[i] == i;
        uses_y |= picks[i] >= x.lanes;
    }
    if (unchanged)
        return x;
    if (!uses_y)
        return x.lanes == 1 ? sm_code_splat(code, x, lanes)
                            : pick_forms(code, x, (sm_code_value){0}, picks, lanes);
    const int from = (int)sm_max(x.lanes, y.lanes);
    int *moved = SM_NEW(sm_code_arena(code), int, lanes);
    for (int i = 0; i < lanes; i++)
        moved[i] = picks[i] < x.lanes ? picks[i] : picks[i] - x.lanes + from;
    x = lengthen(code, x, from);
    return pick_forms(code, x, lengthen(code, y, from), moved, lanes);
}

static const int *count_from(sm_code *code, int first, int lanes)
{
    int *picks = SM_NEW(sm_code_arena(code), int, lanes);
    for (int i = 0; i < lanes; i++)
        picks[i] = first + i;
    return picks;
}

sm_code_value sm_code_slice(sm_code *code, sm_code_value x, int first, int lanes)
{
    if (x.lanes == 1)
        return sm_code_splat(code, x, lanes);
    assert(first + lanes <= x.lanes);
    return sm_code_shuffle(code, x, (sm_code_value){0}, count_from(code, first, lanes), lanes);
}

sm_code_value sm_code_concatenate(sm_code *code, const sm_code_value *xs, int count)
{
    if (count == 1)
        return xs[0];
    const int half = (count + 1) / 2;
    const sm_code_value low = sm_code_concatenate(code, xs, half);
    const sm_code_value high = sm_code_concatenate(code, xs + half, count - half);
    const int lanes = low.lanes + high.lanes;
    return sm_code_shuffle(code, low, high, count_from(code, 0, lanes), lanes);
}

/* Instructions */

static sm_code_value two_operands(sm_code *code, const char *name, const char *modifier,
                                  sm_code_value x, sm_code_value y)
{
    sm_code_value xs[] = {sm_code_retype(x, x.type), sm_code_retype(y, y.type)};
    const int lanes = sm_code_match_lanes(code, xs, 2);
    xs[0].text = sm_code_assign(code, "%s%s %s %s, %s", name, modifier,
                                sm_code_type(code, x.type, lanes), xs[0].text, xs[1].text);
    return xs[0];
}

sm_code_value sm_code_instruction(sm_code *code, const char *name, sm_code_value x, sm_code_value y)
{
    return two_operands(code, name, "", x, y);
}

sm_code_value sm_code_immediate(sm_code *code, const char *name, sm_code_value x, int64_t y)
{
    const sm_type type = x.type == SM_PRED ? SM_PRED : sm_type_bits(x.type) == 64 ? SM_S64 : SM_S32;
    return sm_code_instruction(code, name, x, sm_code_integer(code, type, y));
}

sm_code_value sm_code_test(sm_code *code, const char *predicate, sm_code_value x, sm_code_value y)
{
    const char *name = sm_type_is_inexact(x.type) ? "fcmp " : "icmp ";
    return sm_code_retype(two_operands(code, name, predicate, x, y), SM_PRED);
}

sm_code_value sm_code_cast(sm_code *code, const char *name, sm_code_value x, sm_type to)
{
    const char *from = sm_code_type(code, x.type, x.lanes), *made = sm_code_type(code, to, x.lanes);
    if (strcmp(from, made) != 0)
        x.text = sm_code_assign(code, "%s %s %s to %s", name, from, x.text, made);
    return sm_code_retype(x, to);
}

sm_code_value sm_code_intrinsic(sm_code *code, const char *name, const sm_code_value *xs, int count)
{
    sm_code_value operands[3] = {0};
    for (int i = 0; i < count; i++)
        operands[i] = sm_code_retype(xs[i], xs[0].type);
    const int lanes = sm_code_match_lanes(code, operands, count);
    const char *type = sm_code_type(code, xs[0].type, lanes);
    sm_strbuf list = {.arena = sm_code_arena(code)};
    for (int i = 0; i < count; i++)
        sm_strbuf_print(&list, "%s%s %s", i ? ", " : "", type, operands[i].text);
    const char *suffix = sm_code_mangled(code, sm_code_type(code, xs[0].type, 1), lanes);
    /* These two take a flag that would make some results undefined. */
    const bool has_flag = strcmp(name, "ctlz") == 0 || strcmp(name, "abs") == 0;
    operands[0].text = sm_code_assign(code, "call %s @llvm.%s.%s(%s%s)", type, name, suffix,
                                      list.data, has_flag ? ", i1 false" : "");
    return operands[0];
}
