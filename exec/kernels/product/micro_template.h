/* The micro-kernels of micro.h, written once. The file that includes this one first defines:
 *
 *   MICRO, SUM_TYPE          the name of the sm_micro to define, and its type
 *   element, vector          types that have + and *; a vector is LANES elements
 *   TILE_ROWS, TILE_VECTORS  the register tile: 2, 4, 6 or 8 rows of 1 to 4 vectors
 *   splat(x)                 a vector with x in every lane
 *   multiply_add(a, b, c)    a * b + c in each lane
 *   total(v)                 the sum of the lanes
 *   transpose(v)             transposes an array of LANES vectors in place
 *   SUMS_IN_F32, widen(p)    for f32 only: a vector from LANES bf16 elements
 *   HAS_MASKS, load_lanes(p, count), store_lanes(p, v, count)
 *                            if there are instructions for the first lanes of a vector
 *
 * lanes_template.h has the functions in plain C. */
#include <string.h>

#include "exec/kernels/product/fetch.h"
#include "exec/kernels/product/specialised.h"

enum { TILE_COLUMNS = TILE_VECTORS * LANES };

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
/* Fewer elements than a vector holds, followed by zeros. */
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

/* A readable matrix is `narrow` if it holds bf16. */
SPECIALISED bool is_narrow(const sm_matrix *matrix)
{
    return matrix->type == SM_BF16 && sizeof(element) == sizeof(float);
}

SPECIALISED const void *address(bool narrow, const void *data, int64_t offset)
{
    return (const char *)data + offset * (int64_t)(narrow ? sizeof(uint16_t) : sizeof(element));
}

SPECIALISED vector read_vector(bool narrow, const void *data, int64_t offset)
{
#ifdef SUMS_IN_F32
    if (narrow)
        return widen(address(narrow, data, offset));
#endif
    return load(address(narrow, data, offset));
}

SPECIALISED element read_element(bool narrow, const void *data, int64_t offset)
{
    element value;
#ifdef SUMS_IN_F32
    if (narrow) {
        uint32_t bits = (uint32_t)((const uint16_t *)data)[offset] << 16;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
#endif
    memcpy(&value, address(narrow, data, offset), sizeof value);
    return value;
}

static vector read_lanes(bool narrow, const void *data, int64_t offset, int count)
{
    if (!narrow)
        return load_lanes(address(false, data, offset), count);
    element lanes[LANES] = {0};
    for (int i = 0; i < count; i++)
        lanes[i] = read_element(narrow, data, offset + i);
    return load(lanes);
}

SPECIALISED element *row_of(const sm_matrix *matrix, int row)
{
    return (element *)matrix->data + matrix->rows.at[row];
}

#include "exec/kernels/product/pack_template.h"
#include "exec/kernels/product/skinny_template.h"
#include "exec/kernels/product/small_template.h"
#include "exec/kernels/product/store_template.h"
#include "exec/kernels/product/tile_template.h"

#ifdef SUMS_IN_F32
#include "exec/kernels/product/winograd_template.h"
#endif

const sm_micro MICRO = {
    .type = SUM_TYPE,
    .lanes = LANES,
    .tile_rows = TILE_ROWS,
    .tile_columns = TILE_COLUMNS,
    .pack = pack,
    .multiply = {[SM_BY_TILES] = multiply_by_tiles,
                 [SM_BY_PATCHES] = multiply_by_patches,
                 [SM_BY_ROWS] = multiply_by_rows,
                 [SM_BY_COLUMNS] = multiply_by_columns,
                 [SM_BY_LANES] = multiply_by_lanes},
    .store = store_sums,
#ifdef SUMS_IN_F32
    .transform_kernel = transform_kernel,
    .transform_input = transform_input,
    .transform_sums = transform_sums,
#endif
};
