/* The rules that hold after every pass, for graphs and for programs. A pass that breaks one then
 * fails by name, and does not give wrong results later. */
#include "jit/ir/program.h"
#include "jit/ir/rebuild.h"

static fg_status broken(const char *pass, const char *unit, fg_ref ref, const char *op,
                        const char *rule)
{
    return FG_FAIL(FG_ERR_COMPILE, "internal error after the pass '%s': %s %u (%s) %s", pass, unit,
                   ref, op, rule);
}

/* The kind that operand k of a graph's op must have, given that of the last operand. */
static fg_kind wanted_kind(const fg_op_info *info, int k, fg_kind last)
{
    return info->typing == FG_LOGICAL || (info->typing == FG_CHOICE && k == 0) ? FG_MASK : last;
}

/* Graphs */

static const char *broken_by_node(const fg_graph *graph, fg_ref ref)
{
    const fg_node *node = &graph->nodes[ref];
    const fg_op_info *info = &fg_ops[node->op];
    fg_level level = 0;
    for (int k = info->arity; k-- > 0;) {
        if (node->operands[k] >= ref)
            return "comes before one of its operands";
        const fg_node *operand = &graph->nodes[node->operands[k]];
        const fg_kind last = graph->nodes[node->operands[info->arity - 1]].kind;
        if (operand->kind !=
            (info->kinds ? fg_kind_at(node, k, operand->kind) : wanted_kind(info, k, last)))
            return "has an operand of the wrong kind";
        level |= operand->level;
    }
    if (info->ends_loop)
        level &= ~(fg_innermost_step(graph->nodes[node->operands[0]].level) | FG_BY_STATE);
    if (level & ~fg_reduced_indices(node->op) & ~node->level)
        return "lacks a part of its operands' levels";
    if (node->level & FG_BY_TOTALS && node->level & FG_LOOP_INDICES)
        return "is in a loop whose totals it needs";
    if (info->expand && graph->expands == FG_EXPAND_ALL)
        return "was not expanded";
    return NULL;
}

fg_status fg_verify_graph(fg_rooted from, const char *pass)
{
    const fg_node *nodes = from.graph->nodes;
    bool *is_live = fg_allocate(from.graph->count, sizeof *is_live);
    if (!is_live)
        return FG_ERR_NOMEM;
    for (int i = 0; i < from.n_roots; i++)
        is_live[from.roots[i]] = true;
    const char *rule = NULL;
    fg_ref ref = from.graph->count;
    while (!rule && ref > 0) {
        rule = is_live[--ref] ? broken_by_node(from.graph, ref) : NULL;
        for (int k = 0; !rule && is_live[ref] && k < fg_ops[nodes[ref].op].arity; k++)
            is_live[nodes[ref].operands[k]] = true;
    }
    fg_free(is_live);
    return rule ? broken(pass, "node", ref, fg_ops[nodes[ref].op].name, rule) : FG_OK;
}

/* Programs */

typedef struct verifier {
    const fg_program *program;
    fg_ref *regions; /* For each instruction, this is the innermost region around it, or 0. */
    fg_ref region;   /* This one is open at the instruction at hand. */
    fg_ref closed;   /* The latest `end` closed this one. */
    fg_level bound;  /* The open regions bind these indices. */
} verifier;

static bool is_visible(const verifier *v, fg_ref operand, fg_ref user)
{
    const fg_instruction *code = v->program->code;
    const fg_ref home = code[operand].op == FG_IR_FOR ? operand : v->regions[operand];
    return home == 0 || user < code[home].end;
}

static bool matches(const fg_instruction *operand, char letter)
{
    switch (letter | ('a' - 'A')) {
    case 'r':
        return operand->type == FG_REAL;
    case 'm':
        return operand->type == FG_MASK;
    case 'n':
        return operand->type == FG_INT;
    case 'v':
        return fg_has_lanes(operand->type);
    case 'i':
        return operand->type == FG_TYPE_INDEX;
    case 's':
        return operand->type >= FG_TYPE_SCALAR && operand->type < FG_POINTER;
    case 'p':
        return operand->type & FG_POINTER;
    case 'a':
        return operand->op == FG_IR_ACCUMULATOR;
    case 'f':
        return operand->op == FG_IR_FIELD;
    case 'w':
        return fg_has_property(operand, FG_IS_PLACE);
    default:
        return operand->type != FG_TYPE_NONE || operand->op == FG_IR_FUNCTION;
    }
}

static const char *broken_by_operands(const verifier *v, fg_ref ref)
{
    const fg_instruction *it = &v->program->code[ref];
    const char *letter = fg_ir_info(it->op).operands;
    for (int k = 0; k < FG_MAX_OPERANDS; k++, letter += *letter != '\0') {
        const fg_ref operand = it->operands[k];
        if (!operand && *letter >= 'a')
            return "lacks an operand";
        if (operand && !*letter)
            return "has too many operands";
        if (operand && (operand >= ref || !is_visible(v, operand, ref)))
            return "uses a value that is not defined there";
        if (operand && !matches(&v->program->code[operand], *letter))
            return "has an operand of the wrong type";
    }
    return NULL;
}

static const char *broken_by_graph_op(const fg_program *program, fg_ref ref)
{
    const fg_op op = program->code[ref].op;
    const fg_op_info *info = &fg_ops[op];
    if (info->expand || info->kinds || fg_reduced_indices(op) || op == FG_OP_LOOKUP ||
        op == FG_OP_IF_ANY)
        return "belongs in a graph";
    if (info->needs & ~program->target.features)
        return "needs a feature that the target lacks";
    for (int k = 0; k < info->arity; k++) {
        const fg_kind last = fg_operand_of(program, ref, info->arity - 1)->type;
        if (fg_operand_of(program, ref, k)->type != wanted_kind(info, k, last))
            return "has an operand of the wrong type";
    }
    const fg_type type = program->code[ref].type;
    if (info->typing == FG_COMPARISON || info->typing == FG_LOGICAL)
        return type == FG_MASK ? NULL : "has the wrong type";
    if (info->typing == FG_NUMERIC || info->typing == FG_CHOICE || info->algebraic)
        return type == fg_operand_of(program, ref, info->arity - 1)->type ? NULL
                                                                          : "has the wrong type";
    return NULL;
}

static const char *broken_by_access(const verifier *v, const fg_instruction *it)
{
    if (it->slot >= v->program->signature->n_parameters)
        return "names no parameter";
    const fg_parameter parameter = fg_parameter_in(v->program, (int)it->slot);
    const bool writes = fg_has_property(it, FG_HAS_EFFECT) || it->op == FG_IR_NEW_GROUP;
    if (writes != fg_is_written(parameter))
        return writes ? "writes an input" : "reads an output";
    const bool is_one_element = it->op == FG_IR_LOAD || it->op == FG_IR_STORE;
    if (is_one_element && fg_scope_level(parameter.scope) & FG_LOOP_INDICES & ~v->bound)
        return "is outside a loop that its parameter varies in";
    return NULL;
}

static bool is_helper(const fg_instruction *it)
{
    return it->op == FG_IR_FUNCTION && it->role == FG_HELPER;
}

static const char *broken_by_application(const fg_program *program, fg_ref ref)
{
    const fg_ref helper = program->code[ref].operands[0];
    if (!is_helper(&program->code[helper]) || program->code[helper].end > ref)
        return "applies what is not an earlier helper";
    const fg_instruction *argument = &program->code[helper + 1];
    for (int k = 1; k < FG_MAX_OPERANDS; k++) {
        const bool is_wanted = argument->op == FG_IR_ARGUMENT;
        if (fg_operand_of(program, ref, k)->type != (is_wanted ? argument++->type : FG_TYPE_NONE))
            return "does not match its helper's arguments";
    }
    if (program->code[ref].type != fg_result_type(program, helper))
        return "does not match its helper's result";
    return NULL;
}

static fg_ref loop_around(const verifier *v)
{
    fg_ref region = v->region;
    while (v->program->code[region].op == FG_IR_IF || v->program->code[region].op == FG_IR_ELSE)
        region = v->regions[region];
    return region;
}

static const char *broken_by_position(const verifier *v, fg_ref ref)
{
    const fg_instruction *code = v->program->code, *it = &code[ref];
    if (fg_has_property(it, FG_IS_DECLARATION) || it->op == FG_IR_FUNCTION)
        return v->region ? "is inside a region" : NULL;
    if (it->op == FG_IR_ELSE && (code[v->closed].op != FG_IR_IF || code[v->closed].end != ref - 1))
        return "follows no `if`";
    if (it->op == FG_IR_STAY_IF && code[loop_around(v)].op != FG_IR_REPEAT)
        return "is in no loop that it can leave";
    if (it->op == FG_IR_RETURN && (!is_helper(&code[v->region]) || code[v->region].end != ref + 1))
        return "does not end a helper";
    if (it->op == FG_IR_END && is_helper(&code[v->region]) && it[-1].op != FG_IR_RETURN)
        return "ends a helper that returns nothing";
    if (it->op == FG_IR_END)
        return v->region && code[v->region].end == ref ? NULL : "closes no region";
    if (fg_has_property(it, FG_IS_REGION))
        return it->binds & v->bound ? "binds an index that is bound already" : NULL;
    if (it->level & FG_LOOP_INDICES & ~v->bound)
        return "is outside a loop that it depends on";
    if (it->op == FG_IR_REDUCED && code[it->operands[0]].reduces_over & v->bound)
        return "is inside the loop that it reduces over";
    if (it->op == FG_IR_ACCUMULATE && !(code[it->operands[0]].reduces_over & v->bound))
        return "is outside the loop that it reduces over";
    return NULL;
}

static const char *broken_by_instruction(const verifier *v, fg_ref ref)
{
    const fg_program *program = v->program;
    const fg_instruction *it = &program->code[ref];
    const char *rule = broken_by_operands(v, ref);
    if (rule || (rule = broken_by_position(v, ref)))
        return rule;
    if (fg_is_graph_op(it))
        return broken_by_graph_op(program, ref);
    if (fg_has_property(it, FG_HAS_SLOT))
        return broken_by_access(v, it);
    if (it->op == FG_IR_APPLY)
        return broken_by_application(program, ref);
    if (it->op == FG_IR_LOOKUP && !(program->target.features & fg_ops[FG_OP_LOOKUP].needs))
        return "needs a feature that the target lacks";
    if (it->op == FG_IR_SET &&
        fg_operand_of(program, ref, 0)->type != fg_operand_of(program, ref, 1)->type)
        return "writes a value of another type";
    return NULL;
}

static void pass_over(verifier *v, fg_ref ref)
{
    const fg_instruction *code = v->program->code;
    v->regions[ref] = v->region;
    if (fg_has_property(&code[ref], FG_IS_REGION)) {
        v->region = ref;
        v->bound |= code[ref].binds;
    } else if (code[ref].op == FG_IR_END) {
        v->closed = v->region;
        v->bound &= ~code[v->closed].binds;
        v->region = v->regions[v->closed];
    }
}

fg_status fg_verify_program(const fg_program *program, const char *pass)
{
    verifier v = {program, fg_allocate(program->count, sizeof *v.regions)};
    if (!v.regions)
        return FG_ERR_NOMEM;
    const char *rule = NULL;
    fg_ref ref = 1;
    for (; ref < program->count && !(rule = broken_by_instruction(&v, ref)); ref++)
        pass_over(&v, ref);
    fg_free(v.regions);
    if (!rule && v.region) {
        ref = v.region;
        rule = "has no end";
    }
    return rule ? broken(pass, "instruction", ref, fg_ir_info(program->code[ref].op).name, rule)
                : FG_OK;
}
