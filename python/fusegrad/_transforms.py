"""From a function of one sample to a function of arrays, which runs as one kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _core
from ._libraries import NUMBER, Arguments
from ._place import DTYPE_NAMES, FLOATING
from ._traced import REDUCTIONS, Graph, Traceable, reduction_of, trace, trace_loss

Argnums = int | Sequence[int]
Reduce = Literal["sum", "mean", "none"]


class _Loss:
    """What the calls on a loss share."""

    def __init__(self, function: Traceable, argnums: Argnums, reduce: Reduce, fast: bool) -> None:
        self.gives_tuple = isinstance(argnums, Sequence)
        self.argnums = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
        self.reduction, self.fast = reduction_of(reduce), fast
        self._function = function
        self._graphs: dict[int, Graph] = {}

    def graph(self, n_args: int) -> Graph:
        if n_args not in self._graphs:
            graph = trace_loss(self._function, n_args)
            if not all(-n_args <= i < n_args for i in self.argnums):
                raise ValueError(f"argnums is {self.argnums}, but there are {n_args} arguments")
            if len({i % n_args for i in self.argnums}) < len(self.argnums):
                raise ValueError(f"argnums is {self.argnums}, which names an argument twice")
            self._graphs[n_args] = graph
        return self._graphs[n_args]

    def add_gradients(self, a: Arguments, dtype: int) -> list[Any]:
        """Appends an operand for each input, and gives the arrays behind those of argnums."""
        gradients = []
        operands: list[_core.Operand] = [None] * len(a.shapes)
        for i in self.argnums:
            own = dtype if a.dtypes[i] == NUMBER else a.dtypes[i]
            if own not in FLOATING:
                raise TypeError(f"argument {i} is {DTYPE_NAMES[own]}, which has no gradient")
            gradient, operands[i] = a.library.empty(a.shapes[i], own)
            gradients.append(gradient)
        a.operands += operands
        return gradients

    def finish(self, a: Arguments, gradients: list[Any]) -> Any:
        finish = a.library.finish
        return tuple([finish(g) for g in gradients]) if self.gives_tuple else finish(gradients[0])

    def run(self, args: Sequence[Any], has_value: bool, has_hessian: bool) -> tuple[Any, Any, Any]:
        graph, a = self.graph(len(args)), Arguments(args)
        library, dtype = a.library, a.dtype
        value = hessian = value_operand = hessian_operand = None
        if has_value:
            shape: tuple[int, ...] = ()
            if self.reduction == REDUCTIONS["none"]:
                shape = _core.output_shapes(library.place.device, graph.function, a.operands)[0]
            value, value_operand = library.empty(shape, dtype)
        gradients = self.add_gradients(a, dtype)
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
    function: Traceable, argnums: Argnums = 0, reduce: Reduce = "sum", *, fast: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives the loss over all samples, and its gradients in `argnums`.

    `function` computes the loss of one sample. Its arguments broadcast, and each gradient has its
    argument's shape. With reduce="none" there is a loss for each sample, and the gradients are
    those of their sum. `fast` allows approximations.
    """
    loss = _Loss(function, argnums, reduce, fast)
    return functools.wraps(function)(lambda *args: loss.run(args, True, False)[:2])


def grad(
    function: Traceable, argnums: Argnums = 0, reduce: Reduce = "sum", *, fast: bool = False
) -> Callable[..., Any]:
    """As value_and_grad(), for the gradients alone."""
    loss = _Loss(function, argnums, reduce, fast)
    return functools.wraps(function)(lambda *args: loss.run(args, False, False)[1])


def value_grad_hessian(
    function: Traceable, argnums: Argnums = 0, reduce: Reduce = "sum", *, fast: bool = False
) -> Callable[..., tuple[Any, Any, Any]]:
    """As value_and_grad(), with the Hessian in the K numbers that `argnums` names.

    It is [K, K] if all samples share those, and [*samples, K, K] if each has its own.
    """
    loss = _Loss(function, argnums, reduce, fast)
    return functools.wraps(function)(lambda *args: loss.run(args, True, True))


def hessian(
    function: Traceable, argnums: Argnums = 0, reduce: Reduce = "sum", *, fast: bool = False
) -> Callable[..., Any]:
    """As value_grad_hessian(), for the Hessian alone."""
    loss = _Loss(function, argnums, reduce, fast)
    return functools.wraps(function)(lambda *args: loss.run(args, False, True)[2])


def hvp(
    function: Traceable, argnums: Argnums = 0, reduce: Reduce = "sum", *, fast: bool = False
) -> Callable[..., Any]:
    """A function of (*args, vector=...) that gives the Hessian times that, for any arguments.

    The vector and the product are laid out as the gradients are.
    """
    loss = _Loss(function, argnums, reduce, fast)

    def call(*args: Any, vector: Any) -> Any:
        graph, a = loss.graph(len(args)), Arguments(args)
        parts = vector if loss.gives_tuple else [vector]
        if len(parts) != len(loss.argnums):
            raise ValueError(f"vector has {len(parts)} parts, but argnums {len(loss.argnums)}")
        products = loss.add_gradients(a, a.dtype)
        tangents: list[_core.Operand] = [None] * len(args)
        for i, part in zip(loss.argnums, parts, strict=True):
            tangents[i] = a.add(part)
        device = a.library.place.device
        _core.hvp(device, graph.function, a.operands + tangents, fast, loss.reduction)
        return loss.finish(a, products)

    return functools.wraps(function)(call)


def map(function: Traceable, *, fast: bool = False) -> Callable[..., Any]:
    """A function that applies `function` to each sample. A tuple of results stays one."""
    graph_for = functools.cache(lambda n_args: trace(function, n_args))

    def call(*args: Any) -> Any:
        graph, a = graph_for(len(args)), Arguments(args)
        device, dtype = a.library.place.device, a.map_dtype
        shapes = _core.output_shapes(device, graph.function, a.operands)
        made = [a.library.empty(shape, dtype) for shape in shapes]
        _core.map(device, graph.function, a.operands + [operand for _, operand in made], fast)
        outputs = [a.library.finish(output) for output, _ in made]
        return tuple(outputs) if graph.gives_tuple else outputs[0]

    return functools.wraps(function)(call)
