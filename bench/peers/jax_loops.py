"""JAX's forms of the loop rows: lax.scan over all items at once. These words join with_jax.py's:

shard    each core is a device with items of its own
forward  the slopes come from forward mode, which keeps no tape
remat    reverse mode keeps only each step's state, and computes the step again
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

import jacobian
import loops
from peers import Case, Outputs
from workloads import Array, Ops

Step = Callable[..., Outputs]

XP = Ops(exp=jnp.exp, log=jnp.log, sqrt=jnp.sqrt, sin=jnp.sin, cos=jnp.cos, maximum=jnp.maximum)
AXIS = "cores"
POINTS_AT_ONCE, PATHS_AT_ONCE, OBSERVATIONS_AT_ONCE = 100, 2000, 512


def _scan(words: set[str], step: Step, state: Array, series: Array) -> Outputs:
    body = jax.checkpoint(step, prevent_cse=False) if "remat" in words else step
    outputs: Outputs = jax.lax.scan(body, state, series)
    return outputs


def _with_slopes(words: set[str], loss: Callable[[Array], Array], x: Array) -> Outputs:
    """The slopes of each item's loss in its own column of `x`, or of one loss in a vector."""
    if "forward" in words:
        directions = jax.lax.broadcast_in_dim(jnp.eye(len(x)), (len(x), *x.shape), (0, 1))
        push = jax.vmap(lambda direction: jax.jvp(loss, [x], [x * 0 + direction]), 0, (None, 0))
        outputs: Outputs = push(directions)
        return outputs
    value, pull_back = jax.vjp(loss, x)
    return value, *pull_back(jnp.ones_like(value))


def _garch(words: set[str], models: Array, returns: Array) -> Outputs:
    def loss(rows: Array) -> Array:
        model = jnp.unstack(rows)

        def step(state: Outputs, observed: Array) -> Outputs:
            variance, term = loops.garch_step(XP, model, state[0], observed)
            return (variance, state[1] + term), None

        start = loops.garch_start(model)
        return _scan(words, step, (start, jnp.zeros_like(start)), returns.T)[0][1] / 2

    value, slopes = _with_slopes(words, loss, models.T)
    return value, slopes.T


def _rollout(words: set[str], forces: Array, starts: Array) -> Outputs:
    def loss(series: Array) -> Array:
        start = list(jnp.unstack(starts.T))
        return _scan(words, partial(loops.rollout_step, XP), start, series)[1].sum(0)

    value, slopes = _with_slopes(words, loss, forces.T)
    return value, slopes.T


def _blocks(items: Array, most: int) -> Array:
    size = max(n for n in range(1, most + 1) if len(items) % n == 0)
    return items.reshape(-1, size, *items.shape[1:])


def _heston(words: set[str], paths: Array, model: Array) -> Outputs:
    """A block of paths at a time, whose tape then stays in the cache."""
    root = jax.random.key(loops.SEED)

    def block(paths: Array) -> Outputs:
        shape = (loops.HESTON_STEPS, 2, len(paths))
        draws = jax.random.normal(jax.random.fold_in(root, paths[0]), shape)

        def loss(vector: Array) -> Array:
            terms = jnp.unstack(vector)

            def step(state: Outputs, pair: Array) -> Outputs:
                return loops.heston_step(XP, terms, state, pair), None

            start = tuple(jnp.zeros_like(draws[0, 0]) + s for s in loops.heston_start(terms))
            return loops.heston_payoff(XP, terms, _scan(words, step, start, draws)[0]).mean()

        return _with_slopes(words, loss, model)

    return [output.mean(0) for output in jax.lax.map(block, _blocks(paths, PATHS_AT_ONCE))]


def _kernel_sum(x: Array, y: Array) -> Outputs:
    """Distances from a matrix product take a third of the time of those from differences."""

    def loss(block: Array, columns: Array) -> Array:
        left = jnp.column_stack([block, (block * block).sum(1), jnp.ones(len(block))])
        right = jnp.vstack([-2 * columns, jnp.ones(len(y)), (columns * columns).sum(0)])
        return jnp.square(jnp.exp(loops.DECAY * left @ right).sum(1)).sum() / len(x)

    def step(total: Array, block: Array) -> Outputs:
        value, (slopes_x, slopes_y) = jax.value_and_grad(loss, (0, 1))(block, y.T)
        return total + slopes_y, (value, slopes_x)

    blocks = _blocks(x, POINTS_AT_ONCE)
    slopes_y, (values, slopes_x) = jax.lax.scan(step, jnp.zeros_like(y.T), blocks)
    return values.sum(), slopes_x.reshape(x.shape), slopes_y.T


def _nearest(x: Array, y: Array) -> Outputs:
    """The search has no slope, so only the pairs that it finds are differentiated."""

    def search(block: Array) -> Array:
        """Two minima take a ninth of the time of argmin."""
        squares = loops.squared_distance(jnp.unstack(block.T[..., None]), jnp.unstack(y.T))
        places = jnp.arange(len(y), dtype=squares.dtype)
        return jnp.where(squares == squares.min(1, keepdims=True), places, math.inf).min(1)

    which = jax.lax.map(search, _blocks(x, POINTS_AT_ONCE)).ravel().astype(int)
    both = jax.value_and_grad(lambda x, y: jnp.square(x - y[which]).sum(1).mean(), (0, 1))
    value, slopes = both(x, y)
    return value, *slopes


def _jacobian(cameras: Array, points: Array, *observations: Array) -> Outputs:
    """A block of observations at a time, whose terms then stay in the cache."""

    def block(observations: Outputs) -> Outputs:
        weight, which_camera, which_point, seen = observations
        camera = cameras.at[which_camera].get(mode="promise_in_bounds")
        point = points.at[which_point].get(mode="promise_in_bounds")
        terms = [*jnp.unstack(camera.T), *jnp.unstack(point.T), weight]
        residuals = partial(jacobian.residuals, XP, seen=jnp.unstack(seen.T))
        values, pull_back = jax.vjp(residuals, terms)
        one, zero = jnp.ones_like(weight), jnp.zeros_like(weight)
        slopes = [*pull_back([one, zero])[0], *pull_back([zero, one])[0]]
        return jnp.stack(values, 1), jnp.stack(slopes, 1)

    outputs = jax.lax.map(block, [_blocks(each, OBSERVATIONS_AT_ONCE) for each in observations])
    return outputs[0].reshape(-1, 2), outputs[1].reshape(-1, 2, jacobian.COLUMNS)


def _per_item(words: set[str], step: Step, tables: int = 0) -> Step:
    """The first arguments are tables, which every core reads."""

    def sharded(*args: Array) -> Outputs:
        return _across_cores(partial(step, *args[:tables]), jax.P(AXIS))(*args[tables:])

    return sharded if "shard" in words else step


def _mean(words: set[str], step: Step, per_item: int | None) -> Step:
    """The first argument holds the items, and the output `per_item` is the gradient in them."""
    if "shard" not in words:
        return step

    def stacked(items: Array, shared: Array) -> Outputs:
        return [output[None] for output in step(items, shared)]

    def merged(items: Array, shared: Array) -> Outputs:
        parts = _across_cores(stacked, (jax.P(AXIS), jax.P()))(items, shared)
        return [
            part.reshape(items.shape) / len(part) if k == per_item else part.mean(0)
            for k, part in enumerate(parts)
        ]

    return merged


def _across_cores(step: Step, in_specs: object) -> Step:
    def sharded(*args: Array) -> Outputs:
        cores = max(n for n in range(1, jax.device_count() + 1) if len(args[0]) % n == 0)
        mesh = jax.sharding.Mesh(jax.devices()[:cores], (AXIS,))
        options = {"in_specs": in_specs, "out_specs": jax.P(AXIS), "check_vma": False}
        outputs: Outputs = jax.shard_map(step, mesh=mesh, **options)(*args)
        return outputs

    return sharded


def _step(kind: str, words: set[str]) -> Step:
    if kind == jacobian.KIND:
        return _per_item(words, _jacobian, tables=2)
    if kind == loops.HESTON:
        price = _mean(words, partial(_heston, words), None)
        return lambda model, paths: price(paths, model)
    if kind == loops.KERNEL_SUM:
        return _mean(words, _kernel_sum, 1)
    if kind == loops.CHAMFER:
        nearest = _mean(words, _nearest, 1)
        return lambda x, y: loops.both_ways(nearest(x, y), nearest(y, x))
    return _per_item(words, partial(_garch if kind == loops.GARCH else _rollout, words))


def build(kind: str, words: set[str], args: list[Array]) -> Case:
    step = jax.jit(_step(kind, words))
    return lambda: jax.block_until_ready(step(*args))
