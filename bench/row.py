"""What a row of the benchmark is: its work, its targets and the peers that it is timed beside."""

from dataclasses import dataclass, replace
from enum import Enum, auto

MAX_EXTRA_MIB = 16  # what a one-launch call may hold beyond its inputs and outputs
PAST_L2 = 16  # times the items, so that a row leaves a GPU's cache
BRIEF_COPIES = 4  # these leave it too, but a launch's cost shows more


class Timing(Enum):
    WARM = auto()  # a repeated call, from its start to a finished result
    QUEUED = auto()  # a call's part of a batch that is queued on a GPU and waited for once
    COLD = auto()  # a process's first call, with an empty disk cache
    RESTART = auto()  # a process's first call, with the kernel in the disk cache


@dataclass(frozen=True)
class Work:
    kind: str  # names the inputs and formula, on every side
    items: int
    dtype: str
    fmas: int  # per item, estimated as docs/benchmarks.md describes
    tolerance: float = 1e-4  # leaves room for the peers' approximate functions and plain sums
    mean_tolerance: float | None = None  # for the mean error, where the worst has to be lax
    max_extra_mib: float = MAX_EXTRA_MIB
    copies: int = 1  # the items are this many copies of one seeded block; see problem.py
    stand_in_items: int = 1031  # in a block: a prime, which no shared array's size is a multiple of
    batch: int = 100  # calls queued on a GPU, among which the first launch and last wait are lost
    is_sampled: bool = False  # Its outputs are means over random draws.

    streamed: int = 0  # bytes that each item reads from a model, which is not among the inputs

    # A pre-written kernel's items lie along its first axis.
    sizes: tuple[int, ...] = ()  # of the other axes
    stand_in_sizes: tuple[int, ...] = ()
    shared: tuple[int, ...] = ()  # the inputs that serve all items, which their size cannot tell

    def times(self, copies: int) -> "Work":
        return replace(self, items=self.items * copies, copies=copies)

    def shrunk(self) -> "Work":
        """Few enough items for the stand-in driver, yet several blocks of threads."""
        small = replace(self, items=self.stand_in_items, sizes=self.stand_in_sizes)
        if self.copies == 1:
            return small if small.items < self.items else self
        return small.times(3)


@dataclass(frozen=True)
class Target:
    ratio: float  # the least ratio of the fastest peer's time to ours
    share: float | None = None  # the least share of the machine's limit
    lag: float | None = None  # the most seconds beyond an empty kernel


@dataclass(frozen=True)
class Row:
    name: str
    work: Work
    must: Target | None
    goal: Target | None
    peers: str  # each is LIBRARY or LIBRARY:WORD+WORD, with the words that peers/ explains
    timing: Timing = Timing.WARM
    ours: str = "c"  # or "python" for the package, or "mpi" for two ranks
    max_first_lag: float | None = None  # A first call may take this many seconds over a warm one.

    def brief(self) -> "Row":
        """A quicker form, with fewer items and without the peers that tune themselves."""
        copies = min(self.work.copies, BRIEF_COPIES)
        work = replace(self.work, items=self.work.items // self.work.copies).times(copies)
        peers = " ".join(peer for peer in self.peers.split() if "tune" not in peer)
        return replace(self, name=f"{self.name}-brief", work=work, peers=peers)
