#include "src/autograd/ops/builtin.h"

#include <math.h>

/* Angles. The one input only names the tape. */

static fg_status infer_angles(fg_op_call *call)
{
    const fg_angles *a = call->attributes;
    const fg_shape shape = {2, {a->tokens, a->size / 2}};
    const fg_dtype dtype = a->dtype == FG_F64 ? FG_F64 : FG_F32;
    FG_TRY(fg_add_shaped(call, dtype, &shape));
    return fg_add_shaped(call, dtype, &shape);
}

enum { PAIRS, LOG_BASE, OFFSET, SLOWDOWN, RAMP_SLOPE, RAMP_START, N_ANGLE_INPUTS };

/* The angle is an output so that the call computes in f64: f32 is 0.004 off by token 100,000. */
static void angles(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr pairs = in[PAIRS], i = fg_index(pairs);
    const fg_expr frequency =
        fg_exp(fg_mul(fg_neg(in[LOG_BASE]), fg_div(fg_int_mod(i, pairs), pairs)));
    const fg_expr kept = fg_clamp(fg_fma(frequency, in[RAMP_SLOPE], in[RAMP_START]), 0, 1);
    const fg_expr scale = fg_fma(kept, fg_sub(1, in[SLOWDOWN]), in[SLOWDOWN]);
    out[0] = fg_mul(fg_add(fg_int_div(i, pairs), in[OFFSET]), fg_mul(frequency, scale));
    out[1] = fg_cos(out[0]);
    out[2] = fg_sin(out[0]);
}

static fg_status run_angles(fg_op_call *call)
{
    static fg_formula formula = {N_ANGLE_INPUTS, 3, .many = angles};
    const fg_angles *a = call->attributes;
    const fg_rope_scaling *s = &a->scaling;
    const double steepness = s->context ? 1 / (s->high_turns - s->low_turns) : 0;
    const fg_shape *shape = &call->outputs[0]->shape;
    fg_tensor *exact;
    FG_TRY(fg_scratch_shaped(&exact, call, FG_F64, shape));
    fg_tensor *const inputs[] = {
        [PAIRS] = FG_NUMBER((double)shape->extents[1]),
        [LOG_BASE] = FG_NUMBER(log(a->base)),
        [OFFSET] = FG_NUMBER((double)a->offset),
        [SLOWDOWN] = FG_NUMBER(s->factor ? 1 / s->factor : 1),
        [RAMP_SLOPE] = FG_NUMBER((double)s->context / (2 * M_PI) * steepness),
        [RAMP_START] = FG_NUMBER(-s->low_turns * steepness),
    };
    return fg_formula_map(&formula, inputs, FG_TENSORS(exact, call->outputs[0], call->outputs[1]),
                          NULL);
}

/* Turning */

enum { X, COSINES, SINES };

static fg_status check_turned(const fg_tensor *x)
{
    const int last = x->shape.rank - 1;
    if (last >= 1 && x->shape.extents[last] % 2 == 0 && fg_is_floating(x->dtype))
        return FG_OK;
    return FG_FAIL(FG_ERR_SHAPE,
                   "x is %s %s, but must be a floating [..., tokens, size] of even size",
                   fg_dtype_name(x->dtype), fg_describe(&x->shape).text);
}

static fg_status infer_rope(fg_op_call *call)
{
    const fg_tensor *x = call->inputs[X];
    fg_tensor *rotated;
    FG_TRY(check_turned(x));
    if (call->is_differentiated[COSINES] || call->is_differentiated[SINES])
        return FG_FAIL(FG_ERR_GRADIENT, "the angles must be constants");
    FG_TRY(fg_scratch_like(&rotated, call, x, &x->shape));
    return fg_op_add_tensor(call, rotated);
}

static void rotation(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr a = in[0], b = in[1], cosine = in[2], sine = fg_mul(in[3], in[4]);
    out[0] = fg_sub(fg_mul(a, cosine), fg_mul(b, sine));
    out[1] = fg_add(fg_mul(b, cosine), fg_mul(a, sine));
}

static fg_status split_pairs(fg_tensor halves[2], fg_tensor *x, fg_rope_layout layout)
{
    fg_tensor half = fg_tensor_alias(x);
    const int last = x->shape.rank - 1;
    half.shape.extents[last] /= 2;
    half.strides[last] *= layout == FG_ROPE_HALVES ? 1 : 2;
    const int64_t gap =
        x->strides[last] * (layout == FG_ROPE_HALVES ? half.shape.extents[last] : 1);
    for (int i = 0; i < 2; i++)
        FG_TRY(fg_tensor_transient_view(&halves[i], x, i * gap, last + 1, half.shape.extents,
                                        half.strides));
    return FG_OK;
}

static fg_status rotate(fg_op_call *call, fg_tensor *to, fg_tensor *from, double direction)
{
    static fg_formula formula = {5, 2, .many = rotation};
    const fg_rope_layout layout = *(const fg_rope_layout *)call->attributes;
    fg_tensor in[2], out[2];
    FG_TRY(split_pairs(in, from, layout));
    FG_TRY(split_pairs(out, to, layout));
    return fg_formula_map(&formula,
                          FG_TENSORS(&in[0], &in[1], call->inputs[COSINES], call->inputs[SINES],
                                     FG_NUMBER(direction)),
                          FG_TENSORS(&out[0], &out[1]), call->options);
}

static fg_status run_rope(fg_op_call *call)
{
    return rotate(call, call->outputs[0], call->inputs[X], 1);
}

static fg_status pull_back_rope(fg_op_call *call)
{
    fg_tensor *gradient;
    FG_TRY(fg_gradient_like(&gradient, call, X));
    FG_TRY(rotate(call, gradient, call->cotangents[0], -1));
    return fg_hand_on(call, X, gradient);
}

enum { ANGLES, ROPE };

const fg_operation fg_rope_operations[] = {
    [ANGLES] = FG_BUILTIN("rope_angles", 1, .attribute_bytes = sizeof(fg_angles),
                          .infer = infer_angles, .kernel = run_angles),
    [ROPE] = FG_BUILTIN("rope", 3, .attribute_bytes = sizeof(fg_rope_layout), .infer = infer_rope,
                        .kernel = run_rope, .vjp = pull_back_rope),
    {0},
};

static bool is_sound(const fg_rope_scaling *s)
{
    return s->factor >= 0 && s->context >= 0 &&
           isfinite(s->factor + s->low_turns + s->high_turns) &&
           (s->context == 0 || (s->factor > 0 && s->low_turns < s->high_turns));
}

fg_status fg_check_rope(fg_rope_layout layout, double base, const fg_rope_scaling *scaling)
{
    if (!(base > 0 && isfinite(base)) ||
        (layout != FG_ROPE_HALVES && layout != FG_ROPE_INTERLEAVED))
        return FG_FAIL(FG_ERR_ARGUMENT, "the base (%g) must be positive, and the layout (%d) known",
                       base, (int)layout);
    if (scaling && !is_sound(scaling))
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "a rope scaling needs a positive factor, and its low turns below its high");
    return FG_OK;
}

fg_rotations fg_var_rotations(fg_tape *tape, const fg_angles *a)
{
    const fg_var any = fg_var_number(tape, 0);
    fg_var outputs[2];
    fg_tape_apply(&fg_rope_operations[ANGLES], 1, &any, a, 2, outputs);
    return (fg_rotations){outputs[0], outputs[1]};
}

fg_var fg_var_rotate(fg_var x, fg_rotations by, fg_rope_layout layout)
{
    return FG_RUN(fg_rope_operations[ROPE], &layout, x, by.cosines, by.sines);
}

fg_var fg_var_rope(fg_var x, fg_rope_layout layout, double base, int64_t offset,
                   const fg_rope_scaling *scaling)
{
    const fg_tensor *t = fg_var_tensor(x);
    fg_status status = t ? check_turned(t) : fg_tape_check(x.tape, x);
    if (status == FG_OK)
        status = fg_check_rope(layout, base, scaling);
    if (status != FG_OK)
        return fg_tape_fail(x.tape, status, "fg.rope: %s", fg_last_error());
    const fg_angles a = {offset,
                         fg_var_extent(x, -2),
                         fg_var_extent(x, -1),
                         fg_tensor_dtype(t),
                         base,
                         scaling ? *scaling : (fg_rope_scaling){0}};
    return fg_var_rotate(x, fg_var_rotations(x.tape, &a), layout);
}
