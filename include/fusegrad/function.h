/* Functions: a callback or formula captured as a graph.
 *
 * A function has no element type and no device, never changes, and may be used by many threads at
 * once. call.h runs it over tensors; the calls here work on the host. */
#ifndef FUSEGRAD_FUNCTION_H
#define FUSEGRAD_FUNCTION_H

#include <fusegrad/expr.h>

typedef struct fg_function fg_function;

/** Computes one item's result from its inputs. */
typedef fg_expr fg_callback(const fg_expr *inputs, void *user);

/** Computes several results for one item, and must set them all. */
typedef void fg_callback_many(const fg_expr *inputs, fg_expr *outputs, void *user);

/**
 * Run `callback` once and record what it computes.
 *
 * Whatever it reads through `user` becomes a constant, so make a value that changes an input.
 * Returns the first error that a builder met, such as an expression from another trace.
 */
FG_API fg_status fg_trace(fg_function **out, fg_callback *callback, int n_inputs, void *user);

/** As fg_trace(), for several results. */
FG_API fg_status fg_trace_many(fg_function **out, fg_callback_many *callback, int n_inputs,
                               int n_outputs, void *user);

/**
 * Parse a formula such as "(a*exp(-b*x) - y)^2".
 *
 * The inputs are `names`, and any other name is an error. If `names` is NULL, they are the
 * formula's own names in order of first use. FG_ERR_PARSE's message shows the position.
 */
FG_API fg_status fg_parse(fg_function **out, const char *formula, int n_names,
                          const char *const *names);

FG_API void fg_function_free(fg_function *f);

/** These give 0 for NULL. */
FG_API int fg_function_input_count(const fg_function *f);
FG_API int fg_function_output_count(const fg_function *f);

/** An input's name, owned by `f`: "x0", "x1", ... for a callback. NULL if there is no such input.
 */
FG_API const char *fg_function_input_name(const fg_function *f, int input);

/** One past the last component of an input that fg_at() reads, or else 0. */
FG_API int fg_function_input_components(const fg_function *f, int input);

/** 128 bits that stand for what `f` computes, in every process with this version of the library. */
FG_API fg_status fg_function_key(const fg_function *f, uint64_t key[2]);

/**
 * Evaluate one item in double, on the calling thread, with no device and no compiler.
 *
 * Its only loops may be sums. One whose count a call would refuse gives NaN.
 */
FG_API fg_status fg_function_eval(const fg_function *f, int n_inputs, const double *inputs,
                                  int n_outputs, double *outputs);

/**
 * Differentiate a function in the inputs whose positions `wrt` lists, or in all if that is NULL.
 *
 * The result has the same inputs. Its outputs are those of `f`, then their Jacobian row by row: for
 * one output, the value and the gradient. fg_map() runs it for each item, and it can be
 * differentiated again. Where an output or an input has components, so has their part of the
 * Jacobian: those of the input, up to the last that is read, for each of the output's in turn.
 */
FG_API fg_status fg_function_differentiate(fg_function **out, const fg_function *f, int n_wrt,
                                           const int *wrt);

typedef enum fg_format {
    FG_FORMAT_FORMULAS, /**< a line "NAME = FORMULA" for each output and shared subexpression */
    FG_FORMAT_GRAPHVIZ, /**< a digraph for dot(1) */
} fg_format;

/**
 * Print a function. Release the text with fg_string_free().
 *
 * In formulas, a loop's state is a recurrence: lines for s1(0) and s1(j1 + 1) define it, and
 * s1(COUNT) is its last value. There too a negative count stands for 0.
 */
FG_API fg_status fg_function_format(char **out, const fg_function *f, fg_format format);

#endif
