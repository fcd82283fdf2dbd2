"""The libraries that fusegrad's users would pick instead, each in the fastest form found for it.

A module with_LIBRARY has a VERSION, a build(kind, words, inputs, device) that returns a Case,
DEVICES that maps each device's name to a class like Device, and a from_disk_cache() that says
whether the process has loaded its kernels and compiled none. It may have a verify(), which raises
after the first call on a CPU if the library is quietly running slowly. One that sets VALUE_ONLY
computes no gradients, and is left out of the ratio.
"""

import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads import Array

MIB = 2**20

Outputs = Sequence[Array]  # the loss, then the gradients
Case = Callable[[], Outputs]  # one call, which may return before its outputs are computed


class Missing(Exception):
    """The library is not installed, or not for this device."""


class Device:
    """How to wait for a library's calls and measure them. This suits blocking calls on a CPU."""

    def wait(self, outputs: Outputs) -> None:
        """Block until they are computed."""

    def time_to_result(self, call: Case) -> float:
        wait = self.wait
        start = time.perf_counter()
        wait(call())
        return time.perf_counter() - start

    def time_batch(self, call: Case, count: int) -> float:
        """The seconds per call, of `count` that are waited for only once."""
        start = time.perf_counter()
        for _ in range(count - 1):
            call()
        self.wait(call())
        return (time.perf_counter() - start) / count

    def to_numpy(self, output: Array) -> NDArray[Any]:
        return np.asarray(output)

    def reset_peak(self) -> None:
        Path("/proc/self/clear_refs").write_text("5")

    def peak_mib(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
