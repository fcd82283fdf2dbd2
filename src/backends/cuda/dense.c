/* The memory and the launches of a pass's dense gradients: see fg_dense_gradient. */
#include "jit/schedule/cuda/resources.h"
#include "src/backends/cuda/grid.h"
#include "src/base/base.h"

#include <string.h>

/* The copies of shared gradients take at most one such share of the card. */
enum { MEMORY_SHARES = 64 };
enum { BLOCK_WARPS = FG_BLOCK_THREADS / FG_WARP_THREADS };

/* The sums in one copy of a gradient. A direct one has none. */
static int64_t width_of(const fg_pass *pass, int i)
{
    const int64_t end = i + 1 < pass->n_dense ? pass->dense[i + 1].first_sum : pass->n_dense_sums;
    return end - pass->dense[i].first_sum;
}

/* The sums in all copies of the gradients before `end`, if those that items share have so many. */
static int64_t count_sums(const fg_pass *pass, int end, int64_t copies)
{
    int64_t sums = 0;
    for (int i = 0; i < end; i++)
        sums += width_of(pass, i) * (pass->dense[i].is_exclusive ? 1 : copies);
    return sums;
}

static int64_t most_copies(const fg_gpu *g, const fg_pass *pass)
{
    const int64_t shared = pass->n_dense_sums - count_sums(pass, pass->n_dense, 0);
    const int64_t room = (int64_t)(g->memory_bytes / MEMORY_SHARES / sizeof(double));
    return shared ? fg_greatest(room / shared, 1) : INT32_MAX;
}

int64_t fg_dense_blocks(const fg_gpu *g, const fg_pass *pass)
{
    return pass->signature->fast ? INT32_MAX : fg_greatest(most_copies(g, pass) / BLOCK_WARPS, 1);
}

void fg_plan_dense_copies(fg_grid *grid, const fg_gpu *g, const fg_pass *pass)
{
    if (pass->n_dense_sums == 0)
        return;
    const int64_t warps = (int64_t)grid->blocks * BLOCK_WARPS;
    grid->dense_copies = pass->signature->fast ? fg_least(warps, most_copies(g, pass)) : warps;
    grid->dense_bytes =
        (size_t)count_sums(pass, pass->n_dense, grid->dense_copies) * sizeof(double);
    grid->dense_sums = fg_reserve(&grid->bytes, grid->dense_bytes);
}

static fg_dense_copies copies_of(const fg_pass *pass, int i, char *scratch)
{
    const fg_grid *grid = pass->schedule;
    double *sums = (double *)(scratch + grid->dense_sums) + count_sums(pass, i, grid->dense_copies);
    return pass->dense[i].is_exclusive
               ? (fg_dense_copies){sums, 0, 1}
               : (fg_dense_copies){sums, width_of(pass, i), grid->dense_copies};
}

void fg_pack_dense_copies(const fg_pass *pass, char *scratch, char *arguments)
{
    for (int slot = 0, i = -1; pass->n_dense_sums && slot < pass->signature->n_parameters; slot++) {
        const fg_parameter parameter = pass->signature->parameters[slot];
        i += fg_is_dense_gradient(parameter) && parameter.component == 0;
        if (fg_has_dense_copies(parameter)) {
            fg_dense_copies copies = copies_of(pass, i, scratch);
            copies.sums += parameter.component;
            memcpy(arguments, &copies, sizeof copies);
        }
        arguments += fg_cuda_parameter_bytes(pass->signature, slot);
    }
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
    return clear(g, scratch + grid->dense_sums, grid->dense_bytes);
}

fg_status fg_cuda_store_dense(fg_device *device, const fg_pass *pass, char *scratch)
{
    const fg_cuda_code *code = pass->kernel->code;
    for (int i = 0; i < pass->n_dense; i++) {
        fg_dense_gradient it = pass->dense[i];
        if (it.is_direct || it.size == 0)
            continue;
        fg_dense_copies copies = copies_of(pass, i, scratch);
        enum fg_sum_type type = fg_sum_type_of(it.dtype);
        const int64_t at_a_time = copies.count == 1 ? FG_BLOCK_THREADS : FG_WARP_THREADS;
        const int64_t blocks = fg_least(fg_divide_up(it.size, at_a_time), FG_MAX_BLOCKS);
        FG_TRY(fg_gpu_launch(device->state, code->entries[FG_ENTRY_SUM_COPIES], (unsigned)blocks, 1,
                             0, (void *[]){&copies, &it.data, &type, &it.size}));
        fg_device_count(device, FG_COUNTER_LAUNCHES);
    }
    return FG_OK;
}
