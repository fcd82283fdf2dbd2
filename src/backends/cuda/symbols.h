/* Filling a struct of function pointers from a library that was opened at run time. */
#ifndef FG_BACKENDS_CUDA_SYMBOLS_H
#define FG_BACKENDS_CUDA_SYMBOLS_H

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

typedef struct fg_symbol {
    const char *name;
    size_t offset;
} fg_symbol;

/* Gives the name of the first symbol that is missing, or NULL. */
static inline const char *fg_bind_symbols(void *table, void *library, const fg_symbol *symbols,
                                          size_t count)
{
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return symbols[i].name;
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
    }
    return NULL;
}

#endif
