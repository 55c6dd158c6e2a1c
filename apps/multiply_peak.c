/* Prints the most multiply-adds a second that one x86 core can do in the linear kernel's instructions,
 * and in attention's, if it did nothing else. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512VNNI__)
#define STEP(n) "vpdpbusd %zmm0, %zmm1, %zmm" #n ";"
#define LINEAR 64.0
#define ATTENTION 32.0
#elif defined(__AVXVNNI__)
#define STEP(n) "{vex} vpdpbusd %ymm0, %ymm1, %ymm" #n ";"
#define LINEAR 32.0
#define ATTENTION 16.0
#else
#define STEP(n) "vpmaddwd %ymm0, %ymm1, %ymm" #n ";"
#define LINEAR (32.0 * 4 / 5) /* every fifth multiply only widens */
#define ATTENTION 16.0
#endif

int main(void) {
    const long turns = 50000000;
    const clock_t started = clock();
    for (long i = 0; i < turns; i++)
        __asm__ volatile(STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7) STEP(8) STEP(9) STEP(10) STEP(11) STEP(12) STEP(13));
    const double rate = 12.0 * turns * CLOCKS_PER_SEC / (double)(clock() - started);
    printf("%g %g\n", rate * LINEAR, rate * ATTENTION);
}
