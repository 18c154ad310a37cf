// Internal: which instruction sets the kernels are compiled for. Include before any of Highway.
//
// AVX-512, AVX2, NEON and Highway's baseline are kept. The others would each add a copy of every
// kernel for little gain, and SVE's vectors cannot be held in arrays.
#pragma once

#ifdef NEARHOP_ONE_SIMD_TARGET
#define NEARHOP_BEST_X86_TARGET HWY_AVX2
#else
#define NEARHOP_BEST_X86_TARGET HWY_AVX3
#endif

// Better targets have lower bits.
#define HWY_DISABLED_TARGETS                                                                 \
  ((NEARHOP_BEST_X86_TARGET - 1) | HWY_SSE4 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | \
   HWY_SVE2_128)
