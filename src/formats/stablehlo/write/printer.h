/* State and functions that the writer's files share. */
#ifndef SM_FORMATS_STABLEHLO_WRITE_PRINTER_H
#define SM_FORMATS_STABLEHLO_WRITE_PRINTER_H

#include "base/map.h"
#include "base/text/strbuf.h"
#include "ir/graph.h"

typedef struct {
    sm_arena *arena;
    sm_strbuf text;
    sm_strbuf aliases;  /* their definitions, which go before the module */
    sm_map alias_names; /* by definition */
    int channels;       /* that collectives have taken so far */
} sm_mlir_printer;

/* terms.c: types, strings and constants. */

void sm_mlir_put(sm_strbuf *out, const char *text);
void sm_mlir_put_string(sm_strbuf *out, sm_bytes text);
void sm_mlir_put_type(sm_strbuf *out, const sm_shape *shape);
void sm_mlir_put_ints(sm_strbuf *out, sm_ints list); /* 1, 2, 3 */

/* dense<...> : tensor<...> */
void sm_mlir_put_dense(sm_strbuf *out, const sm_shape *shape, const void *elements);

/* Writes the name of an alias for `definition`, so that a text which recurs is written once. */
void sm_mlir_put_alias(sm_mlir_printer *p, const char *prefix, const sm_strbuf *definition);

/* ops.c */

void sm_mlir_put_op_name(sm_mlir_printer *p, const sm_node *node);

/* The node's attributes in braces, if it has any. */
void sm_mlir_put_attributes(sm_mlir_printer *p, const sm_node *node);

#endif
