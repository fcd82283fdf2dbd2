/* How a function uses its inputs, which says how a call must read the axes of their tensors. */
#ifndef FG_JIT_FRONT_USAGE_H
#define FG_JIT_FRONT_USAGE_H

#include "jit/ir/rebuild.h"
#include "src/base/base.h"

/* The inputs that a value depends on other than through a row reduction. The value is the same all
 * along a row if they all are, and if `has_column` is not set. */
typedef struct fg_sources {
    uint64_t inputs[FG_MAX_INPUTS / 64];
    bool has_column; /* The value depends on the item's own position. */
} fg_sources;

typedef struct fg_input_usage {
    int components; /* This is one past the last that is read, or 0 if the input is read whole. */
    int taken;      /* fg_take() consumes this many leading axes. */
    unsigned measured; /* It has a bit for each axis whose extent is read, up to FG_LAST_AXIS. */
    bool has_elements; /* fg_element() consumes the last axis. For a table, `taken` counts that. */
    /* It has elements, or is a table that a loop reads. An item may then read any number of its
     * entries, so it has no sites, and the kernel adds straight to its gradient. */
    bool is_dense;
    bool is_used, is_label;
    bool is_reduced;        /* A row reduction reads it. */
    bool is_summed;         /* A row reduction reads its value, and not just a condition on it. */
    bool moves_weight;      /* The weight of fg_weighted() has a slope in it. */
    bool is_differentiated; /* An fg_grad() that waits for the call differentiates in it. */
} fg_input_usage;

/* A site is one key at which a table is read, in any components. The table's gradient has a scatter
 * for each site. */
typedef struct fg_site {
    int table;
    fg_ref key;
    int index; /* If the key is just an input, this is its position, and otherwise -1. */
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
    fg_sources *outputs; /* Each root has one, if there are row operations, tables or loops. */
    FG_LIST(fg_column_test) column_tests;
    /* A reduction's term or a state's value that is plain arithmetic on inputs has those here. */
    FG_LIST(fg_sources) algebraic_terms;
    int grad_depth; /* The derivatives that wait for the call nest this deeply. */
    bool uses_index, has_row_ops, has_components, checks_indices;
    bool has_loops, has_dense_inputs, measures_inputs;
} fg_usage;

/* Whether the function gives a meaning to some axis of an input. */
static inline bool fg_needs_tensors(const fg_usage *usage)
{
    return usage->has_components || usage->has_row_ops || usage->n_sites ||
           usage->has_dense_inputs || usage->measures_inputs;
}

/* Whether the function takes an input for one number, and gives no meaning to any of its axes. */
static inline bool fg_is_one_number(const fg_input_usage *input)
{
    return !input->components && !input->taken && !input->has_elements && !input->measured;
}

/* Whether it has elements, a table in a loop, or the length of an axis that no take consumes. Such
 * an input cannot be cut into tiles or chunks. */
static inline bool fg_needs_whole_inputs(const fg_usage *usage, int n_inputs)
{
    bool needs = usage->has_dense_inputs;
    for (int i = 0; i < n_inputs; i++)
        needs |= usage->inputs[i].measured >> usage->inputs[i].taken != 0;
    return needs;
}

static inline bool fg_reads_an_input(const fg_node *node)
{
    return node->op == FG_OP_INPUT || node->op == FG_OP_TAKE || node->op == FG_OP_ELEMENT;
}

/* The graph must all be live. This refuses an input that is used in two ways. */
fg_status fg_usage_find(fg_usage *usage, fg_rooted function, int n_inputs);
fg_status fg_usage_note_weight(fg_usage *usage, const fg_graph *graph, fg_ref weight);
void fg_usage_free(fg_usage *usage);

/* If a node is `fg_column() == input` in either order, gives the input's operand, and else -1. */
int fg_label_operand(const fg_node *nodes, const fg_node *node);

static inline bool fg_is_source(const fg_sources *sources, int input)
{
    return sources->inputs[input / 64] >> input % 64 & 1;
}

static inline void fg_add_source(fg_sources *sources, int input)
{
    sources->inputs[input / 64] |= UINT64_C(1) << input % 64;
}

/* Whether a value is the same all along a row, given the inputs that change along one. */
static inline bool fg_is_per_row(const fg_sources *value, const fg_sources *by_column)
{
    uint64_t common = 0;
    for (int word = 0; word < FG_MAX_INPUTS / 64; word++)
        common |= value->inputs[word] & by_column->inputs[word];
    return !value->has_column && !common;
}

#endif
