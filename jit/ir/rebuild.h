/* Passes that copy the live part of one graph into another. */
#ifndef FG_JIT_IR_REBUILD_H
#define FG_JIT_IR_REBUILD_H

#include "jit/ir/graph.h"
#include "src/base/text.h"

/* A graph and the nodes that are wanted from it. */
typedef struct fg_rooted {
    const fg_graph *graph;
    const fg_ref *roots;
    int n_roots;
} fg_rooted;

/* How often each node is used by roots and live nodes: 0 for a dead one. NULL if out of memory. */
uint32_t *fg_count_uses(fg_rooted from);

/* One live node on its way into the new graph. */
typedef struct fg_visit {
    fg_graph *into;
    const fg_graph *from;
    fg_ref ref;
    const fg_node *node;
    const fg_expr *operands; /* already in the new graph */
    const uint32_t *uses;    /* of the old graph's nodes */
    void *context;
} fg_visit;

typedef fg_expr fg_rebuild_rule(const fg_visit *visit);

/* Builds the node as it was. */
fg_expr fg_rebuild_same(const fg_visit *visit);

/* Applies `rule` to each live node in order. `roots` receives the new roots, and may be
 * the array of the old ones. `into` may be the old graph too. */
fg_status fg_rebuild(fg_graph *into, fg_ref *roots, fg_rooted from, fg_rebuild_rule *rule,
                     void *context);

/* Copies in an order that depends on the live graph's structure alone, and so neither on dead
 * nodes nor on the order of tracing. `into` starts empty, and is then only to be read. */
fg_status fg_canonicalize(fg_graph *into, fg_ref *roots, fg_rooted from);

/* Fails with FG_ERR_COMPILE, naming the pass and a live node that breaks a rule. */
fg_status fg_verify_graph(fg_rooted from, const char *pass);

/* Appends a line for each live node of a specialized graph, but for the constants. */
void fg_dump_graph(fg_text *out, fg_rooted from);

#endif
