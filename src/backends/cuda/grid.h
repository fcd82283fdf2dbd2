/* Turning a pass into CUDA launches: their grid, scratch memory and arguments. */
#ifndef FG_BACKENDS_CUDA_GRID_H
#define FG_BACKENDS_CUDA_GRID_H

#include "jit/emit/cuda/prelude/scatter_job.h"
#include "src/backends/cuda/driver.h"
#include "src/backends/cuda/gpu.h"
#include "src/runtime/device/backend.h"

enum {
    FG_MAX_BLOCKS = 4096, /* more than the largest GPUs hold at a time */
    FG_TICKETS = 1 + FG_MAX_BLOCKS / 2,
};

typedef union fg_geometry {
    fg_item_geometry items;
    fg_row_geometry rows;
} fg_geometry;

typedef struct fg_grid {
    fg_geometry geometry; /* less its addresses */
    unsigned blocks, launches;
    unsigned shared_bytes; /* of a block, for the rows that it holds */
    size_t argument_bytes;
    size_t total_partials, axis_partials, row_partials, arguments; /* offsets into the scratch */
    size_t bytes;                                                  /* of the scratch */

    size_t dense_sums, dense_bytes; /* The first is an offset too. */
    int64_t dense_copies;           /* A gradient that items share has so many. */
} fg_grid;

void fg_grid_plan(fg_grid *grid, const fg_gpu *gpu, const fg_pass *pass);

/* Whether every whole group of a packed operand can be moved by wide instructions. */
bool fg_grid_is_aligned(const fg_pass *pass, int group);
bool fg_operand_is_aligned(const fg_pass *pass, int slot, int group);

/* For one of the launches of a pass whose schedule is its grid. */
fg_geometry fg_grid_geometry(const fg_pass *pass, void *scratch, unsigned launch);

/* Writes fg_cuda_argument_bytes(). */
void fg_grid_pack_arguments(const fg_pass *pass, int64_t first_block, char *out);

/* The two ways to map a pass onto threads. Each sets the geometry and the blocks, and reserves
 * partials for all but the totals. */

typedef struct fg_grid_request {
    const fg_gpu *gpu;
    const fg_pass *pass;
    int group;
    bool is_aligned;
    int64_t real_bytes;
    int64_t most_blocks; /* that there is scratch memory for */
} fg_grid_request;

/* The dynamic shared memory that each may have, if so many blocks share a multiprocessor. */
int64_t fg_shared_room(const fg_grid_request *request, int64_t blocks);

/* How many blocks are to share `portions`, each of which is some work for every thread of one
 * block. The card holds them all at once, each with this much dynamic shared memory. */
int64_t fg_blocks_for(const fg_grid_request *request, int64_t portions, int64_t shared_bytes);

void fg_plan_item_grid(fg_grid *grid, const fg_grid_request *request);
void fg_plan_row_grid(fg_grid *grid, const fg_grid_request *request);

/* The least power of two that covers `count`, within one block. */
static inline int64_t fg_threads_for(int64_t count)
{
    int64_t threads = 1;
    while (threads < count && threads < FG_BLOCK_THREADS)
        threads *= 2;
    return threads;
}

/* A loaded kernel. */

typedef enum fg_entry {
    FG_ENTRY_KERNEL,
    FG_ENTRY_COPY_ARGUMENTS,

    FG_ENTRY_SUM_COPIES, /* only with dense gradients that are not direct */

    FG_ENTRY_SORT, /* from here on, only with scatters */
    FG_ENTRY_SUM_RUNS,
    FG_ENTRY_SUM_KEYS,

    FG_ENTRY_CLEAR, /* and from here on, only in fast mode */
    FG_ENTRY_ADD_TERMS,
    FG_N_ENTRIES,
} fg_entry;

typedef struct fg_cuda_code {
    CUmodule module;
    CUfunction entries[FG_N_ENTRIES]; /* or those of its template */
    CUfunction latch;                 /* follows a pre-written kernel that checks indices */

    /* Of a traced kernel: the blocks that a multiprocessor holds, and a block's own shared memory.
     */
    int resident_blocks, static_shared_bytes;
} fg_cuda_code;

/* Scratch memory for the threads of a kernel that has a workspace: see
 * jit/emit/cuda/prelude/workspace.cuh. */

/* The most blocks of this size that one launch of a pass may have. It is at least 1. */
int64_t fg_workspace_blocks(const fg_gpu *g, const fg_pass *pass, const fg_template *t,
                            int64_t block_threads);

/* As fg_backend has it. */
size_t fg_workspace_bytes(const fg_device *device, const fg_pass *pass, const fg_template *t);

/* A pass's dense gradients. jit/emit/cuda/prelude/lockstep.cuh says how they are summed. */

/* The most blocks that there is memory for. It is at least 1. */
int64_t fg_dense_blocks(const fg_gpu *g, const fg_pass *pass);

/* Reserves the copies, once the grid has its blocks. */
void fg_plan_dense_copies(fg_grid *grid, const fg_gpu *g, const fg_pass *pass);

/* Puts their addresses into arguments that have been packed. */
void fg_pack_dense_copies(const fg_pass *pass, char *scratch, char *arguments);

/* These go before and after the kernel, between fg_gpu_enter() and fg_gpu_leave(). The second
 * counts its launches. */
fg_status fg_cuda_clear_dense(const fg_gpu *g, const fg_pass *pass, char *scratch);
fg_status fg_cuda_store_dense(fg_device *device, const fg_pass *pass, char *scratch);

/* Launching a pass's scatters. jit/emit/cuda/prelude/scatter.cuh says how they are summed. */

enum fg_sum_type fg_sum_type_of(fg_dtype dtype);

size_t fg_cuda_scatter_bytes(const fg_pass *pass);

/* Between fg_gpu_enter() and fg_gpu_leave(). Counts its launches. */
fg_status fg_cuda_scatter(fg_device *device, const fg_pass *pass, char *scratch);

#endif
