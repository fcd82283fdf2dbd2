#include "jit/emit/c/c.h"

static bool is_column(const fg_writer *w, fg_ref ref)
{
    const fg_node *node = &w->program->nodes[ref];
    if (node->op != FG_OP_INPUT)
        return false;
    return fg_is_column_index(fg_parameter_at(w, (int)node->slot));
}

static bool is_same_along_row(const fg_node *node)
{
    return node->op == FG_OP_SPREAD || node->level < FG_LEVEL_ROW;
}

static bool write_label_test(fg_writer *w, fg_ref ref, fg_ref column, fg_ref label)
{
    if (!is_column(w, column) || !is_same_along_row(&w->program->nodes[label]))
        return false;
    fg_line(w, "%V = is_label(p%d + i, %v);", ref, (int)w->program->nodes[column].slot, label);
    return true;
}

static void write_kept(fg_writer *w, fg_ref ref, int number)
{
    if (ref == w->program->first_kept[number]) {
        fg_write_op(w, ref);
        fg_line(w, "if (kept) kept[%d * kept_spacing + (u64)i / LANES] = %v;", number, ref);
        return;
    }
    fg_line(w, "const real %v = kept ? kept[%d * kept_spacing + (u64)i / LANES] : ({", ref, number);
    fg_write_op(w, ref);
    fg_line(w, "%v;", ref);
    fg_line(w, "});");
}

void fg_write_op_in_sweep(fg_writer *w, fg_ref ref)
{
    const fg_node *node = &w->program->nodes[ref];
    const fg_ref *x = node->operands;
    if (fg_ops[node->op].heavy && node->slot > 0)
        write_kept(w, ref, (int)node->slot - 1);
    else if (node->op != FG_OP_EQ ||
             !(write_label_test(w, ref, x[0], x[1]) || write_label_test(w, ref, x[1], x[0])))
        fg_write_op(w, ref);
}
