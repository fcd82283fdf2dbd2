"""PyTorch, eager unless told otherwise. Words:

compile  torch.compile over torch.func.grad, which makes forward and backward one graph
fast     inductor's fast-maths flags, and on the CPU subnormals flushed to zero
tune     inductor times several forms of each product or GPU kernel, and keeps the best
cpp      the compiled kernels are called from C++, and not from Python
graph    the call is captured in a CUDA graph and replayed; not for one that works in place
flip     arrays of structs are transposed around the step in each call, so that its loops vectorize
fused    torch.optim's fused Adam or AdamW

torch_prewritten.py has more.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

import bfloat16
import loops
import prewritten
import sparse
import training
import workloads as w
from peers import (
    MIB,
    Case,
    Device,
    Missing,
    Outputs,
    torch_loops,
    torch_prewritten,
    torch_sparse,
    torch_training,
)

Step = Callable[..., Sequence[Tensor]]

VERSION = f"PyTorch {torch.__version__}"
XP = w.Ops(
    exp=torch.exp,
    log=torch.log,
    sqrt=torch.sqrt,
    sin=torch.sin,
    cos=torch.cos,
    erf=torch.erf,
    minimum=torch.minimum,
    maximum=torch.maximum,
    relu=torch.relu,
    atan_ratio=lambda y, x: torch.atan(y / x),
    stop_gradient=torch.detach,
    sigmoid=torch.sigmoid,
    bce=lambda x, t: binary_cross_entropy_with_logits(x, t, reduction="none"),
)


def _reproject(
    cameras: Tensor, points: Tensor, which_camera: Tensor, which_point: Tensor, seen: Tensor
) -> Tensor:
    camera, point = cameras.index_select(0, which_camera), points.index_select(0, which_point)
    return w.reproject(XP, camera.unbind(1), point.unbind(1), seen.unbind(1)).mean()


def _xent(x: Tensor, labels: Tensor) -> Tensor:
    picked = x.gather(1, labels.long()[:, None])[:, 0]
    return w.xent(x.logsumexp(1), picked, x.mean(1)).mean()


# Each loss, and how many of its leading inputs are differentiated.
LOSSES: dict[str, tuple[Callable[..., Tensor], int]] = {
    "focal": (lambda x, t: w.focal(XP, x, t).mean(), 1),
    "peaks": (lambda b, x, y: w.peaks(XP, b.unbind(), x, y).mean(), 1),
    "greeks": (lambda *option: w.call_price(XP, *option), 5),
    "ciou": (lambda p, t: w.ciou(XP, p.unbind(1), t.unbind(1)).mean(), 1),
    "ciou-flipped": (lambda p, t: w.ciou(XP, p.unbind(), t.unbind()).mean(), 1),
    "reproject": (_reproject, 2),
    "xent": (_xent, 1),
}

# What words add to inductor's options, on each device.
OPTIONS: dict[str, dict[str, dict[str, Any]]] = {
    "cpu": {
        "fast": {
            "cpp.enable_unsafe_math_opt_flag": True,
            "cpp.enable_floating_point_contract_flag": "fast",
        },
        "tune": {"max_autotune": True},
        "cpp": {"cpp_wrapper": True},
    },
    "cuda": {
        "fast": {"use_fast_math": True},
        "tune": {"max_autotune": True, "coordinate_descent_tuning": True},
    },
}


class Cpu(Device):
    def to_numpy(self, output: Tensor) -> NDArray[Any]:
        bits = output.view(torch.uint16) if output.dtype == torch.bfloat16 else output
        return super().to_numpy(bits)


class Cuda(Cpu):
    def __init__(self) -> None:
        self._stream = torch.cuda.current_stream()  # quicker to wait for than the whole device

    def wait(self, outputs: Outputs) -> None:
        self._stream.synchronize()

    def time_batch(self, call: Case, count: int) -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(count):
            call()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop) / 1e3 / count)

    def to_numpy(self, output: Tensor) -> NDArray[Any]:
        return super().to_numpy(output.detach().cpu())

    def reset_peak(self) -> None:
        torch.cuda.reset_peak_memory_stats()

    def peak_mib(self) -> float:
        return float(torch.cuda.max_memory_allocated() / MIB)


DEVICES = {"cpu": Cpu, "cuda": Cuda}


class _Replay:
    """A call as a CUDA graph. Unlike inductor's own graphs, it copies no inputs."""

    def __init__(self, call: Case) -> None:
        self._call = call  # it owns the inputs, which the graph knows only by address
        side_stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(side_stream):
            for _ in range(3):  # compiling and tuning cannot be captured
                call()
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._outputs = call()

    def run(self) -> Outputs:
        self._graph.replay()
        return self._outputs


def _autograd_step(kind: str, args: list[Tensor]) -> Step:
    loss, wrt = LOSSES[kind]
    leaves = [leaf.requires_grad_() for leaf in args[:wrt]]
    seed = torch.ones_like(args[0]) if kind == "greeks" else None

    def step(*values: Tensor) -> Sequence[Tensor]:
        value = loss(*values)
        return value.detach(), *torch.autograd.grad(value, leaves, seed)

    return step


def _functional_step(kind: str) -> Step:
    loss, wrt = LOSSES[kind]

    def total(*values: Tensor) -> tuple[Tensor, Tensor]:
        value = loss(*values)
        return value.sum(), value

    def step(*values: Tensor) -> Sequence[Tensor]:
        grads, value = torch.func.grad(total, tuple(range(wrt)), has_aux=True)(*values)
        return value, *grads

    return step


def _autograd_hessian(b: Tensor, x: Tensor, y: Tensor) -> Sequence[Tensor]:
    leaves = [parameter.requires_grad_() for parameter in b.detach().unbind()]
    value = w.peaks(XP, leaves, x, y).mean()
    slopes = torch.autograd.grad(value, leaves, create_graph=True)
    upper = [torch.autograd.grad(s, leaves[i:], retain_graph=True) for i, s in enumerate(slopes)]
    return value.detach(), torch.stack(slopes).detach(), _symmetric(upper)


def _functional_hessian(b: Tensor, x: Tensor, y: Tensor) -> Sequence[Tensor]:
    """The upper triangle, by reverse mode twice. torch.func.jacfwd took over twice as long."""

    def loss(*parameters: Tensor) -> Tensor:
        return w.peaks(XP, parameters, x, y).mean()

    parameters, every = b.unbind(), tuple(range(len(b)))
    slopes, value = torch.func.grad_and_value(loss, every)(*parameters)
    upper = [torch.func.grad(torch.func.grad(loss, i), every[i:])(*parameters) for i in every]
    return value, torch.stack(slopes), _symmetric(upper)


def _symmetric(upper: Sequence[Sequence[Tensor]]) -> Tensor:
    """From rows that each start at the diagonal."""
    n = len(upper)
    entries = [upper[min(i, j)][abs(i - j)] for i in range(n) for j in range(n)]
    return torch.stack(entries).view(n, n)


def _adam_step(p: Tensor, m: Tensor, v: Tensor, g: Tensor) -> Sequence[Tensor]:
    for old, new in zip((p, m, v), w.adamw(XP, p, m, v, g), strict=True):
        old.copy_(new)
    return p, m, v


def _fused_adam(p: Tensor, m: Tensor, v: Tensor, g: Tensor) -> Case:
    p.grad = g
    optimizer = torch.optim.AdamW([p], w.LR, (w.BETA1, w.BETA2), w.ADAM_EPS, w.DECAY, fused=True)
    steps_taken = torch.tensor(w.STEP - 1.0, device=p.device)
    optimizer.state[p] = {"step": steps_taken, "exp_avg": m, "exp_avg_sq": v}

    def call() -> Sequence[Tensor]:
        optimizer.step()
        return p, m, v

    return call


def _step(kind: str, words: set[str], args: list[Tensor]) -> Step:
    if kind == "adam":
        return _adam_step
    if kind == "peaks-hessian":
        return _functional_hessian if "compile" in words else _autograd_hessian
    return _functional_step(kind) if "compile" in words else _autograd_step(kind, args)


def _between_transposes(step: Step) -> Step:
    def flipped(*values: Tensor) -> Sequence[Tensor]:
        loss, gradient = step(*(value.T.contiguous() for value in values))
        return loss, torch.stack(gradient.unbind(), 1)

    return flipped


def _jit(step: Step, words: set[str], device: str) -> Step:
    if "compile" not in words:
        return step
    importlib.import_module("torch._inductor.compile_fx")  # or the first call would pay for it
    options: dict[str, Any] = {}
    for word in words:
        options |= OPTIONS[device].get(word, {})
    compiled: Step = torch.compile(step, fullgraph=True, dynamic=False, options=options)
    return compiled


def _tensor(array: NDArray[Any], device: str) -> Tensor:
    tensor = torch.tensor(array, device=device)
    return tensor.view(torch.bfloat16) if array.dtype == bfloat16.BITS else tensor


def build(kind: str, words: set[str], inputs: w.Arrays, device: str) -> Case:
    if device == "cuda" and not torch.cuda.is_available():
        raise Missing(f"{VERSION} finds no GPU")
    if device == "cpu" and "fast" in words:
        torch.set_flush_denormal(True)  # before its threads start, since they inherit the mode
    args = [_tensor(array, device) for array in inputs]
    if kind in prewritten.KINDS:
        return torch_prewritten.build(kind, words, lambda step: _jit(step, words, device), args)
    if kind in training.KINDS:
        return torch_training.build(kind, words, lambda step: _jit(step, words, device), args)
    if kind == sparse.PRODUCT:
        return torch_sparse.build(words, lambda step: _jit(step, words, device), args)
    if kind in loops.PAIRS:
        return torch_loops.build(kind, lambda step: _jit(step, words, device), args)
    if "fused" in words:
        return _fused_adam(*args)
    step = _step(f"{kind}-flipped" if "flip" in words else kind, words, args)
    step = _jit(step, words, device)
    if "flip" in words:
        step = _between_transposes(step)

    def call() -> Outputs:
        return step(*args)

    return _Replay(call).run if "graph" in words else call


def verify() -> None:
    # Inductor says nothing when its probe for vector instructions fails to build.
    isa = sys.modules.get("torch._inductor.cpu_vec_isa")
    if isa and not isa.pick_vec_isa():
        raise RuntimeError("inductor found no vector instructions: this would time scalar code")


def from_disk_cache() -> bool:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return bool(dynamo and dynamo.counters["inductor"]["fxgraph_cache_hit"])
