"""Guards: the reads that must give the same values for a function's graph to stay valid.

They cover all that the function could read, and not only what one run did read:

- A path such as `self.schedule.rate` gets a guard for each step.
- The object at its end *escapes*, since the code may do anything with it. A container is then
  guarded whole, a function has its own code searched, and any other object has a guard for each
  attribute name that the code reads without a path.
- Anything else, such as a clock, a generator or getattr(), cannot be guarded.
"""

from __future__ import annotations

import builtins
import operator
import sys
import types
from abc import ABCMeta
from collections import OrderedDict
from collections.abc import Sequence
from enum import Enum
from functools import cache, partial, reduce
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from . import _core
from ._bytecode import Step, attributes_in, reads_of
from ._expr import Expr

Guards = tuple["_core.Guard", ...]
ATTRIBUTE, ITEM, CALL = range(3)  # as in core/guards.c
_READERS: Any = (getattr, operator.getitem, lambda holder, function: function(holder))

# Past these, to trace again costs about as much as to check.
MAX_OBJECTS, MAX_ARRAY_BYTES = 4096, 65536

_IMMUTABLE = {
    *(types.NoneType, types.EllipsisType, types.NotImplementedType, types.MemberDescriptorType),
    *(bool, int, float, complex, str, bytes, range),
}
_CONTAINERS = (tuple, frozenset, list, set, dict)
_TRANSPARENT = {object, types.SimpleNamespace, int, float, str, *_CONTAINERS}  # they hide no state
_C_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType, types.BuiltinFunctionType)

# The callables whose results depend on their arguments alone.
_PURE_MODULES = ("math", "cmath", "operator", "itertools", "numpy", "numpy.linalg", "scipy.special")
_IMPURE_NAMES = {
    *("attrgetter", "methodcaller", "datetime64"),
    *("load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap"),
}
_BUILTINS = (
    *(abs, all, any, bool, callable, complex, dict, divmod, enumerate, filter, float, frozenset),
    *(int, isinstance, iter, len, list, map, max, min, next, pow, print, range, reversed, round),
    *(set, slice, sorted, str, sum, tuple, zip, partial, reduce, Expr),
    *(v for v in vars(builtins).values() if isinstance(v, type) and issubclass(v, BaseException)),
)
_PURE_BUILTINS = {id(each) for each in _BUILTINS}
_BUILDER_MODULES = [f"{__package__}.{name}" for name in ("_expr", "_functions", "_loops", "_math")]

# Special methods that no computation goes through, and those that only making an instance does.
_UNUSED_METHODS = {
    *("__repr__", "__dir__", "__del__", "__dict__", "__weakref__", "__class_getitem__"),
    *("__init_subclass__", "__subclasshook__", "__getstate__", "__setstate__", "__getnewargs__"),
    *("__reduce__", "__reduce_ex__", "__copy__", "__deepcopy__", "__replace__", "__delattr__"),
}
_MAKING_METHODS = {"__new__", "__init__", "__post_init__", "__setattr__"}

_UNKNOWN = object()  # a value that exists only while the function runs


class _Unguardable(Exception):
    pass


def guards_of(function: object) -> Guards | None:
    """None if the function may read something that no guard can watch."""
    search = _Search()
    try:
        search.escape(function)
        search.finish()
    except (_Unguardable, RecursionError):
        return None
    return tuple(search.guards.values())


class _Search:
    def __init__(self) -> None:
        self.guards: dict[tuple[int, int, object], _core.Guard] = {}
        self._attributes: set[str] = set()  # the names that are read without a path
        self._holders: list[object] = []  # the objects that they may be read from
        self._seen: dict[tuple[int, ...], object] = {}  # the values keep the ids from being reused

    def finish(self) -> None:
        """Reading attributes can bring more holders and names, so it repeats until none is new."""
        done: set[tuple[int, str]] = set()
        while pairs := [
            (holder, name)
            for holder in self._holders
            for name in sorted(self._attributes)
            if (id(holder), name) not in done
        ]:
            for holder, name in pairs:
                done.add((id(holder), name))
                is_builtin = isinstance(holder, type | FunctionType | ModuleType | Enum)
                if name != "__class__" or not is_builtin:  # every dataclass's __eq__ reads it
                    self._follow(holder, [Step(True, name)])

    def _is_new(self, *objects: object) -> bool:
        if len(self._seen) + len(self.guards) > MAX_OBJECTS:
            raise _Unguardable
        return self._seen.setdefault(tuple(map(id, objects)), objects) is objects

    def _read(self, how: int, holder: Any, key: Any) -> Any:
        """Adds a guard, and gives its value. A read that fails must go on failing."""
        try:
            value = expected = _READERS[how](holder, key)
        except Exception as error:
            value, expected = _UNKNOWN, type(error)
        self.guards.setdefault((how, id(holder), key), (how, holder, key, expected))
        return value

    # Paths

    def _follow(self, value: Any, steps: Sequence[Step]) -> None:
        for n, (is_attribute, key) in enumerate(steps):
            if value is _UNKNOWN:
                self._attributes |= attributes_in(steps[n:])
                return
            value = self._attribute(value, key) if is_attribute else self._item(value, key)
        self.escape(value)

    def _attribute(self, holder: Any, name: str) -> Any:
        """It runs no property, which might have an effect or be meant for later."""
        kind = type(holder)
        if name in ("format", "format_map"):  # "{0.rate}" reads an attribute
            raise _Unguardable
        if kind is list and name == "append":
            return _UNKNOWN
        if kind is np.ndarray and name not in ("shape", "ndim", "size"):
            self.escape(holder)
            return _UNKNOWN
        found = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
        if isinstance(found, property) and isinstance(found.fget, FunctionType):
            self._read(ATTRIBUTE, holder, "__class__")
            self._read(ATTRIBUTE, kind, name)
            self._function(found.fget, holder)
            return _UNKNOWN
        runs_code = isinstance(getattr(type(found), "__get__", None), FunctionType)
        is_stored = isinstance(holder, Enum) or name in getattr(holder, "__dict__", ())
        if runs_code and not is_stored:
            raise _Unguardable
        return self._read(ATTRIBUTE, holder, name)

    def _item(self, holder: Any, key: Any) -> Any:
        if type(holder) in (tuple, list, dict, OrderedDict) and not isinstance(key, slice):
            return self._read(ITEM, holder, key)
        is_element = type(holder) is np.ndarray and holder.ndim == 1 and type(key) is int
        if is_element and holder.dtype.kind in "biuf":
            return self._read(CALL, holder, operator.methodcaller("item", key))
        self.escape(holder)
        return _UNKNOWN

    def _function(self, function: FunctionType, receiver: Any = _UNKNOWN) -> None:
        """`receiver` is the first argument, if the function is a bound method."""
        if not self._is_new(function, receiver):
            return
        code = self._read(ATTRIBUTE, function, "__code__")
        reads = reads_of(code)
        if not reads.is_complete:
            raise _Unguardable
        self._attributes |= reads.attributes
        if function.__defaults__:
            self.escape(self._read(ATTRIBUTE, function, "__defaults__"))
        if function.__kwdefaults__:
            self.escape(self._read(ATTRIBUTE, function, "__kwdefaults__"))
        first = code.co_varnames[0] if code.co_argcount else None
        if first is None or first in reads.assigned:
            self.escape(receiver)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for is_global, name, steps in reads.paths:
            if is_global:
                value = self._read(ITEM, function.__globals__, name)
                if value is _UNKNOWN:
                    value = self._read(ITEM, vars(builtins), name)
            elif name in cells:
                value = self._read(ATTRIBUTE, cells[name], "cell_contents")
            else:
                value = receiver if name == first else _UNKNOWN
            self._follow(value, steps)
            if name in reads.assigned:
                self._attributes |= attributes_in(steps)

    # Objects that the code may do anything with

    def escape(self, value: Any) -> None:
        kind = type(value)
        if value is _UNKNOWN or _is_immutable(value) or not self._is_new(value):
            return
        if kind in _CONTAINERS:
            self._contents(value)
        elif kind is np.ndarray:
            if value.nbytes > MAX_ARRAY_BYTES or value.dtype.hasobject:
                raise _Unguardable
            self._read(CALL, value, _array_contents)
        elif kind is types.MethodType and type(value.__func__) is FunctionType:
            self._function(value.__func__, value.__self__)
        elif kind is FunctionType and not _is_pure(value):
            if self._read(CALL, vars(value), len):  # few functions have attributes
                self._holders.append(value)
            self._function(value)
        elif kind is partial:
            self.escape((value.func, value.args, value.keywords))
        elif kind in (property, staticmethod, classmethod):
            self.escape(value.fget if kind is property else value.__func__)
        elif kind is ModuleType:
            self._holders.append(value)
        elif isinstance(value, Enum):
            self._special_methods(kind, value)
            self._holders.append(value)
        elif _is_pure(value):
            return
        elif kind is types.BuiltinMethodType and _is_plain_data(value.__self__):
            self.escape(value.__self__)
        elif kind in (type, ABCMeta):
            self._special_methods(value, _UNKNOWN)
            self._holders.append(value)
        else:
            self._special_methods(kind, value)
            self._holders.append(value)
            if isinstance(value, _CONTAINERS):
                self._contents(value)
            elif isinstance(value, types.SimpleNamespace):  # == and str() read all of it, in C
                self._contents(vars(value))

    def _contents(self, container: Any) -> None:
        base: Any = next(kind for kind in _CONTAINERS if isinstance(container, kind))
        if base.__len__(container) > MAX_OBJECTS:
            raise _Unguardable
        if type(container) not in (tuple, frozenset):
            container = self._read(CALL, container, _dict_contents if base is dict else tuple)
        for item in container:
            self.escape(item)

    def _special_methods(self, kind: type, instance: Any) -> None:
        """Python calls these without naming them. Without an instance, the code may make one."""
        for base in kind.__mro__:
            for name, method in [] if base in _TRANSPARENT else list(vars(base).items()):
                if not (name.startswith("__") and name.endswith("__")):
                    continue
                if isinstance(instance, Enum) and _comes_with_enum(method):
                    continue
                if isinstance(method, _C_METHODS):  # a class in C has state that guards cannot see
                    raise _Unguardable
                is_unused = name in _UNUSED_METHODS or (
                    name in _MAKING_METHODS and instance is not _UNKNOWN
                )
                if is_unused or not (callable(method) or hasattr(type(method), "__get__")):
                    continue
                self._read(ATTRIBUTE, base, name)
                if type(method) is FunctionType:
                    self._function(method, instance)
                else:
                    self.escape(method)


def _comes_with_enum(method: object) -> bool:
    """These read only a member's name and value. Enum copies some into each class."""
    function = getattr(method, "__func__", method)
    return isinstance(method, _C_METHODS) or getattr(function, "__module__", None) == "enum"


def _dict_contents(mapping: dict[object, object]) -> tuple[object, ...]:
    return (*dict.keys(mapping), *dict.values(mapping))


def _array_contents(array: Any) -> tuple[object, ...]:
    return array.shape, array.dtype.str, array.tobytes()


def _is_immutable(value: object) -> bool:
    is_scalar = isinstance(value, np.number | np.bool_ | np.character)
    return type(value) in _IMMUTABLE or is_scalar or isinstance(value, np.dtype | Expr)


def _is_plain_data(value: object) -> bool:
    return value is not None and (_is_immutable(value) or type(value) in (*_CONTAINERS, np.ndarray))


def _is_pure(value: object) -> bool:
    if type(value) is FunctionType and value.__globals__.get("__name__") in _BUILDER_MODULES:
        return True
    modules = [sys.modules[name] for name in _PURE_MODULES if name in sys.modules]
    return id(value) in _PURE_BUILTINS or any(id(value) in _callables_in(m) for m in modules)


@cache
def _callables_in(module: ModuleType) -> dict[int, object]:
    members = list(vars(module).items())
    return {
        id(each): each for name, each in members if callable(each) and name not in _IMPURE_NAMES
    }
