/* Whether strided tensors share memory. */
#include "src/tensor/tensor.h"

#include <stdlib.h>

enum { MAX_TERMS = 2 * FG_MAX_RANK, MAX_TRIES = 100000 };

/* A sum of terms stride * n, each with 0 <= n <= most, in order of falling stride. */
typedef struct lattice {
    int count;
    struct term {
        int64_t stride, most;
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
        for (; at > 0 && l->terms[at - 1].stride < term.stride; at--)
            l->terms[at] = l->terms[at - 1];
        l->terms[at] = term;
    }
}

bool fg_tensor_may_overlap_itself(const fg_tensor *tensor)
{
    lattice l = {0};
    add_axes(&l, tensor);
    int64_t span = (int64_t)fg_dtype_bytes(tensor->dtype);
    for (int i = l.count; i-- > 0; span += l.terms[i].stride * l.terms[i].most) {
        if (l.terms[i].stride < span)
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

/* Terms with one stride are one term with a longer range, and those with none are nothing. */
static void merge_equal_strides(lattice *l)
{
    int kept = 0;
    for (int i = 0; i < l->count && l->terms[i].stride > 0; i++) {
        if (kept > 0 && l->terms[kept - 1].stride == l->terms[i].stride)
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
    int64_t rest = slack, divisor = term.stride;
    for (int i = first + 1; i < l->count; i++) {
        rest += l->terms[i].stride * l->terms[i].most;
        divisor = common_divisor(divisor, l->terms[i].stride);
    }
    if (target % divisor > slack)
        return false;

    for (int64_t n = fg_least(term.most, target / term.stride); n >= 0; n--) {
        if (target - n * term.stride > rest)
            break;
        if (++*tries > MAX_TRIES || can_reach(l, first + 1, target - n * term.stride, slack, tries))
            return true;
    }
    return false;
}

/* A shared byte is some strides above the bottom of `a`, and some below the top of `b`. */
bool fg_tensors_overlap(const fg_tensor *a, const fg_tensor *b)
{
    lattice l = {0};
    int tries = 0;
    add_axes(&l, a);
    add_axes(&l, b);
    merge_equal_strides(&l);
    return can_reach(&l, 0, (int64_t)(b->high - 1 - a->low),
                     (int64_t)(fg_dtype_bytes(a->dtype) + fg_dtype_bytes(b->dtype) - 2), &tries);
}
