#include "src/cuda/grid.h"

#include "jit/emit.h"

#include <string.h>

enum {
    MAX_PARTIAL_BYTES = 4 << 20, /* of totals: a kernel with very many gets fewer blocks */
    MAX_KERNEL_PARAMETER_BYTES = 4096,
};

_Static_assert(sizeof(fg_geometry) + FG_CUDA_MAX_ARGUMENT_BYTES <= MAX_KERNEL_PARAMETER_BYTES,
               "every driver takes a kernel's parameters");

/* A group is moved by the widest instructions that divide it. */
bool fg_grid_is_aligned(const fg_pass *pass, int group)
{
    for (int slot = 0; slot < pass->signature->n_parameters; slot++) {
        const fg_parameter p = pass->signature->parameters[slot];
        const size_t bytes = (size_t)(group * fg_cuda_packed_width(p)) * fg_dtype_bytes(p.dtype);
        if (bytes && !fg_pass_is_aligned(pass, slot, bytes % 16 ? bytes & -bytes : 16))
            return false;
    }
    return true;
}

void fg_grid_plan(fg_grid *grid, const fg_pass *pass)
{
    const int group = fg_cuda_group(pass->signature, pass->kernel->footprint.cost);
    const int64_t real = (int64_t)fg_dtype_bytes(pass->signature->dtype);
    const int64_t total_bytes = pass->kernel->footprint.n_totals * real;
    const fg_deal deal = {pass, group, fg_grid_is_aligned(pass, group), real,
                          fg_least(FG_MAX_BLOCKS, MAX_PARTIAL_BYTES / fg_greatest(total_bytes, 1))};

    *grid = (fg_grid){.launches = 1, .argument_bytes = fg_cuda_argument_bytes(pass->signature)};
    /* Tickets must be zero at every launch, so they have the same room in every layout. */
    fg_reserve(&grid->bytes, FG_TICKETS * sizeof(unsigned));
    if (pass->signature->has_rows)
        fg_deal_rows(grid, &deal);
    else
        fg_deal_items(grid, &deal);
    grid->total_partials = fg_reserve(&grid->bytes, (size_t)(grid->blocks * total_bytes));
    grid->arguments = fg_reserve(&grid->bytes, grid->argument_bytes + sizeof(fg_argument_piece));
}

fg_geometry fg_grid_geometry(const fg_pass *pass, void *scratch, unsigned launch)
{
    const fg_grid *grid = pass->schedule;
    char *base = scratch;
    const fg_scratch parts = {scratch, base + grid->total_partials, base + grid->axis_partials,
                              base + grid->row_partials};
    fg_geometry g = grid->geometry;
    if (pass->signature->has_rows) {
        g.rows.scratch = parts;
        g.rows.sweep = launch;
    } else {
        g.items.scratch = parts;
    }
    return g;
}

/* A binding begins just as the kernel wants it: a number or an address, then the strides. */
void fg_grid_pack_arguments(const fg_pass *pass, char *out)
{
    for (int slot = 0; slot < pass->signature->n_parameters; slot++)
        out = mempcpy(out, &pass->bindings[slot], fg_cuda_parameter_bytes(pass->signature, slot));
}
