/* shardmill.h: runtimes, executables and the buffers that they share. */
#include <dirent.h>
#include <malloc.h>
#include <string.h>

#include "tests/support/api.h"

static int rank, ranks;
static sm_runtime_t *runtime;

#define SPLIT ", sharding={devices=[3]<=[3]}\n"
#define X "x = s32[5] parameter(0)" SPLIT
#define ALIASED "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"

static const char doubling[] = "ENTRY e {" X "ROOT y = add(x, x)" SPLIT "}";
static const char doubling_in_place[] = ALIASED "ENTRY e {" X "ROOT y = add(x, x)" SPLIT "}";
static const char reversing[] = "ENTRY e {" X "ROOT y = reverse(x), dimensions={0}" SPLIT "}";

static sm_status_t try_to_bind(const char *text, const int *owners, sm_executable_t **out)
{
    sm_program_t *program;
    sm_plan_t *plan;
    sm_program_load_bytes("text", text, strlen(text), NULL, &program);
    sm_plan_new(program, NULL, &plan);
    const sm_executable_options_t options = {sizeof options, owners};
    sm_status_t status = sm_executable_new(runtime, plan, &options, out);
    sm_plan_free(plan);
    sm_program_free(program);
    return status;
}

static sm_executable_t *bind(const char *text, const int *owners)
{
    sm_executable_t *executable;
    assert_succeeds(try_to_bind(text, owners, &executable));
    return executable;
}

/* NULL if the device is another rank's. */
static int32_t *tile_of(sm_buffer_t *buffer, int device, sm_tile_t *tile)
{
    void *data;
    tile->size = sizeof *tile;
    if (sm_buffer_tile(buffer, device, tile) != SM_SUCCESS)
        return NULL;
    assert_succeeds(sm_buffer_data(buffer, device, &data));
    assert_int_equal((uintptr_t)data % 64, 0);
    return data;
}

/* 1, 2, 3, 4, 5 */
static sm_buffer_t *counting(const sm_executable_t *executable)
{
    sm_buffer_t *buffer;
    assert_succeeds(sm_buffer_new(executable, 0, &buffer));
    for (int device = 0; device < 3; device++) {
        sm_tile_t tile;
        int32_t *next = tile_of(buffer, device, &tile);
        for (int64_t i = next ? tile.start[0] : 0; next && i < tile.stop[0]; i++)
            *next++ = (int32_t)i + 1;
    }
    return buffer;
}

static void expect_and_free(sm_buffer_t *buffer, const int32_t *whole)
{
    int bytes = 0;
    for (int device = 0; device < 3; device++) {
        sm_tile_t tile;
        const int32_t *elements = tile_of(buffer, device, &tile);
        if (elements) {
            assert_memory_equal(elements, whole + tile.start[0], tile.bytes);
            bytes += tile.primary ? (int)tile.bytes : 0;
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    assert_int_equal(bytes, 5 * sizeof *whole);
    assert_succeeds(sm_buffer_free(buffer));
}

#define EXPECT(buffer, ...) expect_and_free(buffer, (const int32_t[]){__VA_ARGS__})

static sm_buffer_t *run(sm_executable_t *executable, sm_buffer_t *input)
{
    sm_buffer_t *output;
    assert_succeeds(sm_executable_run(executable, &input, 1, &output, 1));
    return output;
}

static void *address_of(sm_buffer_t *buffer, const sm_executable_t *executable)
{
    const int *devices;
    int count;
    assert_succeeds(sm_executable_devices(executable, &devices, &count));
    return tile_of(buffer, devices[0], &(sm_tile_t){0});
}

static void buffers_pass_between_programs_and_outlive_them(void **state)
{
    (void)state;
    sm_executable_t *twice = bind(doubling, NULL), *reverse = bind(reversing, NULL);
    sm_buffer_t *x = counting(twice), *doubled = run(twice, x), *again = run(twice, doubled);
    assert_succeeds(sm_executable_free(twice));
    sm_buffer_t *reversed = run(reverse, doubled);
    assert_succeeds(sm_executable_free(reverse));
    EXPECT(x, 1, 2, 3, 4, 5);
    EXPECT(doubled, 2, 4, 6, 8, 10);
    EXPECT(again, 4, 8, 12, 16, 20);
    EXPECT(reversed, 10, 8, 6, 4, 2);
}

static void a_result_takes_over_a_donated_buffer(void **state)
{
    (void)state;
    sm_executable_t *twice = bind(doubling_in_place, NULL);
    sm_buffer_t *x = counting(twice), *none;
    const void *address = address_of(x, twice);
    sm_buffer_t *y = run(twice, x);
    assert_ptr_equal(address_of(y, twice), address);
    assert_wrong(sm_executable_run(twice, &x, 1, &none, 1), "input 0: the buffer has been donated");
    assert_null(none);
    assert_succeeds(sm_buffer_free(x));
    EXPECT(y, 2, 4, 6, 8, 10);
    sm_executable_free(twice);
}

static void donating_spares_the_other_holders(void **state)
{
    (void)state;
    sm_executable_t *twice = bind(doubling_in_place, NULL);
    sm_buffer_t *x = counting(twice), *kept, *y;
    assert_succeeds(sm_buffer_share(x, &kept));
    assert_ptr_equal(address_of(kept, twice), address_of(x, twice));
    EXPECT(run(twice, x), 2, 4, 6, 8, 10);
    sm_buffer_free(x);

    sm_executable_t *mixing =
        bind(ALIASED "ENTRY e {" X "z = s32[5] parameter(1)" SPLIT
                     "a = add(x, x) b = opt-barrier(a) ROOT y = subtract(b, z)" SPLIT "}",
             NULL);
    assert_succeeds(sm_executable_run(mixing, (sm_buffer_t *[]){kept, kept}, 2, &y, 1));
    EXPECT(y, 1, 2, 3, 4, 5);
    sm_buffer_free(kept);
    sm_executable_free(twice);
    sm_executable_free(mixing);
}

static void devices_lie_on_any_ranks(void **state)
{
    (void)state;
    const int last = ranks - 1, assignments[][3] = {{last, 0, last}, {last, last, last}};
    for (int i = 0; i < SM_COUNT(assignments); i++) {
        sm_executable_t *reverse = bind(reversing, assignments[i]);
        const int *devices;
        int count, mine = 0;
        assert_succeeds(sm_executable_devices(reverse, &devices, &count));
        for (int device = 0; device < 3; device++)
            if (assignments[i][device] == rank)
                assert_int_equal(devices[mine++], device);
        assert_int_equal(count, mine);
        sm_buffer_t *x = counting(reverse);
        EXPECT(run(reverse, x), 5, 4, 3, 2, 1);
        sm_buffer_free(x);
        sm_executable_free(reverse);
    }
    sm_executable_t *none;
    assert_wrong(try_to_bind(reversing, (int[]){0, ranks, 0}, &none), "rank");
    if (ranks > 1)
        assert_wrong(try_to_bind(reversing, (int[]){0, rank, 0}, &none), "assignment of devices");
}

static void a_buffer_that_lies_otherwise_is_refused_on_all_ranks(void **state)
{
    (void)state;
    sm_executable_t *twice = bind(doubling, NULL);
    sm_executable_t *turned =
        bind("ENTRY e { ROOT x = s32[5] parameter(0), sharding={devices=[3]2,1,0} }", NULL);
    sm_executable_t *reals = bind("ENTRY e { ROOT x = f32[5] parameter(0)" SPLIT "}", NULL);
    sm_buffer_t *x = counting(twice), *y;
    assert_wrong(sm_executable_run(turned, &x, 1, &y, 1), "lies otherwise on the devices");
    assert_wrong(sm_executable_run(reals, &x, 1, &y, 1), "is f32[5], but its buffer is s32[5]");
    assert_wrong(sm_executable_run(twice, &x, rank != ranks - 1, &y, 1), "has 1 inputs");
    sm_executable_t *reverse = bind(reversing, NULL);
    if (ranks > 1)
        assert_wrong(sm_executable_run(rank ? twice : reverse, &x, 1, &y, 1),
                     "different executables");
    EXPECT(run(twice, x), 2, 4, 6, 8, 10);
    sm_buffer_free(x);
    sm_executable_free(twice);
    sm_executable_free(turned);
    sm_executable_free(reals);
    sm_executable_free(reverse);
}

/* The large program moves the work memory, in which the small one has its temporaries. */
static void programs_share_work_memory_that_grows_and_shrinks(void **state)
{
    (void)state;
    sm_executable_t *small =
        bind("ENTRY e {" X "a = multiply(x, x) b = reverse(a), dimensions={0}"
             " c = s32[15] concatenate(a, b, a), dimensions={0} d = opt-barrier(c)"
             " e = slice(d), slice={[3:8]} ROOT y = add(e, x)" SPLIT "}",
             NULL);
    sm_buffer_t *x = counting(small);
    EXPECT(run(small, x), 17, 27, 28, 20, 14);
    sm_executable_t *large =
        bind("ENTRY e {" X "a = s32[5,1000000] broadcast(x), dimensions={0} b = opt-barrier(a)"
             " c = s32[5,1000000] iota(), iota_dimension=1 d = add(b, c) e = opt-barrier(d)"
             " f = slice(e), slice={[0:5], [999990:999991]} ROOT y = s32[5] reshape(f)" SPLIT "}",
             NULL);
    EXPECT(run(large, x), 999991, 999992, 999993, 999994, 999995);
    EXPECT(run(small, x), 17, 27, 28, 20, 14);
    sm_executable_free(large);
    EXPECT(run(small, x), 17, 27, 28, 20, 14);
    sm_buffer_free(x);
    sm_executable_free(small);
}

static int count_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    int count = 0;
    while (tasks && readdir(tasks))
        count++;
    if (tasks)
        closedir(tasks);
    return count;
}

/* Each rank frees the programs in its own order, as a garbage collector would. */
static void a_thousand_programs_add_no_thread(void **state)
{
    (void)state;
    enum { COUNT = 1000 };
    static sm_executable_t *executables[COUNT];
    sm_program_t *program;
    sm_plan_t *plan;
    sm_program_load_bytes("text", reversing, strlen(reversing), NULL, &program);
    assert_succeeds(sm_plan_new(program, NULL, &plan));
    const int threads = count_threads();
    for (int i = 0; i < COUNT; i++)
        assert_succeeds(sm_executable_new(runtime, plan, NULL, &executables[i]));
    sm_buffer_t *x = counting(executables[COUNT - 1]);
    EXPECT(run(executables[0], x), 5, 4, 3, 2, 1);
    assert_int_equal(count_threads(), threads);
    for (int i = 0; i < COUNT; i++)
        assert_succeeds(sm_executable_free(executables[(i + 333 * rank) % COUNT]));
    sm_buffer_free(x);
    sm_plan_free(plan);
    sm_program_free(program);
}

static void runs_leak_nothing(void **state)
{
    (void)state;
    sm_executable_t *twice = bind(doubling, NULL);
    sm_buffer_t *x = counting(twice);
    size_t used = 0;
    for (int i = 0; i < 400; i++) {
        if (i == 200)
            used = mallinfo2().uordblks;
        assert_succeeds(sm_buffer_free(run(twice, x)));
    }
    if (ranks == 1) /* MPI's own lists grow when it sees fit */
        assert_int_equal(mallinfo2().uordblks, used);
    sm_buffer_free(x);
    sm_executable_free(twice);
}

static void a_freed_handle_is_refused_though_its_memory_is_used_again(void **state)
{
    (void)state;
    sm_executable_t *twice = bind(doubling, NULL);
    sm_buffer_t *freed = counting(twice);
    assert_succeeds(sm_buffer_free(freed));
    for (int i = 0; i < 100; i++) {
        sm_buffer_t *next = counting(twice);
        assert_wrong(sm_buffer_describe(freed, &(sm_tensor_t){.size = sizeof(sm_tensor_t)}),
                     "has been freed");
        assert_wrong(sm_buffer_free(freed), "has been freed");
        assert_succeeds(sm_buffer_free(next));
    }
    assert_wrong(sm_buffer_free((sm_buffer_t *)twice), "'buffer' is an executable");
    sm_executable_free(twice);
}

static void bytes_that_are_no_elements_are_refused(void **state)
{
    (void)state;
    sm_executable_t *negate = bind("ENTRY e { x = pred[2] parameter(0) ROOT y = not(x) }", NULL);
    sm_buffer_t *x, *y;
    void *data;
    assert_succeeds(sm_buffer_new(negate, 0, &x));
    if (sm_buffer_data(x, 0, &data) == SM_SUCCESS)
        memset(data, 2, 2);
    assert_wrong(sm_executable_run(negate, &x, 1, &y, 1), "0x02, which is no pred");
    sm_buffer_free(x);
    sm_executable_free(negate);
}

static void an_executable_that_outlives_its_runtime_refuses_to_run(void **state)
{
    (void)state;
    sm_executable_t *twice = bind(doubling, NULL);
    sm_buffer_t *x = counting(twice), *y;
    assert_succeeds(sm_runtime_free(runtime));
    assert_wrong(sm_executable_run(twice, &x, 1, &y, 1), "the runtime has been freed");
    assert_succeeds(sm_executable_free(twice));
    EXPECT(x, 1, 2, 3, 4, 5);
}

/* The devices hold two elements in a byte, but the caller sees one in each. */
static void four_bit_elements_are_written_and_read_in_place(void **state)
{
    (void)state;
    sm_executable_t *negating =
        bind("ENTRY e { x = s4[6] parameter(0)" SPLIT "ROOT y = negate(x)" SPLIT "}", NULL);
    sm_buffer_t *x, *y;
    assert_succeeds(sm_buffer_new(negating, 0, &x));
    sm_tile_t tile;
    int8_t *inputs[3];
    for (int device = 0; device < 3; device++)
        inputs[device] = (int8_t *)tile_of(x, device, &tile);
    for (int run = 1; run <= 2; run++) {
        for (int device = 0; device < 3; device++)
            if (inputs[device])
                memcpy(inputs[device], (int8_t[]){(int8_t)device, (int8_t)-run}, 2);
        assert_succeeds(sm_executable_run(negating, &x, 1, &y, 1));
        for (int device = 0; device < 3; device++) {
            const int8_t *got = (int8_t *)tile_of(y, device, &tile);
            assert_true(!got || (tile.bytes == 2 && got[0] == -device && got[1] == run));
        }
        sm_buffer_free(y);
    }
    sm_buffer_free(x);
    sm_executable_free(negating);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(four_bit_elements_are_written_and_read_in_place),
        cmocka_unit_test(buffers_pass_between_programs_and_outlive_them),
        cmocka_unit_test(a_result_takes_over_a_donated_buffer),
        cmocka_unit_test(donating_spares_the_other_holders),
        cmocka_unit_test(devices_lie_on_any_ranks),
        cmocka_unit_test(a_buffer_that_lies_otherwise_is_refused_on_all_ranks),
        cmocka_unit_test(programs_share_work_memory_that_grows_and_shrinks),
        cmocka_unit_test(a_thousand_programs_add_no_thread),
        cmocka_unit_test(runs_leak_nothing),
        cmocka_unit_test(a_freed_handle_is_refused_though_its_memory_is_used_again),
        cmocka_unit_test(bytes_that_are_no_elements_are_refused),
        cmocka_unit_test(an_executable_that_outlives_its_runtime_refuses_to_run), /* last */
    };
    int threading;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const sm_runtime_options_t options = {.size = sizeof options, .threads = 2};
    if (sm_runtime_new(MPI_COMM_WORLD, &options, &runtime) != SM_SUCCESS)
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    MPI_Finalize();
    return failed;
}
