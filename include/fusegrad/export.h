/* A function and its derivatives as source code, for programs that cannot carry a compiler. */
#ifndef FUSEGRAD_EXPORT_H
#define FUSEGRAD_EXPORT_H

#include <fusegrad/call.h>

/** Start from FG_EXPORT_INIT. */
typedef struct fg_export_settings {
    uint32_t size;
    const char *name;       /**< starts each symbol. The source includes "NAME.h" */
    const char *target;     /**< "c" by default, or "cuda" */
    fg_dtype dtype;         /**< FG_F64 by default, or FG_F32 */
    fg_reduction reduction; /**< FG_SUM by default, or FG_MEAN */
} fg_export_settings;

/* clang-format off */
#define FG_EXPORT_INIT(name) {sizeof(fg_export_settings), (name), "c", FG_F64, FG_SUM}
/* clang-format on */

/**
 * Write a source file and its header, which need nothing but libm, or CUDA's runtime.
 *
 * `f` gives one value, and may have components but not tables, rows, weights or fg_index().
 * `input_flags` is as for fg_kernel_source(). Release both texts with fg_string_free().
 */
FG_API fg_status fg_export(char **source, char **header, const fg_function *f, int n_inputs,
                           const unsigned *input_flags, const fg_export_settings *settings);

#endif
