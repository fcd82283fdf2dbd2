#include <fusegrad/fusegrad.hpp>

#include <check.h>

#include <algorithm>
#include <cmath>
#include <cstring>

extern "C" {
#include "tests/harness.h"
}

namespace
{

/* The standard names find std's functions for a double, and ours for an expression. */
template <class T> T huber_decay(T a, T k, T t, T y)
{
    using std::abs, std::exp;
    T r = a * exp(-k * t);
    r -= y;
    return fg::where(abs(r) < 1 && t >= 0, r * r / 2, abs(r) - 0.5);
}

static_assert(!std::is_constructible_v<bool, fg::expr>, "an if on an expression must not compile");
static_assert(std::is_same_v<decltype(fg::sigmoid(1.0F)), float>);

template <class Exception, class F> bool throws(const char *text, F action)
{
    try {
        action();
    } catch (const Exception &e) {
        return std::strstr(e.what(), text) != nullptr;
    }
    return false;
}

} // namespace

START_TEST(one_template_serves_numbers_and_tracing)
{
    const fg::device device(_i == ON_INTERP ? "interp" : _i == ON_CPU ? "cpu" : "cuda");
    const std::vector<double> t = {0, 1, 2}, y = {5, 1, 0.5};
    const auto total = [&](double k) {
        return huber_decay(2.0, k, t[0], y[0]) + huber_decay(2.0, k, t[1], y[1]) +
               huber_decay(2.0, k, t[2], y[2]);
    };
    const fg::function f = fg::trace<4>(huber_decay<fg::expr>);
    const fg::tensor loss(device, FG_F64), dk(device, FG_F64);
    f.value_and_grad(FG_SUM,
                     {fg::tensor(2), fg::tensor(0.5), fg::tensor(device, t), fg::tensor(device, y)},
                     loss, {nullptr, dk});
    ASSERT_CLOSE(loss.item(), total(0.5), 1e-14);
    ASSERT_CLOSE(dk.item(), (total(0.5 + 1e-6) - total(0.5 - 1e-6)) / 2e-6, 1e-8);
}
END_TEST

START_TEST(subscripts_read_components_and_tables)
{
    const fg::device device("interp");
    const fg::tensor table(device, std::vector<float>{1, 2, 3, 4}, {2, 2}),
        out(device, FG_F32, {1, 2});
    fg::trace<2>([](auto rows, auto i) {
        return fg::pack(rows[i][1], pow(rows[i][0], 2));
    }).map({table, fg::tensor(device, std::vector<int32_t>{1})}, {out});
    ck_assert((out.read<float>() == std::vector<float>{4, 9}));
    ck_assert(throws<fg::error>("is f32, and not f64", [&] { out.read<double>(); }));
}
END_TEST

START_TEST(extremes_follow_the_standard)
{
    using std::fmax, std::max;
    ASSERT_CLOSE(fg_value(fmax(fg::expr(NAN), 2.0).raw), 2, 0);
    ASSERT_CLOSE(fg_value(max(fg::expr(3), fg::expr(2)).raw), 3, 0);
}
END_TEST

START_TEST(failures_are_exceptions)
{
    ck_assert(throws<fg::error>("unknown device", [] { const fg::device device("tpu"); }));
    ck_assert(throws<fg::error>("fg_at", [] { fg::trace<1>([](auto x) { return (x + 1)[0]; }); }));
    ck_assert(throws<std::out_of_range>("mine", [] {
        fg::trace<1>([](fg::expr) -> fg::expr { throw std::out_of_range("mine"); });
    }));
}
END_TEST

void add_tests(TCase *tests)
{
    add_device_test(tests, one_template_serves_numbers_and_tracing);
    tcase_add_test(tests, subscripts_read_components_and_tables);
    tcase_add_test(tests, extremes_follow_the_standard);
    tcase_add_test(tests, failures_are_exceptions);
}
