/* Each item's Jacobian, as a map of a derived function. */
#include "jit/autodiff/derivatives.h"
#include "src/runtime/bind/bind.h"
#include "src/runtime/call/call.h"

typedef struct job {
    const fg_function *f; /* This is the derived one. */
    int n_rows, n_columns;
    fg_tensor *const *inputs;
    fg_tensor *values, *jacobian;
    const fg_options *options;
} job;

/* An input with components has a column for each that its tensor holds, even if it is not read. */
static fg_status find_width(int *width, const fg_function *f, fg_tensor *const *inputs, int input)
{
    if (!inputs[input])
        return FG_FAIL(FG_ERR_ARGUMENT, "inputs[%d] is NULL", input);
    if (inputs[input]->device && fg_is_integer(inputs[input]->dtype))
        return FG_FAIL(FG_ERR_ARGUMENT, "inputs[%d] holds integers, and has no derivative", input);
    fg_argument it = {inputs[input], {.position = (uint16_t)input, .role = FG_ROLE_INPUT}};
    FG_TRY(fg_split_input(&(fg_request){f}, &it));
    if (it.taken && it.rank)
        return FG_FAIL(FG_ERR_SHAPE,
                       "inputs[%d] has shape %s, but a Jacobian needs fg_take() and fg_at() to "
                       "consume every axis of a table",
                       input, fg_describe(&it.tensor->shape).text);
    *width = fg_width(it.components);
    return FG_OK;
}

static fg_status derive(job *j, const fg_function *f, int n_inputs, int n_wrt, const int *wrt)
{
    int positions[FG_MAX_INPUTS], widths[FG_MAX_INPUTS];
    bool is_listed[FG_MAX_INPUTS] = {0};
    fg_tensor *const *inputs = j->inputs;
    FG_TRY(fg_function_check_arity(f, n_inputs, fg_function_output_count(f)));
    FG_REQUIRE(inputs);
    n_wrt = wrt ? n_wrt : n_inputs;
    FG_TRY(fg_check_wrt(f, n_wrt, wrt));
    if (n_wrt == 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "a Jacobian needs at least one input to differentiate in");
    for (int k = 0; k < n_wrt; k++) {
        positions[k] = wrt ? wrt[k] : k;
        if (is_listed[positions[k]])
            return FG_FAIL(FG_ERR_ARGUMENT, "wrt lists input %d twice", positions[k]);
        is_listed[positions[k]] = true;
        FG_TRY(find_width(&widths[k], f, inputs, positions[k]));
    }
    FG_TRY(fg_function_jacobian(&j->f, f, n_wrt, positions, widths));
    j->n_rows = j->f->outputs[0].components;
    j->n_columns = j->f->outputs[1].components / j->n_rows;
    return FG_OK;
}

/* Views each item's matrix as the one axis of components that the kernel writes. */
static fg_status flatten(fg_tensor *out, const job *j)
{
    fg_tensor *t = j->jacobian;
    fg_shape shape = t->shape;
    const int rows = shape.rank - 2, columns = shape.rank - 1;
    if (rows < 0 || shape.extents[rows] != j->n_rows || shape.extents[columns] != j->n_columns)
        return FG_FAIL(FG_ERR_SHAPE, "jacobian has shape %s, but must end in [%d, %d]",
                       fg_describe(&shape).text, j->n_rows, j->n_columns);
    int64_t strides[FG_MAX_RANK];
    for (int axis = 0; axis <= rows; axis++)
        strides[axis] = t->strides[axis == rows && j->n_columns > 1 ? columns : axis];
    if (j->n_rows > 1 && t->size > 0 && t->strides[rows] != strides[rows] * j->n_columns)
        return FG_FAIL(FG_ERR_SHAPE, "the last two axes of jacobian must be in row-major order, "
                                     "with no gaps between the rows");
    shape.extents[rows] *= j->n_columns;
    return fg_tensor_transient_view(out, t, 0, columns, shape.extents, strides);
}

static fg_status build(fg_call *call, const void *context)
{
    const job *j = context;
    fg_tensor matrices, unwanted, *outputs[] = {j->values, &matrices};
    FG_TRY(flatten(&matrices, j));
    FG_TRY(fg_hold(call, j->jacobian, false));
    /* A bad index may show only in the values, as that of a table which they are linear in. */
    if (!j->values && j->f->usage.checks_indices) {
        fg_shape shape = matrices.shape;
        shape.extents[shape.rank - 1] = j->n_rows;
        FG_TRY(fg_add_temporary(outputs[0] = &unwanted, call, matrices.dtype, &shape));
    }
    return fg_add_step(
        call, &(fg_request){j->f, FG_PER_ITEM, j->options, .kind = FG_CALL_MAP,
                            .tensors = {[FG_ROLE_INPUT] = j->inputs, [FG_ROLE_VALUE] = outputs},
                            .output_names =
                                (const char *[]){j->values ? "values" : "jacobian", "jacobian"}});
}

static fg_status submit(fg_call **out, const fg_function *f, int n_inputs, fg_tensor *const *inputs,
                        int n_wrt, const int *wrt, fg_tensor *values, fg_tensor *jacobian,
                        const fg_options *options)
{
    job j = {.inputs = inputs, .values = values, .jacobian = jacobian, .options = options};
    FG_REQUIRE(jacobian);
    if (!jacobian->device || fg_is_integer(jacobian->dtype))
        return FG_FAIL(FG_ERR_ARGUMENT, "jacobian must be a tensor of reals");
    FG_TRY(derive(&j, f, n_inputs, n_wrt, wrt));
    return fg_submit_steps(out, jacobian->device, build, &j);
}

fg_status fg_jacobian(const fg_function *f, int n_inputs, fg_tensor *const *inputs, int n_wrt,
                      const int *wrt, fg_tensor *values, fg_tensor *jacobian,
                      const fg_options *options)
{
    return submit(NULL, f, n_inputs, inputs, n_wrt, wrt, values, jacobian, options);
}

fg_status fg_prepare_jacobian(fg_call **out, const fg_function *f, int n_inputs,
                              fg_tensor *const *inputs, int n_wrt, const int *wrt,
                              fg_tensor *values, fg_tensor *jacobian, const fg_options *options)
{
    FG_REQUIRE_OUT(out);
    return submit(out, f, n_inputs, inputs, n_wrt, wrt, values, jacobian, options);
}

fg_status fg_jacobian_shape(const fg_function *f, int n_inputs, fg_tensor *const *inputs, int n_wrt,
                            const int *wrt, int *rank, int64_t shape[FG_MAX_RANK])
{
    job j = {.inputs = inputs};
    FG_TRY(derive(&j, f, n_inputs, n_wrt, wrt));
    FG_TRY(fg_output_shape(j.f, n_inputs, inputs, 0, rank, shape));
    FG_TRY(fg_check_count("axes of a Jacobian", *rank + 1, FG_MAX_RANK));
    shape[(*rank)++] = j.n_columns;
    return FG_OK;
}
