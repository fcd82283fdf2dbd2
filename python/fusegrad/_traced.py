"""From a Python function to a graph."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from . import _core
from ._expr import Builder, Packed, Recording, Subscripted, kind_of, raw_of, recording
from ._uses import Uses

Traceable = Callable[..., object]
PER_SAMPLE = 0
REDUCTIONS = {"none": PER_SAMPLE, "sum": 1, "mean": 2}
KEY_BYTES = 16


@dataclass(frozen=True, eq=False)
class Graph:
    function: _core.Function
    key: str  # stands for all the other fields, and is the same in every process
    components: tuple[int, ...]  # that it reads of each input
    is_packed: tuple[bool, ...]  # each output
    gives_tuple: bool
    uses: Uses


graphs: WeakValueDictionary[str, Graph] = WeakValueDictionary()  # those in use, by key


def trace(callback: Traceable, n_inputs: int) -> Graph:
    """Runs the callback exactly once. Equal traces give the same object."""
    record = Recording()
    inputs: list[bytes] = []
    results: list[object] = []
    outputs: list[_core.Raw] = []
    gives_tuple = False

    def run(raws: list[bytes]) -> list[_core.Raw]:
        nonlocal gives_tuple
        inputs.extend(raws)
        result = callback(*[Subscripted(raw, position) for position, raw in enumerate(raws)])
        if result is None:
            raise TypeError("the traced function returns nothing")
        gives_tuple = isinstance(result, tuple | list)
        results.extend(result if isinstance(result, tuple | list) else [result])
        outputs.extend(raw_of(each) for each in results)
        for unused in list(record.unsettled.values()):  # these too say what shape an input has
            raw_of(unused)
        return outputs if len(outputs) == 1 else []

    def replay(raws: list[bytes]) -> list[_core.Raw]:
        new: dict[_core.Raw, _core.Raw] = dict(zip(inputs, raws, strict=True))
        builder = Builder()
        for name, old_operands, result in record.builds:
            operands = [new.get(each, each) for each in old_operands]
            if isinstance(result, list):
                new.update(zip(result, builder.build_loop(name, operands), strict=True))
            else:
                new[result] = _core.build(name, operands)
        return [new.get(each, each) for each in outputs]

    token = recording.set(record)
    try:
        function, key, components = _core.trace(run, n_inputs, 1)
    finally:
        recording.reset(token)
    if len(outputs) != 1:  # the library needs their number before it traces
        function, key, components = _core.trace(replay, n_inputs, len(outputs))
    record.uses.valued.update(*(kind_of(each).arguments for each in results))
    is_packed = tuple(isinstance(each, Packed) for each in results)
    text = repr([key, components, is_packed, gives_tuple, record.uses.text()])
    digest = hashlib.blake2b(text.encode(), digest_size=KEY_BYTES).hexdigest()
    graph = Graph(function, digest, components, is_packed, gives_tuple, record.uses)
    return graphs.setdefault(digest, graph)


def trace_loss(callback: Traceable, n_inputs: int) -> Graph:
    graph = trace(callback, n_inputs)
    if graph.gives_tuple or graph.is_packed[0]:
        raise TypeError("a loss is one value for each sample, but this function gives several")
    return graph


def reduction_of(reduce: str) -> int:
    if reduce not in REDUCTIONS:
        raise ValueError(f"reduce must be 'sum', 'mean' or 'none', and not {reduce!r}")
    return REDUCTIONS[reduce]
