/* Moving tensors between ranks, through a bucket of host memory. */
#include "src/base/base.h"
#include "src/team/team.h"

#include <string.h>

/* Large enough that latency is lost in the time to send it. A larger tensor goes alone. */
enum { BUCKET_BYTES = 16 << 20 };

static fg_status widen_bucket(fg_team *team, size_t bytes)
{
    if (bytes <= team->bucket_bytes)
        return FG_OK;
    fg_free(team->bucket);
    team->bucket = fg_allocate(bytes, 1);
    team->bucket_bytes = team->bucket ? bytes : 0;
    return team->bucket ? FG_OK : FG_ERR_NOMEM;
}

static fg_status first_of(fg_status earlier, fg_status later)
{
    return earlier != FG_OK ? earlier : later;
}

/* Broadcasts */

static fg_status prepare_broadcast(fg_team *team, int count, fg_tensor *const *tensors)
{
    FG_TRY(fg_check_count("tensors", count, INT32_MAX));
    for (int i = 0; i < count; i++) {
        if (!tensors || !tensors[i])
            return FG_FAIL(FG_ERR_ARGUMENT, "tensors[%d] is NULL", i);
        fg_team_claim_tensor(team, "tensors", i, tensors[i]);
        FG_TRY(team ? widen_bucket(team, fg_tensor_bytes(tensors[i])) : FG_OK);
    }
    return FG_OK;
}

fg_status fg_team_broadcast(fg_team *team, int n_tensors, fg_tensor *const *tensors)
{
    static const char call[] = "fg_team_broadcast()";
    fg_status status = fg_team_vote(team, call, prepare_broadcast(team, n_tensors, tensors));
    for (int i = 0; fg_team_size(team) > 1 && status == FG_OK && i < n_tensors; i++) {
        const bool is_first = fg_team_rank(team) == 0;
        const size_t bytes = fg_tensor_bytes(tensors[i]);
        FG_TRY(fg_team_vote(team, call,
                            is_first ? fg_tensor_read(tensors[i], team->bucket, bytes) : FG_OK));
        FG_TRY(fg_team_copy_first(team, bytes, team->bucket));
        status = fg_team_vote(team, call,
                              is_first ? FG_OK : fg_tensor_write(tensors[i], team->bucket, bytes));
    }
    return status;
}

/* Sums */

typedef struct load {
    fg_tensor *const *tensors;
    int count;
    fg_dtype dtype; /* f32 if all of them are, else f64 */
} load;

static size_t bytes_of(const load *l, int i)
{
    return (size_t)fg_tensor_size(l->tensors[i]) * fg_dtype_bytes(l->dtype);
}

/* Gives the end of the tensors that travel with `first`. */
static int fill(const load *l, int first, size_t *bytes)
{
    int end = first + 1;
    for (*bytes = bytes_of(l, first); end < l->count && *bytes + bytes_of(l, end) <= BUCKET_BYTES;)
        *bytes += bytes_of(l, end++);
    return end;
}

static fg_status prepare_sum(fg_team *team, load *l)
{
    size_t bytes;
    for (int i = 0; i < l->count; i++) {
        const fg_tensor *t = l->tensors[i];
        l->dtype = t && t->dtype != FG_F32 ? FG_F64 : l->dtype;
        FG_TRY(t ? fg_device_synchronize(t->device) : FG_OK); /* which tells of a bad index */
    }
    for (int first = 0; first < l->count;) {
        first = fill(l, first, &bytes);
        FG_TRY(widen_bucket(team, bytes));
    }
    return FG_OK;
}

static fg_status move(const load *l, int first, int end, char *bucket, bool is_write)
{
    for (int i = first; i < end; bucket += bytes_of(l, i++)) {
        fg_tensor *t = l->tensors[i];
        if (t && l->dtype == FG_F32)
            FG_TRY(is_write ? fg_tensor_write(t, bucket, bytes_of(l, i))
                            : fg_tensor_read(t, bucket, bytes_of(l, i)));
        else if (t)
            FG_TRY(is_write ? fg_tensor_write_doubles(t, t->size, (double *)bucket)
                            : fg_tensor_read_doubles(t, t->size, (double *)bucket));
    }
    return FG_OK;
}

static void weigh(void *values, int64_t count, fg_dtype dtype, double weight)
{
    if (weight == 0)
        memset(values, 0, (size_t)count * fg_dtype_bytes(dtype));
    for (int64_t i = 0; dtype == FG_F32 && i < count; i++)
        ((float *)values)[i] = (float)(((float *)values)[i] * weight);
    for (int64_t i = 0; dtype == FG_F64 && i < count; i++)
        ((double *)values)[i] *= weight;
}

fg_status fg_team_add_tensors(fg_team *team, const char *call, fg_status status, double weight,
                              int count, fg_tensor *const *tensors)
{
    load l = {tensors, count, FG_F32};
    if (!team)
        return status;
    FG_TRY(fg_team_vote(team, call, status == FG_OK ? prepare_sum(team, &l) : status));
    for (int first = 0, end; first < count; first = end) {
        size_t bytes;
        end = fill(&l, first, &bytes);
        const int64_t length = (int64_t)(bytes / fg_dtype_bytes(l.dtype));
        if (length == 0)
            continue;
        status = first_of(status, move(&l, first, end, team->bucket, false));
        weigh(team->bucket, length, l.dtype, weight);
        FG_TRY(fg_team_exchanged(
            team, team->transport.sum(length, team->bucket, l.dtype, team->transport.user)));
        status = first_of(status, move(&l, first, end, team->bucket, true));
    }
    return fg_team_vote(team, call, status);
}
