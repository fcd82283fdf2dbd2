#!/usr/bin/env python3
"""Print the Python package's _functions.py, from the list of functions in the named expr.h.

It is written out, and not made on import, so that type checkers and editors see each function.
"""

import re
import sys
from pathlib import Path

OPERANDS = {"1": ["x"], "2": ["a", "b"], "3": ["a", "b", "c"]}
WRITTEN_BY_HAND = {"clamp", "fma", "where"}  # _math.py names their operands

MODULE = '''"""The functions of expr.h. The build generates this file."""

from ._expr import Value, apply

__all__ = {names}
'''

FUNCTION = """

def {name}({parameters}) -> Value:
    return apply("{name}", {operands})
"""


def module_for(header: str) -> str:
    listed = re.findall(r"\bX\((\w+), (\d)\)", header)
    functions = {name: OPERANDS[arity] for name, arity in listed if name not in WRITTEN_BY_HAND}
    return MODULE.format(names=sorted(functions)) + "".join(
        FUNCTION.format(
            name=name,
            parameters=", ".join(f"{operand}: Value" for operand in operands),
            operands=", ".join(operands),
        )
        for name, operands in functions.items()
    )


if __name__ == "__main__":
    sys.stdout.write(module_for(Path(sys.argv[1]).read_text()))
