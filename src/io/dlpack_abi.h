/* DLPack's own header, and what its specification has added since version 0.6. */
#ifndef FG_IO_DLPACK_ABI_H
#define FG_IO_DLPACK_ABI_H

#include <dlpack/dlpack.h>

enum { FG_DLPACK_BOOL = 6, FG_DLPACK_READ_ONLY = 1 };

#ifndef DLPACK_MAJOR_VERSION
typedef struct DLManagedTensorVersioned {
    struct {
        uint32_t major, minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
} DLManagedTensorVersioned;
#endif

#endif
