"""cminpack's lmder, as Debian builds it. lmder.c is compiled for this CPU, with fast maths."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import fitting
from peers import Case, Device, Missing, Outputs
from workloads import Arrays

FLAGS = ["-O3", "-march=native", "-ffast-math", "-fopenmp", "-fPIC", "-shared"]
DEVICES = {"cpu": Device}


def _package(*options: str) -> list[str]:
    try:
        return subprocess.check_output(["pkg-config", *options, "cminpack"], text=True).split()
    except subprocess.CalledProcessError:
        raise Missing("cminpack is not installed") from None


VERSION = f"cminpack {_package('--modversion')[0]}"


def build(kind: str, words: set[str], inputs: Arrays, device: str) -> Case:
    source, linked = Path(__file__).with_name("lmder.c"), _package("--cflags", "--libs")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_call(["gcc", *FLAGS, source, "-o", f"{folder}/lmder.so", *linked, "-lm"])
        library = ctypes.CDLL(f"{folder}/lmder.so")
    fit = library.fit_spots if kind == fitting.BATCH else library.fit_peaks
    starts, *data = map(np.array, inputs)

    def call() -> Outputs:
        parameters = starts.copy()
        if failures := fit(ctypes.c_long(len(data[-1])), *(a.ctypes for a in (parameters, *data))):
            raise ArithmeticError(f"{failures} fits did not converge")
        return [parameters]

    return call


def from_disk_cache() -> bool:
    return False
