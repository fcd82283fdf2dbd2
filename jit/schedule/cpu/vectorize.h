/* The parts of the pass that makes an outlined program concrete for the CPU's vector units.
 *
 * A kernel has only the loops over one tile: see jit/ir/tile.h. The back end walks the tiles and
 * adds up their sums, which keeps each kernel small and quick to compile. Setup and finish use
 * vectors too, so that a function gives the same bits at every level. */
#ifndef FG_JIT_SCHEDULE_CPU_VECTORIZE_H
#define FG_JIT_SCHEDULE_CPU_VECTORIZE_H

#include "jit/ir/tile.h"
#include "jit/schedule/schedule.h"

/* What the lanes of a vector hold. */
typedef enum fg_lane_use {
    FG_LANES_ALIKE,   /* Setup and finish have the same value in all. */
    FG_LANES_ITEMS,   /* They are neighbouring items of a call without rows. */
    FG_LANES_COLUMNS, /* They are neighbouring columns of one row. */
    FG_LANES_ROWS, /* They are neighbouring rows, as in all row code and in sweeps of short rows. */
} fg_lane_use;

typedef enum fg_move { FG_MOVE_PARTIAL, FG_MOVE_WHOLE, FG_MOVE_STREAMING } fg_move;

/* How the function at hand walks through a parameter. */
typedef struct fg_cursor {
    fg_ref start; /* This is the address of the line at hand, or for an index its value there. */
    fg_ref stride, line_stride;
    fg_ref ramp;    /* An index has these multiples of its stride. */
    fg_ref structs; /* This array holds the components of the structs at hand. */
    fg_ref buffer;  /* This array holds a block of an output, until it is streamed. */
    fg_ref saved;   /* A spliced function's setup leaves the start in this field. */
    bool is_read;
} fg_cursor;

/* Terms that wait to be added to a dense gradient: see steps.c. */
typedef struct fg_queue {
    fg_ref terms, offsets, length;
    bool is_used;
} fg_queue;

/* What an instruction of the outlined program has become. */
typedef struct fg_image {
    fg_ref value;
    /* A row's accumulator has the sum of its earlier blocks here, and one over axes its scaled
     * form. */
    fg_ref second_sum;
    fg_queue queue;    /* Only an add_at has one. */
    fg_ref scalar;     /* See scalars.c. */
    fg_ref definition; /* In the outlined program, a field is set to this. */
} fg_image;

typedef struct fg_vectorizer {
    fg_program *to;
    const fg_program *from;
    int lanes;
    fg_image *images;
    fg_cursor *cursors;
    unsigned repeats_so_far; /* There is a bit for each repeated value that a sweep has saved. */

    /* All that follows belongs to the function at hand. These are in the outlined program. */
    struct fg_vector_function {
        fg_ref function;
        fg_ref phases[FG_MAX_PHASES]; /* Row code has itself as its only phase. */
        int n_phases;
        fg_lane_use lane_use;
        int vector_axis;           /* The vectors run along this axis of the tile. */
        int first_unguarded_phase; /* See guards.c. This is 0 if no guard is skipped. */
        bool is_known_finite;
        bool buffers_outputs, can_stream;

        /* These are in the new program, and 0 where the function has none. */
        fg_ref bindings, frames[FG_N_FRAMES], tile, totals, supplied, returned;
        fg_ref width, height, last_whole, streams, lift_limit, terms, to_scaled;
        fg_ref line, lane, repeats, repeat_spacing;
        fg_ref first, end, witness; /* These belong to the block at hand. */
        fg_ref i, j,
            n; /* The vector at hand starts at item i, is the block's j-th, and has n items. */
        fg_ref items; /* This is a mask of their lanes. */
    } at;
} fg_vectorizer;

#define FG_EACH_OP(ref, v, region, id)                                                             \
    FG_EACH_INSIDE (ref, (v)->from, region)                                                        \
        if ((v)->from->code[ref].op == FG_IR_##id)

/* functions.c */

/* The value that an operand in the outlined program now has. */
fg_ref fg_image_of(fg_vectorizer *v, fg_ref ref);
fg_ref fg_copy_instruction(fg_vectorizer *v, fg_ref ref);

/* Translates all of a region's instructions but the stores, terms and checks that close it, and the
 * loads that have been hoisted. */
void fg_translate(fg_vectorizer *v, fg_ref region);

/* loops.c */

void fg_build_tile_loops(fg_vectorizer *v);

/* These two are the bodies of a spliced function's look-ahead and item loop. */
void fg_build_earlier_phases(fg_vectorizer *v);
void fg_build_last_phase(fg_vectorizer *v);

/* memory.c */

void fg_declare_saved_cursors(fg_vectorizer *v);
void fg_save_cursors(fg_vectorizer *v, fg_ref index, fg_ref rank);
void fg_open_cursors(fg_vectorizer *v);
void fg_advance_cursors(fg_vectorizer *v);

fg_ref fg_load_shared(fg_vectorizer *v, fg_ref load);
void fg_store_shared(fg_vectorizer *v, fg_ref store);

fg_ref fg_load_vector(fg_vectorizer *v, fg_ref load, fg_move move);

/* Reads from `start` at the offsets that the load of an index gives. */
fg_ref fg_read_along_index(fg_vectorizer *v, fg_ref load, fg_ref start, fg_type type);

void fg_load_structs(fg_vectorizer *v, fg_ref phase);
void fg_store_vectors(fg_vectorizer *v, fg_move move);
void fg_stream_buffers(fg_vectorizer *v);
void fg_prefetch(fg_vectorizer *v);

/* sums.c */

/* Each of these does its part for all the accumulators that the function feeds. */
void fg_begin_tile_sums(fg_vectorizer *v);
void fg_begin_line_sums(fg_vectorizer *v);
void fg_save_terms(fg_vectorizer *v);
void fg_add_terms(fg_vectorizer *v, fg_move move);
void fg_end_block_sums(fg_vectorizer *v);
void fg_end_line_sums(fg_vectorizer *v);
void fg_end_tile_sums(fg_vectorizer *v);

fg_ref fg_read_reduced(fg_vectorizer *v, fg_ref reduced);

/* Sets a running sum, except in the lanes past the last item. */
void fg_update_sum(fg_vectorizer *v, fg_ref sum, fg_ref next, fg_move move);

/* scalars.c */

/* The scalar form of an operand, and that of an instruction that is being translated. Both are 0 if
 * the lanes may differ. */
fg_ref fg_scalar_of(fg_vectorizer *v, fg_ref ref);
fg_ref fg_find_scalar(fg_vectorizer *v, fg_ref ref);

/* steps.c */

void fg_declare_tapes(fg_vectorizer *v);
void fg_open_queues(fg_vectorizer *v);
void fg_close_queues(fg_vectorizer *v);

/* This is for a take, an add_at, a tape, its element, a give_up or an any_item. */
fg_ref fg_translate_step_op(fg_vectorizer *v, fg_ref ref);

/* guards.c */

/* Whether the last phase is plain arithmetic that only adds to totals. */
bool fg_has_light_tail(const fg_vectorizer *v);
void fg_choose_unguarded_phases(fg_vectorizer *v);
void fg_add_to_witness(fg_vectorizer *v, fg_ref phase);
fg_ref fg_witness_is_not_finite(fg_vectorizer *v);

/* The value of an instruction if the witness is finite, or 0 if that does not settle it. */
fg_ref fg_settled_value(fg_vectorizer *v, fg_ref ref);

/* Shorthands for building the new program. */

#define OP(v, id, type, ...) FG_APPEND_OP((v)->to, id, type, __VA_ARGS__)
#define EFFECT(v, id, ...) OP(v, id, FG_TYPE_NONE, __VA_ARGS__)
#define GRAPH_OP(v, id, type, ...)                                                                 \
    fg_append((v)->to, (fg_instruction){FG_OP_##id, type, .operands = {__VA_ARGS__}})
#define TILE(v, field, type) member(v, (v)->at.tile, offsetof(fg_tile, field), #field, type)
#define BINDING(v, slot, field, type)                                                              \
    member(v, binding(v, slot), offsetof(fg_binding, field), #field, type)

static inline fg_type type_of(const fg_vectorizer *v, fg_ref value)
{
    return v->to->code[value].type;
}

static inline fg_type scalar_type(const fg_vectorizer *v)
{
    return FG_TYPE_SCALAR + v->to->signature->dtype;
}

static inline fg_function_role role_at(const fg_vectorizer *v)
{
    return v->from->code[v->at.function].role;
}

static inline fg_ref last_phase(const fg_vectorizer *v)
{
    return v->at.phases[v->at.n_phases - 1];
}

static inline fg_ref literal(fg_vectorizer *v, int64_t integer)
{
    return fg_append(v->to, (fg_instruction){FG_IR_INTEGER, FG_TYPE_INDEX, .integer = integer});
}

static inline fg_ref constant(fg_vectorizer *v, double number)
{
    return fg_append(v->to, (fg_instruction){FG_OP_CONSTANT, FG_REAL, .number = number});
}

static inline fg_ref named(fg_vectorizer *v, const char *name, fg_ref value)
{
    v->to->code[value].name = name;
    return value;
}

static inline fg_ref let(fg_vectorizer *v, const char *name, fg_ref value)
{
    return named(v, name, OP(v, COPY, type_of(v, value), value));
}

static inline fg_ref variable(fg_vectorizer *v, const char *name, fg_ref initial)
{
    return named(v, name, OP(v, VARIABLE, type_of(v, initial), initial));
}

static inline fg_ref array(fg_vectorizer *v, const char *name, int length)
{
    return fg_append(v->to, (fg_instruction){FG_IR_ARRAY, FG_POINTER + FG_REAL, .integer = length,
                                             .name = name});
}

static inline fg_ref plus(fg_vectorizer *v, fg_ref base, fg_ref count)
{
    return OP(v, PLUS, type_of(v, base), base, count);
}

static inline fg_ref times(fg_vectorizer *v, fg_ref a, fg_ref b)
{
    return OP(v, TIMES, FG_TYPE_INDEX, a, b);
}

static inline fg_ref less(fg_vectorizer *v, fg_ref a, fg_ref b)
{
    return OP(v, LESS, FG_TYPE_INDEX, a, b);
}

static inline fg_ref element(fg_vectorizer *v, fg_ref pointer, fg_ref index)
{
    return OP(v, ELEMENT, fg_pointee(type_of(v, pointer)), pointer, index);
}

/* How many whole vectors so many items fill. */
static inline fg_ref in_vectors(fg_vectorizer *v, fg_ref items)
{
    return OP(v, QUOTIENT, FG_TYPE_INDEX, items, literal(v, v->lanes));
}

/* The pointer if the condition holds, and else a null one. */
static inline fg_ref only_if(fg_vectorizer *v, fg_ref condition, fg_ref pointer)
{
    return OP(v, SELECT, type_of(v, pointer), condition, pointer, literal(v, 0));
}

static inline fg_ref member(fg_vectorizer *v, fg_ref of, size_t offset, const char *name,
                            fg_type type)
{
    return fg_append(v->to, (fg_instruction){FG_IR_MEMBER, type, .operands = {of},
                                             .member_offset = (uint32_t)offset, .member = name});
}

static inline fg_ref binding(fg_vectorizer *v, int slot)
{
    return plus(v, v->at.bindings, literal(v, slot));
}

static inline void open_if(fg_vectorizer *v, fg_ref condition, uint8_t flags)
{
    fg_open_region(
        v->to, (fg_instruction){FG_IR_IF, FG_TYPE_NONE, .flags = flags, .operands = {condition}});
}

static inline void open_else(fg_vectorizer *v)
{
    fg_close_region(v->to);
    fg_open_region(v->to, (fg_instruction){FG_IR_ELSE, FG_TYPE_NONE});
}

static inline fg_ref open_for(fg_vectorizer *v, const char *name, fg_ref begin, fg_ref end,
                              int stride)
{
    return fg_open_region(v->to,
                          (fg_instruction){FG_IR_FOR, FG_TYPE_INDEX, .operands = {begin, end},
                                           .stride = stride, .name = name});
}

static inline void close_region(fg_vectorizer *v)
{
    fg_close_region(v->to);
}

#endif
