#include "jit/emit/writer.h"

#include "jit/ir/infix.h"
#include "src/base/embedded.h"
#include "src/base/integers.h"

#include <stdio.h>
#include <string.h>

enum { MAX_LINE_BYTES = 256 };

/* Lines */

static void indent(fg_writer *w)
{
    fg_text_printf(w->out, "%*s", 4 * w->depth, "");
}

void fg_line(fg_writer *w, const char *format, ...)
{
    char line[MAX_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    fg_format_into(line, sizeof line, format, arguments);
    va_end(arguments);
    w->depth -= line[0] == '}';
    indent(w);
    fg_text_printf(w->out, "%s\n", line);
    w->depth += line[strlen(line) - 1] == '{';
}

void fg_end_block(fg_writer *w, const char *line)
{
    fg_line(w, "%s\n", line);
}

/* Types */

const char *fg_dtype_type(fg_dtype dtype)
{
    static const char *const types[] = {
        [FG_F32] = "float", [FG_F64] = "double", [FG_I32] = "int",      [FG_I64] = "i64",
        [FG_F16] = "f16",   [FG_BF16] = "bf16",  [FG_BOOL] = "boolean", [FG_U8] = "u8",
        [FG_I16] = "i16",   [FG_U16] = "u16"};
    return types[dtype];
}

static const char *type_name(fg_type type)
{
    static const char *const names[FG_TYPE_SCALAR] = {
        [FG_REAL] = "real",
        [FG_MASK] = "mask",
        [FG_INT] = "integer",
        [FG_DOUBLE] = "double_real",
        [FG_WORD] = "word",
        [FG_TYPE_BINDING] = "fg_binding",
        [FG_TYPE_TILE] = "fg_tile",
        [FG_TYPE_FRAME + FG_FRAME_SHARED] = "struct shared",
        [FG_TYPE_FRAME + FG_FRAME_ROW] = "struct row",
        [FG_TYPE_FRAME + FG_FRAME_CARRIED] = "struct carried",
    };
    const fg_type base = fg_pointee(type);
    return base < FG_TYPE_SCALAR ? names[base] : fg_dtype_type(fg_dtype_of_type(type));
}

void fg_put_declaration(fg_writer *w, fg_ref ref)
{
    const fg_instruction *it = &w->program->code[ref];
    const bool is_pointer = it->type & FG_POINTER && it->op != FG_IR_ARRAY;
    const bool is_frame =
        fg_pointee(it->type) >= FG_TYPE_FRAME && fg_pointee(it->type) < FG_TYPE_SCALAR;
    const bool is_const =
        it->type & FG_POINTER ? it->flags & FG_READ_ONLY : !fg_has_property(it, FG_IS_PLACE);
    fg_text_printf(w->out, "%s%s %s%s", is_const ? "const " : "", type_name(it->type),
                   is_pointer ? "*" : "", is_frame && it->op == FG_IR_ARGUMENT ? "restrict " : "");
    fg_put_value_name(w->out, w->program, ref);
    if (it->op == FG_IR_ARRAY)
        fg_text_printf(w->out, "[%d]", (int)it->integer);
    if (it->op == FG_IR_FIELD && it->field.copies > 1)
        fg_text_printf(w->out, "[%u]", it->field.copies);
}

void fg_write_frames(fg_writer *w)
{
    const fg_program *program = w->program;
    for (fg_frame frame = 0; frame < FG_N_FRAMES; frame++) {
        fg_line(w, "struct %s {", fg_frame_name(frame));
        for (fg_ref ref = 1; ref < program->count; ref = fg_next(program, ref)) {
            if (program->code[ref].op != FG_IR_FIELD || program->code[ref].frame != frame)
                continue;
            indent(w);
            fg_put_declaration(w, ref);
            fg_text_put(w->out, ";\n");
        }
        fg_end_block(w, "};");
    }
}

/* Ops */

static void put_bits(fg_writer *w, fg_type type, int64_t bits)
{
    fg_text_put(w->out, type == FG_INT ? "int_splat" : "word_splat");
    if (bits > INT16_MIN && bits < INT16_MAX)
        fg_text_printf(w->out, "(%d)", (int)bits);
    else
        fg_text_printf(w->out, "(%#llx)", (unsigned long long)bits);
}

/* In hexadecimal, which every compiler reads exactly. */
static void put_constant(fg_writer *w, const fg_instruction *it)
{
    if (it->type == FG_INT) {
        put_bits(w, FG_INT, fg_saturate(it->number));
        return;
    }
    if (it->type == FG_MASK) {
        fg_text_printf(w->out, "fg_lt(splat(0), splat(%d))", it->number != 0);
        return;
    }
    const bool is_narrow = w->program->signature->dtype == FG_F32 && it->type != FG_DOUBLE;
    const double number = is_narrow ? (float)it->number : it->number;
    fg_text_put(w->out, it->type == FG_DOUBLE ? "double_splat(" : "splat(");
    if (isfinite(number))
        fg_text_printf(w->out, "%a%s)", number, is_narrow ? "f" : "");
    else
        fg_text_put(w->out, isnan(number) ? "FG_NAN)" : number > 0 ? "FG_INF)" : "-FG_INF)");
}

/* The preludes have the algebraic ops and the machine ops for each kind of operand. */
static const char *prefix_of(fg_op op, fg_type kind)
{
    const bool is_machine_op = op >= FG_FIRST_MACHINE_OP;
    if ((is_machine_op || fg_has_double_form(op)) && (kind == FG_INT || kind == FG_DOUBLE))
        return kind == FG_INT ? "int_" : "double_";
    return is_machine_op ? "" : "fg_";
}

static void put_graph_op(fg_writer *w, const fg_instruction *it)
{
    static const char *const operands[] = {"", "$0", "$0, $1", "$0, $1, $2"};
    const fg_op_info *info = &fg_ops[it->op];
    const fg_type kind = w->program->code[it->operands[info->arity - 1]].type;
    if (fg_is_arithmetic(it->op) && (kind == FG_REAL || kind == FG_WORD))
        fg_put(w, it, "%s", fg_notation_of(it->op, FG_IN_C).pattern);
    else
        fg_put(w, it, "%s%s(%s)", prefix_of(it->op, kind), info->name, operands[info->arity]);
}

static bool is_zero(const fg_instruction *it)
{
    return it->op == FG_OP_CONSTANT && it->number == 0;
}

/* See jit/emit/c/prelude/vector.h. */
static bool is_blend(const fg_program *program, const fg_instruction *it)
{
    return it->op == FG_OP_WHERE && it->type == FG_REAL && program->target.processor == FG_ON_CPU &&
           !is_zero(&program->code[it->operands[1]]) && !is_zero(&program->code[it->operands[2]]);
}

static const char *operator_of(const fg_instruction *it)
{
    const bool is_unsigned = it->flags & FG_UNSIGNED;
    switch (it->op) {
    case FG_IR_PLUS:
        return is_unsigned ? "(i64)((u64)#0 + #1)" : "#0 + #1";
    case FG_IR_MINUS:
        return is_unsigned ? "(i64)((u64)#0 - #1)" : "#0 - #1";
    case FG_IR_TIMES:
        return is_unsigned ? "(i64)((u64)#0 * #1)" : "#0 * #1";
    case FG_IR_QUOTIENT:
        return "(u64)#0 / #1";
    case FG_IR_REMAINDER:
        return "(u64)#0 % #1";
    case FG_IR_LESS:
        return is_unsigned ? "(u64)#0 < (u64)#1" : "#0 < #1";
    case FG_IR_EITHER:
        return "#0 || #1";
    case FG_IR_SELECT:
        return "#0 ? #1 : #2";
    case FG_IR_IS_IN_VECTOR:
        return "(u64)#0 - (u64)#1 < LANES";
    default:
        return NULL;
    }
}

static void put_op(fg_writer *w, const fg_instruction *it)
{
    switch (it->op) {
    case FG_OP_CONSTANT:
        put_constant(w, it);
        return;
    case FG_OP_BITS:
        put_bits(w, it->type, it->integer);
        return;
    case FG_OP_CALL_ROUTINE:
        fg_put(w, it, "call_routine(%u, $0, $1, $2)", it->routine);
        return;
    case FG_IR_APPLY:
        fg_put(w, it, "$0($1%s%s)", it->operands[2] ? ", $2" : "", it->operands[3] ? ", $3" : "");
        return;
    case FG_IR_RETURN:
        fg_put(w, it, "return $0");
        return;
    case FG_IR_STAY_IF:
        fg_put(w, it, "if (!#0) break");
        return;
    case FG_IR_INTEGER:
        fg_text_printf(w->out, "%lld", (long long)it->integer);
        return;
    case FG_OP_BROADCAST:
    case FG_IR_COPY:
        fg_put(w, it, "$0");
        return;
    case FG_IR_SET:
        fg_put(w, it, "$0 = $1");
        return;
    case FG_IR_ELEMENT:
        fg_put(w, it, "#0[$1]");
        return;
    case FG_IR_CAST:
        fg_put(w, it, "(%s *)#0", type_name(it->type));
        return;
    case FG_IR_MEMBER:
        if (it->type & FG_POINTER)
            fg_put(w, it, "(%s *)#0->%s", type_name(it->type), it->member);
        else
            fg_put(w, it, "#0->%s", it->member);
        return;
    case FG_IR_TAKE:
        fg_put(w, it, "take_%s($0, $1)", fg_pointed_dtype(w, it));
        return;
    default:
        break;
    }
    if (is_blend(w->program, it))
        fg_put(w, it, "blend($0, $1, $2)");
    else if (fg_is_graph_op(it))
        put_graph_op(w, it);
    else if (operator_of(it))
        fg_put(w, it, "%s", operator_of(it));
    else
        w->put_own_op(w, it);
}

static void put_value(fg_writer *w, fg_ref ref, bool is_beside_operator)
{
    const fg_instruction *it = &w->program->code[ref];
    const bool is_cast = it->op == FG_IR_CAST || (it->op == FG_IR_MEMBER && it->type & FG_POINTER);
    const bool is_loose = is_beside_operator && (is_cast || operator_of(it));
    if (!fg_has_property(it, FG_IS_EXPRESSION)) {
        fg_put_value_name(w->out, w->program, ref);
        return;
    }
    fg_text_put(w->out, is_loose ? "(" : "");
    put_op(w, it);
    fg_text_put(w->out, is_loose ? ")" : "");
}

void fg_put(fg_writer *w, const fg_instruction *it, const char *format, ...)
{
    char pattern[MAX_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    fg_format_into(pattern, sizeof pattern, format, arguments);
    va_end(arguments);
    const char *rest = pattern;
    for (const char *mark; (mark = strpbrk(rest, "$#")); rest = mark + 2) {
        fg_text_append(w->out, rest, (size_t)(mark - rest));
        put_value(w, it->operands[mark[1] - '0'], *mark == '#');
    }
    fg_text_put(w->out, rest);
}

/* Statements */

static void put_opening(fg_writer *w, fg_ref ref)
{
    const fg_instruction *it = &w->program->code[ref];
    if (it->op == FG_IR_FOR)
        fg_put(w, it, "for (i64 %s_%u = $0; %s_%u < #1; %s_%u += %d)", it->name, ref, it->name, ref,
               it->name, ref, it->stride);
    else if (it->op == FG_IR_IF)
        fg_put(w, it, it->flags & FG_UNLIKELY ? "if (__builtin_expect($0, 0))" : "if ($0)");
    else if (it->op == FG_IR_ELSE || it->op == FG_IR_REPEAT)
        fg_text_put(w->out, it->op == FG_IR_ELSE ? "else" : "for (;;)");
    else
        w->put_own_op(w, it);
}

static void put_statement(fg_writer *w, fg_ref ref)
{
    const fg_instruction *it = &w->program->code[ref];
    if (it->type != FG_TYPE_NONE)
        fg_put_declaration(w, ref);
    if (it->op == FG_IR_VARIABLE || it->op == FG_IR_ARRAY) {
        fg_put(w, it, "%s", it->operands[0] ? " = $0" : "");
        return;
    }
    fg_text_put(w->out, it->type != FG_TYPE_NONE ? " = " : "");
    put_op(w, it);
}

void fg_write_statements(fg_writer *w, fg_ref begin, fg_ref end)
{
    for (fg_ref ref = begin; ref < end; ref++) {
        const fg_instruction *it = &w->program->code[ref];
        const bool opens = fg_has_property(it, FG_IS_REGION);
        if (it->op == FG_IR_END)
            fg_line(w, "}");
        if (it->op == FG_IR_END || it->op == FG_IR_ARGUMENT ||
            fg_has_property(it, FG_IS_EXPRESSION))
            continue;
        indent(w);
        if (opens)
            put_opening(w, ref);
        else
            put_statement(w, ref);
        fg_text_put(w->out, opens ? " {\n" : ";\n");
        w->depth += opens;
    }
}

void fg_write_function(fg_writer *w, fg_ref function, const char *qualifiers)
{
    const fg_instruction *code = w->program->code;
    const bool is_helper = code[function].role == FG_HELPER;
    fg_text_printf(w->out, "%s %s ", qualifiers,
                   is_helper ? type_name(fg_result_type(w->program, function)) : "void");
    fg_put_function_name(w->out, &code[function]);
    for (fg_ref ref = function + 1; code[ref].op == FG_IR_ARGUMENT; ref++) {
        fg_text_put(w->out, ref == function + 1 ? "(" : ", ");
        fg_put_declaration(w, ref);
    }
    fg_text_put(w->out, ")\n");
    fg_line(w, "{");
    fg_write_statements(w, function + 1, code[function].end);
    fg_end_block(w, "}");
}

fg_status fg_emit(fg_source *out, const fg_program *program)
{
    const bool is_cuda = program->target.processor == FG_ON_CUDA;
    fg_writer w = {&out->text, program, is_cuda ? "jit/emit/cuda/prelude/" : "jit/emit/c/prelude/",
                   fg_allocate((size_t)fg_embedded_count, sizeof *w.pasted)};
    if (!w.pasted)
        return FG_ERR_NOMEM;
    fg_line(&w, "#define FG_BITS %d", 8 * (int)fg_dtype_bytes(program->signature->dtype));
    const fg_status status = is_cuda ? fg_write_cuda_kernel(&w) : fg_write_c_kernel(&w);
    FG_EACH_INSTRUCTION (it, program)
        out->calls_sleef |= it->op == FG_IR_CALL_SLEEF;
    fg_free(w.pasted);
    return status == FG_OK ? fg_text_status(&out->text) : status;
}
