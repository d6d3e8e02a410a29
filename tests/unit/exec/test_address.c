/* Which of rank 0's addresses the other hosts are given. */
#include "collectives/world/address.h"
#include "tests/support/fixture.h"

#define IP(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))
#define BRIDGE IP(172, 17, 0, 1)
#define MASK IP(255, 255, 255, 0)

static void a_shared_subnet_comes_first(void **state)
{
    (void)state;
    const sm_interfaces hosts[] = {
        {{BRIDGE, IP(192, 0, 2, 1), IP(10, 0, 0, 1)}, {MASK, MASK, MASK}},
        {{IP(10, 0, 0, 2), BRIDGE, IP(192, 0, 2, 2)}, {MASK, MASK, MASK}},
        {{BRIDGE, IP(10, 0, 0, 3)}, {MASK, MASK}}};
    assert_int_equal(sm_address_choose(hosts, 2), IP(192, 0, 2, 1));
    assert_int_equal(sm_address_choose(hosts, 3), IP(10, 0, 0, 1));
}

static void an_address_that_another_host_has_is_never_chosen(void **state)
{
    (void)state;
    const sm_interfaces hosts[] = {{{BRIDGE, IP(10, 0, 0, 1)}, {MASK, MASK}},
                                   {{BRIDGE, IP(10, 0, 1, 1)}, {MASK, MASK}},
                                   {{IP(10, 0, 0, 1)}, {MASK}}};
    assert_int_equal(sm_address_choose(hosts, 2), IP(10, 0, 0, 1));
    assert_int_equal(sm_address_choose(hosts, 3), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shared_subnet_comes_first),
        cmocka_unit_test(an_address_that_another_host_has_is_never_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
