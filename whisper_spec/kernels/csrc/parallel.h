/* Runs a job's tasks on several threads, each with scratch memory of its own. */
#pragma once
#include <stdlib.h>

#include "kernels.h"

#ifdef _OPENMP
#include <omp.h>
#endif

/* Returns 0 when memory ran out. */
static int run_tasks(Task task, const void *job, int64_t count, size_t scratch_bytes, int threads) {
    if (count == 0) return 1;
    const size_t stride = round_up(scratch_bytes, 64);
    char *memory = malloc(stride * threads + 63);
    if (!memory) return 0;
    char *scratch = (char *)(((uintptr_t)memory + 63) / 64 * 64);
#ifdef _OPENMP
    /* Always the whole team: libgomp ends and restarts threads when its size changes. */
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (count > 1)
    for (int64_t i = 0; i < count; i++) task(job, i, scratch + stride * omp_get_thread_num());
#else
    for (int64_t i = 0; i < count; i++) task(job, i, scratch);
#endif
    free(memory);
    return 1;
}
