/* Writes the tree of ops as generic StableHLO. */
#include "formats/bytecode/module.h"

#include <string.h>

/* The text may be this many times as long as the bytecode, and FREE_TEXT bytes more. */
enum { MAX_EXPANSION = 256, FREE_TEXT = 16 << 20 };

/* Values are numbered as MLIR numbers them, so that reports name an op alike whether it came as
 * bytecode or as text: first the ops of a region, and then those of each region inside it. */
typedef struct {
    int argument, result, constant;
} name_counters;

static void print_region(sm_bytecode_printer *p, const sm_bytecode_region *region,
                         name_counters next);

/* Such a cast turns a VHLO type into the same builtin type for an op of Shardy, or back. */
static bool is_cast(const sm_bytecode_op *op)
{
    return !strcmp(op->name->name, "unrealized_conversion_cast") &&
           op->operand_count == op->result_count;
}

static const char *name_op(sm_arena *arena, const sm_bytecode_op *op, name_counters *next)
{
    if (!strncmp(op->name->name, "constant", strlen("constant")))
        return sm_format(arena, "%%c_%d", next->constant++);
    return sm_format(arena, "%%%d", next->result++);
}

static void name_values(sm_arena *arena, const sm_bytecode_region *region, name_counters *next)
{
    for (int i = 0; i < region->argument_count; i++)
        region->arguments[i].name = sm_format(arena, "%%arg%d", next->argument++);
    for (int i = 0; i < region->op_count; i++) {
        const sm_bytecode_op *op = &region->ops[i];
        const char *name = op->result_count && !is_cast(op) ? name_op(arena, op, next) : NULL;
        for (int k = 0; k < op->result_count; k++)
            op->results[k].name = !name ? op->operands[k]->name
                                  : k   ? sm_format(arena, "%s#%d", name, k)
                                        : name;
    }
}

/* The name of a VHLO op is that of StableHLO's, with a version after it. */
static void print_op_name(sm_bytecode_printer *p, const sm_bytecode_op_name *op)
{
    const char *version = strrchr(op->name, '_');
    if (op->dialect != SM_VHLO_DIALECT)
        sm_strbuf_print(&p->text, "\"%s.%s\"", op->dialect == SM_SDY_DIALECT ? "sdy" : "builtin",
                        op->name);
    else if (!strcmp(op->name, "func_v1"))
        sm_bytecode_print_word(p, "\"func.func\"");
    else
        sm_strbuf_print(&p->text, "\"stablehlo.%.*s\"", version ? (int)(version - op->name) : 0,
                        op->name);
}

/* Prints the op's own attributes that belong to a dot's algorithm, or else the others. */
static void print_properties(sm_bytecode_printer *p, const sm_bytecode_op *op, bool of_algorithm)
{
    sm_bytecode_cursor c = sm_bytecode_cursor_at(p->module, op->properties);
    const char *before = of_algorithm ? "algorithm = {" : "";
    for (const char *name = op->name->property_names; *name;) {
        int length = (int)strcspn(name, " "), marks = *name == '?' || *name == '.';
        sm_bytecode_entry *value =
            *name == '?' ? sm_bytecode_optional_attribute(&c) : sm_bytecode_attribute(&c);
        if (value && (*name == '.') == of_algorithm && !sm_bytecode_is_absent(p->module, value)) {
            sm_strbuf_print(&p->text, "%s%.*s = ", before, length - marks, name + marks);
            sm_bytecode_print_attribute(p, value);
            sm_bytecode_print_word(p, ", ");
            before = "";
        }
        name += length + (name[length] == ' ');
    }
    if (of_algorithm && !*before)
        sm_bytecode_print_word(p, "}");
}

static void print_location(sm_bytecode_printer *p, sm_bytecode_entry *location)
{
    if (!location)
        return;
    sm_bytecode_print_word(p, " loc(");
    sm_bytecode_print_attribute(p, location);
    sm_bytecode_print_word(p, ") ");
}

/* The reader takes the operands' types from their definitions, so they are left out. */
static void print_signature(sm_bytecode_printer *p, const sm_bytecode_op *op)
{
    sm_bytecode_print_word(p, " : () -> (");
    for (int i = 0; i < op->result_count; i++) {
        sm_bytecode_print_word(p, i ? ", " : "");
        sm_bytecode_print_type(p, op->results[i].type);
    }
    sm_bytecode_print_word(p, ")");
}

static void print_op(sm_bytecode_printer *p, const sm_bytecode_op *op, name_counters next)
{
    if (op->result_count)
        sm_strbuf_print(&p->text, "%s:%d = ", op->results[0].name, op->result_count);
    print_op_name(p, op->name);
    sm_bytecode_print_word(p, "(");
    for (int i = 0; i < op->operand_count; i++) {
        sm_bytecode_print_word(p, i ? ", " : "");
        sm_bytecode_print_word(p, op->operands[i]->name);
    }
    sm_bytecode_print_word(p, ") <{");
    if (op->properties.size) {
        print_properties(p, op, false);
        print_properties(p, op, true);
    }
    sm_bytecode_print_word(p, "}> ");
    for (int i = 0; i < op->region_count; i++) {
        sm_bytecode_print_word(p, i ? ", {" : "({");
        print_region(p, &op->regions[i], next);
        sm_bytecode_print_word(p, i + 1 < op->region_count ? "}" : "}) ");
    }
    if (op->attributes)
        sm_bytecode_print_attribute(p, op->attributes);
    print_signature(p, op);
    print_location(p, op->location);
}

static void print_region(sm_bytecode_printer *p, const sm_bytecode_region *region,
                         name_counters next)
{
    name_values(p->module->arena, region, &next);
    for (int i = 0; i < region->argument_count; i++) {
        sm_strbuf_print(&p->text, "%s%s: ", i ? ", " : "^bb0(", region->arguments[i].name);
        sm_bytecode_print_type(p, region->arguments[i].type);
        print_location(p, region->arguments[i].location);
        sm_bytecode_print_word(p, i + 1 < region->argument_count ? "" : "): ");
    }
    for (int i = 0; i < region->op_count && p->module->status == SM_OK; i++)
        if (!is_cast(&region->ops[i]))
            print_op(p, &region->ops[i], next);
}

sm_status sm_bytecode_to_text(sm_arena *arena, const char *path, sm_bytes bytecode, sm_bytes *out,
                              sm_error *err)
{
    sm_bytecode_module module = {.arena = arena, .path = path, .file = bytecode, .err = err};
    sm_bytecode_cursor ops = sm_bytecode_read_tables(&module);
    sm_bytecode_read_ops(&ops);
    SM_TRY(module.status);

    sm_bytecode_printer p = {.module = &module, .text = {.arena = arena}};
    p.budget = FREE_TEXT + MAX_EXPANSION * bytecode.size;
    sm_bytecode_print_word(&p, " ");
    print_region(&p, &module.top, (name_counters){0});
    sm_bytecode_print_aliases(&p);
    *out = (sm_bytes){p.text.data, p.text.size};
    return module.status;
}
