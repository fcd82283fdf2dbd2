#include "soak.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool is_chosen(const char *group, const char *name)
{
    const char *chosen = getenv("FUSEGRAD_SOAK_ONLY");
    return !chosen || strstr(chosen, group) || strstr(chosen, name);
}

void add_tests(TCase *tests)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    tcase_set_timeout(tests, 1200);
    add_limit_tests(tests);
    add_growth_tests(tests);
    add_endurance_tests(tests);
}
