/* A run is a few consecutive elements of a floating type, as one instruction loads them. It stays
 * in whole words until an element is used, so nothing waits for the load before then. */
#ifndef FG_KERNELS_RUNS_CUH
#define FG_KERNELS_RUNS_CUH

#include "jit/emit/cuda/prelude/halves.cuh"
#include "jit/emit/cuda/prelude/memory.cuh"

INLINE void get_element(float &x, const unsigned *words, int i)
{
    x = __uint_as_float(words[i]);
}

INLINE void get_element(double &x, const unsigned *words, int i)
{
    x = __hiloint2double(words[2 * i + 1], words[2 * i]);
}

template <typename Half> INLINE void get_element(Half &x, const unsigned *words, int i)
{
    x.bits = words[i / 2] >> i % 2 * 16;
}

INLINE void put_element(float x, unsigned *words, int i)
{
    words[i] = __float_as_uint(x);
}

INLINE void put_element(double x, unsigned *words, int i)
{
    words[2 * i] = __double2loint(x);
    words[2 * i + 1] = __double2hiint(x);
}

template <typename Half> INLINE void put_element(Half x, unsigned *words, int i)
{
    words[i / 2] = i % 2 ? words[i / 2] | (unsigned)x.bits << 16 : x.bits;
}

template <typename T, int N> struct run {
    packed<unsigned, (N * sizeof(T) + 3) / 4> words;

    /* `from` is aligned to the run's size, or to 16 bytes. */
    INLINE run load(const T *from)
    {
        return *(const run *)from;
    }

    /* Reads only the first `count`. */
    INLINE run gather(const T *from, i64 stride, int count, T padding = T())
    {
        run r;
#pragma unroll
        for (int i = 0; i < N; i++, from += stride)
            put_element(i < count ? *from : padding, r.words.item, i);
        return r;
    }

    __device__ __forceinline__ real operator[](int i) const
    {
        T x;
        get_element(x, words.item, i);
        return x;
    }
};

#endif
