/* The parts of the first pass, which builds a call's results from a function. */
#ifndef FG_JIT_LOWER_SPECIALIZE_H
#define FG_JIT_LOWER_SPECIALIZE_H

#include "jit/autodiff/differentiate.h"
#include "jit/front/function.h"
#include "jit/ir/rebuild.h"
#include "jit/ir/signature.h"

/* Exact arithmetic on the inputs that a call turns out to give as integers: see exact.c. */

typedef struct fg_exact {
    unsigned origin; /* See origin.h. */
    bool is_integer; /* The other fields exist only if this is set. */
    fg_expr integer;
    fg_expr fits; /* Where nothing that led to the integer has wrapped. */
    double bound; /* No magnitude is larger where it fits. */
} fg_exact;

/* For the value of a parameter, or of an entry of one that is a table. */
fg_exact fg_exact_leaf(fg_expr value, fg_parameter parameter);

/* As fg_rebuild_same(). `forms` has an entry for each node of the old graph, and this fills in that
 * of the node at hand. */
fg_expr fg_rebuild_exactly(const fg_visit *visit, fg_exact *forms);

/* Binding a function's leaves to a signature's parameters, which gives every node its level. */

typedef struct fg_specialized {
    fg_graph *graph;
    const fg_function *f;
    const fg_signature *signature;
    fg_batch batch;
    fg_expr *roots;    /* as the function has them, but that an output of integers may get one */
    fg_expr *keys;     /* for each site */
    fg_exact *forms;   /* for each of the function's nodes */
    bool *is_per_item; /* likewise */
    fg_expr unweighted_loss; /* of a function that is weighted */
} fg_specialized;

/* Takes the first three fields. fg_specialized_free() follows, whatever the outcome. */
fg_status fg_specialize(fg_specialized *s);
void fg_specialized_free(fg_specialized *s);

/* The value of a parameter that is read. */
fg_expr fg_parameter_value(const fg_specialized *s, int slot);

/* What the table in this slot holds at a site. */
fg_expr fg_table_value(const fg_specialized *s, int slot, int site);

/* Indices that are out of range. The check of each already keeps it from reading out of bounds;
 * this finds where that matters, which is not in a branch that is not taken. */

/* An item's first bad index. */
typedef struct fg_bad_index {
    fg_expr source; /* 0 if there is none, 1 for a label, else 2 + the table's position */
    fg_expr value, limit;
    fg_expr is_found; /* for the item, or with rows for any item of its row */
} fg_bad_index;

/* Makes `outputs` 0 for each item, or each row, that has one. Their derivatives then are too. */
fg_status fg_guard(fg_bad_index *bad, fg_graph *graph, const fg_batch *batch, int n_outputs,
                   fg_expr *outputs);

/* The results of a loss that fg_weighted() gave: see weighted.c. */

typedef struct fg_weighting {
    fg_expr objective; /* An item's share of what is differentiated. */
    fg_expr weight;    /* Its share of the divisor, if the mean is subtracted, and else 0. */
} fg_weighting;

/* Does the work of fg_guard(), and leaves each item's shares of S and W in the two roots. Both are
 * multiplied by any unit. Items are left out where `is_left_out` holds. */
fg_status fg_apply_weight(fg_weighting *out, fg_bad_index *bad, fg_specialized *s,
                          fg_expr is_left_out);

/* One that a pass reads, or a plain `otherwise` if it has no such parameter. */
fg_expr fg_weight_part_or(const fg_specialized *s, fg_weight_part part, double otherwise);

#endif
