/* The op BLOCKWISE, which runs attention and its like without storing the scores.
 *
 * Scores have a row loop, a column loop and any batch loops. The op takes a block of rows at one
 * batch index at a time. It makes the block's scores from products and operands, works on them with
 * fusions that may reduce rows, and then writes or adds the block's share of each result.
 * docs/dev/attention.md describes the method. */
#ifndef SM_PARTITION_BLOCKWISE_BLOCKWISE_H
#define SM_PARTITION_BLOCKWISE_BLOCKWISE_H

#include "partition/blockwise/range.h"
#include "partition/labels.h"
#include "sharding/placement.h"

/* The labels of the loops. Those from `loop_count` on belong to one product each: they are summed
 * to make scores, or kept in a product of scores. */
enum { SM_ROW_LOOP, SM_COLUMN_LOOP, SM_FIRST_BATCH_LOOP };
enum { SM_ROWS_AND_COLUMNS = 1 << SM_ROW_LOOP | 1 << SM_COLUMN_LOOP };

enum { SM_NO_BUFFER = -1, SM_NO_OPERAND = -1 };

typedef enum {
    SM_BLOCK_OPERAND,     /* `inputs` names one of the op's operands */
    SM_BLOCK_PRODUCT,     /* it names two: the one with the rows, and the one with the columns */
    SM_BLOCK_CONSTANT,    /* one element, repeated */
    SM_BLOCK_ELEMENTWISE, /* it names earlier values */
    SM_BLOCK_REDUCTION    /* it names the value whose rows are reduced by `monoid` */
} sm_block_value_kind;

/* A value with an element for each score of a block, or for each row. */
typedef struct {
    sm_block_value_kind kind;
    sm_type type;
    const sm_node *node; /* a product, constant or elementwise op, whose operands do not count */
    int inputs[3], input_count;
    sm_monoid monoid;
    sm_range range; /* of a constant */
    bool per_row;
    bool repeated; /* it is cheap, so each fusion that needs it computes it again */
    int buffer;
} sm_block_value;

typedef struct {
    int element_size;
    bool per_row;
} sm_block_buffer;

typedef SM_LIST(int) sm_block_values;

/* Runs a FUSION over [rows, columns] or [rows]. If `fusion` is NULL, it makes the one product. */
typedef struct {
    const sm_node *fusion;
    sm_block_values operands, results;
} sm_block_step;

/* A result is a value, or a product of that with an operand over the rows or the columns. It is
 * summed over the loops that it lacks, in f32 at least. */
typedef struct {
    int value;
    int operand;        /* or SM_NO_OPERAND */
    const sm_node *dot; /* with an operand */
    bool accumulates;   /* it lacks a batch loop or the row loop */
} sm_block_result;

/* For the time model: a product does `depth` multiplications for each score. */
typedef struct {
    const sm_node *dot;
    int64_t depth;
} sm_block_cost;

typedef struct sm_blockwise {
    int loop_count;
    int64_t longest[SM_MAX_RANK]; /* of each loop, on any device */
    int height;                   /* the rows of a block */
    int grain;                    /* hidden columns are skipped in multiples of this */
    /* The op's operands and then its results. Operands may hold more than the loops cover, except
     * those of products. */
    SM_LIST(sm_labelled) tensors;
    SM_LIST(sm_block_value) values;
    SM_LIST(sm_block_step) steps;
    SM_LIST(sm_block_buffer) buffers;
    SM_LIST(sm_block_result) results;
    SM_LIST(sm_block_cost) products;
    double visible_share; /* of the scores, as far as the program's constants tell */
} sm_blockwise;

/* Replaces the users of scores by BLOCKWISE nodes, in a partitioned graph. The nodes that made the
 * scores are left dead. `side` is sm_plan_options.block_side. */
void sm_form_blockwise(sm_devices *devices, sm_graph *plan, int side);

/* Every BLOCKWISE node makes at least one. Its operands span all the loops exactly. */
const sm_block_value *sm_first_block_product(const sm_blockwise *op);

/* Whether any operand but those of products differs from column to column, as a mask does. */
bool sm_blockwise_reads_columns(const sm_blockwise *op);

/* The product of the longest spans of those dimensions of x that are not loops. */
int64_t sm_block_depth(const sm_labelled *x, int loop_count);

/* The product of the longest spans of the loops from `first` on. */
double sm_blockwise_extent(const sm_blockwise *b, int first);

/* The distance between the rows of a buffer, in elements. */
static inline int64_t sm_block_pitch(int64_t columns)
{
    return sm_round_up(columns, 32) + 16; /* keeps long rows out of each other's cache sets */
}

/* The columns of a result that a block adds at a time. They stay in cache, and the next block can
 * follow close behind. */
static inline int64_t sm_block_part_width(const sm_blockwise *op)
{
    return 8 * (int64_t)op->grain;
}

/* How many threads may work at once, and the scratch that they need beyond their fixed buffers. */
int sm_blockwise_most_threads(const sm_node *node);
double sm_blockwise_scratch_bytes(const sm_node *node);

#endif
