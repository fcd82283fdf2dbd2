/* What any part of the command may use: memory, numbers as text, and a line of progress. */
#ifndef FG_CLI_CLI_H
#define FG_CLI_CLI_H

#include <fusegrad/fit.h>

#include <stddef.h>

/* Allocation for a short-lived program: running out of memory ends it with a message. */

/** `pointer`, the result of any allocating call, unless it is NULL. */
void *allocated(void *pointer);

/** A zeroed array. */
void *allocate(size_t count, size_t size);

/** `array` with room for `count` elements. `capacity` at least doubles when it has to grow. */
void *reserve(void *array, size_t *capacity, size_t count, size_t size);

/* Numbers to and from text. */

/** All of `text` as a number, "inf" and "nan" included. NULL, or what is wrong, as "is ...". */
const char *parse_number(const char *text, double *value);

typedef struct numeral {
    char text[32];
} numeral;

/** The fewest digits that read back as the same number of type `dtype`. */
numeral format_number(double value, fg_dtype dtype);

/** A size for people, such as "1.5 MiB". */
numeral format_bytes(uint64_t bytes);

/* A line that shows how far a long job is, if standard error is a terminal. */

typedef struct progress {
    const char *unit;
    double due; /**< when it is next drawn */
    bool is_shown;
} progress;

progress progress_start(const char *unit);
fg_watcher progress_show;

/** Erase it. */
void progress_end(const progress *p);

#endif
