/* Calls of the library's scalar routines: see jit/lower/functions/functions.h. */
#ifndef FG_ROUTINES_H
#define FG_ROUTINES_H

#include "vector.h"

double (*const *fg_kernel_routines)(double); /* The loader sets this. */

__attribute__((cold, const)) OUT_OF_LINE real call_routine(int routine, mask chosen, real x,
                                                           real otherwise)
{
    const signed_word is_chosen = (signed_word)fg_where(chosen, splat(1), splat(0));
    for (int lane = 0; lane < LANES; lane++) {
        if (is_chosen[lane])
            otherwise[lane] = (scalar)fg_kernel_routines[routine](x[lane]);
    }
    return otherwise;
}

#endif
