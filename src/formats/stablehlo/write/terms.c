/* Writes MLIR's types, strings and constants. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/scalar.h"
#include "formats/stablehlo/write/printer.h"

enum { MOST_LISTED_ELEMENTS = 64 }; /* more are written as their bytes */

void sm_mlir_put(sm_strbuf *out, const char *text)
{
    sm_strbuf_append(out, text, strlen(text));
}

static void put_hex(sm_strbuf *out, unsigned char byte)
{
    static const char digits[] = "0123456789ABCDEF";
    sm_strbuf_append(out, (char[]){digits[byte >> 4], digits[byte & 15]}, 2);
}

void sm_mlir_put_string(sm_strbuf *out, sm_bytes text)
{
    sm_mlir_put(out, "\"");
    for (size_t i = 0; i < text.size; i++) {
        const unsigned char byte = (unsigned char)text.data[i];
        if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\') {
            sm_strbuf_append(out, &byte, 1);
        } else {
            sm_mlir_put(out, "\\");
            put_hex(out, byte);
        }
    }
    sm_mlir_put(out, "\"");
}

static void put_element_type(sm_strbuf *out, sm_type type)
{
    static const char *const prefixes[] = {
        [SM_KIND_PRED] = "i", [SM_KIND_SIGNED] = "i", [SM_KIND_UNSIGNED] = "ui"};
    const sm_kind kind = sm_type_kind(type);
    const char *name = sm_type_name(sm_type_component(type));
    if (kind == SM_KIND_COMPLEX)
        sm_strbuf_print(out, "complex<%s>", name);
    else if (kind != SM_KIND_REAL)
        sm_strbuf_print(out, "%s%d", prefixes[kind], sm_type_bits(type));
    else /* HLO's f8e4m3fn is MLIR's f8E4M3FN */
        for (int i = 0; name[i]; i++)
            sm_strbuf_append(out,
                             &(char){(char)(i < 2 ? name[i] : toupper((unsigned char)name[i]))}, 1);
}

void sm_mlir_put_type(sm_strbuf *out, const sm_shape *shape)
{
    sm_mlir_put(out, "tensor<");
    for (int d = 0; d < shape->rank; d++)
        sm_strbuf_print(out, "%" PRId64 "x", shape->dim[d]);
    put_element_type(out, shape->type);
    sm_mlir_put(out, ">");
}

void sm_mlir_put_ints(sm_strbuf *out, sm_ints list)
{
    for (int i = 0; i < list.count; i++)
        sm_strbuf_print(out, "%s%" PRId64, i ? ", " : "", list.at[i]);
}

/* The digits are enough to give the same number back. Infinities and NaN are their bits. */
static void put_real(sm_strbuf *out, sm_type type, const char *element)
{
    const double number = sm_scalar_real(type, element);
    if (isfinite(number)) {
        sm_strbuf_print(out, "%.*e", type == SM_F64 ? 16 : 8, number);
        return;
    }
    sm_mlir_put(out, "0x");
    for (int i = sm_type_size(type) - 1; i >= 0; i--)
        put_hex(out, (unsigned char)element[i]);
}

static void put_element(sm_strbuf *out, sm_type type, const char *element)
{
    const sm_type part = sm_type_component(type);
    if (type == SM_PRED) {
        sm_mlir_put(out, *element ? "true" : "false");
    } else if (type == SM_U64) {
        uint64_t number;
        memcpy(&number, element, sizeof number);
        sm_strbuf_print(out, "%" PRIu64, number);
    } else if (sm_type_is_integer(type)) {
        sm_strbuf_print(out, "%" PRId64, sm_scalar_index(type, element));
    } else if (part == type) {
        put_real(out, type, element);
    } else {
        sm_mlir_put(out, "(");
        put_real(out, part, element);
        sm_mlir_put(out, ", ");
        put_real(out, part, element + sm_type_size(part));
        sm_mlir_put(out, ")");
    }
}

/* Writes the dimensions from `dim` on, and gives the element that follows. */
static const char *put_list(sm_strbuf *out, const sm_shape *shape, int dim, const char *element)
{
    if (dim == shape->rank) {
        put_element(out, shape->type, element);
        return element + sm_type_size(shape->type);
    }
    sm_mlir_put(out, "[");
    for (int64_t i = 0; i < shape->dim[dim]; i++) {
        sm_mlir_put(out, i ? ", " : "");
        element = put_list(out, shape, dim + 1, element);
    }
    sm_mlir_put(out, "]");
    return element;
}

void sm_mlir_put_dense(sm_strbuf *out, const sm_shape *shape, const void *elements)
{
    const int64_t count = sm_shape_elements(shape), size = sm_shape_bytes(shape);
    sm_mlir_put(out, "dense<");
    /* Releases of MLIR differ in how they store elements narrower than a byte. */
    if (count > MOST_LISTED_ELEMENTS && sm_type_bits(shape->type) >= 8) {
        sm_mlir_put(out, "\"0x");
        for (int64_t i = 0; i < size; i++)
            put_hex(out, ((const unsigned char *)elements)[i]);
        sm_mlir_put(out, "\"");
    } else if (count) {
        put_list(out, shape, 0, elements);
    }
    sm_mlir_put(out, "> : ");
    sm_mlir_put_type(out, shape);
}

void sm_mlir_put_alias(sm_mlir_printer *p, const char *prefix, const sm_strbuf *definition)
{
    void **slot = sm_map_slot(&p->alias_names, definition->data, definition->size);
    if (!*slot) {
        *slot = sm_format(p->arena, "#%s%zu", prefix, p->alias_names.count);
        sm_strbuf_print(&p->aliases, "%s = %s\n", (const char *)*slot, definition->data);
    }
    sm_mlir_put(&p->text, *slot);
}
