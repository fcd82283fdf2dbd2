/* How a function uses its inputs, which says how a call must read the axes of their tensors. */
#ifndef FG_JIT_FRONT_USAGE_H
#define FG_JIT_FRONT_USAGE_H

#include "jit/ir/rebuild.h"
#include "src/base/base.h"

/* The inputs that a value follows from column to column: not those behind a row reduction. The
 * value is per row if they all are. */
typedef struct fg_sources {
    uint64_t inputs[FG_MAX_INPUTS / 64];
    bool has_column; /* it follows the item's own position */
} fg_sources;

typedef struct fg_input_usage {
    int components; /* one past the last that is read, or 0 for a whole input */
    int taken;      /* leading axes that fg_take() consumes */
    bool is_used, is_label;
    bool is_reduced;        /* a row reduction reads it */
    bool is_summed;         /* a row reduction reads its value, and not just a condition on it */
    bool moves_weight;      /* the weight of fg_weighted() has a slope in it */
    bool is_differentiated; /* by an fg_grad() that waits for the call */
} fg_input_usage;

/* One place where a table is read, in whichever components. Its gradient is a scatter from each. */
typedef struct fg_site {
    int table;
    fg_ref key;
    int index; /* the input that is the index just as it is, or -1 */
    fg_sources sources;
} fg_site;

/* A comparison with fg_column(). The inputs on its other side are labels, unless an input on either
 * side turns out to have columns. */
typedef struct fg_column_test {
    fg_sources labels, both_sides;
} fg_column_test;

typedef struct fg_usage {
    fg_input_usage *inputs;
    fg_site *sites;
    int n_sites;
    fg_sources *outputs; /* for each root, if there are rows or tables */
    FG_LIST(fg_column_test) column_tests;
    FG_LIST(fg_sources) algebraic_terms; /* the inputs of each row reduction of their arithmetic */
    int grad_depth; /* how deeply the derivatives nest that wait for the call */
    bool uses_index, has_row_ops, has_components, checks_indices;
} fg_usage;

/* Takes a graph that is all live. Refuses an input that is used in two ways. */
fg_status fg_usage_find(fg_usage *usage, fg_rooted function, int n_inputs);
fg_status fg_usage_note_weight(fg_usage *usage, const fg_graph *graph, fg_ref weight);
void fg_usage_free(fg_usage *usage);

/* Which operand is the label, if a node is `fg_column() == input` in either order. Else -1. */
int fg_label_operand(const fg_node *nodes, const fg_node *node);

static inline bool fg_is_source(const fg_sources *sources, int input)
{
    return sources->inputs[input / 64] >> input % 64 & 1;
}

#endif
