/* JSON files. */
#include "base/json.h"

static void release(void *value)
{
    json_decref(value);
}

sm_status sm_json_parse(sm_arena *arena, const char *file, sm_bytes text, json_t **out,
                        sm_error *err)
{
    json_error_t problem;
    SM_TRY(sm_text_content(arena, text, file, &text, err));
    *out = json_loadb(text.size ? text.data : "", text.size, JSON_REJECT_DUPLICATES, &problem);
    if (!*out) {
        sm_loc at = {file, file ? problem.line : 0, problem.column};
        if (json_error_code(&problem) == json_error_out_of_memory)
            return sm_fail(err, SM_NO_MEMORY, at, "out of memory");
        if (json_error_code(&problem) == json_error_invalid_utf8)
            return sm_fail(err, SM_BAD_INPUT, at, "the text is not UTF-8; save it as UTF-8");
        return sm_fail(err, SM_BAD_INPUT, at, "bad JSON: %s", problem.text);
    }
    sm_arena_defer(arena, release, *out);
    return SM_OK;
}

sm_bytes sm_json_text(sm_arena *arena, const json_t *value)
{
    size_t size = json_dumpb(value, NULL, 0, JSON_ENCODE_ANY);
    char *text = sm_alloc(arena, size + 1, 1);
    json_dumpb(value, text, size, JSON_ENCODE_ANY);
    return (sm_bytes){text, size};
}
