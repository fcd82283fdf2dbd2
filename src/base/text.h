/* A growing buffer of text or bytes, numbers as text in any locale, and whole files. */
#ifndef FG_BASE_TEXT_H
#define FG_BASE_TEXT_H

#include <fusegrad/base.h>

#include <stdarg.h>

/* A text starts as {0}. Appending never fails visibly: ask fg_text_status() once, at the end. */
typedef struct fg_text {
    char *data; /* It ends in a NUL that `length` does not count. */
    size_t length, capacity;
    bool failed;
} fg_text;

/* Adds `length` bytes for the caller to fill, or gives NULL if memory ran out. */
char *fg_text_extend(fg_text *text, size_t length);

void fg_text_append(fg_text *text, const void *bytes, size_t length);
void fg_text_put(fg_text *text, const char *string);

/* Formats as in the C locale, whatever the program's is. */
__attribute__((format(printf, 2, 3), nonnull)) void fg_text_printf(fg_text *text,
                                                                   const char *format, ...);

/* Appends a finite number, in the fewest of 15, 16 or 17 digits that read back exactly. */
void fg_text_put_number(fg_text *text, double number);

fg_status fg_text_status(const fg_text *text);
void fg_text_free(fg_text *text);

/* Hands the text over as a string if `status` and its own are both FG_OK, else frees it. */
fg_status fg_text_release(char **out, fg_text *text, fg_status status);

/* These are vsnprintf() and strtod() as in the C locale. */
__attribute__((format(printf, 3, 0))) size_t fg_format_into(char *buffer, size_t size,
                                                            const char *format, va_list arguments);
double fg_read_number(const char *string, char **end);

/* Whole-file reads and writes on descriptors. False means failure, with the cause in errno. */

bool fg_write_all(int fd, const void *bytes, size_t length);

/* Appends all that is left to read. */
bool fg_read_all(fg_text *out, int fd);

/* Fails with what errno says. */
fg_status fg_system_error(void);

#endif
