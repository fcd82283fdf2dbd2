/* A kernel's source for people to read. */
#include "jit/schedule/schedule.h"
#include "src/base/base.h"
#include "src/runtime/call/call.h"

#include <string.h>

static void add(fg_signature *signature, fg_role role, int position, fg_scope scope)
{
    signature->parameters[signature->n_parameters++] =
        (fg_parameter){.position = (uint16_t)position,
                       .role = role,
                       .scope = scope,
                       .dtype = role == FG_ROLE_INDEX ? FG_I64 : signature->dtype,
                       .access = role == FG_ROLE_INDEX ? FG_STRIDED : FG_CONTIGUOUS};
}

static void add_loop_parameters(fg_signature *signature)
{
    signature->parameters[signature->n_parameters++] =
        (fg_parameter){.role = FG_ROLE_MAX_STEPS, .scope = FG_SCOPE_NUMBER, .dtype = FG_I64};
    for (int part = 0; part < FG_FAULT_PARTS; part++)
        signature->parameters[signature->n_parameters++] =
            (fg_parameter){.fault_part = (uint16_t)part,
                           .role = FG_ROLE_FAULT,
                           .scope = FG_SCOPE_TABLE,
                           .dtype = part == FG_FAULT_SOURCE ? signature->dtype : FG_I64};
}

static void add_parameters(fg_signature *signature, const fg_function *f, fg_reduction reduction,
                           const unsigned *flags)
{
    for (int i = 0; i < f->n_inputs; i++)
        add(signature, FG_ROLE_INPUT, i,
            flags[i] & FG_INPUT_SHARED ? FG_SCOPE_SHARED : FG_SCOPE_ITEM);
    add(signature, FG_ROLE_VALUE, 0, reduction == FG_PER_ITEM ? FG_SCOPE_ITEM : FG_SCOPE_SHARED);
    for (int i = 0; i < f->n_inputs; i++) {
        if (flags[i] & FG_INPUT_GRADIENT)
            add(signature, FG_ROLE_GRADIENT, i, signature->parameters[i].scope);
    }
    add(signature, FG_ROLE_COUNT, 0, FG_SCOPE_NUMBER);
    add(signature, FG_ROLE_DIVISOR, 0, FG_SCOPE_NUMBER);
    if (f->usage.uses_index || f->usage.has_loops)
        add(signature, FG_ROLE_INDEX, 0, FG_SCOPE_ITEM);
    if (f->usage.has_loops)
        add_loop_parameters(signature);
}

static fg_status write_source(char **out, const fg_backend *backend, const fg_device *device,
                              fg_kernel_spec spec, bool is_ir)
{
    fg_source source = {0};
    fg_program *program;
    FG_TRY(backend->aim(&spec.target, device));
    fg_status status = fg_schedule(&program, &spec, is_ir ? &source.text : NULL);
    if (status == FG_OK && !is_ir)
        status = fg_emit(&source, program);
    fg_program_free(program);
    return fg_text_release(out, &source.text, status);
}

fg_status fg_kernel_source(char **out, const fg_function *f, const char *target, fg_dtype dtype,
                           fg_reduction reduction, int n_inputs, const unsigned *input_flags,
                           const fg_options *options)
{
    bool fast;
    FG_REQUIRE_OUT(out);
    FG_TRY(fg_check_loss(f, reduction, n_inputs));
    FG_TRY(fg_options_read(options, &fast));
    FG_REQUIRE(target);
    FG_TRY(fg_check_input_flags(n_inputs, input_flags));
    if (dtype != FG_F32 && dtype != FG_F64)
        return FG_FAIL(FG_ERR_ARGUMENT, "%d is not an element type that calls compute in",
                       (int)dtype);
    if (fg_needs_tensors(&f->usage) || f->is_weighted)
        return FG_FAIL(FG_ERR_ARGUMENT, "the kernel of a function with components, tables, rows or "
                                        "a weight depends on its tensors: use fg_call_source()");
    const size_t length = strcspn(target, "-");
    const bool is_ir = strcmp(target + length, "-ir") == 0;
    const fg_backend *backend = fg_backend_named(target, length);
    if (!backend || !backend->aim || (target[length] && !is_ir))
        return FG_FAIL(FG_ERR_ARGUMENT, "there is source for cpu and cuda, not for '%s'", target);

    fg_signature *signature = fg_allocate(1, fg_signature_bytes(2 * n_inputs + 5 + FG_FAULT_PARTS));
    if (!signature)
        return FG_ERR_NOMEM;
    *signature =
        (fg_signature){.dtype = dtype, .fast = fast, .is_mean = reduction == FG_MEAN, .rank = 1};
    add_parameters(signature, f, reduction, input_flags);

    const fg_status status =
        write_source(out, backend, NULL, (fg_kernel_spec){f, signature}, is_ir);
    fg_free(signature);
    return status;
}

static const fg_signature *main_signature(const fg_step *step)
{
    return step->prewritten ? step->prewritten->signature
                            : step->passes[step->n_passes - 1].signature;
}

/* The first step that runs `f`, or NULL. */
static const fg_step *main_step(const fg_call *call, const fg_function *f)
{
    for (const fg_step *step = call->steps; step < call->steps + call->n_steps; step++) {
        if (memcmp(&main_signature(step)->function, &f->key, sizeof f->key) == 0)
            return step;
    }
    return NULL;
}

fg_status fg_call_source(char **out, const fg_call *call, const fg_function *f)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(call);
    const fg_device *device = call->device;
    if (!f && call->n_steps > 0 && !call->steps[0].prewritten)
        return FG_FAIL(FG_ERR_ARGUMENT, "f is NULL");
    f = f ? f : device->identity;
    const fg_step *step = main_step(call, f);
    if (!step)
        return FG_FAIL(FG_ERR_ARGUMENT, "the call was not prepared from this function");
    if (!device->backend->aim)
        return FG_FAIL(FG_ERR_ARGUMENT, "there is source for cpu and cuda, not for '%s'",
                       device->name);
    const fg_template *into = step->prewritten ? &step->prewritten->source : NULL;
    return write_source(out, device->backend, device,
                        (fg_kernel_spec){f, main_signature(step), .spliced_into = into}, false);
}
