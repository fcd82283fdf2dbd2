/* While an algorithm is being built, its graph is the innermost one. */
#include "jit/lower/functions/builders.h"

bool fg_needs_algorithm(fg_variant variant)
{
    const fg_op_info *info = &fg_ops[variant.op];
    if (!info->heavy || !(variant.features & FG_FEATURE_LIBM))
        return info->algorithm;
    /* This one exception is explained in erf.c. */
    return variant.op == FG_OP_ERFC && variant.dtype == FG_F32 &&
           variant.features & FG_FEATURE_ROUGH_INVERSE;
}

fg_status fg_build_algorithm(fg_graph *graph, fg_ref *result, fg_variant variant)
{
    const fg_op_info *info = &fg_ops[variant.op];
    fg_expr x[FG_MAX_ARITY] = {0};
    fg_graph_open(graph, FG_MAX_DERIVED_NODES);
    graph->is_verbatim = true;
    graph->is_f32 = variant.dtype == FG_F32;
    graph->features = variant.features;
    for (int k = 0; k < info->arity; k++)
        x[k] = fg_graph_leaf(graph, FG_OP_INPUT, variant.operand_kind, FG_LEVEL_CONSTANT, k);
    const fg_expr y = info->algorithm(x);
    *result = fg_graph_ref(graph, y, fg_kind_of(y));
    return fg_graph_status(graph);
}

fg_expr fg_primitive(fg_node pattern, const fg_expr *x)
{
    fg_graph *graph = fg_graph_innermost();
    const fg_op_info *info = &fg_ops[pattern.op];
    const int first = info->typing == FG_CHOICE;
    for (int k = 0; k < info->arity; k++)
        pattern.operands[k] = fg_graph_ref(graph, x[k], k < first ? FG_MASK : fg_kind_of(x[first]));
    return fg_graph_expr(graph, fg_graph_intern(graph, pattern));
}

/* c[0] + x c[step] + x^2 c[2 step] + ..., from the first `count` entries of c. */
static fg_expr horner(fg_expr x, const double *c, int count, int step)
{
    const int last = (count - 1) / step * step;
    fg_expr sum = fg_const(c[last]);
    for (int i = last - step; i >= 0; i -= step)
        sum = mul_add(sum, x, c[i]);
    return sum;
}

fg_expr fg_polynomial(fg_expr x, const fg_fit *coefficients)
{
    const fg_numbers c = numbers_of(coefficients);
    return horner(x, c.at, c.count, 1);
}

/* The largest term comes last and alone, so that it is rounded only once. */
fg_expr fg_long_polynomial(fg_expr x, const fg_fit *coefficients)
{
    const fg_numbers c = numbers_of(coefficients);
    const fg_expr square = fg_mul(x, x);
    const fg_expr odd = horner(square, c.at + 1, c.count - 1, 2);
    const fg_expr even = horner(square, c.at + 2, c.count - 2, 2);
    return mul_add(mul_add(even, x, odd), x, c.at[0]);
}
