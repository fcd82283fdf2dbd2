/* Each call and constant has its twin in ../prewritten.py. */
#include "prewritten.h"

/* matmul, and linear-gelu: the same with a bias and the exact GELU as its epilogue. */

enum { A, B, BIAS };

static fg_expr bias_gelu(const fg_expr *in, void *user)
{
    (void)user;
    return fg_gelu(fg_add(in[0], in[1]));
}

static fg_status trace_bias_gelu(fg_function **out)
{
    return fg_trace(out, bias_gelu, 2, NULL);
}

static void bind_matmul(job *j)
{
    const fg_tensor *a = append(&j->inputs, job_load(j, A));
    const fg_tensor *b = append(&j->inputs, job_load(j, B));
    const int64_t shape[] = {fg_tensor_shape(a)[0], fg_tensor_shape(b)[1]};
    append(&j->results, job_tensor(j, fg_tensor_dtype(a), 2, shape));
}

static void bind_linear(job *j)
{
    bind_matmul(j);
    append(&j->inputs, job_load(j, BIAS));
}

static fg_status call_matmul(const job *j)
{
    fg_tensor *const *in = j->inputs.at;
    fg_epilogue epilogue = FG_EPILOGUE_INIT(j->function, 1, &in[BIAS]);
    return fg_matmul(in[A], in[B], j->function ? &epilogue : NULL, j->results.at[0], NULL);
}

/* softmax: along each row. */

static void bind_softmax(job *j)
{
    append(&j->results, job_like(j, append(&j->inputs, job_load(j, 0))));
}

static fg_status call_softmax(const job *j)
{
    return fg_softmax(j->inputs.at[0], j->results.at[0], NULL);
}

/* sdpa: causal attention. sdpa-grad adds the backward pass, and sdpa-mod a score callback. */

enum { Q, K, V, COTANGENT, SLOPES };
enum { OUTPUT, GRAD_Q, GRAD_K, GRAD_V };

static const double SOFT_CAP = 30;

static fg_expr capped_alibi(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr slope = in[FG_SCORE_INPUTS], distance = fg_sub(in[FG_SCORE_QUERY], in[FG_SCORE_KEY]);
    fg_expr capped = fg_mul(SOFT_CAP, fg_tanh(fg_mul(in[FG_SCORE], 1 / SOFT_CAP)));
    return fg_sub(capped, fg_mul(slope, distance));
}

static fg_status trace_capped_alibi(fg_function **out)
{
    return fg_trace(out, capped_alibi, FG_SCORE_INPUTS + 1, NULL);
}

static void bind_sdpa(job *j)
{
    for (int k = Q; k <= V; k++)
        append(&j->inputs, job_load(j, k));
    append(&j->results, job_like(j, j->inputs.at[Q]));
}

static void bind_sdpa_grad(job *j)
{
    bind_sdpa(j);
    append(&j->inputs, job_load(j, COTANGENT));
    for (int k = Q; k <= V; k++)
        append(&j->results, job_like(j, j->inputs.at[k]));
    const int64_t *shape = fg_tensor_shape(j->inputs.at[Q]);
    const fg_dtype dtype = fg_tensor_dtype(j->inputs.at[Q]) == FG_F64 ? FG_F64 : FG_F32;
    j->statistics = job_tensor(j, dtype, 4, (int64_t[]){shape[0], shape[1], shape[2], 2});
}

static void bind_sdpa_mod(job *j)
{
    bind_sdpa_grad(j);
    append(&j->inputs, job_load(j, SLOPES));
}

static fg_status call_attention(const job *j)
{
    fg_tensor *const *in = j->inputs.at, *const *out = j->results.at;
    fg_scoring scoring = FG_SCORING_INIT;
    scoring.causal = true;
    if (j->function) {
        scoring.f = j->function;
        scoring.n_inputs = 1;
        scoring.inputs = &in[SLOPES];
    }
    const fg_status status =
        fg_attention(in[Q], in[K], in[V], &scoring, out[OUTPUT], j->statistics, NULL);
    if (status != FG_OK || !in[COTANGENT])
        return status;
    return fg_attention_vjp(in[Q], in[K], in[V], &scoring, out[OUTPUT], j->statistics,
                            in[COTANGENT], out[GRAD_Q], out[GRAD_K], out[GRAD_V], NULL, NULL);
}

static const workload WORKLOADS[] = {
    {"matmul", bind_matmul, NULL, call_matmul},
    {"linear-gelu", bind_linear, trace_bias_gelu, call_matmul},
    {"softmax", bind_softmax, NULL, call_softmax},
    {"sdpa", bind_sdpa, NULL, call_attention},
    {"sdpa-grad", bind_sdpa_grad, NULL, call_attention},
    {"sdpa-mod", bind_sdpa_mod, trace_capped_alibi, call_attention},
};

const workload *find_prewritten(const char *kind)
{
    return find_among(sizeof WORKLOADS / sizeof *WORKLOADS, WORKLOADS, kind);
}
