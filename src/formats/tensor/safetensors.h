/* The .safetensors format: a length, a JSON header of that length, and the tensors' bytes. A
 * checkpoint is such a file with a step and checksums in its metadata, as docs/jobs.md lays
 * down. */
#ifndef SM_FORMATS_TENSOR_SAFETENSORS_H
#define SM_FORMATS_TENSOR_SAFETENSORS_H

#include "formats/tensor/tensor.h"
#include "formats/tensor/writer.h"

enum {
    SM_SAFETENSORS_PREFIX = 8,             /* bytes of the length */
    SM_SAFETENSORS_MAX_HEADER = 100000000, /* as in Hugging Face's reader */
    SM_CRC_DIGITS = 8
};

/* Keys of the metadata. */
#define SM_KEY_METADATA "__metadata__"
#define SM_KEY_VERSION "shardmill.checkpoint"
#define SM_KEY_HEADER_CRC "header_crc32"
#define SM_KEY_STEP "step"
#define SM_KEY_CRC_OF "crc32:"
#define SM_KEY_RESULTS "shardmill.positions"
#define SM_KEY_WRITTEN "shardmill.results"
#define SM_KEY_PROGRAM "program"
#define SM_KEY_DATA "data"
#define SM_KEY_INFINITIES "infinities"
#define SM_KEY_SEARCH "search"
#define SM_KEY_FINISHED "finished"

#define SM_CHECKPOINT_VERSION "1"

/* The start of a checkpoint's header. The digits that follow it are the CRC of the rest. */
#define SM_CHECKPOINT_OPENING                                                   \
    "{\"" SM_KEY_METADATA "\":{\"" SM_KEY_VERSION "\":\"" SM_CHECKPOINT_VERSION \
    "\",\"" SM_KEY_HEADER_CRC "\":\""

/* What shardmill keeps in the metadata. */
typedef struct sm_safetensors_metadata {
    int64_t step;        /* the steps completed before a checkpoint; 0 for any other file */
    uint32_t header_crc; /* of a checkpoint that has been read; it covers the CRCs of the tensors */
    bool marks_results;  /* arr_K are results, which are never to be taken for inputs */
    bool holds_results;  /* the file holds the results of a run, with or without carries */
    /* The metadata under the keys of these names. Each is NULL if it is absent. The results of a
     * run without carries have the first, and a checkpoint may have all. */
    const char *program, *data, *infinities, *finished, *search;
} sm_safetensors_metadata;

/* Whether a file is in this format, going by its first SM_SAFETENSORS_PREFIX + 1 bytes. */
bool sm_is_safetensors(const char *start);

/* Opens the file, and appends its tensors. */
sm_status sm_safetensors_open(sm_arena *arena, const char *path, sm_tensors *list,
                              sm_safetensors_metadata *notes, sm_error *err);

/* The format's name for a type, or NULL. */
const char *sm_safetensors_dtype(sm_type type);

/* The first function says whether a tensor or file can have the name. The second gives such a name
 * as a JSON string. */
bool sm_safetensors_takes_name(const char *name);
const char *sm_safetensors_quote(sm_arena *arena, const char *name);

/* A writer for members with distinct names. A type that the format lacks is written under its name
 * in HLO. */
sm_tensor_writer sm_safetensors_writer(sm_arena *arena, const sm_output_tensor *members, int count,
                                       sm_safetensors_metadata notes);

/* An index, such as model.safetensors.index.json, says which file beside it holds each tensor. */

sm_status sm_safetensors_open_index(sm_arena *arena, const char *path, sm_tensors *list,
                                    sm_error *err);

/* The JSON text of an index. `files` names the file of each member. */
sm_bytes sm_safetensors_index_text(sm_arena *arena, const sm_output_tensor *members,
                                   const char *const *files, int count);

#endif
