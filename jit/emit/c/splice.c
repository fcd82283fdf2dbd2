/* A traced function as a pre-written CPU kernel calls it.
 *
 *     struct splice at;
 *     splice_begin(&at, bindings, index, rank, shared_inputs);
 *     splice(&at, line, i, n, inputs, results);
 *
 * The first call fixes the pass's axes from 2 on at `index`. The second runs the function for `n`
 * items from `i` along axis 0, at `line` along axis 1. Supplied inputs are found by their position.
 * So do supplied values come back, and a supplied gradient as result 1.
 *
 * A template that sums over the items has each result added to its place in `results`, and supplies
 * no item's input. It goes by blocks of at most BLOCK vectors, and begins each with
 * splice_ahead(&at, line, first, end). That runs all phases but the last. */
#include "jit/emit/c/c.h"

static bool is_walked(const fg_writer *w, int slot)
{
    const fg_parameter parameter = fg_parameter_at(w, slot);
    return fg_has_strides(parameter) && parameter.access != FG_SUPPLIED;
}

static bool is_index(const fg_writer *w, int slot)
{
    return fg_parameter_at(w, slot).role == FG_ROLE_INDEX;
}

static const char *type_at(const fg_writer *w, int slot)
{
    return fg_dtype_type(fg_parameter_at(w, slot).dtype);
}

static void write_state(fg_writer *w)
{
    fg_line(w, "struct splice {");
    fg_line(w, "struct shared shared;");
    fg_line(w, "struct carried carried;");
    fg_line(w, "const fg_binding *bindings;");
    fg_line(w, "i64 first;");
    FG_EACH_SLOT (slot, w) {
        if (is_walked(w, slot))
            fg_line(w, is_index(w, slot) ? "%s p%d;" : "%s *p%d;", type_at(w, slot), slot);
    }
    fg_line(w, "};");
    fg_line(w, "");
}

static void write_begin(fg_writer *w)
{
    fg_line(w, "static void splice_begin(struct splice *at, const fg_binding *b,");
    fg_line(w, "    const i64 *index, int rank, const real *supplied)");
    fg_line(w, "{");
    fg_line(w, "setup(b, &at->shared, &at->carried, supplied);");
    fg_line(w, "at->bindings = b;");
    FG_EACH_SLOT (slot, w) {
        if (is_walked(w, slot) && is_index(w, slot))
            fg_line(w, "at->p%d = batch_offset(b[%d].strides, index, rank);", slot, slot);
        else if (is_walked(w, slot))
            fg_line(w, "at->p%d = (%s *)b[%d].data + batch_offset(b[%d].strides, index, rank);",
                    slot, type_at(w, slot), slot, slot);
    }
    fg_line(w, "}");
    fg_line(w, "");
}

static void write_pointer(fg_writer *w, int slot)
{
    fg_line(w, "const __auto_type p%d = at->p%d + line * b[%d].strides[1];", slot, slot, slot);
    if (fg_parameter_at(w, slot).access == FG_STRIDED)
        fg_line(w, "const i64 step%d = b[%d].strides[0];", slot, slot);
    if (is_index(w, slot))
        fg_line(w, "const integer ramp%d = int_ramp(step%d);", slot, slot);
}

static void write_loads(fg_writer *w, int phase)
{
    FG_EACH_NODE (ref, w->program, FG_STAGE_BODY) {
        const fg_node *node = &w->program->nodes[ref];
        if (!w->is_large && fg_is_loaded(node) && fg_is_in_phase(w, ref, phase))
            fg_line(w, "%s %v;", fg_kind_type(node->kind), ref);
    }
    fg_line(w, "if (n == LANES) {");
    fg_write_loads(w, FG_STAGE_BODY, phase, FG_MOVE_WHOLE);
    fg_line(w, "} else {");
    fg_write_loads(w, FG_STAGE_BODY, phase, FG_MOVE_PARTIAL);
    fg_line(w, "}");
}

/* A product is fused with its sum, as in an ordinary call, if its factors are at hand. */
static void write_sum(fg_writer *w, int slot, fg_move move)
{
    const int k = fg_returned_position(fg_parameter_at(w, slot));
    const fg_ref result = w->program->results[slot];
    const fg_node *node = &w->program->nodes[result];
    if (node->op == FG_OP_MUL && node->level == FG_LEVEL_ITEM && !w->is_large &&
        fg_is_in_phase(w, result, w->n_phases - 1))
        fg_line(w, "next = fg_fma(%v, %v, returned[%d]);", node->operands[0], node->operands[1], k);
    else
        fg_line(w, "next = returned[%d] + %v;", k, result);
    if (move == FG_MOVE_WHOLE)
        fg_line(w, "returned[%d] = next;", k);
    else
        fg_line(w, "returned[%d] = fg_where(first_lanes(n), next, returned[%d]);", k, k);
}

static void write_results(fg_writer *w, fg_move move, bool sums_items)
{
    FG_EACH_SLOT (slot, w) {
        const fg_parameter parameter = fg_parameter_at(w, slot);
        if (fg_is_fault_record(parameter))
            fg_write_fault_check(w, slot, move);
        else if (fg_is_written(parameter) && parameter.access == FG_SUPPLIED && sums_items)
            write_sum(w, slot, move);
        else if (fg_is_written(parameter) && parameter.access == FG_SUPPLIED)
            fg_line(w, "returned[%d] = %v;", fg_returned_position(parameter),
                    w->program->results[slot]);
        else if (fg_is_written(parameter) && is_walked(w, slot))
            fg_write_store(w, slot, move);
    }
}

static void write_scope(fg_writer *w)
{
    fg_line(w, "{");
    fg_line(w, "const fg_binding *b = at->bindings;");
    fg_line(w, "struct shared *s = &at->shared;");
    fg_line(w, "struct carried *c = &at->carried;");
    FG_EACH_SLOT (slot, w) {
        if (is_walked(w, slot))
            write_pointer(w, slot);
    }
}

static void write_phase(fg_writer *w, int phase)
{
    fg_enter_phase(w, phase);
    write_loads(w, phase);
    if (phase == 0)
        fg_write_stage(w, FG_STAGE_BODY);
    else
        fg_write_phase(w);
}

static void write_ahead(fg_writer *w)
{
    fg_line(w, "INLINE void splice_ahead(struct splice *at, i64 line, i64 first, i64 end)");
    write_scope(w);
    fg_line(w, "at->first = first;");
    for (int phase = 0; phase + 1 < w->n_phases; phase++) {
        fg_line(w, "for (i64 i = first, j = 0; i < end; i += LANES, j++) {");
        fg_line(w, "const int n = end - i < LANES ? end - i : LANES;");
        write_phase(w, phase);
        fg_line(w, "}");
    }
    fg_line(w, "}");
    fg_line(w, "");
}

static void write_call(fg_writer *w, bool sums_items)
{
    fg_line(w, "INLINE void splice(struct splice *at, i64 line, i64 i, int n,");
    fg_line(w, "    const real *supplied, real *returned)");
    write_scope(w);
    if (w->n_phases > 1)
        fg_line(w, "const i64 j = (u64)(i - at->first) / LANES;");
    write_phase(w, w->n_phases - 1);
    if (sums_items)
        fg_line(w, "real next;");
    fg_line(w, "if (n == LANES) {");
    write_results(w, FG_MOVE_WHOLE, sums_items);
    fg_line(w, "} else {");
    write_results(w, FG_MOVE_PARTIAL, sums_items);
    fg_line(w, "}");
    fg_line(w, "}");
    fg_line(w, "");
}

void fg_write_c_splice(fg_writer *w, bool sums_items)
{
    fg_line(w, "enum { FG_F32 = %d, FG_F64 = %d, FG_F16 = %d, FG_BF16 = %d, FG_I32 = %d };", FG_F32,
            FG_F64, FG_F16, FG_BF16, FG_I32);
    fg_paste(w, "", "tasks", ".h");
    write_state(w);
    write_begin(w);
    if (sums_items)
        write_ahead(w);
    write_call(w, sums_items);
}
