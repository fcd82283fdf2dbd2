/* How ops are spelt in formulas and in C, and the one routine that prints nested expressions. */
#ifndef FG_JIT_IR_INFIX_H
#define FG_JIT_IR_INFIX_H

#include "jit/ir/graph.h"
#include "src/base/text.h"

typedef enum fg_dialect { FG_IN_FORMULAS, FG_IN_C, FG_N_DIALECTS } fg_dialect;

/* These go from the loosest to the tightest. */
typedef enum fg_precedence {
    FG_BINDS_CHOICE,
    FG_BINDS_LOGICAL,
    FG_BINDS_COMPARISON,
    FG_BINDS_SUM,
    FG_BINDS_PRODUCT,
    FG_BINDS_UNARY,
    FG_BINDS_POWER,
    FG_BINDS_ATOM,
} fg_precedence;

/* In a pattern, "#k" stands for operand k, and "@" for a word that the printer supplies, such as a
 * function's name. */
typedef struct fg_notation {
    const char *pattern;
    fg_precedence binds;
    /* Each "#k" in turn is bracketed if it binds more loosely than its entry here. */
    fg_precedence least[FG_MAX_ARITY];
} fg_notation;

/* The op's operator in this dialect if it has one, and else the same as fg_call_notation(). */
fg_notation fg_notation_of(fg_op op, fg_dialect dialect);

/* With no operands, this is the word alone. */
fg_notation fg_call_notation(int arity);

/* Whether this is a sum, difference, product, quotient of reals, negation or bitwise op. */
bool fg_is_arithmetic(fg_op op);

/* How one value is written. */
typedef struct fg_phrase {
    fg_notation notation;
    fg_ref operands[FG_MAX_ARITY];
} fg_phrase;

/* A printer has this as its first member. It bounds the depth of recursion by giving long
 * expressions names, which are then phrases of one word. */
typedef struct fg_infix_printer {
    fg_text *out;
    fg_phrase (*phrase_of)(const struct fg_infix_printer *printer, fg_ref value);
    void (*put_word)(const struct fg_infix_printer *printer, fg_ref value);
} fg_infix_printer;

/* Prints a value, in brackets if it binds more loosely than `least`. */
void fg_put_infix(const fg_infix_printer *printer, fg_ref value, fg_precedence least);

#endif
