/* The header of a safetensors file, parsed and checked against the size of the data. */
#ifndef FG_IO_HEADER_H
#define FG_IO_HEADER_H

#include "src/tensor/shape.h"

#include <jansson.h>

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

#endif
