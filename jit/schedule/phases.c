/* Cutting the item stage into phases, each of which a CPU kernel runs as a loop of its own.
 *
 * A processor overlaps the steps of a loop only as far as its window reaches, so it stalls on one
 * long chain of dependent instructions. Transcendental functions, divisions and roots make such
 * chains. A chain that grows too long is cut before one of them, and independent ones stay
 * together.
 */
#include "jit/schedule/plan.h"
#include "src/base/base.h"

enum {
    /* Rough latencies, in cycles. */
    PLAIN_CYCLES = 3,
    DIVISION_CYCLES = 13,
    FUNCTION_CYCLES = 50,
    /* Less work than this after the last slow ops does not pay for storing their results. */
    MIN_TAIL = 8,
};

/* When a node's value can be ready. */
typedef struct moment {
    int phase, cycles;
    bool follows_slow_op; /* of its own phase */
} moment;

static int cycles_of(const fg_node *node)
{
    if (node->op == FG_OP_DIV || node->op == FG_OP_SQRT)
        return DIVISION_CYCLES;
    return fg_ops[node->op].heavy ? FUNCTION_CYCLES : fg_ops[node->op].arity ? PLAIN_CYCLES : 0;
}

static bool is_slow(const fg_node *node)
{
    return cycles_of(node) > PLAIN_CYCLES;
}

static moment earliest(const fg_node *node, const moment *moments, int max_chain)
{
    moment at = {0};
    for (int k = 0; k < fg_ops[node->op].arity; k++) {
        const moment operand = moments[node->operands[k]];
        if (operand.phase > at.phase) {
            at = operand;
        } else if (operand.phase == at.phase) {
            at.cycles = operand.cycles > at.cycles ? operand.cycles : at.cycles;
            at.follows_slow_op |= operand.follows_slow_op;
        }
    }
    /* One phase is left for the tail. */
    if (is_slow(node) && at.cycles + cycles_of(node) > max_chain && at.phase + 2 < FG_MAX_PHASES)
        at = (moment){at.phase + 1};
    return (moment){at.phase, at.cycles + cycles_of(node), at.follows_slow_op || is_slow(node)};
}

static int count_phases(const fg_program *program, const moment *moments)
{
    int last = 0, tail = program->n_totals;
    bool has_functions = false;
    FG_EACH_NODE (ref, program, FG_STAGE_BODY) {
        last = moments[ref].phase > last ? moments[ref].phase : last;
        has_functions |= fg_ops[program->nodes[ref].op].heavy;
    }
    FG_EACH_NODE (ref, program, FG_STAGE_BODY)
        tail += moments[ref].phase == last && moments[ref].follows_slow_op &&
                !is_slow(&program->nodes[ref]);
    return last + 1 + (has_functions && tail >= MIN_TAIL);
}

/* Slow ops run as early as they can. Everything else waits until it is needed, so that few values
 * cross from phase to phase. */
fg_status fg_assign_phases(const fg_program *program, int max_chain, uint32_t *phases, int *count)
{
    const fg_stage *body = &program->stages[FG_STAGE_BODY];
    moment *moments = fg_allocate(program->n_nodes, sizeof *moments);
    if (!moments)
        return FG_ERR_NOMEM;
    FG_EACH_NODE (ref, program, FG_STAGE_BODY)
        moments[ref] = earliest(&program->nodes[ref], moments, max_chain);
    *count = count_phases(program, moments);
    FG_EACH_NODE (ref, program, FG_STAGE_BODY)
        phases[ref] = (uint32_t)(is_slow(&program->nodes[ref]) ? moments[ref].phase : *count - 1);
    fg_free(moments);

    for (fg_ref ref = body->end; ref-- > body->begin;) {
        const fg_node *node = &program->nodes[ref];
        for (int k = 0; k < fg_ops[node->op].arity; k++) {
            if (node->operands[k] >= body->begin && phases[ref] < phases[node->operands[k]])
                phases[node->operands[k]] = phases[ref];
        }
    }
    return FG_OK;
}
