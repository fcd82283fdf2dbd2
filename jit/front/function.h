/* A finished trace. */
#ifndef FG_JIT_FRONT_FUNCTION_H
#define FG_JIT_FRONT_FUNCTION_H

#include "jit/front/usage.h"
#include "jit/ir/graph.h"
#include "jit/ir/rebuild.h"
#include "src/base/base.h"
#include "src/base/text.h"

#include <fusegrad/call.h>

#include <stdatomic.h>

typedef struct fg_output {
    int root;       /* its first */
    int components; /* 0 for a plain value */
} fg_output;

struct fg_function {
    fg_graph graph; /* canonical, and all of it live */
    int n_inputs, n_outputs;
    fg_output *outputs;
    fg_ref *roots; /* each component of each output, and then any weight */
    int n_roots;
    bool is_weighted;
    fg_usage usage;
    char **input_names;
    char **output_names; /* of a derivative, for printing; else NULL */
    fg_key key;          /* of the graph and its outputs; names have no part in it */
    atomic_int sharers;  /* references beside the first */
};

/* For fg_function_free() to undo. Takes NULL. */
fg_function *fg_function_retain(const fg_function *f);

/* The input in this position, for a trace. */
fg_expr fg_trace_input(fg_graph *trace, int position);

/* Ends a trace, which stays the caller's to free. NULL `names` give "x0", "x1", ... */
fg_status fg_function_create(fg_function **out, fg_graph *trace, int n_inputs,
                             const char *const *names, int n_outputs, const fg_expr *outputs);

/* Refuses counts of inputs and outputs that are not the function's. */
fg_status fg_function_check_arity(const fg_function *f, int n_inputs, int n_outputs);

static inline fg_rooted fg_function_rooted(const fg_function *f)
{
    return (fg_rooted){&f->graph, f->roots, f->n_roots};
}

/* How many values stand for something with this many components. */
static inline int fg_width(int components)
{
    return components ? components : 1;
}

/* As fg_kernel_source() and fg_export() take them. */
fg_status fg_check_input_flags(int n_inputs, const unsigned *input_flags);

/* Names as printed functions spell them. */

void fg_put_name(fg_text *out, const char *name);
void fg_put_output_name(fg_text *out, const fg_function *f, int output);

/* A log-sum-exp is its largest term plus a small logarithm, whose digits that sum rounds away. In a
 * difference such as cross-entropy the large parts cancel, so they are combined first. */

/* Replaces the roots. This takes values apart, so it waits until custom rules have found theirs. */
fg_status fg_regroup(fg_graph *trace, int n_roots, fg_ref *roots);

/* How an input is used says what its axes are, and that must not depend on what was simplified. */

/* Makes the first root keep alive the dead nodes that bear on shapes: a read of each input that no
 * result depends on, and whatever refers to rows or to the item's position. */
fg_status fg_retain_uses(fg_graph *trace, int n_roots, fg_ref *roots);

#endif
