/* What every folder may use: errors, memory, lists, keys, settings and the floating-point mode. */
#ifndef FG_BASE_BASE_H
#define FG_BASE_BASE_H

#include <fusegrad/base.h>

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <xxhash.h>

/* Failing with a message. */

enum { FG_MESSAGE_BYTES = 2048 };

/* Sets this thread's last error. The arguments may include fg_last_error() itself. */
__attribute__((format(printf, 1, 2), cold)) void fg_set_error(const char *format, ...);
__attribute__((format(printf, 1, 0))) void fg_set_error_from(const char *format, va_list arguments);

/* Gives a number that changes whenever this thread's last error is set. */
unsigned fg_error_count(void);

/* This is a macro so that compilers and analyzers see which status comes back. */
#define FG_FAIL(status, ...) (fg_set_error(__VA_ARGS__), (status))

#define FG_TRY(call)                                                                               \
    do {                                                                                           \
        const fg_status tried = (call);                                                            \
        if (tried != FG_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#define FG_REQUIRE(pointer)                                                                        \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return FG_FAIL(FG_ERR_ARGUMENT, "%s is NULL", #pointer);                               \
    } while (0)

/* Opens a constructor, whose result must be NULL after any failure. */
#define FG_REQUIRE_OUT(out)                                                                        \
    do {                                                                                           \
        FG_REQUIRE(out);                                                                           \
        *(out) = NULL;                                                                             \
    } while (0)

/* Refuses a count of `what` that is negative or past `limit`. */
static inline fg_status fg_check_count(const char *what, long long count, int limit)
{
    if (count < 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "the number of %s is negative (%lld)", what, count);
    if (count > limit)
        return FG_FAIL(FG_ERR_LIMIT, "%lld %s are past the limit of %d", count, what, limit);
    return FG_OK;
}

/* Refuses a struct of options whose leading `size` is not the one that this library knows. */
static inline fg_status fg_check_struct_size(const char *name, uint32_t size, size_t known,
                                             const char *initializer)
{
    return size == known ? FG_OK
                         : FG_FAIL(FG_ERR_ARGUMENT,
                                   "%s->size is %u, but this library knows %zu: start from %s",
                                   name, size, known, initializer);
}

/* The allocator behind all of the library's host memory. */

/* Each of these returns NULL, with the last error set, if the size overflows or memory runs out. */
void *fg_allocate(size_t count, size_t size); /* The memory is zeroed. */
void *fg_allocate_aligned(size_t alignment, size_t bytes);
void *fg_reallocate(void *block, size_t count, size_t size);
char *fg_copy_string(const char *text, size_t length);

void fg_free(void *block);

/* If it is set, this is asked before each allocation. Tests use it to count and to refuse them. */
extern bool (*fg_allocation_gate)(size_t bytes);

/* Arrays that grow. A list starts as {0}, and is freed by passing its `at` to fg_free(). */

#define FG_LIST(type)                                                                              \
    struct {                                                                                       \
        type *at;                                                                                  \
        int count, capacity;                                                                       \
    }

/* These give a status, and evaluate `list` more than once. */
#define FG_MAKE_ROOM(list, more)                                                                   \
    ((more) <= (list).capacity - (list).count                                                      \
         ? FG_OK                                                                                   \
         : fg_list_grow(&(list).at, &(list).capacity, (int64_t)(list).count + (more),              \
                        sizeof *(list).at))
#define FG_APPEND(list, ...)                                                                       \
    (FG_MAKE_ROOM(list, 1) == FG_OK ? ((list).at[(list).count++] = __VA_ARGS__, FG_OK)             \
                                    : FG_ERR_NOMEM)

fg_status fg_list_grow(void *at, int *capacity, int64_t needed, size_t size);

/* Keys: 128-bit digests that stand for graphs, targets and kernels. */

typedef struct fg_key {
    uint64_t high, low;
} fg_key;

static inline fg_key fg_key_of(const void *bytes, size_t length)
{
    const XXH128_hash_t hash = XXH3_128bits(bytes, length);
    return (fg_key){hash.high64, hash.low64};
}

/* Settings from the environment. A variable that is empty counts as not set. */

/* Gives NULL if the variable is not set, or if the process runs with raised privileges. */
const char *fg_setting(const char *name);

/* Leaves `value` alone if the variable is not set, and refuses anything but a number in range. */
fg_status fg_setting_number(const char *name, long least, long most, long *value);

/* The floating-point mode. Kernels and results must not depend on which thread made them, or on a
 * caller that was linked with -ffast-math. So the library sets the mode itself while it works. */

/* Rounds to nearest and traps nothing, on this thread. Gives the state to restore. */
uint64_t fg_float_mode_enter(bool flush_subnormals);
void fg_float_mode_leave(uint64_t previous);

#endif
