#include "src/backends/cpu/compiler.h"
#include "src/backends/cpu/cpu.h"
#include "src/base/base.h"
#include "src/runtime/device/device.h"

/* A task is a run of units. With this many, little is left for the last thread to finish. */
enum { TASKS_PER_WORKER = 64 };

typedef struct schedule {
    fg_task_plan plan;
    int n_workers;
    size_t workers, worker_bytes; /* Each worker's scratch memory follows the common part. */
} schedule;

_Static_assert(sizeof(schedule) <= FG_SCHEDULE_BYTES, "a step has room for its tasks");

typedef struct wave {
    const fg_prewritten_step *step;
    char *scratch;
    int number;
    int64_t n_units, n_tasks;
} wave;

static const fg_cpu_tasks *kernel_of(const fg_prewritten_step *step)
{
    return ((const fg_cpu_code *)step->kernel->code)->tasks;
}

size_t fg_cpu_schedule_tasks(const fg_device *device, fg_prewritten_step *step)
{
    const int n_threads = ((const fg_cpu *)device->state)->workers.count;
    schedule *s = step->schedule;
    *s = (schedule){0};
    kernel_of(step)->plan(&s->plan, step->job, n_threads);
    s->n_workers = s->plan.cost < FG_THREADED_COST
                       ? 1
                       : (int)fg_least(fg_greatest(s->plan.units[0], 1), n_threads);
    fg_reserve(&s->workers, (size_t)s->plan.common_bytes + 1);
    fg_reserve(&s->worker_bytes, (size_t)s->plan.own_bytes);
    return s->workers + (size_t)s->n_workers * s->worker_bytes;
}

static void run_task(void *context, int worker, int64_t task)
{
    const wave *w = context;
    const schedule *s = w->step->schedule;
    const fg_binding *bindings = w->step->callback ? w->step->callback->bindings : NULL;
    const fg_task_site site = {&s->plan, w->step->job, bindings, w->scratch,
                               w->scratch + s->workers + (size_t)worker * s->worker_bytes};
    const uint64_t mode = fg_float_mode_enter(w->step->fast);
    const int64_t each = w->n_units / w->n_tasks, longer = w->n_units % w->n_tasks;
    const int64_t first = task * each + fg_least(task, longer);
    for (int64_t unit = first; unit < first + each + (task < longer); unit++)
        kernel_of(w->step)->run[w->number](&site, unit);
    fg_stream_fence();
    fg_float_mode_leave(mode);
}

fg_status fg_cpu_launch_tasks(fg_device *device, const fg_prewritten_step *step, void *scratch)
{
    const schedule *s = step->schedule;
    for (wave w = {step, scratch, 0}; w.number < FG_TASK_WAVES; w.number++) {
        w.n_units = s->plan.units[w.number];
        w.n_tasks = fg_least(w.n_units, s->n_workers == 1 ? 1 : TASKS_PER_WORKER * s->n_workers);
        fg_workers_run(&((fg_cpu *)device->state)->workers, (int)fg_least(s->n_workers, w.n_tasks),
                       run_task, &w, w.n_tasks);
    }
    fg_device_count(device, FG_COUNTER_LAUNCHES);
    return FG_OK;
}
