#include "src/base/base.h"
#include "src/runtime/bind/bind.h"

/* An output may be an input itself, as each element is read before it is written. That holds only
 * where one item or row does both. Gives NULL if so, and else the rule that is broken. */
static const char *rule_against_sharing(const fg_arguments *a, const fg_argument *output,
                                        const fg_argument *other)
{
    if (fg_is_written(other->parameter) || output->parameter.role == FG_ROLE_HESSIAN)
        return "outputs need memory of their own";
    if (other->taken)
        return "a table cannot be written while it is read";
    if (other->has_elements)
        return "what fg_element() reads cannot be written meanwhile";
    if (output->parameter.scope == FG_SCOPE_AXES || output->scatters || output->is_dense)
        return "an output that is summed over some axes needs memory of its own";
    if (!fg_tensors_coincide(output->tensor, other->tensor))
        return "an output can only be exactly an input, or apart from it";
    if (output->tensor->size > 1 &&
        (output->components != other->components ||
         (a->has_rows && (output->parameter.scope != other->parameter.scope ||
                          output->absent_axes != other->absent_axes))))
        return "the call gives their axes different meanings";
    return NULL;
}

static fg_status check_meeting(const fg_request *request, fg_arguments *a,
                               const fg_argument *output, const fg_argument *other)
{
    const char *rule = rule_against_sharing(a, output, other);
    a->in_place |= !rule;
    if (!rule || !fg_tensors_overlap(output->tensor, other->tensor))
        return FG_OK;
    return FG_FAIL(FG_ERR_OVERLAP, "%s overlaps %s: %s", fg_name_of(request, output).text,
                   fg_name_of(request, other).text, rule);
}

/* Shell's method, since qsort() may allocate. A short list gets a plain insertion sort. */
static void sort_by_address(fg_argument *list, int count)
{
    for (int i = 0; i < count; i++)
        list[i].by_address = &list[i];
    int gap = 1;
    while (32 * gap < count)
        gap = 3 * gap + 1;
    for (; gap > 0; gap /= 3) {
        for (int i = gap; i < count; i++) {
            const fg_argument *next = list[i].by_address;
            int at = i;
            for (; at >= gap && list[at - gap].by_address->tensor->low > next->tensor->low;
                 at -= gap)
                list[at].by_address = list[at - gap].by_address;
            list[at].by_address = next;
        }
    }
}

fg_status fg_check_overlaps(const fg_request *request, fg_arguments *a)
{
    a->in_place = false;
    sort_by_address(a->list, a->count);
    for (int i = 0; i < a->count; i++) {
        const fg_argument *lower = a->list[i].by_address;
        if (lower->tensor->may_overlap_itself && fg_is_written(lower->parameter))
            return FG_FAIL(FG_ERR_OVERLAP,
                           "the strides of %s may make its elements overlap each other: each must "
                           "step past all the smaller ones",
                           fg_name_of(request, lower).text);
        for (int j = i + 1;
             j < a->count && a->list[j].by_address->tensor->low < lower->tensor->high; j++) {
            const fg_argument *upper = a->list[j].by_address;
            const fg_argument *later = upper > lower ? upper : lower; /* Outputs come last. */
            if (fg_is_written(later->parameter) && upper->tensor->size > 0)
                FG_TRY(check_meeting(request, a, later, upper > lower ? lower : upper));
        }
    }
    return FG_OK;
}
