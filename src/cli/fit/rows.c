/* The table's rows: their responses, weights and groups. */
#include "../cli.h"
#include "../report.h"
#include "../text.h"
#include "study.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Interpreting takes less time than compiling would, and than reading the table has. */
bool study_apply(const study *s, const fg_function *f, const double *parameters,
                 const double *const *columns, int64_t count, double *results)
{
    const int n_parameters = s->all.n_parameters, n_inputs = n_parameters + s->all.n_columns;
    fg_tensor *inputs[FG_MAX_INPUTS] = {0}, *output = NULL;
    fg_device *device;
    bool ok = succeeded(fg_device_open(&device, "interp")) &&
              succeeded(fg_tensor_wrap(&output, device, FG_F64, 1, &count, NULL, results));
    for (int i = 0; ok && i < n_inputs; i++)
        ok = succeeded(i < n_parameters ? fg_tensor_number(&inputs[i], parameters[i])
                                        : fg_tensor_wrap(&inputs[i], device, FG_F64, 1, &count,
                                                         NULL, (void *)columns[i - n_parameters]));
    ok = ok && succeeded(fg_map(f, n_inputs, inputs, 1, &output, NULL));
    for (int i = 0; i < n_inputs; i++)
        fg_tensor_free(inputs[i]);
    fg_tensor_free(output);
    fg_device_close(device);
    return ok;
}

static bool parse_part(const study *s, fg_function **out, const char *text)
{
    return succeeded(fg_parse(out, text, s->all.n_parameters + s->all.n_columns,
                              (const char *const *)s->all.names));
}

static bool compute_column(const study *s, double **out, const char *text)
{
    const table *t = &s->all.data;
    const double *columns[FG_MAX_INPUTS];
    fg_function *f;
    for (int i = 0; i < s->all.n_columns; i++)
        columns[i] = t->columns[i].numbers;
    *out = allocate(t->n_rows, sizeof **out);
    const bool ok = parse_part(s, &f, text) &&
                    study_apply(s, f, s->all.values, columns, (int64_t)t->n_rows, *out);
    fg_function_free(f);
    return ok;
}

static bool compute_weights(study *s)
{
    const table *t = &s->all.data;
    const char *sigma = s->settings->sigma, *text = sigma ? sigma : s->settings->weights;
    if (!text)
        return true;
    if (!compute_column(s, &s->weights, text))
        return false;
    for (size_t row = 0; row < t->n_rows; row++) {
        const double given = s->weights[row];
        s->weights[row] = sigma ? 1 / (given * given) : given;
        if (given < 0 || !isfinite(s->weights[row]))
            return fail("%s, line %ld: %s is %g, but must be %s", table_name(t), t->lines[row],
                        sigma ? "--sigma" : "--weights", isnan(given) ? NAN : given,
                        sigma ? "positive" : "finite and not negative");
    }
    return true;
}

/* Groups */

static int by_label(const void *first, const void *second, void *labels)
{
    const size_t a = *(const size_t *)first, b = *(const size_t *)second;
    const int order = strcmp(((char **)labels)[a], ((char **)labels)[b]);
    return order ? order : (a > b) - (a < b);
}

static int by_first_row(const void *first, const void *second, void *order)
{
    const size_t a = ((size_t *)order)[((const group *)first)->first];
    const size_t b = ((size_t *)order)[((const group *)second)->first];
    return (a > b) - (a < b);
}

static void reorder(void *array, size_t size, const size_t *order, size_t count)
{
    if (!array)
        return;
    char *copy = memcpy(allocate(count, size), array, count * size);
    for (size_t row = 0; row < count; row++)
        memcpy((char *)array + row * size, copy + order[row] * size, size);
    free(copy);
}

/* Labels that differ only in their Unicode form are one group, under its first spelling. */
static void sort_into_groups(study *s, char **labels)
{
    table *t = &s->all.data;
    size_t *order = allocate(t->n_rows, sizeof *order), capacity = 0;
    char **keys = allocate(t->n_rows, sizeof *keys);
    for (size_t row = 0; row < t->n_rows; row++) {
        order[row] = row;
        keys[row] = normalized(labels[row]);
    }
    qsort_r(order, t->n_rows, sizeof *order, by_label, keys);
    for (size_t row = 0; row < t->n_rows; row++) {
        if (row == 0 || strcmp(keys[order[row]], keys[order[row - 1]]) != 0) {
            s->groups = reserve(s->groups, &capacity, (size_t)s->n_groups + 1, sizeof *s->groups);
            s->groups[s->n_groups++] = (group){labels[order[row]], (int64_t)row};
        }
        s->groups[s->n_groups - 1].length++;
    }
    qsort_r(s->groups, (size_t)s->n_groups, sizeof *s->groups, by_first_row, order);
    for (size_t row = 0; row < t->n_rows; row++)
        free(keys[row]);
    free(keys);

    for (int i = 0; i < s->all.n_columns; i++)
        reorder(t->columns[i].numbers, sizeof(double), order, t->n_rows);
    reorder(t->lines, sizeof *t->lines, order, t->n_rows);
    reorder(s->observed, sizeof *s->observed, order, t->n_rows);
    reorder(s->weights, sizeof *s->weights, order, t->n_rows);
    free(order);
}

bool study_read(study *s, const char *path)
{
    const size_t n = (size_t)s->all.n_parameters;
    s->all.label = s->settings->by;
    s->all.response = s->response_text;
    if (!model_read_data(&s->all, path, s->settings->format) ||
        !parse_part(s, &s->curve, s->curve_text) ||
        !compute_column(s, &s->observed, s->response_text) || !compute_weights(s))
        return false;
    if (s->all.label) {
        sort_into_groups(s, model_labels(&s->all)->texts);
    } else {
        s->groups = allocate((size_t)++s->n_groups, sizeof *s->groups);
        s->groups->length = (int64_t)s->all.data.n_rows;
    }
    s->values = allocate((size_t)s->n_groups, n * sizeof *s->values);
    s->errors = allocate((size_t)s->n_groups, n * sizeof *s->errors);
    for (size_t i = 0; i < (size_t)s->n_groups; i++) {
        s->groups[i].values = s->values + i * n;
        s->groups[i].errors = s->errors + i * n;
    }
    return true;
}

int64_t study_points(const study *s, const group *g)
{
    int64_t count = g->length;
    for (int64_t row = g->first; s->weights && row < g->first + g->length; row++)
        count -= s->weights[row] == 0;
    return count;
}
