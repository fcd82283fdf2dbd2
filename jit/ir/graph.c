#include "jit/ir/graph.h"

#include "jit/ir/loops.h"
#include "src/base/base.h"

#include <string.h>

_Static_assert(sizeof(fg_node) == 32, "nodes are hashed as bytes, so they must have no padding");
_Static_assert(FG_OP_COUNT <= UINT8_MAX, "a node has a byte for its op");

static _Thread_local fg_graph *innermost;
static _Thread_local uint32_t graphs_opened;

void fg_graph_open(fg_graph *graph, uint32_t limit)
{
    *graph = (fg_graph){.limit = limit, .serial = ++graphs_opened, .outer = innermost};
    innermost = graph;
}

void fg_graph_free(fg_graph *graph)
{
    for (fg_graph **link = &innermost; graph->serial && *link; link = &(*link)->outer) {
        if (*link == graph) {
            *link = graph->outer;
            break;
        }
    }
    fg_free(graph->nodes);
    fg_free(graph->table);
    fg_free(graph->is_written_sum);
}

/* A stranger's graph may be gone or another thread's, so it is compared and never read. */
fg_graph *fg_graph_of(int count, const fg_expr *expressions)
{
    int traced = 0;
    for (int k = 0; k < count; k++)
        traced += !fg_is_plain(expressions[k]);
    for (fg_graph *graph = innermost; traced && graph; graph = graph->outer) {
        int own = 0;
        for (int k = 0; k < count; k++)
            own += fg_is_in(graph, expressions[k]);
        if (own > 0 && own < traced)
            fg_graph_fail(graph, FG_ERR_TRACE);
        if (own > 0)
            return graph;
    }
    if (!traced)
        return NULL;

    static _Thread_local fg_graph none = {.status = FG_ERR_TRACE};
    fg_graph *blamed = innermost ? innermost : &none;
    fg_graph_fail(blamed, FG_ERR_TRACE);
    fg_graph_status(blamed);
    return blamed;
}

void fg_graph_fail(fg_graph *graph, fg_status status)
{
    if (graph->status == FG_OK)
        graph->status = status;
}

static fg_expr complain(fg_graph *graph, fg_status status, const char *complaint)
{
    graph = graph ? graph : innermost;
    if (graph && graph->status == FG_OK) {
        graph->status = status;
        graph->complaint = complaint;
    }
    return FG_FAIL(fg_const(NAN), "%s", complaint);
}

fg_expr fg_graph_refuse(fg_graph *graph, const char *complaint)
{
    return complain(graph, FG_ERR_ARGUMENT, complaint);
}

fg_expr fg_graph_exceed(fg_graph *graph, const char *complaint)
{
    return complain(graph, FG_ERR_LIMIT, complaint);
}

fg_graph *fg_graph_innermost(void)
{
    return innermost;
}

fg_status fg_graph_status(const fg_graph *graph)
{
    if (graph->complaint)
        return FG_FAIL(graph->status, "%s", graph->complaint);
    switch (graph->status) {
    case FG_OK:
        return FG_OK;
    case FG_ERR_TRACE:
        return FG_FAIL(FG_ERR_TRACE, "an expression from another trace was used, or an input past "
                                     "the count; pass each value in as an input");
    case FG_ERR_LIMIT:
        return FG_FAIL(FG_ERR_LIMIT, "the graph grew past the limit of %u nodes", graph->limit);
    default:
        return FG_FAIL(FG_ERR_NOMEM, "out of memory for a graph of %u nodes", graph->count);
    }
}

static uint64_t structural_hash(const fg_graph *graph, const fg_node *node)
{
    uint64_t words[2 + FG_MAX_ARITY] = {node->op | (uint64_t)node->kind << 16, node->payload};
    for (int k = 0; k < fg_ops[node->op].arity; k++)
        words[2 + k] = graph->nodes[node->operands[k]].hash;
    return XXH3_64bits(words, sizeof words);
}

/* The table entry that holds this node, or the empty one where it belongs. A node that is older
 * than one of the operands cannot be it, and is not read: in a large graph that misses the cache.
 */
static fg_ref *find(const fg_graph *graph, const fg_node *node)
{
    const uint64_t wrap = 2 * (uint64_t)graph->capacity - 1;
    fg_ref newest = 0;
    for (int k = 0; k < fg_ops[node->op].arity; k++)
        newest = node->operands[k] > newest ? node->operands[k] : newest;
    for (uint64_t at = node->hash;; at++) {
        fg_ref *entry = &graph->table[at & wrap];
        if (!*entry || (*entry > newest &&
                        memcmp((char *)&graph->nodes[*entry - 1], (char *)node, sizeof *node) == 0))
            return entry;
    }
}

static bool grow(fg_graph *graph)
{
    const uint32_t capacity = graph->capacity ? 2 * graph->capacity : 128;
    fg_node *nodes = fg_reallocate(graph->nodes, capacity, sizeof *nodes);
    if (!nodes)
        return false;
    graph->nodes = nodes;

    fg_ref *table = fg_allocate(2 * (size_t)capacity, sizeof *table);
    if (!table)
        return false;
    fg_free(graph->table);
    graph->table = table;
    graph->capacity = capacity;
    for (fg_ref ref = 0; ref < graph->count; ref++)
        *find(graph, &nodes[ref]) = ref + 1;
    return true;
}

fg_ref fg_graph_intern(fg_graph *graph, fg_node node)
{
    if (graph->status == FG_OK && graph->count == graph->capacity && !grow(graph))
        fg_graph_fail(graph, FG_ERR_NOMEM);
    const bool checks_escapes = graph->is_users && graph->n_ids && !graph->n_copies;
    for (int k = 0; checks_escapes && graph->status == FG_OK && k < fg_ops[node.op].arity; k++) {
        if (fg_has_escaped(graph, node.operands[k]))
            fg_refuse_escape(graph);
    }
    if (graph->status != FG_OK)
        return 0;

    node.hash = structural_hash(graph, &node);
    fg_ref *entry = find(graph, &node);
    if (!*entry) {
        if (graph->count == graph->limit) {
            fg_graph_fail(graph, FG_ERR_LIMIT);
            return 0;
        }
        graph->nodes[graph->count] = node;
        *entry = ++graph->count;
    }
    return *entry - 1;
}

fg_expr fg_graph_leaf(fg_graph *graph, fg_op op, fg_kind kind, fg_level level, int number)
{
    const fg_node leaf = {.op = op, .kind = kind, .level = level, .input = (uint32_t)number};
    return fg_graph_expr(graph, fg_graph_intern(graph, leaf));
}

fg_expr fg_graph_expr(fg_graph *graph, fg_ref ref)
{
    if (graph->status != FG_OK)
        return fg_const(NAN);
    if (graph->nodes[ref].op == FG_OP_CONSTANT)
        return fg_const(graph->nodes[ref].number);
    return (fg_expr){graph, {.node = (uint64_t)graph->serial << 32 | ref}};
}

void fg_note_written_sum(fg_graph *trace, fg_ref sum)
{
    if (trace->status != FG_OK)
        return;
    if (sum >= trace->n_flags) {
        bool *flags = fg_reallocate(trace->is_written_sum, trace->capacity, sizeof *flags);
        if (!flags) {
            fg_graph_fail(trace, FG_ERR_NOMEM);
            return;
        }
        memset(flags + trace->n_flags, 0, (trace->capacity - trace->n_flags) * sizeof *flags);
        trace->is_written_sum = flags;
        trace->n_flags = trace->capacity;
    }
    trace->is_written_sum[sum] = true;
}
