/* The gradient checker: a client of the other calls. */
#include "src/base/base.h"
#include "src/runtime/call/call.h"
#include "src/runtime/device/host.h"

#include <fusegrad/check.h>

#include <float.h>
#include <math.h>

typedef struct checker {
    fg_loss_callback *loss;
    void *user;
    double epsilon; /* This is the narrowest tensor's, since the loss may be no more exact. */
    fg_gradient_error worst;
} checker;

/* One input, with host copies of it and of its gradient. */
typedef struct subject {
    fg_tensor *tensor;
    void *values, *slopes;
} subject;

/* `x` receives what the element really held, after rounding. */
static fg_status loss_at(const checker *c, const subject *s, int64_t element, double *x,
                         double *loss)
{
    fg_host_store(s->values, s->tensor->dtype, element, *x);
    *x = fg_host_load(s->values, s->tensor->dtype, element);
    FG_TRY(fg_tensor_write(s->tensor, s->values, fg_tensor_bytes(s->tensor)));
    return c->loss(loss, c->user);
}

/* Differences at two steps give a better estimate, and show how far to trust it. */
static fg_status estimate(const checker *c, const subject *s, int64_t element, double *slope,
                          double *doubt)
{
    const double center = fg_host_load(s->values, s->tensor->dtype, element);
    const double step = cbrt(c->epsilon) * (center == 0 ? 1 : fmax(fabs(center), 1e-3));
    double x[] = {center - step, center + step, center - 2 * step, center + 2 * step}, y[4] = {0};
    fg_status status = FG_OK;
    for (int i = 0; i < 4 && status == FG_OK; i++)
        status = loss_at(c, s, element, &x[i], &y[i]);
    fg_host_store(s->values, s->tensor->dtype, element, center);

    const double near = (y[1] - y[0]) / (x[1] - x[0]), far = (y[3] - y[2]) / (x[3] - x[2]);
    *slope = near + (near - far) / 3;
    *doubt = fabs(near - far) + 4 * c->epsilon * fmax(fabs(y[0]), fabs(y[1])) / step;
    return status;
}

static fg_status check_elements(checker *c, const subject *s, int input, fg_dtype gradient_type)
{
    for (int64_t element = 0; element < s->tensor->size; element++) {
        if (isinf(fg_host_load(s->values, s->tensor->dtype, element)))
            continue; /* This is a mask, which no change can move. */
        fg_gradient_error e = {input, element, fg_host_load(s->slopes, gradient_type, element)};
        double doubt;
        FG_TRY(estimate(c, s, element, &e.estimate, &doubt));
        const double excess = fabs(e.gradient - e.estimate) - doubt;
        if (!isfinite(excess))
            e.error = INFINITY;
        else if (excess > 0)
            e.error = excess / fmax(fabs(e.gradient), fabs(e.estimate));
        if (c->worst.input < 0 || e.error > c->worst.error)
            c->worst = e;
    }
    return FG_OK;
}

static fg_status check_input(checker *c, int input, fg_tensor *tensor, const fg_tensor *gradient)
{
    const size_t bytes = fg_tensor_bytes(tensor);
    subject s = {tensor, fg_allocate(bytes, 1), fg_allocate(fg_tensor_bytes(gradient), 1)};
    fg_status status =
        s.values && s.slopes ? fg_tensor_read(tensor, s.values, bytes) : FG_ERR_NOMEM;
    if (status == FG_OK)
        status = fg_tensor_read(gradient, s.slopes, fg_tensor_bytes(gradient));
    if (status == FG_OK) {
        status = check_elements(c, &s, input, gradient->dtype);
        const fg_status restored = fg_tensor_write(tensor, s.values, bytes);
        status = status == FG_OK ? restored : status;
    }
    fg_free(s.values);
    fg_free(s.slopes);
    return status;
}

static fg_status check_arguments(checker *c, int n_inputs, fg_tensor *const *inputs,
                                 fg_tensor *const *grads)
{
    FG_TRY(fg_check_count("inputs", n_inputs, INT32_MAX));
    FG_REQUIRE(inputs);
    FG_REQUIRE(grads);
    for (int i = 0; i < n_inputs; i++) {
        if (!grads[i])
            continue;
        if (!inputs[i] || !fg_shapes_equal(&inputs[i]->shape, &grads[i]->shape))
            return FG_FAIL(FG_ERR_SHAPE, "grads[%d] does not have the shape of inputs[%d]", i, i);
        if (fg_is_integer(inputs[i]->dtype) || fg_is_integer(grads[i]->dtype))
            return FG_FAIL(FG_ERR_ARGUMENT, "inputs[%d] or its gradient holds integers", i);
        if (fg_is_half(inputs[i]->dtype) || fg_is_half(grads[i]->dtype))
            return FG_FAIL(
                FG_ERR_ARGUMENT,
                "inputs[%d] is %s and its gradient %s, but finite differences need f32 or f64", i,
                fg_dtype_name(inputs[i]->dtype), fg_dtype_name(grads[i]->dtype));
        if (inputs[i]->dtype == FG_F32 || grads[i]->dtype == FG_F32)
            c->epsilon = FLT_EPSILON;
    }
    return FG_OK;
}

fg_status fg_check_gradients(fg_loss_callback *loss, void *user, int n_inputs,
                             fg_tensor *const *inputs, fg_tensor *const *grads, double tolerance,
                             fg_gradient_error *worst)
{
    checker c = {loss, user, DBL_EPSILON, {.input = -1}};
    FG_REQUIRE(loss);
    FG_TRY(check_arguments(&c, n_inputs, inputs, grads));
    for (int i = 0; i < n_inputs; i++) {
        if (grads[i])
            FG_TRY(check_input(&c, i, inputs[i], grads[i]));
    }
    if (worst)
        *worst = c.worst;
    if (c.worst.error <= tolerance)
        return FG_OK;
    return FG_FAIL(
        FG_ERR_GRADIENT,
        "the gradient in element %lld of inputs[%d] is %.9g, but finite differences give %.9g",
        (long long)c.worst.element, c.worst.input, c.worst.gradient, c.worst.estimate);
}

typedef struct summed_function {
    const fg_function *f;
    fg_tensor **inputs, **grads, *loss;
} summed_function;

static fg_status sum_function(double *loss, void *user)
{
    const summed_function *s = user;
    union {
        float narrow;
        double wide;
    } stored;
    FG_TRY(fg_value_and_grad(s->f, FG_SUM, s->f->n_inputs, s->inputs, s->loss, NULL, NULL));
    FG_TRY(fg_tensor_read(s->loss, &stored, fg_tensor_bytes(s->loss)));
    *loss = s->loss->dtype == FG_F32 ? stored.narrow : stored.wide;
    return FG_OK;
}

/* f16 and bf16 are too coarse for differences, so a copy stands in for such an input. */
static fg_status widen(fg_tensor **input, fg_dtype dtype)
{
    fg_tensor *half = *input;
    FG_TRY(
        fg_tensor_create(input, half->device, dtype, half->shape.rank, half->shape.extents, NULL));
    return fg_map(half->device->identity, 1, &half, 1, input, NULL);
}

/* The outputs take the type that the inputs give the call, so that the user's own kernel is
 * checked. */
static fg_status differentiate(summed_function *s, int n_wrt, const int *wrt)
{
    const int n_inputs = s->f->n_inputs;
    fg_device *device = NULL;
    fg_dtype dtype = FG_F32;
    for (int i = 0; i < n_inputs; i++) {
        if (!s->inputs[i])
            return FG_FAIL(FG_ERR_ARGUMENT, "inputs[%d] is NULL", i);
        device = s->inputs[i]->device ? s->inputs[i]->device : device;
        dtype = s->inputs[i]->device && s->inputs[i]->dtype == FG_F64 ? FG_F64 : dtype;
    }
    if (!device)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "every input is a number, so there is no device to check on");
    FG_TRY(fg_tensor_create(&s->loss, device, dtype, 0, NULL, NULL));

    for (int k = 0; k < (wrt ? n_wrt : n_inputs); k++) {
        const int i = wrt ? wrt[k] : k;
        if (i < 0 || i >= n_inputs || s->grads[i])
            return FG_FAIL(FG_ERR_ARGUMENT, "wrt[%d] is %d, which is no input or is listed twice",
                           k, i);
        if (!wrt && fg_is_integer(s->inputs[i]->dtype))
            continue;
        if (fg_is_half(s->inputs[i]->dtype))
            FG_TRY(widen(&s->inputs[i], dtype));
        const fg_shape *shape = &s->inputs[i]->shape;
        FG_TRY(fg_tensor_create(&s->grads[i], device, dtype, shape->rank, shape->extents, NULL));
    }
    return fg_value_and_grad(s->f, FG_SUM, n_inputs, s->inputs, s->loss, s->grads, NULL);
}

fg_status fg_check_function(const fg_function *f, int n_inputs, fg_tensor *const *inputs, int n_wrt,
                            const int *wrt, double tolerance, fg_gradient_error *worst)
{
    FG_TRY(fg_check_loss(f, FG_SUM, n_inputs));
    FG_REQUIRE(inputs);
    fg_tensor **tensors = fg_allocate((size_t)n_inputs, 2 * sizeof(fg_tensor *));
    if (!tensors)
        return FG_ERR_NOMEM;
    summed_function s = {f, tensors, tensors + n_inputs, NULL};
    for (int i = 0; i < n_inputs; i++)
        s.inputs[i] = inputs[i];
    fg_status status = differentiate(&s, n_wrt, wrt);
    if (status == FG_OK)
        status =
            fg_check_gradients(sum_function, &s, n_inputs, s.inputs, s.grads, tolerance, worst);
    for (int i = 0; i < n_inputs; i++) {
        if (s.inputs[i] != inputs[i])
            fg_tensor_free(s.inputs[i]);
        fg_tensor_free(s.grads[i]);
    }
    fg_free(tensors);
    fg_tensor_free(s.loss);
    return status;
}
