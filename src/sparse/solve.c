/* The solve on a tape. Backward takes λ = A⁻ᵀ·x̄ from the same factors: b̄ = λ, and Ā = -λ·xᵀ. */
#include "src/base/base.h"
#include "src/sparse/factors.h"
#include "src/sparse/operations.h"

enum { VALUES, B };

static fg_status infer(fg_op_call *call)
{
    const fg_pattern *pattern = fg_pattern_of(call);
    const fg_tensor *b = call->inputs[B];
    FG_TRY(fg_check_values(pattern, "values", call->inputs[VALUES]));
    FG_TRY(fg_check_dense(pattern, "b", b, &pattern->by_row));
    FG_TRY(fg_check_same_type("b", b, "values", call->inputs[VALUES]));
    return fg_op_add_output(call, b->dtype, b->shape.rank, b->shape.extents);
}

static fg_status run(fg_op_call *call)
{
    fg_sparse_attributes *own = call->attributes;
    FG_TRY(fg_lu_factor(&own->lu, own->pattern, call->inputs[VALUES]));
    const fg_status status = fg_lu_solve(own->lu, call->inputs[B], call->outputs[0]);
    if (!call->is_differentiated[VALUES] && !call->is_differentiated[B]) {
        fg_lu_free(own->lu);
        own->lu = NULL;
    }
    return status;
}

static fg_status pull_back(fg_op_call *call)
{
    const fg_sparse_attributes *own = call->attributes;
    fg_tensor *x = call->outputs[0], *adjoint = call->grads[B];
    if (!adjoint)
        FG_TRY(fg_op_scratch(&adjoint, call, x->dtype, x->shape.rank, x->shape.extents));
    FG_TRY(fg_lu_pull_back(own->lu, call->cotangents[0], adjoint));
    if (!call->grads[VALUES])
        return FG_OK;
    return fg_signed_values_grad(own->pattern, -1, adjoint, x, call->grads[VALUES], call->options);
}

static void release(void *attributes)
{
    fg_lu_free(((fg_sparse_attributes *)attributes)->lu);
    fg_sparse_release(attributes);
}

fg_var fg_var_sparse_solve(fg_pattern *pattern, fg_var values, fg_var b)
{
    static const fg_operation operation = FG_SPARSE_OPERATION(
        "fg_sparse_solve", .infer = infer, .kernel = run, .vjp = pull_back, .release = release);
    return fg_sparse_apply(&operation, pattern, values, b);
}
