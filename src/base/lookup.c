/* Open addressing, in a power of two of slots that are at most half full. */
#include "src/base/lookup.h"

#include "src/base/base.h"

typedef struct fg_lookup_slot {
    fg_key key;
    int place;
    bool is_taken;
} slot;

/* The slot that holds this key, or the empty one where it belongs. */
static slot *slot_for(const fg_lookup *lookup, fg_key key)
{
    for (uint64_t at = key.low;; at++) {
        slot *s = &lookup->slots[at & (lookup->capacity - 1)];
        if (!s->is_taken || (s->key.low == key.low && s->key.high == key.high))
            return s;
    }
}

int fg_lookup_find(const fg_lookup *lookup, fg_key key)
{
    const slot *s = lookup->count ? slot_for(lookup, key) : NULL;
    return s && s->is_taken ? s->place : -1;
}

void fg_lookup_add(fg_lookup *lookup, fg_key key, int place)
{
    *slot_for(lookup, key) = (slot){key, place, true};
    lookup->count++;
}

fg_status fg_lookup_make_room(fg_lookup *lookup, int more)
{
    const size_t needed = 2 * (lookup->count + (size_t)more);
    if (needed <= lookup->capacity)
        return FG_OK;
    fg_lookup larger = {.capacity = 4};
    while (larger.capacity < needed)
        larger.capacity *= 2;
    larger.slots = fg_allocate(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return FG_ERR_NOMEM;
    for (size_t i = 0; i < lookup->capacity; i++) {
        if (lookup->slots[i].is_taken)
            fg_lookup_add(&larger, lookup->slots[i].key, lookup->slots[i].place);
    }
    fg_lookup_free(lookup);
    *lookup = larger;
    return FG_OK;
}

void fg_lookup_free(fg_lookup *lookup)
{
    fg_free(lookup->slots);
}
