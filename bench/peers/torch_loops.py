"""PyTorch's sums over pairs."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

import loops
from peers import Case, Outputs

Step = Callable[..., Sequence[Tensor]]

POINTS_AT_ONCE = 100


def _squared_sums(x: Tensor, columns: Tensor) -> Tensor:
    """Distances from a matrix product are quicker than those from differences."""
    left = torch.column_stack([x, x.square().sum(1), torch.ones(len(x))])
    right = torch.vstack([-2 * columns, torch.ones(columns.shape[1]), columns.square().sum(0)])
    return (loops.DECAY * left @ right).exp().sum(1).square().sum()


def _with_slopes(loss: Callable[..., Tensor], *args: Tensor) -> Sequence[Tensor]:
    slopes, value = torch.func.grad_and_value(loss, (0, 1))(*args)
    return value, *slopes


def _kernel_sum(step: Step, x: Tensor, y: Tensor) -> Outputs:
    columns = y.T.contiguous()
    total, slopes_x, slopes_y = torch.zeros(()), [], torch.zeros_like(columns)
    for block in x.split(POINTS_AT_ONCE):
        value, block_slopes, more = step(block, columns)
        total += value
        slopes_y += more
        slopes_x.append(block_slopes)
    return total / len(x), torch.cat(slopes_x) / len(x), slopes_y.T.contiguous() / len(x)


def _nearest(x: Tensor, y: Tensor, columns: Tensor) -> Sequence[Tensor]:
    """The search has no slope, so only the pairs that it finds are differentiated."""
    which = loops.squared_distance(x[..., None].unbind(1), columns.unbind()).argmin(1)
    return _with_slopes(lambda x, y: (x - y[which]).square().sum(1).mean(), x, y)


def build(kind: str, jit: Callable[[Step], Step], args: Sequence[Tensor]) -> Case:
    x, y = args
    if kind == loops.KERNEL_SUM:
        return partial(_kernel_sum, jit(partial(_with_slopes, _squared_sums)), x, y)
    nearest = jit(_nearest)
    return lambda: loops.both_ways(nearest(x, y, y.T.contiguous()), nearest(y, x, x.T.contiguous()))
