"""A peer's side of a row: python -m peers LIBRARY[:WORD+WORD] KIND FOLDER DEVICE.

It follows the protocol that process.py describes.
"""

import importlib
import importlib.util
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from peers import Case, Device, Missing
from problem import load

MIN_SAMPLES = 2  # in a turn


def least_time(device: Device, call: Case, seconds: float, batch: int) -> float:
    least, samples = math.inf, 0
    deadline = time.perf_counter() + seconds
    while samples < MIN_SAMPLES or time.perf_counter() < deadline:
        least = min(least, device.time_batch(call, batch) if batch else device.time_to_result(call))
        samples += 1
    return least


def import_peer(library: str, device_name: str) -> ModuleType:
    if not importlib.util.find_spec(f"peers.with_{library}"):
        sys.exit(f"unknown peer {library}")
    try:
        module = importlib.import_module(f"peers.with_{library}")
    except ModuleNotFoundError as error:
        raise Missing(f"{error.name} is not installed") from None
    if device_name not in module.DEVICES:
        raise Missing(f"{library} is not set up for {device_name}")
    return module


def replies(peer: str, kind: str, folder: Path, device_name: str) -> Iterator[dict[str, object]]:
    library, _, words = peer.partition(":")
    module = import_peer(library, device_name)

    start = time.perf_counter()
    call: Case = module.build(kind, set(words.split("+")), load(folder, "input"), device_name)
    ready = time.perf_counter()
    device: Device = module.DEVICES[device_name]()
    device.reset_peak()  # forget what loading reached

    first = time.perf_counter()
    outputs = call()
    device.wait(outputs)
    first_seconds = time.perf_counter() - first
    peak = device.peak_mib()
    if device_name == "cpu" and hasattr(module, "verify"):
        module.verify()

    for k, output in enumerate(outputs):
        device.to_numpy(output).tofile(folder / f"output-{k}.bin")
    del outputs, output
    yield {
        "version": module.VERSION,
        "setup_seconds": ready - start,
        "first_seconds": first_seconds,
        "from_disk_cache": module.from_disk_cache(),
        "peak_mib": peak,
        "is_peer": library != "fusegrad",
        "value_only": getattr(module, "VALUE_ONLY", False),
    }
    for request in sys.stdin:
        seconds, batch = request.split()
        yield {"seconds": least_time(device, call, float(seconds), int(batch))}


def main(peer: str, kind: str, folder: str, device_name: str) -> None:
    # Only replies reach the caller. What a library or its compilers print joins the log.
    with open(os.dup(sys.stdout.fileno()), "w") as channel:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        try:
            for reply in replies(peer, kind, Path(folder), device_name):
                print(json.dumps(reply), file=channel, flush=True)
        except Missing as missing:
            print(json.dumps({"missing": str(missing)}), file=channel)


if __name__ == "__main__":
    main(*sys.argv[1:])
