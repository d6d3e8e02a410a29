/* The cache of large memory. */
#include <string.h>

#include "exec/runtime/buffer_memory.h"
#include "tests/support/fixture.h"

enum { MIB = 1 << 20 };

static sm_buffer_memory *create(int64_t bytes, sm_memory_content content)
{
    sm_buffer_memory *memory;
    assert_done(sm_buffer_memory_create(bytes, content, &memory, &fixture_error));
    return memory;
}

static int clear(void **state)
{
    (void)state;
    sm_buffer_cache_clear();
    return sm_buffer_cache_bytes() != 0;
}

static void memory_returns_only_after_its_last_reference(void **state)
{
    (void)state;
    for (int64_t bytes = 100 << 10; bytes < 8 * (int64_t)MIB; bytes *= 30) {
        sm_buffer_memory *first = sm_buffer_memory_retain(create(bytes, SM_UNINITIALIZED));
        const char *data = memset(first->data, 7, (size_t)bytes);
        sm_buffer_memory_release(first);
        sm_buffer_memory *second = create(bytes, SM_UNINITIALIZED);
        assert_ptr_not_equal(second->data, data);
        sm_buffer_memory_release(first);
        sm_buffer_memory *zeroed = create(bytes, SM_ZEROED);
        sm_buffer_memory *reused = create(bytes, SM_UNINITIALIZED);
        assert_int_equal(zeroed->data[bytes - 1], 0);
        assert_ptr_equal(reused->data, data);
        sm_buffer_memory_release(second);
        sm_buffer_memory_release(zeroed);
        sm_buffer_memory_release(reused);
    }
}

static void the_cache_is_bounded(void **state)
{
    (void)state;
    for (int64_t bytes = 20 * (int64_t)MIB; bytes < 300 * (int64_t)MIB;
         bytes += 20 * (int64_t)MIB) {
        sm_buffer_memory_release(create(bytes, SM_UNINITIALIZED));
        assert_in_range(sm_buffer_cache_bytes(), 1, SM_CACHED_BUFFER_BYTES);
    }
}

static void the_bound_follows_the_memory_in_use(void **state)
{
    (void)state;
    const int64_t bytes = SM_CACHED_BUFFER_BYTES + MIB;
    sm_buffer_memory *weights = create(bytes, SM_UNINITIALIZED);
    sm_buffer_memory_release(create(bytes, SM_UNINITIALIZED));
    assert_int_equal(sm_buffer_cache_bytes(), bytes);
    sm_buffer_memory *other = create(bytes + MIB, SM_UNINITIALIZED);
    assert_int_equal(sm_buffer_cache_bytes(), 0);
    sm_buffer_memory_release(weights);
    sm_buffer_memory_release(other);
    assert_int_equal(sm_buffer_cache_bytes(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(memory_returns_only_after_its_last_reference, clear),
        cmocka_unit_test_teardown(the_cache_is_bounded, clear),
        cmocka_unit_test_teardown(the_bound_follows_the_memory_in_use, clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
