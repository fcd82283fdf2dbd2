/* The lines of a CPU kernel that move a vector between registers and a parameter's memory.
 *
 * Parameter N has the pointer pN, and if it needs one the stride stepN. The vector is the one that
 * starts `i` elements along, and if it is partial it has `n` lanes. */
#ifndef FG_JIT_EMIT_C_MEMORY_H
#define FG_JIT_EMIT_C_MEMORY_H

#include "jit/writer.h"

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

#endif
