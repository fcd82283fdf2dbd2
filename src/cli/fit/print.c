/* Results as a table for people, as CSV or as JSON. */
#include "../cli.h"
#include "../command.h"
#include "../text.h"
#include "study.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static json_t *json_of_group(const study *s, const group *g)
{
    json_t *result = json_object(), *parameters = json_object();
    for (int k = 0; k < s->all.n_parameters; k++)
        json_put(parameters, s->all.names[k],
                 json_pack("{so so}", "value", json_from_number(g->values[k]), "stderr",
                           json_from_number(g->errors[k])));
    if (g->name)
        json_put(result, "group", json_from_text(g->name));
    json_put(result, "status", json_string(fg_stop_name(g->stop)));
    json_put(result, "rss", json_from_number(g->rss));
    json_put(result, "parameters", parameters);
    json_put(result, "cost", json_from_number(g->cost));
    json_put(result, "points", json_integer(study_points(s, g)));
    json_put(result, "iterations", json_integer(g->iterations));
    return result;
}

static void print_json(const study *s)
{
    const int n = s->all.n_parameters;
    json_t *result, *list = s->settings->by ? json_array() : json_object();
    if (s->settings->by) {
        fg_stop stop = FG_STOP_CONVERGED;
        for (const group *g = s->groups; g < s->groups + s->n_groups; g++) {
            json_array_append_new(list, json_of_group(s, g));
            stop = stop == FG_STOP_CONVERGED ? g->stop : stop;
        }
        result = json_pack("{ss so}", "status", fg_stop_name(stop), "groups", list);
    } else {
        for (int i = 0; i < n; i++) {
            json_t *entries = json_object();
            for (int j = 0; j < n; j++)
                json_put(entries, s->all.names[j], json_from_number(s->covariance[i * n + j]));
            json_put(list, s->all.names[i], entries);
        }
        result = json_of_group(s, s->groups);
        json_put(result, "covariance", list);
    }
    json_put(result, "device", json_string(s->device_name));
    json_print(result);
}

/* A spreadsheet would run a cell that starts like a formula, quoted or not, so such a one gets an
 * apostrophe. A plain number is left for joins to match. */
static void print_cell(const char *text, const char *suffix)
{
    char *shown = escape(text);
    const char *start = shown + strspn(shown, " ");
    const bool is_number =
        !*suffix && !start[strspn(start, "0123456789.eE+-")] && !parse_number(start, &(double){0});
    fputs(*start && strchr("=+-@", *start) && !is_number ? "\"'" : "\"", stdout);
    for (const char *c = shown; *c; c++) {
        if (*c == '"')
            putchar('"');
        putchar(*c);
    }
    printf("%s\"", suffix);
    free(shown);
}

static void print_csv(const study *s)
{
    const fg_dtype dtype = (fg_dtype)s->settings->dtype;
    print_cell(model_labels(&s->all)->heading, "");
    fputs(",status", stdout);
    for (int k = 0; k < 2 * s->all.n_parameters; k++) {
        putchar(',');
        print_cell(s->all.names[k / 2], k % 2 ? "_stderr" : "");
    }
    puts(",rss,points,iterations");
    for (const group *g = s->groups; g < s->groups + s->n_groups; g++) {
        print_cell(g->name, "");
        printf(",%s", fg_stop_name(g->stop));
        for (int k = 0; k < s->all.n_parameters; k++)
            printf(",%s,%s", format_number(g->values[k], dtype).text,
                   format_number(g->errors[k], dtype).text);
        printf(",%s,%" PRId64 ",%d\n", format_number(g->rss, dtype).text, study_points(s, g),
               g->iterations);
    }
}

static const char *remark_on(const study *s, const group *g, int k)
{
    const double rounded = s->settings->dtype == FG_F32 ? 1e-7 * fabs(g->values[k]) : 0;
    return s->fixed[k]                             ? "fixed"
           : g->values[k] - s->lower[k] <= rounded ? "at its lower bound"
           : s->upper[k] - g->values[k] <= rounded ? "at its upper bound"
           : isinf(g->errors[k])                   ? "indeterminate"
           : isnan(g->errors[k])                   ? "unknown"
                                                   : NULL;
}

static int usual_digits(const study *s)
{
    return s->settings->dtype == FG_F32 ? 6 : 9;
}

/* Enough to show the place of each error's first digit, as for a time stamp. */
static int digits_for(const study *s, const group *g)
{
    double digits = usual_digits(s);
    for (int k = 0; k < s->all.n_parameters; k++) {
        if (g->errors[k] > 0)
            digits = fmax(digits, log10(fabs(g->values[k]) / g->errors[k]) + 3);
    }
    return (int)fmin(digits, s->settings->dtype == FG_F32 ? 8 : 15);
}

static void print_table(const study *s, const group *g)
{
    const int digits = digits_for(s, g);
    char *names[FG_MAX_FIT_PARAMETERS];
    int width = display_width("iterations");
    for (int k = 0; k < s->all.n_parameters; k++) {
        names[k] = escape(s->all.names[k]);
        width = display_width(names[k]) > width ? display_width(names[k]) : width;
    }
    printf("%-*s  %-*s  standard error\n", width, "parameter", digits + 6, "value");
    for (int k = 0; k < s->all.n_parameters; k++) {
        printf("%s%*s  %-*.*g  ", names[k], width - display_width(names[k]), "", digits + 6, digits,
               g->values[k]);
        if (remark_on(s, g, k))
            puts(remark_on(s, g, k));
        else
            printf("%.3g\n", g->errors[k]);
        free(names[k]);
    }
    printf("\n%-*s  %s\n", width, "status", fg_stop_name(g->stop));
    printf("%-*s  %d\n", width, "iterations", g->iterations);
    printf("%-*s  %" PRId64 "\n", width, "points", study_points(s, g));
    printf("%-*s  %.*g\n", width, "rss", usual_digits(s), g->rss);
    if (s->problem.loss != FG_FIT_SQUARES)
        printf("%-*s  %.*g\n", width, "cost", usual_digits(s), g->cost);
}

void study_print(const study *s)
{
    if (s->settings->json)
        print_json(s);
    else if (s->settings->by)
        print_csv(s);
    else
        print_table(s, s->groups);
}
