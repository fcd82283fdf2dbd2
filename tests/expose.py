#!/usr/bin/env python3
"""Merge the library's objects into one whose hidden symbols the tests can link to.

The tests then run the very code that is installed, and the library is compiled only once.
Usage: expose.py OUTPUT COMPILER [ARGUMENT...], where the arguments name the objects.
"""

import struct
import subprocess
import sys
from pathlib import Path

SHT_SYMTAB = 2
STV_HIDDEN, STV_PROTECTED = 2, 3
SYMBOL = struct.Struct("<4xBBH16x")  # This reads the binding, visibility and section of one.


def expose(elf: bytearray) -> None:
    """A protected symbol is exported, but still binds within its library as a hidden one does."""
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    spacing, count = struct.unpack_from("<2H", elf, 0x3A)
    for header in range(table, table + count * spacing, spacing):
        kind, start, size = struct.unpack_from("<4xI16xQQ", elf, header)
        for symbol in range(start, start + size, SYMBOL.size) if kind == SHT_SYMTAB else ():
            _, visibility, section = SYMBOL.unpack_from(elf, symbol)
            if section and visibility == STV_HIDDEN:
                elf[symbol + 5] = STV_PROTECTED


output = Path(sys.argv[1])
subprocess.run([*sys.argv[2:], "-r", "-nostdlib", "-o", output], check=True)
merged = bytearray(output.read_bytes())
expose(merged)
output.write_bytes(merged)
