/* Loads LLVM. */
#include "exec/codegen/jit/llvm_api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

enum { MAJOR_VERSION = 19 };
static const char library_name[] = "libLLVM.so.19.1";

static sm_status refuse(const char *cause, sm_error *err)
{
    return sm_fail(err, SM_FAILED, SM_NOWHERE,
                   "cannot load LLVM 19, which compiles this program's loops (%s); install the "
                   "package libllvm19, or set SHARDMILL_COMPILE=never to interpret them",
                   cause);
}

static sm_status find_functions(void *library, sm_llvm *llvm, sm_error *err)
{
#define ROW(result, name, ...) {"LLVM" #name, offsetof(sm_llvm, name)},
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {SM_LLVM_FUNCTIONS(ROW)};
#undef ROW
    for (int i = 0; i < SM_COUNT(functions); i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function)
            return refuse(dlerror(), err);
        memcpy((char *)llvm + functions[i].offset, (const void *)&function, sizeof function);
    }
    unsigned major = 0;
    llvm->GetVersion(&major, NULL, NULL);
    return major == MAJOR_VERSION ? SM_OK : refuse("the library has another version", err);
}

/* The library's symbols stay local, so another LLVM in the process, such as jaxlib's, is not
 * disturbed. */
static sm_status load(sm_llvm *llvm, sm_error *err)
{
    const char *path = secure_getenv("SHARDMILL_LLVM");
    void *library = dlopen(path && *path ? path : library_name, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return refuse(dlerror(), err);
    SM_TRY(find_functions(library, llvm, err));
#define CALL(result, name, ...) llvm->name();
    SM_LLVM_TARGET(CALL, TargetInfo)
    SM_LLVM_TARGET(CALL, Target)
    SM_LLVM_TARGET(CALL, TargetMC)
    SM_LLVM_TARGET(CALL, AsmPrinter)
#undef CALL
    return SM_OK;
}

sm_status sm_llvm_load(const sm_llvm **out, sm_error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static sm_llvm llvm;
    static bool loaded;
    pthread_mutex_lock(&lock);
    const sm_status status = loaded ? SM_OK : load(&llvm, err);
    loaded = status == SM_OK;
    pthread_mutex_unlock(&lock);
    *out = &llvm;
    return status;
}

sm_status sm_llvm_check(const sm_llvm *llvm, void *error, sm_error *err)
{
    if (!error)
        return SM_OK;
    char *message = llvm->GetErrorMessage(error);
    sm_error_set(err, SM_FAILED, SM_NOWHERE, "%.*s", (int)strcspn(message, "\n"), message);
    llvm->DisposeErrorMessage(message);
    return SM_FAILED;
}
