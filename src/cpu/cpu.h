/* The state of a handle on the CPU. */
#ifndef FG_CPU_CPU_H
#define FG_CPU_CPU_H

#include "src/cpu/compiler.h"
#include "src/cpu/workers.h"

typedef struct fg_cpu {
    const fg_isa *isa;
    fg_workers workers;
    fg_compiler compiler;
} fg_cpu;

#endif
