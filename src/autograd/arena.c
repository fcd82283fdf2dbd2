#include "src/autograd/arena.h"

#include "src/base/base.h"

enum { ALIGNMENT = 256 };

typedef struct fg_loan {
    fg_tensor tensor; /* first, since fg_tensor_free() may end a loan that outlives its arena */
    struct fg_loan *next;
} fg_loan;

static size_t room_for(const fg_tensor *t)
{
    return (fg_tensor_bytes(t) / ALIGNMENT + 1) * ALIGNMENT;
}

static void push(fg_loan **list, fg_loan *loan)
{
    loan->next = *list;
    *list = loan;
}

static fg_loan *pop(fg_loan **list)
{
    fg_loan *loan = *list;
    *list = loan->next;
    return loan;
}

fg_status fg_arena_settle(fg_tensor **out, fg_arena *arena, const fg_tensor *transient)
{
    fg_loan *loan = arena->blank ? pop(&arena->blank) : fg_allocate(1, sizeof *loan);
    if (!loan)
        return FG_ERR_NOMEM;
    fg_tensor_settle(&loan->tensor, transient);
    loan->tensor.lender = arena;
    *out = &loan->tensor;
    return FG_OK;
}

static fg_status allocate_block(fg_tensor **out, fg_device *device, size_t bytes)
{
    return fg_tensor_empty(out, device, FG_U8, 1, &(int64_t){(int64_t)(bytes & INT64_MAX)});
}

/* Gives a reference to the block that the memory lies in. */
static fg_status find_memory(fg_tensor **block, char **data, fg_arena *arena, size_t bytes)
{
    for (fg_loan **link = &arena->returned; *link; link = &(*link)->next) {
        if (room_for(&(*link)->tensor) == bytes) {
            *block = (*link)->tensor.owner;
            *data = (*link)->tensor.data;
            push(&arena->blank, pop(link));
            return FG_OK;
        }
    }
    if (arena->demand + bytes <= fg_tensor_bytes(arena->block)) {
        *block = fg_tensor_retain(arena->block);
        *data = arena->block->data + arena->demand;
    } else {
        FG_TRY(allocate_block(block, arena->device, bytes));
        *data = (*block)->data;
    }
    arena->demand += bytes;
    return FG_OK;
}

fg_status fg_arena_lend(fg_tensor **out, fg_arena *arena, fg_dtype dtype, const fg_shape *shape)
{
    fg_tensor t, *block;
    char *data;
    FG_TRY(fg_tensor_transient(&t, arena->device, dtype, shape, NULL));
    FG_TRY(find_memory(&block, &data, arena, room_for(&t)));
    fg_status status = fg_tensor_transient(&t, arena->device, dtype, shape, data);
    t.owner = block;
    if (status == FG_OK)
        status = fg_arena_settle(out, arena, &t);
    fg_tensor_free(block);
    return status;
}

static bool is_last_reference(const fg_arena *arena, const fg_tensor *t)
{
    return t && t->lender == arena && t->references == 1;
}

bool fg_arena_is_exclusive(const fg_arena *arena, const fg_tensor *t)
{
    return is_last_reference(arena, t) && !fg_is_view(t) && t->device;
}

void fg_arena_release(fg_arena *arena, fg_tensor *t)
{
    if (!is_last_reference(arena, t)) {
        fg_tensor_free(t);
        return;
    }
    const bool has_memory = fg_arena_is_exclusive(arena, t);
    fg_tensor_vacate(t);
    push(has_memory ? &arena->returned : &arena->blank, (fg_loan *)t);
    if (!has_memory)
        fg_arena_release(arena, t->owner);
}

static void forget_returned(fg_arena *arena)
{
    while (arena->returned) {
        fg_tensor_free(arena->returned->tensor.owner);
        push(&arena->blank, pop(&arena->returned));
    }
}

void fg_arena_reset(fg_arena *arena)
{
    const size_t capacity = fg_tensor_bytes(arena->block), demand = arena->demand;
    forget_returned(arena);
    arena->demand = 0;
    if (demand <= capacity && (!arena->block || arena->block->references == 1))
        return;

    /* What has grown once may well grow again, as a context does. If there is no memory for the
     * block, each loan asks for its own. */
    const size_t slack = capacity ? demand / 8 : 0;
    fg_tensor_free(arena->block);
    allocate_block(&arena->block, arena->device, demand > capacity ? demand + slack : capacity);
}

void fg_arena_free(fg_arena *arena)
{
    forget_returned(arena);
    while (arena->blank)
        fg_free(pop(&arena->blank));
    fg_tensor_free(arena->block);
}
