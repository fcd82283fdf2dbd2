/* Matmul, and a linear map with its epilogue. */
#include "jit/front/function.h"
#include "src/autograd/ops/builtin.h"
#include "src/kernels/matmul/contraction.h"
#include "src/kernels/operands.h"

#include <fusegrad/matmul.h>

#include <string.h>

static fg_status infer_matmul(fg_op_call *call)
{
    fg_contraction c;
    FG_TRY(fg_contraction_of(&c, &call->inputs[0]->shape, &call->inputs[1]->shape));
    return fg_add_shaped(call, fg_widest_type(call), &c.product);
}

static fg_status run_matmul(fg_op_call *call)
{
    return fg_matmul(call->inputs[0], call->inputs[1], NULL, call->outputs[0], call->options);
}

static fg_status pull_back_matmul(fg_op_call *call)
{
    return fg_matmul_vjp(call->inputs[0], call->inputs[1], NULL, call->cotangents[0],
                         call->grads[0], call->grads[1], NULL, call->options);
}

enum { X, WEIGHT, EPILOGUE_INPUTS };

typedef struct linear {
    const fg_function *epilogue;
} linear;

/* Then its slopes do not depend on the product, as those of a bias and a residual do not. */
static bool only_adds(const fg_function *f)
{
    for (fg_ref ref = 0; f && ref < f->graph.count; ref++) {
        const fg_op op = f->graph.nodes[ref].op;
        if (op != FG_OP_INPUT && op != FG_OP_ADD && op != FG_OP_SUB)
            return false;
    }
    return true;
}

/* A second output saves the product for backward. */
static fg_status infer_linear(fg_op_call *call)
{
    if (call->n_inputs < EPILOGUE_INPUTS)
        return FG_FAIL(FG_ERR_ARGUMENT, "it takes at least x and a weight");
    const fg_shape *weight = &call->inputs[WEIGHT]->shape;
    fg_shape shape = call->inputs[X]->shape;
    FG_TRY(fg_check_linear(&shape, weight));
    shape.extents[shape.rank - 1] = weight->extents[0];
    FG_TRY(fg_add_shaped(call, fg_leading_type(call), &shape));
    return fg_is_any_differentiated(call) && !only_adds(((linear *)call->attributes)->epilogue)
               ? fg_add_shaped(call, fg_summing_type(call), &shape)
               : FG_OK;
}

static fg_epilogue epilogue_of(const fg_op_call *call)
{
    return (fg_epilogue){sizeof(fg_epilogue), ((linear *)call->attributes)->epilogue,
                         call->n_inputs - EPILOGUE_INPUTS, call->inputs + EPILOGUE_INPUTS,
                         call->n_outputs > 1 ? call->outputs[1] : NULL};
}

static fg_status run_linear(fg_op_call *call)
{
    const fg_epilogue epilogue = epilogue_of(call);
    fg_tensor weight;
    FG_TRY(fg_tensor_transient_transpose(&weight, call->inputs[WEIGHT], 0, 1));
    return fg_matmul(call->inputs[X], &weight, &epilogue, call->outputs[0], call->options);
}

static fg_status pull_back_linear(fg_op_call *call)
{
    const fg_epilogue epilogue = epilogue_of(call);
    fg_tensor weight, grad_weight;
    FG_TRY(fg_tensor_transient_transpose(&weight, call->inputs[WEIGHT], 0, 1));
    if (call->grads[WEIGHT])
        FG_TRY(fg_tensor_transient_transpose(&grad_weight, call->grads[WEIGHT], 0, 1));
    return fg_matmul_vjp(call->inputs[X], &weight, &epilogue, call->cotangents[0], call->grads[X],
                         call->grads[WEIGHT] ? &grad_weight : NULL, call->grads + EPILOGUE_INPUTS,
                         call->options);
}

enum { MATMUL, LINEAR };

const fg_operation fg_product_operations[] = {
    [MATMUL] = FG_BUILTIN("matmul", 2, .infer = infer_matmul, .kernel = run_matmul,
                          .vjp = pull_back_matmul),
    [LINEAR] = FG_BUILTIN("linear", FG_ANY_INPUTS, FG_WITH_FUNCTION(linear), .infer = infer_linear,
                          .kernel = run_linear, .vjp = pull_back_linear),
    {0},
};

static fg_var as_factor(fg_var x, fg_var other)
{
    if (!fg_is_integer(fg_tensor_dtype(fg_var_tensor(x))))
        return x;
    return fg_var_cast(x, fg_tensor_dtype(fg_var_tensor(other)) == FG_F64 ? FG_F64 : FG_F32);
}

fg_var fg_var_matmul(fg_var a, fg_var b)
{
    return FG_RUN(fg_product_operations[MATMUL], NULL, as_factor(a, b), as_factor(b, a));
}

fg_var fg_run_on_product(const fg_operation *operation, fg_var x, fg_var weight, int n_inputs,
                         const fg_var *inputs, const void *attributes)
{
    fg_var all[EPILOGUE_INPUTS + FG_MAX_SPLICED_INPUTS] = {as_factor(x, weight), weight};
    const fg_status status =
        fg_check_count("inputs of a callback", n_inputs, FG_MAX_SPLICED_INPUTS);
    if (status != FG_OK)
        return fg_tape_refuse(x.tape, status);
    if (inputs)
        memcpy(all + EPILOGUE_INPUTS, inputs, (size_t)n_inputs * sizeof *inputs);
    return fg_run_on(operation, EPILOGUE_INPUTS + n_inputs, all, attributes);
}

fg_var fg_var_linear_then(fg_var x, fg_var weight, const fg_function *epilogue, int n_inputs,
                          const fg_var *inputs)
{
    return fg_run_on_product(&fg_product_operations[LINEAR], x, weight, n_inputs, inputs,
                             &(linear){epilogue});
}

fg_var fg_var_linear(fg_var x, fg_var weight, fg_var bias)
{
    const fg_function *epilogue = NULL;
    const fg_status status = bias.tape ? fg_formula_trace(&epilogue, &fg_sum_formula) : FG_OK;
    return status == FG_OK ? fg_var_linear_then(x, weight, epilogue, bias.tape != NULL, &bias)
                           : fg_tape_refuse(x.tape, status);
}
