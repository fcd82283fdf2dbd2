#include "cli.h"

#include <stdio.h>
#include <stdlib.h>

void *allocated(void *pointer)
{
    if (!pointer) {
        fputs("fusegrad: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return pointer;
}

void *allocate(size_t count, size_t size)
{
    return allocated(calloc(count ? count : 1, size));
}

void *reserve(void *array, size_t *capacity, size_t count, size_t size)
{
    if (count <= *capacity)
        return array;
    *capacity = count > 2 * *capacity ? count : 2 * *capacity;
    return allocated(reallocarray(array, *capacity, size));
}
