/* The state of a launch. Blocks run one at a time, each in the room that the last has left. */
#ifndef GPUSIM_MACHINE_BLOCK_H
#define GPUSIM_MACHINE_BLOCK_H

#include "machine/launch.h"
#include "machine/races.h"

#include <setjmp.h>

enum { MAX_CALL_DEPTH = 64 }; /* Unoptimized code keeps all its calls. */

/* A cp.async that has read its source and not yet landed. */
typedef struct async_copy {
    uint64_t to, group;
    uint32_t size;
    unsigned char bytes[MAX_ACCESS_BYTES];
} async_copy;

typedef struct thread_state {
    unsigned char *frame; /* local memory */
    uint32_t returns[MAX_CALL_DEPTH];
    int depth;
    LIST(async_copy) copies;
    uint64_t n_groups; /* of copies, committed so far */
} thread_state;

/* Lanes that are at the same instruction. */
typedef struct path {
    uint32_t pc;
    lane_set lanes;
    bool is_waiting; /* for other threads to get there */
} path;

typedef struct block block;

struct warp {
    lanes *registers;
    const lanes *constants;
    lane_set active; /* in the instruction at hand */
    lane_set alive;
    block *block;
    int first_thread;
    thread_state *threads;
    int n_paths;
    path paths[LANES];
};

struct block {
    const launch *launch;
    uint64_t number;
    int n_threads, n_warps;
    warp *warps;
    region **shared; /* by variable; NULL until it is used */
    order order;
    races races;

    uint64_t random, steps;
    int64_t thread_instructions;
    CUresult error;
    jmp_buf escape;
};

static inline const lanes *value_of(const warp *w, operand o)
{
    return o < 0 ? &w->constants[~o] : &w->registers[o];
}

/* The frames of a warp's lanes follow each other at this distance. */
static inline size_t frame_bytes(const warp *w)
{
    return w->block->launch->program->frame_bytes;
}

/* Such as "thread (3,0,0) of block (1,0,0)". */
typedef struct thread_name {
    char text[96];
} thread_name;

thread_name name_thread(const launch *l, uint64_t block_number, int thread);

/* Reports a finding with its kernel, thread and line, and ends the launch. */
PRINTF_LIKE(5)
_Noreturn void fault(const warp *w, const instruction *in, int lane, CUresult error,
                     const char *format, ...);

/* Runs the threads from the kernel's first instruction until all have exited. */
void schedule_block(block *b);

#endif
