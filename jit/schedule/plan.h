/* Planning: from a function and a signature to stages of straight-line primitives.
 *
 * The constants come first, then what is shared, then the body, and last what follows from the
 * totals. Without rows, the body is one stage that runs for each item. With rows, steps that run
 * once in each row alternate with sweeps over its items, and a step comes first and last. A sweep
 * keeps nothing for the next but its reductions, with which the step between them begins. */
#ifndef FG_JIT_SCHEDULE_PLAN_H
#define FG_JIT_SCHEDULE_PLAN_H

#include "jit/front/function.h"
#include "jit/ir/signature.h"

enum { FG_STAGE_CONSTANT, FG_STAGE_SHARED, FG_STAGE_BODY, FG_MAX_STAGES = 2 * FG_MAX_SWEEPS + 4 };

typedef struct fg_stage {
    fg_level level;
    fg_ref begin, end;
    int n_reductions; /* totals or row reductions, which come first */
    int n_sums;       /* among those of a row, sums come before maxima */
} fg_stage;

enum { FG_MAX_KEPT = 4 };

typedef struct fg_program {
    fg_signature *signature;
    /* The slot of an input is a parameter, and of a row reduction a running number. So is that of a
     * heavy op that several sweeps repeat, from 1 on: a back end may keep the first one's value. */
    fg_node *nodes;
    fg_ref n_nodes;
    fg_stage stages[FG_MAX_STAGES];
    int last_stage; /* that of the totals */
    int n_totals, n_sweeps, n_row_reductions;
    int n_kept;
    fg_ref first_kept[FG_MAX_KEPT];
    int fault_stage;
    /* For each written parameter, its node. For FG_SCOPE_AXES that is each item's term, which the
     * back end combines and then divides by the pass's divisor. */
    fg_ref *results;
} fg_program;

#define FG_EACH_NODE(ref, program, stage)                                                          \
    for (fg_ref ref = (program)->stages[stage].begin; ref < (program)->stages[stage].end; ref++)

/* The reductions that a stage of the body supplies the terms of. */
#define FG_EACH_REDUCTION(ref, program, stage)                                                     \
    for (fg_ref ref = (program)->stages[stage].end;                                                \
         ref < (program)->stages[stage].end + (fg_ref)(program)->stages[(stage) + 1].n_reductions; \
         ref++)

/* Where a back end's sums have a total, or the scaled form that an FG_OP_SCALED_TOTAL reads. */
static inline int fg_total_number(const fg_program *program, fg_ref ref)
{
    const fg_node *node = &program->nodes[ref];
    const fg_ref first = program->stages[program->last_stage].begin;
    return node->op == FG_OP_SCALED_TOTAL ? program->n_totals + (int)(node->operands[0] - first)
                                          : (int)(ref - first);
}

static inline bool fg_reads_total(const fg_node *node)
{
    return fg_ops[node->op].totals || node->op == FG_OP_SCALED_TOTAL;
}

/* The rewrites that a device may ask for. */
enum {
    FG_FUSE_PRODUCTS = 1, /* each that only one sum uses becomes a multiply-add */
    FG_LIFT_TAILS = 2,    /* see jit/lower/lift.c */
    FG_KEEP_REAL = 4,     /* see jit/lower/ranges.c */
    FG_FUSE_EXP_SUMS = 8, /* see jit/lower/exp_sums.c */
};

fg_status fg_plan(fg_program **out, const fg_function *f, const fg_signature *signature,
                  unsigned rewrites);
void fg_program_free(fg_program *program);

/* The stage that writes a parameter, or -1 if it is only read. Items are written in the last sweep
 * and rows in the last step, so that every input has been read by then. */
int fg_result_stage(const fg_program *program, int slot);

/* A rough count of the instructions that one item takes. */
uint32_t fg_program_cost(const fg_program *program);

/* The planner's last pass: sorting a graph of primitives into a program's stages. */

/* The program has its signature and room for its results, which the roots are in order. */
fg_status fg_sort_into_stages(fg_program *program, fg_rooted from);

/* Cutting the item stage into phases, each of which a CPU kernel runs as a loop of its own: see
 * phases.c. */

enum { FG_MAX_PHASES = 16 };

/* Sets the phase of each per-item node, and the number of phases. Results are read in the last.
 * `max_chain` is the longest chain, in cycles, that a slow op may end. */
fg_status fg_assign_phases(const fg_program *program, int max_chain, uint32_t *phases, int *count);

#endif
