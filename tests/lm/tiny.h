/* A tiny decoder and a batch for it, which ../crosscheck/language.py also runs in transformers. */
#ifndef FG_TESTS_LM_TINY_H
#define FG_TESTS_LM_TINY_H

#include <fusegrad/fusegrad.h>

enum { TINY_VOCABULARY = 19, TINY_BATCH = 2, TINY_TOKENS = 6 };

extern const int32_t tiny_tokens[TINY_BATCH][TINY_TOKENS], tiny_labels[TINY_BATCH][TINY_TOKENS];

/* Tied, with grouped heads that are wider than their share, and Llama 3.1's rope scaling. */
fg_decoder_settings tiny_settings(void);

/* Its weights are far larger than new ones, and its gains not 1, so that every part tells. */
fg_status make_tiny(fg_layer **out, fg_device *device, fg_dtype dtype,
                    const fg_decoder_settings *settings);

fg_var tiny_loss(fg_tape *tape, void *model);

#endif
