"""PyKeOps under PyTorch's autograd, for the sums over pairs. It is compiled for this CPU."""

import importlib
import importlib.metadata
import os

import torch
from torch import Tensor

import loops
from peers import Case, Device, Outputs
from workloads import Array, Arrays

os.environ["CXXFLAGS"] = "-march=native -ffast-math"  # KeOps reads this as it is imported.
LazyTensor = importlib.import_module("pykeops.torch").LazyTensor

VERSION = f"PyKeOps {importlib.metadata.version('pykeops')}"
DEVICES = {"cpu": Device}


def _distances(x: Tensor, y: Tensor) -> Array:
    return LazyTensor(x[:, None]).sqdist(LazyTensor(y[None]))


def _kernel_sum(x: Tensor, y: Tensor) -> Array:
    return (loops.DECAY * _distances(x, y)).exp().sum(1).square().mean()


def _chamfer(x: Tensor, y: Tensor) -> Array:
    """KeOps has no slope for a minimum, so it only finds the pairs."""
    squares = _distances(x.detach(), y.detach())
    offsets = x - y[squares.argmin(1)[:, 0]], y - x[squares.argmin(0)[:, 0]]
    return sum(offset.square().sum(1).mean() for offset in offsets)


def build(kind: str, words: set[str], inputs: Arrays, device: str) -> Case:
    clouds = [torch.tensor(array, requires_grad=True) for array in inputs]
    loss = {loops.KERNEL_SUM: _kernel_sum, loops.CHAMFER: _chamfer}[kind]

    def call() -> Outputs:
        value = loss(*clouds)
        return value.detach(), *torch.autograd.grad(value, clouds)

    return call


def from_disk_cache() -> bool:
    return False
