#include "src/base/base.h"

#include <stdlib.h>
#include <string.h>

bool (*fg_allocation_gate)(size_t bytes);

/* Never 0, for which the C library may return NULL. Saturates, so that an overflow is refused. */
static size_t byte_count(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return SIZE_MAX;
    return bytes ? bytes : 1;
}

static bool is_allowed(size_t bytes)
{
    return bytes <= PTRDIFF_MAX && (!fg_allocation_gate || fg_allocation_gate(bytes));
}

static void *checked(void *block, size_t bytes)
{
    if (!block)
        fg_set_error("out of memory: could not allocate %zu bytes", bytes);
    return block;
}

void *fg_allocate(size_t count, size_t size)
{
    const size_t bytes = byte_count(count, size);
    return checked(is_allowed(bytes) ? calloc(1, bytes) : NULL, bytes);
}

void *fg_allocate_aligned(size_t alignment, size_t bytes)
{
    void *block = NULL;
    if (is_allowed(bytes) && posix_memalign(&block, alignment, byte_count(1, bytes)) != 0)
        block = NULL;
    return checked(block, bytes);
}

void *fg_reallocate(void *block, size_t count, size_t size)
{
    const size_t bytes = byte_count(count, size);
    return checked(is_allowed(bytes) ? realloc(block, bytes) : NULL, bytes);
}

char *fg_copy_string(const char *text, size_t length)
{
    char *copy = fg_allocate(length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

void fg_free(void *block)
{
    free(block);
}

void fg_string_free(char *text)
{
    fg_free(text);
}
