/* --lines: choosing some of a file's lines. */
#include "file.h"

#include "../cli.h"
#include "../report.h"
#include "../text.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct range {
    long first, last;
} range;

static long parse_bound(const char **at, long absent)
{
    char *end;
    if (!isdigit((unsigned char)**at))
        return absent;
    const long bound = strtol(*at, &end, 10);
    *at = end;
    return bound;
}

/* Step over one range and its comma. */
static bool parse_range(range *out, const char **at)
{
    const char *start = *at;
    out->first = out->last = parse_bound(at, 1);
    if (**at == '-' || **at == ':') {
        ++*at;
        out->last = parse_bound(at, LONG_MAX);
    }
    const bool is_valid = *at > start && out->first <= out->last && (!**at || **at == ',');
    *at += **at == ',';
    return is_valid;
}

bool file_choose_lines(file *f, const char *ranges)
{
    cursor text = f->text;
    char *chosen = allocate(2 * (size_t)(text.end - text.at) + 2, 1), *end = chosen;
    long first_line = 0, previous = 0;
    const char *at = ranges;
    do {
        range next;
        if (!parse_range(&next, &at) || next.first <= previous) {
            free(chosen);
            return misuse("--lines takes rising ranges of lines from 1, such as 3,5-20,22-, not %s",
                          quote(ranges).text);
        }
        /* Lines between the ranges become comments, so that the others keep their numbers. */
        for (; text.line < next.first && text.at < text.end; skip_line(&text))
            end = first_line ? mempcpy(end, "#\n", 2) : end;
        if (text.at == text.end) {
            free(chosen);
            return fail("%s ends before line %ld, which --lines names", f->name, next.first);
        }
        const char *from = text.at;
        while (text.line <= next.last && text.at < text.end)
            skip_line(&text);
        end = mempcpy(end, from, (size_t)(text.at - from));
        first_line = first_line ? first_line : next.first;
        previous = next.last;
    } while (*at);

    free(f->bytes);
    f->bytes = chosen;
    f->text = (cursor){chosen, end, first_line};
    return true;
}
