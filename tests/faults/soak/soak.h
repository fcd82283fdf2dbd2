/* Long runs, huge inputs and stated limits, each in a process with caps on its memory and time.
 *
 * Times are printed for reading, and no test depends on them. */
#ifndef FG_TESTS_FAULTS_SOAK_SOAK_H
#define FG_TESTS_FAULTS_SOAK_SOAK_H

#include "tests/harness.h"

/* All run, or else those that $FUSEGRAD_SOAK_ONLY lists: by name, or as "limits", "growth" or
 * "endurance". */
bool is_chosen(const char *group, const char *name);

void add_limit_tests(TCase *tests);
void add_growth_tests(TCase *tests);
void add_endurance_tests(TCase *tests);

#endif
