/* An example of a plugin: the custom call "row_median" gives the median of each row of a matrix.
 *
 *     cc -shared -fPIC -Isrc/api configs/plugin/median.c -o median.so
 *     build/shardmill run configs/plugin/whole.hlo --plugin median.so */
#include <stdlib.h>
#include <string.h>

#include "shardmill_plugin.h"

static int ascending(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

static const char *row_median(const sm_plugin_call *call)
{
    const sm_plugin_tensor *matrix = call->operands, *medians = call->results;
    if (call->operand_count != 1 || call->result_count != 1 || matrix->rank != 2 ||
        medians->rank != 1 || medians->sizes[0] != matrix->sizes[0] ||
        strcmp(matrix->type, "f32") != 0 || strcmp(medians->type, "f32") != 0)
        return "it takes an f32[m,n] and gives an f32[m]";
    size_t width = (size_t)matrix->sizes[1];
    if (!width)
        return "an empty row has no median";
    float *row = malloc(width * sizeof *row);
    if (!row)
        return "there is no memory to sort a row in";
    for (int64_t i = 0; i < matrix->sizes[0]; i++) {
        memcpy(row, (const float *)matrix->data + i * matrix->sizes[1], width * sizeof *row);
        qsort(row, width, sizeof *row, ascending);
        ((float *)medians->data)[i] = (row[(width - 1) / 2] + row[width / 2]) / 2;
    }
    free(row);
    return NULL;
}

const sm_plugin_op sm_plugin_ops_v1[] = {{"row_median", row_median}, {NULL, NULL}};
