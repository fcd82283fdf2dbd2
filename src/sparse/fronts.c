/* Planning the fronts. In the elimination tree, a line's parent is the first later line that its
 * part of the factors reaches. Line i then reaches back to every line on the paths from its own
 * entries up to itself. */
#include "src/sparse/fronts.h"

#include "src/base/base.h"
#include "src/sparse/pattern.h"

#include <string.h>

/* Two fronts merge if that pads one entry in so many with zeros, or only a few. */
enum { ENTRIES_PER_ZERO = 8, FEW_ZEROS = 8, NONE = -1 };

typedef struct planner {
    fg_fronts *plan;
    const int32_t *starts, *columns;
    int32_t *earlier, *later;          /* of each slot's lines */
    int32_t *parents, *below, *owners; /* of each line; `below` counts its entries in a triangle */
    int32_t *spare[2];
} planner;

enum { SLOT_ARRAYS = 2, LINE_ARRAYS = 5 };

/* While the slots are grouped by their later line. */
#define EACH_ENTRY(slot, plan, line)                                                               \
    for (const int32_t *slot = (plan)->slots + (plan)->slot_starts[line];                          \
         slot < (plan)->slots + (plan)->slot_starts[(line) + 1]; slot++)

static void group_slots(planner *p, const int32_t *keys)
{
    fg_fronts *plan = p->plan;
    fg_group_by_key(plan->slots, plan->slot_starts, plan->n, p->starts[plan->n], keys, NULL);
}

static void locate_slots(planner *p)
{
    fg_fronts *plan = p->plan;
    int32_t *line_of_column = p->spare[0];
    for (int32_t line = 0; line < plan->n; line++)
        line_of_column[plan->columns[line]] = line;
    for (int32_t line = 0; line < plan->n; line++) {
        for (int32_t k = p->starts[plan->rows[line]]; k < p->starts[plan->rows[line] + 1]; k++) {
            const int32_t other = line_of_column[p->columns[k]];
            plan->slot_rows[k] = line;
            plan->slot_columns[k] = other;
            p->earlier[k] = other < line ? other : line;
            p->later[k] = other < line ? line : other;
        }
    }
    group_slots(p, p->later);
}

static void grow_tree(planner *p)
{
    int32_t *shortcuts = p->spare[0];
    locate_slots(p);
    for (int32_t line = 0; line < p->plan->n; line++) {
        p->parents[line] = shortcuts[line] = NONE;
        EACH_ENTRY (slot, p->plan, line) {
            for (int32_t at = p->earlier[*slot], next; at != NONE && at != line; at = next) {
                next = shortcuts[at];
                shortcuts[at] = line;
                if (next == NONE)
                    p->parents[at] = line;
            }
        }
    }
}

/* Makes each subtree one run of lines, so that remainders can wait on a stack. */
static void renumber(planner *p, const int32_t *pivot_rows, const int32_t *pivot_columns)
{
    int32_t *sizes = p->spare[0], *next = p->spare[1], next_root = p->plan->n - 1;
    for (int32_t line = 0; line < p->plan->n; line++)
        sizes[line] = 1;
    for (int32_t line = 0; line < p->plan->n; line++) {
        if (p->parents[line] != NONE)
            sizes[p->parents[line]] += sizes[line];
    }
    for (int32_t line = p->plan->n; line-- > 0;) {
        int32_t *place = p->parents[line] == NONE ? &next_root : &next[p->parents[line]];
        p->plan->rows[*place] = pivot_rows[line];
        p->plan->columns[*place] = pivot_columns[line];
        next[line] = *place - 1;
        *place -= sizes[line];
    }
}

static bool count_entries(planner *p, double most)
{
    int32_t *visitors = p->spare[0];
    int64_t total = 0;
    for (int32_t line = 0; line < p->plan->n && (double)total <= most; line++) {
        visitors[line] = line;
        EACH_ENTRY (slot, p->plan, line) {
            for (int32_t at = p->earlier[*slot]; visitors[at] != line; at = p->parents[at]) {
                visitors[at] = line;
                p->below[at]++;
                total++;
            }
        }
    }
    return (double)total <= most;
}

static int64_t triangle_size(int64_t n_pivots, int64_t size)
{
    return n_pivots * size - n_pivots * (n_pivots + 1) / 2;
}

static void choose_owners(planner *p)
{
    int64_t n_pivots = 0, entries = 0;
    for (int32_t line = 0; line < p->plan->n; line++) {
        entries += p->below[line];
        n_pivots++;
        const int64_t zeros = triangle_size(n_pivots, n_pivots + p->below[line]) - entries;
        if (line == 0 || p->parents[line - 1] != line ||
            zeros > FEW_ZEROS + entries / ENTRIES_PER_ZERO) {
            p->plan->count++;
            entries = p->below[line];
            n_pivots = 1;
        }
        p->owners[line] = p->plan->count - 1;
    }
}

static int32_t parent_of(const planner *p, const fg_front *f)
{
    const int32_t line = p->parents[f->first + f->n_pivots - 1];
    return line == NONE ? FG_NO_FRONT : p->owners[line];
}

/* Gives the lines of all fronts together. */
static int64_t shape_fronts(planner *p)
{
    fg_fronts *plan = p->plan;
    for (int32_t line = plan->n; line-- > 0;) {
        fg_front *f = &plan->fronts[p->owners[line]];
        f->size += 1 + (f->n_pivots++ == 0 ? p->below[line] : 0);
        f->first = line;
        f->child = FG_NO_FRONT;
    }
    int64_t top = 0, n_lines = 0;
    for (fg_front *f = plan->fronts; f < plan->fronts + plan->count; f++) {
        const int64_t left = f->size - f->n_pivots;
        for (int32_t child = f->child; child != FG_NO_FRONT; child = plan->fronts[child].sibling)
            top = plan->fronts[child].remainder;
        f->remainder = top;
        top += left * left;
        f->factors = plan->triangle_size;
        plan->triangle_size += triangle_size(f->n_pivots, f->size);
        plan->stack_size = fg_greatest(plan->stack_size, top);
        plan->largest = (int32_t)fg_greatest(plan->largest, f->size);
        n_lines += f->size;
        if (parent_of(p, f) != FG_NO_FRONT) {
            f->sibling = plan->fronts[parent_of(p, f)].child;
            plan->fronts[parent_of(p, f)].child = (int32_t)(f - plan->fronts);
        }
    }
    return n_lines;
}

static void list_lines(planner *p)
{
    fg_fronts *plan = p->plan;
    int32_t *next = plan->lines;
    for (fg_front *f = plan->fronts; f < plan->fronts + plan->count; f++) {
        f->lines = next;
        next += f->size;
        f->size = 0;
    }
    for (int32_t line = 0; line < plan->n; line++) {
        fg_front *own = &plan->fronts[p->owners[line]];
        own->lines[own->size++] = line;
        EACH_ENTRY (slot, plan, line) {
            for (fg_front *f = &plan->fronts[p->owners[p->earlier[*slot]]];
                 f->lines[f->size - 1] != line; f = &plan->fronts[parent_of(p, f)])
                f->lines[f->size++] = line;
        }
    }
}

static fg_status form_fronts(planner *p)
{
    fg_fronts *plan = p->plan;
    choose_owners(p);
    if (!(plan->fronts = fg_allocate((size_t)plan->count, sizeof *plan->fronts)) ||
        !(plan->lines = fg_allocate((size_t)shape_fronts(p), sizeof *plan->lines)))
        return FG_ERR_NOMEM;
    list_lines(p);
    group_slots(p, p->earlier);
    return FG_OK;
}

static int32_t *take(int32_t **memory, size_t count)
{
    return (*memory += count) - count;
}

static fg_fronts *new_plan(size_t n, size_t n_slots)
{
    fg_fronts *plan = fg_allocate(1, sizeof *plan + (3 * n + 1 + 3 * n_slots) * sizeof(int32_t));
    if (!plan)
        return NULL;
    int32_t *memory = (int32_t *)(plan + 1);
    plan->n = (int32_t)n;
    plan->rows = take(&memory, n);
    plan->columns = take(&memory, n);
    plan->slot_starts = take(&memory, n + 1);
    plan->slot_rows = take(&memory, n_slots);
    plan->slot_columns = take(&memory, n_slots);
    plan->slots = take(&memory, n_slots);
    return plan;
}

static void lend_memory(planner *p, int32_t *memory, size_t n, size_t n_slots)
{
    p->earlier = take(&memory, n_slots);
    p->later = take(&memory, n_slots);
    p->parents = take(&memory, n);
    p->below = take(&memory, n);
    p->owners = take(&memory, n);
    p->spare[0] = take(&memory, n);
    p->spare[1] = take(&memory, n);
}

fg_status fg_fronts_plan(fg_fronts **out, int32_t n, const int32_t *starts, const int32_t *columns,
                         const int32_t *pivot_rows, const int32_t *pivot_columns,
                         double most_entries)
{
    const size_t n_lines = (size_t)n, n_slots = (size_t)starts[n];
    planner p = {new_plan(n_lines, n_slots), starts, columns};
    int32_t *memory = fg_allocate(SLOT_ARRAYS * n_slots + LINE_ARRAYS * n_lines, sizeof *memory);
    fg_status status = p.plan && memory ? FG_OK : FG_ERR_NOMEM;
    *out = NULL;
    if (status == FG_OK) {
        lend_memory(&p, memory, n_lines, n_slots);
        memcpy(p.plan->rows, pivot_rows, n_lines * sizeof *pivot_rows);
        memcpy(p.plan->columns, pivot_columns, n_lines * sizeof *pivot_columns);
        grow_tree(&p);
        renumber(&p, pivot_rows, pivot_columns);
        grow_tree(&p);
        if (count_entries(&p, most_entries) && (status = form_fronts(&p)) == FG_OK)
            *out = p.plan;
    }
    if (!*out)
        fg_fronts_free(p.plan);
    fg_free(memory);
    return status;
}

void fg_fronts_free(fg_fronts *plan)
{
    if (!plan)
        return;
    fg_free(plan->fronts);
    fg_free(plan->lines);
    fg_free(plan);
}
