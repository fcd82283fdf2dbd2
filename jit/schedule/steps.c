/* Placing users' loops.
 *
 * A *run* goes through a loop's steps once, and gives all the results that are due in one round of
 * the region around it. It computes only what those need. A backward run reads the forward states
 * from a tape, which an earlier run of the same region fills if it has those states anyway.
 *
 * A tape holds any number of steps in a fixed room. Write a step's index in base R. Its states go
 * in the slot of its lowest digit that is not 0, so the tape has R slots for each place. Once the
 * backward run has used up the last R steps, it *replays* the loop from the nearest state that the
 * tape still has. Up to R steps need no replay, and each further factor of R needs one. */
#include "jit/ir/binding.h"
#include "jit/ir/loops.h"
#include "jit/schedule/place.h"

enum {
    /* A program's tapes share so many values for an item, or on the CPU for a vector of them. */
    HOST_TAPE_VALUES = 1 << 17,
    SMALL_TAPE_VALUES = 1 << 11,
    MAX_RADIX_BITS = 12,
    STEP_BITS = 40,
    /* After so many steps a loop carries its sums, and looks whether it is to stop. */
    BLOCK_STEPS = 64,
};

_Static_assert(FG_MAX_LOOP_STEPS >> STEP_BITS == 1, "a tape has places for all digits of an index");

/* What a run does with a node. */
typedef struct use {
    bool is_result, is_needed;
    bool is_taped;   /* A backward run needs it, to replay the steps. */
    fg_ref variable; /* A state or a result has one, */
    fg_ref earlier;  /* and a sum a second, for its earlier blocks. */
    fg_ref tape;
} use;

typedef struct run {
    const fg_placer *p;
    int depth;
    fg_ref loop, index; /* These are nodes. */
    fg_level step;
    uint32_t round;
    bool is_backward;
    use *uses;

    struct run *taped_for;   /* A forward run fills this one's tape. */
    bool has_tape;           /* Some forward run does so for this one. */
    fg_ref steps;            /* This variable counts them. */
    int64_t radix, n_places; /* These are the tape's. */
} run;

#define OP(r, id, type, ...) FG_APPEND_OP((r)->p->program, id, type, __VA_ARGS__)
#define EFFECT(r, id, ...) OP(r, id, FG_TYPE_NONE, __VA_ARGS__)
#define INDEX_OP(r, id, ...) OP(r, id, FG_TYPE_INDEX, __VA_ARGS__)
#define GRAPH_OP(r, id, type, ...)                                                                 \
    fg_append((r)->p->program, (fg_instruction){FG_OP_##id, type, .operands = {__VA_ARGS__}})
#define EACH_OWN_NODE(ref, r) for (fg_ref ref = (r)->index; ref < (r)->p->graph->count; ref++)
#define EACH_STATE(ref, r)                                                                         \
    EACH_OWN_NODE (ref, r)                                                                         \
        if (is_state(r, ref))
#define EACH_RESULT(ref, r)                                                                        \
    EACH_OWN_NODE (ref, r)                                                                         \
        if ((r)->uses[ref].is_result)

static const fg_node *node_at(const run *r, fg_ref ref)
{
    return &r->p->graph->nodes[ref];
}

static bool is_state(const run *r, fg_ref ref)
{
    return node_at(r, ref)->op == FG_OP_STATE && node_at(r, ref)->operands[0] == r->index;
}

static fg_ref next_of(const run *r, fg_ref state)
{
    return node_at(r, r->p->places[state].step)->operands[2];
}

/* What a run needs */

/* Marks all that the marked nodes need in one step. It stops at the states. */
static void mark_operands(const run *r, bool *marks)
{
    for (fg_ref ref = r->p->graph->count; ref-- > r->index;) {
        const fg_node *node = node_at(r, ref);
        if (!marks[ref] || !(node->level & r->step) || is_state(r, ref))
            continue;
        for (int k = 0; k < fg_ops[node->op].arity; k++)
            marks[node->operands[k]] = true;
    }
}

/* Does the same over all steps, for the states that go in this direction. */
static void mark_across_steps(const run *r, bool *marks, bool is_backward)
{
    for (bool found = true; found;) {
        found = false;
        mark_operands(r, marks);
        EACH_STATE (ref, r) {
            if (marks[ref] && node_at(r, ref)->is_backward == is_backward &&
                !marks[next_of(r, ref)])
                found = marks[next_of(r, ref)] = true;
        }
    }
}

static bool *new_marks(const fg_placer *p)
{
    bool *marks = fg_allocate(p->graph->count, sizeof *marks);
    p->program->failed |= !marks;
    return marks;
}

static void find_needs(const run *r)
{
    bool *marks = new_marks(r->p);
    if (!marks)
        return;
    EACH_RESULT (ref, r)
        marks[node_at(r, ref)->operands[1]] = true;
    EACH_STATE (ref, r)
        marks[ref] |= r->uses[ref].is_needed;
    marks[node_at(r, r->loop)->operands[2]] |= !r->is_backward;
    mark_across_steps(r, marks, r->is_backward);
    EACH_OWN_NODE (ref, r) {
        r->uses[ref].is_needed = marks[ref];
        marks[ref] &= is_state(r, ref) && !node_at(r, ref)->is_backward;
    }
    mark_across_steps(r, marks, false);
    EACH_STATE (ref, r)
        r->uses[ref].is_taped = r->is_backward && marks[ref];
    fg_free(marks);
}

/* Building blocks */

static fg_ref literal(const run *r, int64_t integer)
{
    return fg_append(r->p->program,
                     (fg_instruction){FG_IR_INTEGER, FG_TYPE_INDEX, .integer = integer});
}

static fg_ref constant(const run *r, fg_type type, double number)
{
    return fg_append(r->p->program, (fg_instruction){FG_OP_CONSTANT, type, .number = number});
}

static fg_type type_of(const run *r, fg_ref value)
{
    return r->p->program->code[value].type;
}

static fg_ref variable(const run *r, const char *name, fg_ref start)
{
    return fg_append(r->p->program, (fg_instruction){FG_IR_VARIABLE, type_of(r, start),
                                                     .operands = {start}, .name = name});
}

static fg_ref copy_of(const run *r, fg_ref place)
{
    return OP(r, COPY, type_of(r, place), place);
}

static fg_ref value_of(const run *r, fg_ref ref)
{
    return fg_value_at(r->p, ref, r->depth);
}

static void open_region(const run *r, uint16_t op, fg_ref condition)
{
    fg_open_region(r->p->program, (fg_instruction){op, FG_TYPE_NONE, .operands = {condition},
                                                   .flags = op == FG_IR_IF ? FG_UNLIKELY : 0});
}

static void close_region(const run *r)
{
    fg_close_region(r->p->program);
}

static fg_ref remainder_of(const run *r, fg_ref index, int64_t divisor)
{
    return INDEX_OP(r, REMAINDER, index, literal(r, divisor));
}

static fg_ref is_positive(const run *r, fg_ref index)
{
    return INDEX_OP(r, LESS, literal(r, 0), index);
}

static fg_ref is_zero(const run *r, fg_ref index)
{
    return INDEX_OP(r, LESS, index, literal(r, 1));
}

static void count_on(const run *r, fg_ref counter, int64_t by)
{
    EFFECT(r, SET, counter, INDEX_OP(r, PLUS, counter, literal(r, by)));
}

static uint32_t slot_of(const run *r, fg_role role, int qualifier)
{
    return (uint32_t)fg_qualified_slot(r->p->program->signature, role, 0, qualifier);
}

/* One step */

/* Gives the condition under which a state changes, if that is rare, and else 0. */
static fg_ref rare_condition(const run *r, fg_ref state, bool *is_negated)
{
    const fg_node *next = node_at(r, next_of(r, state));
    *is_negated = next->operands[1] == state;
    const bool keeps = next->op == FG_OP_WHERE && (*is_negated || next->operands[2] == state);
    return node_at(r, r->p->places[state].step)->is_rare && keeps ? next->operands[0] : 0;
}

/* NOLINTBEGIN(misc-no-recursion): loops nest to a bounded depth */

/* Places what the marked nodes need of this loop's body, but for what is `placed`. */
static void place_marked(const run *r, bool *marks, const bool *placed)
{
    mark_operands(r, marks);
    FG_EACH_NODE (ref, r->p)
        marks[ref] &= fg_innermost_step(node_at(r, ref)->level) == r->step && ref != r->index &&
                      !is_state(r, ref) && !(placed && placed[ref]);
    fg_place_with_loops(r->p, marks, r->depth);
}

static void set_rare_states(const run *r, bool *moves, const bool *placed, fg_ref first)
{
    bool is_negated, is_too;
    const fg_ref condition = rare_condition(r, first, &is_negated);
    bool *marks = new_marks(r->p), *own = marks ? new_marks(r->p) : NULL;
    if (own) {
        EACH_STATE (ref, r) {
            own[ref] =
                moves[ref] && rare_condition(r, ref, &is_too) == condition && is_too == is_negated;
            moves[ref] &= !own[ref];
            if (own[ref])
                marks[next_of(r, ref)] = true;
        }
        const fg_ref mask = value_of(r, condition);
        open_region(r, FG_IR_IF,
                    INDEX_OP(r, ANY_ITEM, is_negated ? GRAPH_OP(r, NOT, FG_MASK, mask) : mask));
        place_marked(r, marks, placed);
        EACH_STATE (ref, r) {
            if (own[ref])
                EFFECT(r, SET, r->uses[ref].variable, value_of(r, next_of(r, ref)));
        }
        close_region(r);
    }
    fg_free(marks);
    fg_free(own);
}

static void add_term(const run *r, fg_ref result)
{
    const fg_node *node = node_at(r, result);
    const fg_ref sum = r->uses[result].variable, term = value_of(r, node->operands[1]);
    if (node->op == FG_OP_SUM_OVER)
        EFFECT(r, SET, sum, GRAPH_OP(r, ADD, FG_REAL, sum, term));
    else if (node->op == FG_OP_ANY_OVER)
        EFFECT(r, SET, sum, GRAPH_OP(r, OR, FG_MASK, sum, term));
}

/* The index and the states have their values. A replay moves only the states of the tape. */
static void take_step(const run *r, bool is_replay)
{
    bool *marks = new_marks(r->p), *moves = marks ? new_marks(r->p) : NULL, is_negated;
    if (!moves) {
        fg_free(marks);
        return;
    }
    EACH_STATE (ref, r) {
        const use *own = &r->uses[ref];
        moves[ref] = is_replay ? own->is_taped
                               : own->is_needed && node_at(r, ref)->is_backward == r->is_backward;
        const fg_ref condition = moves[ref] ? rare_condition(r, ref, &is_negated) : 0;
        if (moves[ref])
            marks[condition ? condition : next_of(r, ref)] = true;
    }
    EACH_RESULT (ref, r)
        marks[node_at(r, ref)->operands[1]] |= !is_replay;
    place_marked(r, marks, NULL);

    EACH_RESULT (ref, r) {
        if (!is_replay)
            add_term(r, ref);
    }
    EACH_STATE (ref, r) {
        if (moves[ref] && rare_condition(r, ref, &is_negated))
            set_rare_states(r, moves, marks, ref);
        else if (moves[ref])
            EFFECT(r, SET, r->uses[ref].variable, value_of(r, next_of(r, ref)));
    }
    fg_free(marks);
    fg_free(moves);
}

static void enter_step(const run *r, fg_ref step, bool is_replay)
{
    r->p->places[r->index].value = OP(r, SPLAT, FG_INT, step);
    EACH_STATE (ref, r) {
        if (r->uses[ref].variable && r->uses[ref].is_taped == is_replay)
            r->p->places[ref].value = copy_of(r, r->uses[ref].variable);
    }
}

/* Blocks of steps */

/* Moves a sum into the earlier ones, and leaves it with what that lost to rounding. */
static void carry(const run *r, fg_ref earlier, fg_ref sum)
{
    const fg_ref both = GRAPH_OP(r, ADD, FG_REAL, earlier, sum);
    const fg_ref moved = GRAPH_OP(r, SUB, FG_REAL, both, earlier);
    const fg_ref stayed = GRAPH_OP(r, SUB, FG_REAL, both, moved);
    const fg_ref lost_of_earlier = GRAPH_OP(r, SUB, FG_REAL, earlier, stayed);
    const fg_ref lost_of_sum = GRAPH_OP(r, SUB, FG_REAL, sum, moved);
    const fg_ref lost = GRAPH_OP(r, ADD, FG_REAL, lost_of_earlier, lost_of_sum);
    const fg_ref is_number = GRAPH_OP(r, EQ, FG_MASK, lost, lost);
    EFFECT(r, SET, sum, GRAPH_OP(r, WHERE, FG_REAL, is_number, lost, constant(r, FG_REAL, 0)));
    EFFECT(r, SET, earlier, both);
}

static fg_ref is_not_stopped(const run *r)
{
    const fg_instruction stopped = {FG_IR_STOPPED, FG_TYPE_INDEX,
                                    .slot = slot_of(r, FG_ROLE_FAULT, FG_FAULT_SOURCE)};
    return is_zero(r, fg_append(r->p->program, stopped));
}

/* Even loops shorter than a block take long in a nest, or for many items. So an outermost loop, and
 * one that may hold others, also looks whether it is to stop before it begins. A GPU and
 * exported code, which have the small tapes, are never interrupted. */
static bool looks_first(const run *r)
{
    if (r->p->program->target.has_small_tapes)
        return false;
    bool looks = r->step == FG_BY_FIRST_STEP;
    EACH_OWN_NODE (ref, r) {
        const fg_node *node = node_at(r, ref);
        looks |= node->op == FG_OP_LOOP && fg_innermost_step(node->level) > r->step;
    }
    return looks;
}

static void end_any_block(const run *r)
{
    const fg_ref after = INDEX_OP(r, PLUS, r->steps, literal(r, 1));
    open_region(r, FG_IR_IF, is_zero(r, remainder_of(r, after, BLOCK_STEPS)));
    EACH_RESULT (ref, r) {
        if (r->uses[ref].earlier)
            carry(r, r->uses[ref].earlier, r->uses[ref].variable);
    }
    EFFECT(r, STAY_IF, is_not_stopped(r));
    close_region(r);
}

/* Tapes */

static void declare_tape(run *r)
{
    const fg_target *target = &r->p->program->target;
    const int64_t room =
        (target->has_small_tapes ? SMALL_TAPE_VALUES : HOST_TAPE_VALUES) / r->p->n_taped_loops;
    int64_t n_states = 0;
    int bits = MAX_RADIX_BITS;
    EACH_STATE (ref, r)
        n_states += r->uses[ref].is_taped;
    while (bits > 1 && (n_states * fg_divide_up(STEP_BITS, bits) << bits) > room)
        bits--;
    r->radix = n_states ? INT64_C(1) << bits : 0;
    r->n_places = fg_divide_up(STEP_BITS, bits);
    EACH_STATE (ref, r) {
        /* One more slot keeps the states' tapes from competing for the same sets of the cache. */
        const fg_instruction tape = {FG_IR_TAPE, FG_POINTER + node_at(r, ref)->kind,
                                     .integer = r->radix * r->n_places + 1, .name = "tape"};
        if (r->uses[ref].is_taped)
            r->uses[ref].tape = fg_append(r->p->program, tape);
    }
}

/* The slot of a step, and the worth of the place of its lowest digit that is not 0. */
typedef struct slot {
    fg_ref index, worth;
} slot;

static slot find_slot(const run *r, fg_ref step)
{
    const slot own = {variable(r, "slot", remainder_of(r, step, r->radix)),
                      variable(r, "worth", literal(r, 1))};
    open_region(r, FG_IR_IF, is_zero(r, own.index));
    const fg_ref rest = variable(r, "rest", step);
    open_region(r, FG_IR_REPEAT, 0);
    EFFECT(r, STAY_IF, is_positive(r, rest));
    EFFECT(r, STAY_IF, is_zero(r, remainder_of(r, rest, r->radix)));
    EFFECT(r, SET, rest, INDEX_OP(r, QUOTIENT, rest, literal(r, r->radix)));
    EFFECT(r, SET, own.worth, INDEX_OP(r, TIMES, own.worth, literal(r, r->radix)));
    count_on(r, own.index, r->radix);
    close_region(r);
    EFFECT(r, SET, own.index, INDEX_OP(r, PLUS, own.index, remainder_of(r, rest, r->radix)));
    close_region(r);
    return own;
}

static fg_ref taped(const run *r, fg_ref state, slot at)
{
    return OP(r, ELEMENT, node_at(r, state)->kind, r->uses[state].tape, at.index);
}

static void record(const run *r, fg_ref step)
{
    if (!r->radix)
        return;
    const slot at = find_slot(r, step);
    EACH_STATE (ref, r) {
        if (r->uses[ref].is_taped)
            EFFECT(r, SET, taped(r, ref, at), r->p->places[ref].value);
    }
}

/* Fills the tape for the steps before `end`, whose own slot is `at`. */
static void replay(const run *r, fg_ref end, slot at)
{
    const fg_ref step = variable(r, "step", INDEX_OP(r, MINUS, end, at.worth));
    const slot start = find_slot(r, step);
    EACH_STATE (ref, r) {
        if (r->uses[ref].is_taped)
            r->uses[ref].variable = variable(r, "state", taped(r, ref, start));
    }
    open_region(r, FG_IR_REPEAT, 0);
    EFFECT(r, STAY_IF, INDEX_OP(r, LESS, step, end));
    enter_step(r, step, true);
    record(r, step);
    take_step(r, true);
    count_on(r, step, 1);
    close_region(r);
}

/* Runs */

static void begin_run(const run *r)
{
    EACH_STATE (ref, r) {
        if (r->uses[ref].is_needed && !r->uses[ref].is_taped)
            r->uses[ref].variable = variable(r, "state", value_of(r, node_at(r, ref)->operands[1]));
    }
    EACH_RESULT (ref, r) {
        const fg_node *node = node_at(r, ref);
        if (node->op != FG_OP_FINAL)
            r->uses[ref].variable = variable(r, "sum", constant(r, node->kind, 0));
        if (node->op == FG_OP_SUM_OVER)
            r->uses[ref].earlier = variable(r, "earlier", constant(r, FG_REAL, 0));
    }
}

static void end_run(const run *r)
{
    EACH_RESULT (ref, r) {
        const fg_node *node = node_at(r, ref);
        const use *own = &r->uses[node->op == FG_OP_FINAL ? node->operands[1] : ref];
        r->p->places[ref].value = own->earlier
                                      ? GRAPH_OP(r, ADD, FG_REAL, own->earlier, own->variable)
                                      : copy_of(r, own->variable);
    }
}

/* A while loop's count is one more than its limit, since its last step only tests the condition. */
static void check_limit(const run *r, fg_ref goes_on, fg_ref count)
{
    const bool is_of_row = r->depth > 0 && r->depth < r->p->loops.depth;
    const fg_ref steps = OP(r, SPLAT, FG_INT, r->steps);
    const fg_ref is_endless =
        GRAPH_OP(r, AND, FG_MASK, goes_on, GRAPH_OP(r, EQ, FG_MASK, steps, count));
    const fg_instruction index = {
        FG_IR_LOAD, FG_INT,
        .slot = slot_of(r, FG_ROLE_INDEX, is_of_row ? FG_INDEX_ROW : FG_INDEX_ITEM)};
    const fg_ref position = r->depth ? fg_append(r->p->program, index) : constant(r, FG_INT, 0);
    const fg_ref limit = GRAPH_OP(r, SUB, FG_INT, count, constant(r, FG_INT, 1));
    open_region(r, FG_IR_IF, INDEX_OP(r, ANY_ITEM, is_endless));
    const fg_ref source =
        GRAPH_OP(r, WHERE, FG_REAL, is_endless,
                 constant(r, FG_REAL, is_of_row ? -FG_FAULT_OF_STEPS : FG_FAULT_OF_STEPS),
                 constant(r, FG_REAL, 0));
    fg_append(r->p->program, (fg_instruction){FG_IR_GIVE_UP, FG_TYPE_NONE,
                                              .operands = {source, position, limit, limit},
                                              .slot = slot_of(r, FG_ROLE_FAULT, FG_FAULT_SOURCE)});
    close_region(r);
}

static void run_forward(run *r)
{
    const fg_ref *loop = node_at(r, r->loop)->operands;
    begin_run(r);
    r->steps = variable(r, "step", literal(r, 0));
    if (r->taped_for) {
        declare_tape(r->taped_for);
        r->taped_for->steps = r->steps;
    }
    const bool looks = looks_first(r);
    if (looks)
        open_region(r, FG_IR_IF, is_not_stopped(r));
    open_region(r, FG_IR_REPEAT, 0);
    enter_step(r, r->steps, false);
    fg_ref goes_on = GRAPH_OP(r, LT, FG_MASK, value_of(r, r->index), value_of(r, loop[1]));
    if (node_at(r, loop[2])->op != FG_OP_CONSTANT || node_at(r, loop[2])->number == 0)
        goes_on = GRAPH_OP(r, AND, FG_MASK, goes_on, value_of(r, loop[2]));
    EFFECT(r, STAY_IF, INDEX_OP(r, ANY_ITEM, goes_on));
    end_any_block(r);
    if (r->taped_for)
        record(r->taped_for, r->steps);
    take_step(r, false);
    count_on(r, r->steps, 1);
    close_region(r);
    if (looks)
        close_region(r);
    if (is_state(r, loop[2]))
        check_limit(r, r->uses[loop[2]].variable, value_of(r, loop[1]));
    end_run(r);
}

static void run_backward(const run *r)
{
    begin_run(r);
    open_region(r, FG_IR_REPEAT, 0);
    EFFECT(r, STAY_IF, is_positive(r, r->steps));
    count_on(r, r->steps, -1);
    end_any_block(r);
    enter_step(r, r->steps, false);
    const slot at = r->radix ? find_slot(r, r->steps) : (slot){0};
    EACH_STATE (ref, r) {
        if (r->uses[ref].is_taped)
            r->p->places[ref].value = copy_of(r, taped(r, ref, at));
    }
    take_step(r, false);
    if (r->radix) {
        open_region(r, FG_IR_IF, INDEX_OP(r, LESS, literal(r, 1), at.worth));
        replay(r, r->steps, at);
        close_region(r);
    }
    close_region(r);
    end_run(r);
}

/* A region's runs */

typedef FG_LIST(run) run_list;

static bool has_backward_steps(const fg_graph *graph, fg_ref chain)
{
    bool found = false;
    FG_EACH_STEP (step, graph, chain)
        found |= graph->nodes[graph->nodes[step].operands[1]].is_backward;
    return found;
}

/* Gives NULL if memory ran out. */
static run *add_run(run_list *runs, run own)
{
    own.uses = fg_allocate(own.p->graph->count, sizeof *own.uses);
    if (own.uses && FG_APPEND(*runs, own) == FG_OK)
        return &runs->at[runs->count - 1];
    fg_free(own.uses);
    own.p->program->failed = true;
    return NULL;
}

static void join_run(run_list *runs, const fg_placer *p, int depth, fg_ref result, uint32_t round)
{
    const fg_node *nodes = p->graph->nodes;
    const fg_ref chain = nodes[result].operands[0], loop = fg_loop_under(nodes, chain);
    const run wanted = {p,
                        depth,
                        loop,
                        nodes[loop].operands[0],
                        fg_innermost_step(nodes[loop].level),
                        round,
                        has_backward_steps(p->graph, chain)};
    run *own = NULL;
    for (int i = 0; i < runs->count; i++) {
        run *r = &runs->at[i];
        if (r->loop == loop && r->round == round && r->is_backward == wanted.is_backward)
            own = r;
    }
    if (own || (own = add_run(runs, wanted)))
        own->uses[result].is_result = true;
}

static bool can_fill_tape(const run *r, const run *backward)
{
    bool can = r->loop == backward->loop && !r->is_backward && !r->taped_for &&
               r->round <= backward->round;
    EACH_STATE (ref, r)
        can &= r->uses[ref].is_needed || !backward->uses[ref].is_taped;
    return can;
}

static bool find_filler(const run_list *runs, run *backward)
{
    for (int i = 0; i < runs->count; i++) {
        if (can_fill_tape(&runs->at[i], backward)) {
            runs->at[i].taped_for = backward;
            return true;
        }
    }
    return false;
}

/* Runs the loop forward only for the tape's sake. */
static void fill_own_tape(run *backward)
{
    run forward = *backward;
    forward.is_backward = false;
    forward.taped_for = backward;
    forward.uses = fg_allocate(backward->p->graph->count, sizeof *forward.uses);
    if (!forward.uses) {
        backward->p->program->failed = true;
        return;
    }
    EACH_STATE (ref, backward)
        forward.uses[ref].is_needed = backward->uses[ref].is_taped;
    find_needs(&forward);
    run_forward(&forward);
    fg_free(forward.uses);
}

static void place_runs(const run_list *runs, uint32_t round)
{
    for (int i = 0; i < runs->count; i++) {
        if (runs->at[i].round == round && !runs->at[i].is_backward)
            run_forward(&runs->at[i]);
    }
    for (int i = 0; i < runs->count; i++) {
        run *r = &runs->at[i];
        if (r->round != round || !r->is_backward)
            continue;
        if (!r->has_tape)
            fill_own_tape(r);
        run_backward(r);
    }
}

/* A node's round counts the loops that must have ended before it. */
static uint32_t find_rounds(uint32_t *rounds, const fg_placer *p, const bool *pending)
{
    uint32_t last = 0;
    FG_EACH_NODE (ref, p) {
        const fg_node *node = &p->graph->nodes[ref];
        for (int k = 0; k < fg_ops[node->op].arity; k++)
            rounds[ref] = (uint32_t)fg_greatest(rounds[ref], rounds[node->operands[k]]);
        rounds[ref] += pending[ref] && fg_ops[node->op].ends_loop;
        last = pending[ref] ? (uint32_t)fg_greatest(last, rounds[ref]) : last;
    }
    return last;
}

void fg_place_with_loops(const fg_placer *p, const bool *pending, int depth)
{
    run_list runs = {0};
    uint32_t *rounds = fg_allocate(p->graph->count, sizeof *rounds);
    p->program->failed |= !rounds;
    const uint32_t last = rounds ? find_rounds(rounds, p, pending) : 0;
    FG_EACH_NODE (ref, p) {
        if (rounds && pending[ref] && fg_ops[p->graph->nodes[ref].op].ends_loop)
            join_run(&runs, p, depth, ref, rounds[ref]);
    }
    for (int i = 0; i < runs.count; i++)
        find_needs(&runs.at[i]);
    for (int i = 0; i < runs.count; i++)
        runs.at[i].has_tape = runs.at[i].is_backward && find_filler(&runs, &runs.at[i]);

    for (uint32_t round = 0; rounds && round <= last && !p->program->failed; round++) {
        place_runs(&runs, round);
        FG_EACH_NODE (ref, p) {
            if (pending[ref] && rounds[ref] == round && !fg_ops[p->graph->nodes[ref].op].ends_loop)
                fg_place_node(p, ref, depth);
        }
    }
    for (int i = 0; i < runs.count; i++)
        fg_free(runs.at[i].uses);
    fg_free(runs.at);
    fg_free(rounds);
}

/* NOLINTEND(misc-no-recursion) */
