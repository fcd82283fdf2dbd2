/* Some of a batch's fits, as the host and the kernels both see them. */
#ifndef FG_KERNELS_FIT_JOB_H
#define FG_KERNELS_FIT_JOB_H

enum { FG_FIT_AXES = 4 };

/* As fg_stop, which kernels cannot include. */
enum {
    FG_FIT_RUNNING,
    FG_FIT_CONVERGED,
    FG_FIT_INDETERMINATE,
    FG_FIT_LIMIT,
    FG_FIT_STALLED,
    FG_FIT_CANCELLED,
    FG_FIT_SKIPPED,
    FG_FIT_TOO_FEW_POINTS,
    FG_FIT_NOT_FINITE,
    FG_FIT_OUT_OF_BOUNDS,
    FG_FIT_OUT_OF_RANGE,
};

enum { FG_MAP_F32, FG_MAP_F64, FG_MAP_I32, FG_MAP_I64, FG_MAP_BYTE };

/* Something that each fit has. It is absent if it has no data. */
typedef struct fg_fit_map {
    void *data;
    long long strides[FG_FIT_AXES], parameter_strides[2]; /* in elements, innermost first */
    int type;
} fg_fit_map;

enum {
    FG_MAP_START,
    FG_MAP_LOWER,
    FG_MAP_UPPER,
    FG_MAP_MASK,
    FG_MAP_FIRSTS,
    FG_MAP_LENGTHS,
    FG_MAP_VALUES, /* The maps from here on are written. */
    FG_MAP_ERRORS,
    FG_MAP_COVARIANCE,
    FG_MAP_STOPS,
    FG_MAP_ITERATIONS,
    FG_MAP_COSTS,
    FG_MAP_RSS,
    FG_N_MAPS,
};

typedef struct fg_fit_rules {
    int n_parameters, max_evaluations;
    int is_f32, has_absolute_errors;
    double tolerance;
    unsigned long long fixed; /* Each parameter has a bit. */

    /* Likewise: its slope may be 0 at every point because of the data, or because terms cancel. */
    unsigned long long may_lack_slope;
    int has_traced_loss;
    int gives_errors, measures_hessian; /* The second is set for the errors under a traced loss. */
} fg_fit_rules;

/* The pass's axis 0 has the samples, and its others are these. */
typedef struct fg_fit_job {
    fg_fit_rules rules;
    fg_fit_map maps[FG_N_MAPS];
    long long extents[FG_FIT_AXES], n_samples;
    long long first, count; /* This launch runs these fits. */
    int rank, is_cancelled;
    int first_supplied; /* The kernel supplies the callback's inputs from this one on. */
} fg_fit_job;

#endif
