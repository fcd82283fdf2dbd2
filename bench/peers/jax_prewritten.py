"""JAX's forms of the pre-written kernels. These words join those of with_jax.py:

bands  attention is taken in bands of queries
split  attention takes one head at a time, so that its scores stay in the cache
shard  each core is a device with heads of its own, in place of sharing every operation
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

import prewritten as p
from peers import Case, Outputs
from workloads import Array, Ops

Step = Callable[..., Outputs]

XP = Ops(
    tanh=jnp.tanh,
    where=jnp.where,
    softmax=jax.nn.softmax,
    concatenate=jnp.concatenate,
    positions=lambda k: jnp.arange(k.shape[-2], dtype=jnp.float32),
)


def _gelu(x: Array) -> Array:
    """Quicker than jax.nn.gelu, which takes erfc."""
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


STEPS: dict[str, Step] = {
    "matmul": lambda a, b: [a @ b],
    "linear-gelu": lambda a, b, bias: [_gelu(a @ b + bias)],
    "softmax": lambda x: [jax.nn.softmax(x)],
}


def _head_by_head(step: Step, *args: Array) -> Outputs:
    shape = args[0].shape
    heads = [jnp.broadcast_to(x, (*shape[:2], *x.shape[-2:])) for x in args]
    outputs = jax.lax.map(lambda head: step(*head), [jax.lax.collapse(x, 0, 2) for x in heads])
    return [output.reshape(shape) for output in outputs]


def _attention(kind: str, words: set[str]) -> Step:
    attend = partial(p.banded_attention if "bands" in words else p.attention, XP)

    def forward(q: Array, k: Array, v: Array) -> Outputs:
        return [attend(q, k, v)]

    def both_ways(q: Array, k: Array, v: Array, cotangent: Array, *slopes: Array) -> Outputs:
        output, pull_back = jax.vjp(lambda *leaves: attend(*leaves, *slopes), q, k, v)
        return output, *pull_back(cotangent)

    step: Step = forward if kind == "sdpa" else both_ways
    return partial(_head_by_head, step) if "split" in words else step


def _sharded(step: Step, args: list[Array]) -> Case:
    batch, heads = args[0].shape[:2]
    across = math.gcd(batch, jax.device_count())
    mesh = jax.make_mesh((across, math.gcd(heads, jax.device_count() // across)), ("b", "h"))
    each = jax.P("b", "h")
    specs = tuple(each if x.ndim == 4 else jax.P("h") for x in args)  # the slopes have no batch
    shards = [
        jax.device_put(x, jax.NamedSharding(mesh, s)) for x, s in zip(args, specs, strict=True)
    ]
    return partial(jax.jit(jax.shard_map(step, mesh=mesh, in_specs=specs, out_specs=each)), *shards)


def build(kind: str, words: set[str], args: list[Array]) -> Case:
    step = _attention(kind, words) if kind in p.ATTENTIONS else STEPS[kind]
    return _sharded(step, args) if "shard" in words else partial(jax.jit(step), *args)
