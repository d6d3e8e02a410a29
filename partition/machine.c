/* Machine descriptions: the built-in ones, and users' files. */
#include "partition/cost_model.h"

#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/scanner.h"

/* The Makefile generates this from configs/machines: a name, then a file's text, ..., then NULL. */
extern const char *const sm_built_in_machines[];

const char *sm_machine_names(sm_arena *arena)
{
    const char *names = sm_built_in_machines[0];
    for (const char *const *entry = sm_built_in_machines + 2; *entry; entry += 2)
        names = sm_format(arena, "%s, %s", names, *entry);
    return names;
}

typedef struct {
    const char *key;
    double *value;
    bool may_be_zero, optional;
} figure;

static sm_status read_figure(const json_t *root, const figure *f, sm_loc at, sm_error *err)
{
    const json_t *value = json_object_get(root, f->key);
    if (!value)
        return f->optional ? SM_OK : sm_fail(err, SM_BAD_INPUT, at, "\"%s\" is missing", f->key);
    *f->value = json_number_value(value);
    if (!json_is_number(value) || *f->value < (f->may_be_zero ? 0 : 1) || *f->value > 1e30)
        return sm_fail(err, SM_BAD_INPUT, at, "\"%s\" must be a number from %d to 1e30", f->key,
                       !f->may_be_zero);
    return SM_OK;
}

static sm_status parse_machine(sm_arena *arena, const char *name, sm_bytes text, sm_machine *out,
                               sm_error *err)
{
    *out = (sm_machine){.name = name};
    const figure figures[] = {
        {"flops_per_second", .value = &out->flops_per_second},
        {"memory_bytes", .value = &out->memory_bytes, .optional = true},
        {"memory_bytes_per_second", .value = &out->memory_bytes_per_second},
        {"link_bytes_per_second", .value = &out->link_bytes_per_second},
        {"link_latency_seconds", .value = &out->link_latency_seconds, .may_be_zero = true},
    };
    sm_loc at = {.file = name};
    json_t *root;
    SM_TRY(sm_json_parse(arena, name, text, &root, err));
    if (!json_is_object(root))
        return sm_fail(err, SM_BAD_INPUT, at, "a machine is a JSON object, not a list");
    for (void *item = json_object_iter(root); item; item = json_object_iter_next(root, item)) {
        const char *key = json_object_iter_key(item);
        bool known = !strcmp(key, "about") || !strcmp(key, "sources");
        for (int i = 0; i < SM_COUNT(figures); i++)
            known |= !strcmp(key, figures[i].key);
        if (!known)
            return sm_fail(err, SM_BAD_INPUT, at,
                           "unknown key \"%s\"; configs/machines shows what a machine has", key);
    }
    for (int i = 0; i < SM_COUNT(figures); i++)
        SM_TRY(read_figure(root, &figures[i], at, err));
    return SM_OK;
}

sm_status sm_machine_load(sm_arena *arena, const char *word, sm_machine *out, sm_error *err)
{
    for (const char *const *entry = sm_built_in_machines; *entry; entry += 2)
        if (!strcmp(word, entry[0]))
            return parse_machine(arena, word, sm_bytes_of(entry[1]), out, err);
    if (access(word, F_OK) != 0)
        return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE, "machine '%s' is no file, nor one of %s",
                       word, sm_machine_names(arena));
    sm_bytes text;
    SM_TRY(sm_read_file(arena, word, &text, err));
    return parse_machine(arena, word, text, out, err);
}
