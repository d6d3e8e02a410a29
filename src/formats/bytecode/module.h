/* A bytecode file, taken apart into its tables and a tree of ops. */
#ifndef SM_FORMATS_BYTECODE_MODULE_H
#define SM_FORMATS_BYTECODE_MODULE_H

#include <stdint.h>

#include "base/text/strbuf.h"
#include "formats/bytecode/bytecode.h"

#define SM_BYTECODE_MAGIC "ML\xefR"

typedef struct sm_bytecode_module sm_bytecode_module;

/* Reads a part of the file. The first fault sets the module's status. After it every read gives 0
 * or an empty item, so a caller checks the status only before it relies on what it has read. */
typedef struct {
    sm_bytecode_module *module;
    const char *at, *end;
} sm_bytecode_cursor;

/* Of stablehlo itself only the token type occurs, which Shardy's ops keep when all else becomes
 * vhlo. */
typedef enum {
    SM_BUILTIN_DIALECT,
    SM_VHLO_DIALECT,
    SM_SDY_DIALECT,
    SM_STABLEHLO_DIALECT
} sm_bytecode_dialect;

/* An attribute or a type. Its bytes start with a code that its dialect defines, or are text. */
typedef struct {
    sm_bytecode_dialect dialect;
    sm_bytes bytes;
    bool is_text;
    bool has_alias; /* the attribute is a location, which the text refers to by a name */
} sm_bytecode_entry;

typedef struct {
    sm_bytecode_dialect dialect;
    const char *name; /* add_v1 */
    const char *property_names;
} sm_bytecode_op_name;

typedef struct {
    sm_bytecode_entry *type, *location; /* only an argument may have a location */
    const char *name;                   /* given when it is printed */
} sm_bytecode_value;

typedef struct sm_bytecode_op sm_bytecode_op;

typedef struct {
    sm_bytecode_value *arguments;
    sm_bytecode_op *ops;
    int argument_count, op_count;
} sm_bytecode_region;

struct sm_bytecode_op {
    const sm_bytecode_op_name *name;
    sm_bytecode_entry *location, *attributes; /* `attributes` is a dictionary, or NULL */
    sm_bytes properties;
    sm_bytecode_value **operands, *results;
    sm_bytecode_region *regions;
    int operand_count, result_count, region_count;
};

struct sm_bytecode_module {
    sm_arena *arena;
    const char *path;
    sm_bytes file;
    sm_status status;
    sm_error *err;
    SM_LIST(sm_bytes) strings, properties;
    SM_LIST(sm_bytecode_op_name) op_names;
    SM_LIST(sm_bytecode_entry) attributes, types;
    sm_bytecode_region top;
};

/* cursor.c */

sm_bytecode_cursor sm_bytecode_cursor_at(sm_bytecode_module *module, sm_bytes bytes);

/* Records a fault at the cursor's offset, unless the module has one already. */
void sm_bytecode_fail(sm_bytecode_cursor *c, sm_status code, const char *format, ...)
    SM_PRINTF(3, 4);
void sm_bytecode_fail_damaged(sm_bytecode_cursor *c, const char *cause);

bool sm_bytecode_has_more(const sm_bytecode_cursor *c);
sm_bytes sm_bytecode_take(sm_bytecode_cursor *c, uint64_t size);
uint8_t sm_bytecode_byte(sm_bytecode_cursor *c);
uint64_t sm_bytecode_unsigned(sm_bytecode_cursor *c);
int64_t sm_bytecode_signed(sm_bytecode_cursor *c);

/* A number whose lowest bit is a flag. */
uint64_t sm_bytecode_flagged(sm_bytecode_cursor *c, bool *flag);

/* Checks a number of items that follow. Each takes a byte at least, which bounds their memory. */
int sm_bytecode_check_count(sm_bytecode_cursor *c, uint64_t count);
int sm_bytecode_count(sm_bytecode_cursor *c);

/* Whether `index` is in a table of `count` items. Records a fault if it is not. */
bool sm_bytecode_check_index(sm_bytecode_cursor *c, uint64_t index, int count);

/* These look an index up in one of the module's tables. */
sm_bytes sm_bytecode_string_at(sm_bytecode_cursor *c, uint64_t index);
sm_bytecode_entry *sm_bytecode_attribute_at(sm_bytecode_cursor *c, uint64_t index);
sm_bytecode_entry *sm_bytecode_type_at(sm_bytecode_cursor *c, uint64_t index);

/* These read the index first. An optional attribute that is absent is NULL. */
sm_bytes sm_bytecode_string(sm_bytecode_cursor *c);
sm_bytecode_entry *sm_bytecode_attribute(sm_bytecode_cursor *c);
sm_bytecode_entry *sm_bytecode_optional_attribute(sm_bytecode_cursor *c);
sm_bytecode_entry *sm_bytecode_type(sm_bytecode_cursor *c);

/* Steps over a section, and gives a cursor at its content. */
sm_bytecode_cursor sm_bytecode_section(sm_bytecode_cursor *c, int *id);

/* tables.c: checks the versions and reads the tables. Gives a cursor at the section of ops. */
sm_bytecode_cursor sm_bytecode_read_tables(sm_bytecode_module *module);

/* ops.c: fills module->top. */
void sm_bytecode_read_ops(sm_bytecode_cursor *c);

/* op_properties.c: the names of an op's own attributes, with spaces between them, in the order in
 * which the file lists them. A '?' before a name marks an optional attribute. The fields of a dot's
 * algorithm have a '.' before their names. Gives NULL for an unknown version of an op. */
const char *sm_bytecode_property_names(const sm_bytecode_op_name *op);

/* print_entries.c */

typedef struct {
    sm_bytecode_module *module;
    sm_strbuf text;
    size_t budget; /* entries may refer to each other, so a small file can stand for a huge text */
    int depth;
    SM_LIST(sm_bytecode_entry *) locations; /* those that have an alias */
} sm_bytecode_printer;

void sm_bytecode_print_word(sm_bytecode_printer *p, const char *word);
void sm_bytecode_print_type(sm_bytecode_printer *p, const sm_bytecode_entry *type);
void sm_bytecode_print_attribute(sm_bytecode_printer *p, sm_bytecode_entry *attribute);

/* Prints the definition of each alias that the text has used. */
void sm_bytecode_print_aliases(sm_bytecode_printer *p);

/* Whether this is one of the values by which VHLO says that an attribute was not given. */
bool sm_bytecode_is_absent(sm_bytecode_module *module, const sm_bytecode_entry *attribute);

#endif
