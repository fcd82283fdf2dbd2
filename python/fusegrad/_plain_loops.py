"""Loops that really iterate, on plain numbers and NumPy's arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core, _place, _states

# Each reduces an axis, and has a result for no terms.
_REDUCTIONS: dict[str, tuple[Callable[..., Any], float]] = {
    "sum_over": (np.sum, 0.0),
    "min_over": (np.min, math.inf),
    "max_over": (np.max, -math.inf),
    "logsumexp_over": (np.logaddexp.reduce, -math.inf),
    "argmin_over": (np.argmin, -1),
    "argmax_over": (np.argmax, -1),
}


def length(x: Any, axis: int) -> int:
    shape = np.shape(x)
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"fg.length() cannot measure axis {axis} of the shape {shape}")
    return int(shape[axis])


def element(x: Any, k: Any) -> Any:
    """One that is out of range is NaN and no error, since its branch may not be taken."""
    x = np.asarray(x)
    if x.ndim == 0:
        raise ValueError("fg.element() needs an axis, and was given a plain number")
    return (x[..., int(k)] if -1 < k < x.shape[-1] else np.full(x.shape[:-1], np.nan))[()]


def _steps(n: Any) -> range:
    if np.ndim(n):
        raise TypeError("outside a trace a count is one number: use fg.map() for one for each item")
    if not n <= _core.MAX_LOOP_STEPS:
        raise ValueError("a loop's count is NaN, or past the limit of 2^40 steps")
    return range(int(max(n, 0)))


def loop(n: Any, body: Callable[[Any, Any], Any], state: Any) -> Any:
    form = _states.form_of(state)
    state = _as_form("loop", form, state)
    for i in _steps(n):
        state = _as_form("loop", form, body(i, state))
    return state


def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    form, limit, taken = _states.form_of(state), _place.max_steps(), 0
    state = _as_form("while_loop", form, state)
    while _states.one_value("the condition of fg.while_loop()", condition(state)):
        if taken == limit:
            raise ValueError(
                f"a while loop did not end within {limit} steps; FUSEGRAD_MAX_STEPS or "
                "fg.set_max_steps() allows more"
            )
        state, taken = _as_form("while_loop", form, body(state)), taken + 1
    return state


def _as_form(name: str, form: _states.Form, state: Any) -> Any:
    """As in a trace, a body gets containers of its own, of the types that the state began with."""
    _states.require_form(name, form, state)
    return _states.filled(form, _states.values_of(state))


def reduce(name: str, n: Any, body: Callable[[Any], Any]) -> Any:
    function, of_none = _REDUCTIONS[name]
    source = f"the body of fg.{name}()"
    terms = [_states.one_value(source, body(j)) for j in _steps(n)]
    if not terms:
        return of_none
    with np.errstate(invalid="ignore"):
        result = function(np.stack(np.broadcast_arrays(*terms), -1, dtype=np.float64), axis=-1)
    return result if result.ndim else result.item()
