"""What the pre-written kernels compute: seeded inputs, and attention as the peers spell it out.

ours/prewritten.c makes the same calls in fusegrad.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import bfloat16
from workloads import Array, Arrays, Ops

PRODUCTS = ("matmul", "linear-gelu")
ATTENTIONS = ("sdpa", "sdpa-grad", "sdpa-mod")
KINDS = (*PRODUCTS, "softmax", *ATTENTIONS)

SOFT_CAP = 30.0
BAND = 128  # queries


def capped_alibi(xp: Ops, score: Array, slope: Array, distance: Array) -> Array:
    return SOFT_CAP * xp.tanh(score * (1 / SOFT_CAP)) - slope * distance


def attention(xp: Ops, q: Array, k: Array, v: Array, slopes: Array = None) -> Array:
    """Causal, with the last query at the last key."""
    positions = xp.positions(k)
    distance = positions[-q.shape[-2] :, None] - positions
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    if slopes is not None:
        scores = capped_alibi(xp, scores, slopes, distance)
    return xp.softmax(xp.where(distance >= 0, scores, -math.inf), -1) @ v


def banded_attention(xp: Ops, q: Array, k: Array, v: Array, slopes: Array = None) -> Array:
    """The same, but a band of queries meets only the keys up to its end: nearly half the work."""
    bands = [
        attention(xp, q[..., end - BAND : end, :], k[..., :end, :], v[..., :end, :], slopes)
        for end in range(BAND, q.shape[-2] + BAND, BAND)
    ]
    return xp.concatenate(bands, -2)


def make_inputs(kind: str, shape: tuple[int, ...], dtype: str) -> Arrays:
    """`shape` is M, K and N for a product, and otherwise that of the first input."""
    rng = np.random.default_rng(0)

    def normal(deviation: float, *shape: int) -> NDArray[Any]:
        values = deviation * rng.standard_normal(shape, dtype=np.float32)
        return bfloat16.truncate(values) if dtype == bfloat16.NAME else values

    if kind in PRODUCTS:
        rows, inner, columns = shape
        a = normal(1, rows, inner)
        b = normal(inner**-0.5, inner, columns)  # so that products lie where GELU bends
        return [a, b] if kind == "matmul" else [a, b, normal(0.5, columns)]
    if kind == "softmax":
        return [normal(2, *shape)]

    q, k, v, cotangent = (normal(1, *shape) for _ in range(4))
    heads = shape[1]
    slopes = np.geomspace(2 ** (-8 / heads), 2**-8, heads, dtype=np.float32).reshape(heads, 1, 1)
    return {
        "sdpa": [q, k, v],
        "sdpa-grad": [q, k, v, cotangent],
        "sdpa-mod": [q, k, v, cotangent, slopes],
    }[kind]
