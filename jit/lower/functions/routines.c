/* The scalar functions that kernels call for rare operands. They are compiled with the library, so
 * they add nothing to the time of a first call. */
#include "jit/lower/functions/fits/pi_bits.h"
#include "jit/lower/functions/functions.h"

#include <string.h>

__extension__ typedef unsigned __int128 u128;

/* The 64 bits that follow the first `skip` of `high`. */
static inline uint64_t bits_after(uint64_t high, uint64_t low, unsigned skip)
{
    return high << skip | low >> 1 >> (63 - skip);
}

/* 64 bits of TWO_OVER_PI_BITS, from any bit on. */
static inline uint64_t two_over_pi_from(unsigned bit)
{
    const uint64_t *at = TWO_OVER_PI_BITS + bit / 64;
    return bits_after(at[0], at[1], bit % 64);
}

/* Payne and Hanek's reduction of a finite x above 1. It gives x 2 / pi modulo 4, with 126 bits
 * after the point, and skips the bits of 2 / pi that would only add whole turns. */
static inline u128 quarter_turns_of(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    const u128 digits = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    const unsigned first = (unsigned)(bits >> 52) - (1023 + 52) + 62;
    return (digits * two_over_pi_from(first) << 64) + digits * two_over_pi_from(first + 64) +
           (digits * two_over_pi_from(first + 128) >> 64);
}

/* The nearest multiple of pi / 2, modulo 4. */
static double huge_angle_quadrant(double x)
{
    return ((int)(quarter_turns_of(x) >> 125) + 1) >> 1;
}

/* What is left beside that multiple. No double comes within 2^-62 of one, so the upper half of the
 * fraction has a bit set. */
static double huge_angle_rest(double x)
{
    const u128 fraction = quarter_turns_of(x) << 2, is_negative = fraction >> 127;
    const u128 size = (fraction ^ -is_negative) + is_negative;
    const uint64_t high = (uint64_t)(size >> 64);
    const unsigned zeros = (unsigned)__builtin_clzll(high);
    const u128 product = (u128)bits_after(high, (uint64_t)size, zeros) * QUARTER_PI_BITS;

    /* The unit is 2^(-63 - zeros), with the fraction's sign. */
    const uint64_t unit_bits = (uint64_t)is_negative << 63 | (uint64_t)(1023 - 63 - zeros) << 52;
    double unit;
    memcpy(&unit, &unit_bits, sizeof unit);
    return (double)(uint64_t)(product >> 64) * unit;
}

extern fg_routine Sleef_lgamma_u10;

fg_routine *const fg_routines[FG_N_ROUTINES] = {
    [FG_HUGE_ANGLE_QUADRANT] = huge_angle_quadrant,
    [FG_HUGE_ANGLE_REST] = huge_angle_rest,
    [FG_LGAMMA_IN_DOUBLE] = Sleef_lgamma_u10,
};
