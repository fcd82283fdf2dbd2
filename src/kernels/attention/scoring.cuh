/* From a chunk's dot products to its scores: the scale, the masks and the traced callback. */
#ifndef FG_KERNELS_ATTENTION_SCORING_CUH
#define FG_KERNELS_ATTENTION_SCORING_CUH

#include "src/kernels/attention/blocks.cuh"

constexpr real LOG2_E = 1.44269504088896340736;

/* Two to the power of x, which in f32 is one instruction. With one operand for both, NVRTC 13.0
 * loses the input where it merges branches. */
INLINE real power_of_two(real x)
{
#if FG_BITS == 32
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
#else
    return exp2(x);
#endif
}

struct scored {
    site at;
    real raw, score, slope; /* a masked score is -inf, and its slope may be anything */
};

/* A bit for each of a thread's rows and columns that has a score which is not masked. */
struct sightings {
    unsigned rows, columns;
};

/* The callback, for one row. */
struct rescorer {
    own_locals own;

    METHOD void begin(const arguments &a, const site &at)
    {
        const real inputs[] = {0, (real)at.batch, (real)at.head};
        splice_begin(a, own.of(a), inputs);
    }

    /* A score that is not visible reads no tensor, and reports no bad index. */
    METHOD void apply(const arguments &a, scored &x, bool is_visible)
    {
#if HAS_CALLBACK /* Otherwise a `place` does not have these four axes. */
        const site &at = x.at;
        const real inputs[][1] = {
            {x.raw}, {(real)at.batch}, {(real)at.head}, {(real)at.position}, {(real)at.key}};
        real results[2][1] = {};
        /* The thread's rows share one workspace, and may differ in their heads. */
        if (FG_WORKSPACE_BYTES)
            begin(a, at);
        splice(a, own.of(a), place{{at.key, at.query, at.head, at.batch}, 0, is_visible, false},
               inputs, results);
        x.score = results[0][0];
        x.slope = results[1][0];
#endif
    }
};

/* Counted from this thread's first column. */
template <typename Block> INLINE token_set visible_columns(const Block &b, int r, const chunk &s)
{
    const int centre = b.centre(r) - s.first;
    const token_set near = columns_between(centre - b.back(), centre + b.ahead() + 1);
    return b.looks(r) ? (near & s.present) >> first_column() : 0;
}

template <typename T, bool MASKS, typename Block, typename Use>
INLINE sightings score_each(const Block &b, const chunk &s, const real (&dots)[T::ROWS][T::COLUMNS],
                            real scale, const arguments &a, const Use &use)
{
    token_set visible[T::ROWS];
    rescorer callbacks[T::ROWS];
    UNROLLED
        for (int r = 0; r < T::ROWS; r++) {
            visible[r] = MASKS ? visible_columns(b, r, s) : ~0ULL;
            if constexpr (HAS_CALLBACK)
                callbacks[r].begin(a, b.site_of(r, 0));
        }

    sightings seen = {};
    UNROLLED
        for (int c = 0; c < T::COLUMNS; c++) {
            const int column = s.first + first_column() + column_offset(c);
            UNROLLED
                for (int r = 0; r < T::ROWS; r++) {
                    const bool is_visible = visible[r] >> column_offset(c) & 1;
                    const real raw = dots[r][c] * scale;
                    scored x = {b.site_of(r, MASKS ? min(column, b.last_column()) : column), raw,
                                raw, 1};
                    if constexpr (HAS_CALLBACK)
                        callbacks[r].apply(a, x, is_visible);
                    x.score = is_visible ? x.score : -FG_INF;
                    if (HAS_CALLBACK ? x.score != -FG_INF : is_visible) {
                        seen.rows |= 1 << r;
                        seen.columns |= 1 << c;
                    }
                    use(r, c, x);
                }
        }
    return seen;
}

/* Calls use(r, c, scored) for each of this thread's dot products, which it may overwrite. The
 * column of a site always exists. */
template <typename T, typename Block, typename Use>
INLINE sightings score_chunk(const Block &b, const chunk &s,
                             const real (&dots)[T::ROWS][T::COLUMNS], real scale,
                             const arguments &a, const Use &use)
{
    const range clear = b.in_full_view;
    if (s.present == T::WHOLE_CHUNK && s.first >= clear.begin && s.first + T::CHUNK <= clear.end)
        return score_each<T, false>(b, s, dots, scale, a, use);
    return score_each<T, true>(b, s, dots, scale, a, use);
}

/* Combines a value over LANES neighbours, and gives them all the same result. */
template <int LANES, typename Value, typename Combine>
INLINE Value across(Value x, const Combine &combine)
{
    UNROLLED
        for (int apart = 1; apart < LANES; apart *= 2)
            x = combine(x, __shfl_xor_sync(WHOLE_WARP, x, apart));
    return x;
}

template <int LANES> INLINE real sum_across(real x)
{
    return across<LANES>(x, [](real a, real b) { return a + b; });
}

#endif
