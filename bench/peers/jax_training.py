"""JAX's training steps: one jitted function that is given its state to overwrite."""

import jax
import jax.numpy as jnp

import training as t
from peers import Case, Outputs
from workloads import Array, Ops

# Weights are kept as [in, out], as Flax has them.
XP = Ops(linear=lambda x, w, b: x @ w + b, relu=jax.nn.relu, sqrt=jnp.sqrt)


def _loss(weights: Outputs, x: Array, labels: Array) -> Array:
    logs = jax.nn.log_softmax(t.mlp(XP, x, weights))
    return -jnp.take_along_axis(logs, labels[..., None], -1).mean()


def _step(steps: Array, state: list[Outputs], x: Array, labels: Array) -> Outputs:
    loss, grads = jax.value_and_grad(_loss)([w for w, _, _ in state], x, labels)
    pairs = zip(state, grads, strict=True)
    return loss, steps + 1, [t.adam(XP, steps + 1, w, m, v, g) for (w, m, v), g in pairs]


def build(args: list[Array]) -> Case:
    x, labels, *weights = args
    step = jax.jit(_step, donate_argnums=(0, 1))
    steps, state = jnp.zeros(()), [(w.T, jnp.zeros_like(w.T), jnp.zeros_like(w.T)) for w in weights]
    is_checked = True

    def call() -> Outputs:
        nonlocal steps, state, is_checked
        loss, steps, state = step(steps, state, x, labels)
        checked, is_checked = [w.T for w, _, _ in state] if is_checked else [], False
        return loss, *checked

    return call
