"""PyTorch's sparse product. Its own backward is far slower than these three calls.

The transpose is made once, values and all, which favours PyTorch. With `compile`, the gradient in
the values is one fused gather in place of sampled_addmm.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from peers import Case, Outputs

Step = Callable[..., Sequence[Tensor]]


def build(words: set[str], jit: Callable[[Step], Step], args: Sequence[Tensor]) -> Case:
    starts, columns, values, x, cotangent = args
    a = torch.sparse_csr_tensor(starts, columns, values)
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
