/* For -1/2 <= u <= 2: 1 / gamma(1 + u) = 1 + u (u - 1) GAMMA_SERIES(u - 3/4).
 * From 8 on: lgamma x = (x - 1/2) (log x - 1) + STIRLING_BASE + STIRLING_SERIES(1 / x^2) / x.
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_JIT_LOWER_FUNCTIONS_FITS_LGAMMA_H
#define FG_JIT_LOWER_FUNCTIONS_FITS_LGAMMA_H

#include "jit/lower/functions/builders.h"

static const fg_fit GAMMA_SERIES = {
    NUMBERS(-0x1.e0f426p-2, 0x1.7804bp-3, 0x1.891314p-6, -0x1.189b16p-5, 0x1.08f4bep-7,
            0x1.75d662p-11, -0x1.ab3cap-11, 0x1.6cce86p-13, 0x1.e18ce4p-21, -0x1.2d7af6p-17,
            0x1.ea6f76p-20),
    NUMBERS(-0x1.e0f4257c17032p-2, 0x1.7804b081e9d3bp-3, 0x1.8912cd4f12e1p-6, -0x1.189b39e43dcdfp-5,
            0x1.08f5c09dc9ef4p-7, 0x1.75fd6fbc3795bp-11, -0x1.ab388cd72cfe4p-11,
            0x1.6bc0b0b1811fcp-13, 0x1.65511e12cbf89p-21, -0x1.2061c6fd57e7dp-17,
            0x1.0d891a9990edp-19, -0x1.1568e8278f076p-23, -0x1.5cf821ec905c1p-25,
            0x1.b2ac3a16593f7p-27, -0x1.8ec57fabefc76p-30, -0x1.6093e02ea3ce5p-35,
            0x1.73aae2afbc7c3p-35, -0x1.cb6aed871d3bap-38, 0x1.57b1ad97ba4cp-42)};
#define STIRLING_BASE by_type(0x1.acfe3ap-2, 0x1.acfe390c97d69p-2)
#define LOG_4_MINUS_1 by_type(0x1.8b90cp-2, 0x1.8b90bfbe8e7bdp-2)
static const fg_fit STIRLING_SERIES = {NUMBERS(0x1.555546p-4, -0x1.6a1b44p-9),
                                       NUMBERS(0x1.55555555550b6p-4, -0x1.6c16c13d74d05p-9,
                                               0x1.a018f99d3394dp-11, -0x1.377a295705608p-11,
                                               0x1.91c92902001b8p-11)};

#endif
