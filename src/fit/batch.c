/* A batch of fits: checking its tensors, and launching its kernel. */
#include "src/base/base.h"
#include "src/fit/problem.h"
#include "src/kernels/fit/fit.h"
#include "src/kernels/operands.h"
#include "src/runtime/bind/bind.h"

#include <time.h>

_Static_assert(sizeof(fg_fit_job) <= FG_JOB_BYTES, "a pass has room for it");

enum {
    MAX_INPUTS = FG_MAX_FIT_DATA + FG_TRIANGLE(FG_MAX_BATCH_PARAMETERS) + 1,
    MAX_SUMS = FG_N_SUMS(FG_MAX_BATCH_PARAMETERS),
    FIRST_CHUNK = 64,
};

static const double CHUNK_SECONDS = 0.1;

static const struct {
    const char *name;
    size_t field;
    int n_parameter_axes;
    bool holds_integers;
} MAPS[FG_N_MAPS] = {
#define MAP(id, name, ...) [FG_MAP_##id] = {#name, offsetof(fg_fit_batch, name), __VA_ARGS__}
    MAP(START, start, 1),
    MAP(LOWER, lower, 1),
    MAP(UPPER, upper, 1),
    MAP(MASK, mask, 0, true),
    MAP(FIRSTS, firsts, 0, true),
    MAP(LENGTHS, lengths, 0, true),
    MAP(VALUES, values, 1),
    MAP(ERRORS, errors, 1),
    MAP(COVARIANCE, covariance, 2),
    MAP(STOPS, stops, 0, true),
    MAP(ITERATIONS, iterations, 0, true),
    MAP(COSTS, costs, 0),
    MAP(RSS, rss, 0),
#undef MAP
};

typedef struct launcher {
    fg_fit_problem problem;
    fg_fit_data data;
    fg_operands operands;
    fg_fit_job job;
    fg_shape fits, items; /* the second ends in the samples, and has at least two axes */
    const fg_options *options;
    fg_function *terms;
    fg_tensor views[FG_MAX_FIT_DATA], parameter, term;
    fg_tensor *inputs[MAX_INPUTS], *outputs[MAX_SUMS];
} launcher;

/* Maps */

static fg_tensor *tensor_at(const fg_fit_batch *given, int which)
{
    return *(fg_tensor *const *)((const char *)given + MAPS[which].field);
}

static fg_status find_type(int *type, int which, fg_dtype dtype)
{
    *type = dtype == FG_F32   ? FG_MAP_F32
            : dtype == FG_F64 ? FG_MAP_F64
            : dtype == FG_I32 ? FG_MAP_I32
            : dtype == FG_I64 ? FG_MAP_I64
                              : FG_MAP_BYTE;
    const bool is_byte = dtype == FG_U8 || (dtype == FG_BOOL && which == FG_MAP_MASK);
    if (*type == FG_MAP_BYTE ? is_byte && MAPS[which].holds_integers
                             : (*type >= FG_MAP_I32) == MAPS[which].holds_integers)
        return FG_OK;
    return FG_FAIL(FG_ERR_ARGUMENT, "%s is %s, but must be %s", MAPS[which].name,
                   fg_dtype_name(dtype),
                   MAPS[which].holds_integers ? "i32, i64 or u8" : "f32 or f64");
}

static fg_status add_map(launcher *b, int which, fg_tensor *t)
{
    const int inner = MAPS[which].n_parameter_axes;
    const bool is_written = which >= FG_MAP_VALUES;
    fg_fit_map *map = &b->job.maps[which];
    fg_shape whole = b->fits;
    while (whole.rank < b->fits.rank + inner)
        whole.extents[whole.rank++] = b->data.problem->n_parameters;
    if (!(is_written ? fg_shapes_equal : fg_broadcasts_to)(&t->shape, &whole))
        return FG_FAIL(FG_ERR_SHAPE, "%s has shape %s, but must %s %s", MAPS[which].name,
                       fg_describe(&t->shape).text, is_written ? "have" : "broadcast to",
                       fg_describe(&whole).text);
    FG_TRY(find_type(&map->type, which, t->dtype));
    map->data = t->data;
    for (int back = 0; back < t->shape.rank; back++) {
        const int axis = t->shape.rank - 1 - back;
        *(back < inner ? &map->parameter_strides[back] : &map->strides[back - inner]) =
            t->shape.extents[axis] == 1 ? 0 : t->strides[axis];
    }
    const bool may_be_in_place = which == FG_MAP_START || which == FG_MAP_VALUES;
    fg_operands_add(&b->operands, MAPS[which].name, t,
                    FG_ANY_TYPE | (is_written ? FG_WRITTEN : 0) |
                        (may_be_in_place ? FG_ELEMENTWISE : 0));
    return FG_OK;
}

static fg_status add_maps(launcher *b, const fg_fit_batch *given)
{
    FG_REQUIRE(given->start);
    FG_REQUIRE(given->values);
    b->fits = given->values->shape;
    b->fits.rank -= b->fits.rank > 0;
    FG_TRY(fg_check_count("axes of fits", b->fits.rank, FG_FIT_AXES));
    for (int which = 0; which < FG_N_MAPS; which++) {
        if (tensor_at(given, which))
            FG_TRY(add_map(b, which, tensor_at(given, which)));
    }
    for (int i = 0; i < b->data.problem->n_inputs; i++)
        fg_operands_add_input(&b->operands, i, b->data.tensors[i], NULL, FG_READ);
    const unsigned use = FG_OPTIONAL | FG_ANY_TYPE | FG_ANY_KIND;
    fg_operands_add(&b->operands, "observed", b->data.problem->observed, use);
    fg_operands_add(&b->operands, "weights", b->data.problem->weights, use);
    FG_TRY(fg_operands_check(&b->operands));
    b->operands.dtype = b->data.dtype = b->problem.allow_f32 ? b->operands.dtype : FG_F64;
    return FG_OK;
}

/* Points */

/* A view that has all the points' axes, with that of the samples last among them. */
static fg_status turn(fg_tensor *out, fg_tensor *t, int own_rank, int rank, int samples)
{
    int64_t extents[FG_MAX_RANK], strides[FG_MAX_RANK];
    const int lacking = rank - own_rank, whole = t->shape.rank + lacking;
    for (int axis = 0; axis < whole; axis++) {
        const int from = axis < samples || axis >= rank ? axis
                         : axis == rank - 1             ? samples
                                                        : axis + 1;
        extents[axis] = from < lacking ? 1 : t->shape.extents[from - lacking];
        strides[axis] = from < lacking ? 0 : t->strides[from - lacking];
    }
    return fg_tensor_transient_view(out, t, 0, whole, extents, strides);
}

/* A column of observed values beside a row of inputs would become a fit to each value. */
static fg_status check_observed(const fg_fit_data *data, int axis)
{
    const fg_tensor *observed = data->problem->observed;
    const int rank = data->ranks[data->problem->n_inputs + FG_FIT_OBSERVED];
    const int own_axis = axis - (data->points.rank - rank);
    if (!observed || rank == 0 || data->points.extents[axis] == 1 ||
        (own_axis >= 0 && observed->shape.extents[own_axis] != 1))
        return FG_OK;
    return FG_FAIL(FG_ERR_SHAPE,
                   "observed has shape %s, which repeats one value for all the samples along axis "
                   "%d of the points' %s: for one fit, give it the inputs' shape",
                   fg_describe(&observed->shape).text, axis, fg_describe(&data->points).text);
}

static fg_status find_items(launcher *b, int axis)
{
    const fg_shape *points = &b->data.points;
    fg_shape others = {0};
    for (int i = 0; i < points->rank; i++) {
        if (i != axis)
            others.extents[others.rank++] = points->extents[i];
    }
    if (!fg_broadcasts_to(&others, &b->fits))
        return FG_FAIL(FG_ERR_SHAPE,
                       "the points have shape %s with their samples along axis %d, but values is "
                       "for fits of shape %s",
                       fg_describe(points).text, axis, fg_describe(&b->fits).text);
    b->items = b->fits.rank ? b->fits : (fg_shape){1, {1}};
    b->job.rank = b->items.rank;
    for (int i = 0; i < b->job.rank; i++)
        b->job.extents[i] = b->items.extents[b->job.rank - 1 - i];
    b->items.extents[b->items.rank++] = b->job.n_samples = points->extents[axis];
    return FG_OK;
}

static fg_status bind_terms(launcher *b, int axis)
{
    const fg_fit_data *data = &b->data;
    FG_TRY(fg_fit_terms(&b->terms, &b->job.rules.may_lack_slope, data->problem,
                        b->job.rules.measures_hessian ? FG_TERMS_HESSIAN : FG_TERMS_WHITENED));
    if (b->terms->usage.uses_index)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the model of a batch cannot use the point's index: give it "
                       "that as an input");
    FG_TRY(fg_operands_supply(&b->parameter, &b->operands, &(fg_shape){0}));
    FG_TRY(fg_operands_supply(&b->term, &b->operands, &b->items));
    for (int i = 0; i < b->terms->n_inputs; i++) {
        b->inputs[i] = i < data->count ? data->tensors[i] : &b->parameter;
        if (i < data->count && data->ranks[i] > 0) {
            FG_TRY(turn(&b->views[i], data->tensors[i], data->ranks[i], data->points.rank, axis));
            b->inputs[i] = &b->views[i];
        }
    }
    for (int i = 0; i < b->terms->n_outputs; i++)
        b->outputs[i] = &b->term;
    return FG_OK;
}

/* Launches */

static void describe(void *job, struct fg_layout *items, const void *context)
{
    (void)items;
    *(fg_fit_job *)job = *(const fg_fit_job *)context;
}

static fg_status build(fg_call *call, const void *context)
{
    static const fg_prewritten kernel = {describe,
                                         {[FG_ON_INTERP] = &fg_fits_reference,
                                          [FG_ON_CPU] = &fg_fits_on_cpu,
                                          [FG_ON_CUDA] = &fg_fits_on_cuda}};
    const launcher *b = context;
    FG_TRY(fg_operands_hold(&b->operands, call));
    const fg_request terms = {
        b->terms, FG_PER_ITEM, b->options,
        .tensors = {[FG_ROLE_INPUT] = b->inputs, [FG_ROLE_VALUE] = b->outputs},
        .kind = FG_CALL_MAP};
    return fg_add_prewritten_step(call, &(fg_prewritten_request){&kernel, &b->job, &terms});
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Once it is cancelled, one more launch marks the fits that are left. */
static fg_status launch_all(launcher *b)
{
    const fg_fit_problem *p = b->data.problem;
    fg_fit_job *job = &b->job;
    int64_t n_fits, chunk = FIRST_CHUNK;
    FG_TRY(fg_shape_size(&b->fits, 1, &n_fits));
    while (job->first < n_fits) {
        const bool reports = p->progress && !job->is_cancelled;
        const double start = seconds_now();
        job->count = fg_least(n_fits - job->first, reports ? chunk : INT32_MAX);
        FG_TRY(fg_submit_steps(NULL, b->operands.device, build, b));
        job->first += job->count;
        if (!reports)
            continue;
        FG_TRY(fg_device_synchronize(b->operands.device));
        const double growth = fmin(CHUNK_SECONDS / (seconds_now() - start), 4);
        chunk = (int64_t)fmin(fmax((double)chunk * growth, FIRST_CHUNK), INT32_MAX);
        job->is_cancelled = !p->progress(job->first, n_fits, p->user);
    }
    return FG_OK;
}

static fg_status run(launcher *b, const fg_fit_problem *problem, const fg_fit_batch *given)
{
    int axis = given->axis;
    FG_TRY(fg_read_problem(&b->problem, problem));
    FG_TRY(fg_fit_data_of(&b->data, &b->problem));
    if (problem->team)
        return FG_FAIL(FG_ERR_ARGUMENT, "a batch takes no team: give each rank fits of its own");
    FG_TRY(fg_check_count("parameters of a batch", problem->n_parameters, FG_MAX_BATCH_PARAMETERS));
    FG_TRY(fg_check_count("inputs of a batch", problem->n_inputs, FG_MAX_SPLICED_INPUTS));
    FG_TRY(fg_shape_axis(&b->data.points, &axis));
    FG_TRY(check_observed(&b->data, axis));
    FG_TRY(add_maps(b, given));
    FG_TRY(find_items(b, axis));
    b->job.rules = fg_fit_rules_of(&b->data, given->errors || given->covariance);
    FG_TRY(bind_terms(b, axis));
    b->job.first_supplied = b->data.count;
    return launch_all(b);
}

fg_status fg_fit_many(const fg_fit_problem *problem, const fg_fit_batch *batch,
                      const fg_options *options)
{
    FG_REQUIRE(batch);
    FG_TRY(fg_check_struct_size("batch", batch->size, sizeof *batch, "FG_FIT_BATCH_INIT"));
    launcher *b = fg_allocate(1, sizeof *b);
    if (!b)
        return FG_ERR_NOMEM;
    b->options = options;
    const fg_status status = run(b, problem, batch);
    fg_function_free(b->terms);
    fg_free(b);
    return status;
}
