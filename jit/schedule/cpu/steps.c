/* What users' loops need of the CPU: their conditions, tapes, reads and additions. */
#include "jit/schedule/cpu/vectorize.h"

/* The lanes past the last item must keep no loop going, and add to nothing. */
static fg_ref of_items(fg_vectorizer *v, fg_ref value)
{
    if (v->at.lane_use == FG_LANES_ALIKE)
        return value;
    return type_of(v, value) == FG_MASK
               ? GRAPH_OP(v, AND, FG_MASK, value, v->at.items)
               : GRAPH_OP(v, WHERE, FG_REAL, v->at.items, value, constant(v, 0));
}

/* An offset as a part that all lanes share, and the instruction for the rest. Either may be 0. */
typedef struct split_offset {
    fg_ref scalar, rest;
} split_offset;

static split_offset split(fg_vectorizer *v, fg_ref offset)
{
    const fg_instruction *it = &v->from->code[offset];
    split_offset parts = {fg_scalar_of(v, offset)};
    for (int k = 0; !parts.scalar && it->op == FG_OP_ADD && k < 2; k++)
        parts = (split_offset){fg_scalar_of(v, it->operands[k]), it->operands[1 - k]};
    return parts.scalar ? parts : (split_offset){0, offset};
}

static fg_ref moved(fg_vectorizer *v, fg_ref pointer, split_offset offset)
{
    return offset.scalar ? plus(v, pointer, offset.scalar) : pointer;
}

static fg_ref take(fg_vectorizer *v, const fg_instruction *it)
{
    const split_offset offset = split(v, it->operands[1]);
    const fg_ref start = moved(v, fg_image_of(v, it->operands[0]), offset);
    if (!offset.rest)
        return OP(v, READ_ONE, it->type, start);
    const fg_instruction *rest = &v->from->code[offset.rest];
    if (rest->op == FG_IR_LOAD && v->at.tile && v->from->footprint.has_loops &&
        fg_parameter_in(v->from, (int)rest->slot).role == FG_ROLE_INDEX)
        return fg_read_along_index(v, offset.rest, start, it->type);
    return OP(v, TAKE, it->type, start, fg_image_of(v, offset.rest));
}

/* Dense gradients. Where all lanes add at one offset, their sum would end a long chain of dependent
 * instructions in every step. So such terms wait in a queue, until a vector's worth of them can be
 * summed together. */

static fg_ref sums_for(fg_vectorizer *v, fg_ref add)
{
    const int slot = (int)v->from->code[add].slot;
    const fg_parameter gradient = fg_parameter_in(v->from, slot);
    const fg_type type = FG_POINTER + FG_TYPE_SCALAR + gradient.dtype;
    if (gradient.is_direct)
        return BINDING(v, slot, data, type);
    return plus(v, TILE(v, dense_sums, type), BINDING(v, slot, integer, FG_TYPE_INDEX));
}

void fg_open_queues(fg_vectorizer *v)
{
    FG_EACH_OP (add, v, v->at.function, ADD_AT) {
        const fg_instruction offsets = {FG_IR_ARRAY, FG_POINTER + FG_TYPE_INDEX,
                                        .integer = v->lanes, .name = "offsets"};
        fg_queue *queue = &v->images[add].queue;
        *queue = (fg_queue){array(v, "terms", v->lanes)};
        queue->offsets = fg_append(v->to, offsets);
        queue->length = variable(v, "queued", literal(v, 0));
    }
}

static void empty_queue(fg_vectorizer *v, fg_ref add, fg_ref length)
{
    const fg_queue *queue = &v->images[add].queue;
    EFFECT(v, ADD_VECTORS, sums_for(v, add), queue->terms, queue->offsets, length);
}

void fg_close_queues(fg_vectorizer *v)
{
    FG_EACH_OP (add, v, v->at.function, ADD_AT) {
        if (v->images[add].queue.is_used)
            empty_queue(v, add, v->images[add].queue.length);
    }
}

static fg_ref add_at(fg_vectorizer *v, fg_ref add)
{
    const split_offset offset = split(v, v->from->code[add].operands[0]);
    const fg_ref terms = fg_image_of(v, v->from->code[add].operands[1]);
    if (offset.rest)
        return EFFECT(v, ADD_LANES, moved(v, sums_for(v, add), offset), terms,
                      fg_image_of(v, offset.rest), v->at.n);
    fg_queue *queue = &v->images[add].queue;
    queue->is_used = true;
    EFFECT(v, SET, element(v, queue->terms, queue->length), of_items(v, terms));
    EFFECT(v, SET, element(v, queue->offsets, queue->length), offset.scalar);
    EFFECT(v, SET, queue->length, plus(v, queue->length, literal(v, 1)));
    open_if(v, less(v, literal(v, v->lanes - 1), queue->length), FG_UNLIKELY);
    empty_queue(v, add, literal(v, v->lanes));
    EFFECT(v, SET, queue->length, literal(v, 0));
    close_region(v);
    return 0;
}

/* Loops */

void fg_declare_tapes(fg_vectorizer *v)
{
    for (fg_ref ref = 1; ref < v->from->count; ref++) {
        const fg_instruction *it = &v->from->code[ref];
        if (it->op == FG_IR_TAPE)
            v->images[ref].value = fg_append(
                v->to,
                (fg_instruction){FG_IR_FIELD, fg_pointee(it->type), .frame = FG_FRAME_CARRIED,
                                 .field.copies = (uint32_t)it->integer, .name = it->name});
    }
}

fg_ref fg_translate_step_op(fg_vectorizer *v, fg_ref ref)
{
    const fg_instruction *it = &v->from->code[ref];
    const fg_ref *x = it->operands;
    switch (it->op) {
    case FG_IR_TAKE:
        return take(v, it);
    case FG_IR_ADD_AT:
        return add_at(v, ref);
    case FG_IR_TAPE:
        return v->images[ref].value;
    case FG_IR_ELEMENT:
        return OP(v, IN, it->type, v->images[x[0]].value, v->at.frames[FG_FRAME_CARRIED],
                  fg_image_of(v, x[1]));
    case FG_IR_GIVE_UP: {
        const fg_ref source = of_items(v, fg_image_of(v, x[0])),
                     check = fg_copy_instruction(v, ref);
        v->to->code[check].op = FG_IR_CHECK;
        v->to->code[check].operands[0] = source;
        return check;
    }
    default: {
        const fg_ref scalar = fg_scalar_of(v, x[0]);
        return scalar ? scalar : OP(v, ANY_LANE, FG_TYPE_INDEX, of_items(v, fg_image_of(v, x[0])));
    }
    }
}
