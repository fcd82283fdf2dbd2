/* PTX for tensor cores, and for the copies that feed them. It needs sm_80.
 *
 * One register across a warp holds a fragment of 8 rows, each of 16 bytes. Lane l has 4 bytes of
 * row l / 4, at byte 4 * (l % 4). */
#ifndef FG_KERNELS_TENSOR_CORES_CUH
#define FG_KERNELS_TENSOR_CORES_CUH

#include "jit/emit/cuda/prelude/halves.cuh"

#define PTX static __device__ __forceinline__

PTX unsigned shared_address(const void *pointer)
{
    return (unsigned)__cvta_generic_to_shared(pointer);
}

/* Starts to copy 16 bytes into shared memory. Both addresses are multiples of 16. */
PTX void copy_async(unsigned to, const void *from)
{
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(from)
                 : "memory");
}

/* Reads only `count` bytes, which may be 0, and fills up with zeros. */
PTX void copy_async(unsigned to, const void *from, int count)
{
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                 :
                 : "r"(to), "l"(from), "r"(count)
                 : "memory");
}

/* As copy_async() of 16 bytes or none, which takes fewer instructions. */
PTX void copy_async_if(unsigned to, const void *from, bool is_read)
{
    asm volatile("{ .reg .pred ignores; setp.eq.u32 ignores, %2, 0;"
                 "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, ignores; }"
                 :
                 : "r"(to), "l"(from), "r"((unsigned)is_read)
                 : "memory");
}

/* Makes a group of the copies that this thread has started since the last one. */
PTX void commit_copies()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits for all but this thread's newest few groups. Other threads also need a barrier. */
template <int PENDING> PTX void await_copies()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

/* Lane 8i + r gives the address of row r of fragment i. Transposing takes 16-bit elements. */
template <bool TRANSPOSES> PTX void load_fragments(unsigned (&to)[4], unsigned row)
{
    if constexpr (TRANSPOSES)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(row)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(row)
                     : "memory");
}

/* sums += a·bᵀ, for 16 rows of `a` and 8 of `b` that are 32 bytes deep. With float, that is TF32.
 *
 * a[0] and a[1] are the first 16 bytes of rows 0-7 and 8-15, and a[2] and a[3] the second. So are
 * b0 and b1 of their rows. Lane l has the sums of row l / 4 in columns 2 * (l % 4) and the next,
 * and then the same of 8 rows below. */
template <typename T>
PTX void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1);

#define DEFINE_MULTIPLY_ADD(T, shape, type)                                                        \
    template <>                                                                                    \
    __device__ __forceinline__ void multiply_add<T>(float(&sums)[4], const unsigned(&a)[4],        \
                                                    unsigned b0, unsigned b1)                      \
    {                                                                                              \
        asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "               \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"             \
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                  \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));              \
    }
DEFINE_MULTIPLY_ADD(f16, "m16n8k16", "f16")
DEFINE_MULTIPLY_ADD(bf16, "m16n8k16", "bf16")
DEFINE_MULTIPLY_ADD(float, "m16n8k8", "tf32")

/* Left to itself, mma would cut the last bits off, which biases every sum. */
PTX unsigned round_to_tf32(unsigned bits)
{
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
    return bits;
}

/* Rounds two neighbours in a row into one register. */
template <typename T> PTX unsigned pack(float first, float second);

#define DEFINE_PACK(T)                                                                             \
    template <> __device__ __forceinline__ unsigned pack<T>(float first, float second)             \
    {                                                                                              \
        unsigned pair;                                                                             \
        asm("cvt.rn." #T "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));             \
        return pair;                                                                               \
    }
DEFINE_PACK(f16)
DEFINE_PACK(bf16)

#endif
