/* The two products that all of attention is made of, for a tiling T.
 *
 *     add_dots<T>(dots, rows, columns)       dots += rows·columnsᵀ
 *     add_weighted(sums, weights, columns)   sums += weights·columns, with weights as factors<T>
 *
 * add_weighted_live() leaves out this thread's columns whose bit is not set, even if they hold NaN.
 * Threads that share columns must give the same bits. */
#ifndef FG_KERNELS_ATTENTION_PRODUCTS_CUH
#define FG_KERNELS_ATTENTION_PRODUCTS_CUH

#include "src/kernels/attention/tiles.cuh"

#if USES_TENSOR_CORES
#include "src/kernels/attention/tensor_products.cuh"
#else
#include "src/kernels/attention/plain_products.cuh"
#endif

/* A thread's part of a token's features, for each of its rows. */
template <typename T, int COUNT> using sums_of = real[T::ROWS][tile<1, COUNT>::WIDTH / 4];

/* Keys that a range or padding hides were fetched as zeros. Only a callback can leave one in a tile
 * that no query sees, so only then do the rows of a warp pool what they `saw`. */
template <typename T, typename Sums, typename Tile>
INLINE void add_weighted_keys(Sums &sums, const factors<T> &weights, const Tile &keys, unsigned saw)
{
    if constexpr (HAS_CALLBACK) {
        UNROLLED
            for (int apart = 4; apart < 32; apart *= 2)
                saw |= __shfl_xor_sync(WHOLE_WARP, saw, apart);
        add_weighted_live(sums, weights, keys, saw);
    } else {
        add_weighted(sums, weights, keys);
    }
}

#endif
