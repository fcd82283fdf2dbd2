#include "src/base/base.h"

#include <stdlib.h>

const char *fg_setting(const char *name)
{
    const char *text = secure_getenv(name);
    return text && *text ? text : NULL;
}

fg_status fg_setting_number(const char *name, long least, long most, long *value)
{
    const char *text = fg_setting(name);
    if (!text)
        return FG_OK;
    char *end;
    const long number = strtol(text, &end, 10);
    if (*end || end == text || number < least || number > most)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s is '%s', but must be a whole number from %ld to %ld",
                       name, text, least, most);
    *value = number;
    return FG_OK;
}
