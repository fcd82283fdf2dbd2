/* A line that shows how far a long job is, if standard error is a terminal. */
#ifndef FG_CLI_PROGRESS_H
#define FG_CLI_PROGRESS_H

#include <fusegrad/fit.h>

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
