/* Loop fission: cutting a loop over items into phases, each of which runs as a loop of its own.
 *
 * A processor overlaps the iterations of a loop only as far as its window reaches, so it stalls on
 * one long chain of dependent instructions. Transcendental functions, divisions and roots make such
 * chains. A chain that grows too long is cut before one of them, and independent ones stay
 * together. */
#include "jit/schedule/schedule.h"

enum {
    /* These are rough latencies. */
    PLAIN_CYCLES = 3,
    DIVISION_CYCLES = 13,
    FUNCTION_CYCLES = 50,
    /* Less work than this after the last slow ops does not pay for storing their results. */
    MIN_TAIL = 8,
};

/* When a value can be ready. */
typedef struct moment {
    int phase, cycles;
    bool follows_slow_op; /* It waits for a slow op of its own phase. */
} moment;

/* The longest chain, in cycles, that a slow op may end. From 60 to 80 does equally well on Zen 3,
 * and 90 is best in the larger window of Zen 5, except in a pre-written kernel's short loops. */
static int longest_chain(const fg_program *nest)
{
    return nest->target.vector_bytes == 64 && !nest->spliced_into ? 90 : 75;
}

static int cycles_of(const fg_instruction *it)
{
    if (it->op == FG_OP_DIV || it->op == FG_OP_SQRT)
        return DIVISION_CYCLES;
    return fg_is_heavy(it) ? FUNCTION_CYCLES : it->operands[0] ? PLAIN_CYCLES : 0;
}

static bool is_slow(const fg_instruction *it)
{
    return cycles_of(it) > PLAIN_CYCLES;
}

static moment earliest(const fg_instruction *it, const moment *moments, int max_chain)
{
    moment at = {0};
    for (int k = 0; k < FG_MAX_OPERANDS; k++) {
        const moment operand = moments[it->operands[k]];
        if (operand.phase > at.phase) {
            at = operand;
        } else if (operand.phase == at.phase) {
            at.cycles = operand.cycles > at.cycles ? operand.cycles : at.cycles;
            at.follows_slow_op |= operand.follows_slow_op;
        }
    }
    /* One phase is left for the tail. */
    if (is_slow(it) && at.cycles + cycles_of(it) > max_chain && at.phase + 2 < FG_MAX_PHASES)
        at = (moment){at.phase + 1};
    return (moment){at.phase, at.cycles + cycles_of(it), at.follows_slow_op || is_slow(it)};
}

static int count_phases(const fg_program *nest, fg_ref loop, const moment *moments)
{
    int last = 0, tail = (int)nest->traits.n_totals;
    bool has_functions = false;
    FG_EACH_INSIDE (ref, nest, loop) {
        last = moments[ref].phase > last ? moments[ref].phase : last;
        has_functions |= fg_is_heavy(&nest->code[ref]);
    }
    FG_EACH_INSIDE (ref, nest, loop)
        tail += moments[ref].phase == last && moments[ref].follows_slow_op &&
                !is_slow(&nest->code[ref]);
    return last + 1 + (has_functions && tail >= MIN_TAIL);
}

/* Slow ops run as early as they can. Everything else waits until it is needed, so that few values
 * cross from phase to phase. */
int fg_assign_phases(uint32_t *phases, const fg_program *nest, fg_ref loop)
{
    const fg_instruction *code = nest->code;
    moment *moments = fg_allocate(nest->count, sizeof *moments);
    if (!moments)
        return 0;
    FG_EACH_INSIDE (ref, nest, loop) {
        if (code[ref].type != FG_TYPE_NONE)
            moments[ref] = earliest(&code[ref], moments, longest_chain(nest));
    }
    const int count = count_phases(nest, loop, moments);
    FG_EACH_INSIDE (ref, nest, loop)
        phases[ref] = (uint32_t)(is_slow(&code[ref]) ? moments[ref].phase : count - 1);
    fg_free(moments);

    for (fg_ref ref = code[loop].end; --ref > loop;) {
        for (const fg_ref *x = code[ref].operands; x < code[ref].operands + FG_MAX_OPERANDS; x++) {
            if (*x > loop && phases[ref] < phases[*x])
                phases[*x] = phases[ref];
        }
    }
    return count;
}
