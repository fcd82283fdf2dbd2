/* The interface between the CPU back end and a pre-written kernel. Both include this file.
 *
 * The kernel cuts its job into units, which the back end runs on any threads and in any order. The
 * number of threads may shape the units, but never the order of a sum. */
#ifndef FG_JIT_C_TASKS_H
#define FG_JIT_C_TASKS_H

#include "jit/ir/binding.h"

enum {
    FG_TASK_WAVES = 2,
    FG_THREADED_COST = 16000, /* some 5 microseconds, which is what waking a thread takes */
};

typedef struct fg_task_plan {
    long long units[FG_TASK_WAVES]; /* A wave starts when the one before has ended. */
    double cost;                    /* of them all, in instructions */
    long long common_bytes;         /* of scratch memory for all units */
    long long own_bytes;            /* and for each while it runs */
    long long detail[16];           /* the kernel's own */
} fg_task_plan;

typedef struct fg_task_site {
    const fg_task_plan *plan;
    const void *job;
    const fg_binding *bindings;
    void *common, *own; /* aligned for any vector, and not cleared */
} fg_task_site;

/* A kernel exports one of these, named fg_tasks. */
typedef struct fg_cpu_tasks {
    void (*plan)(fg_task_plan *zeroed, const void *job, int n_threads);
    void (*run[FG_TASK_WAVES])(const fg_task_site *, long long unit);
} fg_cpu_tasks;

/* Along the axes from 2 on. */
static inline long long batch_offset(const long long *strides, const long long *index, int rank)
{
    long long offset = 0;
    for (int axis = 2; axis < rank; axis++)
        offset += index[axis] * strides[axis];
    return offset;
}

#endif
