/* Small programs for the tests of lowering and scheduling, and ways to look into them. */
#ifndef FG_TESTS_JIT_PLANS_H
#define FG_TESTS_JIT_PLANS_H

#include "jit/lower/lower.h"
#include "jit/schedule/schedule.h"
#include "tests/harness.h"

#define TARGET_AVX512 ((fg_target){FG_ON_CPU, "avx512", 64})
#define TARGET_CUDA ((fg_target){FG_ON_CUDA})

/* A summed loss. It has a letter for each input, in capitals if that is differentiated: s for one
 * that is shared, r for one per row and i for one per item. Items are u8 with b, and i64 with w.
 * A function with rows has a loss per row. */
typedef struct loss {
    const char *formula, *inputs;
    fg_dtype dtype;
    bool fast, is_mean, rows_are_short;
    fg_callback *callback; /* This serves if there is no formula. */
} loss;

/* How many live nodes of a graph, constants aside, have each op and each kind. */
typedef struct census {
    int ops[FG_OP_COUNT], kinds[FG_WORD + 1];
} census;

census lowered(loss l, unsigned rewrites);

/* Lowers and places it, and then runs so many of the target's later passes. */
fg_program *plan(loss l, fg_target target, int n_passes);

enum { PLACED, OUTLINED, CONCRETE, PRUNED };

/* The n-th instruction of an op, from 0, or 0 if there are not that many. */
fg_ref find_op(const fg_program *program, unsigned op, int n);

/* The n-th function of a role. */
fg_ref find_function(const fg_program *program, fg_function_role role, int n);

/* Counts at any depth in a region, or in the whole program if that is 0. */
int count_ops(const fg_program *program, fg_ref region, unsigned op);

#endif
