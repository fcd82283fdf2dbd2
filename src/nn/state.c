#include "src/nn/state.h"

#include "src/base/base.h"
#include "src/base/dtypes.h"
#include "src/runtime/device/fault.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static fg_status add_tensor(fg_state *state, fg_tensor *tensor, const char *prefix,
                            const char *name)
{
    fg_text text = {0};
    FG_TRY(FG_MAKE_ROOM(state->names, 1));
    FG_TRY(FG_MAKE_ROOM(state->tensors, 1));
    fg_text_printf(&text, "%s%s", prefix, name);
    FG_TRY(fg_text_release(&state->names.at[state->names.count], &text, FG_OK));
    state->names.count++;
    state->tensors.at[state->tensors.count++] = tensor;
    return FG_OK;
}

void fg_state_add_tensor(fg_state *state, fg_tensor *tensor, const char *prefix, const char *name)
{
    if (state->status == FG_OK)
        state->status = add_tensor(state, tensor, prefix, name);
}

void fg_state_add_count(fg_state *state, const char *name, uint64_t *value, uint64_t limit)
{
    fg_stored_count *count = &state->counts[state->n_counts++];
    *count = (fg_stored_count){name, .limit = limit};
    count->value = value;
}

void fg_state_add_setting(fg_state *state, const char *name, uint64_t value)
{
    fg_state_add_count(state, name, NULL, value);
}

void fg_state_free(fg_state *state)
{
    for (int i = 0; i < state->names.count; i++)
        fg_free(state->names.at[i]);
    fg_free(state->names.at);
    fg_free(state->tensors.at);
}

/* transformers refuses a file that does not say that its layout is PyTorch's. */
fg_status fg_state_save(const fg_state *state, const char *path)
{
    const char *keys[1 + FG_MAX_COUNTS] = {"format"}, *values[1 + FG_MAX_COUNTS] = {"pt"};
    char digits[FG_MAX_COUNTS][24];
    FG_TRY(state->status);
    for (int i = 0; i < state->n_counts; i++) {
        const fg_stored_count *count = &state->counts[i];
        snprintf(digits[i], sizeof digits[i], "%" PRIu64,
                 count->value ? *count->value : count->limit);
        keys[1 + i] = count->name;
        values[1 + i] = digits[i];
    }
    return fg_safetensors_save(path, state->names.count, (const char *const *)state->names.at,
                               state->tensors.at, 1 + state->n_counts, keys, values);
}

static fg_status read_count(uint64_t *value, const fg_stored_count *count,
                            const fg_safetensors *file, const char *path)
{
    const char *text = fg_safetensors_metadata(file, count->name);
    char *end;
    if (!text)
        return FG_FAIL(FG_ERR_FORMAT, "%s: there is no metadata '%s'", path, count->name);
    errno = 0;
    *value = strtoull(text, &end, 10);
    const bool is_number = isdigit((unsigned char)*text) && !*end && errno == 0;
    if (is_number && (count->value ? *value <= count->limit : *value == count->limit))
        return FG_OK;
    return FG_FAIL(FG_ERR_FORMAT, "%s: '%s' is %.40s, but here it must be %s%" PRIu64 "%s", path,
                   count->name, text, count->value ? "from 0 to " : "", count->limit,
                   count->value ? "" : "; resume with the optimizer and settings that saved it");
}

static fg_status check_tensor(const fg_tensor *t, const char *name, const fg_safetensors *file,
                              const char *path)
{
    fg_dtype dtype;
    fg_shape shape;
    FG_TRY(fg_safetensors_describe(file, name, &dtype, &shape.rank, shape.extents));
    if (t->may_overlap_itself)
        return FG_FAIL(FG_ERR_OVERLAP, "'%s' cannot be written, as its elements overlap", name);
    if (fg_shapes_equal(&shape, &t->shape) &&
        (dtype == t->dtype || (fg_is_floating(dtype) && fg_is_floating(t->dtype))))
        return FG_OK;
    return FG_FAIL(FG_ERR_SHAPE, "%s: the tensor '%s' is %s %s, but is to fill %s %s", path, name,
                   fg_dtype_name(dtype), fg_describe(&shape).text, fg_dtype_name(t->dtype),
                   fg_describe(&t->shape).text);
}

static fg_status copy_in(fg_tensor *t, const char *name, const fg_safetensors *file)
{
    fg_tensor *stored;
    FG_TRY(fg_safetensors_load(&stored, file, name, t->device));
    const fg_status status = fg_tensor_copy(t, stored);
    fg_tensor_free(stored);
    return status;
}

fg_status fg_state_load(const fg_state *state, const fg_safetensors *file, const char *path)
{
    uint64_t values[FG_MAX_COUNTS] = {0};
    FG_TRY(state->status);
    for (int i = 0; i < state->n_counts; i++)
        FG_TRY(read_count(&values[i], &state->counts[i], file, path));
    for (int i = 0; i < state->names.count; i++)
        FG_TRY(check_tensor(state->tensors.at[i], state->names.at[i], file, path));

    /* An earlier call's bad index must not stop the load halfway. */
    for (int i = 0; i < state->tensors.count; i++)
        FG_TRY(fg_fault_await(state->tensors.at[i]->device));
    for (int i = 0; i < state->names.count; i++)
        FG_TRY(copy_in(state->tensors.at[i], state->names.at[i], file));
    for (int i = 0; i < state->n_counts; i++) {
        if (state->counts[i].value)
            *state->counts[i].value = values[i];
    }
    return FG_OK;
}
