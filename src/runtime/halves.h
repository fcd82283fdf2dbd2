/* f16 and bf16 on the host, one at a time. They differ only in where the fraction ends. */
#ifndef FG_RUNTIME_HALVES_H
#define FG_RUNTIME_HALVES_H

#include <fusegrad/base.h>

#include <math.h>

typedef struct fg_half_format {
    int fraction_bits, bias;
    unsigned infinity;
} fg_half_format;

typedef union fg_double_bits {
    double value;
    uint64_t bits;
} fg_double_bits;

static inline fg_half_format fg_format_of(fg_dtype dtype)
{
    return dtype == FG_F16 ? (fg_half_format){10, 15, 0x7c00} : (fg_half_format){7, 127, 0x7f80};
}

static inline double fg_widen_half(uint16_t bits, fg_dtype dtype)
{
    const fg_half_format f = fg_format_of(dtype);
    const unsigned magnitude = bits & 0x7fffU;
    const double sign = bits == magnitude ? 1 : -1;
    if (magnitude >= f.infinity)
        return copysign(magnitude == f.infinity ? INFINITY : NAN, sign);

    /* Subnormals have the spacing of the binade above them. */
    const unsigned binade = magnitude >> f.fraction_bits ? (magnitude >> f.fraction_bits) - 1 : 0;
    const fg_double_bits spacing = {.bits = (uint64_t)(binade + 1024 - f.bias - f.fraction_bits)
                                            << 52};
    return sign * spacing.value * (magnitude - (binade << f.fraction_bits));
}

/* To nearest, ties to even, whatever the thread's rounding mode. */
static inline uint16_t fg_round_to_half(double x, fg_dtype dtype)
{
    const fg_half_format f = fg_format_of(dtype);
    const uint64_t bits = (fg_double_bits){fabs(x)}.bits, one = UINT64_C(1) << 52;
    const unsigned sign = signbit(x) ? 0x8000 : 0;
    const int binade = (int)(bits >> 52) - 1024 + f.bias;
    const int dropped = 52 - f.fraction_bits - (binade < 0 ? binade : 0);
    if (isnan(x) || dropped > 53)
        return (uint16_t)(isnan(x) ? sign | 0x7fff : sign);

    const uint64_t significand = one | (bits & (one - 1));
    const uint64_t under_half = (UINT64_C(1) << (dropped - 1)) - 1;
    const uint64_t units = (significand + under_half + (significand >> dropped & 1)) >> dropped;
    const uint64_t magnitude = ((uint64_t)(binade < 0 ? 0 : binade) << f.fraction_bits) + units;
    return (uint16_t)(sign | (magnitude < f.infinity ? magnitude : f.infinity));
}

#endif
