#include "src/base/text.h"

#include "src/base/base.h"

#include <float.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The C library keeps one built-in object for "C", so this neither allocates nor fails. */
static locale_t enter_c_locale(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t previous)
{
    freelocale(uselocale(previous));
}

char *fg_text_extend(fg_text *text, size_t length)
{
    if (text->failed)
        return NULL;
    if (length >= text->capacity - text->length) {
        const size_t capacity = 2 * text->length + length + 256;
        char *data = fg_reallocate(text->data, capacity, 1);
        if (!data) {
            text->failed = true;
            return NULL;
        }
        text->data = data;
        text->capacity = capacity;
    }
    char *added = text->data + text->length;
    text->length += length;
    text->data[text->length] = '\0';
    return added;
}

void fg_text_append(fg_text *text, const void *bytes, size_t length)
{
    char *added = fg_text_extend(text, length);
    if (added && length)
        memcpy(added, bytes, length);
}

void fg_text_put(fg_text *text, const char *string)
{
    fg_text_append(text, string, strlen(string));
}

size_t fg_format_into(char *buffer, size_t size, const char *format, va_list arguments)
{
    const locale_t previous = enter_c_locale();
    const int length = vsnprintf(buffer, size, format, arguments);
    leave_c_locale(previous);
    return (size_t)length;
}

void fg_text_printf(fg_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const size_t length = fg_format_into(NULL, 0, format, arguments);
    va_end(arguments);

    char *added = fg_text_extend(text, length);
    if (added) {
        va_start(arguments, format);
        fg_format_into(added, length + 1, format, arguments);
        va_end(arguments);
    }
}

void fg_text_put_number(fg_text *text, double number)
{
    const locale_t previous = enter_c_locale();
    char digits[40];

    for (int precision = DBL_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, number);
        if (strtod(digits, NULL) == number)
            break;
    }
    leave_c_locale(previous);
    fg_text_put(text, digits);
}

fg_status fg_text_status(const fg_text *text)
{
    return text->failed ? FG_FAIL(FG_ERR_NOMEM, "out of memory while writing text") : FG_OK;
}

void fg_text_free(fg_text *text)
{
    fg_free(text->data);
    *text = (fg_text){0};
}

fg_status fg_text_release(char **out, fg_text *text, fg_status status)
{
    fg_text_extend(text, 0); /* Even empty text must be a string. */
    if (status == FG_OK)
        status = fg_text_status(text);
    if (status != FG_OK)
        fg_text_free(text);
    *out = text->data;
    return status;
}

double fg_read_number(const char *string, char **end)
{
    const locale_t previous = enter_c_locale();
    const double number = strtod(string, end);
    leave_c_locale(previous);
    return number;
}
