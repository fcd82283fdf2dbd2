/* From a graph to a nest of loops. Each node goes in the outermost region that binds its indices.
 *
 * A reduction is known only after an inner loop has ended. So a region runs in *rounds*, with an
 * inner loop between each round and the next. The whole program has two rounds, around the loop
 * over the items or rows, and a row has one more round than it has sweeps. An inner loop computes
 * anew whatever it needs of its own indices, and passes on only its reductions. A costly value that
 * several sweeps compute is numbered as a repeat, so that a back end may save it.
 *
 * Within a round, nodes keep the order in which they were built, so that each adjoint is used soon
 * after it is made. Outputs are stored last, when every input has been read, which makes a call in
 * place safe. */
#include "jit/schedule/place.h"

#include <fusegrad/structure.h>

static bool is_wanted(const fg_placer *p, fg_ref ref, int depth)
{
    return p->places[ref].wanted >> depth & 1;
}

/* Such a node goes wherever its loop does. */
static bool is_in_step(const fg_placer *p, fg_ref ref)
{
    return p->graph->nodes[ref].level & FG_BY_STEPS;
}

static bool is_reduction(const fg_node *node)
{
    return fg_reduced_indices(node->op);
}

/* Whether this is a reduction that a region at this depth reads at the start of this round. */
static bool is_reduced_for(const fg_placer *p, fg_ref ref, int depth, int round)
{
    const fg_placement *place = &p->places[ref];
    return is_wanted(p, ref, 0) && is_reduction(&p->graph->nodes[ref]) && place->depth == depth &&
           place->rounds[depth] == round;
}

/* Counting the rounds */

/* Hands a region's wants down to the operands of the nodes that it or its loops compute. */
static void want_operands(const fg_placer *p, int depth)
{
    for (fg_ref ref = p->graph->count; ref-- > 0;) {
        const fg_node *node = &p->graph->nodes[ref];
        if (!is_wanted(p, ref, depth) || (p->places[ref].depth < depth && !is_in_step(p, ref)) ||
            (node->op == FG_OP_TAKE_ROW && depth == p->loops.depth))
            continue;
        for (int k = 0; k < fg_ops[node->op].arity; k++)
            p->places[node->operands[k]].wanted |= 1 << depth;
    }
}

static void find_rounds(fg_placer *p, fg_ref ref)
{
    const fg_node *node = &p->graph->nodes[ref];
    fg_placement *place = &p->places[ref];
    for (int depth = 0; depth <= place->depth && depth < p->loops.depth; depth++) {
        int round = 0;
        for (int k = 0; k < fg_ops[node->op].arity; k++)
            round = (int)fg_greatest(round, p->places[node->operands[k]].rounds[depth]);
        round += is_reduction(node) && place->depth == depth;
        place->rounds[depth] = (uint16_t)fg_least(round, UINT16_MAX);
        p->n_loops[depth] = (int)fg_greatest(p->n_loops[depth], round);
    }
}

/* The parts of a fault are checked together, as deep as the deepest of them. */
static void find_outputs(const fg_placer *p, const fg_ref *roots)
{
    fg_level of_fault = FG_LEVEL_ROW;
    FG_EACH_SLOT (slot, p->program) {
        const fg_parameter parameter = fg_parameter_in(p->program, slot);
        if (!fg_is_written(parameter))
            continue;
        p->outputs[slot].root = *roots++;
        p->places[p->outputs[slot].root].wanted = 1;
        if (parameter.role == FG_ROLE_FAULT)
            of_fault |= p->graph->nodes[p->outputs[slot].root].level;
    }
    FG_EACH_SLOT (slot, p->program) {
        const fg_parameter parameter = fg_parameter_in(p->program, slot);
        const fg_level level = parameter.role == FG_ROLE_FAULT ? of_fault
                               : fg_is_dense_gradient(parameter)
                                   ? p->graph->nodes[p->outputs[slot].root].level
                                   : fg_scope_level(parameter.scope);
        p->outputs[slot].depth = fg_is_written(parameter) ? fg_depth_of(&p->loops, level) : -1;
    }
}

static fg_status count_loops(fg_placer *p, const fg_ref *roots)
{
    FG_EACH_NODE (ref, p)
        p->places[ref].depth = (uint8_t)fg_depth_of(&p->loops, p->graph->nodes[ref].level);
    find_outputs(p, roots);
    want_operands(p, 0);

    p->n_loops[0] = 1;
    FG_EACH_NODE (ref, p) {
        if (is_wanted(p, ref, 0))
            find_rounds(p, ref);
    }
    FG_EACH_SLOT (slot, p->program) {
        const fg_placement *root = &p->places[p->outputs[slot].root];
        for (int depth = 1; depth < p->outputs[slot].depth; depth++)
            p->n_loops[depth] = (int)fg_greatest(p->n_loops[depth], root->rounds[depth] + 1);
    }
    p->program->footprint.n_sweeps = (uint32_t)p->n_loops[1];
    return fg_check_count("sweeps, for row reductions that wait for each other,", p->n_loops[1],
                          FG_MAX_SWEEPS);
}

/* Declarations */

static fg_ref declare_accumulator(const fg_placer *p, fg_scope scope, fg_combine combine,
                                  uint32_t *count)
{
    const fg_level over = scope == FG_SCOPE_ROW ? FG_BY_ITEM : FG_LOOP_INDICES;
    return fg_append(p->program, (fg_instruction){FG_IR_ACCUMULATOR, FG_REAL, .reduces_over = over,
                                                  .combine = combine, .scope = scope,
                                                  .accumulator.number = (*count)++, .name = "sum"});
}

static fg_ref maximum_beside(const fg_placer *p, const fg_node *exp_sum)
{
    FG_EACH_NODE (ref, p) {
        const fg_node *node = &p->graph->nodes[ref];
        if (node->op == FG_OP_ROW_MAX && node->operands[0] == exp_sum->operands[0])
            return p->places[ref].accumulator;
    }
    return 0;
}

/* A loop's sums are numbered before its maxima, but declared after them, as they may name one. */
static void declare_reductions(const fg_placer *p, int depth, int round)
{
    fg_program *program = p->program;
    uint32_t *count = depth ? &program->footprint.n_row_reductions : &program->traits.n_totals;
    const uint32_t first = *count;
    uint32_t next_sum = first;
    uint8_t n_exp_sums = 0;
    FG_EACH_NODE (ref, p)
        *count += is_reduced_for(p, ref, depth, round) && p->graph->nodes[ref].op != FG_OP_ROW_MAX;

    for (int are_maxima = 1; are_maxima >= 0; are_maxima--) {
        FG_EACH_NODE (ref, p) {
            const fg_node *node = &p->graph->nodes[ref];
            if (!is_reduced_for(p, ref, depth, round) || (node->op == FG_OP_ROW_MAX) != are_maxima)
                continue;
            const fg_ref own = p->places[ref].accumulator =
                declare_accumulator(p, depth ? FG_SCOPE_ROW : FG_SCOPE_SHARED,
                                    are_maxima ? FG_COMBINE_MAX
                                    : depth    ? FG_COMBINE_SUM
                                               : program->signature->combine,
                                    are_maxima ? count : &next_sum);
            program->code[own].accumulator.position = program->code[own].accumulator.number - first;
            if (node->op == FG_OP_ROW_EXP_SUM) {
                program->code[own].operands[0] = maximum_beside(p, node);
                program->code[own].exp_sum = n_exp_sums++;
            }
        }
    }
}

static void declare_accumulators(const fg_placer *p)
{
    fg_program *program = p->program;
    for (int depth = 0; depth < p->loops.depth; depth++) {
        for (int round = 1; round <= p->n_loops[depth]; round++)
            declare_reductions(p, depth, round);
    }
    FG_EACH_SLOT (slot, program) {
        if (fg_parameter_in(program, slot).scope != FG_SCOPE_AXES)
            continue;
        p->outputs[slot].accumulator = declare_accumulator(
            p, FG_SCOPE_AXES, program->signature->combine, &program->traits.n_axis_sums);
        program->code[p->outputs[slot].accumulator].accumulator.slot = (uint32_t)slot;
    }
}

/* Values */

/* Whether an inner loop takes this node from a loop around it, and not from outside all loops. */
static bool needs_broadcast(const fg_placer *p, fg_ref ref, int depth)
{
    return p->places[ref].depth > 0 && p->places[ref].depth < depth && !is_in_step(p, ref);
}

fg_ref fg_value_at(const fg_placer *p, fg_ref ref, int depth)
{
    return needs_broadcast(p, ref, depth) ? p->places[ref].broadcast : p->places[ref].value;
}

static fg_ref add_value(const fg_placer *p, fg_instruction it)
{
    enum { HEAVY_COST = 20, GUESSED_STEPS = 256, MAX_COST = 1 << 24 };
    fg_program *program = p->program;
    uint32_t *cost = &program->footprint.cost;
    program->traits.n_values++;
    if (it.level & (FG_BY_ITEM | FG_BY_STEPS) && *cost < MAX_COST)
        *cost += (fg_is_heavy(&it) || it.op == FG_IR_TAKE ? HEAVY_COST : 1) *
                 (it.level & FG_BY_STEPS ? GUESSED_STEPS : 1);
    it.level &= it.level & FG_BY_STEPS ? 0 : ~FG_BY_STATE;
    return fg_append(program, it);
}

/* Numbers a costly value that an earlier sweep has computed, unless there are too many such. */
static uint8_t number_repeat(fg_program *program, fg_ref earlier)
{
    if (!program->code[earlier].repeat && program->footprint.n_repeats < FG_MAX_REPEATS)
        program->code[earlier].repeat = (uint8_t)++program->footprint.n_repeats;
    return program->code[earlier].repeat;
}

static fg_instruction instruction_for(const fg_placer *p, fg_ref ref, int depth)
{
    const fg_node *node = &p->graph->nodes[ref];
    const fg_ref *x = node->operands;
    fg_instruction it = {node->op, node->kind, .level = node->level};
    switch (node->op) {
    case FG_OP_CONSTANT:
        it.number = node->number;
        return it;
    case FG_OP_INPUT:
        p->program->footprint.reads_first_input |= node->slot == 0;
        return (fg_instruction){FG_IR_LOAD, it.type, .level = it.level, .slot = node->slot};
    case FG_OP_TAKE_ROW: /* Its offset is read where it lies, since it only moves an address. */
        return (fg_instruction){FG_IR_LOAD, it.type, .level = it.level,
                                .operands = {p->places[x[0]].value}, .slot = node->slot};
    case FG_OP_TAKE:
        return (fg_instruction){FG_IR_TAKE, it.type, .level = it.level,
                                .operands = {p->tables[node->slot], fg_value_at(p, x[0], depth)}};
    case FG_OP_ADD_AT: /* An effect's own value is of no use, and so may be any. */
        fg_append(p->program, (fg_instruction){FG_IR_ADD_AT, FG_TYPE_NONE, .slot = node->slot,
                                               .operands = {fg_value_at(p, x[0], depth),
                                                            fg_value_at(p, x[1], depth)}});
        return (fg_instruction){FG_OP_CONSTANT, FG_REAL};
    case FG_OP_BOTH:
        return (fg_instruction){FG_OP_CONSTANT, FG_REAL};
    case FG_OP_SCALED_TOTAL:
        return (fg_instruction){FG_IR_REDUCED, FG_REAL, .level = it.level, .flags = FG_SCALED,
                                .operands = {p->places[x[0]].accumulator}};
    default:
        break;
    }
    if (is_reduction(node))
        return (fg_instruction){FG_IR_REDUCED, FG_REAL, .level = it.level,
                                .operands = {p->places[ref].accumulator}};
    for (int k = 0; k < fg_ops[node->op].arity; k++)
        it.operands[k] = fg_value_at(p, x[k], depth);
    if (fg_is_heavy(&it) && it.type == FG_REAL && p->places[ref].value && !is_in_step(p, ref))
        it.repeat = number_repeat(p->program, p->places[ref].value);
    return it;
}

void fg_place_node(const fg_placer *p, fg_ref ref, int depth)
{
    p->places[ref].value = add_value(p, instruction_for(p, ref, depth));
}

/* A round begins with the reductions of the loop before it. */
static void place_round(const fg_placer *p, int depth, int round)
{
    FG_EACH_NODE (ref, p) {
        if (round > 0 && is_reduced_for(p, ref, depth, round))
            fg_place_node(p, ref, depth);
    }
    const bool has_loops = p->program->footprint.has_loops;
    bool *pending = has_loops ? fg_allocate(p->graph->count, sizeof *pending) : NULL;
    p->program->failed |= has_loops && !pending;
    FG_EACH_NODE (ref, p) {
        fg_placement *place = &p->places[ref];
        if (!is_wanted(p, ref, depth) || is_in_step(p, ref) ||
            (place->depth == depth && is_reduction(&p->graph->nodes[ref])))
            continue;
        const bool is_due =
            place->depth == depth && (depth == p->loops.depth || place->rounds[depth] == round);
        if (is_due && pending)
            pending[ref] = true;
        else if (is_due)
            fg_place_node(p, ref, depth);
        else if (round == 0 && needs_broadcast(p, ref, depth))
            place->broadcast =
                add_value(p, (fg_instruction){FG_OP_BROADCAST, p->graph->nodes[ref].kind,
                                              .level = FG_LEVEL_ITEM, .operands = {place->value}});
    }
    if (pending)
        fg_place_with_loops(p, pending, depth);
    fg_free(pending);
}

/* Regions */

static void place_output(const fg_placer *p, int slot, int depth)
{
    const fg_parameter parameter = fg_parameter_in(p->program, slot);
    const fg_placed_output *own = &p->outputs[slot];
    fg_instruction it = {FG_IR_STORE, FG_TYPE_NONE, .operands = {fg_value_at(p, own->root, depth)},
                         .slot = (uint32_t)slot};
    if (own->accumulator) {
        FG_APPEND_OP(p->program, ACCUMULATE, FG_TYPE_NONE, own->accumulator, it.operands[0]);
    } else if (fg_is_fault_record(parameter)) {
        it.op = FG_IR_CHECK;
        for (int part = 1; part < FG_FAULT_PARTS; part++)
            it.operands[part] = fg_value_at(p, own[part].root, depth);
        fg_append(p->program, it);
    } else if (parameter.role != FG_ROLE_FAULT && !fg_is_dense_gradient(parameter)) {
        fg_append(p->program, it);
    }
}

/* The loop at hand is at `depth`, and the region around it reads its reductions in `round`. */
typedef struct loop {
    int depth, round;
    bool is_last; /* It is the last at its depth, and so stores the outputs. */
} loop;

static void want_for(const fg_placer *p, loop l)
{
    FG_EACH_NODE (ref, p)
        p->places[ref].wanted &= ~(1 << l.depth);
    FG_EACH_NODE (ref, p) {
        const fg_node *node = &p->graph->nodes[ref];
        for (int k = 0; is_reduced_for(p, ref, l.depth - 1, l.round) && k < fg_ops[node->op].arity;
             k++)
            p->places[node->operands[k]].wanted |= 1 << l.depth;
    }
    FG_EACH_SLOT (slot, p->program) {
        if (l.is_last && p->outputs[slot].depth >= l.depth)
            p->places[p->outputs[slot].root].wanted |= 1 << l.depth;
    }
    want_operands(p, l.depth);
}

static void place_terms(const fg_placer *p, loop l)
{
    FG_EACH_NODE (ref, p) {
        const fg_node *node = &p->graph->nodes[ref];
        if (is_reduced_for(p, ref, l.depth - 1, l.round))
            FG_APPEND_OP(p->program, ACCUMULATE, FG_TYPE_NONE, p->places[ref].accumulator,
                         fg_value_at(p, node->operands[0], l.depth),
                         node->op == FG_OP_DOT ? fg_value_at(p, node->operands[1], l.depth) : 0);
    }
}

static fg_status place_region(const fg_placer *p, loop l)
{
    fg_program *program = p->program;
    const int n_loops = p->n_loops[l.depth];
    place_round(p, l.depth, 0);
    for (int round = 1; round <= n_loops; round++) {
        const loop inner = {l.depth + 1, round, l.is_last && round == n_loops};
        want_for(p, inner);
        fg_open_region(program, (fg_instruction){FG_IR_LOOP, FG_TYPE_NONE,
                                                 .binds = p->loops.indices[l.depth]});
        FG_TRY(place_region(p, inner));
        fg_close_region(program);
        place_round(p, l.depth, round);
    }
    if (l.depth > 0)
        place_terms(p, l);
    FG_EACH_SLOT (slot, program) {
        if (l.is_last && p->outputs[slot].depth == l.depth)
            place_output(p, slot, l.depth);
    }
    if (program->traits.n_values > FG_MAX_DERIVED_NODES)
        return FG_FAIL(FG_ERR_LIMIT, "the sweeps grew past the limit of %d nodes",
                       FG_MAX_DERIVED_NODES);
    return FG_OK;
}

static void finish_footprint(fg_program *program)
{
    enum { MEMORY_COST = 6 };
    fg_footprint *footprint = &program->footprint;
    footprint->n_totals = (uint32_t)fg_sums_for(program->signature, (int)program->traits.n_totals);
    footprint->cost += 1 + program->traits.n_totals + footprint->n_row_reductions;
    FG_EACH_SLOT (slot, program)
        footprint->cost += fg_parameter_in(program, slot).scope >= FG_SCOPE_ITEM ? MEMORY_COST : 0;
}

static void survey_loops(fg_placer *p)
{
    FG_EACH_NODE (ref, p) {
        const fg_node *node = &p->graph->nodes[ref];
        if (!is_wanted(p, ref, 0))
            continue;
        p->program->footprint.has_loops |= node->op == FG_OP_LOOP;
        p->program->traits.is_sequential |= node->op == FG_OP_LOOP || node->op == FG_OP_ADD_AT;
        if (node->op == FG_OP_STEP)
            p->places[node->operands[1]].step = ref;
        if (node->op == FG_OP_STATE && node->is_backward) {
            p->n_taped_loops += !p->places[node->operands[0]].is_taped;
            p->places[node->operands[0]].is_taped = true;
        }
    }
}

static fg_status place(fg_placer *p, const fg_ref *roots)
{
    fg_program *program = p->program;
    FG_TRY(count_loops(p, roots));
    survey_loops(p);
    declare_accumulators(p);
    FG_EACH_SLOT (slot, program) {
        const fg_parameter parameter = fg_parameter_in(program, slot);
        if (fg_is_table(parameter))
            p->tables[slot] =
                fg_append(program, (fg_instruction){FG_IR_TABLE,
                                                    FG_POINTER + FG_TYPE_SCALAR + parameter.dtype,
                                                    .level = FG_LEVEL_SHARED,
                                                    .slot = (uint32_t)slot, .name = "table"});
    }
    FG_TRY(place_region(p, (loop){.is_last = true}));
    finish_footprint(program);
    return FG_OK;
}

fg_status fg_place(fg_program *program, fg_rooted from)
{
    const size_t n_parameters = program->signature->n_parameters;
    fg_placer p = {program, from.graph, fg_loops_of(program->signature)};
    p.places = fg_allocate(from.graph->count, sizeof *p.places);
    p.outputs = fg_allocate(n_parameters, sizeof *p.outputs);
    p.tables = fg_allocate(n_parameters, sizeof *p.tables);
    const fg_status status =
        p.places && p.outputs && p.tables ? place(&p, from.roots) : FG_ERR_NOMEM;
    fg_free(p.places);
    fg_free(p.outputs);
    fg_free(p.tables);
    return status;
}
