/* The table of ops and their attributes. Semantics are HLO's, except as the comments say. There are
 * no tuples, tokens or calls: readers flatten, drop and inline them. */
#ifndef SM_IR_OPS_H
#define SM_IR_OPS_H

#include <stdbool.h>
#include <stddef.h>

/* Sets of element kinds. */
enum {
    SM_ON_PRED = 1,
    SM_ON_INTEGER = 2,
    SM_ON_REAL = 4,
    SM_ON_COMPLEX = 8,
    SM_ON_BITS = SM_ON_PRED | SM_ON_INTEGER,
    SM_ON_INEXACT = SM_ON_REAL | SM_ON_COMPLEX,
    SM_ON_NUMBER = SM_ON_INTEGER | SM_ON_INEXACT,
    SM_ON_ANY = SM_ON_PRED | SM_ON_NUMBER
};

enum { SM_VARIADIC = -1 };

/* Rows are (enumerator, HLO name, operand count, kinds of the last operand), and then any traits
 * from sm_op_info.
 *
 * Every operand of an elementwise op has the result's dimensions: the builder broadcasts the scalar
 * operands that HLO allows in select and clamp. */
#define SM_ELEMENTWISE_OPS(X)                                                       \
    X(ABS, "abs", 1, NUMBER)                                                        \
    X(ACOS, "acos", 1, INEXACT, .costly = true)                                     \
    X(ACOSH, "acosh", 1, INEXACT, .costly = true)                                   \
    X(ASIN, "asin", 1, INEXACT, .costly = true)                                     \
    X(ASINH, "asinh", 1, INEXACT, .costly = true)                                   \
    X(ATANH, "atanh", 1, INEXACT, .costly = true)                                   \
    X(BITCAST, "bitcast-convert", 1, ANY) /* between types of one width */          \
    X(CBRT, "cbrt", 1, INEXACT, .costly = true)                                     \
    X(CEIL, "ceil", 1, REAL)                                                        \
    X(CLZ, "count-leading-zeros", 1, INTEGER)                                       \
    X(CONVERT, "convert", 1, ANY)                                                   \
    X(COS, "cosine", 1, INEXACT, .costly = true)                                    \
    X(COSH, "cosh", 1, INEXACT, .costly = true)                                     \
    X(DIGAMMA, "digamma", 1, REAL, .costly = true)                                  \
    X(ERF, "erf", 1, REAL, .costly = true)                                          \
    X(EXP, "exponential", 1, INEXACT, .costly = true)                               \
    X(EXP2, "exp2", 1, INEXACT, .costly = true)                                     \
    X(EXPM1, "exponential-minus-one", 1, INEXACT, .costly = true)                   \
    X(FLOOR, "floor", 1, REAL)                                                      \
    X(IMAG, "imag", 1, INEXACT)                                                     \
    X(IS_FINITE, "is-finite", 1, REAL)                                              \
    X(LGAMMA, "lgamma", 1, REAL, .costly = true)                                    \
    X(LOG, "log", 1, INEXACT, .costly = true)                                       \
    X(LOG1P, "log-plus-one", 1, INEXACT, .costly = true)                            \
    X(LOG2, "log2", 1, INEXACT, .costly = true)                                     \
    X(LOGISTIC, "logistic", 1, INEXACT, .costly = true)                             \
    X(NEGATE, "negate", 1, NUMBER)                                                  \
    X(NOT, "not", 1, BITS)                                                          \
    X(POPCOUNT, "popcnt", 1, INTEGER)                                               \
    X(REAL, "real", 1, INEXACT)                                                     \
    X(REDUCE_PRECISION, "reduce-precision", 1, REAL) /* EXPONENT_, MANTISSA_BITS */ \
    X(ROUND_AWAY, "round-nearest-afz", 1, REAL)                                     \
    X(ROUND_EVEN, "round-nearest-even", 1, REAL)                                    \
    X(RSQRT, "rsqrt", 1, INEXACT)                                                   \
    X(SIGN, "sign", 1, NUMBER)                                                      \
    X(SIN, "sine", 1, INEXACT, .costly = true)                                      \
    X(SINH, "sinh", 1, INEXACT, .costly = true)                                     \
    X(SQRT, "sqrt", 1, INEXACT)                                                     \
    X(TAN, "tan", 1, INEXACT, .costly = true)                                       \
    X(TANH, "tanh", 1, INEXACT, .costly = true)                                     \
    X(ADD, "add", 2, ANY)                                                           \
    X(AND, "and", 2, BITS)                                                          \
    X(ATAN2, "atan2", 2, INEXACT, .costly = true)                                   \
    X(COMPARE, "compare", 2, ANY) /* DIRECTION, TOTAL_ORDER */                      \
    X(COMPLEX, "complex", 2, REAL)                                                  \
    X(DIVIDE, "divide", 2, NUMBER)                                                  \
    X(MAXIMUM, "maximum", 2, ANY)                                                   \
    X(MINIMUM, "minimum", 2, ANY)                                                   \
    X(MULHI, "mulhi", 2, INTEGER)                                                   \
    X(MULTIPLY, "multiply", 2, ANY)                                                 \
    X(OR, "or", 2, BITS)                                                            \
    X(POWER, "power", 2, NUMBER, .costly = true)                                    \
    X(REMAINDER, "remainder", 2, NUMBER)                                            \
    X(SHIFT_LEFT, "shift-left", 2, INTEGER)                                         \
    X(SHIFT_RIGHT_ARITHMETIC, "shift-right-arithmetic", 2, INTEGER)                 \
    X(SHIFT_RIGHT_LOGICAL, "shift-right-logical", 2, INTEGER)                       \
    X(SUBTRACT, "subtract", 2, NUMBER)                                              \
    X(XOR, "xor", 2, BITS)                                                          \
    X(CLAMP, "clamp", 3, ANY)                                                       \
    X(FMA, "fma", 3, REAL) /* x * y + z, rounded once */                            \
    X(SELECT, "select", 3, ANY)

/* Each comment gives (operands) ATTRIBUTES [regions]. WINDOW stands for WINDOW_SIZES, STRIDES,
 * PAD_LOW, PAD_HIGH, BASE_DILATIONS and WINDOW_DILATIONS; the builder fills in any but the
 * sizes. */
#define SM_STRUCTURED_OPS(X)                                                                      \
    /* node->literal */                                                                           \
    X(CONSTANT, "constant", 0, ANY)                                                               \
    /* DIMENSION */                                                                               \
    X(IOTA, "iota", 0, ANY)                                                                       \
    /* (x) DIMENSIONS, in any order. An operand dimension of size 1 may grow. */                  \
    X(BROADCAST, "broadcast", 1, ANY, .view = true)                                               \
    X(RESHAPE, "reshape", 1, ANY, .view = true)                                                   \
    /* (x) DIMENSIONS */                                                                          \
    X(TRANSPOSE, "transpose", 1, ANY, .view = true)                                               \
    X(REVERSE, "reverse", 1, ANY, .view = true)                                                   \
    /* (x) STARTS, LIMITS, STRIDES */                                                             \
    X(SLICE, "slice", 1, ANY, .view = true)                                                       \
    /* (x, scalar) PAD_LOW, PAD_HIGH, PAD_INTERIOR */                                             \
    X(PAD, "pad", 2, ANY)                                                                         \
    /* (xs...) DIMENSION */                                                                       \
    X(CONCATENATE, "concatenate", SM_VARIADIC, ANY)                                               \
    /* (x): a bitcast between widths, which adds or removes the last dimension */                 \
    X(REPACK, "repack", 1, ANY)                                                                   \
    /* (x, a scalar start per dimension...) SLICE_SIZES */                                        \
    X(DYNAMIC_SLICE, "dynamic-slice", SM_VARIADIC, ANY)                                           \
    /* (x, update, a scalar start per dimension...) */                                            \
    X(DYNAMIC_UPDATE, "dynamic-update-slice", SM_VARIADIC, ANY)                                   \
    /* (x, indices) WINDOW_DIMS (offset_dims), COLLAPSED_DIMS, INDEX_MAP, INDEX_VECTOR_DIM,       \
     * OPERAND_BATCH, INDICES_BATCH, SLICE_SIZES */                                               \
    X(GATHER, "gather", 2, INTEGER)                                                               \
    /* (xs..., indices, updates...) as gather, less SLICE_SIZES; COLLAPSED_DIMS are               \
     * inserted_window_dims [combiner] */                                                         \
    X(SCATTER, "scatter", SM_VARIADIC, ANY)                                                       \
    /* (lhs, rhs) LHS_BATCH, RHS_BATCH, LHS_CONTRACTING, RHS_CONTRACTING, PRECISION. The three    \
     * element types may differ. */                                                               \
    X(DOT, "dot", 2, ANY, .product = true, .any_strides = true)                                   \
    /* (lhs, rhs, group sizes) as dot, with LHS_RAGGED and RHS_GROUP */                           \
    X(RAGGED_DOT, "ragged-dot", 3, INTEGER, .product = true)                                      \
    /* (input, kernel) WINDOW and WINDOW_REVERSAL per spatial dimension, FEATURE_GROUPS,          \
     * BATCH_GROUPS, PRECISION. INPUT_DIMS and OUTPUT_DIMS are [batch, feature, spatial...], and  \
     * KERNEL_DIMS is [output feature, input feature, spatial...]. */                             \
    X(CONVOLUTION, "convolution", 2, ANY, .product = true, .any_strides = true)                   \
    /* (xs..., initial values...) DIMENSIONS [reducer] */                                         \
    X(REDUCE, "reduce", SM_VARIADIC, ANY)                                                         \
    /* (xs..., initial values...) WINDOW [reducer] */                                             \
    X(REDUCE_WINDOW, "reduce-window", SM_VARIADIC, ANY, .any_strides = true)                      \
    /* (x, initial value) DIMENSION, REVERSED [reducer]: an inclusive running reduction, which    \
     * the simplifier finds in reduce-window */                                                   \
    X(CUMULATIVE, "cumulative", SM_VARIADIC, ANY)                                                 \
    /* (x, source, initial value) WINDOW [select, scatter] */                                     \
    X(SELECT_AND_SCATTER, "select-and-scatter", 3, ANY, .any_strides = true)                      \
    /* (xs...) DIMENSION [comparator]. Always stable. */                                          \
    X(SORT, "sort", SM_VARIADIC, ANY)                                                             \
    /* (x) K, LARGEST; gives values and s32 indices. Always stable. */                            \
    X(TOP_K, "topk", SM_VARIADIC, ANY)                                                            \
    /* (x) FFT_TYPE, FFT_LENGTHS */                                                               \
    X(FFT, "fft", 1, INEXACT)                                                                     \
    /* (a) LOWER */                                                                               \
    X(CHOLESKY, "cholesky", 1, INEXACT)                                                           \
    /* (a, b) LEFT_SIDE, LOWER, UNIT_DIAGONAL, TRANSPOSE_A */                                     \
    X(TRIANGULAR_SOLVE, "triangular-solve", 2, INEXACT)                                           \
    /* (state) RNG_ALGORITHM; gives the next state and the bits */                                \
    X(RNG_BITS, "rng-bit-generator", 1, INTEGER)                                                  \
    /* (xs...) node->target, node->config, BATCH_RANK: that many leading dimensions of every      \
     * operand and result are independent */                                                      \
    X(CUSTOM_CALL, "custom-call", SM_VARIADIC, ANY)                                               \
    /* (state...) TRIP_COUNT if known [condition, body]. Both regions take the state. The planner \
     * may add the attributes in partition/scans/scans.h. */                                      \
    X(WHILE, "while", SM_VARIADIC, ANY)                                                           \
    /* (s32 index) [branches, which take no parameters]. Out of range picks the last. */          \
    X(CONDITIONAL, "conditional", 1, INTEGER)                                                     \
    /* (xs...) gives xs; nothing is merged or moved across it */                                  \
    X(BARRIER, "opt-barrier", SM_VARIADIC, ANY, .view = true)                                     \
    /* (x) TO_HOST: a copy of x in host memory or, without it, in device memory */                \
    X(RELOCATE, "relocate", 1, ANY)                                                               \
    /* (x) gives x; it exists to carry an annotation on its result */                             \
    X(CONSTRAIN, "sharding", 1, ANY)                                                              \
    /* (x) node->boundary: into and out of a manual region. A dimension whose size changes k-fold \
     * is cut by the k major parts of its tiling. */                                              \
    X(TO_LOCAL, "to-local", 1, ANY)                                                               \
    X(TO_GLOBAL, "to-global", 1, ANY)                                                             \
    X(PARTITION_ID, "partition-id", 0, ANY)                                                       \
    X(REPLICA_ID, "replica-id", 0, ANY)

/* The program's own collectives. Most take one operand. GROUPS holds the groups end to end, each
 * GROUP_SIZE long, and is empty for one group of all; GROUP_MODE says what its ids count. */
#define SM_COLLECTIVE_OPS(X)                                              \
    /* [reducer] */                                                       \
    X(ALL_REDUCE, "all-reduce", 1, ANY)                                   \
    /* DIMENSION */                                                       \
    X(ALL_GATHER, "all-gather", 1, ANY)                                   \
    /* DIMENSION [reducer] */                                             \
    X(REDUCE_SCATTER, "reduce-scatter", 1, ANY)                           \
    /* DIMENSION to split, CONCAT_DIMENSION */                            \
    X(ALL_TO_ALL, "all-to-all", 1, ANY)                                   \
    /* (output, input, input offsets, sizes, output offsets) */           \
    X(RAGGED_ALL_TO_ALL, "ragged-all-to-all", 5, INTEGER, .routed = true) \
    /* GROUPS holds (source, target) pairs */                             \
    X(COLLECTIVE_PERMUTE, "collective-permute", 1, ANY)                   \
    X(COLLECTIVE_BROADCAST, "collective-broadcast", 1, ANY)

/* Ops that only host code runs. Most are for sizes that depend on data. `sizes` and `starts` are
 * s64 vectors with a number for each dimension of the result. A SLICE_SIZES of any op may also hold
 * SM_DYNAMIC, for the whole of such a dimension. */
#define SM_HOST_OPS(X)                                                                         \
    /* (x) DIMENSION; gives an s64 */                                                          \
    X(SIZE, "dimension-size", 1, ANY)                                                          \
    /* (vector) gives its distinct elements in the order of their first appearance,            \
     * each element's s64 position among them, and how often each appears */                   \
    X(UNIQUE, "unique", 1, ANY)                                                                \
    /* (x) gives s64[?, rank], the indices of the true elements in row-major order */          \
    X(WHERE, "where", 1, PRED)                                                                 \
    /* (sizes) DIMENSION */                                                                    \
    X(SIZED_IOTA, "sized-iota", 1, INTEGER)                                                    \
    /* (x, sizes) DIMENSIONS */                                                                \
    X(SIZED_BROADCAST, "sized-broadcast", 2, INTEGER)                                          \
    /* (x, sizes) */                                                                           \
    X(SIZED_RESHAPE, "sized-reshape", 2, INTEGER)                                              \
    /* (x, starts, sizes) STRIDES. A slice that reaches outside x is an error. */              \
    X(SIZED_SLICE, "sized-slice", 3, INTEGER)                                                  \
    /* (xs...) shows node->config, with each SM_OPERAND_MARK replaced by the next operand */   \
    X(PRINT, "print", SM_VARIADIC, ANY)                                                        \
    /* (pred scalar, xs...) ends the run unless it is true. The message is made as PRINT's. */ \
    X(CHECK, "check", SM_VARIADIC, ANY)                                                        \
    /* gives a u64 that counts the runs of the program from 0 */                               \
    X(RUN_NUMBER, "run-number", 0, ANY)

#define SM_OPERAND_MARK "\x1a"

/* Ops that only a plan holds. They are described in partition/lower/lower.h,
 * partition/prepare/outside/outside.h, partition/prepare/quantised/quantised.h and
 * exec/kernels/kernel.h. */
#define SM_PLAN_OPS(X)                                                                        \
    X(FUSION, "fusion", SM_VARIADIC, ANY, .any_strides = true)                                \
    X(NEST, "nest", SM_VARIADIC, ANY)                                                         \
    X(BLOCKWISE, "blockwise", SM_VARIADIC, ANY, .product = true)                              \
    X(QUANTISED_DOT, "quantised-dot", SM_VARIADIC, ANY, .product = true, .any_strides = true) \
    X(REDUCE_TILE, "reduce-tile", SM_VARIADIC, ANY)                                           \
    X(MERGE, "merge", SM_VARIADIC, ANY)                                                       \
    X(COPY, "copy", 1, ANY)                                                                   \
    X(CROP, "crop", 1, ANY, .view = true)                                                     \
    X(RELABEL, "relabel", 1, ANY, .view = true)                                               \
    X(EXCHANGE, "exchange", 1, ANY, .exchange = true)                                         \
    X(SETTLE, "settle", 1, ANY, .exchange = true)                                             \
    X(ROUTED_GATHER, "routed-gather", 2, ANY, .routed = true)                                 \
    X(ROUTED_SCATTER, "routed-scatter", 3, ANY, .routed = true)                               \
    X(ROUTED_SLICE, "routed-slice", SM_VARIADIC, ANY, .routed = true)                         \
    X(ROUTED_UPDATE, "routed-update", SM_VARIADIC, ANY, .routed = true)                       \
    X(HOST, "host", SM_VARIADIC, ANY)                                                         \
    X(SEND, "send", 1, ANY)                                                                   \
    X(RECEIVE, "receive", 1, ANY)

#define SM_OPS(X) \
    SM_ELEMENTWISE_OPS(X) SM_STRUCTURED_OPS(X) SM_COLLECTIVE_OPS(X) SM_HOST_OPS(X) SM_PLAN_OPS(X)

#define SM_OP_ENUMERATOR(id, ...) SM_OP_##id,
typedef enum { SM_OPS(SM_OP_ENUMERATOR) SM_OP_COUNT } sm_op;
#undef SM_OP_ENUMERATOR

typedef struct {
    const char *name;
    int operand_count;
    unsigned kinds;
    bool elementwise, collective, plan_only, host_only; /* set by the list that the op is in */

    bool product;     /* a matrix product or convolution, which does much work for each element */
    bool view;        /* its result can be its operand's memory, through other strides */
    bool exchange;    /* it moves a tensor between devices */
    bool routed;      /* it moves elements between devices, along routes that data gives */
    bool any_strides; /* its kernel is as quick when rows have gaps between them */
    bool costly;      /* a function such as exp, which takes many vector instructions */
} sm_op_info;

const sm_op_info *sm_op_describe(sm_op op);
const char *sm_op_name(sm_op op);
bool sm_op_from_name(const char *name, size_t length, sm_op *out);

/* Every attribute is a list of integers. One that is absent reads as empty, or as 0. */
// clang-format off
#define SM_ATTRS(X)                                                                               \
    X(DIMENSION) X(DIMENSIONS) X(CONCAT_DIMENSION) X(STARTS) X(LIMITS) X(STRIDES) X(PAD_LOW)      \
    X(PAD_HIGH) X(PAD_INTERIOR) X(SLICE_SIZES) X(WINDOW_SIZES) X(BASE_DILATIONS)                  \
    X(WINDOW_DILATIONS) X(WINDOW_REVERSAL) X(WINDOW_DIMS) X(COLLAPSED_DIMS) X(INDEX_MAP)          \
    X(INDEX_VECTOR_DIM) X(OPERAND_BATCH) X(INDICES_BATCH) X(LHS_BATCH) X(RHS_BATCH)               \
    X(LHS_CONTRACTING) X(RHS_CONTRACTING) X(LHS_RAGGED) X(RHS_GROUP) X(PRECISION) X(INPUT_DIMS)   \
    X(KERNEL_DIMS) X(OUTPUT_DIMS) X(FEATURE_GROUPS) X(BATCH_GROUPS) X(DIRECTION) X(TOTAL_ORDER)   \
    X(EXPONENT_BITS) X(MANTISSA_BITS) X(REVERSED) X(K) X(LARGEST) X(FFT_TYPE) X(FFT_LENGTHS)      \
    X(LEFT_SIDE) X(LOWER) X(UNIT_DIAGONAL) X(TRANSPOSE_A) X(RNG_ALGORITHM) X(BATCH_RANK)          \
    X(TRIP_COUNT) X(GROUPS) X(GROUP_SIZE) X(GROUP_MODE) X(MONOIDS) X(TO_HOST)                     \
    X(CODES_OPERAND) X(FIELD_DIMS) X(FIELD_SHIFTS) X(CODE_BITS) X(CODE_FLIP) X(CODE_BIAS)         \
    X(CODE_VALUES) X(STEP_OPS) X(STEP_TYPES)                                                      \
    X(MOST_BYTES) X(USUAL_BYTES) X(WRAPS) X(TRIP_BOUND) X(PIPELINE) X(BUSY_SHARE) X(LOOPS)
// clang-format on

#define SM_ATTR_ENUMERATOR(id) SM_ATTR_##id,
typedef enum { SM_ATTRS(SM_ATTR_ENUMERATOR) SM_ATTR_COUNT } sm_attr_key;
#undef SM_ATTR_ENUMERATOR

const char *sm_attr_name(sm_attr_key key);

/* Values of attributes, numbered as in xla_data.proto where it has them. */
typedef enum { SM_EQ, SM_NE, SM_LT, SM_LE, SM_GT, SM_GE } sm_direction;
typedef enum { SM_PRECISION_DEFAULT, SM_PRECISION_HIGH, SM_PRECISION_HIGHEST } sm_precision;
typedef enum { SM_FFT, SM_IFFT, SM_RFFT, SM_IRFFT } sm_fft_type;
typedef enum { SM_NO_TRANSPOSE = 1, SM_TRANSPOSE, SM_ADJOINT } sm_transpose;
typedef enum { SM_RNG_DEFAULT, SM_RNG_THREE_FRY, SM_RNG_PHILOX } sm_rng_algorithm;
typedef enum {
    SM_CROSS_REPLICA,
    SM_CROSS_PARTITION,
    SM_CROSS_REPLICA_AND_PARTITION,
    SM_FLATTENED_IDS
} sm_group_mode;

#endif
