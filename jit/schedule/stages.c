/* Within a stage, nodes keep the order in which they were built: each adjoint is then used soon
 * after it is made. A sweep has nodes of its own for whatever it needs of its items. */
#include "jit/schedule/plan.h"
#include "src/base/base.h"

typedef struct placement {
    int step;       /* the first that can know it, or after which a sweep can */
    bool is_needed; /* by the sweep at hand */
    fg_ref moved;   /* to here in the program */
    fg_ref spread;  /* a row's value, as the sweep at hand has it */
} placement;

typedef struct sorter {
    fg_program *program;
    const fg_graph *graph;
    uint32_t *uses;
    placement *places;
    fg_ref *roots; /* for each parameter */
    int stage;
} sorter;

static void find_steps(sorter *s)
{
    for (fg_ref ref = 0; ref < s->graph->count; ref++) {
        const fg_node *node = &s->graph->nodes[ref];
        int *step = &s->places[ref].step;
        for (int k = 0; s->uses[ref] && k < fg_ops[node->op].arity; k++) {
            const int ready = s->places[node->operands[k]].step + fg_ops[node->op].reduces_row;
            *step = ready > *step ? ready : *step;
        }
        s->program->n_sweeps = *step > s->program->n_sweeps ? *step : s->program->n_sweeps;
    }
}

static fg_status count_sweeps(sorter *s)
{
    fg_program *program = s->program;
    const fg_signature *signature = program->signature;
    bool faults_per_item = false;
    find_steps(s);
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        if (signature->parameters[slot].role == FG_ROLE_FAULT)
            faults_per_item |= s->graph->nodes[s->roots[slot]].level == FG_LEVEL_ITEM;
    }
    for (int slot = 0; slot < signature->n_parameters && signature->has_rows; slot++) {
        const fg_parameter p = signature->parameters[slot];
        const bool per_item = p.role == FG_ROLE_FAULT ? faults_per_item : p.scope >= FG_SCOPE_ITEM;
        if (fg_is_written(p) && per_item && s->places[s->roots[slot]].step == program->n_sweeps)
            program->n_sweeps++;
    }
    program->last_stage = FG_STAGE_BODY + 2 * program->n_sweeps + 1;
    program->fault_stage = program->last_stage - 1 - (signature->has_rows && faults_per_item);
    return fg_check_count("sweeps, for row reductions that wait for each other,", program->n_sweeps,
                          FG_MAX_SWEEPS);
}

/* A node as the stage at hand is to name it. */
static fg_ref seen_from(const sorter *s, int stage, fg_ref ref)
{
    const bool is_spread = s->graph->nodes[ref].level == FG_LEVEL_ROW &&
                           s->program->stages[stage].level == FG_LEVEL_ITEM;
    return is_spread ? s->places[ref].spread : s->places[ref].moved;
}

static fg_ref append(sorter *s, fg_node node)
{
    s->program->nodes[s->program->n_nodes] = node;
    s->program->stages[s->stage].end = s->program->n_nodes + 1;
    return s->program->n_nodes++;
}

static uint32_t kept_number(fg_program *program, fg_ref earlier)
{
    fg_node *node = &program->nodes[earlier];
    if (node->slot == 0 && program->n_kept < FG_MAX_KEPT) {
        program->first_kept[program->n_kept++] = earlier;
        node->slot = (uint32_t)program->n_kept;
    }
    return node->slot;
}

static void move(sorter *s, fg_ref ref)
{
    fg_node node = s->graph->nodes[ref];
    const bool reduces = fg_ops[node.op].totals || fg_ops[node.op].reduces_row;
    for (int k = 0; k < fg_ops[node.op].arity; k++)
        node.operands[k] = node.op == FG_OP_TAKE_ROW
                               ? s->places[node.operands[k]].moved
                               : seen_from(s, s->stage - reduces, node.operands[k]);
    if (fg_ops[node.op].reduces_row)
        node.slot = (uint32_t)s->program->n_row_reductions++;
    if (fg_ops[node.op].heavy && node.kind == FG_REAL && s->places[ref].moved)
        node.slot = kept_number(s->program, s->places[ref].moved);
    s->program->stages[s->stage].n_reductions += reduces;
    s->program->stages[s->stage].n_sums += fg_ops[node.op].reduces_row && node.op != FG_OP_ROW_MAX;
    s->places[ref].moved = append(s, node);
}

static int rank_in_stage(const fg_node *node)
{
    if (node->op == FG_OP_ROW_MAX)
        return 1;
    return fg_ops[node->op].reduces_row || fg_ops[node->op].totals ? 0 : 2;
}

/* Any stage but one of items. */
static void fill_once(sorter *s, fg_level level, int step)
{
    for (int rank = 0; rank < 3; rank++) {
        for (fg_ref ref = 0; ref < s->graph->count; ref++) {
            const fg_node *node = &s->graph->nodes[ref];
            if (s->uses[ref] && node->level == level && rank_in_stage(node) == rank &&
                (level != FG_LEVEL_ROW || s->places[ref].step == step))
                move(s, ref);
        }
    }
}

static void mark_needed(const sorter *s, int step)
{
    const bool has_rows = s->program->signature->has_rows;
    for (fg_ref ref = 0; ref < s->graph->count; ref++)
        s->places[ref].is_needed = !has_rows && s->uses[ref];
    for (int slot = 0; slot < s->program->signature->n_parameters; slot++) {
        if (fg_result_stage(s->program, slot) == s->stage)
            s->places[s->roots[slot]].is_needed = true;
    }
    for (fg_ref ref = s->graph->count; has_rows && ref-- > 0;) {
        const fg_node *node = &s->graph->nodes[ref];
        const bool is_here = fg_ops[node->op].reduces_row
                                 ? s->places[ref].step == step + 1
                                 : node->level == FG_LEVEL_ITEM && s->places[ref].is_needed;
        for (int k = 0; is_here && node->op != FG_OP_TAKE_ROW && k < fg_ops[node->op].arity; k++)
            s->places[node->operands[k]].is_needed = true;
    }
}

static void fill_with_items(sorter *s, int step)
{
    mark_needed(s, step);
    for (fg_ref ref = 0; ref < s->graph->count; ref++) {
        const fg_node *node = &s->graph->nodes[ref];
        placement *place = &s->places[ref];
        if (place->is_needed && node->level == FG_LEVEL_ROW)
            place->spread = append(s, (fg_node){.op = FG_OP_SPREAD,
                                                .kind = node->kind,
                                                .level = FG_LEVEL_ITEM,
                                                .operands = {place->moved}});
        else if (place->is_needed && node->level == FG_LEVEL_ITEM)
            move(s, ref);
    }
}

static fg_level level_of_stage(const fg_program *program, int stage)
{
    if (stage < FG_STAGE_BODY || stage == program->last_stage)
        return stage == FG_STAGE_CONSTANT ? FG_LEVEL_CONSTANT
               : stage == FG_STAGE_SHARED ? FG_LEVEL_SHARED
                                          : FG_LEVEL_TOTAL;
    return program->signature->has_rows && (stage - FG_STAGE_BODY) % 2 == 0 ? FG_LEVEL_ROW
                                                                            : FG_LEVEL_ITEM;
}

static fg_status fill_stage(sorter *s)
{
    fg_program *program = s->program;
    if (program->n_nodes > FG_MAX_DERIVED_NODES)
        return FG_FAIL(FG_ERR_LIMIT, "the sweeps grew past the limit of %d nodes",
                       FG_MAX_DERIVED_NODES);
    if (s->stage == 0 || program->signature->has_rows) {
        fg_node *nodes =
            fg_reallocate(program->nodes, program->n_nodes + s->graph->count + 1, sizeof *nodes);
        if (!nodes)
            return FG_ERR_NOMEM;
        program->nodes = nodes;
    }

    const fg_level level = level_of_stage(program, s->stage);
    const int step = (s->stage - FG_STAGE_BODY) / 2;
    program->stages[s->stage] = (fg_stage){level, program->n_nodes, program->n_nodes};
    if (level == FG_LEVEL_ITEM)
        fill_with_items(s, step);
    else
        fill_once(s, level, step);
    for (int slot = 0; slot < program->signature->n_parameters; slot++) {
        if (fg_result_stage(program, slot) == s->stage)
            program->results[slot] = seen_from(s, s->stage, s->roots[slot]);
    }
    return FG_OK;
}

static fg_status sort(sorter *s, const fg_ref *roots)
{
    fg_program *program = s->program;
    for (int slot = 0; slot < program->signature->n_parameters; slot++) {
        if (fg_is_written(program->signature->parameters[slot]))
            s->roots[slot] = *roots++;
    }
    FG_TRY(count_sweeps(s));
    for (; s->stage <= program->last_stage; s->stage++)
        FG_TRY(fill_stage(s));
    program->n_totals = program->stages[program->last_stage].n_reductions;
    return FG_OK;
}

fg_status fg_sort_into_stages(fg_program *program, fg_rooted from)
{
    sorter s = {program, from.graph, fg_count_uses(from),
                fg_allocate(from.graph->count, sizeof *s.places),
                fg_allocate(program->signature->n_parameters, sizeof *s.roots)};
    const fg_status status = s.uses && s.places && s.roots ? sort(&s, from.roots) : FG_ERR_NOMEM;
    fg_free(s.uses);
    fg_free(s.places);
    fg_free(s.roots);
    return status;
}
