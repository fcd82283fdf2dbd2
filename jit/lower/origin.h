/* The kinds of input that a value is computed from, which decide how many digits it keeps.
 *
 * Numbers that are passed by value, i32 and i64 have more digits than an f32 call's reals. So their
 * arithmetic is exact (exact.c) or in f64 (doubles.c) until it meets a floating tensor or a
 * transcendental function. Conditions, literals and sizes count as no input. */
#ifndef FG_JIT_LOWER_ORIGIN_H
#define FG_JIT_LOWER_ORIGIN_H

#include "jit/ir/graph.h"
#include "jit/ir/signature.h"

enum {
    FG_FROM_NUMBER = 1 << 0,
    FG_FROM_WIDE_INTEGER = 1 << 1,
    FG_FROM_SMALL_INTEGER = 1 << 2,
    FG_FROM_REAL = 1 << 3, /* The value has been rounded to the call's type. */
};

static inline unsigned fg_origin_of(fg_parameter parameter)
{
    if (parameter.scope == FG_SCOPE_NUMBER && parameter.role == FG_ROLE_INPUT)
        return FG_FROM_NUMBER;
    if (!fg_is_integer(parameter.dtype))
        return FG_FROM_REAL;
    if (parameter.scope == FG_SCOPE_NUMBER)
        return 0;
    return fg_is_wide_integer(parameter.dtype) ? FG_FROM_WIDE_INTEGER : FG_FROM_SMALL_INTEGER;
}

/* Converting a real to an integer makes it exact again. */
static inline unsigned fg_origin_as_integer(unsigned origin)
{
    return origin & FG_FROM_REAL ? FG_FROM_WIDE_INTEGER : origin;
}

/* Small integers beside numbers, as in pixel * gain, compute in the call's type, which is fast. */
static inline bool fg_has_many_digits(unsigned origin)
{
    return !(origin & FG_FROM_REAL) && (origin & FG_FROM_WIDE_INTEGER || origin == FG_FROM_NUMBER);
}

#endif
