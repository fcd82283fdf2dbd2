/* Files: safetensors, JSON, and replacing either safely. */
#ifndef FG_IO_IO_H
#define FG_IO_IO_H

#include "src/tensor/shape.h"

#include <fusegrad/safetensors.h>

#include <jansson.h>

/* What reading and writing safetensors share.
 *
 * A file is a little-endian u64, a JSON header of that many bytes, and the data. The header maps
 * each name to {"dtype", "shape", "data_offsets": [begin, end]}, and the ranges tile the data. */

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "data is used as it lies in the file");

#define FG_METADATA_KEY "__metadata__"

/* NULL past the last type. */
static inline const char *fg_stored_type_name(fg_dtype dtype)
{
    static const char *const names[] = {
        [FG_F32] = "F32", [FG_F64] = "F64",   [FG_I32] = "I32",   [FG_I64] = "I64",
        [FG_F16] = "F16", [FG_BF16] = "BF16", [FG_BOOL] = "BOOL", [FG_U8] = "U8",
        [FG_I16] = "I16", [FG_U16] = "U16"};
    return dtype < sizeof names / sizeof *names ? names[dtype] : NULL;
}

/* The header of a safetensors file, parsed and checked against the size of the data. */

typedef struct fg_extent {
    const char *name;
    int64_t begin, end; /* in the data */
} fg_extent;

typedef struct fg_stored_tensor {
    fg_extent extent;
    fg_dtype dtype;
    fg_shape shape;
} fg_stored_tensor;

typedef struct fg_header {
    json_t *tensors, *metadata;
    int count, n_keys;
    fg_extent *extents; /* in the order of the data */
    const char **keys;
} fg_header;

/* `header` starts as {0}, and is to be freed whatever this gives. */
fg_status fg_header_parse(fg_header *header, const char *text, size_t length, int64_t data_bytes);
void fg_header_free(fg_header *header);

fg_status fg_header_find(fg_stored_tensor *out, const fg_header *header, const char *name);

/* What the library may ask of an open safetensors file. */

const char *fg_safetensors_path(const fg_safetensors *file);
bool fg_safetensors_has(const fg_safetensors *file, const char *name);

/* Whether two stored tensors have the same type, shape and bits. */
fg_status fg_safetensors_compare(bool *is_same, const fg_safetensors *file, const char *name,
                                 const fg_safetensors *other_file, const char *other_name);

/* Files that hold one JSON object. */

/* Fails only for lack of memory. For bad syntax, `*out` is NULL and `error` says why. */
fg_status fg_json_parse(json_t **out, json_error_t *error, const char *text, size_t length);

/* These take JSON as Python reads and writes it. The last of two equal keys counts, and a number
 * may be Infinity, NaN or of any size. Both put the path in their errors. */
fg_status fg_json_load(json_t **out, const char *path);
fg_status fg_json_save(const json_t *object, const char *path);

/* The spelling of a loaded number that Jansson cannot hold, or NULL for any other value. */
const char *fg_json_wide_number(const json_t *value);

/* Replacing a file atomically, in a way that survives a crash. */

typedef fg_status fg_file_writer(int fd, const void *context);

/* Writes a draft beside `path`, syncs it and renames it. It follows a link, and keeps the
 * permissions. */
fg_status fg_replace_file(const char *path, fg_file_writer *writer, const void *context);

#endif
