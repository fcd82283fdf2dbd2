"""Element types, and the devices that this process has opened."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import operator
import os
import sys
import threading
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from . import _core

# In the order of fg_dtype.
DTYPE_NAMES = (
    *("float32", "float64", "int32", "int64", "float16", "bfloat16"),
    *("bool", "uint8", "int16", "uint16"),
)
F32, F64, I32, I64, F16, BF16, BOOL, U8, I16, U16 = range(len(DTYPE_NAMES))
FLOATING = frozenset((F32, F64, F16, BF16))

# As DLPack numbers them.
CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
LEGACY_STREAM = 1


@dataclass(eq=False)
class Place:
    """A device handle, which on a GPU queues its work on one stream."""

    name: str
    device: _core.Device
    gpu: int | None = None
    process: int = field(default_factory=os.getpid)  # that opened it


_opened: dict[tuple[int | None, int | None], Place] = {}
_max_steps: int | None = None  # as set_max_steps() last set it


def _open(name: str) -> _core.Device:
    device = _core.open_device(name)
    if _max_steps is not None:
        _core.set_max_steps(device, _max_steps)
    return device


def host() -> Place:
    return _opened.get((None, None)) or _opened.setdefault((None, None), Place("cpu", _open("cpu")))


def _renew_host() -> None:
    """A thread that the child lacks may have held the handle's lock, so it is never closed."""
    if (place := _opened.get((None, None))) and _had_threads:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(place.device))
        place.device = _open("cpu")


def _note_threads() -> None:
    global _had_threads
    _had_threads = threading.active_count() > 1


_had_threads = False
os.register_at_fork(before=_note_threads, after_in_child=_renew_host)


def gpu(number: int, stream: int | None = None) -> Place:
    """Each stream has a handle, so that it shares scratch memory with no other."""
    if (number, stream) not in _opened:
        _load_nvrtc_of_wheels()
        device = _open(f"cuda:{number}")
        if stream is not None:
            _core.stream(device, stream)
        _opened.setdefault((number, stream), Place(f"cuda:{number}", device, number))
    return _opened[number, stream]


def named(name: str) -> Place:
    kind, _, number = name.partition(":")
    if name == "cpu":
        return host()
    if name == "cuda" or (kind == "cuda" and number.isdecimal()):
        return gpu(int(number or 0))
    raise ValueError(f"the device must be 'cpu', 'cuda' or 'cuda:N', and not {name!r}")


def of_dlpack(array: Any) -> Place:
    kind, number = array.__dlpack_device__()
    if kind in (CPU, CUDA_HOST):
        return host()
    if kind in (CUDA, CUDA_MANAGED):
        return gpu(number)
    raise TypeError(f"the array is on DLPack's device {kind}, but must be on a CPU or CUDA")


@cache
def _load_nvrtc_of_wheels() -> None:
    """PyTorch, JAX and CuPy install it as a wheel. Once it is loaded, the library finds it."""
    for folder in sys.path:
        for library in sorted(Path(folder).glob("nvidia/*/lib/libnvrtc*.so.*")):
            if ".alt." not in library.name:
                with contextlib.suppress(OSError):  # the library says so, if it finds no other
                    ctypes.CDLL(str(library))


def synchronize() -> None:
    """Waits for the work on every GPU, and raises the IndexError of any bad index in it."""
    for place in list(_opened.values()):
        _core.synchronize(place.device)


def release_memory() -> None:
    """Gives back what every device keeps for later calls: scratch memory, and a GPU's pool."""
    for place in list(_opened.values()):
        if place.gpu is None or place.process == os.getpid():  # a forked child has no GPU
            _core.release_memory(place.device)


def max_steps() -> int:
    if _max_steps is not None:
        return _max_steps
    return int(os.environ.get("FUSEGRAD_MAX_STEPS") or _core.DEFAULT_MAX_STEPS)


def set_max_steps(steps: int) -> int:
    """Sets how many steps a while_loop() may take, on every device, and gives the former limit."""
    global _max_steps
    if not 0 <= (steps := operator.index(steps)) < _core.MAX_LOOP_STEPS:
        raise ValueError(f"steps is {steps}, but must be from 0 to 2**40 - 1")
    former, _max_steps = max_steps(), steps
    for place in list(_opened.values()):
        _core.set_max_steps(place.device, steps)
    return former


@atexit.register
def _report_pending_errors() -> None:
    """No later call can raise what a GPU's last calls recorded. A forked child has no GPU."""
    for place in list(_opened.values()):
        if place.gpu is not None and place.process == os.getpid():
            try:
                _core.synchronize(place.device)
            except (IndexError, RuntimeError, ValueError) as error:
                kind = type(error).__name__
                print(f"fusegrad: {kind} on {place.name} at exit: {error}", file=sys.stderr)


def launches() -> int:
    """How many kernels this process has run."""
    return sum(_core.launches(place.device) for place in list(_opened.values()))
