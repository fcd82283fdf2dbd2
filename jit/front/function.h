/* A function is a finished trace: a canonical graph, its outputs, and how it uses its inputs. */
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
    int root;       /* Its roots begin at this index. */
    int components; /* A plain value has 0. */
} fg_output;

struct fg_function {
    fg_graph graph; /* It is in canonical order, and all of it is live. */
    int n_inputs, n_outputs;
    fg_output *outputs;
    fg_ref *roots; /* These are each component of each output, and then any weight. */
    int n_roots;
    bool is_weighted;
    fg_usage usage;
    char **input_names;
    char **output_names; /* Only a derivative has these, for printing. */
    fg_key key;          /* This covers the graph and its outputs, but no names. */
    atomic_int sharers;  /* This counts the references beside the first. */

    /* A function owns a list of those that calls have derived from it, which this field links. Each
     * of them is found by its recipe. */
    _Atomic(fg_function *) derived;
    fg_key recipe;
};

/* Adds a reference, which fg_function_free() drops. The function may be NULL. */
fg_function *fg_function_retain(const fg_function *f);

/* Gives the node of a trace for the input in this position. */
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

/* Refuses flags that fg_kernel_source() does not take. */
fg_status fg_check_input_flags(int n_inputs, const unsigned *input_flags);

/* These append names as printed functions spell them. */
void fg_put_name(fg_text *out, const char *name);
void fg_put_output_name(fg_text *out, const fg_function *f, int output);

/* Gives a read that says as much about its input's axes as this one, but is in no loop. */
fg_expr fg_read_outside_loops(fg_graph *trace, fg_ref read);

/* fg_function_create() runs these passes on a trace. Each may replace its roots. */

/* A log-sum-exp is its largest term plus a small logarithm, whose digits that sum rounds away. In a
 * difference such as cross-entropy the large parts cancel, so this combines them first. It takes
 * values apart, and so must wait until custom rules have found theirs. */
fg_status fg_regroup(fg_graph *trace, int n_roots, fg_ref *roots);

/* How an input is used says what its axes are, and that must not depend on what was simplified. So
 * this makes the first root keep alive the dead nodes that bear on shapes: a read of each input
 * that no result depends on, and whatever refers to rows or to the item's position. */
fg_status fg_retain_uses(fg_graph *trace, int n_roots, fg_ref *roots);

/* fg_at() and fg_element() consume the same axis. An input that has both keeps only elements. */
fg_status fg_unify_last_axes(fg_graph *trace, int n_roots, fg_ref *roots);

#endif
