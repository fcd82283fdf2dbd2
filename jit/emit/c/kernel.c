/* CPU kernels. Only the loops over one tile are generated: the back end walks the tiles and adds up
 * their sums, which keeps each kernel small and quick to compile. The stages before and after the
 * body use vectors too, so that a function gives the same bits at every level. */
#include "jit/emit/c/c.h"
#include "jit/emit/emit.h"

#include <string.h>

/* With more calls than this, inlining costs more compile time than it saves run time. */
enum { MAX_INLINED_CALLS = 16 };

/* Within a factor of two, this does not matter on Zen 5. */
enum { BLOCK_VECTORS = 16 };

static void paste_for_ops(fg_writer *w)
{
    bool used[FG_OP_COUNT] = {0}, has_kind[FG_DOUBLE + 1] = {0}, has_double_pow = false;
    for (fg_ref ref = 0; ref < w->program->n_nodes; ref++) {
        const fg_node *node = &w->program->nodes[ref];
        if (node->op == FG_OP_POW && node->kind == FG_DOUBLE)
            has_double_pow = true;
        else
            used[node->op] = true;
        has_kind[node->kind] = true;
    }
    for (fg_op op = 0; op < FG_OP_COUNT; op++) {
        if (used[op] && fg_ops[op].heavy)
            fg_paste(w, "math/", fg_ops[op].name, ".h");
    }
    if (has_kind[FG_DOUBLE])
        fg_paste(w, "", "double", ".h");
    if (has_double_pow)
        fg_paste(w, "math/", "double_pow", ".h");
    if (has_kind[FG_INT])
        fg_paste(w, "", "integer", ".h");
    if (used[FG_OP_TAKE] || used[FG_OP_TAKE_ROW])
        fg_paste(w, "", "tables", ".h");
}

static void paste_for_parameter(fg_writer *w, fg_parameter parameter)
{
    if (parameter.role == FG_ROLE_FAULT)
        fg_paste(w, "", "fault", ".h");
    if (fg_is_transposed(parameter))
        fg_paste(w, "", "structs", ".h");
    if (fg_is_wide_integer(parameter.dtype))
        fg_paste(w, "", parameter.role == FG_ROLE_INDEX ? "integer" : "integer_memory", ".h");
}

static void write_prelude(fg_writer *w, const char *isa)
{
    fg_line(w, "#define BLOCK %d", BLOCK_VECTORS);
    fg_line(w, "#define FG_INF __builtin_inf()");
    fg_line(w, "#define FG_NAN __builtin_nan(\"\")");
    fg_paste(w, "isa/", isa, ".h");
    fg_paste(w, "", "vector", ".h");
    fg_paste(w, "", "kernel", ".h");
    paste_for_ops(w);
    FG_EACH_SLOT (slot, w)
        paste_for_parameter(w, fg_parameter_at(w, slot));
    fg_write_narrow_moves(w);
    if (w->program->signature->has_rows)
        fg_paste(w, "", "rows", ".h");
}

static void open_function(fg_writer *w, const char *last_parameter)
{
    fg_line(w, "    const fg_binding *b, struct shared *restrict s, struct carried *restrict c%s)",
            last_parameter);
    fg_line(w, "{");
}

static void close_function(fg_writer *w)
{
    fg_line(w, "}");
    fg_line(w, "");
}

static void write_shared_input(fg_writer *w, fg_ref ref)
{
    const fg_kind kind = w->program->nodes[ref].kind;
    const int slot = (int)w->program->nodes[ref].slot;
    const fg_parameter parameter = fg_parameter_at(w, slot);
    if (parameter.access == FG_SUPPLIED)
        fg_line(w, "%V = supplied[%d];", ref, parameter.position);
    else if (parameter.scope == FG_SCOPE_NUMBER && kind == FG_INT)
        fg_line(w, "%V = int_splat(b[%d].integer);", ref, slot);
    else if (parameter.scope == FG_SCOPE_NUMBER)
        fg_line(w, "%V = %s(b[%d].number);", ref, kind == FG_DOUBLE ? "double_splat" : "splat",
                slot);
    else if (fg_is_narrow(parameter.dtype))
        fg_line(w, "%V = broadcast_%s(b[%d].data);", ref, fg_dtype_name(parameter.dtype), slot);
    else
        fg_line(w, "%V = %s(*(%s *)b[%d].data);", ref, kind == FG_INT ? "int_splat" : "splat",
                fg_dtype_type(parameter.dtype), slot);
}

static void write_setup(fg_writer *w, const char *last_parameter)
{
    fg_line(w, "static void setup(");
    open_function(w, last_parameter);
    fg_enter_stage(w, FG_STAGE_SHARED);
    FG_EACH_SLOT (slot, w) {
        if (fg_is_table(fg_parameter_at(w, slot)))
            fg_line(w, "s->table%d = b[%d].data;", slot, slot);
    }
    FG_EACH_NODE (ref, w->program, FG_STAGE_SHARED) {
        if (w->program->nodes[ref].op == FG_OP_INPUT)
            write_shared_input(w, ref);
    }
    fg_write_stage(w, FG_STAGE_SHARED);
    close_function(w);
}

static bool is_worth_inlining(const fg_writer *w, int stage)
{
    int calls = 0;
    FG_EACH_NODE (ref, w->program, stage)
        calls += fg_ops[w->program->nodes[ref].op].heavy;
    return calls <= MAX_INLINED_CALLS && !w->is_large;
}

static void write_body(fg_writer *w)
{
    for (int stage = FG_STAGE_BODY; stage < w->program->last_stage; stage++) {
        fg_line(w, "static %svoid stage%d(",
                is_worth_inlining(w, stage) ? "__attribute__((flatten)) " : "", stage);
        open_function(w, ", const fg_tile *tile");
        fg_write_tile_loop(w, stage);
        close_function(w);
    }
    fg_line(w, "static fg_tile_function *const body[] = {");
    for (int stage = FG_STAGE_BODY; stage < w->program->last_stage; stage++)
        fg_line(w, "stage%d,", stage);
    fg_line(w, "};");
    fg_line(w, "");
}

static void write_finish(fg_writer *w)
{
    const fg_program *program = w->program;
    fg_line(w, "static void finish(");
    open_function(w, ", const double *totals");
    fg_enter_stage(w, program->last_stage);
    FG_EACH_NODE (ref, program, program->last_stage) {
        if (fg_reads_total(&program->nodes[ref]))
            fg_line(w, "%V = splat(totals[%d]);", ref, fg_total_number(program, ref));
    }
    fg_write_stage(w, program->last_stage);
    FG_EACH_SLOT (slot, w) {
        if (fg_result_stage(program, slot) == program->last_stage)
            fg_write_shared_store(w, slot);
    }
    close_function(w);
}

static bool has_safe_run(const fg_program *program)
{
    bool has_lifts = false;
    FG_EACH_NODE (ref, program, FG_STAGE_BODY)
        has_lifts |= program->nodes[ref].op == FG_OP_LIFT_LIMIT;
    return has_lifts || program->signature->is_mean;
}

typedef struct target {
    const char *isa;
    const fg_template *prewritten;
} target;

static void write_kernel(fg_writer *w, const void *context)
{
    const target *t = context;
    write_prelude(w, t->isa);
    fg_write_parts(w, "static __attribute__((noinline))", "");
    write_setup(w, t->prewritten ? ", const real *supplied" : "");
    if (t->prewritten) {
        fg_write_c_splice(w, t->prewritten->sums_items);
        fg_paste_template(w, t->prewritten);
        return;
    }
    write_body(w);
    write_finish(w);
    fg_line(w, "const fg_cpu_kernel fg_kernel = {");
    fg_line(w, "sizeof(struct shared), sizeof(struct row), sizeof(struct carried),");
    fg_line(w, "%d, setup, body, finish,", has_safe_run(w->program));
    fg_line(w, "};");
}

fg_status fg_emit_c(fg_text *out, const fg_program *program, const fg_template *t, const char *isa)
{
    /* From 60 to 80 does equally well on Zen 3, and 90 is best in the larger window of Zen 5,
     * except in the short loops of a pre-written kernel. */
    const int max_chain = !t && strcmp(isa, "avx512") == 0 ? 90 : 75;
    return fg_write_kernel(out, program, "jit/emit/c/prelude/", !t || t->sums_items ? max_chain : 0,
                           write_kernel, &(target){isa, t});
}
