/* What the JSON reports share. */
#include "report/json_output.h"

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

void sm_json_print(sm_arena *arena, FILE *stream, json_t *report)
{
    if (!report)
        sm_alloc(arena, SIZE_MAX, 1); /* does not return */
    json_dumpf(report, stream, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    fputc('\n', stream);
    json_decref(report);
}
