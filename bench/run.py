"""Time fusegrad beside PyTorch, JAX and Dr.Jit. docs/benchmarks.md describes the method."""

import argparse
import json
import math
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import against
import baseline
import large_graph
import report
import sides
from comparison import Comparison, When
from machine import measure
from peers import Missing
from problem import Failure, Problem
from reference import Reference
from row import Row, Timing
from rows import GROUPS

PATIENCE = {"cpu": 1200, "cuda": 120}  # seconds for a side's process, beyond its timed calls

Update = tuple[str, str, list[str]]  # a new line of JSON, all the tables so far, and new failures


def record(result: report.Result, is_ours: bool, name: str, outcome: sides.Outcome) -> str:
    if isinstance(outcome, Missing):
        result.missing[name] = str(outcome)
        return f"missing: {outcome}"
    if isinstance(outcome, Failure):
        result.failures[name] = str(outcome)
        return f"FAILED: {outcome}"
    if is_ours:
        result.ours = outcome
    else:
        result.peers[name] = outcome
    taken = report.duration(outcome["seconds"]) if "seconds" in outcome else "untimed"
    return f"{taken:>9}  error {outcome['error']:.0e}"


def run_row(row: Row, runner: sides.Runner, args: argparse.Namespace) -> report.Result:
    machine, reference = runner.machine, Reference(args.program)
    result = report.Result(row, reference.name_for(row.work.kind))
    ours = sides.ours(row.ours, args.build)
    if math.isfinite(row.work.max_extra_mib):
        # A GPU's pool grows in steps that are larger than the limit, and no timed call allocates.
        ours = replace(ours, command=("env", "FUSEGRAD_POOL=0", *ours.command))
    if args.baseline:
        result.against = Comparison(row.name, args.baseline.commit)
    if runner.seconds_left <= 0:
        result.failures[ours.name] = "no time was left"
        return result

    work = row.work.shrunk() if machine.is_stand_in else row.work
    peers = [] if args.no_peers or machine.is_stand_in else (args.peer or row.peers.split())
    with tempfile.TemporaryDirectory(dir=runner.scratch) as temporary:
        try:
            problem = Problem(work, (args.data or Path(temporary)).resolve() / row.name, reference)
        except Failure as failure:
            result.failures[ours.name] = str(failure)
            progress(row.name, ours.name, f"FAILED: {failure}")
            return result
        if row.timing in (Timing.WARM, Timing.QUEUED):
            result.bound = machine.bound(work, problem.bytes_moved)
        if result.against:
            try:
                against.compare(result.against, args.baseline, row, ours, runner, problem)
            except Failure as failure:
                progress(row.name, ours.name, record(result, True, ours.name, failure))
                return result
            report_change(result.against)
            if result.against.rounds and not peers:
                result.ours = result.against.quickest(When.NOW)
                return result
        everyone = [ours, *(sides.peer(name, machine.device, args.build) for name in peers)]
        for side, outcome in runner.measure(everyone, problem, row.timing):
            progress(row.name, side.name, record(result, side is ours, side.name, outcome))
    return result


def run_all(runner: sides.Runner, args: argparse.Namespace) -> Iterator[Update]:
    results, tables = [], []
    comparisons: list[Comparison] = []

    def with_changes(*parts: str) -> str:
        changes = [report.comparisons_markdown(comparisons)] if comparisons else []
        return "\n\n".join([*parts, *changes])

    for row in args.rows:
        results.append(result := run_row(row, runner, args))
        tables = [report.markdown(results, runner.machine)]
        failed = [f"{row.name} ({side})" for side in result.failures]
        if result.against:
            comparisons.append(result.against)
            failed += earlier_failures([result.against])
        yield report.json_line(result, runner.machine), with_changes(*tables), failed

    graphs = []
    for device in large_graph.EMITTERS[args.device] if args.large_graph else ():
        graphs.append(graph := large_graph.measure(device, args.build, runner, args.baseline))
        for comparison in graph.against:
            report_change(comparison)
        comparisons += graph.against
        outcome = f"FAILED: {graph.failure}" if graph.failure else "done"
        progress(large_graph.NAME, device, outcome)
        failed = [f"{large_graph.NAME} ({device})"] if graph.failure else []
        so_far = with_changes(*tables, large_graph.markdown(graphs))
        yield large_graph.json_line(graph), so_far, failed + earlier_failures(graph.against)


def earlier_failures(comparisons: Sequence[Comparison]) -> list[str]:
    return [f"{each.name} (at {each.commit[:12]})" for each in comparisons if each.failure]


def report_change(comparison: Comparison) -> None:
    ratio = f"{comparison.ratio:9.3f}  " if comparison.rounds else ""
    why = f": {comparison.failure}" if comparison.failure else ""
    progress(comparison.name, "now/then", f"{ratio}{comparison.verdict}{why}")


def progress(name: str, side: str, message: str) -> None:
    print(f"{name:<14} {side:<30} {message}", file=sys.stderr, flush=True)


def rows_by_group(device: str) -> dict[str, list[str]]:
    groups = {group: [row.name for row in rows] for group, rows in GROUPS[device].items()}
    if device == "cuda":
        groups["traced"].append(large_graph.NAME)
    return groups


def names_of(device: str) -> list[str]:
    groups = GROUPS[device]
    return [*groups, *(row.name for rows in groups.values() for row in rows), large_graph.NAME]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    names = {device: names_of(device) for device in GROUPS}
    choices = {device: ", ".join(names[device]) for device in names}
    add("workloads", nargs="*", metavar="NAME", help=f"groups or rows; default: {choices['cpu']}")
    add("--device", choices=GROUPS, default="cpu", help=f"default: cpu; cuda has {choices['cuda']}")
    add("--json", action="store_true", help="print a line of JSON per workload")
    add("--list", action="store_true", help="print each group's rows as JSON, and run nothing")
    add("--brief", action="store_true", help="a quarter of a GPU row's items, and no tuned peers")
    add("--no-peers", action="store_true", help="time fusegrad alone")
    add("--against", metavar="COMMIT", help="also time fusegrad at this commit, and compare")
    add("--peer", action="append", help="in place of a row's own, such as jax:w512; repeatable")
    add("--seconds", type=float, default=1.0, help="time spent on each side's calls (default: 1)")
    add("--limit", type=float, default=math.inf, metavar="SECONDS", help="stop after this long")
    add("--results", type=Path, metavar="DIR", help="add each row to bench.jsonl and bench.md here")
    add("--data", type=Path, metavar="DIR", help="keep inputs and references here, and reuse them")
    add("--build", type=Path, default=Path("build"), metavar="DIR", help="Meson's build folder")
    args = parser.parse_intermixed_args()
    if args.list:
        print(json.dumps(rows_by_group(args.device)))
        parser.exit()

    chosen = args.workloads or names[args.device]
    if unknown := [name for name in chosen if name not in names[args.device]]:
        parser.error(f"unknown workload {unknown[0]}; choose from {choices[args.device]}")
    groups = rows_by_group(args.device)
    chosen = {row for name in chosen for row in groups.get(name, [name])}
    rows = [row for rows in GROUPS[args.device].values() for row in rows if row.name in chosen]
    args.rows = [row.brief() for row in rows] if args.brief else rows
    args.large_graph = large_graph.NAME in chosen
    if not 0 < args.seconds < math.inf or not args.limit > 0:
        parser.error("--seconds and --limit must be positive")
    args.build = args.build.resolve()
    args.program = args.build / "bench" / "fusegrad-bench"
    if not args.program.exists():
        parser.error(f"{args.build} holds no built benchmark; run ./dev build")
    try:
        args.baseline = None if args.against is None else baseline.prepare(args.against)
    except Failure as failure:
        parser.error(f"cannot build {args.against}: {failure}")
    return args


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # and stop the sides too
    deadline = time.monotonic() + args.limit
    try:
        machine = measure(args.device, args.build)
    except subprocess.CalledProcessError:
        return 1
    files = report.Files(args.results) if args.results else None

    tables, failed = "", []
    with tempfile.TemporaryDirectory(prefix="fusegrad-bench-") as scratch:
        patience = PATIENCE[args.device] + 3 * args.seconds
        runner = sides.Runner(machine, Path(scratch), args.seconds, deadline, patience)
        for line, tables, failures in run_all(runner, args):
            failed += failures
            if files:
                files.update(line, tables)
            if args.json:
                print(line, flush=True)
    if not args.json:
        print(tables)
    if failed:
        print(f"FAILED: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
