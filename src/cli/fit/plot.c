/* Data, curves and residuals. A model of one column is drawn along it, and any other along its own
 * values. */
#include "../cli.h"
#include "../report.h"
#include "../text.h"
#include "study.h"
#include "svg.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEFT = 96, RIGHT = 700, TOP = 44, MIDDLE = 364, GAP = 16, BOTTOM = 500, LEGEND = 200 };
enum { CURVE_POINTS = 1200, MAX_SERIES = 8 };

/* Okabe and Ito's, which colour-blind readers can tell apart, with a darker yellow. */
static const char *const COLOURS[MAX_SERIES] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                "#e69f00", "#56b4e9", "#000000", "#999933"};

typedef struct series {
    const group *group;
    const double *xs;
    double *ys, *fitted, *residuals; /* not finite where a row has no weight */
    double curve_xs[CURVE_POINTS], curve_ys[CURVE_POINTS];
} series;

typedef struct chart {
    const study *study;
    int column; /* along x, or -1 */
    int n_series;
    series series[MAX_SERIES];
    axis x, y, residual;
} chart;

static int only_column(const study *s)
{
    fg_function *f;
    int found = -1, count = 0;
    fg_parse(&f, s->curve_text, 0, NULL);
    for (int i = 0; i < fg_function_input_count(f); i++) {
        for (int column = 0; column < s->all.n_columns; column++) {
            if (strcmp(s->all.names[s->all.n_parameters + column], fg_function_input_name(f, i)) ==
                    0 &&
                ++count)
                found = column;
        }
    }
    fg_function_free(f);
    return count == 1 && !strstr(s->curve_text, "index(") ? found : -1;
}

static bool trace_curve(chart *c, series *own, axis range)
{
    const study *s = c->study;
    const double *columns[FG_MAX_INPUTS];
    for (int i = 0; i < CURVE_POINTS; i++)
        own->curve_xs[i] = own->curve_ys[i] =
            range.low + (range.high - range.low) * i / (CURVE_POINTS - 1);
    for (int i = 0; i < s->all.n_columns; i++)
        columns[i] = own->curve_xs;
    return c->column < 0 ||
           study_apply(s, s->curve, own->group->values, columns, CURVE_POINTS, own->curve_ys);
}

static bool add_series(chart *c, const group *g)
{
    const study *s = c->study;
    const double *columns[FG_MAX_INPUTS];
    series *own = &c->series[c->n_series++];
    own->group = g;
    own->ys = allocate(3 * (size_t)g->length, sizeof *own->ys);
    own->fitted = own->ys + g->length;
    own->residuals = own->fitted + g->length;
    for (int i = 0; i < s->all.n_columns; i++)
        columns[i] = s->all.data.columns[i].numbers + g->first;
    own->xs = c->column < 0 ? own->fitted : columns[c->column];
    if (!study_apply(s, s->curve, g->values, columns, g->length, own->fitted))
        return false;

    axis range = axis_empty(0, 1);
    for (int64_t i = 0; i < g->length; i++) {
        const bool is_left_out = s->weights && s->weights[g->first + i] == 0;
        own->ys[i] = is_left_out ? NAN : s->observed[g->first + i];
        own->residuals[i] = own->ys[i] - own->fitted[i];
        axis_include(&range, is_left_out ? NAN : own->xs[i]);
        axis_include(&c->y, own->ys[i]);
        axis_include(&c->residual, own->residuals[i]);
        axis_include(&c->residual, -own->residuals[i]);
    }
    axis_include(&c->x, range.low);
    axis_include(&c->x, range.high);
    return trace_curve(c, own, range);
}

/* Curves widen the range, but a pole must not flatten the data. */
static void fit_axes(chart *c)
{
    const axis data = c->y;
    const double reach = (data.high - data.low) / 2;
    for (const series *own = c->series; own < c->series + c->n_series; own++) {
        for (const double *y = own->curve_ys; y < own->curve_ys + CURVE_POINTS; y++)
            axis_include(&c->y, *y > data.low - reach && *y < data.high + reach ? *y : NAN);
    }
    axis_pad(&c->x);
    axis_pad(&c->y);
    axis_pad(&c->residual);
}

static void draw_legend(FILE *svg, const chart *c)
{
    const study *s = c->study;
    char line[256];
    double y = TOP + 10;
    if (s->settings->by)
        svg_text(svg, RIGHT + GAP, y, "font-weight='bold'", model_labels(&s->all)->heading, 22);
    for (int i = 0; s->settings->by && i < c->n_series; i++) {
        const group *g = c->series[i].group;
        fprintf(svg, "<circle cx='%d' cy='%g' r='4' fill='%s'/>\n", RIGHT + GAP + 4, (y += 20) - 4,
                COLOURS[i]);
        svg_text(svg, RIGHT + GAP + 14, y, "", g->name, 20);
        if (g->stop != FG_STOP_CONVERGED)
            svg_text(svg, RIGHT + GAP + 14, y += 15, "fill='#b00'", fg_stop_name(g->stop), 20);
    }
    snprintf(line, sizeof line, "%" PRId64 " more, not drawn", s->n_groups - c->n_series);
    if (s->n_groups > c->n_series)
        svg_text(svg, RIGHT + GAP, y + 20, "", line, 30);
    if (s->settings->by)
        return;
    const group *g = s->groups;
    svg_text(svg, RIGHT + GAP, y, g->stop == FG_STOP_CONVERGED ? "" : "fill='#b00'",
             fg_stop_name(g->stop), 20);
    for (int k = 0; k < s->all.n_parameters && y < BOTTOM; k++) {
        snprintf(line, sizeof line, isfinite(g->errors[k]) && !s->fixed[k] ? "%.6g ± %.2g" : "%.6g",
                 g->values[k], g->errors[k]);
        svg_text(svg, RIGHT + GAP, y += 22, "font-weight='bold'", s->all.names[k], 22);
        svg_text(svg, RIGHT + GAP, y += 15, "", line, 30);
    }
}

static void draw(FILE *svg, const chart *c)
{
    static const char upright[] = "text-anchor='middle' transform='rotate(-90)'";
    const study *s = c->study;
    char *title;
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-size='13' "
            "font-family='sans-serif'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            RIGHT + LEGEND, BOTTOM + 52);
    if (asprintf(&title, "%s ~ %s", s->response_text, s->curve_text) < 0)
        title = allocated(NULL);
    svg_text(svg, LEFT, TOP - 16, "font-size='14'", title, 90);
    free(title);
    svg_text(svg, -(TOP + MIDDLE) / 2.0, 22, upright, s->response_text, 40);
    svg_text(svg, -(MIDDLE + GAP + BOTTOM) / 2.0, 22, upright, "residual", 40);
    svg_text(svg, (LEFT + RIGHT) / 2.0, BOTTOM + 40, "text-anchor='middle'",
             c->column < 0 ? "fitted value" : s->all.data.columns[c->column].heading, 70);
    svg_frame(svg, &c->x, &c->y, false);
    svg_frame(svg, &c->x, &c->residual, true);
    svg_line(svg, &c->x, &c->residual, 2, (double[]){c->x.low, c->x.high}, (double[]){0, 0},
             "#888");
    for (int i = 0; i < c->n_series; i++) {
        const series *own = &c->series[i];
        const size_t count = (size_t)own->group->length;
        svg_dots(svg, &c->x, &c->y, count, own->xs, own->ys, COLOURS[i]);
        svg_dots(svg, &c->x, &c->residual, count, own->xs, own->residuals, COLOURS[i]);
        svg_line(svg, &c->x, &c->y, CURVE_POINTS, own->curve_xs, own->curve_ys,
                 COLOURS[i + !s->settings->by]);
    }
    draw_legend(svg, c);
    fputs("</svg>\n", svg);
}

static bool save(const chart *c, const char *path)
{
    FILE *svg = fopen(path, "w");
    if (svg) {
        draw(svg, c);
        const bool is_lost = ferror(svg);
        if (fclose(svg) == 0 && !is_lost)
            return true;
    }
    return fail("cannot write the plot to %s: %s", path, strerror(errno));
}

bool study_plot(const study *s, const char *path)
{
    chart *c = allocate(1, sizeof *c);
    c->study = s;
    c->column = only_column(s);
    c->x = axis_empty(LEFT, RIGHT);
    c->y = axis_empty(MIDDLE, TOP);
    c->residual = axis_empty(BOTTOM, MIDDLE + GAP);
    bool ok = true;
    while (ok && c->n_series < s->n_groups && c->n_series < MAX_SERIES)
        ok = add_series(c, &s->groups[c->n_series]);
    fit_axes(c);
    ok = ok && save(c, path);
    for (int i = 0; i < c->n_series; i++)
        free(c->series[i].ys);
    free(c);
    return ok;
}
