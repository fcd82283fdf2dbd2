/* Its twin is ../decoding.py. */
#include "decoding.h"

#include <limits.h>
#include <stdio.h>

enum { PROMPT, TOKENS };

static fg_var feed(const job *j, fg_var tokens)
{
    return fg_decoder_states(j->model, tokens, FG_NO_VAR, j->cache);
}

static void bind_decoder(job *j)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/model", j->folder);
    require(fg_decoder_load(&j->model, folder, j->device, FG_F32, 0));
    fg_decoder_settings settings = FG_DECODER_INIT(0, 0, 0, 0);
    require(fg_decoder_describe(j->model, &settings));
    fg_tensor *prompt = append(&j->inputs, job_load(j, PROMPT));
    const fg_tensor *tokens = append(&j->inputs, job_load(j, TOKENS));
    append(&j->results, job_tensor(j, FG_F32, 2, (int64_t[]){1, settings.vocabulary}));
    require(
        fg_decoder_cache(&j->cache, j->model, 1, fg_tensor_size(prompt) + fg_tensor_size(tokens)));
    require(fg_tape_create(&j->tape, j->device, NULL));
    fg_tape_set_gradients(j->tape, false);
    feed(j, fg_var_input(j->tape, prompt));
    require(fg_tape_status(j->tape));
}

static fg_status decode(const job *j)
{
    require(fg_kv_cache_truncate(j->cache, fg_tensor_size(j->inputs.at[PROMPT])));
    for (int64_t i = 0; i < fg_tensor_size(j->inputs.at[TOKENS]); i++) {
        fg_tape_reset(j->tape);
        const fg_var token = fg_var_slice(fg_var_input(j->tape, j->inputs.at[TOKENS]), 0, i, 1);
        const fg_var logits = fg_decoder_logits(j->model, feed(j, token));
        require(fg_tape_status(j->tape));
        require(fg_tensor_copy(j->results.at[0], fg_var_tensor(logits)));
    }
    return FG_OK;
}

const workload *find_decoding(const char *kind)
{
    static const workload decoding = {"llm-decode", bind_decoder, NULL, decode};
    return find_among(1, &decoding, kind);
}
