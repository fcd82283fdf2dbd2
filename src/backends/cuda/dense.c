/* The memory and the launches of a pass's dense gradients: see fg_dense_gradient. */
#include "src/backends/cuda/grid.h"
#include "src/base/base.h"

enum {
    MEMORY_SHARES = 64, /* The copies take at most one such share of the card. */
    BLOCK_WARPS = FG_BLOCK_THREADS / FG_WARP_THREADS,
};

static int64_t most_copies(const fg_gpu *g, const fg_pass *pass)
{
    return (int64_t)(g->memory_bytes / MEMORY_SHARES / sizeof(double)) / pass->n_dense_sums;
}

int64_t fg_dense_blocks(const fg_gpu *g, const fg_pass *pass)
{
    if (pass->n_dense_sums == 0 || pass->signature->fast)
        return FG_MAX_BLOCKS;
    return fg_greatest(most_copies(g, pass) / BLOCK_WARPS, 1);
}

static size_t bytes_of_copies(const fg_grid *grid, const fg_pass *pass)
{
    return (size_t)(grid->dense_copies * pass->n_dense_sums) * sizeof(double);
}

void fg_plan_dense_copies(fg_grid *grid, const fg_gpu *g, const fg_pass *pass)
{
    if (pass->n_dense_sums == 0)
        return;
    const int64_t warps = (int64_t)grid->blocks * BLOCK_WARPS;
    grid->dense_copies =
        (unsigned)(pass->signature->fast ? fg_least(warps, fg_greatest(most_copies(g, pass), 1))
                                         : warps);
    grid->dense_sums = fg_reserve(&grid->bytes, bytes_of_copies(grid, pass));
}

fg_dense_copies fg_dense_copies_in(const fg_pass *pass, char *scratch)
{
    const fg_grid *grid = pass->schedule;
    return (fg_dense_copies){(double *)(scratch + grid->dense_sums), pass->n_dense_sums,
                             grid->dense_copies};
}

static fg_status clear(const fg_gpu *g, void *memory, size_t bytes)
{
    return bytes
               ? FG_DRIVER(g, cuMemsetD8Async, (CUdeviceptr)(uintptr_t)memory, 0, bytes, g->stream)
               : FG_OK;
}

fg_status fg_cuda_clear_dense(const fg_gpu *g, const fg_pass *pass, char *scratch)
{
    const fg_grid *grid = pass->schedule;
    for (int i = 0; i < pass->n_dense; i++) {
        const fg_dense_gradient *it = &pass->dense[i];
        if (it->is_direct)
            FG_TRY(clear(g, it->data, (size_t)it->size * fg_dtype_bytes(it->dtype)));
    }
    return clear(g, scratch + grid->dense_sums, bytes_of_copies(grid, pass));
}

fg_status fg_cuda_store_dense(fg_device *device, const fg_pass *pass, char *scratch)
{
    const fg_cuda_code *code = pass->kernel->code;
    for (int i = 0; i < pass->n_dense; i++) {
        fg_dense_gradient it = pass->dense[i];
        if (it.is_direct || it.size == 0)
            continue;
        fg_dense_copies copies = fg_dense_copies_in(pass, scratch);
        enum fg_sum_type type = fg_sum_type_of(it.dtype);
        const int64_t blocks = fg_least(fg_divide_up(it.size, FG_WARP_THREADS), FG_MAX_BLOCKS);
        copies.sums += it.first_sum;
        FG_TRY(fg_gpu_launch(device->state, code->entries[FG_ENTRY_SUM_COPIES], (unsigned)blocks, 1,
                             0, (void *[]){&copies, &it.data, &type, &it.size}));
        fg_device_count(device, FG_COUNTER_LAUNCHES);
    }
    return FG_OK;
}
