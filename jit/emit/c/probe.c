/* Sparing the last phases of a CPU loop their tests for infinity, which guard most derivatives.
 *
 * The phases before the writer's `first_probed_phase` add each value that is tested to a sum, the
 * probe. While a block's probe is finite, none is infinite, and each choice that hangs on one is
 * known. */
#include "jit/emit/c/c.h"

#include <math.h>

enum { MAX_DEPTH = 6 }; /* of the conditions that are followed, which share their operands */

static const fg_ref NONE = (fg_ref)-1;

static bool is_before_probe(const fg_writer *w, fg_ref ref)
{
    for (int phase = 0; phase < w->first_probed_phase; phase++) {
        if (fg_is_in_phase(w, ref, phase))
            return true;
    }
    return false;
}

/* For a test of whether x or abs(x) equals an infinity, gives that x, if it can be probed. */
static fg_ref probed_for(const fg_writer *w, fg_ref ref)
{
    const fg_node *nodes = w->program->nodes, *test = &nodes[ref];
    if (test->op != FG_OP_EQ || nodes[test->operands[1]].op != FG_OP_CONSTANT ||
        !isinf(nodes[test->operands[1]].number))
        return NONE;
    fg_ref x = test->operands[0];
    if (nodes[x].op == FG_OP_ABS)
        x = nodes[x].operands[0];
    const bool is_per_item = nodes[x].level == FG_LEVEL_ITEM && nodes[x].kind == FG_REAL;
    return is_per_item && is_before_probe(w, x) ? x : NONE;
}

static bool is_known_false(const fg_writer *w, fg_ref ref, int depth)
{
    const fg_node *node = &w->program->nodes[ref];
    if (depth == MAX_DEPTH || (node->op != FG_OP_AND && node->op != FG_OP_OR))
        return probed_for(w, ref) != NONE;
    const bool first = is_known_false(w, node->operands[0], depth + 1);
    return first == (node->op == FG_OP_AND) ? first
                                            : is_known_false(w, node->operands[1], depth + 1);
}

static bool is_spared(const fg_writer *w, fg_ref ref)
{
    const fg_node *node = &w->program->nodes[ref];
    return node->op == FG_OP_WHERE && node->kind == FG_REAL && !is_before_probe(w, ref) &&
           is_known_false(w, node->operands[0], 0);
}

static bool is_probed(const fg_writer *w, fg_ref x)
{
    FG_EACH_NODE (ref, w->program, FG_STAGE_BODY) {
        if (probed_for(w, ref) == x)
            return true;
    }
    return false;
}

int fg_count_spared(const fg_writer *w)
{
    int count = 0;
    FG_EACH_NODE (ref, w->program, FG_STAGE_BODY)
        count += is_spared(w, ref);
    return count;
}

void fg_write_probe_terms(fg_writer *w, int phase)
{
    FG_EACH_NODE (ref, w->program, FG_STAGE_BODY) {
        if (fg_is_in_phase(w, ref, phase) && is_probed(w, ref))
            fg_line(w, "probe += %v;", ref);
    }
}

void fg_write_op_after_probe(fg_writer *w, fg_ref ref)
{
    if (is_spared(w, ref))
        fg_line(w, "%V = %v;", ref, w->program->nodes[ref].operands[2]);
    else if (is_known_false(w, ref, 0))
        fg_line(w, "%V = (mask){0};", ref);
    else
        fg_write_op(w, ref);
}
