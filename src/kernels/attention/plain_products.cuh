/* The two products of products.cuh, by multiply-adds in the type that the call computes in. */

template <typename T, int COUNT>
INLINE void add_dots(real (&dots)[T::ROWS][T::COLUMNS], const tile<T::BLOCK_ROWS, COUNT> &rows,
                     const tile<T::CHUNK, COUNT> &columns)
{
#pragma unroll 1
    for (int depth = 0; depth < COUNT; depth += CHUNK) {
        run<real> a[T::ROWS];
        UNROLLED
            for (int r = 0; r < T::ROWS; r++)
                a[r] = *(const run<real> *)&rows.at[T::row(r)][depth];
        UNROLLED
            for (int c = 0; c < T::COLUMNS; c++) {
                const run<real> b =
                    *(const run<real> *)&columns.at[first_column() + column_offset(c)][depth];
                UNROLLED
                    for (int i = 0; i < CHUNK; i++) {
                        UNROLLED
                            for (int r = 0; r < T::ROWS; r++)
                                dots[r][c] = fg_fma(a[r].item[i], b.item[i], dots[r][c]);
                    }
            }
    }
}

template <typename T> struct factors {
    real at[T::ROWS][T::COLUMNS];

    METHOD factors(const real (&x)[T::ROWS][T::COLUMNS])
    {
        UNROLLED
            for (int i = 0; i < T::ROWS * T::COLUMNS; i++)
                at[i / T::COLUMNS][i % T::COLUMNS] = x[i / T::COLUMNS][i % T::COLUMNS];
    }
};

/* The lanes of a quad take turns to share their weights. */
template <typename T, int FEATURES, int COUNT>
INLINE void add_weighted(real (&sums)[T::ROWS][FEATURES], const factors<T> &weights,
                         const tile<T::CHUNK, COUNT> &columns, unsigned live = ~0U)
{
#pragma unroll 1
    for (int owner = 0; owner < 4; owner++) {
        const unsigned live_of_owner = HAS_CALLBACK ? __shfl_sync(WHOLE_WARP, live, owner, 4) : ~0U;
        UNROLLED
            for (int c = 0; c < T::COLUMNS; c++) {
                if (!(live_of_owner >> c & 1))
                    continue;
                real weight[T::ROWS];
                UNROLLED
                    for (int r = 0; r < T::ROWS; r++)
                        weight[r] = __shfl_sync(WHOLE_WARP, weights.at[r][c], owner, 4);
                const real *column = &columns.at[2 * owner + column_offset(c)][first_column()];
                UNROLLED
                    for (int f = 0; f < FEATURES; f += 2) {
                        const run<real, 2> pair = *(const run<real, 2> *)&column[column_offset(f)];
                        UNROLLED
                            for (int r = 0; r < T::ROWS; r++) {
                                sums[r][f] = fg_fma(weight[r], pair.item[0], sums[r][f]);
                                sums[r][f + 1] = fg_fma(weight[r], pair.item[1], sums[r][f + 1]);
                            }
                    }
            }
    }
}

template <typename T, typename Sums, typename Tile>
INLINE void add_weighted_live(Sums &sums, const factors<T> &weights, const Tile &columns,
                              unsigned live)
{
    add_weighted(sums, weights, columns, live);
}
