/* A tape's device memory, lent out as tensors.
 *
 * Loans are cut from one block, one after another, and one that comes back serves the next of its
 * size. What does not fit gets a block of its own, and the next reset makes room for it. So from
 * then on, the same loans in the same order allocate nothing. */
#ifndef FG_AUTOGRAD_ARENA_H
#define FG_AUTOGRAD_ARENA_H

#include "src/tensor/tensor.h"

typedef struct fg_arena {
    fg_device *device;
    fg_tensor *block;
    size_t demand;            /* since the last reset, whether it fitted or not */
    struct fg_loan *returned; /* with their memory */
    struct fg_loan *blank;    /* handles alone */
} fg_arena;

/* A row-major tensor that holds anything at first. */
fg_status fg_arena_lend(fg_tensor **out, fg_arena *arena, fg_dtype dtype, const fg_shape *shape);

/* A lasting copy of a transient view or number. */
fg_status fg_arena_settle(fg_tensor **out, fg_arena *arena, const fg_tensor *transient);

/* As fg_tensor_free(), for any tensor or NULL, but takes back what was lent. */
void fg_arena_release(fg_arena *arena, fg_tensor *tensor);

/* Whether a tensor is a loan that nothing else refers to. */
bool fg_arena_is_exclusive(const fg_arena *arena, const fg_tensor *tensor);

/* These follow the release of every loan. One that a user's view still holds keeps its memory. */
void fg_arena_reset(fg_arena *arena);
void fg_arena_free(fg_arena *arena);

#endif
