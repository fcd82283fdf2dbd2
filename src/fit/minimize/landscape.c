#include "src/fit/minimize/minimize.h"

#include "src/base/base.h"
#include "src/team/team.h"

#include <float.h>

fg_status fg_evaluate_point(const fg_landscape *l, fg_point *p)
{
    const fg_objective *o = l->objective;
    fg_search *s = l->search;
    FG_TRY(l->evaluate(l->context, p));
    FG_EACH_ELEMENT (i, l) {
        double *slope = &p->gradient[i];
        if (fg_lower_bound(s, i) == fg_upper_bound(s, i))
            *slope = 0;
        /* Only the sign matters of a slope that presses against a bound. */
        if (isinf(*slope) && fg_is_blocked(l, p->x, i, -*slope))
            *slope = copysign(DBL_MIN, *slope);
        p->cost = isfinite(*slope) ? p->cost : NAN;
    }
    if (++s->evaluations >= o->max_evaluations)
        s->stop = FG_STOP_LIMIT;
    else if (!fg_team_goes_on(o->team, o->progress, s->evaluations, o->max_evaluations, o->user))
        s->stop = FG_STOP_CANCELLED;
    return FG_OK;
}

fg_status fg_evaluate_start(const fg_landscape *l, fg_point *p, fg_point *spare)
{
    FG_TRY(fg_evaluate_point(l, p));
    for (int way = 1; !isfinite(p->cost) && way >= -1 && !l->search->stop; way -= 2) {
        FG_EACH_ELEMENT (i, l) {
            const double step = p->x[i] == 0 ? 0x1p-26 : pow(l->epsilon, 0.75) * fabs(p->x[i]);
            const double inward = fg_is_blocked(l, p->x, i, way) ? -way : way;
            spare->x[i] =
                isfinite(p->gradient[i]) ? p->x[i] : fg_confine(l, i, p->x[i] + inward * step);
        }
        FG_TRY(fg_evaluate_point(l, spare));
        if (isfinite(spare->cost))
            fg_swap_points(p, spare);
    }
    return FG_OK;
}

double *fg_allocate_vectors(int64_t n, size_t count, double **const *vectors)
{
    double *memory = fg_allocate((size_t)n, count * sizeof *memory);
    for (size_t i = 0; memory && i < count; i++)
        *vectors[i] = memory + i * (size_t)n;
    return memory;
}

double fg_scatter_number(int64_t element, int draw)
{
    const int64_t key[] = {element, draw};
    return (double)(int64_t)XXH3_64bits(key, sizeof key) * 0x1p-63;
}
