#include "generator.h"

#include "try.h"

#include <err.h>
#include <math.h>

enum { PIECE = 256 }; /* tokens in one pass, since the tape holds all that a pass makes */

typedef struct candidate {
    double weight;
    int32_t token;
} candidate;

generator start_generator(fg_layer *model, int64_t most_tokens)
{
    generator g = {model, fg_tensor_device(fg_layer_parameters(model)[0]),
                   .settings = FG_DECODER_INIT(0, 0, 0, 0)};
    TRY(fg_decoder_describe(model, &g.settings));
    TRY(fg_tape_create(&g.tape, g.device, NULL));
    fg_tape_set_gradients(g.tape, false);
    TRY(fg_decoder_cache(&g.cache, model, 1, most_tokens));
    g.logits = calloc((size_t)g.settings.vocabulary, sizeof *g.logits);
    g.candidates = calloc((size_t)g.settings.vocabulary, sizeof *g.candidates);
    if (!g.logits || !g.candidates)
        err(EXIT_FAILURE, "the logits");
    return g;
}

void end_generator(generator *g)
{
    fg_tape_free(g->tape);
    fg_kv_cache_free(g->cache);
    fg_tensor_free(g->token);
    free(g->logits);
    free(g->candidates);
}

static fg_var states_after(generator *g, int64_t count, const int32_t *tokens)
{
    if (fg_tensor_size(g->token) != count) {
        fg_tensor_free(g->token);
        TRY(fg_tensor_create(&g->token, g->device, FG_I32, 1, &count, NULL));
    }
    TRY(fg_tensor_write(g->token, tokens, fg_tensor_bytes(g->token)));
    fg_tape_reset(g->tape);
    const fg_var states =
        fg_decoder_states(g->model, fg_var_input(g->tape, g->token), FG_NO_VAR, g->cache);
    TRY(fg_tape_status(g->tape));
    return states;
}

void feed(generator *g, int64_t count, const int32_t *tokens)
{
    for (; count > PIECE; count -= PIECE, tokens += PIECE)
        states_after(g, PIECE, tokens);
    const fg_var last = fg_var_slice(states_after(g, count, tokens), 0, count - 1, 1);
    const fg_var logits = fg_var_cast(fg_decoder_logits(g->model, last), FG_F32);
    TRY(fg_tape_status(g->tape));
    TRY(fg_tensor_read(fg_var_tensor(logits), g->logits,
                       (size_t)g->settings.vocabulary * sizeof(float)));
    for (int64_t i = 0; i < g->settings.vocabulary; i++) {
        if (!isfinite(g->logits[i]))
            errx(EXIT_FAILURE, "the model gives a logit of %g: its weights may be damaged",
                 g->logits[i]);
    }
}

/* SplitMix64. */
static double uniform(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (double)((z ^ z >> 31) >> 11) * 0x1p-53;
}

static int heaviest_first(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    return a->weight != b->weight ? (a->weight < b->weight ? 1 : -1) : a->token - b->token;
}

/* Moves the tokens that top-p keeps to the front, and gives their weight. Most are too light for
 * all such together to reach what it leaves out, and so need no sorting. */
static double keep_top(candidate *c, int64_t count, double total, double top_p)
{
    const double least = fmin((1 - top_p) * total / (double)count, 1);
    size_t heavy = 0;
    for (int64_t i = 0; i < count; i++) {
        if (c[i].weight >= least)
            c[heavy++] = c[i];
    }
    qsort(c, heavy, sizeof *c, heaviest_first);
    double kept = c[0].weight;
    for (size_t i = 1; i < heavy && kept < top_p * total; i++)
        kept += c[i].weight;
    return kept;
}

int32_t draw(generator *g, sampling *how)
{
    int32_t best = 0;
    for (int32_t i = 1; i < g->settings.vocabulary; i++)
        best = g->logits[i] > g->logits[best] ? i : best;
    if (how->temperature == 0)
        return best;

    candidate *c = g->candidates;
    double total = 0;
    for (int32_t i = 0; i < g->settings.vocabulary; i++) {
        c[i] = (candidate){exp(((double)g->logits[i] - g->logits[best]) / how->temperature), i};
        total += c[i].weight;
    }
    if (how->top_p < 1)
        total = keep_top(c, g->settings.vocabulary, total, how->top_p);
    const double mark = uniform(&how->seed) * total;
    double sum = 0;
    for (int32_t i = 0; i < g->settings.vocabulary; i++) {
        sum += c[i].weight;
        if (sum > mark)
            return c[i].token;
    }
    return best;
}
