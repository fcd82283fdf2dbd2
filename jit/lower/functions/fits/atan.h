/* For |t| <= 1: atan t = t + t^3 ATAN_SERIES(t^2).
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_JIT_LOWER_FUNCTIONS_FITS_ATAN_H
#define FG_JIT_LOWER_FUNCTIONS_FITS_ATAN_H

#include "jit/lower/functions/builders.h"

static const fg_fit ATAN_SERIES = {
    NUMBERS(-0x1.5554dcp-2, 0x1.9978ecp-3, -0x1.230a96p-3, 0x1.b4dedep-4, -0x1.355192p-4,
            0x1.61f14ep-5, -0x1.0c1c46p-6, 0x1.7eb204p-9),
    NUMBERS(-0x1.5555555555525p-2, 0x1.99999999954bfp-3, -0x1.249249237c872p-3,
            0x1.c71c717f4153bp-4, -0x1.745d11a5c0863p-4, 0x1.3b13663e130f7p-4,
            -0x1.110e4e71a1caap-4, 0x1.e1bb8857480e4p-5, -0x1.ae5df475eb7cdp-5,
            0x1.82d93ff3a29cap-5, -0x1.59a0008d4efd4p-5, 0x1.2c268860bd9f7p-5,
            -0x1.e9e20eaf08d85p-6, 0x1.68202e534660cp-6, -0x1.c75b567ac8029p-7,
            0x1.d7709dc41e5c6p-8, -0x1.79f08230ec82bp-9, 0x1.b395851185947p-11,
            -0x1.3ee015d1c690fp-13, 0x1.bb65acc8bf91bp-17)};

#endif
