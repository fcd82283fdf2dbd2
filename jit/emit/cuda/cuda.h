/* The parts of the CUDA emitter. */
#ifndef FG_JIT_EMIT_CUDA_CUDA_H
#define FG_JIT_EMIT_CUDA_CUDA_H

#include "jit/emit/writer.h"

/* As a writer's put_own_op. */
void fg_put_cuda_op(fg_writer *w, const fg_instruction *it);

/* The function that calls a part gives it the shared frame, and this one. */
static inline const char *fg_own_frame(const fg_instruction *part)
{
    return fg_frame_of_part(part) == FG_FRAME_ROW ? "r" : "c";
}

/* What ptx.c notes of each instruction. They start zeroed. */
typedef struct fg_ptx_value {
    fg_ref run; /* The last run that used it begins here. */
    int number; /* It has this operand or register there. */
} fg_ptx_value;

/* Writes a part's statements, with one asm statement for each run that is FG_IN_ASSEMBLY. */
void fg_write_cuda_part(fg_writer *w, fg_ref part, fg_ptx_value *values);

#endif
