/* Running the fits, and saying why one has failed. */
#include "../cli.h"
#include "../report.h"
#include "../text.h"
#include "study.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TENSORS = FG_MAX_INPUTS + 16 };

/* After a failure it makes no more tensors. */
typedef struct workbench {
    fg_device *device;
    fg_dtype dtype;
    fg_status status;
    int count;
    fg_tensor *tensors[MAX_TENSORS];
} workbench;

static fg_tensor *make(workbench *w, fg_dtype dtype, int rank, const int64_t *shape,
                       const void *data)
{
    if (w->status == FG_OK)
        w->status = fg_tensor_create(&w->tensors[w->count], w->device, dtype, rank, shape, data);
    return w->tensors[w->count++];
}

static fg_tensor *upload(workbench *w, int64_t length, const double *numbers)
{
    fg_tensor *t = make(w, w->dtype, 1, &length, NULL);
    if (w->status == FG_OK)
        w->status = fg_tensor_write_doubles(t, length, numbers);
    return t;
}

static void clear(workbench *w)
{
    while (w->count > 0)
        fg_tensor_free(w->tensors[--w->count]);
}

static fg_fit_problem pose(const study *s, workbench *w, const group *rows)
{
    fg_fit_problem p = s->problem;
    p.model = s->curve;
    p.n_inputs = s->all.n_columns;
    p.inputs = w->tensors;
    for (int i = 0; i < p.n_inputs; i++)
        upload(w, rows->length, s->all.data.columns[i].numbers + rows->first);
    p.observed = upload(w, rows->length, s->observed + rows->first);
    p.weights = s->weights ? upload(w, rows->length, s->weights + rows->first) : NULL;
    p.progress = progress_show;
    p.allow_f32 = w->dtype == FG_F32;
    return p;
}

static int count_free(const study *s)
{
    int count = 0;
    for (int k = 0; k < s->all.n_parameters; k++)
        count += !s->fixed[k];
    return count;
}

static bool solve_one(study *s, workbench *w, group *g)
{
    const table *t = &s->all.data;
    progress meter = progress_start("evaluations");
    fg_fit_problem problem = pose(s, w, g);
    fg_search search = FG_SEARCH_INIT(g->values);
    problem.user = &meter;
    search.lower = s->lower;
    search.upper = s->upper;
    search.errors = g->errors;
    search.covariance = s->covariance;
    memcpy(g->values, s->all.values, (size_t)problem.n_parameters * sizeof *g->values);
    const bool ok = succeeded(w->status) && succeeded(fg_fit(&problem, &search, NULL));
    progress_end(&meter);
    if (search.bad_point >= 0) /* the message starts with the point's number */
        return fail("%s, line %ld%s", table_name(t), t->lines[g->first + search.bad_point],
                    strchr(fg_last_error(), ':'));
    if (search.stop == FG_STOP_TOO_FEW_POINTS)
        return fail("%s has fewer points (%" PRId64 ") than free parameters (%d)",
                    g->name ? "it" : table_name(t), search.n_points, count_free(s));
    *g = (group){g->name,     g->first,   g->length, search.stop, search.iterations,
                 search.cost, search.rss, g->values, g->errors};
    return ok;
}

static bool download(const fg_tensor *t, double *numbers)
{
    return succeeded(fg_tensor_read_doubles(t, fg_tensor_size(t), numbers));
}

static bool collect(study *s, const fg_fit_batch *batch)
{
    const int64_t n = s->n_groups;
    int32_t *stops = allocate(2 * (size_t)n, sizeof *stops), *iterations = stops + n;
    double *costs = allocate(2 * (size_t)n, sizeof *costs), *rss = costs + n;
    const bool ok = download(batch->values, s->values) && download(batch->errors, s->errors) &&
                    download(batch->costs, costs) && download(batch->rss, rss) &&
                    succeeded(fg_tensor_read(batch->stops, stops, fg_tensor_bytes(batch->stops))) &&
                    succeeded(fg_tensor_read(batch->iterations, iterations,
                                             fg_tensor_bytes(batch->iterations)));
    for (int64_t i = 0; i < n; i++) {
        s->groups[i].stop = (fg_stop)stops[i];
        s->groups[i].iterations = iterations[i];
        s->groups[i].cost = costs[i];
        s->groups[i].rss = rss[i];
    }
    free(stops);
    free(costs);
    return ok;
}

static bool solve_groups(study *s, workbench *w)
{
    const int64_t n = s->n_groups, shape[] = {n, s->all.n_parameters};
    progress meter = progress_start("groups");
    fg_fit_problem problem = pose(s, w, &(group){.length = (int64_t)s->all.data.n_rows});
    problem.user = &meter;
    int64_t *firsts = allocate(2 * (size_t)n, sizeof *firsts), *lengths = firsts + n;
    for (int64_t i = 0; i < n; i++) {
        firsts[i] = s->groups[i].first;
        lengths[i] = s->groups[i].length;
    }
    fg_fit_batch batch = FG_FIT_BATCH_INIT(upload(w, shape[1], s->all.values), NULL);
    batch.lower = upload(w, shape[1], s->lower);
    batch.upper = upload(w, shape[1], s->upper);
    batch.firsts = make(w, FG_I64, 1, shape, firsts);
    batch.lengths = make(w, FG_I64, 1, shape, lengths);
    batch.values = make(w, w->dtype, 2, shape, NULL);
    batch.errors = make(w, w->dtype, 2, shape, NULL);
    batch.costs = make(w, w->dtype, 1, shape, NULL);
    batch.rss = make(w, w->dtype, 1, shape, NULL);
    batch.stops = make(w, FG_I32, 1, shape, NULL);
    batch.iterations = make(w, FG_I32, 1, shape, NULL);
    free(firsts);
    const bool ok = succeeded(w->status) && succeeded(fg_fit_many(&problem, &batch, NULL));
    progress_end(&meter);
    return ok && collect(s, &batch);
}

bool study_solve(study *s, fg_device *device)
{
    workbench w = {device, (fg_dtype)s->settings->dtype};
    const bool ok = s->settings->by ? solve_groups(s, &w) : solve_one(s, &w, s->groups);
    s->device_name = fg_device_name(device);
    clear(&w);
    return ok;
}

static void explain(study *s, fg_device *device, group *g)
{
    workbench w = {device, (fg_dtype)s->settings->dtype};
    const char *separator = "";
    switch (g->stop) {
    case FG_STOP_INDETERMINATE:
        record_failure("the data do not determine ");
        for (int k = 0; k < s->all.n_parameters; k++) {
            if (isinf(g->errors[k]))
                elaborate("%s%s", separator, quote(s->all.names[k]).text);
            separator = isinf(g->errors[k]) ? ", " : separator;
        }
        elaborate("; hold one with --fix, simplify the model, or try another start");
        break;
    case FG_STOP_LIMIT:
        record_failure(
            "the fit did not converge in %d evaluations; try another start, or --max-evaluations",
            s->problem.max_evaluations);
        break;
    case FG_STOP_STALLED:
        record_failure(
            "the fit did not converge: it ended at no minimum, but on a kink or a plateau, "
            "or with a parameter on its way to infinity; try another start, bounds, or another "
            "model");
        break;
    default: /* it never began, and one fit alone says why */
        record_failure("its status is %s", fg_stop_name(g->stop));
        solve_one(s, &w, g);
        clear(&w);
    }
}

bool study_check(study *s, fg_device *device)
{
    group *first = NULL;
    int64_t n_failed = 0;
    for (group *g = s->groups; g < s->groups + s->n_groups; g++) {
        if (g->stop != FG_STOP_CONVERGED && n_failed++ == 0)
            first = g;
    }
    if (!first)
        return true;
    explain(s, device, first);
    if (first->name) {
        char *cause = allocated(strdup(failure_message()));
        record_failure("%" PRId64 " of %" PRId64 " groups failed, first %s: %s", n_failed,
                       s->n_groups, quote(first->name).text, cause);
        free(cause);
    }
    return false;
}
