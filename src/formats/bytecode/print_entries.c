/* Writes attributes and types as the text that the StableHLO reader takes. */
#include "formats/bytecode/module.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/limits.h"

/* How the entries of one code are written. In a pattern, each of these reads a field and prints it:
 *     $a  an attribute    $t  a type    $s  a string    $i  a signed number    $u  an unsigned one
 *     $b  a blob          $d  a tensor's dimensions     $n  a dictionary's entry
 * A capital letter stands for a list of such fields. */
typedef struct {
    const char *pattern;
    void (*print)(sm_bytecode_printer *p, sm_bytecode_cursor *c); /* in place of a pattern */
    const char *enumerators; /* in place of a pattern: a number picks one of these words */
    bool is_location;
} entry_form;

enum {
    BUILTIN_STRING = 2,
    VHLO_ARRAY = 1,
    VHLO_STRING = 14,
    VHLO_TYPE = 17,
    VHLO_NONE_TYPE = 33,
    SDY_MESH = 2
};

static void print_pattern(sm_bytecode_printer *p, sm_bytecode_cursor *c, const char *pattern);

static void print_bytes(sm_bytecode_printer *p, sm_bytes bytes)
{
    if (p->text.size + bytes.size > p->budget)
        sm_bytecode_fail(&(sm_bytecode_cursor){.module = p->module}, SM_UNSUPPORTED,
                         "the bytecode stands for more than %zu bytes of text", p->budget);
    if (p->module->status == SM_OK)
        sm_strbuf_append(&p->text, bytes.data, bytes.size);
}

void sm_bytecode_print_word(sm_bytecode_printer *p, const char *word)
{
    print_bytes(p, (sm_bytes){word, strlen(word)});
}

/* Whether the entry has this dialect and code. If so, `*c` is at its fields. */
static bool entry_is(sm_bytecode_module *module, const sm_bytecode_entry *entry,
                     sm_bytecode_dialect dialect, uint64_t code, sm_bytecode_cursor *c)
{
    *c = sm_bytecode_cursor_at(module, entry->bytes);
    return !entry->is_text && entry->dialect == dialect && sm_bytecode_unsigned(c) == code;
}

bool sm_bytecode_is_absent(sm_bytecode_module *module, const sm_bytecode_entry *attribute)
{
    sm_bytecode_cursor c;
    if (entry_is(module, attribute, SM_VHLO_DIALECT, VHLO_ARRAY, &c))
        return !sm_bytecode_unsigned(&c);
    if (entry_is(module, attribute, SM_VHLO_DIALECT, VHLO_STRING, &c))
        return !sm_bytecode_string(&c).size;
    return entry_is(module, attribute, SM_VHLO_DIALECT, VHLO_TYPE, &c) &&
           entry_is(module, sm_bytecode_type(&c), SM_VHLO_DIALECT, VHLO_NONE_TYPE, &c);
}

/* Strings and blobs */

static void print_hex(sm_bytecode_printer *p, sm_bytes bytes)
{
    static const char digits[] = "0123456789ABCDEF";
    char chunk[1024];
    for (size_t done = 0; done < bytes.size && p->module->status == SM_OK;) {
        size_t size = 0;
        for (; size < sizeof chunk && done < bytes.size; done++) {
            chunk[size++] = digits[(uint8_t)bytes.data[done] >> 4];
            chunk[size++] = digits[bytes.data[done] & 15];
        }
        print_bytes(p, (sm_bytes){chunk, size});
    }
}

static bool needs_escape(char c)
{
    return c < ' ' || c > '~' || c == '"' || c == '\\';
}

static void print_string(sm_bytecode_printer *p, sm_bytes string)
{
    sm_bytecode_print_word(p, "\"");
    for (size_t start = 0, end = 0; start < string.size; start = ++end) {
        while (end < string.size && !needs_escape(string.data[end]))
            end++;
        print_bytes(p, (sm_bytes){string.data + start, end - start});
        if (end < string.size) {
            sm_bytecode_print_word(p, "\\");
            print_hex(p, (sm_bytes){string.data + end, 1});
        }
    }
    sm_bytecode_print_word(p, "\"");
}

static bool is_identifier(sm_bytes name)
{
    for (size_t i = 0; i < name.size; i++)
        if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '_' && name.data[i] != '.')
            return false;
    return name.size > 0;
}

/* Names are bare where they can be, since host plugins get a dictionary of options as its text. */
static void print_named_attribute(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    const sm_bytecode_entry *key = sm_bytecode_attribute(c);
    sm_bytecode_cursor fields;
    if (!entry_is(p->module, key, SM_BUILTIN_DIALECT, BUILTIN_STRING, &fields) &&
        !entry_is(p->module, key, SM_VHLO_DIALECT, VHLO_STRING, &fields))
        sm_bytecode_fail_damaged(c, "an attribute's name is not a string");
    sm_bytes name = sm_bytecode_string(&fields);
    (is_identifier(name) ? print_bytes : print_string)(p, name);
    print_pattern(p, c, " = $a");
}

/* Numbers */

/* Reads the name of a number's type, and gives the width in bits that the name states. */
static int read_number_type(sm_bytecode_printer *p, sm_bytecode_cursor *c, char name[static 16])
{
    size_t start = p->text.size;
    sm_bytecode_print_type(p, sm_bytecode_type(c));
    snprintf(name, 16, "%s", p->text.data + start);
    p->text.size = start;
    long bits = !strcmp(name, "index") ? 64 : strtol(name + strcspn(name, "0123456789"), NULL, 10);
    if (bits < 1 || bits > 64)
        sm_bytecode_fail(c, SM_UNSUPPORTED, "the bytecode has a number of the type '%s'", name);
    return p->module->status == SM_OK ? (int)bits : 64;
}

static uint64_t read_bits(sm_bytecode_cursor *c, int bits)
{
    uint64_t value = bits <= 8 ? sm_bytecode_byte(c) : (uint64_t)sm_bytecode_signed(c);
    return value << (64 - bits) >> (64 - bits);
}

static void print_integer(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    char type[16];
    int bits = read_number_type(p, c, type);
    uint64_t value = read_bits(c, bits), sign = (uint64_t)1 << (bits - 1);
    if (bits == 1)
        sm_bytecode_print_word(p, value ? "true" : "false");
    else if (type[0] == 'u')
        sm_strbuf_print(&p->text, "%" PRIu64 " : %s", value, type);
    else
        sm_strbuf_print(&p->text, "%" PRId64 " : %s", (int64_t)((value ^ sign) - sign), type);
}

static void print_real(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    char type[16];
    uint64_t bits = read_bits(c, read_number_type(p, c, type));
    double value = NAN;
    if (!strcmp(type, "f32")) {
        float single;
        memcpy(&single, &(uint32_t){(uint32_t)bits}, sizeof single);
        value = single;
    } else if (!strcmp(type, "f64")) {
        memcpy(&value, &bits, sizeof value);
    }
    if (isfinite(value))
        sm_strbuf_print(&p->text, "%.16e : %s", value, type);
    else
        sm_strbuf_print(&p->text, "0x%" PRIX64 " : %s", bits, type);
}

static void print_integer_type(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    static const char *const signs[] = {"i", "si", "ui", "i"};
    uint64_t width_and_sign = sm_bytecode_unsigned(c);
    sm_strbuf_print(&p->text, "%s%" PRIu64, signs[width_and_sign & 3], width_and_sign >> 2);
}

static void print_dimensions(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    for (int rank = sm_bytecode_count(c); rank > 0; rank--) {
        int64_t size = sm_bytecode_signed(c);
        if (size < 0)
            sm_bytecode_print_word(p, "?x");
        else
            sm_strbuf_print(&p->text, "%" PRId64 "x", size);
    }
}

/* Entries that no pattern describes */

/* The type comes first in the file, but last in the text. */
static void print_dense(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    const sm_bytecode_entry *type = sm_bytecode_type(c);
    print_pattern(p, c, "dense<$b> : ");
    sm_bytecode_print_type(p, type);
}

static void print_dense_array(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    const sm_bytecode_entry *type = sm_bytecode_type(c);
    uint64_t count = sm_bytecode_unsigned(c);
    print_pattern(p, c, "dense<$b>");
    sm_strbuf_print(&p->text, " : tensor<%" PRIu64 "x", count);
    sm_bytecode_print_type(p, type);
    sm_bytecode_print_word(p, ">");
}

static void print_encoded_tensor(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    sm_bytecode_attribute(c);
    print_pattern(p, c, "tensor<$d$t, encoding>");
}

/* A line, a column and their ends, as far as they are known. The reader needs no ends. */
static void print_file_range(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    print_pattern(p, c, "$a");
    int count = sm_bytecode_count(c);
    print_pattern(p, c, count == 0 ? ":0" : count == 1 ? ":$u" : ":$u:$u");
}

static void print_optional(sm_bytecode_printer *p, sm_bytecode_cursor *c, const char *before)
{
    sm_bytecode_entry *attribute = sm_bytecode_optional_attribute(c);
    if (!attribute)
        return;
    sm_bytecode_print_word(p, before);
    sm_bytecode_print_attribute(p, attribute);
}

static void print_vhlo_axis(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    print_pattern(p, c, "<name = $a");
    print_pattern(p, c, sm_bytecode_unsigned(c) ? ", sub_axis_info = $a>" : ">");
}

static void print_vhlo_mesh(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    print_pattern(p, c, "<axes = $a");
    print_optional(p, c, ", device_ids = ");
    sm_bytecode_print_word(p, ">");
}

/* Prints a pattern that starts with a list, unless the list is empty. */
static void print_unless_empty(sm_bytecode_printer *p, sm_bytecode_cursor *c, const char *pattern)
{
    sm_bytecode_cursor ahead = *c;
    if (sm_bytecode_unsigned(&ahead))
        print_pattern(p, c, pattern);
    else
        *c = ahead;
}

static void print_sdy_mesh(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    print_pattern(p, c, "<[$A]");
    print_unless_empty(p, c, ", device_ids=[$I]");
    sm_bytecode_print_word(p, ">");
}

static void print_sdy_axis(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    print_pattern(p, c, "$s");
    print_optional(p, c, ":");
}

static void print_sdy_dimension(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    sm_bytecode_cursor start = *c;
    print_pattern(p, c, "{$A");
    bool is_closed = sm_bytecode_byte(c), has_priority;
    sm_bytecode_print_word(p, is_closed ? "}" : sm_bytecode_unsigned(&start) ? ", ?}" : "?}");
    uint64_t priority = sm_bytecode_flagged(c, &has_priority);
    if (has_priority)
        sm_strbuf_print(&p->text, "p%" PRIu64, priority);
}

/* Later versions of a sharding add unreduced axes, and then their reduction. */
static void print_sdy_sharding(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    static const char *const unreduced[] = {", unreduced={$A}", ", unreduced=max{$A}",
                                            ", unreduced=min{$A}"};
    sm_bytecode_cursor ahead = *c;
    bool is_inline =
        entry_is(p->module, sm_bytecode_attribute(&ahead), SM_SDY_DIALECT, SDY_MESH, &ahead);
    sm_bytecode_print_word(p, is_inline ? "#sdy.sharding<mesh" : "#sdy.sharding<");
    print_pattern(p, c, "$a, [$A]");
    print_unless_empty(p, c, ", replicated={$A}");
    if (sm_bytecode_has_more(c)) {
        ahead = *c;
        for (int count = sm_bytecode_count(&ahead); count > 0; count--)
            sm_bytecode_unsigned(&ahead);
        int64_t reduction = sm_bytecode_has_more(&ahead) ? sm_bytecode_signed(&ahead) : 0;
        if (sm_bytecode_check_index(c, (uint64_t)reduction, SM_COUNT(unreduced)))
            print_pattern(p, c, unreduced[reduction]);
    }
    sm_bytecode_print_word(p, ">");
}

/* A rule names its factors i to z, and then z_1, z_2 and so on. */
static void print_factor(sm_bytecode_printer *p, int64_t factor)
{
    enum { LAST_LETTER = 'z' - 'i' };
    if (factor >= 0 && factor <= LAST_LETTER)
        sm_strbuf_print(&p->text, "%c", (char)('i' + factor));
    else
        sm_strbuf_print(&p->text, "z_%" PRIu64, (uint64_t)factor - LAST_LETTER);
}

static void print_factors(sm_bytecode_printer *p, sm_bytecode_cursor *c, const char *separator)
{
    for (int i = 0, count = sm_bytecode_count(c); i < count; i++) {
        sm_bytecode_print_word(p, i ? separator : "");
        print_factor(p, sm_bytecode_signed(c));
    }
}

static void print_sdy_dimension_mapping(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    print_factors(p, c, "");
}

static void print_sdy_rule(sm_bytecode_printer *p, sm_bytecode_cursor *c)
{
    static const char *const kinds[] = {"reduction", "need_replication", "permutation",
                                        "blocked_propagation"};
    sm_bytecode_cursor sizes = *c;
    for (int count = sm_bytecode_count(c); count > 0; count--)
        sm_bytecode_unsigned(c);
    print_pattern(p, c, "#sdy.op_sharding_rule<($A)->($A) {");
    for (int i = 0, count = sm_bytecode_count(&sizes); i < count; i++) {
        sm_bytecode_print_word(p, i ? ", " : "");
        print_factor(p, i);
        print_pattern(p, &sizes, "=$i");
    }
    sm_bytecode_print_word(p, "}");
    for (int i = 0; i < SM_COUNT(kinds); i++) {
        sm_bytecode_cursor ahead = *c;
        bool is_empty = !sm_bytecode_unsigned(&ahead);
        if (!is_empty)
            sm_strbuf_print(&p->text, " %s={", kinds[i]);
        print_factors(p, c, ", ");
        sm_bytecode_print_word(p, is_empty ? "" : "}");
    }
    sm_bytecode_print_word(p, sm_bytecode_byte(c) ? ", custom>" : ">");
}

/* The forms of each dialect, by their codes */

#define LOCATION(text)            \
    {                             \
        text, .is_location = true \
    }

static const entry_form builtin_attributes[] = {
    [0] = {"[$A]"},
    [1] = {"{$N}"},
    [BUILTIN_STRING] = {"$s"},
    [3] = {"$s"},
    [4] = {"@$a"},
    [6] = {"$t"},
    [7] = {"unit"},
    [8] = {.print = print_integer},
    [9] = {.print = print_real},
    [10] = LOCATION("callsite($a at $a)"),
    [11] = LOCATION("$a:$u:$u"),
    [12] = LOCATION("fused[$A]"),
    [13] = LOCATION("fused[$A]"),
    [14] = LOCATION("$a($a)"),
    [15] = LOCATION("unknown"),
    [17] = {.print = print_dense_array},
    [18] = {.print = print_dense},
    [22] = {.print = print_file_range, .is_location = true},
};

static const entry_form builtin_types[] = {
    [0] = {.print = print_integer_type},
    [1] = {"index"},
    [2] = {"($T) -> ($T)"},
    [3] = {"bf16"},
    [4] = {"f16"},
    [5] = {"f32"},
    [6] = {"f64"},
    [9] = {"complex<$t>"},
    [12] = {"none"},
    [13] = {"tensor<$d$t>"},
    [14] = {.print = print_encoded_tensor},
    [15] = {"tuple<$T>"},
    [18] = {"tensor<*x$t>"},
    [21] = {"tf32"},
    [22] = {"f8E5M2"},
    [23] = {"f8E4M3"},
    [24] = {"f8E4M3FN"},
    [25] = {"f8E5M2FNUZ"},
    [26] = {"f8E4M3FNUZ"},
    [27] = {"f8E4M3B11FNUZ"},
    [28] = {"f8E3M4"},
    [29] = {"f4E2M1FN"},
    [30] = {"f6E2M3FN"},
    [31] = {"f6E3M2FN"},
    [32] = {"f8E8M0FNU"},
};

static const entry_form vhlo_attributes[] = {
    [VHLO_ARRAY] = {"[$A]"},
    [2] = {.enumerators = "false true"},
    [3] = {.enumerators = "EQ NE GE GT LE LT"},
    [4] = {.enumerators = "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED"},
    [5] = {"$u"},
    [6] = {"{$N}"},
    [7] = {.enumerators = "FFT IFFT RFFT IRFFT"},
    [8] = {.print = print_real},
    [9] = {.print = print_integer},
    [10] = {"<output_tuple_indices = [$I], operand_index = $i, operand_tuple_indices = [$I]>"},
    [11] = {.enumerators = "DEFAULT HIGH HIGHEST"},
    [12] = {.enumerators = "DEFAULT THREE_FRY PHILOX"},
    [13] = {.enumerators = "INVALID UNIFORM NORMAL"},
    [VHLO_STRING] = {"$s"},
    [15] = {.print = print_dense},
    [16] = {.enumerators = "TRANSPOSE_INVALID NO_TRANSPOSE TRANSPOSE ADJOINT"},
    [VHLO_TYPE] = {"$t"},
    [21] = {"($i)$i"},
    [22] = {.print = print_vhlo_axis},
    [23] = {"#stablehlo.replica_group_mesh_axes<mesh = $a, axes = $a>"},
    [24] = {"<name = $a, size = $i>"},
    [25] = {.print = print_vhlo_mesh},
};

static const entry_form vhlo_types[] = {
    [0] = {"i1"},
    [1] = {"complex<$t>"},
    [2] = {"bf16"},
    [3] = {"f16"},
    [4] = {"f32"},
    [5] = {"f64"},
    [6] = {"f8E4M3FN"},
    [7] = {"f8E5M2"},
    [8] = {"($T) -> ($T)"},
    [9] = {"index"},
    [10] = {"i4"},
    [11] = {"i8"},
    [12] = {"i16"},
    [13] = {"i32"},
    [14] = {"i64"},
    [15] = {"ui4"},
    [16] = {"ui8"},
    [17] = {"ui16"},
    [18] = {"ui32"},
    [19] = {"ui64"},
    [20] = {"tensor<$d$t>"},
    [21] = {.print = print_encoded_tensor},
    [22] = {"!stablehlo.token"},
    [23] = {"tuple<$T>"},
    [24] = {"!quant.uniform"},
    [25] = {"tensor<*x$t>"},
    [27] = {"f8E4M3FNUZ"},
    [28] = {"f8E5M2FNUZ"},
    [29] = {"f8E4M3B11FNUZ"},
    [30] = {"!quant.uniform"},
    [31] = {"i2"},
    [32] = {"ui2"},
    [VHLO_NONE_TYPE] = {"none"},
    [34] = {"tf32"},
    [35] = {"f8E4M3"},
    [36] = {"f8E3M4"},
    [37] = {"f4E2M1FN"},
    [38] = {"f6E2M3FN"},
    [39] = {"f6E3M2FN"},
    [40] = {"f8E8M0FNU"},
    [41] = {"memref<$d$t>"},
    [42] = {"!stablehlo.future<$T>"},
};

static const entry_form sdy_attributes[] = {
    [0] = {"#sdy<manual_axes{$A}>"},
    [1] = {"$s=$i"},
    [SDY_MESH] = {.print = print_sdy_mesh},
    [3] = {"($i)$i"},
    [4] = {.print = print_sdy_axis},
    [5] = {.print = print_sdy_dimension},
    [6] = {.print = print_sdy_sharding},
    [7] = {"#sdy.sharding_per_value<[$A]>"},
    [8] = {.print = print_sdy_dimension_mapping},
    [9] = {"[$A]"},
    [10] = {.print = print_sdy_rule},
    [11] = {"{$A}"},
    [12] = {"[$A]"},
    [15] = {.print = print_sdy_sharding},
    [16] = {"#sdy.sharding_per_value<[$A]>"},
    [17] = {.print = print_sdy_sharding},
};

typedef struct {
    const char *noun;
    const entry_form *forms;
    int count;
} form_table;

#define TABLE(noun, forms)           \
    {                                \
        noun, forms, SM_COUNT(forms) \
    }

static const form_table attribute_tables[] = {
    [SM_BUILTIN_DIALECT] = TABLE("builtin attribute", builtin_attributes),
    [SM_VHLO_DIALECT] = TABLE("vhlo attribute", vhlo_attributes),
    [SM_SDY_DIALECT] = TABLE("sdy attribute", sdy_attributes),
    [SM_STABLEHLO_DIALECT] = {"stablehlo attribute"}};

static const entry_form stablehlo_types[] = {[0] = {"!stablehlo.token"}};

static const form_table type_tables[] = {
    [SM_BUILTIN_DIALECT] = TABLE("builtin type", builtin_types),
    [SM_VHLO_DIALECT] = TABLE("vhlo type", vhlo_types),
    [SM_SDY_DIALECT] = {"sdy type"},
    [SM_STABLEHLO_DIALECT] = TABLE("stablehlo type", stablehlo_types)};

/* Following the forms */

static void print_field(sm_bytecode_printer *p, sm_bytecode_cursor *c, int kind)
{
    switch (kind) {
    case 'a':
        sm_bytecode_print_attribute(p, sm_bytecode_attribute(c));
        break;
    case 't':
        sm_bytecode_print_type(p, sm_bytecode_type(c));
        break;
    case 's':
        print_string(p, sm_bytecode_string(c));
        break;
    case 'i':
        sm_strbuf_print(&p->text, "%" PRId64, sm_bytecode_signed(c));
        break;
    case 'u':
        sm_strbuf_print(&p->text, "%" PRIu64, sm_bytecode_unsigned(c));
        break;
    case 'd':
        print_dimensions(p, c);
        break;
    case 'n':
        print_named_attribute(p, c);
        break;
    default:
        sm_bytecode_print_word(p, "\"0x");
        print_hex(p, sm_bytecode_take(c, sm_bytecode_unsigned(c)));
        sm_bytecode_print_word(p, "\"");
    }
}

static void print_pattern(sm_bytecode_printer *p, sm_bytecode_cursor *c, const char *pattern)
{
    for (const char *mark; (mark = strchr(pattern, '$')); pattern = mark + 2) {
        print_bytes(p, (sm_bytes){pattern, (size_t)(mark - pattern)});
        int count = isupper(mark[1]) ? sm_bytecode_count(c) : 1;
        for (int i = 0; i < count && p->module->status == SM_OK; i++) {
            sm_bytecode_print_word(p, i ? ", " : "");
            print_field(p, c, tolower(mark[1]));
        }
    }
    sm_bytecode_print_word(p, pattern);
}

static void print_enumerator(sm_bytecode_printer *p, sm_bytecode_cursor *c, const char *words)
{
    for (uint64_t skipped = sm_bytecode_unsigned(c); skipped && words; skipped--)
        words = strchr(words, ' ') ? strchr(words, ' ') + 1 : NULL;
    if (words)
        print_bytes(p, (sm_bytes){words, strcspn(words, " ")});
    else
        sm_bytecode_fail_damaged(c, "an enumerator is unknown");
}

/* Reads an entry's code, and gives its form or NULL. */
static const entry_form *read_form(sm_bytecode_cursor *c, const form_table *table)
{
    uint64_t code = sm_bytecode_unsigned(c);
    const entry_form *form = code < (uint64_t)table->count ? &table->forms[code] : NULL;
    if (!form || !(form->pattern || form->print || form->enumerators))
        sm_bytecode_fail(c, SM_UNSUPPORTED,
                         "the bytecode has a %s of kind %" PRIu64
                         ", which is unknown or not supported",
                         table->noun, code);
    return c->module->status == SM_OK ? form : NULL;
}

static void print_form(sm_bytecode_printer *p, sm_bytecode_cursor *c, const entry_form *form)
{
    if (++p->depth > SM_MAX_NESTING)
        sm_bytecode_fail(c, SM_UNSUPPORTED, "attributes or types nest more than %d deep",
                         SM_MAX_NESTING);
    else if (form->print)
        form->print(p, c);
    else if (form->enumerators)
        print_enumerator(p, c, form->enumerators);
    else
        print_pattern(p, c, form->pattern);
    p->depth--;
}

static void print_text(sm_bytecode_printer *p, const sm_bytecode_entry *entry)
{
    print_bytes(p, (sm_bytes){entry->bytes.data, strnlen(entry->bytes.data, entry->bytes.size)});
}

void sm_bytecode_print_type(sm_bytecode_printer *p, const sm_bytecode_entry *type)
{
    sm_bytecode_cursor c = sm_bytecode_cursor_at(p->module, type->bytes);
    const entry_form *form = type->is_text ? NULL : read_form(&c, &type_tables[type->dialect]);
    if (form)
        print_form(p, &c, form);
    else
        print_text(p, type);
}

static void print_alias(sm_bytecode_printer *p, sm_bytecode_entry *location)
{
    if (!location->has_alias)
        SM_PUSH(p->module->arena, p->locations, location);
    location->has_alias = true;
    sm_strbuf_print(&p->text, "#loc%td", location - p->module->attributes.at);
}

void sm_bytecode_print_attribute(sm_bytecode_printer *p, sm_bytecode_entry *attribute)
{
    sm_bytecode_cursor c = sm_bytecode_cursor_at(p->module, attribute->bytes);
    const entry_form *form =
        attribute->is_text ? NULL : read_form(&c, &attribute_tables[attribute->dialect]);
    if (!form)
        print_text(p, attribute);
    else if (form->is_location)
        print_alias(p, attribute);
    else
        print_form(p, &c, form);
}

/* A definition may use further aliases, which then join the list. */
void sm_bytecode_print_aliases(sm_bytecode_printer *p)
{
    for (int i = 0; i < p->locations.count && p->module->status == SM_OK; i++) {
        sm_bytecode_cursor c = sm_bytecode_cursor_at(p->module, p->locations.at[i]->bytes);
        const entry_form *form = &builtin_attributes[sm_bytecode_unsigned(&c)];
        print_alias(p, p->locations.at[i]);
        sm_bytecode_print_word(p, " = loc(");
        print_form(p, &c, form);
        sm_bytecode_print_word(p, ") ");
    }
}
