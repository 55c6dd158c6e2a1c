/* Which bodies this processor can run. */
#pragma once
#include "kernels.h"

enum { MAX_BODIES = 4 };

extern const Kernels portable_kernels, avx2_kernels;

/* Fills `bodies`, fastest first, and returns their number. */
static int usable_bodies(const Kernels **bodies) {
    int count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) bodies[count++] = &avx2_kernels;
#endif
    bodies[count++] = &portable_kernels;
    return count;
}
