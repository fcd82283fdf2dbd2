/* A chunk keeps every axis of the rows, so each input means to it what it would to the whole.
 * A mean's weights are known only at the end. So chunks divide by a power of two, which keeps their
 * sums in range and rounds nothing, and the results are then corrected for the true divisor. */
#include "src/kernels/linear_loss/linear_loss.h"

#include "src/base/base.h"
#include "src/base/dtypes.h"
#include "src/kernels/matmul/factors.h"
#include "src/runtime/call/formula.h"

#include <fusegrad/matmul.h>
#include <fusegrad/structure.h>

/* A gradient on its way. Both tensors have the operand's shape. */
typedef struct total {
    fg_tensor sum;  /* This is the gradient itself, unless that is too narrow to add in. */
    fg_tensor term; /* This holds one chunk's part, if chunks share elements of the operand. */
    bool has_terms;
} total;

typedef struct walk {
    const fg_linear_loss_job *job;
    int64_t chunk_extents[FG_MAX_RANK];
    fg_shape start, chunk; /* These are the current chunk's first row and its extents. */
    bool is_first, has_grads;
    int64_t n_rows;
    double divisor; /* This divides all that the chunks give, their weights included. */

    char *memory; /* NULL while the bytes are counted */
    size_t bytes;
    fg_tensor logits, slopes, packed_x;
    fg_tensor loss, chunk_loss, weights, chunk_weights, mean;
    bool has_mean; /* A first walk has found it. */
    total weight, inputs[FG_MAX_LOSS_OPERANDS];
} walk;

/* Chunks */

/* They are even, and take whole inner axes where those fit. */
static void choose_chunk_extents(walk *w)
{
    const fg_shape *rows = &w->job->rows;
    int64_t room = w->job->chunk_rows;
    for (int axis = rows->rank; axis-- > 0;) {
        const int64_t extent = fg_greatest(rows->extents[axis], 1);
        w->chunk_extents[axis] = fg_divide_up(extent, fg_divide_up(extent, fg_least(room, extent)));
        room = fg_greatest(room / extent, 1);
    }
}

static void measure_chunk(walk *w)
{
    w->chunk = w->job->rows;
    for (int axis = 0; axis < w->chunk.rank; axis++)
        w->chunk.extents[axis] =
            fg_least(w->chunk_extents[axis], w->chunk.extents[axis] - w->start.extents[axis]);
}

static bool next_chunk(walk *w)
{
    w->is_first = false;
    for (int axis = w->chunk.rank; axis-- > 0; w->start.extents[axis] = 0) {
        w->start.extents[axis] += w->chunk_extents[axis];
        if (w->start.extents[axis] < w->job->rows.extents[axis]) {
            measure_chunk(w);
            return true;
        }
    }
    return false;
}

static bool follows(const fg_tensor *t, int absent_axes, int axis)
{
    return axis >= absent_axes && t->shape.extents[axis - absent_axes] > 1;
}

static bool is_shared_by_chunks(const walk *w, const fg_loss_operand *operand)
{
    bool is_shared = false;
    for (int axis = 0; axis < w->chunk.rank; axis++)
        is_shared |= w->chunk_extents[axis] < w->job->rows.extents[axis] &&
                     !follows(operand->tensor, operand->absent_axes, axis);
    return is_shared;
}

/* Points `*t` at this chunk's part of it, which `part` holds if it is not the whole. */
static fg_status narrow(fg_tensor **t, fg_tensor *part, const walk *w, int absent_axes)
{
    for (int axis = 0; *t && axis < w->chunk.rank; axis++) {
        fg_tensor slice;
        if (!follows(*t, absent_axes, axis))
            continue;
        FG_TRY(fg_tensor_transient_slice(&slice, *t, axis - absent_axes, w->start.extents[axis],
                                         w->chunk.extents[axis]));
        *part = slice;
        *t = part;
    }
    return FG_OK;
}

static fg_shape chunk_of(const walk *w, int64_t columns)
{
    fg_shape shape = w->chunk;
    shape.extents[shape.rank++] = columns;
    return shape;
}

/* The start of a buffer, as this chunk with rows of so many columns. They keep their padding. */
static fg_status fit(fg_tensor *out, fg_tensor *buffer, const walk *w, int64_t columns)
{
    fg_tensor padded;
    const fg_shape shape = chunk_of(w, buffer->shape.extents[w->chunk.rank]);
    FG_TRY(fg_tensor_transient_view(&padded, buffer, 0, shape.rank, shape.extents, NULL));
    return fg_tensor_transient_slice(out, &padded, w->chunk.rank, 0, columns);
}

/* For a chunk whose rows are `pitch` elements apart. */
static fg_status flatten(fg_tensor *out, fg_tensor *chunk, int64_t pitch)
{
    const fg_shape *shape = &chunk->shape;
    int64_t extents[] = {1, shape->extents[shape->rank - 1]};
    for (int axis = 0; axis < shape->rank - 1; axis++)
        extents[0] *= shape->extents[axis];
    return fg_tensor_transient_view(out, chunk, 0, 2, extents, (int64_t[]){pitch, 1});
}

/* Memory */

static fg_status claim(fg_tensor *out, walk *w, fg_dtype dtype, fg_shape shape)
{
    fg_device *device = w->job->weight.tensor->device;
    FG_TRY(fg_tensor_transient(out, device, dtype, &shape, NULL));
    const size_t offset = fg_reserve(&w->bytes, fg_tensor_bytes(out));
    return w->memory ? fg_tensor_transient(out, device, dtype, &shape, w->memory + offset) : FG_OK;
}

static fg_status claim_total(total *t, walk *w, fg_tensor *grad, bool has_terms)
{
    if (!grad)
        return FG_OK;
    w->has_grads = true;
    t->sum = fg_tensor_alias(grad);
    t->has_terms = has_terms;
    if (fg_is_half(grad->dtype))
        FG_TRY(claim(&t->sum, w, w->job->dtype, grad->shape));
    return has_terms ? claim(&t->term, w, w->job->dtype, grad->shape) : FG_OK;
}

static fg_status lay_out(walk *w)
{
    const fg_linear_loss_job *job = w->job;
    const fg_tensor *x = job->inputs[0].tensor, *weight = job->weight.tensor;
    const int64_t pitch = fg_factor_pitch(weight->device, weight->dtype, weight->shape.extents[0]);
    w->bytes = 0;
    FG_TRY(claim(&w->logits, w, job->dtype, chunk_of(w, pitch)));
    w->slopes = w->logits;
    if (fg_is_half(x->dtype) && x->dtype == weight->dtype && job->dtype == FG_F32)
        FG_TRY(claim(&w->slopes, w, x->dtype, w->logits.shape)); /* Tensor cores want x's type. */
    FG_TRY(claim(&w->packed_x, w, x->dtype, chunk_of(w, weight->shape.extents[1])));

    FG_TRY(claim(&w->loss, w, FG_F64, (fg_shape){0}));
    FG_TRY(claim(&w->chunk_loss, w, job->dtype, (fg_shape){0}));
    FG_TRY(claim(&w->mean, w, job->dtype, (fg_shape){0}));
    FG_TRY(claim(&w->weights, w, job->dtype, (fg_shape){0}));
    FG_TRY(claim(&w->chunk_weights, w, job->dtype, (fg_shape){1, {2}}));
    FG_TRY(claim_total(&w->weight, w, job->weight.grad, false));
    for (int i = 0; i < job->f->n_inputs; i++)
        FG_TRY(claim_total(&w->inputs[i], w, job->inputs[i].grad,
                           is_shared_by_chunks(w, &job->inputs[i])));
    return FG_OK;
}

/* Computing */

static bool divides_by_weights(const fg_linear_loss_job *job)
{
    return job->f->is_weighted && job->reduction == FG_MEAN;
}

static fg_status add_to(fg_tensor *sum, fg_tensor *term, bool is_first)
{
    return is_first ? fg_tensor_copy(sum, term)
                    : fg_formula_map(&fg_sum_formula, FG_TENSORS(sum, term), &sum, NULL);
}

/* Slopes in f16 would underflow if they were divided, and their sums are too small to overflow. */
static double choose_divisor(const walk *w)
{
    const bool divides = w->job->reduction == FG_MEAN && w->slopes.dtype != FG_F16;
    double divisor = 1;
    while (divides && divisor < (double)w->n_rows)
        divisor *= 2;
    return divisor;
}

/* The second result is the same sum as an fg_weight_sum. */
static void with_weights(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    const fg_expr sum = fg_at(in[0], 0), unit = fg_at(in[0], 1), divisor = in[1], is_first = in[3];
    out[0] = fg_add(fg_div(fg_div(sum, divisor), unit), fg_where(is_first, 0, in[2]));
    out[1] = fg_pack(2, (fg_expr[]){out[0], fg_div(1, divisor)});
}

static fg_status add_weights(walk *w)
{
    static fg_formula formula = {4, 2, .many = with_weights};
    return fg_formula_map(
        &formula,
        FG_TENSORS(&w->chunk_weights, FG_NUMBER(w->divisor), &w->weights, FG_NUMBER(w->is_first)),
        FG_TENSORS(&w->weights, w->job->sum_of_weights), NULL);
}

static fg_status call_loss(walk *w, fg_tensor *const *inputs, fg_tensor *const *grads)
{
    const fg_linear_loss_job *job = w->job;
    const bool is_reduced = job->reduction != FG_PER_ITEM;
    fg_tensor part, *of_rows = job->cotangent ? job->cotangent : is_reduced ? NULL : job->loss;
    FG_TRY(narrow(&of_rows, &part, w, 0));
    if (job->cotangent)
        return fg_vjp(job->f, job->f->n_inputs, inputs, 1, &of_rows, grads, job->options);

    fg_tensor *loss = is_reduced ? &w->chunk_loss : of_rows;
    FG_TRY(fg_submit(
        NULL,
        &(fg_request){
            job->f, job->reduction, job->options,
            .tensors =
                {[FG_ROLE_INPUT] = inputs, [FG_ROLE_VALUE] = &loss, [FG_ROLE_GRADIENT] = grads},
            .divisor = w->divisor, .whole_mean = w->has_mean ? &w->mean : job->whole_mean,
            .sum_of_weights = divides_by_weights(job) ? &w->chunk_weights : NULL}));
    if (divides_by_weights(job))
        FG_TRY(add_weights(w));
    return is_reduced ? add_to(&w->loss, loss, w->is_first) : FG_OK;
}

static fg_status apply_loss(walk *w, fg_tensor *logits, fg_tensor *slopes)
{
    const fg_linear_loss_job *job = w->job;
    fg_tensor parts[FG_MAX_LOSS_OPERANDS][2];
    fg_tensor *inputs[FG_MAX_LOSS_OPERANDS] = {logits};
    fg_tensor *grads[FG_MAX_LOSS_OPERANDS] = {w->has_grads ? slopes : NULL};
    for (int i = 1; i < job->f->n_inputs; i++) {
        total *t = &w->inputs[i];
        inputs[i] = job->inputs[i].tensor;
        grads[i] = !job->inputs[i].grad ? NULL : t->has_terms ? &t->term : &t->sum;
        FG_TRY(narrow(&inputs[i], &parts[i][0], w, job->inputs[i].absent_axes));
        FG_TRY(narrow(&grads[i], &parts[i][1], w, job->inputs[i].absent_axes));
    }
    FG_TRY(call_loss(w, inputs, grads));

    for (int i = 1; i < job->f->n_inputs; i++) {
        fg_tensor *sum = w->inputs[i].has_terms ? &w->inputs[i].sum : NULL;
        if (sum && w->is_first)
            FG_TRY(fg_tensor_copy(sum, FG_NUMBER(0)));
        FG_TRY(narrow(&sum, &parts[i][0], w, job->inputs[i].absent_axes));
        FG_TRY(sum ? add_to(sum, grads[i], false) : FG_OK);
    }
    return FG_OK;
}

static fg_status add_to_weight(walk *w, fg_tensor *slopes, fg_tensor *x)
{
    fg_tensor packed, flat_x, flat_slopes, turned, *sum = &w->weight.sum;
    fg_epilogue adding = {sizeof adding, .n_inputs = 1, .inputs = &sum};
    FG_TRY(fg_formula_trace(&adding.f, &fg_sum_formula));
    if (!fg_tensor_is_packed(x) || x->dtype != w->packed_x.dtype) {
        FG_TRY(fit(&packed, &w->packed_x, w, sum->shape.extents[1]));
        FG_TRY(fg_tensor_copy(&packed, x));
        x = &packed;
    }
    FG_TRY(flatten(&flat_x, x, sum->shape.extents[1]));
    FG_TRY(flatten(&flat_slopes, slopes, w->slopes.shape.extents[w->chunk.rank]));
    FG_TRY(fg_tensor_transient_transpose(&turned, &flat_slopes, 0, 1));
    return fg_matmul(&turned, &flat_x, w->is_first ? NULL : &adding, sum, w->job->options);
}

static fg_status run_chunk(walk *w)
{
    const fg_linear_loss_job *job = w->job;
    fg_tensor *weight = job->weight.tensor, turned, logits, slopes, parts[2];
    fg_tensor *x = job->inputs[0].tensor, *grad_x = job->inputs[0].grad ? &w->inputs[0].sum : NULL;
    FG_TRY(narrow(&x, &parts[0], w, 0));
    FG_TRY(narrow(&grad_x, &parts[1], w, 0));
    FG_TRY(fit(&logits, &w->logits, w, weight->shape.extents[0]));
    FG_TRY(fit(&slopes, &w->slopes, w, weight->shape.extents[0]));
    FG_TRY(fg_tensor_transient_transpose(&turned, weight, 0, 1));

    FG_TRY(fg_matmul(x, &turned, NULL, &logits, job->options));
    const fg_status status = apply_loss(w, &logits, &slopes);
    const bool is_own = weight->device->backend->uses_host_memory; /* A GPU's is an earlier one. */
    if (status == FG_ERR_INDEX && is_own && !w->is_first)
        return FG_FAIL(status, "%s, counting from the row at %s", fg_last_error(),
                       fg_describe(&w->start).text);
    FG_TRY(status);
    FG_TRY(grad_x ? fg_matmul(&slopes, weight, NULL, grad_x, job->options) : FG_OK);
    return job->weight.grad ? add_to_weight(w, &slopes, x) : FG_OK;
}

/* Where the weights add up to 0, a mean is the plain sum. */
FG_CALLBACK(corrected, fg_mul(in[0], fg_where(fg_eq(in[1], 0), in[2], fg_div(1, in[1]))))

static fg_status finish(walk *w, fg_tensor *result, fg_tensor *sum)
{
    static fg_formula formula = {3, 1, corrected};
    const fg_linear_loss_job *job = w->job;
    const double rest = job->reduction == FG_MEAN ? (double)w->n_rows / w->divisor : 1;
    if (!result || (rest == 1 && !divides_by_weights(job) && result->data == sum->data))
        return FG_OK;
    fg_tensor *own = divides_by_weights(job) ? &w->weights : FG_NUMBER(rest);
    fg_tensor *divisor = job->whole_divisor != 0 ? FG_NUMBER(job->whole_divisor / w->divisor) : own;
    return fg_formula_map(&formula, FG_TENSORS(sum, divisor, FG_NUMBER(w->divisor)), &result, NULL);
}

static bool moves_weights(const fg_linear_loss_job *job)
{
    bool moves = job->weight.grad && job->f->usage.inputs[0].moves_weight;
    for (int i = 0; i < job->f->n_inputs; i++)
        moves |= job->inputs[i].grad && job->f->usage.inputs[i].moves_weight;
    return moves && divides_by_weights(job);
}

static fg_status run_chunks(walk *w)
{
    do
        FG_TRY(run_chunk(w));
    while (next_chunk(w));
    return FG_OK;
}

/* The slope of a weight depends on the mean over all chunks, so a walk with no gradients finds it.
 */
static fg_status find_mean(walk *w)
{
    fg_linear_loss_job value_alone = *w->job;
    walk first = *w;
    first.job = &value_alone;
    first.has_grads = false;
    value_alone.weight.grad = NULL;
    for (int i = 0; i < value_alone.f->n_inputs; i++) {
        value_alone.inputs[i].grad = NULL;
        first.inputs[i].has_terms = false;
    }
    w->has_mean = true;
    FG_TRY(run_chunks(&first));
    return finish(&first, &w->mean, &first.loss);
}

static fg_status run(walk *w, fg_device *device)
{
    const fg_linear_loss_job *job = w->job;
    choose_chunk_extents(w);
    measure_chunk(w);
    FG_TRY(lay_out(w));
    FG_TRY(fg_block_ensure(&device->compound_scratch, device, w->bytes));
    w->memory = device->compound_scratch.memory;
    FG_TRY(lay_out(w));
    FG_TRY(fg_shape_size(&job->rows, 1, &w->n_rows));
    w->divisor = choose_divisor(w);
    if (moves_weights(job) && !job->whole_mean)
        FG_TRY(find_mean(w));
    FG_TRY(run_chunks(w));

    FG_TRY(finish(w, job->weight.grad, &w->weight.sum));
    for (int i = 0; i < job->f->n_inputs; i++)
        FG_TRY(finish(w, job->inputs[i].grad, &w->inputs[i].sum));
    return job->reduction == FG_PER_ITEM ? FG_OK : finish(w, job->loss, &w->loss);
}

fg_status fg_run_in_chunks(const fg_linear_loss_job *job)
{
    fg_device *device = job->weight.tensor->device;
    pthread_mutex_lock(&device->compound_lock);
    const fg_status status =
        run(&(walk){job, .start.rank = job->rows.rank, .is_first = true}, device);
    pthread_mutex_unlock(&device->compound_lock);
    return status;
}
