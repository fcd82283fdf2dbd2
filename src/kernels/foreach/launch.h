/* One launch for several calls of one kernel. The host and the kernel both include this file.
 *
 * Each call has a row in a table among the kernel's parameters: a head, the extents of its items,
 * and those words of its arguments that differ from call to call. The other words come from the
 * kernel's own `arguments`. Parameters are copied as a launch is queued, so nothing has to wait. */
#ifndef FG_KERNELS_FOREACH_LAUNCH_H
#define FG_KERNELS_FOREACH_LAUNCH_H

enum {
    FG_FOREACH_THREADS = 256,
    FG_FOREACH_GROUP = 4,
    FG_FOREACH_BLOCK_ITEMS = 4096,
    FG_FOREACH_MAX_WORDS = 128, /* A call's arguments take at most this many. */
    FG_FOREACH_PARAMETER_BYTES = 4096,
};

typedef struct fg_foreach_head {
    unsigned end_block; /* The call has the blocks from the last row's end up to this. */
    unsigned is_aligned;
    void *sums; /* Each of those blocks has a row here, if the call has sums. */
} fg_foreach_head;

/* The table follows this, and takes all the parameter bytes that the arguments leave. */
typedef struct fg_foreach_layout {
    int n_rows, row_words;
    /* Each word of the arguments has a bit. */
    unsigned long long varies[FG_FOREACH_MAX_WORDS / 64];
} fg_foreach_layout;

#define FG_FOREACH_TABLE_WORDS(argument_bytes)                                                     \
    ((FG_FOREACH_PARAMETER_BYTES - sizeof(fg_foreach_layout) - (argument_bytes)) / 8)

#endif
