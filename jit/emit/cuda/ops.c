/* The ops that only CUDA has, or spells in its own way. They name what the functions in kernel.c
 * have in scope, and the item `k` of the group `at`. */
#include "jit/emit/cuda/cuda.h"
#include "jit/schedule/cuda/resources.h"

static const char *access_name(fg_parameter parameter)
{
    if (fg_cuda_packed_width(parameter))
        return "packed";
    return parameter.access == FG_BROADCAST ? "broadcast" : "strided";
}

static const char *place_of(const fg_instruction *load)
{
    return load->operands[0] ? "at.in_table($0)" : "at";
}

static void put_load(fg_writer *w, const fg_instruction *it, fg_parameter parameter)
{
    const bool is_index = parameter.role == FG_ROLE_INDEX;
    if (parameter.access == FG_SUPPLIED)
        fg_put(w, it, parameter.scope == FG_SCOPE_ITEM ? "supplied[%d][k]" : "supplied[%d]",
               parameter.position);
    else if (!fg_has_strides(parameter))
        fg_put(w, it, "%sa.p%u", parameter.scope == FG_SCOPE_NUMBER ? "" : "*", it->slot);
    else if (parameter.scope == FG_SCOPE_ROW)
        fg_put(w, it, "%s(a.p%u, at)", is_index ? "offset_of" : "of_row", it->slot);
    else if (fg_is_column_index(parameter))
        fg_put(w, it, "at.index[0] + k");
    else if (is_index &&
             parameter.index_kind >= FG_INDEX_ELEMENTS) /* It must be safe to read at. */
        fg_put(w, it, "k < at.count ? index_of(a.p%u, at, k) : 0", it->slot);
    else if (is_index)
        fg_put(w, it, "index_of(a.p%u, at, k)", it->slot);
    else
        fg_put(w, it, "load_item(a.p%u, %s)", it->slot, place_of(it));
}

static void put_store(fg_writer *w, const fg_instruction *it, fg_parameter parameter)
{
    if (parameter.access == FG_SUPPLIED)
        fg_put(w, it, "returned[%d][k] = $0", fg_returned_position(parameter));
    else if (parameter.scope == FG_SCOPE_ITEM)
        fg_put(w, it, "store_item(a.p%u, at, $0)", it->slot);
    else
        fg_put(w, it, parameter.scope == FG_SCOPE_ROW ? "of_row(a.p%u, at) = $0" : "*a.p%u = $0",
               it->slot);
}

static void put_access(fg_writer *w, const fg_instruction *it)
{
    const fg_parameter parameter = fg_parameter_in(w->program, (int)it->slot);
    switch (it->op) {
    case FG_IR_LOAD:
        put_load(w, it, parameter);
        return;
    case FG_IR_STORE:
        put_store(w, it, parameter);
        return;
    case FG_IR_TABLE:
        fg_put(w, it, "a.p%u", it->slot);
        return;
    case FG_IR_CHECK:
        fg_put(w, it, "check_fault((fg_fault *)a.p%u, $0, $1, $2, $3)", it->slot);
        return;
    case FG_IR_GIVE_UP:
        fg_put(w, it, "give_up((fg_fault *)a.p%u, $0, $1, $2, $3)", it->slot);
        return;
    case FG_IR_STOPPED:
        fg_put(w, it, "has_stopped((fg_fault *)a.p%u)", it->slot);
        return;
    case FG_IR_ADD_AT:
        fg_put(w, it, parameter.is_direct ? "a.p%u[(i64)$0] += $1" : "at.warp.add(a.p%u, $0, $1)",
               it->slot);
        return;
    case FG_IR_LOAD_GROUP:
        if (it->width > 1)
            fg_put(w, it, "load_packed<%d>(a.p%u, at)", it->width, it->slot);
        else
            fg_put(w, it, "load_%s(a.p%u, %s)", access_name(parameter), it->slot, place_of(it));
        return;
    default:
        fg_put(w, it, "store_%s(a.p%u, at, $0)", access_name(parameter), it->slot);
    }
}

/* A mean's scaled totals follow the plain ones. */
static uint32_t position_of(const fg_writer *w, const fg_instruction *it)
{
    const fg_instruction *sum = &w->program->code[it->operands[0]];
    return sum->accumulator.position + (it->flags & FG_SCALED ? w->program->traits.n_totals : 0);
}

static void put_term(fg_writer *w, const fg_instruction *it)
{
    const fg_instruction *sum = &w->program->code[it->operands[0]];
    const uint32_t n = position_of(w, it);
    if (sum->scope == FG_SCOPE_AXES)
        fg_put(w, it, "add_axis_term(axis_terms, %u, k, $1)", sum->accumulator.number);
    else if (sum->operands[0])
        fg_put(w, it, "exponents[%d][k] = $1", sum->exp_sum);
    else if (it->flags & FG_SCALED)
        fg_put(w, it, "terms[%u] += %s * FG_SUM_SCALE", n, it->operands[2] ? "#1 * #2" : "#1");
    else if (it->operands[2])
        fg_put(w, it, "terms[%u] = fg_fma($1, $2, terms[%u])", n, n);
    else
        fg_put(w, it, "terms[%u] = merge_%s(terms[%u], $1)", n, fg_combine_name(sum->combine), n);
}

void fg_put_cuda_op(fg_writer *w, const fg_instruction *it)
{
    const fg_instruction *first = &w->program->code[it->operands[0]];
    switch (it->op) {
    case FG_IR_LOOP:
        fg_put(w, it, "_Pragma(\"unroll\") for (int k = 0; k < FG_GROUP; k++)");
        return;
    case FG_IR_ITEM_EXISTS:
        fg_put(w, it, "k < at.count");
        return;
    case FG_IR_SPLAT:
    case FG_IR_ANY_ITEM:
        fg_put(w, it, "$0");
        return;
    case FG_IR_ANY_LANE:
        fg_put(w, it, "at.warp.any($0)");
        return;
    case FG_IR_TAPE:
        fg_put(w, it, "tape_room{a, %u}", (unsigned)it->integer);
        return;
    case FG_IR_FIELD:
        fg_put(w, it, "%c->", "src"[it->frame]);
        fg_put_value_name(w->out, w->program, (fg_ref)(it - w->program->code));
        fg_put(w, it, "%s", it->field.copies > 1 ? "[FG_LANE]" : "");
        return;
    case FG_IR_GROUP_ITEM:
        fg_put(w, it, "%s$0.item", first->op == FG_IR_LOAD_GROUP ? "in." : "");
        fg_put(w, it, it->width > 1 ? "[k * %d + %d]" : "[k]", it->width, it->component);
        return;
    case FG_IR_ACCUMULATE:
        put_term(w, it);
        return;
    case FG_IR_REDUCED:
        fg_put(w, it, "reduced[%u]", position_of(w, it));
        return;
    case FG_IR_CALL:
        fg_put(w, it, "$0(s, %s)", fg_own_frame(first));
        return;
    default:
        put_access(w, it);
    }
}
