/* Graphs and programs as text, for people who work on the compiler. */
#include "jit/ir/program.h"
#include "jit/ir/rebuild.h"

const char *fg_combine_name(fg_combine combine)
{
    return combine == FG_COMBINE_SUM ? "sum" : combine == FG_COMBINE_MAX ? "max" : "min";
}

const char *fg_frame_name(fg_frame frame)
{
    return frame == FG_FRAME_SHARED ? "shared" : frame == FG_FRAME_ROW ? "row" : "carried";
}

static void put_number(fg_text *out, double number)
{
    if (isfinite(number))
        fg_text_put_number(out, number);
    else
        fg_text_put(out, isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
}

static void put_level(fg_text *out, fg_level level)
{
    static const char *const names[] = {"call",  "row",   "item",  "totals", "state",
                                        "step1", "step2", "step3", "step4",  "step5",
                                        "step6", "step7", "step8"};
    const char *separator = "";
    fg_text_put(out, " {");
    for (size_t bit = 0; bit < sizeof names / sizeof *names; bit++) {
        if (level >> bit & 1) {
            fg_text_printf(out, "%s%s", separator, names[bit]);
            separator = ", ";
        }
    }
    fg_text_put(out, "}");
}

/* Most values are reals, so that type goes without saying. */
static void put_type(fg_text *out, fg_type type)
{
    static const char *const names[FG_TYPE_FRAME] = {"real", "mask", "integer", "double",
                                                     "word", "none", "binding", "tile"};
    const fg_type base = fg_pointee(type);
    if (type != FG_REAL)
        fg_text_printf(out, ": %s%s", type & FG_POINTER ? "*" : "",
                       base < FG_TYPE_FRAME    ? names[base]
                       : base < FG_TYPE_SCALAR ? fg_frame_name(base - FG_TYPE_FRAME)
                                               : fg_dtype_name(fg_dtype_of_type(type)));
}

/* Signatures */

void fg_dump_signature(fg_text *out, const fg_signature *signature)
{
    static const char *const roles[FG_N_ROLES] = {[FG_ROLE_INPUT] = "input",
                                                  [FG_ROLE_TANGENT] = "tangent",
                                                  [FG_ROLE_COTANGENT] = "cotangent",
                                                  [FG_ROLE_INDEX] = "index",
                                                  [FG_ROLE_COUNT] = "count",
                                                  [FG_ROLE_COLUMNS] = "columns",
                                                  [FG_ROLE_DIVISOR] = "divisor",
                                                  [FG_ROLE_EXTENT] = "extent",
                                                  [FG_ROLE_STRIDE] = "stride",
                                                  [FG_ROLE_MAX_STEPS] = "max_steps",
                                                  [FG_ROLE_VALUE] = "value",
                                                  [FG_ROLE_VALUE_TANGENT] = "value_tangent",
                                                  [FG_ROLE_GRADIENT] = "gradient",
                                                  [FG_ROLE_GRADIENT_TANGENT] = "gradient_tangent",
                                                  [FG_ROLE_HESSIAN] = "hessian",
                                                  [FG_ROLE_COPY] = "copy",
                                                  [FG_ROLE_WEIGHT] = "weight",
                                                  [FG_ROLE_WEIGHT_SUM] = "weight_sum",
                                                  [FG_ROLE_KEY] = "key",
                                                  [FG_ROLE_FAULT] = "fault"};
    static const char *const scopes[] = {"number",  "shared",   "table",
                                         "per row", "per item", "over axes"};
    static const char *const accesses[] = {"contiguous", "broadcast", "strided", "interleaved",
                                           "supplied"};
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        const fg_parameter p = signature->parameters[slot];
        fg_text_printf(out, "p%d: %s = %s %d", slot, fg_dtype_name(p.dtype), roles[p.role],
                       p.position);
        if (p.component || p.width)
            fg_text_printf(out, "[%d]", p.component);
        if (p.qualifier)
            fg_text_printf(out, " (%d)", p.qualifier);
        fg_text_printf(out, fg_has_strides(p) ? ", %s, %s\n" : ", %s\n", scopes[p.scope],
                       accesses[p.access]);
    }
}

/* Graphs */

static void put_node_name(fg_text *out, const char *before, const fg_graph *graph, fg_ref ref)
{
    fg_text_put(out, before);
    if (graph->nodes[ref].op == FG_OP_CONSTANT)
        put_number(out, graph->nodes[ref].number);
    else
        fg_text_printf(out, "n%u", ref);
}

static void put_node(fg_text *out, const fg_graph *graph, fg_ref ref)
{
    const fg_node *node = &graph->nodes[ref];
    put_node_name(out, "", graph, ref);
    put_type(out, node->kind);
    fg_text_printf(out, " = %s", fg_ops[node->op].name);
    if (node->op == FG_OP_INPUT || node->op == FG_OP_TAKE || node->op == FG_OP_TAKE_ROW ||
        node->op == FG_OP_ADD_AT)
        fg_text_printf(out, " p%u", node->slot);
    if (node->op == FG_OP_STATE && node->is_backward)
        fg_text_put(out, " (backward)");
    for (int k = 0; k < fg_ops[node->op].arity; k++)
        put_node_name(out, k ? ", " : " ", graph, node->operands[k]);
    put_level(out, node->level);
    fg_text_put(out, "\n");
}

void fg_dump_graph(fg_text *out, fg_rooted from)
{
    uint32_t *uses = fg_count_uses(from);
    out->failed |= !uses;
    for (fg_ref ref = 0; uses && ref < from.graph->count; ref++) {
        if (uses[ref] && from.graph->nodes[ref].op != FG_OP_CONSTANT)
            put_node(out, from.graph, ref);
    }
    for (int i = 0; i < from.n_roots; i++)
        put_node_name(out, i ? ", " : "results ", from.graph, from.roots[i]);
    fg_text_put(out, "\n");
    fg_free(uses);
}

/* Programs */

void fg_put_value_name(fg_text *out, const fg_program *program, fg_ref ref)
{
    const fg_instruction *it = &program->code[ref];
    if (it->op == FG_IR_FUNCTION)
        fg_put_function_name(out, it);
    else if (it->op == FG_IR_ARGUMENT)
        fg_text_put(out, it->name);
    else if (it->name)
        fg_text_printf(out, "%s_%u", it->name, ref);
    else
        fg_text_printf(out, "v%u", ref);
}

void fg_put_function_name(fg_text *out, const fg_instruction *function)
{
    static const char *const names[] = {
        [FG_SETUP] = "setup",           [FG_ROW_CODE] = "row_code", [FG_ITEM_LOOP] = "item_loop",
        [FG_LOOK_AHEAD] = "look_ahead", [FG_FINISH] = "finish",     [FG_PART] = "part"};
    const fg_function_role role = function->role;
    if (role == FG_HELPER) {
        const bool on_doubles =
            function[1].type == FG_DOUBLE && fg_has_double_form(function->computes);
        fg_text_printf(out, "%s_%s", on_doubles ? "double" : "fg", fg_ops[function->computes].name);
        return;
    }
    fg_text_put(out, names[role]);
    if (role == FG_ROW_CODE || role == FG_ITEM_LOOP || role == FG_PART)
        fg_text_printf(out, "%u", function->ordinal);
}

static void put_operands(fg_text *out, const fg_program *program, const fg_instruction *it);

static void put_value(fg_text *out, const fg_program *program, fg_ref ref)
{
    const fg_instruction *it = &program->code[ref];
    if (it->op == FG_OP_CONSTANT) {
        put_number(out, it->number);
    } else if (it->op == FG_IR_INTEGER) {
        fg_text_printf(out, "%lld", (long long)it->integer);
    } else if (it->op == FG_OP_BITS) {
        fg_text_printf(out, "%#llx", (unsigned long long)it->integer);
    } else if (it->op == FG_IR_MEMBER) {
        put_operands(out, program, it);
        fg_text_printf(out, ".%s", it->member);
    } else if (fg_has_property(it, FG_IS_EXPRESSION) && it->op != FG_IR_FIELD) {
        fg_text_printf(out, "%s(", fg_ir_info(it->op).name);
        put_operands(out, program, it);
        fg_text_printf(out, it->op == FG_IR_GROUP_ITEM ? ", %d)" : ")", it->component);
    } else {
        fg_put_value_name(out, program, ref);
    }
}

static void put_operands(fg_text *out, const fg_program *program, const fg_instruction *it)
{
    for (int k = 0; k < FG_MAX_OPERANDS && it->operands[k]; k++) {
        fg_text_put(out, k ? ", " : "");
        put_value(out, program, it->operands[k]);
    }
}

/* These come between an op's name and its operands. */
static void put_attributes(fg_text *out, const fg_instruction *it)
{
    static const char *const flags[] = {"unlikely", "streaming", "scaled",  "flattened",
                                        "ptx",      "read only", "inlined", "unsigned"};
    if (it->op == FG_IR_FUNCTION) {
        fg_text_put(out, " ");
        fg_put_function_name(out, it);
    }
    if (fg_has_property(it, FG_HAS_COMBINE))
        fg_text_printf(out, " %s", fg_combine_name(it->combine));
    if (it->op == FG_IR_ACCUMULATOR)
        put_level(out, it->reduces_over);
    if (fg_has_property(it, FG_IS_REGION) && it->binds)
        put_level(out, it->binds);
    if (it->op == FG_IR_ACCUMULATOR && it->scope == FG_SCOPE_AXES)
        fg_text_printf(out, " into p%u", it->accumulator.slot);
    if (fg_has_property(it, FG_HAS_SLOT))
        fg_text_printf(out, it->operands[0] ? " p%u," : " p%u", it->slot);
    if (it->op == FG_IR_FIELD)
        fg_text_printf(out, it->field.copies > 1 ? " %s [%u]" : " %s", fg_frame_name(it->frame),
                       it->field.copies);
    if (it->op == FG_IR_ARRAY || it->op == FG_IR_TAPE)
        fg_text_printf(out, " [%lld]", (long long)it->integer);
    if (it->op == FG_OP_CALL_ROUTINE)
        fg_text_printf(out, " %u,", it->routine);
    for (int i = 0; it->op == FG_IR_ENTRIES && i < FG_LOOKUP_ENTRIES; i++) {
        fg_text_put(out, i ? ", " : " ");
        put_number(out, it->entries[i]);
    }
    if (fg_is_heavy(it) && it->repeat)
        fg_text_printf(out, " (repeat %d)", it->repeat);
    for (size_t bit = 0; bit < sizeof flags / sizeof *flags; bit++) {
        if (it->flags >> bit & 1)
            fg_text_printf(out, " (%s)", flags[bit]);
    }
}

void fg_dump_footprint(fg_text *out, const fg_footprint *f)
{
    fg_text_printf(out, "cost %u, totals %u, sweeps %u, row reductions %u, repeats %u", f->cost,
                   f->n_totals, f->n_sweeps, f->n_row_reductions, f->n_repeats);
    fg_text_printf(out, ", reads first input %u", f->reads_first_input);
    if (f->group)
        fg_text_printf(out, ", group %u, workspace %u, holdable inputs %#x, arguments in memory %u",
                       f->group, f->workspace_bytes, f->holdable_inputs, f->arguments_in_memory);
    fg_text_put(out, "\n");
}

void fg_dump_program(fg_text *out, const fg_program *program)
{
    int depth = 0;
    for (fg_ref ref = 1; ref < program->count; ref++) {
        const fg_instruction *it = &program->code[ref];
        depth -= it->op == FG_IR_END;
        if (it->op == FG_IR_END || (fg_has_property(it, FG_IS_EXPRESSION) && it->op != FG_IR_FIELD))
            continue;
        fg_text_printf(out, "%*s", 2 * depth, "");
        if (it->type != FG_TYPE_NONE) {
            fg_put_value_name(out, program, ref);
            put_type(out, it->type);
            fg_text_put(out, " = ");
        }
        fg_text_put(out, fg_ir_info(it->op).name);
        put_attributes(out, it);
        fg_text_put(out, it->operands[0] ? " " : "");
        put_operands(out, program, it);
        fg_text_printf(out, it->op == FG_IR_FOR ? " by %d\n" : "\n", it->stride);
        depth += fg_has_property(it, FG_IS_REGION);
    }
}
