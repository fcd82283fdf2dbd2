/* A whole file in memory, since finding the header takes several passes and a pipe allows one. */
#ifndef FG_CLI_TABLE_FILE_H
#define FG_CLI_TABLE_FILE_H

#include "rows.h"

enum { MAX_FILE_GIB = 2 };

typedef struct file {
    const char *name; /**< for messages */
    char *bytes;      /**< for free(), on failure too */
    cursor text;      /**< past any byte-order mark */
} file;

/** How messages name it. */
const char *file_name(const char *path);

/** Read `path`, or standard input for "-". */
bool file_load(file *out, const char *path);

#endif
