"""From a function of one sample to a function of arrays, which runs as one kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _core
from ._arguments import NUMBER, Arguments, dtype_code
from ._place import DTYPE_NAMES, FLOATING
from ._retracer import Retracer
from ._traced import PER_SAMPLE, Graph, Traceable, reduction_of, trace, trace_loss

Argnums = int | Sequence[int]
Reduce = Literal["sum", "mean", "none"]


def _positions(argnums: tuple[int, ...], n_args: int) -> tuple[int, ...]:
    if not all(-n_args <= i < n_args for i in argnums):
        raise ValueError(f"argnums is {argnums}, but there are {n_args} arguments")
    if len({i % n_args for i in argnums}) < len(argnums):
        raise ValueError(f"argnums is {argnums}, which names an argument twice")
    return tuple(i % n_args for i in argnums)


class _Loss:
    """What the calls on a loss share."""

    def __init__(
        self, function: Traceable, argnums: Argnums, reduce: Reduce, fast: bool, dtype: Any
    ) -> None:
        self.gives_tuple = isinstance(argnums, Sequence)
        self.argnums = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
        self.reduction, self.fast, self.dtype = reduction_of(reduce), fast, dtype_code(dtype)
        self.graph = Retracer(function, self._trace).graph

    def _trace(self, function: Traceable, n_args: int) -> Graph:
        graph = trace_loss(function, n_args)
        _positions(self.argnums, n_args)
        return graph

    def add_gradients(self, a: Arguments) -> list[Any]:
        """Appends an operand for each input, and gives the arrays behind those of argnums."""
        gradients = []
        operands: list[_core.Operand] = [None] * len(a.shapes)
        for i in self.argnums:
            own = a.dtype if a.dtypes[i] == NUMBER else a.dtypes[i]
            if own not in FLOATING:
                raise TypeError(f"argument {i} is {DTYPE_NAMES[own]}, which has no gradient")
            dtype = own if self.dtype is None else self.dtype
            gradient, operands[i] = a.library.empty(a.shapes[i], dtype)
            gradients.append(gradient)
        a.operands += operands
        return gradients

    def finish(self, a: Arguments, gradients: list[Any]) -> Any:
        finish = a.library.finish
        return tuple([finish(g) for g in gradients]) if self.gives_tuple else finish(gradients[0])

    def run(self, args: Sequence[Any], has_value: bool, has_hessian: bool) -> tuple[Any, Any, Any]:
        graph = self.graph(len(args))
        a = Arguments(args, graph, self.dtype)
        library, dtype = a.library, a.dtype
        value = hessian = value_operand = hessian_operand = None
        if has_value:
            shape: tuple[int, ...] = ()
            if self.reduction == PER_SAMPLE:
                shape = _core.output_shapes(library.place.device, graph.function, a.operands)[0]
            value, value_operand = library.empty(shape, dtype)
        gradients = self.add_gradients(a)
        if has_hessian:
            hessian, hessian_operand = library.empty(self._hessian_shape(graph, a), dtype)
        a.operands += (value_operand, hessian_operand)
        _core.loss(library.place.device, graph.function, a.operands, self.fast, self.reduction)
        return (
            library.finish(value) if has_value else None,
            self.finish(a, gradients),
            library.finish(hessian) if has_hessian else None,
        )

    def _hessian_shape(self, graph: Graph, a: Arguments) -> tuple[int, ...]:
        order = [i % len(a.shapes) for i in self.argnums]
        if not order or order != sorted(order):
            raise ValueError(f"a Hessian needs argnums in rising order, and not {self.argnums}")
        size = sum(math.prod(a.shapes[i][-1:]) if graph.components[i] else 1 for i in order)
        samples = a.shapes[order[0]][: -1 if graph.components[order[0]] else None]
        if math.prod(samples) == 1:  # one sample's own, or shared by many
            device, inputs = a.library.place.device, a.operands[: len(a.shapes)]
            is_own = samples == _core.output_shapes(device, graph.function, inputs)[0]
            samples = samples if is_own else ()
        return (*samples, size, size)


def value_and_grad(
    function: Traceable,
    argnums: Argnums = 0,
    reduce: Reduce = "sum",
    *,
    fast: bool = False,
    dtype: Any = None,
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives the loss over all samples, and its gradients in `argnums`.

    `function` computes the loss of one sample. Its arguments broadcast, and each gradient has its
    argument's shape. With reduce="none" there is a loss for each sample, and the gradients are
    those of their sum. `fast` allows approximations. `dtype`, float32 or float64, is the type to
    compute in and that of all results; by default the arguments decide.
    """
    loss = _Loss(function, argnums, reduce, fast, dtype)
    return functools.wraps(function)(lambda *args: loss.run(args, True, False)[:2])


def grad(
    function: Traceable,
    argnums: Argnums = 0,
    reduce: Reduce = "sum",
    *,
    fast: bool = False,
    dtype: Any = None,
) -> Callable[..., Any]:
    """As value_and_grad(), for the gradients alone."""
    loss = _Loss(function, argnums, reduce, fast, dtype)
    return functools.wraps(function)(lambda *args: loss.run(args, False, False)[1])


def value_grad_hessian(
    function: Traceable,
    argnums: Argnums = 0,
    reduce: Reduce = "sum",
    *,
    fast: bool = False,
    dtype: Any = None,
) -> Callable[..., tuple[Any, Any, Any]]:
    """As value_and_grad(), with the Hessian in the K numbers that `argnums` names.

    It is [K, K] if all samples share those, and [*samples, K, K] if each has its own.
    """
    loss = _Loss(function, argnums, reduce, fast, dtype)
    return functools.wraps(function)(lambda *args: loss.run(args, True, True))


def hessian(
    function: Traceable,
    argnums: Argnums = 0,
    reduce: Reduce = "sum",
    *,
    fast: bool = False,
    dtype: Any = None,
) -> Callable[..., Any]:
    """As value_grad_hessian(), for the Hessian alone."""
    loss = _Loss(function, argnums, reduce, fast, dtype)
    return functools.wraps(function)(lambda *args: loss.run(args, False, True)[2])


def hvp(
    function: Traceable,
    argnums: Argnums = 0,
    reduce: Reduce = "sum",
    *,
    fast: bool = False,
    dtype: Any = None,
) -> Callable[..., Any]:
    """A function of (*args, vector=...) that gives the Hessian times that, for any arguments.

    The vector and the product are laid out as the gradients are.
    """
    loss = _Loss(function, argnums, reduce, fast, dtype)

    def call(*args: Any, vector: Any) -> Any:
        graph = loss.graph(len(args))
        a = Arguments(args, graph, loss.dtype)
        parts = vector if loss.gives_tuple else [vector]
        if len(parts) != len(loss.argnums):
            raise ValueError(f"vector has {len(parts)} parts, but argnums {len(loss.argnums)}")
        products = loss.add_gradients(a)
        tangents: list[_core.Operand] = [None] * len(args)
        for i, part in zip(loss.argnums, parts, strict=True):
            tangents[i] = a.add(part)
        device = a.library.place.device
        _core.hvp(device, graph.function, a.operands + tangents, fast, loss.reduction)
        return loss.finish(a, products)

    return functools.wraps(function)(call)


def jacobian(
    function: Traceable, argnums: Argnums = 0, *, fast: bool = False, dtype: Any = None
) -> Callable[..., Any]:
    """A function that gives each sample's Jacobian, as one array of [*samples, outputs, K].

    There is a row for each result or component of one. The K columns are the arguments that
    `argnums` names or their components, in that order. A table has columns for the one row that
    the sample reads.
    """
    graph_for, asked = Retracer(function, trace).graph, dtype_code(dtype)
    named = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)

    def call(*args: Any) -> Any:
        graph, wrt = graph_for(len(args)), _positions(named, len(args))
        a = Arguments(args, graph, asked)
        device = a.library.place.device
        shape = _core.jacobian_shape((device, graph.function, a.operands), wrt)
        result, operand = a.library.empty(shape, a.dtype)
        _core.jacobian((device, graph.function, [*a.operands, operand], fast), wrt)
        return a.library.finish(result)

    return functools.wraps(function)(call)


def map(function: Traceable, *, fast: bool = False, dtype: Any = None) -> Callable[..., Any]:
    """A function that applies `function` to each sample. A tuple of results stays one."""
    graph_for, asked = Retracer(function, trace).graph, dtype_code(dtype)

    def call(*args: Any) -> Any:
        graph = graph_for(len(args))
        a = Arguments(args, graph, asked)
        device, dtype = a.library.place.device, a.map_dtype
        shapes = _core.output_shapes(device, graph.function, a.operands)
        made = [a.library.empty(shape, dtype) for shape in shapes]
        _core.map(device, graph.function, a.operands + [operand for _, operand in made], fast)
        outputs = [a.library.finish(output) for output, _ in made]
        return tuple(outputs) if graph.gives_tuple else outputs[0]

    return functools.wraps(function)(call)
