#include "jit/emit/cuda/cuda.h"

static bool writes(const fg_writer *w, int stage, int slot, fg_scope scope)
{
    return fg_result_stage(w->program, slot) == stage && fg_parameter_at(w, slot).scope == scope;
}

void fg_open_cuda_stage(fg_writer *w)
{
    fg_line(w, "{");
    fg_line(w, "shared *const s = &own.s; row *const r = &own.r; carried *const c = &own.c;");
}

static void write_shared_input(fg_writer *w, fg_ref ref)
{
    const fg_node *node = &w->program->nodes[ref];
    const int slot = (int)node->slot;
    if (fg_parameter_at(w, slot).access == FG_SUPPLIED)
        fg_line(w, "%V = supplied[%d];", ref, fg_parameter_at(w, slot).position);
    else if (fg_parameter_at(w, slot).scope == FG_SCOPE_NUMBER)
        fg_line(w, "%V = a.p%d;", ref, slot);
    else
        fg_line(w, "%V = *a.p%d;", ref, slot);
}

void fg_write_cuda_setup(fg_writer *w)
{
    fg_open_cuda_stage(w);
    fg_enter_stage(w, FG_STAGE_SHARED);
    FG_EACH_SLOT (slot, w) {
        if (fg_is_table(fg_parameter_at(w, slot)))
            fg_line(w, "s->table%d%s = a.p%d;", slot, fg_member_index(w, FG_LEVEL_SHARED), slot);
    }
    FG_EACH_NODE (ref, w->program, FG_STAGE_SHARED) {
        if (w->program->nodes[ref].op == FG_OP_INPUT)
            write_shared_input(w, ref);
    }
    fg_write_stage(w, FG_STAGE_SHARED);
    fg_line(w, "}");
    fg_line(w, "");
}

/* What one item or row adds to the next stage's reductions, to sums over axes, and to faults. */
static void write_terms(fg_writer *w, int stage)
{
    const fg_program *program = w->program;
    int n = 0, n_exp_sums = 0, n_axis_sums = 0;
    FG_EACH_REDUCTION (ref, program, stage) {
        const fg_node *node = &program->nodes[ref];
        const fg_ref *x = node->operands;
        if (node->op == FG_OP_DOT)
            fg_line(w, "terms[%d] = fg_fma(%v, %v, terms[%d]);", n, x[0], x[1], n);
        else if (node->op == FG_OP_ROW_EXP_SUM)
            fg_line(w, "exponents[%d][k] = %v;", n_exp_sums++, x[0]);
        else
            fg_line(w, "terms[%d] = %s(terms[%d], %v);", n,
                    node->op == FG_OP_ROW_MAX ? "merge_max" : "FG_MERGE", n, x[0]);
        n++;
    }
    FG_EACH_SLOT (slot, w) {
        const fg_ref *x = program->results + slot;
        if (writes(w, stage, slot, FG_SCOPE_AXES))
            fg_line(w, "add_axis_term(axis_terms, %d, k, %v);", n_axis_sums++, x[0]);
        if (stage == program->fault_stage && fg_is_fault_record(fg_parameter_at(w, slot)))
            fg_line(w, "check_fault((fg_fault *)a.p%d, %v, %v, %v, %v);", slot, x[0], x[1], x[2],
                    x[3]);
    }
}

/* What one item or row adds to a mean's scaled totals, which follow the plain ones. */
static void write_scaled_terms(fg_writer *w)
{
    const fg_program *program = w->program;
    FG_EACH_REDUCTION (ref, program, program->last_stage - 1) {
        const fg_node *node = &program->nodes[ref];
        const int n = program->n_totals + fg_total_number(program, ref);
        if (node->op == FG_OP_DOT)
            fg_line(w, "terms[%d] += %v * %v * FG_SUM_SCALE;", n, node->operands[0],
                    node->operands[1]);
        else
            fg_line(w, "terms[%d] += %v * FG_SUM_SCALE;", n, node->operands[0]);
    }
}

/* A group of items */

static void open_item_loop(fg_writer *w, int stage)
{
    fg_line(w, "#pragma unroll");
    fg_line(w, "for (int k = 0; k < FG_GROUP; k++) {");
    fg_write_cuda_leaves(w, stage);
    fg_write_stage(w, stage);
}

static void write_items_and_stores(fg_writer *w, int stage)
{
    fg_declare_cuda_results(w, stage);
    open_item_loop(w, stage);
    fg_write_cuda_results(w, stage);
    fg_line(w, "if (k < at.count) {");
    write_terms(w, stage);
    fg_line(w, "}");
    fg_line(w, "}");
    fg_write_cuda_stores(w, stage);
}

/* All loads come before any store, which is what makes a call in place safe. */
void fg_write_cuda_group(fg_writer *w, int stage)
{
    fg_open_cuda_stage(w);
    fg_declare_cuda_operands(w, stage);
    fg_write_cuda_loads(w, stage);
    write_items_and_stores(w, stage);
    fg_line(w, "}");
}

static void write_group(fg_writer *w)
{
    fg_line(w, "INLINE void run_group(const arguments &a, locals &own, const place &at,");
    fg_line(w, "    reals terms, reals axis_terms)");
    fg_write_cuda_group(w, FG_STAGE_BODY);
}

/* It stores nothing, so it may run before run_group() or after it. */
static void write_scaled_group(fg_writer *w)
{
    fg_line(w, "");
    fg_line(w, "INLINE void scale_group(const arguments &a, locals &own, const place &at,");
    fg_line(w, "    reals terms)");
    fg_open_cuda_stage(w);
    if (w->program->signature->is_mean && w->program->n_totals > 0) {
        fg_declare_cuda_operands(w, FG_STAGE_BODY);
        fg_write_cuda_loads(w, FG_STAGE_BODY);
        open_item_loop(w, FG_STAGE_BODY);
        fg_line(w, "if (k < at.count) {");
        write_scaled_terms(w);
        fg_line(w, "}");
        fg_line(w, "}");
    }
    fg_line(w, "}");
}

/* Rows */

static void write_row_leaf(fg_writer *w, int stage, fg_ref ref)
{
    const fg_node *node = &w->program->nodes[ref];
    const int slot = (int)node->slot;
    if (fg_ops[node->op].reduces_row)
        fg_line(w, "%V = reduced[%d];", ref, (int)(ref - w->program->stages[stage].begin));
    else if (node->op == FG_OP_INPUT)
        fg_line(w, "%V = %s(a.p%d, at);", ref,
                fg_parameter_at(w, slot).role == FG_ROLE_INDEX ? "offset_of" : "of_row", slot);
}

static void write_step(fg_writer *w, int stage)
{
    fg_line(w, "template <> struct step<%d> {", (stage - FG_STAGE_BODY) / 2);
    fg_line(w, "INLINE void run(const arguments &a, locals &own, const place &at,");
    fg_line(w, "    reals reduced, reals terms)");
    fg_open_cuda_stage(w);
    fg_enter_stage(w, stage);
    FG_EACH_NODE (ref, w->program, stage)
        write_row_leaf(w, stage, ref);
    fg_write_stage(w, stage);
    FG_EACH_SLOT (slot, w) {
        if (writes(w, stage, slot, FG_SCOPE_ROW))
            fg_line(w, "of_row(a.p%d, at) = %v;", slot, w->program->results[slot]);
    }
    write_terms(w, stage);
    if (w->program->signature->is_mean && stage == w->program->last_stage - 1)
        write_scaled_terms(w);
    fg_line(w, "}");
    fg_line(w, "};");
}

/* Gives each sum of exponentials its number, and its place and its maximum's among the terms. */
static void write_exp_sums(fg_writer *w, int stage)
{
    const fg_node *nodes = w->program->nodes;
    const fg_ref first = w->program->stages[stage].end;
    int count = 0;
    fg_line(w, "template <typename Visit> INLINE void each_exp_sum(Visit visit)");
    fg_line(w, "{");
    FG_EACH_REDUCTION (sum, w->program, stage) {
        if (nodes[sum].op != FG_OP_ROW_EXP_SUM)
            continue;
        FG_EACH_REDUCTION (top, w->program, stage) {
            if (nodes[top].op == FG_OP_ROW_MAX && nodes[top].operands[0] == nodes[sum].operands[0])
                fg_line(w, "visit(%d, %d, %d);", count++, (int)(sum - first), (int)(top - first));
        }
    }
    fg_line(w, "}");
    fg_line(w, "static constexpr int EXP_SUMS = %d;", count);
}

/* A sweep's loads stand apart, so that a thread can start those of several groups at once. FIRST is
 * where its reductions begin among all those of a row. */
static void write_sweep(fg_writer *w, int stage)
{
    const fg_stage *next = &w->program->stages[stage + 1];
    fg_line(w, "template <> struct sweep<%d> {", (stage - FG_STAGE_BODY) / 2);
    fg_line(w, "static constexpr int FIRST = %d, REDUCTIONS = %d, MAXIMA = %d;",
            next->n_reductions ? (int)w->program->nodes[next->begin].slot : 0, next->n_reductions,
            next->n_reductions - next->n_sums);
    write_exp_sums(w, stage);
    fg_declare_cuda_operands(w, stage);
    fg_line(w, "INLINE operands load(const arguments &a, locals &own, const place &at)");
    fg_open_cuda_stage(w);
    fg_write_cuda_loads(w, stage);
    fg_line(w, "return in;");
    fg_line(w, "}");
    fg_line(w, "INLINE void run(const arguments &a, locals &own, const place &at,");
    fg_line(w,
            "    const operands &in, reals terms, real (*exponents)[FG_GROUP], reals axis_terms)");
    fg_open_cuda_stage(w);
    write_items_and_stores(w, stage);
    fg_line(w, "}");
    fg_line(w, "};");
}

static void write_steps_and_sweeps(fg_writer *w)
{
    fg_line(w, "template <int N> struct step;");
    fg_line(w, "template <int N> struct sweep;");
    for (int stage = FG_STAGE_BODY; stage < w->program->last_stage; stage++) {
        fg_line(w, "");
        if (w->program->stages[stage].level == FG_LEVEL_ROW)
            write_step(w, stage);
        else
            write_sweep(w, stage);
    }
}

void fg_write_cuda_body(fg_writer *w)
{
    if (w->program->signature->has_rows) {
        write_steps_and_sweeps(w);
    } else {
        write_group(w);
        write_scaled_group(w);
    }
    fg_line(w, "");
}
