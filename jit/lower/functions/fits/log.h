/* Entry i % 16 of LOG_INVERSES is close to 20 / i, for 15 <= i <= 30, and LOG_VALUES holds
 * minus its logarithm. For what they leave, log(1 + r) = r + r^2 LOG_SERIES(r).
 * For |s| <= 1/5: 2 atanh s = 2 s + s^3 ATANH_SERIES(s^2).
 *
 * Written by tools/fit_polynomials.py. */
#ifndef FG_JIT_LOWER_FUNCTIONS_FITS_LOG_H
#define FG_JIT_LOWER_FUNCTIONS_FITS_LOG_H

#include "jit/lower/functions/builders.h"

static const fg_fit LOG_INVERSES = {
    NUMBERS(0x1.3ff92p+0, 0x1.2d32p+0, 0x1.1c79ep+0, 0x1.0d732p+0, 0x1p+0, 0x1.e7a08p-1,
            0x1.d16dbp-1, 0x1.bd2afp-1, 0x1.aaa71p-1, 0x1.9999ap-1, 0x1.89cf5p-1, 0x1.7b47cp-1,
            0x1.6db9cp-1, 0x1.61134p-1, 0x1.556p-1, 0x1.556p+0),
    NUMBERS(0x1.3ffa8f4e5324p+0, 0x1.2d30e71f89138p+0, 0x1.1c79cb35d2488p+0, 0x1.0d768e146b4cp+0,
            0x1p+0, 0x1.e7a07e160948p-1, 0x1.d17eabe13e0ap-1, 0x1.bd3a76f62fa68p-1,
            0x1.aaaa8c74464b8p-1, 0x1.99a2abcdd06f8p-1, 0x1.89d020759bf1p-1, 0x1.7b3e29fdb58f8p-1,
            0x1.6dabacbe83708p-1, 0x1.6114e530c989p-1, 0x1.5550c42efef3p-1, 0x1.555f49ebaaec8p+0)};
static const fg_fit LOG_VALUES = {
    NUMBERS(-0x1.c8d37cp-3, -0x1.4cf786p-3, -0x1.b0031ap-4, -0x1.a3773ap-5, -0x0p+0, 0x1.8f8e64p-5,
            0x1.869eb8p-4, 0x1.1e76p-3, 0x1.75764ep-3, 0x1.c8ff5cp-3, 0x1.0cc168p-2, 0x1.334018p-2,
            0x1.588414p-2, 0x1.7c9022p-2, 0x1.9f124p-2, -0x1.26b62p-2),
    NUMBERS(-0x1.c8dcaaeff8e85p-3, -0x1.4cf01027b421dp-3, -0x1.b001eeaa84a48p-4,
            -0x1.a3df815930acbp-5, -0x0p+0, 0x1.8f8e84287e6b7p-5, 0x1.8609433d2526ap-4,
            0x1.1e2e92623808fp-3, 0x1.756592236385dp-3, 0x1.c8d221f52791p-3, 0x1.0cbf49fc6a3b7p-2,
            0x1.3359f9c485e69p-2, 0x1.58ab7d8feab0fp-2, 0x1.7c8b5c7397167p-2, 0x1.9f3ff25673d06p-2,
            -0x1.26b3fe66d0e09p-2)};
static const fg_fit LOG_SERIES = {NUMBERS(-0x1.fffffep-2, 0x1.557768p-2, -0x1.002b58p-2),
                                  NUMBERS(-0x1.fffffffffffe8p-2, 0x1.5555555555513p-2,
                                          -0x1.00000000638f5p-2, 0x1.9999999af526p-3,
                                          -0x1.5555476391d09p-3, 0x1.249236e809c1fp-3,
                                          -0x1.005c968a15585p-3, 0x1.c7e1869e8c32bp-4)};
static const fg_fit ATANH_SERIES = {
    NUMBERS(0x1.5555b4p-1, 0x1.992ac6p-2, 0x1.36e8dcp-2),
    NUMBERS(0x1.5555555555776p-1, 0x1.99999998f0bdcp-2, 0x1.249249b22284ap-2, 0x1.c71c0165a5966p-3,
            0x1.7474e25a8132cp-3, 0x1.3852e14c83aep-3, 0x1.3abdc64601b38p-3)};

#endif
