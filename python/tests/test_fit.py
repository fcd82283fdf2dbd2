import unittest

import numpy as np
from support import DEVICES, assert_close

import fusegrad as fg

T = np.arange(8.0)


def decay(a, k, t):
    return a * fg.exp(-k * t)


def peak(a, m, s, t):
    return a * fg.exp(-(((t - m) / s) ** 2) / 2)


class Fits(unittest.TestCase):
    def test_a_model_may_loop_over_each_points_own_series(self):
        def horner(a, r, series):
            return a * fg.loop(fg.length(series), lambda k, s: s * r + fg.element(series, k), 0.0)

        series = np.random.default_rng(0).random((12, 4))
        y = np.array([[2], [3]]) * np.polyval(series.T, 0.5)
        assert_close(fg.fit(horner, [1, 0.7], series, y[0]).values, [2, 0.5], 1e-6)
        assert_close(fg.fit(horner, [1, 0.7], series, y).values, [[2, 0.5], [3, 0.5]], 1e-6)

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

    def test_narrow_data_is_fitted_in_float64_unless_asked(self):
        epoch, counts = 1_700_000_000, np.array([0, 0, 1, 3, 12, 31, 48, 43, 22, 6, 1, 0], "f4")
        t, start = epoch + 50 * np.arange(12), [40, epoch + 300, 70]
        for device in DEVICES:
            for y in (counts, np.stack([counts, counts])):
                fit = fg.fit(peak, start, t, fg.to_device(y, device))
                assert_close(np.ravel(fit.rss)[0], 1.168514, 1e-6)
                self.assertEqual(np.asarray(fit.values).dtype, np.float64)
        fit = fg.fit(decay, [1, 1], T, np.exp(-T / 2), dtype="float32")
        self.assertEqual(fit.values.dtype, np.float32)
        assert_close(fit.values, [1, 0.5], 1e-5)

    def test_a_tiny_float32_sigma_keeps_its_range(self):
        sigma = np.full(4, 1e-24, "f4")
        for y in (sigma, np.stack([sigma, sigma])):
            fit = fg.fit(lambda a: a, [0], y, sigma=fg.to_device(sigma, "cpu"))
            assert_close(np.ravel(fit.errors)[0] * 1e24, 0.5, 1e-6)

    def test_a_column_is_not_a_fit_to_each_value(self):
        y = 2 * T[:, None]
        for t in (T, T[:, None]):
            with self.assertRaisesRegex(ValueError, "gives each fit one point"):
                fg.fit(lambda a, t: a * t, [1], t, y)
        assert_close(fg.fit(lambda a, t: a * t, [1], T[:, None], y, axis=0).values, [[2]])
        assert_close(fg.fit(lambda a: 2 * a, [1], y, axis=1).values, T[:, None])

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
