"""From a Python function to a graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from . import _core
from ._expr import Expr, raw_of

Traceable = Callable[..., object]
REDUCTIONS = {"none": 0, "sum": 1, "mean": 2}


@dataclass(frozen=True)
class Graph:
    function: _core.Function
    key: str  # the same in every process
    components: tuple[int, ...]  # that it reads of each input
    is_packed: tuple[bool, ...]  # each output
    gives_tuple: bool


def trace(callback: Traceable, n_inputs: int, n_outputs: int = 1) -> Graph:
    """The library asks for the number of results first, so several take a second run."""
    results: list[object] = []
    gives_tuple = False

    def run(inputs: list[bytes]) -> list[_core.Raw]:
        nonlocal gives_tuple
        result = callback(*[Expr(raw) for raw in inputs])
        if result is None:
            raise TypeError("the traced function returns nothing")
        gives_tuple = isinstance(result, tuple | list)
        results.extend(result if isinstance(result, tuple | list) else [result])
        return [raw_of(each) for each in results] if len(results) == n_outputs else []

    function, key, components = _core.trace(run, n_inputs, n_outputs)
    if len(results) != n_outputs:
        return trace(callback, n_inputs, len(results))
    is_packed = tuple(isinstance(each, Expr) and each._is_packed for each in results)
    return Graph(function, key.hex(), components, is_packed, gives_tuple)


def trace_loss(callback: Traceable, n_inputs: int) -> Graph:
    graph = trace(callback, n_inputs)
    if graph.gives_tuple or graph.is_packed[0]:
        raise TypeError("a loss is one value for each sample, but this function gives several")
    return graph


def reduction_of(reduce: str) -> int:
    if reduce not in REDUCTIONS:
        raise ValueError(f"reduce must be 'sum', 'mean' or 'none', and not {reduce!r}")
    return REDUCTIONS[reduce]
