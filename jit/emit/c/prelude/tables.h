/* Reading tables, a lane at a time for the reason that isa/strided.h gives. Every lane's offset is
 * in range, even past the last item. */
#ifndef FG_TABLES_H
#define FG_TABLES_H

#include "integer_memory.h"

#define TAKE_LANE(lane, table) table[INT_LANE(offsets, lane)]

ROUTINE real take_f32(const float *table, integer offsets)
{
    return from_floats((floats){EACH_LANE(TAKE_LANE, table)});
}

#if FG_BITS == 64
ROUTINE real take_f64(const double *table, integer offsets)
{
    return (real){EACH_LANE(TAKE_LANE, table)};
}
#endif

ROUTINE integer take_i32(const int *table, integer offsets)
{
    return load_i32((const int[]){EACH_LANE(TAKE_LANE, table)});
}

ROUTINE integer take_i64(const i64 *table, integer offsets)
{
    return load_i64((const i64[]){EACH_LANE(TAKE_LANE, table)});
}

#endif
