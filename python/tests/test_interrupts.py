"""Ctrl-C during calls that would take hours."""

import os
import signal
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import fusegrad as fg

ENDLESS = 10**12


def count_up(x, steps):
    return fg.loop(steps, lambda i, s: s + 1, x)


COUNT_UP = fg.map(count_up)


def press_ctrl_c_soon():
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()


class CtrlC(unittest.TestCase):
    def setUp(self):
        former = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGINT, former)

    def test_it_ends_the_call_and_the_next_one_works(self):
        x = np.arange(4.0)
        for call in [
            lambda steps: COUNT_UP(x, steps),
            lambda steps: fg.value_and_grad(count_up)(x, steps)[1],
            lambda steps: fg.fit(count_up, [0], np.full(4, steps), x).values,
            lambda steps: fg.fit(count_up, [0], np.full(4, steps), np.eye(4)).values,
            lambda steps: fg.jacobian(lambda x, n: count_up(x, n) ** 2)(x, steps),
        ]:
            before = call(100)
            with self.assertRaises(KeyboardInterrupt):
                press_ctrl_c_soon()
                call(ENDLESS)
            np.testing.assert_array_equal(call(100), before)

    def test_after_a_handler_that_raises_nothing_the_call_starts_again(self):
        steps = np.array([1])
        COUNT_UP(0.0, steps)
        steps[0] = ENDLESS
        signal.signal(signal.SIGINT, lambda *unused: steps.fill(1000))
        press_ctrl_c_soon()
        self.assertEqual(COUNT_UP(0.0, steps), 1000)

    def test_the_calls_of_other_threads_still_give_their_results(self):
        has_ended = threading.Event()

        def work():
            results = {float(COUNT_UP(0.0, 10**6))}
            while not has_ended.is_set():
                results.add(float(COUNT_UP(0.0, 10**6)))
            return results

        COUNT_UP(0.0, 1)
        with ThreadPoolExecutor() as pool:
            others = [pool.submit(work) for _ in range(2)]
            try:
                with self.assertRaises(KeyboardInterrupt):
                    press_ctrl_c_soon()
                    COUNT_UP(0.0, ENDLESS)
            finally:
                has_ended.set()
        self.assertEqual([other.result() for other in others], [{10**6}] * 2)
