/* Which instruction sets this processor has. */
#include "exec/cpu.h"

#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

static const char *const isa_names[SM_ISA_COUNT] = {
    [SM_ISA_PORTABLE] = "portable",
    [SM_ISA_NEON] = "neon",
    [SM_ISA_AVX2] = "avx2",
    [SM_ISA_AVX512] = "avx512",
};

const char *sm_isa_name(sm_isa isa)
{
    return isa_names[isa];
}

#if defined(__x86_64__)

/* These match the flags that the Makefile gives to *_avx2.c and *_avx512.c. The builtin also checks
 * that the operating system saves the wide registers, but clang's does not know F16C. */
static bool has_avx2(void)
{
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

#endif

bool sm_isa_available(sm_isa isa)
{
    switch (isa) {
#if defined(__x86_64__)
    case SM_ISA_AVX2:
        return has_avx2();
    case SM_ISA_AVX512:
        return has_avx512();
#elif defined(__aarch64__)
    case SM_ISA_NEON: /* part of the base architecture */
#endif
    case SM_ISA_PORTABLE:
        return true;
    default:
        return false;
    }
}

sm_isa sm_isa_best(void)
{
    sm_isa isa = SM_ISA_COUNT - 1;
    while (!sm_isa_available(isa))
        isa--;
    return isa;
}

sm_status sm_isa_from_name(const char *name, sm_isa *out, sm_error *err)
{
    char choices[SM_ISA_COUNT * 16] = "";
    bool known = false;
    for (sm_isa isa = 0; isa < SM_ISA_COUNT; isa++) {
        bool matches = strcmp(name, isa_names[isa]) == 0;
        known |= matches;
        if (!sm_isa_available(isa))
            continue;
        if (matches) {
            *out = isa;
            return SM_OK;
        }
        size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, "%s%s", used ? ", " : "", isa_names[isa]);
    }
    return sm_fail(err, SM_BAD_INPUT, SM_NOWHERE,
                   "instruction set '%s' is %s; this processor has %s", name,
                   known ? "not available" : "unknown", choices);
}

sm_cpu sm_cpu_plain(sm_isa isa)
{
    return (sm_cpu){.isa = isa, .l1_bytes = 32 << 10, .l2_bytes = 256 << 10, .l3_bytes = 4 << 20};
}
