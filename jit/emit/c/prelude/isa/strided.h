/* Strided memory, a lane at a time. That beats AVX-512's own instructions: for 16 floats on Zen 5,
 * 3.9 ns against 6.8 to gather and 4.4 against 6.7 to scatter. */
#ifndef FG_ISA_STRIDED_H
#define FG_ISA_STRIDED_H

#include "isa/types.h"

/* Unrolled lanes are slow to compile, so only a literal n of LANES gets them in line. */
#define IS_FULL(n) (__builtin_constant_p(n) && (n) == LANES)
#define READ_LANE(lane, p) p[stride * (lane)]
#define READ_LANE_OR_FIRST(lane, p) p[(lane) < n ? stride * (lane) : 0]
#define WRITE_LANE(lane, v) p[stride * (lane)] = v[lane]

OUT_OF_LINE real gather_some_f32(const float *p, i64 stride, int n)
{
    return from_floats((floats){EACH_LANE(READ_LANE_OR_FIRST, p)});
}

OUT_OF_LINE void scatter_some_f32(float *p, i64 stride, int n, floats v)
{
    for (int lane = 0; lane < n; lane++)
        WRITE_LANE(lane, v);
}

ROUTINE real gather_f32(const float *p, i64 stride, int n)
{
    if (IS_FULL(n))
        return from_floats((floats){EACH_LANE(READ_LANE, p)});
    return gather_some_f32(p, stride, n);
}

ROUTINE void scatter_f32(float *p, i64 stride, int n, real v)
{
    floats narrow = __builtin_convertvector(v, floats);
    if (IS_FULL(n))
        EACH_LANE(WRITE_LANE, narrow);
    else
        scatter_some_f32(p, stride, n, narrow);
}

#if FG_BITS == 64
OUT_OF_LINE real gather_some_f64(const double *p, i64 stride, int n)
{
    return (real){EACH_LANE(READ_LANE_OR_FIRST, p)};
}

OUT_OF_LINE void scatter_some_f64(double *p, i64 stride, int n, real v)
{
    for (int lane = 0; lane < n; lane++)
        WRITE_LANE(lane, v);
}

ROUTINE real gather_f64(const double *p, i64 stride, int n)
{
    if (IS_FULL(n))
        return (real){EACH_LANE(READ_LANE, p)};
    return gather_some_f64(p, stride, n);
}

ROUTINE void scatter_f64(double *p, i64 stride, int n, real v)
{
    if (IS_FULL(n))
        EACH_LANE(WRITE_LANE, v);
    else
        scatter_some_f64(p, stride, n, v);
}
#endif

#endif
