/* A huge kernel's runs of arithmetic, each as one statement of inline PTX. */
#include "jit/emit/cuda/cuda.h"
#include "jit/schedule/schedule.h"

#include <inttypes.h>
#include <string.h>

/* The statement's operands are its outputs, the addresses of two frames, and then its inputs: what
 * C++ has computed earlier in the part. It has a register for each value that it loads or computes.
 */
typedef struct run {
    fg_writer *w;
    const fg_instruction *code;
    fg_ptx_value *values;
    fg_ref part, begin, end;
    int bits;
    int n_outputs, n_inputs, n_registers;
    fg_ref outputs[FG_PART_LENGTH], inputs[FG_PART_LENGTH];
} run;

static bool is_input(const run *r, fg_ref ref)
{
    return ref > r->part && ref < r->begin;
}

static void find_outputs(run *r)
{
    for (fg_ref ref = r->end; ref < r->code[r->part].end; ref++) {
        for (const fg_ref *x = r->code[ref].operands; x < r->code[ref].operands + FG_MAX_OPERANDS;
             x++) {
            if (*x >= r->begin && *x < r->end && r->values[*x].run != r->begin) {
                r->values[*x].run = r->begin;
                r->outputs[r->n_outputs++] = *x;
            }
        }
    }
}

/* Instructions */

static void start_line(const run *r, const char *instruction)
{
    fg_text_printf(r->w->out, "        \"%s.f%d ", instruction, r->bits);
}

static void end_line(const run *r)
{
    fg_text_put(r->w->out, ";\\n\"\n");
}

static void put_address(const run *r, const fg_instruction *field)
{
    const int frame = r->n_outputs + (field->frame != FG_FRAME_SHARED);
    fg_text_printf(r->w->out, "[%%%d+%u]", frame, field->field.offset);
}

static void put_constant(const run *r, double number)
{
    const union {
        float number;
        uint32_t bits;
    } narrow = {(float)number};
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    if (r->bits == 32)
        fg_text_printf(r->w->out, ", 0f%08" PRIx32, narrow.bits);
    else
        fg_text_printf(r->w->out, ", 0d%016" PRIx64, bits);
}

static void put_operand(const run *r, fg_ref ref)
{
    if (r->code[ref].op == FG_OP_CONSTANT)
        put_constant(r, r->code[ref].number);
    else
        fg_text_printf(r->w->out, is_input(r, ref) ? ", %%%d" : ", t%d", r->values[ref].number);
}

/* At its first use, an input gets its number and a field is loaded. */
static void fetch(run *r, fg_ref ref)
{
    fg_ptx_value *value = &r->values[ref];
    if (value->run == r->begin || (!is_input(r, ref) && r->code[ref].op != FG_IR_FIELD))
        return;
    if (is_input(r, ref)) {
        *value = (fg_ptx_value){r->begin, r->n_outputs + 2 + r->n_inputs};
        r->inputs[r->n_inputs++] = ref;
        return;
    }
    *value = (fg_ptx_value){r->begin, r->n_registers++};
    start_line(r, "ld");
    fg_text_printf(r->w->out, "t%d, ", value->number);
    put_address(r, &r->code[ref]);
    end_line(r);
}

static void write_instruction(run *r, fg_ref ref)
{
    static const char *const names[FG_OP_COUNT] = {
        [FG_OP_ADD] = "add.rn", [FG_OP_SUB] = "sub.rn", [FG_OP_MUL] = "mul.rn",
        [FG_OP_DIV] = "div.rn", [FG_OP_FMA] = "fma.rn", [FG_OP_SQRT] = "sqrt.rn",
        [FG_OP_NEG] = "neg",    [FG_OP_ABS] = "abs"};
    const fg_instruction *it = &r->code[ref];
    if (it->op == FG_IR_SET) {
        start_line(r, "st");
        put_address(r, &r->code[it->operands[0]]);
        put_operand(r, it->operands[1]);
    } else {
        for (int k = 0; k < fg_ops[it->op].arity; k++)
            fetch(r, it->operands[k]);
        start_line(r, names[it->op]);
        fg_text_printf(r->w->out, "t%d", r->values[ref].number = r->n_registers++);
        for (int k = 0; k < fg_ops[it->op].arity; k++)
            put_operand(r, it->operands[k]);
    }
    end_line(r);
}

/* Statements */

static void write_operand_lists(const run *r)
{
    fg_text *out = r->w->out;
    const char type = r->bits == 32 ? 'f' : 'd';
    const char *lane = r->w->program->footprint.workspace_bytes ? " + FG_LANE" : "";
    fg_text_put(out, "        \"}\" :");
    for (int i = 0; i < r->n_outputs; i++)
        fg_text_printf(out, "%s \"=%c\"(v%u)", i ? "," : "", type, r->outputs[i]);
    fg_text_printf(out, " : \"l\"((real *)s%s), \"l\"((real *)%s%s)", lane,
                   fg_own_frame(&r->code[r->part]), lane);
    for (int i = 0; i < r->n_inputs; i++)
        fg_text_printf(out, ", \"%c\"(v%u)", type, r->inputs[i]);
    fg_text_put(out, " : \"memory\");\n");
}

static void write_run(run *r)
{
    uint32_t most_registers = r->end - r->begin;
    find_outputs(r);
    for (fg_ref ref = r->begin; ref < r->end; ref++) {
        for (int k = 0; k < FG_MAX_ARITY; k++)
            most_registers += r->code[r->code[ref].operands[k]].op == FG_IR_FIELD;
    }
    for (int i = 0; i < r->n_outputs; i++)
        fg_line(r->w, "real v%u;", r->outputs[i]);
    fg_line(r->w, "asm volatile(\"{ .reg .f%d t<%u>;\\n\"", r->bits, most_registers);
    for (fg_ref ref = r->begin; ref < r->end; ref++)
        write_instruction(r, ref);
    for (int i = 0; i < r->n_outputs; i++) {
        start_line(r, "mov");
        fg_text_printf(r->w->out, "%%%d, t%d", i, r->values[r->outputs[i]].number);
        end_line(r);
    }
    write_operand_lists(r);
}

void fg_write_cuda_part(fg_writer *w, fg_ref part, fg_ptx_value *values)
{
    const fg_instruction *code = w->program->code;
    const int bits = 8 * (int)fg_dtype_bytes(w->program->signature->dtype);
    for (fg_ref begin = part + 1, end; begin < code[part].end; begin = end) {
        const bool is_assembly = code[begin].flags & FG_IN_ASSEMBLY;
        for (end = begin;
             end < code[part].end && is_assembly == !!(code[end].flags & FG_IN_ASSEMBLY);)
            end++;
        if (is_assembly)
            write_run(&(run){w, code, values, part, begin, end, bits});
        else
            fg_write_statements(w, begin, end);
    }
}
