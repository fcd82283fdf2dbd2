/* Pasting embedded files into a kernel's source. */
#include "jit/emit/writer.h"
#include "src/base/embedded.h"

#include <stdio.h>
#include <string.h>

static int find_embedded(const char *path)
{
    int file = 0;
    while (file < fg_embedded_count && strcmp(fg_embedded_files[file].path, path) != 0)
        file++;
    return file;
}

const char *fg_embedded_text(const char *path)
{
    const int file = find_embedded(path);
    return file < fg_embedded_count ? fg_embedded_files[file].text : NULL;
}

void fg_paste(fg_writer *w, const char *path_format, ...)
{
    char name[96], path[128];
    va_list arguments;
    va_start(arguments, path_format);
    fg_format_into(name, sizeof name, path_format, arguments);
    va_end(arguments);
    const bool is_from_root = strncmp(name, "jit/", 4) == 0 || strncmp(name, "src/", 4) == 0;
    snprintf(path, sizeof path, "%s%s", is_from_root ? "" : w->prelude, name);
    const int file = find_embedded(path);
    if (file == fg_embedded_count)
        fg_line(w, "#error %s is not among the prelude_files of a meson.build", path);
    if (file == fg_embedded_count || w->pasted[file])
        return;
    w->pasted[file] = true;

    static const char directive[] = "\n#include \"";
    const char *text = fg_embedded_files[file].text;
    for (const char *line; (line = strstr(text, directive));) {
        const char *included = line + strlen(directive), *end = strchr(included, '"');
        fg_text_append(w->out, text, (size_t)(line + 1 - text));
        fg_paste(w, "%.*s", (int)(end - included), included);
        text = end + 1;
    }
    fg_text_printf(w->out, "%s\n", text);
}

void fg_paste_template(fg_writer *w)
{
    const fg_template *t = w->program->spliced_into;
    fg_line(w, "#define SPLICE_COST %u", w->program->footprint.cost);
    for (const fg_definition *d = t->definitions; d < t->definitions + t->n_definitions; d++) {
        if (d->is_dtype)
            fg_line(w, "#define %s %s", d->name, fg_dtype_name((fg_dtype)d->value));
        else
            fg_line(w, "#define %s %d", d->name, d->value);
    }
    fg_paste(w, "%s", t->path);
}
