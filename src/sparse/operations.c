/* The products on a tape. */
#include "src/sparse/operations.h"

#include "src/autograd/tape.h"
#include "src/base/base.h"

void fg_sparse_retain(void *attributes)
{
    fg_pattern_retain(((fg_sparse_attributes *)attributes)->pattern);
}

void fg_sparse_release(void *attributes)
{
    fg_pattern_free(((fg_sparse_attributes *)attributes)->pattern);
}

fg_var fg_sparse_apply(const fg_operation *operation, fg_pattern *pattern, fg_var a, fg_var b)
{
    const char *name = operation->name;
    fg_tape *tape = a.tape ? a.tape : b.tape;
    if (!pattern)
        return fg_tape_fail(tape, FG_ERR_ARGUMENT, "%s: pattern is NULL", name);
    const fg_status status = fg_operation_find(name) ? FG_OK : fg_operation_register(operation);
    const fg_operation *found = fg_operation_find(name); /* another thread may have been first */
    if (!found)
        return fg_tape_fail(tape, status, "%s: %s", name, fg_last_error());
    if (found->infer != operation->infer)
        return fg_tape_fail(tape, FG_ERR_ARGUMENT, "another operation is registered as '%s'", name);
    return fg_var_apply(name, 2, (fg_var[]){a, b}, &(fg_sparse_attributes){pattern},
                        sizeof(fg_sparse_attributes));
}

enum { VALUES, X };

/* A transposed product is marked by its `user`. */
static char transposed;

static fg_status infer_product(fg_op_call *call)
{
    const fg_pattern *p = fg_pattern_of(call);
    const fg_tensor *x = call->inputs[X];
    FG_TRY(fg_check_dense(p, "x", x, call->user ? &p->by_row : &p->by_column));
    const fg_shape shape = fg_dense_shape(x, call->user ? &p->by_column : &p->by_row);
    return fg_op_add_output(call, x->dtype, shape.rank, shape.extents);
}

static fg_status multiply(const fg_op_call *call, bool is_transposed, fg_tensor *x, fg_tensor *y)
{
    return (is_transposed ? fg_sparse_matmul_transposed : fg_sparse_matmul)(
        fg_pattern_of(call), call->inputs[VALUES], x, y, call->options);
}

static fg_status run_product(fg_op_call *call)
{
    return multiply(call, call->user, call->inputs[X], call->outputs[0]);
}

static fg_status pull_back_product(fg_op_call *call)
{
    fg_tensor *x = call->inputs[X], *dy = call->cotangents[0];
    if (call->grads[X])
        FG_TRY(multiply(call, !call->user, dy, call->grads[X]));
    if (!call->grads[VALUES])
        return FG_OK;
    return fg_sparse_values_grad(fg_pattern_of(call), call->user ? x : dy, call->user ? dy : x,
                                 call->grads[VALUES], call->options);
}

#define PRODUCT                                                                                    \
    .infer = infer_product, .kernel = run_product, .vjp = pull_back_product,                       \
    .release = fg_sparse_release

fg_var fg_var_sparse_matmul(fg_pattern *pattern, fg_var values, fg_var x)
{
    static const fg_operation operation = FG_SPARSE_OPERATION("fg_sparse_matmul", PRODUCT);
    return fg_sparse_apply(&operation, pattern, values, x);
}

fg_var fg_var_sparse_matmul_transposed(fg_pattern *pattern, fg_var values, fg_var x)
{
    static const fg_operation operation =
        FG_SPARSE_OPERATION("fg_sparse_matmul_transposed", PRODUCT, .user = &transposed);
    return fg_sparse_apply(&operation, pattern, values, x);
}

static fg_status infer_values_grad(fg_op_call *call)
{
    return fg_op_add_output(call, call->inputs[0]->dtype, 1, &fg_pattern_of(call)->n_entries);
}

static fg_status run_values_grad(fg_op_call *call)
{
    return fg_sparse_values_grad(fg_pattern_of(call), call->inputs[0], call->inputs[1],
                                 call->outputs[0], call->options);
}

fg_var fg_var_sparse_values_grad(fg_pattern *pattern, fg_var u, fg_var v)
{
    static const fg_operation operation =
        FG_SPARSE_OPERATION("fg_sparse_values_grad", .infer = infer_values_grad,
                            .kernel = run_values_grad, .release = fg_sparse_release);
    return fg_sparse_apply(&operation, pattern, u, v);
}
