/* Loads and stores of bool, u8, i16 and u16, as reals. A store rounds toward zero and saturates,
 * with 0 for NaN; that of a bool tests for 0. */
#ifndef FG_SMALL_INTEGERS_H
#define FG_SMALL_INTEGERS_H

#include "narrow_moves.h"

typedef u8 boolean;
typedef short i16;

INLINE real from_ints(ints v)
{
    return from_floats(__builtin_convertvector(v, floats));
}

INLINE ints saturated(real v, scalar least, scalar most)
{
    v = fg_where(is_number(v), v, splat(0));
    return __builtin_convertvector(at_most(at_least(v, splat(least)), splat(most)), ints);
}

INLINE real load_u8(const u8 *p)
{
    return from_ints(widen_u8s(p));
}

INLINE real load_bool(const boolean *p)
{
    return at_most(load_u8(p), splat(1));
}

INLINE real load_u16(const u16 *p)
{
    return from_ints(widen_u16s(p));
}

INLINE real load_i16(const i16 *p)
{
    return from_ints(widen_upward(p) >> 16);
}

INLINE u8s round_to_bool(real v)
{
    return to_u8s(__builtin_convertvector(fg_where(fg_eq(v, splat(0)), splat(0), splat(1)), ints));
}

INLINE u8s round_to_u8(real v)
{
    return to_u8s(saturated(v, 0, 255));
}

INLINE u16s round_to_u16(real v)
{
    return to_u16s(saturated(v, 0, 65535));
}

INLINE u16s round_to_i16(real v)
{
    return to_u16s(saturated(v, -32768, 32767) & 0xffff);
}

DEFINE_NARROW_MOVES(bool, boolean, u8)
DEFINE_NARROW_MOVES(u8, u8, u8)
DEFINE_NARROW_MOVES(i16, i16, u16)
DEFINE_NARROW_MOVES(u16, u16, u16)

#endif
