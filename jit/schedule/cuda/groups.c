/* The pass that makes an outlined program concrete for CUDA.
 *
 * A thread takes a group of consecutive items at a time, and hand-written loops in
 * jit/emit/cuda/prelude decide which. An item loop's loads move out before the loop over the group,
 * and its stores after it, so that each is one wide access. A large program may have thousands of
 * each, which would all spill. If its group is one item, they stay where they are.
 *
 * A program with users' loops has groups of one item. A thread takes only the steps that its item
 * needs, unless the function adds to a warp's dense sums: the warp then goes in lockstep. */
#include "jit/ir/infix.h"
#include "jit/schedule/cuda/resources.h"

enum { MIN_ASSEMBLY_RUN = 8 };

/* What users' loops need to know of the function at hand. */
struct loop_state {
    bool is_in_lockstep;
    uint32_t tape_bytes; /* Its tapes so far have this much of a thread's room. */
};

typedef struct grouper {
    fg_program *to;
    const fg_program *from;
    fg_ref *copies;
    fg_ref *groups; /* Each slot has its group here, in the function at hand. */
    struct loop_state *loops;
} grouper;

static fg_instruction translated(const grouper *g, fg_ref ref)
{
    fg_instruction it = g->from->code[ref];
    for (int k = 0; k < FG_MAX_OPERANDS; k++)
        it.operands[k] = g->copies[it.operands[k]];
    return it;
}

/* A tape's length gives way to its offset, and its slots are a warp's width apart. */
static fg_instruction adapted_to_warp(const grouper *g, fg_instruction it)
{
    if (it.op == FG_IR_TAPE) {
        const uint32_t offset = g->loops->tape_bytes;
        g->loops->tape_bytes += fg_cuda_tape_bytes(g->to, &it);
        it.integer = offset;
    } else if (it.op == FG_IR_ELEMENT) {
        const fg_instruction width = {FG_IR_INTEGER, FG_TYPE_INDEX, .integer = FG_WARP_THREADS};
        const fg_ref apart = fg_append(g->to, width);
        it.operands[1] = FG_APPEND_OP(g->to, TIMES, FG_TYPE_INDEX, it.operands[1], apart);
    } else if (it.op == FG_IR_ANY_ITEM && g->loops->is_in_lockstep) {
        it.op = FG_IR_ANY_LANE;
    } else if (it.op == FG_IR_STOPPED && g->loops->is_in_lockstep) {
        it.type = FG_MASK;
        return (fg_instruction){FG_IR_ANY_LANE, FG_TYPE_INDEX, .operands = {fg_append(g->to, it)}};
    }
    return it;
}

static void copy(const grouper *g, fg_ref ref, uint8_t flags)
{
    fg_instruction it = adapted_to_warp(g, translated(g, ref));
    it.flags |= flags;
    g->copies[ref] = fg_append_any(g->to, it);
}

static bool adds_to_dense_copies(const fg_program *from, fg_ref function)
{
    bool adds = false;
    FG_EACH_INSIDE (ref, from, function) {
        const fg_instruction *it = &from->code[ref];
        adds |= it->op == FG_IR_ADD_AT && fg_has_dense_copies(fg_parameter_in(from, (int)it->slot));
    }
    return adds;
}

static bool adds_to_total(const grouper *g, fg_ref ref)
{
    return g->from->code[ref].op == FG_IR_ACCUMULATE &&
           fg_operand_of(g->from, ref, 0)->scope == FG_SCOPE_SHARED;
}

/* Groups */

/* Whether a load or a store goes through a group. An index has no memory to load ahead. */
static bool is_grouped(const grouper *g, const fg_instruction *access)
{
    const fg_parameter parameter = fg_parameter_in(g->from, (int)access->slot);
    return parameter.access != FG_SUPPLIED && parameter.role != FG_ROLE_INDEX &&
           !(g->from->traits.is_large && g->to->footprint.group == 1);
}

/* Structs are moved whole, under the slot of their first component. */
static fg_instruction group_of(const grouper *g, const fg_instruction *access, uint16_t op,
                               fg_type kind)
{
    const fg_parameter parameter = fg_parameter_in(g->from, (int)access->slot);
    const bool is_struct = parameter.access == FG_INTERLEAVED;
    return (fg_instruction){
        op, FG_POINTER + kind, .slot = access->slot - (is_struct ? parameter.component : 0),
        .width = is_struct ? parameter.width : 1, .name = op == FG_IR_LOAD_GROUP ? "group" : "out"};
}

static fg_ref item_of(const grouper *g, fg_ref group, uint32_t slot)
{
    const fg_instruction *own = &g->to->code[group];
    return fg_append(g->to, (fg_instruction){FG_IR_GROUP_ITEM, fg_pointee(own->type),
                                             .level = FG_LEVEL_ITEM, .operands = {group},
                                             .width = own->width,
                                             .component = (uint16_t)(slot - own->slot)});
}

/* Each row of a table that is read has a group of its own. A load's group waits in its copy. */
static void load_groups(const grouper *g, fg_ref loop)
{
    FG_EACH_INSIDE (ref, g->from, loop) {
        const fg_instruction *it = &g->from->code[ref];
        if (it->op != FG_IR_LOAD || !is_grouped(g, it))
            continue;
        fg_instruction group = group_of(g, it, FG_IR_LOAD_GROUP, it->type);
        group.operands[0] = g->copies[it->operands[0]];
        if (!g->groups[group.slot] || group.operands[0])
            g->groups[group.slot] = fg_append(g->to, group);
        g->copies[ref] = g->groups[group.slot];
    }
}

static void make_output_groups(const grouper *g, fg_ref loop)
{
    FG_EACH_INSIDE (ref, g->from, loop) {
        const fg_instruction *it = &g->from->code[ref];
        if (it->op != FG_IR_STORE || !is_grouped(g, it))
            continue;
        const fg_instruction group =
            group_of(g, it, FG_IR_NEW_GROUP, fg_operand_of(g->from, ref, 0)->type);
        g->groups[it->slot] =
            group.slot == it->slot ? fg_append(g->to, group) : g->groups[group.slot];
    }
}

static void store_groups(const grouper *g)
{
    FG_EACH_SLOT (slot, g->from) {
        const fg_instruction group = g->to->code[g->groups[slot]];
        if (group.op == FG_IR_NEW_GROUP && group.slot == (uint32_t)slot)
            fg_append(g->to, (fg_instruction){FG_IR_STORE_GROUP, FG_TYPE_NONE,
                                              .operands = {g->groups[slot]}, .slot = group.slot});
    }
}

/* Item loops */

static bool is_term_or_check(const fg_instruction *it)
{
    return it->op == FG_IR_ACCUMULATE || it->op == FG_IR_CHECK;
}

static void compute_item(const grouper *g, fg_ref loop, bool only_scales)
{
    FG_EACH_INSIDE (ref, g->from, loop) {
        const fg_instruction *it = &g->from->code[ref];
        const bool writes = it->op == FG_IR_STORE || it->op == FG_IR_ADD_AT;
        if (is_term_or_check(it) || (writes && only_scales))
            continue;
        if (it->op == FG_IR_LOAD && is_grouped(g, it))
            g->copies[ref] =
                FG_APPEND_OP(g->to, COPY, it->type, item_of(g, g->copies[ref], it->slot));
        else if (it->op == FG_IR_STORE && is_grouped(g, it))
            FG_APPEND_OP(g->to, SET, FG_TYPE_NONE, item_of(g, g->groups[it->slot], it->slot),
                         g->copies[it->operands[0]]);
        else
            copy(g, ref, 0);
    }
}

/* With `only_scales`, it adds up a mean's scaled totals and does nothing else. */
static void build_item_loop(const grouper *g, fg_ref loop, bool only_scales)
{
    FG_EACH_SLOT (slot, g->from)
        g->groups[slot] = 0;
    load_groups(g, loop);
    if (!only_scales)
        make_output_groups(g, loop);
    fg_open_region(g->to, g->from->code[loop]);
    compute_item(g, loop, only_scales);

    const fg_ref exists = FG_APPEND_OP(g->to, ITEM_EXISTS, FG_TYPE_INDEX, 0);
    fg_open_region(g->to, (fg_instruction){FG_IR_IF, FG_TYPE_NONE, .operands = {exists}});
    FG_EACH_INSIDE (ref, g->from, loop) {
        if (only_scales ? adds_to_total(g, ref) : is_term_or_check(&g->from->code[ref]))
            copy(g, ref, only_scales ? FG_SCALED : 0);
    }
    fg_close_region(g->to);
    fg_close_region(g->to);
    store_groups(g);
}

/* Other functions */

static bool has_ptx_form(const fg_program *from, fg_ref ref)
{
    const fg_instruction *it = &from->code[ref];
    if (it->op == FG_IR_SET) /* It follows the value that it sets. */
        it--;
    const bool is_arithmetic = fg_is_graph_op(it) && fg_is_arithmetic(it->op);
    return it->type == FG_REAL &&
           (is_arithmetic || it->op == FG_OP_FMA || it->op == FG_OP_SQRT || it->op == FG_OP_ABS);
}

/* NVRTC spends two thirds of its time in turning C++ into PTX, and finds nothing to improve in a
 * run of sums and products. As inline PTX, the run goes straight to ptxas. */
static void build_huge_part(const grouper *g, fg_ref part)
{
    const fg_ref part_end = g->from->code[part].end;
    for (fg_ref ref = part + 1, end; ref < part_end;) {
        int length = 0;
        for (end = ref; end < part_end && has_ptx_form(g->from, end); end++)
            length += g->from->code[end].op != FG_IR_SET;
        do
            copy(g, ref, length >= MIN_ASSEMBLY_RUN ? FG_IN_ASSEMBLY : 0);
        while (++ref < end);
    }
}

/* A row has one term for each total, so scaling them as it goes costs little. */
static void build_straight_code(const grouper *g, fg_ref function)
{
    FG_EACH_INSIDE (ref, g->from, function)
        copy(g, ref, 0);
    FG_EACH_INSIDE (ref, g->from, function) {
        if (g->from->signature->is_mean && adds_to_total(g, ref))
            copy(g, ref, FG_SCALED);
    }
}

static void build_function(const grouper *g, fg_ref function)
{
    fg_instruction own = g->from->code[function];
    g->copies[function] = fg_open_region(g->to, own);
    *g->loops = (struct loop_state){adds_to_dense_copies(g->from, function)};
    if (own.role == FG_ITEM_LOOP)
        build_item_loop(g, function + 1, false);
    else if (own.role == FG_PART && g->to->traits.is_huge)
        build_huge_part(g, function);
    else
        build_straight_code(g, function);
    fg_close_region(g->to);

    /* Only a thread whose totals overflow runs this second loop: see items.cuh. */
    if (own.role == FG_ITEM_LOOP && own.binds == 0 && g->from->signature->is_mean &&
        g->from->traits.n_totals > 0) {
        own.ordinal++;
        *g->loops = (struct loop_state){0};
        fg_open_region(g->to, own);
        build_item_loop(g, function + 1, true);
        fg_close_region(g->to);
    }
}

static void group_items(const grouper *g)
{
    uint32_t frame_bytes[FG_N_FRAMES] = {0};
    for (fg_ref ref = 1; ref < g->from->count; ref = fg_next(g->from, ref)) {
        if (g->from->code[ref].op == FG_IR_FUNCTION)
            build_function(g, ref);
        else if (g->from->code[ref].op == FG_IR_FIELD)
            g->copies[ref] =
                fg_append(g->to, fg_lay_out_field(g->to, translated(g, ref), frame_bytes));
        else
            copy(g, ref, 0);
    }
}

fg_status fg_group_items(fg_program *program, const fg_program *before)
{
    FG_TRY(fg_choose_resources(program, before));
    const grouper g = {program, before, fg_allocate(before->count, sizeof *g.copies),
                       fg_allocate(program->signature->n_parameters, sizeof *g.groups),
                       &(struct loop_state){0}};
    const bool has_memory = g.copies && g.groups;
    if (has_memory)
        group_items(&g);
    fg_free(g.copies);
    fg_free(g.groups);
    return has_memory ? FG_OK : FG_ERR_NOMEM;
}
