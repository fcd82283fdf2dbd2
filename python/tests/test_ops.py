"""Walks the compiler's op table, so that a public op cannot be missing here or in the manual."""

import ctypes
import importlib.util
import operator
import re
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from support import assert_close

import fusegrad as fg
from fusegrad import _core
from fusegrad._expr import Expr
from fusegrad._uses import BOOL, Kind

ROOT = Path(__file__).parents[2]
OP_TABLE = ROOT / "jit" / "ir" / "ops.h"
LIBRARY = ctypes.CDLL(_core.__file__)  # a wheel's hides the C functions

OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    "div": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
}
SYMBOLS_IN_FORMULAS = set(OPERATORS) - {"and", "or", "not"}

# The ufuncs of NumPy and SciPy that have neither an op's name nor that with "arc" for "a".
UFUNCS = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "neg": "negative",
    "pow": "power",
    "min": "minimum",
    "max": "maximum",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
    "and": "logical_and",
    "or": "logical_or",
    "not": "logical_not",
    "sigmoid": "expit",
    "lgamma": "gammaln",
}


def public_ops() -> dict[str, int]:
    """Gives the arity of each."""
    rows = OP_TABLE.read_text().split("#define FG_PUBLIC_OPS")[1].split("#define")[0]
    return {name: int(arity) for name, arity in re.findall(r"X\(\w+, +(\w+), +(\d)", rows)}


def ufunc_for(name: str) -> np.ufunc | None:
    modules: list[Any] = [np]
    if importlib.util.find_spec("scipy"):
        modules.append(importlib.import_module("scipy.special"))
    spellings = (UFUNCS.get(name, name), "arc" + name.removeprefix("a"))
    found = (getattr(module, each, None) for each in spellings for module in modules)
    return next((each for each in found if isinstance(each, np.ufunc)), None)


def key_in_python(function: Callable[..., Any], arity: int) -> bytes:
    def callback(inputs: list[bytes]) -> list[Any]:
        return [function(*(Expr(raw, Kind(BOOL)) for raw in inputs))._raw]

    return _core.trace(callback, arity, 1)[1]


def key_in_c(name: str, arity: int) -> bytes:
    class CExpr(ctypes.Structure):
        _fields_ = (("graph", ctypes.c_void_p), ("node", ctypes.c_uint64))

    builder = ctypes.CFUNCTYPE(CExpr, *[CExpr] * arity)((f"fg_{name}", LIBRARY))
    return _core.trace(lambda x: [bytes(builder(*map(CExpr.from_buffer_copy, x)))], arity, 1)[1]


@unittest.skipUnless(OP_TABLE.exists(), "the op table is not here")
class EachOp(unittest.TestCase):
    def setUp(self) -> None:
        self.ops = public_ops()
        self.assertLessEqual({"add", "exp", "uniform"}, set(self.ops))

    @unittest.skipUnless(hasattr(LIBRARY, "fg_add"), "the library is linked statically")
    def test_builds_what_it_does_in_c(self) -> None:
        for name, arity in self.ops.items():
            with self.subTest(name):
                want = key_in_c(name, arity)
                function = OPERATORS.get(name) or getattr(fg, name)
                self.assertEqual(key_in_python(function, arity), want)
                if ufunc := ufunc_for(name):
                    self.assertEqual(key_in_python(ufunc, arity), want)

    def test_agrees_with_its_ufunc(self) -> None:
        ufuncs = {name: ufunc for name in self.ops if (ufunc := ufunc_for(name))}
        self.assertLessEqual({"add", "exp", "atan2"}, set(ufuncs))
        points = [(0.25, 0.75, 0.5), (0.75, 0.25, 0), (0.5, 0.5, 1), (-1.5, 0, 2), (2.5, -2, 1)]
        for name, ufunc in ufuncs.items():
            for point in points:
                x = [float(each) for each in point[: self.ops[name]]]
                with self.subTest(name, x=x), np.errstate(all="ignore"):
                    got, want = _core.plain_value(_core.build(name, list(x))), float(ufunc(*x))
                    if np.isfinite(want):
                        assert_close(got, want)
                    else:
                        np.testing.assert_equal(got, want)

    def test_is_listed_in_the_manual(self) -> None:
        page = (ROOT / "docs" / "command.md").read_text()
        table = page.split("| Functions | |")[1].split("\n\n")[0]
        listed = re.findall(r"\w+", re.sub(r"\(.*?\)", "", " ".join(re.findall("`(.*?)`", table))))
        self.assertCountEqual(listed, set(self.ops) - SYMBOLS_IN_FORMULAS)
