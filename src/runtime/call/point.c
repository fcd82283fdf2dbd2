/* The value and gradient at one point: a client of the other calls. */
#include "src/base/base.h"

#include <fusegrad/call.h>

#include <string.h>

typedef struct point {
    fg_device *own_device;
    fg_function *f;
    fg_tensor *results;  /* The value follows the gradient, so that one copy brings back both. */
    fg_tensor **tensors; /* These are the n inputs, and then views of the n + 1 results. */
    double *host;
} point;

static fg_status evaluate(point *p, fg_device *device, int n, const double *x, bool differentiate)
{
    p->tensors = fg_allocate(2 * (size_t)n + 1, sizeof(fg_tensor *));
    p->host = fg_allocate((size_t)n + 1, sizeof *p->host);
    if (!p->tensors || !p->host)
        return FG_ERR_NOMEM;
    if (!device) {
        FG_TRY(fg_device_open(&p->own_device, NULL));
        device = p->own_device;
    }

    fg_tensor **inputs = p->tensors, **outputs = p->tensors + n;
    FG_TRY(fg_tensor_create(&p->results, device, FG_F64, 1, &(int64_t){n + 1}, NULL));
    for (int i = 0; i < n; i++)
        FG_TRY(fg_tensor_number(&inputs[i], x[i]));
    for (int i = 0; i <= n; i++)
        FG_TRY(fg_tensor_select(&outputs[i], p->results, 0, i));
    FG_TRY(fg_value_and_grad(p->f, FG_SUM, n, inputs, outputs[n], differentiate ? outputs : NULL,
                             NULL));
    return fg_tensor_read(p->results, p->host, fg_tensor_bytes(p->results));
}

fg_status fg_value_and_grad_at(fg_device *device, fg_callback *callback, void *user, int n,
                               const double *x, double *value, double *gradient)
{
    point p = {0};
    if (n > 0)
        FG_REQUIRE(x);
    FG_TRY(fg_trace(&p.f, callback, n, user));

    const fg_status status = evaluate(&p, device, n, x, gradient != NULL);
    if (status == FG_OK && value)
        *value = p.host[n];
    if (status == FG_OK && gradient)
        memcpy(gradient, p.host, (size_t)n * sizeof *gradient);
    for (int i = 0; p.tensors && i <= 2 * n; i++)
        fg_tensor_free(p.tensors[i]);
    fg_free(p.tensors);
    fg_free(p.host);
    fg_tensor_free(p.results);
    fg_function_free(p.f);
    fg_device_close(p.own_device);
    return status;
}
