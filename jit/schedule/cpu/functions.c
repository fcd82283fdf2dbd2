/* Each function's arguments, and its straight-line code on vectors. */
#include "jit/schedule/cpu/vectorize.h"

/* With more calls than this, inlining costs more compile time than it saves run time. */
enum { MAX_INLINED_CALLS = 16 };

fg_ref fg_image_of(fg_vectorizer *v, fg_ref ref)
{
    const fg_instruction *it = &v->from->code[ref];
    if (it->op != FG_IR_FIELD)
        return v->images[ref].value;
    return OP(v, IN, it->type, v->images[ref].value, v->at.frames[it->frame],
              it->field.copies > 1 ? v->at.j : 0);
}

/* The loops that levels speak of are gone in the new program. */
fg_ref fg_copy_instruction(fg_vectorizer *v, fg_ref ref)
{
    fg_instruction it = v->from->code[ref];
    it.level = 0;
    for (int k = 0; k < FG_MAX_OPERANDS; k++)
        it.operands[k] = fg_image_of(v, it.operands[k]);
    return fg_append_any(v->to, it);
}

/* Shortcuts where the lanes hold the columns of one row */

static bool is_column(const fg_program *from, const fg_instruction *it)
{
    return it->op == FG_IR_LOAD && fg_is_column_index(fg_parameter_in(from, (int)it->slot));
}

static bool is_same_along_row(const fg_instruction *it)
{
    return it->op == FG_OP_BROADCAST || it->op == FG_OP_CONSTANT ||
           (it->op == FG_IR_FIELD && it->frame == FG_FRAME_SHARED);
}

/* Nearly always no column of a vector is the row's label, and a branch finds that out for less than
 * a comparison of 64-bit lanes costs. */
static fg_ref test_label(fg_vectorizer *v, const fg_instruction *column, fg_ref label)
{
    const fg_ref first = plus(v, v->cursors[column->slot].start, v->at.i);
    const fg_ref is_label = variable(v, "is_label", OP(v, NO_LANES, FG_MASK, 0));
    const fg_ref wanted = OP(v, LANE, FG_TYPE_INDEX, label, literal(v, 0));
    open_if(v, OP(v, IS_IN_VECTOR, FG_TYPE_INDEX, wanted, first), FG_UNLIKELY);
    const fg_ref ramp = OP(v, RAMP, FG_INT, literal(v, 1));
    const fg_ref columns = GRAPH_OP(v, ADD, FG_INT, ramp, OP(v, SPLAT, FG_INT, first));
    EFFECT(v, SET, is_label, GRAPH_OP(v, EQ, FG_MASK, columns, label));
    close_region(v);
    return is_label;
}

/* If the tile has memory for it, the first sweep saves a costly value and the later ones load it.
 */
static fg_ref save_or_reuse(fg_vectorizer *v, fg_ref ref)
{
    const int number = v->from->code[ref].repeat - 1;
    const fg_ref row = times(v, literal(v, number), v->at.repeat_spacing);
    const fg_ref place = element(v, v->at.repeats, plus(v, row, in_vectors(v, v->at.i)));
    const bool is_first = !(v->repeats_so_far >> number & 1);
    const fg_ref value = is_first ? fg_copy_instruction(v, ref) : OP(v, VARIABLE, FG_REAL, 0);
    v->repeats_so_far |= 1U << number;
    open_if(v, v->at.repeats, 0);
    EFFECT(v, SET, is_first ? place : value, is_first ? value : place);
    if (!is_first) {
        open_else(v);
        EFFECT(v, SET, value, fg_copy_instruction(v, ref));
    }
    close_region(v);
    return value;
}

static fg_ref translate_along_row(fg_vectorizer *v, fg_ref ref)
{
    const fg_instruction *it = &v->from->code[ref];
    if (fg_is_heavy(it) && it->repeat)
        return save_or_reuse(v, ref);
    for (int k = 0; k < 2 && it->op == FG_OP_EQ; k++) {
        const fg_instruction *column = fg_operand_of(v->from, ref, k);
        if (is_column(v->from, column) && is_same_along_row(fg_operand_of(v->from, ref, 1 - k)))
            return test_label(v, column, fg_image_of(v, it->operands[1 - k]));
    }
    return fg_copy_instruction(v, ref);
}

/* Straight-line code */

static fg_ref translate(fg_vectorizer *v, fg_ref ref)
{
    const fg_instruction *it = &v->from->code[ref];
    const fg_lane_use use = v->at.lane_use;
    switch (it->op) {
    case FG_IR_STORE:
    case FG_IR_ACCUMULATE:
    case FG_IR_CHECK:
        return 0;
    case FG_IR_LOAD:
        return use == FG_LANES_ALIKE      ? fg_load_shared(v, ref)
               : v->from->traits.is_large ? fg_load_vector(v, ref, FG_MOVE_PARTIAL)
                                          : v->images[ref].value;
    case FG_IR_TABLE:
        return let(v, it->name, BINDING(v, (int)it->slot, data, it->type));
    case FG_IR_REDUCED:
        return fg_read_reduced(v, ref);
    case FG_OP_BROADCAST:
        return use == FG_LANES_COLUMNS ? v->images[ref].value
                                       : let(v, NULL, fg_image_of(v, it->operands[0]));
    case FG_IR_TAKE:
    case FG_IR_ADD_AT:
    case FG_IR_TAPE:
    case FG_IR_ELEMENT:
    case FG_IR_GIVE_UP:
    case FG_IR_ANY_ITEM:
        return fg_translate_step_op(v, ref);
    case FG_OP_LIFT_LIMIT:
        return v->at.lift_limit;
    case FG_IR_CALL:
        return EFFECT(v, CALL, fg_image_of(v, it->operands[0]), v->at.frames[FG_FRAME_SHARED],
                      v->at.frames[fg_frame_of_part(fg_operand_of(v->from, ref, 0))]);
    default:
        break;
    }
    const fg_ref settled = v->at.is_known_finite ? fg_settled_value(v, ref) : 0;
    if (settled)
        return settled;
    return use == FG_LANES_COLUMNS ? translate_along_row(v, ref) : fg_copy_instruction(v, ref);
}

void fg_translate(fg_vectorizer *v, fg_ref region)
{
    FG_EACH_INSIDE (ref, v->from, region) {
        v->images[ref].value = translate(v, ref);
        v->images[ref].scalar = fg_find_scalar(v, ref);
    }
}

/* Functions */

static fg_ref argument(fg_vectorizer *v, const char *name, fg_type type, uint8_t flags)
{
    return fg_append(v->to, (fg_instruction){FG_IR_ARGUMENT, type, .flags = flags, .name = name});
}

static void take_frame(fg_vectorizer *v, fg_frame frame)
{
    static const char *const names[FG_N_FRAMES] = {"s", "r", "c"};
    v->at.frames[frame] = argument(v, names[frame], FG_POINTER + FG_TYPE_FRAME + frame, 0);
}

static fg_lane_use lane_use_of(const fg_program *from, fg_ref function, fg_ref phase)
{
    if (from->code[function].role == FG_ROW_CODE)
        return FG_LANES_ROWS;
    if (from->code[function].role != FG_ITEM_LOOP)
        return FG_LANES_ALIKE;
    if (from->code[phase].binds & FG_BY_ROW)
        return FG_LANES_ITEMS;
    return from->signature->column_axis == 0 ? FG_LANES_COLUMNS : FG_LANES_ROWS;
}

static bool is_worth_flattening(const fg_vectorizer *v, fg_ref function)
{
    int calls = 0;
    FG_EACH_INSIDE (ref, v->from, function)
        calls += fg_is_heavy(&v->from->code[ref]);
    return v->at.lane_use != FG_LANES_ALIKE && calls <= MAX_INLINED_CALLS &&
           !v->from->traits.is_large && !v->from->spliced_into;
}

/* The arguments are those that jit/ir/tile.h and jit/emit/c/prelude/splice.h pass. */
static void open_function(fg_vectorizer *v, fg_ref function, fg_function_role role)
{
    const fg_instruction *own = &v->from->code[function];
    v->at = (struct fg_vector_function){function, {function}};
    FG_EACH_OP (loop, v, function, LOOP)
        v->at.phases[v->at.n_phases++] = loop;
    v->at.n_phases += v->at.n_phases == 0;
    v->at.lane_use = lane_use_of(v->from, function, v->at.phases[0]);
    v->images[function].value = fg_open_region(
        v->to, (fg_instruction){FG_IR_FUNCTION, FG_TYPE_NONE,
                                .flags = is_worth_flattening(v, function) ? FG_FLATTENED : 0,
                                .role = role, .ordinal = own->ordinal});
    if (role != FG_PART)
        v->at.bindings = argument(v, "b", FG_POINTER + FG_TYPE_BINDING, FG_READ_ONLY);
    take_frame(v, FG_FRAME_SHARED);
    take_frame(v, role == FG_PART ? fg_frame_of_part(own) : FG_FRAME_CARRIED);
}

static void build_setup(fg_vectorizer *v)
{
    if (v->from->spliced_into) {
        v->at.supplied = argument(v, "supplied", FG_POINTER + FG_REAL, FG_READ_ONLY);
        const fg_ref index = argument(v, "index", FG_POINTER + FG_TYPE_INDEX, FG_READ_ONLY);
        fg_save_cursors(v, index, argument(v, "rank", FG_TYPE_INDEX, 0));
    }
    fg_translate(v, v->at.function);
}

static void build_finish(fg_vectorizer *v)
{
    v->at.totals = argument(v, "totals", FG_POINTER + FG_TYPE_SCALAR + FG_F64, FG_READ_ONLY);
    fg_translate(v, v->at.function);
    FG_EACH_OP (store, v, v->at.function, STORE)
        fg_store_shared(v, store);
}

static void build_spliced_loop(fg_vectorizer *v, fg_function_role role)
{
    v->at.line = argument(v, "line", FG_TYPE_INDEX, 0);
    if (role == FG_LOOK_AHEAD) {
        v->at.first = argument(v, "first", FG_TYPE_INDEX, 0);
        v->at.end = argument(v, "end", FG_TYPE_INDEX, 0);
        fg_build_earlier_phases(v);
        return;
    }
    v->at.i = argument(v, "i", FG_TYPE_INDEX, 0);
    v->at.j = argument(v, "j", FG_TYPE_INDEX, 0);
    v->at.n = argument(v, "n", FG_TYPE_INDEX, 0);
    v->at.supplied = argument(v, "supplied", FG_POINTER + FG_REAL, FG_READ_ONLY);
    v->at.returned = argument(v, "returned", FG_POINTER + FG_REAL, 0);
    fg_build_last_phase(v);
}

static void build_function(fg_vectorizer *v, fg_ref function, fg_function_role role)
{
    open_function(v, function, role);
    if (role == FG_PART) {
        fg_translate(v, function);
    } else if (role == FG_SETUP) {
        build_setup(v);
    } else if (role == FG_FINISH) {
        build_finish(v);
    } else if (v->from->spliced_into) {
        build_spliced_loop(v, role);
    } else {
        v->at.tile = argument(v, "tile", FG_POINTER + FG_TYPE_TILE, FG_READ_ONLY);
        fg_build_tile_loops(v);
    }
    close_region(v);
}

static void vectorize(fg_vectorizer *v)
{
    const fg_program *from = v->from;
    const bool looks_ahead = from->spliced_into && from->spliced_into->sums_items;
    v->to->traits.has_safe_run = from->signature->is_mean;
    FG_EACH_INSTRUCTION (it, from) {
        v->to->traits.has_safe_run |= it->op == FG_OP_LIFT_LIMIT;
        if (it->op == FG_IR_SET)
            v->images[it->operands[0]].definition = it->operands[1];
    }
    if (from->spliced_into)
        fg_declare_saved_cursors(v);
    fg_declare_tapes(v);
    for (fg_ref ref = 1; ref < from->count; ref = fg_next(from, ref)) {
        const fg_instruction *it = &from->code[ref];
        if (it->op == FG_OP_CONSTANT || it->op == FG_IR_FIELD)
            v->images[ref].value = fg_copy_instruction(v, ref);
        if (it->op == FG_IR_FUNCTION && it->role == FG_ITEM_LOOP && looks_ahead)
            build_function(v, ref, FG_LOOK_AHEAD);
        if (it->op == FG_IR_FUNCTION)
            build_function(v, ref, it->role);
    }
}

fg_status fg_vectorize(fg_program *program, const fg_program *before)
{
    const int real_bytes = (int)fg_dtype_bytes(program->signature->dtype);
    fg_vectorizer v = {program, before, program->target.vector_bytes / real_bytes};
    v.images = fg_allocate(before->count, sizeof *v.images);
    v.cursors = fg_allocate(program->signature->n_parameters, sizeof *v.cursors);
    const bool has_memory = v.images && v.cursors;
    if (has_memory)
        vectorize(&v);
    fg_free(v.images);
    fg_free(v.cursors);
    return has_memory ? FG_OK : FG_ERR_NOMEM;
}
