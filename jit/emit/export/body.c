#include "jit/emit/export/body.h"

#include "src/base/base.h"

#include <string.h>

/* A value that is used once stands in its user's expression, up to this many operations. */
enum { MAX_INLINED = 6 };

typedef enum precedence { CHOICE, LOGICAL, COMPARISON, SUM, PRODUCT, UNARY, ATOM } precedence;

static const struct {
    const char *symbol;
    precedence binds;
} OPERATORS[FG_OP_COUNT] = {
    [FG_OP_ADD] = {" + ", SUM},        [FG_OP_SUB] = {" - ", SUM},
    [FG_OP_MUL] = {" * ", PRODUCT},    [FG_OP_DIV] = {" / ", PRODUCT},
    [FG_OP_LT] = {" < ", COMPARISON},  [FG_OP_LE] = {" <= ", COMPARISON},
    [FG_OP_EQ] = {" == ", COMPARISON}, [FG_OP_AND] = {" && ", LOGICAL},
    [FG_OP_OR] = {" || ", LOGICAL},    [FG_OP_NEG] = {"-", UNARY},
    [FG_OP_NOT] = {"!", UNARY},
};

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

void fg_put_helpers(const fg_scalar_code *code, const char *qualifiers)
{
    bool has_integers = false;
    for (fg_ref ref = 0; ref < code->graph.graph->count; ref++)
        has_integers |= code->graph.graph->nodes[ref].kind == FG_INT;
    for (const char *c = INTEGER_HELPERS; has_integers && *c; c++) {
        if (*c == '@')
            fg_text_put(code->out, qualifiers);
        else
            fg_text_append(code->out, c, 1);
    }
}

typedef struct printer {
    const fg_scalar_code *code;
    const fg_node *nodes;
    uint32_t *numbers; /* of the variables, counted from 1, or 0 for a node that has none */
} printer;

static const char *type_of(const printer *p, fg_kind kind)
{
    return kind == FG_MASK   ? "int"
           : kind == FG_INT  ? "long long"
           : p->code->is_f32 ? "float"
                             : "double";
}

static void put_constant(const printer *p, const fg_node *node)
{
    fg_text *out = p->code->out;
    const double number = p->code->is_f32 ? (float)node->number : node->number;
    const size_t start = out->length;
    if (node->kind != FG_REAL) {
        fg_text_printf(out, "%.0f", node->number);
    } else if (!isfinite(number)) {
        fg_text_put(out, isnan(number) ? "NAN" : number > 0 ? "INFINITY" : "-INFINITY");
    } else {
        if (p->code->is_f32)
            fg_text_printf(out, "%.9g", number);
        else
            fg_text_put_number(out, number);
        if (!out->failed && !strpbrk(out->data + start, ".e"))
            fg_text_put(out, ".0");
        fg_text_put(out, p->code->is_f32 ? "f" : "");
    }
}

/* Integer arithmetic is by helpers, which wrap around. */
static bool is_operator(const fg_node *node)
{
    return OPERATORS[node->op].symbol && node->kind != FG_INT;
}

static precedence precedence_of(const fg_node *node)
{
    if (node->op == FG_OP_CONSTANT)
        return signbit(node->number) ? UNARY : ATOM;
    if (node->op == FG_OP_TO_REAL)
        return UNARY;
    return node->op == FG_OP_WHERE ? CHOICE : is_operator(node) ? OPERATORS[node->op].binds : ATOM;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_INLINED bounds the depth */
static void put_expression(const printer *p, const fg_node *node);

static void put_operand(const printer *p, const char *before, fg_ref ref, precedence least)
{
    fg_text *out = p->code->out;
    const bool is_loose = precedence_of(&p->nodes[ref]) < least;
    fg_text_put(out, before);
    if (p->numbers[ref]) {
        fg_text_printf(out, "t%u", p->numbers[ref]);
        return;
    }
    fg_text_put(out, is_loose ? "(" : "");
    put_expression(p, &p->nodes[ref]);
    fg_text_put(out, is_loose ? ")" : "");
}

static void put_call(const printer *p, const fg_node *node)
{
    const fg_op_info *info = &fg_ops[node->op];
    const bool is_libm = node->kind == FG_REAL && node->op != FG_OP_UNIFORM;
    fg_text_printf(p->code->out, "%s%s%s",
                   info->symbol            ? "int_"
                   : node->op == FG_OP_ABS ? "f"
                                           : "",
                   info->name, is_libm && p->code->is_f32 ? "f" : "");
    for (int k = 0; k < info->arity; k++)
        put_operand(p, k ? ", " : "(", node->operands[k], CHOICE);
    fg_text_put(p->code->out, ")");
}

static void put_expression(const printer *p, const fg_node *node)
{
    fg_text *out = p->code->out;
    const fg_ref *x = node->operands;
    const precedence own = precedence_of(node);
    if (node->op == FG_OP_CONSTANT) {
        put_constant(p, node);
    } else if (node->op == FG_OP_INPUT) {
        fg_text_printf(out, node->component ? "%s[%d]" : "%s", p->code->input_names[node->input],
                       node->component - 1);
    } else if (node->op == FG_OP_TO_REAL) {
        put_operand(p, p->code->is_f32 ? "(float)" : "(double)", x[0], ATOM);
    } else if (node->op == FG_OP_WHERE) {
        for (int k = 0; k < 3; k++)
            put_operand(p, (const char *[]){"", " ? ", " : "}[k], x[k], LOGICAL);
    } else if (!is_operator(node)) {
        put_call(p, node);
    } else if (own == UNARY) {
        put_operand(p, OPERATORS[node->op].symbol, x[0], ATOM);
    } else {
        put_operand(p, "", x[0], own >= SUM ? own : own + 1);
        put_operand(p, OPERATORS[node->op].symbol, x[1], own + 1);
    }
}
/* NOLINTEND(misc-no-recursion) */

/* `sizes` starts as each node's uses, and ends as the operations that stand in its place. */
static void put_variables(const printer *p, uint32_t *sizes)
{
    uint32_t count = 0;
    for (fg_ref ref = 0; ref < p->code->graph.graph->count; ref++) {
        const fg_node *node = &p->nodes[ref];
        const uint32_t uses = sizes[ref];
        uint32_t size = fg_ops[node->op].arity > 0;
        for (int k = 0; k < fg_ops[node->op].arity; k++)
            size += sizes[node->operands[k]];
        sizes[ref] = size;
        if (uses == 0 || size == 0 || (uses == 1 && size <= MAX_INLINED))
            continue;
        fg_text_printf(p->code->out, "    const %s t%u = ", type_of(p, node->kind), ++count);
        put_expression(p, node);
        fg_text_put(p->code->out, ";\n");
        p->numbers[ref] = count;
        sizes[ref] = 0;
    }
}

fg_status fg_put_statements(const fg_scalar_code *code)
{
    const fg_rooted g = code->graph;
    const printer p = {code, g.graph->nodes, fg_allocate(g.graph->count, sizeof *p.numbers)};
    uint32_t *uses = fg_count_uses(g);
    const bool has_memory = p.numbers && uses;
    if (has_memory) {
        put_variables(&p, uses);
        fg_text_put(code->out, "    if (gradient) {\n");
        for (int i = 1; i < g.n_roots; i++) {
            fg_text_printf(code->out, "        gradient[%d]", i - 1);
            put_operand(&p, " = ", g.roots[i], CHOICE);
            fg_text_put(code->out, ";\n");
        }
        put_operand(&p, "    }\n    return ", g.roots[0], CHOICE);
        fg_text_put(code->out, ";\n");
    }
    fg_free(p.numbers);
    fg_free(uses);
    return has_memory ? FG_OK : FG_ERR_NOMEM;
}
