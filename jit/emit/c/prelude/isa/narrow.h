/* Between elements of one or two bytes and lanes of four. gcc 12 would convert half a vector at a
 * time, or a lane at a time, so x86 is spelled out. */
#ifndef FG_ISA_NARROW_H
#define FG_ISA_NARROW_H

#include "isa/types.h"

typedef unsigned char u8;
typedef unsigned short u16;

typedef VECTOR_OF(int) ints;
typedef VECTOR_OF(unsigned) float_bits;
typedef u8 u8s __attribute__((vector_size(LANES), aligned(1), may_alias));
typedef u16 u16s __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

#if VECTOR_BITS >= 256
#define DEFINE_WIDENING(T, instruction)                                                            \
    INLINE ints widen_##T(const void *p)                                                           \
    {                                                                                              \
        ints wide;                                                                                 \
        __asm__(instruction " %1, %0" : "=v"(wide) : "m"(*(const T *)p));                          \
        return wide;                                                                               \
    }
#else
#define DEFINE_WIDENING(T, instruction)                                                            \
    INLINE ints widen_##T(const void *p)                                                           \
    {                                                                                              \
        return __builtin_convertvector(*(const T *)p, ints);                                       \
    }
#endif

DEFINE_WIDENING(u8s, "vpmovzxbd")
DEFINE_WIDENING(u16s, "vpmovzxwd")

/* As widen_u16s(p) << 16. On AVX2, loading into both halves of a register takes no shuffle. */
INLINE ints widen_upward(const void *p)
{
#if VECTOR_BITS == 256 && LANES == 8
    const ints order = (ints){LANE_NUMBERS} * 0x02020000 + 0x01008080; /* 0x80 picks a zero */
    ints wide;
    __asm__("vbroadcasti128 %1, %0; vpshufb %2, %0, %0"
            : "=&x"(wide)
            : "m"(*(const u16s *)p), "xm"(order));
    return wide;
#else
    return (ints)((float_bits)widen_u16s(p) << 16);
#endif
}

/* These two take lanes that are in their range. */
#if VECTOR_BITS == 256
typedef int register_of_ints __attribute__((vector_size(16)));
typedef u16 register_of_u16s __attribute__((vector_size(16)));
typedef u8 register_of_u8s __attribute__((vector_size(16)));

INLINE register_of_u16s pack_ints(ints v)
{
    register_of_ints low = __builtin_shufflevector(v, v, 0, 1, 2, 3), high = low;
#if LANES == 8
    __asm__("vextracti128 $1, %1, %0" : "=x"(high) : "x"(v));
#endif
    register_of_u16s packed;
    __asm__("vpackusdw %2, %1, %0" : "=x"(packed) : "x"(low), "x"(high));
    return packed;
}

INLINE u16s to_u16s(ints v)
{
    const register_of_u16s packed = pack_ints(v);
    return __builtin_shufflevector(packed, packed, LANE_NUMBERS);
}

INLINE u8s to_u8s(ints v)
{
    register_of_u8s packed;
    __asm__("vpackuswb %1, %1, %0" : "=x"(packed) : "x"(pack_ints(v)));
    return __builtin_shufflevector(packed, packed, LANE_NUMBERS);
}
#else
INLINE u16s to_u16s(ints v)
{
    return __builtin_convertvector(v, u16s);
}

INLINE u8s to_u8s(ints v)
{
    return __builtin_convertvector(v, u8s);
}
#endif

#define STREAM_VECTOR(p, v) __asm__("vmovntdq %1, %0" : "=m"(*(p)) : "v"(v))
#define STREAM_AS(word, p, v) __asm__("movnti %1, %0" : "=m"(*(p)) : "r"((word)(v)))

INLINE void stream_u8s(u8s *p, u8s v)
{
#if VECTOR_BITS < 256
    *p = v;
#elif LANES == 16
    STREAM_VECTOR(p, v);
#elif LANES == 8
    STREAM_AS(u64, p, v);
#else
    STREAM_AS(unsigned, p, v);
#endif
}

INLINE void stream_u16s(u16s *p, u16s v)
{
#if VECTOR_BITS < 256
    *p = v;
#elif LANES >= 8
    STREAM_VECTOR(p, v);
#else
    STREAM_AS(u64, p, v);
#endif
}

#endif
