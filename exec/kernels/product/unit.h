/* Matrix units: instructions that multiply several steps of the depth at once, or whose vectors
 * have no fixed size. Both matrices are packed for them, in their own type and padded to whole
 * register blocks, so each instruction set supplies one kernel for one register block and never
 * sees an edge. */
#ifndef SM_EXEC_KERNELS_PRODUCT_UNIT_H
#define SM_EXEC_KERNELS_PRODUCT_UNIT_H

#include "exec/kernels/product/axes.h"
#include "exec/kernels/product/templates/fetch.h"

/* A panel holds a register block's rows of the left matrix, or its columns of the right: its
 * "lines". It has one group of the depth from each line in turn, then the next group from each, and
 * so on. Zeros fill up the last groups. */
typedef struct {
    const char *left, *right; /* panels */
    int64_t bytes;            /* in a line of either: whole groups of both, and not 0 */
    int64_t left_pitch;       /* unless 0, `left` is no panel but rows this many bytes apart */
    char *sums;
    int64_t pitch; /* bytes between rows of sums */
    bool add;
    sm_fetches fetches; /* the kernel pauses for these after each SM_LINE_BYTES of a line */
} sm_unit_block;

typedef struct sm_unit sm_unit;

/* Packs the rows of `from` as lines, in panels that follow one another. Its type is the unit's, or
 * for bytes that of the other sign. */
typedef void sm_unit_packer(const sm_unit *unit, sm_side side, void *panels, const sm_matrix *from);

/* A matrix unit. Its arrays are indexed by side. */
struct sm_unit {
    sm_type type[2]; /* bytes sum in s32 and bf16 in f32; the others in their own type */
    int lines[2];    /* of a register block */
    int group[2];    /* in bytes. The left one is no smaller */
    double gain; /* by which padding may multiply the work before the micro-kernels are faster */
    bool takes_rows; /* that is, a `left_pitch` */
    sm_unit_packer *pack;
    void (*multiply)(sm_unit_block *register_block);
    void (*start)(void), (*stop)(void); /* unless NULL, around a thread's calls of `multiply` */
};

/* Describes a unit. Each maker may be called only on a processor that has its instructions. */
typedef sm_unit sm_unit_maker(void);
sm_unit_maker sm_unit_s8_vnni, sm_unit_bf16_avx512, sm_unit_s8_amx, sm_unit_bf16_amx;
sm_unit_maker sm_unit_s8_neon_dot, sm_unit_s8_neon_mmla, sm_unit_bf16_neon_mmla;
sm_unit_maker sm_unit_f32_sve, sm_unit_f64_sve, sm_unit_s8_sve;
sm_unit_maker sm_unit_s8_sve_mmla, sm_unit_bf16_sve_mmla;
sm_unit_packer sm_unit_pack_avx512, sm_unit_pack_neon;

/* Elements of the depth in a group of the left panel. */
static inline int sm_unit_step(const sm_unit *unit)
{
    return unit->group[SM_LEFT] / (int)sm_type_size(unit->type[SM_LEFT]);
}

static inline int64_t sm_unit_line_bytes(const sm_unit *unit, int64_t depth)
{
    return sm_round_up(depth * sm_type_size(unit->type[SM_LEFT]), unit->group[SM_LEFT]);
}

/* The `left_pitch` with which the unit can read a matrix where it lies, or 0 if it must be
 * packed. */
int64_t sm_unit_left_pitch(const sm_unit *unit, const sm_matrix *left);

/* These two take packed matrices with panels as their data, but the type and the sizes of what was
 * packed. The first call comes once after packing `right`, and leaves something in `scratch` for
 * the second, which is otherwise an sm_multiply. */
void sm_unit_prepare(const sm_unit *unit, sm_type left_type, const sm_matrix *right, void *scratch);
void sm_unit_multiply(const sm_unit *unit, const sm_product_block *block, int64_t left_pitch,
                      void *scratch);

/* The scratch for blocks whose depth and padded width are at most `longest`: a multiple of 64. */
int64_t sm_unit_scratch_bytes(const sm_unit *unit, int64_t longest);

#endif
