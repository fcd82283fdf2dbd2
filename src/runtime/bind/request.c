#include "src/runtime/bind/request.h"

#include "jit/lower/origin.h"
#include "src/base/base.h"
#include "src/runtime/bind/bind.h"

#include <stdio.h>

static const struct {
    const char *name; /* The public header calls the list this. */
    enum { NONE, PER_INPUT, PER_OUTPUT, ONE } count;
} roles[FG_N_TENSOR_ROLES] = {
    [FG_ROLE_INPUT] = {"inputs", PER_INPUT},
    [FG_ROLE_TANGENT] = {"tangents", PER_INPUT},
    [FG_ROLE_COTANGENT] = {"cotangents", PER_OUTPUT},
    [FG_ROLE_VALUE] = {"outputs", PER_OUTPUT},
    [FG_ROLE_VALUE_TANGENT] = {"output_tangents", PER_OUTPUT},
    [FG_ROLE_GRADIENT] = {"grads", PER_INPUT},
    [FG_ROLE_GRADIENT_TANGENT] = {"products", PER_INPUT},
    [FG_ROLE_HESSIAN] = {"hessian", ONE},
    [FG_ROLE_COPY] = {"product", ONE},
};

static int count_of(const fg_request *request, fg_role role)
{
    const int counts[] = {[NONE] = 0,
                          [PER_INPUT] = request->f->n_inputs,
                          [PER_OUTPUT] = request->f->n_outputs,
                          [ONE] = 1};
    return request->tensors[role] ? counts[roles[role].count] : 0;
}

fg_argument_name fg_name_of(const fg_request *request, const fg_argument *argument)
{
    const fg_role role = argument->parameter.role;
    if (request->kind == FG_CALL_REDUCE)
        return role == FG_ROLE_INPUT ? (fg_argument_name){"input"} : (fg_argument_name){"output"};
    if (request->is_callback && role == FG_ROLE_VALUE)
        return (fg_argument_name){"output"};
    if (request->kind == FG_CALL_LOSS && role == FG_ROLE_VALUE)
        return (fg_argument_name){"loss"};

    fg_argument_name name;
    if (request->output_names && role == FG_ROLE_VALUE) {
        snprintf(name.text, sizeof name.text, "%s",
                 request->output_names[argument->parameter.position]);
        return name;
    }
    snprintf(name.text, sizeof name.text, roles[role].count == ONE ? "%s" : "%s[%d]",
             roles[role].name,
             argument->parameter.position -
                 (roles[role].count == PER_INPUT ? request->n_implicit_inputs : 0));
    return name;
}

fg_status fg_options_read(const fg_options *options, bool *fast)
{
    *fast = false;
    if (!options)
        return FG_OK;
    FG_TRY(fg_check_struct_size("options", options->size, sizeof *options, "FG_OPTIONS_INIT"));
    if (options->math != FG_MATH_EXACT && options->math != FG_MATH_FAST)
        return FG_FAIL(FG_ERR_ARGUMENT, "options->math is %d, which is no mode",
                       (int)options->math);
    *fast = options->math == FG_MATH_FAST;
    return FG_OK;
}

static const fg_tensor *first_of(const fg_request *request, fg_role role)
{
    for (int i = 0; i < count_of(request, role); i++) {
        if (request->tensors[role][i])
            return request->tensors[role][i];
    }
    return NULL;
}

fg_status fg_request_device(const fg_request *request, fg_device **device)
{
    const fg_tensor *output = NULL;
    for (fg_role role = FG_ROLE_VALUE; !output && role < FG_N_TENSOR_ROLES; role++)
        output = first_of(request, role);
    if (!output)
        return FG_FAIL(FG_ERR_ARGUMENT, "every output is NULL, so there is nothing to compute");
    if (!output->device)
        return FG_FAIL(FG_ERR_ARGUMENT, "the first output is a number, which can only be an input");
    *device = output->device;
    return FG_OK;
}

bool fg_moves_weight(const fg_request *request)
{
    for (fg_role role = 0; request->f->is_weighted && role < FG_N_TENSOR_ROLES; role++) {
        for (int i = 0; fg_is_derivative_in_input(role) && i < count_of(request, role); i++) {
            if (request->tensors[role][i] && request->f->usage.inputs[i].moves_weight)
                return true;
        }
    }
    return false;
}

int fg_request_capacity(const fg_request *request)
{
    return 3 * request->f->n_inputs + 2 * request->f->n_outputs + 1;
}

/* Returns whether an integer is among those that are passed by value. */
static bool gather(fg_arguments *a, const fg_request *request, fg_role role)
{
    fg_tensor *const *tensors = request->tensors[role];
    bool has_integer_number = false;
    for (int i = 0, count = tensors ? count_of(request, role) : 0; i < count; i++) {
        fg_tensor *t = tensors[i];
        if (!t)
            continue;
        has_integer_number |= !t->device && t->dtype == FG_I64;
        a->list[a->count++] =
            (fg_argument){.tensor = t,
                          .parameter = {.position = (uint16_t)i,
                                        .role = role,
                                        .dtype = t->dtype,
                                        .access = t->is_supplied ? FG_SUPPLIED : FG_CONTIGUOUS}};
    }
    return has_integer_number;
}

/* An integer that is passed by value is a real wherever it has or is a derivative. */
static void make_differentiated_numbers_real(const fg_request *request, fg_arguments *a)
{
    for (fg_argument *it = a->list; it < a->list + a->count; it++) {
        const fg_role role = it->parameter.role;
        const int position = it->parameter.position;
        if (role == FG_ROLE_INPUT && !request->f->usage.inputs[position].is_differentiated)
            continue;
        if (!it->tensor->device)
            it->parameter.dtype = FG_F64;
        if (roles[role].count == PER_INPUT && !a->list[position].tensor->device)
            a->list[position].parameter.dtype = FG_F64;
    }
}

static fg_status gather_all(const fg_request *request, fg_arguments *a)
{
    fg_tensor *const *inputs = request->tensors[FG_ROLE_INPUT];
    for (int i = 0; i < request->f->n_inputs; i++) {
        if (!inputs)
            return FG_FAIL(FG_ERR_ARGUMENT, "inputs is NULL");
        if (!inputs[i])
            return FG_FAIL(FG_ERR_ARGUMENT, "inputs[%d] is NULL", i);
    }
    a->count = a->hessian_size = 0;
    bool has_integer_number = false;
    for (fg_role role = FG_ROLE_INPUT; role <= FG_ROLE_COTANGENT; role++)
        has_integer_number |= gather(a, request, role);
    a->first_output = a->count;
    if (request->kind == FG_CALL_VJP && a->count == request->f->n_inputs)
        return FG_FAIL(FG_ERR_ARGUMENT, "every cotangent is NULL");
    for (fg_role role = FG_ROLE_VALUE; role < FG_N_TENSOR_ROLES; role++)
        gather(a, request, role);
    if (has_integer_number)
        make_differentiated_numbers_real(request, a);
    return FG_OK;
}

static fg_status check_devices(const fg_request *request, const fg_device *device, fg_arguments *a)
{
    a->dtype = FG_F32;
    for (const fg_argument *it = a->list; it < a->list + a->count; it++) {
        const fg_device *own = it->tensor->device;
        if (!own && fg_is_written(it->parameter))
            return FG_FAIL(FG_ERR_ARGUMENT, "%s is a number, which can only be an input",
                           fg_name_of(request, it).text);
        if (own && own != device)
            return FG_FAIL(FG_ERR_DEVICE,
                           "%s is on %s, but %s is on %s: a call's tensors need one device handle, "
                           "from one fg_device_open()",
                           fg_name_of(request, it).text, own->name,
                           fg_name_of(request, &a->list[a->first_output]).text, device->name);
        if (own && it->tensor->dtype == FG_F64)
            a->dtype = FG_F64;
    }
    return FG_OK;
}

/* Reductions and states have the call's type, so one of i32 or i64 alone needs f64 to keep its
 * digits. */
static bool reduces_wide_integers(const fg_function *f, const fg_arguments *a)
{
    for (int n = 0; n < f->usage.algebraic_terms.count; n++) {
        unsigned origin = 0;
        for (int i = 0; i < f->n_inputs; i++) {
            if (fg_is_source(&f->usage.algebraic_terms.at[n], i))
                origin |= fg_origin_of(a->list[i].parameter);
        }
        if (origin & FG_FROM_WIDE_INTEGER && !(origin & FG_FROM_REAL))
            return true;
    }
    return false;
}

static fg_status check_types(const fg_request *request, const fg_arguments *a)
{
    for (const fg_argument *it = a->list + request->f->n_inputs; it < a->list + a->count; it++) {
        const fg_role role = it->parameter.role;
        if (fg_is_integer(it->parameter.dtype) &&
            !(role == FG_ROLE_VALUE && request->kind == FG_CALL_MAP))
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "%s is %s, but only inputs and a map's outputs can be integers",
                           fg_name_of(request, it).text, fg_dtype_name(it->tensor->dtype));
        if (roles[role].count == PER_INPUT &&
            fg_is_integer(a->list[it->parameter.position].parameter.dtype))
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "%s must be NULL, since its input holds integers and has no derivative",
                           fg_name_of(request, it).text);
        if (fg_is_written(it->parameter) && it->tensor->is_read_only)
            return FG_FAIL(FG_ERR_ARGUMENT, "%s is read-only, so it cannot be an output",
                           fg_name_of(request, it).text);
    }
    return FG_OK;
}

static double divisor_of(const fg_request *request, const fg_arguments *a)
{
    if (request->reduction != FG_MEAN)
        return 1;
    if (request->divisor)
        return request->divisor;
    if (request->kind != FG_CALL_REDUCE)
        return (double)fg_greatest(a->n_terms, 1);
    int64_t terms = 1;
    for (int axis = 0; axis < a->items.rank; axis++) {
        if (request->reduced_axes >> axis & 1)
            terms *= a->items.extents[axis];
    }
    return (double)fg_greatest(terms, 1);
}

fg_status fg_request_check(const fg_request *request, const fg_device *device, fg_arguments *a)
{
    FG_TRY(fg_options_read(request->options, &a->fast));
    FG_TRY(gather_all(request, a));
    FG_TRY(check_devices(request, device, a));
    FG_TRY(check_types(request, a));
    FG_TRY(fg_place_arguments(request, a));
    if (reduces_wide_integers(request->f, a))
        a->dtype = FG_F64;
    a->divides_by_weights =
        request->f->is_weighted && request->reduction == FG_MEAN && !request->divisor;
    a->divisor = divisor_of(request, a);
    return fg_check_overlaps(request, a);
}

fg_status fg_map_shape(fg_shape *shape, const fg_function *f, fg_tensor *const *inputs, int output)
{
    const fg_request request = {f, .kind = FG_CALL_LOSS, .tensors = {[FG_ROLE_INPUT] = inputs}};
    fg_argument list[FG_MAX_INPUTS];
    fg_arguments a = {list};
    FG_TRY(gather_all(&request, &a));
    FG_TRY(fg_place_arguments(&request, &a));
    return fg_least_output_shape(shape, &request, &a, output);
}
