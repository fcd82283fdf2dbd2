"""What a function asks of its arguments' types and ranks.

One trace serves arguments of any type, so it records its demands, and each call checks them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

# Each includes those before it. A bit is an integer that is known to be 0 or 1.
BOOL, BIT, INTEGER, REAL = range(4)
INT64 = range(-(2**63), 2**63)


class Kind(NamedTuple):
    """A value's type: the widest of `least` and the types of some arguments, as in NumPy."""

    least: int
    arguments: frozenset[int] = frozenset()

    def given(self, kinds: Sequence[int]) -> int:
        return max([self.least, *(kinds[k] for k in self.arguments)])


# The builders whose results are not always real: the narrowest kind that each gives, and the
# operands that can widen it.
_NONE, _FIRST, _ALL = slice(0), slice(1), slice(None)
_RULES: list[tuple[str, int, slice[int | None, int | None, None]]] = [
    ("lt le gt ge eq ne and or not", BOOL, _NONE),
    ("index to_int int_div int_mod floor length", INTEGER, _NONE),
    ("column row_length row_argmin row_argmax", INTEGER, _NONE),
    ("mul min max clamp abs relu square pack", BOOL, _ALL),
    ("add sub neg fma pow sign row_sum", INTEGER, _ALL),
    ("at take element row_pick row_max row_min stop_gradient custom", BOOL, _FIRST),
    ("where", BOOL, slice(1, None)),
]
_RESULTS = {name: (least, which) for names, least, which in _RULES for name in names.split()}
_ORDERS = {"lt", "le", "gt", "ge"}
_MODULAR = {"add", "sub", "mul", "neg"}  # the low 64 bits of their results need no others


def kind_of_result(builder: str, operands: Sequence[Kind]) -> Kind:
    if builder not in _RESULTS:
        return Kind(REAL)
    least, which = _RESULTS[builder]
    inherited = operands[which]
    least = max([least, *(kind.least for kind in inherited)])
    if least == REAL:
        return Kind(REAL)
    return Kind(least, frozenset().union(*(kind.arguments for kind in inherited)))


@dataclass
class Uses:
    """Arguments are named by their positions."""

    conditions: set[Kind] = field(default_factory=set)  # operands of &, | and ~
    beside_bits: set[Kind] = field(default_factory=set)  # those whose other operand is 0 or 1
    indices: set[Kind] = field(default_factory=set)
    beside_wide: set[Kind] = field(default_factory=set)  # these meet a rounded integer constant
    ranks: set[tuple[int, int]] = field(default_factory=set)  # a table, and its subscripts' count
    seeds: set[int] = field(default_factory=set)  # these reach fg.uniform() or fg.normal()
    divided: set[int] = field(default_factory=set)  # these reach fg.int_div() or fg.int_mod()
    valued: set[int] = field(default_factory=set)  # more than the low 64 bits of these counts

    def note(self, builder: str, operands: Sequence[Kind], result: Kind) -> None:
        if builder in _MODULAR and result.least != REAL:
            return
        for kind in operands:
            (self.seeds if builder in ("uniform", "normal") else self.valued).update(kind.arguments)
            if builder in ("int_div", "int_mod"):
                self.divided.update(kind.arguments)

    def note_constant(self, builder: str, constant: int, operands: Sequence[Kind]) -> None:
        """A graph holds constants as doubles, and takes those past 2**53 for reals."""
        if not 2**53 < abs(constant) < 2**64:
            return
        is_rounded = float(constant) != constant
        if builder in ("uniform", "normal", "int_div", "int_mod") and is_rounded:
            self.beside_wide.add(Kind(INTEGER))
        elif builder in ("add", "sub", "eq", "ne") or (builder in _ORDERS and is_rounded):
            self.beside_wide.add(kind_of_result("add", operands))

    def text(self) -> str:
        """The same for equal uses, in every process."""
        kinds = (self.conditions, self.beside_bits, self.indices, self.beside_wide)
        listed = [sorted((kind.least, sorted(kind.arguments)) for kind in each) for each in kinds]
        integers = [sorted(each) for each in (self.seeds, self.divided, self.valued)]
        return repr([listed, sorted(self.ranks), integers])

    def check(self, kinds: Sequence[int], ranks: Sequence[int]) -> None:
        if any(kind.given(kinds) == INTEGER for kind in self.conditions) or any(
            kind.given(kinds) >= INTEGER for kind in self.beside_bits
        ):
            raise TypeError(
                "&, | and ~ are logical, and do not work on the bits of an integer: write "
                "fg.int_mod(i, 2) for i & 1, or i != 0 for a condition"
            )
        if any(kind.given(kinds) == BOOL for kind in self.indices):
            raise TypeError(
                "a mask of bools cannot be an index, since the function is of one sample: write "
                "fg.where(mask, x, 0) or fg.weighted(loss, mask) to leave samples out, or "
                "table[fg.to_int(mask)] to choose between two entries"
            )
        if any(kind.given(kinds) == INTEGER for kind in self.beside_wide):
            raise ValueError(
                "an integer past 2**53 would lose its last digits as a constant in the function: "
                "pass it as an argument"
            )
        for position, count in self.ranks:
            if ranks[position] > count:
                raise IndexError(
                    f"argument {position} has {ranks[position]} axes, so a constant as the last of "
                    f"{count} subscripts is ambiguous: write table[i, ..., k] for component k of "
                    "the last axis, or table[i, k, :] for a row"
                )

    @cached_property
    def integer_roles(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The arguments that are only seeds, and all that must stay exact."""
        return tuple(self.seeds - self.valued), tuple(self.seeds | self.divided)


def narrowed(position: int, number: int, is_seed: bool, is_exact: bool) -> int | float:
    """What stands for an argument that is an integer of more than 64 bits."""
    if is_seed:
        return (number + 2**63) % 2**64 - 2**63
    if is_exact:
        raise ValueError(
            f"argument {position} is {number} and must stay exact, but integers have 64 bits with "
            "their sign: pass it modulo 2**63"
        )
    return float(number)
