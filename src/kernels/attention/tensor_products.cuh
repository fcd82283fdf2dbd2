/* The two products of products.cuh, on tensor cores. */

/* Into the square of a thread's matrix that starts at row r and column c. */
template <int ROWS, int COLUMNS>
INLINE void multiply_add_at(float (&sums)[ROWS][COLUMNS], int r, int c, const unsigned (&a)[4],
                            unsigned b0, unsigned b1)
{
    float square[4] = {sums[r][c], sums[r][c + 1], sums[r + 1][c], sums[r + 1][c + 1]};
    multiply_add<operand>(square, a, b0, b1);
    UNROLLED
        for (int i = 0; i < 4; i++)
            sums[r + i / 2][c + i % 2] = square[i];
}

/* Adds 16 columns. Each fragment of `b` serves all of the warp's rows, which spares shared memory.
 */
template <int ROWS, int COLUMNS>
INLINE void multiply_add_columns(float (&sums)[ROWS][COLUMNS], int c,
                                 const unsigned (&a)[ROWS / 2][4], const unsigned (&b)[4])
{
    UNROLLED
        for (int r = 0; r < ROWS; r += 2) {
            multiply_add_at(sums, r, c, a[r / 2], b[0], b[1]);
            multiply_add_at(sums, r, c + 2, a[r / 2], b[2], b[3]);
        }
}

template <typename T, int COUNT>
INLINE void add_dots(float (&dots)[T::ROWS][T::COLUMNS], const tile<T::BLOCK_ROWS, COUNT> &rows,
                     const tile<T::CHUNK, COUNT> &columns)
{
    constexpr int WIDTH = tile<T::CHUNK, COUNT>::WIDTH, PITCH = tile<T::CHUNK, COUNT>::PITCH;
    const unsigned of_rows =
        shared_address(&rows.at[T::first_row_of_warp() + lane() % 16][lane() / 16 * 8]);
    const unsigned of_columns =
        shared_address(&columns.at[lane() / 16 * 8 + lane() % 8][lane() / 8 % 2 * 8]);
    UNROLLED
        for (int depth = 0; depth < WIDTH; depth += 16) {
            unsigned a[T::ROWS / 2][4], b[4];
            UNROLLED
                for (int r = 0; r < T::ROWS; r += 2)
                    load_fragments<false>(a[r / 2],
                                          of_rows + (8 * r * PITCH + depth) * sizeof(operand));
            UNROLLED
                for (int c = 0; c < T::COLUMNS; c += 4) {
                    load_fragments<false>(b, of_columns + (column_offset(c) * PITCH + depth) *
                                                              sizeof(operand));
                    multiply_add_columns(dots, c, a, b);
                }
        }
}

/* Rounded, and in half the registers. */
template <typename T> struct factors {
    unsigned fragments[T::COLUMNS / 4][T::ROWS / 2][4];

    METHOD factors(const float (&x)[T::ROWS][T::COLUMNS])
    {
        UNROLLED
            for (int c = 0; c < T::COLUMNS; c += 2) {
                UNROLLED
                    for (int r = 0; r < T::ROWS; r++)
                        fragments[c / 4][r / 2][c % 4 + r % 2] =
                            pack<operand>(x[r][c], x[r][c + 1]);
            }
    }
};

/* All ones in each half of a register whose column is live. */
INLINE unsigned halves_to_keep(unsigned live)
{
    return (live & 1 ? 0xffff : 0) | (live & 2 ? 0xffff0000 : 0);
}

/* A thread's fragments of the tile hold the same columns as its weights. */
template <typename T, int FEATURES, int COUNT>
INLINE void add_weighted(float (&sums)[T::ROWS][FEATURES], const factors<T> &weights,
                         const tile<T::CHUNK, COUNT> &columns, unsigned live = ~0U)
{
    constexpr int PITCH = tile<T::CHUNK, COUNT>::PITCH;
    const unsigned start = shared_address(&columns.at[lane() % 16][lane() / 16 * 8]);
    UNROLLED
        for (int c = 0; c < T::COLUMNS; c += 4) {
            UNROLLED
                for (int f = 0; f < FEATURES; f += 4) {
                    unsigned b[4];
                    load_fragments<true>(b, start + (column_offset(c) * PITCH + column_offset(f)) *
                                                        sizeof(operand));
                    UNROLLED
                        for (int i = 0; i < 4; i++)
                            b[i] &= halves_to_keep(live >> (c + i % 2 * 2));
                    multiply_add_columns(sums, f, weights.fragments[c / 4], b);
                }
        }
}

/* Most chunks have no dead column, and get a copy of the product that does not look for one. */
template <typename T, typename Sums, typename Tile>
INLINE void add_weighted_live(Sums &sums, const factors<T> &weights, const Tile &columns,
                              unsigned live)
{
    if (__all_sync(WHOLE_WARP, live == (1U << T::COLUMNS) - 1))
        add_weighted(sums, weights, columns);
    else
        add_weighted(sums, weights, columns, live);
}
