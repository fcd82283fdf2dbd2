/* Charts as SVG: axes, marks and the user's text. */
#ifndef FG_CLI_FIT_SVG_H
#define FG_CLI_FIT_SVG_H

#include <stdbool.h>
#include <stdio.h>

/** Values from `low` to `high`, drawn from pixel `from` to pixel `to`. */
typedef struct axis {
    double from, to, low, high;
} axis;

axis axis_empty(double from, double to);

/** Passes over a value that is not finite. */
void axis_include(axis *a, double value);

/** Once all are included. Also gives a range to an axis of one value or none. */
void axis_pad(axis *a);

double axis_pixel(const axis *a, double value);

/** A frame with its grid, and numbers along y and optionally x. */
void svg_frame(FILE *svg, const axis *x, const axis *y, bool numbers_x);

/** Cut short past `max_width` characters. */
void svg_text(FILE *svg, double x, double y, const char *attributes, const char *text,
              int max_width);

/** Leaves out the dots that others would hide, so that the file's size has a bound. */
void svg_dots(FILE *svg, const axis *x, const axis *y, size_t count, const double *xs,
              const double *ys, const char *colour);

/** Breaks where a value is not finite, or is off the chart. */
void svg_line(FILE *svg, const axis *x, const axis *y, size_t count, const double *xs,
              const double *ys, const char *colour);

#endif
