"""PyTorch's training steps. Eager ones use torch.optim, and compiled ones are a single graph."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as f

import training as t
from peers import Case
from peers.torch_prewritten import Jit
from workloads import Ops

Loss = Callable[[Sequence[Tensor]], Tensor]  # of the weights


def _attend(*qkv: Tensor) -> Tensor:
    heads = (x.transpose(1, 2) for x in qkv)
    return f.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2)


XP = Ops(
    linear=f.linear,
    relu=torch.relu,
    sqrt=torch.sqrt,
    silu=f.silu,
    embedding=f.embedding,
    concatenate=torch.cat,
    rms_norm=lambda x, gain: f.rms_norm(x, gain.shape, gain, t.NORM_EPSILON),
    attend=_attend,
)


def _loss_of(kind: str, x: Tensor, labels: Tensor, first_weight: Tensor) -> Loss:
    model = partial(t.mlp, XP, x)
    if kind == "llm-train":
        turns = t.rotations(x.shape[1], first_weight.shape[1] // t.HEADS)
        model = partial(t.decoder, XP, [torch.tensor(a).to(first_weight) for a in turns], x)
    return lambda weights: f.cross_entropy(model(weights).flatten(0, -2), labels.flatten())


def _eager(words: set[str], loss_of: Loss, decay: float, weights: list[Tensor]) -> Case:
    leaves = [w.detach().requires_grad_() for w in weights]
    betas = (t.BETA1, t.BETA2)
    optimizer = torch.optim.AdamW(leaves, t.RATE, betas, t.EPSILON, decay, fused="fused" in words)

    def call() -> Sequence[Tensor]:
        optimizer.zero_grad()
        loss = loss_of(leaves)
        loss.backward()
        optimizer.step()
        return loss.detach(), *weights

    return call


def _compiled(jit: Jit, loss_of: Loss, decay: float, weights: list[Tensor]) -> Case:
    def whole_step(steps: Tensor, state: list[list[Tensor]]) -> Sequence[Tensor]:
        grads, loss = torch.func.grad_and_value(loss_of)([w for w, _, _ in state])
        steps.add_(1)
        for olds, g in zip(state, grads, strict=True):
            for old, new in zip(olds, t.adam(XP, steps, decay, olds, g), strict=True):
                old.copy_(new)
        return [loss]

    state = [[w, torch.zeros_like(w), torch.zeros_like(w)] for w in weights]
    step = partial(jit(whole_step), weights[0].new_zeros(()), state)
    return lambda: (*step(), *weights)


def _linear_xent(x: Tensor, labels: Tensor, weight: Tensor) -> Sequence[Tensor]:
    grads, loss = torch.func.grad_and_value(
        lambda a, b: f.cross_entropy(f.linear(a, b), labels), (0, 1)
    )(x, weight)
    return loss, *grads


def build(kind: str, words: set[str], jit: Jit, args: list[Tensor]) -> Case:
    x, labels, *weights = args
    if kind == "linear-xent":
        return partial(jit(_linear_xent), x, labels.long(), *weights)
    problem = _loss_of(kind, x, labels.long(), weights[0]), t.DECAYS[kind], weights
    return _compiled(jit, *problem) if "compile" in words else _eager(words, *problem)
