/* The header of a bytecode file, and the sections that ops refer to by index. */
#include "formats/bytecode/module.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text/scanner.h"

/* StableHLO has used this version of the container since 0.15. */
enum { BYTECODE_VERSION = 6 };

enum { STRINGS, DIALECTS, ENTRIES, ENTRY_SIZES, OPS, PROPERTIES = 8, SECTION_COUNT };

typedef SM_LIST(sm_bytecode_dialect) dialect_list;

#define SAVE_AS_TEXT \
    "save the program as text, with jax.jit(f).lower(*args).as_text(debug_info=True)"

static void check_producer(sm_bytecode_cursor *c, const char *producer)
{
    static const char prefix[] = "StableHLO_v";
    if (strncmp(producer, prefix, strlen(prefix)) != 0)
        return;
    char *rest;
    long major = strtol(producer + strlen(prefix), &rest, 10);
    long minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    if (major > SM_STABLEHLO_MAJOR || (major == SM_STABLEHLO_MAJOR && minor > SM_STABLEHLO_MINOR))
        sm_bytecode_fail(
            c, SM_UNSUPPORTED,
            "the bytecode is of StableHLO %.40s, but the newest version that shardmill "
            "reads is %d.%d; " SAVE_AS_TEXT,
            producer + strlen(prefix), SM_STABLEHLO_MAJOR, SM_STABLEHLO_MINOR);
}

static void read_header(sm_bytecode_cursor *c)
{
    sm_bytecode_take(c, strlen(SM_BYTECODE_MAGIC));
    uint64_t version = sm_bytecode_unsigned(c);
    if (version != BYTECODE_VERSION)
        sm_bytecode_fail(c, SM_UNSUPPORTED,
                         "this is MLIR bytecode of version %" PRIu64
                         ", but shardmill reads version %d; " SAVE_AS_TEXT,
                         version, BYTECODE_VERSION);
    sm_bytes producer = sm_bytecode_take(c, strnlen(c->at, (size_t)(c->end - c->at)) + 1);
    if (producer.size)
        check_producer(c, producer.data);
}

/* The lengths come in reverse order, and each counts a closing NUL. */
static void read_strings(sm_bytecode_cursor *c)
{
    sm_bytecode_module *module = c->module;
    int count = sm_bytecode_count(c);
    module->strings.at = SM_NEW(module->arena, sm_bytes, count);
    module->strings.count = count;
    for (int i = count - 1; i >= 0; i--)
        module->strings.at[i].size = sm_bytecode_unsigned(c);
    for (int i = 0; i < count; i++) {
        sm_bytes *string = &module->strings.at[i];
        *string = sm_bytecode_take(c, string->size);
        string->size -= string->size > 0;
    }
}

static void refuse_dialect(sm_bytecode_cursor *c, sm_bytes name)
{
    sm_bytecode_fail(c, SM_UNSUPPORTED,
                     "the bytecode uses the dialect '%.*s', whose encoding is not stable; write it "
                     "with serialize_portable_artifact, or " SAVE_AS_TEXT,
                     (int)(name.size < 40 ? name.size : 40), name.data);
}

static sm_bytecode_dialect read_dialect_name(sm_bytecode_cursor *c)
{
    static const char *const names[] = {[SM_BUILTIN_DIALECT] = "builtin",
                                        [SM_VHLO_DIALECT] = "vhlo",
                                        [SM_SDY_DIALECT] = "sdy",
                                        [SM_STABLEHLO_DIALECT] = "stablehlo"};
    bool has_version;
    sm_bytes name = sm_bytecode_string_at(c, sm_bytecode_flagged(c, &has_version));
    if (has_version)
        sm_bytecode_section(c, &(int){0});
    for (int i = 0; i < SM_COUNT(names); i++)
        if (sm_bytes_equal(name, names[i]))
            return (sm_bytecode_dialect)i;
    refuse_dialect(c, name);
    return SM_BUILTIN_DIALECT;
}

static sm_bytecode_dialect read_dialect(sm_bytecode_cursor *c, const dialect_list *dialects)
{
    uint64_t index = sm_bytecode_unsigned(c);
    return sm_bytecode_check_index(c, index, dialects->count) && dialects->at ? dialects->at[index]
                                                                              : SM_BUILTIN_DIALECT;
}

static void read_op_name(sm_bytecode_cursor *c, sm_bytecode_dialect dialect)
{
    enum { LONGEST = 64 };
    bool is_registered;
    sm_bytecode_op_name op = {.dialect = dialect};
    sm_bytes name = sm_bytecode_string_at(c, sm_bytecode_flagged(c, &is_registered));
    op.name = sm_copy_text(c->module->arena, name.data, name.size < LONGEST ? name.size : LONGEST);
    if (strspn(op.name, "abcdefghijklmnopqrstuvwxyz0123456789_") != name.size)
        sm_bytecode_fail_damaged(c, "this is not the name of an op");
    op.property_names = sm_bytecode_property_names(&op);
    if (!is_registered || !op.property_names)
        sm_bytecode_fail(c, SM_UNSUPPORTED, "the bytecode's op '%s' is unknown; " SAVE_AS_TEXT,
                         op.name);
    SM_PUSH(c->module->arena, c->module->op_names, op);
}

static dialect_list read_dialects(sm_bytecode_cursor *c)
{
    dialect_list dialects = {0};
    for (int count = sm_bytecode_count(c); count > 0; count--)
        SM_PUSH(c->module->arena, dialects, read_dialect_name(c));
    sm_bytecode_unsigned(c); /* the number of all op names */
    while (sm_bytecode_has_more(c)) {
        sm_bytecode_dialect dialect = read_dialect(c, &dialects);
        if (dialect == SM_STABLEHLO_DIALECT) {
            refuse_dialect(c, sm_bytes_of("stablehlo"));
            break;
        }
        for (int count = sm_bytecode_count(c); count > 0; count--)
            read_op_name(c, dialect);
    }
    return dialects;
}

/* The sizes come in groups of one dialect each, first those of attributes and then of types. */
static void read_entries(sm_bytecode_cursor *sizes, sm_bytecode_cursor *bytes,
                         const dialect_list *dialects)
{
    sm_bytecode_module *module = sizes->module;
    int attribute_count = sm_bytecode_count(sizes);
    sm_bytecode_unsigned(sizes); /* the number of types */
    while (sm_bytecode_has_more(sizes)) {
        sm_bytecode_entry entry = {.dialect = read_dialect(sizes, dialects)};
        for (int count = sm_bytecode_count(sizes); count > 0; count--) {
            bool is_encoded;
            entry.bytes = sm_bytecode_take(bytes, sm_bytecode_flagged(sizes, &is_encoded));
            entry.is_text = !is_encoded;
            if (module->attributes.count < attribute_count)
                SM_PUSH(module->arena, module->attributes, entry);
            else
                SM_PUSH(module->arena, module->types, entry);
        }
    }
}

static void read_properties(sm_bytecode_cursor *c)
{
    for (int count = sm_bytecode_has_more(c) ? sm_bytecode_count(c) : 0; count > 0; count--)
        SM_PUSH(c->module->arena, c->module->properties,
                sm_bytecode_take(c, sm_bytecode_unsigned(c)));
}

sm_bytecode_cursor sm_bytecode_read_tables(sm_bytecode_module *module)
{
    sm_bytecode_cursor file = sm_bytecode_cursor_at(module, module->file), sections[SECTION_COUNT];
    for (int id = 0; id < SECTION_COUNT; id++)
        sections[id] = (sm_bytecode_cursor){module, file.end, file.end};
    read_header(&file);
    while (sm_bytecode_has_more(&file)) {
        int id;
        sm_bytecode_cursor section = sm_bytecode_section(&file, &id);
        if (sm_bytecode_check_index(&file, (uint64_t)id, SECTION_COUNT))
            sections[id] = section;
    }
    read_strings(&sections[STRINGS]);
    dialect_list dialects = read_dialects(&sections[DIALECTS]);
    read_entries(&sections[ENTRY_SIZES], &sections[ENTRIES], &dialects);
    read_properties(&sections[PROPERTIES]);
    return sections[OPS];
}
