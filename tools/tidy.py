#!/usr/bin/env python3
"""Run clang-tidy on each source file of a build that has not already passed as it now stands.

A pass is kept in BUILD/tidy/, under a digest of the file, its headers, its command and the checks.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The analyzer gives up on a function after this many steps. Its default of 225,000 takes several
# times as long.
BRIEF_SEARCH = [
    f"--extra-arg={word}" for word in ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000")
]


def first_commands(build: Path) -> list[dict[str, str]]:
    """clang-tidy 14 reports false va_list findings in every command of a process but the first."""
    entries = reversed(json.loads((build / "compile_commands.json").read_text()))
    return list({e["file"]: e for e in entries if e["file"].startswith("../")}.values())


def files_read(build: Path) -> dict[str, list[Path]]:
    """Ninja knows, for each object, the files that it was made from."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    records = (record.splitlines() for record in listing.split("\n\n") if record.strip())
    return {head.split(":")[0]: [build / name.strip() for name in rest] for head, *rest in records}


@cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def passes(command: list[str], is_deep: bool) -> bool:
    """A brief search analyzes more functions without their callers, so a deep one checks it."""
    if not is_deep and subprocess.run(command + BRIEF_SEARCH, capture_output=True).returncode == 0:
        return True
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if run.returncode:
        print(run.stdout, end="")
    return run.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a Meson build folder that is up to date")
    parser.add_argument("--deep", action="store_true", help="let the analyzer search in full")
    args = parser.parse_args()

    folder: Path = args.build / "tidy"
    folder.mkdir(exist_ok=True)
    entries, inputs = first_commands(args.build), files_read(args.build)
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    version = subprocess.check_output(["clang-tidy", "--version"], text=True)
    tidy = ["clang-tidy", "-p", str(folder), "--quiet"]
    settings = [version, tidy + ([] if args.deep else BRIEF_SEARCH)]

    def check(entry: dict[str, str]) -> bool:
        files = [ROOT / ".clang-tidy", *inputs[entry["output"]]]
        facts = repr([*settings, entry["command"], *map(digest_of, files)])
        stamp = folder / hashlib.sha256(facts.encode()).hexdigest()
        source = os.path.normpath(args.build / entry["file"])
        if not stamp.exists() and passes([*tidy, source], args.deep):
            stamp.touch()
        return stamp.exists()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(not all(list(pool.map(check, entries))))


if __name__ == "__main__":
    main()
