/* What reading and writing safetensors share.
 *
 * A file is a little-endian u64, a JSON header of that many bytes, and the data. The header maps
 * each name to {"dtype", "shape", "data_offsets": [begin, end]}, and the ranges tile the data. */
#ifndef FG_IO_FORMAT_H
#define FG_IO_FORMAT_H

#include <fusegrad/safetensors.h>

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

#endif
