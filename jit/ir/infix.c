#include "jit/ir/infix.h"

#include <string.h>

#define LOGICAL FG_BINDS_LOGICAL
#define COMPARISON FG_BINDS_COMPARISON
#define SUM FG_BINDS_SUM
#define PRODUCT FG_BINDS_PRODUCT
#define UNARY FG_BINDS_UNARY
#define POWER FG_BINDS_POWER
#define ATOM FG_BINDS_ATOM

/* C's bitwise operators count as logical ones, so that they are bracketed where a reader might
 * doubt their precedence. */
/* clang-format off */
static const struct {
    const char *patterns[FG_N_DIALECTS];
    fg_precedence binds, least[FG_MAX_ARITY];
} OPERATORS[FG_OP_COUNT] = {
    /*                      in formulas       in C */
    [FG_OP_WHERE]       = {{NULL,             "#0 ? #1 : #2"}, FG_BINDS_CHOICE, {LOGICAL, LOGICAL, LOGICAL}},
    [FG_OP_AND]         = {{NULL,             "#0 && #1"},     LOGICAL,    {COMPARISON, COMPARISON}},
    [FG_OP_OR]          = {{NULL,             "#0 || #1"},     LOGICAL,    {COMPARISON, COMPARISON}},
    [FG_OP_BIT_AND]     = {{NULL,             "#0 & #1"},      LOGICAL,    {UNARY, UNARY}},
    [FG_OP_BIT_OR]      = {{NULL,             "#0 | #1"},      LOGICAL,    {UNARY, UNARY}},
    [FG_OP_BIT_XOR]     = {{NULL,             "#0 ^ #1"},      LOGICAL,    {UNARY, UNARY}},
    [FG_OP_SHIFT_LEFT]  = {{NULL,             "#0 << #1"},     LOGICAL,    {UNARY, UNARY}},
    [FG_OP_SHIFT_RIGHT] = {{NULL,             "#0 >> #1"},     LOGICAL,    {UNARY, UNARY}},
    [FG_OP_LT]          = {{"#0 < #1",        "#0 < #1"},      COMPARISON, {SUM, SUM}},
    [FG_OP_LE]          = {{"#0 <= #1",       "#0 <= #1"},     COMPARISON, {SUM, SUM}},
    [FG_OP_GT]          = {{"#0 > #1",        "#0 > #1"},      COMPARISON, {SUM, SUM}},
    [FG_OP_GE]          = {{"#0 >= #1",       "#0 >= #1"},     COMPARISON, {SUM, SUM}},
    [FG_OP_EQ]          = {{"#0 == #1",       "#0 == #1"},     COMPARISON, {SUM, SUM}},
    [FG_OP_NE]          = {{"#0 != #1",       "#0 != #1"},     COMPARISON, {SUM, SUM}},
    [FG_OP_WITHIN]      = {{NULL,             "(unsigned long long)#0 < (unsigned long long)#1"}, COMPARISON, {POWER, POWER}},
    [FG_OP_ADD]         = {{"#0 + #1",        "#0 + #1"},      SUM,        {SUM, PRODUCT}},
    [FG_OP_SUB]         = {{"#0 - #1",        "#0 - #1"},      SUM,        {SUM, PRODUCT}},
    [FG_OP_MUL]         = {{"#0*#1",          "#0 * #1"},      PRODUCT,    {PRODUCT, POWER}},
    [FG_OP_DIV]         = {{"#0/#1",          "#0 / #1"},      PRODUCT,    {PRODUCT, POWER}},
    [FG_OP_QUOTIENT]    = {{NULL,             "#0 / #1"},      PRODUCT,    {PRODUCT, POWER}},
    [FG_OP_POW_SLOPE]   = {{"#1*#0^(#1 - 1)", NULL},           PRODUCT,    {PRODUCT, ATOM, SUM}},
    [FG_OP_NEG]         = {{"-#0",            "-#0"},          UNARY,      {POWER}},
    [FG_OP_NOT]         = {{NULL,             "!#0"},          UNARY,      {POWER}},
    [FG_OP_POW]         = {{"#0^#1",          NULL},           POWER,      {ATOM, UNARY}},
    [FG_OP_POWI]        = {{"#0^#1",          NULL},           POWER,      {ATOM, UNARY}},
    [FG_OP_GAUSS]       = {{"exp(-#0^2)",     NULL},           ATOM,       {ATOM}},
    [FG_OP_TAKE]        = {{"take(@, #0)",    NULL},           ATOM},
    [FG_OP_ELEMENT]     = {{"element(@, #0)", NULL},           ATOM},
    [FG_OP_TO_REAL]     = {{"#0",             NULL},           ATOM,       {ATOM}},
    [FG_OP_TO_INDEX]    = {{"#0",             NULL},           ATOM,       {ATOM}},
};
/* clang-format on */

fg_notation fg_call_notation(int arity)
{
    static const char *const patterns[] = {"@", "@(#0)", "@(#0, #1)", "@(#0, #1, #2)"};
    return (fg_notation){patterns[arity], ATOM};
}

fg_notation fg_notation_of(fg_op op, fg_dialect dialect)
{
    fg_notation notation = {OPERATORS[op].patterns[dialect], OPERATORS[op].binds};
    memcpy(notation.least, OPERATORS[op].least, sizeof notation.least);
    return notation.pattern ? notation : fg_call_notation(fg_ops[op].arity);
}

bool fg_is_arithmetic(fg_op op)
{
    const fg_typing typing = fg_ops[op].typing;
    return OPERATORS[op].patterns[FG_IN_C] && (typing == FG_ALL_REAL || typing == FG_NUMERIC);
}

/* NOLINTNEXTLINE(misc-no-recursion): each printer bounds the depth */
void fg_put_infix(const fg_infix_printer *printer, fg_ref value, fg_precedence least)
{
    const fg_phrase phrase = printer->phrase_of(printer, value);
    const fg_precedence *least_of_operand = phrase.notation.least;
    const bool is_bracketed = phrase.notation.binds < least;
    fg_text_put(printer->out, is_bracketed ? "(" : "");
    for (const char *c = phrase.notation.pattern; *c; c++) {
        if (*c == '#')
            fg_put_infix(printer, phrase.operands[*++c - '0'], *least_of_operand++);
        else if (*c == '@')
            printer->put_word(printer, value);
        else
            fg_text_append(printer->out, c, 1);
    }
    fg_text_put(printer->out, is_bracketed ? ")" : "");
}
