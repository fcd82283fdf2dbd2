/* A template is the source of a pre-written kernel, into which its callback is spliced.
 *
 * The kernel supplies some of the callback's inputs from its registers, and may take results back
 * the same way. The callback loads its other inputs and stores its other results itself. The
 * preludes splice.h and splice.cuh describe the functions that the kernel calls.
 *
 * The callback's frames are on the stack, and no kernel merges dense sums. So it may have loops and
 * elements only if it is not differentiated in reverse mode, as in a fit.
 *
 * A tile of a matmul or an attention may hold items that are masked. The kernel supplies -inf as
 * their first input, and a bad index there is no fault. */
#ifndef FG_JIT_IR_TEMPLATE_H
#define FG_JIT_IR_TEMPLATE_H

#include "jit/ir/ops.h"
#include "src/base/base.h"

enum { FG_MAX_DEFINITIONS = 32, FG_MAX_HELPERS = 4, FG_MAX_ENTRY_POINTS = 4 };

/* A macro for the source to read. A type is spelled as fg_dtype_name() has it. */
typedef struct fg_definition {
    const char *name;
    int value;
    bool is_dtype;
} fg_definition;

/* A CUDA kernel in the source, with the threads and dynamic shared memory of each block. */
typedef struct fg_entry_point {
    const char *name;
    unsigned threads, shared_bytes;
} fg_entry_point;

/* Only the path and the definitions are in a kernel's key, so they must settle the other fields. */
typedef struct fg_template {
    const char *path; /* This names an embedded file. */
    int n_definitions;
    fg_definition definitions[FG_MAX_DEFINITIONS];

    /* On the CPU, the callback adds its results to the kernel's sums and does not return them. */
    bool sums_items;

    /* The source calls the algorithms of these ops, each as fg_NAME. */
    int n_helpers;
    fg_op helpers[FG_MAX_HELPERS];

    /* Only CUDA has these. */
    int group; /* A thread hands this many items to the callback at a time. */
    fg_entry_point entries[FG_MAX_ENTRY_POINTS];
} fg_template;

void fg_define(fg_template *t, const char *name, int value);
void fg_define_dtype(fg_template *t, const char *name, int dtype);
void fg_use_helper(fg_template *t, fg_op op);

/* Gives the digest of the path and the definitions' values. */
fg_key fg_template_key(const fg_template *t);

#endif
