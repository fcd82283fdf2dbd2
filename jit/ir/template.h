/* A template is a pre-written kernel's source, into which a traced function is spliced.
 *
 * The kernel supplies some of the function's inputs from its registers, and may take results back
 * the same way. The function loads its other inputs and stores its other results itself. What the
 * kernel calls is described in emit_c_splice.h and emit_cuda_splice.h.
 *
 * A tile may hold items that are masked. The kernel supplies -inf as their first input, and a bad
 * index there is no fault. */
#ifndef FG_JIT_IR_TEMPLATE_H
#define FG_JIT_IR_TEMPLATE_H

#include "src/base/base.h"

#include <fusegrad/base.h>

enum { FG_MAX_DEFINITIONS = 32, FG_MAX_ENTRY_POINTS = 4 };

/* A macro for the source to read. A type is spelled as fg_dtype_name() has it. */
typedef struct fg_definition {
    const char *name;
    int value;
    bool is_dtype;
} fg_definition;

typedef struct fg_entry_point {
    const char *name;
    unsigned threads, shared_bytes; /* of a block; the shared memory is dynamic */
} fg_entry_point;

typedef struct fg_template {
    const char *path; /* of an embedded file */
    int n_definitions;
    fg_definition definitions[FG_MAX_DEFINITIONS];

    /* The path and the definitions must settle the rest. */
    bool sums_items; /* on the CPU: see jit/emit/c/splice.c */

    /* Only for CUDA. */
    int group; /* items that a thread hands to the function at a time */
    fg_entry_point entries[FG_MAX_ENTRY_POINTS];
} fg_template;

void fg_define(fg_template *t, const char *name, int value);
void fg_define_dtype(fg_template *t, const char *name, int dtype);

/* Of the path and the definitions' values. */
fg_key fg_template_key(const fg_template *t);

#endif
