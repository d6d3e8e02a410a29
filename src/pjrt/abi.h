/* The part of PJRT's C interface that the plugin uses, as of version 0.114.
 *
 * Every function takes one struct of arguments and gives an error or NULL. Many of those structs
 * differ only in their names, so each layout is declared once. A struct ends with the last field
 * that the plugin touches; the caller's may be longer. */
#ifndef SM_PJRT_ABI_H
#define SM_PJRT_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pjrt/slots.h"

enum { SM_PJRT_MAJOR_VERSION = 0, SM_PJRT_MINOR_VERSION = 114 };

typedef struct sm_pjrt_error sm_pjrt_error;
typedef struct sm_pjrt_client sm_pjrt_client;
typedef struct sm_pjrt_device sm_pjrt_device; /* also serves as its own description */
typedef struct sm_pjrt_memory sm_pjrt_memory;
typedef struct sm_pjrt_buffer sm_pjrt_buffer;
typedef struct sm_pjrt_executable sm_pjrt_executable; /* loaded or not */

typedef enum {
    SM_PJRT_INVALID_ARGUMENT = 3,
    SM_PJRT_RESOURCE_EXHAUSTED = 8,
    SM_PJRT_UNIMPLEMENTED = 12,
    SM_PJRT_INTERNAL = 13
} sm_pjrt_error_code;

/* The table and its extensions */

typedef struct sm_pjrt_extension {
    size_t size;
    int type;
    const struct sm_pjrt_extension *next;
} sm_pjrt_extension;

typedef struct {
    size_t size;
    const sm_pjrt_extension *extensions;
} sm_pjrt_header;

typedef void sm_pjrt_function(void); /* stands for a function of any type */

typedef struct {
    sm_pjrt_header header;
    struct {
        sm_pjrt_header header;
        int major, minor;
    } version;
    sm_pjrt_function *functions[SM_PJRT_SLOT_COUNT];
} sm_pjrt_table;

__attribute__((visibility("default"))) const sm_pjrt_table *GetPjrtApi(void);

/* Calls about one object, and those that give one answer about it */

typedef struct {
    sm_pjrt_header header;
    void *object;
} sm_pjrt_object_args;

#define SM_PJRT_GETTER_ARGS(...) \
    struct {                     \
        sm_pjrt_header header;   \
        void *object;            \
        __VA_ARGS__;             \
    }

typedef SM_PJRT_GETTER_ARGS(bool answer) sm_pjrt_bool_args;
typedef SM_PJRT_GETTER_ARGS(int answer) sm_pjrt_int_args;
typedef SM_PJRT_GETTER_ARGS(size_t answer) sm_pjrt_size_args;
typedef SM_PJRT_GETTER_ARGS(void *answer) sm_pjrt_pointer_args;
/* A text is a list of characters. */
typedef SM_PJRT_GETTER_ARGS(const void *items; size_t count) sm_pjrt_list_args;
typedef SM_PJRT_GETTER_ARGS(size_t count; const void *items) sm_pjrt_count_first_args;
/* The caller ends its use of the items with `release(owner)`. */
typedef SM_PJRT_GETTER_ARGS(const void *items; size_t count; void *owner;
                            void (*release)(void *owner)) sm_pjrt_owned_list_args;
/* Several lists: texts by their addresses, or dimensions end to end. */
typedef SM_PJRT_GETTER_ARGS(size_t count; const void *items;
                            const size_t *sizes) sm_pjrt_lists_args;

typedef enum {
    SM_PJRT_STRING,
    SM_PJRT_INT64,
    SM_PJRT_INT64_LIST,
    SM_PJRT_FLOAT,
    SM_PJRT_BOOL
} sm_pjrt_value_type;

typedef struct {
    sm_pjrt_header header;
    const char *name;
    size_t name_size;
    sm_pjrt_value_type type;
    union {
        const char *string;
        int64_t integer;
        const int64_t *integers;
        float real;
    };
    size_t count;
} sm_pjrt_named_value;

typedef struct {
    sm_pjrt_header header;
    const sm_pjrt_named_value *attributes;
    size_t count;
} sm_pjrt_plugin_attributes_args;

typedef struct {
    sm_pjrt_header header;
    void *event;
    void (*callback)(sm_pjrt_error *error, void *context);
    void *context;
} sm_pjrt_on_ready_args;

/* Clients */

typedef struct {
    sm_pjrt_header header;
    const sm_pjrt_named_value *options;
    size_t option_count;
    void *key_value_callbacks[4];
    sm_pjrt_client *client;
} sm_pjrt_create_client_args;

typedef struct {
    sm_pjrt_header header;
    sm_pjrt_client *client;
    int id;
    sm_pjrt_device *device;
} sm_pjrt_look_up_args;

typedef struct {
    sm_pjrt_header header;
    sm_pjrt_client *client;
    int replicas, partitions;
    size_t count;
    int *ids;
} sm_pjrt_default_assignment_args;

/* Buffers */

enum { SM_PJRT_TOKEN = 23 }; /* the element type that has no sm_type */

typedef struct {
    sm_pjrt_header header;
    struct {
        sm_pjrt_header header;
        const int64_t *minor_to_major;
        size_t rank;
        const int64_t *tile_dims;
        const size_t *tile_ranks;
        size_t tile_count;
    } tiled;
    int has_strides; /* if so, strides stand in place of `tiled` */
} sm_pjrt_layout;

typedef struct {
    sm_pjrt_header header;
    sm_pjrt_client *client;
    const void *data;
    int type;
    const int64_t *dims;
    size_t rank;
    const int64_t *byte_strides;
    size_t stride_count; /* 0 for row-major data */
    int semantics;
    sm_pjrt_device *device;
    sm_pjrt_memory *memory; /* NULL for the device's own */
    const sm_pjrt_layout *layout;
    void *done_event;
    sm_pjrt_buffer *buffer;
} sm_pjrt_from_host_args;

typedef struct {
    sm_pjrt_header header;
    sm_pjrt_buffer *buffer;
    const sm_pjrt_layout *layout; /* NULL for row-major */
    void *data;                   /* NULL asks for the size */
    size_t size;
    void *done_event;
} sm_pjrt_to_host_args;

typedef struct {
    sm_pjrt_header header;
    sm_pjrt_buffer *buffer;
    void *destination; /* a device or a memory */
    sm_pjrt_buffer *copy;
} sm_pjrt_copy_args;

/* Executables */

typedef struct {
    sm_pjrt_header header;
    const char *code;
    size_t code_size;
    const char *format;
    size_t format_size;
} sm_pjrt_program;

typedef struct {
    sm_pjrt_header header;
    sm_pjrt_client *client;
    const sm_pjrt_program *program;
    const char *options; /* a CompileOptionsProto */
    size_t options_size;
    sm_pjrt_executable *executable;
} sm_pjrt_compile_args;

typedef struct {
    sm_pjrt_header header;
    void *send_callbacks, *receive_callbacks;
    size_t send_count, receive_count;
    int launch_id;
    const int64_t *kept_inputs; /* those that must not be donated this time */
    size_t kept_input_count;
} sm_pjrt_execute_options;

typedef struct {
    sm_pjrt_header header;
    sm_pjrt_executable *executable;
    const sm_pjrt_execute_options *options;
    sm_pjrt_buffer *const *const *arguments; /* by local device, then position */
    size_t device_count, argument_count;
    sm_pjrt_buffer **const *results;
    void **done_events; /* by local device; may be NULL */
    sm_pjrt_device *only_device;
} sm_pjrt_execute_args;

typedef struct {
    int64_t code, arguments, outputs, aliases, temporaries;
} sm_pjrt_memory_use;

typedef struct {
    sm_pjrt_header header;
    sm_pjrt_executable *executable;
    sm_pjrt_memory_use device, host;
    int64_t peak, total;
} sm_pjrt_memory_stats_args;

/* Extensions */

enum { SM_PJRT_LAYOUTS_EXTENSION = 4, SM_PJRT_SHARDINGS_EXTENSION = 19 };

typedef struct {
    sm_pjrt_header header;
    void *owner; /* a client or a topology */
    int type;
    const int64_t *dims;
    size_t rank;
    void *layout;
} sm_pjrt_default_layout_args;

typedef struct {
    sm_pjrt_extension base;
    sm_pjrt_error *(*destroy)(void *args);
    sm_pjrt_error *(*serialize)(sm_pjrt_owned_list_args *args);
    sm_pjrt_error *(*client_default)(sm_pjrt_default_layout_args *args);
    sm_pjrt_error *(*of_buffer)(sm_pjrt_pointer_args *args);
    sm_pjrt_error *(*topology_default)(sm_pjrt_default_layout_args *args);
    sm_pjrt_error *(*of_outputs)(sm_pjrt_count_first_args *args);
    sm_pjrt_error *(*of_parameters)(sm_pjrt_count_first_args *args);
} sm_pjrt_layouts_extension;

typedef struct {
    sm_pjrt_extension base;
    sm_pjrt_error *(*of_parameters)(sm_pjrt_lists_args *args); /* each a serialized OpSharding */
    sm_pjrt_error *(*of_outputs)(sm_pjrt_lists_args *args);
} sm_pjrt_shardings_extension;

#endif
