/* What every CPU kernel is written in. A kernel defines FG_BITS as 32 or 64, includes one of
 * isa/avx512.h, isa/avx2.h, isa/sse2.h and isa/neon.h, and then this file.
 *
 * Kernels are compiled at run time, so nothing here includes a system header or calls libc, and
 * each file costs only the kernels that name it.
 *
 * Beside the types of isa/types.h, an instruction set provides:
 *
 *   mask, fg_lt, fg_le, fg_eq     comparisons, false on NaN
 *   fg_and, fg_or, fg_not, fg_where, any_lane, first_lanes(n), top_bit_set(word)
 *   fg_fma, fg_sqrt, fg_floor     each with one rounding; fg_fma is slow unless HAS_FMA
 *   at_most, at_least(x, bound)   a NaN x stays NaN; bound must be a number
 *   load_first_T, store_first_T   touch only the first n lanes, 1 <= n <= LANES
 *   stream_T, stream_fence        aligned stores that may bypass the cache
 *
 * T is f32 or, when FG_BITS is 64, also f64. Other pointers need only an element's alignment.
 *
 * It also has those of FG_MACHINE_OPS in jit/ir/ops.h that its features promise. Functions such as
 * exp() are not here: they are generated from jit/lower/functions.
 */
#ifndef FG_VECTOR_H
#define FG_VECTOR_H

#include "isa/strided.h"

/* This is fg_where() for operands that are not the constant 0. AVX2's has to look for one, and
 * until gcc has done so, it cannot tell that two choices are the same. */
#ifndef blend
#define blend fg_where
#endif

#define UNROLLED(i, count) _Pragma("GCC unroll 32") for (int i = 0; i < (count); i++)

INLINE mask is_number(real x)
{
    return fg_eq(x, x);
}

INLINE real merge_sum(real a, real b)
{
    return a + b;
}

INLINE real merge_max(real a, real b)
{
    return fg_where(is_number(a), at_least(b, a), a);
}

INLINE real merge_min(real a, real b)
{
    return fg_where(is_number(a), at_most(b, a), a);
}

/* Moves a sum into the earlier ones, and leaves it with what that lost to rounding. */
INLINE void carry(real *earlier, real *sum)
{
    const real both = *earlier + *sum, moved = both - *earlier;
    const real lost = (*earlier - (both - moved)) + (*sum - moved);
    *sum = fg_where(is_number(lost), lost, splat(0));
    *earlier = both;
}

#define SWAP_LANES(v, distance) __builtin_shufflevector(v, v, EACH_LANE(LANE_XOR, distance))

/* Merges the halves, then the quarters, and so on: the same tree on every run. */
INLINE scalar fold_lanes(real v, real merge(real, real))
{
#if LANES > 8
    v = merge(v, SWAP_LANES(v, 8));
#endif
#if LANES > 4
    v = merge(v, SWAP_LANES(v, 4));
#endif
#if LANES > 2
    v = merge(v, SWAP_LANES(v, 2));
#endif
    return merge(v, SWAP_LANES(v, 1))[0];
}

ROUTINE scalar lanes_sum(real v)
{
    return fold_lanes(v, merge_sum);
}

ROUTINE scalar lanes_max(real v)
{
    return fold_lanes(v, merge_max);
}

ROUTINE scalar lanes_min(real v)
{
    return fold_lanes(v, merge_min);
}

typedef floats unaligned_floats __attribute__((aligned(4)));

INLINE real load_f32(const float *p)
{
    return from_floats(*(const unaligned_floats *)p);
}

INLINE void store_f32(float *p, real v)
{
    *(unaligned_floats *)p = __builtin_convertvector(v, floats);
}

#if FG_BITS == 64
typedef real unaligned_doubles __attribute__((aligned(8)));

INLINE real load_f64(const double *p)
{
    return *(const unaligned_doubles *)p;
}

INLINE void store_f64(double *p, real v)
{
    *(unaligned_doubles *)p = v;
}
#endif

#endif
