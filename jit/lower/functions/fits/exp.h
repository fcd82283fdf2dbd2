/* For |r| <= ln(2) / 2: cosh r = 1 + r^2 COSH_SERIES(r^2), sinh r = r + r^3 SINH_SERIES(r^2).
 * For |r| <= ln(2) / 32: exp r = 1 + r EXP_SERIES(r). EXP_STEPS holds 2^(i / 16).
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_JIT_LOWER_FUNCTIONS_FITS_EXP_H
#define FG_JIT_LOWER_FUNCTIONS_FITS_EXP_H

#include "jit/lower/functions/builders.h"

static const fg_fit COSH_SERIES = {NUMBERS(0x1p-1, 0x1.5554fp-5, 0x1.6d4394p-10),
                                   NUMBERS(0x1.0000000000005p-1, 0x1.55555555520c5p-5,
                                           0x1.6c16c17f49dc3p-10, 0x1.a019a641584dap-16,
                                           0x1.28a2f98c8d0a3p-22)};
static const fg_fit SINH_SERIES = {NUMBERS(0x1.5554aep-3, 0x1.1228fap-7),
                                   NUMBERS(0x1.5555555555559p-3, 0x1.111111110f63ep-7,
                                           0x1.a01a01b012874p-13, 0x1.71ddf7de58665p-19,
                                           0x1.af5f91701257ap-26)};
static const fg_fit EXP_SERIES = {NUMBERS(0x1p+0, 0x1.00023p-1, 0x1.555748p-3),
                                  NUMBERS(0x1p+0, 0x1.0000000000006p-1, 0x1.5555555482c5ap-3,
                                          0x1.55555554456e6p-5, 0x1.1112441eb7098p-7,
                                          0x1.6c187140cbe1bp-10)};
static const fg_fit EXP_STEPS = {
    NUMBERS(0x1p+0, 0x1.0b5586p+0, 0x1.172b84p+0, 0x1.2387a6p+0, 0x1.306fep+0, 0x1.3dea64p+0,
            0x1.4bfdaep+0, 0x1.5ab07ep+0, 0x1.6a09e6p+0, 0x1.7a1148p+0, 0x1.8ace54p+0,
            0x1.9c4918p+0, 0x1.ae89fap+0, 0x1.c199bep+0, 0x1.d5818ep+0, 0x1.ea4afap+0),
    NUMBERS(0x1p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
            0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0,
            0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f09p+0,
            0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0,
            0x1.ea4afa2a490dap+0)};

#endif
