#include "src/backends/cpu/compiler.h"
#include "src/backends/cpu/cpu.h"
#include "src/base/base.h"
#include "src/runtime/device/device.h"

/* A task is a run of units. With this many, little is left for the last thread to finish. */
enum { TASKS_PER_WORKER = 64 };

typedef struct schedule {
    fg_task_plan plan;
    int n_workers;
    size_t workers, worker_bytes; /* in the scratch memory */
} schedule;

_Static_assert(sizeof(schedule) <= FG_SCHEDULE_BYTES, "a pass has room for its tasks");

typedef struct phase {
    const fg_pass *pass;
    char *scratch;
    int number;
    int64_t n_units, n_tasks;
} phase;

static const fg_cpu_tasks *kernel_of(const fg_pass *pass)
{
    return ((const fg_cpu_code *)pass->kernel->code)->tasks;
}

size_t fg_cpu_schedule_tasks(const fg_device *device, fg_pass *pass)
{
    const int n_threads = ((const fg_cpu *)device->state)->workers.count;
    schedule *s = pass->schedule;
    *s = (schedule){0};
    kernel_of(pass)->plan(&s->plan, pass->job, n_threads);
    s->n_workers = s->plan.cost < FG_THREADED_COST
                       ? 1
                       : (int)fg_least(fg_greatest(s->plan.units[0], 1), n_threads);
    fg_reserve(&s->workers, (size_t)s->plan.common_bytes + 1);
    fg_reserve(&s->worker_bytes, (size_t)s->plan.own_bytes);
    return s->workers + (size_t)s->n_workers * s->worker_bytes;
}

static void run_task(void *context, int worker, int64_t task)
{
    const phase *p = context;
    const schedule *s = p->pass->schedule;
    const fg_task_site site = {&s->plan, p->pass->job, p->pass->bindings, p->scratch,
                               p->scratch + s->workers + (size_t)worker * s->worker_bytes};
    const uint64_t mode = fg_float_mode_enter(p->pass->signature->fast);
    const int64_t each = p->n_units / p->n_tasks, longer = p->n_units % p->n_tasks;
    const int64_t first = task * each + fg_least(task, longer);
    for (int64_t unit = first; unit < first + each + (task < longer); unit++)
        kernel_of(p->pass)->run[p->number](&site, unit);
    fg_stream_fence();
    fg_float_mode_leave(mode);
}

fg_status fg_cpu_launch_tasks(fg_device *device, const fg_pass *pass, void *scratch)
{
    const schedule *s = pass->schedule;
    for (phase p = {pass, scratch, 0}; p.number < FG_TASK_PHASES; p.number++) {
        p.n_units = s->plan.units[p.number];
        p.n_tasks = fg_least(p.n_units, s->n_workers == 1 ? 1 : TASKS_PER_WORKER * s->n_workers);
        fg_workers_run(&((fg_cpu *)device->state)->workers, (int)fg_least(s->n_workers, p.n_tasks),
                       run_task, &p, p.n_tasks);
    }
    fg_device_count(device, FG_COUNTER_LAUNCHES);
    return FG_OK;
}
