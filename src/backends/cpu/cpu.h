/* The CPU back end: its state, its scatters, and the running of pre-written kernels. */
#ifndef FG_BACKENDS_CPU_CPU_H
#define FG_BACKENDS_CPU_CPU_H

#include "src/backends/cpu/compiler.h"
#include "src/backends/cpu/workers.h"
#include "src/runtime/device/prewritten.h"

/* The state of a handle on the CPU. */
typedef struct fg_cpu {
    const fg_isa *isa;
    fg_workers workers;
    fg_compiler compiler;
} fg_cpu;

/* The gradient of a gather, on the CPU's threads. Sums are compensated, and their order follows
 * from the keys and the sizes alone: a plan saves time, and changes no bit. */

size_t fg_cpu_scatter_bytes(const fg_scatter *job);
void fg_cpu_scatter(const fg_scatter *job, fg_dtype term_dtype, double divisor, fg_workers *workers,
                    void *scratch);

/* Running a pre-written kernel's tasks. These two complete any fg_implementation for the CPU. */

size_t fg_cpu_schedule_tasks(const fg_device *device, fg_prewritten_step *step);
fg_status fg_cpu_launch_tasks(fg_device *device, const fg_prewritten_step *step, void *scratch);

#endif
