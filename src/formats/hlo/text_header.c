/* What comes before the computations in HLO text. */
#include "formats/hlo/text.h"

#include <ctype.h>

/* {true, false} */
static sm_status scan_flags(sm_scanner *s, sm_ints *out, sm_error *err)
{
    SM_LIST(int64_t) flags = {0};
    SM_TRY(sm_scan_expect(s, "{", err));
    while (!sm_scan_accept(s, "}")) {
        int64_t flag;
        SM_TRY(sm_hlo_scan_flag(s, &flag, err));
        SM_PUSH(s->arena, flags, flag);
        sm_scan_accept(s, ",");
    }
    *out = (sm_ints){flags.at, flags.count};
    return SM_OK;
}

/* { (0, {}), (1, {2}) }, or as aliases: { {0}: (0, {}, may-alias) } */
static sm_status scan_donors(sm_scanner *s, sm_hlo_module *module, sm_error *err)
{
    SM_TRY(sm_scan_expect(s, "{", err));
    while (!sm_scan_accept(s, "}")) {
        sm_hlo_donor donor;
        if (sm_scan_peek(s) == '{') {
            sm_ints result;
            SM_TRY(sm_scan_integers(s, "{}", &result, err));
            SM_TRY(sm_scan_expect(s, ":", err));
        }
        SM_TRY(sm_scan_expect(s, "(", err));
        SM_TRY(sm_scan_integer(s, &donor.parameter, err));
        SM_TRY(sm_scan_expect(s, ",", err));
        SM_TRY(sm_scan_integers(s, "{}", &donor.path, err));
        if (sm_scan_accept(s, ","))
            sm_scan_word(s, "-");
        SM_TRY(sm_scan_expect(s, ")", err));
        SM_PUSH(s->arena, module->donors, donor);
        sm_scan_accept(s, ",");
    }
    return SM_OK;
}

static sm_status scan_module_attr(sm_hlo_parser *p, sm_error *err)
{
    sm_scanner *s = &p->s;
    sm_hlo_module *module = p->module;
    sm_bytes key, ignored;
    SM_TRY(sm_hlo_scan_name(s, "an attribute of the module", &key, err));
    SM_TRY(sm_scan_expect(s, "=", err));
    if (sm_bytes_equal(key, "num_partitions"))
        return sm_scan_integer(s, &module->partition_count, err);
    if (sm_bytes_equal(key, "replica_count"))
        return sm_scan_integer(s, &module->replica_count, err);
    if (sm_bytes_equal(key, "frontend_attributes"))
        return sm_hlo_scan_dictionary(s, &module->frontend, err);
    if (sm_bytes_equal(key, "input_output_alias") || sm_bytes_equal(key, "buffer_donor"))
        return scan_donors(s, module, err);
    if (sm_bytes_equal(key, "allow_spmd_sharding_propagation_to_parameters"))
        return scan_flags(s, &module->open_parameters, err);
    if (sm_bytes_equal(key, "allow_spmd_sharding_propagation_to_output"))
        return scan_flags(s, &module->open_results, err);
    module->is_scheduled |= sm_bytes_equal(key, "is_scheduled") && sm_scan_peek(s) == 't';
    p->expects_entry |= sm_bytes_equal(key, "entry_computation_layout");
    return sm_hlo_scan_value(s, &ignored, err);
}

typedef enum { FILES, FUNCTIONS, LOCATIONS, FRAMES, TABLE_COUNT } table;

static sm_status scan_row(sm_scanner *s, sm_hlo_module *module, table kind, sm_error *err)
{
    int64_t id;
    SM_TRY(sm_scan_integer(s, &id, err));
    if (kind == FILES || kind == FUNCTIONS) {
        sm_bytes name;
        SM_TRY(sm_scan_string(s, SM_ESCAPES_C, &name, err));
        if (kind == FILES)
            SM_PUSH(s->arena, module->source_files,
                    sm_copy_text(module->arena, name.data, name.size));
        return SM_OK;
    }
    sm_hlo_dictionary row = {0};
    SM_TRY(sm_hlo_scan_dictionary(s, &row, err));
    if (kind == LOCATIONS)
        SM_PUSH(s->arena, module->locations,
                (sm_hlo_location){sm_hlo_lookup_integer(&row, "file_name_id"),
                                  sm_hlo_lookup_integer(&row, "line"),
                                  sm_hlo_lookup_integer(&row, "column")});
    else
        SM_PUSH(s->arena, module->frames,
                (sm_hlo_frame){sm_hlo_lookup_integer(&row, "file_location_id"),
                               sm_hlo_lookup_integer(&row, "parent_frame_id")});
    return SM_OK;
}

static sm_status scan_tables(sm_scanner *s, sm_hlo_module *module, sm_error *err)
{
    static const char *const titles[TABLE_COUNT] = {"FileNames", "FunctionNames", "FileLocations",
                                                    "StackFrames"};
    for (int kind = 0; kind < TABLE_COUNT; kind++)
        if (sm_scan_accept(s, titles[kind]))
            while (isdigit((unsigned char)sm_scan_peek(s)))
                SM_TRY(scan_row(s, module, (table)kind, err));
    /* XLA prints each parent one too high, which shows in the first frame being its own parent. */
    if (module->frames.count && module->frames.at[0].parent == 1)
        for (int i = 0; i < module->frames.count; i++)
            module->frames.at[i].parent = sm_max(module->frames.at[i].parent, 1) - 1;
    return SM_OK;
}

sm_status sm_hlo_scan_header(sm_hlo_parser *p, sm_error *err)
{
    if (sm_scan_accept(&p->s, "HloModule")) {
        sm_bytes name;
        SM_TRY(sm_hlo_scan_name(&p->s, "the module's name", &name, err));
        p->module->name = sm_copy_text(p->module->arena, name.data, name.size);
        sm_scan_accept(&p->s, ":");
        while (sm_scan_accept(&p->s, ","))
            SM_TRY(scan_module_attr(p, err));
    }
    return scan_tables(&p->s, p->module, err);
}
