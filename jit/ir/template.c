#include "jit/ir/template.h"

#include <string.h>

void fg_define(fg_template *t, const char *name, int value)
{
    t->definitions[t->n_definitions++] = (fg_definition){name, value, false};
}

void fg_define_dtype(fg_template *t, const char *name, int dtype)
{
    t->definitions[t->n_definitions++] = (fg_definition){name, dtype, true};
}

void fg_use_helper(fg_template *t, fg_op op)
{
    t->helpers[t->n_helpers++] = op;
}

fg_key fg_template_key(const fg_template *t)
{
    int values[FG_MAX_DEFINITIONS];
    for (int i = 0; i < t->n_definitions; i++)
        values[i] = t->definitions[i].value;
    const fg_key parts[] = {fg_key_of(t->path, strlen(t->path)),
                            fg_key_of(values, (size_t)t->n_definitions * sizeof *values)};
    return fg_key_of(parts, sizeof parts);
}
