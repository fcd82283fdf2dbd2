#include "matrix_market.h"

#include <err.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char BLANKS[] = " \t\r\n";

typedef struct reader {
    const char *path;
    FILE *file;
    char *line, *rest;
    size_t capacity;
    long number;
} reader;

typedef struct entry {
    int32_t row, column;
    double value;
} entry;

static _Noreturn __attribute__((format(printf, 2, 3))) void refuse(const reader *r,
                                                                   const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s, line %ld: ", r->path, r->number);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

static void *resize(void *block, int64_t count, size_t size)
{
    block = reallocarray(block, (size_t)count + 1, size);
    if (!block)
        err(EXIT_FAILURE, "%lld entries", (long long)count);
    return block;
}

/* Skips blank lines, and after the banner comments. */
static bool next_line(reader *r, bool skips_comments)
{
    while (getline(&r->line, &r->capacity, r->file) >= 0) {
        const bool is_marked = ++r->number == 1 && strncmp(r->line, "\xEF\xBB\xBF", 3) == 0;
        r->rest = r->line + (is_marked ? 3 : 0);
        r->rest += strspn(r->rest, BLANKS);
        if (*r->rest && !(skips_comments && *r->rest == '%'))
            return true;
    }
    if (ferror(r->file))
        err(EXIT_FAILURE, "%s", r->path);
    return false;
}

static char *next_word(reader *r, const char *what)
{
    char *word = strtok_r(r->rest, BLANKS, &r->rest);
    if (!word)
        refuse(r, "the %s is missing", what);
    return word;
}

static void end_line(reader *r)
{
    const char *word = strtok_r(r->rest, BLANKS, &r->rest);
    if (word && *word != '%')
        refuse(r, "'%.40s' is one word too many", word);
}

/* Gives its position among the choices, which end with NULL. */
static int next_choice(reader *r, const char *what, const char *const *choices)
{
    const char *word = next_word(r, what);
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(word, choices[i]) == 0)
            return i;
    }
    refuse(r,
           "the %s is '%.40s', but this reads only files that start like "
           "'%%%%MatrixMarket matrix coordinate real general'",
           what, word);
}

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

static double next_number(reader *r, const char *what)
{
    char *word = next_word(r, what), *end;
    double value = strtod(word, &end);
    if (end > word && (*end == 'D' || *end == 'd')) { /* Fortran's exponent */
        *end = 'e';
        value = strtod(word, &end);
    }
    if (*end || !isfinite(value))
        refuse(r, "the %s is '%.40s', and not a finite number", what, word);
    return value;
}

static int32_t next_whole(reader *r, const char *what, int64_t least, int64_t most)
{
    const double value = next_number(r, what);
    if (value != floor(value) || value < (double)least || value > (double)most)
        refuse(r, "the %s is %.17g, and not a whole number from %lld to %lld", what, value,
               (long long)least, (long long)most);
    return (int32_t)value;
}

/* Gives the factor of an entry's mirror image, or 0 if it has none. */
static int read_banner(reader *r)
{
    if (!next_line(r, false))
        errx(EXIT_FAILURE, "%s is empty", r->path);
    next_choice(r, "first word", CHOICES("%%MatrixMarket", "%MatrixMarket"));
    next_choice(r, "object", CHOICES("matrix"));
    next_choice(r, "format", CHOICES("coordinate"));
    next_choice(r, "field", CHOICES("real", "double", "integer"));
    return next_choice(r, "symmetry", CHOICES("skew-symmetric", "general", "symmetric")) - 1;
}

static entry *read_entries(reader *r, triplets *t, int32_t promised, int mirror)
{
    entry *entries = resize(NULL, 0, sizeof *entries);
    int64_t capacity = 0;
    bool has_upper = false, has_lower = false;
    for (int32_t k = 0; k < promised; k++) {
        if (!next_line(r, true))
            refuse(r, "the file ends after %d of its %d entries", k, promised);
        entry e;
        e.row = next_whole(r, "row", 1, t->n_rows) - 1;
        e.column = next_whole(r, "column", 1, t->n_columns) - 1;
        e.value = next_number(r, "value");
        end_line(r);
        has_upper |= e.row < e.column;
        has_lower |= e.row > e.column;
        if (mirror && has_upper && has_lower)
            refuse(r, "a symmetric file lists one triangle, but this one has entries in both");
        if (mirror < 0 && e.row == e.column && e.value != 0)
            refuse(r, "a skew-symmetric matrix has zeros on its diagonal");
        if (t->count + 2 > capacity)
            entries = resize(entries, capacity = 2 * capacity + 2, sizeof *entries);
        entries[t->count++] = e;
        if (mirror && e.row != e.column)
            entries[t->count++] = (entry){e.column, e.row, mirror * e.value};
    }
    if (next_line(r, true))
        refuse(r, "there are more entries than the %d that the file promised", promised);
    return entries;
}

static int by_place(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    return a->row != b->row ? a->row - b->row : a->column - b->column;
}

static void merge(triplets *t, entry *entries)
{
    const int64_t listed = t->count;
    qsort(entries, (size_t)listed, sizeof *entries, by_place);
    t->rows = resize(NULL, listed, sizeof *t->rows);
    t->columns = resize(NULL, listed, sizeof *t->columns);
    t->values = resize(NULL, listed, sizeof *t->values);
    t->count = 0;
    for (const entry *e = entries; e < entries + listed; e++) {
        if (e == entries || by_place(e - 1, e) != 0) {
            t->rows[t->count] = e->row;
            t->columns[t->count] = e->column;
            t->values[t->count++] = 0;
        }
        t->values[t->count - 1] += e->value;
    }
}

triplets read_matrix_market(const char *path)
{
    reader r = {path, fopen(path, "r")};
    triplets t = {0};
    if (!r.file)
        err(EXIT_FAILURE, "%s", path);
    const int mirror = read_banner(&r);
    if (!next_line(&r, true))
        refuse(&r, "the file ends before its sizes");
    t.n_rows = next_whole(&r, "number of rows", 0, INT32_MAX - 1);
    t.n_columns = next_whole(&r, "number of columns", 0, INT32_MAX - 1);
    const int32_t promised = next_whole(&r, "number of entries", 0, INT32_MAX - 1);
    end_line(&r);
    if (mirror && t.n_rows != t.n_columns)
        refuse(&r, "a symmetric matrix must be square");

    entry *entries = read_entries(&r, &t, promised, mirror);
    merge(&t, entries);
    free(entries);
    free(r.line);
    fclose(r.file);
    return t;
}

void free_triplets(triplets *t)
{
    free(t->rows);
    free(t->columns);
    free(t->values);
}
