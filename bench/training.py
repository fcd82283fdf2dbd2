"""What the training rows compute. ours/training.c takes the same steps in fusegrad.

A row's inputs are a batch, its labels and then the weights. A call takes one optimizer step, and
gives the loss and the new weights; that of linear-xent gives the loss and its two gradients.
"""

from collections.abc import Sequence

import numpy as np

from workloads import Array, Arrays, Ops

RATE, BETA1, BETA2 = 1e-3, 0.9, 0.999
EPSILON = 1e-6  # the usual 1e-8 would magnify the rounding errors of gradients that are as small
DECAYS = {"mlp-train": 0.0, "llm-train": 0.1}  # AdamW's
KINDS = (*DECAYS, "linear-xent")
HEADS, NORM_EPSILON, ROPE_BASE = 4, 1e-6, 10000.0
BLOCK_WEIGHTS = 9


def mlp(xp: Ops, x: Array, weights: Sequence[Array]) -> Array:
    return xp.linear(xp.relu(xp.linear(x, *weights[:2])), *weights[2:])


def rotations(tokens: int, size: int) -> Arrays:
    """Cosines and sines, for [batch, tokens, heads, size / 2]. Peers get them as constants."""
    angles = np.arange(tokens)[:, None, None] * ROPE_BASE ** (-np.arange(0, size, 2) / size)
    return [np.cos(angles), np.sin(angles)]


def _block(xp: Ops, x: Array, weights: Sequence[Array], cos: Array, sin: Array) -> Array:
    def turned(heads: Array) -> Array:
        a, b = heads[..., : cos.shape[-1]], heads[..., cos.shape[-1] :]
        return xp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    first_gain, *qkv, output, second_gain, gate, up, down = weights
    normed = xp.rms_norm(x, first_gain)
    q, k, v = (xp.linear(normed, w).reshape(*x.shape[:2], HEADS, -1) for w in qkv)
    x = x + xp.linear(xp.attend(turned(q), turned(k), v).reshape(x.shape), output)
    normed = xp.rms_norm(x, second_gain)
    return x + xp.linear(xp.silu(xp.linear(normed, gate)) * xp.linear(normed, up), down)


def decoder(xp: Ops, turns: Sequence[Array], tokens: Array, weights: Sequence[Array]) -> Array:
    table, *blocks, gain, head = weights
    x = xp.embedding(tokens, table)
    for first in range(0, len(blocks), BLOCK_WEIGHTS):
        x = _block(xp, x, blocks[first : first + BLOCK_WEIGHTS], *turns)
    return xp.linear(xp.rms_norm(x, gain), head)


def adam(xp: Ops, step: Array, decay: float, state: Sequence[Array], g: Array) -> Sequence[Array]:
    w, m, v = state
    m = BETA1 * m + (1 - BETA1) * g
    v = BETA2 * v + (1 - BETA2) * g * g
    spread = xp.sqrt(v) * (1 / xp.sqrt(1 - BETA2**step)) + EPSILON
    shrunk = w * (1 - RATE * decay) if decay else w
    return shrunk - RATE / (1 - BETA1**step) * m / spread, m, v


def _normal(rng: np.random.Generator, n_in: int, *shape: int) -> Array:
    return rng.normal(0, n_in**-0.5, shape).astype(np.float32)


def _classified(rng: np.random.Generator, batch: int, width: int, classes: int) -> Arrays:
    x = rng.standard_normal((batch, width), dtype=np.float32)
    return [x, rng.integers(classes, size=batch, dtype=np.int32)]


def _mlp_inputs(
    rng: np.random.Generator, batch: int, pixels: int, hidden: int, classes: int
) -> Arrays:
    arrays = _classified(rng, batch, pixels, classes)
    for n_in, n_out in (pixels, hidden), (hidden, classes):
        arrays += [_normal(rng, n_in, n_out, n_in), _normal(rng, n_in, n_out)]
    return arrays


def _decoder_inputs(rng: np.random.Generator, batch: int, tokens: int, *sizes: int) -> Arrays:
    symbols, width, hidden, blocks = sizes
    gain, square, widening = (width,), (width, width), (hidden, width)
    block = [gain, *4 * [square], gain, widening, widening, (width, hidden)]
    shapes = [(symbols, width), *blocks * block, gain, (symbols, width)]
    weights = [_normal(rng, shape[-1], *shape) + (shape == gain) for shape in shapes]
    return [*rng.integers(symbols, size=(2, batch, tokens), dtype=np.int32), *weights]


def make_inputs(kind: str, items: int, *sizes: int) -> Arrays:
    rng = np.random.default_rng(0)
    if kind == "linear-xent":
        width, classes = sizes
        return [*_classified(rng, items, width, classes), _normal(rng, width, classes, width)]
    return (
        _mlp_inputs(rng, items, *sizes)
        if kind == "mlp-train"
        else _decoder_inputs(rng, items, *sizes)
    )
