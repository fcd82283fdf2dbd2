"""The rows of matmul, softmax and attention."""

import math
from dataclasses import replace

import bfloat16
from row import PAST_L2, Row, Target, Timing, Work

EXP, TANH, GELU = 10, 15, 18  # in multiply-adds


def _work(kind: str, items: int, *sizes: int, fmas: int) -> Work:
    """On a GPU each call takes a good part of a millisecond or more, so a short batch will do."""
    return Work(kind, items, "float32", fmas, max_extra_mib=math.inf, batch=10, sizes=sizes)


def _product(kind: str, rows: int, inner: int, columns: int) -> Work:
    per_element = inner + (1 + GELU if kind == "linear-gelu" else 0)
    work = _work(kind, rows, inner, columns, fmas=columns * per_element)
    return replace(work, shared=(1, 2), stand_in_items=47, stand_in_sizes=(72, 136))


def _softmax(rows: int, columns: int) -> Work:
    work = _work("softmax", rows, columns, fmas=columns * (EXP + 4))
    return replace(work, stand_in_items=7, stand_in_sizes=(columns,))


def _attention(kind: str, batch: int, heads: int, tokens: int, size: int) -> Work:
    """Only the scores that are not masked count. The backward pass has to compute them again."""
    score = size + EXP + 3 + (TANH + 3 if kind == "sdpa-mod" else 0)
    per_pair = score + size if kind == "sdpa" else 2 * score + 5 * size
    work = _work(kind, batch, heads, tokens, size, fmas=heads * math.comb(tokens + 1, 2) * per_pair)
    return replace(work, shared=(4,), stand_in_items=2, stand_in_sizes=(2, 136, size))


GEMM = _product("matmul", 1024, 1024, 1024)
GEMM_MLP = _product("matmul", 4096, 768, 3072)
LINEAR_GELU = _product("linear-gelu", 4096, 768, 3072)
SOFTMAX = _softmax(4096, 4096)
SDPA = _attention("sdpa", 4, 12, 1024, 64)
SDPA_GRAD = _attention("sdpa-grad", 4, 12, 1024, 64)
SDPA_MOD = _attention("sdpa-mod", 4, 12, 1024, 64)

JAX_ATTENTION = "jax:w512+bands jax:w512+bands+split+shard"

CPU_ROWS = (
    Row(
        "gemm",
        GEMM,
        must=Target(0.85),
        goal=Target(1.05),
        peers="torch torch:onednn jax",
    ),
    Row(
        "gemm-mlp",
        GEMM_MLP,
        must=Target(0.85),
        goal=Target(1.05),
        peers="torch torch:onednn+frozen torch:compile+frozen jax",
    ),
    Row(
        "linear-gelu",
        LINEAR_GELU,
        must=Target(1),
        goal=Target(1.2),
        peers="torch:onednn+frozen torch:compile+frozen torch:compile+frozen+tune+fast jax:w512",
    ),
    Row(
        "softmax",
        SOFTMAX,
        must=Target(1.1),
        goal=Target(1.7),
        peers="torch torch:compile+fast jax:w512",
    ),
    Row(
        "sdpa",
        SDPA,
        must=Target(1.3),
        goal=Target(2.5),
        peers=f"torch torch:compile+flex {JAX_ATTENTION}",
    ),
    Row(
        "sdpa-grad",
        SDPA_GRAD,
        must=Target(1.2),
        goal=Target(2),
        peers=f"torch {JAX_ATTENTION}",
    ),
    Row(
        "sdpa-mod",
        SDPA_MOD,
        must=Target(2),
        goal=Target(4),
        peers=f"torch:compile+bands+fast {JAX_ATTENTION}",
    ),
)


def _bf16_product_row(name: str) -> Row:
    block = _product("matmul", 8192 // PAST_L2, 8192, 8192)
    work = replace(block, dtype=bfloat16.NAME, tolerance=1e-2).times(PAST_L2)
    return Row(name, work, Target(0.5), Target(1), "torch", Timing.QUEUED)


def _bf16_attention_row(name: str, kind: str) -> Row:
    """The first tokens' terms are far larger than most results, and so are their rounding errors.

    The goal stands in for FlashAttention-3, which is not among the peers.
    """
    block = _attention(kind, 2, 16, 4096, 128)
    work = replace(block, dtype=bfloat16.NAME, tolerance=0.4, mean_tolerance=5e-3).times(2)
    return Row(name, work, Target(0.6), Target(2), "torch:flash", Timing.QUEUED)


def _gpu_row(name: str, work: Work, peers: str) -> Row:
    return Row(name, work.times(PAST_L2), None, None, peers, Timing.QUEUED)


# Those with targets come first, in case time runs out.
GPU_ROWS = (
    _bf16_product_row("gemm-bf16"),
    _bf16_attention_row("sdpa-bf16", "sdpa"),
    _bf16_attention_row("sdpa-grad-bf16", "sdpa-grad"),
    Row(
        "softmax",
        SOFTMAX.times(PAST_L2),
        must=Target(1, share=0.8),
        goal=Target(1, share=0.95),
        peers="torch torch:compile+fast+tune jax",
        timing=Timing.QUEUED,
    ),
    _gpu_row("gemm", GEMM, "torch jax"),
    _gpu_row("gemm-mlp", GEMM_MLP, "torch jax"),
    _gpu_row("linear-gelu", LINEAR_GELU, "torch torch:compile+fast+tune jax"),
    _gpu_row("sdpa", SDPA, "torch jax:bands"),
    _gpu_row("sdpa-grad", SDPA_GRAD, "torch jax:bands"),
    _gpu_row("sdpa-mod", SDPA_MOD, "torch:compile+flex jax:bands"),
)
