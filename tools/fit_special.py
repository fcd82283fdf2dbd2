#!/usr/bin/env python3
"""Print the constants of jit/lower/special.c, which explains the form of each function.

Needs mpmath. Paste the output over the old tables and run clang-format.

Kernels differentiate these polynomials, and the slope of an ordinary fit is worse than its value
by the square of the degree. So each is made by truncating the Chebyshev series of the function's
derivative and integrating that.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp

Real = Any  # mpmath has no type annotations
Function = Callable[[Real], Real]

mp.mp.dps = 60
NODES = 72
SLOPE_TOLERANCE = mp.mpf(2) ** -54

DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)
DIGAMMA_SHIFT = 1.5
BESSEL_MIDDLE = 8


def chebyshev_series(f: Function) -> list[Real]:
    """The coefficients of the interpolant of f on (-1, 1)."""
    angles = [mp.pi * (j + 0.5) / NODES for j in range(NODES)]
    values = [f(mp.cos(angle)) for angle in angles]
    series = [2 * mp.fdot(values, [mp.cos(k * a) for a in angles]) / NODES for k in range(NODES)]
    return [series[0] / 2, *series[1:]]


def differentiate(series: list[Real]) -> list[Real]:
    slope = [mp.mpf(0)] * (len(series) + 1)
    for k in range(len(series) - 1, 0, -1):
        slope[k - 1] = slope[k + 1] + 2 * k * series[k]
    return [slope[0] / 2, *slope[1:]]


def to_powers(series: list[Real], scale: Real, offset: Real) -> list[Real]:
    """A Chebyshev series in scale*t + offset, as coefficients of 1, t, t^2..."""
    size = len(series)
    total = mp.zeros(size, 1)
    previous, current = mp.zeros(size, 1), mp.zeros(size, 1)
    current[0] = 1
    for k, coefficient in enumerate(series):
        total += coefficient * current
        product = offset * current + scale * mp.matrix([0, *list(current)[:-1]])
        previous, current = current, (2 if k else 1) * product - previous
    return list(total)


def fit(f: Function, low: Real, high: Real) -> list[Real]:
    """A polynomial for f on (low, high), highest power first."""
    middle, radius = (mp.mpf(high) + low) / 2, (mp.mpf(high) - low) / 2
    slope = differentiate(chebyshev_series(lambda u: f(middle + radius * u)))
    while abs(slope[-1]) < SLOPE_TOLERANCE:
        slope.pop()
    powers = to_powers(slope, 1 / radius, -middle / radius)
    integral = [c / (radius * (k + 1)) for k, c in enumerate(powers)][::-1]
    return [*integral, f(middle) - middle * mp.polyval(integral, middle)]


def digamma_rest(t: Real) -> Real:
    x = (DIGAMMA_ROOT + DIGAMMA_SHIFT * t) / (1 - t)
    d = x - DIGAMMA_ROOT
    return (mp.digamma(x) - mp.log1p(d / 4) - d / (DIGAMMA_ROOT * x)) / t


def cotangent_rest(square: Real) -> Real:
    r = mp.sqrt(square)
    return (1 / r - mp.pi * mp.cot(mp.pi * r)) / r


def i0e_rest(t: Real) -> Real:
    a = BESSEL_MIDDLE * (1 + t) / (1 - t)
    return (mp.besseli(0, a) * mp.exp(-a) * (1 + a) ** 1.5 - 1) / a


def i1e_rest(t: Real) -> Real:
    a = BESSEL_MIDDLE * (1 + t) / (1 - t)
    return (mp.besseli(1, a) * mp.exp(-a) * (1 + a) ** 1.5 / a - 0.5) * (1 + a) / a


def split_for_f32(x: Real) -> list[Real]:
    """Two parts that f32 holds exactly, and what remains."""
    parts = []
    for _ in range(2):
        with mp.workprec(24):
            parts.append(+x)
        x -= parts[-1]
    return [*parts, x]


def print_table(name: str, numbers: list[Real]) -> None:
    print(f"static const double {name}[] = {{")
    for number in numbers:
        print(f"    {float(number)!r},")
    print("};")


def main() -> None:
    print(f"static const double inverse_digamma_root = {float(1 / DIGAMMA_ROOT)!r};")
    print_table("digamma_root", split_for_f32(DIGAMMA_ROOT))
    print_table("digamma_rest", fit(digamma_rest, -DIGAMMA_ROOT / DIGAMMA_SHIFT, 1))
    print_table("cotangent_rest", fit(cotangent_rest, 0, 0.25))
    print_table("i0e_rest", fit(i0e_rest, -1, 1))
    print_table("i1e_rest", fit(i1e_rest, -1, 1))


if __name__ == "__main__":
    main()
