/* Loops inside a callback, which are compiled as loops and have exact derivatives.
 *
 * Each macro below takes a statement as its body, as `for` does. In a trace the body runs once, and
 * may use any expression from around it. With no trace open on the thread, it really iterates, on
 * plain numbers. A body may `continue`, but must not leave by `break`, `goto` or `return`.
 *
 * An expression that depends on a loop's index or state leaves the loop only as its result. A count
 * may differ from item to item, and one that is negative gives no steps. */
#ifndef FUSEGRAD_LOOPS_H
#define FUSEGRAD_LOOPS_H

#include <fusegrad/device.h>
#include <fusegrad/expr.h>

enum {
    FG_MAX_LOOP_DEPTH = 8,           /**< loops inside each other */
    FG_MAX_LOOPS = 256,              /**< in a function; a minimum or a maximum counts twice */
    FG_DEFAULT_MAX_STEPS = 10000000, /**< see fg_device_set_max_steps() */
};

/** The most steps that a loop's count may ask for. */
#define FG_MAX_LOOP_STEPS ((int64_t)1 << 40)

/**
 * The extent of an axis of an input, as an integer. A new extent compiles nothing.
 *
 * An `axis` of -1 is the last. Others count from the first that fg_take() has not yet consumed. The
 * items' own axes cannot be measured, and an input that is only measured may have any shape.
 */
FG_API fg_expr fg_length(fg_expr x, int axis);

/**
 * Entry `k` of the last axis of an input, or of what fg_take() gave. It consumes that axis, as
 * fg_at() does. An entry that is out of range is a bad index: see structure.h.
 */
FG_API fg_expr fg_element(fg_expr x, fg_expr k);

/** `x`, as a new variable that fg_grad() can differentiate in. */
FG_API fg_expr fg_variable(fg_expr x);

/**
 * Runs the body for each integer `i` from 0 to `count` - 1. The body reads and replaces the `n`
 * expressions of the array `state`, which afterwards holds the last state.
 *
 * A value of the state is a real, unless it starts as a traced integer: then it must stay one.
 */
#define fg_loop(i, count, n, state) FG_FOR_(i, fg_loop_begin(FG_OPERAND_(count), n, state))

/** The same while `condition` holds, which is evaluated before each step. */
#define fg_while_loop(condition, n, state)                                                         \
    for (fg_loop_run fg_run_ = fg_while_begin(n, state);                                           \
         fg_loop_next(&fg_run_, 0) && fg_while_holds(&fg_run_, FG_OPERAND_(condition));)

/* Reductions over `j` from 0 to `count` - 1. The body sets the variable `term`, which afterwards
 * holds the result. Ties for a minimum or a maximum share its slope evenly, and the first of them
 * gives its position. A NaN wins. With no terms, a position is -1. */
#define fg_sum_over(j, count, term) FG_REDUCE_(FG_SUM_OVER, j, count, term)
#define fg_min_over(j, count, term) FG_REDUCE_(FG_MIN_OVER, j, count, term)
#define fg_max_over(j, count, term) FG_REDUCE_(FG_MAX_OVER, j, count, term)
#define fg_logsumexp_over(j, count, term) FG_REDUCE_(FG_LOGSUMEXP_OVER, j, count, term)
#define fg_argmin_over(j, count, term) FG_REDUCE_(FG_ARGMIN_OVER, j, count, term)
#define fg_argmax_over(j, count, term) FG_REDUCE_(FG_ARGMAX_OVER, j, count, term)

/**
 * Sets how many steps an fg_while_loop() may take in later calls, and in those prepared later.
 *
 * One that would take more ends its call with FG_ERR_LIMIT, even in a branch that is not taken, and
 * the outputs then mean nothing. The default is FUSEGRAD_MAX_STEPS, or else FG_DEFAULT_MAX_STEPS.
 */
FG_API fg_status fg_device_set_max_steps(fg_device *device, int64_t steps);

/* The functions behind the macros, which other languages call. */

typedef enum fg_loop_reduction {
    FG_SUM_OVER,
    FG_MIN_OVER,
    FG_MAX_OVER,
    FG_LOGSUMEXP_OVER,
    FG_ARGMIN_OVER,
    FG_ARGMAX_OVER,
} fg_loop_reduction;

/** A loop in progress. Its fields are private. */
typedef struct fg_loop_run {
    int kind, n_values, depth;
    fg_expr *values;
    struct fg_graph *graph;
    int64_t step, count;
    double partial[2];
} fg_loop_run;

FG_API fg_loop_run fg_loop_begin(fg_expr count, int n, fg_expr *state);
FG_API fg_loop_run fg_while_begin(int n, fg_expr *state);
FG_API fg_loop_run fg_reduction_begin(fg_loop_reduction reduction, fg_expr count, fg_expr *term);

/** Whether the body is to run, with `*index` unless that is NULL. If not, the loop has ended. */
FG_API bool fg_loop_next(fg_loop_run *run, fg_expr *index);

/** Follows each fg_loop_next() of a while loop that gave true. If it gives false, that has ended.
 */
FG_API bool fg_while_holds(fg_loop_run *run, fg_expr condition);

#define FG_REDUCE_(reduction, j, count, term)                                                      \
    FG_FOR_(j, fg_reduction_begin(reduction, FG_OPERAND_(count), &(term)))
#define FG_FOR_(i, begin)                                                                          \
    for (fg_loop_run i##_run_ = begin, *i##_once_ = &i##_run_; i##_once_; i##_once_ = 0)           \
        for (fg_expr i; fg_loop_next(&i##_run_, &i);)

#ifdef __cplusplus
#define FG_OPERAND_(x) (x)
#else
#define FG_OPERAND_(x) FG_EXPR(x)
#define fg_length(x, axis) fg_length(FG_EXPR(x), axis)
#define fg_element(x, k) fg_element(FG_EXPR(x), FG_EXPR(k))
#define fg_variable(x) fg_variable(FG_EXPR(x))
#endif

#endif
