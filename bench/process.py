"""One process of a side. Every side is a program that takes KIND, FOLDER and DEVICE, and then:

1. It loads FOLDER/input-K.npy, makes its first call and writes FOLDER/output-K.bin.
2. It prints a line of JSON with version, first_seconds, from_disk_cache and peak_mib. A peer that
   is not installed prints only why, as missing, and ends. A peer adds is_peer, and value_only
   if it computes no gradients.
3. For each line of SECONDS and BATCH on standard input, it repeats the call for that long and
   prints a line of JSON with the least time as seconds. With a BATCH of 0 it waits for each call;
   otherwise it queues that many, waits once, and takes the time per call. Between lines it idles.

So a result is checked here, in one place, before its side is told to start timing. On the stand-in
driver our side makes every kind of call, but its replies hold no times.
"""

import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from peers import Missing
from problem import Failure, Problem

Figures = dict[str, Any]


@dataclass
class Process:
    child: subprocess.Popen[str]
    log: IO[str]
    limit: float  # on the time spent waiting for it, which leaves out the other sides' turns
    waited: float = 0
    has_expired: bool = False
    figures: Figures = field(default_factory=dict)

    def time(self, seconds: float, batch: int) -> None:
        """Keeps the least of each time so far."""
        assert self.child.stdin
        with suppress(BrokenPipeError):  # the lack of a reply will tell
            print(seconds, batch, file=self.child.stdin, flush=True)
        for key, value in self.reply().items():
            is_time = key.endswith("seconds")
            self.figures[key] = min(value, self.figures.get(key, value)) if is_time else value

    def reply(self) -> Figures:
        assert self.child.stdout
        with self._waiting():
            line = self.child.stdout.readline()
        if not line.endswith("\n"):
            raise self._failure()
        return dict(json.loads(line))

    def finish(self) -> Figures:
        with self._waiting():
            self.child.communicate()
        if self.child.returncode:
            raise self._failure()
        return self.figures

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        begin, timer = time.monotonic(), threading.Timer(self.limit - self.waited, self._expire)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            self.waited += time.monotonic() - begin

    def _expire(self) -> None:
        self.has_expired = True
        self.child.kill()

    def _failure(self) -> Failure:
        ending = f"exit status {self.child.wait()}"
        if self.has_expired:
            ending = f"stopped after {self.limit:.0f} s"
        self.log.seek(0)
        return Failure(f"{ending}\n{self.log.read()[-4000:]}".strip())


@contextmanager
def started(
    command: Sequence[str], problem: Problem, device: str, environment: dict[str, str], limit: float
) -> Iterator[Process]:
    """After its first call, which is checked. It is killed after `limit` seconds of its own."""
    if limit <= 0:
        raise Failure("no time was left")
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [*command, problem.work.kind, problem.folder, device],
            cwd=Path(__file__).parent,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as child,
    ):
        process = Process(child, log, limit)
        try:
            process.figures = process.reply()
            if "missing" in process.figures:
                raise Missing(process.figures["missing"])
            process.figures["error"] = problem.check_outputs(
                process.figures.get("is_peer", False), process.figures.get("value_only", False)
            )
            yield process
        finally:
            child.kill()  # if it is still there, its result was wrong
            with suppress(BrokenPipeError):
                child.communicate()
