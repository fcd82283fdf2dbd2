/* A radix sort, lowest digit first, which keeps equal keys in order. */
#include "src/runtime/device/host.h"

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

fg_order fg_order_by_key(const int32_t *keys, int64_t count, int32_t largest, int32_t *room)
{
    fg_order order = {keys, NULL};
    for (int shift = 0; shift == 0 || (int64_t)largest >> shift; shift += DIGIT_BITS) {
        int32_t *sorted = order.keys == room ? room + 2 * count : room, *units = sorted + count;
        int32_t next[DIGITS + 1] = {0};
        for (int64_t i = 0; i < count; i++)
            next[1 + (order.keys[i] >> shift) % DIGITS]++;
        for (int digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (int64_t i = 0; i < count; i++) {
            const int32_t to = next[(order.keys[i] >> shift) % DIGITS]++;
            sorted[to] = order.keys[i];
            units[to] = order.units ? order.units[i] : (int32_t)i;
        }
        order = (fg_order){sorted, units};
    }
    return order;
}
