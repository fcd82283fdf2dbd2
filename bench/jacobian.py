"""What the `jacobian` row computes: GradBench's bundle adjustment. ours/jacobian.c is its twin.

The inputs are the cameras, the points, and each observation's weight, camera, point and feature.
The outputs are each observation's 2 residuals, and their slopes in its camera, point and weight.
"""

from collections.abc import Sequence

import numpy as np

from loop_reference import TINY, XP, nudged
from workloads import CAMERAS, POINTS, Array, Arrays, Ops

KIND = "jacobian"
COLUMNS = 15
AT_ONCE = 512  # This many observations keep the reference's arrays in the cache.


def residuals(xp: Ops, terms: Sequence[Array], seen: Sequence[Array]) -> list[Array]:
    """There is no small-angle branch, since the inputs hold no zero rotation."""
    wx, wy, wz, cx, cy, cz, focal, u0, v0, k1, k2, *point, weight = terms
    x, y, z = point[0] - cx, point[1] - cy, point[2] - cz
    theta = xp.sqrt(wx * wx + wy * wy + wz * wz)
    cos, sin, inverse = xp.cos(theta), xp.sin(theta), 1 / theta
    ax, ay, az = wx * inverse, wy * inverse, wz * inverse
    along = (ax * x + ay * y + az * z) * (1 - cos)
    depth = z * cos + (ax * y - ay * x) * sin + az * along
    u = (x * cos + (ay * z - az * y) * sin + ax * along) / depth
    v = (y * cos + (az * x - ax * z) * sin + ay * along) / depth
    r2 = u * u + v * v
    scale = focal * (1 + r2 * (k1 + k2 * r2))
    return [weight * (scale * u + u0 - seen[0]), weight * (scale * v + v0 - seen[1])]


def make_inputs(items: int) -> Arrays:
    rng = np.random.default_rng(0)
    means = [0, 0, 0, 0, 0, -10, 1000, 0, 0, 0, 0]
    deviations = [0.2, 0.2, 0.2, 0.5, 0.5, 0.5, 200, 5, 5, 1e-2, 1e-3]
    cameras = rng.normal(means, deviations, (CAMERAS, len(means)))
    points, weights = rng.uniform(-2, 2, (POINTS, 3)), rng.uniform(0.2, 1, items)
    order, seen = np.arange(items, dtype=np.int32), rng.normal(0, 200, (items, 2))
    return [cameras, points, weights, order % CAMERAS, order % POINTS, seen]


def reference(inputs: Arrays) -> Arrays:
    """The slopes come from the complex step, which loop_reference.py explains."""
    cameras, points, weights, which_camera, which_point, seen = inputs
    values, slopes = np.empty_like(seen), np.empty((*seen.shape, COLUMNS))
    for start in range(0, len(seen), AT_ONCE):
        rows = slice(start, start + AT_ONCE)
        terms = [cameras[which_camera[rows]], points[which_point[rows]], weights[rows]]
        both = np.stack(residuals(XP, nudged(np.column_stack(terms).T), list(seen[rows].T)))
        values[rows], slopes[rows] = both[:, 0].real.T, both.imag.transpose(2, 0, 1) / TINY
    return [values, slopes]
