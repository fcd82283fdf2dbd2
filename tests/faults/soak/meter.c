#include "meter.h"

#include <check.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

void cap(int mib, int cpu_seconds)
{
    const rlim_t bytes = (rlim_t)mib << 20, seconds = (rlim_t)cpu_seconds;
    ck_assert(!setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes}) &&
              !setrlimit(RLIMIT_CPU, &(struct rlimit){seconds, seconds}));
}

double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static double status_mib(const char *field)
{
    char text[4096] = "";
    FILE *file = fopen("/proc/self/status", "r");
    ck_assert(file && fread(text, 1, sizeof text - 1, file) > 0 && fclose(file) == 0);
    const char *line = strstr(text, field);
    ck_assert_ptr_nonnull(line);
    return strtod(line + strlen(field), NULL) / 1024;
}

double resident_mib(void)
{
    return status_mib("VmRSS:");
}

double peak_mib(void)
{
    return status_mib("VmHWM:");
}
