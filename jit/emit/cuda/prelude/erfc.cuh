/* erfc in f32. NVIDIA's rests on the hardware's exponential, whose error takes it and gelu past
 * 4 ulp. This one uses the CPU's polynomials instead, in no more instructions. */
#ifndef FG_JIT_CUDA_ERFC_CUH
#define FG_JIT_CUDA_ERFC_CUH

INLINE float rough_inverse(float x)
{
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    return inverse;
}

/* The coefficients are listed from the constant term up. */
template <int COUNT> INLINE float polynomial(float x, const float (&c)[COUNT])
{
    float sum = c[COUNT - 1];
#pragma unroll
    for (int i = COUNT - 2; i >= 0; i--)
        sum = fmaf(sum, x, c[i]);
    return sum;
}

/* For x >= 0, erfc x = 2^n exp(r) (1 + t ERFC_SERIES) / (1 + 2 x). The factors near 1 are carried
 * as their excess over 1, so that only the whole product is rounded at full size. */
HEAVY float fg_erfc(float x)
{
    /* Device code can only read arrays that are local, or are declared for the device. */
    typedef float scalar;
#include "jit/emit/c/prelude/fits/erfc.h"
#include "jit/emit/c/prelude/fits/exp.h"

    const float size = fabsf(x) > ERFC_LIMIT ? ERFC_LIMIT : fabsf(x);
    const float t = size * rough_inverse(size + 2);
    const float series = t * polynomial(t - 0.5f, ERFC_SERIES);
    const float inverse = rough_inverse(size + 0.5f);
    const float shortfall = fmaf(-inverse, size, fmaf(-inverse, 0.5f, 1));
    const float scaled = series + fmaf(series, shortfall, shortfall);

    /* The low bits of `biased` are the exponent of 2^(n + 64), which is a normal number. The square
     * of the operand is not rounded on its way into r. */
    constexpr float bias = 0x1.8p23f + 127 + 64, ln2_hi = 0x1.62e4p-1f, ln2_lo = 0x1.7f7d1cp-20f;
    const float biased = fmaf(size * size, -1 / ln2_hi, bias), n = biased - bias;
    const float r = fmaf(n, -ln2_lo, fmaf(-size, size, n * -ln2_hi)), square = r * r;
    const float curve = fmaf(polynomial(square, SINH_SERIES), r, polynomial(square, COSH_SERIES));
    const float growth = fmaf(curve, square, r);

    const float lifted = inverse * __int_as_float(__float_as_int(biased) << 23);
    const float tail = fmaf(lifted, fmaf(scaled, growth, scaled) + growth, lifted);
    return x < 0 ? fmaf(tail, -0x1p-65f, 2) : tail * 0x1p-65f;
}

#endif
