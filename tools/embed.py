#!/usr/bin/env python3
"""Write a C file that holds the kernels' preludes as text, and a digest of the compiler.

The digest is part of every cache key, so no change to the compiler can meet a stale kernel.
"""

import argparse
import hashlib
from pathlib import Path


def byte_list(data: bytes) -> str:
    """Numbers, since C11 promises string literals of only 4,095 characters."""
    rows = (data[start : start + 24] for start in range(0, len(data), 24))
    return "".join("    " + ",".join(map(str, row)) + ",\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="names are relative to this")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--embed", type=Path, nargs="+", required=True)
    parser.add_argument("--digest", type=Path, nargs="+", required=True)
    args = parser.parse_args()

    digest = hashlib.sha256()
    for path in args.embed + args.digest:
        digest.update(path.read_bytes())

    arrays, rows = [], []
    for number, path in enumerate(args.embed):
        name = path.resolve().relative_to(args.root.resolve()).as_posix()
        text = byte_list(path.read_bytes() + b"\0")
        arrays.append(f"static const unsigned char text{number}[] = {{\n{text}}};\n")
        rows.append(f'    {{"{name}", (const char *)text{number}}},\n')
    args.output.write_text(
        '#include "src/base/embedded.h"\n\n'
        + "".join(arrays)
        + f"const fg_embedded_file fg_embedded_files[] = {{\n{''.join(rows)}}};\n"
        + f"const int fg_embedded_count = {len(rows)};\n"
        + f'const char fg_generator_digest[] = "{digest.hexdigest()}";\n'
    )


if __name__ == "__main__":
    main()
