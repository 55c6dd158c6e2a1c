/* Which bodies this processor can run. */
#pragma once
#include "kernels.h"

#if HAS_VNNI_BODIES
#include <cpuid.h>
#elif HAS_NEON_BODY && !defined(__ARM_FEATURE_DOTPROD)
#include <sys/auxv.h>
#endif

enum { MAX_BODIES = 4 };

extern const Kernels portable_kernels, avx2_kernels, avx_vnni_kernels, avx512_vnni_kernels, neon_kernels;

/* Fills `bodies`, fastest first, and returns their number. */
static int usable_bodies(const Kernels **bodies) {
    int count = 0;
#if HAS_VNNI_BODIES
    unsigned eax = 0, ebx, ecx, edx;
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni")) bodies[count++] = &avx512_vnni_kernels;
    if (__builtin_cpu_supports("avx2") && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & 1 << 4)
        bodies[count++] = &avx_vnni_kernels;
#endif
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) bodies[count++] = &avx2_kernels, avx_vnni_kernels, avx512_vnni_kernels;
#endif
#if HAS_NEON_BODY && defined(__ARM_FEATURE_DOTPROD)
    bodies[count++] = &neon_kernels;
#elif HAS_NEON_BODY
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) bodies[count++] = &neon_kernels;
#endif
    bodies[count++] = &portable_kernels;
    return count;
}
