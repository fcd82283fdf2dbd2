"""Running one side of a row, ours or a peer's, in processes of its own.

Every side is a program that takes KIND, FOLDER and DEVICE and follows one protocol:

1. It loads FOLDER/input-K.npy, makes its first call and writes FOLDER/output-K.bin.
2. It prints a line of JSON with version, first_seconds, from_disk_cache and peak_mib. A peer that
   is not installed prints only why, as missing, and ends.
3. For each line of SECONDS and BATCH on standard input, it repeats the call for that long and
   prints a line of JSON with the least time as seconds. With a BATCH of 0 it waits for each call;
   otherwise it queues that many, waits once, and takes the time per call.

So a result is checked here, in one place, before its side is told to start timing. On the stand-in
driver our side makes every kind of call, but its replies hold no times.
"""

import json
import os
import site
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from machine import Machine
from peers import Missing
from problem import Failure, Problem
from row import Timing

Figures = dict[str, Any]

THREADS = len(os.sched_getaffinity(0))
MAX_STARTS = 7  # processes per side in a start-up row

# Peers allocate in every call. These let malloc keep freed memory, on huge pages, as our side's
# tensors are kept.
WARM_MALLOC = (
    "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0xffffffffffff:glibc.malloc.hugetlb=1"
)


@dataclass(frozen=True)
class Side:
    name: str
    command: tuple[str, ...]
    warm_environment: dict[str, str]


def ours(kind: str, build: Path) -> Side:
    if kind == "python":
        command = ("env", f"PYTHONPATH={build / 'python'}", *_in_python("fusegrad"))
        return Side("fusegrad", command, {"GLIBC_TUNABLES": WARM_MALLOC})
    if kind == "mpi":
        launch = ("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2")
        program = str(build / "bench" / "fusegrad-bench-mpi")
        return Side("fusegrad", ("env", "FUSEGRAD_THREADS=1", *launch, program), {})
    return Side("fusegrad", (str(build / "bench" / "fusegrad-bench"),), {})


def peer(name: str, device: str, build: Path) -> Side:
    if name == "two-threads":
        return Side(name, ("env", "FUSEGRAD_THREADS=2", *ours("c", build).command), {})
    return Side(name, _in_python(name), {"GLIBC_TUNABLES": WARM_MALLOC} if device == "cpu" else {})


def _in_python(library: str) -> tuple[str, ...]:
    return sys.executable, "-m", "peers", library


@dataclass(frozen=True)
class Runner:
    machine: Machine
    scratch: Path
    seconds: float  # spent on each side's calls
    deadline: float  # on the monotonic clock
    patience: float  # the most seconds for one process, so that a hang leaves time for the rest

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def measure(self, side: Side, problem: Problem, timing: Timing) -> Figures:
        """A side's figures, with its least time as "seconds". Raises Failure or Missing."""
        # Rows share a cache, so that inductor probes its toolchain once.
        shared_cache = self.scratch / "cache"
        shared_cache.mkdir(exist_ok=True)
        if timing is Timing.WARM:
            return self._run(side, problem, shared_cache, f"{self.seconds} 0\n")
        if timing is Timing.QUEUED:
            batch = 2 if self.machine.is_stand_in else problem.work.batch
            return self._run(side, problem, shared_cache, f"{self.seconds} {batch}\n")
        if timing is Timing.RESTART:
            self._run(side, problem, shared_cache)
        return self._quickest_start(side, problem, None if timing is Timing.COLD else shared_cache)

    def _quickest_start(self, side: Side, problem: Problem, warm_cache: Path | None) -> Figures:
        starts: list[Figures] = []
        while len(starts) < MAX_STARTS and sum(s["first_seconds"] for s in starts) < self.seconds:
            start = self._run(side, problem, warm_cache or Path(tempfile.mkdtemp(dir=self.scratch)))
            if start["from_disk_cache"] != bool(warm_cache):
                raise Failure(f"its disk cache was {'missed' if warm_cache else 'warm'}")
            starts.append(start)
        quickest = min(starts, key=lambda start: start["first_seconds"])
        return quickest | {"seconds": quickest["first_seconds"]}

    def _run(self, side: Side, problem: Problem, cache: Path, request: str = "") -> Figures:
        """One process: its first call, checked, then warm calls if there is a request for them."""
        limit = min(self.patience, self.seconds_left)
        if limit <= 0:
            raise Failure("no time was left")
        with (
            tempfile.TemporaryFile("w+", errors="replace") as log,
            subprocess.Popen(
                [*side.command, problem.work.kind, problem.folder, self.machine.device],
                cwd=Path(__file__).parent,
                env=environment(cache) | (side.warm_environment if request else {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            ) as process,
            _killed_after(limit, process) as expired,
        ):
            assert process.stdout
            figures: Figures = {}
            if (first_reply := process.stdout.readline()).endswith("\n"):
                figures = json.loads(first_reply)
                if "missing" in figures:
                    raise Missing(figures["missing"])
                figures["error"] = problem.check_outputs()
            warm_reply, _ = process.communicate(request)
            if process.returncode or not figures:
                ending = f"exit status {process.returncode}"
                if expired.is_set():
                    ending = f"stopped after {limit:.0f} s"
                log.seek(0)
                raise Failure(f"{ending}\n{log.read()[-4000:]}".strip())
        if request:
            figures |= json.loads(warm_reply)
        return figures


@contextmanager
def _killed_after(seconds: float, process: subprocess.Popen[str]) -> Iterator[threading.Event]:
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        process.kill()

    timer = threading.Timer(seconds, expire)
    timer.start()
    try:
        yield expired
    finally:
        timer.cancel()
        process.kill()  # if it is still there, its result was wrong


def environment(cache: Path) -> dict[str, str]:
    """Every place where a side may keep kernels lies within `cache`."""
    places = ("HOME", "TMPDIR", "XDG_CACHE_HOME")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return {
        **os.environ,
        **dict.fromkeys(places, str(cache)),
        "PYTHONUSERBASE": site.getuserbase(),  # packages under the real home stay in reach
        "HF_HOME": os.environ.get("HF_HOME", str(user_cache / "huggingface")),  # and so do models
        "FUSEGRAD_CACHE_DIR": str(cache / "fusegrad"),
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
        "FUSEGRAD_STRICT": "1",
        "FUSEGRAD_THREADS": str(THREADS),
    }
