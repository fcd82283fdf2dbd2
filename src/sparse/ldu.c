/* The arithmetic of the fronts: factoring, and solving. */
#include "src/base/base.h"
#include "src/runtime/device/backend.h"
#include "src/sparse/fronts.h"

#include <math.h>
#include <string.h>

/* A triangle has a run for each pivot, over the later lines of its front. L is kept by columns and
 * U by rows, so the transpose of the matrix only swaps the two. */
struct fg_ldu {
    const fg_fronts *plan;
    double *lower, *upper, *pivots, *scratch;
    double memory[];
};

/* Factoring */

enum { TILE = 4 };

/* Every target has vectors of two, so the bits are the same on all. */
typedef double pair __attribute__((vector_size(16), may_alias));

/* A front by rows, padded with zeros to whole tiles. */
typedef struct square {
    double *at;
    int64_t side;
} square;

typedef struct workshop {
    fg_ldu *ldu;
    const double *values;
    fg_pivot_limits limits;
    double *front, *stack;
    int32_t *places, *child_places; /* in the current front: of any line, and of a child's */
} workshop;

static void add_remainder(const workshop *w, square a, const fg_front *child)
{
    const int32_t count = child->size - child->n_pivots;
    const double *from = w->stack + child->remainder;
    for (int32_t i = 0; i < count; i++)
        w->child_places[i] = w->places[child->lines[child->n_pivots + i]];
    for (int32_t i = 0; i < count; i++) {
        double *row = a.at + w->child_places[i] * a.side;
        for (int32_t j = 0; j < count; j++)
            row[w->child_places[j]] += *from++;
    }
}

static square assemble(const workshop *w, const fg_front *f)
{
    const fg_fronts *plan = w->ldu->plan;
    const square a = {w->front, fg_round_up(f->size, TILE)};
    memset(a.at, 0, (size_t)(a.side * a.side) * sizeof *a.at);
    for (int32_t i = 0; i < f->size; i++)
        w->places[f->lines[i]] = i;
    for (int32_t k = plan->slot_starts[f->first]; k < plan->slot_starts[f->first + f->n_pivots];
         k++) {
        const int32_t slot = plan->slots[k];
        a.at[w->places[plan->slot_rows[slot]] * a.side + w->places[plan->slot_columns[slot]]] =
            w->values[slot];
    }
    for (int32_t child = f->child; child != FG_NO_FRONT; child = plan->fronts[child].sibling)
        add_remainder(w, a, &plan->fronts[child]);
    return a;
}

/* Takes from one tile what the first `depth` pivots owe it. */
static inline void update_tile(square a, int64_t row, int64_t column, int64_t depth)
{
    const double *left = a.at + row * a.side, *above = a.at + column;
    pair sums[TILE][TILE / 2] = {0};
    for (int64_t k = 0; k < depth; k++, above += a.side) {
        for (int i = 0; i < TILE; i++) {
            for (int j = 0; j < TILE / 2; j++)
                sums[i][j] += left[i * a.side + k] * ((const pair *)above)[j];
        }
    }
    for (int i = 0; i < TILE; i++) {
        for (int j = 0; j < TILE / 2; j++)
            ((pair *)(a.at + (row + i) * a.side + column))[j] -= sums[i][j];
    }
}

/* Brings up to date the rows and the columns of the tile that is on the diagonal at `first`. */
static void update_strips(square a, int64_t first, int64_t depth)
{
    for (int64_t column = first; column < a.side; column += TILE)
        update_tile(a, first, column, depth);
    for (int64_t row = first + TILE; row < a.side; row += TILE)
        update_tile(a, row, first, depth);
}

/* Divides the pivot's row by it, and eliminates it from the strips that it lies in. */
static bool eliminate_in_strips(square a, int64_t k, fg_pivot_limits limits)
{
    double *restrict own = a.at + k * a.side;
    const double inverse = 1 / own[k], most = fabs(own[k]) / limits.share;
    const int64_t end = k - k % TILE + TILE;
    bool is_fit = fabs(own[k]) >= limits.least && fabs(own[k]) < limits.greatest;
    for (int64_t j = k + 1; j < a.side; j++) {
        is_fit &= fabs(own[j]) <= most;
        own[j] *= inverse;
    }
    for (int64_t i = k + 1; i < a.side; i++) {
        double *restrict row = a.at + i * a.side;
        const double factor = row[k];
        for (int64_t j = k + 1, stop = i < end ? a.side : end; j < stop; j++)
            row[j] -= factor * own[j];
    }
    return is_fit;
}

/* Crout's order: a tile is left alone until it is needed, and is then updated once. */
static bool eliminate(square a, int64_t n_pivots, fg_pivot_limits limits)
{
    for (int64_t first = 0; first < a.side; first += TILE) {
        if (first > 0)
            update_strips(a, first, fg_least(first, n_pivots));
        for (int64_t k = first; k < fg_least(first + TILE, n_pivots); k++) {
            if (!eliminate_in_strips(a, k, limits))
                return false;
        }
    }
    return true;
}

static void take_apart(const workshop *w, const fg_front *f, square a)
{
    double *lower = w->ldu->lower + f->factors, *upper = w->ldu->upper + f->factors;
    const int64_t left = f->size - f->n_pivots;
    for (int64_t k = 0; k < f->n_pivots; k++) {
        const double pivot = w->ldu->pivots[f->first + k] = a.at[k * a.side + k];
        const double inverse = 1 / pivot;
        for (int64_t j = k + 1; j < f->size; j++) {
            *upper++ = a.at[k * a.side + j];
            *lower++ = a.at[j * a.side + k] * inverse;
        }
    }
    for (int64_t i = 0; i < left; i++)
        memcpy(w->stack + f->remainder + i * left, a.at + (f->n_pivots + i) * a.side + f->n_pivots,
               (size_t)left * sizeof *a.at);
}

static bool factor_fronts(const workshop *w)
{
    const fg_fronts *plan = w->ldu->plan;
    for (const fg_front *f = plan->fronts; f < plan->fronts + plan->count; f++) {
        const square a = assemble(w, f);
        if (!eliminate(a, f->n_pivots, w->limits))
            return false;
        take_apart(w, f, a);
    }
    return true;
}

static fg_ldu *create(const fg_fronts *plan)
{
    const int64_t count = 2 * (plan->triangle_size + plan->n) + plan->largest;
    fg_ldu *ldu = fg_allocate(1, sizeof *ldu + (size_t)count * sizeof *ldu->memory);
    if (!ldu)
        return NULL;
    ldu->plan = plan;
    ldu->lower = ldu->memory;
    ldu->upper = ldu->lower + plan->triangle_size;
    ldu->pivots = ldu->upper + plan->triangle_size;
    ldu->scratch = ldu->pivots + plan->n;
    return ldu;
}

fg_status fg_ldu_renew(fg_ldu **ldu, const fg_fronts *plan, const double *values,
                       fg_pivot_limits limits)
{
    if (!*ldu && !(*ldu = create(plan)))
        return FG_ERR_NOMEM;
    const int64_t side = fg_round_up(plan->largest, TILE);
    workshop w = {*ldu, values, limits,
                  .front = fg_allocate((size_t)(side * side + plan->stack_size), sizeof *w.front),
                  .places = fg_allocate((size_t)plan->n + (size_t)side, sizeof *w.places)};
    const fg_status status = w.front && w.places ? FG_OK : FG_ERR_NOMEM;
    if (status == FG_OK) {
        w.stack = w.front + side * side;
        w.child_places = w.places + plan->n;
    }
    if (status != FG_OK || !factor_fronts(&w)) {
        fg_ldu_free(*ldu);
        *ldu = NULL;
    }
    fg_free(w.front);
    fg_free(w.places);
    return status;
}

void fg_ldu_free(fg_ldu *ldu)
{
    fg_free(ldu);
}

/* Solving */

static void substitute_forward(const fg_front *f, const double *run, double *restrict local,
                               double *restrict x)
{
    for (int32_t i = 0; i < f->size; i++)
        local[i] = x[f->lines[i]];
    for (int32_t k = 0; k < f->n_pivots; k++) {
        const double known = local[k];
        for (int32_t i = k + 1; i < f->size; i++)
            local[i] -= *run++ * known;
    }
    for (int32_t i = 0; i < f->size; i++)
        x[f->lines[i]] = local[i];
}

/* From the end of the front's runs. */
static void substitute_backward(const fg_front *f, const double *end, const double *pivots,
                                double *restrict local, double *restrict x)
{
    for (int32_t i = f->n_pivots; i < f->size; i++)
        local[i] = x[f->lines[i]];
    for (int32_t k = f->n_pivots; k-- > 0;) {
        double sum = x[f->first + k] / pivots[f->first + k];
        for (int32_t i = f->size - 1; i > k; i--)
            sum -= *--end * local[i];
        x[f->first + k] = local[k] = sum;
    }
}

void fg_ldu_solve(fg_ldu *ldu, bool is_transposed, double *x)
{
    const fg_fronts *plan = ldu->plan;
    const int32_t *equations = is_transposed ? plan->columns : plan->rows;
    const int32_t *unknowns = is_transposed ? plan->rows : plan->columns;
    const double *first = is_transposed ? ldu->upper : ldu->lower;
    const double *second = is_transposed ? ldu->lower : ldu->upper;
    double *by_line = ldu->scratch, *local = by_line + plan->n;

    for (int32_t line = 0; line < plan->n; line++)
        by_line[line] = x[equations[line]];
    for (const fg_front *f = plan->fronts; f < plan->fronts + plan->count; f++)
        substitute_forward(f, first + f->factors, local, by_line);
    for (int64_t i = plan->count, end = plan->triangle_size; i-- > 0; end = plan->fronts[i].factors)
        substitute_backward(&plan->fronts[i], second + end, ldu->pivots, local, by_line);
    for (int32_t line = 0; line < plan->n; line++)
        x[unknowns[line]] = by_line[line];
}
