/* Parses a module, runs a few passes on it, and has LLVM's back end make an object file. */
#include "exec/codegen/jit/object.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/map.h"

#if defined(__aarch64__)
static const char triple[] = "aarch64-unknown-linux-gnu";
#else
static const char triple[] = "x86_64-unknown-linux-gnu";
#endif

/* The text is already vector code, so the passes only put variables in registers, share equal
 * values, and move invariants out of loops. */
static const char passes[] = "function(sroa,early-cse,simplifycfg,loop-mssa(licm),adce)";

static const char *features_of(sm_isa isa)
{
    if (sm_code_uses_sve(isa))
        return "+neon,+sve";
    switch (sm_isa_vectors(isa)) {
    case SM_ISA_NEON:
        return "+neon,-sve";
    case SM_ISA_AVX512:
        return "+avx512f,+avx512bw,+avx512dq,+avx512vl,+evex512,+fma,+f16c";
    default:
        return "+avx2,+fma,+f16c,-avx512f";
    }
}

sm_code_target sm_code_target_create(sm_arena *arena, const sm_llvm *llvm, sm_isa isa)
{
    char *name = llvm->GetHostCPUName(), *features = llvm->GetHostCPUFeatures();
    sm_code_target target = {
        .llvm = llvm,
        .name = sm_format(arena, "%s", name),
        .features = sm_format(arena, "%s%s%s", features, *features ? "," : "", features_of(isa))};
    llvm->DisposeMessage(name);
    llvm->DisposeMessage(features);
    unsigned version[3];
    llvm->GetVersion(&version[0], &version[1], &version[2]);
    const char *all = sm_format(arena, "%u.%u.%u %s %s %s %s", version[0], version[1], version[2],
                                triple, target.name, target.features, passes);
    target.hash = sm_hash(0, all, strlen(all));
    return target;
}

sm_code_key sm_code_key_of(const sm_code_target *target, sm_bytes text)
{
    sm_code_key key;
    const uLong crc = crc32_z((uint32_t)target->hash, (const Bytef *)text.data, text.size);
    snprintf(key.text, sizeof key.text, "%016" PRIx64 "%08" PRIx32 "%08" PRIx32,
             sm_hash(target->hash, text.data, text.size), (uint32_t)crc, (uint32_t)text.size);
    return key;
}

/* For the functions of LLVM that give a flag and a message. Frees the message. */
static sm_status report(const sm_llvm *llvm, int failed, char **message, sm_error *err)
{
    if (failed)
        sm_error_set(err, SM_FAILED, SM_NOWHERE, "%.*s", (int)strcspn(*message, "\n"), *message);
    llvm->DisposeMessage(*message);
    *message = NULL;
    return failed ? SM_FAILED : SM_OK;
}

static sm_status parse(const sm_llvm *llvm, void *context, sm_bytes text, void **module,
                       sm_error *err)
{
    char *message = NULL;
    void *buffer = llvm->CreateMemoryBufferWithMemoryRangeCopy(text.data, text.size, "code");
    SM_TRY(report(llvm, llvm->ParseIRInContext(context, buffer, module, &message), &message, err));
    return report(llvm, llvm->VerifyModule(*module, SM_LLVM_RETURN_STATUS, &message), &message,
                  err);
}

static sm_status optimise(const sm_llvm *llvm, void *machine, void *module, sm_error *err)
{
    void *layout = llvm->CreateTargetDataLayout(machine);
    llvm->SetTarget(module, triple);
    llvm->SetModuleDataLayout(module, layout);
    llvm->DisposeTargetData(layout);
    void *options = llvm->CreatePassBuilderOptions();
    void *error = llvm->RunPasses(module, passes, machine, options);
    llvm->DisposePassBuilderOptions(options);
    return sm_llvm_check(llvm, error, err);
}

static sm_status translate(const sm_llvm *llvm, void *machine, void *module, sm_bytes *out,
                           sm_error *err)
{
    char *message = NULL;
    void *buffer = NULL;
    const int failed = llvm->TargetMachineEmitToMemoryBuffer(machine, module, SM_LLVM_OBJECT_FILE,
                                                             &message, &buffer);
    SM_TRY(report(llvm, failed, &message, err));
    const size_t size = llvm->GetBufferSize(buffer);
    char *copy = malloc(size);
    if (copy)
        memcpy(copy, llvm->GetBufferStart(buffer), size);
    llvm->DisposeMemoryBuffer(buffer);
    *out = (sm_bytes){copy, size};
    return copy ? SM_OK : sm_fail(err, SM_NO_MEMORY, SM_NOWHERE, "out of memory");
}

static sm_status compile_in(const sm_llvm *llvm, void *machine, void *context, sm_bytes text,
                            const sm_code_key *key, sm_bytes *out, sm_error *err)
{
    void *module = NULL;
    SM_TRY(parse(llvm, context, text, &module, err));
    llvm->SetValueName2(llvm->GetNamedFunction(module, SM_CODE_ENTRY), key->text,
                        strlen(key->text));
    SM_TRY(optimise(llvm, machine, module, err));
    return translate(llvm, machine, module, out, err);
}

sm_status sm_object_compile(const sm_code_target *target, sm_bytes text, const sm_code_key *key,
                            sm_bytes *out, sm_error *err)
{
    const sm_llvm *llvm = target->llvm;
    char *message = NULL;
    void *back_end = NULL;
    SM_TRY(report(llvm, llvm->GetTargetFromTriple(triple, &back_end, &message), &message, err));
    void *machine =
        llvm->CreateTargetMachine(back_end, triple, target->name, target->features,
                                  SM_LLVM_OPTIMISE_LESS, SM_LLVM_RELOCATABLE, SM_LLVM_SMALL_MODEL);
    void *context = llvm->ContextCreate(); /* which owns the module */
    const sm_status status = compile_in(llvm, machine, context, text, key, out, err);
    llvm->ContextDispose(context);
    llvm->DisposeTargetMachine(machine);
    return status;
}
