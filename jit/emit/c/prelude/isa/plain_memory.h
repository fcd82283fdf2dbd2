/* Memory for the instruction sets without masked moves. Their streams are ordinary stores. */
#ifndef FG_ISA_PLAIN_MEMORY_H
#define FG_ISA_PLAIN_MEMORY_H

#include "isa/types.h"

#define FIRST_LANE(lane, p) ((lane) < n ? p[lane] : 1)

INLINE real from_floats(floats v)
{
    return __builtin_convertvector(v, real);
}

INLINE real load_first_f32(const float *p, int n)
{
    return (real){EACH_LANE(FIRST_LANE, p)};
}

INLINE void store_first_f32(float *p, int n, real v)
{
    for (int lane = 0; lane < LANES; lane++)
        if (lane < n)
            p[lane] = (float)v[lane];
}

INLINE void stream_f32(float *p, real v)
{
    *(floats *)p = __builtin_convertvector(v, floats);
}

#if FG_BITS == 64
INLINE real load_first_f64(const double *p, int n)
{
    return (real){EACH_LANE(FIRST_LANE, p)};
}

INLINE void store_first_f64(double *p, int n, real v)
{
    for (int lane = 0; lane < LANES; lane++)
        if (lane < n)
            p[lane] = v[lane];
}

INLINE void stream_f64(double *p, real v)
{
    *(real *)p = v;
}
#endif

INLINE void stream_fence(void)
{
}

#endif
