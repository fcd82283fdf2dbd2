"""The sides of a row, ours and the peers', and how they are timed beside each other."""

import os
import site
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path

from baseline import ROOT
from machine import Machine
from peers import Missing
from problem import Failure, Problem
from process import Figures, Process, started
from row import Timing

Outcome = Figures | Failure | Missing

THREADS = len(os.sched_getaffinity(0))
MAX_STARTS = 7  # processes per side in a start-up row

# A shared host's speed drifts within seconds, so the sides take turns. A peer that is this many
# times as slow as another takes no more.
TURNS, OUT_OF_THE_RACE = 6, 3

# Peers allocate in every call. These let malloc keep freed memory, on huge pages, as our side's
# tensors are kept.
WARM_MALLOC = (
    "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0xffffffffffff:glibc.malloc.hugetlb=1"
)


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    command: tuple[str, ...]
    warm_environment: dict[str, str]
    cache: str = "cache"  # The name of the folder that holds its kernels.


def ours(kind: str, build: Path, source: Path = ROOT) -> Side:
    if kind == "python":
        place = ("env", "-C", str(source / "bench"), f"PYTHONPATH={build / 'python'}")
        return Side("fusegrad", (*place, *_in_python("fusegrad")), {"GLIBC_TUNABLES": WARM_MALLOC})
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

    def measure(
        self, sides: Sequence[Side], problem: Problem, timing: Timing
    ) -> Iterator[tuple[Side, Outcome]]:
        """Each side's figures, with its least time as "seconds". Ours comes first in `sides`."""
        if timing in (Timing.COLD, Timing.RESTART):
            for side in sides:
                try:
                    yield side, self._quickest_start(side, problem, timing)
                except (Failure, Missing) as trouble:
                    yield side, trouble
        elif self.machine.device == "cpu":
            yield from self._race(sides, problem, TURNS, 0)
        else:  # a card's memory may hold only one side
            batch = 2 if self.machine.is_stand_in else problem.work.batch
            for side in sides:
                yield from self._race([side], problem, 1, batch if timing is Timing.QUEUED else 0)

    def _race(
        self, sides: Sequence[Side], problem: Problem, turns: int, batch: int
    ) -> Iterator[tuple[Side, Outcome]]:
        racing: dict[Side, Process] = {}
        with ExitStack() as stack:
            for side in sides:
                try:
                    start = self.start(side, problem, self.cache_of(side), side.warm_environment)
                    racing[side] = stack.enter_context(start)
                except (Failure, Missing) as trouble:
                    yield side, trouble
            for turns_left in reversed(range(turns)):
                for side, process in list(racing.items()):
                    try:
                        process.time(self.seconds / turns, batch)
                        peers = [racing[peer] for peer in sides[1:] if peer in racing]
                        if not turns_left or _is_far_behind(process, peers):
                            yield side, racing.pop(side).finish()
                    except Failure as failure:
                        racing.pop(side, None)
                        yield side, failure

    def _quickest_start(self, side: Side, problem: Problem, timing: Timing) -> Figures:
        is_warm = timing is Timing.RESTART
        if is_warm:
            with self.start(side, problem, self.cache_of(side), {}) as process:
                process.finish()
        starts: list[Figures] = []
        while len(starts) < MAX_STARTS and sum(s["seconds"] for s in starts) < self.seconds:
            cache = self.cache_of(side) if is_warm else Path(tempfile.mkdtemp(dir=self.scratch))
            starts.append(self.first_call(side, problem, cache, is_warm))
        return min(starts, key=lambda start: start["seconds"])

    def first_call(self, side: Side, problem: Problem, cache: Path, is_warm: bool) -> Figures:
        """Times a new process, which must find its kernel in `cache` exactly if `is_warm`."""
        with self.start(side, problem, cache, {}) as process:
            figures = process.finish()
        if figures["from_disk_cache"] != is_warm:
            raise Failure(f"its disk cache was {'missed' if is_warm else 'warm'}")
        return figures | {"seconds": figures["first_seconds"]}

    def cache_of(self, side: Side) -> Path:
        """Rows share one, so that inductor probes its toolchain once."""
        (cache := self.scratch / side.cache).mkdir(exist_ok=True)
        return cache

    def start(
        self, side: Side, problem: Problem, cache: Path, settings: dict[str, str]
    ) -> AbstractContextManager[Process]:
        limit = min(self.patience, self.seconds_left)
        device = self.machine.device
        return started(side.command, problem, device, environment(cache) | settings, limit)


def _is_far_behind(process: Process, peers: Sequence[Process]) -> bool:
    rivals = [peer for peer in peers if not peer.figures.get("value_only")]
    times = [rival.figures["seconds"] for rival in rivals if "seconds" in rival.figures]
    is_rival = any(rival is process for rival in rivals)
    return is_rival and process.figures["seconds"] > OUT_OF_THE_RACE * min(times)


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
