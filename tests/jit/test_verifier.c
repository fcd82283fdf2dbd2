/* The verifiers refuse each kind of damage to a sound program or graph. */
#include "tests/jit/plans.h"

#include <string.h>

static fg_instruction *first(fg_program *program, unsigned op)
{
    ck_assert_uint_ne(find_op(program, op, 0), 0);
    return &program->code[find_op(program, op, 0)];
}

/* Gives the rule that is then broken. */
static const char *damage(fg_program *p, int kind)
{
    const fg_ref exp = find_op(p, FG_OP_EXP, 0), loop = find_op(p, FG_IR_LOOP, 0);
    switch (kind) {
    case 0:
        p->code[exp].operands[0] = exp + 1;
        return "not defined there";
    case 1:
        p->code[find_op(p, FG_IR_STORE, 0)].operands[0] = exp;
        return "not defined there";
    case 2:
        first(p, FG_IR_ACCUMULATE)->operands[1] = find_op(p, FG_OP_LT, 0);
        return "wrong type";
    case 3:
        first(p, FG_OP_WHERE)->operands[0] = find_op(p, FG_IR_REDUCED, 0);
        return "wrong type";
    case 4:
        p->code[exp].operands[0] = 0;
        return "lacks an operand";
    case 5:
        p->code[exp].operands[1] = p->code[exp].operands[0];
        return "too many operands";
    case 6:
        p->code[exp].op = FG_OP_SIGMOID;
        return "belongs in a graph";
    case 7:
        first(p, FG_IR_STORE)->slot = 0;
        return "writes an input";
    case 8:
        first(p, FG_IR_LOAD)->slot = 1;
        return "outside a loop that its parameter varies in";
    case 9:
        p->code[loop].binds = FG_BY_ROW;
        return "outside a loop that it depends on";
    case 10:
        p->code[exp] = *first(p, FG_IR_REDUCED);
        return "inside the loop that it reduces over";
    case 11:
        p->code[exp] = *first(p, FG_IR_ACCUMULATOR);
        return "is inside a region";
    case 12:
        first(p, FG_OP_LT)->type = FG_REAL;
        return "has the wrong type";
    case 13:
        p->count = p->code[loop].end;
        return "has no end";
    default:
        p->code[p->count - 1] = p->code[p->code[loop].end];
        return "closes no region";
    }
}

enum { KINDS_OF_DAMAGE = 15 };

START_TEST(a_damaged_program_is_refused)
{
    fg_program *program = plan((loss){"a*exp(x)", "si"}, TARGET_AVX512, PLACED);
    const char *rule = damage(program, _i);
    ASSERT_FAILS(fg_verify_program(program, "damage"), FG_ERR_COMPILE, rule);
    ck_assert_ptr_nonnull(strstr(fg_last_error(), "'damage'"));
    fg_program_free(program);
}
END_TEST

static const char *damage_node(fg_node *sum, fg_ref own, fg_ref mask, int kind)
{
    switch (kind) {
    case 0:
        sum->operands[0] = own;
        return "before one of its operands";
    case 1:
        sum->operands[0] = mask;
        return "wrong kind";
    case 2:
        sum->level = FG_LEVEL_SHARED;
        return "lacks a part";
    case 3:
        sum->level |= FG_BY_TOTALS;
        return "whose totals it needs";
    default:
        sum->op = FG_OP_MAX;
        return "not expanded";
    }
}

START_TEST(a_damaged_graph_is_refused)
{
    fg_graph graph;
    fg_graph_open(&graph, FG_MAX_NODES);
    graph.expands = FG_EXPAND_ALL;
    const fg_expr x = fg_trace_input(&graph, 0), y = fg_trace_input(&graph, 1);
    const fg_ref mask = fg_ref_of(fg_lt(x, y)), sum = fg_ref_of(fg_add(x, y));
    const fg_rooted rooted = {&graph, &sum, 1};
    ASSERT_OK(fg_verify_graph(rooted, "none"));
    const char *rule = damage_node(&graph.nodes[sum], sum, mask, _i);
    ASSERT_FAILS(fg_verify_graph(rooted, "damage"), FG_ERR_COMPILE, rule);
    fg_graph_free(&graph);
}
END_TEST

START_TEST(the_dump_shows_each_pass)
{
    static const char *const lines[] = {"# after lower\n",      " = exp n",
                                        "# after place\n",      "\nloop {row, item}\n",
                                        "  accumulate sum_1, ", "# after outline\n",
                                        "\nfunction setup\n",   "# after group, prune and expand\n",
                                        " = load_group p1\n"};
    fg_function *f = parse("a*exp(x)");
    char *dump;
    ASSERT_OK(fg_kernel_source(&dump, f, "cuda-ir", FG_F32, FG_SUM, 2,
                               (unsigned[]){FG_INPUT_SHARED, 0}, NULL));
    const char *rest = dump;
    for (int i = 0; i < COUNT(lines); i++)
        ck_assert_msg((rest = strstr(rest, lines[i])), "no \"%s\" in its place in:\n%s", lines[i],
                      dump);
    fg_string_free(dump);
    ASSERT_FAILS(fg_kernel_source(&dump, f, "cuda-x", FG_F32, FG_SUM, 2, (unsigned[]){0, 0}, NULL),
                 FG_ERR_ARGUMENT, "cuda-x");
    fg_function_free(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_damaged_program_is_refused, 0, KINDS_OF_DAMAGE);
    tcase_add_loop_test(tests, a_damaged_graph_is_refused, 0, 5);
    tcase_add_test(tests, the_dump_shows_each_pass);
}
