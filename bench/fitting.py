"""What the fitting rows compute. ours/fitting.c and peers/lmder.c fit the same models.

The inputs are the starts, the coordinates and the observed values. The output is the parameters at
the minimum.
"""

import numpy as np

import workloads
from workloads import Array, Arrays

BATCH, LARGE = "fit-batch", "fit-large"
KINDS = (BATCH, LARGE)
SIDE = 7


def spot(p: Array, x: Array, y: Array) -> Array:
    height, centre_x, centre_y, width, background = p
    squares = (x - centre_x) ** 2 + (y - centre_y) ** 2
    return height * np.exp(-squares / (2 * width * width)) + background


def make_inputs(kind: str, items: int) -> Arrays:
    if kind == LARGE:
        return workloads.make_inputs("peaks", items, "float64")
    rng = np.random.default_rng(0)
    y, x = np.divmod(np.arange(float(SIDE * SIDE)), SIDE)
    truth = rng.uniform([200, 2.5, 2.5, 1, 10], [1000, 3.5, 3.5, 1.5, 30], (items, 5))
    pixels = np.asarray(rng.poisson(spot(truth.T[..., None], x, y)), "float64")
    starts = np.tile([0, 3, 3, 1.25, 0], (items, 1))
    starts[:, 0], starts[:, 4] = np.ptp(pixels, 1), pixels.min(1)
    return [starts, x, y, pixels]


def reference(kind: str, inputs: Arrays) -> Arrays:
    """Plain Gauss-Newton on central differences, for which the starts are near enough."""
    starts, *coordinates, observed = inputs
    parameters = np.array(starts, ndmin=2)

    def model(p: Array) -> Array:
        if kind == BATCH:
            return spot(p.T[..., None], *coordinates)
        return workloads.peaks_model(workloads.Ops(exp=np.exp), p.T[..., None], *coordinates)

    observed, sizes = np.atleast_2d(observed), np.abs(parameters).mean(0)
    unsettled = np.arange(len(parameters))
    for _ in range(100):
        p = parameters[unsettled]
        slopes = np.stack([model(p + m) - model(p - m) for m in np.diag(1e-5 * sizes)], 1) / 2e-5
        pulls = slopes @ (observed[unsettled] - model(p))[..., None]
        shares = np.linalg.solve(slopes @ slopes.swapaxes(1, 2), pulls)[..., 0]
        parameters[unsettled] += shares * sizes
        unsettled = unsettled[~(np.abs(shares).max(1) < 1e-9)]
        if len(unsettled) == 0:
            return [parameters]
    raise ArithmeticError("the reference did not converge")
