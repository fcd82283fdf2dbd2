/* The operations that are one traced function each, and so have no rule of their own. */
#include "src/autograd/ops/builtin.h"
#include "src/base/integers.h"

#include <fusegrad/structure.h>

static fg_expr normalized(fg_expr x, fg_expr epsilon)
{
    return fg_mul(x, fg_rsqrt(fg_add(fg_row_mean(fg_square(x)), epsilon)));
}

FG_CALLBACK(same, in[0])
FG_CALLBACK(sum, fg_add(in[0], in[1]))
FG_CALLBACK(difference, fg_sub(in[0], in[1]))
FG_CALLBACK(product, fg_mul(in[0], in[1]))
FG_CALLBACK(quotient, fg_div(in[0], in[1]))
FG_CALLBACK(relu, fg_relu(in[0]))
FG_CALLBACK(hyperbolic_tangent, fg_tanh(in[0]))
FG_CALLBACK(gelu, fg_gelu(in[0]))
FG_CALLBACK(silu, fg_silu(in[0]))
FG_CALLBACK(swiglu, fg_mul(fg_silu(in[0]), in[1]))
FG_CALLBACK(dropout,
            fg_where(fg_lt(fg_uniform(in[1], fg_index(in[0])), in[2]), 0, fg_mul(in[0], in[3])))
FG_CALLBACK(rms_norm, fg_mul(normalized(in[0], in[1]), in[2]))
FG_CALLBACK(layer_norm, fg_fma(normalized(fg_sub(in[0], fg_row_mean(in[0])), in[1]), in[2], in[3]))
FG_CALLBACK(embedding, fg_take(in[0], in[1]))
FG_CALLBACK(squared_error, fg_square(fg_sub(in[0], in[1])))
FG_CALLBACK(cross_entropy, fg_weighted(fg_sub(fg_row_logsumexp(in[0]), fg_row_pick(in[0], in[1])),
                                       fg_ne(in[1], FG_IGNORED_LABEL)))

static fg_status mismatch(const fg_op_call *call, const char *names, int second, const char *need)
{
    const fg_tensor *a = call->inputs[0], *b = call->inputs[second];
    return FG_FAIL(FG_ERR_SHAPE, "%s are %s %s and %s %s, but %s", names, fg_dtype_name(a->dtype),
                   fg_describe(&a->shape).text, fg_dtype_name(b->dtype),
                   fg_describe(&b->shape).text, need);
}

static fg_status infer_cast(fg_op_call *call)
{
    return fg_infer_map_as(call, *(const fg_dtype *)call->attributes);
}

static fg_status infer_with_vectors(fg_op_call *call)
{
    const fg_shape *x = &call->inputs[0]->shape;
    if (x->rank == 0)
        return FG_FAIL(FG_ERR_SHAPE, "x is a scalar, but needs an axis");
    for (int i = 1; i < call->n_inputs; i++) {
        const fg_tensor *vector = call->inputs[i];
        if (vector->device &&
            !fg_shapes_equal(&vector->shape, &(fg_shape){1, {x->extents[x->rank - 1]}}))
            return mismatch(call, "x and its gain or bias", i,
                            "that must be a vector as long as the last axis of x");
    }
    return fg_add_shaped(call, fg_leading_type(call), x);
}

static fg_status infer_embedding(fg_op_call *call)
{
    const fg_tensor *table = call->inputs[0], *indices = call->inputs[1];
    fg_shape shape = indices->shape;
    if (table->shape.rank != 2 || !fg_is_integer(indices->dtype))
        return mismatch(call, "the table and the indices", 1, "must be a matrix and integers");
    FG_TRY(fg_check_count("axes of a result", shape.rank + 1, FG_MAX_RANK));
    shape.extents[shape.rank++] = table->shape.extents[1];
    return fg_add_shaped(call, fg_widest_type(call), &shape);
}

/* Broadcasting [N, 1] against [N] is a slip that would train to the mean without a word. */
static fg_status infer_squared_error(fg_op_call *call)
{
    if (!fg_shapes_equal(&call->inputs[0]->shape, &call->inputs[1]->shape))
        return mismatch(call, "the prediction and the target", 1, "must have one shape");
    return fg_infer_loss(call);
}

static fg_status check_labels(const fg_tensor *rows, const fg_tensor *labels)
{
    fg_shape shape = rows->shape;
    shape.rank--;
    if (fg_shapes_equal(&shape, &labels->shape) && fg_is_integer(labels->dtype))
        return FG_OK;
    return FG_FAIL(FG_ERR_SHAPE, "the labels are %s %s, but each row of %s needs one integer label",
                   fg_dtype_name(labels->dtype), fg_describe(&labels->shape).text,
                   fg_describe(&rows->shape).text);
}

static fg_status infer_cross_entropy(fg_op_call *call)
{
    FG_TRY(check_labels(call->inputs[0], call->inputs[1]));
    return fg_infer_loss(call);
}

/* A term that was not broadcast has the sum's own gradient, which needs no launch. */
static fg_status pull_back_sum(fg_op_call *call)
{
    for (int i = 0; i < 2; i++) {
        if (call->grads[i] && fg_shapes_equal(&call->grads[i]->shape, &call->outputs[0]->shape))
            FG_TRY(fg_op_set_gradient(call, i, call->cotangents[0]));
    }
    return call->grads[0] || call->grads[1] ? fg_pull_back_map(call) : FG_OK;
}

#define TRACED(name, inputs, callback, ...)                                                        \
    FG_BUILTIN(name, inputs, .user = &(fg_formula){inputs, 1, callback}, __VA_ARGS__)
#define MAP(name, inputs, callback, inference, ...)                                                \
    TRACED(name, inputs, callback, .infer = inference, .kernel = fg_run_map, __VA_ARGS__)
#define PLAIN(name, inputs, callback, inference)                                                   \
    MAP(name, inputs, callback, inference, .vjp = fg_pull_back_map)
#define LOSS(name, callback, inference)                                                            \
    TRACED(name, 2, callback, .infer = inference, .kernel = fg_run_loss, .vjp = fg_pull_back_loss)

/* clang-format off */
enum {
    CAST, ADD, ADD_BIAS, SUB, MUL, DIV, RELU, TANH, GELU, SILU, SWIGLU, DROPOUT,
    RMS_NORM, LAYER_NORM, EMBEDDING, MSE, CROSS_ENTROPY,
};
/* clang-format on */

const fg_operation fg_formula_operations[] = {
    [CAST] = MAP("cast", 1, same, infer_cast, .vjp = fg_pull_back_map,
                 .attribute_bytes = sizeof(fg_dtype)),
    [ADD] = MAP("add", 2, sum, fg_infer_map, .vjp = pull_back_sum),
    [ADD_BIAS] = MAP("add_bias", 2, sum, infer_with_vectors, .vjp = pull_back_sum),
    [SUB] = PLAIN("sub", 2, difference, fg_infer_map),
    [MUL] = PLAIN("mul", 2, product, fg_infer_map),
    [DIV] = PLAIN("div", 2, quotient, fg_infer_map),
    [RELU] = PLAIN("relu", 1, relu, fg_infer_map),
    [TANH] = PLAIN("tanh", 1, hyperbolic_tangent, fg_infer_map),
    [GELU] = PLAIN("gelu", 1, gelu, fg_infer_map),
    [SILU] = PLAIN("silu", 1, silu, fg_infer_map),
    [SWIGLU] = PLAIN("swiglu", 2, swiglu, fg_infer_map),
    [DROPOUT] = PLAIN("dropout", 4, dropout, fg_infer_map),
    [RMS_NORM] = PLAIN("rms_norm", 3, rms_norm, infer_with_vectors),
    [LAYER_NORM] = PLAIN("layer_norm", 4, layer_norm, infer_with_vectors),
    [EMBEDDING] = PLAIN("embedding", 2, embedding, infer_embedding),
    [MSE] = LOSS("mse", squared_error, infer_squared_error),
    [CROSS_ENTROPY] = LOSS("cross_entropy", cross_entropy, infer_cross_entropy),
    {0},
};

#define RUN(which, ...) FG_RUN(fg_formula_operations[which], NULL, __VA_ARGS__)

fg_var fg_var_copy(fg_var x)
{
    return FG_RUN(fg_formula_operations[CAST], &(fg_dtype){fg_tensor_dtype(fg_var_tensor(x))}, x);
}

/* The result of an operation that has nothing to do. */
static fg_var unchanged(fg_var x)
{
    return x.tape && !x.tape->has_gradients ? fg_var_detach(x) : x;
}

fg_var fg_var_cast(fg_var x, fg_dtype dtype)
{
    const fg_tensor *t = fg_var_tensor(x);
    return t && t->device && t->dtype == dtype ? unchanged(x)
                                               : FG_RUN(fg_formula_operations[CAST], &dtype, x);
}

fg_var fg_var_add(fg_var a, fg_var b)
{
    return RUN(ADD, a, b);
}

fg_var fg_var_add_bias(fg_var x, fg_var bias)
{
    return RUN(ADD_BIAS, x, bias);
}

fg_var fg_var_sub(fg_var a, fg_var b)
{
    return RUN(SUB, a, b);
}

fg_var fg_var_mul(fg_var a, fg_var b)
{
    return RUN(MUL, a, b);
}

fg_var fg_var_div(fg_var a, fg_var b)
{
    return RUN(DIV, a, b);
}

fg_var fg_var_scale(fg_var x, double factor)
{
    return RUN(MUL, x, fg_var_number(x.tape, factor));
}

fg_var fg_var_relu(fg_var x)
{
    return RUN(RELU, x);
}

fg_var fg_var_tanh(fg_var x)
{
    return RUN(TANH, x);
}

fg_var fg_var_gelu(fg_var x)
{
    return RUN(GELU, x);
}

fg_var fg_var_silu(fg_var x)
{
    return RUN(SILU, x);
}

fg_var fg_var_swiglu(fg_var gate, fg_var up)
{
    return RUN(SWIGLU, gate, up);
}

fg_var fg_var_dropout(fg_var x, double probability)
{
    fg_tape *tape = x.tape;
    if (!(probability >= 0 && probability <= 1))
        return fg_tape_fail(tape, FG_ERR_ARGUMENT,
                            "fg.dropout: the probability is %g, and not from 0 to 1", probability);
    if (!tape || !tape->is_training || probability == 0)
        return unchanged(x);
    const fg_var seed = fg_var_number(tape, fg_next_seed(&tape->random));
    const fg_var boost = fg_var_number(tape, probability < 1 ? 1 / (1 - probability) : 0);
    return RUN(DROPOUT, x, seed, fg_var_number(tape, probability), boost);
}

static fg_var or_number(fg_var optional, fg_tape *tape, double number)
{
    return optional.tape ? optional : fg_var_number(tape, number);
}

static fg_var epsilon_of(fg_tape *tape, double epsilon)
{
    return epsilon >= 0 ? fg_var_number(tape, epsilon)
                        : fg_tape_fail(tape, FG_ERR_ARGUMENT,
                                       "a norm's epsilon is %g, but must be at least 0", epsilon);
}

fg_var fg_var_rms_norm(fg_var x, fg_var gain, double epsilon)
{
    return RUN(RMS_NORM, x, epsilon_of(x.tape, epsilon), or_number(gain, x.tape, 1));
}

fg_var fg_var_layer_norm(fg_var x, fg_var gain, fg_var bias, double epsilon)
{
    return RUN(LAYER_NORM, x, epsilon_of(x.tape, epsilon), or_number(gain, x.tape, 1),
               or_number(bias, x.tape, 0));
}

fg_var fg_var_embedding(fg_var table, fg_var indices)
{
    return RUN(EMBEDDING, table, indices);
}

fg_var fg_var_mse(fg_var prediction, fg_var target)
{
    return RUN(MSE, prediction, target);
}

fg_var fg_var_cross_entropy(fg_var logits, fg_var labels)
{
    return RUN(CROSS_ENTROPY, logits, labels);
}

fg_var fg_var_linear_cross_entropy(fg_var x, fg_var weight, fg_var labels, fg_reduction reduction)
{
    const fg_function *f;
    const fg_tensor *rows = fg_var_tensor(x), *given = fg_var_tensor(labels);
    fg_status status = fg_formula_trace(&f, fg_formula_operations[CROSS_ENTROPY].user);
    if (status == FG_OK && rows && given)
        status = check_labels(rows, given);
    return status == FG_OK ? fg_var_linear_loss(x, weight, f, reduction, 1, &labels)
                           : fg_tape_fail(x.tape, status, "fg.linear_loss: %s", fg_last_error());
}
