/* Sums, means and extremes over any axes. */
#include "src/autograd/ops/builtin.h"

#include <math.h>

typedef struct settings {
    fg_reduction kind;
    bool keeps_axes;
    int n_axes, axes[FG_MAX_RANK];
} settings;

static fg_status reduced_shape(fg_shape *out, const fg_op_call *call, bool keeps_axes)
{
    const settings *r = call->attributes;
    const fg_shape *shape = &call->inputs[0]->shape;
    unsigned reduced;
    FG_TRY(fg_shape_axes(shape, r->n_axes, r->axes, &reduced));
    out->rank = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!(reduced >> axis & 1))
            out->extents[out->rank++] = shape->extents[axis];
        else if (keeps_axes)
            out->extents[out->rank++] = 1;
    }
    return FG_OK;
}

static fg_status infer(fg_op_call *call)
{
    fg_shape shape;
    FG_TRY(reduced_shape(&shape, call, ((const settings *)call->attributes)->keeps_axes));
    return fg_add_shaped(call, fg_summing_type(call), &shape);
}

static fg_status run(fg_op_call *call)
{
    const settings *r = call->attributes;
    return fg_reduce(r->kind, call->inputs[0], r->n_axes, r->axes, call->outputs[0], call->options);
}

/* 1 for each item that is the extreme, unless that is the infinity which masks an item. */
static fg_expr tie(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr x = in[0], extreme = in[1], masked = in[2];
    return fg_or(fg_and(fg_eq(x, extreme), fg_ne(x, masked)), fg_ne(x, x));
}

static fg_expr share(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr counts = in[0], cotangent = in[1], total = in[2];
    return fg_where(counts, fg_div(cotangent, total), 0);
}

static fg_status pull_back(fg_op_call *call)
{
    static fg_formula find_ties = {3, 1, tie}, share_out = {3, 1, share};
    const settings *r = call->attributes;
    fg_tensor *x = call->inputs[0], *grad = call->grads[0], cotangent, extreme, *ties;
    fg_shape kept;
    FG_TRY(reduced_shape(&kept, call, true));
    FG_TRY(fg_reshaped(&cotangent, call, call->cotangents[0], &kept));
    if (r->kind == FG_SUM || r->kind == FG_MEAN) {
        const int64_t terms = r->kind == FG_MEAN ? x->size / fg_greatest(cotangent.size, 1) : 1;
        return fg_formula_map(&share_out,
                              FG_TENSORS(FG_NUMBER(1), &cotangent, FG_NUMBER((double)terms)), &grad,
                              call->options);
    }
    FG_TRY(fg_reshaped(&extreme, call, call->outputs[0], &kept));
    FG_TRY(fg_scratch_shaped(&ties, call, cotangent.dtype, &kept));
    FG_TRY(fg_formula_map(
        &find_ties, FG_TENSORS(x, &extreme, FG_NUMBER(r->kind == FG_MAX ? -INFINITY : INFINITY)),
        &grad, NULL));
    FG_TRY(fg_reduce(FG_SUM, grad, r->n_axes, r->axes, ties, NULL));
    return fg_formula_map(&share_out, FG_TENSORS(grad, &cotangent, ties), &grad, call->options);
}

const fg_operation fg_reduction_operations[] = {
    FG_BUILTIN("reduce", 1, .attribute_bytes = sizeof(settings), .infer = infer, .kernel = run,
               .vjp = pull_back),
    {0},
};

fg_var fg_var_reduce(fg_reduction reduction, fg_var x, int n_axes, const int *axes, bool keep_axes)
{
    settings r = {reduction, keep_axes, axes ? n_axes : fg_tensor_rank(fg_var_tensor(x))};
    for (int i = 0; i < r.n_axes && i < FG_MAX_RANK; i++)
        r.axes[i] = axes ? axes[i] : i;
    return FG_RUN(fg_reduction_operations[0], &r, x);
}

fg_var fg_var_sum(fg_var x)
{
    return fg_var_reduce(FG_SUM, x, 0, NULL, false);
}

fg_var fg_var_mean(fg_var x)
{
    return fg_var_reduce(FG_MEAN, x, 0, NULL, false);
}
