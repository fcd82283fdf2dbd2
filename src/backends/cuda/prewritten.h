/* What the host side of a pre-written CUDA kernel needs. */
#ifndef FG_BACKENDS_CUDA_PREWRITTEN_H
#define FG_BACKENDS_CUDA_PREWRITTEN_H

#include "src/runtime/device/prewritten.h"

/* 10 * major + minor of the compute capability that kernels are compiled for. */
int fg_cuda_architecture(const fg_device *device);

/* The GPU's multiprocessors, and the most shared memory that a block can ask for. */
int fg_cuda_processors(const fg_device *device);
int fg_cuda_shared_bytes(const fg_device *device);

/* Whether the spliced function may move whole groups by wide instructions: see `place`. */
bool fg_cuda_splice_is_aligned(const fg_prewritten_step *step);

/* Queues and counts one of the template's entry points, unless there are no blocks. Its parameters
 * are the struct at `first` and any callback's arguments, which share 4,096 bytes. A struct of at
 * most FG_CUDA_MAX_JOB_BYTES leaves room for any function's. With a workspace, the blocks may be
 * launched in pieces: see block_number() in jit/emit/cuda/prelude/workspace.cuh. */
fg_status fg_cuda_launch_entry(fg_device *device, const fg_prewritten_step *step, int entry,
                               int64_t blocks, const void *first);

#endif
