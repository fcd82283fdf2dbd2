#include "cli.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static const double QUIET_SECONDS = 0.5, FRAME_SECONDS = 0.1;

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

progress progress_start(const char *unit)
{
    return (progress){unit, isatty(STDERR_FILENO) ? seconds_now() + QUIET_SECONDS : INFINITY};
}

bool progress_show(int64_t done, int64_t total, void *user)
{
    progress *p = user;
    if (seconds_now() >= p->due) {
        fprintf(stderr, "\rfitting: %" PRId64 " of %" PRId64 " %s", done, total, p->unit);
        p->due = seconds_now() + FRAME_SECONDS;
        p->is_shown = true;
    }
    return true;
}

void progress_end(const progress *p)
{
    if (p->is_shown)
        fputs("\r\033[K", stderr);
}
