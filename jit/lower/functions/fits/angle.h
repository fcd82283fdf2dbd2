/* For |r| up to a little past pi / 4: sin r = r + r^3 SIN_SERIES(r^2), tan r likewise, and
 * cos r = 1 + r^2 COS_SERIES(r^2).
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_JIT_LOWER_FUNCTIONS_FITS_ANGLE_H
#define FG_JIT_LOWER_FUNCTIONS_FITS_ANGLE_H

#include "jit/lower/functions/builders.h"

static const fg_fit SIN_SERIES = {NUMBERS(-0x1.555544p-3, 0x1.1106d2p-7, -0x1.9921fap-13),
                                  NUMBERS(-0x1.5555555555548p-3, 0x1.111111110f6dfp-7,
                                          -0x1.a01a019bd8232p-13, 0x1.71de3541ee8bcp-19,
                                          -0x1.ae5e39a10cd46p-26, 0x1.5d857810e1a95p-33)};
static const fg_fit COS_SERIES = {NUMBERS(-0x1p-1, 0x1.55554ap-5, -0x1.6c0c1ep-10, 0x1.99e2e6p-16),
                                  NUMBERS(-0x1p-1, 0x1.555555555554ap-5, -0x1.6c16c16c14e0ap-10,
                                          0x1.a01a019c5d1abp-16, -0x1.27e4f7cd65e8bp-22,
                                          0x1.1ee9c2efffd7cp-29, -0x1.8f996a5d2a309p-37)};
static const fg_fit TAN_SERIES = {
    NUMBERS(0x1.555564p-2, 0x1.110ca6p-3, 0x1.bb02e2p-5, 0x1.5b2af2p-6, 0x1.6abe74p-7,
            -0x1.a6cd6cp-13, 0x1.281238p-8),
    NUMBERS(0x1.55555555554c3p-2, 0x1.111111111b389p-3, 0x1.ba1ba1b23703cp-5, 0x1.664f4a0f38e9fp-6,
            0x1.226e0753d9db6p-7, 0x1.d6dab8304a816p-9, 0x1.7d4955022ad28p-10,
            0x1.388f248a73b5fp-11, 0x1.cbb94fa617de3p-13, 0x1.2bc190cb69f3dp-13,
            -0x1.27e7c69db0c4bp-15, 0x1.98ef4939e305ap-14, -0x1.9c5ce09924c56p-15,
            0x1.6f109292447c3p-16)};

#endif
