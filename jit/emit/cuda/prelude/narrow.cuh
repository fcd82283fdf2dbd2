/* The types of one or two bytes, which a kernel loads and stores as reals. */
#ifndef FG_JIT_CUDA_NARROW_CUH
#define FG_JIT_CUDA_NARROW_CUH

#include "halves.cuh"
#include "scalar.cuh"

struct boolean {
    unsigned char bits;

    boolean() = default;

    __device__ __forceinline__ boolean(real x) : bits(x != 0)
    {
    }

    __device__ __forceinline__ operator float() const
    {
        return bits ? 1 : 0;
    }
};

/* Rounds toward zero and saturates, with 0 for NaN. */
template <typename T, int LEAST, int MOST> struct small_integer {
    T bits;

    small_integer() = default;

    __device__ __forceinline__ small_integer(real x)
        : bits(x != x ? 0 : (int)MATH(fmin)(MATH(fmax)(x, (real)LEAST), (real)MOST))
    {
    }

    __device__ __forceinline__ operator float() const
    {
        return bits;
    }
};

typedef small_integer<unsigned char, 0, 255> u8;
typedef small_integer<short, -32768, 32767> i16;
typedef small_integer<unsigned short, 0, 65535> u16;

/* clang-format off */
INLINE real take_f16(const f16 *table, integer offset) { return table[(i64)offset]; }
INLINE real take_bf16(const bf16 *table, integer offset) { return table[(i64)offset]; }
INLINE real take_bool(const boolean *table, integer offset) { return table[(i64)offset]; }
INLINE real take_u8(const u8 *table, integer offset) { return table[(i64)offset]; }
INLINE real take_i16(const i16 *table, integer offset) { return table[(i64)offset]; }
INLINE real take_u16(const u16 *table, integer offset) { return table[(i64)offset]; }
/* clang-format on */

#endif
