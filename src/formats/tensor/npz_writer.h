/* Writes an .npz file of stored members arr_0, arr_1, ... Where each byte goes follows from the
 * shapes alone, so several processes can write their own tiles into one file. */
#ifndef SM_FORMATS_TENSOR_NPZ_WRITER_H
#define SM_FORMATS_TENSOR_NPZ_WRITER_H

#include "base/arena.h"
#include "formats/tensor/slabs.h"

typedef struct {
    int descriptor; /* for the caller to set; while it is -1, only the CRCs are summed */
    bool in_order;  /* the file cannot seek, and the caller writes from start to end */
    int cause;      /* errno of the first write that failed, after which none is tried */

    /* For each member, what this process wrote of its CRC. Before a header or the directory is
     * written, these must become the XOR over all processes. */
    uint32_t *crc_shares;
    char *buffer; /* SM_SLAB_BYTES, for slabs */

    struct sm_npz_member *members;
    int count;
    int64_t directory_offset;
} sm_npz_writer;

sm_npz_writer sm_npz_writer_create(sm_arena *arena, const sm_shape *shapes, int count);

/* Each element must be written once, as part of a tile or of a slab with no gaps. */
void sm_npz_write_tile(sm_npz_writer *writer, int member, const sm_view *tile);
void sm_npz_write_slab(sm_npz_writer *writer, int member, const sm_slab *slab);

/* A header comes before its member's elements, and the directory ends the file. */
void sm_npz_write_header(sm_npz_writer *writer, int member);
void sm_npz_write_directory(sm_npz_writer *writer);

#endif
