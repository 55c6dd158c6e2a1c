/* Runs a job's tasks on several threads, each with scratch memory of its own.
 *
 * On Linux the threads are torch's own, through OpenMP. On macOS and Windows a second OpenMP
 * runtime would abort the process, so there they come from the system's pool. */
#pragma once
#include <stdlib.h>

#include "kernels.h"

#if defined(_WIN32)
#include <windows.h>
typedef volatile LONG Counter;
#define take_number(counter) (InterlockedIncrement(counter) - 1)
#else
#include <stdatomic.h>
typedef atomic_long Counter;
#define take_number(counter) atomic_fetch_add(counter, 1)
#endif

typedef struct {
    Task task;
    const void *job;
    int64_t count;
    char *scratch;
    size_t stride;
    Counter next_task, next_thread;
} Team;

/* Each thread takes tasks until none is left, so one that comes late holds nothing up. */
static void work(Team *team) {
    char *scratch = team->scratch + team->stride * take_number(&team->next_thread);
    for (int64_t i; (i = take_number(&team->next_task)) < team->count;) team->task(team->job, i, scratch);
}

#if defined(_OPENMP)
static void work_together(Team *team, int threads) {
    /* Always the whole team: libgomp ends and restarts threads when its size changes. */
#pragma omp parallel num_threads(threads)
    work(team);
}
#elif defined(__APPLE__)
#include <dispatch/dispatch.h>
static void pool_work(void *team, size_t index) { (void)index, work(team); }

static void work_together(Team *team, int threads) {
    dispatch_apply_f((size_t)smaller(threads, team->count), DISPATCH_APPLY_AUTO, team, pool_work);
}
#elif defined(_WIN32)
static void CALLBACK pool_work(PTP_CALLBACK_INSTANCE instance, void *team, PTP_WORK item) {
    (void)instance, (void)item, work(team);
}

static void work_together(Team *team, int threads) {
    PTP_WORK item = CreateThreadpoolWork(pool_work, team, NULL);
    for (int i = 1; item && i < smaller(threads, team->count); i++) SubmitThreadpoolWork(item);
    work(team);
    if (!item) return;
    WaitForThreadpoolWorkCallbacks(item, TRUE); /* cancels those that never began */
    CloseThreadpoolWork(item);
}
#else
static void work_together(Team *team, int threads) { (void)threads, work(team); }
#endif

/* Returns 0 when memory ran out. */
static int run_tasks(Task task, const void *job, int64_t count, size_t scratch_bytes, int threads) {
    if (count == 0) return 1;
    const size_t stride = round_up(scratch_bytes, 64);
    char *memory = malloc(stride * threads + 63);
    if (!memory) return 0;
    Team team = {task, job, count, (char *)(((uintptr_t)memory + 63) / 64 * 64), stride, 0, 0};
    if (count > 1 && threads > 1) work_together(&team, threads);
    else work(&team);
    free(memory);
    return 1;
}
