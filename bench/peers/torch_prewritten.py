"""PyTorch's forms of the pre-written kernels. These words join those of with_torch.py:

onednn  the product and its epilogue go through oneDNN in place of the BLAS
frozen  the weights are constants, which inductor or oneDNN packs once, outside the timing
flash   attention must take the flash kernel
flex    flex_attention, which needs compile, and on a CPU has no backward pass
bands   attention is spelled out, in bands of queries
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import gelu, scaled_dot_product_attention

import prewritten as p
from peers import Case
from workloads import Ops

Step = Callable[..., Sequence[Tensor]]
Jit = Callable[[Step], Step]
Attend = Callable[..., Tensor]  # of q, k, v and, for sdpa-mod, the slopes

XP = Ops(
    tanh=torch.tanh,
    where=torch.where,
    softmax=torch.softmax,
    concatenate=torch.cat,
    positions=lambda k: torch.arange(k.shape[-2], dtype=torch.float32, device=k.device),
)


def _blas(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Sequence[Tensor]:
    return [a @ b if bias is None else gelu(torch.addmm(bias, a, b))]


def _onednn(a: Tensor, weight: Tensor, bias: Tensor | None = None) -> Sequence[Tensor]:
    activation, approximation = ("none", "") if bias is None else ("gelu", "none")
    return [torch.ops.mkldnn._linear_pointwise(a, weight, bias, activation, [], approximation)]


class _Layer(torch.nn.Module):  # type: ignore[misc]
    """Inductor freezes only a module's parameters."""

    def __init__(self, *weights: Tensor) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterList(weights)

    def forward(self, a: Tensor) -> Sequence[Tensor]:
        return _blas(a, *self.weights)


def _product(words: set[str], jit: Jit, a: Tensor, b: Tensor, *bias: Tensor) -> Case:
    if "onednn" in words:
        weight = b.T
        if "frozen" in words:
            weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), len(a))
        return partial(_onednn, a, weight, *bias)
    if "frozen" in words:
        torch.set_grad_enabled(False)
        torch._inductor.config.freezing = True  # dynamo reads it, so an option would come too late
        return partial(jit(_Layer(b, *bias)), a)
    return partial(jit(_blas), a, b, *bias)


def _flex(tokens: int, device: torch.device) -> Attend:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    causal = create_block_mask(lambda _b, _h, i, j: i >= j, None, None, tokens, tokens, device)

    def attend(q: Tensor, k: Tensor, v: Tensor, slopes: Tensor | None = None) -> Tensor:
        def modify(score: Tensor, _: Tensor, head: Tensor, i: Tensor, j: Tensor) -> Tensor:
            return score if slopes is None else p.capped_alibi(XP, score, slopes[head, 0, 0], i - j)

        return flex_attention(q, k, v, modify, causal)

    return attend


def _attend(kind: str, words: set[str], q: Tensor) -> Attend:
    if "flex" in words:
        return _flex(q.shape[-2], q.device)
    if "bands" in words:
        return partial(p.banded_attention, XP)
    if kind == "sdpa-mod":
        return partial(p.attention, XP)
    if "flash" in words:
        torch.backends.cuda.enable_cudnn_sdp(False)
        torch.backends.cuda.enable_mem_efficient_sdp(False)
        torch.backends.cuda.enable_math_sdp(False)
    return partial(scaled_dot_product_attention, is_causal=True)


def _attention(kind: str, words: set[str], jit: Jit, args: list[Tensor]) -> Case:
    attend = _attend(kind, words, args[0])
    forward = jit(lambda *inputs: [attend(*inputs)])

    def both_ways(
        q: Tensor, k: Tensor, v: Tensor, cotangent: Tensor, *slopes: Tensor
    ) -> Sequence[Tensor]:
        leaves = [leaf.detach().requires_grad_() for leaf in (q, k, v)]
        (output,) = forward(*leaves, *slopes)
        return output.detach(), *torch.autograd.grad(output, leaves, cotangent)

    return partial(forward if kind == "sdpa" else both_ways, *args)


def build(kind: str, words: set[str], jit: Jit, args: list[Tensor]) -> Case:
    if kind in p.PRODUCTS:
        return _product(words, jit, *args)
    if kind in p.ATTENTIONS:
        return _attention(kind, words, jit, args)
    return partial(jit(lambda x: [x.softmax(-1)]), *args)
