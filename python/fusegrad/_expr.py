"""The values that a traced function computes with."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import numpy as np

from . import _core

MAX_COMPONENTS = 1024

# NumPy's and SciPy's functions, where the builder has another name.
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
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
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


def raw_of(value: object) -> _core.Raw:
    if isinstance(value, Expr):
        return value._raw
    if isinstance(value, numbers.Real | np.bool_):
        return float(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:  # as NumPy hands its scalars to a ufunc
        return raw_of(value.item())
    raise TypeError(
        f"a traced function computes with its arguments and plain numbers, and not with this "
        f"{type(value).__name__}: pass an array as an argument"
    )


def build(name: str, *operands: object) -> Expr:
    return Expr(_core.build(name, [raw_of(operand) for operand in operands]))


def _operator(name: str) -> Callable[[Expr, Value], Expr]:
    return lambda a, b: build(name, a, b)


def _reflected(name: str) -> Callable[[Expr, Value], Expr]:
    return lambda a, b: build(name, b, a)


def _logical(name: str) -> Callable[[Expr, Value], Expr]:
    def apply(a: Expr, b: Value) -> Expr:
        if not isinstance(b, Expr) and b not in (0, 1):
            raise TypeError(f"& and | join conditions, and do not work on the bits of {b!r}")
        return build(name, a, b)

    return apply


class Expr:
    """One sample's value, while its function is being traced."""

    __slots__ = ("_is_packed", "_raw")

    def __init__(self, raw: bytes) -> None:
        self._raw = raw
        self._is_packed = False

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("sub"), _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _operator("div"), _reflected("div")
    __pow__, __rpow__ = _operator("pow"), _reflected("pow")
    __and__ = __rand__ = _logical("and")
    __or__ = __ror__ = _logical("or")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return build("eq", self, other)

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return build("ne", self, other)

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
        return build("not", self)

    def __getitem__(self, index: int | Expr | tuple[int | Expr, ...]) -> Expr:
        """An int picks a component of the last axis, and a traced index reads a table."""
        if isinstance(index, Expr):
            return build("take", self, index)
        if isinstance(index, numbers.Integral) and 0 <= int(index) < MAX_COMPONENTS:
            return build("at", self, index)
        if isinstance(index, tuple) and index and all(isinstance(i, Expr) for i in index[:-1]):
            return self[index[0]][index[1:]] if len(index) > 1 else self[index[0]]
        raise IndexError(
            f"an index must be traced, or last and an int from 0 to {MAX_COMPONENTS - 1}, "
            f"and not {index!r}; fg.unpack(x, n) gives the first n components"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Expr:
        if method != "__call__" or options:
            raise TypeError(
                f"{ufunc.__name__} cannot be traced in this form: write the function for one "
                "sample, and reduce with fg.row_sum() or reduce='sum'"
            )
        return build(UFUNCS.get(ufunc.__name__, ufunc.__name__), *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Expr:
        name = {np.where: "where", np.clip: "clamp"}.get(function)
        if name and len(args) == 3 and not options:
            return build(name, *args)
        raise TypeError(
            f"np.{function.__name__} is of whole arrays, but a traced value is one sample's: use "
            "fg.row_sum(), fg.row_mean() and the like, or reduce='sum'"
        )

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("a traced value is no array: use a list, or fg.pack() for a result")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a traced value differs from sample to sample, so Python cannot branch on it: use "
            "fg.where(condition, a, b), fg.min, fg.max, and &, | and ~ for conditions"
        )

    def __float__(self) -> NoReturn:
        raise TypeError("a traced value is no number yet: use fg.exp for math.exp, and so on")

    def __iter__(self) -> NoReturn:
        raise TypeError("a traced value has no length yet: use fg.unpack(x, n) or fg.row_sum(x)")

    def __repr__(self) -> str:
        return "<traced value>"


Value: TypeAlias = Expr | float
