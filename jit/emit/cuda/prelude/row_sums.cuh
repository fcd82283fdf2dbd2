/* The reductions of one sweep over a row: a thread's own, and then its team's.
 *
 * A sum of exponentials below the row's maximum is taken before that maximum is known: see
 * jit/lower/exp_sums.c. A thread takes them below a level of its own, and rescales its sum as that
 * rises. The level rises only by more than 1, so the error of each rescaling fades with the next. A
 * term that outweighs all others is then exactly 1, as it would be with the maximum. */
#ifndef FG_JIT_CUDA_ROW_SUMS_CUH
#define FG_JIT_CUDA_ROW_SUMS_CUH

#include "finish.cuh"

/* As a level, it gives masked items the term 0, where -inf would give them NaN. */
constexpr real LOWEST_REAL = FG_BITS == 32 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023;

template <typename Sweep> class row_sums
{
    static constexpr int N = Sweep::REDUCTIONS, MAXIMA = Sweep::MAXIMA;
    static constexpr int LEVELS = Sweep::EXP_SUMS ? Sweep::EXP_SUMS : 1;

    accumulator<N, MAXIMA> own;
    real levels[LEVELS], exponents[LEVELS][FG_GROUP];

    /* Readies each sum of exponentials for the terms that are about to be added. */
    __device__ __forceinline__ void raise_levels()
    {
        Sweep::each_exp_sum([&](int n, int sum, int maximum) {
            if (own.terms[maximum] > levels[n] + 1) {
                own.set(sum, own.result(sum) * fg_exp(levels[n] - own.terms[maximum]));
                levels[n] = own.terms[maximum];
            }
        });
    }

  public:
    __device__ __forceinline__ explicit row_sums(const arguments &a)
        : own(room_for_sums(a, FIRST_ROW_SUM + Sweep::FIRST))
    {
        own.clear();
        Sweep::each_exp_sum([&](int n, int, int) { levels[n] = LOWEST_REAL; });
    }

    /* Calls run(terms, exponents) for a group of items, and adds what it gives. */
    template <typename Run> __device__ __forceinline__ void add_group(Run run)
    {
        Sweep::each_exp_sum([&](int n, int, int) {
#pragma unroll
            for (int k = 0; k < FG_GROUP; k++)
                exponents[n][k] = -FG_INF;
        });
        run(own.clear_terms(), exponents);
        raise_levels();
        Sweep::each_exp_sum([&](int n, int sum, int) {
            own.terms[sum] = fg_exp(exponents[n][0] - levels[n]);
#pragma unroll
            for (int k = 1; k < FG_GROUP; k++)
                own.terms[sum] += fg_exp(exponents[n][k] - levels[n]);
        });
        own.add_terms();
    }

    /* Adds the results of one chunk of a split row, which are `stride` apart. */
    __device__ __forceinline__ void add_chunk(const volatile real *results, unsigned stride)
    {
        span<0, N>().each([&](int i) { own.terms[i] = results[i * stride]; });
        raise_levels();
        Sweep::each_exp_sum([&](int n, int sum, int maximum) {
            own.terms[sum] *= fg_exp(own.terms[maximum] - levels[n]);
        });
        own.add_terms();
    }

    /* Gives the results of each `size` neighbours. If size > 1, the whole block must call it. */
    __device__ __forceinline__ reals merge(unsigned size)
    {
        constexpr int LATE = Sweep::EXP_SUMS ? N - MAXIMA : 0; /* These wait for the maxima. */
        merge_neighbours(own, span<LATE, N - LATE>(), size);
        Sweep::each_exp_sum([&](int n, int sum, int maximum) {
            const real top = MATH(fmax)(own.sums[maximum], LOWEST_REAL);
            own.set(sum, own.result(sum) * fg_exp(levels[n] - top));
        });
        merge_neighbours(own, span<0, LATE>(), size);
        return own.sums;
    }
};

#endif
