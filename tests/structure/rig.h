/* What the suites of components, tables and rows share. Whatever these functions give is freed by
 * clear_rig(), which each suite has as its teardown. */
#ifndef FG_TESTS_STRUCTURE_RIG_H
#define FG_TESTS_STRUCTURE_RIG_H

#include "tests/harness.h"

#include <math.h>

enum { MAX_INPUTS = 16 };

typedef struct shape {
    int rank;
    int64_t extents[4];
} shape;

#define SHAPE(...) ((shape){COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SCALAR ((shape){0})
#define VALUES(...) ((const double[]){__VA_ARGS__})
#define LIST(...) ((fg_tensor *[]){__VA_ARGS__})

/* Opens the device that later tensors are made on, and restarts the random numbers. */
fg_device *use_device(int which, uint64_t seed);
void clear_rig(void);

fg_function *traced(fg_callback *callback, int n_inputs, void *user);
fg_function *traced_many(fg_callback_many *callback, int n_inputs, int n_outputs, void *user);

/* Tensors. Random values lie in [-2, 2] and are exact in f32. A blank holds a value that no test
 * expects, so that an element which a call leaves out shows. */
fg_tensor *keep(fg_tensor *tensor);
fg_tensor *tensor_of(fg_dtype dtype, shape s, const double *values);
fg_tensor *random_tensor(fg_dtype dtype, shape s);
fg_tensor *random_indices(fg_dtype dtype, shape s, int limit);
fg_tensor *blank(fg_dtype dtype, shape s);
fg_tensor *blank_like(const fg_tensor *tensor);
fg_tensor *copy_of(const fg_tensor *tensor);
fg_tensor *view_of(fg_tensor *base, int64_t offset, shape s, const int64_t *strides);
fg_tensor *plan_of(fg_tensor *indices);
shape shape_of(const fg_tensor *tensor);
int64_t size_of(shape s);

double *zeros(int64_t count);
double *random_values(int64_t count, double low, double high);
double *values_of(const fg_tensor *tensor);
double inner_product(const fg_tensor *a, const fg_tensor *b);

/* Each |got - want| <= tolerance * the largest finite |want|; the others must match exactly. */
#define ASSERT_VALUES(tensor, want, tolerance)                                                     \
    assert_values((tensor), (want), (tolerance), #tensor, __LINE__)
#define ASSERT_HOLDS(tensor, ...) ASSERT_VALUES(tensor, VALUES(__VA_ARGS__), 0)
#define ASSERT_SAME(tensor, other) ASSERT_VALUES(tensor, values_of(other), 0)
void assert_values(const fg_tensor *tensor, const double *want, double tolerance, const char *what,
                   int line);

/* What a few dozen roundings may add up to. */
double rounding_of(fg_dtype dtype);

/* The status of a call, once the device has had its chance to report a bad index. */
fg_status settled(fg_status status);

/* A summed or mean loss. Its inputs end at the first NULL. */
typedef struct problem {
    const fg_function *f;
    fg_reduction reduction;
    fg_tensor *inputs[MAX_INPUTS];
    fg_math math;
    bool may_have_bad_index;
} problem;

/* There is a gradient for each input that holds reals. */
typedef struct solution {
    fg_tensor *loss, *grads[MAX_INPUTS];
    fg_status status;
    uint64_t launches;
} solution;

solution solve(const problem *p);

/* A tangent for each input that holds reals, and NULL for the others. */
typedef struct direction {
    fg_tensor *parts[MAX_INPUTS];
} direction;

direction random_direction(const problem *p);
direction hessian_times(const problem *p, const direction *v);
double sum_of_products(fg_tensor *const *a, fg_tensor *const *b);

/* Accepts FG_OK, and FG_ERR_INDEX if the problem may have one. Gives which it was. */
fg_status assert_ran(const problem *p, fg_status status);

/* For f64: the gradient matches differences of the loss, the Hessian's products match those of the
 * gradient, and the Hessian is symmetric. */
void assert_derivatives_agree(const problem *p);

/* Names the case at hand in these assertions' messages. */
void describe_case(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *case_at_hand(void);
void assert_near(double got, double want, double tolerance, const char *what);

#endif
