/* Loading a compiled kernel from memory. */
#ifndef FG_CPU_LOADER_H
#define FG_CPU_LOADER_H

#include "jit/c/kernel.h"
#include "jit/c/tasks.h"

#include <fusegrad/base.h>

typedef struct fg_cpu_code {
    fg_cpu_kernel kernel;
    const fg_cpu_tasks *tasks; /* instead, if it is pre-written */
    void *library;
} fg_cpu_code;

fg_status fg_cpu_code_load(fg_cpu_code **out, const void *binary, size_t bytes, bool is_prewritten);
void fg_cpu_code_free(fg_cpu_code *code);

#endif
