/* For |s| <= 1/5: 2 atanh s = 2 s + 2/3 s^3 + s^5 POW_SERIES(s^2), with digits to spare.
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_JIT_LOWER_FUNCTIONS_FITS_POW_H
#define FG_JIT_LOWER_FUNCTIONS_FITS_POW_H

#include "jit/lower/functions/builders.h"

static const fg_fit POW_SERIES = {NUMBERS(0x1.999aap-2, 0x1.241a4ep-2, 0x1.e8e492p-3),
                                  NUMBERS(0x1.9999999999968p-2, 0x1.2492492498d37p-2,
                                          0x1.c71c71bc78f3bp-3, 0x1.745d1bc26d242p-3,
                                          0x1.3b12992aeaf68p-3, 0x1.113a0248984e3p-3,
                                          0x1.dad2fe6a94591p-4, 0x1.0175a0821256dp-3)};

#endif
