/* Between a decoder's settings and the config.json of transformers, in its 4.x and 5.x spellings.
 */
#ifndef FG_LM_CONFIG_H
#define FG_LM_CONFIG_H

#include <fusegrad/decoder.h>

#include <jansson.h>

#define FG_END_TOKENS_KEY "eos_token_id"

/* Leaves the activations as they are, and the rest to be checked. */
fg_status fg_config_read(fg_decoder_settings *settings, const json_t *config);

/* These may be in generation_config.json too. If it names none, the earlier ones stay. */
fg_status fg_config_read_end_tokens(fg_decoder_settings *settings, const json_t *config);

fg_status fg_config_write(json_t **out, const fg_decoder_settings *settings, fg_dtype weights);

#endif
