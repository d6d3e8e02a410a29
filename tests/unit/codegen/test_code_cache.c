/* The cache of machine code on disk, and the sharing and freeing of code in a process. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exec/codegen/access.h"
#include "exec/codegen/jit/cache.h"
#include "exec/codegen/jit/linker.h"
#include "tests/support/codegen/generated.h"
#include "tests/support/folder.h"

static const char *use_new_cache(sm_arena *arena)
{
    const char *folder = sm_format(arena, "%s/some/where", temporary_folder(arena));
    setenv("SHARDMILL_CACHE", folder, 1);
    return folder;
}

static sm_code *storing(sm_arena *arena, int64_t number)
{
    sm_code *code = sm_code_create(arena, sm_isa_best(), 1, 0);
    sm_code_store_at(code, sm_code_pointer_argument(code, 0), sm_code_index(code, number));
    return code;
}

/* Compiles, runs and frees a function that stores the number. */
static void check_number(sm_arena *parent, int64_t number)
{
    sm_arena *arena = sm_arena_child(parent);
    int64_t got = -1;
    compile_now(arena, storing(arena, number))(&got);
    assert_int_equal(got, number);
    sm_arena_destroy(arena);
}

static int count_files(sm_arena *arena, const char *folder, const char **first)
{
    glob_t found = {0};
    glob(sm_format(arena, "%s/*/*", folder), 0, NULL, &found);
    const int count = (int)found.gl_pathc;
    if (first && count)
        *first = sm_format(arena, "%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status;
}

static void code_is_kept_privately_and_used_again(void **state)
{
    const char *folder = use_new_cache(*state), *file = "";
    check_number(*state, 1);
    assert_int_equal(count_files(*state, folder, &file), 1);
    const struct stat before = status_of(file);
    assert_int_equal((before.st_mode | status_of(folder).st_mode) & (S_IRWXG | S_IRWXO), 0);
    check_number(*state, 1);
    assert_int_equal(status_of(file).st_ino, before.st_ino);
}

static void damaged_files_are_replaced(void **state)
{
    const char *folder = use_new_cache(*state), *file = "";
    check_number(*state, 2);
    count_files(*state, folder, &file);
    sm_bytes whole, mended;
    assert_done(sm_read_file(*state, file, &whole, &fixture_error));
    const size_t sizes[] = {0, 7, whole.size - 1, whole.size, whole.size + 1};
    for (int i = 0; i < SM_COUNT(sizes); i++) {
        char *damaged = sm_copy_text(*state, whole.data, whole.size);
        damaged[90] ^= (char)(sizes[i] == whole.size);
        FILE *stream = fopen(file, "w");
        fwrite(damaged, 1, sizes[i], stream);
        fclose(stream);
        check_number(*state, 2);
        assert_done(sm_read_file(*state, file, &mended, &fixture_error));
        assert_int_equal(mended.size, whole.size);
        assert_memory_equal(mended.data, whole.data, whole.size);
    }
}

static void a_file_under_another_name_is_not_run(void **state)
{
    const char *wanted = "", *other = "";
    const char *first = use_new_cache(*state);
    check_number(*state, 3);
    count_files(*state, first, &other);
    const char *second = use_new_cache(*state);
    check_number(*state, 4);
    count_files(*state, second, &wanted);
    assert_int_equal(rename(other, wanted), 0);
    check_number(*state, 4);
}

static void unusable_folders_are_left_alone(void **state)
{
    const char *root = temporary_folder(*state), *file = sm_format(*state, "%s/file", root);
    close(creat(file, S_IRUSR));
    setenv("SHARDMILL_CACHE", sm_format(*state, "%s/below", file), 1);
    check_number(*state, 5);
    chmod(root, S_IRWXU | S_IRWXO);
    setenv("SHARDMILL_CACHE", root, 1);
    check_number(*state, 5);
    assert_int_equal(count_files(*state, root, NULL), 0);
}

static void the_folder_follows_the_environment(void **state)
{
    const char *root = temporary_folder(*state), *absent = sm_format(*state, "%s/absent", root);
    unsetenv("SHARDMILL_CACHE");
    unsetenv("XDG_CACHE_HOME");
    setenv("HOME", absent, 1);
    check_number(*state, 6);
    assert_int_not_equal(access(absent, F_OK), 0);
    setenv("HOME", root, 1);
    check_number(*state, 6);
    assert_int_equal(count_files(*state, sm_format(*state, "%s/.cache/shardmill/code", root), NULL),
                     1);
    setenv("XDG_CACHE_HOME", absent, 1);
    setenv("SHARDMILL_CACHE", "", 1);
    check_number(*state, 6);
    assert_int_not_equal(access(absent, F_OK), 0);
    unsetenv("SHARDMILL_CACHE");
    check_number(*state, 6);
    assert_int_equal(count_files(*state, sm_format(*state, "%s/shardmill/code", absent), NULL), 1);
}

static sm_code_key key_number(int number)
{
    sm_code_key key;
    snprintf(key.text, sizeof key.text, "%032x", (unsigned)number);
    return key;
}

static void the_oldest_files_make_room(void **state)
{
    const char *folder = use_new_cache(*state);
    sm_code_cache cache = sm_code_cache_open();
    cache.most_bytes = 1 << 20;
    const sm_bytes object = {SM_NEW(*state, char, 4000), 4000};
    const char *foreign = sm_format(*state, "%s/00/notes.txt", folder);
    for (int i = 0; i < 10; i++) {
        const sm_code_key key = key_number(i);
        sm_cache_claim claim;
        assert_true(sm_code_cache_claim(&cache, &key, &claim));
        sm_code_cache_settle(&claim, &object);
        const struct timespec date = {.tv_sec = 1000 + i};
        utimensat(AT_FDCWD, sm_format(*state, "%s/00/%s", folder, key.text),
                  (struct timespec[]){date, date}, 0);
        close(creat(foreign, S_IRUSR | S_IWUSR));
    }
    for (int i = 0; i < 10; i++) {
        const sm_code_key key = key_number(i);
        sm_bytes found = {0};
        assert_int_equal(sm_code_cache_read(&cache, &key, &found), i >= 6);
        free((void *)found.data);
    }
    assert_int_equal(access(foreign, F_OK), 0);
    sm_code_cache_close(&cache);
}

static void a_claim_keeps_others_out_until_its_process_ends(void **state)
{
    use_new_cache(*state);
    const sm_code_cache cache = sm_code_cache_open();
    const sm_code_key key = key_number(1);
    sm_cache_claim first, second;
    const pid_t child = fork();
    if (child == 0)
        _exit(!sm_code_cache_claim(&cache, &key, &first));
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_true(sm_code_cache_claim(&cache, &key, &first));
    assert_false(sm_code_cache_claim(&cache, &key, &second));
    sm_code_cache_settle(&first, NULL);
    sm_code_cache_close(&cache);
}

static bool batch_is_right(sm_arena *arena, int count)
{
    sm_compiler *compiler = sm_compiler_create(arena, SM_COMPILE_ALWAYS);
    const sm_compiled **functions = SM_NEW(arena, const sm_compiled *, count);
    for (int i = 0; i < count; i++)
        functions[i] = sm_compiler_add(compiler, storing(arena, i), anonymous_node());
    sm_pool *pool;
    bool right = sm_pool_create(arena, 2, NULL, &pool, &fixture_error) == SM_OK &&
                 sm_compiler_finish(compiler, pool, &fixture_error) == SM_OK;
    for (int64_t i = 0, got = -1; right && i < count; i++) {
        ((generated_function *)functions[i]->entry)(&got);
        right = got == i;
    }
    return right;
}

static void processes_fill_one_cache_together(void **state)
{
    enum { PROCESSES = 4, FUNCTIONS = 12 };
    const char *folder = use_new_cache(*state);
    for (int i = 0; i < PROCESSES; i++)
        if (fork() == 0)
            _exit(!batch_is_right(*state, FUNCTIONS));
    for (int i = 0, status = -1; i < PROCESSES; i++) {
        wait(&status);
        assert_int_equal(status, 0);
    }
    assert_int_equal(count_files(*state, folder, NULL), FUNCTIONS);
}

static void equal_functions_share_code_until_the_last_user_goes(void **state)
{
    setenv("SHARDMILL_CACHE", "", 1);
    sm_arena *first = sm_arena_child(*state), *second = sm_arena_child(*state);
    generated_function *function = compile_now(first, storing(first, 7));
    assert_true(compile_now(second, storing(second, 7)) == function);
    assert_int_equal(sm_linker_count(), 1);
    sm_arena_destroy(first);
    int64_t got = 0;
    function(&got);
    assert_int_equal(got, 7);
    sm_arena_destroy(second);
    assert_int_equal(sm_linker_count(), 0);
}

static void faulty_code_is_an_error_that_names_its_op(void **state)
{
    const char *const lines[] = {"nonsense", "call void @sm_absent_function()"};
    const char *const causes[] = {"expected instruction", "sm_absent_function"};
    setenv("SHARDMILL_CACHE", "", 1);
    for (int i = 0; i < SM_COUNT(lines); i++) {
        sm_code *code = storing(*state, 8);
        sm_code_global(code, "declare void @sm_absent_function()");
        sm_code_line(code, "%s", lines[i]);
        sm_compiler *compiler = sm_compiler_create(*state, SM_COMPILE_ALWAYS);
        sm_compiler_add(compiler, code, anonymous_node());
        assert_int_equal(sm_compiler_finish(compiler, NULL, &fixture_error), SM_FAILED);
        assert_holds(fixture_error.text, "test: LLVM failed");
        assert_holds(fixture_error.text, causes[i]);
    }
    assert_int_equal(sm_linker_count(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(code_is_kept_privately_and_used_again),
        arena_test(damaged_files_are_replaced),
        arena_test(a_file_under_another_name_is_not_run),
        arena_test(unusable_folders_are_left_alone),
        arena_test(the_folder_follows_the_environment),
        arena_test(the_oldest_files_make_room),
        arena_test(a_claim_keeps_others_out_until_its_process_ends),
        arena_test(processes_fill_one_cache_together),
        arena_test(equal_functions_share_code_until_the_last_user_goes),
        arena_test(faulty_code_is_an_error_that_names_its_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
