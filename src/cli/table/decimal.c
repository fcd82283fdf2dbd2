#include "decimal.h"

#include "../cli.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define DIGITS "0123456789"

enum { MAX_FORMATTED = 64 }; /* A number that is formatted for people has fewer bytes. */

/* The length of the first of `choices` that `text` begins with, or 0. */
static size_t prefix_length(const char *text, const char *const *choices)
{
    while (*choices && strncmp(text, *choices, strlen(*choices)) != 0)
        choices++;
    return *choices ? strlen(*choices) : 0;
}

static size_t sign_length(const char *text)
{
    static const char *const signs[] = {"+", "-", "\u2212", "\u2013", NULL};
    return prefix_length(text, signs);
}

/* What follows a sign and one to three digits that could be a number's first group, or NULL. */
static const char *after_first_group(const char *cell)
{
    cell += sign_length(cell);
    size_t n_digits = strspn(cell, DIGITS);
    return n_digits >= 1 && n_digits <= 3 && *cell != '0' ? cell + n_digits : NULL;
}

/* The end of a number's whole part, if that has separators that cannot be decimal marks. */
static const char *after_groups(const char *cell)
{
    static const char *const separators[] = {",",      ".",      " ",      "'", "\u2019",
                                             "\u00a0", "\u202f", "\u2009", NULL};
    const char *first = after_first_group(cell), *at = first;
    const size_t length = first ? prefix_length(first, separators) : 0;
    int n_separators = 0;
    for (; length && strncmp(at, first, length) == 0 && strspn(at + length, DIGITS) == 3;
         n_separators++)
        at += length + 3;
    if (n_separators == 0)
        return NULL;
    if (!*at)
        return n_separators > 1 || !strchr(".,", *first) ? at : NULL;
    return *at != *first && strchr(".,", *at) && !at[1 + strspn(at + 1, DIGITS)] ? at : NULL;
}

decimal_mark mark_of(const char *cell)
{
    const char *mark = strpbrk(cell, ".,");
    if (!mark)
        return DECIMAL_UNKNOWN;
    const char *whole_end = after_groups(cell);
    const bool separates_thousands = whole_end && mark < whole_end;
    return (*mark == '.') != separates_thousands ? DECIMAL_POINT : DECIMAL_COMMA;
}

static const char *parse_either_mark(char *cell, double *value)
{
    char *comma = strchr(cell, ',');
    if (!comma)
        return parse_number(cell, value);
    *comma = '.';
    const char *problem = parse_number(cell, value);
    *comma = ',';
    return problem;
}

const char *parse_decimal(char *cell, double *value)
{
    const char *problem = parse_either_mark(cell, value);
    if (!problem || strlen(cell) >= MAX_FORMATTED)
        return problem;
    const char *whole_end = after_groups(cell), *at = cell + sign_length(cell);
    if (!whole_end && at <= cell + 1)
        return problem;

    char plain[MAX_FORMATTED + 1], *end = plain;
    *end++ = at > cell && *cell != '+' ? '-' : '+';
    for (; *at; at++)
        if (!whole_end || at >= whole_end || strchr(DIGITS, *at))
            *end++ = *at;
    *end = '\0';
    return parse_either_mark(plain, value);
}

bool is_decimal(char *cell)
{
    if (isalpha((unsigned char)*cell) && !strchr("nNiI", *cell)) /* Most text ends here. */
        return false;
    double value;
    return !parse_decimal(cell, &value);
}

bool could_be_thousands(const char *number)
{
    const char *mark = after_first_group(number);
    return mark && (*mark == '.' || *mark == ',') && strspn(mark + 1, DIGITS) == 3 && !mark[4];
}

bool has_digit_groups(const char *cell)
{
    const char *rest = after_first_group(cell);
    if (!rest)
        return false;
    rest += strspn(rest, ".,' \u00a0\u202f"); /* no-break spaces, wide and narrow */
    return strspn(rest, DIGITS) == 3;
}

bool has_typographic_digits(const char *cell)
{
    wchar_t first;
    return mbtowc(&first, cell, strlen(cell)) > 1 && wcschr(L"−–－０１２３４５６７８９", first);
}
