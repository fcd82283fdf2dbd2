/* What the planner leaves for each item to do. */
#include "jit/schedule/plan.h"
#include "tests/harness.h"

#include <stdlib.h>

/* Plans a summed loss whose first inputs are shared and differentiated, and the rest data. */
static fg_program *plan(const char *formula, int n_shared, bool fast)
{
    fg_function *f = parse(formula);
    fg_signature *s = calloc(1, fg_signature_bytes(2 * f->n_inputs + 3));
    s->fast = fast;
    for (int i = 0; i < f->n_inputs; i++)
        s->parameters[s->n_parameters++] =
            (fg_parameter){.position = (uint16_t)i,
                           .role = FG_ROLE_INPUT,
                           .scope = i < n_shared ? FG_SCOPE_SHARED : FG_SCOPE_ITEM};
    s->parameters[s->n_parameters++] =
        (fg_parameter){.role = FG_ROLE_VALUE, .scope = FG_SCOPE_SHARED};
    for (int i = 0; i < n_shared; i++)
        s->parameters[s->n_parameters++] = (fg_parameter){
            .position = (uint16_t)i, .role = FG_ROLE_GRADIENT, .scope = FG_SCOPE_SHARED};
    s->parameters[s->n_parameters++] = (fg_parameter){.role = FG_ROLE_COUNT};
    s->parameters[s->n_parameters++] = (fg_parameter){.role = FG_ROLE_DIVISOR};

    fg_program *program;
    ASSERT_OK(fg_plan(&program, f, s, FG_FUSE_PRODUCTS));
    free(s);
    fg_function_free(f);
    return program;
}

static const struct {
    const char *why, *formula;
    int n_shared;
    bool fast;
    fg_level level;
    fg_op op;
    int count;
} cases[] = {
    {"shared work is done before the items", "lgamma(a)*x", 1, false, FG_LEVEL_ITEM, FG_OP_LGAMMA,
     0},
    {"and only once", "exp(a)*x", 1, false, FG_LEVEL_SHARED, FG_OP_EXP, 1},
    {"its chain rule follows one sum", "sin(a*b + c)*x", 3, false, FG_LEVEL_TOTAL, FG_OP_TOTAL, 1},
    {"forward and backward share", "exp(a*x)", 1, false, FG_LEVEL_ITEM, FG_OP_EXP, 1},
    {"composites share their parts", "sigmoid(a*x)*sigmoid(-(a*x)) + softplus(a*x)", 0, false,
     FG_LEVEL_ITEM, FG_OP_EXP, 1},
    {"a shared divisor follows the sum", "k^0*exp(x/k)", 1, false, FG_LEVEL_ITEM, FG_OP_DIV, 1},
    {"fast mode takes its reciprocal", "k^0*exp(x/k)", 1, true, FG_LEVEL_ITEM, FG_OP_DIV, 0},
    {"a power of two needs no division", "exp(x/8)", 0, false, FG_LEVEL_ITEM, FG_OP_DIV, 0},
    {"a small power needs no pow", "x^-7", 0, false, FG_LEVEL_ITEM, FG_OP_POW, 0},
    {"a product with one use is fused", "exp(x*y - z)", 0, false, FG_LEVEL_ITEM, FG_OP_FMA, 1},
    {"one with two is not", "exp(x*y - z)/(x*y)", 0, false, FG_LEVEL_ITEM, FG_OP_FMA, 0},
    {"a mask that cannot matter is not summed", "relu(-a + x)*y", 1, false, FG_LEVEL_TOTAL,
     FG_OP_TOTAL, 1},
    {"one that can is", "relu(log(a) + x)*y", 1, false, FG_LEVEL_TOTAL, FG_OP_TOTAL, 2},
    {"a root of what is positive needs no masks", "y*sqrt((x*y)^2 + 1e-6) + i0e(x)", 0, false,
     FG_LEVEL_ITEM, FG_OP_EQ, 0},
};

START_TEST(each_node_is_computed_at_its_own_level)
{
    fg_program *program = plan(cases[_i].formula, cases[_i].n_shared, cases[_i].fast);
    int count = 0;
    for (fg_ref ref = 0; ref < program->n_nodes; ref++) {
        const fg_node *node = &program->nodes[ref];
        const fg_stage *stage = program->stages;
        while (stage->level != node->level)
            stage++;
        ck_assert(stage->begin <= ref && ref < stage->end);
        ck_assert_msg(!fg_ops[node->op].expand, "%s was not expanded", fg_ops[node->op].name);
        for (int k = 0; k < fg_ops[node->op].arity; k++)
            ck_assert_uint_lt(node->operands[k], ref);
        count += node->level == cases[_i].level && node->op == cases[_i].op;
    }
    ck_assert_msg(count == cases[_i].count, "%s: found %d", cases[_i].why, count);
    fg_program_free(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_node_is_computed_at_its_own_level, 0, COUNT(cases));
}
