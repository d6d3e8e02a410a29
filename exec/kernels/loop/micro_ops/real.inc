/* Micro-ops on one real type. Takes NAME, REAL, its LANES, the SIGNED and UNSIGNED integers of its
 * width, and the names of functions in LIBM, SLEEF and X86_REAL, and undefines them. */

#define VECTOR NAME(vector)
#define MASK NAME(mask)
#define IS_F32 (sizeof(REAL) == sizeof(float))

typedef SIGNED MASK __attribute__((vector_size(VECTOR_BYTES)));

#include "exec/kernels/shuffles.inc"

#include "exec/kernels/loop/micro_ops/real_folds.inc"

/* Maximum and minimum both propagate NaN, and put -0 below +0. */
ALWAYS_INLINE REAL NAME(maximum)(REAL x, REAL y)
{
    REAL larger = NAME(from_bits)(NAME(bits)(x > y ? x : y) & NAME(bits)(y > x ? y : x));
    return isunordered(x, y) ? x + y : larger;
}

ALWAYS_INLINE REAL NAME(minimum)(REAL x, REAL y)
{
    return NAME(from_bits)(NAME(bits)(x < y ? x : y) | NAME(bits)(y < x ? y : x));
}

ALWAYS_INLINE REAL NAME(round_away)(REAL x)
{
    REAL whole = LIBM(trunc)(x);
    return LIBM(copysign)(LIBM(fabs)(whole) + (LIBM(fabs)(x - whole) >= 0.5F ? 1.0F : 0.0F), x);
}

/* Gives fmod's result, which is exact, far sooner. A quotient that is small enough to have a
 * fraction is at most one too large. */
ALWAYS_INLINE REAL NAME(remainder)(REAL x, REAL y)
{
    const REAL size = LIBM(fabs)(x), period = LIBM(fabs)(y), quotient = LIBM(trunc)(size / period);
    if (!(quotient < (IS_F32 ? 0x1p23 : 0x1p52) && period < INFINITY))
        return LIBM(fmod)(x, y);
    const REAL rest = LIBM(fma)(-quotient, period, size);
    return LIBM(copysign)(rest < 0 ? rest + period : rest, x);
}

/* Conversions */

/* An inexact result has its last bit set, so that rounding it again is like rounding once. */
ALWAYS_INLINE uint32_t NAME(round_to_odd)(REAL x)
{
    float nearest = (float)x;
    uint32_t toward_zero = bits_f32(nearest) - (fabsf(nearest) > LIBM(fabs)(x));
    return toward_zero | (nearest != x);
}

/* x if it lies between the limits, and else 0. Masks, unlike branches, become vector code. */
ALWAYS_INLINE REAL NAME(if_between)(REAL x, REAL low, REAL high)
{
    return NAME(from_bits)(NAME(bits)(x) & -(UNSIGNED)((x > low) & (x < high)));
}

/* Converts with saturation to a signed integer of at most 32 bits, or an unsigned one of fewer. */
ALWAYS_INLINE int32_t NAME(saturate)(REAL x, int32_t low, int32_t high)
{
    return (int32_t)NAME(if_between)(x, (REAL)low, (REAL)high) | (low & -(x <= (REAL)low)) |
           (high & -(x >= (REAL)high));
}

/* This function is not inlined: deep among branches, its loops would count as too rare to
 * vectorise. */
static __attribute__((noinline)) void
NAME(convert_to_integer)(const sm_micro_op *micro_op, const sm_loop_block *block, sm_type to)
{
    if (to == SM_U32) {
        EACH_X(uint32_t, REAL,
               (uint32_t)NAME(if_between)(x, 0, 0x1p32F) | -(uint32_t)(x >= 0x1p32F));
    } else if (to == SM_U64) {
        EACH_X(uint64_t, REAL, x >= 0x1p64F ? UINT64_MAX : x > 0 ? (uint64_t)x : 0);
    } else if (to == SM_S64) {
        EACH_X(int64_t, REAL,
               LIBM(fabs)(x) < 0x1p63F ? (int64_t)x
               : x > 0                 ? INT64_MAX
               : x < 0                 ? INT64_MIN
                                       : 0);
    } else {
        const bool is_signed = sm_type_kind(to) == SM_KIND_SIGNED;
        const int32_t high = (int32_t)((1U << (sm_type_bits(to) - is_signed)) - 1);
        const int32_t low = is_signed ? -high - 1 : 0;
        EACH_X(int32_t, REAL, NAME(saturate)(x, low, high));
    }
}

static void NAME(convert)(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    sm_type to = (sm_type)micro_op->detail;
    if (to == SM_PRED)
        EACH_X(uint32_t, REAL, x != 0);
    else if (to == SM_F32)
        EACH_X(float, REAL, x);
    else if (to == SM_F64)
        EACH_X(double, REAL, x);
    else if (sm_type_kind(to) == SM_KIND_REAL)
        EACH_X(uint32_t, REAL, NAME(round_to_odd)(x));
    else if (sm_type_kind(to) == SM_KIND_COMPLEX)
        EACH_X(_Complex REAL, REAL, x);
    else
        NAME(convert_to_integer)(micro_op, block, to);
}

/* Functions from libraries */

#ifdef SLEEF_F32

/* A last, partial vector is filled up with ones. */
ALWAYS_INLINE VECTOR NAME(load)(const REAL *from, int64_t count)
{
    VECTOR x = (VECTOR){0} + 1;
    if (count >= LANES)
        memcpy(&x, from, sizeof x);
    else
        memcpy(&x, from, (size_t)count * sizeof *from);
    return x;
}

ALWAYS_INLINE void NAME(store)(REAL *to, VECTOR x, int64_t count)
{
    if (count >= LANES)
        memcpy(to, &x, sizeof x);
    else
        memcpy(to, &x, (size_t)count * sizeof *to);
}

/* SLEEF's vector type. On ARM64 it converts to and from a VECTOR, but is a type of its own. */
typedef __typeof__(SLEEF(exp)((VECTOR){0})) NAME(native);

/* SLEEF overflows early in some functions, so `scalar` takes the arguments beyond `limit`. */
static void NAME(map_unary)(const sm_micro_op *micro_op, const sm_loop_block *block,
                            NAME(native) (*vector)(NAME(native)), REAL (*scalar)(REAL), REAL limit)
{
    const REAL *from = INPUT(0);
    REAL *to = OUTPUT;
    for (int64_t i = 0; i < block->count; i += LANES) {
        VECTOR x = NAME(load)(from + i, block->count - i), y = vector(x);
        for (int lane = 0; limit < INFINITY && lane < LANES; lane++)
            if (LIBM(fabs)(x[lane]) > limit)
                y[lane] = scalar(x[lane]);
        NAME(store)(to + i, y, block->count - i);
    }
}

static void NAME(map_binary)(const sm_micro_op *micro_op, const sm_loop_block *block,
                             NAME(native) (*vector)(NAME(native), NAME(native)))
{
    const REAL *x = INPUT(0), *y = INPUT(1);
    REAL *to = OUTPUT;
    for (int64_t i = 0; i < block->count; i += LANES) {
        int64_t left = block->count - i;
        NAME(store)(to + i, vector(NAME(load)(x + i, left), NAME(load)(y + i, left)), left);
    }
}

#define UNARY(name, limit) NAME(map_unary)(micro_op, block, SLEEF(name), LIBM(name), limit)
#define BINARY(name) NAME(map_binary)(micro_op, block, SLEEF(name))
#else
#define UNARY(name, limit) EACH_X(REAL, REAL, LIBM(name)(x))
#define BINARY(name) EACH_XY(REAL, REAL, LIBM(name)(x, y))
#endif

static void NAME(run_library)(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    switch (micro_op->code) {
    case SM_OP_ACOS:
        UNARY(acos, INFINITY);
        break;
    case SM_OP_ACOSH:
        UNARY(acosh, 1e18F);
        break;
    case SM_OP_ASIN:
        UNARY(asin, INFINITY);
        break;
    case SM_OP_ASINH:
        UNARY(asinh, 1e18F);
        break;
    case SM_OP_ATANH:
        UNARY(atanh, INFINITY);
        break;
    case SM_OP_CBRT:
        UNARY(cbrt, INFINITY);
        break;
    case SM_OP_COS:
        UNARY(cos, INFINITY);
        break;
    case SM_OP_COSH:
        UNARY(cosh, 88);
        break;
    case SM_OP_ERF:
        UNARY(erf, INFINITY);
        break;
    case SM_OP_EXP:
        UNARY(exp, INFINITY);
        break;
    case SM_OP_EXP2:
        UNARY(exp2, INFINITY);
        break;
    case SM_OP_EXPM1:
        UNARY(expm1, INFINITY);
        break;
    case SM_OP_LOG:
        UNARY(log, INFINITY);
        break;
    case SM_OP_LOG1P:
        UNARY(log1p, 1e37F);
        break;
    case SM_OP_LOG2:
        UNARY(log2, INFINITY);
        break;
    case SM_OP_DIGAMMA:
    case SM_OP_LGAMMA:
        sm_run_gamma_micro_op(micro_op, block);
        break;
    case SM_OP_SIN:
        UNARY(sin, INFINITY);
        break;
    case SM_OP_SINH:
        UNARY(sinh, 88);
        break;
    case SM_OP_TAN:
        UNARY(tan, INFINITY);
        break;
    case SM_OP_ATAN2:
        BINARY(atan2);
        break;
    case SM_OP_POWER:
        BINARY(pow);
        break;
    default:
        assert(micro_op->code == SM_OP_REMAINDER);
        EACH_XY(REAL, REAL, NAME(remainder)(x, y));
    }
}

/* Arithmetic */

static void NAME(run_unary)(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    switch (micro_op->code) {
    case SM_OP_ABS:
        EACH_X(REAL, REAL, LIBM(fabs)(x));
        break;
    case SM_OP_NEGATE:
        EACH_X(REAL, REAL, -x);
        break;
    case SM_OP_SIGN:
        EACH_X(REAL, REAL, LIBM(fabs)(x) > 0 ? LIBM(copysign)(1, x) : x);
        break;
    case SM_OP_SQRT:
        EACH_X(REAL, REAL, LIBM(sqrt)(x));
        break;
    case SM_OP_RSQRT:
        EACH_X(REAL, REAL, 1 / LIBM(sqrt)(x));
        break;
    case SM_OP_FLOOR:
        EACH_X(REAL, REAL, LIBM(floor)(x));
        break;
    case SM_OP_CEIL:
        EACH_X(REAL, REAL, LIBM(ceil)(x));
        break;
    case SM_OP_ROUND_EVEN:
        EACH_X(REAL, REAL, LIBM(rint)(x));
        break;
    case SM_OP_ROUND_AWAY:
        EACH_X(REAL, REAL, NAME(round_away)(x));
        break;
    case SM_OP_IS_FINITE:
        EACH_X(uint32_t, REAL, LIBM(fabs)(x) < INFINITY);
        break;
    case SM_OP_CONVERT:
        NAME(convert)(micro_op, block);
        break;
    default:
        if (!NAME(own_maths)(micro_op->code, OUTPUT, INPUT(0), block->count))
            NAME(run_library)(micro_op, block);
    }
}

static void NAME(run_real)(const sm_micro_op *micro_op, const sm_loop_block *block)
{
    switch (micro_op->code) {
    case SM_OP_ADD:
        EACH_XY(REAL, REAL, x + y);
        break;
    case SM_OP_SUBTRACT:
        EACH_XY(REAL, REAL, x - y);
        break;
    case SM_OP_MULTIPLY:
        EACH_XY(REAL, REAL, x * y);
        break;
    case SM_OP_DIVIDE:
        EACH_XY(REAL, REAL, x / y);
        break;
    case SM_OP_MAXIMUM:
        EACH_XY(REAL, REAL, NAME(maximum)(x, y));
        break;
    case SM_OP_MINIMUM:
        EACH_XY(REAL, REAL, NAME(minimum)(x, y));
        break;
    case SM_MICRO_EQ:
        EACH_XY(uint32_t, REAL, x == y);
        break;
    case SM_MICRO_NE:
        EACH_XY(uint32_t, REAL, x != y);
        break;
    case SM_MICRO_LT:
        EACH_XY(uint32_t, REAL, x < y);
        break;
    case SM_MICRO_LE:
        EACH_XY(uint32_t, REAL, x <= y);
        break;
    case SM_OP_SELECT:
        EACH_CHOICE(REAL);
        break;
    case SM_OP_FMA:
        EACH_XYZ(REAL, LIBM(fma)(x, y, z));
        break;
    case SM_OP_COMPLEX:
        EACH_XY(_Complex REAL, REAL, __builtin_complex(x, y));
        break;
    case SM_MICRO_FOLD_ALL:
    case SM_MICRO_FOLD_ROWS:
        NAME(fold)(micro_op, block);
        break;
    default:
        NAME(run_unary)(micro_op, block);
    }
}

#undef MASK
#undef X86_REAL
#undef UNARY
#undef BINARY
#undef VECTOR
#undef LANES
#undef IS_F32
#undef NAME
#undef REAL
#undef SIGNED
#undef UNSIGNED
#undef LIBM
#undef SLEEF
