#!/usr/bin/env python3
"""Check that each of the named files includes only the folders that its own may use."""

import os
import re
import sys
from pathlib import Path

BACK_ENDS = ("src/backends/interp", "src/backends/cpu", "src/backends/cuda")

# A folder may use itself and those before it, but no other of its own tuple.
LAYERS = (
    ("src/base",),
    ("jit/ir",),
    ("jit/front",),
    ("jit/autodiff",),
    ("jit/lower",),
    ("jit/schedule",),
    ("jit/emit",),
    ("src/runtime/device",),
    ("src/tensor",),
    ("src/runtime/cache", "src/runtime/bind"),
    ("src/runtime/call",),
    BACK_ENDS,
    ("src/kernels",),
    ("src/team", "src/io", "src/autograd"),
    ("src/nn", "src/sparse", "src/fit"),
    ("src/lm",),
)
# These use the public API alone.
CLIENTS = ("include", "src/mpi", "src/cli", "python", "examples", "bench")
KNOW_DEVICES = (*BACK_ENDS, "src/kernels")

DEPTHS = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}


def folder_of(path: str) -> str | None:
    return next((name for name in (*DEPTHS, *CLIENTS) if path.startswith(f"{name}/")), None)


def may_use(own: str, other: str) -> bool:
    if own == other:
        return True
    if own in CLIENTS or other in CLIENTS:
        return False
    return DEPTHS[other] < DEPTHS[own] and (own in KNOW_DEVICES or other not in BACK_ENDS)


def complaints(path: str) -> list[str]:
    own = folder_of(path)
    if not own:
        return [f"{path}: its folder has no place in {__file__}"]
    found = []
    for name in re.findall(r'^\s*#\s*include "([^"]+)"', Path(path).read_text(), re.M):
        beside = os.path.normpath(Path(path).parent / name)
        other = folder_of(beside if Path(beside).exists() else name)
        if other and not may_use(own, other):
            found.append(f"{path}: {own} may not include {name}")
    return found


def main() -> None:
    sources = [path for path in sys.argv[1:] if re.search(r"\.(c|h|cu|cuh|cpp|hpp)$", path)]
    sys.exit("\n".join(line for path in sources for line in complaints(path)) or None)


if __name__ == "__main__":
    main()
