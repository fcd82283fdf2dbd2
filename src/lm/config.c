#include "src/lm/folder.h"

#include "src/base/base.h"
#include "src/io/io.h"

#include <string.h>
#include <strings.h>

/* NULL also for a null, which is how transformers spells a default. */
static const json_t *get(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static fg_status refuse(const char *key, const json_t *value, const char *reason)
{
    char text[120] = "";
    if (!value)
        return FG_FAIL(FG_ERR_FORMAT, "'%s' is missing", key);
    if (fg_json_wide_number(value))
        return FG_FAIL(FG_ERR_FORMAT, "'%.100s' is %.100s, %s", key, fg_json_wide_number(value),
                       reason);
    if (json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY) >= sizeof text)
        return FG_FAIL(FG_ERR_FORMAT, "'%.100s' is set, %s", key, reason);
    return FG_FAIL(FG_ERR_FORMAT, "'%.100s' is %s, %s", key, text, reason);
}

static fg_status unsupported(const char *key, const json_t *value)
{
    return refuse(key, value, "which is not supported");
}

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

/* These keep the earlier value if the key is absent, unless it is required. */

enum { OPTIONAL, REQUIRED };

static fg_status read_size(int64_t *size, const json_t *object, const char *key, bool is_required)
{
    const json_t *value = get(object, key);
    if (!value && !is_required)
        return FG_OK;
    *size = json_integer_value(value);
    return *size > 0 ? FG_OK : refuse(key, value, "but must be a positive whole number");
}

/* transformers has a default for such a size, but does not take a null for it. */
static fg_status read_size_or(int64_t *size, const json_t *object, const char *key, int64_t absent)
{
    *size = absent;
    return read_size(size, object, key, json_object_get(object, key) != NULL);
}

static fg_status read_real(double *real, const json_t *object, const char *key, bool is_required)
{
    const json_t *value = get(object, key);
    if (!value && !is_required)
        return FG_OK;
    *real = json_number_value(value);
    return json_is_number(value) && *real >= 0
               ? FG_OK
               : refuse(key, value, "but must be a number that is not negative");
}

/* Features */

/* The first published folders spell it LLaMAForCausalLM. */
static bool names_llama(const json_t *classes)
{
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        if (name && strcasecmp(name, "LlamaForCausalLM") == 0)
            return true;
    }
    return false;
}

static fg_status check_architecture(const json_t *config)
{
    const json_t *type = get(config, "model_type"), *classes = get(config, "architectures");
    const json_t *activation = get(config, "hidden_act");
    if (type ? !is_text(type, "llama") : !names_llama(classes))
        return refuse("model_type", type, "but only \"llama\" is supported");
    if (classes && !names_llama(classes) &&
        !(json_is_array(classes) && json_array_size(classes) == 0))
        return refuse("architectures", classes, "but only LlamaForCausalLM is supported");
    if (activation && !is_text(activation, "silu") && !is_text(activation, "swish"))
        return refuse("hidden_act", activation, "but only \"silu\" is supported");
    return FG_OK;
}

static bool is_off(const json_t *value)
{
    return !value || json_is_false(value) || (json_is_number(value) && !json_number_value(value));
}

static fg_status check_features(const json_t *config)
{
    static const char *const switches[] = {"attention_bias",
                                           "mlp_bias",
                                           "bias",
                                           "attention_dropout",
                                           "sliding_window",
                                           "rope_interleaved",
                                           "auto_map",
                                           "attn_logit_softcapping",
                                           "quantization_config",
                                           "final_logit_softcapping",
                                           "add_cross_attention",
                                           "transformers_weights",
                                           "per_layer_config",
                                           NULL};
    for (const char *const *key = switches; *key; key++) {
        if (!is_off(get(config, *key)))
            return unsupported(*key, get(config, *key));
    }
    const json_t *causal = get(config, "is_causal"), *kinds = get(config, "layer_types");
    for (size_t i = 0; i < json_array_size(kinds); i++) {
        if (!is_text(json_array_get(kinds, i), "full_attention"))
            return unsupported("layer_types", json_array_get(kinds, i));
    }
    return causal && !json_is_true(causal) ? unsupported("is_causal", causal) : FG_OK;
}

/* Rotary positions */

static fg_status read_base(fg_decoder_settings *s, const json_t *object)
{
    const json_t *part = get(object, "partial_rotary_factor");
    if (part && json_number_value(part) != 1)
        return unsupported("partial_rotary_factor", part);
    return read_real(&s->rope_base, object, "rope_theta", OPTIONAL);
}

static fg_status read_scaling(fg_rope_scaling *scaling, const json_t *rope, const json_t *config,
                              int64_t context)
{
    const char *key = get(rope, "rope_type") ? "rope_type" : "type";
    const json_t *type = get(rope, key);
    if (!type && get(rope, "factor"))
        return FG_FAIL(FG_ERR_FORMAT, "there is a 'factor', but no 'rope_type'");
    if (!type || is_text(type, "default"))
        return FG_OK;
    if (!is_text(type, "linear") && !is_text(type, "llama3"))
        return refuse(key, type, "but only \"default\", \"linear\" and \"llama3\" are supported");
    FG_TRY(read_real(&scaling->factor, rope, "factor", REQUIRED));
    if (scaling->factor == 0)
        return unsupported("factor", get(rope, "factor"));
    if (is_text(type, "linear"))
        return FG_OK;
    scaling->context = context;
    FG_TRY(read_size(&scaling->context, rope, "original_max_position_embeddings", OPTIONAL));
    FG_TRY(read_size(&scaling->context, config, "original_max_position_embeddings", OPTIONAL));
    FG_TRY(read_real(&scaling->low_turns, rope, "low_freq_factor", REQUIRED));
    return read_real(&scaling->high_turns, rope, "high_freq_factor", REQUIRED);
}

static fg_status read_rope(fg_decoder_settings *s, const json_t *config)
{
    const char *key = get(config, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    const json_t *rope = get(config, key);
    const json_t *newer = get(config, "rope_parameters");
    if (newer && !json_equal(newer, rope))
        return FG_FAIL(
            FG_ERR_FORMAT,
            "'rope_scaling' and 'rope_parameters' are both set, and differ: keep only one");
    FG_TRY(read_base(s, config));
    if (rope && !json_is_object(rope))
        return refuse(key, rope, "but must be an object");
    fg_status status = read_base(s, rope);
    if (status == FG_OK)
        status = read_scaling(&s->rope_scaling, rope, config, s->context);
    return status == FG_OK ? FG_OK : FG_FAIL(status, "in '%s', %s", key, fg_last_error());
}

/* The whole */

fg_status fg_config_read_end_tokens(fg_decoder_settings *s, const json_t *config)
{
    const json_t *given = get(config, FG_END_TOKENS_KEY);
    if (!given)
        return FG_OK;
    const size_t count = json_is_array(given) ? json_array_size(given) : 1;
    FG_TRY(fg_check_count("tokens in 'eos_token_id'", (long long)count, FG_MAX_END_TOKENS));
    for (size_t i = 0; i < count; i++) {
        const json_t *token = json_is_array(given) ? json_array_get(given, i) : given;
        if (!json_is_integer(token))
            return refuse(FG_END_TOKENS_KEY, given, "but must be one or more whole numbers");
        s->end_tokens[i] = json_integer_value(token);
    }
    s->n_end_tokens = (int)count;
    return FG_OK;
}

/* An absent id takes transformers' default, but a null means that there is no such token. */
static int64_t token_in(const json_t *config, const char *key, int64_t absent)
{
    const json_t *value = json_object_get(config, key);
    return !value ? absent : json_is_integer(value) ? json_integer_value(value) : -1;
}

fg_status fg_config_read(fg_decoder_settings *s, const json_t *config)
{
    FG_TRY(check_architecture(config));
    FG_TRY(check_features(config));
    FG_TRY(read_size_or(&s->vocabulary, config, "vocab_size", 32000));
    FG_TRY(read_size_or(&s->width, config, "hidden_size", 4096));
    FG_TRY(read_size_or(&s->hidden, config, "intermediate_size", 11008));
    FG_TRY(read_size_or(&s->blocks, config, "num_hidden_layers", 32));
    FG_TRY(read_size_or(&s->heads, config, "num_attention_heads", 32));
    FG_TRY(read_size(&s->kv_heads, config, "num_key_value_heads", OPTIONAL));
    FG_TRY(read_size(&s->head_size, config, "head_dim", OPTIONAL));
    FG_TRY(read_size(&s->context, config, "max_position_embeddings", OPTIONAL));
    FG_TRY(read_real(&s->epsilon, config, "rms_norm_eps", OPTIONAL));
    FG_TRY(read_rope(s, config));

    const json_t *tied = get(config, "tie_word_embeddings");
    if (tied && !json_is_boolean(tied))
        return refuse("tie_word_embeddings", tied, "but must be true or false");
    s->tied = json_is_true(tied);
    s->start_token = token_in(config, "bos_token_id", 1);
    s->pad_token = token_in(config, "pad_token_id", -1);
    if (!json_object_get(config, FG_END_TOKENS_KEY))
        s->end_tokens[s->n_end_tokens++] = 2;
    return fg_config_read_end_tokens(s, config);
}

/* Writing, in the older spelling, which every version reads. A NULL part fails the whole. */

static json_t *scaling_of(const fg_rope_scaling *s)
{
    if (s->factor == 0)
        return json_null();
    if (s->context == 0)
        return json_pack("{ss sf}", "rope_type", "linear", "factor", s->factor);
    return json_pack("{ss sf sI sf sf}", "rope_type", "llama3", "factor", s->factor,
                     "original_max_position_embeddings", (json_int_t)s->context, "low_freq_factor",
                     s->low_turns, "high_freq_factor", s->high_turns);
}

static json_t *token_or_null(int64_t token)
{
    return token < 0 ? json_null() : json_integer(token);
}

static json_t *end_tokens_of(const fg_decoder_settings *s)
{
    json_t *tokens = s->n_end_tokens ? json_array() : json_null();
    for (int i = 0; i < s->n_end_tokens; i++) {
        if (json_array_append_new(tokens, json_integer(s->end_tokens[i])) != 0) {
            json_decref(tokens);
            return NULL;
        }
    }
    return tokens;
}

fg_status fg_config_write(json_t **out, const fg_decoder_settings *s, fg_dtype weights)
{
    static const char *const types[] = {
        [FG_F32] = "float32", [FG_F64] = "float64", [FG_F16] = "float16", [FG_BF16] = "bfloat16"};
    *out = NULL;
    if (s->rope_layout != FG_ROPE_HALVES)
        return FG_FAIL(FG_ERR_ARGUMENT, "transformers' Llama has no interleaved rotary positions: "
                                        "save this model with fg_layer_save()");
    /* clang-format off */
    *out = json_pack("{s[s] ss ss sI sI sI sI sI sI sI sI sf sf so sb so so so ss}",
                     "architectures", "LlamaForCausalLM",
                     "model_type", "llama",
                     "hidden_act", "silu",
                     "vocab_size", (json_int_t)s->vocabulary,
                     "hidden_size", (json_int_t)s->width,
                     "intermediate_size", (json_int_t)s->hidden,
                     "num_hidden_layers", (json_int_t)s->blocks,
                     "num_attention_heads", (json_int_t)s->heads,
                     "num_key_value_heads", (json_int_t)s->kv_heads,
                     "head_dim", (json_int_t)s->head_size,
                     "max_position_embeddings", (json_int_t)s->context,
                     "rms_norm_eps", s->epsilon,
                     "rope_theta", s->rope_base,
                     "rope_scaling", scaling_of(&s->rope_scaling),
                     "tie_word_embeddings", (int)s->tied,
                     "bos_token_id", token_or_null(s->start_token),
                     "pad_token_id", token_or_null(s->pad_token),
                     FG_END_TOKENS_KEY, end_tokens_of(s),
                     "torch_dtype", types[weights]);
    /* clang-format on */
    return *out ? FG_OK : FG_FAIL(FG_ERR_NOMEM, "out of memory for config.json");
}
