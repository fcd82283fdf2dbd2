/* The parts of the first pass, which builds a call's results from a function. */
#ifndef FG_JIT_LOWER_SPECIALIZE_H
#define FG_JIT_LOWER_SPECIALIZE_H

#include "jit/autodiff/differentiate.h"
#include "jit/front/function.h"
#include "jit/ir/rebuild.h"
#include "jit/ir/signature.h"

/* Exact arithmetic on the inputs that a call gives as integers: exact.c */

typedef struct fg_exact {
    unsigned origin; /* See origin.h. */
    bool is_integer; /* The other fields exist only if this is set. */
    fg_expr integer;
    fg_expr fits; /* This holds where nothing that led to the integer has wrapped. */
    double bound; /* No magnitude is larger where it fits. */
} fg_exact;

/* Gives the exact form of a parameter's value, or of an entry if the parameter is a table. */
fg_exact fg_exact_leaf(fg_expr value, fg_parameter parameter);

/* Does as fg_rebuild_same(), and fills in the node's entry of `forms`, which has one for each node
 * of the old graph. */
fg_expr fg_rebuild_exactly(const fg_visit *visit, fg_exact *forms);

/* Binding a function's leaves to the parameters, which gives every node its level: specialize.c */

/* One read of a dense input. */
typedef struct fg_dense_read {
    int slot;
    fg_expr key;
} fg_dense_read;

typedef struct fg_specialized {
    fg_graph *graph;
    const fg_function *f;
    const fg_signature *signature;
    fg_batch batch;
    fg_expr *roots; /* These are the function's, in integer form for an integer output. */
    fg_expr *keys;  /* Each site has one. */
    FG_LIST(fg_dense_read) dense_reads;
    fg_exact *forms;         /* Each of the function's nodes has one. */
    bool *is_per_item;       /* Each node has its level as it was written, before simplifying. */
    fg_expr unweighted_loss; /* Only a weighted function has this. */
} fg_specialized;

/* The caller sets the first three fields, and calls fg_specialized_free() whatever the outcome. */
fg_status fg_specialize(fg_specialized *s);
void fg_specialized_free(fg_specialized *s);

/* The value of a parameter that is read. */
fg_expr fg_parameter_value(const fg_specialized *s, int slot);

/* What the table in this slot holds at a site. */
fg_expr fg_table_value(const fg_specialized *s, int slot, int site);

/* Where a key lies in a dense input or in a derivative in one, and what it holds there. */
fg_expr fg_dense_offset(const fg_specialized *s, int slot, fg_expr key);
fg_expr fg_dense_value(const fg_specialized *s, int slot, fg_expr key);

/* Indices that are out of range: bad_indices.c */

/* An item's first bad index. */
typedef struct fg_bad_index {
    fg_expr source; /* This is 0 for none, 1 for a label, and else 2 + the table's position. */
    fg_expr value, limit;
    fg_expr is_found; /* The item has one, or with rows some item of its row does. */
} fg_bad_index;

/* Makes `outputs`, and so their derivatives, 0 for each item or row that has a bad index. One in a
 * branch that is not taken does not count. Its check already keeps any read in bounds. */
fg_status fg_mask_bad_indices(fg_bad_index *bad, fg_graph *graph, const fg_batch *batch,
                              int n_outputs, fg_expr *outputs);

/* The results of a loss that fg_weighted() gave: weighted.c */

typedef struct fg_weighting {
    fg_expr objective; /* This is an item's share of what is differentiated. */
    fg_expr weight;    /* This is its share of the divisor if the mean is subtracted, and else 0. */
} fg_weighting;

/* Does the work of fg_mask_bad_indices(), and leaves each item's weighted loss and weight in the
 * two roots, both multiplied by any unit. Items are left out where `is_left_out` holds. */
fg_status fg_apply_weight(fg_weighting *out, fg_bad_index *bad, fg_specialized *s,
                          fg_expr is_left_out);

/* Gives a part that the kernel reads, or a plain `otherwise` if it has no such parameter. */
fg_expr fg_weight_part_or(const fg_specialized *s, fg_weight_part part, double otherwise);

#endif
