/* A nest's values as scalar C expressions. */
#include "jit/emit/export/export.h"

#include "src/base/integers.h"

#include <inttypes.h>
#include <string.h>

/* C has no powers. A cast takes their place, so that a factor with one needs no brackets. */
static const fg_notation CAST = {"(@)#0", FG_BINDS_POWER, {FG_BINDS_ATOM}};

const char *fg_c_type(const fg_c_printer *p, fg_type type)
{
    return fg_exported_type(type == FG_MASK     ? FG_I32
                            : type == FG_INT    ? FG_I64
                            : type == FG_DOUBLE ? FG_F64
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
        if (it->op == FG_OP_BROADCAST || (it->op == FG_OP_MUL && is_stride(nest, it->operands[1])))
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
        fg_put_length_name(out, &p->interface->inputs[parameter.position], parameter.axis);
        break;
    default: /* This is a stride, or the number of samples. */
        put_constant(p, it->type, 1);
    }
}

/* Operations */

static bool is_cast(const fg_instruction *it)
{
    return it->op == FG_OP_TO_REAL || it->op == FG_OP_TO_DOUBLE || it->op == FG_OP_ROUND;
}

/* C's own integer arithmetic does not wrap around. */
static bool is_wrapping(const fg_instruction *it)
{
    return it->type == FG_INT && fg_is_graph_op(it) && fg_ops[it->op].typing == FG_NUMERIC;
}

static void put_function_name(const fg_c_printer *p, const fg_instruction *it)
{
    const fg_op_info *info = &fg_ops[it->op];
    if (info->typing == FG_REAL_TO_INT || info->typing == FG_DOUBLE_TO_INT)
        fg_text_put(p->infix.out, "to_int");
    else
        fg_text_printf(p->infix.out, "%s%s%s",
                       is_wrapping(it)       ? "int_"
                       : it->op == FG_OP_ABS ? "f"
                                             : "",
                       info->name, info->typing == FG_ALL_REAL && is_float(p, it->type) ? "f" : "");
}

static fg_phrase word(fg_precedence binds)
{
    return (fg_phrase){{"@", binds}};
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
    if (it->op == FG_IR_LOAD)
        return word(FG_BINDS_ATOM);
    if (it->op == FG_IR_REDUCED)
        return (fg_phrase){is_float(p, it->type) ? CAST : (fg_notation){"#0", FG_BINDS_ATOM},
                           {it->operands[0]}};

    fg_phrase phrase = {is_cast(it)       ? CAST
                        : is_wrapping(it) ? fg_call_notation(fg_ops[it->op].arity)
                                          : fg_notation_of(it->op, FG_IN_C)};
    for (int k = 0; k < FG_MAX_ARITY; k++)
        phrase.operands[k] = fg_printed_operand(p->nest, ref, k);
    return phrase;
}

static void put_word(const fg_infix_printer *infix, fg_ref ref)
{
    const fg_c_printer *p = (const fg_c_printer *)infix;
    const fg_instruction *it = &p->nest->code[ref];
    if (p->variables[ref])
        fg_text_printf(infix->out, "%s%u",
                       it->op == FG_IR_ACCUMULATOR ? fg_combine_name(it->combine) : "t",
                       p->variables[ref]);
    else if (it->op == FG_OP_CONSTANT)
        put_constant(p, it->type, it->number);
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

/* Helpers */

static const char INTEGER_HELPERS[] =
    "typedef unsigned long long bits; /* whose arithmetic wraps around */\n"
    "@ long long int_add(long long a, long long b) { return (long long)((bits)a + (bits)b); }\n"
    "@ long long int_sub(long long a, long long b) { return (long long)((bits)a - (bits)b); }\n"
    "@ long long int_mul(long long a, long long b) { return (long long)((bits)a * (bits)b); }\n"
    "@ long long int_neg(long long a) { return int_sub(0, a); }\n"
    "\n"
    "@ long long to_int(double x)\n"
    "{\n"
    "    const long long largest = 9223372036854775807LL;\n"
    "    return fabs(x) < 9223372036854775808.0 ? (long long)x\n"
    "           : x > 0 ? largest : x < 0 ? -largest - 1 : 0;\n"
    "}\n"
    "\n"
    "@ long long int_div(long long a, long long b)\n"
    "{\n"
    "    return b == 0 || b == -1 ? int_mul(a, b) : a / b - (a % b != 0 && (a < 0) != (b < 0));\n"
    "}\n"
    "\n"
    "@ long long int_mod(long long a, long long b)\n"
    "{\n"
    "    return b == 0 ? 0 : int_sub(a, int_mul(int_div(a, b), b));\n"
    "}\n"
    "\n"
    "@ bits mix(bits z)\n"
    "{\n"
    "    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;\n"
    "    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;\n"
    "    return z ^ z >> 31;\n"
    "}\n"
    "\n"
    "@ float uniform(long long seed, long long index)\n"
    "{\n"
    "    const bits golden = 0x9e3779b97f4a7c15ULL;\n"
    "    return (float)(mix(mix((bits)seed + golden) + (bits)index * golden) >> 40) / 16777216;\n"
    "}\n"
    "\n";

static const char MAXIMUM_HELPER[] = "/* Unlike fmax(), this keeps a NaN. */\n"
                                     "@ double larger(double a, double b)\n"
                                     "{\n"
                                     "    return b > a || b != b ? b : a;\n"
                                     "}\n"
                                     "\n";

static void put_helper(fg_text *out, const fg_interface *interface, const char *text)
{
    for (const char *c = text; *c; c++) {
        if (*c == '@')
            fg_text_put(out, interface->is_cuda ? "__device__ inline" : "static inline");
        else
            fg_text_append(out, c, 1);
    }
}

void fg_put_helpers(fg_text *out, const fg_interface *interface, const fg_program *nest)
{
    bool has_integers = false, has_maximum = false;
    FG_EACH_INSTRUCTION (it, nest) {
        has_integers |= it->type == FG_INT && fg_is_graph_op(it);
        has_maximum |= it->op == FG_IR_ACCUMULATOR && it->combine == FG_COMBINE_MAX;
    }
    put_helper(out, interface, has_integers ? INTEGER_HELPERS : "");
    put_helper(out, interface, has_maximum ? MAXIMUM_HELPER : "");
}
