/* An optimizer's settings and state. */
#include "src/nn/optimizer.h"

#include "src/base/base.h"
#include "src/base/dtypes.h"
#include "src/team/team.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static fg_status check_range(const char *name, double value, double limit)
{
    if (value >= 0 && value < limit)
        return FG_OK;
    return FG_FAIL(FG_ERR_ARGUMENT, "%s is %g, but must be at least 0 and less than %g", name,
                   value, limit);
}

static fg_status check_settings(const fg_optimizer_settings *s)
{
#define CHECK(name, limit) FG_TRY(check_range(#name, (double)s->name, limit))
    FG_TRY(fg_check_struct_size("settings", s->size, sizeof *s, "FG_OPTIMIZER_INIT"));
    CHECK(rule, FG_ADAMW + 1);
    CHECK(rate, INFINITY);
    CHECK(momentum, 1);
    CHECK(beta2, 1);
    CHECK(epsilon, INFINITY);
    CHECK(weight_decay, INFINITY);
    CHECK(clip_norm, INFINITY);
    CHECK(warmup_steps, INFINITY);
    CHECK(final_rate, INFINITY);
    CHECK(loss_scale, 0x1p100);
#undef CHECK
    if (s->total_steps != 0 && s->total_steps <= s->warmup_steps)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "total_steps (%" PRId64 ") must be 0, or more than warmup_steps (%" PRId64
                       ")",
                       s->total_steps, s->warmup_steps);
    if (s->growth_interval < 1)
        return FG_FAIL(FG_ERR_ARGUMENT, "growth_interval must be positive");
    return FG_OK;
}

static int by_address(const void *left, const void *right, void *parameters)
{
    const int i = *(const int *)left, j = *(const int *)right;
    const fg_tensor *a = ((fg_tensor **)parameters)[i], *b = ((fg_tensor **)parameters)[j];
    return a->low == b->low ? i - j : a->low < b->low ? -1 : 1;
}

/* In the order of their addresses, each need only be compared with those that start within it. */
static fg_status check_apart(int count, fg_tensor *const *parameters, int *order)
{
    for (int i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, (size_t)count, sizeof *order, by_address, (void *)parameters);
    for (const int *i = order; i < order + count; i++) {
        const fg_tensor *t = parameters[*i];
        for (const int *j = i + 1; j < order + count && parameters[*j]->low < t->high; j++) {
            if (parameters[*j]->size && fg_tensors_overlap(t, parameters[*j]))
                return FG_FAIL(FG_ERR_OVERLAP, "parameters[%d] and [%d] share memory",
                               *i < *j ? *i : *j, *i < *j ? *j : *i);
        }
    }
    return FG_OK;
}

static fg_status check_parameters(int count, fg_tensor *const *parameters)
{
    if (count < 1 || !parameters)
        return FG_FAIL(FG_ERR_ARGUMENT, "an optimizer needs at least one parameter");
    for (int i = 0; i < count; i++) {
        const fg_tensor *t = parameters[i];
        if (!t || !t->device || !fg_is_floating(t->dtype) || t->may_overlap_itself)
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "parameters[%d] is not a floating tensor that can be written", i);
        if (t->device != parameters[0]->device)
            return FG_FAIL(FG_ERR_DEVICE, "parameters[%d] is not on the first one's device handle",
                           i);
    }
    int *order = fg_allocate((size_t)count, sizeof *order);
    const fg_status status = order ? check_apart(count, parameters, order) : FG_ERR_NOMEM;
    fg_free(order);
    return status;
}

static fg_status add_parameter(fg_optimizer *o, fg_tensor *t)
{
    fg_optimized *p = &o->parameters[o->count];
    *p = (fg_optimized){fg_tensor_retain(t), .rate_factor = 1, .decay_factor = 1};
    fg_write_tensor_claim(&o->shapes, "parameters", o->count, t);
    if (!fg_optimizer_find(o, t)) /* an empty one may come twice */
        fg_lookup_add(&o->by_weight, fg_key_of_address(t), o->count);
    FG_TRY(fg_tensor_select(&p->steps, o->counts, 0, o->count++));
    for (int i = 0; i < o->n_moments; i++)
        FG_TRY(fg_tensor_create(&p->moments[i], t->device, t->dtype == FG_F64 ? FG_F64 : FG_F32,
                                t->shape.rank, t->shape.extents, NULL));
    return FG_OK;
}

static int by_low_end(const void *left, const void *right)
{
    const fg_address_range *a = left, *b = right;
    return (a->low > b->low) - (a->low < b->low);
}

static fg_status find_ranges(fg_optimizer *o)
{
    FG_TRY(FG_MAKE_ROOM(o->ranges, o->count));
    fg_address_range *ranges = o->ranges.at, *last = ranges;
    for (int i = 0; i < o->count; i++)
        ranges[i] = (fg_address_range){o->parameters[i].weight->low, o->parameters[i].weight->high};
    qsort(ranges, (size_t)o->count, sizeof *ranges, by_low_end);
    for (const fg_address_range *next = ranges + 1; next < ranges + o->count; next++) {
        if (next->low >= last->high)
            *++last = *next;
        else if (next->high > last->high)
            last->high = next->high;
    }
    o->ranges.count = (int)(last + 1 - ranges);
    return FG_OK;
}

static int by_meeting(const void *tensor, const void *range)
{
    const fg_tensor *t = tensor;
    const fg_address_range *r = range;
    return t->high <= r->low ? -1 : t->low >= r->high;
}

bool fg_optimizer_may_write(const fg_optimizer *o, const fg_tensor *tensor)
{
    return bsearch(tensor, o->ranges.at, (size_t)o->ranges.count, sizeof *o->ranges.at, by_meeting);
}

static fg_status make_scalar(fg_tensor **out, fg_device *device, fg_dtype dtype, double value)
{
    const float narrow = (float)value;
    return fg_tensor_create(out, device, dtype, 0, NULL,
                            dtype == FG_F64 ? (const void *)&value : &narrow);
}

static fg_status allocate_state(fg_optimizer *o, int64_t count, fg_tensor *const *parameters)
{
    fg_device *device = parameters[0]->device;
    fg_dtype real = FG_F32;
    for (int i = 0; i < count; i++)
        real = parameters[i]->dtype == FG_F64 ? FG_F64 : real;

    o->parameters = fg_allocate((size_t)count, sizeof *o->parameters);
    o->gradients = fg_allocate((size_t)count, sizeof *o->gradients);
    if (!o->parameters || !o->gradients)
        return FG_ERR_NOMEM;
    FG_TRY(fg_lookup_make_room(&o->by_weight, (int)count));
    FG_TRY(fg_tensor_create(&o->counts, device, FG_I64, 1, &count, NULL));
    FG_TRY(make_scalar(&o->is_taken, device, FG_F32, 1));
    FG_TRY(make_scalar(&o->is_sound, device, FG_F32, 1));
    FG_TRY(make_scalar(&o->faults_at_last_step, device, FG_F64, 0));
    o->faults_at_creation = device->faults_reported;
    FG_TRY(make_scalar(&o->scale, device, FG_F32,
                       o->settings.loss_scale ? o->settings.loss_scale : 1));
    FG_TRY(fg_tensor_create(&o->streak, device, FG_I64, 0, NULL, NULL));
    FG_TRY(fg_tensor_create(&o->skipped, device, FG_I64, 0, NULL, NULL));
    for (int i = 0; i < count; i++)
        FG_TRY(add_parameter(o, parameters[i]));
    FG_TRY(find_ranges(o));
    FG_TRY(fg_clipping_allocate(o, real));
    return fg_text_status(&o->shapes);
}

fg_status fg_optimizer_create(fg_optimizer **out, int n_parameters, fg_tensor *const *parameters,
                              const fg_optimizer_settings *settings)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(settings);
    FG_TRY(check_settings(settings));
    FG_TRY(check_parameters(n_parameters, parameters));
    fg_optimizer *o = fg_allocate(1, sizeof *o);
    if (!o)
        return FG_ERR_NOMEM;
    o->settings = *settings;
    o->each.device = parameters[0]->device;
    o->n_moments = settings->rule == FG_SGD ? settings->momentum != 0 : 2;
    const fg_status status = allocate_state(o, n_parameters, parameters);
    if (status == FG_OK)
        *out = o;
    else
        fg_optimizer_free(o);
    return status;
}

fg_status fg_optimizer_for_layer(fg_optimizer **out, const fg_layer *layer,
                                 const fg_optimizer_settings *settings)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(layer);
    return fg_optimizer_create(out, fg_layer_parameter_count(layer), fg_layer_parameters(layer),
                               settings);
}

static void free_tensors(size_t count, fg_tensor *const *tensors)
{
    for (size_t i = 0; i < count; i++)
        fg_tensor_free(tensors[i]);
}

void fg_optimizer_free(fg_optimizer *o)
{
    if (!o)
        return;
    fg_foreach_free(&o->each);
    for (int i = 0; i < o->count; i++) {
        const fg_optimized *p = &o->parameters[i];
        free_tensors(4, (fg_tensor *[]){p->weight, p->moments[0], p->moments[1], p->steps});
    }
    free_tensors(8, (fg_tensor *[]){o->counts, o->squares, o->norm, o->factors, o->is_taken,
                                    o->scale, o->streak, o->skipped});
    free_tensors(2, (fg_tensor *[]){o->is_sound, o->faults_at_last_step});
    fg_text_free(&o->shapes);
    fg_free(o->parameters);
    fg_free(o->ranges.at);
    fg_free(o->gradients);
    fg_lookup_free(&o->by_weight);
    fg_free(o);
}

fg_status fg_optimizer_set_rate(fg_optimizer *optimizer, double rate)
{
    FG_REQUIRE(optimizer);
    FG_TRY(check_range("rate", rate, INFINITY));
    optimizer->settings.rate = rate;
    return FG_OK;
}

fg_optimized *fg_optimizer_find(const fg_optimizer *optimizer, const fg_tensor *parameter)
{
    const int place = fg_lookup_find(&optimizer->by_weight, fg_key_of_address(parameter));
    return place < 0 ? NULL : &optimizer->parameters[place];
}

fg_status fg_optimizer_set_factors(fg_optimizer *optimizer, const fg_tensor *parameter,
                                   double rate_factor, double decay_factor)
{
    FG_REQUIRE(optimizer);
    FG_TRY(check_range("rate_factor", rate_factor, INFINITY));
    FG_TRY(check_range("decay_factor", decay_factor, INFINITY));
    fg_optimized *p = fg_optimizer_find(optimizer, parameter);
    if (!p)
        return FG_FAIL(FG_ERR_ARGUMENT, "the tensor is not one of the optimizer's parameters");
    p->rate_factor = rate_factor;
    p->decay_factor = decay_factor;
    return FG_OK;
}

double fg_optimizer_next_rate(const fg_optimizer *optimizer)
{
    const fg_optimizer_settings *s = &optimizer->settings;
    const double done = (double)optimizer->steps, warmup = (double)s->warmup_steps;
    if (done < warmup)
        return s->rate * (done + 1) / warmup;
    if (s->total_steps == 0)
        return s->rate;
    const double progress = fmin((done - warmup) / ((double)s->total_steps - warmup), 1);
    return s->final_rate + (s->rate - s->final_rate) * (1 + cos(M_PI * progress)) / 2;
}

fg_status fg_optimizer_read(const fg_optimizer *optimizer, fg_optimizer_figure figure,
                            double *value)
{
    FG_REQUIRE(optimizer);
    FG_REQUIRE(value);
    switch (figure) {
    case FG_OPTIMIZER_STEPS:
        *value = (double)optimizer->steps;
        return FG_OK;
    case FG_OPTIMIZER_NEXT_RATE:
        *value = fg_optimizer_next_rate(optimizer);
        return FG_OK;
    case FG_OPTIMIZER_SKIPPED_STEPS:
        return fg_tensor_item(optimizer->skipped, value);
    case FG_OPTIMIZER_LOSS_SCALE:
        return fg_tensor_item(optimizer->scale, value);
    case FG_OPTIMIZER_GRADIENT_NORM:
        return fg_tensor_item(optimizer->norm, value);
    }
    return FG_FAIL(FG_ERR_ARGUMENT, "%d is not a figure of an optimizer", (int)figure);
}
