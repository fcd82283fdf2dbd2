import unittest

import numpy as np
from support import DEVICES, assert_close

import fusegrad as fg

T = np.arange(8.0)


def decay(a, k, t):
    return a * fg.exp(-k * t)


class Fits(unittest.TestCase):
    def test_a_line_has_the_textbooks_errors(self):
        x, y = np.arange(4.0), [1, 3, 5, 8]
        fit = fg.fit(lambda a, b, x: a + b * x, [0, 0], x, y, covariance=True)
        self.assertIs(fit.stop, fg.Stop.CONVERGED)
        assert_close(fit.values, [0.8, 2.3])
        assert_close(fit.covariance, [[0.105, -0.045], [-0.045, 0.03]])
        fit = fg.fit(lambda a, b, x: a + b * x, [1, 0], x, y, sigma=2, fixed=[0])
        assert_close([*fit.values, *fit.errors], [1, 31 / 14, 0, 2 / np.sqrt(14)])

    def test_each_pixel_of_a_stack_is_a_fit(self):
        rates, t = np.array([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]), T[:, None, None]
        stack = np.round(60_000 * np.exp(-rates * t)).astype("u2")
        for device in DEVICES:
            on_device = fg.to_device(stack, device)
            fit = fg.fit(decay, [1e4, 1], t, on_device, axis=0, lower=0, mask=rates < 0.55)
            np.testing.assert_array_equal(fit.converged, rates < 0.55)
            self.assertEqual(np.asarray(fit.stop)[1, 2], fg.Stop.SKIPPED)
            assert_close(np.asarray(fit.values)[fit.converged, 1], rates.flat[:5], 1e-4)

    def test_losses_lengths_and_several_values(self):
        counts = np.array([[1, 3, 99], [1, 2, 6]])
        for loss in ("poisson", lambda rate, count: rate - count * fg.log(rate)):
            fit = fg.fit(lambda rate: rate, [1], counts, loss=loss, lengths=np.array([2, 3]))
            assert_close(fit.values, [[2], [3]], 1e-6)
        circle = np.stack([3 * np.cos(T), 3 * np.sin(T)], -1)
        fit = fg.fit(lambda r, t: (r * fg.cos(t), r * fg.sin(t)), [1], T, circle)
        assert_close(fit.values, [3])

    def test_an_exception_in_progress_cancels(self):
        def interrupt(done, total):
            raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt):
            fg.fit(decay, [1, 1], T, 1 / (1 + T), progress=interrupt)

    def test_bad_input_is_named(self):
        for options, message in [
            ({"lower": [2, 0]}, "outside its bounds"),
            ({"lower": [0, 0, 0]}, "lower has shape"),
            ({"axis": 1}, "axis is 1"),
            ({"loss": "l1"}, "'l1'"),
            ({"sigma": T}, "point 0: the weight"),
            ({"sigma": -1}, "point 0: the weight"),
            ({"fixed": [True, False]}, "positions"),
            ({"fixed": [2]}, "positions"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(ValueError, message):
                fg.fit(decay, [1, 1], T, T, **options)
