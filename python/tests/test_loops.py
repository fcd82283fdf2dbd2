"""Loops, traced and on plain numbers."""

import collections
import unittest

import numpy as np
from support import DEVICES, assert_close, needs

import fusegrad as fg

RANDOM = np.random.default_rng(0)
SERIES, POINTS, FACTORS = (RANDOM.normal(size=shape) for shape in [(5, 7), (6, 7), (2, 7, 7)])
REDUCTIONS = [
    *(fg.sum_over, fg.min_over, fg.max_over),
    *(fg.logsumexp_over, fg.argmin_over, fg.argmax_over),
]
Motion = collections.namedtuple("Motion", "height speed")


def garch(beta, returns):
    def step(t, state):
        (variance,), loss = state
        square = fg.element(returns, t) ** 2
        return [0.1 + 0.2 * square + beta * variance], loss + np.log(variance) + square / variance

    return fg.loop(fg.length(returns), step, ([1 + returns[0] ** 2], 0))[1]


def fall(drag, x):
    def step(s):
        return s.height - 0.05 * s.speed, s.speed + 0.05 * (9.8 - drag * s.speed**2)

    return fg.while_loop(lambda s: s.height > 0, step, Motion(1 + x[1] ** 2, 0)).speed


def chamfer(y, x):
    return fg.min_over(fg.length(y, 0), lambda j: sum((x[d] - y[j][d]) ** 2 for d in range(7)))


def nearest(y, x):
    j = fg.argmin_over(fg.length(y, 0), lambda j: abs(fg.element(y[j], 2) - x[0]))
    return y[j][1] * x[1]


def first_row(y, x):
    return fg.sum_over(fg.length(y[1], 0), lambda k: fg.element(y[1], k) * fg.element(x, k))


def mixture(factors, x):
    def row(k, a):
        return fg.sum_over(a + 1, lambda b: factors[k, a, b] * fg.element(x, b))

    def component(k):
        return -fg.sum_over(fg.length(factors, 1), lambda a: row(k, a) ** 2) / 2

    return fg.logsumexp_over(fg.length(factors, 0), component)


def slopes_of(function, x, h=1e-6):
    steps = h * np.eye(np.size(x)).reshape(-1, *np.shape(x))
    return np.reshape([function(x + s) - function(x - s) for s in steps], np.shape(x)) / (2 * h)


class Values(unittest.TestCase):
    def check(self, loss, shared):
        def plainly(shared, series):
            return sum(loss(shared, x) for x in series)

        for device in DEVICES:
            value, slopes = fg.value_and_grad(loss, (0, 1))(shared, fg.to_device(SERIES, device))
            assert_close(value, plainly(shared, SERIES))
            assert_close(slopes[0], slopes_of(lambda p: plainly(p, SERIES), shared), 1e-7)
            assert_close(slopes[1], slopes_of(lambda x: plainly(shared, x), SERIES), 1e-7)

    def test_a_nested_state_over_a_series(self):
        self.check(garch, 0.7)

    def test_a_named_state_until_a_condition(self):
        self.check(fall, 0.1)

    def test_tables_mix_with_components_and_elements(self):
        for loss in (chamfer, nearest, first_row):
            self.check(loss, POINTS)
        self.check(mixture, FACTORS)

    def test_reductions_with_ties_nan_and_no_terms(self):
        def reductions(x, n):
            return [reduce(n, lambda j: fg.element(x, j)) for reduce in REDUCTIONS]

        x, counts = np.array([[2.0, 1, 2, 1], [0, np.nan, 5, np.nan], [1, 2, 3, 4]]), [4, 4, -1]
        want = [
            [6, 1, 2, np.log(2 * np.e + 2 * np.e**2), 1, 0],
            [*[np.nan] * 4, 1, 1],
            [0, np.inf, -np.inf, -np.inf, -1, -1],
        ]
        np.testing.assert_allclose([*map(reductions, x, counts)], want, 1e-14)
        np.testing.assert_allclose(np.transpose(reductions(x[:2], 4)), want[:2], 1e-14)
        for device in DEVICES:
            got = fg.map(reductions)(fg.to_device(x, device), counts)
            np.testing.assert_allclose(np.transpose([*map(np.asarray, got)]), want, 1e-14)

    def test_several_results_may_come_from_a_while_loop(self):
        halve = fg.map(
            lambda x: fg.while_loop(lambda s: s[0] > 1, lambda s: (s[0] / 2, s[1] + 1), (x, 0))
        )
        assert_close(halve([0.5, 12.0]), [[0.5, 0.75], [0, 4]])

    def test_a_derivative_in_a_variable(self):
        def cube_root(c):
            def step(i, x):
                x = fg.variable(x)
                return x - (x**3 - c) / fg.derivative(x**3, x)

            return fg.loop(30, step, 1)

        for device in DEVICES:
            value, slope = fg.value_and_grad(cube_root)(fg.to_device(np.array([8.0]), device))
            assert_close(value, 2)
            assert_close(slope, [1 / 12])
        self.assertRaisesRegex(TypeError, "plain numbers", cube_root, 8.0)

    def test_the_columns_of_extremes(self):
        places = fg.map(lambda x: (fg.row_argmin(x), fg.row_argmax(x)))
        for device in DEVICES:
            least, largest = places(fg.to_device(SERIES, device))
            assert_close(least, SERIES.argmin(1))
            assert_close(largest, SERIES.argmax(1))

    def test_a_value_that_a_body_reads_is_guarded(self):
        settings, traces = {"rate": 2.0, "steps": 3}, []

        def step(i, x):
            traces.append(i)
            return x * settings["rate"]

        power = fg.map(lambda x: fg.loop(settings["steps"], step, x))
        self.assertEqual([power(1.0), power(2.0), len(traces)], [8, 16, 1])
        settings["rate"] = 3.0
        self.assertEqual(power(1.0), 27)
        settings["steps"] = 2
        self.assertEqual(power(1.0), 9)

    @needs("torch")
    def test_an_operation_reads_elements(self):
        import torch

        import fusegrad.torch

        inputs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (0.7, SERIES)]
        each = fusegrad.torch.operation(garch)
        total = fusegrad.torch.operation(garch, reduce="sum")
        assert_close(each(*inputs).detach(), [garch(0.7, x) for x in SERIES])
        torch.autograd.gradcheck(each, inputs)
        torch.autograd.gradcheck(total, inputs)
        torch.autograd.gradgradcheck(total, inputs)
        compiled = torch.compile(lambda *x: 2 * each(*x), backend="aot_eager", fullgraph=True)
        assert_close(compiled(*inputs).detach(), 2 * each(*inputs).detach())


class Mistakes(unittest.TestCase):
    def test_a_bad_state_is_refused_traced_or_not(self):
        for function, message in [
            (
                lambda x: fg.loop(2, lambda i, s: (*s, x), (x,)),
                r"as \(value,\), .* \(value, value\)",
            ),
            (lambda x: fg.loop(2, lambda i, s: (s[1], s[0]), (x, [x])), "keep its structure"),
            (lambda x: fg.loop(2, lambda i, s: s.append(x) or s, [x]), "number of values"),
            (lambda x: fg.while_loop(lambda s: s > 0, lambda s: [s], x), "fg.while_loop"),
            (lambda x: fg.while_loop(lambda s: None, lambda s: s, x), "condition .* not None"),
            (lambda x: fg.loop(2, lambda i, s: None, x), "returns nothing"),
            (lambda x: fg.loop(2, lambda i, s: s, {"x": x}), "not this dict"),
            (lambda x: fg.sum_over(2, lambda j: (x, x)), "fg.sum_over.* one value"),
            (lambda x: fg.loop(np.nan, lambda i, s: s, x), "count is NaN"),
        ]:
            for call in (function, fg.map(function)):
                self.assertRaisesRegex((TypeError, ValueError), message, call, 1.0)

    def test_the_message_names_what_to_use(self):
        def escapes(x):
            inside = []
            fg.sum_over(3, lambda j: inside.append(j * x) or 0)
            return inside[0] + 1

        def halves(x):
            while x > 1:
                x /= 2

        for function, message in [
            (escapes, "used after the loop"),
            (halves, r"fg\.while_loop"),
            (lambda x: sum(range(fg.length(x))), r"fg\.loop\(n"),
            (lambda x: sum(x), r"fg\.loop\(fg\.length"),
            (len, r"fg\.length"),
            (lambda x: fg.sum_over(2, lambda j: [1, 2][j]), "list as an argument"),
            (lambda x: fg.sum_over(2, lambda j: SERIES[j]), "array as an argument"),
            (lambda x: fg.sum_over(2, lambda j: fg.element(SERIES, j)), "array as an argument"),
            (lambda x: fg.element(2 * x, 0), "computed value"),
            (lambda x: fg.element(x, x[0] > 0), "mask"),
            (lambda x: fg.element(x, 0) + x, r"whole and through fg\.element"),
            (lambda x: fg.length(x, -2), r"fg\.length\(\) needs an axis"),
            (lambda x: fg.loop(2, lambda i, s: s, fg.pack([x])), "use a tuple"),
            (lambda x: fg.loop(2, lambda i, s: s / 2, fg.length(x)), "starts as an integer"),
            (lambda x: fg.loop(2, lambda i, s: fg.derivative(s * x, x), x), r"fg\.variable\(\)"),
        ]:
            self.assertRaisesRegex((TypeError, ValueError), message, fg.map(function), SERIES)

    def test_a_function_may_catch_what_a_body_raises(self):
        def fails(*unused):
            return fg.sum_over(2, lambda j: 1 / 0)

        def recovers(x):
            self.assertRaises(ZeroDivisionError, fg.loop, x, fails, x)
            self.assertRaises(ZeroDivisionError, fg.while_loop, fails, abs, x)
            self.assertRaises(ZeroDivisionError, fg.while_loop, abs, fails, x)
            self.assertRaises(ZeroDivisionError, fg.max_over, x, fails)
            return x, fg.sum_over(x, lambda j: j)

        self.assertRaises(ZeroDivisionError, fg.map(fails), 1.0)
        self.assertEqual(fg.map(recovers)(4), (4, 6))
        self.assertEqual(recovers(4), (4, 6))

    def test_an_unused_subscript_does_not_escape(self):
        firsts = fg.map(lambda y: fg.sum_over(fg.length(y, 0), lambda j: [y[j][0], y[j][1]][0]))
        assert_close(firsts(POINTS), POINTS[:, 0].sum())

    def test_an_element_out_of_range_is_bad_unless_its_branch_is_not_taken(self):
        def total(x, end):
            return fg.sum_over(9, lambda k: fg.where(k < end, fg.element(x, k), 0))

        assert_close(total(SERIES[0], 7), SERIES[0].sum())
        self.assertTrue(np.isnan(total(SERIES[0], 8)))
        for device in DEVICES:
            x = fg.to_device(SERIES, device)
            assert_close(fg.map(total)(x, 7), SERIES.sum(1))
            with self.assertRaisesRegex(IndexError, "has 7 entries"):
                np.asarray(fg.map(total)(x, 8))

    def test_a_while_loop_has_a_limit(self):
        def halve(x):
            return fg.while_loop(lambda x: x > 1, lambda x: x / 2, x)

        self.addCleanup(fg.set_max_steps, fg.set_max_steps(10))
        self.assertRaisesRegex(ValueError, "from 0", fg.set_max_steps, -1)
        self.assertEqual(halve(1024), 1)
        self.assertRaisesRegex(ValueError, "within 10 steps", halve, 1025)
        for device in DEVICES:
            assert_close(fg.map(halve)(fg.to_device(np.array([1024.0]), device)), [1])
            with self.assertRaisesRegex(ValueError, r"item 1 .* 10 steps.*fg\.set_max_steps"):
                np.asarray(fg.map(halve)(fg.to_device(np.array([3.0, 1025]), device)))
