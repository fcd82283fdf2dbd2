/* The public calls, and the steps that each is made of. */
#include "src/base/base.h"
#include "src/kernels/attention/attention.h"

_Static_assert(sizeof(fg_attention_job) <= FG_JOB_BYTES, "a step has room for the job");

static void describe(void *job, struct fg_layout *items, const void *context)
{
    (void)items;
    *(fg_attention_job *)job = *(const fg_attention_job *)context;
}

static const fg_prewritten kernel = {describe,
                                     {[FG_ON_INTERP] = &fg_attention_reference,
                                      [FG_ON_CPU] = &fg_attention_on_cpu,
                                      [FG_ON_CUDA] = &fg_attention_on_cuda}};

static fg_shape shape_of_scores(const fg_attention_job *job)
{
    return (fg_shape){4, {job->batches, job->heads, job->queries, job->keys}};
}

/* To the compiler the score is a loss for each item, and its slope is that loss's gradient. */
static fg_status add_kernel(fg_call *call, const fg_attention_call *c, const fg_attention_job *job)
{
    if (!c->callee.f)
        return fg_add_prewritten_step(
            call, &(fg_prewritten_request){&kernel, job, .dtype = c->operands.dtype, c->options});

    const fg_shape scores = shape_of_scores(job);
    fg_tensor each, shared, *inputs[FG_MAX_CALLEE_INPUTS];
    FG_TRY(fg_operands_supply(&each, &c->operands, &scores));
    FG_TRY(fg_operands_supply(&shared, &c->operands, &(fg_shape){0}));
    fg_callee_list(inputs, &c->callee, (fg_tensor *[]){&each, &shared, &shared, &each, &each},
                   c->callee.inputs);
    fg_tensor *const slopes[FG_MAX_CALLEE_INPUTS] = {c->is_backward ? &each : NULL};
    const fg_request score = {
        c->callee.f,
        FG_PER_ITEM,
        c->options,
        .tensors =
            {[FG_ROLE_INPUT] = inputs, [FG_ROLE_VALUE] = inputs, [FG_ROLE_GRADIENT] = slopes},
        .kind = FG_CALL_LOSS,
        .n_implicit_inputs = FG_SCORE_INPUTS};
    return fg_add_prewritten_step(call, &(fg_prewritten_request){&kernel, job, &score});
}

/* The gradients of the callback's own inputs are sums along any axes, or into tables. An ordinary
 * traced call finds them, from tensors that hold all that the kernel supplies. */

static fg_status add_map(fg_call *call, const fg_attention_call *c, const fg_function *f,
                         fg_tensor *const *inputs, fg_tensor *output)
{
    return fg_add_step(
        call, &(fg_request){f, FG_PER_ITEM, c->options, .kind = FG_CALL_MAP,
                            .tensors = {[FG_ROLE_INPUT] = inputs, [FG_ROLE_VALUE] = &output}});
}

static fg_tensor number(int64_t value)
{
    return (fg_tensor){.number = (double)value, .size = 1, .dtype = FG_F64};
}

static fg_status add_zeros(fg_tensor *out, fg_call *call, const fg_attention_call *c)
{
    const fg_shape scores = shape_of_scores(&c->job);
    fg_tensor zero = number(0);
    FG_TRY(fg_add_temporary(out, call, c->operands.dtype, &scores));
    return add_map(call, c, call->device->identity, (fg_tensor *[]){&zero}, out);
}

static fg_expr count_from(const fg_expr *in, void *user)
{
    (void)user;
    return fg_add(in[0], fg_int_mod(fg_index(in[0]), in[1]));
}

/* The indices along one axis of the scores. Those of the queries differ from batch to batch. */
static fg_status add_indices(fg_tensor *out, fg_call *call, const fg_attention_call *c, int input)
{
    const int axis = input - FG_SCORE_BATCH;
    const fg_tensor *offsets = c->scoring->query_offsets;
    fg_shape shape = {4, {1, 1, 1, 1}};
    fg_tensor first = number(0), count = number(shape_of_scores(&c->job).extents[axis]);
    shape.extents[axis] = (int64_t)count.number;
    if (input == FG_SCORE_QUERY && offsets) {
        first = fg_tensor_alias(offsets);
        first.shape = shape = (fg_shape){4, {offsets->size, 1, 1, 1}};
        shape.extents[axis] = c->job.queries;
    } else if (input == FG_SCORE_QUERY) {
        first = number(c->job.keys - c->job.queries);
    }
    if (!call->device->counting)
        FG_TRY(fg_trace(&call->device->counting, count_from, 2, NULL));
    FG_TRY(fg_add_temporary(out, call, c->operands.dtype, &shape));
    return add_map(call, c, call->device->counting, (fg_tensor *[]){&first, &count}, out);
}

static fg_status add_kernel_and_own_gradients(fg_call *call, const fg_attention_call *c)
{
    fg_tensor supplied[FG_SCORE_INPUTS], adjoints, *list[FG_SCORE_INPUTS] = {supplied};
    FG_TRY(add_zeros(&supplied[FG_SCORE], call, c));
    FG_TRY(add_zeros(&adjoints, call, c));
    for (int input = FG_SCORE_BATCH; input < FG_SCORE_INPUTS; input++)
        FG_TRY(add_indices(list[input] = &supplied[input], call, c, input));

    fg_attention_job job = c->job;
    job.raw_scores = fg_heads_of(&supplied[FG_SCORE]);
    job.score_adjoints = fg_heads_of(&adjoints);
    FG_TRY(add_kernel(call, c, &job));

    fg_tensor *inputs[FG_MAX_CALLEE_INPUTS], *grads[FG_MAX_CALLEE_INPUTS];
    fg_callee_list(inputs, &c->callee, list, c->callee.inputs);
    fg_callee_list(grads, &c->callee, (fg_tensor *[FG_SCORE_INPUTS]){0}, c->grads);
    return fg_add_step(call,
                       &(fg_request){c->callee.f, FG_PER_ITEM, c->options,
                                     .tensors = {[FG_ROLE_INPUT] = inputs,
                                                 [FG_ROLE_COTANGENT] = (fg_tensor *[]){&adjoints},
                                                 [FG_ROLE_GRADIENT] = grads},
                                     .kind = FG_CALL_VJP, .skips_zero_cotangents = true,
                                     .n_implicit_inputs = FG_SCORE_INPUTS});
}

static fg_status build(fg_call *call, const void *context)
{
    const fg_attention_call *c = context;
    FG_TRY(fg_operands_hold(&c->operands, call));
    return fg_callee_has_grads(&c->callee) ? add_kernel_and_own_gradients(call, c)
                                           : add_kernel(call, c, &c->job);
}

static fg_status submit(fg_call **out, fg_attention_call *c)
{
    FG_TRY(fg_attention_check(c));
    return fg_submit_steps(out, c->operands.device, build, c);
}

fg_status fg_attention(fg_tensor *q, fg_tensor *k, fg_tensor *v, const fg_scoring *scoring,
                       fg_tensor *output, fg_tensor *statistics, const fg_options *options)
{
    return submit(NULL, &(fg_attention_call){q, k, v, scoring, output, statistics, options});
}

fg_status fg_attention_vjp(fg_tensor *q, fg_tensor *k, fg_tensor *v, const fg_scoring *scoring,
                           fg_tensor *output, fg_tensor *statistics, fg_tensor *cotangent,
                           fg_tensor *grad_q, fg_tensor *grad_k, fg_tensor *grad_v,
                           fg_tensor *const *grads, const fg_options *options)
{
    return submit(NULL, &(fg_attention_call){q, k, v, scoring, output, statistics, options, true,
                                             cotangent, grad_q, grad_k, grad_v, grads});
}

fg_status fg_prepare_attention(fg_call **out, fg_tensor *q, fg_tensor *k, fg_tensor *v,
                               const fg_scoring *scoring, fg_tensor *output, fg_tensor *statistics,
                               const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return submit(out, &(fg_attention_call){q, k, v, scoring, output, statistics, options});
}

fg_status fg_prepare_attention_vjp(fg_call **out, fg_tensor *q, fg_tensor *k, fg_tensor *v,
                                   const fg_scoring *scoring, fg_tensor *output,
                                   fg_tensor *statistics, fg_tensor *cotangent, fg_tensor *grad_q,
                                   fg_tensor *grad_k, fg_tensor *grad_v, fg_tensor *const *grads,
                                   const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return submit(out, &(fg_attention_call){q, k, v, scoring, output, statistics, options, true,
                                            cotangent, grad_q, grad_k, grad_v, grads});
}
