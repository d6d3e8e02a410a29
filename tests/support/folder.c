/* A temporary folder for a test's files. */
#include "tests/support/folder.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/fixture.h"

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void remove_tree(void *root)
{
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *temporary_folder(sm_arena *arena)
{
    char *root = mkdtemp(sm_format(arena, "/tmp/shardmill-test-XXXXXX"));
    assert_non_null(root);
    sm_arena_defer(arena, remove_tree, root);
    return root;
}
