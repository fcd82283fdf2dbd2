/* What the CUDA kernels of attention are launched with. The host and the kernels both include it.
 */
#ifndef FG_KERNELS_ATTENTION_LAUNCH_H
#define FG_KERNELS_ATTENTION_LAUNCH_H

#include "src/kernels/attention/job.h"

enum {
    FG_MERGING_THREADS = 128, /* These all work on one query. */
    FG_SUMMARIZING_THREADS = 128,
    FG_LANES_PER_SUMMARY = 8,
    FG_SUMMARY_REALS = 4,
    FG_PARTIAL_EXTRA_REALS = 2, /* A partial result has these beside its sum of values. */
};

typedef struct fg_attention_launch {
    fg_attention_job job;
    void *scratch; /* Each query has its summary here going backward, or its splits' partials. */
    int splits;    /* This many blocks share a query's keys. */
    int has_wide_offsets;
} fg_attention_launch;

#endif
