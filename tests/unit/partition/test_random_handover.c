/* Random programs on random shardings give the same results after a hand-over.
 *
 * SM_RANDOM_COUNT=100000 makes a long run, and SM_RANDOM_SEED sets the first seed. */
#include "tests/support/fixture.h"
#include "tests/support/random/check.h"

static void written_programs_equal_their_originals(void **state)
{
    (void)state;
    assert_int_equal(search_programs(handing_over_changes_nothing, NULL, 600), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(written_programs_equal_their_originals)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
