"""SciPy's sparse matrices. Its one word:

symmetric  splu orders A + Aᵀ by minimum degree, and prefers pivots on the diagonal
"""

import itertools

import numpy as np
import scipy
from scipy.sparse.linalg import splu

import sparse
from peers import Case, Device, Outputs
from workloads import Array, Arrays

VERSION = f"SciPy {scipy.__version__}"
DEVICES = {"cpu": Device}
SYMMETRIC = {
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 0.01,
    "panel_size": 6,
    "options": {"SymmetricMode": True},
}


def build(kind: str, words: set[str], inputs: Arrays, device: str) -> Case:
    starts, columns, values, x, cotangent = map(np.array, inputs)
    counts, wide_columns = np.diff(starts).astype(np.intp), columns.astype(np.intp)
    turns = itertools.cycle(
        [scipy.sparse.csr_array((a, columns, starts)) for a in np.atleast_2d(values)]
    )

    def values_grad(u: Array, v: Array) -> Array:
        grad = u.repeat(counts)
        grad *= v.take(wide_columns, mode="clip")
        return grad

    def multiply() -> Outputs:
        a = next(turns)
        return a @ x, a.T @ cotangent, values_grad(cotangent, x)

    def solve() -> Outputs:
        lu = splu(next(turns).T, **(SYMMETRIC if "symmetric" in words else {}))  # CSC, as it is
        solution, adjoint = lu.solve(x, "T"), lu.solve(cotangent)
        return solution, adjoint, values_grad(-adjoint, solution)

    return solve if kind == sparse.SOLVE else multiply


def from_disk_cache() -> bool:
    return False
