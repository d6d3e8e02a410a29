/* An MLIR file as a tree of ops. The pretty and the generic form give the same tree. */
#ifndef SM_FORMATS_STABLEHLO_SYNTAX_H
#define SM_FORMATS_STABLEHLO_SYNTAX_H

#include "base/text/scanner.h"
#include "formats/hlo/module.h"

/* Tensors, tokens and tuples are the same in MLIR as in HLO. */
typedef sm_hlo_shape sm_mlir_type;

/* An attribute's value is kept as a scanner at its text, and is parsed by the code that needs it.
 * So the parser knows no dialect's attributes, and errors about them have a line and a column. */
typedef struct {
    sm_bytes name;
    sm_scanner value;
} sm_mlir_attr;

typedef SM_LIST(sm_mlir_attr) sm_mlir_attrs;

typedef struct {
    sm_bytes name; /* without its % */
    sm_loc at;
    const sm_mlir_type *type;
    sm_mlir_attrs attrs; /* of a function's argument or result */
    sm_scanner location; /* of an argument; location.at is NULL if it has none */
    bool is_used;
    sm_values arrays; /* what it stands for in the call being imported; tokens are left out */
} sm_mlir_value;

typedef SM_LIST(sm_mlir_value *) sm_mlir_values;
typedef struct sm_mlir_op sm_mlir_op;
typedef struct sm_mlir_form sm_mlir_form;

/* A region, which has exactly one block. */
typedef struct {
    sm_mlir_values arguments;
    SM_LIST(sm_mlir_op *) ops;
} sm_mlir_region;

struct sm_mlir_op {
    const sm_mlir_form *form;
    sm_bytes name;
    sm_loc at;
    sm_scanner location;
    sm_mlir_values operands;
    sm_mlir_values results; /* for a function, those of its signature */
    /* The fields of dimension numbers and channel handles count as attributes of the op. */
    sm_mlir_attrs attrs;
    SM_LIST(sm_mlir_region *) regions;
    sm_map *aliases; /* of a top-level op: the aliases of its part of the file */

    /* Cached by the importer, since an op is imported once for each call of its function. */
    const sm_origin *origin;
    const void *literal;
    bool is_splat;
    bool is_being_inlined; /* of a function: it is being inlined, so a call of it is recursive */
    int64_t inlined_size;  /* 0 until it is measured */
};

typedef struct {
    sm_arena *arena; /* scratch: the graph keeps nothing from it */
    sm_mlir_region top;
    sm_map *aliases;  /* #name and !name -> the sm_scanner at its definition */
    sm_map resources; /* the name of a dense_resource -> the sm_scanner at its bytes */
    sm_map types;     /* text -> sm_mlir_type */
} sm_mlir_file;

typedef struct sm_mlir_binding sm_mlir_binding;

typedef struct {
    sm_scanner s;
    sm_mlir_file *file;
    sm_map *names; /* a value's name in the current function -> sm_mlir_binding */
    SM_LIST(sm_mlir_binding *) bindings; /* those in scope, oldest first */
    int depth;                           /* of regions */
} sm_mlir_parser;

/* parse.c */

/* Parses all of the scanner's text. The tree goes into the scanner's arena. */
sm_status sm_mlir_parse(sm_scanner s, sm_mlir_file *file, sm_error *err);

/* Appends the value that %name or %name#2 means. */
sm_status sm_mlir_parse_operand(sm_mlir_parser *p, sm_mlir_op *op, sm_error *err);

/* Any number of operands between commas. A comma that no operand follows is not consumed. */
sm_status sm_mlir_parse_operands(sm_mlir_parser *p, sm_mlir_op *op, sm_error *err);

/* %name, as a new value with no type yet. */
sm_status sm_mlir_parse_name(sm_mlir_parser *p, sm_mlir_value **out, sm_error *err);

/* (%a: type {attributes} loc(...), ...) */
sm_status sm_mlir_parse_arguments(sm_mlir_parser *p, sm_mlir_values *out, sm_error *err);

/* { ops }, appended to the op's regions. A label such as ^bb0(...) adds to `arguments`. */
sm_status sm_mlir_parse_region(sm_mlir_parser *p, sm_mlir_op *op, sm_mlir_values arguments,
                               sm_error *err);

/* Reads the types after an op's colon, and gives the op its results. With no arrow, the results
 * have the last `named` types of the list. */
sm_status sm_mlir_parse_signature(sm_mlir_parser *p, sm_mlir_op *op, int64_t named, sm_error *err);

/* pretty.c: what stands between an op's name and its closing attributes and types. */

typedef sm_status sm_mlir_syntax(sm_mlir_parser *p, sm_mlir_op *op, sm_error *err);
sm_mlir_syntax sm_mlir_parse_function, sm_mlir_parse_while, sm_mlir_parse_reduce;

/* Follows a pattern of tokens with spaces between them:
 *     %        operands                  $name     the value of that attribute
 *     &        attributes, if any        ^         a region, after its arguments if any
 *     ?( ... )?  taken if the text starts with its leading tokens
 * Any other token stands for itself. */
sm_status sm_mlir_parse_pattern(sm_mlir_parser *p, const char *pattern, sm_mlir_op *op,
                                sm_error *err);

/* Turns the fields of dimension numbers and channel handles into attributes of the op. */
sm_status sm_mlir_flatten_attrs(const sm_mlir_parser *p, sm_mlir_op *op, sm_error *err);

/* types.c */

#define SM_MLIR_EXPORT_FIXED_SHAPES                                      \
    "export the function itself again, with arguments of fixed shapes: " \
    "jax.jit(f).lower(*args).as_text(debug_info=True)"

typedef SM_LIST(const sm_mlir_type *) sm_mlir_types;

sm_status sm_mlir_scan_type(sm_mlir_file *file, sm_scanner *s, const sm_mlir_type **out,
                            sm_error *err);

/* Appends one type, or any number in parentheses. With `bare_list` the parentheses are optional. */
sm_status sm_mlir_scan_types(sm_mlir_file *file, sm_scanner *s, bool bare_list, sm_mlir_types *out,
                             sm_error *err);

/* attributes.c. The functions that take a scanner by value read an attribute's value. */

/* Steps over a value, but not over a ": type" after it. Gives a scanner at the value, or at its
 * definition if it is an alias. */
sm_status sm_mlir_scan_term(const sm_mlir_file *file, sm_scanner *s, sm_scanner *out,
                            sm_error *err);

/* Steps over a value and its type, if it has one. */
sm_status sm_mlir_scan_value(const sm_mlir_file *file, sm_scanner *s, sm_scanner *out,
                             sm_error *err);

/* Appends {a = 1, b}, if a '{' is next. An attribute with no value reads as true. */
sm_status sm_mlir_scan_attrs(const sm_mlir_file *file, sm_scanner *s, sm_mlir_attrs *out,
                             sm_error *err);

/* Appends the entries of {a = 1}, <a = 1> or #dialect.name<a = 1>. */
sm_status sm_mlir_read_fields(const sm_mlir_file *file, sm_scanner s, sm_mlir_attrs *out,
                              sm_error *err);

/* [a, b], as attributes with no names. */
sm_status sm_mlir_read_list(const sm_mlir_file *file, sm_scanner s, sm_mlir_attrs *out,
                            sm_error *err);

/* The value of the named attribute, or NULL if it is absent. */
const sm_scanner *sm_mlir_find(const sm_mlir_attrs *attrs, const char *name);

/* A string, a @symbol, a bare word, or the word of an enumerator: #stablehlo<precision HIGH>. */
sm_status sm_mlir_read_text(sm_scanner s, sm_bytes *out, sm_error *err);

/* The position among `choices`, which end with NULL, of the text that sm_mlir_read_text reads. */
sm_status sm_mlir_read_choice(sm_scanner s, const char *const *choices, int64_t *out,
                              sm_error *err);

/* Integers or booleans in any spelling, row by row. */
typedef struct {
    SM_LIST(int64_t) all;
    int64_t row_length;
} sm_mlir_numbers;

sm_status sm_mlir_read_numbers(sm_mlir_file *file, sm_scanner s, sm_mlir_numbers *out,
                               sm_error *err);
sm_status sm_mlir_read_number(sm_mlir_file *file, sm_scanner s, int64_t *out, sm_error *err);

/* dense.c */

/* The elements of dense<...> or dense_resource<...>, in `arena`. A splat has just one. Gives NULL
 * if the file leaves them out. */
sm_status sm_mlir_read_dense(const sm_mlir_file *file, sm_scanner s, sm_arena *arena,
                             const sm_shape *shape, const void **out, bool *is_splat,
                             sm_error *err);

/* location.c */

typedef struct {
    const char *name; /* of an argument, or an op's scope; may be NULL */
    sm_loc source;
} sm_mlir_place;

/* Steps over loc(...), if that is next, and gives a scanner at its start. */
sm_status sm_mlir_scan_location(sm_scanner *s, sm_scanner *out, sm_error *err);

/* Reads a name and a source line from loc(...). The strings go into `arena`. `known` caches the
 * result for each alias. */
sm_status sm_mlir_read_location(const sm_mlir_file *file, sm_scanner s, sm_arena *arena,
                                sm_map *known, sm_mlir_place *out, sm_error *err);

#endif
