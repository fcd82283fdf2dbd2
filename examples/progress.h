/* A progress bar on a terminal, and a run that Ctrl-C stops between two steps. */
#ifndef FG_EXAMPLES_PROGRESS_H
#define FG_EXAMPLES_PROGRESS_H

#include <stdbool.h>

/* Redraws one line of standard error, if that is a terminal. `done` is from 0 to 1. */
void show_progress(const char *label, double done, double loss);
void hide_progress(void);

/* From now on, a first SIGINT or SIGTERM only makes was_interrupted() true. */
void catch_interrupts(void);
bool was_interrupted(void);

#endif
