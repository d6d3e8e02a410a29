/* Single elements of any type, and the encodings of the floats narrower than f32. */
#include "base/scalar.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"

enum { NO_CODE = -1 };

/* The encoding of a float type. Codes above `largest` are not finite. `overflow` is the code for
 * any magnitude that rounds past `largest`. */
typedef struct {
    int mantissa_bits, bias;
    int sign; /* the sign bit's mask; 0 if the format has no negative numbers */
    int largest, overflow, infinity, nan;
    bool no_zero; /* the lowest exponent is a normal one */
} small_float;

/* A format whose NaN is the sign bit alone has no -0. */
static const small_float small_floats[SM_TYPE_COUNT] = {
    [SM_F4E2M1FN] = {1, 1, 0x8, 0x7, 0x7, NO_CODE, NO_CODE, false},
    [SM_F8E3M4] = {4, 3, 0x80, 0x6f, 0x70, 0x70, 0x78, false},
    [SM_F8E4M3] = {3, 7, 0x80, 0x77, 0x78, 0x78, 0x7c, false},
    [SM_F8E4M3FN] = {3, 7, 0x80, 0x7e, 0x7f, NO_CODE, 0x7f, false},
    [SM_F8E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0x80, NO_CODE, 0x80, false},
    [SM_F8E4M3B11FNUZ] = {3, 11, 0x80, 0x7f, 0x80, NO_CODE, 0x80, false},
    [SM_F8E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7c, 0x7e, false},
    [SM_F8E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0x80, NO_CODE, 0x80, false},
    [SM_F8E8M0FNU] = {0, 127, 0, 0xfe, 0xff, NO_CODE, 0xff, true},
    [SM_F16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7c00, 0x7e00, false},
    [SM_BF16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7f80, 0x7fc0, false},
};

static double decode(const small_float *format, int code)
{
    double sign = code & format->sign ? -1 : 1;
    int magnitude = code & ~format->sign;
    if (magnitude == format->infinity)
        return sign * INFINITY;
    if (magnitude > format->largest || code == format->nan)
        return copysign(NAN, sign);
    int one = 1 << format->mantissa_bits;
    int exponent = magnitude / one, mantissa = magnitude % one;
    if (exponent > 0 || format->no_zero)
        mantissa += one;
    else
        exponent = 1;
    return sign * ldexp(mantissa, exponent - format->bias - format->mantissa_bits);
}

/* A mantissa that rounds up to the next power of two carries into the exponent by itself. */
static int encode_magnitude(const small_float *format, double magnitude)
{
    if (isinf(magnitude))
        return format->overflow;
    if (magnitude == 0)
        return 0;
    int lowest = (format->no_zero ? 0 : 1) - format->bias;
    int exponent = (int)sm_max(ilogb(magnitude), lowest);
    int mantissa = (int)rint(ldexp(magnitude, format->mantissa_bits - exponent));
    int code = (exponent + format->bias - 1) * (1 << format->mantissa_bits) + mantissa;
    return code > format->largest ? format->overflow : (int)sm_max(code, 0);
}

static int encode(const small_float *format, double value)
{
    int sign = signbit(value) ? format->sign : 0;
    if (isnan(value))
        return format->nan == NO_CODE ? format->sign : format->nan | sign;
    if (format->no_zero && value <= 0)
        return format->nan;
    int code = encode_magnitude(format, fabs(value));
    return code == 0 && format->nan == format->sign ? 0 : code | sign;
}

/* Both supported architectures are little-endian, so an element is the start of a wider word. */
static uint64_t load_bits(sm_type type, const void *element)
{
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)sm_type_size(type));
    return bits;
}

static void store_bits(sm_type type, void *element, uint64_t bits)
{
    memcpy(element, &bits, (size_t)sm_type_size(type));
}

/* The low bits of `bits` that the integer type holds, sign-extended or zero-extended to 64. */
static uint64_t wrap(sm_type type, uint64_t bits)
{
    int spare = 64 - sm_type_bits(type);
    if (sm_type_kind(type) == SM_KIND_SIGNED)
        return (uint64_t)((int64_t)(bits << spare) >> spare);
    return bits << spare >> spare;
}

static uint64_t saturate(sm_type type, double value)
{
    bool is_signed = sm_type_kind(type) == SM_KIND_SIGNED;
    int value_bits = sm_type_bits(type) - is_signed;
    uint64_t highest = UINT64_MAX >> (64 - value_bits);
    double limit = ldexp(1, value_bits);
    if (isnan(value))
        return 0;
    if (value >= limit)
        return highest;
    if (value <= (is_signed ? -limit : 0))
        return is_signed ? ~highest : 0;
    return is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
}

/* Converts an integer to a double, and sets the last bit if that is inexact. Rounding the result
 * again to a narrower float then gives what rounding the integer itself would. */
static double round_to_odd(int64_t value)
{
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    const uint64_t dropped = 0x7ff;
    if (magnitude >> 53 && magnitude & dropped)
        magnitude = (magnitude & ~dropped) | (dropped + 1);
    return value < 0 ? -(double)magnitude : (double)magnitude;
}

double sm_scalar_real(sm_type type, const void *element)
{
    type = sm_type_component(type);
    uint64_t bits = load_bits(type, element);
    if (sm_type_kind(type) == SM_KIND_SIGNED)
        return (double)(int64_t)wrap(type, bits);
    if (sm_type_kind(type) != SM_KIND_REAL)
        return (double)bits;
    if (type == SM_F32) {
        float value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    if (type == SM_F64) {
        double value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    return decode(&small_floats[type], (int)wrap(type, bits));
}

int64_t sm_scalar_index(sm_type type, const void *element)
{
    uint64_t bits = wrap(type, load_bits(type, element));
    return type == SM_U64 && bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
}

void sm_scalar_set_real(sm_type type, void *element, double value)
{
    if (sm_type_kind(type) == SM_KIND_COMPLEX) {
        memset(element, 0, (size_t)sm_type_size(type));
        type = sm_type_component(type);
    }
    if (type == SM_F64)
        memcpy(element, &value, sizeof value);
    else if (type == SM_F32)
        memcpy(element, &(float){(float)value}, sizeof(float));
    else if (type == SM_PRED)
        store_bits(type, element, value != 0);
    else if (sm_type_is_integer(type))
        store_bits(type, element, saturate(type, value));
    else
        store_bits(type, element, (uint64_t)encode(&small_floats[type], value));
}

void sm_scalar_set_integer(sm_type type, void *element, int64_t value)
{
    if (sm_type_is_integer(type))
        store_bits(type, element, wrap(type, (uint64_t)value));
    else if (sm_type_component(type) == SM_F64)
        sm_scalar_set_real(type, element, (double)value);
    else
        sm_scalar_set_real(type, element, round_to_odd(value));
}

/* The greatest or least value of a type. Complex numbers are ordered by real part, then
 * imaginary. */
static void set_extreme(sm_type type, void *element, bool greatest)
{
    const small_float *format = &small_floats[type];
    sm_type part = sm_type_component(type);
    if (type == SM_PRED)
        store_bits(type, element, greatest);
    else if (format->no_zero)
        store_bits(type, element, greatest ? (uint64_t)format->largest : 0);
    else if (format->infinity == NO_CODE)
        store_bits(type, element, (uint64_t)(format->largest | (greatest ? 0 : format->sign)));
    else
        for (int at = 0; at < sm_type_size(type); at += sm_type_size(part))
            sm_scalar_set_real(part, (char *)element + at, greatest ? INFINITY : -INFINITY);
}

void sm_scalar_set_identity(sm_type type, void *element, sm_monoid monoid)
{
    sm_type part = sm_type_component(type);
    switch (monoid) {
    case SM_SUM:
        /* A format without zero has no identity; its least value comes closest. */
        if (small_floats[type].no_zero)
            set_extreme(type, element, false);
        else
            for (int at = 0; at < sm_type_size(type); at += sm_type_size(part))
                sm_scalar_set_real(part, (char *)element + at, -0.0);
        break;
    case SM_PRODUCT:
        sm_scalar_set_integer(type, element, 1);
        break;
    case SM_MAX:
    case SM_MIN:
        set_extreme(type, element, monoid == SM_MIN);
        break;
    case SM_ALL_BITS:
        sm_scalar_set_integer(type, element, -1);
        break;
    default:
        memset(element, 0, (size_t)sm_type_size(type));
    }
}
