#include "jit/emit/c/c.h"
#include "jit/lower/lower.h"

/* Within a factor of two, this does not matter on Zen 5. */
enum { PREFETCH_BYTES = 2048 };

/* From this many outputs on, streaming them side by side would thrash the write-combining buffers.
 * They are held until a block's end, and then streamed in turn. */
enum { MIN_HELD_OUTPUTS = 3 };

/* With more totals than this, the sums are spilled and their stores set the pace. A probe then made
 * a Hessian of 45 totals a third slower on Zen 5. */
enum { MAX_TOTALS_WITH_PROBE = 16 };

/* A loop without totals is written twice only to spare at least this many choices. */
enum { MIN_SPARED_IN_MAP = 6 };

/* What the lanes of a vector hold. */
typedef enum loop_kind {
    ITEMS,        /* of a call without rows */
    WIDE_SWEEP,   /* neighbouring columns of one row */
    NARROW_SWEEP, /* one column of neighbouring rows */
    STEP,         /* neighbouring rows */
} loop_kind;

typedef struct loop {
    fg_writer *w;
    const fg_program *program;
    int stage;
    loop_kind kind;
    const char *combine;
    bool holds_outputs;
    bool can_keep_terms;
    bool has_probe;
    bool reads[FG_MAX_PARAMETERS];
} loop;

static bool writes(const loop *l, int slot)
{
    return fg_result_stage(l->program, slot) == l->stage;
}

static void mark_reads(loop *l)
{
    FG_EACH_NODE (ref, l->program, l->stage) {
        const int slot = (int)l->program->nodes[ref].slot;
        if (!fg_is_loaded(&l->program->nodes[ref]))
            continue;
        const fg_parameter parameter = fg_parameter_at(l->w, slot);
        l->reads[slot] = true;
        l->reads[slot - parameter.component] |= fg_is_transposed(parameter);
    }
}

static bool sums_over_axes(const loop *l, int slot)
{
    return writes(l, slot) && fg_parameter_at(l->w, slot).scope == FG_SCOPE_AXES;
}

static bool sums_lines(const loop *l, int slot)
{
    return sums_over_axes(l, slot) && !l->program->signature->keeps_innermost;
}

static bool is_stored(const loop *l, int slot)
{
    return writes(l, slot) && fg_has_strides(fg_parameter_at(l->w, slot)) &&
           !sums_over_axes(l, slot);
}

static bool is_packed(fg_parameter parameter)
{
    return parameter.access == FG_CONTIGUOUS ||
           (fg_is_transposed(parameter) && parameter.component == 0);
}

static bool can_be_held(const loop *l, int slot)
{
    const fg_parameter p = fg_parameter_at(l->w, slot);
    return is_stored(l, slot) && p.access == FG_CONTIGUOUS &&
           (p.dtype == FG_F32 || p.dtype == FG_F64);
}

static bool should_hold_outputs(const loop *l)
{
    int count = 0;
    FG_EACH_SLOT (slot, l->w)
        count += can_be_held(l, slot);
    return l->kind == ITEMS && !l->w->is_large && count >= MIN_HELD_OUTPUTS;
}

static bool is_held(const loop *l, int slot)
{
    return l->holds_outputs && can_be_held(l, slot);
}

/* Reductions */

static fg_combine combine_of(const loop *l, const fg_node *reduction)
{
    return fg_ops[reduction->op].totals     ? l->program->signature->combine
           : reduction->op == FG_OP_ROW_SUM ? FG_COMBINE_SUM
                                            : FG_COMBINE_MAX;
}

/* Lanes past the last item must not reach a sum. */
static void write_update(const loop *l, const char *name, int number, fg_move move)
{
    if (move == FG_MOVE_PARTIAL)
        fg_line(l->w, "%s%d = fg_where(first_lanes(n), next, %s%d);", name, number, name, number);
    else
        fg_line(l->w, "%s%d = next;", name, number);
}

static void write_terms(const loop *l, fg_move move)
{
    FG_EACH_REDUCTION (ref, l->program, l->stage) {
        const fg_node *node = &l->program->nodes[ref];
        const char *combine = fg_combine_name(combine_of(l, node));
        const fg_ref *x = node->operands;
        if (l->kind == NARROW_SWEEP)
            fg_line(l->w, "partial%d[j] = merge_%s(partial%d[j], %v);", ref, combine, ref, x[0]);
        else if (node->op == FG_OP_DOT)
            fg_line(l->w, "next = fg_fma(%v, %v, sum%d);", x[0], x[1], ref);
        else
            fg_line(l->w, "next = merge_%s(sum%d, %v);", combine, ref, x[0]);
        if (l->kind != NARROW_SWEEP)
            write_update(l, "sum", (int)ref, move);
    }
}

static void write_kept_terms(const loop *l)
{
    fg_writer *w = l->w;
    if (!l->can_keep_terms)
        return;
    fg_line(w, "if (terms) {");
    FG_EACH_REDUCTION (ref, l->program, l->stage) {
        const fg_node *node = &l->program->nodes[ref];
        if (node->op == FG_OP_DOT)
            fg_line(w, "*terms++ = %v * %v;", node->operands[0], node->operands[1]);
        else
            fg_line(w, "*terms++ = %v;", node->operands[0]);
    }
    fg_line(w, "}");
}

static void write_reductions_start(const loop *l)
{
    FG_EACH_REDUCTION (ref, l->program, l->stage) {
        const fg_node *node = &l->program->nodes[ref];
        const char *identity = fg_combine_identity(combine_of(l, node));
        if (l->kind == NARROW_SWEEP)
            fg_line(l->w, "real *partial%d = fill(partials_of(tile, %d), width, %s);", ref,
                    (int)node->slot, identity);
        else
            fg_line(l->w, "real sum%d = splat(%s);", ref, identity);
        if (l->kind == WIDE_SWEEP && node->op == FG_OP_ROW_SUM)
            fg_line(l->w, "real earlier%d = splat(0);", ref);
    }
}

static void write_carries(const loop *l)
{
    FG_EACH_REDUCTION (ref, l->program, l->stage) {
        if (l->program->nodes[ref].op == FG_OP_ROW_SUM)
            fg_line(l->w, "if (end < width) carry(&earlier%d, &sum%d);", ref, ref);
    }
}

static void write_reductions_end(const loop *l)
{
    FG_EACH_REDUCTION (ref, l->program, l->stage) {
        const fg_node *node = &l->program->nodes[ref];
        if (node->op == FG_OP_ROW_SUM)
            fg_line(l->w, "partials_of(tile, %d)[line] = lanes_sum(earlier%d + sum%d);",
                    (int)node->slot, ref, ref);
        else if (node->op == FG_OP_ROW_MAX)
            fg_line(l->w, "partials_of(tile, %d)[line] = lanes_max(sum%d);", (int)node->slot, ref);
        else
            fg_line(l->w, "tile->totals[%d] = lanes_%s(sum%d);",
                    (int)(ref - l->program->stages[l->stage].end), l->combine, ref);
    }
}

/* Sums over axes */

static void write_axis_term(const loop *l, int slot, fg_move move)
{
    fg_writer *w = l->w;
    const fg_ref value = l->program->results[slot];
    if (sums_lines(l, slot)) {
        fg_line(w, "next = merge_%s(line%d, %v);", l->combine, slot, value);
        write_update(l, "line", slot, move);
    } else {
        fg_line(w, "*(real *)(p%d + i) = merge_%s(*(real *)(p%d + i), %v);", slot, l->combine, slot,
                value);
    }
    if (!l->program->signature->is_mean)
        return;
    if (sums_lines(l, slot)) {
        fg_line(w, "next = scaled_line%d + %v * FG_SUM_SCALE;", slot, value);
        write_update(l, "scaled_line", slot, move);
    } else {
        fg_line(w, "*(real *)(p%d + to_scaled + i) += %v * FG_SUM_SCALE;", slot, value);
    }
}

/* One vector */

static void write_results(const loop *l, fg_move move)
{
    fg_writer *w = l->w;
    FG_EACH_SLOT (slot, w) {
        const fg_ref value = l->program->results[slot];
        if (move == FG_MOVE_STREAMING && is_held(l, slot)) {
            fg_line(w, "held%d[j] = %v;", slot, value);
        } else if (is_stored(l, slot)) {
            fg_write_store(w, slot, move);
        } else if (sums_over_axes(l, slot)) {
            write_axis_term(l, slot, move);
        } else if (writes(l, slot) && fg_is_fault_record(fg_parameter_at(w, slot))) {
            fg_write_fault_check(w, slot, move);
        }
    }
}

static bool can_stream(const loop *l)
{
    bool can = false;
    FG_EACH_SLOT (slot, l->w)
        can |= is_stored(l, slot) && is_packed(fg_parameter_at(l->w, slot));
    return can && l->kind != STEP;
}

/* Phases load in bursts, which the processor's own prefetcher does not keep up with. And only a
 * row's first sweep would wait for memory, so the second fetches the next tile while it computes.
 */
static void write_prefetches(const loop *l)
{
    FG_EACH_SLOT (slot, l->w) {
        const fg_parameter p = fg_parameter_at(l->w, slot);
        const int ahead = PREFETCH_BYTES / (int)fg_dtype_bytes(p.dtype);
        if (!l->reads[slot] || l->kind == STEP)
            continue;
        if (l->stage > FG_STAGE_BODY + 1) {
            if (l->stage == FG_STAGE_BODY + 3 && p.access == FG_CONTIGUOUS)
                fg_line(l->w, "__builtin_prefetch(p%d + i + height * line_step%d, 0, 2);", slot,
                        slot);
        } else if (p.access == FG_CONTIGUOUS) {
            fg_line(l->w, "__builtin_prefetch(p%d + i + %d);", slot, ahead);
        } else if (fg_is_transposed(p)) {
            fg_line(l->w, "__builtin_prefetch(p%d + i * step%d + %d * LANES + %d);", slot, slot,
                    p.component, ahead);
        }
    }
}

/* Defines the leaves that come from the rows' other stages. */
static void write_row_values(const loop *l)
{
    FG_EACH_NODE (ref, l->program, l->stage) {
        const fg_node *node = &l->program->nodes[ref];
        if (node->op == FG_OP_SPREAD && l->kind == WIDE_SWEEP)
            fg_line(l->w, "%V = spread_%s(&%v, lane);", ref, fg_kind_type(node->kind),
                    node->operands[0]);
        else if (node->op == FG_OP_SPREAD)
            fg_line(l->w, "%V = %v;", ref, node->operands[0]);
        else if (fg_ops[node->op].reduces_row)
            fg_line(l->w, "%V = merge_chunks(tile, %d, j, merge_%s);", ref, (int)node->slot,
                    fg_combine_name(combine_of(l, node)));
    }
}

/* The last, partial vector differs only in its loads and stores, so the body is compiled once. A
 * large kernel treats every vector as partial, and so has those once too. */
static void write_inputs(const loop *l, int phase)
{
    fg_writer *w = l->w;
    bool loads = false;
    fg_line(w, w->is_large ? "const int n = i > last_whole ? width - i : LANES;"
                           : "const int n = width - i;");
    FG_EACH_NODE (ref, l->program, l->stage) {
        const fg_node *node = &l->program->nodes[ref];
        if (!w->is_large && fg_is_loaded(node) && fg_is_in_phase(w, ref, phase)) {
            fg_line(w, "%s %v;", fg_kind_type(node->kind), ref);
            loads = true;
        }
        if (node->op == FG_OP_LIFT_LIMIT && fg_is_in_phase(w, ref, phase))
            fg_line(w, "%V = lift_limit;", ref);
    }
    if (loads)
        fg_line(w, "if (__builtin_expect(i > last_whole, 0)) {");
    fg_write_loads(w, l->stage, phase, FG_MOVE_PARTIAL);
    if (loads) {
        fg_line(w, "} else {");
        fg_write_loads(w, l->stage, phase, FG_MOVE_WHOLE);
        fg_line(w, "}");
    }
}

static void write_outputs(const loop *l)
{
    fg_writer *w = l->w;
    fg_line(w, "real next;");
    write_kept_terms(l);
    if (w->is_large) {
        write_terms(l, FG_MOVE_PARTIAL);
        write_results(l, FG_MOVE_PARTIAL);
        return;
    }
    write_prefetches(l);
    fg_line(w, "if (__builtin_expect(i > last_whole, 0)) {");
    write_terms(l, FG_MOVE_PARTIAL);
    write_results(l, FG_MOVE_PARTIAL);
    fg_line(w, "} else {");
    write_terms(l, FG_MOVE_WHOLE);
    if (can_stream(l)) {
        fg_line(w, "if (streams) {");
        write_results(l, FG_MOVE_STREAMING);
        fg_line(w, "continue;");
        fg_line(w, "}");
    }
    write_results(l, FG_MOVE_WHOLE);
    fg_line(w, "}");
}

/* The loops */

static void open_vector_loop(fg_writer *w)
{
    fg_line(w, "for (i64 i = first, j = 0; i < end; i += LANES, j++) {");
}

static void write_phase(const loop *l, int phase)
{
    if (l->kind == ITEMS)
        fg_enter_phase(l->w, phase);
    if (l->kind == STEP || l->kind == NARROW_SWEEP) {
        fg_line(l->w, "struct row *restrict r = tile->rows + j;");
        write_row_values(l);
    }
    write_inputs(l, phase);
    if (phase == 0)
        fg_write_stage(l->w, l->stage);
    else
        fg_write_phase(l->w);
}

/* Whether a phase is plain arithmetic, and so is cheap to compile twice. */
static bool is_light(const loop *l, int phase)
{
    FG_EACH_NODE (ref, l->program, l->stage) {
        if (fg_ops[l->program->nodes[ref].op].heavy && fg_is_in_phase(l->w, ref, phase))
            return false;
    }
    return true;
}

/* Whether the last phase is light, and only adds to sums. */
static bool has_light_tail(const loop *l)
{
    return l->w->n_phases > 1 && l->program->n_totals > 0 && !can_stream(l) &&
           is_light(l, l->w->n_phases - 1);
}

/* A probe serves a light tail, or all the light phases at the end of a loop without totals. */
static bool choose_probe(const loop *l)
{
    fg_writer *w = l->w;
    w->first_probed_phase = w->n_phases - 1;
    if (has_light_tail(l))
        return l->program->n_totals <= MAX_TOTALS_WITH_PROBE && fg_count_spared(w) > 0;
    if (w->n_phases < 2 || l->program->n_totals > 0 || !is_light(l, w->n_phases - 1))
        return false;
    while (w->first_probed_phase > 1 && is_light(l, w->first_probed_phase - 1))
        w->first_probed_phase--;
    return fg_count_spared(w) >= MIN_SPARED_IN_MAP;
}

/* A branch between the terms and their sums keeps all terms live at once, and many are spilled. So
 * a light tail is written twice, and its copy for whole vectors has no such branch. That copy also
 * relies on the probe. */
static void write_last_phase(const loop *l)
{
    fg_writer *w = l->w;
    const bool is_doubled = has_light_tail(l);
    if (is_doubled)
        fg_line(w, "const int needs_care = %s || %s;", l->can_keep_terms ? "terms" : "0",
                l->has_probe ? "any_lane(fg_not(is_number(probe - probe)))" : "0");
    open_vector_loop(w);
    if (is_doubled)
        fg_line(w, "if (__builtin_expect(i > last_whole || needs_care, 0)) {");
    write_phase(l, w->n_phases - 1);
    write_outputs(l);
    if (!is_doubled)
        return;
    fg_line(w, "continue;");
    fg_line(w, "}");
    write_prefetches(l);
    if (l->has_probe)
        w->write_op = fg_write_op_after_probe;
    write_phase(l, w->n_phases - 1);
    fg_line(w, "real next;");
    write_terms(l, FG_MOVE_WHOLE);
    write_results(l, FG_MOVE_WHOLE);
}

static void write_held_streams(const loop *l)
{
    FG_EACH_SLOT (slot, l->w) {
        if (!is_held(l, slot))
            continue;
        fg_line(l->w, "for (i64 j = 0; streams && j < (end - first) / LANES; j++)");
        fg_line(l->w, "    stream_%s(p%d + first + j * LANES, held%d[j]);",
                fg_dtype_name(fg_parameter_at(l->w, slot).dtype), slot, slot);
    }
}

static void write_phases(const loop *l, int first, int end)
{
    for (int phase = first; phase < end; phase++) {
        if (phase == l->w->n_phases - 1) {
            write_last_phase(l);
        } else {
            open_vector_loop(l->w);
            write_phase(l, phase);
        }
        if (l->has_probe && phase < l->w->first_probed_phase)
            fg_write_probe_terms(l->w, phase);
        fg_line(l->w, "}");
    }
}

/* All of an item's loads come before any of its stores, which makes a call in place safe. */
static void write_vector_loops(const loop *l)
{
    fg_writer *w = l->w;
    const char *block = w->n_phases > 1 || l->holds_outputs ? "BLOCK"
                        : l->kind == WIDE_SWEEP             ? "FG_TILE_VECTORS"
                                                            : NULL;
    fg_line(w, "for (i64 first = 0, end; first < width; first = end) {");
    if (block)
        fg_line(w, "end = first + %s * LANES < width ? first + %s * LANES : width;", block, block);
    else
        fg_line(w, "end = width;");
    if (l->has_probe)
        fg_line(w, "real probe = splat(0);");
    if (l->has_probe && !has_light_tail(l)) {
        write_phases(l, 0, w->first_probed_phase);
        fg_line(w, "if (__builtin_expect(any_lane(fg_not(is_number(probe - probe))), 0)) {");
        write_phases(l, w->first_probed_phase, w->n_phases);
        fg_line(w, "} else {");
        w->write_op = fg_write_op_after_probe;
        write_phases(l, w->first_probed_phase, w->n_phases);
        fg_line(w, "}");
    } else {
        write_phases(l, 0, w->n_phases);
    }
    write_held_streams(l);
    if (l->kind == WIDE_SWEEP)
        write_carries(l);
    fg_line(w, "}");
}

static void write_line_end(const loop *l)
{
    fg_writer *w = l->w;
    FG_EACH_SLOT (slot, w) {
        if (sums_lines(l, slot))
            fg_line(w, "*p%d = merge_%s(splat(*p%d), splat(lanes_%s(line%d)))[0];", slot,
                    l->combine, slot, l->combine, slot);
        if (sums_lines(l, slot) && l->program->signature->is_mean)
            fg_line(w, "p%d[to_scaled] += lanes_sum(scaled_line%d);", slot, slot);
        if (sums_over_axes(l, slot))
            fg_line(w, "p%d += tile->axis_line_step;", slot);
        else if (l->reads[slot] || is_stored(l, slot))
            fg_line(w, "p%d += line_step%d;", slot, slot);
    }
}

static void write_line_loop(const loop *l)
{
    fg_writer *w = l->w;
    fg_line(w, "for (i64 line = 0; line < height; line++) {");
    FG_EACH_SLOT (slot, w) {
        if (sums_lines(l, slot))
            fg_line(w, "real line%d = splat(%s);", slot,
                    fg_combine_identity(l->program->signature->combine));
        if (sums_lines(l, slot) && l->program->signature->is_mean)
            fg_line(w, "real scaled_line%d = splat(0);", slot);
    }
    if (l->kind == WIDE_SWEEP) {
        fg_line(w, "const struct row *r = tile->rows + line / LANES;");
        fg_line(w, "const int lane = line & (LANES - 1);");
        fg_line(w, "const i64 kept_spacing = tile->axis_spacing / LANES;");
        fg_line(w, "real *kept = tile->kept ? (real *)tile->kept + line * %d * kept_spacing : 0;",
                w->program->n_kept);
        write_row_values(l);
        write_reductions_start(l);
    }
    write_vector_loops(l);
    if (l->kind == WIDE_SWEEP)
        write_reductions_end(l);
    write_line_end(l);
    fg_line(w, "}");
}

static void write_pointers(const loop *l)
{
    fg_writer *w = l->w;
    const int axis = l->kind == STEP ? 1 - l->program->signature->column_axis : 0;
    int n_axis_sums = 0;
    fg_line(w, "const i64 width = tile->extents[%d], last_whole = width - LANES;", axis);
    fg_line(w, "const i64 height = tile->extents[%d];", 1 - axis);
    fg_line(w, "const int streams = tile->streams;");
    FG_EACH_NODE (ref, l->program, l->stage) {
        if (l->program->nodes[ref].op == FG_OP_LIFT_LIMIT)
            fg_line(w, "const real lift_limit = splat(tile->is_safe ? -FG_INF : %d);",
                    FG_LIFT_BELOW);
    }
    FG_EACH_SLOT (slot, w) {
        if (sums_over_axes(l, slot)) {
            fg_line(w, "scalar *p%d = (scalar *)tile->axis_sums + %d * tile->axis_spacing;", slot,
                    n_axis_sums++);
        } else if (l->reads[slot] || is_stored(l, slot)) {
            fg_write_pointer(w, slot, axis);
            fg_line(w, "const i64 line_step%d = b[%d].strides[1];", slot, slot);
        }
        if (is_held(l, slot))
            fg_line(w, "real held%d[BLOCK];", slot);
    }
    if (n_axis_sums > 0)
        fg_line(w, "const i64 to_scaled = %d * tile->axis_spacing;", n_axis_sums);
}

static loop_kind kind_of_loop(const fg_program *program, int stage)
{
    if (!program->signature->has_rows)
        return ITEMS;
    if (program->stages[stage].level == FG_LEVEL_ROW)
        return STEP;
    return program->signature->column_axis == 0 ? WIDE_SWEEP : NARROW_SWEEP;
}

void fg_write_tile_loop(fg_writer *w, int stage)
{
    loop l = {w, w->program, stage, kind_of_loop(w->program, stage),
              fg_combine_name(w->program->signature->combine)};
    l.holds_outputs = should_hold_outputs(&l);
    l.can_keep_terms = w->program->signature->is_mean && w->program->n_totals &&
                       stage == w->program->last_stage - 1;
    mark_reads(&l);
    l.has_probe = choose_probe(&l);
    fg_enter_stage(w, stage);
    w->write_op = l.kind == WIDE_SWEEP ? fg_write_op_in_sweep : fg_write_op;
    write_pointers(&l);
    if (l.kind != WIDE_SWEEP)
        write_reductions_start(&l);
    if (l.can_keep_terms)
        fg_line(w, "real *restrict terms = tile->is_safe ? tile->terms : 0;");
    if (l.kind == STEP)
        write_vector_loops(&l);
    else
        write_line_loop(&l);
    if (l.kind == ITEMS || l.kind == STEP)
        write_reductions_end(&l);
}
