/* Products of one tile, in which CuTe alone decides what each lane copies, loads and multiplies. */
#include <cute/tensor.hpp>

using namespace cute;

using Side = _32;  /* of the product */
using Depth = _32; /* of the factors */

/* A factor of Side rows and Depth columns, stored with the one or the other running fastest. */
template <typename T, bool IS_BY_DEPTH> struct factor {
    using Run = Int<16 / sizeof(T)>;
    using Stored = conditional_t<IS_BY_DEPTH, Layout<Shape<Side, Depth>, Stride<Depth, _1>>,
                                 Layout<Shape<Side, Depth>>>;
    using Copiers =
        conditional_t<IS_BY_DEPTH, Layout<Shape<_32, _4>, Stride<_4, _1>>, Layout<Shape<_4, _32>>>;
    using Share = conditional_t<IS_BY_DEPTH, Layout<Shape<_1, Run>>, Layout<Shape<Run, _1>>>;

    static __device__ auto fetch(const T *from, T *to)
    {
        const auto copier = make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>, T>{},
                                            Copiers{}, Share{});
        const auto own = copier.get_slice(threadIdx.x);
        auto tile = make_tensor(make_smem_ptr(to), Stored{});
        auto target = own.partition_D(tile);
        copy(copier, own.partition_S(make_tensor(make_gmem_ptr(from), Stored{})), target);
        return tile;
    }
};

template <typename Loader, typename Tile, typename Fragments>
__device__ void load(Loader loader, Tile tile, Fragments &fragments)
{
    const auto own = loader.get_slice(threadIdx.x);
    auto target = own.retile_D(fragments);
    copy(loader, own.partition_S(tile), target);
}

/* product += a·bᵀ. Each of four warps has 16 x 16 of it, and takes STEP of the depth at a time. */
template <typename T, typename Mma, int STEP, typename LoadA, bool A_BY_DEPTH, typename LoadB,
          bool B_BY_DEPTH>
__device__ void multiply(const T *a, const T *b, float *product)
{
    __shared__ alignas(128) T room[2][Side::value * Depth::value];
    const auto tile_a = factor<T, A_BY_DEPTH>::fetch(a, room[0]);
    const auto tile_b = factor<T, B_BY_DEPTH>::fetch(b, room[1]);
    cp_async_fence();
    cp_async_wait<0>();
    __syncthreads();

    const auto mma = make_tiled_mma(Mma{}, Layout<Shape<_2, _2>>{}, Tile<Side, Side, Int<STEP>>{});
    const auto own = mma.get_slice(threadIdx.x);
    auto fragments_a = own.partition_fragment_A(tile_a);
    auto fragments_b = own.partition_fragment_B(tile_b);
    load(make_tiled_copy_A(Copy_Atom<LoadA, T>{}, mma), tile_a, fragments_a);
    load(make_tiled_copy_B(Copy_Atom<LoadB, T>{}, mma), tile_b, fragments_b);

    auto results = own.partition_C(
        make_tensor(make_gmem_ptr(product), Layout<Shape<Side, Side>, Stride<Side, _1>>{}));
    auto sums = own.make_fragment_C(results);
    copy(results, sums);
    gemm(mma, fragments_a, fragments_b, sums);
    copy(sums, results);
}

#define KERNEL(name, T, ...)                                                                       \
    extern "C" __global__ void name(const T *a, const T *b, float *product)                        \
    {                                                                                              \
        multiply<T, __VA_ARGS__>(a, b, product);                                                   \
    }

/* clang-format off */
KERNEL(f16_k16,  half_t,     SM80_16x8x16_F32F16F16F32_TN,   16, SM75_U32x4_LDSM_N, true,  SM75_U16x8_LDSM_T, false)
KERNEL(bf16_k16, bfloat16_t, SM80_16x8x16_F32BF16BF16F32_TN, 16, SM75_U16x8_LDSM_T, false, SM75_U32x4_LDSM_N, true)
KERNEL(tf32_k8,  tfloat32_t, SM80_16x8x8_F32TF32TF32F32_TN,  8,  SM75_U32x4_LDSM_N, true,  SM75_U32x4_LDSM_N, true)
/* clang-format on */
