"""Fit a decay to every pixel of a stack of 16-bit photon counts, and write the map of lifetimes.

Usage: lifetime_map.py [PICTURE.pgm]
"""

import sys
from pathlib import Path

import numpy as np

import fusegrad as fg

SIDE, FRAMES = 256, 32


def decay(peak: fg.Expr, lifetime: fg.Expr, background: fg.Expr, t: fg.Expr) -> fg.Value:
    return peak * fg.exp(-t / lifetime) + background


def main() -> None:
    y, x = np.indices((SIDE, SIDE)) * 2 / SIDE - 1
    is_cell = np.hypot(x, y) < 0.9
    truth = 2.5 + np.cos(12 * np.hypot(x - 0.2, y))
    t = np.linspace(0, 24, FRAMES)[:, None, None]
    stack = np.random.default_rng(0).poisson(500 * np.exp(-t / truth) + 5).astype(np.uint16)

    fit = fg.fit(decay, [300, 2, 1], t, stack, axis=0, loss="poisson", lower=0, mask=is_cell)

    lifetimes, errors = fit.values[..., 1], fit.errors[..., 1]
    scatter = np.std(((lifetimes - truth) / errors)[is_cell])
    print(f"{fit.converged.sum()} of {is_cell.sum()} pixels converged")
    print(f"their lifetimes scatter by {scatter:.3f} of the standard errors")
    if len(sys.argv) > 1:
        shades = np.where(fit.converged, np.clip(lifetimes / 4 * 255, 0, 255), 0).astype(np.uint8)
        Path(sys.argv[1]).write_bytes(b"P5 %d %d 255\n" % (SIDE, SIDE) + shades.tobytes())
    sys.exit(not 0.95 < scatter < 1.05)


if __name__ == "__main__":
    main()
