/* The workloads, written as a user of fusegrad would write them. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include "job.h"

typedef struct workload {
    const char *kind;
    void (*bind)(job *j);                  /**< load the inputs and make the outputs */
    fg_status (*trace)(fg_function **out); /**< NULL if there is no callback */
    fg_status (*call)(const job *j);
    fg_status (*prepare)(fg_call **out, const job *j); /**< the same call made ahead, or NULL */
    unsigned max_launches; /**< in one call; 0 where the library promises no number */
} workload;

/** The job's loss and gradients, by one call of its function. */
fg_status call_loss(const job *j);

/* These give NULL if there is none. */
const workload *find_among(size_t count, const workload *workloads, const char *kind);
const workload *find_workload(const char *kind);

#endif
