/* Reductions over a loop's index, traced and on plain numbers. */
#include "jit/front/loops.h"
#include "jit/ir/rebuild.h"

/* The largest term so far, and the first and the last step that have reached it. */
typedef struct winners {
    fg_expr largest, first, last;
} winners;

/* Few steps bring a new winner, so the others cost one comparison. A NaN wins, and then stays. */
static winners find_winners(fg_graph *trace, fg_expr term)
{
    fg_expr chain = fg_chain_of_open_loop(trace);
    const fg_expr index = fg_is_plain(chain) ? chain : fg_index_under(chain);
    const winners w = {fg_new_state(index, FG_REAL, fg_const(-INFINITY), false),
                       fg_new_state(index, FG_INT, fg_const(-1), false),
                       fg_new_state(index, FG_INT, fg_const(-1), false)};
    const fg_expr reaches = fg_and(fg_takes_step(trace), fg_not(fg_lt(term, w.largest)));
    const fg_expr is_open = fg_eq(w.largest, w.largest);
    const fg_expr is_new = fg_and(is_open, fg_or(fg_ne(term, w.largest), fg_lt(w.first, 0)));
    chain = fg_chain_rare_step(chain, w.largest, reaches, fg_where(is_open, term, w.largest));
    chain = fg_chain_rare_step(chain, w.first, reaches, fg_where(is_new, index, w.first));
    chain = fg_chain_rare_step(chain, w.last, reaches, fg_where(is_open, index, w.last));
    return (winners){fg_stop_gradient(fg_final_state(chain, w.largest)),
                     fg_final_state(chain, w.first), fg_final_state(chain, w.last)};
}

typedef struct move {
    fg_ref index;
    fg_expr to;
} move;

static fg_expr move_node(const fg_visit *visit)
{
    const move *m = visit->context;
    const fg_level step = fg_innermost_step(visit->from->nodes[m->index].level);
    if (visit->ref == m->index)
        return m->to;
    return visit->node->level & step && visit->ref > m->index
               ? fg_rebuild_same(visit)
               : fg_graph_expr(visit->into, visit->ref);
}

/* Copies a term of the loop that has just ended, with another index. */
static fg_expr at_index(fg_graph *trace, fg_ref term, move m)
{
    const fg_status status = fg_rebuild(trace, &term, (fg_rooted){trace, &term, 1}, move_node, &m);
    if (status != FG_OK)
        fg_graph_fail(trace, status);
    return fg_graph_expr(trace, term);
}

/* A maximum moves as the mean of its winners does, and a second loop goes from the first of those
 * to the last. That finds the maximum anew, since its copy of the term may be fused in another way.
 */
static fg_expr close_maximum(fg_graph *trace, fg_expr term)
{
    const winners w = find_winners(trace, term);
    const fg_ref original = fg_graph_ref(trace, term, FG_REAL);
    const fg_ref index = trace->open_loops[--trace->n_open_loops].index;
    const fg_expr span = fg_where(fg_lt(w.first, 0), 0, fg_add(fg_sub(w.last, w.first), 1));
    const fg_open_loop *window = fg_open_counted_loop(trace, span);
    if (!window)
        return fg_const(NAN);

    /* An item with fewer winners than its neighbours must still read within range. */
    const fg_expr at = fg_add(w.first, fg_graph_expr(trace, window->index));
    const fg_expr copy = at_index(trace, original, (move){index, fg_max(fg_min(at, w.last), 0)});
    const fg_expr reaches = fg_not(fg_lt(copy, find_winners(trace, copy).largest));
    const fg_expr ties = fg_and(window->takes_step, fg_and(reaches, fg_ne(copy, -INFINITY)));
    const fg_expr chain = fg_chain_of_open_loop(trace);
    const fg_expr mean =
        fg_div(fg_sum_of_steps(chain, fg_where(ties, copy, 0)), fg_sum_of_steps(chain, ties));
    trace->n_open_loops--;
    return FG_APPLY(CUSTOM, w.largest, mean, fg_const(1));
}

static fg_expr sum_of(fg_graph *trace, fg_expr term)
{
    return fg_sum_of_steps(fg_chain_of_open_loop(trace), fg_where(fg_takes_step(trace), term, 0));
}

/* The shift cancels, so it needs no slope. */
static fg_expr logsumexp_of(fg_graph *trace, fg_expr term)
{
    const fg_expr largest = find_winners(trace, term).largest;
    const fg_expr shift = fg_where(fg_finite(largest), largest, 0);
    const fg_expr share = fg_where(fg_eq(term, -INFINITY), 0, fg_exp(fg_sub(term, shift)));
    return fg_add(fg_log(sum_of(trace, share)), shift);
}

static bool seeks_least(int reduction)
{
    return reduction == FG_MIN_OVER || reduction == FG_ARGMIN_OVER;
}

fg_expr fg_close_reduction(fg_graph *trace, fg_loop_reduction reduction, fg_expr term)
{
    if (!fg_is_plain(term) && fg_graph_of(1, &term) != trace)
        fg_graph_fail(trace, FG_ERR_TRACE);
    if (trace->status != FG_OK)
        return fg_const(NAN);
    fg_note_operand(term);
    term = fg_graph_expr(trace, fg_graph_ref(trace, term, FG_REAL));
    term = seeks_least(reduction) ? fg_neg(term) : term;
    if (reduction == FG_MAX_OVER || reduction == FG_MIN_OVER) {
        const fg_expr largest = close_maximum(trace, term);
        return seeks_least(reduction) ? fg_neg(largest) : largest;
    }
    const fg_expr result = reduction == FG_SUM_OVER         ? sum_of(trace, term)
                           : reduction == FG_LOGSUMEXP_OVER ? logsumexp_of(trace, term)
                                                            : find_winners(trace, term).first;
    trace->n_open_loops--;
    return result;
}

/* On plain numbers. The second partial result is what a sum has lost to rounding, or the sum of
 * exponentials below the maximum, or the maximum's position. */

void fg_reduce_plain_term(fg_loop_run *run, double term)
{
    double *own = run->partial;
    const bool is_first = run->step == 1;
    term = seeks_least(run->kind) ? -term : term;
    const bool wins = is_first || (!(term <= own[0]) && !isnan(own[0]));
    if (run->kind == FG_SUM_OVER) {
        const double sum = own[0] + term, moved = sum - own[0];
        own[1] += isfinite(sum) ? (own[0] - (sum - moved)) + (term - moved) : 0;
        own[0] = sum;
        return;
    }
    if (run->kind != FG_LOGSUMEXP_OVER)
        own[1] = wins ? (double)run->step - 1 : own[1];
    else if (wins)
        own[1] = is_first ? 1 : 1 + own[1] * exp(own[0] - term);
    else if (isfinite(own[0]))
        own[1] += exp(term - own[0]);
    own[0] = wins ? term : own[0];
}

double fg_plain_reduction(const fg_loop_run *run)
{
    const double *own = run->partial, largest = run->count ? own[0] : -INFINITY;
    switch (run->kind) {
    case FG_SUM_OVER:
        return own[0] + own[1];
    case FG_LOGSUMEXP_OVER:
        return largest + log(own[1]);
    case FG_ARGMIN_OVER:
    case FG_ARGMAX_OVER:
        return run->count ? own[1] : -1;
    default:
        return seeks_least(run->kind) ? -largest : largest;
    }
}
