/* The numerical contract of docs/numerics.md, as the cases of contract.tsv.
 *
 * The planner treats an input differently as it is shared or per item, so every case runs in each
 * arrangement. To spare the compiler, many cases share a kernel: they are joined as
 * where(pick == 0, first, 0) + where(pick == 1, second, 0) + ..., and each is picked on items of
 * its own. On all other items its data is NaN, which must leave no trace. */
#include "tests/harness.h"
#include "tests/numerics/cases.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BATCH = 32,
    ITEMS = BATCH * MAX_ROWS + 3, /* not a whole number of vectors */
    FIRST_ITEM = 3,
    MAX_INPUTS = 2 + BATCH * MAX_VARIABLES,
};

typedef enum arrangement {
    SHARED,   /* inputs are scalars, so their work is done once, outside the loop over items */
    SCALED,   /* scalars times a column of ones: work per item, and gradients summed */
    PER_ITEM, /* inputs and gradients are columns */
} arrangement;

static const contract_case *cases;
static int n_cases;

static bool agrees(const contract_case *c, const char *what, double got, double want)
{
    bool holds = isnan(want)   ? isnan(got)
                 : isinf(want) ? got == want
                               : fabs(got - want) <= c->tolerance * fabs(want);

    if (!holds)
        fprintf(stderr, "%s: %s is %.17g, not %.17g\n", c->name, what, got, want);
    return holds;
}

static double sum_of(const fg_tensor *tensor, int first, int count)
{
    double values[ITEMS], sum = 0;

    read_values(tensor, values);
    for (int i = first; i < first + count; i++)
        sum += values[i];
    return sum;
}

/* How many of a case's results are wrong. `grads` has an entry for each of its variables. */
static int count_failures(const contract_case *c, double value, fg_tensor *const *grads)
{
    int failures = !agrees(c, "the value", value, c->value);

    for (int k = 0; k < c->n_variables; k++) {
        const variable *v = &c->variables[k];

        if (v->has_slope)
            failures +=
                !agrees(c, v->name, sum_of(grads[k], 0, (int)fg_tensor_size(grads[k])), v->slope);
    }
    return failures;
}

static fg_tensor *gradient_for(const variable *v, const fg_tensor *input)
{
    return v->is_data ? NULL
                      : make_tensor(fg_tensor_device(input), fg_tensor_dtype(input),
                                    fg_tensor_rank(input), fg_tensor_shape(input), NULL);
}

static int run_alone(fg_device *device, const contract_case *c)
{
    fg_tensor *inputs[MAX_VARIABLES], *grads[MAX_VARIABLES];
    fg_tensor *loss = make_scalar(device, c->dtype, 0);
    const char *names[MAX_VARIABLES];
    fg_function *f;
    int failures;

    for (int k = 0; k < c->n_variables; k++) {
        const variable *v = &c->variables[k];

        names[k] = v->name;
        inputs[k] = v->is_data ? make_vector(device, c->dtype, c->n_rows, v->values)
                               : make_scalar(device, c->dtype, v->values[0]);
        grads[k] = gradient_for(v, inputs[k]);
    }
    ASSERT_OK(fg_parse(&f, c->formula, c->n_variables, names));
    ASSERT_OK(fg_value_and_grad(f, FG_SUM, c->n_variables, inputs, loss, grads, NULL));
    failures = count_failures(c, read_scalar(loss), grads);

    fg_function_free(f);
    fg_tensor_free(loss);
    free_tensors(c->n_variables, inputs);
    free_tensors(c->n_variables, grads);
    return failures;
}

/* Without the batch's mask, which only the device that needs no compiler can afford. */
START_TEST(each_case_alone)
{
    fg_device *device = open_device(ON_INTERP);
    int failures = 0;

    for (int i = 0; i < n_cases; i++)
        failures += run_alone(device, &cases[i]);
    fg_device_close(device);
    ck_assert_int_eq(failures, 0);
}
END_TEST

typedef struct batch {
    fg_device *device;
    fg_dtype dtype;
    arrangement arrangement;
    int n_members, n_inputs;
    const contract_case *members[BATCH];
    char names[MAX_INPUTS][32];
    fg_tensor *inputs[MAX_INPUTS], *grads[MAX_INPUTS];
} batch;

static const variable *find_variable(const contract_case *c, const char *name, size_t length)
{
    for (const variable *v = c->variables; v < c->variables + c->n_variables; v++)
        if (strlen(v->name) == length && memcmp(v->name, name, length) == 0)
            return v;
    return NULL;
}

/* A member's formula, with its number added to the name of each variable. */
static void write_member(FILE *out, const batch *b, int member)
{
    const contract_case *c = b->members[member];

    for (const char *text = c->formula; *text;) {
        size_t length = 0;
        const variable *v;

        while (isalnum((unsigned char)text[length]) || text[length] == '_')
            length++;
        length += length == 0;
        v = find_variable(c, text, length);
        if (!v)
            fwrite(text, 1, length, out);
        else if (b->arrangement == SCALED && !v->is_data)
            fprintf(out, "(%s_%d*one)", v->name, member);
        else
            fprintf(out, "%s_%d", v->name, member);
        text += length;
    }
}

static fg_function *join_formulas(const batch *b)
{
    const char *names[MAX_INPUTS];
    char *formula;
    size_t length;
    FILE *out = open_memstream(&formula, &length);
    fg_function *f;

    for (int m = 0; m < b->n_members; m++) {
        fprintf(out, "%swhere(pick == %d, ", m ? " + " : "", m);
        write_member(out, b, m);
        fprintf(out, ", 0)");
    }
    fclose(out);
    for (int i = 0; i < b->n_inputs; i++)
        names[i] = b->names[i];
    ASSERT_OK(fg_parse(&f, formula, b->n_inputs, names));
    free(formula);
    return f;
}

static int first_item(int member)
{
    return FIRST_ITEM + member * MAX_ROWS;
}

static void fill(double *column, double value)
{
    for (int i = 0; i < ITEMS; i++)
        column[i] = value;
}

static void add_column(batch *b, const char *name, const double *column)
{
    snprintf(b->names[b->n_inputs], sizeof *b->names, "%s", name);
    b->inputs[b->n_inputs++] = make_vector(b->device, b->dtype, ITEMS, column);
}

static void add_variable(batch *b, int member, const variable *v)
{
    double column[ITEMS];
    int i = b->n_inputs++;

    fill(column, v->is_data ? NAN : v->values[0]);
    for (int row = 0; v->is_data && row < b->members[member]->n_rows; row++)
        column[first_item(member) + row] = v->values[row];
    snprintf(b->names[i], sizeof *b->names, "%s_%d", v->name, member);
    b->inputs[i] = v->is_data || b->arrangement == PER_ITEM
                       ? make_vector(b->device, b->dtype, ITEMS, column)
                       : make_scalar(b->device, b->dtype, v->values[0]);
    b->grads[i] = gradient_for(v, b->inputs[i]);
}

static int run_batch(batch *b)
{
    fg_tensor *loss = make_vector(b->device, b->dtype, ITEMS, NULL), **grads = b->grads;
    double pick[ITEMS], one[ITEMS];
    fg_function *f;
    int failures = 0;

    fill(pick, -1);
    fill(one, 1);
    for (int m = 0; m < b->n_members; m++) {
        for (int row = 0; row < b->members[m]->n_rows; row++)
            pick[first_item(m) + row] = m;
        for (int k = 0; k < b->members[m]->n_variables; k++)
            add_variable(b, m, &b->members[m]->variables[k]);
    }
    add_column(b, "pick", pick);
    add_column(b, "one", one);

    f = join_formulas(b);
    ASSERT_OK(fg_value_and_grad(f, FG_PER_ITEM, b->n_inputs, b->inputs, loss, b->grads, NULL));
    for (int m = 0; m < b->n_members; m++) {
        const contract_case *c = b->members[m];

        failures += count_failures(c, sum_of(loss, first_item(m), c->n_rows), grads);
        grads += c->n_variables;
    }

    fg_function_free(f);
    fg_tensor_free(loss);
    free_tensors(b->n_inputs, b->inputs);
    free_tensors(b->n_inputs, b->grads);
    return failures;
}

/* Each device that compiles has every case in one of its two arrangements, or in both. */
static void check_batches(int which, arrangement how)
{
    fg_device *device = open_device(which);
    int failures = 0, n_batches = 0;

    for (fg_dtype dtype = FG_F32; dtype <= FG_F64; dtype++)
        for (int next = 0; next < n_cases;) {
            batch b = {.device = device, .dtype = dtype, .arrangement = how};

            for (; next < n_cases && b.n_members < BATCH; next++)
                if (cases[next].dtype == dtype)
                    b.members[b.n_members++] = &cases[next];
            if (b.n_members > 0 && is_sampled_on(which, n_batches++ + (how == SCALED), 2))
                failures += run_batch(&b);
        }
    fg_device_close(device);
    ck_assert_int_eq(failures, 0);
}

START_TEST(inputs_shared)
{
    check_batches(_i, SHARED);
}
END_TEST

START_TEST(inputs_scaled)
{
    check_batches(_i, SCALED);
}
END_TEST

/* The work per item is that of inputs_scaled, which spares compiling it all again. */
START_TEST(inputs_per_item)
{
    check_batches(ON_INTERP, PER_ITEM);
}
END_TEST

void add_tests(TCase *tests)
{
    cases = load_cases(&n_cases);
    tcase_add_test(tests, each_case_alone);
    add_device_test(tests, inputs_shared);
    add_device_test(tests, inputs_scaled);
    tcase_add_test(tests, inputs_per_item);
}
