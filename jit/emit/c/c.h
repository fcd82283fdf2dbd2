/* The parts of the C emitter. */
#ifndef FG_JIT_EMIT_C_C_H
#define FG_JIT_EMIT_C_C_H

#include "jit/emit/writer.h"

/* The lines of a CPU kernel that move a vector between registers and a parameter's memory: see
 * memory.c. */

typedef enum fg_move { FG_MOVE_PARTIAL, FG_MOVE_WHOLE, FG_MOVE_STREAMING } fg_move;

/* Whether it is moved together with the other components of its struct. */
bool fg_is_transposed(fg_parameter parameter);

/* Adds to the prelude what moves the types of one or two bytes, for those that the kernel has. */
void fg_write_narrow_moves(fg_writer *w);

/* Points it at the start of the tile, whose vectors run along `axis`. */
void fg_write_pointer(fg_writer *w, int slot, int axis);

/* Assigns to the inputs that a stage reads in this phase, and to what it takes along its row. */
void fg_write_loads(fg_writer *w, int stage, int phase, fg_move move);

/* Stores a parameter's result. The components of a struct must come in order. */
void fg_write_store(fg_writer *w, int slot, fg_move move);

/* For the slot of a fault's record. */
void fg_write_fault_check(fg_writer *w, int slot, fg_move move);

/* Stores the first lane of a shared result. */
void fg_write_shared_store(fg_writer *w, int slot);

static inline bool fg_is_loaded(const fg_node *node)
{
    return node->op == FG_OP_INPUT || node->op == FG_OP_TAKE_ROW;
}

/* The loops of a CPU kernel: one for each stage of the body, over a tile. */

/* Writes the statements of an fg_tile_function. */
void fg_write_tile_loop(fg_writer *w, int stage);

/* Sparing the last phases of a CPU loop their tests for infinity, which guard most derivatives: see
 * probe.c. */

/* The choices that a finite probe would settle. */
int fg_count_spared(const fg_writer *w);

/* Follows an earlier phase, and adds its values to the host's `probe`. */
void fg_write_probe_terms(fg_writer *w, int phase);

/* Serves as a writer's write_op in the probed phases of a block whose probe is finite. */
void fg_write_op_after_probe(fg_writer *w, fg_ref ref);

/* A traced function as a pre-written CPU kernel calls it: see splice.c. */

/* After setup(). */
void fg_write_c_splice(fg_writer *w, bool sums_items);

/* The shortcuts of a CPU sweep whose lanes hold neighbouring columns of one row. */

/* Serves as a writer's write_op. The host has `kept`, `kept_spacing` and the first column `i`. */
void fg_write_op_in_sweep(fg_writer *w, fg_ref ref);

#endif
