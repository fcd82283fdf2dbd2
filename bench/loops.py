"""What the loop rows compute: seeded inputs, and the steps that the peers and the reference share.

ours/loops.c holds the same formulas as fusegrad callbacks. The differentiated inputs come first.
"""

from collections.abc import Sequence

import numpy as np

from workloads import Array, Arrays, Ops

GARCH, HESTON, ROLLOUT = "garch", "heston", "rollout"
KERNEL_SUM, CHAMFER = "kernel-sum", "chamfer"
PAIRS = (KERNEL_SUM, CHAMFER)
KINDS = (GARCH, HESTON, ROLLOUT, *PAIRS)

# The spot, the first variance, the interest rate, the variance's rate of reversion, its long-run
# level and its volatility, and the correlation. The option expires in a year.
HESTON_MODEL = (100, 0.06, 0.03, 2, 0.04, 0.2, -0.7)
HESTON_STEPS, STRIKE, SEED = 252, 120, 1
LEAST_VARIANCE = 1e-8  # It keeps the square root's slope finite.

GRAVITY, TOTAL_MASS, POLE_MASS, HALF_LENGTH = 9.8, 1.1, 0.1, 0.5
TIME_STEP, EFFORT = 0.01, 0.01
BANDWIDTH = 0.25  # Within the unit cube, it keeps every Gaussian above f32's subnormals.
DECAY = -0.5 / BANDWIDTH**2

Values = Sequence[Array]


def garch_start(model: Values) -> Array:
    _, omega, alpha, beta = model
    return omega / (1 - alpha - beta)


def garch_step(xp: Ops, model: Values, variance: Array, observed: Array) -> tuple[Array, Array]:
    """The next variance, and twice the step's negative log-likelihood, less its constant."""
    mean, omega, alpha, beta = model
    shock = (observed - mean) * (observed - mean)
    return omega + alpha * shock + beta * variance, xp.log(variance) + shock / variance


def heston_start(model: Values) -> Values:
    """The state is the logarithm of the spot's growth, and the variance."""
    return 0, model[1]


def heston_step(xp: Ops, model: Values, state: Values, draws: Values) -> Values:
    _, _, rate, reversion, level, volatility, correlation = model
    (growth, variance), dt = state, 1 / HESTON_STEPS
    floored = xp.maximum(variance, LEAST_VARIANCE)
    spread = xp.sqrt(floored * dt)
    mixed = correlation * draws[0] + xp.sqrt(1 - correlation * correlation) * draws[1]
    return (
        growth + (rate - 0.5 * floored) * dt + spread * mixed,
        variance + reversion * (level - floored) * dt + volatility * spread * draws[0],
    )


def heston_payoff(xp: Ops, model: Values, state: Values) -> Array:
    spot, _, rate, *_ = model
    return xp.exp(-rate) * xp.maximum(spot * xp.exp(state[0]) - STRIKE, 0)


def _cart_pole(xp: Ops, state: Values, force: Array) -> Values:
    _, speed, angle, spin = state
    sin, cos, share = xp.sin(angle), xp.cos(angle), POLE_MASS / TOTAL_MASS
    push = (1 / TOTAL_MASS) * force + share * HALF_LENGTH * (spin * spin) * sin
    turn = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - share * (cos * cos)))
    return speed, push - share * HALF_LENGTH * turn * cos, spin, turn


def rollout_step(xp: Ops, state: Values, force: Array) -> tuple[Values, Array]:
    """The state after a Runge-Kutta step, and that step's cost."""
    rates = [_cart_pole(xp, state, force)]
    for reach in (0.5, 0.5, 1):
        probe = [s + reach * TIME_STEP * rate for s, rate in zip(state, rates[-1], strict=True)]
        rates.append(_cart_pole(xp, probe, force))
    stages = zip(state, *rates, strict=True)
    state = [s + TIME_STEP / 6 * (a + 2 * (b + c) + d) for s, a, b, c, d in stages]
    return state, sum((s * s for s in state), EFFORT * (force * force))


def squared_distance(a: Values, b: Values) -> Array:
    x, y, z = (p - q for p, q in zip(a, b, strict=True))
    return x * x + y * y + z * z


def both_ways(there: Values, back: Values) -> list[Array]:
    """The Chamfer distance and its gradients, from those of each direction."""
    return [there[0] + back[0], there[1] + back[2], there[2] + back[1]]


def make_inputs(kind: str, items: int, steps: int) -> Arrays:
    """In a sum over pairs, the steps are the points of the second cloud."""
    rng = np.random.default_rng(0)
    if kind in PAIRS:
        return [rng.random((count, 3), np.float32) for count in (items, steps)]
    if kind == HESTON:
        return [np.array(HESTON_MODEL), np.arange(items, dtype=np.int32)]
    if kind == ROLLOUT:
        return [rng.normal(0, 2, (items, steps)), rng.uniform(-0.2, 0.2, (items, 4))]

    # The series come from other models than those that score them, so no gradient is near zero.
    ranges = [-0.1, 0.02, 0.03, 0.7], [0.1, 0.2, 0.12, 0.85]
    truth, returns = list(rng.uniform(*ranges, (items, 4)).T), np.empty((items, steps))
    variance = garch_start(truth)
    for t in range(steps):
        returns[:, t] = rng.normal(truth[0], np.sqrt(variance))
        variance, _ = garch_step(Ops(log=np.log), truth, variance, returns[:, t])
    return [rng.uniform(*ranges, (items, 4)), returns]
