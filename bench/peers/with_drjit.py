"""Dr.Jit's LLVM back end. Words:

symbolic  the loss is summed by a scatter-add inside the kernel, not in a pass of its own
freeze    dr.freeze, which replays kernels without tracing again

drjit_loops.py has more.
"""

from collections.abc import Callable, Sequence
from typing import Any

import drjit as dr
import drjit.llvm.ad as llvm
import numpy as np

import workloads as w
from peers import Case, Device, drjit_loops
from workloads import Array

Step = Callable[..., Sequence[Array]]

VERSION = f"Dr.Jit {dr.__version__} (LLVM {dr.detail.llvm_version()[0]})"
DEVICES = {"cpu": Device}
VECTOR_BYTES = 64
XP = w.Ops(
    exp=dr.exp,
    log=dr.log,
    sqrt=dr.sqrt,
    sin=dr.sin,
    cos=dr.cos,
    erf=dr.erf,
    minimum=dr.minimum,
    maximum=dr.maximum,
    relu=lambda x: dr.select(x > 0, x, 0),
    atan_ratio=lambda y, x: dr.atan(y / x),
    stop_gradient=dr.detach,
    sigmoid=lambda x: dr.rcp(1 + dr.exp(-x)),
    bce=lambda x, t: w.relu(x) - x * t + dr.log(1 + dr.exp(-abs(x))),  # it has no log1p
)


def _peaks(b: Array, x: Array, y: Array) -> Array:
    # Gathered parameters get their gradients by a scatter-add, within the one kernel.
    gathered = [dr.gather(type(b), b, dr.full(llvm.UInt32, k, len(x))) for k in range(len(b))]
    return w.peaks(XP, gathered, x, y)


def _columns(table: Array, width: int) -> list[Array]:
    start, once = dr.arange(llvm.UInt32, len(table) // width) * width, dr.ReduceMode.Permute
    return [dr.gather(type(table), table, start + k, mode=once) for k in range(width)]


def _reproject(
    cameras: Array, points: Array, which_camera: Array, which_point: Array, seen: Array
) -> Array:
    def rows(table: Array, width: int, index: Array) -> list[Array]:
        return list(dr.gather(llvm.ArrayXf64, table, index, shape=(width, len(index))))

    camera, point = rows(cameras, 9, which_camera), rows(points, 3, which_point)
    return w.reproject(XP, camera, point, _columns(seen, 2))


def _xent(x: Array, labels: Array) -> Array:
    real, classes = type(x), len(x) // len(labels)
    top = dr.block_reduce(dr.ReduceOp.Max, dr.detach(x), classes)
    shifted = x - dr.gather(real, top, dr.arange(llvm.UInt32, len(x)) // classes)
    lse = top + dr.log(dr.block_sum(dr.exp(shifted), classes))
    picked = dr.gather(real, x, dr.arange(llvm.UInt32, len(labels)) * classes + labels)
    return w.xent(lse, picked, dr.block_sum(x, classes) / classes)


def _mean_loss_step(loss: Callable[..., Array], sum_mode: Any, wrt: int = 1) -> Step:
    def step(*args: Array) -> Sequence[Array]:
        leaves = [type(array)(array) for array in args[:wrt]]
        dr.enable_grad(leaves)
        values = loss(*leaves, *args[wrt:])
        n = len(values)
        dr.backward_from(values * (1 / n))
        grads = dr.grad(leaves)
        dr.schedule(grads)  # so that the sum launches one kernel for both
        return dr.sum(dr.detach(values), mode=sum_mode) / n, *grads

    return step


def _greeks(*option: Array) -> Sequence[Array]:
    leaves = [type(array)(array) for array in option]
    dr.enable_grad(leaves)
    price = w.call_price(XP, *leaves)
    dr.backward_from(price)
    return dr.detach(price), *dr.grad(leaves)


def _aligned_copy(array: Array) -> Array:
    """Dr.Jit borrows NumPy's memory. A copy by one of its own kernels would warm up LLVM."""
    spare = np.empty(array.nbytes + VECTOR_BYTES, np.uint8)
    copy = spare[-spare.ctypes.data % VECTOR_BYTES :][: array.nbytes].view(array.dtype)
    copy[:] = array
    return copy


def _load(array: Array) -> Array:
    if array.dtype == "int32":
        return llvm.UInt32(_aligned_copy(array.view(np.uint32)))
    return (llvm.Float64 if array.dtype == "float64" else llvm.Float)(_aligned_copy(array.ravel()))


def build(kind: str, words: set[str], inputs: w.Arrays, device: str) -> Case:
    args = [_load(array) for array in inputs]
    dr.eval(args)
    dr.sync_thread()

    sum_mode = "symbolic" if "symbolic" in words else "evaluated"
    steps: dict[str, Step] = {
        "focal": _mean_loss_step(lambda x, t: w.focal(XP, x, t), sum_mode),
        "peaks": _mean_loss_step(_peaks, sum_mode),
        "greeks": _greeks,
        "adam": lambda *state: w.adamw(XP, *state),
        "ciou": _mean_loss_step(lambda p, t: w.ciou(XP, _columns(p, 4), _columns(t, 4)), sum_mode),
        "reproject": _mean_loss_step(_reproject, sum_mode, wrt=2),
        "xent": _mean_loss_step(_xent, sum_mode),
        **drjit_loops.steps(words),
    }
    step = dr.freeze(steps[kind]) if "freeze" in words else steps[kind]

    def call() -> Sequence[Array]:
        outputs: Sequence[Array] = step(*args)
        dr.eval(outputs)
        dr.sync_thread()
        if kind == "adam":
            args[:3] = outputs
        return outputs

    return call


def from_disk_cache() -> bool:
    _launches, loaded, compiled = dr.detail.launch_stats()
    return bool(loaded and not compiled)
