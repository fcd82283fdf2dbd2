#include "src/base/base.h"
#include "src/runtime/device/host.h"

#include <string.h>
#include <sys/mman.h>

enum { VECTOR_ALIGNMENT = 128, HUGE_PAGE = 2 << 20 };

fg_status fg_host_allocate(fg_device *device, size_t bytes, fg_contents contents, void **out)
{
    (void)device;
    const bool is_large = bytes >= 2 * (size_t)HUGE_PAGE;
    *out = fg_allocate_aligned(is_large ? HUGE_PAGE : VECTOR_ALIGNMENT, bytes);
    if (!*out)
        return FG_ERR_NOMEM;
    if (is_large)
        madvise(*out, bytes, MADV_HUGEPAGE); /* This is only advice, so it may fail. */
    if (contents == FG_ZEROS)
        memset(*out, 0, bytes);
    return FG_OK;
}

void fg_host_release(fg_device *device, void *memory)
{
    (void)device;
    fg_free(memory);
}

fg_status fg_host_copy(fg_device *device, void *to, const void *from, size_t bytes)
{
    (void)device;
    memmove(to, from, bytes);
    return FG_OK;
}
