/* Calling an export as docs/interop.md says, and comparing it with `interp`. */
#ifndef FG_TESTS_INTEROP_EXAMPLES_H
#define FG_TESTS_INTEROP_EXAMPLES_H

#include "tests/interop/exported.h"

enum { N = 300 }; /* Each example has so many samples. */

enum {
    GRAD = FG_INPUT_GRADIENT,
    SHARED = FG_INPUT_SHARED | GRAD,
    PER_ROW = FG_INPUT_PER_ROW | GRAD,
    PER_COLUMN = FG_INPUT_PER_COLUMN | GRAD,
};

typedef struct input {
    unsigned flags;
    shape s;
    int limit;         /* An index is drawn below this. */
    int taken;         /* A table has so many lengths. */
    bool has_elements; /* It is not a table, and its last axis has a length. */
    bool is_dense;     /* Its gradient is not compared after a bad index. */
} input;

/* The first input is an index or a label. */
typedef struct example {
    fg_callback *callback;
    fg_reduction reduction;
    int columns, n_inputs;
    input inputs[6];
} example;

/* This runs both types, with and without bad indices. */
void check_in_c(const example *e);

/* With `spoils`, three samples have a bad index. */
void check_in_cuda(const example *e, fg_dtype real, bool spoils);

#endif
