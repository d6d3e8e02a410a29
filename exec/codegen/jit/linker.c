/* One ORC session, and a table of its functions by key. */
#include "exec/codegen/jit/linker.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"

enum { BUCKETS = 1024 };

struct sm_linked {
    sm_code_key key;
    void (*entry)(void);
    void *tracker; /* ORC's handle on the function's memory */
    int references;
    sm_linked *next;
};

typedef struct defined_name {
    struct defined_name *next;
    char text[];
} defined_name;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const sm_llvm *llvm;
    void *jit, *library;
    sm_linked *buckets[BUCKETS];
    int count;
    defined_name *imports;
    sm_error reported; /* the cause of a failure to link, which a look-up does not give */
} linker;

static sm_linked **place_of(const sm_code_key *key)
{
    sm_linked **place = &linker.buckets[sm_hash(0, key->text, sizeof key->text) % BUCKETS];
    while (*place && strcmp((*place)->key.text, key->text) != 0)
        place = &(*place)->next;
    return place;
}

static sm_linked *retain(const sm_code_key *key)
{
    sm_linked *linked = *place_of(key);
    if (linked)
        linked->references++;
    return linked;
}

sm_linked *sm_linker_find(const sm_code_key *key)
{
    pthread_mutex_lock(&lock);
    sm_linked *linked = retain(key);
    pthread_mutex_unlock(&lock);
    return linked;
}

static void keep_error(void *context, void *error)
{
    sm_llvm_check(linker.llvm, error, context);
}

static sm_status start(const sm_llvm *llvm, sm_error *err)
{
    if (linker.jit)
        return SM_OK;
    linker.llvm = llvm;
    SM_TRY(sm_llvm_check(llvm, llvm->OrcCreateLLJIT(&linker.jit, NULL), err));
    linker.library = llvm->OrcLLJITGetMainJITDylib(linker.jit);
    llvm->OrcExecutionSessionSetErrorReporter(llvm->OrcLLJITGetExecutionSession(linker.jit),
                                              keep_error, &linker.reported);
    return SM_OK;
}

/* ORC's own search sees only the process's global symbols, and shardmill may be a plugin whose
 * libraries are local to it. dlsym searches those of its caller. */
static sm_status define(const sm_code_symbol *symbol, sm_error *err)
{
    const sm_llvm *llvm = linker.llvm;
    for (const defined_name *known = linker.imports; known; known = known->next)
        if (strcmp(known->text, symbol->name) == 0)
            return SM_OK;
    const uintptr_t address =
        symbol->address ? symbol->address : (uintptr_t)dlsym(RTLD_DEFAULT, symbol->name);
    if (!address)
        return sm_fail(err, SM_FAILED, SM_NOWHERE, "no library has the function %s", symbol->name);
    const size_t size = strlen(symbol->name) + 1;
    defined_name *name = malloc(sizeof *name + size);
    if (!name)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    sm_llvm_symbol pair = {llvm->OrcLLJITMangleAndIntern(linker.jit, symbol->name), address,
                           SM_LLVM_EXPORTED_SYMBOL, 0};
    void *unit = llvm->OrcAbsoluteSymbols(&pair, 1);
    if (sm_llvm_check(llvm, llvm->OrcJITDylibDefine(linker.library, unit), err) != SM_OK) {
        llvm->OrcDisposeMaterializationUnit(unit);
        free(name);
        return SM_FAILED;
    }
    memcpy(name->text, symbol->name, size);
    name->next = linker.imports;
    linker.imports = name;
    return SM_OK;
}

static void discard(sm_linked *linked)
{
    const sm_llvm *llvm = linker.llvm;
    void *error = llvm->OrcResourceTrackerRemove(linked->tracker);
    if (error)
        llvm->ConsumeError(error);
    llvm->OrcReleaseResourceTracker(linked->tracker);
    free(linked);
    void *session = llvm->OrcLLJITGetExecutionSession(linker.jit);
    llvm->OrcSymbolStringPoolClearDeadEntries(
        llvm->OrcExecutionSessionGetSymbolStringPool(session));
}

static sm_status load_object(sm_linked *linked, sm_bytes object, sm_error *err)
{
    const sm_llvm *llvm = linker.llvm;
    void *buffer = llvm->CreateMemoryBufferWithMemoryRangeCopy(object.data, object.size, "code");
    SM_TRY(sm_llvm_check(
        llvm, llvm->OrcLLJITAddObjectFileWithRT(linker.jit, linked->tracker, buffer), err));
    uint64_t address = 0;
    linker.reported.code = SM_OK;
    if (sm_llvm_check(llvm, llvm->OrcLLJITLookup(linker.jit, &address, linked->key.text), err) !=
        SM_OK) {
        if (linker.reported.code != SM_OK)
            *err = linker.reported;
        return SM_FAILED;
    }
    memcpy((void *)&linked->entry, &address, sizeof linked->entry);
    return SM_OK;
}

static sm_status link_new(const sm_llvm *llvm, const sm_code_key *key, const sm_code_module *module,
                          sm_bytes object, sm_linked **out, sm_error *err)
{
    SM_TRY(start(llvm, err));
    for (int i = 0; i < module->imports.count; i++)
        SM_TRY(define(&module->imports.at[i], err));
    sm_linked *linked = malloc(sizeof *linked);
    if (!linked)
        return sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
    *linked = (sm_linked){.key = *key,
                          .tracker = llvm->OrcJITDylibCreateResourceTracker(linker.library),
                          .references = 1};
    if (load_object(linked, object, err) != SM_OK) {
        discard(linked);
        return SM_FAILED;
    }
    *out = *place_of(key) = linked;
    linker.count++;
    return SM_OK;
}

sm_status sm_linker_add(const sm_llvm *llvm, const sm_code_key *key, const sm_code_module *module,
                        sm_bytes object, sm_linked **out, sm_error *err)
{
    pthread_mutex_lock(&lock);
    *out = retain(key);
    const sm_status status = *out ? SM_OK : link_new(llvm, key, module, object, out, err);
    pthread_mutex_unlock(&lock);
    return status;
}

void (*sm_linked_entry(const sm_linked *linked))(void)
{
    return linked->entry;
}

void sm_linked_release(sm_linked *linked)
{
    pthread_mutex_lock(&lock);
    if (--linked->references == 0) {
        *place_of(&linked->key) = linked->next;
        linker.count--;
        discard(linked);
    }
    pthread_mutex_unlock(&lock);
}

int sm_linker_count(void)
{
    pthread_mutex_lock(&lock);
    const int count = linker.count;
    pthread_mutex_unlock(&lock);
    return count;
}
