/* What a CUDA thread takes and keeps, and how a launch passes its arguments. */
#ifndef FG_JIT_SCHEDULE_CUDA_RESOURCES_H
#define FG_JIT_SCHEDULE_CUDA_RESOURCES_H

#include "jit/ir/geometry.h"
#include "jit/schedule/schedule.h"

/* Fills in CUDA's part of the footprint and the traits, from the outlined program. */
fg_status fg_choose_resources(fg_program *program, const fg_program *outlined);

/* Gives a field its copies and its offset, after the fields that `frame_bytes` has counted. */
fg_instruction fg_lay_out_field(const fg_program *program, fg_instruction field,
                                uint32_t frame_bytes[FG_N_FRAMES]);

/* The bytes that one thread has of a tape. */
uint32_t fg_cuda_tape_bytes(const fg_program *program, const fg_instruction *tape);

/* Frames and sums are in the workspace if it has any bytes for them. */
static inline uint32_t fg_bytes_for_frames(const fg_program *program)
{
    return program->footprint.workspace_bytes - program->traits.tape_bytes;
}

/* Whether the kernel adds to this parameter in the copies that its warps have. */
static inline bool fg_has_dense_copies(fg_parameter parameter)
{
    return fg_is_dense_gradient(parameter) && !parameter.is_direct;
}

bool fg_sums_dense_copies(const fg_signature *signature);

/* The elements that an item's loads or stores move as one, beginning at this parameter's; or 0. */
static inline int fg_cuda_packed_width(fg_parameter parameter)
{
    if (parameter.scope != FG_SCOPE_ITEM)
        return 0;
    if (parameter.access == FG_INTERLEAVED)
        return parameter.component == 0 ? parameter.width : 0;
    return parameter.access == FG_CONTIGUOUS;
}

static inline int64_t fg_cuda_packed_bytes(fg_parameter parameter)
{
    return fg_cuda_packed_width(parameter) * (int64_t)fg_dtype_bytes(parameter.dtype);
}

/* A kernel's arguments are 8-byte words: for each parameter its number or address, and then any
 * strides; or its fg_dense_copies. An fg_launch follows them all. */
size_t fg_cuda_argument_bytes(const fg_signature *signature);
size_t fg_cuda_parameter_bytes(const fg_signature *signature, int slot);

/* Larger arguments than this are passed through device memory. */
enum { FG_CUDA_MAX_ARGUMENT_BYTES = 3840 };

/* A pre-written kernel's first parameter may be this large. Its arguments get the rest. */
enum { FG_CUDA_MAX_JOB_BYTES = 1008, FG_CUDA_MAX_SPLICED_BYTES = 3088 };

#endif
