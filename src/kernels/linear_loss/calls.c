/* The public calls, checked as if the logits were there whole. */
#include "src/kernels/linear_loss/linear_loss.h"

#include "src/base/base.h"
#include "src/kernels/operands.h"

#include <inttypes.h>

/* Each chunk passes over the weight and its gradient, which takes this many rows to pay for. */
enum { LEAST_CHUNK_ROWS = 192, HOST_CHUNK_BYTES = 40 << 20, GPU_CHUNK_BYTES = 1 << 30 };

static fg_status take_row_loss(fg_linear_loss_job *job, const fg_row_loss *row_loss,
                               fg_tensor *const *grads)
{
    FG_REQUIRE(row_loss);
    FG_TRY(fg_check_struct_size("row_loss", row_loss->size, sizeof *row_loss, "FG_ROW_LOSS_INIT"));
    FG_TRY(fg_check_count("inputs of a row loss", row_loss->n_inputs, FG_MAX_SPLICED_INPUTS));
    FG_TRY(fg_check_loss(row_loss->f, job->reduction, 1 + row_loss->n_inputs));
    if (row_loss->n_inputs > 0)
        FG_REQUIRE(row_loss->inputs);
    if (row_loss->chunk_rows < 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "chunk_rows is negative (%" PRId64 ")",
                       row_loss->chunk_rows);
    const fg_usage *usage = &row_loss->f->usage;
    if (fg_needs_whole_inputs(usage, row_loss->f->n_inputs))
        return FG_FAIL(FG_ERR_ARGUMENT, "a row loss sees a chunk at a time, so it cannot have "
                                        "fg_length(), fg_element(), or fg_take() in a loop");
    if (usage->uses_index || !fg_is_one_number(&usage->inputs[0]))
        return FG_FAIL(FG_ERR_ARGUMENT, "a row loss sees a chunk at a time, so it cannot have "
                                        "fg_index(), or fg_at() or fg_take() of the logits");
    job->f = row_loss->f;
    job->chunk_rows = row_loss->chunk_rows;
    for (int i = 0; i < row_loss->n_inputs; i++)
        job->inputs[1 + i] = (fg_loss_operand){row_loss->inputs[i], grads ? grads[i] : NULL};
    return FG_OK;
}

static fg_status check_tensors(fg_operands *operands, const fg_linear_loss_job *job)
{
    fg_operands_add(operands, "x", job->inputs[0].tensor, FG_READ);
    fg_operands_add(operands, "weight", job->weight.tensor, FG_READ);
    fg_operands_add(operands, "cotangent", job->cotangent, FG_OPTIONAL);
    fg_operands_add(operands, "loss", job->loss, FG_WRITTEN | FG_OPTIONAL);
    fg_operands_add(operands, "grad_x", job->inputs[0].grad, FG_WRITTEN | FG_OPTIONAL);
    fg_operands_add(operands, "grad_weight", job->weight.grad, FG_WRITTEN | FG_OPTIONAL);
    for (int i = 1; i < job->f->n_inputs; i++)
        fg_operands_add_input(operands, i - 1, job->inputs[i].tensor, job->inputs[i].grad, FG_READ);
    return fg_operands_check(operands);
}

static fg_status check_shapes(fg_linear_loss_job *job)
{
    const fg_shape *x = &job->inputs[0].tensor->shape, *weight = &job->weight.tensor->shape;
    FG_TRY(fg_check_linear(x, weight));
    job->rows = *x;
    job->rows.rank--;
    FG_TRY(fg_require_shape("grad_x", job->inputs[0].grad, x, "of x"));
    FG_TRY(fg_require_shape("grad_weight", job->weight.grad, weight, "of the weight"));
    FG_TRY(fg_require_shape("cotangent", job->cotangent, &job->rows, "of the rows"));
    return job->reduction == FG_PER_ITEM
               ? fg_require_shape("loss", job->loss, &job->rows, "of the rows")
               : FG_OK;
}

/* Leaves the meaning of each input's axes to the code that finds it for any other call. */
static fg_status place_inputs(fg_linear_loss_job *job, const fg_operands *operands)
{
    fg_shape shape = job->rows;
    shape.extents[shape.rank++] = job->weight.tensor->shape.extents[0];
    fg_tensor logits, *inputs[FG_MAX_LOSS_OPERANDS] = {&logits};
    fg_tensor *grads[FG_MAX_LOSS_OPERANDS] = {&logits};
    FG_TRY(fg_operands_supply(&logits, operands, &shape));
    for (int i = 1; i < job->f->n_inputs; i++) {
        inputs[i] = job->inputs[i].tensor;
        grads[i] = job->inputs[i].grad;
    }

    fg_argument list[2 * FG_MAX_LOSS_OPERANDS + 1];
    fg_arguments a = {list};
    const fg_request whole = {
        job->f, job->reduction, job->options,
        .tensors = {
            [FG_ROLE_INPUT] = inputs, [FG_ROLE_VALUE] = &job->loss, [FG_ROLE_GRADIENT] = grads}};
    const fg_status status = fg_request_check(&whole, operands->device, &a);
    if (status != FG_OK)
        return FG_FAIL(status, "with the logits as inputs[0]: %s", fg_last_error());
    if (!fg_shapes_equal(&a.items, &shape))
        return FG_FAIL(FG_ERR_SHAPE, "the logits have shape %s, but the inputs widen that to %s",
                       fg_describe(&shape).text, fg_describe(&a.items).text);
    if (!a.loss_is_per_row)
        return FG_FAIL(FG_ERR_ARGUMENT, "the loss gives a value for each logit, and not for each "
                                        "row: add them up with fg_row_sum()");
    for (int i = 0; i < job->f->n_inputs; i++)
        job->inputs[i].absent_axes =
            list[i].taken ? job->rows.rank : shape.rank - list[i].rank - list[i].lacks_columns;
    return FG_OK;
}

fg_status fg_run_linear_loss(fg_linear_loss_job *job, const fg_row_loss *row_loss,
                             fg_tensor *const *grads)
{
    fg_operands operands = {0};
    FG_TRY(take_row_loss(job, row_loss, grads));
    FG_TRY(check_tensors(&operands, job));
    FG_TRY(check_shapes(job));
    FG_TRY(place_inputs(job, &operands));
    job->dtype = operands.dtype;
    if (job->chunk_rows == 0) {
        const int64_t bytes =
            operands.device->backend->uses_host_memory ? HOST_CHUNK_BYTES : GPU_CHUNK_BYTES;
        const int64_t classes = fg_greatest(job->weight.tensor->shape.extents[0], 1);
        job->chunk_rows =
            fg_greatest(bytes / (int64_t)fg_dtype_bytes(job->dtype) / classes, LEAST_CHUNK_ROWS);
    }
    return fg_run_in_chunks(job);
}

fg_status fg_linear_loss(fg_tensor *x, fg_tensor *weight, const fg_row_loss *row_loss,
                         fg_reduction reduction, fg_tensor *loss, fg_tensor *grad_x,
                         fg_tensor *grad_weight, fg_tensor *const *grads, const fg_options *options)
{
    fg_linear_loss_job job = {.reduction = reduction,
                              .options = options,
                              .weight = {weight, grad_weight},
                              .inputs = {{x, grad_x}},
                              .loss = loss};
    return fg_run_linear_loss(&job, row_loss, grads);
}

fg_status fg_linear_loss_vjp(fg_tensor *x, fg_tensor *weight, const fg_row_loss *row_loss,
                             fg_tensor *cotangent, fg_tensor *grad_x, fg_tensor *grad_weight,
                             fg_tensor *const *grads, const fg_options *options)
{
    FG_REQUIRE(cotangent);
    fg_linear_loss_job job = {.reduction = FG_PER_ITEM,
                              .options = options,
                              .weight = {weight, grad_weight},
                              .inputs = {{x, grad_x}},
                              .cotangent = cotangent};
    return fg_run_linear_loss(&job, row_loss, grads);
}
