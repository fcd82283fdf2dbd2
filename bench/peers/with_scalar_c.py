"""heston.c, which gives a sense of scale. It computes less than the other sides, so is no rival."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import loops
from peers import Case, Device
from workloads import Arrays

FLAGS = ["-O2", "-march=native", "-fno-math-errno", "-fPIC", "-shared"]
DEVICES = {"cpu": Device}
VALUE_ONLY = True
VERSION = f"gcc {subprocess.check_output(['gcc', '-dumpfullversion'], text=True).strip()}"


def build(kind: str, words: set[str], inputs: Arrays, device: str) -> Case:
    source = Path(__file__).with_name(f"{kind}.c")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_call(["gcc", *FLAGS, source, "-o", f"{folder}/scalar.so", "-lm"])
        price = ctypes.CDLL(f"{folder}/scalar.so").heston_price
    price.restype = ctypes.c_double
    model = np.array(inputs[0])
    counts = [ctypes.c_long(count) for count in (len(inputs[1]), loops.HESTON_STEPS)]
    limits = [ctypes.c_double(limit) for limit in (loops.STRIKE, loops.LEAST_VARIANCE)]
    return lambda: [price(model.ctypes, *counts, *limits)]


def from_disk_cache() -> bool:
    return False
