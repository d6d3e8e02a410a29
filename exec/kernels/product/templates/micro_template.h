/* The micro-kernels of micro.h, written once. The file that includes this one first defines:
 *
 *   MICRO, SUM_TYPE          the name of the sm_micro to define, and its type
 *   element, vector          types that have + and *; a vector is LANES elements
 *   REGISTER_ROWS, REGISTER_VECTORS  the register block: 2, 4, 6 or 8 rows of 1 to 4 vectors
 *   splat(x)                 a vector with x in every lane
 *   multiply_add(a, b, c)    a * b + c in each lane
 *   total(v)                 the sum of the lanes
 *   transpose(v)             transposes an array of LANES vectors in place
 *   SUMS_IN_F32, widen(p)    for f32 only: a vector from LANES bf16 elements
 *   CODE_KERNELS             for f32 only: the sm_code_kernels of the same instructions
 *   widen_f16(p)             a macro, if there is an instruction: the same from f16
 *   HAS_MASKS, load_lanes(p, count), store_lanes(p, v, count)
 *                            if there are instructions for the first lanes of a vector
 *
 * lanes_template.h has the functions in plain C. */
#include <string.h>

#include "exec/kernels/product/templates/fetch.h"
#include "exec/kernels/product/templates/specialised.h"

enum { REGISTER_COLUMNS = REGISTER_VECTORS * LANES };

SPECIALISED vector load(const element *from)
{
    vector value;
    memcpy(&value, from, sizeof value);
    return value;
}

SPECIALISED void store(element *to, vector value)
{
    memcpy(to, &value, sizeof value);
}

SPECIALISED void update(element *sums, vector value, bool add)
{
    if (add)
        value += load(sums);
    store(sums, value);
}

#ifndef HAS_MASKS
/* Loads fewer elements than a vector holds, and fills the other lanes with zeros. */
static vector load_lanes(const element *from, int count)
{
    element lanes[LANES] = {0};
    memcpy(lanes, from, (size_t)count * sizeof(element));
    return load(lanes);
}

static void store_lanes(element *to, vector value, int count)
{
    memcpy(to, &value, (size_t)count * sizeof(element));
}
#endif

SPECIALISED void update_first(element *sums, vector value, int count, bool add)
{
    if (add)
        value += load_lanes(sums, count);
    store_lanes(sums, value, count);
}

/* Updates `count` sums from the lanes that start at `first`. */
static void update_lanes(element *sums, vector value, int first, int count, bool add)
{
    element lanes[LANES];
    store(lanes, value);
    for (int i = 0; i < count; i++)
        sums[i] = add ? sums[i] + lanes[first + i] : lanes[first + i];
}

#ifdef widen_f16
enum { STREAMS_F16 = true };
#else
enum { STREAMS_F16 = false };
#endif

/* Whether a matrix has a narrow type. This is false at compile time for a type that these kernels
 * do not read. */
SPECIALISED bool has_type(const sm_matrix *matrix, sm_type narrow)
{
    return SUM_TYPE == SM_F32 && (narrow == SM_BF16 || STREAMS_F16) && matrix->type == narrow;
}

/* From here on, a `type` is the sum type, or a narrow one that is read as f32. */
SPECIALISED int64_t size_of(sm_type type)
{
    return type == SUM_TYPE ? sizeof(element) : sizeof(uint16_t);
}

SPECIALISED const void *address(sm_type type, const void *data, int64_t offset)
{
    return (const char *)data + offset * size_of(type);
}

SPECIALISED vector read_vector(sm_type type, const void *data, int64_t offset)
{
#ifdef SUMS_IN_F32
    if (type == SM_BF16)
        return widen(address(type, data, offset));
#endif
#ifdef widen_f16
    if (type == SM_F16)
        return widen_f16(address(type, data, offset));
#endif
    return load(address(type, data, offset));
}

/* Reads fewer elements than a vector holds, and fills the other lanes with zeros. */
static vector read_lanes(sm_type type, const void *data, int64_t offset, int count)
{
    if (type == SUM_TYPE)
        return load_lanes(address(type, data, offset), count);
    uint16_t part[sizeof(vector) / sizeof(uint16_t)] = {0};
    memcpy(part, address(type, data, offset), (size_t)(count * size_of(type)));
    return read_vector(type, part, 0);
}

SPECIALISED element read_element(sm_type type, const void *data, int64_t offset)
{
    element value;
#ifdef SUMS_IN_F32
    if (type == SM_F16)
        return read_lanes(type, data, offset, 1)[0];
    if (type == SM_BF16) {
        uint32_t bits = (uint32_t)((const uint16_t *)data)[offset] << 16;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
#endif
    memcpy(&value, address(type, data, offset), sizeof value);
    return value;
}

SPECIALISED element *row_of(const sm_matrix *matrix, int row)
{
    return (element *)matrix->data + matrix->rows.at[row];
}

#include "exec/kernels/product/templates/pack_template.h"
#include "exec/kernels/product/templates/register_template.h"
#include "exec/kernels/product/templates/skinny_template.h"
#include "exec/kernels/product/templates/small_template.h"
#include "exec/kernels/product/templates/store_template.h"

#ifdef SUMS_IN_F32
#include "exec/kernels/product/templates/magnitude_template.h"
#include "exec/kernels/product/templates/winograd_template.h"
#endif

const sm_micro MICRO = {
    .type = SUM_TYPE,
    .lanes = LANES,
    .streams_f16 = STREAMS_F16,
    .register_rows = REGISTER_ROWS,
    .register_columns = REGISTER_COLUMNS,
    .pack = pack,
    .multiply = {[SM_BY_REGISTER_BLOCKS] = multiply_by_register_blocks,
                 [SM_BY_SMALL_BLOCKS] = multiply_by_small_blocks,
                 [SM_BY_ROWS] = multiply_by_rows,
                 [SM_BY_COLUMNS] = multiply_by_columns,
                 [SM_BY_LANES] = multiply_by_lanes},
    .store = store_sums,
#ifdef SUMS_IN_F32
    .codes = &CODE_KERNELS,
    .transform_kernel = transform_kernel,
    .transform_input = transform_input,
    .transform_sums = transform_sums,
    .largest_magnitude = largest_magnitude,
    .total_magnitude = total_magnitude,
    .count_small_weights = count_small_weights,
#endif
};
