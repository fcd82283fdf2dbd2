"""A call's arguments as operands, and its results as arrays of the library that they came from."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _array, _core, _place
from ._array import Array
from ._expr import Expr
from ._place import BF16, DTYPE_NAMES, F16, F32, F64, FLOATING, Place

Shape = tuple[int, ...]
NUMBER = -1  # the type of a plain number, which has no say in that of the call

NUMPY_CODES = {np.dtype(name): code for code, name in enumerate(DTYPE_NAMES) if code != BF16}
NUMPY_TYPES = {code: dtype for dtype, code in NUMPY_CODES.items()}
PLAIN_ARRAYS = (np.ndarray, np.memmap)
NUMBERS = (float, int, np.bool_, numbers.Real)
WIDER = {"int8": np.int16, "uint32": np.int64}


def as_numpy(value: object) -> NDArray[Any]:
    """Copies only what kernels cannot read: other byte orders, odd addresses, and two types."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask: pass its data and its mask apart")
    if isinstance(value, Expr):
        raise TypeError("a call cannot be traced: call the plain function, or use fg.derivative()")
    array = np.asarray(value)
    dtype = np.dtype(WIDER.get(array.dtype.name, array.dtype)).newbyteorder("=")
    if dtype not in NUMPY_CODES:
        raise TypeError(f"fusegrad has no type for a {type(value).__name__} of {array.dtype}")
    return np.require(array, np.dtype(dtype.name), "A")


class NumPy:
    """Also the base of the other libraries, which differ in how they make results."""

    place: Place

    def __init__(self, place: Place) -> None:
        self.place = place

    def empty(self, shape: Shape, dtype: int) -> tuple[Any, _core.Operand]:
        array = np.empty(shape, NUMPY_TYPES[dtype])
        return array, array

    def finish(self, result: Any) -> Any:
        return result if result.ndim else result[()]

    def holding(self, values: NDArray[Any]) -> tuple[Any, _core.Operand]:
        result, operand = self.empty(values.shape, NUMPY_CODES[values.dtype])
        _core.transfer(self.place.device, [operand], np.ascontiguousarray(values), True)
        return result, operand


class Fusegrad(NumPy):
    """Our own arrays."""

    def empty(self, shape: Shape, dtype: int) -> tuple[Array, _core.Operand]:
        array = _array.empty(self.place, dtype, shape)
        return array, array._tensor

    def finish(self, result: Any) -> Any:
        return result


class DLPack(Fusegrad):
    """JAX, CuPy and others, whose own from_dlpack() takes over our results."""

    def __init__(self, example: Any) -> None:
        super().__init__(_place.of_dlpack(example))
        home = sys.modules[type(example).__module__.partition(".")[0]]
        namespace = getattr(example, "__array_namespace__", lambda: home)()
        self._adopt = getattr(namespace, "from_dlpack", None)

    def finish(self, result: Any) -> Any:
        return self._adopt(result) if self._adopt else result


class PyTorch(NumPy):
    """By address, on PyTorch's current stream and from its allocator, so that nothing waits."""

    def __init__(self, device: Any) -> None:
        self._torch, self._device = sys.modules["torch"], device
        if device.type == "cuda":
            if self._torch.cuda.is_current_stream_capturing():
                raise RuntimeError("fusegrad's calls cannot be captured in a CUDA graph")
            stream = self._torch.cuda.current_stream(device).cuda_stream
            super().__init__(_place.gpu(device.index, stream))
        elif device.type == "cpu":
            super().__init__(_place.host())
        else:
            raise TypeError(f"the tensor is on {device}, but must be on the CPU or on CUDA")

    @staticmethod
    def dtype(code: int) -> Any:
        return getattr(sys.modules["torch"], DTYPE_NAMES[code])

    @staticmethod
    @cache
    def codes() -> dict[Any, int]:
        return {PyTorch.dtype(code): code for code in range(len(DTYPE_NAMES))}

    @staticmethod
    def address(tensor: Any) -> _core.Address:
        code = PyTorch.codes().get(tensor.dtype)
        if code is None:
            raise TypeError(f"fusegrad has no type for a tensor of {tensor.dtype}")
        if tensor.layout != sys.modules["torch"].strided or tensor.is_nested:
            raise TypeError("a sparse or nested tensor has no strides: make it dense")
        return tensor.data_ptr(), code, tuple(tensor.shape), tensor.stride()

    def empty(self, shape: Shape, dtype: int) -> tuple[Any, _core.Operand]:
        tensor = self._torch.empty(shape, dtype=self.dtype(dtype), device=self._device)
        return tensor, (tensor.data_ptr(), dtype, shape, ())

    def finish(self, result: Any) -> Any:
        return result


class Arguments:
    """The operands, types and shapes of a call's arguments. It keeps their memory alive."""

    __slots__ = ("_held", "dtypes", "library", "operands", "shapes")
    library: NumPy

    def __init__(self, values: Sequence[Any]) -> None:
        self.operands: list[_core.Operand] = []
        self.dtypes: list[int] = []
        self.shapes: list[Shape] = []
        self._held: list[Any] = []
        self.library = _library_of(values)
        for value in values:
            operand, dtype, shape = self._convert(value)
            self.operands.append(operand)
            self.dtypes.append(dtype)
            self.shapes.append(shape)

    def _convert(self, value: Any) -> tuple[_core.Operand, int, Shape]:
        place = self.library.place
        if type(value) in PLAIN_ARRAYS and place.gpu is None:
            dtype = NUMPY_CODES.get(value.dtype)
            if dtype is not None and value.flags.aligned:
                return value, dtype, value.shape
        if _is_tensor(value):
            if place.gpu is not None and value.is_cpu and value.ndim == 0:
                return float(value.item()), NUMBER, ()
            _require_place(place, "cpu" if value.is_cpu else str(value.device))
            self._held.append(value := value.resolve_neg() if value.is_neg() else value)
            address = PyTorch.address(value)
            return address, address[1], address[2]
        if isinstance(value, NUMBERS):
            return float(value), NUMBER, ()
        if _is_foreign(value):
            array = value if isinstance(value, Array) else _array.from_dlpack(value)
            _require_place(place, array.device)
            if array._place is not place:
                raise TypeError("on a GPU, PyTorch's tensors cannot mix with other libraries'")
            return array._tensor, array._code, array.shape
        host = as_numpy(value)
        copy, operand = (host, host) if place.gpu is None else self.library.holding(host)
        self._held.append(copy)
        return operand, NUMPY_CODES[host.dtype], host.shape

    def add(self, value: Any) -> _core.Operand:
        """One more operand, which has no say in the call's type or library."""
        return None if value is None else self._convert(value)[0]

    @property
    def dtype(self) -> int:
        """That of a loss."""
        if F64 in self.dtypes:
            return F64
        return (
            F32
            if type(self.library) is not NumPy or F32 in self.dtypes or F16 in self.dtypes
            else F64
        )

    @property
    def map_dtype(self) -> int:
        arrays = (t for t, shape in zip(self.dtypes, self.shapes, strict=True) if shape)
        return map_dtype_of(self.dtype, arrays)


def map_dtype_of(loss_dtype: int, array_dtypes: Iterable[int]) -> int:
    """A map of 16-bit arrays gives the same type. Scalars do not widen it, so are not listed."""
    kinds = set(array_dtypes) & FLOATING
    return kinds.pop() if len(kinds) == 1 and loss_dtype == F32 else loss_dtype


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_foreign(value: object) -> bool:
    return hasattr(value, "__dlpack_device__") and not isinstance(value, np.ndarray)


def _require_place(place: Place, name: str) -> None:
    if name != place.name:
        raise ValueError(f"the arguments are on {place.name} and on {name}, but need one device")


@cache
def _numpy() -> NumPy:
    return NumPy(_place.host())


def _library_of(values: Sequence[Any]) -> NumPy:
    """That of the first array which is not NumPy's."""
    for value in values:
        if type(value) in PLAIN_ARRAYS or type(value) is float:
            continue
        if _is_tensor(value):
            elsewhere = (each.device for each in values if _is_tensor(each) and not each.is_cpu)
            return PyTorch(next(elsewhere, value.device))
        if _is_foreign(value):
            return Fusegrad(value._place) if isinstance(value, Array) else DLPack(value)
    return _numpy()


def to_device(array: object, device: str) -> Array:
    """A copy of a NumPy array on "cpu", "cuda" or "cuda:N"."""
    host = as_numpy(array)
    copy: Array = Fusegrad(_place.named(device)).holding(host)[0]
    return copy
