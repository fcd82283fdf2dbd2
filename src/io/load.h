#ifndef FG_IO_LOAD_H
#define FG_IO_LOAD_H

#include <fusegrad/safetensors.h>

/* Whether two stored tensors have the same type, shape and bits. */
fg_status fg_safetensors_compare(bool *is_same, const fg_safetensors *file, const char *name,
                                 const fg_safetensors *other_file, const char *other_name);

#endif
