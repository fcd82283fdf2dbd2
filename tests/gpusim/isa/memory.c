/* Loads, stores, atomics and fences. */
#include "isa/lanewise.h"
#include "machine/access.h"

/* The host, like the device, keeps the low byte first. */
static uint64_t read_value(const unsigned char *from, size_t size)
{
    uint64_t value = 0;
    copy_small(&value, from, size);
    return value;
}

static unsigned atomic_kind(const instruction *in)
{
    return in->mods.flags & BLOCK_SCOPE ? STRONG | NARROW : STRONG;
}

/* Volatile accesses count as plain ones: they order nothing, so they race like any other. */
static unsigned strength_of(const instruction *in)
{
    return in->mods.flags & (RELAXED | ACQUIRES | RELEASES) ? atomic_kind(in) : 0;
}

static reference vector_at(const warp *w, const instruction *in, int base, int lane, unsigned kind)
{
    return (reference){source(w, in, base)->at[lane] + (uint64_t)in->offsets[0], in->mods.space,
                       in->mods.count * in->mods.type.bits / 8U, kind | strength_of(in)};
}

static bool is_uniform(const lanes *value)
{
    uint64_t differences = 0;
    for (int lane = 0; lane < LANES; lane++)
        differences |= value->at[lane] ^ value->at[0];
    return differences == 0;
}

/* When a warp reads one place, its outermost lanes stand for it: whichever lane might have
 * written there, one of those two is another. */
static void load_once(warp *w, const instruction *in, reference r)
{
    const size_t size = in->mods.type.bits / 8U;
    touch(w, in, first_lane(w->active), r);
    const unsigned char *from = touch(w, in, last_lane(w->active), r);
    for (int i = 0; i < in->n_results; i++) {
        const lanes value = broadcast(extend(read_value(from + i * size, size), in->mods.type));
        write_active(w, result(w, in, i), &value);
    }
}

/* Most of what unoptimized code does is to move a variable that lies at one place in every lane's
 * frame. One check then serves the warp. This gives lane 0's bytes, or NULL for another access. */
static unsigned char *touch_frames(warp *w, const instruction *in, int base, unsigned kind)
{
    const int lane = first_lane(w->active);
    const reference r = vector_at(w, in, base, lane, kind);
    if (!is_private(r))
        return NULL;
    const uint64_t *addresses = source(w, in, base)->at, active = w->active;
    uint64_t differences = 0;
    for (uint64_t other = 0; other < LANES; other++)
        differences |= (addresses[other] ^ addresses[lane]) & -(active >> other & 1);
    return differences ? NULL : touch(w, in, lane, r) - (size_t)lane * frame_bytes(w);
}

static void load_frames(warp *w, const instruction *in, const unsigned char *from)
{
    const size_t size = in->mods.type.bits / 8U, spacing = frame_bytes(w);
    for (int i = 0; i < in->n_results; i++, from += size) {
        lanes value;
        for (size_t lane = 0; lane < LANES; lane++)
            value.at[lane] = read_value(from + lane * spacing, size);
        for (int lane = 0; lane < LANES; lane++)
            value.at[lane] = extend(value.at[lane], in->mods.type);
        write_active(w, result(w, in, i), &value);
    }
}

static void store_frames(warp *w, const instruction *in, unsigned char *to)
{
    const size_t size = in->mods.type.bits / 8U, spacing = frame_bytes(w);
    const lane_set active = w->active;
    for (int i = 0; i < in->mods.count; i++, to += size) {
        const lanes *value = source(w, in, 1 + i);
        for (size_t lane = 0; lane < LANES; lane++) {
            if (active >> lane & 1)
                copy_small(to + lane * spacing, &value->at[lane], size);
        }
    }
}

static void load(warp *w, const instruction *in)
{
    const int base = in->n_results;
    const unsigned char *in_frames = touch_frames(w, in, base, READS);
    if (in_frames) {
        load_frames(w, in, in_frames);
        return;
    }
    if (!strength_of(in) && is_uniform(source(w, in, base))) {
        load_once(w, in, vector_at(w, in, base, 0, READS));
        return;
    }
    const size_t size = in->mods.type.bits / 8U;
    for (EACH_LANE(lane, w->active)) {
        const unsigned char *from = touch(w, in, lane, vector_at(w, in, base, lane, READS));
        for (int i = 0; i < in->n_results; i++)
            result(w, in, i)->at[lane] = extend(read_value(from + i * size, size), in->mods.type);
    }
}

static void store(warp *w, const instruction *in)
{
    unsigned char *in_frames = touch_frames(w, in, 0, WRITES);
    if (in_frames) {
        store_frames(w, in, in_frames);
        return;
    }
    const size_t size = in->mods.type.bits / 8U;
    for (EACH_LANE(lane, w->active)) {
        unsigned char *to = touch(w, in, lane, vector_at(w, in, 0, lane, WRITES));
        for (int i = 0; i < in->mods.count; i++)
            copy_small(to + i * size, &source(w, in, 1 + i)->at[lane], size);
    }
}

/* The row's function gets the old value as a, and gives the new one. */
static void update(warp *w, const instruction *in)
{
    const int base = in->n_results;
    for (EACH_LANE(lane, w->active)) {
        const reference r = vector_at(w, in, base, lane, READS | WRITES | atomic_kind(in));
        unsigned char *place = touch(w, in, lane, r);
        inputs x = {read_value(place, r.size), source(w, in, base + 1)->at[lane],
                    source(w, in, base + 2)->at[lane], 0, in->mods};
        if (space_of(r) == GLOBAL)
            x.mods.flags |= FLUSHES; /* as the adders beside global memory do */

        const uint64_t value = in->form->each(x);
        copy_small(place, &value, r.size);
        if (in->n_results)
            result(w, in, 0)->at[lane] = x.a;
    }
}

static uint64_t atomic_add_real(inputs x)
{
    if (x.mods.type.bits == 64)
        return f64_bits(as_f64(x.a) + as_f64(x.b));
    return f32_bits(flushed(flushed(as_f32(x.a), x.mods) + flushed(as_f32(x.b), x.mods), x.mods));
}

/* clang-format off */
static uint64_t exchange(inputs x) { return x.b; }
static uint64_t swap_if_equal(inputs x) { return x.a == extend(x.b, x.mods.type) ? x.c : x.a; }
static uint64_t count_up(inputs x) { return x.a >= (uint32_t)x.b ? 0 : x.a + 1; }
static uint64_t count_down(inputs x) { return x.a == 0 || x.a > (uint32_t)x.b ? x.b : x.a - 1; }

static uint64_t to_generic(inputs x) { return generic_address(x.mods.space, x.a); }
static uint64_t from_generic(inputs x) { return x.a - generic_address(x.mods.space, 0); }

VECTORIZE(to_generic)
VECTORIZE(from_generic)
/* clang-format on */

/* A fence for one block counts for nothing: that would take a second set of clocks. */
static void fence(warp *w, const instruction *in)
{
    const unsigned sides = in->mods.flags & (ACQUIRES | RELEASES);
    if (in->mods.flags & BLOCK_SCOPE)
        return;
    for (EACH_LANE(lane, w->active))
        order_fence(&w->block->order, w->first_thread + lane, sides ? sides : ACQUIRES | RELEASES);
}

/* clang-format off */
#define SPACES "global|const|local|param|" SHARED_SPACE
#define SCOPES "cta|gpu|sys"
#define EVICTION "[L1::evict_normal|L1::evict_first|L1::evict_last|L1::no_allocate]"
#define STORED "b8|s8|u8|" BIT_TYPES "|" INTEGER_TYPES "|f32|f64"
#define DATA " [" SPACES "] [v2|v4] " STORED
#define ATOMIC " [relaxed|acquire|release|acq_rel] [" SCOPES "] [global|" SHARED_SPACE "] "

const form memory_forms[] = {
    {"ld [weak|volatile] [ca|cg|cs|lu|cv] [nc] " EVICTION " " PREFETCH_HINT DATA,
                                                          "v=@",   .run = load},
    {"ld relaxed|acquire " SCOPES DATA,                   "v=@",   .run = load},
    {"st [weak|volatile] [wb|cg|cs|wt] " EVICTION DATA,   "@v",    .run = store},
    {"st relaxed|release " SCOPES DATA,                   "@v",    .run = store},

    {"atom add" ATOMIC "s32|u32|u64",     "1=@1",  .run = update, .each = integer_add},
    {"atom add" ATOMIC "f32|f64",         "1=@1",  .run = update, .each = atomic_add_real},
    {"atom min" ATOMIC "s32|s64|u32|u64", "1=@1",  .run = update, .each = integer_min},
    {"atom max" ATOMIC "s32|s64|u32|u64", "1=@1",  .run = update, .each = integer_max},
    {"atom and" ATOMIC "b32|b64",         "1=@1",  .run = update, .each = bitwise_and},
    {"atom or" ATOMIC "b32|b64",          "1=@1",  .run = update, .each = bitwise_or},
    {"atom xor" ATOMIC "b32|b64",         "1=@1",  .run = update, .each = bitwise_xor},
    {"atom inc" ATOMIC "u32",             "1=@1",  .run = update, .each = count_up},
    {"atom dec" ATOMIC "u32",             "1=@1",  .run = update, .each = count_down},
    {"atom exch" ATOMIC "b32|b64",        "1=@1",  .run = update, .each = exchange},
    {"atom cas" ATOMIC BIT_TYPES,         "1=@11", .run = update, .each = swap_if_equal},

    {"red add" ATOMIC "s32|u32|u64",      "@1",    .run = update, .each = integer_add},
    {"red add" ATOMIC "f32|f64",          "@1",    .run = update, .each = atomic_add_real},
    {"red min" ATOMIC "s32|s64|u32|u64",  "@1",    .run = update, .each = integer_min},
    {"red max" ATOMIC "s32|s64|u32|u64",  "@1",    .run = update, .each = integer_max},
    {"red and" ATOMIC "b32|b64",          "@1",    .run = update, .each = bitwise_and},
    {"red or" ATOMIC "b32|b64",           "@1",    .run = update, .each = bitwise_or},
    {"red xor" ATOMIC "b32|b64",          "@1",    .run = update, .each = bitwise_xor},

    {"membar cta|gl|sys",                            "",    .run = fence},
    {"fence [sc|acq_rel|acquire|release] " SCOPES,   "",    .run = fence},
    {"cvta " SPACES " u64",                          "1=1", .run = to_generic_all},
    {"cvta to " SPACES " u64",                       "1=1", .run = from_generic_all},
    {0},
};
/* clang-format on */
