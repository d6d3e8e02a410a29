/* What a file may leave to its user: which program in it to run, which values are results, and the
 * inputs' shapes. */
#ifndef SM_FORMATS_OPTIONS_H
#define SM_FORMATS_OPTIONS_H

#include "base/map.h"
#include "ir/simplify.h"

/* The shape of an input, which is named as in a tensor file. The element type plays no part. */
typedef struct {
    const char *name;
    sm_shape shape;
    bool from_file; /* taken from a tensor file, so the program may have no such input */
} sm_feed;

/* An argument or result as the entry declares it. A token has no port in the graph. */
typedef struct {
    bool is_token;
    const char *memory_kind; /* device, pinned_host or unpinned_host */
} sm_declared_port;

typedef SM_LIST(sm_declared_port) sm_declared_ports;

typedef struct {
    SM_LIST(const char *) fetches; /* node or node:k */
    SM_LIST(sm_feed) feeds;
    const char *signature;  /* of a SavedModel; NULL for its default */
    const char *entry;      /* of StableHLO: FUNCTION, MODULE or MODULE:FUNCTION; may be NULL */
    bool carries_variables; /* of a SavedModel: the variables that a step changes feed the next */
    sm_evaluator evaluate;  /* folds the shapes that the program computes */
    /* Of StableHLO: two lists, by sm_port_side, that the reader fills; may be NULL. */
    sm_declared_ports *declared;
} sm_read_options;

typedef struct {
    sm_map exact, alike; /* by name, and by sm_name_normal */
} sm_feed_index;

/* Indexes the feeds by name. Of two feeds with one name, the first counts. */
sm_feed_index sm_feed_index_of(sm_arena *arena, const sm_read_options *options);

/* Finds an input's feed as tensors are matched with ports: by exact name, by position unless that
 * is negative, or by normalised name. NULL if there is none. */
const sm_feed *sm_feed_find(const sm_feed_index *index, const char *name, int position);

/* Makes the declared shape of an input static, from its feed. `feed` may be NULL if the shape is
 * static already. Without `ranked`, only the element type is declared. */
sm_status sm_feed_resolve_shape(const sm_feed *feed, const char *name, bool ranked, sm_loc at,
                                sm_shape *shape, sm_error *err);

#endif
