/* A nest as its helpers and the body of NAME_sample(). The outer loop runs once, so only the loops
 * inside it show. */
#include "jit/emit/export/export.h"

#include <stdarg.h>

/* A value that is used once stands in its user's expression, up to this many operations. */
enum { MAX_INLINED = 6 };

/* What is known of an instruction. */
typedef struct fact {
    uint32_t uses; /* This counts only the uses that are printed, and one in a loop as several. */
    uint32_t size; /* So many operations are printed wherever it is used. */
} fact;

typedef struct writer {
    fg_c_printer c;
    fact *facts;
    fg_ref *keys; /* Each site of a table with a gradient has its key here. */
    fg_ref result;
    uint32_t n_variables, n_accumulators;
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

static bool is_inner_loop(const fg_instruction *it)
{
    return it->op == FG_IR_LOOP && !(it->binds & FG_BY_ROW);
}

/* Uses */

/* A term of a table's gradient also reads its key. A check prints only whether it has failed. */
static fg_ref operand_of(const writer *w, fg_ref ref, int k)
{
    const fg_instruction *it = code_of(w, ref);
    if (it->op == FG_IR_STORE) {
        const fg_parameter to = parameter_of(w, ref);
        if (to.role == FG_ROLE_KEY)
            return 0;
        if (k == 1 && to.role == FG_ROLE_GRADIENT && w->c.interface->inputs[to.position].taken)
            return w->keys[to.site];
    }
    return it->op == FG_IR_CHECK && k > 0 ? 0 : fg_printed_operand(w->c.nest, ref, k);
}

static bool is_printed(const writer *w, fg_ref ref)
{
    return w->facts[ref].uses || fg_has_property(code_of(w, ref), FG_HAS_EFFECT);
}

/* Counts the uses that one instruction makes of those before `end`. */
static void note_uses(const writer *w, fg_ref user, fg_ref end)
{
    for (int k = 0; k < FG_MAX_OPERANDS && is_printed(w, user); k++) {
        const fg_ref operand = operand_of(w, user, k);
        w->facts[operand].uses += operand && operand < end;
    }
}

/* Keys are stored after their terms, so this meets them first. */
static void count_uses(const writer *w)
{
    const fg_program *nest = w->c.nest;
    for (fg_ref ref = nest->count; ref-- > 1;) {
        if (code_of(w, ref)->op == FG_IR_STORE && parameter_of(w, ref).role == FG_ROLE_KEY)
            w->keys[parameter_of(w, ref).site] = fg_printed_operand(nest, ref, 0);
        note_uses(w, ref, ref);
        if (is_inner_loop(code_of(w, ref))) {
            FG_EACH_INSIDE (inside, nest, ref)
                note_uses(w, inside, ref);
        }
    }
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

static void put_value(writer *w, fg_ref ref)
{
    const fg_instruction *it = code_of(w, ref);
    const bool reads_table = it->op == FG_IR_TAKE || (it->op == FG_IR_LOAD && it->operands[0]);
    fact *own = &w->facts[ref];
    own->size = it->op == FG_IR_APPLY || (fg_is_graph_op(it) && fg_ops[it->op].arity > 0);
    for (int k = 0; k < FG_MAX_OPERANDS; k++)
        own->size += w->facts[operand_of(w, ref, k)].size;
    if (!reads_table && (own->size == 0 || (own->uses == 1 && own->size <= MAX_INLINED)))
        return;
    put(w, "const $s t$d = $v;\n", fg_c_type(&w->c, it->type), (int)++w->n_variables, ref);
    w->c.variables[ref] = w->n_variables;
    own->size = 0;
}

static void put_gradient(writer *w, fg_ref store)
{
    const fg_parameter to = parameter_of(w, store);
    const fg_exported_input *input = &w->c.interface->inputs[to.position];
    const fg_ref slope = operand_of(w, store, 0), key = operand_of(w, store, 1);
    open_test(w, input);
    if (!fg_is_array(input))
        put(w, "gradient[$d] = $v;\n", input->first_slope + to.component, slope);
    else if (input->is_shared)
        put(w, w->c.interface->is_cuda ? "atomicAdd(&$e, scale * $f);\n" : "$e += scale * $f;\n",
            to, key, slope);
    else
        put(w, input->dtype == FG_F32 ? "$e = (float)(scale * $f);\n" : "$e = scale * $f;\n", to,
            key, slope);
}

static void put_store(writer *w, fg_ref store)
{
    const fg_role role = parameter_of(w, store).role;
    if (role == FG_ROLE_GRADIENT)
        put_gradient(w, store);
    else if (role == FG_ROLE_VALUE && w->c.interface->sums_row)
        put(w, "value += $v;\n", operand_of(w, store, 0));
    else if (role == FG_ROLE_VALUE)
        w->result = operand_of(w, store, 0);
}

/* An accumulator is declared just before the loop that feeds it, and is a double in either type. */
static void open_loop(writer *w, fg_ref loop)
{
    const fg_program *nest = w->c.nest;
    for (fg_ref ref = loop + 1; ref < nest->code[loop].end; ref = fg_next(nest, ref)) {
        if (nest->code[ref].op != FG_IR_ACCUMULATE)
            continue;
        const fg_ref accumulator = nest->code[ref].operands[0];
        w->c.variables[accumulator] = ++w->n_accumulators;
        put(w, "double $v = $s;\n", accumulator,
            nest->code[accumulator].combine == FG_COMBINE_MAX ? "-INFINITY" : "0");
    }
    put(w, "for (size_t j = 0; j < columns; j++) {\n");
    w->depth++;
}

static void put_accumulate(const writer *w, fg_ref ref)
{
    const fg_ref accumulator = operand_of(w, ref, 0), term = operand_of(w, ref, 1);
    if (code_of(w, accumulator)->combine == FG_COMBINE_MAX)
        put(w, "$v = larger($v, $v);\n", accumulator, accumulator, term);
    else
        put(w, "$v += $v;\n", accumulator, term);
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes as deep as loops nest */
static void put_region(writer *w, fg_ref begin, fg_ref end)
{
    for (fg_ref ref = begin; ref < end; ref = fg_next(w->c.nest, ref)) {
        const fg_instruction *it = code_of(w, ref);
        if (it->op != FG_IR_STORE)
            close_test(w);
        if (is_inner_loop(it)) {
            open_loop(w, ref);
            put_region(w, ref + 1, it->end);
            close_block(w);
        } else if (it->op == FG_IR_LOOP) {
            put_region(w, ref + 1, it->end);
        } else if (it->op == FG_IR_STORE) {
            put_store(w, ref);
        } else if (it->op == FG_IR_ACCUMULATE) {
            put_accumulate(w, ref);
        } else if (it->op == FG_IR_CHECK) {
            put(w, "has_bad_index |= $f != 0;\n", operand_of(w, ref, 0));
        } else if (it->op == FG_IR_RETURN) {
            put(w, "return $v;\n", operand_of(w, ref, 0));
        } else if (w->facts[ref].uses && fg_has_lanes(it->type) && it->op != FG_IR_ACCUMULATOR) {
            put_value(w, ref);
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
    w->n_variables = 0;
}

/* Compilers warn of a parameter that nothing mentions. */
static void put_unused(const writer *w)
{
    const fg_interface *interface = w->c.interface;
    bool is_read[FG_MAX_INPUTS] = {0}, reads_position = false, has_loop = false;
    for (fg_ref ref = 1; ref < w->c.nest->count; ref++) {
        const fg_instruction *it = code_of(w, ref);
        has_loop |= is_inner_loop(it);
        if (!w->facts[ref].uses || !fg_has_property(it, FG_HAS_SLOT))
            continue;
        const fg_parameter read = parameter_of(w, ref);
        is_read[read.position] |= read.role == FG_ROLE_INPUT;
        reads_position |= read.role == FG_ROLE_INDEX && !fg_is_column_index(read);
    }
    if (interface->f->usage.uses_index && !reads_position)
        put(w, "(void)position;\n");
    if (interface->has_rows && !has_loop)
        put(w, "(void)columns;\n");
    FG_EACH_EXPORTED_INPUT (input, interface) {
        if (is_read[input - interface->inputs])
            continue;
        put(w, "(void)$s", input->name);
        for (int axis = 0; axis < input->taken; axis++) {
            put(w, ", (void)");
            fg_put_length_name(w->c.infix.out, input, axis);
        }
        put(w, ";\n");
    }
    if (!interface->n_slopes)
        put(w, "(void)gradient;\n");
}

static void put_body(writer *w)
{
    const fg_interface *interface = w->c.interface;
    const bool checks_indices = interface->f->usage.checks_indices;
    w->depth = 1;
    put_unused(w);
    put(w, checks_indices ? "int has_bad_index = 0;\n" : "");
    put(w, interface->sums_row ? "double value = 0;\n" : "");
    put_region(w, 1, w->c.nest->count);
    if (checks_indices) {
        put(w, "if (has_bad_index && bad_samples)\n    $s;\n",
            interface->is_cuda ? "atomicAdd(bad_samples, 1ULL)" : "++*bad_samples");
        put(w, "if (has_bad_index)\n    return NAN;\n");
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
    w.keys = fg_allocate((size_t)interface->f->usage.n_sites, sizeof *w.keys);
    const bool has_memory = variables && w.facts && w.keys;
    if (has_memory) {
        count_uses(&w);
        for (fg_ref ref = 1; ref < nest->count; ref = fg_next(nest, ref)) {
            if (nest->code[ref].op == FG_IR_FUNCTION && w.facts[ref].uses)
                put_helper(&w, ref);
        }
        w.c.infix.out = body;
        put_body(&w);
    }
    fg_free(variables);
    fg_free(w.facts);
    fg_free(w.keys);
    return has_memory ? FG_OK : FG_ERR_NOMEM;
}
