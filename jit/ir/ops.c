#include "jit/ir/ops.h"

#include "jit/ir/rules.h"
#include "src/base/integers.h"

#include <math.h>

/* clang-format off */
static double identity(double a) { return a; }
static double first_of(double a, double b) { (void)b; return a; }
static double negate(double a) { return -a; }
static double add(double a, double b) { return a + b; }
static double subtract(double a, double b) { return a - b; }
static double multiply(double a, double b) { return a * b; }
static double divide(double a, double b) { return a / b; }
static double is_less(double a, double b) { return a < b; }
static double is_at_most(double a, double b) { return a <= b; }
static double is_within(double a, double b) { return 0 <= a && a < b; }
static double is_equal(double a, double b) { return a == b; }
static double is_zero(double a) { return a == 0; }
static double both(double a, double b) { return a != 0 && b != 0; }
static double either(double a, double b) { return a != 0 || b != 0; }
static double choose(double condition, double a, double b) { return condition != 0 ? a : b; }
/* clang-format on */

/* lgamma() writes the global `signgam`, which would race between threads. */
static double log_gamma(double a)
{
    int sign;
    return lgamma_r(a, &sign);
}

static double truncated(double a)
{
    return (double)fg_saturate(a);
}

static double whole_quotient(double a, double b)
{
    return (double)fg_floor_divide(fg_saturate(a), fg_saturate(b));
}

static double whole_remainder(double a, double b)
{
    return (double)fg_floor_remainder(fg_saturate(a), fg_saturate(b));
}

static double uniform(double seed, double index)
{
    return fg_random(fg_saturate(seed), fg_saturate(index));
}

static double normal(double seed, double index)
{
    return fg_random_normal(fg_saturate(seed), fg_saturate(index));
}

const fg_op_info fg_ops[FG_OP_COUNT] = {
#define X(id, text, operands, ...) [FG_OP_##id] = {.name = #text, .arity = (operands), __VA_ARGS__},
    FG_PUBLIC_OPS(X) FG_INTERNAL_OPS(X) FG_MACHINE_OPS(X)
#undef X
};

bool fg_is_identity(fg_op op)
{
    return fg_ops[op].expand == fg_expand_identity;
}

double fg_op_eval(fg_op op, const double *x)
{
    const fg_op_info *info = &fg_ops[op];
    switch (info->arity) {
    case 1:
        return info->eval.one(x[0]);
    case 2:
        return info->eval.two(x[0], x[1]);
    default:
        return info->eval.three(x[0], x[1], x[2]);
    }
}
