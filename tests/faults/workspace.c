#include "workspace.h"

#include "src/base/base.h"
#include "tests/harness.h"

#include <stdio.h>
#include <string.h>

fg_status make_reals(fg_tensor **out, const workspace *w, int rank, const int64_t *shape)
{
    double values[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        values[i] = 1 + i * 7 % 5 / 8.0;
    return fg_tensor_create(out, w->device, FG_F64, rank, shape, values);
}

fg_status make_indices(fg_tensor **out, const workspace *w)
{
    return fg_tensor_create(out, w->device, FG_I32, 1, &(int64_t){SIDE}, (int32_t[]){2, 0, 3, 2});
}

/* NOLINTBEGIN(readability-non-const-parameter): a team of one has nothing to change */
static fg_status sum_alone(int64_t count, void *values, fg_dtype dtype, void *user)
{
    (void)user, (void)count, (void)values, (void)dtype;
    return FG_OK;
}

static fg_status max_alone(int count, int64_t *values, void *user)
{
    workspace *w = user;
    for (int i = 0; i < count; i++)
        w->ballots = 31 * w->ballots + (uint64_t)values[i];
    return FG_OK;
}

static fg_status broadcast_alone(size_t bytes, void *data, int root, void *user)
{
    return sum_alone((int64_t)bytes + root, data, FG_U8, user);
}
/* NOLINTEND(readability-non-const-parameter) */

fg_status make_team(workspace *w)
{
    fg_transport alone = FG_TRANSPORT_INIT(0, 1, sum_alone, max_alone, broadcast_alone);
    alone.user = w;
    return fg_team_create(&w->team, &alone);
}

/* The C library's streams do not go through the write() that the sweeps replace. */
fg_status write_text(const workspace *w, const char *name, const char *mode, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", w->folder, name);
    FILE *file = fopen(path, mode);
    const bool is_written = file && fprintf(file, "%s\n", text) > 0;
    return file && fclose(file) == 0 && is_written ? FG_OK
                                                   : FG_FAIL(FG_ERR_IO, "cannot write %s", path);
}

fg_status note(workspace *w, const fg_tensor *t)
{
    double values[SIDE * SIDE];
    FG_TRY(fg_tensor_read_doubles(t, fg_tensor_size(t), values));
    for (int i = 0; i < fg_tensor_size(t); i++)
        w->result = w->result / 2 + values[i];
    return FG_OK;
}

fg_status note_text(workspace *w, const char *text)
{
    const char *mode = w->has_noted_text ? "a" : "w";
    w->has_noted_text = true;
    w->result += (double)strlen(text);
    return write_text(w, "texts", mode, text);
}

fg_status note_refusal(workspace *w, fg_status wanted, fg_status got)
{
    if (got == FG_OK)
        return FG_FAIL(FG_ERR_ARGUMENT, "a call that should be refused has succeeded");
    return got == wanted ? note_text(w, fg_last_error()) : got;
}

fg_status workspace_open(workspace *w, const char *device_name, const char *folder)
{
    const int64_t shape[] = {SIDE, SIDE};
    *w = (workspace){folder, device_name};
    snprintf(w->path, sizeof w->path, "%s/file", folder);
    FG_TRY(fg_device_open(&w->device, device_name));
    prepare_device(w->device);
    FG_TRY(make_reals(&w->x, w, 2, shape));
    FG_TRY(make_reals(&w->y, w, 2, shape));
    FG_TRY(make_reals(&w->z, w, 2, shape));
    FG_TRY(make_reals(&w->vector, w, 1, shape));
    FG_TRY(make_reals(&w->scalar, w, 0, NULL));
    return fg_parse(&w->f, "exp(0.3*a*x)", 0, NULL);
}

void workspace_close(workspace *w)
{
    fg_trainer_free(w->trainer);
    fg_loader_free(w->loader);
    fg_optimizer_free(w->optimizer);
    fg_team_free(w->team);
    fg_kv_cache_free(w->cache);
    fg_tape_free(w->tape);
    for (int i = 0; i < N_PARTS; i++) /* before a model that may have taken them over */
        fg_layer_free(w->parts[i]);
    fg_layer_free(w->model);
    fg_layer_free(w->copy);
    fg_lu_free(w->lu);
    fg_pattern_free(w->pattern);
    fg_safetensors_close(w->file);
    fg_call_free(w->call);
    fg_function_free(w->f);
    fg_function_free(w->g);
    for (int i = 0; i < N_TEXTS; i++)
        fg_string_free(w->texts[i]);
    for (int i = 0; i < N_SPARE_TENSORS; i++)
        fg_tensor_free(w->more[i]);
    for (int i = 0; i < 5; i++)
        fg_tensor_free((fg_tensor *[]){w->x, w->y, w->z, w->vector, w->scalar}[i]);
    fg_device_close(w->own_device);
    fg_device_close(w->device);
}
