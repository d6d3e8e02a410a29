/* Which product kernels each instruction set has. */
#include "exec/kernels/product/gemm.h"

const sm_micro *sm_micro_of(sm_isa isa, sm_type type)
{
    static const sm_micro *const micros[SM_ISA_COUNT][SM_TYPE_COUNT] = {
        [SM_ISA_PORTABLE] = {[SM_S32] = &sm_micro_s32,
                             [SM_S64] = &sm_micro_s64,
                             [SM_F32] = &sm_micro_f32,
                             [SM_F64] = &sm_micro_f64,
                             [SM_C64] = &sm_micro_c64,
                             [SM_C128] = &sm_micro_c128},
#if defined(__aarch64__)
        [SM_ISA_NEON] = {[SM_F32] = &sm_micro_f32_neon, [SM_F64] = &sm_micro_f64_neon},
#elif defined(__x86_64__)
        [SM_ISA_AVX2] = {[SM_S32] = &sm_micro_s32_avx2,
                         [SM_F32] = &sm_micro_f32_avx2,
                         [SM_F64] = &sm_micro_f64_avx2,
                         [SM_C64] = &sm_micro_c64_avx2},
        [SM_ISA_AVX512] = {[SM_S32] = &sm_micro_s32_avx2,
                           [SM_F32] = &sm_micro_f32_avx512,
                           [SM_F64] = &sm_micro_f64_avx512,
                           [SM_C64] = &sm_micro_c64_avx2},
#endif
    };
    const sm_micro *tuned = micros[sm_isa_vectors(isa)][type];
    return tuned ? tuned : micros[SM_ISA_PORTABLE][type];
}

sm_unit sm_unit_of(sm_isa isa, sm_type type)
{
    static sm_unit_maker *const makers[SM_ISA_COUNT][SM_TYPE_COUNT] = {
        [SM_ISA_PORTABLE] = {0},
#if defined(__aarch64__)
        [SM_ISA_NEON_DOT] = {[SM_S8] = sm_unit_s8_neon_dot},
        [SM_ISA_NEON_MMLA] = {[SM_S8] = sm_unit_s8_neon_mmla, [SM_BF16] = sm_unit_bf16_neon_mmla},
        [SM_ISA_SVE] =
            {[SM_S8] = sm_unit_s8_sve, [SM_F32] = sm_unit_f32_sve, [SM_F64] = sm_unit_f64_sve},
        [SM_ISA_SVE_MMLA] = {[SM_S8] = sm_unit_s8_sve_mmla,
                             [SM_BF16] = sm_unit_bf16_sve_mmla,
                             [SM_F32] = sm_unit_f32_sve,
                             [SM_F64] = sm_unit_f64_sve},
#elif defined(__x86_64__)
        [SM_ISA_AVX512_VNNI] = {[SM_S8] = sm_unit_s8_vnni},
        [SM_ISA_AVX512_BF16] = {[SM_S8] = sm_unit_s8_vnni, [SM_BF16] = sm_unit_bf16_avx512},
        [SM_ISA_AMX] = {[SM_S8] = sm_unit_s8_amx, [SM_BF16] = sm_unit_bf16_amx},
#endif
    };
    return makers[isa][type] ? makers[isa][type]() : (sm_unit){0};
}
