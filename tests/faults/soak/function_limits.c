/* The limits of formulas, traces and calls. */
#include "limit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Formulas */

/* Frees the text. */
static fg_status parse_text(char *text)
{
    fg_function *f;
    const fg_status status = fg_parse(&f, text, 0, NULL);
    fg_function_free(f);
    free(text);
    return status;
}

static char *repeats(int64_t count, const char *before, const char *middle, const char *after)
{
    char *text = malloc((size_t)count * (strlen(before) + strlen(after)) + strlen(middle) + 1),
         *end = text;
    for (int64_t i = 0; i <= 2 * count; i++)
        end = stpcpy(end, i < count ? before : i == count ? middle : after);
    return text;
}

static fg_status long_formula(fg_device *device, int64_t bytes)
{
    (void)device;
    return parse_text(repeats(bytes / 2 - 1, "x+", bytes % 2 ? "xyz" : "xy", ""));
}

static fg_status deep_formula(fg_device *device, int64_t depth)
{
    (void)device;
    return parse_text(repeats(depth, "(", "x", ")"));
}

static fg_status names(fg_device *device, int64_t count)
{
    (void)device;
    char *text = calloc((size_t)count + 1, sizeof "+x1234"), *end = text;
    for (int i = 0; i < count; i++)
        end += sprintf(end, "+x%d", i);
    return parse_text(text);
}

/* Losses */

/* A callback that takes `size` steps from `e`. */
#define CHAIN(name, start, step)                                                                   \
    static fg_expr name(const fg_expr *in, void *size)                                             \
    {                                                                                              \
        fg_expr e = start;                                                                         \
        for (int i = 0; i < *(const int64_t *)size; i++)                                           \
            e = step;                                                                              \
        return e;                                                                                  \
    }
CHAIN(of_nodes, in[0], i ? fg_sin(e) : e)
CHAIN(of_inputs, fg_const(1), fg_sin(fg_add(e, in[i])))
CHAIN(of_components, fg_const(1), fg_sin(fg_add(e, fg_at(in[0], i))))
CHAIN(of_values, fg_const(1), fg_sin(fg_add(e, fg_at(in[i / 500], i % 500))))
CHAIN(of_takes, fg_const(0), fg_add(e, fg_take(in[0], fg_add(fg_to_int(fg_at(in[1], 0)), i))))
CHAIN(of_sweeps, in[0], fg_sub(e, fg_row_mean(fg_sin(e))))

/* A chain of `steps` over vectors of `length`, with a gradient in each. */
typedef struct loss {
    fg_callback *chain;
    int64_t steps, n_inputs, length;
    bool has_hessian;
} loss;

static fg_status run_loss(fg_device *device, loss l)
{
    fg_function *f;
    fg_tensor *inputs[FG_MAX_INPUTS], *grads[FG_MAX_INPUTS];
    const int n_inputs = (int)l.n_inputs;
    const fg_status traced = fg_trace(&f, l.chain, n_inputs, &l.steps);
    if (traced != FG_OK)
        return traced;
    for (int i = 0; i < n_inputs; i++) {
        inputs[i] = make_vector(device, FG_F64, l.length, NULL);
        grads[i] = make_vector(device, FG_F64, l.length, NULL);
    }
    fg_tensor *hessian = l.has_hessian
                             ? make_tensor(device, FG_F64, 2, (int64_t[]){l.length, l.length}, NULL)
                             : NULL;
    const fg_status status =
        fg_value_grad_hessian(f, FG_SUM, n_inputs, inputs, NULL, grads, hessian, NULL);
    free_tensors(n_inputs, inputs);
    free_tensors(n_inputs, grads);
    fg_tensor_free(hessian);
    fg_function_free(f);
    return status;
}

static fg_status nodes(fg_device *device, int64_t count)
{
    return run_loss(device, (loss){of_nodes, count, 1, 1});
}

static fg_status inputs(fg_device *device, int64_t count)
{
    return run_loss(device, (loss){of_inputs, count, count, 3});
}

static fg_status components(fg_device *device, int64_t count)
{
    const int64_t read = count < FG_MAX_COMPONENTS ? count : FG_MAX_COMPONENTS;
    return run_loss(device, (loss){of_components, read, 1, count});
}

/* Each input has 500 components, and so has its gradient. */
static fg_status thousands_of_values(fg_device *device, int64_t thousands)
{
    return run_loss(device, (loss){of_values, 500 * thousands, thousands, 500});
}

static fg_status hessian(fg_device *device, int64_t rows)
{
    return run_loss(device, (loss){of_components, rows, 1, rows, true});
}

static fg_status takes(fg_device *device, int64_t count)
{
    return run_loss(device, (loss){of_takes, count, 2, FG_MAX_TAKES});
}

static fg_status sweeps(fg_device *device, int64_t count)
{
    return run_loss(device, (loss){of_sweeps, (count + 1) / 2, 1, 3});
}

/* Maps */

static void multiples(const fg_expr *in, fg_expr *out, void *count)
{
    for (int i = 0; i < *(const int64_t *)count; i++)
        out[i] = fg_mul(in[0], i);
}

static fg_status outputs(fg_device *device, int64_t count)
{
    fg_function *f;
    fg_tensor *t[1 + FG_MAX_OUTPUTS];
    const fg_status traced = fg_trace_many(&f, multiples, 1, (int)count, &count);
    if (traced != FG_OK)
        return traced;
    for (int i = 0; i <= count; i++)
        t[i] = make_scalar(device, FG_F64, 1);
    const fg_status status = fg_map(f, 1, t, (int)count, t + 1, NULL);
    free_tensors(1 + (int)count, t);
    fg_function_free(f);
    return status;
}

static fg_expr packed_multiples(const fg_expr *in, void *count)
{
    fg_expr parts[FG_MAX_COMPONENTS + 1];
    multiples(in, parts, count);
    return fg_pack((int)*(const int64_t *)count, parts);
}

static fg_status output_components(fg_device *device, int64_t count)
{
    fg_function *f;
    fg_tensor *t[] = {make_scalar(device, FG_F64, 1), make_vector(device, FG_F64, count, NULL)};
    fg_status status = fg_trace(&f, packed_multiples, 1, &count);
    if (status == FG_OK)
        status = fg_map(f, 1, t, 1, t + 1, NULL);
    free_tensors(2, t);
    fg_function_free(f);
    return status;
}

static fg_status rank(fg_device *device, int64_t axes)
{
    int64_t shape[FG_MAX_RANK + 1];
    fg_tensor *t;
    for (int i = 0; i < axes; i++)
        shape[i] = 2;
    fg_status status = fg_tensor_create(&t, device, FG_F32, (int)axes, shape, NULL);
    if (status == FG_OK)
        status = fg_softmax(t, t, NULL);
    fg_tensor_free(t);
    return status;
}

const limit FUNCTION_LIMITS[] = {
    LIMIT(long_formula, FG_MAX_FORMULA_LENGTH, "longer than the limit of 1048576 bytes"),
    LIMIT(deep_formula, FG_MAX_FORMULA_NESTING, "nested deeper than the limit of 256"),
    LIMIT(names, FG_MAX_INPUTS, "more names than the limit of 1024"),
    LIMIT(nodes, FG_MAX_NODES, "limit of 1000000 nodes"),
    LIMIT(inputs, FG_MAX_INPUTS, "inputs are past the limit of 1024"),
    LIMIT(components, FG_MAX_COMPONENTS, "components are past the limit of 1024"),
    LIMIT(thousands_of_values, 6, "values that an item reads and writes are past the limit of 6"),
    LIMIT(hessian, FG_MAX_HESSIAN, "rows of a Hessian are past the limit of 64"),
    LIMIT(takes, FG_MAX_TAKES, "uses of fg_take() are past the limit of 1024"),
    LIMIT(sweeps, FG_MAX_SWEEPS, "wait for each other, are past the limit of 64"),
    LIMIT(outputs, FG_MAX_OUTPUTS, "outputs are past the limit of 2048"),
    LIMIT(output_components, FG_MAX_COMPONENTS, "fg_pack() is past the limit of 1024"),
    LIMIT(rank, FG_MAX_RANK, "axes are past the limit of 12"),
    {0},
};
