/* Loop versioning: sparing the last phases their tests for infinity, which guard most derivatives.
 *
 * The earlier phases add each value that is tested to one sum, the *witness*. While a block's
 * witness is finite, none of those values is infinite, and each choice that hangs on one is known.
 * So the last phases are built twice, with and without their guards. */
#include "jit/schedule/cpu/vectorize.h"

enum {
    MAX_DEPTH = 6, /* Conditions share their operands, so they are followed no further. */

    /* With more totals than this, the sums are spilled and their stores set the pace. A witness
     * then made a Hessian of 45 totals a third slower on Zen 5. */
    MAX_TOTALS = 16,

    /* A loop without totals is built twice only to spare at least this many choices. */
    MIN_SPARED_IN_MAP = 6,
};

/* Looks through the field that carries a value from an earlier phase. */
static fg_ref operand_of(const fg_vectorizer *v, fg_ref ref, int k)
{
    const fg_ref operand = v->from->code[ref].operands[k];
    return v->images[operand].definition ? v->images[operand].definition : operand;
}

static bool is_witnessed_in_time(const fg_vectorizer *v, fg_ref ref)
{
    return ref > v->at.function && ref < v->at.phases[v->at.first_unguarded_phase];
}

/* For a test of whether x or abs(x) equals an infinity, gives that x if the witness can have it. */
static fg_ref tested_by(const fg_vectorizer *v, fg_ref test)
{
    const fg_instruction *code = v->from->code, *limit = &code[operand_of(v, test, 1)];
    if (code[test].op != FG_OP_EQ || limit->op != FG_OP_CONSTANT || !isinf(limit->number))
        return 0;
    fg_ref x = operand_of(v, test, 0);
    if (code[x].op == FG_OP_ABS)
        x = operand_of(v, x, 0);
    return code[x].type == FG_REAL && is_witnessed_in_time(v, x) ? x : 0;
}

static bool is_known_false(const fg_vectorizer *v, fg_ref ref, int depth)
{
    const unsigned op = v->from->code[ref].op;
    if (depth == MAX_DEPTH || (op != FG_OP_AND && op != FG_OP_OR))
        return tested_by(v, ref);
    const bool first = is_known_false(v, operand_of(v, ref, 0), depth + 1);
    return first == (op == FG_OP_AND) ? first : is_known_false(v, operand_of(v, ref, 1), depth + 1);
}

static bool is_spared(const fg_vectorizer *v, fg_ref ref)
{
    const fg_instruction *it = &v->from->code[ref];
    return it->op == FG_OP_WHERE && it->type == FG_REAL && !is_witnessed_in_time(v, ref) &&
           is_known_false(v, operand_of(v, ref, 0), 0);
}

static int count_spared(const fg_vectorizer *v)
{
    int count = 0;
    FG_EACH_INSIDE (ref, v->from, v->at.function)
        count += is_spared(v, ref);
    return count;
}

/* Whether a phase is plain arithmetic, and so is cheap to compile twice. */
static bool is_light(const fg_vectorizer *v, int phase)
{
    FG_EACH_INSIDE (ref, v->from, v->at.phases[phase]) {
        if (fg_is_heavy(&v->from->code[ref]))
            return false;
    }
    return true;
}

bool fg_has_light_tail(const fg_vectorizer *v)
{
    return v->at.n_phases > 1 && v->from->traits.n_totals > 0 && !v->at.can_stream &&
           is_light(v, v->at.n_phases - 1);
}

/* A witness serves a light tail, or all the light phases at the end of a loop without totals. */
void fg_choose_unguarded_phases(fg_vectorizer *v)
{
    int *first = &v->at.first_unguarded_phase;
    bool pays = false;
    *first = v->at.n_phases - 1;
    if (fg_has_light_tail(v)) {
        pays = v->from->traits.n_totals <= MAX_TOTALS && count_spared(v) > 0;
    } else if (*first > 0 && v->from->traits.n_totals == 0 && is_light(v, *first)) {
        while (*first > 1 && is_light(v, *first - 1))
            --*first;
        pays = count_spared(v) >= MIN_SPARED_IN_MAP;
    }
    *first = pays ? *first : 0;
}

static bool is_tested(const fg_vectorizer *v, fg_ref x)
{
    FG_EACH_INSIDE (ref, v->from, v->at.function) {
        if (tested_by(v, ref) == x)
            return true;
    }
    return false;
}

void fg_add_to_witness(fg_vectorizer *v, fg_ref phase)
{
    FG_EACH_INSIDE (ref, v->from, phase) {
        if (is_tested(v, ref))
            EFFECT(v, SET, v->at.witness,
                   GRAPH_OP(v, ADD, FG_REAL, v->at.witness, fg_image_of(v, ref)));
    }
}

fg_ref fg_witness_is_not_finite(fg_vectorizer *v)
{
    const fg_ref zero = GRAPH_OP(v, SUB, FG_REAL, v->at.witness, v->at.witness);
    const fg_ref is_finite = GRAPH_OP(v, EQ, FG_MASK, zero, zero);
    return OP(v, ANY_LANE, FG_TYPE_INDEX, GRAPH_OP(v, NOT, FG_MASK, is_finite));
}

fg_ref fg_settled_value(fg_vectorizer *v, fg_ref ref)
{
    if (is_spared(v, ref))
        return let(v, NULL, fg_image_of(v, v->from->code[ref].operands[2]));
    return is_known_false(v, ref, 0) ? OP(v, NO_LANES, FG_MASK, 0) : 0;
}
