"""Loops inside a traced function. With no trace open they are those of _plain_loops.py."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from . import _plain_loops, _states
from ._expr import Expr, Packed, Recording, Subscripted, Value, build, kind_of, raw_of, recording
from ._uses import INTEGER, REAL, Kind

# fmt: off
__all__ = [
    "argmax_over", "argmin_over", "element", "length", "logsumexp_over", "loop", "max_over",
    "min_over", "sum_over", "variable", "while_loop",
]
# fmt: on

Term = Callable[[Any], Any]


def length(x: Any, axis: int = -1) -> Any:
    """The extent of an argument's last axis, or of a table's axis from 0 on, as an integer."""
    if not isinstance(x, Expr):
        return _plain_loops.length(x, axis)
    return _argument("length", x)._length(axis)


def element(x: Any, k: Value) -> Any:
    """Entry k of an argument's last axis, which it consumes as x[0] does."""
    if not isinstance(x, Expr) and not isinstance(k, Expr):
        return _plain_loops.element(x, k)
    return _argument("element", x)._element(k)


def _argument(name: str, x: object) -> Subscripted:
    if not isinstance(x, Subscripted):
        what = "computed value" if isinstance(x, Expr) else type(x).__name__
        raise TypeError(
            f"fg.{name}() needs an argument of the traced function or a row of one, and not this "
            f"{what}: pass an array as an argument, and compute after taking its elements"
        )
    return x


def variable(x: Value) -> Any:
    """x, as something that derivative() can differentiate in."""
    return build("variable", x) if recording.get() else x


def loop(n: Value, body: Callable[[Any, Any], Any], state: Any) -> Any:
    """The state after `state = body(i, state)` for each i from 0 to n - 1.

    A state is a value, or a tuple or list of states. Its values are reals, but for those that start
    as traced integers.
    """
    if not (record := recording.get()):
        return _plain_loops.loop(n, body, state)
    form, starts = _states.form_of(state), _states.values_of(state)
    with _open(record, "loop", n, starts) as run:
        after = body(run.index, _states.filled(form, run.values))
        _states.require_form("loop", form, after)
        return _states.filled(form, run.end(_states.values_of(after)))


def while_loop(condition: Term, body: Term, state: Any) -> Any:
    """The state after `state = body(state)` for as long as `condition(state)` holds.

    It raises ValueError after more steps than set_max_steps() allows.
    """
    if not (record := recording.get()):
        return _plain_loops.while_loop(condition, body, state)
    form, starts = _states.form_of(state), _states.values_of(state)
    with _open(record, "while_loop", 0, starts) as run:
        holds = condition(_states.filled(form, run.values))
        run.go_on_while(_states.one_value("the condition of fg.while_loop()", holds))
        after = body(_states.filled(form, run.values))
        _states.require_form("while_loop", form, after)
        return _states.filled(form, run.end(_states.values_of(after)))


def sum_over(n: Value, body: Term) -> Any:
    """The sum of body(j) for j from 0 to n - 1."""
    return _reduce("sum_over", n, body)


def min_over(n: Value, body: Term) -> Any:
    """The least body(j). Ties share its slope evenly, and a NaN wins."""
    return _reduce("min_over", n, body)


def max_over(n: Value, body: Term) -> Any:
    """The largest body(j). Ties share its slope evenly, and a NaN wins."""
    return _reduce("max_over", n, body)


def logsumexp_over(n: Value, body: Term) -> Any:
    """The logarithm of the sum of exp(body(j)), without overflow."""
    return _reduce("logsumexp_over", n, body)


def argmin_over(n: Value, body: Term) -> Any:
    """The first j with the least body(j), or -1 if there is none. A NaN wins."""
    return _reduce("argmin_over", n, body, INTEGER)


def argmax_over(n: Value, body: Term) -> Any:
    """The first j with the largest body(j), or -1 if there is none. A NaN wins."""
    return _reduce("argmax_over", n, body, INTEGER)


def _reduce(name: str, n: Value, body: Term, kind: int = REAL) -> Any:
    if not (record := recording.get()):
        return _plain_loops.reduce(name, n, body)
    with _open(record, name, n, [0.0]) as run:
        [result] = run.end([_states.one_value(f"the body of fg.{name}()", body(run.index))])
        return Expr(result._raw, Kind(kind))


class _Run:
    """A loop whose body is being traced."""

    def __init__(self, record: Recording, name: str, count: Value, starts: Sequence[Value]) -> None:
        self._record, self.is_open = record, True
        self._kinds = [Kind(INTEGER if kind_of(x) == Kind(INTEGER) else REAL) for x in starts]
        *raws, index = self._call(name, [count, *starts])
        self._outer_subscripts = dict(record.unsettled)
        self.index, self.values = Expr(index, Kind(INTEGER)), [*map(Expr, raws, self._kinds)]

    def _call(self, name: str, operands: Sequence[Value]) -> list[bytes]:
        if any(isinstance(each, Packed) for each in operands):
            raise TypeError("fg.pack() is for a result: as a loop's state, use a tuple or a list")
        self._record.uses.note(name, [*map(kind_of, operands)], Kind(REAL))
        return self._record.build_loop(name, [*map(raw_of, operands)])

    def go_on_while(self, condition: Value) -> None:
        self._call("while", [condition])

    def end(self, values: Sequence[Value]) -> list[Expr]:
        for key, unused in list(self._record.unsettled.items()):
            if key not in self._outer_subscripts:  # after the loop it would count as an escape
                raw_of(unused)
        raws = self._call("end", values)
        self.is_open = False
        return [*map(Expr, raws, self._kinds)]


@contextmanager
def _open(record: Recording, name: str, count: Value, starts: Sequence[Value]) -> Iterator[_Run]:
    """After an exception the loop still ends, unused, since the function may catch it and go on."""
    run = _Run(record, name, count, starts)
    try:
        yield run
    finally:
        if run.is_open:
            run.end(run.values)
