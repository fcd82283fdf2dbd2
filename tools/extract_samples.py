#!/usr/bin/env python3
"""Write the manual's C and C++ samples as headers, for the tests in tests/manual to include.

The second sample of guide.md becomes guide-2.h, and the functions at its start guide-2-top.h.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SAMPLE = re.compile(r"^```(?:c|cpp)\n(.*?)^```", re.M | re.S)
DEFINITIONS = re.compile(r"(\s*(#include [^\n]*\n|(static|template) .*?^}\n))*", re.M | re.S)


def parts_of(page: Path) -> Iterator[tuple[str, str]]:
    text = page.read_text()
    for number, sample in enumerate(SAMPLE.finditer(text), 1):
        top = DEFINITIONS.match(sample[1])
        middle = sample.start(1) + (top.end() if top else 0)
        for suffix, start, end in ("-top", sample.start(1), middle), ("", middle, sample.end(1)):
            if text[start:end].strip():
                line = text.count("\n", 0, start) + 1
                yield (
                    f"{page.stem}-{number}{suffix}.h",
                    f'#line {line} "{page.name}"\n{text[start:end]}',
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stamp", type=Path, help="a header to write beside them, which lists them")
    parser.add_argument("--pages", type=Path, nargs="+", required=True)
    parser.add_argument("--tests", type=Path, nargs="+", required=True)
    args = parser.parse_args()
    tests = "".join(test.read_text() for test in args.tests)
    parts = dict(part for page in args.pages for part in parts_of(page))
    if untested := [name for name in parts if f'#include "{name}"' not in tests]:
        sys.exit(f"no test in tests/manual includes {', '.join(untested)}")
    for name, text in parts.items():
        (args.stamp.parent / name).write_text(text)
    args.stamp.write_text("".join(f"/* {name} */\n" for name in parts))


if __name__ == "__main__":
    main()
