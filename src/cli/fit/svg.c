#include "svg.h"

#include "../cli.h"
#include "../text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MANY_DOTS = 1000 };

axis axis_empty(double from, double to)
{
    return (axis){from, to, INFINITY, -INFINITY};
}

static bool is_drawable(double value)
{
    return fabs(value) < 1e300; /* so that a range is finite too */
}

void axis_include(axis *a, double value)
{
    if (is_drawable(value)) {
        a->low = fmin(a->low, value);
        a->high = fmax(a->high, value);
    }
}

void axis_pad(axis *a)
{
    if (a->low > a->high)
        a->low = a->high = 0;
    const double size = fabs(a->high), range = a->high - a->low;
    const double pad = range > 1e-12 * size && range > 1e-300 ? 0.05 * range
                       : size > 1e-300                        ? 0.1 * size
                                                              : 1;
    a->low -= pad;
    a->high += pad;
}

double axis_pixel(const axis *a, double value)
{
    return a->from + (value - a->low) / (a->high - a->low) * (a->to - a->from);
}

static bool is_inside(const axis *a, double value)
{
    return value >= a->low && value <= a->high;
}

static void draw_ticks(FILE *svg, const axis *a, const axis *across, bool is_x, bool has_numbers)
{
    const double size = fmax(fabs(a->low), fabs(a->high)), range = a->high - a->low;
    const double pixels = fabs(a->to - a->from), wide = size > 100 * range ? 150 : 72;
    const double least =
        range * (is_x ? wide : fmin(36, pixels / 6)) / pixels; /* for the numbers */
    const double power = pow(10, floor(log10(least)));
    const double step = power * (least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
    const int digits = (int)fmax(6, 2 + log10(size / step));
    for (long long i = llround(ceil(a->low / step)); (double)i * step <= a->high; i++) {
        const double value = (double)i * step, at = axis_pixel(a, value);
        fprintf(svg, "<path d='M%.1f %.1f%c%.1f' stroke='#e6e6e6'/>\n", is_x ? at : across->from,
                is_x ? across->from : at, is_x ? 'V' : 'H', across->to);
        if (has_numbers)
            fprintf(
                svg,
                "<text x='%.1f' y='%.1f' text-anchor='%s' font-size='11' fill='#444'>%.*g</text>\n",
                is_x ? at : across->from - 6, is_x ? across->from + 16 : at + 4,
                is_x ? "middle" : "end", digits, value);
    }
}

void svg_frame(FILE *svg, const axis *x, const axis *y, bool numbers_x)
{
    draw_ticks(svg, x, y, true, numbers_x);
    draw_ticks(svg, y, x, false, true);
    fprintf(svg, "<path d='M%g %gH%gV%gH%gZ' fill='none' stroke='#888'/>\n", x->from, y->from,
            x->to, y->to, x->from);
}

void svg_text(FILE *svg, double x, double y, const char *attributes, const char *text,
              int max_width)
{
    char *shown = escape(text);
    const char *c = shown;
    fprintf(svg, "<text x='%g' y='%g' %s>", x, y, attributes);
    for (int width = 0; *c; c++) {
        const bool begins_character = (*c & 0xC0) != 0x80;
        if (begins_character && width++ == max_width)
            break;
        if (strchr("<>&", *c))
            fprintf(svg, "&#%d;", *c);
        else
            fputc(*c, svg);
    }
    fprintf(svg, "%s</text>\n", *c ? "…" : "");
    free(shown);
}

void svg_dots(FILE *svg, const axis *x, const axis *y, size_t count, const double *xs,
              const double *ys, const char *colour)
{
    const size_t width = (size_t)x->to / 2 + 1, height = (size_t)y->from / 2 + 1;
    bool *is_taken = allocate(width * height, sizeof *is_taken);
    fprintf(svg,
            "<path fill='none' stroke='%s' stroke-width='%d' stroke-opacity='0.7' "
            "stroke-linecap='round' d='",
            colour, count > MANY_DOTS ? 3 : 6);
    for (size_t i = 0; i < count; i++) {
        if (!is_inside(x, xs[i]) || !is_inside(y, ys[i]))
            continue;
        const double across = axis_pixel(x, xs[i]), down = axis_pixel(y, ys[i]);
        bool *cell = &is_taken[(size_t)down / 2 * width + (size_t)across / 2];
        if (!*cell)
            fprintf(svg, "M%.1f %.1fh.01\n", across, down);
        *cell = true;
    }
    fputs("'/>\n", svg);
    free(is_taken);
}

void svg_line(FILE *svg, const axis *x, const axis *y, size_t count, const double *xs,
              const double *ys, const char *colour)
{
    bool is_drawing = false;
    fprintf(svg, "<path fill='none' stroke='%s' stroke-width='1.5' stroke-linejoin='round' d='",
            colour);
    for (size_t i = 0; i < count; i++) {
        const bool is_shown = is_inside(x, xs[i]) && is_inside(y, ys[i]);
        if (is_shown)
            fprintf(svg, "%c%.1f %.1f\n", is_drawing ? 'L' : 'M', axis_pixel(x, xs[i]),
                    axis_pixel(y, ys[i]));
        is_drawing = is_shown;
    }
    fputs("'/>\n", svg);
}
