/* Moving a group of items between memory and a stage of a CUDA kernel.
 *
 * A stage's operands are loaded into a struct `in` before the loop over the group's items k, and
 * its results are stored after it. A large program may have thousands of each, which would all
 * spill. If its group is one item, it moves each where it is defined or written instead. */
#include "jit/emit/cuda/cuda.h"
#include "jit/emit/emit.h"

/* Where a parameter's items are among the groups that are loaded and stored. Structs are moved
 * whole, under the slot of their first component. */
typedef struct member {
    int slot, width, component;
} member;

static member member_of(const fg_writer *w, int slot)
{
    const fg_parameter parameter = fg_parameter_at(w, slot);
    if (parameter.access != FG_INTERLEAVED)
        return (member){slot, 1, 0};
    return (member){slot - parameter.component, parameter.width, parameter.component};
}

static bool is_supplied(const fg_writer *w, int slot)
{
    return fg_parameter_at(w, slot).access == FG_SUPPLIED;
}

static bool moves_singly(const fg_writer *w)
{
    return w->is_large && w->group == 1;
}

static const char *access_name(fg_parameter parameter)
{
    if (fg_cuda_packed_width(parameter))
        return "packed";
    return parameter.access == FG_BROADCAST ? "broadcast" : "strided";
}

/* An index has no memory, and so is no operand to load ahead. */
static bool is_index(const fg_writer *w, int slot)
{
    return fg_parameter_at(w, slot).role == FG_ROLE_INDEX;
}

typedef void operand_writer(fg_writer *w, fg_ref ref, member m);

/* Visits each group that a stage loads, with the first node that reads it. */
static void each_operand(fg_writer *w, int stage, operand_writer *write)
{
    bool is_loaded[FG_MAX_PARAMETERS] = {0};
    if (moves_singly(w))
        return;
    FG_EACH_NODE (ref, w->program, stage) {
        const fg_node *node = &w->program->nodes[ref];
        const int slot = (int)node->slot;
        if (node->op == FG_OP_TAKE_ROW)
            write(w, ref, (member){slot, 1, 0});
        if (node->op != FG_OP_INPUT || is_supplied(w, slot) || is_index(w, slot))
            continue;
        const member m = member_of(w, slot);
        if (!is_loaded[m.slot])
            write(w, ref, m);
        is_loaded[m.slot] = true;
    }
}

static bool is_taken(const fg_writer *w, fg_ref ref)
{
    return w->program->nodes[ref].op == FG_OP_TAKE_ROW;
}

static void declare_operand(fg_writer *w, fg_ref ref, member m)
{
    fg_line(w, "group<%s, %d> %s%d;", fg_dtype_type(fg_parameter_at(w, m.slot).dtype), m.width,
            is_taken(w, ref) ? "taken" : "p", is_taken(w, ref) ? (int)ref : m.slot);
}

static void load_operand(fg_writer *w, fg_ref ref, member m)
{
    const char *access = access_name(fg_parameter_at(w, m.slot));
    if (is_taken(w, ref))
        fg_line(w, "in.taken%d = load_%s(a.p%d, at.in_table(%v));", ref, access, m.slot,
                w->program->nodes[ref].operands[0]);
    else if (m.width > 1)
        fg_line(w, "in.p%d = load_packed<%d>(a.p%d, at);", m.slot, m.width, m.slot);
    else
        fg_line(w, "in.p%d = load_%s(a.p%d, at);", m.slot, access, m.slot);
}

void fg_declare_cuda_operands(fg_writer *w, int stage)
{
    fg_line(w, "struct operands {");
    each_operand(w, stage, declare_operand);
    fg_line(w, "};");
}

void fg_write_cuda_loads(fg_writer *w, int stage)
{
    fg_enter_stage(w, stage);
    fg_line(w, "operands in;");
    each_operand(w, stage, load_operand);
}

static void write_input(fg_writer *w, fg_ref ref, int slot)
{
    const fg_parameter parameter = fg_parameter_at(w, slot);
    const member m = member_of(w, slot);
    if (is_supplied(w, slot))
        fg_line(w, "%V = supplied[%d][k];", ref, parameter.position);
    else if (fg_is_column_index(parameter))
        fg_line(w, "%V = at.index[0] + k;", ref);
    else if (is_index(w, slot))
        fg_line(w, "%V = index_of(a.p%d, at, k);", ref, slot);
    else if (moves_singly(w))
        fg_line(w, "%V = load_item(a.p%d, at);", ref, slot);
    else
        fg_line(w, m.width > 1 ? "%V = in.p%d.item[k * %d + %d];" : "%V = in.p%d.item[k];", ref,
                m.slot, m.width, m.component);
}

void fg_write_cuda_leaves(fg_writer *w, int stage)
{
    FG_EACH_NODE (ref, w->program, stage) {
        const fg_node *node = &w->program->nodes[ref];
        if (node->op == FG_OP_SPREAD)
            fg_line(w, "%V = %v;", ref, node->operands[0]);
        else if (node->op == FG_OP_TAKE_ROW && moves_singly(w))
            fg_line(w, "%V = load_item(a.p%d, at.in_table(%v));", ref, (int)node->slot,
                    node->operands[0]);
        else if (node->op == FG_OP_TAKE_ROW)
            fg_line(w, "%V = in.taken%d.item[k];", ref, ref);
        else if (node->op == FG_OP_INPUT)
            write_input(w, ref, (int)node->slot);
    }
}

static bool is_result(const fg_writer *w, int stage, int slot)
{
    return fg_result_stage(w->program, slot) == stage &&
           fg_parameter_at(w, slot).scope == FG_SCOPE_ITEM;
}

static bool stores_group(const fg_writer *w, int stage, int slot)
{
    return is_result(w, stage, slot) && member_of(w, slot).slot == slot && !is_supplied(w, slot) &&
           !moves_singly(w);
}

void fg_declare_cuda_results(fg_writer *w, int stage)
{
    FG_EACH_SLOT (slot, w) {
        if (stores_group(w, stage, slot))
            fg_line(w, "group<%s, %d> out%d;", fg_dtype_type(fg_parameter_at(w, slot).dtype),
                    member_of(w, slot).width, slot);
    }
}

static void write_result(fg_writer *w, int slot)
{
    const member m = member_of(w, slot);
    const fg_ref result = w->program->results[slot];
    if (is_supplied(w, slot))
        fg_line(w, "returned[%d][k] = %v;", fg_returned_position(fg_parameter_at(w, slot)), result);
    else if (moves_singly(w))
        fg_line(w, "store_item(a.p%d, at, %v);", slot, result);
    else if (m.width > 1)
        fg_line(w, "out%d.item[k * %d + %d] = %v;", m.slot, m.width, m.component, result);
    else
        fg_line(w, "out%d.item[k] = %v;", slot, result);
}

void fg_write_cuda_results(fg_writer *w, int stage)
{
    FG_EACH_SLOT (slot, w) {
        if (is_result(w, stage, slot))
            write_result(w, slot);
    }
}

void fg_write_cuda_stores(fg_writer *w, int stage)
{
    FG_EACH_SLOT (slot, w) {
        if (stores_group(w, stage, slot))
            fg_line(w, "store_%s(a.p%d, at, out%d);", access_name(fg_parameter_at(w, slot)), slot,
                    slot);
    }
}

uint32_t fg_find_holdable_inputs(const fg_writer *w)
{
    const fg_program *program = w->program;
    uint32_t read = 0, reread = 0;
    for (int stage = FG_STAGE_BODY; stage < program->last_stage && !w->is_large; stage++) {
        uint32_t own = 0;
        FG_EACH_NODE (ref, program, stage) {
            const fg_node *node = &program->nodes[ref];
            if (node->op != FG_OP_INPUT || node->level != FG_LEVEL_ITEM)
                continue;
            const int slot = member_of(w, (int)node->slot).slot;
            if (slot < 32 && fg_cuda_packed_width(fg_parameter_at(w, slot)))
                own |= UINT32_C(1) << slot;
        }
        reread |= read & own;
        read |= own;
    }
    return reread;
}
