/* The last pass, which replaces exp(), int_div() and the like by their algorithms.
 *
 * A kernel gets one *helper* function for each such op that it uses, and applies that at each use.
 * All that shapes its loops has been decided by then, with each op counted as one value. */
#include "jit/lower/functions/functions.h"
#include "jit/schedule/schedule.h"

typedef struct expander {
    fg_program *to;
    fg_ref helpers[FG_OP_COUNT][2]; /* The second is for doubles. */
} expander;

/* A node of an algorithm. A branch is named by its first `if_any`, which no leaf can be. */
typedef struct node_plan {
    bool is_live;
    fg_ref branch; /* This is the only branch that needs it, or else 0. */
    fg_ref value;
} node_plan;

typedef struct algorithm {
    fg_graph graph;
    fg_ref result;
    node_plan *plans;
    fg_ref arguments[FG_MAX_ARITY];
} algorithm;

static fg_variant variant_of(const expander *e, fg_op op, fg_kind operand_kind)
{
    return (fg_variant){op, operand_kind, e->to->signature->dtype, e->to->target.features};
}

static fg_ref *helper_for(expander *e, fg_variant variant)
{
    return &e->helpers[variant.op][variant.operand_kind == FG_DOUBLE];
}

static bool is_expanded(const expander *e, unsigned op)
{
    return op < FG_OP_COUNT && fg_needs_algorithm(variant_of(e, op, FG_REAL));
}

/* The operands are in the new program. */
static fg_instruction applied(expander *e, fg_instruction it)
{
    const fg_ref *x = it.operands;
    const fg_ref helper = *helper_for(e, variant_of(e, it.op, e->to->code[x[0]].type));
    return (fg_instruction){FG_IR_APPLY, it.type, .level = it.level,
                            .operands = {helper, x[0], x[1], x[2]}, .name = it.name};
}

/* From an algorithm's graph to instructions */

static fg_ref branch_of(const fg_node *nodes, fg_ref ref)
{
    while (nodes[ref - 1].op == FG_OP_IF_ANY &&
           nodes[ref - 1].operands[0] == nodes[ref].operands[0])
        ref--;
    return ref;
}

/* Branches do not nest. A slow path within a slow path belongs in a helper of its own. */
static void find_branches(const algorithm *a)
{
    const fg_node *nodes = a->graph.nodes;
    a->plans[a->result].is_live = true;
    for (fg_ref ref = a->result; ref > 0; ref--) {
        node_plan *own = &a->plans[ref];
        const bool chooses = nodes[ref].op == FG_OP_IF_ANY;
        own->branch = chooses ? 0 : own->branch;
        for (int k = 0; own->is_live && k < fg_ops[nodes[ref].op].arity; k++) {
            node_plan *operand = &a->plans[nodes[ref].operands[k]];
            const fg_ref branch = chooses && k == 1 ? branch_of(nodes, ref) : own->branch;
            operand->branch = !operand->is_live || operand->branch == branch ? branch : 0;
            operand->is_live = true;
        }
    }
}

/* free_algorithm() follows, whatever the outcome. */
static fg_status build_algorithm(algorithm *a, fg_variant variant)
{
    FG_TRY(fg_build_algorithm(&a->graph, &a->result, variant));
    a->plans = fg_allocate(a->graph.count, sizeof *a->plans);
    if (!a->plans)
        return FG_ERR_NOMEM;
    find_branches(a);
    return FG_OK;
}

static void free_algorithm(algorithm *a)
{
    fg_graph_free(&a->graph);
    fg_free(a->plans);
}

static fg_ref find_entries(const fg_program *program, const double *entries)
{
    FG_EACH_INSTRUCTION (it, program) {
        if (it->op == FG_IR_ENTRIES && it->entries == entries)
            return (fg_ref)(it - program->code);
    }
    return 0;
}

static fg_instruction instruction_for(expander *e, const algorithm *a, const fg_node *node)
{
    fg_instruction it = {node->op, node->kind};
    for (int k = 0; k < fg_ops[node->op].arity; k++)
        it.operands[k] = a->plans[node->operands[k]].value;
    switch (node->op) {
    case FG_OP_CONSTANT:
        if (node->kind == FG_WORD)
            return (fg_instruction){FG_OP_BITS, FG_WORD, .integer = (int64_t)node->number};
        return (fg_instruction){FG_OP_CONSTANT, node->kind, .number = node->number};
    case FG_OP_BITS:
        return (fg_instruction){FG_OP_BITS, node->kind, .integer = (int64_t)node->payload};
    case FG_OP_LOOKUP:
        return (fg_instruction){FG_IR_LOOKUP, FG_REAL,
                                .operands = {find_entries(e->to, node->entries), it.operands[0]}};
    case FG_OP_CALL_ROUTINE:
        it.routine = node->routine;
        return it;
    default:
        break;
    }
    if (node->is_sleefs) {
        it.op = FG_IR_CALL_SLEEF;
        it.sleef_function = fg_ops[node->op].name;
    }
    return is_expanded(e, it.op) ? applied(e, it) : it;
}

static void add_nodes(expander *e, const algorithm *a, fg_ref branch);

/* Each result starts as a variable with its usual value, which the branch overwrites. */
static void add_branch(expander *e, const algorithm *a, fg_ref first)
{
    const fg_node *nodes = a->graph.nodes;
    fg_ref end = first;
    for (; end <= a->result && branch_of(nodes, end) == first && nodes[end].op == FG_OP_IF_ANY;
         end++) {
        if (a->plans[end].is_live)
            a->plans[end].value = FG_APPEND_OP(e->to, VARIABLE, nodes[end].kind,
                                               a->plans[nodes[end].operands[2]].value);
    }
    const fg_ref condition = a->plans[nodes[first].operands[0]].value;
    const fg_ref is_taken = FG_APPEND_OP(e->to, ANY_LANE, FG_TYPE_INDEX, condition);
    fg_open_region(e->to, (fg_instruction){FG_IR_IF, FG_TYPE_NONE, .flags = FG_UNLIKELY,
                                           .operands = {is_taken}});
    add_nodes(e, a, first);
    for (fg_ref ref = first; ref < end; ref++) {
        if (a->plans[ref].is_live)
            FG_APPEND_OP(e->to, SET, FG_TYPE_NONE, a->plans[ref].value,
                         a->plans[nodes[ref].operands[1]].value);
    }
    fg_close_region(e->to);
}

static void add_nodes(expander *e, const algorithm *a, fg_ref branch)
{
    for (fg_ref ref = 0; ref <= a->result; ref++) {
        const fg_node *node = &a->graph.nodes[ref];
        node_plan *own = &a->plans[ref];
        if (node->op == FG_OP_INPUT)
            own->value = a->arguments[node->slot];
        else if (!own->is_live || own->branch != branch || own->value)
            continue;
        else if (node->op == FG_OP_IF_ANY)
            add_branch(e, a, branch_of(a->graph.nodes, ref));
        else
            own->value = fg_append(e->to, instruction_for(e, a, node));
    }
}

/* Helpers */

static fg_status define_helper(expander *e, fg_variant variant);

static fg_status declare_what_is_used(expander *e, const algorithm *a)
{
    const fg_type pointer = FG_POINTER + FG_TYPE_SCALAR + e->to->signature->dtype;
    for (const fg_node *node = a->graph.nodes; node <= a->graph.nodes + a->result; node++) {
        if (node->op == FG_OP_LOOKUP && !find_entries(e->to, node->entries))
            fg_append(e->to, (fg_instruction){FG_IR_ENTRIES, pointer, .entries = node->entries,
                                              .name = "entries"});
        else if (is_expanded(e, node->op) && !node->is_sleefs)
            FG_TRY(
                define_helper(e, variant_of(e, node->op, a->graph.nodes[node->operands[0]].kind)));
    }
    return FG_OK;
}

static void add_helper(expander *e, algorithm *a, fg_variant variant)
{
    static const char *const names[FG_MAX_ARITY] = {"x", "y", "z"};
    const fg_op_info *info = &fg_ops[variant.op];
    const uint8_t flags = info->rare ? FG_UNLIKELY : info->inlined ? FG_INLINED : 0;
    *helper_for(e, variant) =
        fg_open_region(e->to, (fg_instruction){FG_IR_FUNCTION, FG_TYPE_NONE, .flags = flags,
                                               .role = FG_HELPER, .computes = variant.op});
    for (int k = 0; k < FG_MAX_ARITY && k < info->arity; k++)
        a->arguments[k] = fg_append(
            e->to, (fg_instruction){FG_IR_ARGUMENT, variant.operand_kind, .name = names[k]});
    add_nodes(e, a, 0);
    FG_APPEND_OP(e->to, RETURN, FG_TYPE_NONE, a->plans[a->result].value);
    fg_close_region(e->to);
}

static fg_status define_helper(expander *e, fg_variant variant)
{
    if (*helper_for(e, variant) || e->to->failed)
        return FG_OK;
    algorithm a = {0};
    fg_status status = build_algorithm(&a, variant);
    if (status == FG_OK)
        status = declare_what_is_used(e, &a);
    if (status == FG_OK)
        add_helper(e, &a, variant);
    free_algorithm(&a);
    return status;
}

/* The pass */

static fg_status copy_program(expander *e, const fg_program *from)
{
    fg_ref *copies = fg_allocate(from->count, sizeof *copies);
    if (!copies)
        return FG_ERR_NOMEM;
    for (fg_ref ref = 1; ref < from->count; ref++) {
        fg_instruction it = from->code[ref];
        for (int k = 0; k < FG_MAX_OPERANDS; k++)
            it.operands[k] = copies[it.operands[k]];
        copies[ref] = fg_append_any(e->to, is_expanded(e, it.op) ? applied(e, it) : it);
    }
    fg_free(copies);
    return FG_OK;
}

fg_status fg_expand_to_helpers(fg_program *program, const fg_program *before)
{
    expander e = {program};
    const fg_template *t = program->spliced_into;
    for (int i = 0; t && i < t->n_helpers; i++)
        FG_TRY(define_helper(&e, variant_of(&e, t->helpers[i], FG_REAL)));
    FG_EACH_INSTRUCTION (it, before) {
        if (is_expanded(&e, it->op))
            FG_TRY(define_helper(&e, variant_of(&e, it->op, before->code[it->operands[0]].type)));
    }
    return copy_program(&e, before);
}
