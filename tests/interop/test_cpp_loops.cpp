/* Loops that take lambdas, traced and on plain numbers. */
#include <fusegrad/fusegrad.hpp>

#include <check.h>

#include <cmath>
#include <cstring>

extern "C" {
#include "tests/harness.h"
}

namespace
{

using fg::expr;
using numbers = std::vector<double>;

template <class T, class X> T garch(T beta, const X &returns)
{
    const auto step = [&](auto t, std::array<T, 2> s) {
        const T square = fg::square(fg::element(returns, t));
        return std::array<T, 2>{0.1 + 0.2 * square + beta * s[0],
                                s[1] + fg::log(s[0]) + square / s[0]};
    };
    return fg::loop(fg::length(returns), step, std::array<T, 2>{1, 0})[1];
}

template <class T> T fall(T drag)
{
    using state = std::vector<T>;
    const auto step = [&](state s) {
        return state{s[0] - 0.05 * s[1], s[1] + 0.05 * (9.8 - drag * s[1] * s[1])};
    };
    return fg::while_loop([](const state &s) { return s[0] > 0; }, step, state{3, 0})[1];
}

/* Each reduction has a factor of its own, so that no two can trade places. */
template <class T, class X> T reductions(T scale, const X &x)
{
    const auto n = fg::length(x);
    const auto term = [&](auto j) { return scale * fg::element(x, j); };
    return fg::sum_over(n, term) + 2 * fg::min_over(n, term) + 3 * fg::max_over(n, term) +
           5 * fg::logsumexp_over(n, term) + 7 * fg::argmin_over(n, term) +
           11 * fg::argmax_over(n, term) + fg::sum_over(2, term);
}

template <class T, class X> T all_loops(T p, const X &x)
{
    return garch(p, x) + fall(p) + reductions(p, x);
}

double value_of(const fg::function &f, const fg::function::list &inputs, const fg::device &device)
{
    const fg::tensor result(device, FG_F64);
    f.map(inputs, {result});
    return result.item();
}

template <class F> bool is_refused(const char *text, F action)
{
    try {
        action();
    } catch (const fg::error &e) {
        return std::strstr(e.what(), text) != nullptr;
    }
    return false;
}

} // namespace

START_TEST(one_template_iterates_and_is_traced)
{
    const fg::device device(_i == ON_INTERP ? "interp" : _i == ON_CPU ? "cpu" : "cuda");
    const numbers x = {0.5, 2, -1, 2, -1};
    const fg::tensor loss(device, FG_F64), slope(device, FG_F64);
    fg::trace<2>(all_loops<expr, expr>)
        .value_and_grad(FG_SUM, {fg::tensor(0.3), fg::tensor(device, x)}, loss, {slope});
    ASSERT_CLOSE(loss.item(), all_loops(0.3, x), 1e-13);
    ASSERT_CLOSE(slope.item(), (all_loops(0.3 + 1e-5, x) - all_loops(0.3 - 1e-5, x)) / 2e-5, 1e-8);
}
END_TEST

START_TEST(expressions_iterate_with_no_trace_and_numbers_inside_one)
{
    ASSERT_CLOSE(fg_value(fall(expr(0.3)).raw), fall(0.3), 1e-14);
    const fg::function f = fg::trace<1>([](expr x) { return x * reductions(1.0, numbers{0, 0}); });
    ASSERT_CLOSE(value_of(f, {fg::tensor(2)}, fg::device("interp")), 10 * std::log(2), 1e-15);
    ck_assert(fg::argmax_over(-3, [](double j) { return j; }) == -1);
    ck_assert(fg::argmin_over(4, [](double j) { return std::sqrt(1 - j); }) == 2);
}
END_TEST

START_TEST(a_derivative_is_taken_in_a_variable)
{
    const fg::function cube_root = fg::trace<1>([](expr c) {
        const auto newton = [&](expr, expr guess) {
            const expr x = fg::variable(guess), residual = x * x * x - c;
            return x - residual / fg::grad(residual, x);
        };
        return fg::loop(30, newton, expr(1));
    });
    ASSERT_CLOSE(value_of(cube_root, {fg::tensor(8)}, fg::device("interp")), 2, 1e-15);
}
END_TEST

START_TEST(subscripts_come_before_lengths_and_elements)
{
    const fg::device device("interp");
    const fg::tensor table(device, numbers{1, 2, 3, 4, 5, 6}, {2, 3});
    const fg::function row = fg::trace<1>([](expr p) {
        return fg::sum_over(fg::length(p[1], 0), [&](expr k) { return fg::element(p[1], k); });
    });
    const fg::function column = fg::trace<1>(
        [](expr p) { return fg::sum_over(fg::length(p, 0), [&](expr j) { return p[j][2]; }); });
    const fg::function places =
        fg::trace<1>([](expr x) { return 10 * fg::row_argmax(x) + fg::row_argmin(x); });
    ck_assert(value_of(row, {table}, device) == 15 && value_of(column, {table}, device) == 9);
    ck_assert(value_of(places, {fg::tensor(device, numbers{2, 1, 3})}, device) == 21);
}
END_TEST

START_TEST(a_loop_that_fails_names_the_cause_and_spoils_no_trace)
{
    const auto grow = [](auto, auto state) {
        state.push_back(1);
        return state;
    };
    ck_assert(
        is_refused("has 1 values, but its body gives 2", [&] { fg::loop(2, grow, numbers{1}); }));
    const fg::function f = fg::trace<1>([&](expr x) {
        ck_assert(is_refused("its body gives 2", [&] { fg::loop(x, grow, std::vector<expr>{x}); }));
        return fg::while_loop([](expr y) { return y > 1; }, [](expr y) { return y / 2; }, x);
    });
    const fg::device device("interp");
    device.set_max_steps(2);
    ck_assert(value_of(f, {fg::tensor(3)}, device) == 0.75);
    ck_assert(is_refused("within 2 steps", [&] { value_of(f, {fg::tensor(5)}, device); }));
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, one_template_iterates_and_is_traced);
    tcase_add_test(tests, expressions_iterate_with_no_trace_and_numbers_inside_one);
    tcase_add_test(tests, a_derivative_is_taken_in_a_variable);
    tcase_add_test(tests, subscripts_come_before_lengths_and_elements);
    tcase_add_test(tests, a_loop_that_fails_names_the_cause_and_spoils_no_trace);
}
