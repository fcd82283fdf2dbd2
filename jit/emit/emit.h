/* The two emitters: a program as source text. It is spliced into the template, if there is one. */
#ifndef FG_JIT_EMIT_EMIT_H
#define FG_JIT_EMIT_EMIT_H

#include "jit/ir/template.h"
#include "jit/schedule/plan.h"
#include "src/base/text.h"

/* Header-free C with explicit vectors. `isa` names a file in jit/emit/c/prelude/isa/, such as
 * "avx2". */
fg_status fg_emit_c(fg_text *out, const fg_program *program, const fg_template *t, const char *isa);

/* What the CUDA emitter has decided, and a launch must provide for. */
typedef struct fg_cuda_needs {
    uint32_t workspace_bytes; /* of each thread, or 0: see jit/emit/cuda/prelude/workspace.cuh */
    uint32_t holdable_inputs; /* a bit for each slot: see jit/emit/cuda/prelude/row_holder.cuh */
} fg_cuda_needs;

/* CUDA C++ for NVRTC. The signature's variant is the number of axes. */
fg_status fg_emit_cuda(fg_text *out, fg_cuda_needs *needs, const fg_program *program,
                       const fg_template *t);

/* What a CUDA kernel's launcher must know. */

/* Consecutive items per thread, in a program of this cost. */
int fg_cuda_group(const fg_signature *signature, uint32_t cost);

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

/* Its arguments are 8-byte words: for each parameter its number or address, then any strides.
 * An fg_launch follows them all. */
size_t fg_cuda_argument_bytes(const fg_signature *signature);
size_t fg_cuda_parameter_bytes(const fg_signature *signature, int slot);

/* Larger arguments than this are passed through device memory. */
enum { FG_CUDA_MAX_ARGUMENT_BYTES = 3840 };

/* A pre-written kernel's first parameter may be this large. Its arguments get the rest. */
enum { FG_CUDA_MAX_JOB_BYTES = 1008, FG_CUDA_MAX_SPLICED_BYTES = 3088 };

/* A source with this line is so long that it gives up some speed to compile in linear time. */
#define FG_CUDA_HUGE_LINE "#define FG_IS_HUGE 1"

#endif
