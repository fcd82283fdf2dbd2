"""PyTorch's sparse product. Its gradients are spelled out, as on every side.

The transpose is made once, values and all, which favours PyTorch. With `compile`, the gradient in
the values is one fused gather in place of sampled_addmm.
"""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from peers import Case, Outputs

Step = Callable[..., Sequence[Tensor]]


def build(words: set[str], jit: Callable[[Step], Step], args: Sequence[Tensor]) -> Case:
    starts, columns, values, x, cotangent = args
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    a = torch.sparse_csr_tensor(starts, columns, values, check_invariants=True)
    transposed = a.t().to_sparse_csr()
    rows = torch.repeat_interleave(starts.diff()).int()
    gather = jit(lambda u, v, rows, columns: [u[rows] * v[columns]])

    def values_grad() -> Tensor:
        if "compile" in words:
            return gather(cotangent, x, rows, columns)[0]
        return torch.sparse.sampled_addmm(a, cotangent[:, None], x[None], beta=0).values()

    def call() -> Outputs:
        return a @ x, transposed @ cotangent, values_grad()

    return call
