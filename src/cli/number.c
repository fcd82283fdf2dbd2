#include "cli.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

const char *parse_number(const char *text, double *value)
{
    char *end;
    errno = 0;
    *value = strtod(text, &end);
    if (end == text || *end)
        return "is not a number";
    if (errno == ERANGE && isinf(*value)) /* subnormals set ERANGE too */
        return "is too large for a double";
    return NULL;
}

numeral format_number(double value, fg_dtype dtype)
{
    numeral n = {"nan"}; /* printf would show its sign */
    if (isnan(value))
        return n;

    /* %g drops trailing zeros, so starting at the digits that every normal number keeps loses
     * nothing, and 1200 does not become 1.2e+03. */
    bool single = dtype == FG_F32;
    int digits = fabs(value) < (single ? FLT_MIN : DBL_MIN) ? 1 : single ? FLT_DIG : DBL_DIG;
    for (; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(n.text, sizeof n.text, "%.*g", digits, value);
        if ((single ? strtof(n.text, NULL) : strtod(n.text, NULL)) == value)
            break;
    }
    return n;
}

numeral format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 1024; unit++)
        size /= 1024;

    numeral n;
    snprintf(n.text, sizeof n.text, "%.*f %s", size == floor(size) ? 0 : 1, size, units[unit]);
    return n;
}
