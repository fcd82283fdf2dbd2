#!/usr/bin/env python3
"""Run the manual's uses of the command. Usage: shell.py BUILD PAGE...

A line that starts with "$ " must print the lines below it. One in a shell block that starts with
build/fusegrad must succeed. The blocks' other lines install things or take minutes.
"""

import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

TRANSCRIPT = re.compile(r"^    \$ (.*)\n((?:\n?    (?!\$ ).*\n)*)", re.M)
COMMAND = re.compile(r"^(build/fusegrad .*)$", re.M)

build, *pages = (Path(argument).resolve() for argument in sys.argv[1:])
texts = [page.read_text() for page in pages]
samples = [(line, textwrap.dedent(out)) for t in texts for line, out in TRANSCRIPT.findall(t)]
samples += [(line, None) for text in texts for line in COMMAND.findall(text)]
assert len(samples) >= 8, samples

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "build").symlink_to(build)
    Path(folder, "examples").symlink_to(Path(__file__).resolve().parents[2] / "examples")
    environment = os.environ | {"PATH": f"{build}:{os.environ['PATH']}", "FUSEGRAD_DEVICE": "cpu"}
    for line, promised in samples:
        printed = subprocess.check_output(line, shell=True, cwd=folder, env=environment, text=True)
        assert promised in (None, printed), f"{line} printed\n{printed}and not\n{promised}"
