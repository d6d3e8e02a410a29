/* cmocka, with an arena for each test and assertions on errors and text. */
#ifndef SM_TESTS_SUPPORT_FIXTURE_H
#define SM_TESTS_SUPPORT_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"

/* A test whose `*state` is a new arena. */
#define arena_test(test) cmocka_unit_test_setup_teardown(test, fixture_open, fixture_close)

int fixture_open(void **state);
int fixture_close(void **state);

/* Where the calls that a test checks put their errors. */
extern sm_error fixture_error;

#define assert_holds(text, part) fixture_check_text(text, part, __FILE__, __LINE__)
#define assert_done(call) fixture_check_status(call, NULL, __FILE__, __LINE__)

/* The call must blame its input, in words that hold `part`. */
#define assert_refused(call, part) fixture_check_status(call, part, __FILE__, __LINE__)

void fixture_check_text(const char *text, const char *part, const char *file, int line);
void fixture_check_status(sm_status status, const char *part, const char *file, int line);

/* `count` times $SM_TEST_SCALE, and at least 1. */
int fixture_rounds(int count);

/* The next of a sequence of numbers below `limit` that depends only on the first `*seed`. */
int64_t fixture_draw(uint64_t *seed, int64_t limit);

#endif
