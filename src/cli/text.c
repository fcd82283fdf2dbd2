#include "text.h"

#include "cli.h"

#include <ctype.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>
#include <wchar.h>
#include <wctype.h>

enum { MAX_SHOWN = 4 * MB_LEN_MAX + 1 }; /* one character with every byte escaped */
enum { MAX_COMPARED = 64 };              /* bytes of a word that nearest() looks at */

void use_utf8(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
}

/* Step over one character. A byte that begins none gives its own value, negated. */
static long next_character(const char **text)
{
    unsigned char first = (unsigned char)**text;
    wchar_t wide = first;
    size_t length = first < 0x80 ? 1 : mbrtowc(&wide, *text, MB_LEN_MAX, &(mbstate_t){0});
    bool valid = length <= MB_LEN_MAX;
    *text += valid ? length : 1;
    return valid ? wide : -(long)first;
}

/* Step over one character, and give its printable form and that form's length. */
static size_t show_character(char shown[MAX_SHOWN], const char **text)
{
    const char *byte = *text;
    long character = next_character(text);
    bool printable = character > 0 && !iswcntrl((wint_t)character);
    size_t length = 0;
    for (; byte < *text; byte++)
        length += (size_t)snprintf(shown + length, MAX_SHOWN - length, printable ? "%c" : "\\x%02x",
                                   (unsigned char)*byte);
    return length;
}

char *escape(const char *text)
{
    char *escaped = allocate(4 * strlen(text) + MAX_SHOWN, 1);
    for (char *end = escaped; *text;)
        end += show_character(end, &text);
    return escaped;
}

void print_text(FILE *stream, const char *text)
{
    while (*text) {
        char shown[MAX_SHOWN];
        if (*text == '\n' || *text == '\t')
            fputc(*text++, stream);
        else
            fwrite(shown, 1, show_character(shown, &text), stream);
    }
}

int display_width(const char *text)
{
    int width = 0;
    while (*text)
        width += abs(wcwidth((wchar_t)next_character(&text)));
    return width;
}

quotation quote(const char *text)
{
    quotation q = {"'"};
    size_t length = 1;
    while (*text && length + MAX_SHOWN < sizeof q.text)
        length += show_character(q.text + length, &text);
    snprintf(q.text + length, sizeof q.text - length, "%s'", *text ? "..." : "");
    return q;
}

bool is_utf8(const char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        utf8proc_int32_t character;
        const utf8proc_ssize_t n = utf8proc_iterate((const utf8proc_uint8_t *)bytes + at,
                                                    (utf8proc_ssize_t)(length - at), &character);
        if (n <= 0 || character == 0)
            return false;
        at += (size_t)n;
    }
    return true;
}

/* Text that is not UTF-8 stays as it is. */
static char *composed(const char *text, bool folds_case)
{
    const char *rest = text;
    while (*rest && isascii(*rest))
        rest++;
    if (*rest && is_utf8(rest, strlen(rest))) {
        utf8proc_uint8_t *mapped = NULL;
        utf8proc_map((const utf8proc_uint8_t *)text, 0, &mapped,
                     UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE |
                         (folds_case ? UTF8PROC_CASEFOLD : 0));
        return allocated(mapped);
    }
    char *copy = allocated(strdup(text));
    for (char *at = copy; folds_case && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

char *normalized(const char *text)
{
    return composed(text, false);
}

char *case_folded(const char *text)
{
    return composed(text, true);
}

letter_counts count_letters(const char *text)
{
    letter_counts counts = {0};
    while (*text) {
        const long character = next_character(&text);
        counts.upper += character > 0 && iswupper((wint_t)character);
        counts.lower += character > 0 && iswlower((wint_t)character);
    }
    return counts;
}

static long next_folded(const char **text)
{
    long character = next_character(text);
    return character < 0 ? character : (long)towlower((wint_t)character);
}

int compare_ignoring_case(const char *a, const char *b)
{
    for (;;) {
        long x = next_folded(&a), y = next_folded(&b);
        if (x != y || x == 0)
            return (x > y) - (x < y);
    }
}

static int min(int a, int b)
{
    return a < b ? a : b;
}

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn a into b. */
static int edit_distance(const char *a, int n_a, const char *b, int n_b)
{
    int cost[MAX_COMPARED + 1][MAX_COMPARED + 1];
    for (int i = 0; i <= n_a; i++) {
        for (int j = 0; j <= n_b; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            cost[i][j] = min(cost[i - 1][j - 1] + differ, min(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = min(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[n_a][n_b];
}

const char *nearest(const char *word, int n_choices, const char *const *choices)
{
    int length = (int)strnlen(word, MAX_COMPARED);
    int least = min(length, 3); /* replacing every letter is no slip */
    const char *best = NULL, *extended = NULL;
    for (int i = 0; i < n_choices; i++) {
        const char *choice = choices[i];
        int distance = edit_distance(word, length, choice, (int)strnlen(choice, MAX_COMPARED));
        if (distance < least) {
            least = distance;
            best = choice;
        }
        if (!extended && strncasecmp(word, choice, (size_t)length) == 0)
            extended = choice; /* such as "Time (s)" for "time" */
    }
    return best ? best : extended;
}
