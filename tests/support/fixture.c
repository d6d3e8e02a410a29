/* An arena for each test, and assertions on errors and text. */
#include "tests/support/fixture.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/map.h"

sm_error fixture_error;

/* A test that is started by hand must not fill the user's own cache of generated code. */
static __attribute__((constructor)) void spare_users_cache(void)
{
    setenv("SHARDMILL_CACHE", "", 0);
}

int fixture_open(void **state)
{
    *state = sm_arena_create();
    return *state == NULL;
}

int fixture_close(void **state)
{
    sm_arena_destroy(*state);
    return 0;
}

void fixture_check_text(const char *text, const char *part, const char *file, int line)
{
    if (text && strstr(text, part))
        return;
    print_error("expected \"%s\"\nin \"%s\"\n", part, text ? text : "(null)");
    _fail(file, line);
}

void fixture_check_status(sm_status status, const char *part, const char *file, int line)
{
    if (!part && status == SM_OK)
        return;
    if (part && (status == SM_BAD_INPUT || status == SM_UNSUPPORTED)) {
        fixture_check_text(fixture_error.text, part, file, line);
        return;
    }
    print_error("expected %s\nbut got %s\n", part ? part : "success",
                status == SM_OK ? "success" : fixture_error.text);
    _fail(file, line);
}

int fixture_rounds(int count)
{
    const char *scale = getenv("SM_TEST_SCALE");
    return (int)sm_max((int64_t)(count * (scale ? strtod(scale, NULL) : 1)), 1);
}

int64_t fixture_draw(uint64_t *seed, int64_t limit)
{
    ++*seed;
    return (int64_t)((sm_hash(0, seed, sizeof *seed) >> 8) % (uint64_t)limit);
}
