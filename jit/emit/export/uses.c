/* What an export prints of a nest. Compilers warn of a variable that is set but never read, and a
 * nest has those: it describes each fault, and watches for the faults of other items. */
#include "jit/emit/export/export.h"

static fg_parameter parameter_of(const fg_uses *u, fg_ref ref)
{
    return fg_parameter_in(u->nest, (int)u->nest->code[ref].slot);
}

/* A term of a table's gradient also reads its key. A check prints only whether it has failed. */
fg_ref fg_used_operand(const fg_uses *u, fg_ref user, int k)
{
    const fg_instruction *it = &u->nest->code[user];
    if (it->op == FG_IR_STORE) {
        const fg_parameter to = parameter_of(u, user);
        if (to.role == FG_ROLE_KEY)
            return 0;
        if (k == 1 && to.role == FG_ROLE_GRADIENT && u->interface->inputs[to.position].taken)
            return u->keys[to.site];
    }
    const bool is_detail = it->op == FG_IR_GIVE_UP || (it->op == FG_IR_CHECK && k > 0);
    return is_detail ? 0 : fg_printed_operand(u->nest, user, k);
}

/* Whether an instruction must be printed, given those that are so far. */
static bool is_needed(const fg_uses *u, fg_ref ref)
{
    const fg_instruction *it = &u->nest->code[ref], *first = fg_operand_of(u->nest, ref, 0);
    switch (it->op) {
    case FG_IR_SET:
        return u->of[first->op == FG_IR_ELEMENT ? first->operands[0] : it->operands[0]].is_printed;
    case FG_IR_IF:
        FG_EACH_INSIDE (inside, u->nest, ref) {
            if (u->of[inside].is_printed)
                return true;
        }
        return false;
    case FG_IR_CHECK:
        return first->op != FG_OP_CONSTANT || first->number != 0;
    /* A sample that gives up returns at once, so nothing is left to stop. */
    case FG_IR_STOPPED:
        return false;
    case FG_IR_STAY_IF:
        return u->nest->code[first->operands[0]].op != FG_IR_STOPPED;
    default:
        return fg_has_property(it, FG_HAS_EFFECT);
    }
}

/* Gives whether it has found any more. A loop may read a variable before the line that sets it. */
static bool mark_printed(const fg_uses *u)
{
    bool has_found = false;
    for (fg_ref ref = u->nest->count; ref-- > 1;) {
        if (!u->of[ref].is_printed && is_needed(u, ref))
            u->of[ref].is_printed = has_found = true;
        for (int k = 0; k < FG_MAX_OPERANDS && u->of[ref].is_printed; k++)
            u->of[fg_used_operand(u, ref, k)].is_printed = true;
    }
    return has_found;
}

/* Counts the uses that one instruction makes of those before `end`. */
static void count_uses(const fg_uses *u, fg_ref user, fg_ref end)
{
    for (int k = 0; k < FG_MAX_OPERANDS && u->of[user].is_printed; k++) {
        const fg_ref operand = fg_used_operand(u, user, k);
        u->of[operand].count += operand && operand < end;
        u->of[operand].user = user;
    }
}

void fg_find_uses(const fg_uses *u)
{
    const fg_program *nest = u->nest;
    for (fg_ref ref = 1; ref < nest->count; ref++) {
        if (nest->code[ref].op == FG_IR_STORE && parameter_of(u, ref).role == FG_ROLE_KEY)
            u->keys[parameter_of(u, ref).site] = fg_printed_operand(nest, ref, 0);
    }
    while (mark_printed(u)) {
    }
    for (fg_ref ref = 1; ref < nest->count; ref++) {
        count_uses(u, ref, ref);
        if (fg_is_column_loop(&nest->code[ref]) || nest->code[ref].op == FG_IR_REPEAT) {
            FG_EACH_INSIDE (inside, nest, ref)
                count_uses(u, inside, ref);
        }
    }
}
