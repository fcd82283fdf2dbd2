/* Failing with a message. */
#ifndef FG_JIT_SUPPORT_STATUS_H
#define FG_JIT_SUPPORT_STATUS_H

#include <fusegrad/base.h>

#include <stdarg.h>

enum { FG_MESSAGE_BYTES = 2048 };

/* Sets this thread's last error. The arguments may include fg_last_error() itself. */
__attribute__((format(printf, 1, 2), cold)) void fg_set_error(const char *format, ...);
__attribute__((format(printf, 1, 0))) void fg_set_error_from(const char *format, va_list arguments);

/* It changes whenever this thread's last error is set. */
unsigned fg_error_count(void);

/* A macro, so that compilers and analyzers see which status comes back. */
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

/* For a struct of options that starts with its own size. */
static inline fg_status fg_check_struct_size(const char *name, uint32_t size, size_t known,
                                             const char *initializer)
{
    return size == known ? FG_OK
                         : FG_FAIL(FG_ERR_ARGUMENT,
                                   "%s->size is %u, but this library knows %zu: start from %s",
                                   name, size, known, initializer);
}

#endif
