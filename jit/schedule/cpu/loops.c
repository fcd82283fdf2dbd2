/* The loops of a function over one tile, from the inside out:
 *
 *     for each line                 (row code has no lines)
 *         for each block
 *             for each phase
 *                 for each vector
 *
 * A pre-written kernel has loops of its own, and calls a spliced function for one vector. All of an
 * item's loads come before any of its stores, which makes a call in place safe. */
#include "jit/lower/lower.h"
#include "jit/schedule/cpu/vectorize.h"

static fg_ref least(fg_vectorizer *v, fg_ref a, fg_ref b)
{
    return OP(v, SELECT, FG_TYPE_INDEX, less(v, a, b), a, b);
}

/* One vector */

static fg_ref is_partial(fg_vectorizer *v)
{
    return v->at.tile ? less(v, v->at.last_whole, v->at.i) : less(v, v->at.n, literal(v, v->lanes));
}

static void mark_items(fg_vectorizer *v)
{
    if (v->from->traits.is_sequential)
        v->at.items = named(v, "items", OP(v, FIRST_LANES, FG_MASK, v->at.n));
}

static void load_whole(fg_vectorizer *v, fg_ref phase)
{
    fg_load_structs(v, phase);
    FG_EACH_OP (load, v, phase, LOAD)
        v->images[load].value = fg_load_vector(v, load, FG_MOVE_WHOLE);
}

/* The last, partial vector differs only in its loads and stores, so the rest is compiled once. A
 * large kernel treats every vector as partial, and so has those once too. */
static void load_whole_or_partial(fg_vectorizer *v, fg_ref phase)
{
    bool loads = false;
    FG_EACH_OP (load, v, phase, LOAD) {
        v->images[load].value = OP(v, VARIABLE, v->from->code[load].type, 0);
        loads = true;
    }
    if (!loads)
        return;
    open_if(v, is_partial(v), FG_UNLIKELY);
    FG_EACH_OP (load, v, phase, LOAD)
        EFFECT(v, SET, v->images[load].value, fg_load_vector(v, load, FG_MOVE_PARTIAL));
    open_else(v);
    fg_load_structs(v, phase);
    FG_EACH_OP (load, v, phase, LOAD)
        EFFECT(v, SET, v->images[load].value, fg_load_vector(v, load, FG_MOVE_WHOLE));
    close_region(v);
}

static void compute(fg_vectorizer *v, fg_ref phase)
{
    if (!v->from->traits.is_large)
        load_whole_or_partial(v, phase);
    fg_translate(v, phase);
}

static void check_indices(fg_vectorizer *v, fg_move move)
{
    FG_EACH_OP (check, v, last_phase(v), CHECK) {
        const fg_ref source = fg_image_of(v, v->from->code[check].operands[0]),
                     zero = constant(v, 0);
        const fg_ref is_bad = GRAPH_OP(v, LT, FG_MASK, zero, GRAPH_OP(v, ABS, FG_REAL, source));
        open_if(v, OP(v, ANY_LANE, FG_TYPE_INDEX, is_bad), FG_UNLIKELY);
        const fg_ref of_items =
            move == FG_MOVE_PARTIAL
                ? GRAPH_OP(v, WHERE, FG_REAL, OP(v, FIRST_LANES, FG_MASK, v->at.n), source, zero)
                : source;
        const fg_ref copy = fg_copy_instruction(v, check);
        v->to->code[copy].operands[0] = of_items;
        close_region(v);
    }
}

static void finish_vector(fg_vectorizer *v, fg_move move)
{
    fg_add_terms(v, move);
    check_indices(v, move);
    if (move == FG_MOVE_WHOLE && v->at.can_stream) {
        open_if(v, v->at.streams, 0);
        fg_store_vectors(v, FG_MOVE_STREAMING);
        open_else(v);
        fg_store_vectors(v, move);
        close_region(v);
    } else {
        fg_store_vectors(v, move);
    }
}

static void compute_and_finish(fg_vectorizer *v)
{
    compute(v, last_phase(v));
    fg_save_terms(v);
    if (v->from->traits.is_large) {
        finish_vector(v, FG_MOVE_PARTIAL);
        return;
    }
    fg_prefetch(v);
    open_if(v, is_partial(v), FG_UNLIKELY);
    finish_vector(v, FG_MOVE_PARTIAL);
    open_else(v);
    finish_vector(v, FG_MOVE_WHOLE);
    close_region(v);
}

/* One block */

static fg_ref rows_at(fg_vectorizer *v, fg_ref vector)
{
    return let(v, "r", plus(v, TILE(v, rows, FG_POINTER + FG_TYPE_FRAME + FG_FRAME_ROW), vector));
}

/* The count of the block's vectors goes on from where it is. */
static void open_vectors_between(fg_vectorizer *v, fg_ref first, fg_ref end)
{
    v->at.i = open_for(v, "i", first, end, v->lanes);
    const fg_ref left = OP(v, MINUS, FG_TYPE_INDEX, v->at.tile ? v->at.width : v->at.end, v->at.i);
    const bool counts_always = v->from->traits.is_large || v->from->traits.is_sequential;
    v->at.n = let(v, "n", counts_always ? least(v, left, literal(v, v->lanes)) : left);
    mark_items(v);
    if (v->at.lane_use == FG_LANES_ROWS)
        v->at.frames[FG_FRAME_ROW] = rows_at(v, v->at.j);
}

static void open_vector_loop(fg_vectorizer *v)
{
    v->at.j = variable(v, "j", literal(v, 0));
    open_vectors_between(v, v->at.first, v->at.end);
}

static void close_vector_loop(fg_vectorizer *v)
{
    EFFECT(v, SET, v->at.j, plus(v, v->at.j, literal(v, 1)));
    close_region(v);
}

/* A branch between the terms and their sums keeps all terms live at once, and many are spilled. So
 * a light tail has two loops. The first takes whole vectors, with no branch and no guards. The
 * second takes what is left, which is the whole block if that needs care. */
static void build_light_tail(fg_vectorizer *v)
{
    const fg_ref saves_terms = v->at.terms ? v->at.terms : literal(v, 0);
    const fg_ref needs_guards = v->at.witness ? fg_witness_is_not_finite(v) : literal(v, 0);
    const fg_ref needs_care = OP(v, EITHER, FG_TYPE_INDEX, saves_terms, needs_guards);
    const fg_ref whole_end = least(v, v->at.end, plus(v, v->at.last_whole, literal(v, 1)));
    const fg_ref plain_end =
        let(v, "plain_end", OP(v, SELECT, FG_TYPE_INDEX, needs_care, v->at.first, whole_end));
    v->at.j = variable(v, "j", literal(v, 0));

    open_vectors_between(v, v->at.first, plain_end);
    v->at.is_known_finite = v->at.witness;
    fg_prefetch(v);
    load_whole(v, last_phase(v));
    fg_translate(v, last_phase(v));
    finish_vector(v, FG_MOVE_WHOLE);
    close_vector_loop(v);

    const fg_ref rest = plus(v, v->at.first, times(v, v->at.j, literal(v, v->lanes)));
    open_vectors_between(v, rest, v->at.end);
    v->at.is_known_finite = false;
    compute_and_finish(v);
    close_vector_loop(v);
}

static void build_phases(fg_vectorizer *v, int begin, int end)
{
    for (int phase = begin; phase < end; phase++) {
        const bool is_last = phase == v->at.n_phases - 1;
        if (is_last && fg_has_light_tail(v)) {
            build_light_tail(v);
            return;
        }
        open_vector_loop(v);
        if (is_last)
            compute_and_finish(v);
        else
            compute(v, v->at.phases[phase]);
        if (phase < v->at.first_unguarded_phase)
            fg_add_to_witness(v, v->at.phases[phase]);
        close_vector_loop(v);
    }
}

static void build_block(fg_vectorizer *v)
{
    const int unguarded = v->at.first_unguarded_phase;
    if (unguarded)
        v->at.witness = variable(v, "witness", constant(v, 0));
    if (!unguarded || fg_has_light_tail(v)) {
        build_phases(v, 0, v->at.n_phases);
        return;
    }
    build_phases(v, 0, unguarded);
    open_if(v, fg_witness_is_not_finite(v), FG_UNLIKELY);
    build_phases(v, unguarded, v->at.n_phases);
    open_else(v);
    v->at.is_known_finite = true;
    build_phases(v, unguarded, v->at.n_phases);
    close_region(v);
}

/* One line */

/* In vectors, or 0 if a line is one block. */
static int block_length(const fg_vectorizer *v)
{
    if (v->at.n_phases > 1 || v->at.buffers_outputs)
        return FG_BLOCK_VECTORS;
    return v->at.lane_use == FG_LANES_COLUMNS ? FG_TILE_VECTORS : 0;
}

static void build_blocks(fg_vectorizer *v)
{
    const int items = block_length(v) * v->lanes;
    v->at.first = literal(v, 0);
    v->at.end = v->at.width;
    if (items) {
        v->at.first = open_for(v, "first", v->at.first, v->at.width, items);
        v->at.end = let(v, "end", least(v, plus(v, v->at.first, literal(v, items)), v->at.width));
    }
    build_block(v);
    fg_stream_buffers(v);
    fg_end_block_sums(v);
    if (items)
        close_region(v);
}

/* A mask has no lanes to pick from, so it goes by way of reals. */
static fg_ref broadcast_from_row(fg_vectorizer *v, fg_ref of_rows)
{
    const fg_type type = type_of(v, of_rows);
    if (type != FG_MASK) {
        const fg_type scalar = type == FG_REAL  ? scalar_type(v)
                               : type == FG_INT ? FG_TYPE_INDEX
                                                : FG_TYPE_SCALAR + FG_F64;
        return OP(v, SPLAT, type, OP(v, LANE, scalar, of_rows, v->at.lane));
    }
    const fg_ref one = constant(v, 1);
    const fg_ref reals = GRAPH_OP(v, WHERE, FG_REAL, of_rows, one, constant(v, 0));
    return GRAPH_OP(v, EQ, FG_MASK, broadcast_from_row(v, reals), one);
}

/* The line is a row, whose values are in one lane of a row frame. */
static void enter_row(fg_vectorizer *v)
{
    const fg_ref line = v->at.line, repeats = TILE(v, repeats, FG_POINTER + FG_REAL);
    v->at.frames[FG_FRAME_ROW] = rows_at(v, in_vectors(v, line));
    v->at.lane = let(v, "lane", OP(v, REMAINDER, FG_TYPE_INDEX, line, literal(v, v->lanes)));
    v->at.repeat_spacing =
        let(v, "repeat_spacing", in_vectors(v, TILE(v, axis_spacing, FG_TYPE_INDEX)));
    const fg_ref earlier = times(v, line, literal(v, v->from->footprint.n_repeats));
    v->at.repeats =
        let(v, "repeats",
            only_if(v, repeats, plus(v, repeats, times(v, earlier, v->at.repeat_spacing))));
    FG_EACH_INSIDE (ref, v->from, last_phase(v)) {
        const fg_instruction *it = &v->from->code[ref];
        if (it->op == FG_OP_BROADCAST)
            v->images[ref].value = broadcast_from_row(v, fg_image_of(v, it->operands[0]));
    }
}

static void build_lines(fg_vectorizer *v)
{
    v->at.height = let(v, "height", TILE(v, extents[1], FG_TYPE_INDEX));
    v->at.line = open_for(v, "line", literal(v, 0), v->at.height, 1);
    if (v->at.lane_use == FG_LANES_COLUMNS)
        enter_row(v);
    fg_begin_line_sums(v);
    build_blocks(v);
    fg_end_line_sums(v);
    fg_advance_cursors(v);
    close_region(v);
}

/* Whole functions */

void fg_build_tile_loops(fg_vectorizer *v)
{
    const bool is_row_code = role_at(v) == FG_ROW_CODE;
    v->at.vector_axis = is_row_code ? 1 - v->from->signature->column_axis : 0;
    v->at.width = let(v, "width",
                      v->at.vector_axis ? TILE(v, extents[1], FG_TYPE_INDEX)
                                        : TILE(v, extents[0], FG_TYPE_INDEX));
    v->at.last_whole =
        let(v, "last_whole", OP(v, MINUS, FG_TYPE_INDEX, v->at.width, literal(v, v->lanes)));
    v->at.streams = let(v, "streams", TILE(v, streams, FG_TYPE_INDEX));
    v->at.lift_limit = let(v, "lift_limit",
                           OP(v, SELECT, FG_REAL, TILE(v, is_safe, FG_TYPE_INDEX),
                              constant(v, -INFINITY), constant(v, FG_LIFT_BELOW)));
    fg_open_cursors(v);
    fg_choose_unguarded_phases(v);
    fg_begin_tile_sums(v);
    fg_open_queues(v);
    if (is_row_code)
        build_blocks(v);
    else
        build_lines(v);
    fg_close_queues(v);
    fg_end_tile_sums(v);
}

void fg_build_earlier_phases(fg_vectorizer *v)
{
    fg_open_cursors(v);
    build_phases(v, 0, v->at.n_phases - 1);
}

void fg_build_last_phase(fg_vectorizer *v)
{
    mark_items(v);
    fg_open_cursors(v);
    compute_and_finish(v);
}
