"""The machine: what it is, and the limits that no side can pass."""

import json
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from row import Work

CACHED_BYTES = 2**20  # a call that moves less never waits for memory

Bound = tuple[str, float]  # the limit that binds a call, and the least time that it allows


@dataclass(frozen=True)
class Cpu:
    device: ClassVar[str] = "cpu"
    is_stand_in: ClassVar[bool] = False

    cpu: str
    threads: int
    copy_bandwidth: float  # bytes read plus bytes written, per second
    in_place_bandwidth: float
    f32_fma_rate: float  # per second, counting each lane; f64 has half

    @property
    def name(self) -> str:
        return f"{self.cpu}, {self.threads} threads"

    @property
    def limits(self) -> str:
        return (
            f"{self.copy_bandwidth / 1e9:.1f} GB/s copying, "
            f"{self.in_place_bandwidth / 1e9:.1f} GB/s in place, "
            f"{self.f32_fma_rate / 1e9:.0f} G f32 FMA/s"
        )

    def bound(self, work: Work, bytes_moved: int) -> Bound:
        bandwidth = max(self.copy_bandwidth, self.in_place_bandwidth)
        memory = bytes_moved / bandwidth if bytes_moved > CACHED_BYTES else 0
        fma = work.items * work.fmas / self.f32_fma_rate * (2 if work.dtype == "float64" else 1)
        return ("memory", memory) if memory > fma else ("FMA", fma)


@dataclass(frozen=True)
class Gpu:
    device: ClassVar[str] = "cuda"

    gpu: str
    copy_bandwidth: float | None  # the stand-in driver has none

    @property
    def is_stand_in(self) -> bool:
        return self.copy_bandwidth is None

    @property
    def name(self) -> str:
        return self.gpu

    @property
    def limits(self) -> str:
        return f"{self.copy_bandwidth / 1e9:.0f} GB/s copying" if self.copy_bandwidth else "none"

    def bound(self, work: Work, bytes_moved: int) -> Bound | None:
        if not self.copy_bandwidth or bytes_moved <= CACHED_BYTES:
            return None
        return "memory", bytes_moved / self.copy_bandwidth


Machine = Cpu | Gpu


def measure(device: str, build: Path) -> Machine:
    """Raises CalledProcessError, once the program has said why."""
    program = "fusegrad-limits" if device == "cpu" else "fusegrad-gpu-limits"
    limits = json.loads(subprocess.check_output([build / "bench" / program]))
    return Cpu(_cpu_name(), **limits) if device == "cpu" else Gpu(**limits)


def _cpu_name() -> str:
    info = dict(re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in info or "cpu family" not in info:
        return platform.machine()
    # Virtual machines often give only a brand, and the numbers tell the generation.
    return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"
