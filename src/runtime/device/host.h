/* What the back ends that run on the host share. */
#ifndef FG_RUNTIME_DEVICE_HOST_H
#define FG_RUNTIME_DEVICE_HOST_H

#include "jit/ir/signature.h"
#include "src/runtime/device/backend.h"

#include <math.h>

/* Memory, as fg_backend has it. */

fg_status fg_host_allocate(fg_device *device, size_t bytes, fg_contents contents, void **out);
void fg_host_release(fg_device *device, void *memory);
fg_status fg_host_copy(fg_device *device, void *to, const void *from, size_t bytes);

/* A cascade reduces a stream of rows pairwise, by sum, maximum or minimum: see cascade.c. */

typedef struct fg_cascade {
    double *levels; /* This points to fg_cascade_bytes() of memory. */
    size_t width;
    fg_combine combine;
    uint64_t count;
} fg_cascade;

size_t fg_cascade_bytes(size_t width, int64_t most_rows);

double fg_combine_identity_value(fg_combine combine);

/* Where the next row is to be written, before fg_cascade_push(). */
static inline double *fg_cascade_next(const fg_cascade *c)
{
    return c->levels + (size_t)__builtin_popcountll(c->count) * c->width;
}

void fg_cascade_push(fg_cascade *c);

/* Gives the combination of all rows, valid until the next is written, and starts afresh. */
const double *fg_cascade_drain(fg_cascade *c);

/* The first pushes a row that lies elsewhere, and the second drains into such a row. */
void fg_cascade_add(fg_cascade *c, const double *row);
void fg_cascade_save(fg_cascade *c, double *row);

/* Ordering a scatter's units by their keys. */

/* Keys are from 0 to `largest`. The result lies in `room`, which has 4 * count elements. */
fg_order fg_order_by_key(const int32_t *keys, int64_t count, int32_t largest, int32_t *room);

/* Dense gradients. The second merges the copies in place, pairwise. */

void fg_clear_direct_gradients(const fg_pass *pass);
void fg_store_dense_gradients(const fg_pass *pass, double *sums, int64_t n_copies);

/* Finishing a mean: see jit/lower/means.c. */

/* This is valid once the earlier passes have run. */
static inline double fg_pass_divisor(const fg_pass *pass)
{
    return pass->stored_divisor ? fg_host_load(pass->stored_divisor, pass->signature->dtype, 0)
                                : pass->divisor;
}

/* How many sums over axes lie between a plain one and its scaled form. Without those it is 0, and a
 * sum that is not finite stands for its own. */
static inline int fg_scaled_axis_sums(const fg_pass *pass)
{
    return pass->signature->is_mean ? pass->n_axis_sums / 2 : 0;
}

static inline double fg_mean_of(double sum, double scaled_sum, double divisor)
{
    return isfinite(sum) ? sum / divisor : scaled_sum / divisor / FG_SUM_SCALE;
}

#endif
