/* Compiling and running what fg_export() writes. Each export here is named "loss". */
#ifndef FG_TESTS_INTEROP_EXPORTED_H
#define FG_TESTS_INTEROP_EXPORTED_H

#include "tests/structure/rig.h"

typedef struct exported {
    char *source, *header;
} exported;

exported export_as(const char *target, const fg_function *f, const unsigned *flags, fg_dtype dtype,
                   fg_reduction reduction);
void free_exported(exported *e);

typedef void any_function(void);

/* Compiles C with every warning, after `appendix` is added, and links it to nothing but libm. */
any_function *load_c(const exported *e, const char *appendix, const char *symbol);

/* Compiles CUDA through NVRTC. */
void compile_cuda(const exported *e);

/* Does that, and launches the kernels as the file's own host function does, which needs nvcc.
 * `arguments` points to each of that function's, from `count` on. */
void run_cuda(fg_device *device, const exported *e, fg_tensor *value, int n_arguments,
              void *const *arguments);

#endif
