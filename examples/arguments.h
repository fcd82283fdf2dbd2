/* Numbers from the command line. A bad one ends the program, with the option's name. */
#ifndef FG_EXAMPLES_ARGUMENTS_H
#define FG_EXAMPLES_ARGUMENTS_H

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static inline long long whole_argument(const char *name, const char *text, long long least,
                                       long long most)
{
    char *end;
    errno = 0;
    const long long value = strtoll(text, &end, 10);
    if (end == text || end[strspn(end, " \t\r\n")] || errno || value < least || value > most)
        errx(EXIT_FAILURE, "%s is '%s', and not a whole number from %lld to %lld", name, text,
             least, most);
    return value;
}

static inline double real_argument(const char *name, const char *text, double least, double most)
{
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most))
        errx(EXIT_FAILURE, "%s is '%s', and not a number from %g to %g", name, text, least, most);
    return value;
}

#endif
