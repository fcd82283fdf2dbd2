"""What a traced function can call, beside those of expr.h that the build puts in _functions.py."""

from collections.abc import Callable, Iterable, Sequence

from . import _functions
from ._expr import Expr, Packed, Value, apply, build, whole_table

# fmt: off
__all__ = [
    "clamp", "column", "custom", "derivative", "fma", "maximum", "minimum", "pack", "row_argmax",
    "row_argmin", "row_length", "row_logsumexp", "row_max", "row_mean", "row_min", "row_pick",
    "row_sum", "take_bilinear", "take_linear", "unpack", "weighted", "where",
]
# fmt: on


def _unary(name: str) -> Callable[[Value], Value]:
    return lambda x: apply(name, x)


def _binary(name: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: apply(name, a, b)


minimum, maximum = _functions.min, _functions.max

row_sum, row_mean, row_logsumexp = _unary("row_sum"), _unary("row_mean"), _unary("row_logsumexp")
row_max, row_min, row_pick = _unary("row_max"), _unary("row_min"), _binary("row_pick")
row_argmax, row_argmin = _unary("row_argmax"), _unary("row_argmin")
column, row_length = _unary("column"), _unary("row_length")


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    """The branch that is not taken adds exactly 0 to every gradient, even if it is NaN."""
    return apply("where", condition, if_true, if_false)


def clamp(x: Value, low: Value, high: Value) -> Value:
    return apply("clamp", x, low, high)


def fma(a: Value, b: Value, c: Value) -> Value:
    """a*b + c, rounded once."""
    return apply("fma", a, b, c)


def unpack(x: Expr, n: int) -> list[Expr]:
    """The first n components of an argument's last axis."""
    return [x[..., k] for k in range(n)]


def pack(components: Iterable[Value]) -> Expr:
    """A result with a last axis of these components."""
    return Packed(list(components))


def take_linear(table: Expr, x: Value) -> Expr:
    """Interpolates a table whose entry k is at position k."""
    return build("take_linear", whole_table(table), x)


def take_bilinear(table: Expr, y: Value, x: Value) -> Expr:
    return build("take_bilinear", whole_table(table), y, x)


def weighted(loss: Value, weight: Value) -> Expr:
    """As a function's result: a mean then divides by the weights' sum, and 0 masks even a NaN."""
    return build("weighted", loss, weight)


def derivative(y: Value, x: Expr) -> Expr:
    """One sample's derivative of y in x, an argument or a variable(). It has derivatives too."""
    if not isinstance(x, Expr):
        raise TypeError(
            "fg.derivative(y, x) needs a traced argument or an fg.variable() as x, and cannot run "
            "on plain numbers: call the function through fg.map()"
        )
    return build("grad", y, x)


def custom(value: Value, operands: Sequence[Value], slopes: Sequence[Value]) -> Value:
    """`value`, with slopes[k] as its derivative in operands[k] in place of those it would have."""
    if len(operands) != len(slopes):
        raise ValueError(f"there are {len(operands)} operands, but {len(slopes)} slopes")
    return apply("custom", value, *operands, *slopes)
