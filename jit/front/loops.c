/* Loops with state: tracing them, and running them on plain numbers. */
#include "jit/front/loops.h"

#include "jit/ir/binding.h"
#include "src/base/base.h"

static fg_open_loop *innermost(fg_graph *trace)
{
    return &trace->open_loops[trace->n_open_loops - 1];
}

/* Opening */

/* An item that has left a loop must not keep the loops inside it going. */
static fg_expr is_still_running(fg_graph *trace)
{
    return trace->n_open_loops ? innermost(trace)->running : fg_const(1);
}

fg_open_loop *fg_open_counted_loop(fg_graph *trace, fg_expr count)
{
    _Static_assert(FG_MAX_LOOP_DEPTH == 8, "as the message says");
    if (trace->n_open_loops == FG_MAX_LOOP_DEPTH)
        fg_graph_exceed(trace, "loops are nested past the limit of 8");
    const fg_level steps = (fg_level)((2 << trace->n_open_loops) - 1) * FG_BY_FIRST_STEP;
    const fg_expr around = is_still_running(trace);
    const fg_expr index = fg_new_index(trace, FG_LEVEL_ITEM | (steps & FG_BY_STEPS));
    if (trace->status != FG_OK)
        return NULL;

    fg_open_loop *loop = &trace->open_loops[trace->n_open_loops++];
    *loop = (fg_open_loop){fg_ref_of(index), .count = count, .goes_on = around};
    const bool is_shared = fg_is_plain(count) || fg_is_op(count, FG_OP_EXTENT);
    loop->takes_step =
        is_shared ? fg_const(1)
                  : fg_graph_node(trace, (fg_node){FG_OP_RUNS, FG_MASK}, (fg_expr[]){index, count});
    loop->running = fg_and(around, loop->takes_step);
    return loop;
}

fg_expr fg_chain_of_open_loop(fg_graph *trace)
{
    const fg_open_loop *loop = innermost(trace);
    return fg_new_chain(fg_graph_expr(trace, loop->index), loop->count, loop->goes_on);
}

fg_expr fg_takes_step(fg_graph *trace)
{
    return innermost(trace)->takes_step;
}

/* A count is checked like an index, so that NaN or a huge one is an error. The values that stand
 * for NaN and for a fraction are negative, and must reach the check. */
static fg_expr checked_count(fg_graph *trace, fg_expr count)
{
    if (fg_is_plain(count) || fg_is_op(count, FG_OP_EXTENT))
        return count;
    const fg_expr whole = FG_APPLY(TO_INDEX, count);
    const fg_expr is_negative = fg_and(
        fg_lt(whole, 0), FG_APPLY_AS(FG_INT, LT, fg_const((double)FG_FRACTIONAL_INDEX), whole));
    const fg_node check = {FG_OP_CHECKED, FG_INT, .checked_input = FG_FAULT_OF_COUNT - 1};
    return fg_graph_node(
        trace, check,
        (fg_expr[]){fg_where(is_negative, 0, whole), fg_const(FG_MAX_LOOP_STEPS + 1.0)});
}

/* The states' nodes are consecutive, since their starts are built first. */
static void open_states(fg_loop_run *run)
{
    fg_graph *trace = run->graph;
    fg_open_loop *loop = innermost(trace);
    const fg_expr index = fg_graph_expr(trace, loop->index);
    for (int k = 0; k < run->n_values; k++) {
        const bool is_own = fg_is_in(trace, run->values[k]);
        fg_graph_ref(trace, run->values[k],
                     is_own && fg_kind_of(run->values[k]) == FG_INT ? FG_INT : FG_REAL);
    }
    loop->first_state = trace->count;
    for (int k = 0; k < run->n_values && trace->status == FG_OK; k++) {
        fg_note_operand(run->values[k]);
        const fg_kind kind = fg_kind_of(run->values[k]) == FG_INT ? FG_INT : FG_REAL;
        run->values[k] = fg_new_state(index, kind, run->values[k], false);
    }
}

static const char *complaint_about(fg_expr count, int n, const fg_expr *values)
{
    if (n < 0 || (n > 0 && !values))
        return "a loop needs an array with as many values of state as it is told";
    if (fg_is_plain(count) && !(count.as.number <= FG_MAX_LOOP_STEPS))
        return "a loop's count is NaN, or past the limit of 2^40 steps";
    return NULL;
}

/* A run that cannot begin has a negative count, and ends at once with NaN. */
static fg_loop_run begin(int kind, fg_expr count, int n, fg_expr *values)
{
    fg_graph *trace = fg_is_plain(count) ? fg_graph_innermost() : fg_graph_of(1, &count);
    fg_loop_run run = {kind, n, .values = values, .count = -1};
    const char *complaint = complaint_about(count, n, values);
    if (complaint) {
        fg_graph_refuse(trace, complaint);
        run.n_values = values ? n : 0;
        return run;
    }
    if (fg_is_plain(count))
        count = fg_const(fmax(trunc(count.as.number), 0));
    if (!trace) {
        run.count = (int64_t)count.as.number;
    } else if (trace->status == FG_OK && fg_open_counted_loop(trace, checked_count(trace, count))) {
        run.graph = trace;
        run.depth = trace->n_open_loops;
    }
    return run;
}

fg_loop_run fg_loop_begin(fg_expr count, int n, fg_expr *state)
{
    fg_loop_run run = begin(FG_COUNTED_LOOP, count, n, state);
    if (run.graph)
        open_states(&run);
    return run;
}

/* The condition is part of the step, so that no node stands outside the steps. The step in which it
 * fails changes nothing else, and is the last. */
fg_loop_run fg_while_begin(int n, fg_expr *state)
{
    fg_loop_run run = begin(FG_WHILE_LOOP, fg_const(FG_DEFAULT_MAX_STEPS + 1.0), n, state);
    if (!run.graph)
        return run;
    fg_open_loop *loop = innermost(run.graph);
    loop->count = fg_add(fg_graph_leaf(run.graph, FG_OP_MAX_STEPS, FG_INT, FG_LEVEL_ITEM, 0), 1);
    loop->goes_on =
        fg_new_state(fg_graph_expr(run.graph, loop->index), FG_MASK, loop->goes_on, false);
    loop->running = loop->takes_step = loop->goes_on;
    open_states(&run);
    return run;
}

fg_loop_run fg_reduction_begin(fg_loop_reduction reduction, fg_expr count, fg_expr *term)
{
    if ((unsigned)reduction <= FG_ARGMAX_OVER)
        return begin((int)reduction, count, 1, term);
    fg_graph_refuse(NULL, "fg_reduction_begin() was given an unknown reduction");
    return (fg_loop_run){.count = -1};
}

/* Closing */

static void close_states(const fg_loop_run *run)
{
    fg_graph *trace = run->graph;
    const fg_open_loop *loop = innermost(trace);
    fg_expr chain = fg_chain_of_open_loop(trace);
    if (run->kind == FG_WHILE_LOOP)
        chain = fg_chain_step(chain, loop->goes_on, loop->takes_step);
    for (int k = 0; k < run->n_values && trace->status == FG_OK; k++) {
        const fg_expr state = fg_graph_expr(trace, loop->first_state + (fg_ref)k);
        const fg_expr next = fg_where(loop->takes_step, run->values[k], state);
        const bool is_whole = fg_is_plain(next) && next.as.number == trunc(next.as.number);
        if (fg_kind_of(state) == FG_INT && fg_kind_of(next) != FG_INT && !is_whole)
            fg_graph_refuse(trace, "a value of a loop's state starts as an integer, but becomes a "
                                   "real: start it as one, such as by dividing it by 1");
        chain = fg_chain_step(chain, state, next);
    }
    for (int k = 0; k < run->n_values; k++)
        run->values[k] = fg_final_state(chain, fg_graph_expr(trace, loop->first_state + (fg_ref)k));
    trace->n_open_loops--;
}

static bool end_with_nan(fg_loop_run *run)
{
    for (int k = 0; k < run->n_values; k++)
        run->values[k] = fg_const(NAN);
    *run = (fg_loop_run){.count = -1};
    return false;
}

static bool next_traced(fg_loop_run *run, fg_expr *index)
{
    fg_graph *trace = run->graph;
    if (trace->n_open_loops != run->depth)
        fg_graph_refuse(trace, FG_LEFT_A_LOOP);
    if (trace->status != FG_OK)
        return end_with_nan(run);
    if (run->step++ == 0) {
        *index = fg_graph_expr(trace, innermost(trace)->index);
        return true;
    }
    if (run->kind <= FG_ARGMAX_OVER)
        *run->values = fg_close_reduction(trace, (fg_loop_reduction)run->kind, *run->values);
    else
        close_states(run);
    *run = (fg_loop_run){.count = -1};
    return false;
}

static bool next_plain(fg_loop_run *run, fg_expr *index)
{
    if (run->kind <= FG_ARGMAX_OVER && run->step > 0)
        fg_reduce_plain_term(run, fg_value(*run->values));
    if (run->step < run->count) {
        *index = fg_const((double)run->step++);
        return true;
    }
    if (run->kind == FG_WHILE_LOOP)
        return FG_FAIL(end_with_nan(run), "a while loop did not end within %d steps",
                       FG_DEFAULT_MAX_STEPS);
    if (run->kind <= FG_ARGMAX_OVER)
        *run->values = fg_const(fg_plain_reduction(run));
    return false;
}

bool fg_loop_next(fg_loop_run *run, fg_expr *index)
{
    fg_expr unused;
    if (!run)
        return false;
    if (run->graph)
        return next_traced(run, index ? index : &unused);
    return run->count < 0 ? end_with_nan(run) : next_plain(run, index ? index : &unused);
}

bool fg_while_holds(fg_loop_run *run, fg_expr condition)
{
    if (!run || !run->graph)
        return run && fg_value(condition) != 0;
    if (run->graph->status != FG_OK)
        return end_with_nan(run);
    fg_open_loop *loop = innermost(run->graph);
    loop->running = loop->takes_step = fg_and(loop->goes_on, condition);
    return true;
}
