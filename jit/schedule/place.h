/* The parts of fg_place(): place.c has the call's own loops, and steps.c those of users. */
#ifndef FG_JIT_SCHEDULE_PLACE_H
#define FG_JIT_SCHEDULE_PLACE_H

#include "jit/schedule/schedule.h"

typedef struct fg_placement {
    uint8_t depth;  /* So many loops are around it. */
    uint8_t wanted; /* Bit d is set if the region at hand inside d loops needs it. */
    /* For the region at each depth, this is the first round by which the reductions that it waits
     * for are known. */
    uint16_t rounds[FG_MAX_DEPTH];
    fg_ref value;       /* This is its latest instruction. */
    fg_ref broadcast;   /* This is how the inner loop at hand sees it. */
    fg_ref accumulator; /* Only a reduction has one. */
    bool is_taped;      /* It is the index of a loop that has backward states. */
    fg_ref step;        /* A state has the node that gives its next value. */
} fg_placement;

typedef struct fg_placed_output {
    fg_ref root;
    int depth;
    fg_ref accumulator; /* Only a sum over axes has one. */
} fg_placed_output;

typedef struct fg_placer {
    fg_program *program;
    const fg_graph *graph;
    fg_loops loops;
    int n_loops[FG_MAX_DEPTH + 1]; /* A region at each depth holds so many. */
    int n_taped_loops;             /* So many of the user's have backward states. */
    fg_placement *places;
    fg_placed_output *outputs; /* There is one for each slot, though only the written ones count. */
    fg_ref *tables;            /* Each slot that is a table has its address here. */
} fg_placer;

#define FG_EACH_NODE(ref, p) for (fg_ref ref = 0; ref < (p)->graph->count; ref++)

/* `depth` counts the call's own loops around the region at hand. */
fg_ref fg_value_at(const fg_placer *p, fg_ref ref, int depth);
void fg_place_node(const fg_placer *p, fg_ref ref, int depth);

/* Places the nodes that are `pending`, with a loop for each that is a loop's result. All else that
 * they need has been placed. */
void fg_place_with_loops(const fg_placer *p, const bool *pending, int depth);

#endif
