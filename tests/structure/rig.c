#include "tests/structure/rig.h"

#include "jit/ir/signature.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct possession {
    struct possession *next;
    fg_device *device;
    fg_function *function;
    fg_tensor *tensor;
    double values[];
} possession;

static possession *possessions;
static fg_device *device;
static uint64_t random_state;
static char current_case[128];

/* Check records every assertion that passes, which is slow in loops. */
static void require(fg_status status)
{
    if (status != FG_OK)
        ck_abort_msg("%s%s", current_case, fg_last_error());
}

static possession *possess(int64_t n_values)
{
    possession *p = calloc(1, sizeof *p + (size_t)n_values * sizeof *p->values);
    if (!p)
        abort();
    p->next = possessions;
    return possessions = p;
}

void clear_rig(void)
{
    while (possessions) {
        possession *p = possessions;
        possessions = p->next;
        fg_tensor_free(p->tensor);
        fg_function_free(p->function);
        fg_device_close(p->device);
        free(p);
    }
}

fg_device *use_device(int which, uint64_t seed)
{
    random_state = seed;
    return device = possess(0)->device = open_device(which);
}

fg_function *traced(fg_callback *callback, int n_inputs, void *user)
{
    possession *p = possess(0);
    require(fg_trace(&p->function, callback, n_inputs, user));
    return p->function;
}

fg_function *traced_many(fg_callback_many *callback, int n_inputs, int n_outputs, void *user)
{
    possession *p = possess(0);
    require(fg_trace_many(&p->function, callback, n_inputs, n_outputs, user));
    return p->function;
}

/* Tensors */

fg_tensor *keep(fg_tensor *tensor)
{
    return possess(0)->tensor = tensor;
}

double *zeros(int64_t count)
{
    return possess(count)->values;
}

double *random_values(int64_t count, double low, double high)
{
    double *values = zeros(count);
    for (int64_t i = 0; i < count; i++)
        values[i] = random_between(&random_state, low, high);
    return values;
}

double *values_of(const fg_tensor *tensor)
{
    double *values = zeros(fg_tensor_size(tensor));
    read_values(tensor, values);
    return values;
}

int64_t size_of(shape s)
{
    int64_t size = 1;
    for (int axis = 0; axis < s.rank; axis++)
        size *= s.extents[axis];
    return size;
}

shape shape_of(const fg_tensor *tensor)
{
    shape s = {fg_tensor_rank(tensor)};
    for (int axis = 0; axis < s.rank; axis++)
        s.extents[axis] = fg_tensor_shape(tensor)[axis];
    return s;
}

fg_tensor *tensor_of(fg_dtype dtype, shape s, const double *values)
{
    return keep(make_tensor(device, dtype, s.rank, s.extents, values));
}

static fg_tensor *drawn_between(fg_dtype dtype, shape s, double low, double high)
{
    const int64_t size = size_of(s);
    double *values = random_values(size, low, high);
    for (int64_t i = 0; i < size; i++)
        values[i] = fg_is_integer(dtype) ? floor(values[i]) : (float)values[i];
    return tensor_of(dtype, s, values);
}

fg_tensor *random_tensor(fg_dtype dtype, shape s)
{
    return drawn_between(dtype, s, -2, 2);
}

fg_tensor *random_indices(fg_dtype dtype, shape s, int limit)
{
    return drawn_between(dtype, s, 0, limit);
}

fg_tensor *blank(fg_dtype dtype, shape s)
{
    return drawn_between(dtype, s, -987654, -987654);
}

fg_tensor *blank_like(const fg_tensor *tensor)
{
    return blank(fg_tensor_dtype(tensor), shape_of(tensor));
}

fg_tensor *copy_of(const fg_tensor *tensor)
{
    return tensor_of(fg_tensor_dtype(tensor), shape_of(tensor), values_of(tensor));
}

fg_tensor *view_of(fg_tensor *base, int64_t offset, shape s, const int64_t *strides)
{
    possession *p = possess(0);
    require(fg_tensor_view(&p->tensor, base, offset, s.rank, s.extents, strides));
    return p->tensor;
}

fg_tensor *plan_of(fg_tensor *indices)
{
    possession *p = possess(0);
    require(fg_index_plan(&p->tensor, indices));
    return p->tensor;
}

double inner_product(const fg_tensor *a, const fg_tensor *b)
{
    const double *x = values_of(a), *y = values_of(b);
    double sum = 0;
    for (int64_t i = 0; i < fg_tensor_size(a); i++)
        sum += x[i] * y[i];
    return sum;
}

/* Assertions */

void describe_case(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char text[sizeof current_case - 2];
    vsnprintf(text, sizeof text, format, arguments);
    snprintf(current_case, sizeof current_case, "%s: ", text);
    va_end(arguments);
}

const char *case_at_hand(void)
{
    return current_case;
}

void assert_values(const fg_tensor *tensor, const double *want, double tolerance, const char *what,
                   int line)
{
    const double *got = values_of(tensor);
    const int64_t size = fg_tensor_size(tensor);
    double largest = 0;
    for (int64_t i = 0; i < size; i++)
        largest = isfinite(want[i]) ? fmax(largest, fabs(want[i])) : largest;
    for (int64_t i = 0; i < size; i++) {
        if (got[i] != want[i] && !(isnan(got[i]) && isnan(want[i])) &&
            !(fabs(got[i] - want[i]) <= tolerance * largest))
            ck_abort_msg("%sline %d: element %lld of %s is %.17g, not %.17g", current_case, line,
                         (long long)i, what, got[i], want[i]);
    }
}

static bool is_near(double got, double want, double tolerance)
{
    return isfinite(want) ? fabs(got - want) <= tolerance * (1 + fabs(want)) : got == want;
}

void assert_near(double got, double want, double tolerance, const char *what)
{
    if (!is_near(got, want, tolerance))
        ck_abort_msg("%s%s is %.17g, not %.17g", current_case, what, got, want);
}

double rounding_of(fg_dtype dtype)
{
    return dtype == FG_F32 ? 4e-6 : 1e-14;
}

fg_status settled(fg_status status)
{
    return status == FG_OK ? fg_device_synchronize(device) : status;
}

fg_status assert_ran(const problem *p, fg_status status)
{
    status = settled(status);
    require(status == FG_ERR_INDEX && p->may_have_bad_index ? FG_OK : status);
    return status;
}

/* Problems */

static bool holds_reals(const fg_tensor *tensor)
{
    return tensor && !fg_is_integer(fg_tensor_dtype(tensor));
}

static fg_options options_of(const problem *p)
{
    return (fg_options){sizeof(fg_options), p->math};
}

solution solve(const problem *p)
{
    solution s = {0};
    fg_dtype dtype = FG_F32;
    for (int i = 0; i < MAX_INPUTS; i++) {
        s.grads[i] = holds_reals(p->inputs[i]) ? blank_like(p->inputs[i]) : NULL;
        dtype = fg_tensor_dtype(p->inputs[i]) == FG_F64 ? FG_F64 : dtype;
    }
    s.loss = blank(dtype, SCALAR);

    const fg_options options = options_of(p);
    const uint64_t launches = fg_device_counter(device, FG_COUNTER_LAUNCHES);
    s.status = assert_ran(p, fg_value_and_grad(p->f, p->reduction, fg_function_input_count(p->f),
                                               p->inputs, s.loss, s.grads, &options));
    s.launches = fg_device_counter(device, FG_COUNTER_LAUNCHES) - launches;
    return s;
}

direction random_direction(const problem *p)
{
    direction v = {0};
    for (int i = 0; i < MAX_INPUTS; i++) {
        if (holds_reals(p->inputs[i]))
            v.parts[i] = random_tensor(fg_tensor_dtype(p->inputs[i]), shape_of(p->inputs[i]));
    }
    return v;
}

direction hessian_times(const problem *p, const direction *v)
{
    const fg_options options = options_of(p);
    direction product = {0};
    for (int i = 0; i < MAX_INPUTS; i++)
        product.parts[i] = v->parts[i] ? blank_like(v->parts[i]) : NULL;
    assert_ran(p, fg_hvp(p->f, p->reduction, fg_function_input_count(p->f), p->inputs, v->parts,
                         product.parts, &options));
    return product;
}

double sum_of_products(fg_tensor *const *a, fg_tensor *const *b)
{
    double sum = 0;
    for (int i = 0; i < MAX_INPUTS; i++)
        sum += a[i] && b[i] ? inner_product(a[i], b[i]) : 0;
    return sum;
}

static solution solve_moved(const problem *p, const direction *v, double step)
{
    problem moved = *p;
    for (int i = 0; i < MAX_INPUTS; i++) {
        if (!v->parts[i])
            continue;
        double *x = values_of(p->inputs[i]);
        const double *rate = values_of(v->parts[i]);
        for (int64_t k = 0; k < fg_tensor_size(v->parts[i]); k++)
            x[k] += step * rate[k];
        moved.inputs[i] = tensor_of(FG_F64, shape_of(v->parts[i]), x);
    }
    return solve(&moved);
}

typedef struct slopes {
    double of_loss, of_gradient;
} slopes;

/* Central differences along `v`, of the loss and of the gradient's product with `u`. */
static slopes differences(const problem *p, const direction *v, const direction *u, double step)
{
    const solution above = solve_moved(p, v, step), below = solve_moved(p, v, -step);
    const double rise =
        sum_of_products(above.grads, u->parts) - sum_of_products(below.grads, u->parts);
    return (slopes){(read_scalar(above.loss) - read_scalar(below.loss)) / (2 * step),
                    rise / (2 * step)};
}

void assert_derivatives_agree(const problem *p)
{
    const double tolerance = 1e-6;
    const direction v = random_direction(p), u = random_direction(p);
    const direction along_v = hessian_times(p, &v), along_u = hessian_times(p, &u);
    const solution s = solve(p);
    const slopes exact = {sum_of_products(s.grads, v.parts),
                          sum_of_products(along_v.parts, u.parts)};

    /* The longer step has the less rounding, but may cross a kink. */
    slopes estimate = differences(p, &v, &u, 1e-5);
    for (int power = 6;
         power <= 8 && !(is_near(exact.of_loss, estimate.of_loss, tolerance) &&
                         is_near(exact.of_gradient, estimate.of_gradient, tolerance));
         power++)
        estimate = differences(p, &v, &u, pow(10, -power));
    assert_near(exact.of_loss, estimate.of_loss, tolerance, "the slope");
    assert_near(exact.of_gradient, estimate.of_gradient, tolerance, "the curvature");
    assert_near(sum_of_products(along_u.parts, v.parts), exact.of_gradient, 1e-10,
                "the transposed Hessian's product");
}
