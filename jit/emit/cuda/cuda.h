/* The parts of the CUDA emitter. */
#ifndef FG_JIT_EMIT_CUDA_CUDA_H
#define FG_JIT_EMIT_CUDA_CUDA_H

#include "jit/emit/writer.h"

/* The body of a CUDA kernel: run_group() for items.cuh, or step<N> and sweep<N> for rows.cuh. */

void fg_write_cuda_body(fg_writer *w);

/* Opens a function that has the parameter `locals &own`, for a stage to be written in. */
void fg_open_cuda_stage(fg_writer *w);

/* These two write a function from its opening brace on: the shared stage, and a stage of items. */
void fg_write_cuda_setup(fg_writer *w);
void fg_write_cuda_group(fg_writer *w, int stage);

/* Moving a group of items between memory and a stage of a CUDA kernel: see memory.c. */

/* The type `operands`, and then the variable `in`. The second enters the stage. */
void fg_declare_cuda_operands(fg_writer *w, int stage);
void fg_write_cuda_loads(fg_writer *w, int stage);

/* These go before the loop, at its start, at its end, and after it. */
void fg_declare_cuda_results(fg_writer *w, int stage);
void fg_write_cuda_leaves(fg_writer *w, int stage);
void fg_write_cuda_results(fg_writer *w, int stage);
void fg_write_cuda_stores(fg_writer *w, int stage);

/* The contiguous inputs that more than one sweep loads, with a bit for each of the first slots. */
uint32_t fg_find_holdable_inputs(const fg_writer *w);

/* A traced function as a pre-written CUDA kernel calls it: see splice.c. */

/* After the parts. */
void fg_write_cuda_splice(fg_writer *w);

/* The arithmetic of a huge CUDA kernel's parts, as inline PTX: see ptx.c. */

/* The writer's part_context is an array of these, one for each node. */
typedef struct fg_ptx_value {
    uint32_t offset; /* in the struct that keeps it, if it escapes */
    fg_ref run;      /* the end of the last run that took it from outside */
    int number;      /* of its operand or register there */
} fg_ptx_value;

/* Makes fg_write_parts() write PTX where it can. `values` comes zeroed. */
void fg_use_ptx(fg_writer *w, fg_ptx_value *values);

#endif
