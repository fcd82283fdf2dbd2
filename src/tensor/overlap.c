/* Whether strided tensors share memory. */
#include "src/tensor/tensor.h"

#include <stdlib.h>

enum { MAX_TERMS = 2 * FG_MAX_RANK, MAX_TRIES = 100000 };

/* A sum of terms step * n, each with 0 <= n <= most, in order of falling step. */
typedef struct lattice {
    int count;
    struct term {
        int64_t step, most;
    } terms[MAX_TERMS];
} lattice;

static void add_axes(lattice *l, const fg_tensor *t)
{
    for (int axis = 0; axis < t->shape.rank; axis++) {
        if (t->shape.extents[axis] == 1)
            continue;
        const struct term term = {llabs(t->strides[axis]) * (int64_t)fg_dtype_bytes(t->dtype),
                                  t->shape.extents[axis] - 1};
        int at = l->count++;
        for (; at > 0 && l->terms[at - 1].step < term.step; at--)
            l->terms[at] = l->terms[at - 1];
        l->terms[at] = term;
    }
}

bool fg_tensor_may_overlap_itself(const fg_tensor *tensor)
{
    lattice l = {0};
    add_axes(&l, tensor);
    int64_t span = (int64_t)fg_dtype_bytes(tensor->dtype);
    for (int i = l.count; i-- > 0; span += l.terms[i].step * l.terms[i].most) {
        if (l.terms[i].step < span)
            return true;
    }
    return false;
}

bool fg_tensors_coincide(const fg_tensor *a, const fg_tensor *b)
{
    bool same = a->data == b->data && a->dtype == b->dtype && fg_shapes_equal(&a->shape, &b->shape);
    for (int axis = 0; same && axis < a->shape.rank; axis++)
        same = a->shape.extents[axis] == 1 || a->strides[axis] == b->strides[axis];
    return same;
}

/* Terms with one step are one term with a longer range, and those with none are nothing. */
static void merge_equal_steps(lattice *l)
{
    int kept = 0;
    for (int i = 0; i < l->count && l->terms[i].step > 0; i++) {
        if (kept > 0 && l->terms[kept - 1].step == l->terms[i].step)
            l->terms[kept - 1].most += l->terms[i].most;
        else
            l->terms[kept++] = l->terms[i];
    }
    l->count = kept;
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : common_divisor(b, a % b);
}

/* Whether the terms from `first` on can add up to between target - slack and target. */
static bool can_reach(const lattice *l, int first, int64_t target, int64_t slack, int *tries)
{
    if (first == l->count)
        return target <= slack;
    const struct term term = l->terms[first];
    int64_t rest = slack, divisor = term.step;
    for (int i = first + 1; i < l->count; i++) {
        rest += l->terms[i].step * l->terms[i].most;
        divisor = common_divisor(divisor, l->terms[i].step);
    }
    if (target % divisor > slack)
        return false;

    for (int64_t n = fg_least(term.most, target / term.step); n >= 0; n--) {
        if (target - n * term.step > rest)
            break;
        if (++*tries > MAX_TRIES || can_reach(l, first + 1, target - n * term.step, slack, tries))
            return true;
    }
    return false;
}

/* A shared byte is some steps up from the bottom of `a`, and some steps down from the top of `b`.
 */
bool fg_tensors_overlap(const fg_tensor *a, const fg_tensor *b)
{
    lattice l = {0};
    int tries = 0;
    add_axes(&l, a);
    add_axes(&l, b);
    merge_equal_steps(&l);
    return can_reach(&l, 0, (int64_t)(b->high - 1 - a->low),
                     (int64_t)(fg_dtype_bytes(a->dtype) + fg_dtype_bytes(b->dtype) - 2), &tries);
}
