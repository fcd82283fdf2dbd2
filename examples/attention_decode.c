/* Causal attention with soft-capping and ALiBi: a prompt in one call, then a token at a time.
 *
 * Every call is given the whole key-value cache and the first query's position in it. The causal
 * mask hides the part that is not filled yet, so that may hold anything: here it holds NaN. */
#include "try.h"

#include <fusegrad/fusegrad.h>

#include <math.h>

enum { N_HEADS = 4, N_KV_HEADS = 2, SIZE = 32, N_PROMPT = 20, N_TOKENS = 24, CAPACITY = 64 };
enum { Q, K, V, OUTPUT, N_TENSORS };

static const double soft_cap = 5;
static const float slopes[N_HEADS] = {1.0f / 4, 1.0f / 16, 1.0f / 64, 1.0f / 256};

static fg_expr capped_alibi(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr slope = fg_take(in[FG_SCORE_INPUTS], in[FG_SCORE_HEAD]);
    fg_expr capped = fg_mul(soft_cap, fg_tanh(fg_div(in[FG_SCORE], soft_cap)));
    return fg_sub(capped, fg_mul(slope, fg_sub(in[FG_SCORE_QUERY], in[FG_SCORE_KEY])));
}

/* An element of a token's query, key or value, which a model would compute. */
static float element(int which, int head, int token, int i)
{
    return (float)(4 * fg_value(fg_uniform(which, (head * CAPACITY + token) * SIZE + i)) - 2);
}

static double by_hand(int head, int token, int i)
{
    const int kv_head = head / (N_HEADS / N_KV_HEADS);
    double sum = 0, weights = 0;
    for (int key = 0; key <= token; key++) {
        double score = 0;
        for (int d = 0; d < SIZE; d++)
            score += element(Q, head, token, d) / sqrt(SIZE) * element(K, kv_head, key, d);
        const double weight =
            exp(soft_cap * tanh(score / soft_cap) - (double)slopes[head] * (token - key));
        sum += weight * element(V, kv_head, key, i);
        weights += weight;
    }
    return sum / weights;
}

/* Add `count` tokens from `first` to the cache and attend to it. Gives the number of wrong outputs.
 */
static int attend(fg_tensor *const *whole, const fg_scoring *scoring, int32_t first, int count)
{
    static float host[N_HEADS * N_PROMPT * SIZE];
    fg_tensor *fresh[N_TENSORS];
    for (int k = 0; k < N_TENSORS; k++)
        TRY(fg_tensor_slice(&fresh[k], whole[k], 1, first, count));
    for (int k = Q; k <= V; k++) {
        for (int n = 0; n < fg_tensor_size(fresh[k]); n++)
            host[n] = element(k, n / SIZE / count, first + n / SIZE % count, n % SIZE);
        TRY(fg_tensor_write(fresh[k], host, fg_tensor_bytes(fresh[k])));
    }

    TRY(fg_tensor_write(scoring->query_offsets, &first, sizeof first));
    TRY(fg_attention(fresh[Q], whole[K], whole[V], scoring, fresh[OUTPUT], NULL, NULL));

    TRY(fg_tensor_read(fresh[OUTPUT], host, fg_tensor_bytes(fresh[OUTPUT])));
    int wrong = 0;
    for (int n = 0; n < N_HEADS * count * SIZE; n++) {
        const double want = by_hand(n / SIZE / count, first + n / SIZE % count, n % SIZE);
        wrong += !(fabs(host[n] - want) < 1e-4);
    }
    const int last = first + count - 1, start_of_last = (count - 1) * SIZE;
    printf("token %d starts with %8.5f, and %8.5f by hand; %d of this call's %d outputs differ\n",
           last, host[start_of_last], by_hand(0, last, 0), wrong, N_HEADS * count * SIZE);
    for (int k = 0; k < N_TENSORS; k++)
        fg_tensor_free(fresh[k]);
    return wrong;
}

int main(void)
{
    static float unfilled[N_HEADS * CAPACITY * SIZE];
    for (int n = 0; n < N_HEADS * CAPACITY * SIZE; n++)
        unfilled[n] = NAN;

    fg_device *device;
    fg_function *f;
    TRY(fg_device_open(&device, NULL));
    TRY(fg_trace(&f, capped_alibi, FG_SCORE_INPUTS + 1, NULL));

    fg_tensor *whole[N_TENSORS], *slope_table, *position;
    for (int k = 0; k < N_TENSORS; k++) {
        const int64_t shape[] = {k == K || k == V ? N_KV_HEADS : N_HEADS, CAPACITY, SIZE};
        TRY(fg_tensor_create(&whole[k], device, FG_F32, 3, shape, unfilled));
    }
    TRY(fg_tensor_create(&slope_table, device, FG_F32, 1, (int64_t[]){N_HEADS}, slopes));
    TRY(fg_tensor_create(&position, device, FG_I32, 0, NULL, NULL));

    fg_scoring scoring = FG_SCORING_INIT;
    scoring.causal = true;
    scoring.query_offsets = position;
    scoring.f = f;
    scoring.n_inputs = 1;
    scoring.inputs = &slope_table;

    printf("a prompt of %d tokens, then %d decoded, on %s\n", N_PROMPT, N_TOKENS - N_PROMPT,
           fg_device_name(device));
    int wrong = attend(whole, &scoring, 0, N_PROMPT);
    for (int token = N_PROMPT; token < N_TOKENS; token++)
        wrong += attend(whole, &scoring, token, 1);

    for (int k = 0; k < N_TENSORS; k++)
        fg_tensor_free(whole[k]);
    fg_tensor_free(slope_table);
    fg_tensor_free(position);
    fg_function_free(f);
    fg_device_close(device);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
