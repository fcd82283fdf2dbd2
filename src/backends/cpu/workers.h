/* The threads that run a CPU device's tasks.
 *
 * The caller takes tasks too, and waits only for those that another thread has begun. A pool that
 * waits for every thread to report, as pthreadpool and OpenMP do, stalls for a whole time slice
 * whenever another program holds a core. */
#ifndef FG_BACKENDS_CPU_WORKERS_H
#define FG_BACKENDS_CPU_WORKERS_H

#include <fusegrad/base.h>

#include <pthread.h>
#include <sys/types.h>

enum { FG_MAX_THREADS = 512 };

/* No two tasks run at once with the same `worker`, which is below the `most` that was asked for. */
typedef void fg_task(void *context, int worker, int64_t task);

typedef struct fg_workers {
    int count;     /* This includes the caller's thread. */
    pid_t process; /* This started the threads, or is 0. A forked child starts its own. */
    int n_threads;
    pthread_t threads[FG_MAX_THREADS];
    pthread_mutex_t lock;
    pthread_cond_t wake;
    _Atomic int numbered, asleep;

    /* A thread may read these while it has an unfinished task. */
    fg_task *run;
    void *context;
    int64_t n_tasks;
    _Atomic uint64_t offer; /* Its high half counts the workers, and its low the tasks left. */
    _Atomic int64_t unfinished;
} fg_workers;

/* There are $FUSEGRAD_THREADS workers, if that is set. Otherwise the CPUs that the process may run
 * on are cut into `n_parts`, and there is a worker for each CPU of this `part`. */
fg_status fg_workers_init(fg_workers *workers, int part, int n_parts);
void fg_workers_free(fg_workers *workers);

/* Runs tasks 0 to n_tasks - 1 in any order. If no thread can be started, the caller runs all. */
void fg_workers_run(fg_workers *workers, int most, fg_task *run, void *context, int64_t n_tasks);

#endif
