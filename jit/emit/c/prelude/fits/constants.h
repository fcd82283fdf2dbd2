/* Constants, some in parts. LN2_HI times any exponent is exact.
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_FITS_CONSTANTS_H
#define FG_FITS_CONSTANTS_H

#if FG_BITS == 32

#define LOG2_E (0x1.715476p+0f)
#define LN2 (0x1.62e43p-1f)
#define LN2_HI (0x1.62e4p-1f)
#define LN2_LO (0x1.7f7d1cp-20f)
#define HALF_PI (0x1.921fb6p+0f)
#define HALF_PI_LO (-0x1.777a5cp-25f)
#define HALF_PI_LOWER (-0x1.ee59dap-50f)
#define TWO_OVER_PI (0x1.45f306p-1f)
#define TWO_THIRDS (0x1.555556p-1f)
#define TWO_THIRDS_LO (-0x1.555556p-26f)

#else

#define LOG2_E (0x1.71547652b82fep+0)
#define LN2 (0x1.62e42fefa39efp-1)
#define LN2_HI (0x1.62e42fefa38p-1)
#define LN2_LO (0x1.ef35793c7673p-45)
#define HALF_PI (0x1.921fb54442d18p+0)
#define HALF_PI_LO (0x1.1a62633145c07p-54)
#define HALF_PI_LOWER (-0x1.f1976b7ed8fbcp-110)
#define TWO_OVER_PI (0x1.45f306dc9c883p-1)
#define TWO_THIRDS (0x1.5555555555555p-1)
#define TWO_THIRDS_LO (0x1.5555555555555p-55)

#endif

#endif
