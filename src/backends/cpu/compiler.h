/* From source to code that can run: instruction sets, the compiler and the loader. */
#ifndef FG_BACKENDS_CPU_COMPILER_H
#define FG_BACKENDS_CPU_COMPILER_H

#include "jit/emit/c/prelude/tasks.h"
#include "jit/emit/emit.h"
#include "jit/ir/tile.h"
#include "src/base/text.h"

#include <fusegrad/base.h>

#include <limits.h>

/* The instruction sets that CPU kernels are built for. */

typedef struct fg_isa {
    const char *name; /* Its file in jit/emit/c/prelude/isa/ has this name. */
    int vector_bytes;
    unsigned features;    /* These are as in fg_target. */
    const char *flags[8]; /* The list ends in NULL. */
} fg_isa;

/* Gives the one that $FUSEGRAD_ISA names, or else the widest that the host has. */
fg_status fg_isa_choose(const fg_isa **out);

/* Orders this thread's stores that bypassed the cache before its later ones. */
void fg_stream_fence(void);

/* The host's C compiler, run as a child process and never through a shell. */

typedef struct fg_compiler {
    char path[PATH_MAX];   /* This is empty if there is no compiler. */
    char stamp[80];        /* This changes with the program, and is found without running it. */
    bool has_plain_linker; /* Its linker has refused the flag that packs a kernel's segments. */
} fg_compiler;

/* Finds $FUSEGRAD_CC, or else the first of cc, gcc and clang on the PATH. It fails with
 * FG_ERR_COMPILE if there is none. */
fg_status fg_compiler_find(fg_compiler *compiler);

/* Appends a shared object to `binary`. FG_ERR_COMPILE comes with the start of the compiler's log.
 */
fg_status fg_compiler_run(fg_compiler *compiler, const fg_isa *isa, bool is_prewritten,
                          const fg_source *source, fg_text *binary);

/* Loading a compiled kernel from memory. */

typedef struct fg_cpu_code {
    fg_cpu_kernel kernel;
    const fg_cpu_tasks *tasks; /* A pre-written kernel has this in place of `kernel`. */
    void *library;
} fg_cpu_code;

fg_status fg_cpu_code_load(fg_cpu_code **out, const void *binary, size_t bytes, bool is_prewritten);
void fg_cpu_code_free(fg_cpu_code *code);

#endif
