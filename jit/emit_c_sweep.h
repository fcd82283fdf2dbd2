/* The shortcuts of a CPU sweep whose lanes hold neighbouring columns of one row. */
#ifndef FG_JIT_EMIT_C_SWEEP_H
#define FG_JIT_EMIT_C_SWEEP_H

#include "jit/writer.h"

/* Serves as a writer's write_op. The host has `kept`, `kept_spacing` and the first column `i`. */
void fg_write_op_in_sweep(fg_writer *w, fg_ref ref);

#endif
