"""The loop rows' results in f64, by NumPy alone, in seconds and in little memory.

The slopes of a recurrence come from the complex step: f(x + ih) has the imaginary part h f'(x), to
full precision, when h is tiny. Those of the sums over pairs are worked out by hand.
"""

from collections.abc import Iterator

import numpy as np

import loops
from workloads import Array, Arrays, Ops

TINY = 1e-100
BLOCK = 8  # The distances of this many points to a whole cloud stay in the cache.
XP = Ops(log=np.log, sin=np.sin, cos=np.cos)


def _nudged(values: Array) -> list[Array]:
    """Each value gains a first axis, and is nudged at its own place along that axis."""
    return list(values[:, None] + 1j * TINY * np.eye(len(values))[..., None])


def _garch(models: Array, returns: Array) -> Arrays:
    model = _nudged(models.T)
    variance = loops.garch_start(model)
    loss = np.zeros_like(variance)
    for observed in returns.T:
        variance, term = loops.garch_step(XP, model, variance, observed)
        loss += term / 2
    return [loss[0].real, loss.imag.T / TINY]


def _rollout(forces: Array, starts: Array) -> Arrays:
    """Each step's Jacobian is kept, and the chain rule then runs backward through them."""
    state, cost, jacobians = starts.T, np.zeros(len(starts)), []
    for force in forces.T:
        *before, push = _nudged(np.vstack([state, force]))
        after, term = loops.rollout_step(XP, before, push)
        results = np.stack([*after, term])
        state, cost = results[:-1, 0].real, cost + term[0].real
        jacobians.append(results.imag / TINY)

    slopes, adjoint = np.empty_like(forces), np.zeros_like(state)
    for t, jacobian in reversed(list(enumerate(jacobians))):
        pulled = (adjoint[:, None] * jacobian[:-1]).sum(0) + jacobian[-1]
        adjoint, slopes[:, t] = pulled[:-1], pulled[-1]
    return [cost, slopes]


def _squared_distances(x: Array, y: Array) -> Iterator[tuple[slice, Array]]:
    """Block by block, as the product of (x, |x|², 1) and (-2y, 1, |y|²)."""
    left = np.column_stack([x, (x * x).sum(1), np.ones(len(x))])
    right = np.vstack([-2 * y.T, np.ones(len(y)), (y * y).sum(1)])
    for start in range(0, len(x), BLOCK):
        rows = slice(start, start + BLOCK)
        yield rows, left[rows] @ right


def _kernel_sum(x: Array, y: Array) -> Arrays:
    x1, y1 = (np.column_stack([cloud, np.ones(len(cloud))]) for cloud in (x, y))
    at_x, at_y = np.empty_like(x1), np.zeros_like(y1.T)
    for rows, squares in _squared_distances(x, y):
        squares *= loops.DECAY
        gaussians = np.exp(squares, out=squares)
        at_x[rows] = gaussians @ y1
        at_y += (x1[rows] * at_x[rows, -1:]).T @ gaussians
    sums, scale = at_x[:, -1:], 4 * loops.DECAY / len(x)
    slopes_x, slopes_y = sums * (sums * x - at_x[:, :-1]), (at_y[-1] * y.T - at_y[:-1]).T
    return [np.mean(sums * sums), scale * slopes_x, scale * slopes_y]


def _nearest(x: Array, y: Array) -> Arrays:
    which = np.concatenate([squares.argmin(1) for _, squares in _squared_distances(x, y)])
    offsets, slopes_y = x - y[which], np.zeros_like(y)
    np.add.at(slopes_y, which, -2 * offsets / len(x))
    return [np.sum(offsets * offsets) / len(x), 2 * offsets / len(x), slopes_y]


def _chamfer(x: Array, y: Array) -> Arrays:
    there, back = _nearest(x, y), _nearest(y, x)
    return [there[0] + back[0], there[1] + back[2], there[2] + back[1]]


def compute(kind: str, inputs: Arrays) -> Arrays:
    forms = {
        loops.GARCH: _garch,
        loops.ROLLOUT: _rollout,
        loops.KERNEL_SUM: _kernel_sum,
        loops.CHAMFER: _chamfer,
    }
    return forms[kind](*inputs)
