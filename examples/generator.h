/* Generating tokens from a decoder, one at a time. Any failure ends the program. */
#ifndef FG_EXAMPLES_GENERATOR_H
#define FG_EXAMPLES_GENERATOR_H

#include <fusegrad/fusegrad.h>

typedef struct sampling {
    double temperature; /* 0 takes the likeliest token */
    double top_p;       /* draws among the fewest tokens that have this much of the probability */
    uint64_t seed;      /* moves on with each draw */
} sampling;

typedef struct generator {
    fg_layer *model;
    fg_device *device;
    fg_decoder_settings settings;
    fg_tape *tape;
    fg_kv_cache *cache;
    fg_tensor *token;
    float *logits; /* of the token after those that were fed */
    struct candidate *candidates;
} generator;

generator start_generator(fg_layer *model, int64_t most_tokens);
void end_generator(generator *g);

void feed(generator *g, int64_t count, const int32_t *tokens);
int32_t draw(generator *g, sampling *how);

#endif
