"""Dr.Jit's symbolic loops. This word joins those of with_drjit.py:

forward  the slopes come from forward mode, one parameter at a time
"""

from collections.abc import Callable, Sequence

import drjit as dr
import drjit.llvm.ad as llvm

import loops
from peers import Outputs
from workloads import Array, Ops

Step = Callable[..., Outputs]

XP = Ops(exp=dr.exp, log=dr.log, sqrt=dr.sqrt, sin=dr.sin, cos=dr.cos, maximum=dr.maximum)


def _loop(count: int, step: Step, state: Sequence[Array]) -> Outputs:
    final: Outputs = dr.while_loop(
        (dr.zeros(llvm.UInt32, dr.width(state)), *state),
        lambda t, *_: t < count,
        lambda t, *now: (t + 1, *step(t, *now)),
        mode="symbolic",
        max_iterations=count,
    )
    return final[1:]


def _leaves(arrays: Sequence[Array]) -> list[Array]:
    leaves = [type(array)(array) for array in arrays]
    dr.enable_grad(leaves)
    return leaves


def _columns(table: Array, width: int, rows: Array = None) -> list[Array]:
    rows = dr.arange(llvm.UInt32, len(table) // width) if rows is None else rows
    return [dr.gather(type(table), table, rows * width + k) for k in range(width)]


def _with_slopes(words: set[str], loss: Callable[..., Array], terms: Sequence[Array]) -> Outputs:
    """Each item's loss, and its slope in each of the item's own terms."""
    if "forward" not in words:
        leaves = _leaves(terms)
        value = loss(leaves)
        dr.backward_from(value)
        return dr.detach(value), *dr.grad(leaves)
    slopes = []
    for k in range(len(terms)):
        [leaf] = _leaves([terms[k]])
        value = loss([*terms[:k], leaf, *terms[k + 1 :]])
        dr.forward_from(leaf)
        slopes.append(dr.grad(value))
    return dr.detach(value), *slopes


def _garch(words: set[str], models: Array, returns: Array) -> Outputs:
    n = len(models) // 4
    steps = len(returns) // n

    def loss(model: Sequence[Array]) -> Array:
        def step(t: Array, variance: Array, total: Array) -> Outputs:
            observed = dr.gather(llvm.Float64, returns, dr.arange(llvm.UInt32, n) * steps + t)
            variance, term = loops.garch_step(XP, model, variance, observed)
            return variance, total + term

        return _loop(steps, step, [loops.garch_start(model), dr.zeros(llvm.Float64, n)])[1] / 2

    value, *slopes = _with_slopes(words, loss, _columns(models, 4))
    return value, dr.ravel(llvm.Array4f64(*slopes))


def _rollout(forces: Array, starts: Array) -> Outputs:
    n = len(starts) // 4
    steps, [leaf] = len(forces) // n, _leaves([forces])

    def step(t: Array, cost: Array, *state: Array) -> Outputs:
        place = dr.arange(llvm.UInt32, n) * steps + t
        force = dr.gather(llvm.Float64, leaf, place, mode=dr.ReduceMode.Permute)
        after, term = loops.rollout_step(XP, state, force)
        return cost + term, *after

    cost = _loop(steps, step, [dr.zeros(llvm.Float64, n), *_columns(starts, 4)])[0]
    dr.backward_from(cost)
    return dr.detach(cost), dr.grad(leaf)


def _heston(words: set[str], model: Array, paths: Array) -> Outputs:
    n = len(paths)

    def payoff(terms: Sequence[Array]) -> Array:
        def step(t: Array, generator: Array, *state: Array) -> Outputs:
            draws = [generator.next_float64_normal() for _ in range(2)]
            return generator, *loops.heston_step(XP, terms, state, draws)

        start = [dr.zeros(llvm.Float64, n) + s for s in loops.heston_start(terms)]
        _, *state = _loop(loops.HESTON_STEPS, step, [llvm.PCG32(n), *start])
        return loops.heston_payoff(XP, terms, state)

    outputs = _with_slopes(words, payoff, _columns(model, len(model), dr.zeros(llvm.UInt32, n)))
    dr.eval(outputs)
    price, *slopes = map(dr.mean, outputs)
    return price, dr.concat(slopes)


def _gaussian_sums(x: Array, y: Array, weights: Array = None) -> Outputs:
    """Each point's sum, and its slopes in that point, which are taken within the step."""
    point, n = _columns(x, 3), len(x) // 3

    def step(k: Array, *totals: Array) -> Outputs:
        leaves = _leaves(point)
        term = dr.exp(loops.DECAY * loops.squared_distance(leaves, _columns(y, 3, k)))
        if weights is not None:
            term *= dr.gather(llvm.Float, weights, k)
        dr.backward_from(term)
        return [a + b for a, b in zip(totals, [dr.detach(term), *dr.grad(leaves)], strict=True)]

    return _loop(len(y) // 3, step, [dr.zeros(llvm.Float, n) for _ in range(4)])


def _kernel_sum(x: Array, y: Array) -> Outputs:
    """A loop for each cloud's gradient. Reverse mode through one loop is many times as slow."""
    sums, *slopes = _gaussian_sums(x, y)
    weights = sums * (2 / len(sums))
    slopes_x = dr.ravel(llvm.Array3f(*slopes) * weights)
    dr.eval(sums, weights, slopes_x)
    slopes_y = dr.ravel(llvm.Array3f(*_gaussian_sums(y, x, weights)[1:]))
    return dr.mean(sums * sums), slopes_x, slopes_y


def _nearest(*clouds: Array) -> Outputs:
    """The search has no slope, so only the pairs that it finds are differentiated."""
    point, n = _columns(clouds[0], 3), len(clouds[0]) // 3

    def step(k: Array, least: Array, which: Array) -> Outputs:
        square = loops.squared_distance(point, _columns(clouds[1], 3, k))
        return dr.minimum(square, least), dr.select(square < least, k, which)

    start = dr.full(llvm.Float, dr.inf, n), dr.zeros(llvm.UInt32, n)
    which = _loop(len(clouds[1]) // 3, step, start)[1]
    dr.eval(which)
    x, y = _leaves(clouds)
    value = dr.mean(loops.squared_distance(_columns(x, 3), _columns(y, 3, which)))
    dr.backward_from(value)
    return dr.detach(value), dr.grad(x), dr.grad(y)


def steps(words: set[str]) -> dict[str, Step]:
    return {
        loops.GARCH: lambda *args: _garch(words, *args),
        loops.ROLLOUT: _rollout,
        loops.HESTON: lambda *args: _heston(words, *args),
        loops.KERNEL_SUM: _kernel_sum,
        loops.CHAMFER: lambda x, y: loops.both_ways(_nearest(x, y), _nearest(y, x)),
    }
