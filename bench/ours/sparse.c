/* ../sparse.py describes the inputs and outputs. */
#include "sparse.h"

#include <stdlib.h>

enum { STARTS, COLUMNS, VALUES, X, COTANGENT, N_INPUTS, TURNS = N_INPUTS };
enum { RESULT, GRAD_X, GRAD_VALUES };

static int32_t *on_host(const fg_tensor *indices)
{
    int32_t *copy = malloc(fg_tensor_bytes(indices));
    if (!copy)
        die("out of memory");
    require(fg_tensor_read(indices, copy, fg_tensor_bytes(indices)));
    return copy;
}

static void bind_product(job *j)
{
    fg_tensor **in = j->inputs.at;
    for (int i = 0; i < N_INPUTS; i++)
        append(&j->inputs, job_load(j, i));
    const int64_t n = fg_tensor_size(in[X]), n_entries = fg_tensor_size(in[COLUMNS]);
    int32_t *starts = on_host(in[STARTS]), *columns = on_host(in[COLUMNS]);
    require(fg_pattern_from_csr(&j->pattern, j->device, n, n, n_entries, starts, columns));
    free(starts);
    free(columns);
    append(&j->results, job_like(j, in[X]));
    append(&j->results, job_like(j, in[X]));
    append(&j->results, job_tensor(j, FG_F64, 1, &n_entries));
}

static fg_status multiply(const job *j)
{
    fg_tensor *const *in = j->inputs.at, *const *out = j->results.at;
    require(fg_sparse_matmul(j->pattern, in[VALUES], in[X], out[RESULT], NULL));
    require(fg_sparse_matmul_transposed(j->pattern, in[VALUES], in[COTANGENT], out[GRAD_X], NULL));
    return fg_sparse_values_grad(j->pattern, in[COTANGENT], in[X], out[GRAD_VALUES], NULL);
}

static void bind_solve(job *j)
{
    bind_product(j);
    for (int turn = 0; turn < 2; turn++)
        append(&j->inputs, job_element(j, j->inputs.at[VALUES], turn));
    require(fg_tape_create(&j->tape, j->device, NULL));
}

static fg_status solve(const job *j)
{
    static unsigned calls;
    fg_tensor *values = j->inputs.at[TURNS + calls++ % 2], *b = j->inputs.at[X];
    fg_tape_reset(j->tape);
    fg_gradient_clear(values);
    fg_gradient_clear(b);
    const fg_var x = fg_var_sparse_solve(j->pattern, fg_var_parameter(j->tape, values),
                                         fg_var_parameter(j->tape, b));
    require(fg_backward_from(x, j->inputs.at[COTANGENT]));
    require(fg_tensor_copy(j->results.at[RESULT], fg_var_tensor(x)));
    require(fg_tensor_copy(j->results.at[GRAD_X], fg_gradient(b)));
    return fg_tensor_copy(j->results.at[GRAD_VALUES], fg_gradient(values));
}

const workload *find_sparse(const char *kind)
{
    static const workload workloads[] = {
        {"spmv-grad", bind_product, .call = multiply, .max_launches = 3},
        {"sparse-solve", bind_solve, .call = solve},
    };
    return find_among(sizeof workloads / sizeof *workloads, workloads, kind);
}
