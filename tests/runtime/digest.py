#!/usr/bin/env python3
"""Whatever targets or compiles a kernel must be in the digest that dates the disk cache.

Usage: digest.py SOURCE_FOLDER DIGESTED_FILE...
"""

import re
import sys
from pathlib import Path

digested = {Path(name).resolve() for name in sys.argv[2:]}
choosers = {
    path.resolve()
    for path in Path(sys.argv[1]).rglob("*.c")
    if re.search(r"\(fg_target\)\{|\bfg_compiler_run\(|\bfg_nvrtc_compile\(", path.read_text())
}
assert choosers, "the search finds no back end"
assert choosers <= digested, f"not in the digest: {sorted(map(str, choosers - digested))}"
