#include "command.h"

#include "cli.h"
#include "text.h"

#include <math.h>

json_t *json_from_number(double value)
{
    return allocated(isfinite(value) ? json_real(value)
                                     : json_string(format_number(value, FG_F64).text));
}

json_t *json_from_text(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    if (!string) {
        char *escaped = escape(text);
        string = json_string(escaped);
        free(escaped);
    }
    return allocated(string);
}

void json_put(json_t *object, const char *key, json_t *value)
{
    json_t *valid_key = json_from_text(key);
    if (json_object_set_new(object, json_string_value(valid_key), value) != 0)
        allocated(NULL);
    json_decref(valid_key);
}

void json_print(json_t *document)
{
    /* ASCII, because Jansson would otherwise pass on the control characters above 0x7f. */
    char *line = allocated(json_dumps(document, JSON_ENSURE_ASCII));
    puts(line);
    free(line);
    json_decref(document);
}
