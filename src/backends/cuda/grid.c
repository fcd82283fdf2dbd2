#include "src/backends/cuda/grid.h"

#include "jit/schedule/cuda/resources.h"

#include <string.h>

enum {
    MAX_PARTIAL_BYTES = 4 << 20, /* of totals: a kernel with very many gets fewer blocks */
    MAX_KERNEL_PARAMETER_BYTES = 4096,
    RESERVED_SHARED_BYTES = 1024, /* The system takes these of each block's shared memory. */
    SHARED_UNIT = 256,            /* It allots shared memory in multiples of at most this. */
    MIN_SUMMING_PORTIONS = 4,     /* Merging a block's totals costs about as much as one portion. */
};

_Static_assert(sizeof(fg_geometry) + FG_CUDA_MAX_ARGUMENT_BYTES <= MAX_KERNEL_PARAMETER_BYTES,
               "every driver takes a kernel's parameters");

/* A group is moved by the widest instructions that divide it. */
bool fg_operand_is_aligned(const fg_pass *pass, int slot, int group)
{
    const size_t bytes = (size_t)(group * fg_cuda_packed_bytes(pass->signature->parameters[slot]));
    return !bytes || fg_pass_is_aligned(pass, slot, bytes % 16 ? bytes & -bytes : 16);
}

bool fg_grid_is_aligned(const fg_pass *pass, int group)
{
    for (int slot = 0; slot < pass->signature->n_parameters; slot++) {
        if (!fg_operand_is_aligned(pass, slot, group))
            return false;
    }
    return true;
}

int64_t fg_shared_room(const fg_grid_request *request, int64_t blocks)
{
    const fg_cuda_code *code = request->pass->kernel->code;
    const int64_t share = (request->gpu->shared_bytes + RESERVED_SHARED_BYTES) / blocks;
    return share / SHARED_UNIT * SHARED_UNIT - RESERVED_SHARED_BYTES -
           fg_round_up(code->static_shared_bytes, SHARED_UNIT);
}

static int64_t count_resident_blocks(const fg_grid_request *request, int64_t shared_bytes)
{
    int64_t blocks = ((const fg_cuda_code *)request->pass->kernel->code)->resident_blocks;
    while (blocks > 1 && fg_shared_room(request, blocks) < shared_bytes)
        blocks--;
    return blocks;
}

/* Every multiprocessor gets a block before any gets a second, and all get equally many. */
int64_t fg_blocks_for(const fg_grid_request *request, int64_t portions, int64_t shared_bytes)
{
    const int64_t processors = request->gpu->processors;
    const fg_footprint *footprint = &request->pass->kernel->footprint;
    const int64_t least_each =
        footprint->n_totals && !footprint->has_loops ? MIN_SUMMING_PORTIONS : 1;
    const int64_t on_each = fg_least(fg_divide_up(portions, processors * least_each),
                                     count_resident_blocks(request, shared_bytes));
    return fg_greatest(fg_least(fg_least(processors * on_each, portions), request->most_blocks), 1);
}

void fg_grid_plan(fg_grid *grid, const fg_gpu *gpu, const fg_pass *pass)
{
    const int group = (int)pass->kernel->footprint.group;
    const int64_t real = (int64_t)fg_dtype_bytes(pass->signature->dtype);
    const int64_t total_bytes = pass->kernel->footprint.n_totals * real;
    const int64_t most_blocks =
        fg_least(fg_least(FG_MAX_BLOCKS, MAX_PARTIAL_BYTES / fg_greatest(total_bytes, 1)),
                 fg_least(fg_workspace_blocks(gpu, pass, NULL, FG_BLOCK_THREADS),
                          fg_dense_blocks(gpu, pass)));
    const fg_grid_request request = {gpu,  pass,       group, fg_grid_is_aligned(pass, group),
                                     real, most_blocks};

    *grid = (fg_grid){.launches = 1, .argument_bytes = fg_cuda_argument_bytes(pass->signature)};
    /* Tickets must be zero at every launch, so they have the same room in every layout. */
    fg_reserve(&grid->bytes, FG_TICKETS * sizeof(unsigned));
    if (pass->signature->has_rows)
        fg_plan_row_grid(grid, &request);
    else
        fg_plan_item_grid(grid, &request);
    grid->total_partials = fg_reserve(&grid->bytes, (size_t)(grid->blocks * total_bytes));
    fg_plan_dense_copies(grid, gpu, pass);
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
void fg_grid_pack_arguments(const fg_pass *pass, int64_t first_block, char *out)
{
    for (int slot = 0; slot < pass->signature->n_parameters; slot++)
        out = mempcpy(out, &pass->bindings[slot], fg_cuda_parameter_bytes(pass->signature, slot));
    memcpy(out, &(fg_launch){pass->workspace, first_block}, sizeof(fg_launch));
}
