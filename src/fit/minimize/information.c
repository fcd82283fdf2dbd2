#include "src/fit/minimize/minimize.h"

#include "src/fit/search.h"

/* Beaton's sweep. Among the swept rows it leaves minus the inverse, and where those meet another
 * row, how that depends on them. */
static void sweep(double *matrix, ptrdiff_t n, int k)
{
    double *own = matrix + k * n;
    const double inverse = 1 / own[k];
    for (int i = 0; i < n; i++) {
        double *row = matrix + i * n;
        const double share = row[k] * inverse;
        for (int j = 0; i != k && j < n; j++)
            row[j] = j == k ? share : row[j] - share * own[j];
    }
    for (int j = 0; j < n; j++)
        own[j] = j == k ? -inverse : own[j] * inverse;
}

/* A mark is 0, or what stands for a parameter's errors. */
static fg_stop invert(double *matrix, ptrdiff_t n, double *marks, double level)
{
    double diagonal[FG_MAX_COVARIANCE];
    fg_stop stop = FG_STOP_CONVERGED;
    for (int k = 0; k < n; k++)
        diagonal[k] = fabs(matrix[k * n + k]);
    for (int k = 0; k < n; k++) {
        const double *row = matrix + k * n;
        if (isnan(marks[k]))
            continue;
        if (row[k] > level * diagonal[k]) {
            sweep(matrix, n, k);
            continue;
        }
        if (!(row[k] >= -sqrt(level) * diagonal[k]))
            return FG_STOP_STALLED;
        stop = FG_STOP_INDETERMINATE;
        marks[k] = INFINITY;
        for (int i = 0; i < k; i++)
            marks[i] += row[i] * row[i] * diagonal[i] > level * diagonal[k] ? INFINITY : 0;
    }
    return stop;
}

static bool is_fixed(const fg_search *search, int k)
{
    return fg_lower_bound(search, k) == fg_upper_bound(search, k);
}

void fg_invert_information(fg_search *search, int n, const double *x, double *hessian, double level)
{
    double marks[FG_MAX_COVARIANCE];
    for (int k = 0; k < n; k++)
        marks[k] = x[k] <= fg_lower_bound(search, k) || x[k] >= fg_upper_bound(search, k) ? NAN : 0;
    if (search->stop <= FG_STOP_INDETERMINATE) {
        const fg_stop stop = invert(hessian, n, marks, level);
        search->stop = stop > search->stop ? stop : search->stop;
    }
    for (int i = 0; i < n; i++) {
        for (int j = 0; j <= i; j++) {
            const double mark = marks[i] + marks[j];
            const double entry = search->stop > FG_STOP_INDETERMINATE         ? NAN
                                 : is_fixed(search, i) || is_fixed(search, j) ? 0
                                 : mark == 0                                  ? -hessian[i * n + j]
                                                                              : mark;
            if (search->covariance)
                search->covariance[i * n + j] = search->covariance[j * n + i] = entry;
            if (search->errors && i == j)
                search->errors[i] = sqrt(entry);
        }
    }
}
