#ifndef FG_IO_LOAD_H
#define FG_IO_LOAD_H

#include <fusegrad/safetensors.h>

const char *fg_safetensors_path(const fg_safetensors *file);
bool fg_safetensors_has(const fg_safetensors *file, const char *name);

/* Whether two stored tensors have the same type, shape and bits. */
fg_status fg_safetensors_compare(bool *is_same, const fg_safetensors *file, const char *name,
                                 const fg_safetensors *other_file, const char *other_name);

#endif
