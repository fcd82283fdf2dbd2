/* Constants, some in parts. LN2_HI times any exponent is exact.
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_JIT_LOWER_FUNCTIONS_FITS_CONSTANTS_H
#define FG_JIT_LOWER_FUNCTIONS_FITS_CONSTANTS_H

#include "jit/lower/functions/builders.h"

#define LOG2_E by_type(0x1.715476p+0, 0x1.71547652b82fep+0)
#define LN2 by_type(0x1.62e43p-1, 0x1.62e42fefa39efp-1)
#define LN2_HI by_type(0x1.62e4p-1, 0x1.62e42fefa38p-1)
#define LN2_LO by_type(0x1.7f7d1cp-20, 0x1.ef35793c7673p-45)
#define HALF_PI by_type(0x1.921fb6p+0, 0x1.921fb54442d18p+0)
#define HALF_PI_LO by_type(-0x1.777a5cp-25, 0x1.1a62633145c07p-54)
#define HALF_PI_LOWER by_type(-0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110)
#define TWO_OVER_PI by_type(0x1.45f306p-1, 0x1.45f306dc9c883p-1)
#define TWO_THIRDS by_type(0x1.555556p-1, 0x1.5555555555555p-1)
#define TWO_THIRDS_LO by_type(-0x1.555556p-26, 0x1.5555555555555p-55)

#endif
