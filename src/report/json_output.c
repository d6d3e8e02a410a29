/* What the JSON reports share. */
#include "report/json_output.h"

#include <math.h>
#include <stdlib.h>

json_t *sm_json_string(sm_arena *arena, const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    if (string)
        return string;
    char *plain = sm_format(arena, "%s", text);
    for (char *c = plain; *c; c++)
        if ((unsigned char)*c >= 0x80)
            *c = '?';
    return json_string(plain);
}

json_t *sm_json_append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

sm_status sm_json_print(FILE *stream, json_t *report, sm_error *err)
{
    char *text = json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    json_decref(report);
    if (!text)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    fprintf(stream, "%s\n", text);
    free(text);
    return SM_OK;
}

json_t *sm_json_count(double count)
{
    return count < 0x1p63 ? json_integer((json_int_t)count) : json_real(fmin(count, 1e300));
}

json_t *sm_json_sizes(const sm_shape *shape)
{
    json_t *sizes = json_array();
    for (int d = 0; d < shape->rank; d++)
        sizes = sm_json_append(sizes, shape->dim[d] == SM_DYNAMIC ? json_null()
                                                                  : json_integer(shape->dim[d]));
    return sizes;
}

json_t *sm_json_place(sm_arena *arena, sm_loc at)
{
    if (at.file && at.line)
        return sm_json_string(arena, sm_format(arena, "%s:%d", at.file, at.line));
    return sm_json_string(arena, at.file);
}
