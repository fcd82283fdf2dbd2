#!/usr/bin/env python3
"""Compare the kernels that the tests build at two commits, or at one and in the working tree.

Each test runs with FUSEGRAD_DUMP_DIR set. Its kernels are then paired in the order in which it
loaded them. A commit's record is kept in build-against/, so it is made only once.
"""

import argparse
import gzip
import hashlib
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
DIFFERENCES = ROOT / "build/kernels"
CODE_SECTIONS = (b".text", b".rodata", b".data.rel.ro", b".nv.constant")
SAME_SOURCE, SAME_CODE = "have the same source", "have other source, but the same machine code"
RELAUNCHED = "have the same machine code, but another footprint"
CHANGED, REMOVED, ADDED = "have other machine code", "are no longer built", "are new"


class Kernel(NamedTuple):
    suffix: str
    source: str  # This is the digest of its source, without comments or spaces.
    code: str  # This is the digest of its machine code and constants.
    footprint: str = ""  # This is what its launches depend on. Early commits dump none.


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def without_comments(source: bytes) -> bytes:
    return b"".join(re.sub(rb"(?s)/\*.*?\*/", b"", source).split())


def machine_code(elf: bytes) -> bytes:
    """Leaves out symbols and line numbers. A binary that is PTX counts as it is."""
    if not elf.startswith(b"\x7fELF"):
        return elf
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    spacing, count, of_names = struct.unpack_from("<3H", elf, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", elf, table + i * spacing) for i in range(count)]
    names = sections[of_names][1]
    kept = (s for s in sections if elf.startswith(CODE_SECTIONS, names + s[0]))
    return b"".join(sorted(elf[offset : offset + size] for _, offset, size in kept))


def read_dump(binary: Path, record: Path) -> Kernel:
    (path,) = binary.parent.glob(f"{binary.stem}.c*")
    source, ir = path.read_bytes(), binary.with_suffix(".ir")
    footprint = ir.read_text().partition("# footprint\n")[2] if ir.exists() else ""
    code = machine_code(binary.read_bytes())
    kernel = Kernel(path.suffix, digest(without_comments(source)), digest(code), footprint)
    (record / f"{kernel.source}.gz").write_bytes(gzip.compress(source, 1))
    return kernel


def record_test(test: dict[str, Any], build: Path, record: Path) -> None:
    """A test that fails may lack kernels, so it leaves no record."""
    with tempfile.TemporaryDirectory() as dumps:
        environment = os.environ | test["env"] | {"FUSEGRAD_DUMP_DIR": dumps}
        run = subprocess.run(
            test["cmd"], cwd=test["workdir"] or build, env=environment, capture_output=True
        )
        if run.returncode not in (0, 77):
            output = (run.stdout + run.stderr).decode(errors="replace")
            print(f"{test['name']} failed in {build}:\n{output[-2000:]}", file=sys.stderr)
            return
        binaries = sorted(Path(dumps).glob("*.bin"), key=lambda path: path.stat().st_mtime_ns)
        kernels = [read_dump(binary, record) for binary in binaries]
    (record / f"{test['name']}.json").write_text(json.dumps(list(dict.fromkeys(kernels))))


def record_tests(build: Path, record: Path, suites: list[str]) -> dict[str, list[Kernel] | None]:
    """Runs the tests that the record lacks, and gives each test's kernels, or None if it failed."""
    record.mkdir(parents=True, exist_ok=True)
    tests = [
        test
        for test in json.loads((build / "meson-info/intro-tests.json").read_text())
        if not suites or any(suite.split(":")[-1] in suites for suite in test["suite"])
    ]
    missing = [test for test in tests if not (record / f"{test['name']}.json").exists()]
    print(f"running {len(missing)} tests in {build}", file=sys.stderr)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda test: record_test(test, build, record), missing))
    paths = {test["name"]: record / f"{test['name']}.json" for test in tests}
    return {
        name: [Kernel(*each) for each in json.loads(path.read_text())] if path.exists() else None
        for name, path in paths.items()
    }


def build_commit(revision: str) -> Path:
    """Builds it with the working tree's options, and gives the folder that holds the build."""
    verify = ["git", "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"]
    commit = subprocess.check_output(verify, cwd=ROOT, text=True).strip()
    folder = ROOT / "build-against" / commit / "kernels"
    source, build = folder / "source", folder / "build"
    if not (build / "build.ninja").exists():
        print(f"building {revision} in {folder}", file=sys.stderr)
        source.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        options = (ROOT / "build/dev-options").read_text().split()
        setup: list[str | Path] = ["meson", "setup", build, source, *options]
        subprocess.run(setup, stdout=subprocess.DEVNULL, check=True)
    subprocess.run(["ninja", "-C", build, "--quiet"], check=True)
    return folder


def pairs(old: list[Kernel], new: list[Kernel]) -> Iterator[tuple[Kernel | None, Kernel | None]]:
    """Kernels with the same code pair up wherever they are, and the rest by their order."""
    by_code = {kernel.code: kernel for kernel in old}
    by_source = {kernel.source: kernel for kernel in old}
    new_codes = {kernel.code for kernel in new}
    for kernel in new:
        if kernel.code in by_code:
            yield by_source.get(kernel.source, by_code[kernel.code]), kernel
    codes = [kernel.code for kernel in old], [kernel.code for kernel in new]
    for _, a, a_end, b, b_end in SequenceMatcher(None, *codes, autojunk=False).get_opcodes():
        for suffix in (".c", ".cu"):
            yield from zip_longest(
                (k for k in old[a:a_end] if k.suffix == suffix and k.code not in new_codes),
                (k for k in new[b:b_end] if k.suffix == suffix and k.code not in by_code),
            )


def verdict(old: Kernel | None, new: Kernel | None) -> str:
    if not old or not new:
        return REMOVED if old else ADDED
    if old.code != new.code:
        return CHANGED
    if old.footprint and new.footprint and old.footprint != new.footprint:
        return RELAUNCHED
    return SAME_SOURCE if old.source == new.source else SAME_CODE


def write_source(path: Path, record: Path, kernel: Kernel) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    source = gzip.decompress((record / f"{kernel.source}.gz").read_bytes())
    path.with_name(path.name + kernel.suffix).write_bytes(source)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev kernels", description=__doc__)
    parser.add_argument("old", metavar="COMMIT")
    parser.add_argument("new", metavar="COMMIT", nargs="?")
    parser.add_argument("--suite", action="append", default=[], help="run only this suite's tests")
    args = parser.parse_args()

    shutil.rmtree(DIFFERENCES, ignore_errors=True)
    old_folder = build_commit(args.old)
    new_folder = build_commit(args.new) if args.new else DIFFERENCES
    records = old_folder / "record", new_folder / "record"
    old = record_tests(old_folder / "build", records[0], args.suite)
    new = record_tests(new_folder / "build" if args.new else ROOT / "build", records[1], args.suite)
    if not any(old.values()) or not any(new.values()):
        sys.exit("one side dumped no kernel: it predates FUSEGRAD_DUMP_DIR, or no test ran")

    counts: Counter[tuple[str, str]] = Counter()
    seen = set()
    failed = {name for side in (old, new) for name, kernels in side.items() if kernels is None}
    for name in sorted((old.keys() | new.keys()) - failed):
        for number, pair in enumerate(pairs(old.get(name) or [], new.get(name) or [])):
            if pair in seen:
                continue
            seen.add(pair)
            counts[next(filter(None, pair)).suffix, verdict(*pair)] += 1
            for side, record, kernel in zip(("old", "new"), records, pair, strict=True):
                if kernel and verdict(*pair) not in (SAME_SOURCE, SAME_CODE):
                    write_source(DIFFERENCES / name / f"{number}-{side}", record, kernel)

    for (suffix, outcome), count in sorted(counts.items()):
        print(f"{count:6} {'CUDA' if suffix == '.cu' else 'CPU'} kernels {outcome}")
    if failed:
        sys.exit(f"these failed, and are left out: {', '.join(sorted(failed))}")
    if any(outcome not in (SAME_SOURCE, SAME_CODE) for _, outcome in counts):
        sys.exit(f"the sources of those that differ are in {DIFFERENCES}")


if __name__ == "__main__":
    main()
