/* What running a decoder, building one and loading one share. */
#ifndef FG_LM_DECODER_H
#define FG_LM_DECODER_H

#include "src/nn/layer.h"

#include <fusegrad/decoder.h>

#define FG_EMBEDDING_NAME "model.embed_tokens.weight"
#define FG_HEAD_NAME "lm_head.weight"

/* The children of each kind of layer, in the order that they are added in. */
enum { FG_GATE, FG_UP, FG_DOWN };
enum { FG_QUERY, FG_KEY, FG_VALUE, FG_OUTPUT };
enum { FG_FIRST_NORM, FG_ATTENTION, FG_SECOND_NORM, FG_PERCEPTRON };
enum { FG_EMBEDDING, FG_BLOCKS, FG_LAST_NORM };
enum { FG_TRUNK, FG_HEAD };

/* Each of these layers has a copy of the settings as its `user`. */
fg_forward fg_run_swiglu, fg_run_causal_attention, fg_run_decoder_block, fg_run_blocks,
    fg_run_trunk, fg_run_decoder;

fg_status fg_check_decoder(const fg_layer *model);

/* Checks the settings, and fills in those that are 0. */
fg_status fg_complete_settings(fg_decoder_settings *settings);

/* Gives a new handle to the parameter that has this whole name. */
typedef fg_status fg_weight_source(fg_tensor **out, void *context, const char *name,
                                   const fg_shape *shape);

fg_status fg_build_decoder(fg_layer **out, const fg_decoder_settings *complete,
                           fg_weight_source *source, void *context);

#endif
