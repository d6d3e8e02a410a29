/* The part of LLVM 19's C API that shardmill uses. Declaring it here lets the library be loaded on
 * demand, and the build do without LLVM's headers. All its handles are pointers. */
#ifndef SM_EXEC_CODEGEN_JIT_LLVM_API_H
#define SM_EXEC_CODEGEN_JIT_LLVM_API_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#if defined(__aarch64__)
#define SM_LLVM_TARGET(X, suffix) X(void, InitializeAArch64##suffix, void)
#else
#define SM_LLVM_TARGET(X, suffix) X(void, InitializeX86##suffix, void)
#endif

/* LLVMOrcCSymbolMapPair */
typedef struct {
    void *name;
    uint64_t address;
    uint8_t generic_flags, target_flags;
} sm_llvm_symbol;

enum {
    SM_LLVM_OPTIMISE_LESS = 1,  /* LLVMCodeGenOptLevel */
    SM_LLVM_RELOCATABLE = 2,    /* LLVMRelocPIC */
    SM_LLVM_SMALL_MODEL = 3,    /* LLVMCodeModelSmall */
    SM_LLVM_OBJECT_FILE = 1,    /* LLVMCodeGenFileType */
    SM_LLVM_RETURN_STATUS = 2,  /* LLVMVerifierFailureAction */
    SM_LLVM_EXPORTED_SYMBOL = 1 /* LLVMJITSymbolGenericFlags */
};

/* Rows are (result, name without "LLVM", parameters). */
#define SM_LLVM_FUNCTIONS(X)                                                                   \
    SM_LLVM_TARGET(X, TargetInfo)                                                              \
    SM_LLVM_TARGET(X, Target)                                                                  \
    SM_LLVM_TARGET(X, TargetMC)                                                                \
    SM_LLVM_TARGET(X, AsmPrinter)                                                              \
    X(void, GetVersion, unsigned *, unsigned *, unsigned *)                                    \
    X(char *, GetHostCPUName, void)                                                            \
    X(char *, GetHostCPUFeatures, void)                                                        \
    X(void, DisposeMessage, char *)                                                            \
    X(char *, GetErrorMessage, void *)                                                         \
    X(void, DisposeErrorMessage, char *)                                                       \
    X(void, ConsumeError, void *)                                                              \
    X(int, GetTargetFromTriple, const char *, void **, char **)                                \
    X(void *, CreateTargetMachine, void *, const char *, const char *, const char *, int, int, \
      int)                                                                                     \
    X(void, DisposeTargetMachine, void *)                                                      \
    X(void *, CreateTargetDataLayout, void *)                                                  \
    X(void, DisposeTargetData, void *)                                                         \
    X(void *, ContextCreate, void)                                                             \
    X(void, ContextDispose, void *)                                                            \
    X(void *, CreateMemoryBufferWithMemoryRangeCopy, const char *, size_t, const char *)       \
    X(const char *, GetBufferStart, void *)                                                    \
    X(size_t, GetBufferSize, void *)                                                           \
    X(void, DisposeMemoryBuffer, void *)                                                       \
    X(int, ParseIRInContext, void *, void *, void **, char **)                                 \
    X(int, VerifyModule, void *, int, char **)                                                 \
    X(void, SetTarget, void *, const char *)                                                   \
    X(void, SetModuleDataLayout, void *, void *)                                               \
    X(void *, GetNamedFunction, void *, const char *)                                          \
    X(void, SetValueName2, void *, const char *, size_t)                                       \
    X(void *, CreatePassBuilderOptions, void)                                                  \
    X(void, DisposePassBuilderOptions, void *)                                                 \
    X(void *, RunPasses, void *, const char *, void *, void *)                                 \
    X(int, TargetMachineEmitToMemoryBuffer, void *, void *, int, char **, void **)             \
    X(void *, OrcCreateLLJIT, void **, void *)                                                 \
    X(void *, OrcLLJITGetMainJITDylib, void *)                                                 \
    X(void *, OrcLLJITGetExecutionSession, void *)                                             \
    X(void, OrcExecutionSessionSetErrorReporter, void *, void (*)(void *, void *), void *)     \
    X(void *, OrcExecutionSessionGetSymbolStringPool, void *)                                  \
    X(void, OrcSymbolStringPoolClearDeadEntries, void *)                                       \
    X(void *, OrcLLJITMangleAndIntern, void *, const char *)                                   \
    X(void *, OrcAbsoluteSymbols, sm_llvm_symbol *, size_t)                                    \
    X(void *, OrcJITDylibDefine, void *, void *)                                               \
    X(void, OrcDisposeMaterializationUnit, void *)                                             \
    X(void *, OrcJITDylibCreateResourceTracker, void *)                                        \
    X(void *, OrcLLJITAddObjectFileWithRT, void *, void *, void *)                             \
    X(void *, OrcLLJITLookup, void *, uint64_t *, const char *)                                \
    X(void *, OrcResourceTrackerRemove, void *)                                                \
    X(void, OrcReleaseResourceTracker, void *)

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments make up a declaration
#define SM_LLVM_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct {
    SM_LLVM_FUNCTIONS(SM_LLVM_MEMBER)
} sm_llvm;
#undef SM_LLVM_MEMBER

/* Loads the library that $SHARDMILL_LLVM names, or else Debian's, and initialises this processor's
 * target. After a success, further calls do nothing. Any thread may call it. */
sm_status sm_llvm_load(const sm_llvm **out, sm_error *err);

/* Turns an LLVMErrorRef, which may be NULL, into a status. */
sm_status sm_llvm_check(const sm_llvm *llvm, void *error, sm_error *err);

#endif
