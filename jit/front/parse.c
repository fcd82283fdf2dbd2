/* Formulas, by recursive descent:
 *
 *     comparison = sum [("<" | "<=" | ">" | ">=" | "==" | "!=") sum]
 *     sum        = product {("+" | "-") product}
 *     product    = unary {("*" | "/") unary}
 *     unary      = ("+" | "-") unary | atom [("^" | "**") unary]
 *     atom       = number | name | name "(" [comparison {"," comparison}] ")" | "(" comparison ")"
 *                | "sum" "(" name "," comparison "," comparison ")"
 *
 * After an error the parser stands at an empty string, so every rule returns at once. */
#include "jit/front/function.h"
#include "src/base/base.h"
#include "src/base/lookup.h"
#include "src/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The index of a sum whose term is being parsed. */
typedef struct bound_index {
    const char *name;
    size_t length;
    fg_expr value;
} bound_index;

typedef struct parser {
    const char *formula, *at;
    fg_status status;
    int nesting;
    fg_graph graph;

    bool collects_names;
    int n_names;
    char *names[FG_MAX_INPUTS];
    fg_lookup positions; /* This finds an input by its name. */

    int n_open_sums;
    bound_index open_sums[FG_MAX_LOOP_DEPTH];
    fg_lookup indices; /* This has the name of each sum's index so far. */
} parser;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool continues_character(char c)
{
    return (c & 0xc0) == 0x80;
}

/* The length of the name that `text` starts with, if it needs no backticks; else 0. */
static size_t bare_name_length(const char *text)
{
    size_t length = 0;
    for (char c; (c = text[length]); length++) {
        const bool is_letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
        if (!is_letter && c != '_' && !(c & 0x80) && !(length > 0 && is_digit(c)))
            break;
    }
    return length;
}

static int count_characters(const char *from, const char *to)
{
    int count = 0;
    for (; from < to; from++)
        count += !continues_character(*from);
    return count;
}

/* Keeps the first error, with the text around `where` and a caret under it. */
__attribute__((format(printf, 4, 5))) static fg_expr
fail(parser *p, fg_status status, const char *where, const char *format, ...)
{
    enum { CONTEXT = 36 };
    if (p->status != FG_OK)
        return fg_const(NAN);

    char cause[256], excerpt[2 * CONTEXT + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    const char *from = where - p->formula > CONTEXT ? where - CONTEXT : p->formula;
    const char *to = where + strnlen(where, CONTEXT);
    while (from < where && continues_character(*from))
        from++;
    while (to > where && continues_character(*to))
        to--;
    snprintf(excerpt, sizeof excerpt, "%.*s", (int)(to - from), from);
    for (char *c = excerpt; *c; c++) {
        if ((unsigned char)*c < ' ')
            *c = ' ';
    }
    p->status = FG_FAIL(status, "%s, at position %d of the formula\n  %s\n  %*s^", cause,
                        count_characters(p->formula, where) + 1, excerpt,
                        count_characters(from, where), "");
    p->at = "";
    return fg_const(NAN);
}

static const char *skip_space(parser *p)
{
    return p->at += strspn(p->at, " \t\r\n");
}

static bool accept(parser *p, const char *token)
{
    const size_t length = strlen(token);
    if (strncmp(skip_space(p), token, length) != 0)
        return false;
    p->at += length;
    return true;
}

static int find_name(const parser *p, const char *name, size_t length)
{
    return fg_lookup_find(&p->positions, fg_key_of(name, length));
}

static fg_status add_name(parser *p, const char *name, size_t length)
{
    FG_TRY(fg_lookup_make_room(&p->positions, 1));
    p->names[p->n_names] = fg_copy_string(name, length);
    if (!p->names[p->n_names])
        return FG_ERR_NOMEM;
    fg_lookup_add(&p->positions, fg_key_of(name, length), p->n_names++);
    return FG_OK;
}

/* How much of a name an error message shows. */
static int shown(size_t length)
{
    return length < 80 ? (int)length : 80;
}

static const bound_index *find_open_sum(const parser *p, const char *name, size_t length)
{
    for (const bound_index *it = p->open_sums; it < p->open_sums + p->n_open_sums; it++) {
        if (it->length == length && strncmp(it->name, name, length) == 0)
            return it;
    }
    return NULL;
}

static bool is_index(const parser *p, const char *name, size_t length)
{
    return fg_lookup_find(&p->indices, fg_key_of(name, length)) >= 0;
}

static fg_expr value_named(parser *p, const char *name, size_t length)
{
    const bound_index *index = find_open_sum(p, name, length);
    if (index)
        return index->value;
    if (is_index(p, name, length))
        return fail(p, FG_ERR_PARSE, name,
                    "'%.*s' is the index of a sum, and has a value only in that sum's term",
                    shown(length), name);
    const int position = find_name(p, name, length);
    if (position >= 0)
        return fg_trace_input(&p->graph, position);
    if (!p->collects_names)
        return fail(p, FG_ERR_PARSE, name, "unknown name '%.*s'", shown(length), name);
    if (p->n_names == FG_MAX_INPUTS)
        return fail(p, FG_ERR_LIMIT, name, "more names than the limit of %d", FG_MAX_INPUTS);
    if (add_name(p, name, length) != FG_OK)
        return fail(p, FG_ERR_NOMEM, name, "out of memory");
    return fg_trace_input(&p->graph, p->n_names - 1);
}

static fg_expr parse_comparison(parser *p);

/* Reads a name with or without backticks. It gives its length, or 0 if there is none. */
static size_t read_name(parser *p, const char **name)
{
    const bool is_quoted = accept(p, "`");
    const size_t length = is_quoted ? strcspn(p->at, "`") : bare_name_length(p->at);
    *name = p->at;
    if (is_quoted && (length == 0 || !p->at[length])) {
        fail(p, FG_ERR_PARSE, p->at - 1, "expected a name and a closing '`'");
        return 0;
    }
    p->at += length + is_quoted;
    return length;
}

/* A name has one meaning in a formula, so that a slip is not taken for a column of data. */
static void declare_index(parser *p, const char *name, size_t length)
{
    const char *other = find_open_sum(p, name, length)    ? "the index of a sum around it"
                        : find_name(p, name, length) >= 0 ? "an input"
                                                          : NULL;
    if (other)
        fail(p, FG_ERR_PARSE, name, "'%.*s' is already %s: give this sum's index another name",
             shown(length), name, other);
    else if (length == 2 && strncmp(name, "pi", 2) == 0)
        fail(p, FG_ERR_PARSE, name, "pi cannot be the index of a sum");
    else if (p->n_open_sums == FG_MAX_LOOP_DEPTH)
        fail(p, FG_ERR_LIMIT, name, "sums are nested past the limit of %d", FG_MAX_LOOP_DEPTH);
    else if (fg_lookup_make_room(&p->indices, 1) != FG_OK)
        fail(p, FG_ERR_NOMEM, name, "out of memory");
    else if (!is_index(p, name, length))
        fg_lookup_add(&p->indices, fg_key_of(name, length), 0);
}

static fg_expr misused_sum(parser *p)
{
    return fail(
        p, FG_ERR_PARSE, p->at,
        "expected sum(INDEX, COUNT, TERM), where INDEX is a new name, as in sum(j, 3, x^j)");
}

/* The term is parsed even if the loop cannot begin, whose error the graph then keeps. */
static fg_expr parse_sum_over(parser *p)
{
    bound_index index = {.value = fg_const(NAN)};
    index.length = read_name(p, &index.name);
    if (!index.length || !accept(p, ","))
        return misused_sum(p);
    declare_index(p, index.name, index.length);
    const char *start = skip_space(p);
    const fg_expr count = parse_comparison(p);
    if (p->graph.status == FG_OK && fg_is_plain(count) && !(fg_value(count) <= FG_MAX_LOOP_STEPS))
        fail(p, FG_ERR_LIMIT, start, "the count is NaN, or past the limit of 2^40");
    if (!accept(p, ","))
        return misused_sum(p);

    fg_expr term;
    fg_loop_run run = fg_reduction_begin(FG_SUM_OVER, count, &term);
    const bool has_begun = fg_loop_next(&run, &index.value);
    p->open_sums[p->n_open_sums++] = index;
    term = parse_comparison(p);
    p->n_open_sums--;
    if (has_begun)
        fg_loop_next(&run, NULL);
    return accept(p, ")") ? term : misused_sum(p);
}

static bool is_logarithm(const char *name, size_t length)
{
    return (length == 2 && strncmp(name, "ln", 2) == 0) || strncmp(name, "log", 3) == 0;
}

static fg_expr parse_call(parser *p, const char *name, size_t length)
{
    if (length == 3 && strncmp(name, "sum", 3) == 0)
        return parse_sum_over(p);
    fg_op op = 0;
    while (strncmp(fg_ops[op].name, name, length) != 0 || fg_ops[op].name[length]) {
        if (++op == FG_PUBLIC_OP_COUNT)
            return fail(p, FG_ERR_PARSE, name, "unknown function '%.*s'%s", shown(length), name,
                        is_logarithm(name, length) ? "; log() is the natural logarithm" : "");
    }

    fg_expr operands[FG_MAX_ARITY + 1];
    int count = 0;
    if (!accept(p, ")")) {
        do
            operands[count++] = parse_comparison(p);
        while (count <= fg_ops[op].arity && accept(p, ","));
        if (count <= fg_ops[op].arity && !accept(p, ")"))
            return fail(p, FG_ERR_PARSE, p->at, "expected ',' or ')'");
    }
    /* A formula has its graph at hand, so index() needs no input to find it. */
    if (op == FG_OP_INDEX && count <= 1)
        return fg_graph_leaf(&p->graph, FG_OP_POSITION, FG_INT, FG_LEVEL_ITEM, 0);
    if (count != fg_ops[op].arity)
        return fail(p, FG_ERR_PARSE, name, "%s takes %d argument%s", fg_ops[op].name,
                    fg_ops[op].arity, fg_ops[op].arity == 1 ? "" : "s");
    return fg_apply(op, operands);
}

static fg_expr parse_number(parser *p)
{
    const char *start = p->at;
    char *end;
    const double number = fg_read_number(start, &end);
    if (isinf(number))
        return fail(p, FG_ERR_PARSE, start, "the number is too large for f64");
    p->at = end;
    return fg_const(number);
}

static fg_expr parse_atom(parser *p)
{
    const char *start = skip_space(p);
    if (is_digit(start[0]) || (start[0] == '.' && is_digit(start[1])))
        return parse_number(p);
    if (accept(p, "(")) {
        const fg_expr inner = parse_comparison(p);
        return accept(p, ")") ? inner : fail(p, FG_ERR_PARSE, p->at, "expected an operator or ')'");
    }

    const char *name;
    const size_t length = read_name(p, &name);
    if (length == 0)
        return fail(p, FG_ERR_PARSE, start, "expected a number, a name or '('");
    if (*start == '`')
        return value_named(p, name, length);
    if (accept(p, "("))
        return parse_call(p, start, length);
    if (length == 2 && !strncmp(start, "pi", 2) && (p->collects_names || find_name(p, "pi", 2) < 0))
        return fg_const(M_PI);
    return value_named(p, start, length);
}

/* Every cycle of the grammar passes through here, so this is where nesting is bounded. */
static fg_expr parse_unary(parser *p)
{
    if (p->nesting > FG_MAX_FORMULA_NESTING)
        return fail(p, FG_ERR_LIMIT, p->at, "nested deeper than the limit of %d",
                    FG_MAX_FORMULA_NESTING);
    fg_expr e;
    p->nesting++;
    if (accept(p, "-")) {
        e = fg_neg(parse_unary(p));
    } else if (accept(p, "+")) {
        e = parse_unary(p);
    } else {
        e = parse_atom(p);
        if (accept(p, "^") || accept(p, "**"))
            e = fg_pow(e, parse_unary(p));
    }
    p->nesting--;
    return e;
}

static fg_expr parse_product(parser *p)
{
    for (fg_expr e = parse_unary(p);;) {
        if (accept(p, "*"))
            e = fg_mul(e, parse_unary(p));
        else if (accept(p, "/"))
            e = fg_div(e, parse_unary(p));
        else
            return e;
    }
}

static fg_expr parse_sum(parser *p)
{
    for (fg_expr e = parse_product(p);;) {
        if (accept(p, "+"))
            e = fg_add(e, parse_product(p));
        else if (accept(p, "-"))
            e = fg_sub(e, parse_product(p));
        else
            return e;
    }
}

static bool accept_comparison(parser *p, fg_op *op)
{
    static const struct {
        const char *token;
        fg_op op;
    } comparisons[] = {{"<=", FG_OP_LE}, {">=", FG_OP_GE}, {"==", FG_OP_EQ},
                       {"!=", FG_OP_NE}, {"<", FG_OP_LT},  {">", FG_OP_GT}};

    for (size_t i = 0; i < sizeof comparisons / sizeof *comparisons; i++) {
        *op = comparisons[i].op;
        if (accept(p, comparisons[i].token))
            return true;
    }
    return false;
}

static fg_expr parse_comparison(parser *p)
{
    const fg_expr left = parse_sum(p);
    fg_op op, second;
    if (!accept_comparison(p, &op))
        return left;

    const fg_expr right = parse_sum(p);
    const char *after = skip_space(p);
    if (accept_comparison(p, &second))
        return fail(p, FG_ERR_PARSE, after, "comparisons do not chain: write and(a < b, b < c)");
    return fg_apply(op, (fg_expr[]){left, right});
}

static fg_status declare_names(parser *p, int n_names, const char *const *names)
{
    FG_TRY(fg_check_count("names", n_names, FG_MAX_INPUTS));
    for (int i = 0; i < n_names; i++) {
        if (!names[i])
            return FG_FAIL(FG_ERR_ARGUMENT, "names[%d] is NULL", i);
        const size_t length = strlen(names[i]);
        if (find_name(p, names[i], length) >= 0)
            return FG_FAIL(FG_ERR_ARGUMENT, "the name '%s' is given twice", names[i]);
        FG_TRY(add_name(p, names[i], length));
    }
    return FG_OK;
}

static fg_status parse_formula(fg_function **out, parser *p)
{
    const fg_expr result = parse_comparison(p);
    if (*skip_space(p))
        fail(p, FG_ERR_PARSE, p->at, "%s",
             *p->at == ')' ? "unmatched ')'" : "expected an operator");
    FG_TRY(p->status);
    return fg_function_create(out, &p->graph, p->n_names, (const char *const *)p->names, 1,
                              &result);
}

fg_status fg_parse(fg_function **out, const char *formula, int n_names, const char *const *names)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(formula);
    if (strnlen(formula, FG_MAX_FORMULA_LENGTH + 1) > FG_MAX_FORMULA_LENGTH)
        return FG_FAIL(FG_ERR_LIMIT, "the formula is longer than the limit of %d bytes",
                       FG_MAX_FORMULA_LENGTH);
    parser *p = fg_allocate(1, sizeof *p);
    if (!p)
        return FG_ERR_NOMEM;
    p->formula = p->at = formula;
    p->collects_names = !names;
    fg_graph_open(&p->graph, FG_MAX_NODES);
    p->graph.is_users = true;

    fg_status status = names ? declare_names(p, n_names, names) : FG_OK;
    if (status == FG_OK)
        status = parse_formula(out, p);
    for (int i = 0; i < p->n_names; i++)
        fg_free(p->names[i]);
    fg_lookup_free(&p->positions);
    fg_lookup_free(&p->indices);
    fg_graph_free(&p->graph);
    fg_free(p);
    return status;
}

void fg_put_name(fg_text *out, const char *name)
{
    const bool bare = *name && bare_name_length(name) == strlen(name) && strcmp(name, "pi") != 0;
    fg_text_printf(out, bare ? "%s" : "`%s`", name);
}
