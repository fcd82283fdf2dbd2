/* The products of tensors. */
#include "src/base/base.h"
#include "src/kernels/operands.h"
#include "src/kernels/sparse/sparse.h"
#include "src/sparse/pattern.h"

enum { LEFT, RIGHT, RESULT };

typedef struct product {
    fg_sparse_job job;
    fg_operands operands;
    const fg_options *options;
} product;

static fg_dense dense_of(const fg_named_operand *operand)
{
    const fg_tensor *t = operand->tensor;
    return (fg_dense){t->data, t->strides[0], t->shape.rank == 2 ? t->strides[1] : 0};
}

static void describe(void *out, struct fg_layout *items, const void *context)
{
    (void)items;
    const product *p = context;
    fg_sparse_job *job = out;
    *job = p->job;
    job->left = dense_of(&p->operands.list[LEFT]);
    job->right = dense_of(&p->operands.list[RIGHT]);
    job->result = dense_of(&p->operands.list[RESULT]);
}

static const fg_prewritten kernel = {describe,
                                     {[FG_ON_INTERP] = &fg_sparse_reference,
                                      [FG_ON_CPU] = &fg_sparse_on_cpu,
                                      [FG_ON_CUDA] = &fg_sparse_on_cuda}};

static fg_status build(fg_call *call, const void *context)
{
    const product *p = context;
    FG_TRY(fg_operands_hold(&p->operands, call));
    return fg_add_prewritten_step(
        call, &(fg_prewritten_request){&kernel, p, .dtype = p->operands.dtype, p->options});
}

static fg_status run(product *p)
{
    const fg_named_operand *list = p->operands.list;
    for (int i = RIGHT; i <= RESULT; i++)
        FG_TRY(
            fg_check_same_type(list[i].name, list[i].tensor, list[LEFT].name, list[LEFT].tensor));
    FG_TRY(fg_operands_check(&p->operands));
    return fg_submit_steps(NULL, p->operands.device, build, p);
}

static fg_status multiply(fg_pattern *pattern, bool is_transposed, fg_tensor *values, fg_tensor *x,
                          fg_tensor *y, const fg_options *options)
{
    FG_REQUIRE(pattern);
    const fg_lines *lines = is_transposed ? &pattern->by_column : &pattern->by_row;
    FG_TRY(fg_check_values(pattern, "values", values));
    FG_TRY(fg_check_dense(pattern, "x", x, is_transposed ? &pattern->by_row : &pattern->by_column));
    FG_TRY(fg_check_dense(pattern, "y", y, lines));
    const fg_shape shape = fg_dense_shape(x, lines);
    FG_TRY(fg_require_shape("y", y, &shape, "to have the columns of x"));

    product p = {{.n_entries = pattern->n_entries, fg_dense_width(x), .lines = *lines},
                 .options = options};
    fg_operands_add(&p.operands, "values", values, FG_READ);
    fg_operands_add(&p.operands, "x", x, FG_READ);
    fg_operands_add(&p.operands, "y", y, FG_WRITTEN);
    return run(&p);
}

fg_status fg_sparse_matmul(fg_pattern *pattern, fg_tensor *values, fg_tensor *x, fg_tensor *y,
                           const fg_options *options)
{
    return multiply(pattern, false, values, x, y, options);
}

fg_status fg_sparse_matmul_transposed(fg_pattern *pattern, fg_tensor *values, fg_tensor *x,
                                      fg_tensor *y, const fg_options *options)
{
    return multiply(pattern, true, values, x, y, options);
}

fg_status fg_signed_values_grad(fg_pattern *pattern, int sign, fg_tensor *u, fg_tensor *v,
                                fg_tensor *grad, const fg_options *options)
{
    FG_REQUIRE(pattern);
    FG_TRY(fg_check_dense(pattern, "u", u, &pattern->by_row));
    FG_TRY(fg_check_dense(pattern, "v", v, &pattern->by_column));
    FG_TRY(fg_check_values(pattern, "grad", grad));
    const fg_shape shape = fg_dense_shape(u, &pattern->by_column);
    FG_TRY(fg_require_shape("v", v, &shape, "to have the columns of u"));

    product p = {{.n_entries = pattern->n_entries,
                  fg_dense_width(u),
                  .is_gradient = true,
                  sign,
                  .rows = pattern->rows,
                  pattern->columns},
                 .options = options};
    fg_operands_add(&p.operands, "u", u, FG_READ);
    fg_operands_add(&p.operands, "v", v, FG_READ);
    fg_operands_add(&p.operands, "grad", grad, FG_WRITTEN);
    return run(&p);
}

fg_status fg_sparse_values_grad(fg_pattern *pattern, fg_tensor *u, fg_tensor *v, fg_tensor *grad,
                                const fg_options *options)
{
    return fg_signed_values_grad(pattern, 1, u, v, grad, options);
}
