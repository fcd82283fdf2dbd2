/* From the command line to a problem. */
#include "../cli.h"
#include "../report.h"
#include "../text.h"
#include "study.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* These scales lose 5% of the efficiency of plain squares, where the noise is normal. */
static const struct {
    const char *name;
    fg_fit_loss loss;
    double sigmas;
} LOSSES[] = {{"squares", FG_FIT_SQUARES, 0},
              {"huber", FG_FIT_HUBER, 1.345},
              {"cauchy", FG_FIT_CAUCHY, 2.385},
              {"poisson", FG_FIT_POISSON, 0}};

/* The end of the text, or the first such mark that is not within backticks. */
static const char *find_mark(const char *text, char mark)
{
    for (bool in_backticks = false; *text && (in_backticks || *text != mark); text++)
        in_backticks ^= *text == '`';
    return text;
}

static char *trimmed(const char *first, const char *end)
{
    while (first < end && *first == ' ')
        first++;
    while (end > first && end[-1] == ' ')
        end--;
    return allocated(strndup(first, (size_t)(end - first)));
}

static int parameter_named(const model *m, const char *name)
{
    for (int k = 0; k < m->n_parameters; k++) {
        if (strcmp(m->names[k], name) == 0)
            return k;
    }
    return -1;
}

/* Each part is parsed alone first, so that a message points into what the user typed. */
static bool check_part(const char *what, const char *text, const model *all)
{
    fg_function *f;
    if (fg_parse(&f, text, 0, NULL) != FG_OK)
        return fail("in %s: %s", what, fg_last_error());
    bool ok = true;
    for (int i = 0; all && ok && i < fg_function_input_count(f); i++) {
        const char *name = fg_function_input_name(f, i);
        if (parameter_named(all, name) >= 0)
            ok = fail("%s uses the parameter %s, but may use only columns", what, quote(name).text);
    }
    fg_function_free(f);
    return ok;
}

static bool parse_formulas(study *s, const char *formula, arguments starts)
{
    const char *tilde = find_mark(formula, '~');
    const char *weighting = s->settings->sigma ? s->settings->sigma : s->settings->weights;
    const char *option = s->settings->sigma ? "--sigma" : "--weights";
    if (!*tilde)
        return misuse("expected 'RESPONSE ~ MODEL' in quotes, such as 'y ~ a*exp(-k*t)', not %s",
                      quote(formula).text);
    s->response_text = trimmed(formula, tilde);
    s->curve_text = tilde + 1 + strspn(tilde + 1, " ");
    if (!check_part("the response", s->response_text, NULL) ||
        !check_part("the model", s->curve_text, NULL) ||
        (weighting && !check_part(option, weighting, NULL)))
        return false;
    if (asprintf(&s->joined, "(%s) + (%s) + (%s)", s->curve_text, s->response_text,
                 weighting ? weighting : "0") < 0)
        s->joined = allocated(NULL);
    return model_parse(&s->all, s->joined, starts, VALUES_REQUIRED) &&
           check_part("the response", s->response_text, &s->all) &&
           (!weighting || check_part(option, weighting, &s->all));
}

/* For NAME=VALUE, or without `values` for NAME. */
static bool parse_item(study *s, const char *option, const char *item, double *values)
{
    const char *equals = find_mark(item, '=');
    if (values && !*equals)
        return misuse("--%s takes NAME=VALUE, not %s", option, quote(item).text);
    if (!values && *equals)
        return misuse("--fix takes only the name, not %s; it stays at its NAME=START",
                      quote(item).text);
    char *spelled = trimmed(item, equals), *name = copy_name(spelled, strlen(spelled));
    const int k = parameter_named(&s->all, name);
    const char *near = nearest(name, s->all.n_parameters, (const char *const *)s->all.names);
    if (k < 0)
        record_failure("--%s names %s, which is not a parameter", option, quote(name).text);
    if (k < 0 && near)
        elaborate("; did you mean %s?", quote(near).text);
    free(name);
    free(spelled);
    if (k < 0)
        return false;
    if (!values)
        return s->fixed[k] = true;
    if (isfinite(values[k]))
        return misuse("--%s is given twice for %s", option, quote(s->all.names[k]).text);
    const char *problem = parse_number(equals + 1, &values[k]);
    return (!problem && !isnan(values[k])) || fail("in --%s, %s %s", option, quote(equals + 1).text,
                                                   problem ? problem : "is no bound");
}

static bool parse_list(study *s, const char *option, const word_list *list, double *values)
{
    for (size_t i = 0; i < list->count; i++) {
        for (const char *at = list->words[i], *end; at; at = *end ? end + 1 : NULL) {
            end = find_mark(at, ',');
            char *item = trimmed(at, end);
            const bool ok = parse_item(s, option, item, values);
            free(item);
            if (!ok)
                return false;
        }
    }
    return true;
}

static bool parse_bounds(study *s)
{
    const model *m = &s->all;
    for (int k = 0; k < m->n_parameters; k++) {
        s->lower[k] = -INFINITY;
        s->upper[k] = INFINITY;
    }
    if (!parse_list(s, "lower", &s->settings->lower, s->lower) ||
        !parse_list(s, "upper", &s->settings->upper, s->upper) ||
        !parse_list(s, "fix", &s->settings->fixed, NULL))
        return false;
    for (int k = 0; k < m->n_parameters; k++) {
        const double start = m->values[k];
        if (!isfinite(start))
            return fail("the start of %s is not finite", quote(m->names[k]).text);
        if (start < s->lower[k] || start > s->upper[k])
            return fail("%s starts at %.15g, outside its bounds of %.15g to %.15g",
                        quote(m->names[k]).text, start, s->lower[k], s->upper[k]);
        s->fixed[k] |= s->lower[k] == s->upper[k];
    }
    return true;
}

static bool parse_traced_loss(study *s, const char *text)
{
    if (!strstr(text, "model"))
        return misuse("--loss takes squares, huber, cauchy, poisson or a formula of model and "
                      "observed, not %s",
                      quote(text).text);
    if (fg_parse(&s->point_loss, text, 2, (const char *const[]){"model", "observed"}) != FG_OK)
        return fail("in --loss: %s", fg_last_error());
    s->problem.loss = FG_FIT_TRACED;
    s->problem.point_loss = s->point_loss;
    return true;
}

static bool parse_loss(study *s)
{
    const fit_settings *o = s->settings;
    size_t which = 0;
    while (o->loss && which < sizeof LOSSES / sizeof *LOSSES &&
           strcmp(o->loss, LOSSES[which].name) != 0)
        which++;
    const bool is_named = which < sizeof LOSSES / sizeof *LOSSES;
    if (o->scale && !(is_named && LOSSES[which].sigmas > 0))
        return misuse("--scale is for --loss huber or cauchy");
    if (!is_named)
        return parse_traced_loss(s, o->loss);
    s->problem.loss = LOSSES[which].loss;
    if (s->problem.loss == FG_FIT_POISSON && o->sigma)
        return misuse("--loss poisson takes no --sigma, since a count's variance is its mean");
    if (LOSSES[which].sigmas == 0)
        return true;
    if (!o->scale && !o->sigma)
        return misuse("--loss %s needs --scale, the size of residual from which a point counts as "
                      "an outlier, or --sigma",
                      o->loss);
    s->problem.scale = LOSSES[which].sigmas;
    return !o->scale ||
           (!parse_number(o->scale, &s->problem.scale) && s->problem.scale > 0 &&
            isfinite(s->problem.scale)) ||
           misuse("--scale takes a positive number, not %s", quote(o->scale).text);
}

static bool parse_limit(study *s, const char *text)
{
    double limit;
    if (parse_number(text, &limit) || !(limit >= 1 && limit <= FG_MAX_FIT_EVALUATIONS) ||
        limit != floor(limit))
        return misuse("--max-evaluations takes a whole number from 1 to %d, not %s",
                      FG_MAX_FIT_EVALUATIONS, quote(text).text);
    s->problem.max_evaluations = (int)limit;
    return true;
}

static bool check_headings(const study *s)
{
    static const char *const taken[] = {"status", "rss", "points", "iterations"};
    for (int k = 0; s->settings->by && !s->settings->json && k < s->all.n_parameters; k++) {
        for (size_t i = 0; i < sizeof taken / sizeof *taken; i++) {
            if (strcmp(s->all.names[k], taken[i]) == 0)
                return fail("--by prints a column '%s' of its own; rename that parameter",
                            taken[i]);
        }
    }
    return true;
}

bool study_parse(study *s, const fit_settings *settings, const char *formula, arguments starts)
{
    const int most = settings->by ? FG_MAX_BATCH_PARAMETERS : FG_MAX_FIT_PARAMETERS;
    *s = (study){settings, .problem = FG_FIT_PROBLEM_INIT(NULL, starts.count, 0, NULL, NULL)};
    s->problem.fixed = s->fixed;
    s->problem.weights_are_absolute = settings->sigma;
    if (starts.count > most)
        return fail("%d parameters are past the limit of %d%s", starts.count, most,
                    settings->by ? " with --by" : "");
    if (!parse_formulas(s, formula, starts))
        return false;
    if (starts.count == 0)
        return misuse("fit needs a NAME=START for each of the model's parameters");
    return check_headings(s) && parse_bounds(s) && parse_loss(s) &&
           (!settings->max_evaluations || parse_limit(s, settings->max_evaluations));
}

void study_free(study *s)
{
    model_free(&s->all);
    fg_function_free(s->curve);
    fg_function_free(s->point_loss);
    free(s->joined);
    free(s->response_text);
    free(s->observed);
    free(s->weights);
    free(s->groups);
    free(s->values);
    free(s->errors);
}
