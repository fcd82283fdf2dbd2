/* What tracing shares between loops with state and reductions. */
#ifndef FG_JIT_FRONT_LOOPS_H
#define FG_JIT_FRONT_LOOPS_H

#include "jit/ir/loops.h"

/* A run's `kind` is one of these, or an fg_loop_reduction. */
enum { FG_COUNTED_LOOP = FG_ARGMAX_OVER + 1, FG_WHILE_LOOP };

/* Begins a loop of the trace, or gives NULL if that fails. `count` is an integer. */
fg_open_loop *fg_open_counted_loop(fg_graph *trace, fg_expr count);

/* Gives the innermost loop's empty chain, and the condition that an item takes the step at hand. */
fg_expr fg_chain_of_open_loop(fg_graph *trace);
fg_expr fg_takes_step(fg_graph *trace);

/* reductions.c */

/* Ends the innermost loop, and gives the reduction of its term. */
fg_expr fg_close_reduction(fg_graph *trace, fg_loop_reduction reduction, fg_expr term);

/* These are for a run on plain numbers. */
void fg_reduce_plain_term(fg_loop_run *run, double term);
double fg_plain_reduction(const fg_loop_run *run);

#endif
