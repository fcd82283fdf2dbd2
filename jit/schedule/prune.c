/* Dead code elimination, so that the passes before it may build what they turn out not to need. */
#include "jit/schedule/schedule.h"

typedef struct liveness {
    bool is_live;
    fg_ref copy;
} liveness;

/* A field stays even if nothing uses it, since the size of a row's frame shapes the tiles. */
static bool has_effect(const fg_program *program, const liveness *all, fg_ref ref)
{
    const fg_instruction *it = &program->code[ref];
    if (it->op == FG_IR_SET && fg_operand_of(program, ref, 0)->op == FG_IR_VARIABLE)
        return all[it->operands[0]].is_live;
    return it->op == FG_IR_END || it->op == FG_IR_FIELD ||
           fg_has_property(it, FG_HAS_EFFECT | FG_IS_REGION);
}

/* A loop may set a variable after the instruction that reads it. So this tells whether it has found
 * a variable to be live, and must then run again. */
static bool mark_live(liveness *all, const fg_program *program)
{
    bool found_variable = false;
    for (fg_ref ref = program->count; --ref > 0;) {
        all[ref].is_live |= has_effect(program, all, ref);
        for (int k = 0; all[ref].is_live && k < FG_MAX_OPERANDS; k++) {
            liveness *operand = &all[program->code[ref].operands[k]];
            found_variable |=
                !operand->is_live && fg_operand_of(program, ref, k)->op == FG_IR_VARIABLE;
            operand->is_live = true;
        }
    }
    return found_variable;
}

fg_status fg_prune(fg_program *program, const fg_program *before)
{
    liveness *all = fg_allocate(before->count, sizeof *all);
    if (!all)
        return FG_ERR_NOMEM;
    while (mark_live(all, before)) {
    }
    for (fg_ref ref = 1; ref < before->count; ref++) {
        fg_instruction it = before->code[ref];
        for (int k = 0; k < FG_MAX_OPERANDS; k++)
            it.operands[k] = all[it.operands[k]].copy;
        if (all[ref].is_live)
            all[ref].copy = fg_append_any(program, it);
    }
    fg_free(all);
    return FG_OK;
}
