/* Fitting a traced model to data by Levenberg-Marquardt: one fit, or a batch of independent ones.
 *
 * A fit computes in f64, whatever its data is stored as. docs/fitting.md has the method.
 */
#ifndef FUSEGRAD_FIT_H
#define FUSEGRAD_FIT_H

#include <fusegrad/team.h>

/** Why a search ended. Only the first is a success, and only the first two are at a minimum. */
typedef enum fg_stop {
    FG_STOP_CONVERGED = 1,
    FG_STOP_INDETERMINATE, /**< at a minimum, but the data cannot tell some parameters apart */
    FG_STOP_LIMIT,         /**< it used up its evaluations */
    FG_STOP_STALLED,       /**< no step helps, but it is at no minimum: a kink, or a plateau */
    FG_STOP_CANCELLED,

    /* Only in a batch, for a fit that never began. */
    FG_STOP_SKIPPED,        /**< by the mask */
    FG_STOP_TOO_FEW_POINTS, /**< for its parameters */
    FG_STOP_NOT_FINITE,     /**< at the start */
    FG_STOP_OUT_OF_BOUNDS,  /**< its start is */
    FG_STOP_OUT_OF_RANGE,   /**< its first sample or its length is */
} fg_stop;

/** "converged", "too_few_points" and so on, or NULL if it is none of those. */
FG_API const char *fg_stop_name(fg_stop stop);

/**
 * Told the fits of a batch that are done, or else the evaluations so far and their limit. It is
 * called on the caller's thread, and cancels the rest by returning false.
 */
typedef bool fg_watcher(int64_t done, int64_t total, void *user);

/** What a point costs, for a residual r = model - observed and a weight w. */
typedef enum fg_fit_loss {
    FG_FIT_SQUARES, /**< w·r² / 2 */
    FG_FIT_HUBER,   /**< the same up to √w·|r| = `scale`, and linear beyond */
    FG_FIT_CAUCHY,  /**< scale² · log(1 + w·r² / scale²) / 2 */
    FG_FIT_POISSON, /**< w times half the deviance of counts */
    FG_FIT_TRACED,  /**< w · point_loss(model, observed), taken for a negative log-likelihood */
} fg_fit_loss;

/** Start from FG_FIT_PROBLEM_INIT. */
typedef struct fg_fit_problem {
    uint32_t size;

    /** Takes the parameters, each one number, and then `inputs`. It has no row operations. */
    const fg_function *model;
    int n_parameters, n_inputs;

    /* These broadcast against each other, and each position is a point. If the model gives several
     * values, `observed` has a last axis for them. Without it, the model gives the residuals.
     * Outside a batch, it must be a scalar or have a value for every point. */
    fg_tensor *const *inputs;
    fg_tensor *observed;
    fg_tensor *weights; /**< optional. A weight of 0 leaves its point out, even a NaN */

    /** The weights are 1/σ², so errors are not scaled by the residuals. Likelihoods imply it. */
    bool weights_are_absolute;

    fg_fit_loss loss;
    double scale; /**< 1 by default */
    const fg_function *point_loss;

    const bool *fixed; /**< optional: for each parameter, whether it stays at its start */

    /** The error left in each parameter, as a share of its size or of its standard error. */
    double tolerance;    /**< 1e-7, and at most 1e-4 */
    int max_evaluations; /**< 2000 */

    fg_watcher *progress; /**< optional */
    void *user;

    /** Optional, and not for a batch: each rank has some of the points. The start is rank 0's. */
    fg_team *team;

    /** Computes in f32 unless a tensor is f64. That is faster, but has 7 digits and less range. */
    bool allow_f32;
} fg_fit_problem;

/* clang-format off */
#define FG_FIT_PROBLEM_INIT(model, n_parameters, n_inputs, inputs, observed) \
    {sizeof(fg_fit_problem), (model), (n_parameters), (n_inputs), (inputs), (observed), NULL, \
     false, FG_FIT_SQUARES, 1, NULL, NULL, 1e-7, 2000, NULL, NULL, NULL, false}
/* clang-format on */

/** A search from one start. The arrays are the caller's, on the host. Start from FG_SEARCH_INIT. */
typedef struct fg_search {
    uint32_t size;
    double *values;              /**< the start, and afterwards the best that was found */
    const double *lower, *upper; /**< optional; infinite where there is no bound */

    /**
     * Optional: standard errors, and their n × n matrix. A parameter's are 0 if it is fixed, NaN if
     * it ends on a bound, and infinite if it is indeterminate. All are NaN short of a minimum.
     */
    double *errors, *covariance;

    /* Results. */
    fg_stop stop;
    int iterations, evaluations;
    double cost;
    double rss;        /**< of a fit: the sum of w·r² */
    int64_t n_points;  /**< of a fit: the residuals whose weight is not 0 */
    int64_t bad_point; /**< of a fit: the first that is not finite at the start, or else -1 */
} fg_search;

/* clang-format off */
#define FG_SEARCH_INIT(values) \
    {sizeof(fg_search), (values), NULL, NULL, NULL, NULL, (fg_stop)0, 0, 0, 0, 0, 0, -1}
/* clang-format on */

/**
 * One fit over all the points, with one launch for each evaluation. It blocks until done.
 *
 * A fit that cannot begin is refused, and keeps its start. Otherwise this returns FG_OK, and
 * `search->stop` says whether it converged.
 */
FG_API fg_status fg_fit(const fg_fit_problem *problem, fg_search *search,
                        const fg_options *options);

/**
 * For a solver of your own: the cost at `values`, its n slopes and the n × n Gauss-Newton matrix,
 * from one launch. For plain squares they are rᵀr / 2, Jᵀr and JᵀJ. Each may be NULL.
 */
FG_API fg_status fg_normal_equations(const fg_fit_problem *problem, const double *values,
                                     double *cost, double *gradient, double *matrix,
                                     const fg_options *options);

/** Tensors for many fits. Only `start` and `values` are needed. Start from FG_FIT_BATCH_INIT. */
typedef struct fg_fit_batch {
    uint32_t size;

    /** The axis of the points' shape that holds a fit's samples; the others broadcast to the fits.
     */
    int axis; /**< -1, the last, by default */

    /* f32 or f64, with a last axis for the parameters. `values` settles the shape of the fits, to
     * which the other tensors that are read broadcast. A fit that never began gets NaN. */
    fg_tensor *start, *values;
    fg_tensor *lower, *upper;
    fg_tensor *errors, *covariance; /**< as in fg_search; the second has two such axes */

    /* For each fit. The integers are i32, i64 or u8, and the mask may be bool. */
    fg_tensor *mask;             /**< a fit with 0 here is skipped */
    fg_tensor *firsts, *lengths; /**< its own run of the samples; by default from 0, to the end */
    fg_tensor *stops, *iterations, *costs, *rss;
} fg_fit_batch;

/* clang-format off */
#define FG_FIT_BATCH_INIT(start, values) \
    {sizeof(fg_fit_batch), -1, (start), (values), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, \
     NULL, NULL, NULL}
/* clang-format on */

/**
 * Run every fit to its end, inside one kernel. Each has its own fg_stop, and none can change
 * another's bits. Only a bad index, or a while loop that passes its limit, fails the whole call.
 * With `progress`, it takes a launch for each tenth of a second.
 */
FG_API fg_status fg_fit_many(const fg_fit_problem *problem, const fg_fit_batch *batch,
                             const fg_options *options);

#endif
