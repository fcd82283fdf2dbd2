"""Traced functions as PyTorch operations.

    @fusegrad.torch.operation(reduce="mean")
    def loss(prediction, target):
        return fg.log1p((prediction - target) ** 2)

A few operators serve all functions, and take the key of a graph to say which.
"""

# The linter has no PyTorch, and so sees none of its types.
# mypy: allow-untyped-decorators, allow-subclassing-any

from __future__ import annotations

import functools
import itertools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, overload

import torch
from torch import Tensor

from . import _core, _place
from ._libraries import Arguments, PyTorch, map_dtype_of
from ._traced import Graph, Traceable, reduction_of, trace, trace_loss
from ._transforms import Reduce

__all__ = ["operation"]

_graphs: dict[str, Graph] = {}
_serials = itertools.count()
_TAGS = (torch.Tag.cudagraph_unsafe,)  # a captured launch would keep the numbers that it had
_SOME_SIZE = 1_000_003  # and up, for those that depend on data
_SOME_ADDRESS = 64  # for asking about shapes, which reads no memory


@overload
def operation(
    function: Traceable, *, reduce: Reduce = ..., fast: bool = ...
) -> Callable[..., Any]: ...
@overload
def operation(
    *, reduce: Reduce = ..., fast: bool = ...
) -> Callable[[Traceable], Callable[..., Any]]: ...
def operation(
    function: Traceable | None = None, *, reduce: Reduce = "none", fast: bool = False
) -> Any:
    """Makes a function of one sample an operation on tensors and numbers.

    With reduce="sum" or "mean" it is a loss, whose one launch also finds the gradients.
    """
    if function is None:
        return functools.partial(operation, reduce=reduce, fast=fast)
    reduction = reduction_of(reduce)
    graph_for = functools.cache(lambda n: (trace_loss if reduction else trace)(function, n))

    # All operations share this code, so only a guard on `serial` tells them apart in torch.compile.
    serial = str(next(_serials))

    @torch.compiler.assume_constant_result
    def describe(n_args: int, serial: str) -> tuple[str, bool]:
        graph = graph_for(n_args)
        _graphs[graph.key] = graph
        return graph.key, graph.gives_tuple

    @functools.wraps(function)
    def call(*args: Tensor | float) -> Any:
        key, gives_tuple = describe(len(args), serial)
        inputs = _as_tensors(args)
        if reduction:
            return _apply_loss(key, fast, reduction, *inputs)
        outputs = _apply_map(key, fast, *inputs)
        return outputs if gives_tuple else outputs[0]

    return call


def _as_tensors(args: Sequence[Tensor | float]) -> list[Tensor]:
    """As an input, a number can change without a new compilation."""
    dtype = _loss_dtype([arg for arg in args if isinstance(arg, Tensor)])
    tensors = []
    for arg in args:
        if isinstance(arg, Tensor):
            tensors.append(arg)
        elif isinstance(arg, numbers.Real):
            kind = torch.int64 if isinstance(arg, numbers.Integral) else dtype
            tensors.append(torch.ones((), dtype=kind, device="cpu") * arg)
        else:
            raise TypeError(f"an operation takes tensors and numbers, not {type(arg).__name__}")
    return tensors


# Results. The real operators and their fakes make the same ones.


def _loss_dtype(inputs: Sequence[Tensor]) -> torch.dtype:
    return torch.float64 if any(t.dtype == torch.float64 for t in inputs) else torch.float32


def _empty(inputs: list[Tensor], shape: Sequence[Any], dtype: torch.dtype) -> Tensor:
    device = next((t.device for t in inputs if not t.is_cpu), "cpu")
    return torch.empty(shape, dtype=dtype, device=device)


def _empty_gradients(inputs: list[Tensor], wanted: list[bool], widens: bool) -> list[Tensor]:
    """A saved one is widened from f16, where it could underflow before a scaler's factor comes."""
    return [
        _empty(inputs, t.shape, torch.float32 if widens and t.dtype == torch.float16 else t.dtype)
        for t, is_wanted in zip(inputs, wanted, strict=True)
        if is_wanted
    ]


def _spread(values: Sequence[Any], present: Sequence[bool]) -> list[Any]:
    remaining = iter(values)
    return [next(remaining) if is_present else None for is_present in present]


def _run(call: Callable[..., None], key: str, inputs: list[Tensor], rest: Any, *how: Any) -> None:
    a = Arguments(inputs)
    call(a.library.place.device, _graphs[key].function, [*a.operands, *map(a.add, rest)], *how)


def _size_today(size: Any, unknowns: dict[str, int]) -> int:
    if isinstance(size, int):
        return size
    hint: int | None = size.node.hint
    return unknowns.setdefault(str(size), _SOME_SIZE + len(unknowns)) if hint is None else hint


def _output_shapes(graph: Graph, inputs: list[Tensor]) -> list[list[Any]]:
    """Asks the library with today's sizes, and puts symbols back so that others need no rebuild."""
    symbols: dict[int, Any] = {}
    unknowns: dict[str, int] = {}
    operands: list[_core.Operand] = []
    for t in inputs:
        sizes = [_size_today(size, unknowns) for size in t.shape]
        for size, symbol in zip(sizes, t.shape, strict=True):
            bool(symbols.setdefault(size, symbol) == symbol)  # guards against their parting
        operands.append((_SOME_ADDRESS, _place.F32, tuple(sizes), ()))
    shapes = _core.output_shapes(_place.host().device, graph.function, operands)
    return [
        [*(symbols.get(size, size) for size in shape[: len(shape) - n]), *shape[len(shape) - n :]]
        for shape, n in zip(shapes, graph.is_packed, strict=True)
    ]


# A loss. Its gradients are outputs too, so that autograd can differentiate them.


def _fake_loss(
    inputs: list[Tensor], key: str, fast: bool, reduction: int, wanted: list[bool]
) -> list[Tensor]:
    return [_empty(inputs, (), _loss_dtype(inputs)), *_empty_gradients(inputs, wanted, True)]


def _loss(
    inputs: list[Tensor], key: str, fast: bool, reduction: int, wanted: list[bool]
) -> list[Tensor]:
    loss, *grads = results = _fake_loss(inputs, key, fast, reduction, wanted)
    _run(_core.loss, key, inputs, [*_spread(grads, wanted), loss, None], fast, reduction)
    return results


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, how: tuple[Any, ...], wanted: list[bool], *inputs: Tensor) -> Any:
        loss, *grads = torch.ops.fusegrad.loss.default(inputs, *how, wanted)
        ctx.how, ctx.wanted = how, wanted
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs, *grads)
        return loss, *grads

    @staticmethod
    def backward(ctx: Any, of_loss: Tensor | None, *of_grads: Tensor | None) -> Any:
        saved, n = ctx.saved_tensors, len(ctx.wanted)
        terms = [] if of_loss is None else [[of_loss * grad for grad in saved[n:]]]
        if tangents := [t for t in of_grads if t is not None]:
            moves = [t is not None for t in _spread(of_grads, ctx.wanted)]
            terms.append(_hvp(list(saved[:n]), tangents, *ctx.how, moves, ctx.wanted))
        grads = [functools.reduce(torch.add, parts) for parts in zip(*terms, strict=True)]
        return None, None, *_like(saved[:n], grads, ctx.wanted)


@torch.compiler.allow_in_graph
def _apply_loss(key: str, fast: bool, reduction: int, *inputs: Tensor) -> Any:
    wanted = [torch.is_grad_enabled() and t.requires_grad for t in inputs]
    return _Loss.apply((key, fast, reduction), wanted, *inputs)[0]


def _like(inputs: Sequence[Tensor], grads: list[Tensor], wanted: list[bool]) -> list[Tensor | None]:
    spread = _spread(grads, wanted) if grads else [None] * len(inputs)
    return [None if g is None else g.to(t) for g, t in zip(spread, inputs, strict=True)]


@torch.library.custom_op("fusegrad::hvp", mutates_args=(), tags=_TAGS)
def _hvp(
    inputs: list[Tensor],
    tangents: list[Tensor],
    key: str,
    fast: bool,
    reduction: int,
    moves: list[bool],
    wanted: list[bool],
) -> list[Tensor]:
    products = _empty_gradients(inputs, wanted, False)
    rest = _spread(products, wanted) + _spread(tangents, moves)
    _run(_core.hvp, key, inputs, rest, fast, reduction)
    return products


# A map. It saves only its inputs, and its backward kernel computes from those.


def _map(inputs: list[Tensor], key: str, fast: bool) -> list[Tensor]:
    outputs = _fake_map(inputs, key, fast)
    _run(_core.map, key, inputs, outputs, fast)
    return outputs


def _fake_map(inputs: list[Tensor], key: str, fast: bool) -> list[Tensor]:
    codes = PyTorch.codes()
    arrays = (codes[t.dtype] for t in inputs if t.ndim and t.dtype in codes)
    dtype = PyTorch.dtype(map_dtype_of(codes[_loss_dtype(inputs)], arrays))
    return [_empty(inputs, shape, dtype) for shape in _output_shapes(_graphs[key], inputs)]


class _Map(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, how: tuple[Any, ...], *inputs: Tensor) -> Any:
        ctx.how = how
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs)
        return tuple(torch.ops.fusegrad.map.default(inputs, *how))

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> Any:
        inputs, wanted = list(ctx.saved_tensors), list(ctx.needs_input_grad[1:])
        given = [c for c in cotangents if c is not None]
        present = [c is not None for c in cotangents]
        grads = _vjp(inputs, given, *ctx.how, present, wanted) if given else []
        return None, *_like(inputs, grads, wanted)


@torch.compiler.allow_in_graph
def _apply_map(key: str, fast: bool, *inputs: Tensor) -> Any:
    return _Map.apply((key, fast), *inputs)


@torch.library.custom_op("fusegrad::vjp", mutates_args=(), tags=_TAGS)
def _vjp(
    inputs: list[Tensor],
    cotangents: list[Tensor],
    key: str,
    fast: bool,
    present: list[bool],
    wanted: list[bool],
) -> list[Tensor]:
    grads = _empty_gradients(inputs, wanted, False)
    _run(_core.vjp, key, inputs, _spread(grads, wanted) + _spread(cotangents, present), fast)
    return grads


# custom_op() would double the time of a small call. The derivatives use it for its refusal to be
# differentiated, which a plain operator only warns of.
for _name, _kernel, _fake in (("loss", _loss, _fake_loss), ("map", _map, _fake_map)):
    _schema = torch.library.infer_schema(_kernel, mutates_args=())
    torch.library.define(f"fusegrad::{_name}", _schema, tags=_TAGS)
    torch.library.impl(f"fusegrad::{_name}", "default", _kernel)
    torch.library.register_fake(f"fusegrad::{_name}", _fake)
for _derivative in (_hvp, _vjp):
    _derivative.register_fake(lambda inputs, *rest: _empty_gradients(inputs, rest[-1], False))
