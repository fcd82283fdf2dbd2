#include "src/backends/cuda/prewritten.h"

#include "src/backends/cuda/gpu.h"
#include "src/backends/cuda/grid.h"
#include "src/base/base.h"

#include <inttypes.h>

int fg_cuda_architecture(const fg_device *device)
{
    return ((const fg_gpu *)device->state)->nvrtc.architecture;
}

int fg_cuda_processors(const fg_device *device)
{
    return ((const fg_gpu *)device->state)->processors;
}

int fg_cuda_shared_bytes(const fg_device *device)
{
    return ((const fg_gpu *)device->state)->shared_bytes;
}

bool fg_cuda_splice_is_aligned(const fg_prewritten_step *step)
{
    return fg_grid_is_aligned(step->callback, step->source.group);
}

static fg_status queue(fg_device *device, const fg_prewritten_step *step, int entry, int64_t blocks,
                       const void *first)
{
    fg_gpu *g = device->state;
    const fg_cuda_code *c = step->kernel->code;
    const fg_entry_point *point = &step->source.entries[entry];
    const int64_t most = step->callback
                             ? fg_workspace_blocks(g, step->callback, &step->source, point->threads)
                             : blocks;
    for (int64_t done = 0; done < blocks; done += most) {
        if (step->callback)
            fg_grid_pack_arguments(step->callback, done, g->arguments);
        fg_device_count(device, FG_COUNTER_LAUNCHES);
        FG_TRY(FG_DRIVER(g, cuLaunchKernel, c->entries[entry],
                         (unsigned)fg_least(blocks - done, most), 1, 1, point->threads, 1, 1,
                         point->shared_bytes, g->stream, (void *[]){(void *)first, g->arguments},
                         NULL));
    }
    return c->latch ? FG_DRIVER(g, cuLaunchKernel, c->latch, 1, 1, 1, 1, 1, 1, 0, g->stream,
                                (void *[]){g->arguments}, NULL)
                    : FG_OK;
}

fg_status fg_cuda_launch_entry(fg_device *device, const fg_prewritten_step *step, int entry,
                               int64_t blocks, const void *first)
{
    fg_gpu *g = device->state;
    if (blocks == 0)
        return FG_OK;
    if (blocks > INT32_MAX)
        return FG_FAIL(FG_ERR_LIMIT, "%" PRId64 " blocks are more than a launch can have", blocks);
    FG_TRY(fg_gpu_enter(g));
    return fg_gpu_leave(g, queue(device, step, entry, blocks, first));
}
