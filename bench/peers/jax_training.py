"""JAX's training steps: one jitted function that is given its state to overwrite.

With the word `bands`, attention skips the quarter of its scores that lies wholly in the future.
"""

from functools import partial

import jax
import jax.numpy as jnp

import training as t
from peers import Case, Outputs
from workloads import Array, Ops


def _attend(bands: int, q: Array, k: Array, v: Array) -> Array:
    tokens, results = q.shape[1], []
    for band in range(bands):
        start, end = tokens * band // bands, tokens * (band + 1) // bands
        scores = jnp.einsum("bqhd,bkhd->bhqk", q[:, start:end] * q.shape[-1] ** -0.5, k[:, :end])
        is_seen = jnp.arange(start, end)[:, None] >= jnp.arange(end)
        weights = jax.nn.softmax(jnp.where(is_seen, scores, -jnp.inf))
        results.append(jnp.einsum("bhqk,bkhd->bqhd", weights, v[:, :end]))
    return jnp.concatenate(results, 1)


def _linear(x: Array, w: Array, *bias: Array) -> Array:
    """Weights are kept as [in, out], as Flax has them."""
    return sum(bias, (x.reshape(-1, len(w)) @ w).reshape(*x.shape[:-1], -1))


def _ops(words: set[str]) -> Ops:
    return Ops(
        linear=_linear,
        relu=jax.nn.relu,
        sqrt=jnp.sqrt,
        silu=jax.nn.silu,
        embedding=lambda tokens, table: table.T[tokens],
        concatenate=jnp.concatenate,
        rms_norm=lambda x, gain: x
        * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + t.NORM_EPSILON)
        * gain,
        attend=partial(_attend, 2 if "bands" in words else 1),
    )


def _cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def _linear_xent(x: Array, labels: Array, weight: Array) -> Outputs:
    loss, grads = jax.value_and_grad(lambda a, b: _cross_entropy(a @ b.T, labels), (0, 1))(
        x, weight
    )
    return loss, *grads


def _step(
    kind: str, xp: Ops, steps: Array, state: list[Outputs], x: Array, labels: Array
) -> Outputs:
    model = partial(t.mlp, xp, x)
    if kind == "llm-train":
        model = partial(t.decoder, xp, t.rotations(x.shape[1], len(state[0][0]) // t.HEADS), x)
    loss, grads = jax.value_and_grad(lambda w: _cross_entropy(model(w), labels))(
        [w for w, _, _ in state]
    )
    pairs = zip(state, grads, strict=True)
    return loss, steps + 1, [t.adam(xp, steps + 1, t.DECAYS[kind], own, g) for own, g in pairs]


def build(kind: str, words: set[str], args: list[Array]) -> Case:
    if kind == "linear-xent":
        return partial(jax.jit(_linear_xent), *args)
    x, labels, *weights = args
    step = jax.jit(partial(_step, kind, _ops(words)), donate_argnums=(0, 1))
    steps, state = jnp.zeros(()), [(w.T, jnp.zeros_like(w.T), jnp.zeros_like(w.T)) for w in weights]
    is_checked = True

    def call() -> Outputs:
        nonlocal steps, state, is_checked
        loss, steps, state = step(steps, state, x, labels)
        checked, is_checked = [w.T for w, _, _ in state] if is_checked else [], False
        return loss, *checked

    return call
