/* The limits that come from 32-bit indices. */
#include "limit.h"

#include <sys/mman.h>

/* Zeros that take no memory, since they cannot be written. */
static int32_t *zeros(int64_t count)
{
    const size_t bytes = (size_t)count * sizeof(int32_t);
    void *pages = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert_ptr_ne(pages, MAP_FAILED);
    return pages;
}

static fg_tensor *zero_indices(fg_device *device, int64_t count)
{
    fg_tensor *t;
    ASSERT_OK(fg_tensor_wrap(&t, device, FG_I32, 1, &count, NULL, zeros(count)));
    return t;
}

static fg_status loader_samples(fg_device *device, int64_t count)
{
    fg_loader *loader;
    fg_tensor *data = zero_indices(device, count), *const * batch;
    fg_status status = fg_loader_create(&loader, 1, &data, &(fg_loader_settings)FG_LOADER_INIT(8));
    if (status == FG_OK)
        status = fg_loader_next(loader, &batch);
    fg_loader_free(loader);
    return status;
}

static fg_status planned_indices(fg_device *device, int64_t count)
{
    fg_tensor *plan;
    const fg_status status = fg_index_plan(&plan, zero_indices(device, count));
    fg_tensor_free(plan);
    return status;
}

static fg_expr looked_up(const fg_expr *in, void *user)
{
    (void)user;
    return fg_take(in[0], in[1]);
}

static fg_status scattered_indices(fg_device *device, int64_t count)
{
    fg_function *f;
    fg_tensor *inputs[] = {make_vector(device, FG_F32, 8, NULL), zero_indices(device, count)};
    fg_tensor *grads[] = {make_vector(device, FG_F32, 8, NULL), NULL};
    ASSERT_OK(fg_trace(&f, looked_up, 2, NULL));
    return fg_value_and_grad(f, FG_SUM, 2, inputs, NULL, grads, NULL);
}

static fg_status free_pattern(fg_pattern *const *pattern, fg_status status)
{
    fg_pattern_free(*pattern);
    return status;
}

static fg_status pattern_rows(fg_device *device, int64_t count)
{
    fg_pattern *p;
    return free_pattern(&p, fg_pattern_from_triplets(&p, device, count, 1, 1, zeros(1), zeros(1)));
}

static fg_status pattern_columns(fg_device *device, int64_t count)
{
    fg_pattern *p;
    return free_pattern(&p, fg_pattern_from_triplets(&p, device, 1, count, 1, zeros(1), zeros(1)));
}

static fg_status pattern_entries(fg_device *device, int64_t count)
{
    fg_pattern *p;
    const int32_t row_starts[] = {0, (int32_t)count};
    return free_pattern(&p, fg_pattern_from_csr(&p, device, 1, 1, count, row_starts, zeros(count)));
}

const limit INDEX_LIMITS[] = {
    LIMIT(loader_samples, INT32_MAX, "samples are past the limit of 2147483647"),
    LIMIT(planned_indices, INT32_MAX - 1, "indices in a plan are past the limit of 2147483646"),
    LIMIT(scattered_indices, INT32_MAX - 1, "takes fewer than 2147483647 indices"),
    LIMIT(pattern_rows, INT32_MAX - 1, "rows are past the limit of 2147483646"),
    LIMIT(pattern_columns, INT32_MAX - 1, "columns are past the limit of 2147483646"),
    LIMIT(pattern_entries, INT32_MAX - 1, "entries are past the limit of 2147483646"),
    {0},
};
