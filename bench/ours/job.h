/* A job: the tensors of one call, and the files that they come from and go to.
 *
 * Nothing here returns an error. A benchmark that cannot go on says why and exits. */
#ifndef BENCH_JOB_H
#define BENCH_JOB_H

#include <fusegrad/fusegrad.h>

enum { MAX_TENSORS = 64 };

typedef struct tensor_list {
    int count;
    fg_tensor *at[MAX_TENSORS];
} tensor_list;

typedef struct job {
    const char *folder;

    /* If set, an input's file may hold only its first elements, which this must then repeat. */
    void (*repeat)(fg_tensor *input, const void *elements, size_t bytes);

    fg_device *device;
    fg_function *function;

    /* The call's arguments. A loss uses the last four, and a map writes its results. */
    tensor_list inputs;
    fg_reduction reduction;
    fg_tensor *loss;
    fg_tensor *grads[MAX_TENSORS];
    fg_tensor *hessian;

    fg_tensor *statistics; /* from attention's forward pass to its backward pass */

    /* For a loss of two calls: the second call's results, and what adds them to the first's. */
    tensor_list partials;
    fg_function *addition;

    /* For whole models. */
    fg_layer *model;
    fg_optimizer *optimizer;
    fg_tape *tape;
    fg_kv_cache *cache;

    fg_pattern *pattern;

    tensor_list results; /* what is checked, in the reference's order */
    tensor_list owned;
    size_t bytes; /* held by the inputs and outputs */
} job;

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void require(fg_status status);

/** Returns `tensor`. */
fg_tensor *append(tensor_list *list, fg_tensor *tensor);

bool job_has_input(const job *j, int index);

/* These give tensors that the job owns. */
fg_tensor *job_load(job *j, int index); /**< from FOLDER/input-INDEX.npy */
fg_tensor *job_index_plan(job *j, fg_tensor *indices);
fg_tensor *job_tensor(job *j, fg_dtype dtype, int rank, const int64_t *shape);
fg_tensor *job_like(job *j, const fg_tensor *model);
fg_tensor *job_scalar(job *j, fg_dtype dtype);
fg_tensor *job_number(job *j, double value);
fg_tensor *job_element(job *j, fg_tensor *vector, int index);

/** Write each result's elements to FOLDER/output-INDEX.bin. */
void job_save_results(const job *j);

void job_free(job *j);

#endif
