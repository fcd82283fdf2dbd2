/* Walks the op table: C++ must spell each public op, and build just what C does. */
#include <fusegrad/fusegrad.hpp>

#include <check.h>

extern "C" {
#include "jit/ir/ops.h"
#include "tests/harness.h"
}

namespace
{

/* An op with a spelling here is an operator. The comma moves that into the place of the call. */
/* clang-format off */
#define SPELLING_ADD , x[0] + x[1]
#define SPELLING_SUB , x[0] - x[1]
#define SPELLING_MUL , x[0] * x[1]
#define SPELLING_DIV , x[0] / x[1]
#define SPELLING_NEG , -x[0]
#define SPELLING_LT , x[0] < x[1]
#define SPELLING_LE , x[0] <= x[1]
#define SPELLING_GT , x[0] > x[1]
#define SPELLING_GE , x[0] >= x[1]
#define SPELLING_EQ , x[0] == x[1]
#define SPELLING_NE , x[0] != x[1]
#define SPELLING_AND , x[0] && x[1]
#define SPELLING_OR , x[0] || x[1]
#define SPELLING_NOT , !x[0]
#define OPERANDS_1 x[0]
#define OPERANDS_2 x[0], x[1]
#define OPERANDS_3 x[0], x[1], x[2]
#define SECOND(first, second, ...) second
#define PICK(...) SECOND(__VA_ARGS__, 0)
#define X(id, name, arity, ...) \
    [](const fg::expr *x) -> fg::expr { return PICK(SPELLING_##id, fg::name(OPERANDS_##arity)); },
constexpr fg::expr (*IN_CPP[])(const fg::expr *) = {FG_PUBLIC_OPS(X)};
/* clang-format on */

template <class F> std::array<uint64_t, 2> key_of(F callback)
{
    std::array<uint64_t, 2> key{};
    fg::check(fg_function_key(fg::trace<FG_MAX_ARITY>(callback).get(), key.data()));
    return key;
}

} // namespace

START_TEST(each_op_builds_what_it_does_in_c)
{
    for (int op = 0; op < FG_PUBLIC_OP_COUNT; op++) {
        const auto in_cpp = [op](fg::expr a, fg::expr b, fg::expr c) {
            const fg::expr x[] = {a, b, c};
            return IN_CPP[op](x);
        };
        const auto in_c = [op](fg::expr a, fg::expr b, fg::expr c) {
            const fg_expr x[] = {a.raw, b.raw, c.raw};
            return fg::expr(fg_apply(static_cast<fg_op>(op), x));
        };
        ck_assert_msg(key_of(in_cpp) == key_of(in_c), "%s differs in C++", fg_ops[op].name);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_op_builds_what_it_does_in_c);
}
