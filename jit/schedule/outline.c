/* Cutting a nest into the functions that a back end's driver calls.
 *
 * Each stretch of straight-line code in the nest becomes a function, and is cut further in one of
 * two ways. Compilers take far more than linear time over long functions, so a large program's
 * arithmetic moves into *parts*. On the CPU, a shorter loop over items may be cut into *phases*.
 *
 * A sequential program, such as one with users' loops, has no phases.
 *
 * Each piece is a *section*. A value that is used outside its own passes through a field. */
#include "jit/schedule/schedule.h"

#include <fusegrad/structure.h>

enum { MAX_PARAMETERS_IN_REGISTERS = 96, MAX_STRETCHES = 2 * FG_MAX_SWEEPS + 3 };

/* Instructions of the nest with no region between them. */
typedef struct stretch {
    fg_ref begin, end;
    fg_function_role role;
    fg_level outer, own; /* The driver binds the first indices, and a loop the second. */
    int n_phases;
    fg_ref first_part; /* This is in the new program. */
    uint32_t n_parts;
} stretch;

/* The order of instructions within a section. A function such as exp() is many instructions long,
 * and would keep the divisions that follow it out of the processor's window. So in a loop that may
 * have phases, those functions and their uses are postponed. */
typedef enum rank { UNMOVED, LEAF, ARITHMETIC, POSTPONED, EFFECT } rank;

typedef struct home {
    uint8_t rank;
    uint8_t stretch;
    uint32_t piece; /* This is a phase, or in a large program 1 + a part, or else 0. */
    bool escapes;
    fg_ref copy, field; /* These are in the new program. */
} home;

typedef struct outliner {
    fg_program *program;
    const fg_program *nest;
    home *homes;
    stretch stretches[MAX_STRETCHES];
    int n_stretches;
    uint32_t ordinals[FG_PART + 1]; /* So many functions of each role have been opened. */
} outliner;

#define EACH_STRETCH(s, o)                                                                         \
    for (stretch *s = (o)->stretches; s < (o)->stretches + (o)->n_stretches; s++)
#define EACH_IN(ref, s) for (fg_ref ref = (s)->begin; ref < (s)->end; ref++)

/* Choosing the sections */

static void find_stretches(outliner *o, fg_ref begin, fg_ref end, fg_level outer, fg_level own)
{
    const fg_instruction *code = o->nest->code;
    for (fg_ref ref = begin; ref <= end; ref++) {
        if (ref < end && code[ref].op != FG_IR_LOOP)
            continue;
        const fg_function_role role = own & FG_BY_ITEM ? FG_ITEM_LOOP
                                      : own            ? FG_ROW_CODE
                                      : ref < end      ? FG_SETUP
                                                       : FG_FINISH;
        o->stretches[o->n_stretches++] = role == FG_ITEM_LOOP
                                             ? (stretch){begin, ref, role, outer, own, 1}
                                             : (stretch){begin, ref, role, own, 0, 1};
        if (ref == end)
            return;
        find_stretches(o, ref + 1, code[ref].end, outer | own, code[ref].binds);
        ref = code[ref].end;
        begin = ref + 1;
    }
}

static rank rank_of(const fg_instruction *it)
{
    if (it->op == FG_OP_CONSTANT || it->op == FG_IR_ACCUMULATOR)
        return UNMOVED;
    if (it->op == FG_IR_STORE || it->op == FG_IR_ACCUMULATE || it->op == FG_IR_CHECK)
        return EFFECT;
    const bool is_leaf = it->op == FG_IR_LOAD || it->op == FG_IR_TABLE || it->op == FG_IR_REDUCED ||
                         it->op == FG_OP_BROADCAST || it->op == FG_OP_LIFT_LIMIT;
    return is_leaf ? LEAF : ARITHMETIC;
}

static bool is_long(const outliner *o, const stretch *s)
{
    /* Scaled totals about triple the finish, which must not slow the loop over the items. */
    const uint32_t parts = s->role == FG_FINISH && o->nest->signature->is_mean ? 3 : 1;
    uint32_t length = 0;
    EACH_IN (ref, s)
        length += o->homes[ref].rank != UNMOVED && fg_has_lanes(o->nest->code[ref].type);
    return length > parts * FG_PART_LENGTH;
}

/* A loop's own instructions and its variables stay in the function. */
static bool can_be_in_part(const outliner *o, fg_ref ref)
{
    const fg_instruction *it = &o->nest->code[ref];
    bool can = fg_is_graph_op(it) || it->op == FG_IR_TAKE;
    for (int k = 0; k < FG_MAX_OPERANDS; k++)
        can &= fg_operand_of(o->nest, ref, k)->op != FG_IR_VARIABLE;
    return can || o->homes[ref].rank != ARITHMETIC;
}

/* The leaves all go into fields, or they would stay in registers across the calls. */
static void cut_into_parts(const outliner *o, stretch *s)
{
    enum { MIN_RUN_IN_LOOP = 32 };
    for (fg_ref begin = s->begin, end; begin < s->end; begin = end + 1) {
        uint32_t length = 0, so_far = 0;
        for (end = begin; end < s->end && can_be_in_part(o, end); end++)
            length += o->homes[end].rank == ARITHMETIC;
        const bool is_cut = !o->nest->traits.is_sequential || length >= MIN_RUN_IN_LOOP;
        for (home *own = &o->homes[begin]; own < &o->homes[end]; own++) {
            own->escapes = own->rank == LEAF;
            if (own->rank == ARITHMETIC && is_cut)
                own->piece = s->n_parts += so_far++ % FG_PART_LENGTH == 0;
        }
    }
}

static bool may_have_phases(const fg_program *nest, const stretch *s)
{
    return !nest->traits.is_sequential && nest->target.processor == FG_ON_CPU &&
           s->own == FG_LOOP_INDICES && (!nest->spliced_into || nest->spliced_into->sums_items);
}

static fg_status cut_into_phases(const outliner *o, stretch *s)
{
    uint32_t *phases = fg_allocate(o->nest->count, sizeof *phases);
    s->n_phases = phases ? fg_assign_phases(phases, o->nest, s->begin - 1) : 0;
    for (fg_ref ref = s->begin; s->n_phases && ref < s->end; ref++) {
        const fg_instruction *it = &o->nest->code[ref];
        home *own = &o->homes[ref];
        bool is_postponed = fg_is_heavy(it);
        own->piece = phases[ref];
        for (int k = 0; k < FG_MAX_OPERANDS; k++) {
            const home *operand = &o->homes[it->operands[k]];
            is_postponed |= operand->rank == POSTPONED && operand->piece == own->piece;
        }
        own->rank = is_postponed && own->rank == ARITHMETIC ? POSTPONED : own->rank;
    }
    fg_free(phases);
    return s->n_phases ? FG_OK : FG_ERR_NOMEM;
}

static bool is_elsewhere(const home *operand, const home *user)
{
    return operand->rank != UNMOVED &&
           (operand->stretch != user->stretch || operand->piece != user->piece);
}

static fg_status choose_sections(outliner *o)
{
    const fg_program *nest = o->nest;
    bool is_large = nest->signature->n_parameters > MAX_PARAMETERS_IN_REGISTERS;
    find_stretches(o, 1, nest->count, 0, 0);
    EACH_STRETCH (s, o) {
        EACH_IN (ref, s)
            o->homes[ref] = (home){rank_of(&nest->code[ref]), (uint8_t)(s - o->stretches)};
        is_large |= is_long(o, s);
    }
    o->program->traits.is_large = is_large;
    EACH_STRETCH (s, o) {
        if (is_large)
            cut_into_parts(o, s);
        else if (may_have_phases(nest, s))
            FG_TRY(cut_into_phases(o, s));
    }
    for (fg_ref ref = 1; ref < nest->count; ref++) {
        for (int k = 0; k < FG_MAX_OPERANDS; k++) {
            home *operand = &o->homes[nest->code[ref].operands[k]];
            operand->escapes |= is_elsewhere(operand, &o->homes[ref]);
        }
    }
    return FG_OK;
}

/* Building the functions */

static fg_frame frame_of(const stretch *s)
{
    return s->role == FG_SETUP      ? FG_FRAME_SHARED
           : s->role == FG_ROW_CODE ? FG_FRAME_ROW
                                    : FG_FRAME_CARRIED;
}

static void copy(const outliner *o, fg_ref ref)
{
    home *own = &o->homes[ref];
    fg_instruction it = o->nest->code[ref];
    for (int k = 0; k < FG_MAX_OPERANDS; k++) {
        const home *operand = &o->homes[it.operands[k]];
        const bool is_stored_leaf = o->program->traits.is_large && operand->rank == LEAF;
        it.operands[k] =
            is_elsewhere(operand, own) || is_stored_leaf ? operand->field : operand->copy;
    }
    own->copy = fg_append_any(o->program, it);
    if (own->escapes)
        FG_APPEND_OP(o->program, SET, FG_TYPE_NONE, own->field, own->copy);
}

static void declare(const outliner *o, const stretch *s)
{
    EACH_IN (ref, s) {
        const fg_instruction field = {FG_IR_FIELD, o->nest->code[ref].type, .frame = frame_of(s),
                                      .field.copies = s->n_phases > 1 ? FG_BLOCK_VECTORS : 1,
                                      .name = "f"};
        if (o->homes[ref].rank == UNMOVED)
            copy(o, ref);
        else if (o->homes[ref].escapes)
            o->homes[ref].field = fg_append(o->program, field);
    }
}

static void open_function(outliner *o, fg_function_role role, fg_level indices)
{
    fg_open_region(o->program, (fg_instruction){FG_IR_FUNCTION, FG_TYPE_NONE, .binds = indices,
                                                .role = role, .ordinal = o->ordinals[role]++});
}

static bool is_in_part(const outliner *o, fg_ref ref)
{
    return o->program->traits.is_large && o->homes[ref].piece > 0;
}

static void build_parts(outliner *o, stretch *s)
{
    uint32_t part = 0;
    s->first_part = o->program->count;
    EACH_IN (ref, s) {
        if (!is_in_part(o, ref))
            continue;
        if (o->homes[ref].piece > part && part > 0)
            fg_close_region(o->program);
        if (o->homes[ref].piece > part)
            open_function(o, FG_PART, s->outer | s->own);
        part = o->homes[ref].piece;
        copy(o, ref);
    }
    fg_close_region(o->program);
}

/* A part is called where its first instruction stood. */
static void build_rank(const outliner *o, const stretch *s, rank r, uint32_t phase)
{
    fg_ref part = s->first_part;
    uint32_t called = 0;
    EACH_IN (ref, s) {
        const home *own = &o->homes[ref];
        if (own->rank != r || o->program->failed)
            continue;
        if (own->piece == phase) {
            copy(o, ref);
        } else if (is_in_part(o, ref) && own->piece > called) {
            FG_APPEND_OP(o->program, CALL, FG_TYPE_NONE, part);
            part = fg_next(o->program, part);
            called++;
        }
    }
}

static void build_function(outliner *o, const stretch *s)
{
    open_function(o, s->role, s->outer);
    for (uint32_t phase = 0; phase < (uint32_t)s->n_phases; phase++) {
        if (s->own)
            fg_open_region(o->program, (fg_instruction){FG_IR_LOOP, FG_TYPE_NONE, .binds = s->own});
        for (rank r = LEAF; r <= EFFECT; r++)
            build_rank(o, s, r, phase);
        if (s->own)
            fg_close_region(o->program);
    }
    fg_close_region(o->program);
}

static fg_status outline(outliner *o)
{
    FG_TRY(choose_sections(o));
    EACH_STRETCH (s, o)
        declare(o, s);
    EACH_STRETCH (s, o) {
        if (s->n_parts > 0)
            build_parts(o, s);
    }
    EACH_STRETCH (s, o) {
        /* A pre-written kernel has no totals to finish. */
        if (s->role != FG_FINISH || !o->nest->spliced_into)
            build_function(o, s);
    }
    return FG_OK;
}

fg_status fg_outline(fg_program *program, const fg_program *before)
{
    outliner o = {program, before, fg_allocate(before->count, sizeof *o.homes)};
    const fg_status status = o.homes ? outline(&o) : FG_ERR_NOMEM;
    fg_free(o.homes);
    return status;
}
