#include "src/base/base.h"

#include <string.h>

fg_status fg_list_grow(void *at, int *capacity, int64_t needed, size_t size)
{
    if (needed > INT32_MAX / 2)
        return FG_FAIL(FG_ERR_NOMEM, "out of memory: a list would have 2^30 entries");
    const int larger = (int)(needed + needed / 2) + 16;
    void *items;
    memcpy(&items, at, sizeof items);
    items = fg_reallocate(items, (size_t)larger, size);
    if (!items)
        return FG_ERR_NOMEM;
    memcpy(at, &items, sizeof items);
    *capacity = larger;
    return FG_OK;
}
