"""The values that a traced function computes with."""

from __future__ import annotations

import numbers
import operator
import re
from collections.abc import Callable
from contextvars import ContextVar
from types import EllipsisType
from typing import Any, NoReturn, TypeAlias

import numpy as np

from . import _core
from ._uses import BIT, BOOL, INTEGER, REAL, Kind, Uses, kind_of_result

MAX_COMPONENTS = 1024

# NumPy's and SciPy's functions, where the builder has another name. Their "arc" is its "a".
UFUNCS = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "negative": "neg",
    "power": "pow",
    "absolute": "abs",
    "fabs": "abs",
    "minimum": "min",
    "maximum": "max",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
    "logical_and": "and",
    "logical_or": "or",
    "logical_not": "not",
    "expit": "sigmoid",
    "gammaln": "lgamma",
    "psi": "digamma",
}
BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "invert": "not"}


class Builder:
    """Builds in the trace that is open, and keeps the loops that have begun there."""

    def __init__(self) -> None:
        self._loops: list[_core.Loop] = []

    def build_loop(self, name: str, operands: list[_core.Raw]) -> list[bytes]:
        """Begins a loop of that name, or gives the innermost one its "while" or its "end"."""
        if name == "while":
            _core.loop_while(self._loops[-1], operands[0])
            return []
        if name == "end":
            return _core.end_loop(self._loops.pop(), operands)
        loop, values = _core.begin_loop(name, operands[0], operands[1:])
        self._loops.append(loop)
        return values


class Recording(Builder):
    """What the function that is being traced has done so far."""

    def __init__(self) -> None:
        super().__init__()
        self.uses = Uses()
        # Each has a name, operands and a result. A part of a loop has a list of results.
        self.builds: list[tuple[str, list[_core.Raw], bytes | list[bytes]]] = []
        self.unsettled: dict[int, Subscripted] = {}  # by id: those that nothing has used yet

    def build_loop(self, name: str, operands: list[_core.Raw]) -> list[bytes]:
        results = super().build_loop(name, operands)
        self.builds.append((name, operands, results))
        return results


recording: ContextVar[Recording | None] = ContextVar("recording", default=None)


def _uses() -> Uses:
    current = recording.get()
    return current.uses if current else Uses()


def raw_of(value: object) -> _core.Raw:
    if isinstance(value, Expr):
        return value._build()
    if isinstance(value, numbers.Real | np.bool_):
        return float(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:  # as NumPy hands its scalars to a ufunc
        return raw_of(value.item())
    raise TypeError(
        f"a traced function computes with its arguments and plain numbers, and not with this "
        f"{type(value).__name__}: pass an array as an argument"
    )


def kind_of(value: object) -> Kind:
    if isinstance(value, Expr):
        return value._kind
    if isinstance(value, np.ndarray | np.generic):
        value = value.item()
    if isinstance(value, int):
        return Kind(BOOL if isinstance(value, bool) else BIT if value in (0, 1) else INTEGER)
    return Kind(REAL)


def build(name: str, *operands: object) -> Expr:
    raws = [raw_of(operand) for operand in operands]
    raw, kinds = _core.build(name, raws), [kind_of(operand) for operand in operands]
    result = Expr(raw, kind_of_result(name, kinds))
    if current := recording.get():
        current.builds.append((name, raws, raw))
        current.uses.note(name, kinds, result._kind)
        for each in operands:
            if isinstance(each, int | np.integer):
                current.uses.note_constant(name, int(each), kinds)
    return result


def apply(name: str, *operands: Value) -> Value:
    """On plain numbers, this just computes."""
    result = build(name, *operands)
    is_traced = any(isinstance(operand, Expr) for operand in operands)
    return result if is_traced else _core.plain_value(result._raw)


def _operator(name: str) -> Callable[[Expr, Value], Expr]:
    return lambda a, b: build(name, a, b)


def _reflected(name: str) -> Callable[[Expr, Value], Expr]:
    return lambda a, b: build(name, b, a)


def _logical(name: str, *operands: object) -> Expr:
    result, uses = build(name, *operands), _uses()
    constants = [each for each in operands if not isinstance(each, Expr)]
    kinds = [kind_of(each) for each in operands]
    uses.conditions.update(kinds)
    if any(each not in (0, 1) for each in constants):
        uses.conditions.add(Kind(INTEGER))
    elif any(kind_of(each).least == BIT for each in constants):
        uses.beside_bits.update(kinds)
    return result


class Expr:
    """One sample's value, while its function is being traced."""

    __slots__ = ("_kind", "_raw")

    def __init__(self, raw: bytes, kind: Kind) -> None:
        self._raw, self._kind = raw, kind

    def _build(self) -> bytes:
        return self._raw

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("sub"), _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _operator("div"), _reflected("div")
    __pow__, __rpow__ = _operator("pow"), _reflected("pow")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return build("eq", self, other)

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return build("ne", self, other)

    def __and__(self, other: Value) -> Expr:
        return _logical("and", self, other)

    def __or__(self, other: Value) -> Expr:
        return _logical("or", self, other)

    __rand__, __ror__ = __and__, __or__

    def __floordiv__(self, other: Value) -> NoReturn:
        raise TypeError(
            "// and % differ for integers and reals, and a trace serves both: use fg.int_div and "
            "fg.int_mod, or fg.floor(a / b)"
        )

    __rfloordiv__ = __mod__ = __rmod__ = __floordiv__

    def __pos__(self) -> Expr:
        return self

    def __neg__(self) -> Expr:
        return build("neg", self)

    def __abs__(self) -> Expr:
        return build("abs", self)

    def __invert__(self) -> Expr:
        return _logical("not", self)

    def __getitem__(self, index: Subscript | tuple[Subscript, ...]) -> Expr:
        raise ValueError(
            "a computed value has no axes to subscript: subscript an argument first, then compute"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Expr:
        if method != "__call__" or options:
            raise TypeError(
                f"{ufunc.__name__} cannot be traced in this form: write the function for one "
                "sample, and reduce with fg.row_sum() or reduce='sum'"
            )
        if ufunc.__name__ in BITWISE:
            return _logical(BITWISE[ufunc.__name__], *inputs)
        return build(UFUNCS.get(ufunc.__name__, re.sub("^arc", "a", ufunc.__name__)), *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Expr:
        name = {np.where: "where", np.clip: "clamp"}.get(function)
        if name and len(args) == 3 and not options:
            return build(name, *args)
        raise TypeError(
            f"np.{function.__name__} is of whole arrays, but a traced value is one sample's: use "
            "fg.row_sum(), fg.row_mean() and the like, or reduce='sum'"
        )

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "a traced value is no array: use a list, or fg.pack() for a result. To index an array "
            "with it, pass the array as an argument"
        )

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a traced value differs from sample to sample, so Python cannot branch on it: use "
            "fg.where(condition, a, b), fg.min, fg.max, and &, | and ~ for conditions. For a "
            "`while`, use fg.while_loop(condition, body, state)"
        )

    def __float__(self) -> NoReturn:
        raise TypeError("a traced value is no number yet: use fg.exp for math.exp, and so on")

    def __index__(self) -> NoReturn:
        raise TypeError(
            "a traced value is no int yet: for range(n), use fg.loop(n, body, state) or "
            "fg.sum_over(n, body); for int(x), use fg.to_int(x); and to index a list with it, pass "
            "the list as an argument"
        )

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "a traced value has no length yet: use fg.unpack(x, n) or fg.row_sum(x), or for a "
            "`for`, fg.loop(fg.length(x), body, state) with fg.element(x, i)"
        )

    def __len__(self) -> NoReturn:
        raise TypeError("a traced value has no length yet: use fg.length(x) for len(x)")

    def __repr__(self) -> str:
        return "<traced value>"


class Packed(Expr):
    """A result with components."""

    __slots__ = ("_parts",)

    def __init__(self, parts: list[Value]) -> None:
        whole = build("pack", *parts)
        super().__init__(whole._raw, whole._kind)
        self._parts = parts

    def __getitem__(self, index: Subscript | tuple[Subscript, ...]) -> Expr:
        if isinstance(index, tuple) and len(index) == 2 and index[0] is ...:
            index = index[1]
        k = _constant(index)
        if k >= len(self._parts):
            raise IndexError(f"fg.pack() gave {len(self._parts)} components, and none is {k}")
        part = self._parts[k]
        return part if isinstance(part, Expr) else Expr(build("at", self, k)._raw, kind_of(part))


class Subscripted(Expr):
    """An argument, after any number of subscripts.

    A constant subscript is `pending` until its use shows what it means. It indexes the first axis
    if another subscript follows, and is otherwise a component of the last axis.
    """

    __slots__ = ("_n_taken", "_pending", "_position")

    def __init__(self, raw: bytes, position: int, n_taken: int = 0, pending: int | None = None):
        super().__init__(raw, Kind(BOOL, frozenset([position])))
        self._position, self._n_taken, self._pending = position, n_taken, pending
        if pending is not None and (current := recording.get()):
            current.unsettled[id(self)] = self

    def _settle(self) -> Expr:
        """Gives the value without its pending subscript."""
        if current := recording.get():
            current.unsettled.pop(id(self), None)
        return Expr(self._raw, self._kind)

    def _build(self) -> bytes:
        if self._pending is None:
            return self._raw
        if self._n_taken:
            _uses().ranks.add((self._position, self._n_taken + 1))
        return _component(self._settle(), self._pending)

    def _table(self) -> Subscripted:
        """Applies a pending subscript to the first axis."""
        return self if self._pending is None else self._take(self._pending)

    def _take(self, index: int | Expr) -> Subscripted:
        taken = build("take", self._settle(), index)
        return Subscripted(taken._raw, self._position, self._n_taken + 1)

    def _length(self, axis: int) -> Expr:
        """A pending subscript skips the first axis, and reads nothing."""
        axis = operator.index(axis)
        return build("length", self._settle(), axis + (axis >= 0 and self._pending is not None))

    def _element(self, k: Value) -> Expr:
        if isinstance(k, Expr):
            _uses().indices.add(k._kind)
        return build("element", self._table(), k)

    def __getitem__(self, index: Subscript | tuple[Subscript, ...]) -> Expr:
        subscripts = list(index) if isinstance(index, tuple) else [index]
        result = self
        while subscripts:
            table, first = result._table(), subscripts.pop(0)
            if isinstance(first, Expr):
                _uses().indices.add(first._kind)
                result = table._take(first)
            elif not subscripts and (first is ... or _is_whole_axis(first)):
                result = table
            elif first is ... and len(subscripts) == 1:
                raw = _component(table, _constant(subscripts.pop()))
                result = Subscripted(raw, self._position, table._n_taken)
            else:
                result = Subscripted(table._raw, self._position, table._n_taken, _constant(first))
        return result


def _is_whole_axis(index: object) -> bool:
    return isinstance(index, slice) and index.start is index.stop is index.step is None


def _constant(index: object) -> int:
    if isinstance(index, numbers.Integral) and not isinstance(index, bool) and int(index) >= 0:
        return int(index)
    raise IndexError(
        f"a subscript must be traced or an int from 0, and not {index!r}: x[..., k] is a component "
        "of the last axis, and fg.unpack(x, n) gives the first n"
    )


def _component(value: Expr, k: int) -> bytes:
    if k >= MAX_COMPONENTS:
        raise IndexError(f"a component must be from 0 to {MAX_COMPONENTS - 1}, and not {k}")
    return build("at", value, k)._raw


def whole_table(table: Expr) -> Expr:
    """For the functions that read along a table's first axis."""
    if isinstance(table, Subscripted) and table._pending is not None:
        raise IndexError(
            "table[k] is ambiguous here: write table[k, :] for its row k, or table[..., k] for "
            "component k of each entry"
        )
    return table


Value: TypeAlias = Expr | float
Subscript: TypeAlias = int | Expr | slice | EllipsisType
