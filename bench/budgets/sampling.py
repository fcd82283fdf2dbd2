"""A row's call at its real size, of whose launches the stand-in driver runs a few blocks."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import fitting
import prewritten
import problem
import solver_rows
from budgets import h100
from row import Work
from workloads import VOCABULARY


@dataclass(frozen=True)
class Launch:
    module: int
    kernel: str
    blocks: int
    threads: int  # in a block
    dynamic_shared_bytes: int

    sampled: int  # how many blocks ran; the fields below add up theirs
    bytes: int  # loaded from global memory and stored there
    runs: list[tuple[int, int]]  # each line of PTX, and how many times a thread came to it


@dataclass(frozen=True)
class Call:
    launches: list[Launch]
    least_bytes: int  # each input read once, and each result written once
    items: int


def blocks_to_sample(work: Work) -> int:
    if work.kind in (*prewritten.ATTENTIONS, fitting.BATCH):
        return 0  # their blocks are too unequal for a few to stand for all
    if work.kind in prewritten.PRODUCTS:
        return 1  # each block does the same, and takes long
    if work.copies == 1 and not work.sizes:
        return work.items  # all, since one turn more or less is much of so small a call
    return 64 if work.kind == "reproject" else 4  # a scatter's blocks vary with their keys


def items_of(work: Work) -> int:
    """An item is an element of a row, or of a product's result, where the benchmark counts rows."""
    if work.kind == "xent":
        return work.items * VOCABULARY
    return work.items * (work.sizes[-1] if work.sizes else 1)


def write_inputs(work: Work, folder: Path) -> None:
    """Real numbers are written for one block of items, and the driver repeats them."""
    block_items = work.items // work.copies
    if work.kind not in ("reproject", "xent", "spmv-grad"):  # their shapes depend on the count
        block_items = min(block_items, work.stand_in_items)
    for k, array in enumerate(problem.make_inputs(work, block_items)):
        is_per_item = len(array) == block_items and k not in work.shared
        shape = (work.items, *array.shape[1:]) if is_per_item else array.shape
        with (folder / f"input-{k}.npy").open("wb") as file:
            problem.write_header(file, array.dtype, shape)
            is_read_by_host = array.dtype == np.int32
            (np.resize(array, shape) if is_read_by_host else array).tofile(file)


def sample(work: Work, build: Path, folder: Path) -> Call:
    """Leaves each launch's module in `folder`, as MODULE.cubin."""
    if work.kind == solver_rows.PRODUCT.kind:
        work = solver_rows.PRODUCT  # the host takes gigabytes to build the GPU's pattern
    write_inputs(work, folder)
    libraries = [str(build / "tests" / "gpusim"), *filter(None, [os.getenv("LD_LIBRARY_PATH")])]
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("GPUSIM_")},
        "LD_LIBRARY_PATH": ":".join(libraries),
        "FUSEGRAD_CACHE_DIR": str(build / "test-cache"),
        "FUSEGRAD_CACHE_MB": "4096",  # as for the tests, whose kernels would be evicted otherwise
        "GPUSIM_MEMORY": "80G",
        "GPUSIM_PROCESSORS": str(h100.PROCESSORS),
    }
    program, blocks = build / "bench" / "fusegrad-sample", str(blocks_to_sample(work))
    output = subprocess.check_output([program, work.kind, folder, blocks], env=environment)
    *launches, totals = map(json.loads, output.splitlines())
    return Call([Launch(**each) for each in launches], totals["least_bytes"], items_of(work))
