"""The loop rows' results in f64, by NumPy alone, in seconds and in little memory.

The slopes of a recurrence come from the complex step: f(x + ih) has the imaginary part h f'(x), to
full precision, when h is tiny. That is too slow for the other rows, whose slopes are worked out by
hand.
"""

from collections.abc import Iterator

import numpy as np

import loops
from workloads import Array, Arrays, Ops

TINY = 1e-100
BLOCK = 8  # The distances of this many points to a whole cloud stay in the cache.
PATHS_AT_ONCE = 4096
GOLDEN = 0x9E3779B97F4A7C15
XP = Ops(exp=np.exp, log=np.log, sqrt=np.sqrt, sin=np.sin, cos=np.cos, maximum=np.maximum)


def nudged(values: Array) -> list[Array]:
    """Each value gains a first axis, and is nudged at its own place along that axis."""
    return list(values[:, None] + 1j * TINY * np.eye(len(values))[..., None])


def _garch(models: Array, returns: Array) -> Arrays:
    model = nudged(models.T)
    variance = loops.garch_start(model)
    loss = np.zeros_like(variance)
    for observed in returns.T:
        variance, term = loops.garch_step(XP, model, variance, observed)
        loss += term / 2
    return [loss[0].real, loss.imag.T / TINY]


def _mix(bits: Array) -> Array:
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return bits ^ bits >> 31


def _normal(seed: int, index: Array) -> Array:
    """fg_normal(), as docs/numerics.md defines it."""
    bits = _mix(_mix(np.array([seed], np.uint64) - GOLDEN) + index * GOLDEN) | 1
    turn = (bits * GOLDEN).view(np.int64) * 2.0**-64
    return np.sqrt(-2 * np.log(bits * 2.0**-64)) * np.sin(np.pi * turn)


def _heston_paths(model: Array, paths: Array) -> Array:
    """A row of payoffs, and one for each sensitivity, in forward mode."""
    spot, _, rate, reversion, level, volatility, correlation = model
    dt, rest = 1 / loops.HESTON_STEPS, np.sqrt(1 - correlation**2)
    first = paths.astype(np.uint64) * (2 * loops.HESTON_STEPS) + np.array([[0], [1]], np.uint64)
    state: loops.Values = [np.full(len(paths), float(s)) for s in loops.heston_start(model)]

    # These slopes are in the first variance, the reversion, the level and the volatility.
    d_growth, d_variance = np.zeros((2, 4, len(paths)))
    d_variance[0], by_correlation = 1, np.zeros(len(paths))
    for t in range(loops.HESTON_STEPS):
        a, b = draws = _normal(loops.SEED, first + 2 * t)
        floored = np.maximum(state[1], loops.LEAST_VARIANCE)
        spread, is_free = np.sqrt(floored * dt), state[1] > loops.LEAST_VARIANCE
        d_spread = spread / (2 * floored)
        d_growth += is_free * (d_spread * (correlation * a + rest * b) - dt / 2) * d_variance
        d_variance *= 1 + is_free * (volatility * d_spread * a - reversion * dt)
        d_variance[1] += (level - floored) * dt
        d_variance[2] += reversion * dt
        d_variance[3] += spread * a
        by_correlation += spread * (a - correlation / rest * b)
        state = loops.heston_step(XP, model, state, draws)

    payoff = loops.heston_payoff(XP, model, state)
    by_growth = (payoff > 0) * spot * np.exp(state[0] - rate)
    by_start, *by_process = by_growth * d_growth
    slopes = by_growth / spot, by_start, by_growth - payoff, *by_process, by_growth * by_correlation
    return np.stack([payoff, *slopes])


def _heston(model: Array, paths: Array) -> Arrays:
    """The samples of the price and of its gradient, with the paths along the last axis."""
    blocks = np.split(paths, range(PATHS_AT_ONCE, len(paths), PATHS_AT_ONCE))
    samples = np.hstack([_heston_paths(model, block) for block in blocks])
    return [samples[0], samples[1:]]


def _rollout(forces: Array, starts: Array) -> Arrays:
    """Each step's Jacobian is kept, and the chain rule then runs backward through them."""
    state, cost, jacobians = starts.T, np.zeros(len(starts)), []
    for force in forces.T:
        *before, push = nudged(np.vstack([state, force]))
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
    return loops.both_ways(_nearest(x, y), _nearest(y, x))


def compute(kind: str, inputs: Arrays) -> Arrays:
    forms = {
        loops.GARCH: _garch,
        loops.HESTON: _heston,
        loops.ROLLOUT: _rollout,
        loops.KERNEL_SUM: _kernel_sum,
        loops.CHAMFER: _chamfer,
    }
    return forms[kind](*inputs)
