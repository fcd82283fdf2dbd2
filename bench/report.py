"""A row's result, and its two printed forms: a line of JSON, or Markdown tables."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from comparison import LIMIT, Comparison, When
from machine import Bound, Machine
from process import Figures
from row import Row, Target

NONE = "-"


@dataclass
class Result:
    row: Row
    reference: str
    bound: Bound | None = None
    ours: Figures = field(default_factory=dict)
    peers: dict[str, Figures] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # by side
    missing: dict[str, str] = field(default_factory=dict)  # peers that are not installed
    against: Comparison | None = None

    @property
    def fastest_peer(self) -> str | None:
        rivals = [name for name, figures in self.peers.items() if not figures.get("value_only")]
        return min(rivals, key=lambda name: self.peers[name]["seconds"], default=None)

    @property
    def peer_seconds(self) -> float | None:
        return self.peers[self.fastest_peer]["seconds"] if self.fastest_peer else None

    @property
    def ratio(self) -> float | None:
        # The peer that failed might have been the fastest.
        if self.failures or not self.peer_seconds:
            return None
        return float(self.peer_seconds / self.ours["seconds"])

    @property
    def share(self) -> float | None:
        return self.bound[1] / self.ours["seconds"] if self.bound and self.ours else None

    @property
    def met(self) -> str | None:
        """The highest target reached: "goal", "must" or "neither"; None if there is no telling."""
        if self.ours and self.ours.get("extra_mib", 0) > self.row.work.max_extra_mib:
            return "neither"
        if self.ratio is None or not self.row.must or not self.row.goal:
            return None
        if not self._reaches(self.row.must):
            return "neither"
        return "goal" if self._reaches(self.row.goal) else "must"

    def _reaches(self, target: Target) -> bool:
        if target.lag and self.ours["seconds"] - self.ours["empty_seconds"] > target.lag:
            return False
        return (self.ratio or 0) >= target.ratio and (self.share or 0) >= (target.share or 0)


class Files:
    """Both forms in a folder, after those of earlier runs. A run cut short leaves what it has."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._lines, self._tables = folder / "bench.jsonl", folder / "bench.md"
        self._earlier_tables = self._tables.read_text() + "\n" if self._tables.exists() else ""

    def update(self, new_line: str, all_tables: str) -> None:
        """To be called after each row."""
        with self._lines.open("a") as lines:
            print(new_line, file=lines)
        self._tables.write_text(f"{self._earlier_tables}{all_tables}\n")


def json_line(result: Result, machine: Machine) -> str:
    must, goal = result.row.must, result.row.goal
    return json.dumps(
        {
            "workload": result.row.name,
            "device": machine.device,
            "seconds": result.ours.get("seconds"),
            "peer": result.fastest_peer and result.fastest_peer.partition(":")[0],
            "peer_seconds": result.peer_seconds,
            "ratio": result.ratio,
            "must": must and must.ratio,
            "goal": goal and goal.ratio,
            "targets": {"must": must and asdict(must), "goal": goal and asdict(goal)},
            "met": result.met,
            "limit": result.bound and result.bound[0],
            "share": result.share,
            "ours": result.ours,
            "peers": result.peers,
            "failures": result.failures,
            "missing": result.missing,
            "reference": result.reference,
            "machine": asdict(machine),
            **({"against": result.against.as_json()} if result.against else {}),
        }
    )


def markdown(results: Sequence[Result], machine: Machine) -> str:
    sides = [side for result in results for side in (result.ours, *result.peers.values()) if side]
    versions = ", ".join(dict.fromkeys(side["version"] for side in sides))
    references = " and ".join(dict.fromkeys(result.reference for result in results))
    heading = f"{machine.name}. {versions}. Checked against {references} in f64."
    if machine.is_stand_in:
        note = "This is no GPU, so the rows are shrunk and nothing is timed."
        return f"{heading}\n{note}\n\n{table([_checks(result) for result in results])}"

    parts = [f"{heading}\nLimits: {machine.limits}.", table([_summary(r) for r in results])]
    if reasons := dict.fromkeys(why for result in results for why in result.missing.values()):
        parts.append(f"Ratios leave out peers that might have been faster: {'; '.join(reasons)}.")
    if any(result.peers for result in results):
        parts.append(table([_peer_details(result) for result in results]))
    if limited := [result for result in results if result.ours and result.row.max_first_lag]:
        parts.append(table([_first_call(result) for result in limited]))
    return "\n\n".join(parts)


def comparisons_markdown(comparisons: Sequence[Comparison]) -> str:
    heading = (
        f"Against {comparisons[0].commit[:12]}. Now/then is the median of the rounds, and is "
        f"marked above {LIMIT:g}. Noise is its confidence interval."
    )
    return f"{heading}\n\n{table([_change(comparison) for comparison in comparisons])}"


def _change(comparison: Comparison) -> dict[str, str]:
    cells = [NONE] * 5
    if comparison.rounds:
        low, high = comparison.interval
        cells = [duration(comparison.quickest(when)["seconds"]) for when in When]
        cells += [
            f"{comparison.ratio:.3f}",
            f"{low:.3f} to {high:.3f}",
            str(len(comparison.rounds)),
        ]
    return {
        "Workload": f"`{comparison.name}`",
        **dict(zip(("Then", "Now", "Now/then", "Noise", "Rounds"), cells, strict=True)),
        "Verdict": comparison.verdict,
    }


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def _checks(result: Result) -> dict[str, str]:
    ours = result.ours
    return {
        "Workload": f"`{result.row.name}`",
        "Worst error": f"{ours['error']:.0e}" if ours else "**FAILED**",
        "Calls": str(ours["calls"]) if ours else NONE,
        "Launches": str(ours["launches"]) if ours else NONE,
    }


def _target(target: Target | None) -> str:
    if not target:
        return NONE
    share = f" and {target.share:.0%}" if target.share else ""
    lag = f" and empty + {duration(target.lag)}" if target.lag else ""
    return f"{target.ratio:g}{share}{lag}"


def _summary(result: Result) -> dict[str, str]:
    ours, bound = result.ours, result.bound
    time = duration(ours["seconds"]) if ours else NONE
    forms = {"prepared_seconds": "prepared", "empty_seconds": "empty kernel"}
    if beside := [f"{duration(ours[key])} {label}" for key, label in forms.items() if key in ours]:
        time += f" ({', '.join(beside)})"
    return {
        "Workload": f"`{result.row.name}`",
        "fusegrad": time,
        "Fastest peer": (
            f"{duration(result.peer_seconds)} {result.fastest_peer}"
            if result.peer_seconds
            else NONE
        ),
        "Ratio": f"{result.ratio:.2f}" if result.ratio else NONE,
        "Must": _target(result.row.must),
        "Goal": _target(result.row.goal),
        "Met": "**FAILED**" if result.failures else result.met or NONE,
        "Share of limit": f"{result.share:.0%} of {bound[0]}" if bound and ours else NONE,
        "Peak MiB": f"{ours['peak_mib']:.0f}" if ours else NONE,
        "Extra MiB": f"{ours['extra_mib']:.1f}" if ours and "extra_mib" in ours else NONE,
    }


def _first_call(result: Result) -> dict[str, str]:
    first, warm = result.ours["first_seconds"], result.ours["seconds"]
    limit, peer = result.row.max_first_lag or 0, result.fastest_peer
    verdict = "yes" if first - warm <= limit else "no"
    return {
        "Workload": f"`{result.row.name}`",
        "First call": duration(first),
        "Warm call": duration(warm),
        "Difference": duration(max(first - warm, 0)),
        "At most": duration(limit),
        "Met": "unknown: it was cached" if result.ours["from_disk_cache"] else verdict,
        "Fastest peer's first call": (
            duration(result.peers[peer]["first_seconds"]) if peer else NONE
        ),
    }


def _peer_details(result: Result) -> dict[str, str]:
    peers = sorted(result.peers.items(), key=lambda item: item[1]["seconds"])
    return {
        "Workload": f"`{result.row.name}`",
        "Each peer's time and peak memory": "; ".join(
            f"{name} {duration(figures['seconds'])}, {figures['peak_mib']:.0f} MiB"
            + (" (the value alone)" if figures.get("value_only") else "")
            for name, figures in peers
        ),
    }


def table(rows: Sequence[dict[str, str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}

    def line(cells: Iterable[str]) -> str:
        padded = (cell.ljust(width) for cell, width in zip(cells, widths.values(), strict=True))
        return f"| {' | '.join(padded)} |"

    rule = ("-" * width for width in widths.values())
    return "\n".join([line(widths), line(rule), *(line(row.values()) for row in rows)])
