#include "src/kernels/reference.h"
#include "src/kernels/softmax/softmax.h"

typedef struct row {
    const fg_softmax_job *job;
    int64_t index[FG_MAX_RANK];
} row;

#define EACH_INDEX(r, length) for ((r)->index[0] = 0; (r)->index[0] < (length); (r)->index[0]++)

static double load(const row *r, const fg_rows *t)
{
    return fg_host_load(t->data, t->dtype, fg_offset_at(r->index, t->strides, r->job->rank));
}

static void store(const row *r, double value)
{
    const fg_rows *t = &r->job->result;
    fg_host_store(t->data, t->dtype, fg_offset_at(r->index, t->strides, r->job->rank), value);
}

static double greatest_value(row *r)
{
    double greatest = -INFINITY;
    EACH_INDEX (r, r->job->extents[0]) {
        const double x = load(r, &r->job->values);
        greatest = x > greatest || isnan(x) ? x : greatest;
    }
    return greatest;
}

static double below(const row *r, double greatest)
{
    const double x = load(r, &r->job->values);
    return x == greatest && x != -INFINITY ? 0 : greatest == -INFINITY ? x : x - greatest;
}

/* Summed plainly in double, a long row of f64 would lose more than the compiled kernels do. */
static double sum_of_exponentials(row *r, double greatest)
{
    long double sum = greatest == -INFINITY;
    EACH_INDEX (r, r->job->extents[0])
        sum += exp(below(r, greatest));
    return (double)sum;
}

static double sum_of_cotangents(row *r)
{
    long double sum = 0;
    EACH_INDEX (r, r->job->extents[0]) {
        const double y = load(r, &r->job->values), dy = load(r, &r->job->cotangent);
        sum += r->job->is_log ? dy : y == 0 ? 0 : y * dy;
    }
    return (double)sum;
}

static void forward(row *r)
{
    const double greatest = greatest_value(r);
    const double sum = sum_of_exponentials(r, greatest);
    EACH_INDEX (r, r->job->extents[0])
        store(r, r->job->is_log ? below(r, greatest) - log(sum) : exp(below(r, greatest)) / sum);
}

static void backward(row *r)
{
    const fg_softmax_job *job = r->job;
    const bool is_masked = job->is_log && greatest_value(r) == -INFINITY;
    const double sum = sum_of_cotangents(r);
    EACH_INDEX (r, job->extents[0]) {
        const double y = load(r, &job->values), dy = load(r, &job->cotangent);
        store(r, job->is_log ? (is_masked ? 0 : dy - exp(y) * sum) : y == 0 ? 0 : y * (dy - sum));
    }
}

static void run(const fg_prewritten_step *step, void *scratch)
{
    (void)scratch;
    row r = {step->job};
    for (int64_t number = 0; r.job->extents[0] > 0 && number < r.job->rows; number++) {
        fg_unravel(r.index, number, r.job->extents, 1, r.job->rank);
        (r.job->is_backward ? backward : forward)(&r);
    }
}

static fg_status launch(fg_device *device, const fg_prewritten_step *step, void *scratch)
{
    return fg_run_reference(device, step, scratch, run);
}

const fg_implementation fg_softmax_reference = {NULL, NULL, launch};
