/* Moving vectors between registers and the parameters' memory. */
#include "jit/schedule/cpu/vectorize.h"

/* Within a factor of two, this does not matter on Zen 5. */
enum { PREFETCH_BYTES = 2048 };

/* From this many outputs on, streaming them side by side would thrash the write-combining buffers.
 * They are buffered until a block's end, and then streamed in turn. */
enum { MIN_BUFFERED_OUTPUTS = 3 };

static fg_parameter parameter_of(const fg_vectorizer *v, fg_ref access)
{
    return fg_parameter_in(v->from, (int)v->from->code[access].slot);
}

static fg_cursor *cursor_of(const fg_vectorizer *v, fg_ref access)
{
    return &v->cursors[v->from->code[access].slot];
}

/* Whether it is moved together with the other components of its struct. */
static bool is_transposed(fg_parameter parameter)
{
    return parameter.access == FG_INTERLEAVED && !fg_is_wide_integer(parameter.dtype);
}

static bool is_walked(fg_parameter parameter)
{
    return fg_has_strides(parameter) && parameter.access != FG_SUPPLIED;
}

/* Cursors */

static fg_type start_type(fg_parameter parameter)
{
    return parameter.role == FG_ROLE_INDEX ? FG_TYPE_INDEX
                                           : FG_POINTER + FG_TYPE_SCALAR + parameter.dtype;
}

static fg_ref start_at(fg_vectorizer *v, int slot, fg_ref offset)
{
    const fg_type type = start_type(fg_parameter_in(v->from, slot));
    return type == FG_TYPE_INDEX ? offset : plus(v, BINDING(v, slot, data, type), offset);
}

static fg_ref saved_start(fg_vectorizer *v, int slot)
{
    const fg_ref field = v->cursors[slot].saved;
    return OP(v, IN, type_of(v, field), field, v->at.frames[FG_FRAME_SHARED]);
}

void fg_declare_saved_cursors(fg_vectorizer *v)
{
    FG_EACH_SLOT (slot, v->from) {
        const fg_parameter parameter = fg_parameter_in(v->from, slot);
        if (is_walked(parameter))
            v->cursors[slot].saved =
                fg_append(v->to, (fg_instruction){FG_IR_FIELD, start_type(parameter),
                                                  .frame = FG_FRAME_SHARED, .field.copies = 1,
                                                  .name = "start"});
    }
}

void fg_save_cursors(fg_vectorizer *v, fg_ref index, fg_ref rank)
{
    FG_EACH_SLOT (slot, v->from) {
        if (!v->cursors[slot].saved)
            continue;
        const fg_ref offset = OP(v, BATCH_OFFSET, FG_TYPE_INDEX, binding(v, slot), index, rank);
        EFFECT(v, SET, saved_start(v, slot), start_at(v, slot, offset));
    }
}

static void open_cursor(fg_vectorizer *v, int slot)
{
    const fg_parameter parameter = fg_parameter_in(v->from, slot);
    fg_cursor *c = &v->cursors[slot];
    if (c->start || !is_walked(parameter))
        return;
    c->line_stride = let(v, "line_stride", BINDING(v, slot, strides[1], FG_TYPE_INDEX));
    if (v->at.tile) {
        const fg_ref offset = OP(v, TILE_OFFSET, FG_TYPE_INDEX, binding(v, slot), v->at.tile);
        c->start = variable(v, "p", start_at(v, slot, offset));
    } else {
        c->start = let(v, "p", plus(v, saved_start(v, slot), times(v, v->at.line, c->line_stride)));
    }
    if (parameter.access == FG_INTERLEAVED)
        c->stride = literal(v, parameter.width);
    else if (parameter.access == FG_STRIDED)
        c->stride = v->at.vector_axis
                        ? c->line_stride
                        : let(v, "stride", BINDING(v, slot, strides[0], FG_TYPE_INDEX));
    if (parameter.role == FG_ROLE_INDEX)
        c->ramp = named(v, "ramp", OP(v, RAMP, FG_INT, c->stride));
}

static bool can_be_buffered(fg_parameter parameter)
{
    return parameter.access == FG_CONTIGUOUS &&
           (parameter.dtype == FG_F32 || parameter.dtype == FG_F64);
}

static void choose_streams(fg_vectorizer *v)
{
    int n_bufferable = 0;
    FG_EACH_OP (store, v, last_phase(v), STORE) {
        const fg_parameter parameter = parameter_of(v, store);
        v->at.can_stream |= parameter.access == FG_CONTIGUOUS || is_transposed(parameter);
        n_bufferable += can_be_buffered(parameter);
    }
    v->at.buffers_outputs = v->at.lane_use == FG_LANES_ITEMS && !v->from->traits.is_large &&
                            n_bufferable >= MIN_BUFFERED_OUTPUTS;
    FG_EACH_OP (store, v, last_phase(v), STORE) {
        if (v->at.buffers_outputs && can_be_buffered(parameter_of(v, store)))
            cursor_of(v, store)->buffer = array(v, "buffer", FG_BLOCK_VECTORS);
    }
}

void fg_open_cursors(fg_vectorizer *v)
{
    FG_EACH_SLOT (slot, v->from)
        v->cursors[slot] = (fg_cursor){.saved = v->cursors[slot].saved};
    FG_EACH_OP (load, v, v->at.function, LOAD) {
        const fg_parameter parameter = parameter_of(v, load);
        cursor_of(v, load)->is_read = true;
        cursor_of(v, load)[is_transposed(parameter) ? -parameter.component : 0].is_read = true;
    }
    FG_EACH_SLOT (slot, v->from) {
        if (v->cursors[slot].is_read)
            open_cursor(v, slot);
    }
    FG_EACH_OP (store, v, v->at.function, STORE)
        open_cursor(v, (int)v->from->code[store].slot);
    if (v->at.tile && role_at(v) == FG_ITEM_LOOP)
        choose_streams(v);
}

void fg_advance_cursors(fg_vectorizer *v)
{
    FG_EACH_SLOT (slot, v->from) {
        const fg_cursor *c = &v->cursors[slot];
        if (c->start)
            EFFECT(v, SET, c->start, plus(v, c->start, c->line_stride));
    }
}

/* Where the vector at hand starts, in a line that starts at `start`. */
static fg_ref vector_in(fg_vectorizer *v, const fg_cursor *c, fg_ref start)
{
    return plus(v, start, c->stride ? times(v, v->at.i, c->stride) : v->at.i);
}

static fg_ref lanes_of(fg_vectorizer *v, fg_move move)
{
    return move == FG_MOVE_PARTIAL ? v->at.n : literal(v, v->lanes);
}

/* Loads */

static fg_ref load_supplied(fg_vectorizer *v, fg_parameter parameter)
{
    return let(v, NULL, element(v, v->at.supplied, literal(v, parameter.position)));
}

fg_ref fg_load_shared(fg_vectorizer *v, fg_ref load)
{
    const fg_instruction *it = &v->from->code[load];
    const fg_parameter parameter = parameter_of(v, load);
    const int slot = (int)it->slot;
    if (parameter.access == FG_SUPPLIED)
        return load_supplied(v, parameter);
    if (parameter.scope != FG_SCOPE_NUMBER)
        return OP(v, READ_ONE, it->type, BINDING(v, slot, data, start_type(parameter)));
    return OP(v, SPLAT, it->type,
              it->type == FG_INT ? BINDING(v, slot, integer, FG_TYPE_INDEX)
                                 : BINDING(v, slot, number, FG_TYPE_SCALAR + FG_F64));
}

void fg_load_structs(fg_vectorizer *v, fg_ref phase)
{
    const fg_ref before = v->to->count;
    FG_EACH_OP (load, v, phase, LOAD) {
        const fg_parameter parameter = parameter_of(v, load);
        fg_cursor *first = cursor_of(v, load) - parameter.component;
        if (!is_transposed(parameter) || first->structs >= before)
            continue;
        first->structs = array(v, "in", parameter.width);
        EFFECT(v, READ_STRUCTS, vector_in(v, first, first->start), first->stride, first->structs);
    }
}

/* An offset into memory must be in range even in the lanes past the last item. */
static fg_ref load_index(fg_vectorizer *v, fg_parameter index, const fg_cursor *c, fg_move move)
{
    const fg_ref first = OP(v, SPLAT, FG_INT, vector_in(v, c, c->start));
    const fg_ref all = GRAPH_OP(v, ADD, FG_INT, c->ramp, first);
    if (move != FG_MOVE_PARTIAL || index.index_kind < FG_INDEX_ELEMENTS)
        return all;
    return GRAPH_OP(v, WHERE, FG_INT, OP(v, FIRST_LANES, FG_MASK, v->at.n), all, first);
}

fg_ref fg_read_along_index(fg_vectorizer *v, fg_ref load, fg_ref start, fg_type type)
{
    const fg_cursor *c = cursor_of(v, load);
    const fg_ref first = plus(v, start, vector_in(v, c, c->start)), all = literal(v, v->lanes);
    const fg_ref value = OP(v, VARIABLE, type, 0);
    open_if(v, less(v, v->at.n, all), FG_UNLIKELY);
    EFFECT(v, SET, value, OP(v, READ_STRIDED, type, first, c->stride, v->at.n));
    open_else(v);
    EFFECT(v, SET, value, OP(v, READ_STRIDED, type, first, c->stride, all));
    close_region(v);
    return value;
}

fg_ref fg_load_vector(fg_vectorizer *v, fg_ref load, fg_move move)
{
    const fg_instruction *it = &v->from->code[load];
    const fg_parameter parameter = parameter_of(v, load);
    const fg_cursor *c = cursor_of(v, load);
    if (parameter.access == FG_SUPPLIED)
        return load_supplied(v, parameter);
    if (parameter.role == FG_ROLE_INDEX)
        return load_index(v, parameter, c, move);

    const fg_ref rows = fg_image_of(v, it->operands[0]); /* These are offsets into a table. */
    if (rows && v->at.lane_use == FG_LANES_ROWS)
        return OP(v, TAKE, it->type, c->start, rows);
    const fg_ref start =
        rows ? plus(v, c->start, OP(v, LANE, FG_TYPE_INDEX, rows, v->at.lane)) : c->start;
    if (parameter.access == FG_BROADCAST)
        return OP(v, READ_ONE, it->type, start);
    if (is_transposed(parameter) && move != FG_MOVE_PARTIAL)
        return let(v, NULL,
                   element(v, c[-parameter.component].structs, literal(v, parameter.component)));
    if (parameter.access != FG_CONTIGUOUS)
        return OP(v, READ_STRIDED, it->type, vector_in(v, c, start), c->stride, lanes_of(v, move));
    return OP(v, READ, it->type, vector_in(v, c, start), move == FG_MOVE_PARTIAL ? v->at.n : 0);
}

static void prefetch(fg_vectorizer *v, const fg_cursor *c, fg_ref distance, uint8_t flags)
{
    const fg_ref address = plus(v, vector_in(v, c, c->start), distance);
    fg_append(v->to, (fg_instruction){FG_IR_PREFETCH, FG_TYPE_NONE, .flags = flags,
                                      .operands = {address}});
}

/* Phases load in bursts, which the processor's own prefetcher does not keep up with. And only a
 * row's first sweep would wait for memory, so the second fetches the next tile while it computes.
 */
void fg_prefetch(fg_vectorizer *v)
{
    const uint32_t sweep = v->from->code[v->at.function].ordinal;
    if (!v->at.tile || role_at(v) != FG_ITEM_LOOP)
        return;
    FG_EACH_SLOT (slot, v->from) {
        const fg_parameter parameter = fg_parameter_in(v->from, slot);
        const fg_cursor *c = &v->cursors[slot];
        const int ahead = PREFETCH_BYTES / (int)fg_dtype_bytes(parameter.dtype);
        if (c->is_read && sweep == 0 && parameter.access == FG_CONTIGUOUS)
            prefetch(v, c, literal(v, ahead), 0);
        else if (c->is_read && sweep == 0 && is_transposed(parameter))
            prefetch(v, c, literal(v, ahead + parameter.component * v->lanes), 0);
        else if (c->is_read && sweep == 1 && parameter.access == FG_CONTIGUOUS)
            prefetch(v, c, times(v, v->at.height, c->line_stride), FG_STREAMING);
    }
}

/* Stores */

void fg_store_shared(fg_vectorizer *v, fg_ref store)
{
    const fg_parameter parameter = parameter_of(v, store);
    const fg_ref value = fg_image_of(v, v->from->code[store].operands[0]);
    const fg_ref data = BINDING(v, (int)v->from->code[store].slot, data, start_type(parameter));
    const fg_ref zero = literal(v, 0), place = element(v, data, zero);
    if (fg_is_narrow(parameter.dtype))
        EFFECT(v, WRITE, data, value, literal(v, 1));
    else
        EFFECT(v, SET, place, OP(v, LANE, type_of(v, place), value, zero));
}

/* A product is fused with its sum, as in an ordinary call, if its factors are at hand. */
static void give_back(fg_vectorizer *v, fg_ref store, fg_ref value, fg_move move)
{
    const fg_instruction *result = fg_operand_of(v->from, store, 0);
    const fg_ref position = literal(v, fg_returned_position(parameter_of(v, store)));
    const fg_ref place = element(v, v->at.returned, position);
    if (!v->from->spliced_into->sums_items)
        EFFECT(v, SET, place, value);
    else if (result->op == FG_OP_MUL)
        fg_update_sum(v, place,
                      GRAPH_OP(v, FMA, FG_REAL, fg_image_of(v, result->operands[0]),
                               fg_image_of(v, result->operands[1]), place),
                      move);
    else
        fg_update_sum(v, place, GRAPH_OP(v, ADD, FG_REAL, place, value), move);
}

static void write_structs(fg_vectorizer *v, const fg_cursor *first, uint8_t flags)
{
    fg_append(v->to, (fg_instruction){FG_IR_WRITE_STRUCTS, FG_TYPE_NONE, .flags = flags,
                                      .operands = {vector_in(v, first, first->start), first->stride,
                                                   first->structs}});
}

/* A large kernel treats every vector as partial. Writing a Jacobian's block lane by lane would
 * cost more than computing it, so wide structs still have a path for whole vectors. */
static void write_any_structs(fg_vectorizer *v, const fg_cursor *first)
{
    open_if(v, less(v, v->at.n, literal(v, v->lanes)), FG_UNLIKELY);
    const fg_ref k = open_for(v, "k", literal(v, 0), first->stride, 1);
    EFFECT(v, WRITE_STRIDED, plus(v, vector_in(v, first, first->start), k),
           element(v, first->structs, k), first->stride, v->at.n);
    close_region(v);
    open_else(v);
    if (v->at.can_stream) {
        open_if(v, v->at.streams, 0);
        write_structs(v, first, FG_STREAMING);
        open_else(v);
        write_structs(v, first, 0);
        close_region(v);
    } else {
        write_structs(v, first, 0);
    }
    close_region(v);
}

static bool stores_structs(const fg_vectorizer *v, fg_parameter parameter, fg_move move)
{
    return is_transposed(parameter) &&
           (move != FG_MOVE_PARTIAL ||
            (v->from->traits.is_large && parameter.width > FG_MAX_INTERLEAVED));
}

/* The components come in order, and the last one writes the structs. */
static void store_component(fg_vectorizer *v, fg_ref store, fg_ref value, fg_move move)
{
    const fg_parameter parameter = parameter_of(v, store);
    fg_cursor *first = cursor_of(v, store) - parameter.component;
    if (parameter.component == 0)
        first->structs = array(v, "out", parameter.width);
    EFFECT(v, SET, element(v, first->structs, literal(v, parameter.component)), value);
    if (parameter.component < parameter.width - 1)
        return;
    if (move == FG_MOVE_PARTIAL)
        write_any_structs(v, first);
    else
        write_structs(v, first, move == FG_MOVE_STREAMING ? FG_STREAMING : 0);
}

static void write_vector(fg_vectorizer *v, fg_ref address, fg_ref value, fg_ref lanes,
                         uint8_t flags)
{
    fg_append(v->to, (fg_instruction){FG_IR_WRITE, FG_TYPE_NONE, .flags = flags,
                                      .operands = {address, value, lanes}});
}

void fg_store_vectors(fg_vectorizer *v, fg_move move)
{
    FG_EACH_OP (store, v, last_phase(v), STORE) {
        const fg_parameter parameter = parameter_of(v, store);
        const fg_cursor *c = cursor_of(v, store);
        const fg_ref value = fg_image_of(v, v->from->code[store].operands[0]);
        const uint8_t flags =
            move == FG_MOVE_STREAMING && !fg_is_wide_integer(parameter.dtype) ? FG_STREAMING : 0;
        if (parameter.access == FG_SUPPLIED)
            give_back(v, store, value, move);
        else if (move == FG_MOVE_STREAMING && c->buffer)
            EFFECT(v, SET, element(v, c->buffer, v->at.j), value);
        else if (stores_structs(v, parameter, move))
            store_component(v, store, value, move);
        else if (parameter.access != FG_CONTIGUOUS)
            EFFECT(v, WRITE_STRIDED, vector_in(v, c, c->start), value, c->stride,
                   lanes_of(v, move));
        else
            write_vector(v, vector_in(v, c, c->start), value, move == FG_MOVE_PARTIAL ? v->at.n : 0,
                         flags);
    }
}

void fg_stream_buffers(fg_vectorizer *v)
{
    if (!v->at.buffers_outputs)
        return;
    open_if(v, v->at.streams, 0);
    const fg_ref whole =
        let(v, "whole", in_vectors(v, OP(v, MINUS, FG_TYPE_INDEX, v->at.end, v->at.first)));
    FG_EACH_OP (store, v, last_phase(v), STORE) {
        const fg_cursor *c = cursor_of(v, store);
        if (!c->buffer)
            continue;
        const fg_ref j = open_for(v, "j", literal(v, 0), whole, 1);
        const fg_ref item = plus(v, v->at.first, times(v, j, literal(v, v->lanes)));
        write_vector(v, plus(v, c->start, item), element(v, c->buffer, j), 0, FG_STREAMING);
        close_region(v);
    }
    close_region(v);
}
