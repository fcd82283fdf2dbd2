import math
import os
import signal
import sys
import threading
import time
import traceback
import unittest

import numpy as np
from support import assert_close

import fusegrad as fg

RANDOM = np.random.default_rng(1)
X, Y = RANDOM.random(50), RANDOM.random(50)


def decay(a, b, x, y):
    return (a * fg.exp(-b * x) - y) ** 2


class Jacobians(unittest.TestCase):
    def test_the_columns_follow_argnums_and_a_table_has_those_of_one_row(self):
        table, index = RANDOM.random((5, 2)), np.arange(50) % 5
        f = fg.jacobian(lambda p, i, w: (w * p[i][0] * p[i][1], fg.sin(p[i][0])), (-1, 0))
        x, y = table[index].T
        want = np.array([[x * y, X * y, X * x], [0 * x, np.cos(x), 0 * x]])
        assert_close(f(table, index, X), want.transpose(2, 0, 1))

    def test_it_goes_through_a_loop_in_a_shared_number(self):
        f = fg.jacobian(lambda r, n: fg.loop(n, lambda t, s: s * r, 1.0))
        assert_close(f(3.0, np.arange(4)), np.reshape([0, 1, 6, 27], (4, 1, 1)))

    def test_bad_arguments_are_refused(self):
        with self.assertRaisesRegex(ValueError, "names an argument twice"):
            fg.jacobian(decay, (0, -4))(2.0, 0.5, X, Y)
        with self.assertRaisesRegex(ValueError, "at several indices"):
            fg.jacobian(lambda p, i: p[i] * p[i + 1])(X, np.arange(3))
        with self.assertRaisesRegex(IndexError, "50"):
            fg.jacobian(lambda p, i: 2 * p[i])(X, np.array([0, 50]))


class Derivatives(unittest.TestCase):
    def test_a_mean_loss_takes_one_launch(self):
        f = fg.value_and_grad(decay, argnums=(0, 1), reduce="mean")
        before = fg.launches()
        loss, (da, db) = f(2.0, 0.5, X, Y)
        self.assertEqual(fg.launches() - before, 1)
        e = np.exp(-0.5 * X)
        r = 2 * e - Y
        assert_close([loss, da, db], np.mean([r * r, 2 * r * e, -4 * r * e * X], axis=1))

    def test_gradients_have_their_arguments_shapes(self):
        f = fg.value_and_grad(lambda a, b: a * b, (1, 0), "none")
        value, (db, da) = f(np.ones((3, 1)), np.arange(4.0))
        assert_close(value, np.tile(np.arange(4.0), (3, 1)))
        assert_close(da, np.full((3, 1), 6))
        assert_close(db, np.full(4, 3))

    def test_components_and_tables(self):
        table, which = RANDOM.random((3, 2)), np.array([2, 0, 2])
        slopes = fg.grad(lambda t, i: t[i][0] * t[i, 1])(table, which)
        assert_close(slopes, table[:, ::-1] * [[1], [0], [2]])
        swapped, lengths = fg.map(lambda p: (fg.pack([p[1], p[0]]), fg.hypot(*fg.unpack(p, 2))))(
            table
        )
        assert_close(swapped, table[:, ::-1])
        assert_close(lengths, np.hypot(*table.T))

    def test_rows_and_weights(self):
        def entropy(x, label):
            return fg.weighted(fg.row_logsumexp(x) - fg.row_pick(x, label), label != -100)

        x = RANDOM.random((3, 5))
        loss, dx = fg.value_and_grad(entropy, reduce="mean")(x, np.array([1, -100, 4]))
        p = np.exp(x) / np.exp(x).sum(1, keepdims=True)
        assert_close(loss, -np.log(p[0, 1] * p[2, 4]) / 2)
        assert_close(dx, (p - np.eye(5)[[1, 0, 4]]) * [[0.5], [0], [0.5]])

    def test_hessians(self):
        want = 2 * np.array([[50, X.sum()], [X.sum(), X @ X]])
        assert_close(fg.hessian(lambda p, x: (p[0] + p[1] * x) ** 2)(np.ones(2), X), want)
        line = fg.hessian(lambda a, b, x: (a + b * x) ** 2, (0, 1))
        assert_close(line(1.0, 1.0, X), want)
        assert_close(line(np.ones(1), np.ones(1), X), want)
        for x in (X, X[:1]):
            assert_close(fg.hessian(lambda x: x**3)(x), 6 * x[:, None, None])
        assert_close(fg.hvp(lambda x: x**3)(X, vector=Y), 6 * X * Y)

    def test_derivatives_within_a_function(self):
        assert_close(fg.grad(lambda x: fg.derivative(fg.sin(x), x))(X), -np.sin(X))
        assert_close(fg.grad(lambda x: fg.custom(fg.floor(x), [x], [2.0]))(X), np.full(50, 2))

    def test_operators_and_numpys_functions(self):
        def f(x, y):
            chosen = ((x > 0.5) & ~(y >= 0.5)) | (x == y)
            steps = np.where(x < y, np.clip(x, 0.2, 0.4), np.floor(9 * y))
            return np.maximum(np.exp(-x), 1 / (1 + y)) + chosen * 2**y - np.float32(2) * steps

        assert_close(fg.map(f)(X, Y), f(X, Y))
        self.assertEqual(fg.where(1, fg.exp(1), 0), math.e)

    def test_other_threads_run_during_a_call(self):
        ticks, x = [], np.ones((20_000, 1))

        def tick():
            time.sleep(0.001)
            ticks.append(fg.launches())

        f = fg.grad(lambda x, y: fg.sin(x * y))
        f(x[:2], x[:3].T)
        # This thread gives up the lock nowhere but in a call, within so long an interval.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        thread = threading.Thread(target=tick)
        thread.start()
        for _ in range(1000):
            if not ticks:
                f(x, x[:1000].T)
        self.assertTrue(ticks)
        thread.join()

    def test_a_child_that_is_forked_during_a_call_works(self):
        f, x, done = fg.grad(lambda x, y: fg.sin(x * y)), np.ones((2000, 1)), threading.Event()
        want = f(x, x.T)

        def keep_busy():
            while not done.is_set():
                f(x, x.T)

        thread = threading.Thread(target=keep_busy)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(done.set)
        for _ in range(4):
            if not (child := os.fork()):
                signal.alarm(60)
                os._exit(not np.array_equal(f(x, x.T), want))
            self.assertEqual(os.waitpid(child, 0)[1], 0)


class Mistakes(unittest.TestCase):
    def test_what_cannot_be_traced_is_explained(self):
        for function, advice in [
            (lambda x: x if x > 0 else -x, "fg.where"),
            (lambda x: max(x, 0), "fg.max"),
            (lambda x: math.exp(x), "fg.exp"),
            (lambda x: sum(x), "fg.unpack"),
            (lambda x: np.sum(x), "fg.row_sum"),
            (lambda x: x * Y, "as an argument"),
            (lambda x: Y * x, "as an argument"),
            (lambda x: x - np.mean(x), "fg.row_mean"),
            (lambda x: np.array([x, x]).sum(), "no array"),
            (lambda x: x % 10, "fg.int_mod"),
            (lambda x: x & 4, "bits"),
            (lambda x: np.cbrt(x), "no cbrt"),
            (lambda x: None, "returns nothing"),
            (lambda x: (x, x), "one value"),
        ]:
            with self.subTest(advice), self.assertRaisesRegex(TypeError, advice):
                fg.grad(function)(X)

    def test_an_exception_keeps_its_traceback(self):
        def faulty(x):
            raise KeyError("mine")

        try:
            fg.grad(faulty)(X)
        except KeyError as error:
            frames = traceback.extract_tb(error.__traceback__)
        self.assertEqual(frames[-1].name, "faulty")

    def test_the_librarys_errors_keep_their_messages(self):
        with self.assertRaisesRegex(ValueError, r"inputs\[3\] has shape \[7\]"):
            fg.grad(decay)(1.0, 1.0, X, Y[:7])
        with self.assertRaisesRegex(IndexError, "50"):
            fg.grad(lambda table, i: table[i])(X, np.array([50]))
        kept = []
        fg.grad(lambda x: kept.append(x) or x)(X)
        with self.assertRaisesRegex(ValueError, "trace"):
            fg.grad(lambda x: x * kept[0])(X)

    def test_bad_settings_are_named(self):
        with self.assertRaisesRegex(ValueError, "'avg'"):
            fg.grad(decay, reduce="avg")
        for argnums in (4, (0, -4)):
            with self.assertRaisesRegex(ValueError, "argnums"):
                fg.grad(decay, argnums)(1.0, 1.0, X, Y)
        with self.assertRaisesRegex(TypeError, "argument 0 is int64"):
            fg.grad(fg.exp)(np.arange(3))
