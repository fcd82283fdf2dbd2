/* A nest as its helpers and the body of NAME_sample(). */
#include "jit/emit/export/export.h"

#include <stdarg.h>

/* A value that is used once stands in its user's expression, up to this many operations. */
enum { MAX_INLINED = 6 };

/* What is printed wherever a value is used. */
typedef struct fact {
    uint32_t size;   /* It has so many operations. */
    bool may_change; /* It reads a variable or a tape. */
} fact;

typedef struct writer {
    fg_c_printer c;
    fact *facts;
    fg_uses uses;
    fg_ref result;
    uint32_t n_constants, n_variables;
    int depth; /* So many blocks are open. */

    /* The innermost block tests this pointer to a gradient, unless that is NULL. */
    const void *tested;
} writer;

static const fg_instruction *code_of(const writer *w, fg_ref ref)
{
    return &w->c.nest->code[ref];
}

static fg_parameter parameter_of(const writer *w, fg_ref ref)
{
    return fg_parameter_in(w->c.nest, (int)code_of(w, ref)->slot);
}

static fg_ref operand_of(const writer *w, fg_ref ref, int k)
{
    return fg_used_operand(&w->uses, ref, k);
}

/* Lines */

/* Indents a line, or adds to one, from a pattern. Each of these takes an argument:
 *   $s a string   $d an int   $v a value   $f a value as a factor   $e a parameter and a key */
static void put(const writer *w, const char *pattern, ...)
{
    fg_text *out = w->c.infix.out;
    va_list arguments;
    va_start(arguments, pattern);
    for (const char *c = pattern; *c; c++) {
        if (!out->length || out->data[out->length - 1] == '\n')
            fg_text_printf(out, "%*s", 4 * w->depth, "");
        if (*c != '$') {
            fg_text_append(out, c, 1);
        } else if (*++c == 's') {
            fg_text_put(out, va_arg(arguments, const char *));
        } else if (*c == 'd') {
            fg_text_printf(out, "%d", va_arg(arguments, int));
        } else if (*c == 'e') {
            const fg_parameter parameter = va_arg(arguments, fg_parameter);
            fg_put_element(&w->c, parameter, va_arg(arguments, fg_ref));
        } else {
            fg_put_infix(&w->c.infix, va_arg(arguments, fg_ref),
                         *c == 'f' ? FG_BINDS_POWER : FG_BINDS_CHOICE);
        }
    }
    va_end(arguments);
}

static void close_block(writer *w)
{
    w->depth--;
    put(w, "}\n");
}

static void close_test(writer *w)
{
    if (w->tested)
        close_block(w);
    w->tested = NULL;
}

/* Consecutive stores through one pointer share the test that it is not NULL. */
static void open_test(writer *w, const fg_exported_input *input)
{
    const void *pointer = fg_is_array(input) ? (const void *)input : w->c.interface;
    if (w->tested == pointer)
        return;
    close_test(w);
    put(w, fg_is_array(input) ? "if ($sgrad" : "if (gradient", input->name);
    if (input->taken) {
        put(w, " && ");
        fg_put_has_entries(w->c.infix.out, input);
    }
    put(w, ") {\n");
    w->depth++;
    w->tested = pointer;
}

/* Statements */

/* Whether an expression has the same value at its one use as where it stands. */
static bool lasts_until_used(const writer *w, fg_ref ref)
{
    for (fg_ref later = ref; later < w->uses.of[ref].user; later++) {
        if (code_of(w, later)->op == FG_IR_SET && w->uses.of[later].is_printed)
            return false;
    }
    return true;
}

static bool stands_in_its_users(const writer *w, fg_ref ref)
{
    const fg_instruction *it = code_of(w, ref);
    const fact own = w->facts[ref];
    if (it->op == FG_IR_TAKE || (it->op == FG_IR_LOAD && it->operands[0]))
        return false;
    /* Compilers warn if an `int` is compared with a constant that is beyond its range. */
    if (it->op == FG_IR_LOAD && parameter_of(w, ref).dtype == FG_I32)
        return false;
    if (fg_has_property(it, FG_IS_EXPRESSION) || (own.size == 0 && !own.may_change))
        return true;
    return w->uses.of[ref].count == 1 && own.size <= MAX_INLINED &&
           (!own.may_change || lasts_until_used(w, ref));
}

static void put_value(writer *w, fg_ref ref)
{
    const fg_instruction *it = code_of(w, ref);
    fact *own = &w->facts[ref];
    own->size = it->op == FG_IR_APPLY || (fg_is_graph_op(it) && fg_ops[it->op].arity > 0);
    for (int k = 0; k < FG_MAX_OPERANDS; k++) {
        own->size += w->facts[operand_of(w, ref, k)].size;
        own->may_change |= w->facts[operand_of(w, ref, k)].may_change;
    }
    if (stands_in_its_users(w, ref))
        return;
    put(w, "const $s t$d = $v;\n", fg_c_type(&w->c, it->type), (int)++w->n_constants, ref);
    w->c.variables[ref] = w->n_constants;
    *own = (fact){0};
}

static void put_variable(writer *w, fg_ref ref)
{
    const fg_instruction *it = code_of(w, ref);
    w->c.variables[ref] = ++w->n_variables;
    w->facts[ref].may_change = true;
    put(w, "$s $v", fg_c_type(&w->c, fg_pointee(it->type)), ref);
    if (it->op == FG_IR_TAPE)
        put(w, "[$d];\n", (int)it->integer);
    else
        put(w, " = $v;\n", operand_of(w, ref, 0));
}

static void put_gradient(writer *w, fg_ref ref, fg_ref slope, fg_ref key)
{
    const fg_parameter to = parameter_of(w, ref);
    const fg_exported_input *input = &w->c.interface->inputs[to.position];
    open_test(w, input);
    if (!fg_is_array(input))
        put(w, "gradient[$d] = $v;\n", input->first_slope + to.component, slope);
    else if (input->is_shared)
        put(w, w->c.interface->is_cuda ? "atomicAdd(&$e, scale * $f);\n" : "$e += scale * $f;\n",
            to, key, slope);
    else
        put(w, input->dtype == FG_F32 ? "$e $s (float)(scale * $f);\n" : "$e $s scale * $f;\n", to,
            key, input->is_dense ? "+=" : "=", slope);
}

static void put_zeroing(const writer *w, const fg_exported_input *array)
{
    put(w, "for (size_t k = 0; $sgrad && k < ", array->name);
    fg_put_sample_size(w->c.infix.out, array);
    put(w, "; k++)\n    $sgrad[k] = 0;\n", array->name);
}

/* Ends a sample that has failed. Unless it is cut short, only its dense gradients are not yet 0. */
static void put_failure(const writer *w, bool is_cut_short)
{
    const fg_interface *interface = w->c.interface;
    if (is_cut_short && interface->n_slopes)
        put(w, "for (int k = 0; gradient && k < $d; k++)\n    gradient[k] = 0;\n",
            interface->n_slopes);
    FG_EACH_EXPORTED_INPUT (input, interface) {
        if (input->has_gradient && fg_is_array(input) && !input->is_shared &&
            (is_cut_short || input->is_dense))
            put_zeroing(w, input);
    }
    put(w, "if (bad_samples)\n    $s;\nreturn NAN;\n",
        interface->is_cuda ? "atomicAdd(bad_samples, 1ULL)" : "++*bad_samples");
}

static void put_store(writer *w, fg_ref store)
{
    const fg_role role = parameter_of(w, store).role;
    if (role == FG_ROLE_GRADIENT) {
        put_gradient(w, store, operand_of(w, store, 0), operand_of(w, store, 1));
        return;
    }
    if (role == FG_ROLE_VALUE && w->c.interface->sums_row)
        put(w, "value += $v;\n", operand_of(w, store, 0));
    else if (role == FG_ROLE_VALUE)
        w->result = operand_of(w, store, 0);
}

/* An accumulator is declared just before the loop that feeds it, and is a double in either type. */
static void open_column_loop(writer *w, fg_ref loop)
{
    const fg_program *nest = w->c.nest;
    for (fg_ref ref = loop + 1; ref < nest->code[loop].end; ref = fg_next(nest, ref)) {
        if (nest->code[ref].op != FG_IR_ACCUMULATE)
            continue;
        const fg_ref accumulator = nest->code[ref].operands[0];
        w->c.variables[accumulator] = ++w->n_variables;
        put(w, "double $v = $s;\n", accumulator,
            nest->code[accumulator].combine == FG_COMBINE_MAX ? "-INFINITY" : "0");
    }
    put(w, "for (size_t j = 0; j < columns; j++) {\n");
}

static void put_accumulate(const writer *w, fg_ref ref)
{
    const fg_ref accumulator = operand_of(w, ref, 0), term = operand_of(w, ref, 1);
    if (code_of(w, accumulator)->combine == FG_COMBINE_MAX)
        put(w, "$v = larger($v, $v);\n", accumulator, accumulator, term);
    else
        put(w, "$v += $v;\n", accumulator, term);
}

static void put_statement(writer *w, fg_ref ref)
{
    const fg_instruction *it = code_of(w, ref);
    const fg_ref first = operand_of(w, ref, 0), second = operand_of(w, ref, 1);
    switch (it->op) {
    case FG_IR_STORE:
        put_store(w, ref);
        break;
    case FG_IR_ADD_AT:
        put_gradient(w, ref, second, first);
        break;
    case FG_IR_ACCUMULATE:
        put_accumulate(w, ref);
        break;
    case FG_IR_CHECK:
        put(w, "has_bad_index |= $f != 0;\n", first);
        break;
    case FG_IR_GIVE_UP: /* It stands in an `if` that tests for its fault. */
        put_failure(w, true);
        break;
    case FG_IR_RETURN:
        put(w, "return $v;\n", first);
        break;
    case FG_IR_VARIABLE:
    case FG_IR_TAPE:
        put_variable(w, ref);
        break;
    case FG_IR_SET:
        put(w, "$v = $v;\n", first, second);
        break;
    case FG_IR_STAY_IF:
        put(w, "if (!$f)\n    break;\n", first);
        break;
    default:
        if ((fg_has_lanes(it->type) || it->type == FG_TYPE_INDEX) && it->op != FG_IR_ACCUMULATOR)
            put_value(w, ref);
    }
}

/* Gives false if the instruction is not a region that shows. */
static bool open_block(writer *w, fg_ref ref)
{
    const fg_instruction *it = code_of(w, ref);
    if (fg_is_column_loop(it))
        open_column_loop(w, ref);
    else if (it->op == FG_IR_REPEAT)
        put(w, "for (;;) {\n");
    else if (it->op == FG_IR_IF && w->uses.of[ref].is_printed)
        put(w, "if ($v) {\n", operand_of(w, ref, 0));
    else
        return false;
    w->depth++;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes as deep as loops nest */
static void put_region(writer *w, fg_ref begin, fg_ref end)
{
    for (fg_ref ref = begin; ref < end; ref = fg_next(w->c.nest, ref)) {
        const fg_instruction *it = code_of(w, ref);
        if (it->op != FG_IR_STORE)
            close_test(w);
        if (open_block(w, ref)) {
            put_region(w, ref + 1, it->end);
            close_block(w);
        } else if (it->op == FG_IR_LOOP) {
            put_region(w, ref + 1, it->end);
        } else if (w->uses.of[ref].is_printed) {
            put_statement(w, ref);
        }
    }
    close_test(w);
}

/* Functions */

static void put_helper(writer *w, fg_ref helper)
{
    const fg_op_info *info = &fg_ops[code_of(w, helper)->computes];
    put(w, "$s $s $s", fg_helper_qualifiers(w->c.interface),
        fg_c_type(&w->c, fg_result_type(w->c.nest, helper)), info->name);
    for (fg_ref argument = helper + 1; code_of(w, argument)->op == FG_IR_ARGUMENT; argument++)
        put(w, argument == helper + 1 ? "($s $v" : ", $s $v",
            fg_c_type(&w->c, code_of(w, argument)->type), argument);
    put(w, ")\n{\n");
    w->depth++;
    put_region(w, helper + 1, code_of(w, helper)->end);
    close_block(w);
    put(w, "\n");
    w->n_constants = 0;
}

/* Compilers warn of a parameter that nothing mentions. */
static void put_unused(const writer *w)
{
    const fg_interface *interface = w->c.interface;
    bool is_read[FG_MAX_INPUTS] = {0}, is_written[FG_MAX_INPUTS] = {0};
    bool reads_position = false, has_loop = false, reads_scale = false;
    for (fg_ref ref = 1; ref < w->c.nest->count; ref++) {
        const fg_instruction *it = code_of(w, ref);
        has_loop |= fg_is_column_loop(it);
        if (!w->uses.of[ref].is_printed || !fg_has_property(it, FG_HAS_SLOT))
            continue;
        const fg_parameter read = parameter_of(w, ref);
        is_read[read.position] |= read.role == FG_ROLE_INPUT;
        is_written[read.position] |= read.role == FG_ROLE_GRADIENT;
        reads_position |= read.role == FG_ROLE_INDEX && !fg_is_column_index(read);
    }
    if (interface->f->usage.uses_index && !reads_position)
        put(w, "(void)position;\n");
    if (interface->has_rows && !has_loop)
        put(w, "(void)columns;\n");
    FG_EACH_EXPORTED_INPUT (input, interface) {
        const ptrdiff_t i = input - interface->inputs;
        reads_scale |= fg_is_array(input) && is_written[i];
        if (input->has_gradient && fg_is_array(input) && !is_written[i])
            put(w, "(void)$sgrad;\n", input->name);
        if (is_read[i])
            continue;
        put(w, "(void)$s", input->name);
        FG_EACH_LENGTH (axis, input) {
            put(w, ", (void)");
            fg_put_length_name(w->c.infix.out, input, axis);
        }
        put(w, ";\n");
    }
    if (interface->has_array_gradients && !reads_scale)
        put(w, "(void)scale;\n");
    if (!interface->n_slopes)
        put(w, "(void)gradient;\n");
}

static bool has_check(const writer *w)
{
    for (fg_ref ref = 1; ref < w->c.nest->count; ref++) {
        if (code_of(w, ref)->op == FG_IR_CHECK && w->uses.of[ref].is_printed)
            return true;
    }
    return false;
}

static void put_body(writer *w)
{
    const fg_interface *interface = w->c.interface;
    const bool checks = has_check(w);
    w->depth = 1;
    put_unused(w);
    if (interface->f->usage.checks_indices)
        put(w, checks ? "int has_bad_index = 0;\n" : "(void)bad_samples;\n");
    put(w, interface->sums_row ? "double value = 0;\n" : "");
    FG_EACH_EXPORTED_INPUT (input, interface) {
        if (input->has_gradient && input->is_dense && !input->is_shared)
            put_zeroing(w, input);
    }
    put_region(w, 1, w->c.nest->count);
    if (checks) {
        put(w, "if (has_bad_index) {\n");
        w->depth++;
        put_failure(w, false);
        close_block(w);
    }
    if (interface->sums_row)
        put(w, interface->dtype == FG_F32 ? "return (float)value;\n" : "return value;\n");
    else
        put(w, "return $v;\n", w->result);
}

fg_status fg_put_sample(fg_text *helpers, fg_text *body, const fg_interface *interface,
                        const fg_program *nest)
{
    uint32_t *variables = fg_allocate(nest->count, sizeof *variables);
    writer w = {fg_c_printer_for(helpers, interface, nest, variables)};
    w.facts = fg_allocate(nest->count, sizeof *w.facts);
    w.uses = (fg_uses){interface, nest, fg_allocate(nest->count, sizeof(fg_use)),
                       fg_allocate((size_t)interface->f->usage.n_sites, sizeof(fg_ref))};
    const bool has_memory = variables && w.facts && w.uses.of && w.uses.keys;
    if (has_memory) {
        fg_find_uses(&w.uses);
        for (fg_ref ref = 1; ref < nest->count; ref = fg_next(nest, ref)) {
            if (nest->code[ref].op == FG_IR_FUNCTION && w.uses.of[ref].is_printed)
                put_helper(&w, ref);
        }
        w.c.infix.out = body;
        put_body(&w);
    }
    fg_free(variables);
    fg_free(w.facts);
    fg_free(w.uses.of);
    fg_free(w.uses.keys);
    return has_memory ? FG_OK : FG_ERR_NOMEM;
}
