#include "model.h"

#include "cli.h"
#include "report.h"
#include "text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const choice decimal_choices[] = {{"point", DECIMAL_POINT}, {"comma", DECIMAL_COMMA}, {0}};

static bool is_name_byte(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

/* The parser takes pi for the constant unless told otherwise, so it is never among its names. */
static bool uses_pi(const char *formula)
{
    bool in_backticks = false;
    for (const char *at = formula; *at; at++) {
        in_backticks ^= *at == '`';
        if (!in_backticks && strncmp(at, "pi", 2) == 0 && !is_name_byte(at[2]) &&
            (at == formula || !is_name_byte(at[-1])))
            return true;
    }
    return false;
}

static bool contains(int n_names, const char *const *names, const char *name)
{
    for (int i = 0; i < n_names; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

static bool has_name(const model *m, const char *name)
{
    return contains(m->n_parameters + m->n_columns, (const char *const *)m->names, name);
}

static void add_column(model *m, const char *name)
{
    m->names[m->n_parameters + m->n_columns++] = allocated(strdup(name));
}

char *copy_name(const char *word, size_t length)
{
    bool ticked = length >= 2 && word[0] == '`' && word[length - 1] == '`';
    return allocated(ticked ? strndup(word + 1, length - 2) : strndup(word, length));
}

static bool add_parameter(model *m, const char *word, value_rule rule)
{
    const char *equals = strrchr(word, '='); /* a name may have one too, but a number cannot */
    if (equals && strchr(equals, '`'))
        equals = NULL;
    if (equals == word || (!equals && rule == VALUES_REQUIRED))
        return misuse("expected NAME=VALUE, not %s; a formula with spaces needs quotes around it",
                      quote(word).text);

    char *name = copy_name(word, equals ? (size_t)(equals - word) : strlen(word));
    bool repeated = has_name(m, name);
    m->names[m->n_parameters] = name;
    double *value = &m->values[m->n_parameters++];
    if (repeated)
        return fail("%s is given twice", quote(name).text);

    const char *problem = equals ? parse_number(equals + 1, value) : NULL;
    return !problem ||
           fail("the value of %s, %s, %s", quote(name).text, quote(equals + 1).text, problem);
}

/* A parameter that the formula lacks is a slip, which a slope of 0 would hide. */
static bool check_used(const model *m, const char *name, int n_used, const char *const *used)
{
    if (contains(n_used, used, name) || (strcmp(name, "pi") == 0 && uses_pi(m->formula)))
        return true;
    record_failure("the formula does not use %s", quote(name).text);
    const char *near = nearest(name, m->n_columns, (const char *const *)m->names + m->n_parameters);
    if (near)
        elaborate("; did you mean %s?", quote(near).text);
    return false;
}

/* Parse again, now that the inputs and their order are settled. */
static bool reparse(model *m)
{
    fg_function_free(m->function);
    return succeeded(fg_parse(&m->function, m->formula, m->n_parameters + m->n_columns,
                              (const char *const *)m->names));
}

bool model_parse(model *out, const char *formula, arguments parameters, value_rule rule)
{
    *out = (model){.formula = formula};
    if (parameters.count > FG_MAX_INPUTS)
        return fail("%d parameters are past the limit of %d", parameters.count, FG_MAX_INPUTS);
    if (!succeeded(fg_parse(&out->function, formula, 0, NULL)))
        return false;

    int n_used = fg_function_input_count(out->function);
    const char *used[FG_MAX_INPUTS];
    for (int i = 0; i < n_used; i++)
        used[i] = fg_function_input_name(out->function, i);

    out->names = allocate((size_t)parameters.count + (size_t)n_used + 1 /* pi */, sizeof(char *));
    out->values = allocate((size_t)parameters.count, sizeof(double));
    for (int i = 0; i < parameters.count; i++)
        if (!add_parameter(out, parameters.words[i], rule))
            return false;
    for (int i = 0; i < n_used; i++)
        if (!has_name(out, used[i]))
            add_column(out, used[i]);
    for (int i = 0; i < out->n_parameters; i++)
        if (!check_used(out, out->names[i], n_used, used))
            return false;
    return reparse(out);
}

static bool mark_response(model *m)
{
    fg_function *f;
    if (!succeeded(fg_parse(&f, m->response, 0, NULL)))
        return false;
    for (int i = 0; i < fg_function_input_count(f); i++)
        for (table_column *c = m->data.columns; c < m->data.columns + m->n_columns; c++)
            c->must_be_column |= strcmp(c->name, fg_function_input_name(f, i)) == 0;
    fg_function_free(f);
    return true;
}

bool model_read_data(model *m, const char *path, table_format format)
{
    bool ask_for_pi = uses_pi(m->formula) && !has_name(m, "pi");
    table *data = &m->data;
    *data = (table){.path = path, .format = format, .n_columns = m->n_columns + ask_for_pi};
    data->columns = allocate((size_t)m->n_columns + 2, sizeof *data->columns);
    for (int i = 0; i < m->n_columns; i++)
        data->columns[i].name = m->names[m->n_parameters + i];
    table_column *pi = &data->columns[m->n_columns];
    *pi = (table_column){.name = "pi", .optional = m->n_columns > 0};
    if (data->n_columns == 0)
        return fail("every name in the formula has a value, so none is left to read from %s", path);

    if (m->label)
        data->columns[data->n_columns++] = (table_column){m->label, .is_text = true};

    bool ok = (!m->response || mark_response(m)) && table_read(data);
    for (const char *note = data->notes; ok && note && *note; note = strchr(note, '\n') + 1)
        tell("%.*s", (int)strcspn(note, "\n"), note);
    if (ask_for_pi && data->missing == pi->name)
        elaborate("\nFor the constant, write 3.141592653589793.");
    else if (data->missing && data->missing != m->label)
        elaborate("\nIf %s is a parameter, give it as NAME=VALUE.", quote(data->missing).text);
    const char *near = data->missing
                           ? nearest(data->missing, m->n_parameters, (const char *const *)m->names)
                           : NULL;
    if (near && strlen(near) > 2) /* or any short name would be near */
        elaborate(" Or did you mean the parameter %s?", quote(near).text);
    if (!ok || !ask_for_pi || !pi->heading)
        return ok;

    tell("pi is read from column %s; for the constant, write 3.141592653589793",
         quote(pi->heading).text);
    add_column(m, "pi");
    return reparse(m);
}

const table_column *model_labels(const model *m)
{
    return &m->data.columns[m->data.n_columns - 1];
}

void model_free(model *m)
{
    table_free(&m->data);
    free(m->data.columns);
    for (int i = 0; i < m->n_parameters + m->n_columns; i++)
        free(m->names[i]);
    free(m->names);
    free(m->values);
    fg_function_free(m->function);
}
