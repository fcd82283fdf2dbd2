#include "src/base/base.h"
#include "src/base/text.h"

#include <string.h>

static _Thread_local char last_error[FG_MESSAGE_BYTES];
static _Thread_local unsigned error_count;

void fg_set_error_from(const char *format, va_list arguments)
{
    char message[sizeof last_error];
    fg_format_into(message, sizeof message, format, arguments);
    memcpy(last_error, message, strlen(message) + 1);
    error_count++;
}

unsigned fg_error_count(void)
{
    return error_count;
}

void fg_set_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fg_set_error_from(format, arguments);
    va_end(arguments);
}

const char *fg_last_error(void)
{
    return last_error;
}

fg_status fg_fail(fg_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fg_set_error_from(format, arguments);
    va_end(arguments);
    return status;
}
