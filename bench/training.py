"""What the training rows compute. ours/training.c takes the same steps in fusegrad.

A row's inputs are a batch, its labels and then the weights. A call takes one optimizer step, and
gives the loss and the new weights.
"""

from collections.abc import Sequence

import numpy as np

from workloads import Array, Arrays, Ops

KINDS = ("mlp-train",)
RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8


def mlp(xp: Ops, x: Array, weights: Sequence[Array]) -> Array:
    return xp.linear(xp.relu(xp.linear(x, *weights[:2])), *weights[2:])


def adam(xp: Ops, step: Array, w: Array, m: Array, v: Array, g: Array) -> Sequence[Array]:
    m = BETA1 * m + (1 - BETA1) * g
    v = BETA2 * v + (1 - BETA2) * g * g
    spread = xp.sqrt(v) * (1 / xp.sqrt(1 - BETA2**step)) + EPSILON
    return w - RATE / (1 - BETA1**step) * m / spread, m, v


def make_inputs(batch: int, pixels: int, hidden: int, classes: int) -> Arrays:
    rng = np.random.default_rng(0)
    arrays: Arrays = [
        rng.standard_normal((batch, pixels), dtype=np.float32),
        rng.integers(classes, size=batch, dtype=np.int32),
    ]
    for n_in, n_out in (pixels, hidden), (hidden, classes):
        for shape in (n_out, n_in), (n_out,):
            arrays.append(rng.normal(0, n_in**-0.5, shape).astype(np.float32))
    return arrays
