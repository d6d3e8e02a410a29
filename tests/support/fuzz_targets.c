/* Each parser, as a function from arbitrary bytes to a verdict. */
#include "tests/support/fuzz_targets.h"

#include <stdlib.h>
#include <string.h>

#include "base/text/strbuf.h"
#include "exec/kernels/kernel.h"
#include "formats/program.h"
#include "formats/tensor/crc.h"
#include "formats/tensor/safetensors.h"
#include "formats/tensorflow/checkpoint.h"
#include "ir/builder.h"
#include "partition/prepare/program.h"
#include "partition/prepare/spec.h"
#include "report/json_output.h"
#include "report/plan/report.h"
#include "report/tile_grid.h"
#include "sharding/syntax/opsharding.h"

/* Past these, an input is read but not used, which keeps each try short. */
enum { MAX_DEVICES = 64, MAX_NODES = 2000, MAX_TENSOR_BYTES = 1 << 20 };

/* The JSON report is slow, so only inputs of every fourth size get one. */
enum { JSON_PERIOD = 4 };

typedef struct {
    sm_arena *arena;
    const char *folder;
    FILE *nowhere;
    sm_bytes input;
    sm_error *err;
} trial;

/* Takes the first line off the input. */
static char *take_line(trial *t)
{
    const char *end = memchr(t->input.data, '\n', t->input.size);
    size_t length = end ? (size_t)(end - t->input.data) : t->input.size;
    char *line = sm_copy_text(t->arena, t->input.data, length);
    length += end != NULL;
    t->input = (sm_bytes){t->input.data + length, t->input.size - length};
    return line;
}

static const char *write_file(const trial *t, const char *name, sm_bytes content)
{
    const char *path = sm_format(t->arena, "%s/%s", t->folder, name);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(content.data, 1, content.size, file) != content.size || fclose(file) != 0)
        abort();
    return path;
}

/* Reads "[2,3]". */
static sm_status read_shape(const trial *t, const char *text, sm_shape *out)
{
    sm_scanner s = sm_scan(t->arena, NULL, sm_bytes_of(text));
    sm_ints dims;
    SM_TRY(sm_scan_integers(&s, "[]", &dims, t->err));
    *out = (sm_shape){.type = SM_F32, .rank = (int)sm_min(dims.count, SM_MAX_RANK)};
    for (int d = 0; d < out->rank; d++)
        out->dim[d] = sm_max(dims.at[d], 0);
    return sm_shape_is_valid(out) ? SM_OK : sm_fail(t->err, SM_BAD_INPUT, SM_NOWHERE, "too large");
}

/* Programs */

/* A faulty graph is never the input's fault. */
static sm_status check_graph(const sm_graph *graph, sm_error *err)
{
    return sm_verify(graph, err) == SM_OK ? SM_OK : (err->code = SM_FAILED);
}

static sm_status check_if_simplified(void *context, const char *pass, const sm_graph *graph,
                                     sm_error *err)
{
    (void)context;
    return strstr(pass, "simplif") ? check_graph(graph, err) : SM_OK;
}

static sm_status plan_and_report(const trial *t, const sm_graph *program, const char *machine_name)
{
    sm_device_count count;
    SM_TRY(check_graph(program, t->err));
    SM_TRY(sm_count_devices(program, 0, 2, &count, t->err));
    if (count.devices > MAX_DEVICES || program->node_count > MAX_NODES)
        return SM_OK;
    sm_plan *plan;
    sm_machine machine;
    sm_plan_options options = {
        .device_count = count.devices, .evaluate = sm_kernel_evaluate, .dump = check_if_simplified};
    SM_TRY(sm_machine_load(t->arena, machine_name, &machine, t->err));
    SM_TRY(sm_plan_create(t->arena, program, &options, &plan, t->err));
    sm_analysis analysis = sm_analyse(t->arena, plan, &machine);
    sm_plan_report_text(t->nowhere, &analysis);
    if (t->input.size % JSON_PERIOD)
        return SM_OK;
    return sm_json_print(t->nowhere, sm_plan_report_json(&analysis), t->err);
}

static sm_status try_with_options(const trial *t, const char *file, const sm_read_options *options)
{
    sm_graph *program;
    SM_TRY(sm_program_parse(t->arena, file, t->input, options, &program, t->err));
    return plan_and_report(t, program, SM_DEFAULT_MACHINE);
}

static sm_status try_program(trial *t)
{
    return try_with_options(t, "program", NULL);
}

static sm_status try_tensorflow(trial *t)
{
    sm_read_options options = {.evaluate = sm_kernel_evaluate};
    for (char *rest = take_line(t), *word; (word = strtok_r(rest, " ", &rest));) {
        char *shape = strchr(word, '[');
        if (!shape) {
            SM_PUSH(t->arena, options.fetches, word);
            continue;
        }
        sm_feed feed = {.name = sm_copy_text(t->arena, word, (size_t)(shape - word))};
        SM_TRY(read_shape(t, shape, &feed.shape));
        SM_PUSH(t->arena, options.feeds, feed);
    }
    /* A SavedModel seeks its variables beside it. */
    return try_with_options(t, "tests/programs/tf_saved_model/program.model/graph", &options);
}

/* Shardings and JSON files */

static sm_status try_sharding(trial *t)
{
    sm_shape shape;
    sm_sharding *sharding;
    SM_TRY(read_shape(t, take_line(t), &shape));
    SM_TRY(sm_sharding_parse(t->arena, "sharding", t->input, &sharding, t->err));
    int count = (int)sm_max(sm_sharding_device_count(sharding), 1);
    SM_TRY(sm_sharding_check(sharding, &shape, count, t->err));
    if (count > MAX_DEVICES)
        return SM_OK;
    sm_devices *devices = sm_devices_create(t->arena, count);
    fputs(sm_sharding_text(t->arena, sharding), t->nowhere);
    sm_tile_grid_print(t->nowhere, devices, sm_placement_resolve(devices, sharding, &shape, count));
    return SM_OK;
}

static sm_status try_json(trial *t)
{
    static const char text[] = "HloModule m\n"
                               "ENTRY main {\n"
                               "  x = f32[6,8] parameter(0), sharding={devices=[1,4]<=[4]}\n"
                               "  params.w = f32[8,5] parameter(1)\n"
                               "  dot = f32[6,5] dot(x, params.w), lhs_contracting_dims={1}, "
                               "rhs_contracting_dims={0}\n"
                               "  tanh = f32[6,5] tanh(dot), metadata={op_name=\"layer/tanh\"}\n"
                               "  ROOT r = (f32[6,5], f32[6,8]) tuple(tanh, x)\n"
                               "}\n";
    const char *kind = take_line(t);
    if (!strcmp(kind, "plan")) {
        const char *between = memchr(t->input.data, '\f', t->input.size);
        size_t size = between ? (size_t)(between - t->input.data) : t->input.size;
        sm_bytes old = {t->input.data, size};
        sm_bytes new = between ? (sm_bytes){between + 1, t->input.size - size - 1} : old;
        return sm_plan_report_diff(t->arena, t->nowhere, write_file(t, "old.json", old),
                                   write_file(t, "new.json", new), t->err);
    }
    sm_graph *program;
    SM_TRY(sm_program_parse(t->arena, "program", sm_bytes_of(text), NULL, &program, t->err));
    if (!strcmp(kind, "machine"))
        return plan_and_report(t, program, write_file(t, "machine.json", t->input));
    SM_TRY(sm_spec_apply(program, "spec", t->input, t->err));
    return plan_and_report(t, program, SM_DEFAULT_MACHINE);
}

/* Tensors */

/* Reads the whole tensor, and then its lower corner alone. */
static sm_status read_tensor(const trial *t, const sm_tensor *tensor)
{
    SM_TRY(sm_tensor_check(tensor, &tensor->shape, "the input", t->err));
    int64_t bytes = sm_shape_bytes(&tensor->shape);
    if (bytes > MAX_TENSOR_BYTES)
        return SM_OK;
    sm_box box = sm_box_whole(&tensor->shape);
    for (int part = 0; part < 2; part++) {
        sm_view tile = sm_view_dense(tensor->shape.type, &box, SM_NEW(t->arena, char, bytes));
        sm_read_checksum checksum = {0};
        SM_TRY(sm_tensor_read(t->arena, tensor, &tile, 1, &checksum, t->err));
        SM_TRY(sm_tensor_verify(tensor, &checksum, 1, t->err));
        for (int d = 0; d < box.rank; d++)
            box.span[d].start = box.span[d].stop / 2;
    }
    return SM_OK;
}

static sm_status read_as_stack(const trial *t, const sm_tensor *tensor)
{
    int64_t bytes = sm_shape_bytes(&tensor->shape);
    if (!tensor->shape.rank || !tensor->shape.dim[0] || bytes > MAX_TENSOR_BYTES)
        return SM_OK;
    sm_read_checksum checksums[2] = {0};
    for (int part = 0; part < 2; part++)
        SM_TRY(sm_tensor_scan(t->arena, tensor, tensor->shape.type, part, 2, &checksums[part],
                              t->err));
    SM_TRY(sm_tensor_verify(tensor, checksums, 2, t->err));
    sm_box row = {.rank = tensor->shape.rank - 1};
    for (int d = 0; d < row.rank; d++)
        row.span[d].stop = tensor->shape.dim[d + 1];
    sm_view tile = sm_view_dense(tensor->shape.type, &row, SM_NEW(t->arena, char, bytes));
    sm_stack_reader *rows = sm_stack_reader_create(t->arena, tensor, &tile, 1);
    SM_TRY(sm_stack_reader_read(rows, tensor->shape.dim[0] - 1, t->err));
    return sm_stack_reader_read(rows, 0, t->err);
}

/* A header ends with its line. Marks stand for its length and its checksum. */
static sm_bytes fill_in_header(const trial *t, sm_bytes file)
{
    char *bytes = sm_copy_text(t->arena, file.data, file.size);
    const char *newline = memchr(bytes, '\n', file.size);
    size_t end = newline ? (size_t)(newline - bytes) + 1 : 0;
    char *mark = memmem(bytes, end, "CHECKSUM\"", SM_CRC_DIGITS + 1);
    if (mark) {
        const char *rest = mark + SM_CRC_DIGITS;
        unsigned long crc = crc32_z(0, (const Bytef *)rest, (size_t)(bytes + end - rest));
        memcpy(mark, sm_format(t->arena, "%08lx", crc), SM_CRC_DIGITS);
    }
    if (end > 8 && !memcmp(bytes, "(LENGTH)", 8))
        memcpy(bytes, &(uint64_t){end - 8}, 8);
    if (end > 10 && !memcmp(bytes + 8, "()", 2))
        memcpy(bytes + 8, &(uint16_t){(uint16_t)(end - 10)}, 2);
    return (sm_bytes){bytes, file.size};
}

static sm_status try_tensors(trial *t)
{
    static const char part[] =
        "(LENGTH){\"x\": {\"dtype\": \"U8\", \"shape\": [2], \"data_offsets\": [0, 2]}}\n12";
    if (memchr(t->input.data, '{', sm_min((int64_t)t->input.size, 4))) /* an index */
        write_file(t, "part", fill_in_header(t, sm_bytes_of(part)));
    const char *path = write_file(t, "tensors", fill_in_header(t, t->input));
    sm_tensors tensors = {0};
    SM_TRY(sm_tensor_file_open(t->arena, path, NULL, &tensors, t->err));
    for (int i = 0; i < tensors.count; i++) {
        SM_TRY(read_tensor(t, &tensors.at[i]));
        SM_TRY(read_as_stack(t, &tensors.at[i]));
    }
    return SM_OK;
}

/* No fuzzer guesses a checksum, so each mark becomes that of the bytes since the one before. */
static sm_bytes fill_in_checksums(const trial *t)
{
    static const char mark[] = {'C', 'R', 'C', '!'};
    char *bytes = sm_copy_text(t->arena, t->input.data, t->input.size);
    const char *end = bytes + t->input.size;
    for (char *block = bytes, *at; (at = memmem(block, (size_t)(end - block), mark, sizeof mark));
         block = at + sizeof mark) {
        uint32_t crc = sm_crc32c_of_shares(sm_crc32c_share(block, at - block, 0), at - block);
        uint32_t masked = (crc >> 15 | crc << 17) + 0xa282ead8U;
        memcpy(at, &masked, sizeof masked);
    }
    return (sm_bytes){bytes, t->input.size};
}

static sm_status try_checkpoint(trial *t)
{
    static const char zeros[4096];
    char *keys = take_line(t);
    write_file(t, "model.index", fill_in_checksums(t));
    write_file(t, "model.data-00000-of-00001", (sm_bytes){zeros, sizeof zeros});
    sm_tf_checkpoint *checkpoint;
    SM_TRY(sm_checkpoint_open(t->arena, sm_format(t->arena, "%s/model", t->folder), &checkpoint,
                              t->err));
    for (const char *key; (key = strtok_r(keys, " ", &keys));) {
        const sm_stored_tensor *stored;
        SM_TRY(sm_checkpoint_find(checkpoint, sm_bytes_of(key), &stored, t->err));
        for (int i = 0; i < stored->slices.count; i++)
            SM_TRY(read_tensor(t, stored->slices.at[i].tensor));
    }
    return SM_OK;
}

/* Formats are told from their content, so the first three differ only in their seeds. */
static const struct {
    const char *name;
    sm_status (*run)(trial *t);
} targets[] = {{"hlo_text", try_program},      {"hlo_proto", try_program},
               {"stablehlo", try_program},     {"bytecode", try_program},
               {"tensorflow", try_tensorflow}, {"checkpoint", try_checkpoint},
               {"sharding", try_sharding},     {"json", try_json},
               {"tensors", try_tensors}};

typedef struct {
    trial trial;
    const char *target;
} request;

static sm_status dispatch(void *context, sm_error *err)
{
    request *r = context;
    for (int i = 0; i < SM_COUNT(targets); i++)
        if (!strcmp(targets[i].name, r->target))
            return targets[i].run(&r->trial);
    return sm_fail(err, SM_FAILED, SM_NOWHERE, "there is no target '%s'", r->target);
}

sm_status fuzz_target_try(const char *target, const char *folder, sm_bytes input, sm_error *err)
{
    request r = {{sm_arena_create(), folder, fopen("/dev/null", "w"), input, err}, target};
    if (!r.trial.arena || !r.trial.nowhere)
        abort();
    sm_status status = sm_arena_protect(r.trial.arena, dispatch, &r, err);
    sm_arena_destroy(r.trial.arena);
    fclose(r.trial.nowhere);
    return status;
}
