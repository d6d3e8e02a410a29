/* Random programs on random shardings give what they give unsharded.
 *
 * SM_RANDOM_COUNT=100000 makes a long run, and SM_RANDOM_SEED sets the first seed. An argument
 * picks the tests whose names start with it. */
#include <stdio.h>

#include "tests/support/fixture.h"
#include "tests/support/random/check.h"

static void sharded_runs_equal_unsharded_ones(void **state)
{
    (void)state;
    assert_int_equal(search_programs(sharding_changes_nothing, NULL, 1000), 0);
}

static void carried_results_reach_their_inputs(void **state)
{
    (void)state;
    assert_int_equal(search_programs(carrying_changes_nothing, NULL, 300), 0);
}

/* This seed nests three scans on 8 devices. Their axes have 4, 2 and 2 parts, and any two of them
 * are independent, but not all three. */
static void a_scan_within_idle_stages_stays_right(void **state)
{
    (void)state;
    assert_int_equal(search_seeds(sharding_changes_nothing, NULL, 94813, 1), 0);
}

/* These seeds defer sums, whose loop all stages skip together while the pipeline fills. */
static void deferred_sums_count_each_microbatch_once(void **state)
{
    (void)state;
    assert_int_equal(search_seeds(sharding_changes_nothing, NULL, 2456, 1), 0);
    assert_int_equal(search_seeds(sharding_changes_nothing, NULL, 201484, 1), 0);
}

int main(int argc, char **argv)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "%s*", argc > 1 ? argv[1] : "");
    cmocka_set_test_filter(pattern);
    const struct CMUnitTest tests[] = {cmocka_unit_test(sharded_runs_equal_unsharded_ones),
                                       cmocka_unit_test(carried_results_reach_their_inputs),
                                       cmocka_unit_test(a_scan_within_idle_stages_stays_right),
                                       cmocka_unit_test(deferred_sums_count_each_microbatch_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
