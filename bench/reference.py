"""What every side must compute: the formula in f64."""

import importlib.util
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import bfloat16
import decoding
import fitting
import jacobian
import loop_reference
import loops
import sparse
from workloads import Arrays


@dataclass(frozen=True)
class Reference:
    """Eager PyTorch. Without that, fusegrad's interpreter, which checks only our back ends."""

    our_program: Path

    @property
    def name(self) -> str:
        return "PyTorch" if importlib.util.find_spec("torch") else "interp"

    def name_for(self, kind: str) -> str:
        return "NumPy" if kind in (*loops.KINDS, jacobian.KIND) else self.name

    def compute(self, kind: str, inputs: Arrays) -> Arrays:
        values = map(bfloat16.decode, inputs)
        wide = [array.astype("float64") if array.dtype.kind == "f" else array for array in values]
        if kind in fitting.KINDS:
            return fitting.reference(kind, wide)
        if kind in loops.KINDS:
            return loop_reference.compute(kind, wide)
        if kind == jacobian.KIND:
            return jacobian.reference(wide)
        return _by_torch(kind, wide) if self.name == "PyTorch" else self._interpret(kind, wide)

    def _interpret(self, kind: str, inputs: Arrays) -> Arrays:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            for k, array in enumerate(inputs):
                np.save(folder / f"input-{k}.npy", array)
            subprocess.check_output([self.our_program, kind, folder, "interp"], input=b"")
            count = len(list(folder.glob("output-*.bin")))
            return [np.fromfile(folder / f"output-{k}.bin") for k in range(count)]


def _by_torch(kind: str, inputs: Arrays) -> Arrays:
    if kind == decoding.KIND:
        from peers import with_transformers

        return [with_transformers.build(kind, {"float64"}, inputs, "cpu")()[0].numpy()]

    if kind == sparse.SOLVE:  # which PyTorch lacks on a CPU
        from peers import with_scipy

        return list(with_scipy.build(kind, set(), inputs, "cpu")())

    from peers import with_torch  # slow to import, and a kept folder needs none

    return [output.numpy() for output in with_torch.build(kind, set(), inputs, "cpu")()]
