/* Every op of the op table, run at the same points and compared with its reference.
 *
 * All ops share one kernel, in which each has inputs of its own: compiling one apiece would take
 * minutes. Results are in columns, one for each op and operand, with a row for each point. */
#ifndef FG_TESTS_SURVEY_H
#define FG_TESTS_SURVEY_H

#include "tests/harness.h"
#include "tests/numerics/samples.h"

#include "jit/ir/ops.h"

typedef enum quantity { VALUES, SLOPES } quantity;

/* The op's reference, or NULL if it has none or works on integers. */
const reference *float_reference(int op);

/* A callback of MAX_ARITY inputs that applies the op in `*(int *)op`. */
fg_expr one_op(const fg_expr *inputs, void *op);

/* One operand of every point, as a new tensor. */
fg_tensor *operand_tensor(fg_device *device, const samples *s, int operand);

/* Where a result is. A value counts as that of operand 0. */
size_t result_index(const samples *s, int op, int operand, int point);

/* Results from a device, or from plain doubles for NULL. Release them with free(). */
double *run_all_ops(fg_device *device, quantity what, const samples *s);

typedef struct survey {
    quantity what;
    samples samples;
    long double *exact; /* indexed like results */
} survey;

/* Choose points and work out the exact results, which is the slow part. */
survey plan_survey(quantity what, fg_dtype dtype, int n_random);
void free_survey(survey *s);

/* Run a survey and store each op's worst error in `worst_ulp`, unless that is NULL. Describes each
 * op that is past its bound on standard error, and returns how many are. */
int run_survey(const survey *s, fg_device *device, double *worst_ulp);

/* Fails the test unless the device passes the surveys of f32 and f64. */
void check_and_close(const survey by_dtype[2], fg_device *device);

/* The seed decides how the stand-in's approximate instructions err. A real card ignores it. */
enum { N_SEEDS = 8 };
fg_device *open_cuda_with_seed(int seed);

#endif
