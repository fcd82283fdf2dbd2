/* Random numbers. The host computes the same: see src/base/integers.h. */
#include "jit/lower/functions/fits/angle.h"
#include "src/base/integers.h"

/* SplitMix64's output function. */
static fg_expr mix(fg_expr z)
{
    z = fg_mul(bit_xor(z, shift_right(z, 30)), integer(FG_FIRST_MIXER));
    z = fg_mul(bit_xor(z, shift_right(z, 27)), integer(FG_SECOND_MIXER));
    return bit_xor(z, shift_right(z, 31));
}

/* Each `stream` gives a seed other bits. */
static fg_expr random_bits(fg_expr seed, fg_expr index, uint64_t stream)
{
    const fg_expr start = mix(fg_add(seed, integer(stream)));
    return mix(fg_add(start, fg_mul(index, integer(FG_GOLDEN))));
}

/* It keeps 24 bits, so that f32 and f64 calls draw the same numbers. */
fg_expr fg_algorithm_uniform(const fg_expr *x)
{
    const fg_expr bits = random_bits(x[0], x[1], FG_GOLDEN);
    return fg_mul(PRIMITIVE(SMALL_TO_REAL, FG_REAL, shift_right(bits, 40)), 0x1p-24);
}

/* The logarithm of u, or of 1 + u where u is negative. What that sum loses is added back. */
static fg_expr log_of_fraction(fg_expr u)
{
    const fg_expr whole = fg_where(fg_lt(u, 0), 1, 0), sum = fg_add(u, whole);
    return fg_add(fg_log(sum), fg_sub(u, fg_sub(sum, whole)));
}

/* sin 3a, for |a| <= pi / 6. It needs no reduction, and only one polynomial. */
static fg_expr sine_of_triple(fg_expr a)
{
    const fg_expr square = fg_mul(a, a);
    const fg_expr sine = mul_add(fg_mul(square, a), fg_polynomial(square, &SIN_SERIES), a);
    return fg_mul(sine, mul_add(fg_mul(sine, sine), -4, 3));
}

fg_expr fg_algorithm_normal(const fg_expr *x)
{
    const fg_expr bits = bit_or(random_bits(x[0], x[1], -FG_GOLDEN), integer(1));
    const fg_expr u = fg_mul(FG_APPLY(TO_REAL, bits), 0x1p-64);
    const fg_expr turn = FG_APPLY(TO_REAL, fg_mul(bits, integer(FG_GOLDEN)));
    return fg_mul(fg_sqrt(fg_mul(log_of_fraction(u), -2)),
                  sine_of_triple(fg_mul(turn, M_PI / 3 * 0x1p-64)));
}
