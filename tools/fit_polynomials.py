#!/usr/bin/env python3
"""Derives the coefficients and tables of the functions in jit/lower/functions/.

    tools/fit_polynomials.py jit/lower/functions/fits [NAME...]

Needs mpmath and clang-format, and takes under a minute. Prints each fit's worst error, in units of
the precision's epsilon / 2.
"""

import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import mpmath as mp
from mpmath import mpf

Real = Any  # an mpf, or a Python number on its way to being one
Curve = Callable[[Real], Real]
T = TypeVar("T")

mp.mp.prec = 320
NODES = 160
REWEIGHTINGS = 12


class Fit(NamedTuple):
    """A constant, or a list of numbers, spelled for one precision."""

    name: str
    text: str
    is_list: bool


class Precision:
    """Fits, rounds and spells numbers for f32 or f64."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.digits = self.pick(24, 53)

    def pick(self, f32: T, f64: T) -> T:
        return f32 if self.bits == 32 else f64

    def round(self, x: Real, spare_bits: int = 0) -> Real:
        with mp.workprec(self.digits - spare_bits):
            return mpf(x) + 0

    def spell(self, x: Real) -> str:
        digits, exponent = float(self.round(x) if x else x).hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}"

    def array(self, name: str, values: Iterable[Real]) -> Fit:
        return Fit(name, ", ".join(self.spell(v) for v in values), is_list=True)

    def split(self, names: list[str], x: Real, spare_bits: int = 0) -> Iterator[Fit]:
        """Defines x as a sum of constants, of which the first has spare low bits."""
        for name in names:
            part = self.round(x, spare_bits)
            yield Fit(name, self.spell(part), is_list=False)
            x, spare_bits = x - part, 0

    def fit(
        self, name: str, f: Curve, weight: Curve, low: Real, high: Real, terms: int
    ) -> list[Real]:
        """The coefficients, from the constant up, that nearly minimize max |weight (p - f)|.

        Lawson's reweighting turns least squares into minimax. Coefficients are then rounded one at
        a time, so that the later ones make up for the earlier.
        """
        middle, radius = (mpf(low) + high) / 2, (mpf(high) - low) / 2
        xs = [middle + radius * mp.cospi((i + mpf(0.5)) / NODES) for i in range(NODES)]
        ys, weights = [f(x) for x in xs], [weight(x) for x in xs]
        powers = [[x**k for x in xs] for k in range(2 * terms - 1)]

        def errors(c: list[Real]) -> list[Real]:
            return [
                abs(w * (mp.polyval(c[::-1], x) - y))
                for x, y, w in zip(xs, ys, weights, strict=True)
            ]

        def complete(fixed: list[Real], moments: list[Real], targets: list[Real]) -> list[Real]:
            free = range(len(fixed), terms)
            normal = mp.matrix([[moments[i + j] for j in free] for i in free])
            rest = [targets[i] - mp.fdot(fixed, moments[i:]) for i in free]
            return fixed + list(mp.lu_solve(normal, rest))

        emphasis = [w * w for w in weights]
        for _ in range(REWEIGHTINGS):
            moments = [mp.fdot(emphasis, row) for row in powers]
            scaled = [e * y for e, y in zip(emphasis, ys, strict=True)]
            targets = [mp.fdot(scaled, row) for row in powers[:terms]]
            misses = errors(complete([], moments, targets))
            worst = max(misses)
            emphasis = [e * miss / worst for e, miss in zip(emphasis, misses, strict=True)]

        rounded: list[Real] = []
        for k in range(terms):
            rounded.append(self.round(complete(rounded, moments, targets)[k]))
        print(f"f{self.bits} {name}: {float(max(errors(rounded)) * 2**self.digits):.3f}")
        return rounded

    def series(
        self, name: str, f: Curve, weight: Curve, low: Real, high: Real, terms: tuple[int, int]
    ) -> Fit:
        return self.array(name, self.fit(name, f, weight, low, high, self.pick(*terms)))

    def anchor(self, near: Real, f: Curve, spare_bits: int = 0) -> Real:
        """A scalar close to `near` where f is all but a scalar too, so that it needs no tail."""
        candidates = [self.round(near * (1 + mp.sin(i) / 8192), spare_bits) for i in range(400)]
        return min(candidates, key=lambda x: abs(f(x) - self.round(f(x))))


def of_square(f: Curve) -> Curve:
    return lambda z: f(mp.sqrt(z))


def constants(p: Precision) -> Iterator[Fit]:
    """Constants, some in parts. LN2_HI times any exponent is exact."""
    yield from p.split(["LOG2_E"], 1 / mp.ln2)
    yield from p.split(["LN2"], mp.ln2)
    yield from p.split(["LN2_HI", "LN2_LO"], mp.ln2, spare_bits=p.pick(8, 11))
    yield from p.split(["HALF_PI", "HALF_PI_LO", "HALF_PI_LOWER"], mp.pi / 2)
    yield from p.split(["TWO_OVER_PI"], 2 / mp.pi)
    yield from p.split(["TWO_THIRDS", "TWO_THIRDS_LO"], mpf(2) / 3)


def exp(p: Precision) -> Iterator[Fit]:
    """For |r| <= ln(2) / 2: cosh r = 1 + r^2 COSH_SERIES(r^2), sinh r = r + r^3 SINH_SERIES(r^2).
    For |r| <= ln(2) / 32: exp r = 1 + r EXP_SERIES(r). EXP_STEPS holds 2^(i / 16)."""
    end = 0.347**2
    even = of_square(lambda r: (mp.cosh(r) - 1) / r**2)
    odd = of_square(lambda r: (mp.sinh(r) - r) / r**3)
    yield p.series("COSH_SERIES", even, mp.sqrt, 0, end, (3, 5))
    yield p.series("SINH_SERIES", odd, lambda z: z, 0, end, (2, 5))
    tail = p.fit(
        "EXP_SERIES",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r * r,
        -0.022,
        0.022,
        p.pick(2, 5),
    )
    yield p.array("EXP_SERIES", [1, *tail])
    yield p.array("EXP_STEPS", [2 ** (mpf(i) / 16) for i in range(16)])


def log(p: Precision) -> Iterator[Fit]:
    """Entry i % 16 of LOG_INVERSES is close to 20 / i, for 15 <= i <= 30, and LOG_VALUES holds
    minus its logarithm. For what they leave, log(1 + r) = r + r^2 LOG_SERIES(r).
    For |s| <= 1/5: 2 atanh s = 2 s + s^3 ATANH_SERIES(s^2)."""
    steps = sorted(range(15, 31), key=lambda i: i % 16)
    inverses = [1 if i == 20 else p.anchor(mpf(20) / i, mp.log, spare_bits=3) for i in steps]
    yield p.array("LOG_INVERSES", inverses)
    # log1p(-0) needs the -0.
    yield p.array("LOG_VALUES", [-0.0 if c == 1 else -mp.log(c) for c in inverses])
    yield p.series("LOG_SERIES", lambda r: (mp.log1p(r) - r) / r**2, abs, -0.028, 0.028, (3, 8))
    tail = of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3)
    yield p.series("ATANH_SERIES", tail, lambda z: z / 2, 0, 0.04, (3, 7))


def power(p: Precision) -> Iterator[Fit]:
    """For |s| <= 1/5: 2 atanh s = 2 s + 2/3 s^3 + s^5 POW_SERIES(s^2), with digits to spare."""
    tail = of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5)
    largest_exponent = p.pick(104, 745)
    yield p.series("POW_SERIES", tail, lambda z: largest_exponent * z * z / 2, 0, 0.04, (3, 8))


def erf_slope(p: Precision, piece: int, center: Real, low: Real, high: Real) -> list[Real]:
    return p.fit(
        f"ERF_PIECES[{piece}]",
        lambda t: (mp.erf(center + t) - mp.erf(center)) / t,
        lambda t: t / mp.erf(center + t),
        low,
        high,
        p.pick(5, 12),
    )


def erf_pieces(p: Precision, limit: float) -> Iterator[Fit]:
    """Polynomials for sixteen pieces of [0, limit], as one table per coefficient."""
    density = p.round(15.49 / mpf(limit))
    centers, pieces = [], []
    for i in range(16):
        c = p.anchor(i / density, mp.erf) if i else 0
        low, high = max(i - 0.501, 0) / density - c, (i + 0.501) / density - c
        value = p.round(mp.erf(c))
        slope = erf_slope(p, i, c, low, high)
        centers.append(c)
        pieces.append([value, *slope])
    yield from p.split(["ERF_DENSITY"], density)
    yield p.array("ERF_CENTERS", centers)
    yield p.array("ERF_PIECES", [c for row in zip(*pieces, strict=True) for c in row])


def erf(p: Precision) -> Iterator[Fit]:
    """erf rounds to 1 from ERF_LIMIT on. Below it, with i = round(ERF_DENSITY x), it is a
    polynomial in x - ERF_CENTERS[i] whose coefficient k is ERF_PIECES[16 k + i].
    Up to 1, erf x = x + x ERF_NEAR(x^2); from there on, erf x = 1 - ERF_FAR(x - 1)^4."""
    limit = p.pick(4.125, 6)
    yield from p.split(["ERF_LIMIT"], mpf(limit))
    yield from erf_pieces(p, limit)
    yield p.series("ERF_NEAR", of_square(lambda x: mp.erf(x) / x - 1), lambda z: 1, 0, 1, (7, 12))
    # The floor under the weight keeps the fit tame where erfc is too small to count.
    floor = mpf(2) ** -p.digits
    yield p.series(
        "ERF_FAR",
        lambda t: mp.erfc(1 + t) ** 0.25,
        lambda t: 4 * (mp.erfc(1 + t) + floor) ** 0.75,
        0,
        limit - 1,
        (9, 21),
    )


def erfc(p: Precision) -> Iterator[Fit]:
    """With t = x / (x + 2): (1 + 2 x) exp(x^2) erfc x = 1 + t ERFC_SERIES(t - 1/2), up to
    ERFC_LIMIT, where erfc rounds to 0."""
    limit = mpf(p.pick(10.25, 27.5))

    def excess(centered: Real) -> Real:
        t = centered + 0.5
        x = 2 * t / (1 - t)
        return ((1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1) / t

    yield from p.split(["ERFC_LIMIT"], limit)
    yield p.series(
        "ERFC_SERIES", excess, lambda c: c + 0.5, -0.5, limit / (limit + 2) - 0.5, (10, 25)
    )


def lgamma(p: Precision) -> Iterator[Fit]:
    """For -1/2 <= u <= 2: 1 / gamma(1 + u) = 1 + u (u - 1) GAMMA_SERIES(u - 3/4).
    From 8 on: lgamma x = (x - 1/2) (log x - 1) + STIRLING_BASE + STIRLING_SERIES(1 / x^2) / x."""
    base = (mp.log(2 * mp.pi) - 1) / 2

    def dip(centered: Real) -> Real:
        u = centered + 0.75
        return (mp.rgamma(1 + u) - 1) / (u * (u - 1))

    def tail(inverse: Real) -> Real:
        x = 1 / inverse
        return x * (mp.loggamma(x) - (x - 0.5) * (mp.log(x) - 1) - base)

    yield p.series("GAMMA_SERIES", dip, lambda c: 1 / dip(c), -1.25, 1.25, (11, 19))
    yield from p.split(["STIRLING_BASE"], base)
    yield from p.split(["LOG_4_MINUS_1"], mp.log(4) - 1)
    yield p.series("STIRLING_SERIES", of_square(tail), lambda z: mp.sqrt(z) / 8, 0, 1 / 64, (2, 5))


def angle(p: Precision) -> Iterator[Fit]:
    """For |r| up to a little past pi / 4: sin r = r + r^3 SIN_SERIES(r^2), tan r likewise, and
    cos r = 1 + r^2 COS_SERIES(r^2)."""
    end = 0.792**2
    odd = of_square(lambda r: (mp.sin(r) - r) / r**3)
    even = of_square(lambda r: (mp.cos(r) - 1) / r**2)
    yield p.series("SIN_SERIES", odd, lambda z: z, 0, end, (3, 6))
    yield p.series("COS_SERIES", even, lambda z: z, 0, end, (4, 7))
    tail = of_square(lambda r: (mp.tan(r) - r) / r**3)
    yield p.series("TAN_SERIES", tail, lambda z: z, 0, end, (7, 14))


def atan(p: Precision) -> Iterator[Fit]:
    """For |t| <= 1: atan t = t + t^3 ATAN_SERIES(t^2)."""
    tail = of_square(lambda t: (mp.atan(t) - t) / t**3)
    yield p.series("ATAN_SERIES", tail, of_square(lambda t: t**3 / mp.atan(t)), 0, 1, (8, 20))


FITS = {
    "constants": constants,
    "exp": exp,
    "log": log,
    "pow": power,
    "erf": erf,
    "erfc": erfc,
    "lgamma": lgamma,
    "angle": angle,
    "atan": atan,
}


def define(f32: Fit, f64: Fit) -> str:
    if not f32.is_list:
        return f"#define {f32.name} by_type({f32.text}, {f64.text})"
    return f"static const fg_fit {f32.name} = {{NUMBERS({f32.text}), NUMBERS({f64.text})}};"


def pi_bits() -> str:
    """The bits of 2 / pi, from 64 before the point, and those of pi / 4."""
    with mp.workprec(1300):
        words = ", ".join(f"{int(2 / mp.pi * 2 ** (64 * i)) % 2**64:#018x}" for i in range(20))
    return (
        f"#include <stdint.h>\n\nstatic const uint64_t TWO_OVER_PI_BITS[] = {{{words}}};\n"
        f"#define QUARTER_PI_BITS {int(mp.nint(mp.pi * 2**62)):#x}"
    )


def write_header(folder: Path, name: str) -> None:
    if name == "pi_bits":
        doc, body = pi_bits.__doc__, pi_bits()
    else:
        derive = FITS[name]
        definitions = "\n".join(map(define, derive(Precision(32)), derive(Precision(64))))
        doc, body = derive.__doc__, f'#include "jit/lower/functions/builders.h"\n\n{definitions}'
    about = "\n * ".join(line.strip() for line in (doc or "").splitlines())
    path, guard = folder / f"{name}.h", f"FG_JIT_LOWER_FUNCTIONS_FITS_{name.upper()}_H"
    path.write_text(
        f"/* {about}\n *\n * Written by tools/fit_polynomials.py. */\n"
        f"#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n"
    )
    subprocess.run(["clang-format", "-i", path], check=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for header in sys.argv[2:] or [*FITS, "pi_bits"]:
        write_header(Path(sys.argv[1]), header)
