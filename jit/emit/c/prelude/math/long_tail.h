/* Names SLEEF's functions for this precision and instruction set: SLEEF(tan, u10) may be
 * Sleef_tanf16_u10avx512f. Any kernel that includes this file is linked with that library. */
#ifndef FG_MATH_LONG_TAIL_H
#define FG_MATH_LONG_TAIL_H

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

#define PURE __attribute__((const))

#define SLEEF_SHAPE BY_PRECISION(SLEEF_FLOATS, SLEEF_DOUBLES)
#define SLEEF_PASTE(name, shape, accuracy, isa) Sleef_##name##shape##_##accuracy##isa
#define SLEEF_EXPAND(name, shape, accuracy, isa) SLEEF_PASTE(name, shape, accuracy, isa)
#define SLEEF(name, accuracy) SLEEF_EXPAND(name, SLEEF_SHAPE, accuracy, ISA_SUFFIX)

#endif
