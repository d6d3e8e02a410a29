/* The PJRT plugin through its table, as a caller other than JAX would use it. Each rank has two
 * devices. */
#include <stdlib.h>
#include <string.h>

#include "base/text/protobuf.h"
#include "base/text/scanner.h"
#include "pjrt/host_extension.h"
#include "sharding/syntax/opsharding.h"
#include "src/pjrt/executable/options.pb-c.h"
#include "tests/support/fixture.h"

enum { EACH = 2, F32 = 11, S4 = 21, MAX_PORTS = 2 };

static sm_pjrt_client *client;
static sm_pjrt_device *const *devices;
static int rank, ranks;

/* Calls */

static sm_pjrt_error *call(sm_pjrt_slot slot, void *args)
{
    return ((sm_pjrt_error * (*)(void *)) GetPjrtApi()->functions[slot])(args);
}

static void call_without_result(sm_pjrt_slot slot, void *args)
{
    ((void (*)(void *))GetPjrtApi()->functions[slot])(args);
}

/* Destroys the error, and keeps its text in fixture_error. */
static int code_of(sm_pjrt_error *error)
{
    if (!error)
        return 0;
    sm_pjrt_list_args message = {.object = error};
    sm_pjrt_int_args code = {.object = error};
    call_without_result(SM_PJRT_Error_Message, &message);
    assert_null(call(SM_PJRT_Error_GetCode, &code));
    sm_error_set(&fixture_error, SM_FAILED, SM_NOWHERE, "%.*s", (int)message.count,
                 (const char *)message.items);
    call_without_result(SM_PJRT_Error_Destroy, &(sm_pjrt_object_args){.object = error});
    return code.answer;
}

static void must(sm_pjrt_error *error)
{
    if (code_of(error))
        fail_msg("%s", fixture_error.text);
}

static void must_fail(sm_pjrt_error *error, sm_pjrt_error_code code, const char *part)
{
    assert_int_equal(code_of(error), code);
    assert_holds(fixture_error.text, part);
}

static void call_on(sm_pjrt_slot slot, void *object)
{
    must(call(slot, &(sm_pjrt_object_args){.object = object}));
}

static const void *find_extension(int type)
{
    const sm_pjrt_extension *extension = GetPjrtApi()->header.extensions;
    while (extension->type != type)
        extension = extension->next;
    return extension;
}

/* Buffers */

static void destroy_buffer(void *buffer)
{
    call_on(SM_PJRT_Buffer_Destroy, buffer);
}

static sm_pjrt_buffer *put(sm_arena *arena, int id, int type, const void *data, int64_t length)
{
    sm_pjrt_from_host_args args = {.client = client,
                                   .data = data,
                                   .type = type,
                                   .dims = &length,
                                   .rank = 1,
                                   .device = devices[id]};
    must(call(SM_PJRT_Client_BufferFromHostBuffer, &args));
    sm_arena_defer(arena, destroy_buffer, args.buffer);
    return args.buffer;
}

static void assert_holds_bytes(sm_pjrt_buffer *buffer, const void *expected, size_t size)
{
    char got[64];
    sm_pjrt_to_host_args args = {.buffer = buffer};
    must(call(SM_PJRT_Buffer_ToHostBuffer, &args));
    assert_int_equal(args.size, size);
    args.data = got;
    must(call(SM_PJRT_Buffer_ToHostBuffer, &args));
    assert_memory_equal(got, expected, size);
}

static void *address_of(sm_pjrt_buffer *buffer)
{
    sm_pjrt_pointer_args args = {.object = buffer};
    must(call(SM_PJRT_Buffer_OpaqueDeviceMemoryDataPointer, &args));
    return args.answer;
}

static bool is_deleted(sm_pjrt_buffer *buffer)
{
    sm_pjrt_bool_args args = {.object = buffer};
    must(call(SM_PJRT_Buffer_IsDeleted, &args));
    return args.answer;
}

/* Programs */

static void destroy_executable(void *executable)
{
    call_on(SM_PJRT_LoadedExecutable_Destroy, executable);
}

/* Compiles for the `count` devices from `first` on. The plugin may choose the results'
 * shardings. */
static sm_pjrt_executable *compile(sm_arena *arena, const char *text, int first, int count)
{
    const char *partitions = "";
    for (int i = 0; i < count; i++)
        partitions = sm_format(arena, "%s partitions {device_ids: %d}", partitions, first + i);
    const char *options =
        sm_format(arena, "build {partition_count: %d chooses_outputs: true assignment {%s}}", count,
                  partitions);
    sm_bytes bytes;
    assert_done(sm_protobuf_from_text(arena, &sm__pjrt__compile_options__descriptor, NULL,
                                      sm_bytes_of(options), &bytes, &fixture_error));
    const sm_pjrt_program program = {.code = text, .code_size = strlen(text)};
    sm_pjrt_compile_args args = {
        .client = client, .program = &program, .options = bytes.data, .options_size = bytes.size};
    must(call(SM_PJRT_Client_Compile, &args));
    sm_arena_defer(arena, destroy_executable, args.executable);
    return args.executable;
}

typedef struct {
    sm_pjrt_buffer *arguments[EACH][MAX_PORTS], *results[EACH][MAX_PORTS];
    size_t device_count, argument_count;
    sm_pjrt_execute_options options;
} run;

static sm_pjrt_error *execute(sm_arena *arena, sm_pjrt_executable *executable, run *r)
{
    sm_pjrt_buffer *const *arguments[] = {r->arguments[0], r->arguments[1]};
    sm_pjrt_buffer **results[] = {r->results[0], r->results[1]};
    sm_pjrt_execute_args args = {.executable = executable,
                                 .options = &r->options,
                                 .arguments = arguments,
                                 .device_count = r->device_count,
                                 .argument_count = r->argument_count,
                                 .results = results};
    sm_pjrt_error *error = call(SM_PJRT_LoadedExecutable_Execute, &args);
    for (int i = 0; i < EACH * MAX_PORTS; i++)
        sm_arena_defer(arena, destroy_buffer, r->results[i / MAX_PORTS][i % MAX_PORTS]);
    return error;
}

/* A program that reverses a vector with one element on each of `count` devices. */
static const char *reversal(sm_arena *arena, const char *name, int count)
{
    const char *tiles = sm_format(arena, "sharding={devices=[%d]<=[%d]}", count, count);
    return sm_format(arena,
                     "HloModule %s\nENTRY main {\n x = f32[%d] parameter(0), %s\n"
                     " ROOT y = f32[%d] reverse(x), dimensions={0}, %s\n}",
                     name, count, tiles, count, tiles);
}

/* Gives each of this rank's devices its own id. */
static run ids_as_arguments(sm_arena *arena)
{
    run r = {.device_count = EACH, .argument_count = 1};
    for (int d = 0, id = rank * EACH; d < EACH; d++, id++)
        r.arguments[d][0] = put(arena, id, F32, &(float){(float)id}, 1);
    return r;
}

static void check_reversal(sm_arena *arena, int first_rank, int rank_count)
{
    const int first = first_rank * EACH, count = rank_count * EACH;
    sm_pjrt_executable *x = compile(arena, reversal(arena, "flip", count), first, count);
    const bool takes_part = rank >= first_rank && rank < first_rank + rank_count;
    run r = takes_part ? ids_as_arguments(arena) : (run){0};
    must(execute(arena, x, &r));
    for (int d = 0; takes_part && d < EACH; d++) {
        const float expected = (float)(2 * first + count - 1 - (rank * EACH + d));
        assert_holds_bytes(r.results[d][0], &expected, sizeof expected);
    }
}

/* Tests */

static void the_table_is_that_of_its_version(void **state)
{
    (void)state;
    const sm_pjrt_table *table = GetPjrtApi();
    assert_int_equal(table->version.minor, 114);
    assert_int_equal(table->header.size, 40 + 138 * sizeof(void *));
    for (int i = 0; i < SM_PJRT_SLOT_COUNT; i++)
        assert_non_null(table->functions[i]);
    must_fail(call(SM_PJRT_Client_DmaMap, NULL), SM_PJRT_UNIMPLEMENTED, "PJRT_Client_DmaMap");
}

static void each_rank_can_address_its_own_devices(void **state)
{
    (void)state;
    for (int id = 0; id < ranks * EACH; id++) {
        sm_pjrt_bool_args local = {.object = devices[id]};
        must(call(SM_PJRT_Device_IsAddressable, &local));
        assert_int_equal(local.answer, id / EACH == rank);
    }
    sm_pjrt_look_up_args absent = {.client = client, .id = ranks * EACH};
    must_fail(call(SM_PJRT_Client_LookupDevice, &absent), SM_PJRT_INVALID_ARGUMENT, "no device");
}

static void narrow_integers_are_packed_or_extended_only_inside(void **state)
{
    const char given[] = {0x0d, 0x02, 0x08};
    sm_pjrt_buffer *even = put(*state, rank * EACH, S4, given, 2);
    assert_int_equal(*(const char *)address_of(even), 0x2d);
    assert_holds_bytes(even, given, 2);
    sm_pjrt_buffer *odd = put(*state, rank * EACH, S4, given, 3);
    assert_memory_equal(address_of(odd), ((signed char[]){-3, 2, -8}), 3);
    assert_holds_bytes(odd, given, 3);
}

static void any_ranks_can_share_a_program(void **state)
{
    for (int round = 0; round < 2; round++)
        for (int first = 0; first < ranks; first++)
            for (int count = 1; first + count <= ranks; count++)
                check_reversal(*state, first, count);
}

static void ranks_are_told_of_different_programs_and_of_failures(void **state)
{
    sm_arena *arena = *state;
    const int count = ranks * EACH;
    const bool is_last = rank == ranks - 1;
    sm_pjrt_executable *flip = compile(arena, reversal(arena, "flip", count), 0, count);
    const char *text = "HloModule same\nENTRY main {\n ROOT x = f32[1] parameter(0)\n}";
    run r = ids_as_arguments(arena);
    if (ranks > 1)
        must_fail(execute(arena, is_last ? compile(arena, text, 0, count) : flip, &r),
                  SM_PJRT_INVALID_ARGUMENT, "runs the program same");
    if (is_last)
        call_on(SM_PJRT_Buffer_Delete, r.arguments[1][0]);
    must_fail(execute(arena, flip, &r), SM_PJRT_INVALID_ARGUMENT, "has been deleted");
    r = ids_as_arguments(arena);
    if (is_last)
        r.arguments[0][0] = put(arena, rank * EACH, F32, (float[2]){0}, 2);
    must_fail(execute(arena, flip, &r), SM_PJRT_INVALID_ARGUMENT, "must be f32[1]");
    check_reversal(arena, 0, ranks);
}

static void an_uneven_result_is_replicated(void **state)
{
    sm_arena *arena = *state;
    const char *text = "HloModule odd\nENTRY main {\n"
                       " x = f32[3] iota(), iota_dimension=0, sharding={devices=[2]<=[2]}\n"
                       " y = f32[3] negate(x)\n ROOT z = f32[3] abs(y)\n}";
    sm_pjrt_executable *x = compile(arena, text, rank * EACH, EACH);
    const sm_pjrt_shardings_extension *shardings = find_extension(SM_PJRT_SHARDINGS_EXTENSION);
    sm_pjrt_lists_args lists = {.object = x};
    must(shardings->of_outputs(&lists));
    sm_sharding *sharding;
    const sm_bytes bytes = {*(const char *const *)lists.items, lists.sizes[0]};
    assert_done(sm_sharding_from_proto(arena, bytes, &sharding, &fixture_error));
    assert_int_equal(sharding->kind, SM_SHARDING_REPLICATED);
    run r = {.device_count = EACH};
    must(execute(arena, x, &r));
    assert_holds_bytes(r.results[1][0], (float[]){0, 1, 2}, 3 * sizeof(float));
}

static const char donating[] =
    "func.func @main(%t: !stablehlo.token, %x: tensor<1xf32> {jax.buffer_donor = true})\n"
    "    -> (tensor<1xf32>, !stablehlo.token) {\n"
    "  %y = stablehlo.negate %x : tensor<1xf32>\n"
    "  return %y, %t : tensor<1xf32>, !stablehlo.token\n}";

static void a_donation_is_taken_unless_it_is_viewed_or_kept(void **state)
{
    enum { VIEWED, KEPT, FREE };
    sm_arena *arena = *state;
    sm_pjrt_executable *x = compile(arena, donating, rank * EACH, 1);
    for (int use = VIEWED; use <= FREE; use++) {
        sm_pjrt_buffer *buffer = put(arena, rank * EACH, F32, &(float){3}, 1);
        const float *memory = address_of(buffer);
        run r = {.arguments = {{put(arena, rank * EACH, SM_PJRT_TOKEN, NULL, 0), buffer}},
                 .device_count = 1,
                 .argument_count = 2,
                 .options = {.kept_inputs = (int64_t[]){1}, .kept_input_count = use == KEPT}};
        if (use == VIEWED)
            call_on(SM_PJRT_Buffer_IncreaseExternalReferenceCount, buffer);
        must(execute(arena, x, &r));
        assert_holds_bytes(r.results[0][0], &(float){-3}, sizeof(float));
        assert_holds_bytes(r.results[0][1], "", 0);
        assert_int_equal(is_deleted(buffer), use == FREE);
        assert_true(*memory == (use == FREE ? -3 : 3));
        if (use == VIEWED)
            call_on(SM_PJRT_Buffer_DecreaseExternalReferenceCount, buffer);
    }
}

/* Negates its operand by means of a program that it makes, runs and destroys. */
static const char *negate_by_program(const sm_plugin_call *callback)
{
    sm_arena *arena = sm_arena_create();
    const int id = rank * EACH;
    run r = {.arguments = {{put(arena, id, SM_PJRT_TOKEN, NULL, 0),
                            put(arena, id, F32, callback->operands->data, 1)}},
             .device_count = 1,
             .argument_count = 2};
    must(execute(arena, compile(arena, donating, id, 1), &r));
    const float result = *(const float *)address_of(r.results[0][0]);
    *(float *)callback->results->data = result;
    sm_arena_destroy(arena);
    return result < 0 ? NULL : "the operand is negative";
}

static void a_callback_may_use_the_plugin(void **state)
{
    sm_arena *arena = *state;
    const char *text =
        "HloModule calling\nENTRY main {\n x = f32[1] parameter(0)\n y = f32[1] add(x, x)\n"
        " z = f32[1] custom-call(y), custom_call_target=\"xla_shardmill_python_callback\"\n"
        " ROOT w = f32[1] multiply(y, z)\n}";
    const sm_pjrt_host_extension *host = find_extension(SM_PJRT_HOST_EXTENSION);
    host->serve_callbacks(negate_by_program);
    sm_pjrt_executable *x = compile(arena, text, rank * EACH, 1);
    run r = {.arguments = {{put(arena, rank * EACH, F32, &(float){-1}, 1)}},
             .device_count = 1,
             .argument_count = 1};
    must_fail(execute(arena, x, &r), SM_PJRT_INTERNAL, "the operand is negative");
    r.arguments[0][0] = put(arena, rank * EACH, F32, &(float){3}, 1);
    must(execute(arena, x, &r));
    assert_holds_bytes(r.results[0][0], &(float){-36}, sizeof(float));
}

static int start(void **state)
{
    (void)state;
    sm_pjrt_create_client_args create = {0};
    setenv("SHARDMILL_DEVICES", "0", 1);
    must_fail(call(SM_PJRT_Client_Create, &create), SM_PJRT_INVALID_ARGUMENT, "SHARDMILL_DEVICES");
    setenv("SHARDMILL_DEVICES", "2", 1);
    must(call(SM_PJRT_Client_Create, &create));
    client = create.client;
    sm_pjrt_list_args all = {.object = client};
    sm_pjrt_int_args index = {.object = client};
    must(call(SM_PJRT_Client_Devices, &all));
    must(call(SM_PJRT_Client_ProcessIndex, &index));
    devices = all.items;
    rank = index.answer;
    ranks = (int)all.count / EACH;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_is_that_of_its_version),
        cmocka_unit_test(each_rank_can_address_its_own_devices),
        arena_test(narrow_integers_are_packed_or_extended_only_inside),
        arena_test(any_ranks_can_share_a_program),
        arena_test(ranks_are_told_of_different_programs_and_of_failures),
        arena_test(an_uneven_result_is_replicated),
        arena_test(a_donation_is_taken_unless_it_is_viewed_or_kept),
        arena_test(a_callback_may_use_the_plugin),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
