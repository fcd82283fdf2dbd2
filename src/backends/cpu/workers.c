#include "src/backends/cpu/workers.h"

#include "src/base/base.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* About 100 microseconds: a loop of calls finds the threads awake, and an idle program costs
 * nothing. */
enum { SPINS = 4000 };

static const uint64_t QUIT = UINT64_MAX;

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static bool invites(uint64_t offer, int worker)
{
    return (uint32_t)offer > 0 && (uint64_t)worker < offer >> 32;
}

static void take_tasks(fg_workers *w, int worker)
{
    for (uint64_t offer = w->offer; offer != QUIT && invites(offer, worker);) {
        if (!atomic_compare_exchange_weak(&w->offer, &offer, offer - 1))
            continue;
        w->run(w->context, worker, w->n_tasks - (uint32_t)offer);
        w->unfinished--;
        offer = w->offer;
    }
}

static void await_offer(fg_workers *w, int worker)
{
    for (int spin = 0; spin < SPINS; spin++, relax()) {
        if (invites(w->offer, worker))
            return;
    }
    pthread_mutex_lock(&w->lock);
    w->asleep++;
    while (!invites(w->offer, worker))
        pthread_cond_wait(&w->wake, &w->lock);
    w->asleep--;
    pthread_mutex_unlock(&w->lock);
}

static void make_offer(fg_workers *w, uint64_t offer)
{
    w->offer = offer;
    if (w->asleep > 0) {
        pthread_mutex_lock(&w->lock);
        pthread_cond_broadcast(&w->wake);
        pthread_mutex_unlock(&w->lock);
    }
}

static void *serve(void *workers)
{
    fg_workers *w = workers;
    const int worker = ++w->numbered;
    while (w->offer != QUIT) {
        await_offer(w, worker);
        take_tasks(w, worker);
    }
    return NULL;
}

static void start(fg_workers *w)
{
    *w = (fg_workers){.count = w->count, .process = getpid()};
    pthread_mutex_init(&w->lock, NULL);
    pthread_cond_init(&w->wake, NULL);

    /* Threads inherit the mask, and the program's signals are not theirs to take. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    while (w->n_threads < w->count - 1 &&
           pthread_create(&w->threads[w->n_threads], NULL, serve, w) == 0)
        w->n_threads++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

fg_status fg_workers_init(fg_workers *workers, int part, int n_parts)
{
    cpu_set_t allowed;
    long count = FG_MAX_THREADS;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) < count)
        count = CPU_COUNT(&allowed);
    count = count > n_parts ? (count + n_parts - 1 - part) / n_parts : 1;
    FG_TRY(fg_setting_number("FUSEGRAD_THREADS", 1, FG_MAX_THREADS, &count));
    *workers = (fg_workers){.count = (int)count};
    return FG_OK;
}

void fg_workers_free(fg_workers *workers)
{
    if (workers->process != getpid())
        return;
    make_offer(workers, QUIT);
    for (int i = 0; i < workers->n_threads; i++)
        pthread_join(workers->threads[i], NULL);
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->lock);
}

void fg_workers_run(fg_workers *workers, int most, fg_task *run, void *context, int64_t n_tasks)
{
    if (most < 2) {
        for (int64_t task = 0; task < n_tasks; task++)
            run(context, 0, task);
        return;
    }
    if (workers->process != getpid())
        start(workers);
    workers->run = run;
    workers->context = context;
    workers->unfinished = workers->n_tasks = n_tasks;
    make_offer(workers, (uint64_t)most << 32 | (uint64_t)n_tasks);
    take_tasks(workers, 0);
    for (int spin = 0; workers->unfinished > 0; spin += spin < SPINS) {
        if (spin < SPINS)
            relax();
        else
            sched_yield();
    }
}
