/* Each model has its twin in ../fitting.py. Both fits have the default settings. */
#include "fitting.h"

enum { SPOT = 5, PEAKS = 8 };

static fg_expr spot(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr squares =
        fg_add(fg_square(fg_sub(in[5], in[1])), fg_square(fg_sub(in[6], in[2])));
    return fg_add(fg_mul(in[0], fg_exp(fg_mul(squares, fg_div(-0.5, fg_square(in[3]))))), in[4]);
}

static fg_status trace_spot(fg_function **out)
{
    return fg_trace(out, spot, SPOT + 2, NULL);
}

static fg_status trace_peaks(fg_function **out)
{
    static const char *const names[] = {"a", "k", "b", "m", "s", "c", "n", "t", "x"};
    return fg_parse(out, "a*exp(-k*x) + b*exp(-(x - m)^2/s^2) + c*exp(-(x - n)^2/t^2)", PEAKS + 1,
                    names);
}

static void bind(job *j)
{
    while (job_has_input(j, j->inputs.count))
        append(&j->inputs, job_load(j, j->inputs.count));
    append(&j->results, job_like(j, j->inputs.at[0]));
}

static fg_status fit_spots(const job *j)
{
    fg_tensor *const *in = j->inputs.at;
    return fg_fit_many(&(fg_fit_problem)FG_FIT_PROBLEM_INIT(j->function, SPOT, 2, in + 1, in[3]),
                       &(fg_fit_batch)FG_FIT_BATCH_INIT(in[0], j->results.at[0]), NULL);
}

static fg_status fit_peaks(const job *j)
{
    fg_tensor *const *in = j->inputs.at;
    double values[PEAKS];
    fg_search search = FG_SEARCH_INIT(values);
    require(fg_tensor_read(in[0], values, sizeof values));
    require(fg_fit(&(fg_fit_problem)FG_FIT_PROBLEM_INIT(j->function, PEAKS, 1, in + 1, in[2]),
                   &search, NULL));
    if (search.stop != FG_STOP_CONVERGED)
        die("the fit ended as %s", fg_stop_name(search.stop));
    return fg_tensor_write(j->results.at[0], values, sizeof values);
}

const workload *find_fitting(const char *kind)
{
    static const workload workloads[] = {
        {"fit-batch", bind, trace_spot, fit_spots, .max_launches = 1},
        {"fit-large", bind, trace_peaks, fit_peaks},
    };
    return find_among(sizeof workloads / sizeof *workloads, workloads, kind);
}
