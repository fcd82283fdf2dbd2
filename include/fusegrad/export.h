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

/** fg_export() takes these flags for an input, beside those of fg_kernel_source(). */
enum {
    FG_INPUT_PER_ROW = 4,    /**< one value for each row. A label needs no flag */
    FG_INPUT_PER_COLUMN = 8, /**< one row that all share, or a table whose entries are rows */
    FG_INPUT_I32 = 16,       /**< it is of `int`, as an index or a label may be */
    FG_INPUT_I64 = 32,       /**< it is of `long long` */
    FG_INPUT_PER_ITEM = 64,  /**< one value for each item, though it is compared with fg_column() */
};

/**
 * Write a source file and its header, which need nothing but libm, or CUDA's runtime.
 *
 * `f` gives one value, and may have components, tables, rows and loops. If it has a weight, the
 * reduction must be FG_SUM. An input with no flags is data for each item, unless it is a table or a
 * label. The header describes the functions' arguments. Release both texts with fg_string_free().
 */
FG_API fg_status fg_export(char **source, char **header, const fg_function *f, int n_inputs,
                           const unsigned *input_flags, const fg_export_settings *settings);

#endif
