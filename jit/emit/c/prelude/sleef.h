/* Calls of SLEEF's functions for this precision and instruction set, such as
 * Sleef_asinf16_u10avx512f. */
#ifndef FG_SLEEF_H
#define FG_SLEEF_H

#include "isa/types.h"

#if VECTOR_BITS == 512
#define SLEEF_FLOATS f16
#define SLEEF_DOUBLES d8
#elif VECTOR_BITS == 256
#define SLEEF_FLOATS f8
#define SLEEF_DOUBLES d4
#else
#define SLEEF_FLOATS f4
#define SLEEF_DOUBLES d2
#endif

#define SLEEF_PASTE(name, shape, isa) Sleef_##name##shape##_u10##isa
#define SLEEF_EXPAND(name, shape, isa) SLEEF_PASTE(name, shape, isa)

#define CALL_SLEEF(name, shape, type, parameters, ...)                                             \
    ({                                                                                             \
        __attribute__((const)) type SLEEF_EXPAND(name, shape, ISA_SUFFIX) parameters;              \
        SLEEF_EXPAND(name, shape, ISA_SUFFIX)(__VA_ARGS__);                                        \
    })

#define SLEEF_REALS BY_PRECISION(SLEEF_FLOATS, SLEEF_DOUBLES)

/* These are named for the type and the number of their operands. */
#define sleef_1(name, x) CALL_SLEEF(name, SLEEF_REALS, real, (real), x)
#define sleef_2(name, x, y) CALL_SLEEF(name, SLEEF_REALS, real, (real, real), x, y)
#define double_sleef_2(name, x, y)                                                                 \
    PARTS(CALL_SLEEF(name, SLEEF_DOUBLES, double_part, (double_part, double_part), DOUBLES(x),     \
                     DOUBLES(y)))

#endif
