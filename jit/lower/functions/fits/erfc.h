/* With t = x / (x + 2): (1 + 2 x) exp(x^2) erfc x = 1 + t ERFC_SERIES(t - 1/2), up to
 * ERFC_LIMIT, where erfc rounds to 0.
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_JIT_LOWER_FUNCTIONS_FITS_ERFC_H
#define FG_JIT_LOWER_FUNCTIONS_FITS_ERFC_H

#include "jit/lower/functions/builders.h"

#define ERFC_LIMIT by_type(0x1.48p+3, 0x1.b8p+4)
static const fg_fit ERFC_SERIES = {
    NUMBERS(0x1.1ba03ap-1, -0x1.7a9dbap+0, 0x1.a1330cp+0, -0x1.44dfep-1, -0x1.dc9fc6p-2,
            0x1.aa1d78p-2, 0x1.173c98p-2, -0x1.c4101ep-3, -0x1.94f998p-3, 0x1.d6a9f6p-6),
    NUMBERS(0x1.1ba03889de54ep-1, -0x1.7a9db38f9e6dap+0, 0x1.a133a8600a8dcp+0,
            -0x1.44e6292ca06e7p-1, -0x1.dd15b0d3c1dedp-2, 0x1.aba6f99eadcc7p-2,
            0x1.1ffdbef9987efp-2, -0x1.e56ac1a98b0a9p-3, -0x1.165f7de55233fp-2,
            0x1.41572f7da0c51p-4, 0x1.101ca1c6a4c8ep-2, 0x1.651f128584c77p-4, -0x1.7e657313f684dp-3,
            -0x1.c95bb7730785ap-3, 0x1.0cce8bfd4b9f4p-8, 0x1.e0ef0e9f8ee38p-3, 0x1.c097f4a068fbep-3,
            -0x1.559129da9653dp-5, -0x1.3b3756bf63e2dp-2, -0x1.1d69bec62f29fp-2,
            0x1.ef82a4c0f3917p-4, 0x1.c5b97b2823e45p-2, 0x1.6e7bc8009c6fap-3, -0x1.071646c7448acp-2,
            -0x1.9fa3f5cd46674p-3)};

#endif
