/* Arrays that grow. One starts as {0}, and fg_free() of `at` ends it. */
#ifndef FG_JIT_SUPPORT_LIST_H
#define FG_JIT_SUPPORT_LIST_H

#include <fusegrad/base.h>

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

#endif
