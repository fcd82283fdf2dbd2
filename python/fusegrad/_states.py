"""A loop's state, which is a value, or a tuple or list of states."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ._expr import Expr

_VALUES = (Expr, numbers.Real, np.bool_, np.ndarray)


class Form(NamedTuple):
    """How a state holds its values. `container` is None for a lone value."""

    container: Any = None
    parts: tuple[Form, ...] = ()

    def __str__(self) -> str:
        if not self.container:
            return "value"
        return f"({', '.join(map(str, self.parts))}{',' * (len(self.parts) == 1)})"

    def fits(self, state: object) -> bool:
        """A list may stand for a tuple, and a tuple for a list."""
        if not isinstance(state, tuple | list):
            return not self.container and isinstance(state, _VALUES)
        is_as_long = bool(self.container) and len(state) == len(self.parts)
        return is_as_long and all(map(Form.fits, self.parts, state))


def form_of(state: object) -> Form:
    if isinstance(state, tuple | list):
        return Form(type(state), tuple(map(form_of, state)))
    if not isinstance(state, _VALUES):
        raise TypeError(
            f"a loop's state is a value, or a tuple or list of them, and not {_described(state)}"
        )
    return Form()


def values_of(state: Any) -> list[Any]:
    if isinstance(state, tuple | list):
        return [value for part in state for value in values_of(part)]
    return [state]


def filled(form: Form, values: Iterable[object]) -> Any:
    remaining = iter(values)
    if not form.container:
        return next(remaining)
    make = getattr(form.container, "_make", form.container)  # a named tuple has the former
    return make([filled(part, remaining) for part in form.parts])


def require_form(name: str, form: Form, state: object) -> None:
    if state is None:
        raise TypeError(f"the body of fg.{name}() returns nothing, but must return the next state")
    if not form.fits(state):
        raise TypeError(
            f"the state of fg.{name}() starts as {form}, but its body returns {form_of(state)}: a "
            "state must keep its structure and its number of values"
        )


def one_value(source: str, value: Any) -> Any:
    if not isinstance(value, _VALUES):
        raise TypeError(f"{source} must return one value, and not {_described(value)}")
    return value


def _described(value: object) -> str:
    return "None" if value is None else f"this {type(value).__name__}"
