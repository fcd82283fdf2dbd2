#include "machine/block.h"

#include "machine/sampling.h"
#include "support/finding.h"

#include <fenv.h>
#include <stdarg.h>
#include <stdio.h>

static uint64_t volume(const uint32_t extents[3])
{
    return (uint64_t)extents[0] * extents[1] * extents[2];
}

static uint32_t coordinate(uint64_t number, const uint32_t extents[3], int axis)
{
    for (int inner = 0; inner < axis; inner++)
        number /= extents[inner];
    return (uint32_t)(number % extents[axis]);
}

thread_name name_thread(const launch *l, uint64_t block_number, int thread)
{
    uint32_t t[3], b[3];
    for (int axis = 0; axis < 3; axis++) {
        t[axis] = coordinate((uint64_t)thread, l->block, axis);
        b[axis] = coordinate(block_number, l->grid, axis);
    }
    thread_name name;
    snprintf(name.text, sizeof name.text, "thread (%u,%u,%u) of block (%u,%u,%u)", t[0], t[1], t[2],
             b[0], b[1], b[2]);
    return name;
}

void fault(const warp *w, const instruction *in, int lane, CUresult error, const char *format, ...)
{
    char text[FINDING_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    block *b = w->block;
    const thread_name who = name_thread(b->launch, b->number, w->first_thread + lane);
    b->error = finding(error, "kernel %s, %s, PTX line %u: %s", b->launch->kernel->name, who.text,
                       in->line, text);
    longjmp(b->escape, 1);
}

static void set_special_registers(const warp *w, const launch *l)
{
    lanes *r = w->registers;
    for (int axis = 0; axis < 3; axis++) {
        r[SLOT_NTID + axis] = broadcast(l->block[axis]);
        r[SLOT_NCTAID + axis] = broadcast(l->grid[axis]);
    }
    r[SLOT_WARPID] = broadcast((uint64_t)w->first_thread / LANES);
    r[SLOT_DYNAMIC_SMEM_SIZE] = broadcast(l->dynamic_shared_bytes);

    for (unsigned lane = 0; lane < LANES; lane++) {
        for (int axis = 0; axis < 3; axis++)
            r[SLOT_TID + axis].at[lane] =
                coordinate((unsigned)w->first_thread + lane, l->block, axis);
        const lane_set own = 1U << lane, below = own - 1;
        r[SLOT_LANEID].at[lane] = lane;
        r[SLOT_LANEMASK_EQ].at[lane] = own;
        r[SLOT_LANEMASK_LT].at[lane] = below;
        r[SLOT_LANEMASK_LE].at[lane] = below | own;
        r[SLOT_LANEMASK_GT].at[lane] = ~(below | own);
        r[SLOT_LANEMASK_GE].at[lane] = ~below;
    }
}

/* Launches run one at a time and share this memory, since new pages cost more than a small launch
 * does. */
static lanes *poisoned_room(size_t count)
{
    static lanes *room;
    static size_t capacity;
    if (room && count <= capacity)
        return memset(room, POISON, count * sizeof *room);
    free(room);
    capacity = count;
    return room = allocate_poisoned(count, sizeof *room);
}

/* A warp's room holds its registers, and then its lanes' frames. */
static size_t room_of_warp(const program *p)
{
    return p->n_slots + round_up(LANES * p->frame_bytes, sizeof(lanes)) / sizeof(lanes);
}

static void set_up_warp(warp *w, block *b, int first_thread, lanes *room)
{
    const program *p = b->launch->program;
    *w = (warp){.registers = room,
                .constants = p->constants.at,
                .block = b,
                .first_thread = first_thread,
                .threads = allocate_zeroed(LANES, sizeof *w->threads)};
    unsigned char *frames = (unsigned char *)(room + p->n_slots);
    for (size_t lane = 0; lane < LANES; lane++)
        w->threads[lane].frame = frames + lane * p->frame_bytes;
    set_special_registers(w, b->launch);
}

static void set_up(block *b, const launch *l)
{
    *b = (block){.launch = l, .n_threads = (int)volume(l->block), .random = l->seed};
    b->n_warps = (b->n_threads + LANES - 1) / LANES;
    b->warps = allocate_zeroed((size_t)b->n_warps, sizeof *b->warps);
    lanes *room = poisoned_room((size_t)b->n_warps * room_of_warp(l->program));
    for (int i = 0; i < b->n_warps; i++, room += room_of_warp(l->program))
        set_up_warp(&b->warps[i], b, i * LANES, room);
    b->shared = allocate_zeroed(l->program->shared.count, sizeof(region *));
    order_init(&b->order, b->n_threads);
    b->races.order = &b->order;
}

static void tear_down(block *b)
{
    races_free(&b->races);
    order_free(&b->order);
    for (size_t i = 0; i < b->launch->program->shared.count; i++)
        region_free(b->shared[i]);
    free(b->shared);
    for (const warp *w = b->warps; w < b->warps + b->n_warps; w++) {
        for (int lane = 0; lane < LANES; lane++)
            free(w->threads[lane].copies.at);
        free(w->threads);
    }
    free(b->warps);
}

static void run_block(void *state, uint64_t number)
{
    block *b = state;
    b->number = number;
    order_start_block(&b->order, number);
    for (size_t i = 0; i < b->launch->program->shared.count; i++) {
        if (b->shared[i])
            region_forget(b->shared[i]);
    }
    for (const warp *w = b->warps; w < b->warps + b->n_warps; w++) {
        for (int axis = 0; axis < 3; axis++)
            w->registers[SLOT_CTAID + axis] = broadcast(coordinate(number, b->launch->grid, axis));
        for (thread_state *t = w->threads; t < w->threads + LANES; t++) {
            t->depth = 0;
            t->copies.count = 0;
        }
    }
    schedule_block(b);
}

static bool are_coprime(uint64_t a, uint64_t b)
{
    return b ? are_coprime(b, a % b) : a == 1;
}

/* A stride that shares no factor with the count visits every block once. */
static void run_shuffled(block *b)
{
    const uint64_t count = volume(b->launch->grid);
    uint64_t number = draw_below(&b->random, count), stride = draw_below(&b->random, count);
    while (!are_coprime(stride, count))
        stride++;
    for (uint64_t i = 0; i < count; i++) {
        run_block(b, number);
        number = (number + stride) % count;
    }
}

static void run_until_fault(block *b)
{
    if (setjmp(b->escape))
        return;
    if (is_sampling)
        sample_launch(b->launch, run_block, b);
    else
        run_shuffled(b);
}

CUresult launch_run(const launch *l, int64_t *thread_instructions)
{
    /* The caller's rounding mode, traps and flushing are not the device's. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);

    block b;
    set_up(&b, l);
    run_until_fault(&b);
    tear_down(&b);

    fesetenv(&callers);
    *thread_instructions += b.thread_instructions;
    return b.error;
}
