"""PyTorch's training steps. Eager ones use torch.optim, and compiled ones are a single graph."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

import training as t
from peers import Case
from peers.torch_prewritten import Jit
from workloads import Ops

XP = Ops(linear=linear, relu=torch.relu, sqrt=torch.sqrt)


def _loss(weights: Sequence[Tensor], x: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(t.mlp(XP, x, weights), labels)


def _eager(words: set[str], x: Tensor, labels: Tensor, weights: list[Tensor]) -> Case:
    leaves = [w.detach().requires_grad_() for w in weights]
    betas = (t.BETA1, t.BETA2)
    optimizer = torch.optim.Adam(leaves, t.RATE, betas, t.EPSILON, fused="fused" in words)

    def call() -> Sequence[Tensor]:
        optimizer.zero_grad()
        loss = _loss(leaves, x, labels)
        loss.backward()
        optimizer.step()
        return loss.detach(), *weights

    return call


def _whole_step(
    x: Tensor, labels: Tensor, steps: Tensor, state: list[list[Tensor]]
) -> Sequence[Tensor]:
    grads, loss = torch.func.grad_and_value(_loss)([w for w, _, _ in state], x, labels)
    steps.add_(1)
    for olds, g in zip(state, grads, strict=True):
        for old, new in zip(olds, t.adam(XP, steps, olds[0], olds[1], olds[2], g), strict=True):
            old.copy_(new)
    return [loss]


def build(words: set[str], jit: Jit, args: list[Tensor]) -> Case:
    x, labels, *weights = args
    if "compile" not in words:
        return _eager(words, x, labels.long(), weights)
    state = [[w, torch.zeros_like(w), torch.zeros_like(w)] for w in weights]
    step = partial(jit(_whole_step), x, labels.long(), x.new_zeros(()), state)
    return lambda: (*step(), *weights)
