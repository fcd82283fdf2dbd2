/* f16 and bf16, which are only stored: they convert to float, and round once to nearest even. */
#ifndef FG_JIT_CUDA_HALVES_CUH
#define FG_JIT_CUDA_HALVES_CUH

struct f16 {
    unsigned short bits;

    f16() = default;

    __device__ __forceinline__ f16(float x)
    {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    }

    __device__ __forceinline__ f16(double x)
    {
        asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x));
    }

    __device__ __forceinline__ operator float() const
    {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
};

struct bf16 {
    unsigned short bits;

    bf16() = default;

    __device__ __forceinline__ bf16(float x)
    {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
        const unsigned wide = __float_as_uint(x);
        bits = x == x ? (wide + 0x7fff + (wide >> 16 & 1)) >> 16 : 0x7fff;
#endif
    }

    __device__ __forceinline__ bf16(double x) : bf16(rounded_to_odd(x))
    {
    }

    __device__ __forceinline__ operator float() const
    {
        return __uint_as_float((unsigned)bits << 16);
    }

    /* An odd last bit stands for all that was cut off, so the second rounding meets no false tie.
     */
    static __device__ __forceinline__ float rounded_to_odd(double x)
    {
        const float cut = __double2float_rz(x);
        return __uint_as_float(__float_as_uint(cut) | (cut != x));
    }
};

#endif
