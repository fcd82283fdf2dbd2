#include "jit/ir/program.h"

#include <string.h>

fg_ir_op_info fg_ir_info(unsigned op)
{
    static const fg_ir_op_info own[] = {
#define X(id, name, operands, properties) {#name, operands, properties},
        FG_IR_OPS(X)
#undef X
    };
    if (op >= FG_OP_COUNT)
        return own[op - FG_OP_COUNT];
    return (fg_ir_op_info){fg_ops[op].name, &"vvv"[FG_MAX_ARITY - fg_ops[op].arity],
                           op == FG_OP_CONSTANT || op == FG_OP_BITS ? FG_IS_EXPRESSION : 0};
}

static fg_status start_code(fg_program *program, fg_ref capacity)
{
    program->code = fg_allocate(capacity, sizeof *program->code);
    if (!program->code)
        return FG_ERR_NOMEM;
    program->code[0] = (fg_instruction){FG_IR_END, FG_TYPE_NONE};
    program->count = 1;
    program->capacity = capacity;
    return FG_OK;
}

fg_status fg_program_create(fg_program **out, const fg_signature *signature)
{
    const size_t bytes = fg_signature_bytes(signature->n_parameters);
    fg_program *program = *out = fg_allocate(1, sizeof *program);
    if (!program || !(program->signature = fg_allocate(1, bytes)))
        return FG_ERR_NOMEM;
    memcpy(program->signature, signature, bytes);
    return start_code(program, 64);
}

void fg_program_free(fg_program *program)
{
    if (!program)
        return;
    fg_free(program->signature);
    fg_free(program->code);
    fg_free(program);
}

fg_status fg_program_restart(fg_program *program, fg_program *before)
{
    *before = *program;
    return start_code(program, before->count);
}

static void grow(fg_program *program)
{
    const fg_ref capacity = program->capacity + program->capacity / 2 + 64;
    fg_instruction *code = fg_reallocate(program->code, capacity, sizeof *code);
    program->failed = !code;
    if (code) {
        program->code = code;
        program->capacity = capacity;
    }
}

fg_ref fg_append(fg_program *program, fg_instruction instruction)
{
    if (program->count == program->capacity && !program->failed)
        grow(program);
    if (program->failed)
        return 0;
    program->code[program->count] = instruction;
    return program->count++;
}

/* Until a region is closed, its `end` links to the region around it. */
fg_ref fg_open_region(fg_program *program, fg_instruction opening)
{
    opening.end = program->open_region;
    return program->open_region = fg_append(program, opening);
}

void fg_close_region(fg_program *program)
{
    const fg_ref end = fg_append(program, (fg_instruction){FG_IR_END, FG_TYPE_NONE});
    if (program->failed)
        return;
    fg_instruction *opening = &program->code[program->open_region];
    program->open_region = opening->end;
    opening->end = end;
}

fg_ref fg_append_any(fg_program *program, fg_instruction instruction)
{
    if (fg_has_property(&instruction, FG_IS_REGION))
        return fg_open_region(program, instruction);
    if (instruction.op != FG_IR_END)
        return fg_append(program, instruction);
    fg_close_region(program);
    return 0;
}
