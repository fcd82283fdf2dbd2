"""Memory of our own, for results that another library then takes over, and for using a GPU."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _place
from ._place import DTYPE_NAMES, Place


class Array:
    """An array on a device. It has no arithmetic: pass it to fusegrad, or share it by DLPack."""

    def __init__(self, place: Place, tensor: _core.Tensor, code: int, shape: tuple[int, ...]):
        self._place, self._tensor, self._code = place, tensor, code
        self.shape = shape

    @property
    def dtype(self) -> str:
        return DTYPE_NAMES[self._code]

    @property
    def device(self) -> str:
        return self._place.name

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy on the host, after the device's earlier work."""
        if copy is False:
            raise ValueError("this makes a copy; np.from_dlpack() shares an array on the cpu")
        host = np.empty(self.shape, self.dtype)
        _core.transfer(self._place.device, [self._tensor], host, False)
        return np.asarray(host, dtype)

    def __float__(self) -> float:
        return float(self.__array__().item())

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_place.CPU, 0) if self._place.gpu is None else (_place.CUDA, self._place.gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"a fusegrad array is only shared as it is, on {self.device}")
        if stream == -1:  # the consumer sees to the order itself
            stream = _core.stream(self._place.device)
        is_versioned = max_version is not None and max_version[0] >= 1
        waiting = 0 if stream is None or stream == _place.LEGACY_STREAM else stream
        return _core.to_dlpack(self._tensor, waiting, is_versioned)

    def __repr__(self) -> str:
        return f"<fusegrad.Array of {self.dtype} {self.shape} on {self.device}>"


def empty(place: Place, dtype: int, shape: tuple[int, ...]) -> Array:
    return Array(place, *_core.empty(place.device, dtype, shape))


def from_dlpack(array: Any) -> Array:
    """Shares another library's array, whose memory then lasts as long as the result."""
    place = _place.of_dlpack(array)
    stream = None if place.gpu is None else _core.stream(place.device) or _place.LEGACY_STREAM
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # DLPack asks for this retry, for libraries from before its version 1
        capsule = array.__dlpack__(stream=stream)
    return Array(place, *_core.from_dlpack(place.device, capsule))
