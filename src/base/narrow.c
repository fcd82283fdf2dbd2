/* The types of one or two bytes on the host, an element at a time. */
#include "src/base/dtypes.h"
#include "src/base/integers.h"

#include <math.h>

/* f16 and bf16 differ only in where the fraction ends. */
typedef struct half_format {
    int fraction_bits, bias, infinity;
} half_format;

typedef union double_bits {
    double value;
    uint64_t bits;
} double_bits;

static inline half_format format_of(fg_dtype dtype)
{
    return dtype == FG_F16 ? (half_format){10, 15, 0x7c00} : (half_format){7, 127, 0x7f80};
}

static inline double widen_half(uint16_t bits, fg_dtype dtype)
{
    const half_format f = format_of(dtype);
    const int magnitude = bits & 0x7fff, exponent = magnitude >> f.fraction_bits;
    const int binade = exponent - (exponent > 0); /* Subnormals are spaced like the next binade. */
    const double_bits spacing = {.bits = (uint64_t)(bits >> 15) << 63 |
                                         (uint64_t)(binade + 1024 - f.bias - f.fraction_bits)
                                             << 52};
    if (magnitude >= f.infinity)
        return copysign(magnitude == f.infinity ? INFINITY : NAN, spacing.value);
    return spacing.value * (magnitude - (binade << f.fraction_bits));
}

/* To nearest, ties to even, whatever the thread's rounding mode. */
static inline uint16_t round_to_half(double x, fg_dtype dtype)
{
    const half_format f = format_of(dtype);
    const uint64_t bits = (double_bits){x}.bits, one = UINT64_C(1) << 52, sign = bits >> 63 << 15;
    const int binade = (int)(bits >> 52 & 0x7ff) - 1024 + f.bias;
    const int cut = 52 - f.fraction_bits - (binade < 0 ? binade : 0);
    if (isnan(x) || cut > 53)
        return (uint16_t)(isnan(x) ? sign | 0x7fff : sign);

    const uint64_t significand = one | (bits & (one - 1));
    const uint64_t under_half = (UINT64_C(1) << (cut - 1)) - 1;
    const int units = (int)((significand + under_half + (significand >> cut & 1)) >> cut);
    const int magnitude = ((binade < 0 ? 0 : binade) << f.fraction_bits) + units;
    return (uint16_t)(sign | (uint64_t)fg_least(magnitude, f.infinity));
}

double fg_load_narrow(const void *data, fg_dtype dtype, int64_t offset)
{
    switch (dtype) {
    case FG_F16:
        return widen_half(((const uint16_t *)data)[offset], FG_F16);
    case FG_BF16:
        return widen_half(((const uint16_t *)data)[offset], FG_BF16);
    case FG_BOOL:
        return ((const uint8_t *)data)[offset] != 0;
    case FG_U8:
        return ((const uint8_t *)data)[offset];
    case FG_I16:
        return ((const int16_t *)data)[offset];
    default:
        return ((const uint16_t *)data)[offset];
    }
}

static int saturated(double x, fg_dtype dtype)
{
    const fg_range range = fg_range_of(dtype);
    return isnan(x) ? 0 : (int)fmin(fmax(x, range.least), range.most);
}

void fg_store_narrow(void *data, fg_dtype dtype, int64_t offset, double value)
{
    if (dtype == FG_F16)
        ((uint16_t *)data)[offset] = round_to_half(value, FG_F16);
    else if (dtype == FG_BF16)
        ((uint16_t *)data)[offset] = round_to_half(value, FG_BF16);
    else if (dtype == FG_BOOL)
        ((uint8_t *)data)[offset] = value != 0;
    else if (dtype == FG_U8)
        ((uint8_t *)data)[offset] = (uint8_t)saturated(value, dtype);
    else
        ((uint16_t *)data)[offset] = (uint16_t)saturated(value, dtype);
}
