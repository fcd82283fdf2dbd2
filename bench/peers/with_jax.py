"""JAX under jax.jit. Words:

w512   XLA prefers 512-bit vectors
noynn  XLA's YNNPACK fusions are off
whole  XLA compiles a loop as one kernel, and not as a kernel for each part of a step
numpy  each call takes NumPy's arrays, and not JAX's own
cache  the persistent compilation cache is on, and keeps everything

jax_prewritten.py and jax_loops.py have more.
"""

import math
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp

import bfloat16
import jacobian
import loops
import prewritten
import training
import workloads as w
from peers import MIB, Case, Device, Missing, Outputs, jax_loops, jax_prewritten, jax_training
from workloads import Array

Step = Callable[..., Outputs]

VERSION = f"JAX {jax.__version__}"
XLA_FLAGS = {
    "w512": "--xla_cpu_prefer_vector_width=512",
    "noynn": "--xla_cpu_experimental_ynn_fusion_type=",
    "whole": "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000",
}
XP = w.Ops(
    exp=jnp.exp,
    log=jnp.log,
    sqrt=jnp.sqrt,
    sin=jnp.sin,
    cos=jnp.cos,
    erf=jax.lax.erf,
    minimum=jnp.minimum,
    maximum=jnp.maximum,
    relu=jax.nn.relu,
    atan_ratio=jnp.atan2,
    stop_gradient=jax.lax.stop_gradient,
    sigmoid=jax.nn.sigmoid,
    bce=lambda x, t: w.relu(x) - x * t + jnp.log1p(jnp.exp(-abs(x))),
)


def _greeks(*option: Array) -> Outputs:
    price_and_slopes = jax.value_and_grad(lambda *one: w.call_price(XP, *one), range(5))
    price, slopes = jax.vmap(price_and_slopes)(*option)
    return price, *slopes


def _peaks_hessian(b: Array, x: Array, y: Array) -> Outputs:
    """Each item's upper triangle, and one reduction for all. jax.jacfwd took 6 times as long."""
    n = len(b)
    pairs = [(i, j) for i in range(n) for j in range(i, n)]

    def terms(b: Outputs, x: Array, y: Array) -> Outputs:
        def loss(*b: Array) -> Array:
            return w.peaks(XP, b, x, y)

        value, slopes = jax.value_and_grad(loss, range(n))(*b)
        return value, *slopes, *(jax.grad(jax.grad(loss, i), j)(*b) for i, j in pairs)

    value, *means = _means(jax.vmap(terms, (None, 0, 0))(jnp.unstack(b), x, y))
    upper = dict(zip(pairs, means[n:], strict=True))
    hessian = [[upper[min(i, j), max(i, j)] for j in range(n)] for i in range(n)]
    return value, jnp.array(means[:n]), jnp.array(hessian)


def _means(terms: Outputs) -> Outputs:
    zeros = (jnp.zeros((), terms[0].dtype),) * len(terms)
    blocks = tuple(term.reshape(-1, math.gcd(term.size, 4096)) for term in terms)
    sums = jax.lax.reduce(blocks, zeros, lambda a, b: tuple(map(jnp.add, a, b)), (1,))
    return [partial.sum() / terms[0].size for partial in sums]


def _columns(table: Array) -> Outputs:
    columns: Outputs = jnp.unstack(table, axis=-1)
    return columns


def _reproject(
    cameras: Array, points: Array, which_camera: Array, which_point: Array, seen: Array
) -> Outputs:
    def rows(table: Array, index: Array) -> Outputs:
        return _columns(table.at[index].get(mode="promise_in_bounds"))

    def loss(cameras: Array, points: Array) -> Array:
        camera, point = rows(cameras, which_camera), rows(points, which_point)
        return w.reproject(XP, camera, point, _columns(seen)).mean()

    value, grads = jax.value_and_grad(loss, (0, 1))(cameras, points)
    return value, *grads


def _xent(x: Array, labels: Array) -> Array:
    picked = jnp.take_along_axis(x, labels[:, None], 1)[:, 0]
    return w.xent(jax.nn.logsumexp(x, 1), picked, x.mean(1)).mean()


STEPS: dict[str, Step] = {
    "focal": jax.value_and_grad(lambda x, t: w.focal(XP, x, t).mean()),
    "peaks": jax.value_and_grad(lambda b, x, y: w.peaks(XP, jnp.unstack(b), x, y).mean()),
    "peaks-hessian": _peaks_hessian,
    "greeks": _greeks,
    "adam": lambda *state: w.adamw(XP, *state),
    "ciou": jax.value_and_grad(lambda p, t: w.ciou(XP, _columns(p), _columns(t)).mean()),
    "reproject": _reproject,
    "xent": jax.value_and_grad(_xent),
}

_events: Counter[str] = Counter()


class Cpu(Device):
    def wait(self, outputs: Outputs) -> None:
        outputs[0].block_until_ready()  # one executable's outputs are ready together


class Cuda(Cpu):
    """Batches are timed by the host's clock, since JAX shows no stream to record events on."""

    def reset_peak(self) -> None:
        """Loading holds no more on the card than the inputs."""

    def peak_mib(self) -> float:
        return float((jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) / MIB)


DEVICES = {"cpu": Cpu, "cuda": Cuda}


def _configure(words: set[str], f64: bool, device: str) -> None:
    """Must come before the first array, which starts XLA."""
    settings: dict[str, object] = {"jax_enable_x64": f64}
    if device == "cpu":
        os.environ["XLA_FLAGS"] = " ".join(XLA_FLAGS[word] for word in XLA_FLAGS if word in words)
        settings |= {"jax_platforms": "cpu", "jax_cpu_enable_async_dispatch": False}
    else:
        settings["jax_default_matmul_precision"] = "float32"  # its default rounds operands to TF32
    if "shard" in words:
        settings["jax_num_cpu_devices"] = len(os.sched_getaffinity(0))
        settings["jax_cpu_enable_async_dispatch"] = True  # or the devices may take turns
    if "cache" in words:
        settings |= {
            "jax_compilation_cache_dir": str(Path.home() / "jax"),
            "jax_persistent_cache_min_compile_time_secs": 0,
            "jax_persistent_cache_min_entry_size_bytes": -1,
        }
    for name, value in settings.items():
        jax.config.update(name, value)
    jax.monitoring.register_event_listener(lambda event, **_: _events.update([event]))
    if device == "cuda" and jax.default_backend() == "cpu":
        raise Missing(f"{VERSION} finds no GPU")


def _array(array: Array) -> Array:
    return jnp.array(array.view(jnp.bfloat16) if array.dtype == bfloat16.BITS else array)


def build(kind: str, words: set[str], inputs: w.Arrays, device: str) -> Case:
    _configure(words, f64=inputs[0].dtype == "float64", device=device)
    args = jax.block_until_ready([a if "numpy" in words else _array(a) for a in inputs])
    _events.clear()
    if kind in prewritten.KINDS:
        return jax_prewritten.build(kind, words, args)
    if kind in training.KINDS:
        return jax_training.build(kind, words, args)
    if kind in (*loops.KINDS, jacobian.KIND):
        return jax_loops.build(kind, words, args)
    in_place = kind == "adam"
    step = jax.jit(STEPS[kind], donate_argnums=(0, 1, 2) if in_place else ())

    def call() -> Outputs:
        outputs: Outputs = step(*args)
        if in_place:
            args[:3] = outputs
        return outputs

    return call


def from_disk_cache() -> bool:
    hits, misses = (_events[f"/jax/compilation_cache/cache_{end}"] for end in ("hits", "misses"))
    return hits > 0 and misses == 0
