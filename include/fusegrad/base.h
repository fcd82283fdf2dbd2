/* What every part of the API shares: errors, element types and limits.
 *
 * Conventions: a constructor's result comes first and is NULL after a failure, and any other
 * result follows what it is computed from, but for a copy's, which is first as in memcpy(); an
 * array comes after its count; every free function accepts NULL; a call that refuses its arguments
 * writes no output. The library never prints, exits or aborts on bad input.
 *
 * A program keeps working with every later release, built again or not. Those may add functions,
 * enumerators, and fields at the end of a struct that starts with `size`, and may raise a limit
 * that is not the length of an array. Names that end in an underscore are private. */
#ifndef FUSEGRAD_BASE_H
#define FUSEGRAD_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of these headers. fg_version() gives that of the library which is loaded. */
#define FG_VERSION_MAJOR 1
#define FG_VERSION_MINOR 0
#define FG_VERSION_PATCH 0

#ifdef __cplusplus
#define FG_API extern "C" __attribute__((visibility("default")))
#else
#define FG_API __attribute__((visibility("default")))
#endif

/** Past any of these, a call returns FG_ERR_LIMIT. */
enum {
    FG_MAX_RANK = 12,
    FG_MAX_INPUTS = 1024,
    FG_MAX_OUTPUTS = 2048,
    FG_MAX_HESSIAN = 64,          /**< rows of a Hessian */
    FG_MAX_COMPONENTS = 1024,     /**< of one input or output */
    FG_MAX_TAKES = 1024,          /**< distinct indices that one trace reads tables at */
    FG_MAX_SWEEPS = 64,           /**< row reductions in a chain; a gradient doubles them */
    FG_MAX_SPLICED_INPUTS = 16,   /**< tensors of an epilogue, a score callback or a row loss */
    FG_MAX_HEAD_SIZE = 256,       /**< in attention, of keys and of values */
    FG_MAX_TOKENS = 1 << 24,      /**< in attention, so that positions are exact in f32 */
    FG_MAX_DECODER_BLOCKS = 1024, /**< and of a key-value cache */
    FG_MAX_FIT_PARAMETERS = 40,
    FG_MAX_BATCH_PARAMETERS = 16, /**< of each fit in a batch */
    FG_MAX_FIT_INPUTS = 128,      /**< of a model, beside those; FG_MAX_SPLICED_INPUTS in a batch */
    FG_MAX_FIT_EVALUATIONS = 10000000,
    FG_MAX_COVARIANCE = 1024,        /**< rows, from fg_minimize() */
    FG_MAX_NODES = 1000000,          /**< distinct operations in one trace */
    FG_MAX_FORMULA_LENGTH = 1 << 20, /**< in bytes */
    FG_MAX_FORMULA_NESTING = 256,
    FG_MAX_ATTRIBUTE_BYTES = 1 << 16, /**< of a custom operation */
    FG_MAX_HEADER_BYTES = 1 << 24,    /**< of a safetensors file */
};

typedef enum fg_status {
    FG_OK = 0,
    FG_ERR_ARGUMENT,    /**< a NULL handle, a wrong count, a value out of range */
    FG_ERR_SHAPE,       /**< shapes that do not broadcast or match */
    FG_ERR_OVERLAP,     /**< an output shares memory with another tensor, or with itself */
    FG_ERR_TRACE,       /**< an expression used outside its own trace */
    FG_ERR_PARSE,       /**< a malformed formula or an unknown name */
    FG_ERR_LIMIT,       /**< past a stated limit, or a size that overflows */
    FG_ERR_NOMEM,       /**< out of host or device memory */
    FG_ERR_DEVICE,      /**< a device is missing or has failed, or tensors are on different ones */
    FG_ERR_COMPILE,     /**< a kernel could not be built or loaded */
    FG_ERR_IO,          /**< a file could not be read or written */
    FG_ERR_GRADIENT,    /**< there is no such gradient, or it disagrees with finite differences */
    FG_ERR_INDEX,       /**< a kernel met an index or a label that is out of range */
    FG_ERR_FORMAT,      /**< a file is damaged, or does not hold what it should */
    FG_ERR_STALE,       /**< a variable's tape was reset, or a tensor changed before its backward */
    FG_ERR_SINGULAR,    /**< a matrix has no inverse */
    FG_ERR_INTERRUPTED, /**< fg_device_interrupt() ended a call, or SIGINT its compiler */
} fg_status;

/** Calls compute in f32 or f64, and in 64-bit integers. Every type is converted as it is loaded
 * and stored, so they mix freely. docs/numerics.md has the rules. */
typedef enum fg_dtype {
    FG_F32,
    FG_F64,
    FG_I32,
    FG_I64,
    FG_F16,  /**< IEEE binary16 */
    FG_BF16, /**< the upper half of an f32 */
    FG_BOOL, /**< one byte: any but 0 reads as 1 */
    FG_U8,
    FG_I16,
    FG_U16,
} fg_dtype;

/** The cause of this thread's latest failure. Never NULL; valid until its next failure. */
FG_API const char *fg_last_error(void);

/** For callbacks: set fg_last_error(), and give `status`. */
FG_API __attribute__((format(printf, 2, 3))) fg_status fg_fail(fg_status status, const char *format,
                                                               ...);

/** The library's version, as "MAJOR.MINOR.PATCH". */
FG_API const char *fg_version(void);

/** Bytes per element, or 0 if `dtype` is not a type. */
FG_API size_t fg_dtype_bytes(fg_dtype dtype);

/** "f32", "i64" and so on, or NULL if `dtype` is not a type. */
FG_API const char *fg_dtype_name(fg_dtype dtype);

/** Release text that the library returned through a `char **`. */
FG_API void fg_string_free(char *text);

#endif
