#include "reader.h"

#include "../cli.h"
#include "decimal.h"

#include <ctype.h>
#include <string.h>

bool looks_numeric(const char *cell)
{
    const char *digits = cell + strspn(cell, "+-.,<>=~(' $€£¥≤≥");
    if (isdigit((unsigned char)*digits)) {
        bool is_reciprocal = strncmp(digits, "1/", 2) == 0 && !isdigit((unsigned char)digits[2]);
        return !is_reciprocal && strncmp(digits, "10^", 3) != 0;
    }
    if ((unsigned char)*cell >= 0x80)
        return has_typographic_digits(cell);
    double value;
    return *digits && strchr("nNiI", *digits) && !parse_number(cell, &value); /* nan or inf */
}

bool is_among(const char *word, const char *list)
{
    size_t length = strlen(word);
    if (length == 0 || strchr(word, ' '))
        return false;
    for (const char *at = list; (at = strstr(at, word)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

bool marks_missing_value(const char *cell)
{
    static const char words[] = " na n/a n.a. nd n.d. null none nil missing absent unknown pending "
                                "error err failed invalid over overflow ovrflw overload "
                                "undetermined bdl blq lod loq tbd ";
    if (strchr("#<>", *cell) || !cell[strspn(cell, "-.?*–—")])
        return *cell;

    char lowered[16] = "";
    if (strlen(cell) >= sizeof lowered || strcmp(cell, "nA") == 0) /* Those are nanoamperes. */
        return false;
    for (size_t i = 0; cell[i]; i++)
        lowered[i] = (char)tolower((unsigned char)cell[i]);
    return is_among(lowered, words);
}
