/* Moving one fit between a job's maps and one lane of the solver, which LM_LANE(x, lane) picks. */
#ifndef FG_KERNELS_FIT_MAPS_H
#define FG_KERNELS_FIT_MAPS_H

#include "src/kernels/fit/covariance.h"

typedef struct fit_place {
    long long index[1 + FG_FIT_AXES]; /* along the pass's axes, from its first sample */
    long long length;
} fit_place;

INLINE long long fit_offset(const fg_fit_job *job, const fg_fit_map *map, const fit_place *at)
{
    long long offset = 0;
    for (int axis = 0; axis < LM_RANK(job); axis++)
        offset += at->index[1 + axis] * map->strides[axis];
    return offset;
}

LM_FUNCTION double fit_get(const fg_fit_job *job, int which, const fit_place *at, int k,
                           double absent)
{
    const fg_fit_map *map = &job->maps[which];
    if (!map->data)
        return absent;
    const long long i = fit_offset(job, map, at) + k * map->parameter_strides[0];
    return map->type == FG_MAP_F64   ? ((const double *)map->data)[i]
           : map->type == FG_MAP_F32 ? ((const float *)map->data)[i]
           : map->type == FG_MAP_I32 ? ((const int *)map->data)[i]
           : map->type == FG_MAP_I64 ? (double)((const long long *)map->data)[i]
                                     : ((const unsigned char *)map->data)[i];
}

LM_FUNCTION void fit_put(const fg_fit_job *job, int which, const fit_place *at, int k, int row,
                         double value)
{
    const fg_fit_map *map = &job->maps[which];
    if (!map->data)
        return;
    const long long i =
        fit_offset(job, map, at) + k * map->parameter_strides[0] + row * map->parameter_strides[1];
    if (map->type == FG_MAP_F64)
        ((double *)map->data)[i] = value;
    else if (map->type == FG_MAP_F32)
        ((float *)map->data)[i] = (float)value;
    else if (map->type == FG_MAP_I32)
        ((int *)map->data)[i] = (int)value;
    else if (map->type == FG_MAP_I64)
        ((long long *)map->data)[i] = (long long)value;
    else
        ((unsigned char *)map->data)[i] = (unsigned char)(value < 255 ? value : 255);
}

INLINE int fit_locate(const fg_fit_job *job, long long number, fit_place *at)
{
    for (int axis = 0; axis < LM_RANK(job) - 1; number /= job->extents[axis++])
        at->index[1 + axis] = number % job->extents[axis];
    at->index[LM_RANK(job)] = number;
    if (fit_get(job, FG_MAP_MASK, at, 0, 1) == 0)
        return FG_FIT_SKIPPED;
    if (job->is_cancelled)
        return FG_FIT_CANCELLED;
    const double n_samples = (double)job->n_samples, first = fit_get(job, FG_MAP_FIRSTS, at, 0, 0);
    const double length = fit_get(job, FG_MAP_LENGTHS, at, 0, n_samples - first);
    if (first < 0 || length < 0 || first + length > n_samples)
        return FG_FIT_OUT_OF_RANGE;
    at->index[0] = (long long)first;
    at->length = (long long)length;
    return FG_FIT_RUNNING;
}

/* Into a lane of zeros. Gives why the fit cannot begin, or 0. */
LM_FUNCTION int fit_begin(const fg_fit_job *job, long long number, fit_place *at, lm_state *s,
                          int lane)
{
    lm_rules rules = &job->rules;
    int stop = fit_locate(job, number, at);
    for (int k = 0; stop == FG_FIT_RUNNING && k < LM_COUNT(rules); k++) {
        const double start = fit_get(job, FG_MAP_START, at, k, 0);
        const double lower = fit_get(job, FG_MAP_LOWER, at, k, -FG_INF);
        const double upper = fit_get(job, FG_MAP_UPPER, at, k, FG_INF);
        LM_LANE(s->trial[k], lane) = start;
        LM_LANE(s->lower[k], lane) = rules->fixed >> k & 1 ? start : lower;
        LM_LANE(s->upper[k], lane) = rules->fixed >> k & 1 ? start : upper;
        if (!(start > -FG_INF && start < FG_INF))
            stop = FG_FIT_NOT_FINITE;
        else if (!(lower <= start && start <= upper))
            stop = FG_FIT_OUT_OF_BOUNDS;
    }
    return stop;
}

/* The function's last inputs, for the trial. */
#define FIT_SUPPLY(to, s, lane)                                                                    \
    LM_EACH (k, 0) {                                                                               \
        (to)[k] = splat(LM_LANE((s)->trial[k], lane));                                             \
        for (int above = 0; above < k; above++)                                                    \
            (to)[LM_COUNT(rules) + FG_TRIANGLE(k - 1) + above] =                                   \
                splat(LM_LANE((s)->factors.u[above][k], lane));                                    \
    }

/* With no outcome, it never began. */
LM_FUNCTION void fit_end(const fg_fit_job *job, const fit_place *at, int stop, const lm_state *s,
                         const lm_outcome *o, int lane)
{
    lm_rules rules = &job->rules;
    const int began = o && stop <= FG_FIT_CANCELLED;
    fit_put(job, FG_MAP_STOPS, at, 0, 0, stop);
    fit_put(job, FG_MAP_ITERATIONS, at, 0, 0, began ? LM_LANE(s->iterations, lane) : 0);
    fit_put(job, FG_MAP_COSTS, at, 0, 0, began ? LM_LANE(s->totals[FG_SUM_COST], lane) : FG_NAN);
    fit_put(job, FG_MAP_RSS, at, 0, 0, began ? LM_LANE(s->totals[FG_SUM_SQUARES], lane) : FG_NAN);
    LM_EACH (k, 0) {
        fit_put(job, FG_MAP_VALUES, at, k, 0, began ? LM_LANE(s->best[k], lane) : FG_NAN);
        fit_put(job, FG_MAP_ERRORS, at, k, 0, began ? LM_LANE(o->errors[k], lane) : FG_NAN);
        for (int j = 0; job->maps[FG_MAP_COVARIANCE].data && j < LM_COUNT(rules); j++)
            fit_put(job, FG_MAP_COVARIANCE, at, k, j,
                    began ? LM_LANE(o->covariance[j][k], lane) : FG_NAN);
    }
}

#endif
