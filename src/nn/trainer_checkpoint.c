/* What a trainer adds to a checkpoint. docs/files.md describes the format. */
#include "src/io/io.h"
#include "src/nn/loader.h"
#include "src/nn/running_loss.h"
#include "src/nn/state.h"
#include "src/nn/trainer.h"

#include <math.h>
#include <string.h>

#define OURS FG_CHECKPOINT_PREFIX "trainer."

/* A file has the last two only if they are not empty. */
enum { LOSSES, LOSS_SUM, LOSS_TERMS, FAILED_BATCHES, N_ENTRIES };

static const char *const NAMES[N_ENTRIES] = {OURS "losses", OURS "loss_sum", OURS "loss_terms",
                                             OURS "failed_batches"};

/* The trainer's lists pass through tensors, from the host's memory or into it. */
typedef struct entries {
    fg_shape shapes[N_ENTRIES];
    void *data[N_ENTRIES];
    fg_tensor *tensors[N_ENTRIES];
    double loss_sum;
    uint64_t samples;
} entries;

static void lay_out(entries *e, fg_trainer *t, int epochs, int n_rows, int n_failed)
{
    e->shapes[LOSSES] = (fg_shape){1, {epochs}};
    e->shapes[LOSS_TERMS] = (fg_shape){2, {n_rows, FG_LOSS_COLUMNS}};
    e->shapes[FAILED_BATCHES] = (fg_shape){1, {n_failed}};
    e->data[LOSSES] = t->losses.at;
    e->data[LOSS_SUM] = &e->loss_sum;
    e->data[LOSS_TERMS] = t->loss.copy.at;
    e->data[FAILED_BATCHES] = t->recovery.failed.at;
}

static fg_status transfer_tensors(entries *e, fg_trainer *t, const fg_safetensors *file,
                                  const char *path)
{
    const fg_trainer_settings *s = &t->settings;
    const fg_checkpoint parts = FG_CHECKPOINT_INIT(s->model, s->optimizer, s->loader, t->tape);
    for (int i = 0; i < N_ENTRIES; i++) {
        if (i < LOSS_TERMS || e->shapes[i].extents[0] > 0)
            FG_TRY(fg_tensor_create(&e->tensors[i], t->tape->arena.device,
                                    i == FAILED_BATCHES ? FG_I64 : FG_F64, e->shapes[i].rank,
                                    e->shapes[i].extents, file ? NULL : e->data[i]));
    }
    fg_state state = {0};
    for (int i = 0; i < N_ENTRIES; i++) {
        if (e->tensors[i])
            fg_state_add_tensor(&state, e->tensors[i], "", NAMES[i]);
    }
    fg_state_add_count(&state, OURS "samples", &e->samples, INT64_MAX);
    FG_TRY(fg_checkpoint_transfer(&state, &parts, file, path));
    for (int i = 0; file && i < N_ENTRIES; i++) {
        if (e->tensors[i])
            FG_TRY(fg_tensor_read(e->tensors[i], e->data[i], fg_tensor_bytes(e->tensors[i])));
    }
    return FG_OK;
}

static fg_status transfer(entries *e, fg_trainer *t, const fg_safetensors *file, const char *path)
{
    const fg_status status = transfer_tensors(e, t, file, path);
    for (int i = 0; i < N_ENTRIES; i++)
        fg_tensor_free(e->tensors[i]);
    return status;
}

/* Without terms, the sum and the count of samples say all that the table does. */
static fg_status save(fg_trainer *t, const char *path)
{
    const int n_rows = t->loss.n_rows;
    FG_TRY(fg_recovery_prepare(t));
    entries e = {.loss_sum = fg_running_loss_sum(&t->loss, n_rows),
                 .samples = (uint64_t)fmin(fmax(t->loss.copy.at[FG_LOSS_SAMPLES], 0), 0x1p62)};
    lay_out(&e, t, t->losses.count, n_rows > 1 ? n_rows : 0, t->recovery.failed.count);
    return transfer(&e, t, NULL, path);
}

fg_status fg_trainer_save(const fg_trainer *trainer, const char *path)
{
    FG_REQUIRE(trainer);
    static const char call[] = "fg_trainer_save()";
    fg_trainer *t = (fg_trainer *)trainer;
    fg_team *team = fg_trainer_team(t);
    FG_TRY(fg_running_loss_pool(&(double){0}, &t->loss, team, call, FG_OK));
    return fg_team_vote(team, call, fg_team_rank(team) == 0 ? save(t, path) : FG_OK);
}

/* An entry of another shape counts as one row, and is refused when it is loaded. */
static fg_status length_of(int *length, const fg_safetensors *file, int entry)
{
    int64_t shape[FG_MAX_RANK] = {0};
    int rank;
    *length = 0;
    if (entry != LOSSES && !fg_safetensors_has(file, NAMES[entry]))
        return FG_OK;
    FG_TRY(fg_safetensors_describe(file, NAMES[entry], NULL, &rank, shape));
    const bool fits = entry == LOSS_TERMS ? rank == 2 && shape[1] == FG_LOSS_COLUMNS : rank == 1;
    *length = fits && shape[0] < INT32_MAX / FG_LOSS_COLUMNS ? (int)shape[0] : 1;
    return FG_OK;
}

static fg_status load(fg_trainer *t, const fg_safetensors *file, const char *path)
{
    fg_recovery *r = &t->recovery;
    int epochs, n_rows, n_failed;
    entries e = {0};
    FG_TRY(fg_checkpoint_check_version(file, path));
    FG_TRY(length_of(&epochs, file, LOSSES));
    FG_TRY(length_of(&n_rows, file, LOSS_TERMS));
    FG_TRY(length_of(&n_failed, file, FAILED_BATCHES));
    FG_TRY(FG_MAKE_ROOM(t->losses, epochs));
    FG_TRY(fg_table_make_room(&t->loss, n_rows));
    FG_TRY(FG_MAKE_ROOM(r->failed, n_failed + 1));
    lay_out(&e, t, epochs, n_rows, n_failed);
    FG_TRY(transfer(&e, t, file, path));

    t->losses.count = epochs;
    r->failed.count = n_failed;
    r->epoch = t->settings.loader->position.epoch;
    if (n_rows == 0 && e.samples > 0) {
        const double rest[FG_LOSS_COLUMNS] = {e.loss_sum, (double)e.samples, (double)e.samples};
        memcpy(t->loss.copy.at, rest, sizeof rest);
        n_rows = 1;
    }
    return fg_table_write(&t->loss, n_rows);
}

static fg_status open_and_load(fg_trainer *t, const char *path)
{
    fg_safetensors *file;
    FG_TRY(fg_safetensors_open(&file, path));
    const fg_status status = load(t, file, path);
    fg_safetensors_close(file);
    return status;
}

/* The other ranks need not see the file. */
fg_status fg_trainer_load(fg_trainer *trainer, const char *path)
{
    static const char call[] = "fg_trainer_load()";
    FG_REQUIRE(trainer);
    const bool reads = fg_team_rank(fg_trainer_team(trainer)) == 0;
    FG_TRY(fg_trainer_align(trainer, call, reads ? open_and_load(trainer, path) : FG_OK));
    if (!reads)
        trainer->loss.n_rows = 0;
    return FG_OK;
}
