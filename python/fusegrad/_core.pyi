from collections.abc import Callable
from typing import Any, NewType, TypeAlias

from numpy.typing import NDArray

Device = NewType("Device", object)
Function = NewType("Function", object)
Tensor = NewType("Tensor", object)

Shape: TypeAlias = tuple[int, ...]
Raw: TypeAlias = bytes | float  # an expression
Address: TypeAlias = tuple[int, int, Shape, Shape]  # with type, shape, and strides or ()
Operand: TypeAlias = int | float | NDArray[Any] | Address | Tensor | None

# Device, model, parameters, [*inputs, observed, weights], whether those are absolute, loss, scale,
# point loss, a bit for each fixed parameter, tolerance, evaluations and progress.
Problem: TypeAlias = tuple[
    Device,
    Function,
    int,
    list[Operand],
    bool,
    int,
    float,
    Function | None,
    int,
    float,
    int,
    object,
    bool,
]

# How to read, from what, the name, key or function to read with, and what that gave or raised.
Guard: TypeAlias = tuple[int, object, object, object]

version: str

def guards_hold(guards: tuple[Guard, ...], /) -> bool: ...
def open_device(name: str, /) -> Device: ...
def stream(device: Device, new: int = ..., /) -> int: ...
def synchronize(device: Device, /) -> None: ...
def release_memory(device: Device, /) -> None: ...
def launches(device: Device, /) -> int: ...

# These two give a tensor with its type and shape.
def empty(device: Device, dtype: int, shape: Shape, /) -> tuple[Tensor, int, Shape]: ...
def from_dlpack(device: Device, capsule: object, /) -> tuple[Tensor, int, Shape]: ...
def to_dlpack(tensor: Tensor, stream: int, is_versioned: bool, /) -> object: ...
def transfer(device: Device, one: list[Operand], host: NDArray[Any], is_write: bool, /) -> None: ...
def build(name: str, operands: list[Raw], /) -> bytes: ...
def plain_value(raw: Raw, /) -> float: ...

# Also gives the function's key, and the components that it reads of each input.
def trace(
    callback: Callable[[list[bytes]], list[Raw]], n_inputs: int, n_outputs: int, /
) -> tuple[Function, bytes, Shape]: ...

# After the inputs, `all` has: nothing; outputs; grads, loss and Hessian; grads and cotangents;
# products and tangents.
def output_shapes(device: Device, f: Function, all: list[Operand], /) -> list[Shape]: ...
def map(device: Device, f: Function, all: list[Operand], fast: bool, /) -> None: ...
def loss(device: Device, f: Function, all: list[Operand], fast: bool, reduce: int, /) -> None: ...
def vjp(device: Device, f: Function, all: list[Operand], fast: bool, /) -> None: ...
def hvp(device: Device, f: Function, all: list[Operand], fast: bool, reduce: int, /) -> None: ...
def jacobian(
    call: tuple[Device, Function, list[Operand], bool], wrt: tuple[int, ...], /
) -> None: ...
def jacobian_shape(
    call: tuple[Device, Function, list[Operand]], wrt: tuple[int, ...], /
) -> tuple[int, ...]: ...

# `results` is in the order of the enums in core/fits.c. One fit gives stop, iterations, cost, rss.
def fit_one(
    problem: Problem, host: Device, results: list[Operand], /
) -> tuple[int, int, float, float]: ...
def fit_many(problem: Problem, axis: int, results: list[Operand], /) -> None: ...
