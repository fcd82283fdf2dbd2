#include "src/backends/cuda/grid.h"

enum {
    MEMORY_SHARES = 16, /* A launch's workspaces take at most one such share of the card. */
    THREADS_PER_PROCESSOR = 512,
};

/* A pre-written kernel's grid is not known until its launch, and may have a block for each of
 * millions of tiles. So it runs in pieces, each with no more threads than it has items, or than
 * would keep the card busy. */
int64_t fg_workspace_blocks(const fg_gpu *g, const fg_pass *pass, const fg_template *t,
                            int64_t block_threads)
{
    const size_t each = pass->kernel->footprint.workspace_bytes;
    if (each == 0)
        return INT32_MAX;
    int64_t threads = (int64_t)(g->memory_bytes / MEMORY_SHARES / each);
    if (t)
        threads = fg_least(threads,
                           fg_least(pass->count, (int64_t)g->processors * THREADS_PER_PROCESSOR));
    return fg_greatest(threads / block_threads, 1);
}

static int64_t count_threads(const fg_gpu *g, const fg_pass *pass, const fg_template *t)
{
    if (!t)
        return (int64_t)((const fg_grid *)pass->schedule)->blocks * FG_BLOCK_THREADS;
    int64_t most = 0;
    for (int i = 0; i < FG_MAX_ENTRY_POINTS && t->entries[i].name; i++) {
        const int64_t threads = t->entries[i].threads;
        most = fg_greatest(most, fg_workspace_blocks(g, pass, t, threads) * threads);
    }
    return most;
}

size_t fg_workspace_bytes(const fg_device *device, const fg_pass *pass, const fg_template *t)
{
    return (size_t)count_threads(device->state, pass, t) * pass->kernel->footprint.workspace_bytes;
}
