/* A hash table from keys to indices in some list. It starts as {0}. */
#ifndef FG_BASE_LOOKUP_H
#define FG_BASE_LOOKUP_H

#include "src/base/base.h"

#include <fusegrad/base.h>

#include <string.h>

typedef struct fg_lookup {
    struct fg_lookup_slot *slots;
    size_t count, capacity;
} fg_lookup;

static inline fg_key fg_key_of_name(const char *name)
{
    return fg_key_of(name, strlen(name));
}

static inline fg_key fg_key_of_address(const void *address)
{
    return fg_key_of(&address, sizeof address);
}

/* Gives -1 if the key is absent. */
int fg_lookup_find(const fg_lookup *lookup, fg_key key);

/* Adding cannot fail, but room must have been made, and the key must be absent. */
fg_status fg_lookup_make_room(fg_lookup *lookup, int more);
void fg_lookup_add(fg_lookup *lookup, fg_key key, int place);

void fg_lookup_free(fg_lookup *lookup);

#endif
