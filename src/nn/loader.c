#include "src/nn/loader.h"

#include "src/base/base.h"
#include "src/base/integers.h"
#include "src/runtime/call/formula.h"
#include "src/team/team.h"

#include <fusegrad/structure.h>

#include <inttypes.h>

static fg_status check_data(int count, fg_tensor *const *data)
{
    FG_TRY(fg_check_count("tensors", count, FG_MAX_INPUTS));
    if (count == 0 || !data)
        return FG_FAIL(FG_ERR_ARGUMENT, "a loader needs at least one tensor");
    for (int i = 0; i < count; i++) {
        const fg_tensor *t = data[i];
        if (!t || t->shape.rank == 0 || !fg_tensor_is_packed(t))
            return FG_FAIL(FG_ERR_ARGUMENT, "data[%d] must be a row-major tensor with an axis", i);
        if (t->device != data[0]->device)
            return FG_FAIL(FG_ERR_DEVICE, "data[%d] is not on the first one's device handle", i);
        if (t->shape.extents[0] != data[0]->shape.extents[0])
            return FG_FAIL(FG_ERR_SHAPE,
                           "data[0] is %s and data[%d] is %s, so their samples differ in number",
                           fg_describe(&data[0]->shape).text, i, fg_describe(&t->shape).text);
    }
    return fg_check_count("samples", data[0]->shape.extents[0], INT32_MAX);
}

/* Where a rank's part of a batch starts. The first ranks get what is left over. */
static int64_t start_of_part(const fg_loader *l, int64_t size, int rank)
{
    const int n_ranks = fg_team_size(l->team);
    return size / n_ranks * rank + fg_least(size % n_ranks, rank);
}

static int64_t own_part(const fg_loader *l, int64_t size)
{
    const int rank = fg_team_rank(l->team);
    return start_of_part(l, size, rank + 1) - start_of_part(l, size, rank);
}

static fg_status allocate_batches(fg_loader *l, int count, fg_tensor *const *data)
{
    l->data = fg_allocate(3 * (size_t)count, sizeof *l->data);
    l->host_order = fg_allocate((size_t)l->samples, sizeof *l->host_order);
    if (!l->data || !l->host_order)
        return FG_ERR_NOMEM;
    l->count = count;
    l->whole = l->data + count;
    l->last = l->whole + count;
    const int64_t last_size =
        fg_least(l->samples - (l->batches - 1) * l->batch_size, l->batch_size);
    for (int i = 0; i < count; i++) {
        fg_shape shape = data[i]->shape;
        shape.extents[0] = own_part(l, l->batch_size);
        l->data[i] = fg_tensor_retain(data[i]);
        FG_TRY(fg_tensor_create(&l->whole[i], data[i]->device, data[i]->dtype, shape.rank,
                                shape.extents, NULL));
        FG_TRY(fg_tensor_slice(&l->last[i], l->whole[i], 0, 0, own_part(l, last_size)));
    }
    return fg_tensor_create(&l->order, data[0]->device, FG_I32, 1, &l->samples, NULL);
}

fg_status fg_loader_create(fg_loader **out, int n_tensors, fg_tensor *const *data,
                           const fg_loader_settings *settings)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(settings);
    FG_TRY(fg_check_struct_size("settings", settings->size, sizeof *settings, "FG_LOADER_INIT"));
    FG_TRY(check_data(n_tensors, data));
    const int64_t samples = data[0]->shape.extents[0], size = settings->batch_size;
    if (size < 1 || samples < (settings->drop_last ? size : 1))
        return FG_FAIL(FG_ERR_ARGUMENT, "%" PRId64 " samples give no batch of size %" PRId64,
                       samples, size);

    fg_loader *l = fg_allocate(1, sizeof *l);
    if (!l)
        return FG_ERR_NOMEM;
    *l = (fg_loader){
        {settings->seed},        samples,
        fg_least(size, samples), settings->drop_last ? samples / size : fg_divide_up(samples, size),
        settings->shuffle,       settings->team};
    const fg_status status = allocate_batches(l, n_tensors, data);
    if (status == FG_OK)
        *out = l;
    else
        fg_loader_free(l);
    return status;
}

void fg_loader_free(fg_loader *loader)
{
    if (!loader)
        return;
    for (int i = 0; i < 3 * loader->count; i++)
        fg_tensor_free(loader->data[i]);
    fg_tensor_free(loader->order);
    fg_free(loader->data);
    fg_free(loader->host_order);
    fg_free(loader);
}

/* Fisher and Yates's shuffle, from the inside out. */
static fg_status put_in_order(fg_loader *l)
{
    const fg_loader_position now = l->position;
    if (l->has_order &&
        (!l->shuffles || (l->ordered.seed == now.seed && l->ordered.epoch == now.epoch)))
        return FG_OK;
    uint64_t random = fg_mix(fg_mix(now.seed + FG_GOLDEN) + now.epoch);
    for (int32_t i = 0; i < l->samples; i++) {
        const uint64_t place =
            l->shuffles ? fg_next_random(&random) % ((uint64_t)i + 1) : (uint64_t)i;
        l->host_order[i] = l->host_order[place];
        l->host_order[place] = i;
    }
    const fg_status status = fg_tensor_write(l->order, l->host_order, fg_tensor_bytes(l->order));
    l->ordered = now;
    l->has_order = status == FG_OK;
    return status;
}

/* A row for each sample, or a vector where each is one element. */
static fg_status flatten(fg_tensor *out, fg_tensor *t)
{
    const int64_t shape[] = {t->shape.extents[0], t->size / t->shape.extents[0]};
    return fg_tensor_transient_view(out, t, 0, shape[1] == 1 ? 1 : 2, shape, NULL);
}

FG_CALLBACK(take, fg_take(in[0], in[1]))

static fg_status gather(fg_tensor *batch, fg_tensor *data, fg_tensor *indices)
{
    static fg_formula formula = {2, 1, take};
    fg_tensor from, to;
    FG_TRY(flatten(&from, data));
    FG_TRY(flatten(&to, batch));
    return fg_formula_map(&formula, FG_TENSORS(&from, indices), FG_TENSORS(&to), NULL);
}

int64_t fg_loader_upcoming(const fg_loader *loader, int64_t batches)
{
    const int64_t next = (int64_t)loader->position.batch, size = loader->batch_size;
    const int64_t end = fg_least(next + batches, loader->batches);
    return fg_least(end * size, loader->samples) - fg_least(next * size, loader->samples);
}

int64_t fg_loader_own_upcoming(const fg_loader *loader, int64_t batches)
{
    const int64_t all = fg_loader_upcoming(loader, batches), size = loader->batch_size;
    return all / size * own_part(loader, size) + own_part(loader, all % size);
}

void fg_loader_claim(const fg_loader *loader, fg_team *team)
{
    fg_team_claim(team, "%" PRId64 " samples in %" PRId64 " %s batches of %" PRId64 ", on %s",
                  loader->samples, loader->batches, loader->shuffles ? "shuffled" : "unshuffled",
                  loader->batch_size, loader->order->device->backend->name);
}

fg_status fg_loader_next(fg_loader *loader, fg_tensor *const **batch)
{
    FG_REQUIRE_OUT(batch);
    FG_REQUIRE(loader);
    fg_loader_position *position = &loader->position;
    const int64_t size = fg_loader_upcoming(loader, 1);
    if (size == 0) {
        position->epoch++;
        position->batch = 0;
        return FG_OK;
    }

    fg_tensor indices, **tensors = size == loader->batch_size ? loader->whole : loader->last;
    FG_TRY(put_in_order(loader));
    const int64_t first = (int64_t)position->batch * loader->batch_size +
                          start_of_part(loader, size, fg_team_rank(loader->team));
    FG_TRY(fg_tensor_transient_slice(&indices, loader->order, 0, first, own_part(loader, size)));
    for (int i = 0; indices.size > 0 && i < loader->count; i++)
        FG_TRY(gather(tensors[i], loader->data[i], &indices));
    position->batch++;
    *batch = tensors;
    return FG_OK;
}

int64_t fg_loader_batches(const fg_loader *loader)
{
    return loader ? loader->batches : 0;
}

int64_t fg_loader_epoch(const fg_loader *loader)
{
    return loader ? (int64_t)loader->position.epoch : 0;
}
