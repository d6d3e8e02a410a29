/* The GEMM driver: batched matrix products over any strides. Dots, the groups of a ragged dot and
 * the pieces of a convolution all come down to these. */
#ifndef SM_EXEC_KERNELS_PRODUCT_GEMM_H
#define SM_EXEC_KERNELS_PRODUCT_GEMM_H

#include "exec/kernels/kernel.h"
#include "exec/kernels/product/unit.h"

enum {
    SM_MAX_BLOCK = 4096, /* indices along any side of a block */
    SM_STRIP_ROWS =
        48 /* at most: whole vectors on every processor, and whole register blocks on most */
};

/* result(b, i, j) = the sum over k of left(b, i, k) * right(b, k, j). */
typedef struct {
    sm_gemm_axes batch, rows, columns, depth;
    int64_t origin[SM_SIDE_COUNT]; /* of index 0, in elements from each view's data */
    /* Unless NULL, k takes only these values. No span is empty. */
    const sm_span *spans;
    int64_t span_count;
} sm_gemm;

/* What the products of one call share. Sizes are in elements of the sum type. */
typedef struct {
    const sm_micro *micro;
    sm_unit unit; /* its `multiply` is NULL if there is none for these types */
    sm_type type[SM_SIDE_COUNT];
    bool has_source; /* for its second operand, whose axes then keep their order */
    sm_isa isa;
    int threads;
    int64_t depth_limit;           /* of a block of register blocks */
    int64_t unit_depth_limit;      /* the same for the unit */
    int64_t pack_limit, sum_limit; /* of a packed block, and of a block of the result */
    /* Each thread's scratch: the same limits, cut down for small products. */
    int64_t pack_capacity, sum_capacity, table_capacity;
} sm_gemm_engine;

/* The micro-kernels that sum in a type, and the unit, if any, that reads one. The unit for s8
 * serves bytes of either sign. */
const sm_micro *sm_micro_of(sm_isa isa, sm_type type);
sm_unit sm_unit_of(sm_isa isa, sm_type type);

/* The type to sum in, for the call's three types. */
sm_type sm_sum_type_of(const sm_call *call);

/* An engine for products that in no respect are larger than `largest`. */
sm_gemm_engine sm_gemm_engine_create(const sm_call *call, const sm_gemm *largest);

/* The scratch of all threads together: a multiple of 64. */
int64_t sm_gemm_scratch_bytes(const sm_gemm_engine *engine);

/* How one product is done. A task makes blocks of the result, each for several batch indices. It
 * goes through the depth in steps, and in each of these through the block's rows in strips. */
typedef struct {
    sm_gemm gemm; /* with its axes in their best order and roles */
    bool swapped; /* its left matrix is the call's second operand */
    sm_gemm_method method;
    bool by_unit; /* which then stands in for SM_BY_REGISTER_BLOCKS */
    int register_rows, register_columns;
    bool pack_left, pack_right;
    bool transpose_sums;       /* the result's adjacent elements run down the rows */
    bool fetch[SM_SIDE_COUNT]; /* which matrices to fetch ahead of their use */
    int64_t batch, rows, columns, depth;
    int batch_block, row_block, column_block, depth_block, strip;
    int64_t blocks, tasks;
} sm_gemm_plan;

/* Chooses a product's method and blocks. This allocates nothing, and is quick enough to call while
 * running. */
void sm_gemm_make_plan(const sm_gemm_engine *engine, const sm_gemm *gemm, sm_gemm_plan *plan);

/* The second half of sm_gemm_make_plan, which sizes the blocks once the method and the axes are
 * set. */
void sm_gemm_size_blocks(const sm_gemm_engine *engine, sm_gemm_plan *plan);

typedef struct {
    sm_type type;
    int64_t size; /* of an element */
    char *data;
} sm_gemm_tensor;

typedef struct sm_gemm_epilogue sm_gemm_epilogue;

/* Writes every element of the product's result: zeros if the depth is empty. `epilogue` may be
 * NULL. */
void sm_gemm_run_plan(const sm_gemm_engine *engine, const sm_gemm_plan *plan, const sm_call *call,
                      void *scratch, const sm_gemm_epilogue *epilogue);

/* Computes the elements of an operand that is not stored, as the driver is about to pack them. The
 * operand's view has SM_SOURCE_TYPE, which the other operand must not have, and its data are not
 * read. `read` fills a dense matrix of the sum type, or of the matrix unit's, with the elements at
 * `origin` plus the offsets of `from`. It may write SM_CODE_PADDING elements behind each row. */
typedef struct {
    void (*read)(void *context, const sm_matrix *to, int64_t origin, const sm_matrix *from,
                 int thread);
    void *context;
} sm_gemm_source;

#define SM_SOURCE_TYPE SM_S8

/* As sm_gemm_run_plan, for a second operand that comes from a source. */
void sm_gemm_run_from(const sm_gemm_engine *engine, const sm_gemm_plan *plan, const sm_call *call,
                      void *scratch, const sm_gemm_source *source);

/* Calls sm_gemm_make_plan and then sm_gemm_run_plan. */
void sm_gemm_run(const sm_gemm_engine *engine, const sm_gemm *gemm, const sm_call *call,
                 void *scratch);

/* The size of the fewest equal blocks within `limit`: a multiple of `unit` if there are several. */
int sm_gemm_even_block(int64_t size, int64_t limit, int64_t unit);

/* Whether the micro-kernels read this type as it is. */
static inline bool sm_micro_reads(const sm_micro *micro, sm_type type)
{
    return type == micro->type || (type == SM_BF16 && micro->type == SM_F32);
}

/* The distance between packed rows of `count` elements. It is whole vectors on any processor, and
 * the extra one keeps rows whose length is a power of two out of each other's cache sets. */
static inline int sm_gemm_pitch(int64_t count)
{
    return (int)sm_round_up(count, 16) + 16;
}

#endif
