/* Export: a function as standalone source, for people to read.
 *
 * A *sample* is one item, or with rows one row. The function is scheduled as a call in which each
 * sample has its own value and gradients, and what the outer loop of that nest holds becomes the
 * body of NAME_sample(). The templates in this folder add the loop over the samples. */
#ifndef FG_JIT_EMIT_EXPORT_EXPORT_H
#define FG_JIT_EMIT_EXPORT_EXPORT_H

#include "jit/front/function.h"
#include "jit/ir/infix.h"
#include "jit/ir/program.h"

#include <fusegrad/export.h>

/* The interface: what the exported functions take. See interface.c. */

enum { FG_MAX_EXPORTED_NAME = 64 };

typedef struct fg_exported_input {
    char name[FG_MAX_EXPORTED_NAME + 2];
    fg_dtype dtype;
    int components;
    int taken;        /* fg_take() and fg_element() consume so many axes. */
    unsigned lengths; /* It has a bit for each axis whose length is an argument. */
    bool is_dense;    /* This is as in fg_input_usage. */
    bool is_shared;   /* All samples read the same one, as they do a table. */
    bool has_columns; /* It is a row, or a table of rows. */
    bool has_gradient;
    int first_slope; /* Unless it is an array, its slopes start here in the sample's `gradient`. */
} fg_exported_input;

typedef struct fg_interface {
    const fg_function *f;
    const char *name;
    fg_dtype dtype;
    bool is_cuda;
    bool has_while_loops;
    bool has_rows;
    bool sums_row;            /* Each item of a row has a value, and the sample's is their sum. */
    bool has_array_gradients; /* Some array has a gradient. */
    int n_slopes;             /* The sample's `gradient` has so many entries. */
    fg_sources by_column;     /* These inputs change along a row. */
    fg_exported_input *inputs;
} fg_interface;

#define FG_EACH_EXPORTED_INPUT(input, interface)                                                   \
    for (const fg_exported_input *input = (interface)->inputs;                                     \
         input < (interface)->inputs + (interface)->f->n_inputs; input++)

#define FG_EACH_LENGTH(axis, input)                                                                \
    for (int axis = 0; (input)->lengths >> axis; axis++)                                           \
        if ((input)->lengths >> axis & 1)

/* The caller frees `inputs`, whatever the outcome. */
fg_status fg_find_interface(fg_interface *interface, const fg_function *f, const unsigned *flags,
                            const fg_export_settings *settings);

/* The caller frees the signature. */
fg_status fg_sample_signature(fg_signature **out, const fg_interface *interface);

/* An array has a length that only a call knows, and so its gradient has a pointer of its own. */
static inline bool fg_is_array(const fg_exported_input *input)
{
    return input->lengths || input->has_columns;
}

static inline const char *fg_helper_qualifiers(const fg_interface *interface)
{
    return interface->is_cuda ? "__device__ inline" : "static inline";
}

bool fg_is_exportable_name(const char *name);
const char *fg_exported_type(fg_dtype dtype);

/* The name of the parameter that gives the length of one of an array's axes. */
void fg_put_length_name(fg_text *out, const fg_exported_input *array, int axis);

/* What fg_length() gives for an axis. */
void fg_put_extent(fg_text *out, const fg_exported_input *input, int axis);

/* How many values a sample has of an array that is not shared. */
void fg_put_sample_size(fg_text *out, const fg_exported_input *array);

/* The nest's values as C expressions, which are valid CUDA too. See expressions.c. */

typedef struct fg_c_printer {
    fg_infix_printer infix;
    const fg_interface *interface;
    const fg_program *nest;
    uint32_t *variables; /* An instruction has its variable's number here, or 0 if it has none. */
} fg_c_printer;

/* Prints with `variables` as they are at the time, which the caller owns and fills in. */
fg_c_printer fg_c_printer_for(fg_text *out, const fg_interface *interface, const fg_program *nest,
                              uint32_t *variables);

/* An operand as it is printed, without any operations on it that do nothing in scalar code. */
fg_ref fg_printed_operand(const fg_program *nest, fg_ref user, int k);

const char *fg_c_type(const fg_c_printer *p, fg_type type);

/* The element that a slot has at the loops' indices, in the input or in its gradient. A table's is
 * in the entry that `key` gives. */
void fg_put_element(const fg_c_printer *p, fg_parameter parameter, fg_ref key);

/* The condition that a table has any entries. */
void fg_put_has_entries(fg_text *out, const fg_exported_input *table);

/* Definitions of the functions that stand for those primitives of the nest that C lacks. */
void fg_put_primitives(fg_text *out, const fg_interface *interface, const fg_program *nest);

/* Which instructions are printed, and how often each value is. See uses.c. */

typedef struct fg_use {
    bool is_printed;
    uint32_t count; /* This counts only the uses that are printed, and one in a loop as several. */
    fg_ref user;    /* This is one of them. */
} fg_use;

typedef struct fg_uses {
    const fg_interface *interface;
    const fg_program *nest;
    fg_use *of;   /* Each instruction has one. */
    fg_ref *keys; /* Each site of a table with a gradient has its key here. */
} fg_uses;

/* Fills in the arrays, which start zeroed. */
void fg_find_uses(const fg_uses *uses);

/* As fg_printed_operand(), for statements too. It gives 0 for an operand that is not printed. */
fg_ref fg_used_operand(const fg_uses *uses, fg_ref user, int k);

/* The outer loop runs once, and so does not show. */
static inline bool fg_is_column_loop(const fg_instruction *it)
{
    return it->op == FG_IR_LOOP && !(it->binds & FG_BY_ROW);
}

/* The definitions of the nest's helpers, and the body of NAME_sample(). See statements.c. */
fg_status fg_put_sample(fg_text *helpers, fg_text *body, const fg_interface *interface,
                        const fg_program *nest);

#endif
