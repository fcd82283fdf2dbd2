/* Between elements of one or two bytes and lanes of four. gcc 12 would convert half a vector at a
 * time, or a lane at a time, so the common instruction sets are spelled out. */
#ifndef FG_ISA_NARROW_H
#define FG_ISA_NARROW_H

#include "isa/types.h"

typedef unsigned char u8;
typedef unsigned short u16;

typedef VECTOR_OF(int) ints;
typedef VECTOR_OF(unsigned) float_bits;
typedef VECTOR_OF(u16) shorts __attribute__((aligned(2), may_alias));

INLINE ints load_shorts(const void *p)
{
#if VECTOR_BITS >= 256
    ints wide;
    __asm__("vpmovzxwd %1, %0" : "=v"(wide) : "m"(*(const shorts *)p));
    return wide;
#else
    return __builtin_convertvector(*(const shorts *)p, ints);
#endif
}

/* Of lanes in [0, 65535]. */
INLINE shorts to_shorts(ints v)
{
    return __builtin_convertvector(v, shorts);
}

INLINE void stream_shorts(void *p, shorts v)
{
#if VECTOR_BITS >= 256 && LANES >= 8
    __asm__("vmovntdq %1, %0" : "=m"(*(shorts *)p) : "v"(v));
#elif VECTOR_BITS >= 256
    __asm__("movnti %1, %0" : "=m"(*(shorts *)p) : "r"((u64)v));
#else
    *(shorts *)p = v;
#endif
}

#endif
