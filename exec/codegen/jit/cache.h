/* Object files that are kept on disk between runs, and shared by the ranks that see one folder.
 * The cache only saves time: whatever goes wrong with it, the code is compiled again. Any thread
 * may call these. */
#ifndef SM_EXEC_CODEGEN_JIT_CACHE_H
#define SM_EXEC_CODEGEN_JIT_CACHE_H

#include "exec/codegen/jit/object.h"

typedef struct {
    int folder;         /* a descriptor, or -1 if there is no cache */
    int64_t most_bytes; /* on disk */
} sm_code_cache;

/* The folder is $SHARDMILL_CACHE, where an empty value means none; or else shardmill/code in
 * $XDG_CACHE_HOME or ~/.cache. It is made if need be. Its files are run as code, so it is not used
 * if it is another user's or if others may write to it. */
sm_code_cache sm_code_cache_open(void);
void sm_code_cache_close(const sm_code_cache *cache);

/* False if the file is absent or damaged. The caller frees out->data. */
bool sm_code_cache_read(const sm_code_cache *cache, const sm_code_key *key, sm_bytes *out);

/* Tells other processes that this one is compiling a key. A claim ends with its process. */
typedef struct {
    int folder, file; /* descriptors, or -1 if nothing can be written */
    sm_code_key key;
    int64_t most_bytes; /* in that folder */
} sm_cache_claim;

/* False if another process holds the claim. */
bool sm_code_cache_claim(const sm_code_cache *cache, const sm_code_key *key, sm_cache_claim *out);

/* Ends a claim. Stores `object` unless it is NULL, and then deletes the files that have gone unused
 * longest if there are too many. */
void sm_code_cache_settle(const sm_cache_claim *claim, const sm_bytes *object);

#endif
