/* The types that a kernel computes in, sized by FG_BITS and the instruction set's VECTOR_BITS. */
#ifndef FG_ISA_TYPES_H
#define FG_ISA_TYPES_H

/* For single instructions, and for the pieces of a larger function. */
#define INLINE static inline __attribute__((always_inline, unused))
/* For anything longer: small kernels flatten it into their loop, large ones call it. */
#define ROUTINE static __attribute__((unused))
/* For rare paths, which must not grow with each use. */
#define OUT_OF_LINE static __attribute__((noinline, unused))

typedef long long i64;
typedef unsigned long long u64;

#if FG_BITS == 32
typedef float scalar;
typedef int scalar_int;
typedef unsigned scalar_bits;
#define FRACTION_BITS 23
#define EXPONENT_BIAS 127
#define BY_PRECISION(f32, f64) f32
#else
typedef double scalar;
typedef i64 scalar_int;
typedef u64 scalar_bits;
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#define BY_PRECISION(f32, f64) f64
#endif

#define LANES (VECTOR_BITS / FG_BITS)
#define VECTOR_OF(type) type __attribute__((vector_size(LANES * sizeof(type))))

typedef VECTOR_OF(scalar) real;
typedef VECTOR_OF(scalar_bits) word; /* a real's bits */
typedef VECTOR_OF(scalar_int) signed_word;
typedef VECTOR_OF(float) floats; /* half a register when scalar is double */

/* The list f(0, x), f(1, x), ... with one entry per lane. */
#define FOUR_LANES(f, x, i) f(i, x), f(i + 1, x), f(i + 2, x), f(i + 3, x)
#if LANES == 2
#define EACH_LANE(f, x) f(0, x), f(1, x)
#elif LANES == 4
#define EACH_LANE(f, x) FOUR_LANES(f, x, 0)
#elif LANES == 8
#define EACH_LANE(f, x) FOUR_LANES(f, x, 0), FOUR_LANES(f, x, 4)
#else
#define EACH_LANE(f, x)                                                                            \
    FOUR_LANES(f, x, 0), FOUR_LANES(f, x, 4), FOUR_LANES(f, x, 8), FOUR_LANES(f, x, 12)
#endif
#define LANE_XOR(lane, x) ((lane) ^ (x))
#define LANE_NUMBERS EACH_LANE(LANE_XOR, 0)

#define INF ((scalar)__builtin_inf())
#define SIGN_BIT ((scalar_bits)1 << (FG_BITS - 1))
/* From here up, every scalar is an integer. */
#define ALL_INTEGERS ((scalar)(1LL << FRACTION_BITS))

#define as_word(x) ((word)(x))
#define as_real(a) ((real)(a))
#define word_splat(bits) ((word){0} + (scalar_bits)(bits))

INLINE real splat(scalar x)
{
    return x - (real){0}; /* adding 0 would lose the sign of -0 */
}

INLINE real fg_abs(real x)
{
    return (real)((word)x & ~SIGN_BIT);
}

INLINE real fg_copysign(real magnitude, real sign)
{
    return (real)(((word)magnitude & ~SIGN_BIT) | ((word)sign & SIGN_BIT));
}

#endif
