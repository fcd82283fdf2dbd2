/* Solves A·x = 1 for a Matrix Market file, and prints x and the gradients of ½‖x‖² as JSON. */
#include "matrix_market.h"
#include "try.h"

#include <err.h>
#include <math.h>

static void print_array(const char *before, const fg_tensor *tensor)
{
    double *values = malloc(fg_tensor_bytes(tensor) + 1);
    if (!values)
        err(EXIT_FAILURE, "a result");
    TRY(fg_tensor_read(tensor, values, fg_tensor_bytes(tensor)));
    printf("%s[", before);
    for (int64_t i = 0; i < fg_tensor_size(tensor); i++)
        printf(isfinite(values[i]) ? "%s%.17g" : "%s\"%g\"", i ? ", " : "",
               isnan(values[i]) ? NAN : values[i]);
    putchar(']');
    free(values);
}

/* A few bytes can promise billions of rows, so this is seen before anything has that size. */
static void refuse_empty_rows(const char *path, const triplets *a)
{
    long long row = 0;
    for (int64_t k = 0; k < a->count && a->rows[k] <= row; k++)
        row = a->rows[k] + 1;
    if (a->n_rows != a->n_columns)
        errx(EXIT_FAILURE, "%s: the matrix has %lld rows and %lld columns, but must be square",
             path, (long long)a->n_rows, (long long)a->n_columns);
    if (row < a->n_rows)
        errx(EXIT_FAILURE, "%s: the matrix is singular: row %lld, counted from 1, has no entries",
             path, row + 1);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: sparse_solve FILE.mtx");
    triplets a = read_matrix_market(argv[1]);
    refuse_empty_rows(argv[1], &a);

    fg_device *device;
    fg_pattern *pattern;
    fg_tensor *values, *b, *one;
    fg_tape *tape;
    TRY(fg_device_open(&device, NULL));
    TRY(fg_pattern_from_triplets(&pattern, device, a.n_rows, a.n_columns, a.count, a.rows,
                                 a.columns));
    TRY(fg_tensor_create(&values, device, FG_F64, 1, &a.count, a.values));
    TRY(fg_tensor_create(&b, device, FG_F64, 1, &a.n_rows, NULL));
    TRY(fg_tensor_number(&one, 1));
    TRY(fg_tensor_copy(b, one));
    TRY(fg_tape_create(&tape, device, NULL));

    const fg_var x =
        fg_var_sparse_solve(pattern, fg_var_parameter(tape, values), fg_var_parameter(tape, b));
    const fg_status status = fg_backward(fg_var_scale(fg_var_sum(fg_var_mul(x, x)), 0.5));
    if (status == FG_OK) {
        print_array("{\"x\": ", fg_var_tensor(x));
        print_array(", \"grad_b\": ", fg_gradient(b));
        print_array(", \"grad_values\": ", fg_gradient(values));
        puts("}");
    } else {
        warnx("%s: %s (rows and columns count from 0 here)", argv[1], fg_last_error());
    }

    fg_tape_free(tape);
    fg_tensor_free(one);
    fg_tensor_free(b);
    fg_tensor_free(values);
    fg_pattern_free(pattern);
    fg_device_close(device);
    free_triplets(&a);
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_FAILURE, "standard output");
    return status == FG_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
