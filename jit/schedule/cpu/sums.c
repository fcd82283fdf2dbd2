/* Where the CPU keeps each kind of accumulator while it runs through a tile.
 *
 *   A total                 has a vector for the whole tile.
 *   A row's reduction       has a vector for the line if lanes are columns, and else the row's lane
 *                           of the tile's partials.
 *   A sum over axes         has a vector for the line if that axis is summed, and else the item's
 *                           place among the tile's axis sums. */
#include "jit/schedule/cpu/vectorize.h"

/* Visits each accumulator that the function feeds, if it has this scope. */
#define EACH_SUM(sum, v, wanted_scope)                                                             \
    FG_EACH_OP (term, v, last_phase(v), ACCUMULATE)                                                \
        for (fg_ref sum = (v)->from->code[term].operands[0];                                       \
             sum && (v)->from->code[sum].scope == (wanted_scope); sum = 0)

static fg_ref identity_of(fg_vectorizer *v, fg_ref sum)
{
    const fg_combine combine = v->from->code[sum].combine;
    return constant(v, combine == FG_COMBINE_SUM   ? 0
                       : combine == FG_COMBINE_MAX ? -INFINITY
                                                   : INFINITY);
}

static fg_ref merge(fg_vectorizer *v, fg_ref sum, fg_ref a, fg_ref b)
{
    return fg_append(v->to,
                     (fg_instruction){FG_IR_MERGE, FG_REAL, .combine = v->from->code[sum].combine,
                                      .operands = {a, b}});
}

static fg_ref fold(fg_vectorizer *v, fg_ref sum, fg_type type, fg_ref lanes)
{
    return fg_append(v->to,
                     (fg_instruction){FG_IR_FOLD, type, .combine = v->from->code[sum].combine,
                                      .operands = {lanes}});
}

static fg_ref number_of(fg_vectorizer *v, fg_ref sum)
{
    return literal(v, v->from->code[sum].accumulator.number);
}

static fg_ref as_vectors(fg_vectorizer *v, fg_ref scalars)
{
    return OP(v, CAST, FG_POINTER + FG_REAL, scalars);
}

/* There is one for each of the tile's rows. */
static fg_ref partials_of(fg_vectorizer *v, fg_ref sum)
{
    const fg_ref offset = times(v, number_of(v, sum), TILE(v, partial_spacing, FG_TYPE_INDEX));
    return plus(v, TILE(v, partials, FG_POINTER + scalar_type(v)), offset);
}

static fg_cursor *cursor_of(const fg_vectorizer *v, fg_ref axis_sum)
{
    return &v->cursors[v->from->code[axis_sum].accumulator.slot];
}

static bool sums_lines(const fg_vectorizer *v)
{
    return !v->from->signature->keeps_innermost;
}

/* Beginning */

static void clear_partials(fg_vectorizer *v, fg_ref sum)
{
    const fg_ref partials = let(v, "partials", partials_of(v, sum));
    const fg_ref i = open_for(v, "i", literal(v, 0), v->at.width, v->lanes);
    EFFECT(v, SET, element(v, as_vectors(v, plus(v, partials, i)), literal(v, 0)),
           identity_of(v, sum));
    close_region(v);
    v->images[sum].value = as_vectors(v, partials);
}

void fg_begin_tile_sums(fg_vectorizer *v)
{
    const fg_ref spacing = TILE(v, axis_spacing, FG_TYPE_INDEX);
    v->at.to_scaled =
        let(v, "to_scaled", times(v, literal(v, v->from->traits.n_axis_sums), spacing));
    EACH_SUM (sum, v, FG_SCOPE_AXES) {
        const fg_ref all = TILE(v, axis_sums, FG_POINTER + scalar_type(v));
        cursor_of(v, sum)->start =
            variable(v, "p", plus(v, all, times(v, number_of(v, sum), spacing)));
        cursor_of(v, sum)->line_stride = TILE(v, axis_line_stride, FG_TYPE_INDEX);
    }
    EACH_SUM (sum, v, FG_SCOPE_ROW) {
        if (v->at.lane_use == FG_LANES_ROWS)
            clear_partials(v, sum);
    }
    EACH_SUM (sum, v, FG_SCOPE_SHARED) {
        v->images[sum].value = variable(v, "sum", identity_of(v, sum));
        if (v->from->signature->is_mean && !v->at.terms)
            v->at.terms = variable(
                v, "terms",
                only_if(v, TILE(v, is_safe, FG_TYPE_INDEX), TILE(v, terms, FG_POINTER + FG_REAL)));
    }
}

void fg_begin_line_sums(fg_vectorizer *v)
{
    EACH_SUM (sum, v, FG_SCOPE_AXES) {
        if (!sums_lines(v))
            continue;
        v->images[sum].value = variable(v, "sum", identity_of(v, sum));
        v->images[sum].second_sum = variable(v, "scaled", constant(v, 0));
    }
    EACH_SUM (sum, v, FG_SCOPE_ROW) {
        if (v->at.lane_use != FG_LANES_COLUMNS)
            continue;
        v->images[sum].value = variable(v, "sum", identity_of(v, sum));
        v->images[sum].second_sum = variable(v, "earlier", constant(v, 0));
    }
}

/* Adding terms */

void fg_update_sum(fg_vectorizer *v, fg_ref sum, fg_ref next, fg_move move)
{
    if (move == FG_MOVE_PARTIAL)
        next = GRAPH_OP(v, WHERE, FG_REAL, OP(v, FIRST_LANES, FG_MASK, v->at.n), next, sum);
    EFFECT(v, SET, sum, next);
}

/* Memory has room for the lanes past the last item, and nothing reads them. */
static void add_in_memory(fg_vectorizer *v, fg_ref sum, fg_ref place, fg_ref term)
{
    EFFECT(v, SET, place, merge(v, sum, place, term));
}

static void add_in_register(fg_vectorizer *v, fg_ref sum, fg_ref running, fg_ref term, fg_move move)
{
    fg_update_sum(v, running, merge(v, sum, running, term), move);
}

static void add_axis_term(fg_vectorizer *v, fg_ref sum, fg_ref term, bool is_scaled, fg_move move)
{
    const fg_image *own = &v->images[sum];
    if (sums_lines(v)) {
        add_in_register(v, sum, is_scaled ? own->second_sum : own->value, term, move);
        return;
    }
    const fg_ref plain = plus(v, cursor_of(v, sum)->start, v->at.i);
    const fg_ref address = is_scaled ? plus(v, plain, v->at.to_scaled) : plain;
    add_in_memory(v, sum, element(v, as_vectors(v, address), literal(v, 0)), term);
}

void fg_add_terms(fg_vectorizer *v, fg_move move)
{
    FG_EACH_OP (ref, v, last_phase(v), ACCUMULATE) {
        const fg_ref *x = v->from->code[ref].operands, sum = x[0], running = v->images[sum].value;
        const fg_ref term = fg_image_of(v, x[1]), factor = fg_image_of(v, x[2]);
        const fg_scope scope = v->from->code[sum].scope;
        if (scope == FG_SCOPE_AXES)
            add_axis_term(v, sum, term, false, move);
        else if (scope == FG_SCOPE_ROW && v->at.lane_use == FG_LANES_ROWS)
            add_in_memory(v, sum, element(v, running, v->at.j), term);
        else if (factor)
            fg_update_sum(v, running, GRAPH_OP(v, FMA, FG_REAL, term, factor, running), move);
        else
            add_in_register(v, sum, running, term, move);
        if (scope == FG_SCOPE_AXES && v->from->signature->is_mean)
            add_axis_term(v, sum, GRAPH_OP(v, MUL, FG_REAL, term, constant(v, FG_SUM_SCALE)), true,
                          move);
    }
}

/* A mean's safe run only saves the terms, from which the back end finds the scaled totals. */
void fg_save_terms(fg_vectorizer *v)
{
    if (!v->at.terms)
        return;
    open_if(v, v->at.terms, 0);
    EACH_SUM (sum, v, FG_SCOPE_SHARED) {
        const fg_ref *x = v->from->code[term].operands;
        fg_ref value = fg_image_of(v, x[1]);
        if (x[2])
            value = GRAPH_OP(v, MUL, FG_REAL, value, fg_image_of(v, x[2]));
        EFFECT(v, SET, element(v, v->at.terms, number_of(v, sum)), value);
    }
    EFFECT(v, SET, v->at.terms, plus(v, v->at.terms, literal(v, v->from->traits.n_totals)));
    close_region(v);
}

/* Ending */

/* Moves a sum into the earlier ones, and leaves it with what that lost to rounding. */
static void carry(fg_vectorizer *v, fg_ref earlier, fg_ref sum)
{
    const fg_ref both = GRAPH_OP(v, ADD, FG_REAL, earlier, sum);
    const fg_ref moved = GRAPH_OP(v, SUB, FG_REAL, both, earlier);
    const fg_ref stayed = GRAPH_OP(v, SUB, FG_REAL, both, moved);
    const fg_ref lost_of_earlier = GRAPH_OP(v, SUB, FG_REAL, earlier, stayed);
    const fg_ref lost =
        GRAPH_OP(v, ADD, FG_REAL, lost_of_earlier, GRAPH_OP(v, SUB, FG_REAL, sum, moved));
    const fg_ref is_number = GRAPH_OP(v, EQ, FG_MASK, lost, lost);
    EFFECT(v, SET, sum, GRAPH_OP(v, WHERE, FG_REAL, is_number, lost, constant(v, 0)));
    EFFECT(v, SET, earlier, both);
}

static bool is_carried(const fg_vectorizer *v, fg_ref row_sum)
{
    return v->at.lane_use == FG_LANES_COLUMNS && v->from->code[row_sum].combine == FG_COMBINE_SUM;
}

void fg_end_block_sums(fg_vectorizer *v)
{
    EACH_SUM (sum, v, FG_SCOPE_ROW) {
        if (!is_carried(v, sum))
            continue;
        open_if(v, less(v, v->at.end, v->at.width), 0);
        carry(v, v->images[sum].second_sum, v->images[sum].value);
        close_region(v);
    }
}

static void add_line_to_axis_sum(fg_vectorizer *v, fg_ref sum, fg_ref offset, fg_ref lanes)
{
    const fg_ref place = element(v, cursor_of(v, sum)->start, offset);
    const fg_ref earlier = OP(v, SPLAT, FG_REAL, place);
    const fg_ref both =
        merge(v, sum, earlier, OP(v, SPLAT, FG_REAL, fold(v, sum, scalar_type(v), lanes)));
    EFFECT(v, SET, place, OP(v, LANE, scalar_type(v), both, literal(v, 0)));
}

void fg_end_line_sums(fg_vectorizer *v)
{
    EACH_SUM (sum, v, FG_SCOPE_ROW) {
        const fg_image *own = &v->images[sum];
        if (v->at.lane_use != FG_LANES_COLUMNS)
            continue;
        const fg_ref lanes =
            is_carried(v, sum) ? merge(v, sum, own->second_sum, own->value) : own->value;
        const fg_ref result = fold(v, sum, scalar_type(v), lanes);
        EFFECT(v, SET, element(v, partials_of(v, sum), v->at.line), result);
    }
    EACH_SUM (sum, v, FG_SCOPE_AXES) {
        if (sums_lines(v))
            add_line_to_axis_sum(v, sum, literal(v, 0), v->images[sum].value);
        if (sums_lines(v) && v->from->signature->is_mean)
            add_line_to_axis_sum(v, sum, v->at.to_scaled, v->images[sum].second_sum);
    }
}

void fg_end_tile_sums(fg_vectorizer *v)
{
    const fg_type type = FG_TYPE_SCALAR + FG_F64;
    EACH_SUM (sum, v, FG_SCOPE_SHARED) {
        const fg_ref result = fold(v, sum, type, v->images[sum].value);
        EFFECT(v, SET, element(v, TILE(v, totals, FG_POINTER + type), number_of(v, sum)), result);
    }
}

/* Reading the results */

/* A sweep that was cut into chunks has left a partial result for each. */
static fg_ref merge_chunks(fg_vectorizer *v, fg_ref sum)
{
    const fg_ref partials = let(v, "partials", plus(v, partials_of(v, sum), v->at.i));
    const fg_ref zero = literal(v, 0);
    const fg_ref merged = variable(v, "reduced", element(v, as_vectors(v, partials), zero));
    const fg_ref chunk = open_for(v, "chunk", literal(v, 1), TILE(v, n_chunks, FG_TYPE_INDEX), 1);
    const fg_ref own = plus(v, partials, times(v, chunk, TILE(v, chunk_spacing, FG_TYPE_INDEX)));
    EFFECT(v, SET, merged, merge(v, sum, merged, element(v, as_vectors(v, own), zero)));
    close_region(v);
    return merged;
}

fg_ref fg_read_reduced(fg_vectorizer *v, fg_ref reduced)
{
    const fg_instruction *it = &v->from->code[reduced], *sum = fg_operand_of(v->from, reduced, 0);
    if (sum->scope == FG_SCOPE_ROW)
        return merge_chunks(v, it->operands[0]);
    const uint32_t first = it->flags & FG_SCALED ? v->from->traits.n_totals : 0;
    return OP(v, SPLAT, FG_REAL,
              element(v, v->at.totals, literal(v, first + sum->accumulator.number)));
}
