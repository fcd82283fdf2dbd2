/* Minimum degree suits circuits, and nested dissection suits meshes: on a grid in two or three
 * dimensions it halves the arithmetic. So both are tried, and the cheaper is kept.
 *
 * Dissection cuts the graph of A + Aᵀ at a level of a breadth-first search, and then each of the
 * pieces. CAMD orders within the sets that this gives. METIS would do, but it reseeds rand(). */
#include "src/sparse/factors.h"

#include "src/base/base.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <suitesparse/camd.h>

enum { LEAF_NODES = 256, MAX_DEPTH = 32, NONE = -1 };

typedef struct graph {
    int64_t *starts;
    int *neighbours;
    int *sets; /* NONE for a node that is still in the graph */
    int *levels, *queue;
    int *cuts; /* the nodes of all cuts so far */
    int n_sets, n_cut;
} graph;

#define EACH_NEIGHBOUR(other, g, node)                                                             \
    for (const int *other = (g)->neighbours + (g)->starts[node];                                   \
         other < (g)->neighbours + (g)->starts[(node) + 1]; other++)

static void symmetrize(graph *g, int n, const int *starts, const int *indices)
{
    for (int k = 0; k < starts[n]; k++)
        g->starts[indices[k]]++;
    for (int i = 0; i < n; i++) {
        g->starts[i] += starts[i + 1] - starts[i];
        g->starts[i + 1] += g->starts[i];
    }
    for (int i = 0; i < n; i++) {
        g->sets[i] = g->levels[i] = NONE;
        for (int k = starts[i]; k < starts[i + 1]; k++) {
            g->neighbours[--g->starts[i]] = indices[k];
            g->neighbours[--g->starts[indices[k]]] = i;
        }
    }
}

/* Lists the root's piece in the queue, by level, and gives its size. */
static int search(graph *g, int root)
{
    int count = 1;
    g->queue[0] = root;
    g->levels[root] = 0;
    for (const int *node = g->queue; node < g->queue + count; node++) {
        EACH_NEIGHBOUR (other, g, *node) {
            if (g->sets[*other] == NONE && g->levels[*other] == NONE) {
                g->levels[*other] = g->levels[*node] + 1;
                g->queue[count++] = *other;
            }
        }
    }
    return count;
}

static void forget_levels(graph *g, int count)
{
    for (int i = 0; i < count; i++)
        g->levels[g->queue[i]] = NONE;
}

/* The level with the fewest nodes for the pairs that it parts, or NONE if none parts any. */
static int best_level(const graph *g, int count)
{
    int best = NONE;
    double least = INFINITY;
    for (int first = 1, end = 2; end < count; end++) {
        if (g->levels[g->queue[end]] == g->levels[g->queue[first]])
            continue;
        const double cost = (end - first) / ((double)first * (count - end));
        best = cost < least ? g->levels[g->queue[first]] : best;
        least = fmin(least, cost);
        first = end;
    }
    return best;
}

/* Searches from far apart, which gives many thin levels. */
static void cut(graph *g, int count)
{
    for (int round = 0; round < 3; round++) {
        forget_levels(g, count);
        search(g, g->queue[count - 1]);
    }
    const int level = best_level(g, count);
    for (const int *node = g->queue; node < g->queue + count; node++) {
        if (g->levels[*node] != level)
            continue;
        bool leads_on = false;
        EACH_NEIGHBOUR (other, g, *node)
            leads_on |= g->levels[*other] == level + 1;
        if (leads_on)
            g->cuts[g->n_cut++] = *node;
    }
}

static void assign(graph *g, const int *first, const int *end, int set)
{
    while (first < end)
        g->sets[*first++] = set;
}

/* A cut's set follows those of the pieces that it leaves. */
static void dissect(graph *g, int root, int depth) /* NOLINT(misc-no-recursion) */
{
    const int count = search(g, root), *first = g->cuts + g->n_cut;
    if (count > LEAF_NODES && depth < MAX_DEPTH)
        cut(g, count);
    forget_levels(g, count);
    const int *end = g->cuts + g->n_cut;
    if (first == end) {
        assign(g, g->queue, g->queue + count, g->n_sets++);
        return;
    }
    assign(g, first, end, 0);
    for (const int *node = first; node < end; node++) {
        EACH_NEIGHBOUR (other, g, *node) {
            if (g->sets[*other] == NONE)
                dissect(g, *other, depth + 1);
        }
    }
    assign(g, first, end, g->n_sets++);
}

/* Replaces `order`, and the statistics in `info`, if dissection does better. */
static bool try_dissection(int n, const int *starts, const int *indices, int *order, double *info)
{
    graph g = {fg_allocate((size_t)n + 1, sizeof *g.starts),
               fg_allocate(2 * (size_t)starts[n], sizeof *g.neighbours),
               fg_allocate(4 * (size_t)n, sizeof *g.sets)};
    double own[CAMD_INFO];
    bool is_done = g.starts && g.neighbours && g.sets;
    if (is_done) {
        g.levels = g.sets + n;
        g.queue = g.levels + n;
        g.cuts = g.queue + n;
        symmetrize(&g, n, starts, indices);
        for (int node = 0; node < n; node++) {
            if (g.sets[node] == NONE)
                dissect(&g, node, 0);
        }
        is_done = camd_order(n, starts, indices, g.queue, NULL, own, g.sets) >= CAMD_OK;
    }
    if (is_done && own[CAMD_NMULTSUBS_LU] < info[CAMD_NMULTSUBS_LU]) {
        memcpy(order, g.queue, (size_t)n * sizeof *order);
        memcpy(info, own, sizeof own);
    }
    fg_free(g.starts);
    fg_free(g.neighbours);
    fg_free(g.sets);
    return is_done;
}

int fg_order_block(int n, int *starts, int *indices, int *order, klu_common *common)
{
    (void)common;
    double info[CAMD_INFO];
    if (camd_order(n, starts, indices, order, NULL, info, NULL) < CAMD_OK ||
        (n > LEAF_NODES && !try_dissection(n, starts, indices, order, info)))
        return 0;
    return (int)fmin(info[CAMD_LNZ] + n, INT_MAX);
}
