/* A nest's values as scalar C expressions. */
#include "jit/emit/export/export.h"

#include "src/base/integers.h"

#include <inttypes.h>
#include <string.h>

/* C has no powers. A cast takes their place, so that a factor with one needs no brackets. */
static const fg_notation CAST = {"(@)#0", FG_BINDS_POWER, {FG_BINDS_ATOM}};

const char *fg_c_type(const fg_c_printer *p, fg_type type)
{
    return fg_exported_type(type == FG_MASK                           ? FG_I32
                            : type == FG_INT || type == FG_TYPE_INDEX ? FG_I64
                            : type == FG_DOUBLE                       ? FG_F64
                                                                      : p->interface->dtype);
}

static bool is_float(const fg_c_printer *p, fg_type type)
{
    return type == FG_REAL && p->interface->dtype == FG_F32;
}

/* Operands */

static bool is_stride(const fg_program *nest, fg_ref ref)
{
    const fg_instruction *it = &nest->code[ref];
    return it->op == FG_IR_LOAD && fg_parameter_in(nest, (int)it->slot).role == FG_ROLE_STRIDE;
}

/* An exported table's stride is 1, since fg_put_element() counts in whole entries. */
fg_ref fg_printed_operand(const fg_program *nest, fg_ref user, int k)
{
    for (fg_ref ref = nest->code[user].operands[k];;) {
        const fg_instruction *it = &nest->code[ref];
        if (it->op == FG_OP_BROADCAST || it->op == FG_IR_ANY_ITEM ||
            (it->op == FG_OP_MUL && is_stride(nest, it->operands[1])))
            ref = it->operands[0];
        else if (it->op == FG_OP_MUL && is_stride(nest, it->operands[0]))
            ref = it->operands[1];
        else
            return ref;
    }
}

/* Leaves */

static void put_constant(const fg_c_printer *p, fg_type type, double exact)
{
    fg_text *out = p->infix.out;
    const double number = is_float(p, type) ? (float)exact : exact;
    const size_t start = out->length;
    if (type == FG_INT && fg_saturate(number) == INT64_MIN) {
        fg_text_printf(out, "(-%" PRId64 " - 1)", INT64_MAX);
    } else if (type == FG_INT || type == FG_MASK) {
        fg_text_printf(out, "%" PRId64, fg_saturate(number));
    } else if (!isfinite(number)) {
        fg_text_put(out, isnan(number) ? "NAN" : number > 0 ? "INFINITY" : "-INFINITY");
    } else {
        if (is_float(p, type))
            fg_text_printf(out, "%.9g", number);
        else
            fg_text_put_number(out, number);
        if (!out->failed && !strpbrk(out->data + start, ".e"))
            fg_text_put(out, ".0");
        fg_text_put(out, is_float(p, type) ? "f" : "");
    }
}

void fg_put_has_entries(fg_text *out, const fg_exported_input *table)
{
    for (int axis = 0; axis < table->taken; axis++) {
        fg_text_put(out, axis ? " && " : "");
        fg_put_length_name(out, table, axis);
    }
}

void fg_put_element(const fg_c_printer *p, fg_parameter parameter, fg_ref key)
{
    fg_text *out = p->infix.out;
    const fg_exported_input *input = &p->interface->inputs[parameter.position];
    const bool has_components = input->components > 1;
    fg_text_printf(out, fg_is_written(parameter) ? "%sgrad" : "%s", input->name);
    if (!fg_is_array(input)) {
        if (input->components)
            fg_text_printf(out, "[%d]", parameter.component);
        return;
    }
    fg_text_printf(out, has_components ? "[%d * " : "[", input->components);
    if (!input->taken) {
        fg_text_put(out, "j");
    } else if (!input->has_columns) {
        fg_put_infix(&p->infix, key, has_components ? FG_BINDS_ATOM : FG_BINDS_CHOICE);
    } else {
        fg_text_put(out, has_components ? "((size_t)" : "(size_t)");
        fg_put_infix(&p->infix, key, FG_BINDS_ATOM);
        fg_text_put(out, has_components ? " * columns + j)" : " * columns + j");
    }
    fg_text_printf(out, parameter.component ? " + %d]" : "]", parameter.component);
}

/* A bad index has become 0 by now, which only an empty table lacks. */
static void put_table_entry(const fg_c_printer *p, fg_parameter table, fg_ref key)
{
    fg_put_has_entries(p->infix.out, &p->interface->inputs[table.position]);
    fg_text_put(p->infix.out, " ? ");
    fg_put_element(p, table, key);
    fg_text_put(p->infix.out, " : 0");
}

static const char *index_name(const fg_c_printer *p, fg_index_kind kind)
{
    if (kind == FG_INDEX_COLUMN)
        return "j";
    return kind == FG_INDEX_ITEM && p->interface->has_rows ? "(position * columns + j)"
                                                           : "position";
}

static void put_load(const fg_c_printer *p, fg_ref ref)
{
    fg_text *out = p->infix.out;
    const fg_instruction *it = &p->nest->code[ref];
    const fg_parameter parameter = fg_parameter_in(p->nest, (int)it->slot);
    switch (parameter.role) {
    case FG_ROLE_INPUT:
        if (it->operands[0])
            put_table_entry(p, parameter, fg_printed_operand(p->nest, ref, 0));
        else
            fg_put_element(p, parameter, 0);
        break;
    case FG_ROLE_INDEX:
        fg_text_printf(out, "(long long)%s", index_name(p, parameter.index_kind));
        break;
    case FG_ROLE_COLUMNS:
        fg_text_put(out, "(long long)columns");
        break;
    case FG_ROLE_EXTENT:
        fg_text_put(out, "(long long)");
        fg_put_extent(out, &p->interface->inputs[parameter.position], parameter.axis);
        break;
    case FG_ROLE_MAX_STEPS:
        fg_text_printf(out, "(long long)(%s_MAX_STEPS)", p->interface->name);
        break;
    default: /* This is a stride, or the number of samples. */
        put_constant(p, it->type, 1);
    }
}

/* Operations */

static bool is_cast(const fg_instruction *it)
{
    return it->op == FG_OP_TO_REAL || it->op == FG_OP_SMALL_TO_REAL || it->op == FG_OP_TO_DOUBLE ||
           it->op == FG_OP_ROUND || it->op == FG_OP_TRUNCATED;
}

/* C's signed integers need not wrap around, nor shift in zeros. These ops get a function each. */
static bool needs_unsigned(const fg_instruction *it)
{
    return it->type == FG_INT && fg_is_graph_op(it) && fg_is_arithmetic(it->op) &&
           it->op != FG_OP_BIT_AND && it->op != FG_OP_BIT_OR && it->op != FG_OP_BIT_XOR;
}

static void put_function_name(const fg_c_printer *p, const fg_instruction *it)
{
    fg_text_printf(p->infix.out, "%s%s%s",
                   needs_unsigned(it)    ? "int_"
                   : it->op == FG_OP_ABS ? "f"
                                         : "",
                   fg_ops[it->op].name, is_float(p, it->type) ? "f" : "");
}

static const fg_op_info *op_applied_by(const fg_program *nest, fg_ref apply)
{
    return &fg_ops[fg_operand_of(nest, apply, 0)->computes];
}

static fg_phrase word(fg_precedence binds)
{
    return (fg_phrase){{"@", binds}};
}

/* The ops that count a loop's steps and reach its state. Others have no pattern here. */
static fg_notation loop_notation(unsigned op)
{
    switch (op) {
    case FG_IR_INTEGER:
        return fg_call_notation(0);
    case FG_IR_PLUS:
        return fg_notation_of(FG_OP_ADD, FG_IN_C);
    case FG_IR_MINUS:
        return fg_notation_of(FG_OP_SUB, FG_IN_C);
    case FG_IR_TIMES:
        return fg_notation_of(FG_OP_MUL, FG_IN_C);
    case FG_IR_QUOTIENT:
        return fg_notation_of(FG_OP_QUOTIENT, FG_IN_C);
    case FG_IR_REMAINDER:
        return (fg_notation){"#0 % #1", FG_BINDS_PRODUCT, {FG_BINDS_PRODUCT, FG_BINDS_POWER}};
    case FG_IR_LESS:
        return fg_notation_of(FG_OP_LT, FG_IN_C);
    case FG_IR_ELEMENT:
        return (fg_notation){"#0[#1]", FG_BINDS_ATOM};
    case FG_IR_COPY:
    case FG_IR_SPLAT:
        return (fg_notation){"#0", FG_BINDS_ATOM, {FG_BINDS_ATOM}};
    default:
        return (fg_notation){0};
    }
}

static fg_phrase phrase_of(const fg_infix_printer *infix, fg_ref ref)
{
    const fg_c_printer *p = (const fg_c_printer *)infix;
    const fg_instruction *it = &p->nest->code[ref];
    if (p->variables[ref])
        return word(FG_BINDS_ATOM);
    if (it->op == FG_OP_CONSTANT)
        return word(signbit(it->number) ? FG_BINDS_UNARY : FG_BINDS_ATOM);
    if (it->op == FG_IR_TAKE || (it->op == FG_IR_LOAD && it->operands[0]))
        return word(FG_BINDS_CHOICE);
    if (it->op == FG_IR_LOAD || it->op == FG_IR_ARGUMENT || it->op == FG_OP_BITS)
        return word(FG_BINDS_ATOM);
    if (it->op == FG_IR_REDUCED)
        return (fg_phrase){is_float(p, it->type) ? CAST : (fg_notation){"#0", FG_BINDS_ATOM},
                           {it->operands[0]}};

    const bool applies = it->op == FG_IR_APPLY;
    const fg_notation in_loop = loop_notation(it->op);
    fg_phrase phrase = {in_loop.pattern      ? in_loop
                        : applies            ? fg_call_notation(op_applied_by(p->nest, ref)->arity)
                        : is_cast(it)        ? CAST
                        : needs_unsigned(it) ? fg_call_notation(fg_ops[it->op].arity)
                                             : fg_notation_of(it->op, FG_IN_C)};
    for (int k = 0; k < FG_MAX_ARITY; k++)
        phrase.operands[k] = fg_printed_operand(p->nest, ref, applies + k);
    return phrase;
}

static const char *prefix_of(const fg_instruction *it)
{
    if (it->op == FG_IR_ACCUMULATOR)
        return fg_combine_name(it->combine);
    return it->op == FG_IR_VARIABLE || it->op == FG_IR_TAPE ? it->name : "t";
}

static void put_word(const fg_infix_printer *infix, fg_ref ref)
{
    const fg_c_printer *p = (const fg_c_printer *)infix;
    const fg_instruction *it = &p->nest->code[ref];
    if (p->variables[ref])
        fg_text_printf(infix->out, "%s%u", prefix_of(it), p->variables[ref]);
    else if (it->op == FG_OP_CONSTANT)
        put_constant(p, it->type, it->number);
    else if (it->op == FG_OP_BITS)
        fg_text_printf(infix->out, "(long long)%#" PRIx64, (uint64_t)it->integer);
    else if (it->op == FG_IR_INTEGER)
        fg_text_printf(infix->out, "%" PRId64, it->integer);
    else if (it->op == FG_IR_ARGUMENT)
        fg_text_put(infix->out, it->name);
    else if (it->op == FG_IR_APPLY)
        fg_text_put(infix->out, op_applied_by(p->nest, ref)->name);
    else if (it->op == FG_IR_LOAD)
        put_load(p, ref);
    else if (it->op == FG_IR_TAKE)
        put_table_entry(p, fg_parameter_in(p->nest, (int)fg_operand_of(p->nest, ref, 0)->slot),
                        fg_printed_operand(p->nest, ref, 1));
    else if (it->op == FG_IR_REDUCED || is_cast(it))
        fg_text_put(infix->out, fg_c_type(p, it->type));
    else
        put_function_name(p, it);
}

fg_c_printer fg_c_printer_for(fg_text *out, const fg_interface *interface, const fg_program *nest,
                              uint32_t *variables)
{
    return (fg_c_printer){{out, phrase_of, put_word}, interface, nest, variables};
}

/* Primitives that C lacks */

static void put_unsigned_op(fg_text *out, const fg_interface *interface, fg_op op)
{
    fg_text_printf(out, "%s long long int_%s(long long a%s)\n{\n    return (long long)(",
                   fg_helper_qualifiers(interface), fg_ops[op].name,
                   fg_ops[op].arity > 1 ? ", long long b" : "");
    for (const char *c = fg_notation_of(op, FG_IN_C).pattern; *c; c++) {
        if (*c == '#')
            fg_text_printf(out, "(unsigned long long)%c", "ab"[*++c - '0']);
        else
            fg_text_append(out, c, 1);
    }
    fg_text_put(out, ");\n}\n\n");
}

void fg_put_primitives(fg_text *out, const fg_interface *interface, const fg_program *nest)
{
    bool is_needed[FG_OP_COUNT] = {0}, has_maximum = false;
    FG_EACH_INSTRUCTION (it, nest) {
        if (needs_unsigned(it))
            is_needed[it->op] = true;
        has_maximum |= it->op == FG_IR_ACCUMULATOR && it->combine == FG_COMBINE_MAX;
    }
    for (int op = 0; op < FG_OP_COUNT; op++) {
        if (is_needed[op])
            put_unsigned_op(out, interface, (fg_op)op);
    }
    if (has_maximum)
        fg_text_printf(out,
                       "/* Unlike fmax(), this keeps a NaN. */\n"
                       "%s double larger(double a, double b)\n"
                       "{\n    return b > a || b != b ? b : a;\n}\n\n",
                       fg_helper_qualifiers(interface));
}
