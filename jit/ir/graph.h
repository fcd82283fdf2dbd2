/* The graph: a hash-consed array of nodes in topological order. No pass recurses over it. */
#ifndef FG_JIT_IR_GRAPH_H
#define FG_JIT_IR_GRAPH_H

#include "jit/ir/ops.h"

#include <fusegrad/loops.h>
#include <math.h>

typedef uint32_t fg_ref;

/* A real has the call's type. Only the programs of f32 calls have doubles beside those.
 * A word is an unsigned integer as wide as a real, and only algorithms have words. */
typedef enum fg_kind { FG_REAL, FG_MASK, FG_INT, FG_DOUBLE, FG_WORD } fg_kind;

/* A node's level is the set of these that it depends on, which says how often a kernel computes it.
 * It is the union of its operands' levels, less any loop index that the node reduces over. */
typedef uint16_t fg_level;

enum {
    FG_BY_CALL = 1 << 0,   /* It depends on the call's arguments. */
    FG_BY_ROW = 1 << 1,    /* It changes from row to row. Without rows, each item is one. */
    FG_BY_ITEM = 1 << 2,   /* It changes from item to item of a row. */
    FG_BY_TOTALS = 1 << 3, /* It depends on a sum over the whole call. */
    FG_LOOP_INDICES = FG_BY_ROW | FG_BY_ITEM,

    /* Each depth of users' loops has a step bit, the outermost first. A state's level cannot know
     * what its later values depend on, so whatever reads one may differ from item to item. */
    FG_BY_STATE = 1 << 4,
    FG_BY_FIRST_STEP = 1 << 5,
    FG_BY_STEPS = ((1 << FG_MAX_LOOP_DEPTH) - 1) * FG_BY_FIRST_STEP,

    FG_LEVEL_CONSTANT = 0,
    FG_LEVEL_SHARED = FG_BY_CALL,
    FG_LEVEL_ROW = FG_BY_CALL | FG_BY_ROW,
    FG_LEVEL_ITEM = FG_BY_CALL | FG_BY_ROW | FG_BY_ITEM,
    FG_LEVEL_TOTAL = FG_BY_CALL | FG_BY_TOTALS,
};

/* The step bit of the innermost of users' loops that a node is in, or 0. */
static inline fg_level fg_innermost_step(fg_level level)
{
    return level & FG_BY_STEPS ? (fg_level)(1U << (31 - __builtin_clz(level & FG_BY_STEPS))) : 0;
}

enum { FG_MAX_DEPTH = 2 }; /* A call has no more loops of its own than this. */

/* The loops that a graph is computed in, outermost first. */
typedef struct fg_loops {
    int depth;
    fg_level indices[FG_MAX_DEPTH]; /* Each binds these. */
} fg_loops;

/* How many of them are around a node of this level. */
static inline int fg_depth_of(const fg_loops *loops, fg_level level)
{
    int depth = loops->depth;
    while (depth > 0 && !(level & loops->indices[depth - 1]))
        depth--;
    return depth;
}

/* The loop indices that an op reduces over, if any. */
static inline fg_level fg_reduced_indices(fg_op op)
{
    return fg_ops[op].totals ? FG_LOOP_INDICES : fg_ops[op].reduces_row ? FG_BY_ITEM : 0;
}

/* The `axis` of an extent that measures an input's last one. */
enum { FG_LAST_AXIS = 15 };

/* Has no padding, and unused fields are zero, so that nodes compare and hash as bytes. */
typedef struct fg_node {
    uint8_t op, kind;
    fg_level level;
    fg_ref operands[FG_MAX_ARITY];
    union {
        double number; /* A constant has this value, whatever its kind. */

        /* In a trace, an input, a take and an extent name what they read. */
        struct {
            uint32_t input;
            uint16_t component; /* This counts from 1, and is 0 for the whole input. */
            uint16_t axis;      /* This is the first axis that no take has consumed. */
        };
        uint32_t slot; /* Once specialized, an input and a take read this parameter instead. */

        /* A check guards a read of this input, counted from 1, or is 0 for a label's. */
        uint32_t checked_input;

        struct {
            uint32_t unused;
            uint16_t n_packed; /* A pack holds this many components. */
        };

        struct {
            uint32_t id;      /* This tells an index, a state or a variable from all others. */
            bool is_backward; /* See jit/ir/loops.h for a state, */
            bool is_rare;     /* and for a step. */
        };

        /* Only algorithms have these. */
        const double *entries; /* A look-up reads these. */
        uint32_t routine;      /* A call of a routine has this fg_routine_id. */
        bool is_sleefs;        /* A function is SLEEF's, and not our own algorithm. */

        uint64_t payload; /* These are the bits of whichever field is in use. */
    };
    uint64_t hash; /* This covers the whole subgraph, and not the order of tracing. */
} fg_node;

/* A loop whose body is being traced. */
typedef struct fg_open_loop {
    fg_ref index, first_state;
    fg_expr count, goes_on;
    fg_expr takes_step; /* The item takes this step of the loop, */
    fg_expr running;    /* and those of all loops around it. */
} fg_open_loop;

#define FG_LEFT_A_LOOP "the body of a loop was left by break, goto, return or an exception"

typedef struct fg_graph {
    fg_node *nodes;
    uint32_t count, limit;
    fg_ref *table; /* open addressing; holds ref + 1, and has twice the nodes' capacity */
    uint32_t capacity;

    /* Which composites are expanded as they are built, beside the eager ones. */
    enum { FG_EXPAND_NONE, FG_EXPAND_SLOPELESS, FG_EXPAND_ALL } expands;
    bool fast;   /* rewrites may change results */
    bool is_f32; /* This resolves FG_OP_BY_TYPE, where all composites are expanded. */

    /* An algorithm's graph takes nodes as they are written, for a target with these features. */
    bool is_verbatim;
    unsigned features;

    /* The builders are being called by a user's callback or formula, and not for a derivative. */
    bool is_users;
    bool was_operand[FG_MAX_INPUTS]; /* A builder was given this input, whatever became of it. */
    bool *is_written_sum; /* for each of the first `n_flags` nodes: see jit/front/regroup.c */
    uint32_t n_flags;

    uint32_t n_ids;
    int n_open_loops;
    fg_open_loop open_loops[FG_MAX_LOOP_DEPTH];
    int n_copies; /* So many passes are copying nodes, and may do so inside loops that have ended.
                   */

    fg_status status;       /* the first error; after it, builders give NaN */
    const char *complaint;  /* describes it, if a builder was misused */
    uint32_t serial;        /* tells it from earlier graphs at the same address */
    struct fg_graph *outer; /* the next of this thread's open graphs */
} fg_graph;

/* Derivatives and expansions make a trace grow, but not without bound. */
enum { FG_MAX_DERIVED_NODES = 32 * FG_MAX_NODES };

/* Builders add only to a graph that is open on their thread. Freeing takes any graph, even {0}. */
void fg_graph_open(fg_graph *graph, uint32_t limit);
void fg_graph_free(fg_graph *graph);

/* The open graph that these expressions are to be combined in: the innermost of theirs, or NULL if
 * all are plain. If one is from elsewhere, it fails that graph, or else the innermost of all. */
fg_graph *fg_graph_of(int count, const fg_expr *expressions);

/* The graph's first error, with the last error set to describe it. */
fg_status fg_graph_status(const fg_graph *graph);
void fg_graph_fail(fg_graph *graph, fg_status status);

/* For a builder that is misused: fails `graph`, or if that is NULL the innermost open one, sets the
 * last error and gives NaN. The text must be a literal. */
fg_expr fg_graph_refuse(fg_graph *graph, const char *complaint);

/* Likewise, with FG_ERR_LIMIT. */
fg_expr fg_graph_exceed(fg_graph *graph, const char *complaint);

/* NULL if none is open on this thread. */
fg_graph *fg_graph_innermost(void);

/* Finds or adds exactly this node, whose hash it fills in. Gives 0 if the graph has failed. */
fg_ref fg_graph_intern(fg_graph *graph, fg_node node);

/* `number` is an input's position in a trace and its slot once specialized, and else 0. */
fg_expr fg_graph_leaf(fg_graph *graph, fg_op op, fg_kind kind, fg_level level, int number);

/* A node like `pattern`, on these operands, with no rewriting. Its level includes the pattern's. */
fg_expr fg_graph_node(fg_graph *graph, fg_node pattern, const fg_expr *operands);

/* The kind of operand k of a node whose op has `kinds`. It is `otherwise` for a chain. */
static inline fg_kind fg_kind_at(const fg_node *node, int k, fg_kind otherwise)
{
    const char letter = fg_ops[node->op].kinds[k];
    return letter == '*'   ? otherwise
           : letter == '=' ? (fg_kind)node->kind
           : letter == 'n' ? FG_INT
           : letter == 'm' ? FG_MASK
                           : FG_REAL;
}

/* As fg_apply(), on integers or doubles even where the operands are plain and so cannot say. */
fg_expr fg_apply_as(fg_kind kind, fg_op op, const fg_expr *operands);

#define FG_APPLY_AS(kind, id, ...) fg_apply_as(kind, FG_OP_##id, (const fg_expr[]){__VA_ARGS__})

/* A constant for each type that a call can compute in. `graph` may be NULL, which means f64. */
fg_expr fg_by_type(fg_graph *graph, double in_f64, double in_f32);

/* A node as an expression. Constants come back as plain numbers, so that they fold. */
fg_expr fg_graph_expr(fg_graph *graph, fg_ref ref);

/* An expression as a node of this kind, converting it if need be. */
fg_ref fg_graph_ref(fg_graph *graph, fg_expr e, fg_kind kind);

/* The condition that a value is neither infinite nor NaN. */
static inline fg_expr fg_finite(fg_expr x)
{
    return fg_lt(fg_abs(x), INFINITY);
}

/* Inspecting expressions. */

static inline bool fg_is_plain(fg_expr e)
{
    return !e.graph;
}

static inline fg_ref fg_ref_of(fg_expr e)
{
    return (fg_ref)e.as.node; /* the upper half is the graph's serial */
}

static inline bool fg_is_in(const fg_graph *graph, fg_expr e)
{
    return e.graph == graph && e.as.node >> 32 == graph->serial;
}

/* Valid until the next node is built. */
static inline const fg_node *fg_node_of(fg_expr e)
{
    return &e.graph->nodes[fg_ref_of(e)];
}

static inline bool fg_is_op(fg_expr e, fg_op op)
{
    return e.graph && fg_node_of(e)->op == op;
}

static inline bool fg_is_number(fg_expr e, double number)
{
    return !e.graph && e.as.number == number;
}

/* As fg_add(), but leaves out a plain 0, which only fast mode would simplify away. */
static inline fg_expr fg_add_nonzero(fg_expr a, fg_expr b)
{
    return fg_is_number(a, 0) ? b : fg_is_number(b, 0) ? a : fg_add(a, b);
}

/* The same node, or the same number bit for bit. */
static inline bool fg_is_same(fg_expr a, fg_expr b)
{
    return a.graph == b.graph && a.as.node == b.as.node;
}

static inline fg_kind fg_kind_of(fg_expr e)
{
    return e.graph ? (fg_kind)fg_node_of(e)->kind : FG_REAL;
}

static inline fg_level fg_level_of(fg_expr e)
{
    return e.graph ? fg_node_of(e)->level : FG_LEVEL_CONSTANT;
}

static inline bool fg_is_per_item(fg_expr e)
{
    return fg_level_of(e) & FG_BY_ITEM;
}

static inline bool fg_is_per_row_alone(fg_expr e)
{
    return fg_level_of(e) & FG_BY_ROW && !fg_is_per_item(e);
}

/* Whether `a` depends on only a part of what `b` does, and so is computed before it. */
static inline bool fg_is_outer(fg_expr a, fg_expr b)
{
    return fg_level_of(a) != fg_level_of(b) && !(fg_level_of(a) & ~fg_level_of(b));
}

static inline void fg_note_operand(fg_expr e)
{
    if (fg_is_op(e, FG_OP_INPUT) && fg_node_of(e)->input < FG_MAX_INPUTS)
        e.graph->was_operand[fg_node_of(e)->input] = true;
}

static inline fg_expr fg_operand(fg_expr e, int k)
{
    return fg_graph_expr(e.graph, fg_node_of(e)->operands[k]);
}

/* Rewrites, applied to each node as it is built. */

/* Finds a simpler form of op(x), whose operands have this kind and are in canonical order. */
bool fg_simplify(const fg_graph *graph, fg_op op, fg_kind kind, const fg_expr *x, fg_expr *out);

/* Whether two conditions are `whole and c` and `whole and not c`, for some c. */
bool fg_are_halves(fg_expr a, fg_expr b, fg_expr *whole);

/* Only the sums that a user wrote are regrouped, since a derivative's may measure a rounding. */
void fg_note_written_sum(fg_graph *trace, fg_ref sum);

/* The reference evaluator: one node at a time, with the C library's maths. */

/* A node's value. Booleans are reals, 1 or 0. */
typedef union fg_cell {
    double real;
    int64_t integer;
} fg_cell;

/* A number as a value of this kind, in a call that computes in `dtype`. */
fg_cell fg_cell_of(double number, fg_kind kind, fg_dtype dtype);

/* Computes a primitive of this kind, whose first operand has `operand_kind`. Leaves and reductions
 * are the caller's. `x` has a cell for each operand that any op can have. */
fg_cell fg_evaluate(fg_op op, fg_kind kind, fg_kind operand_kind, const fg_cell *x, fg_dtype dtype);

#endif
