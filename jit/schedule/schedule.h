/* Scheduling: from a function and a signature to a program that an emitter only has to print.
 *
 *     lower -> place -> outline -> vectorize (CPU) or group (CUDA) -> prune -> expand
 *
 * The interpreter stops after `place`. Each pass is verified. */
#ifndef FG_JIT_SCHEDULE_SCHEDULE_H
#define FG_JIT_SCHEDULE_SCHEDULE_H

#include "jit/front/function.h"
#include "jit/ir/program.h"
#include "src/base/integers.h"

/* What a kernel is made from. */
typedef struct fg_kernel_spec {
    const fg_function *f;
    const fg_signature *signature;
    fg_target target;
    const fg_template *spliced_into; /* This is NULL for an ordinary call. */
} fg_kernel_spec;

/* Runs all passes. `dump`, unless it is NULL, receives the result of each. */
fg_status fg_schedule(fg_program **out, const fg_kernel_spec *spec, fg_text *dump);

/* The passes. The first fills an empty program, from a graph of primitives that has a root for each
 * written parameter. Each of the others fills a program again, from what it held `before`. */

fg_status fg_place(fg_program *program, fg_rooted from);

typedef fg_status fg_program_pass(fg_program *program, const fg_program *before);
fg_program_pass fg_outline, fg_vectorize, fg_group_items, fg_prune, fg_expand_to_helpers;

fg_status fg_run_pass(fg_program *program, fg_program_pass *pass, const char *name);

enum {
    FG_MAX_REPEATS = 4,
    FG_MAX_PHASES = 16,
    FG_PART_LENGTH = 400,
    FG_BLOCK_VECTORS = 16, /* Within a factor of two, this does not matter on Zen 5. */
};

/* For fg_outline(): sets the phase of each instruction in a loop, and gives how many there are, or
 * 0 if memory ran out. */
int fg_assign_phases(uint32_t *phases, const fg_program *nest, fg_ref loop);

#endif
