#!/usr/bin/env python3
"""Draws docs/speed.svg from the tables of docs/benchmarks.md, which it reads on standard input."""

import math
import re
import sys
from html import escape

LABELS = {
    "focal": "Focal loss",
    "peaks": "Curve loss, 8 parameters",
    "peaks-hessian": "The same, with its Hessian",
    "greeks": "Black-Scholes Greeks",
    "ciou": "CIoU box loss",
    "xent": "Cross-entropy",
    "reproject": "Bundle adjustment",
    "focal-small": "Focal loss, 1,024 items",
    "cold": "Its first call, empty cache",
    "gemm": "Matmul",
    "sdpa-grad": "Attention with gradients",
    "llm-train": "Language model, training",
    "llm-decode": "Language model, decoding",
    "sparse-solve": "Sparse solve with gradients",
    "fit-batch": "100,000 curve fits",
}
ROW = re.compile(r"^\| `([\w-]+)` \|[^|]*\|[^|,]*, ([^|]*) \| \**([\d.]+)\** \|", re.MULTILINE)
WIDTH, TOP, LINE, LEVEL, DOUBLING = 720, 56, 22, 376, 56  # in pixels; LEVEL is at a ratio of 1
TITLE = "The fastest peer's time over fusegrad's, on two CPU cores"


def place(ratio: float) -> int:
    return round(LEVEL + DOUBLING * math.log2(ratio))


def text(x: int, y: int, anchor: str, words: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words, quote=False)}</text>'


def tick(ratio: float, bottom: int) -> list[str]:
    colour = "#444" if ratio == 1 else "#e4e4e4"
    return [
        f'<path d="M{place(ratio)} {TOP - 4}V{bottom}" stroke="{colour}"/>',
        text(place(ratio), TOP - 10, "middle", f"{ratio:g}"),
    ]


def bar(y: int, label: str, peer: str, ratio: str) -> list[str]:
    left, right = sorted((LEVEL, place(float(ratio))))
    colour = "#0072b2" if float(ratio) >= 1 else "#d55e00"
    return [
        text(186, y + 13, "end", label),
        f'<rect x="{left}" y="{y + 2}" width="{right - left}" height="14" fill="{colour}"/>',
        text(right + 6, y + 13, "start", f"{ratio}, {peer}"),
    ]


def chart(page: str) -> str:
    results = {name: (peer, ratio) for name, peer, ratio in ROW.findall(page)}
    bottom = TOP + LINE * len(LABELS)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 10}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        f"<title>{TITLE}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(WIDTH // 2, 20, "middle", TITLE),
    ]
    for doublings in range(-3, 5):
        lines += tick(2.0**doublings, bottom)
    for i, (name, label) in enumerate(LABELS.items()):
        lines += bar(TOP + LINE * i, label, *results[name])
    return "\n".join([*lines, "</svg>"])


if __name__ == "__main__":
    print(chart(sys.stdin.read()))
