/* Binding and launching the two kinds of step. */
#include "src/base/base.h"
#include "src/runtime/bind/bind.h"
#include "src/runtime/bind/layout.h"
#include "src/runtime/cache/cache.h"
#include "src/runtime/call/call.h"
#include "src/runtime/device/fault.h"

#include <string.h>

enum { WORKSPACE_ALIGNMENT = 256 };

/* What both kinds need */

/* Gives a block of at least `bytes`: the old one, or a new one in its place. NULL on failure. */
static void *ensure(void *block, size_t *capacity, size_t bytes)
{
    if (bytes <= *capacity)
        return block;
    fg_free(block);
    block = fg_allocate(1, bytes);
    *capacity = block ? bytes : 0;
    return block;
}

static fg_status check_request(fg_step *step, fg_needs *needs, fg_device *device,
                               const fg_request *request)
{
    fg_arguments *a = &step->arguments;
    a->list = ensure(a->list, &step->argument_bytes,
                     (size_t)fg_request_capacity(request) * sizeof *a->list);
    if (!a->list)
        return FG_ERR_NOMEM;
    FG_TRY(fg_request_check(request, device, a));
    FG_TRY(fg_find_needs(needs, request, a));
    step->checks_indices = request->f->usage.checks_indices;
    step->has_loops = request->f->usage.has_loops;
    return step->checks_indices ? fg_fault_prepare(device) : FG_OK;
}

/* Puts any workspace after `bytes` of scratch memory, and gives the bytes of both. */
static size_t add_workspace(const fg_device *device, fg_pass *pass, const fg_template *source,
                            size_t bytes)
{
    if (!pass->kernel->footprint.workspace_bytes)
        return bytes;
    pass->workspace_offset = (size_t)fg_round_up((int64_t)bytes, WORKSPACE_ALIGNMENT);
    return pass->workspace_offset + pass->kernel->backend->workspace_bytes(device, pass, source);
}

/* Every pass starts with the same arguments, which are all that can be numbers. */
static void read_numbers(fg_pass *pass, const fg_arguments *a)
{
    for (const fg_argument *it = a->list; it < a->list + a->first_output; it++) {
        if (it->parameter.scope != FG_SCOPE_NUMBER || !it->tensor)
            continue;
        if (it->parameter.dtype == FG_I64)
            pass->bindings[it->slot].integer = it->tensor->integer;
        else
            pass->bindings[it->slot].number = fg_number_of(it->tensor);
    }
}

/* A traced step has one pass for each set of axes that some output is summed over, or just one if
 * there is no such output. The last pass also writes the per-item and shared outputs, so an input
 * that is overwritten has served all passes by then. A weighted mean first adds up its weights. */

/* The least set of reduced axes above `previous` that an output has, or 0 if there is none. */
static unsigned next_reduced_axes(const fg_arguments *a, unsigned previous)
{
    unsigned next = 0;
    for (int i = a->first_output; i < a->count; i++) {
        const unsigned own = a->list[i].reduced_axes;
        if (own > previous && (!next || own < next))
            next = own;
    }
    return next;
}

static fg_status allocate_passes(fg_step *step, int n_passes, const fg_needs *needs,
                                 fg_binder *binder)
{
    size_t each = 0, total = 0;
    const size_t signature = fg_reserve(&each, fg_signature_bytes(needs->n_parameters));
    const size_t bindings = fg_reserve(&each, (size_t)needs->n_parameters * sizeof(fg_binding));
    const size_t schedule = fg_reserve(&each, FG_SCHEDULE_BYTES);
    fg_reserve(&total, (size_t)n_passes * sizeof(fg_pass));
    const size_t first_scatter = fg_reserve(&total, (size_t)needs->n_scatters * sizeof(fg_scatter));
    const size_t first_dense = fg_reserve(&total, (size_t)needs->n_dense * sizeof *binder->dense);
    const size_t first = fg_reserve(&total, (size_t)n_passes * each);

    char *memory = step->memory = ensure(step->memory, &step->memory_bytes, total);
    if (!memory)
        return FG_ERR_NOMEM;
    step->passes = step->memory;
    binder->scatters = (fg_scatter *)(memory + first_scatter);
    binder->dense = (fg_dense_gradient *)(memory + first_dense);
    for (int i = 0; i < n_passes; i++) {
        char *own = memory + first + (size_t)i * each;
        step->passes[i].signature = (fg_signature *)(own + signature);
        step->passes[i].bindings = (fg_binding *)(own + bindings);
        step->passes[i].schedule = own + schedule;
    }
    return FG_OK;
}

static fg_status add_pass(fg_step *step, fg_block *scratch, const fg_binder *binder,
                          fg_pass_outputs outputs)
{
    fg_device *device = binder->device;
    fg_pass *pass = &step->passes[step->n_passes];
    fg_bind_pass(pass, binder, outputs);
    fg_lay_out(pass, device);
    FG_TRY(fg_kernel_acquire(&pass->kernel, device, binder->request->f, pass->signature, NULL));
    step->n_passes++;
    const size_t bytes = pass->kernel->backend->schedule(device, pass);
    return fg_block_ensure(scratch, device, add_workspace(device, pass, NULL, bytes));
}

fg_status fg_step_bind(fg_step *step, fg_device *device, fg_scratches *scratches,
                       const fg_request *request)
{
    fg_arguments *a = &step->arguments;
    fg_needs needs;
    FG_TRY(check_request(step, &needs, device, request));
    FG_TRY(fg_block_ensure(&step->intermediates, device, needs.intermediate_bytes));

    const unsigned first_axes = next_reduced_axes(a, 0);
    const bool sums_weights = a->divides_by_weights || request->sum_of_weights;
    int n_passes = 1 + sums_weights;
    for (unsigned axes = first_axes; axes && (axes = next_reduced_axes(a, axes));)
        n_passes++;
    fg_binder binder = {request, a, device, step->intermediates.memory};
    FG_TRY(allocate_passes(step, n_passes, &needs, &binder));

    fg_block *scratch = &scratches->traced;
    if (sums_weights)
        FG_TRY(add_pass(step, scratch, &binder, (fg_pass_outputs){.sums_weights = true}));
    for (unsigned axes = first_axes; step->n_passes < n_passes; axes = next_reduced_axes(a, axes))
        FG_TRY(add_pass(step, scratch, &binder,
                        (fg_pass_outputs){axes, .is_last = step->n_passes == n_passes - 1}));
    return FG_OK;
}

/* A pre-written step has one kernel. Its callback is checked and bound as any traced function is,
 * but gives only per-item results, and so needs just one pass. */

static fg_status allocate_prewritten(fg_step *step, int n_parameters, bool has_callback)
{
    size_t total = 0;
    fg_reserve(&total, sizeof(fg_prewritten_step));
    const size_t job = fg_reserve(&total, FG_JOB_BYTES);
    const size_t schedule = fg_reserve(&total, FG_SCHEDULE_BYTES);
    const size_t signature = fg_reserve(&total, fg_signature_bytes(n_parameters));
    const size_t callback = fg_reserve(&total, has_callback ? sizeof(fg_pass) : 0);
    const size_t bindings =
        fg_reserve(&total, has_callback ? (size_t)n_parameters * sizeof(fg_binding) : 0);

    char *memory = step->memory = ensure(step->memory, &step->memory_bytes, total);
    if (!memory)
        return FG_ERR_NOMEM;
    fg_prewritten_step *bound = step->prewritten = step->memory;
    bound->job = memory + job;
    bound->schedule = memory + schedule;
    bound->signature = (fg_signature *)(memory + signature);
    bound->kernel = NULL;
    bound->callback = has_callback ? (fg_pass *)(memory + callback) : NULL;
    if (has_callback) {
        bound->callback->signature = bound->signature;
        bound->callback->bindings = (fg_binding *)(memory + bindings);
    }
    return FG_OK;
}

static fg_status bind_with_callback(fg_step *step, fg_device *device,
                                    const fg_prewritten_request *request)
{
    fg_request callback = *request->callback;
    callback.is_callback = true;
    fg_needs needs;
    FG_TRY(check_request(step, &needs, device, &callback));
    FG_TRY(allocate_prewritten(step, needs.n_parameters, true));
    fg_pass *pass = step->prewritten->callback;
    fg_bind_pass(pass, &(fg_binder){&callback, &step->arguments, device},
                 (fg_pass_outputs){.is_last = true});

    fg_layout items;
    fg_layout_begin(&items, pass);
    request->kernel->describe(step->prewritten->job, &items, request->context);
    fg_layout_end(&items, pass);
    return FG_OK;
}

/* The emitters write the preludes only around a function. So the source of a kernel that has no
 * callback gets the identity, with the fewest parameters that it can have, and never calls it. */
static fg_status bind_without_callback(fg_step *step, const fg_device *device,
                                       const fg_prewritten_request *request)
{
    const uint8_t dtype = request->dtype;
    const fg_parameter parameters[] = {
        {.role = FG_ROLE_INPUT, FG_SCOPE_ITEM, dtype, FG_SUPPLIED},
        {.role = FG_ROLE_VALUE, FG_SCOPE_ITEM, dtype, FG_SUPPLIED},
        {.role = FG_ROLE_COUNT, FG_SCOPE_NUMBER},
        {.role = FG_ROLE_DIVISOR, FG_SCOPE_NUMBER},
    };
    const uint16_t n_parameters = sizeof parameters / sizeof *parameters;
    bool fast;
    FG_TRY(fg_options_read(request->options, &fast));
    FG_TRY(allocate_prewritten(step, n_parameters, false));
    fg_signature *signature = step->prewritten->signature;
    *signature =
        (fg_signature){device->identity->key, device->target, dtype,
                       .fast = fast,          .rank = 1,      .n_parameters = n_parameters};
    memcpy(signature->parameters, parameters, sizeof parameters);

    step->arguments.count = step->arguments.first_output = 0;
    step->checks_indices = step->has_loops = false;
    request->kernel->describe(step->prewritten->job, NULL, request->context);
    return FG_OK;
}

static void configure(fg_prewritten_step *bound, const fg_device *device,
                      const fg_prewritten *kernel)
{
    const fg_processor processor = device->backend->processor;
    bound->dtype = bound->signature->dtype;
    bound->fast = bound->signature->fast;
    bound->source = (fg_template){.group = 1};
    if (kernel->implementations[processor]->configure)
        kernel->implementations[processor]->configure(device, bound);
    if (bound->callback) {
        bound->signature->rank = processor == FG_ON_CUDA ? (uint8_t)bound->callback->rank : 0;
        fg_complete_signature(bound->callback);
    }
}

fg_status fg_step_bind_prewritten(fg_step *step, fg_device *device, fg_scratches *scratches,
                                  const fg_prewritten_request *request)
{
    FG_TRY(request->callback ? bind_with_callback(step, device, request)
                             : bind_without_callback(step, device, request));
    fg_prewritten_step *bound = step->prewritten;
    configure(bound, device, request->kernel);
    FG_TRY(fg_kernel_acquire(&bound->kernel, device,
                             request->callback ? request->callback->f : device->identity,
                             bound->signature, &bound->source));

    /* Without a compiler, the kernel that came back is the interpreter's. */
    bound->implementation = request->kernel->implementations[bound->kernel->backend->processor];
    size_t bytes = 0;
    if (bound->callback)
        bound->callback->kernel = bound->kernel;
    if (bound->implementation->schedule)
        bytes = bound->implementation->schedule(device, bound);
    if (bound->callback)
        bytes = add_workspace(device, bound->callback, &bound->source, bytes);
    return fg_block_ensure(&scratches->prewritten, device, bytes);
}

/* A bound step of either kind */

static fg_pass *callback_of(const fg_step *step)
{
    return step->prewritten ? step->prewritten->callback : NULL;
}

void fg_step_forget_transients(fg_step *step)
{
    const fg_arguments *a = &step->arguments;
    if (callback_of(step))
        read_numbers(callback_of(step), a);
    for (int i = 0; i < step->n_passes; i++)
        read_numbers(&step->passes[i], a);
    for (int i = 0; i < a->count; i++) {
        if (fg_is_transient(a->list[i].tensor))
            a->list[i].tensor = NULL;
    }
}

/* Numbers may have changed since the last launch, and the scratch memory may have moved. */
static void refresh(fg_pass *pass, const fg_arguments *a, char *scratch)
{
    read_numbers(pass, a);
    if (pass->kernel->footprint.workspace_bytes)
        pass->workspace = scratch + pass->workspace_offset;
}

fg_status fg_step_launch(fg_step *step, fg_device *device, const fg_scratches *scratches)
{
    if (step->prewritten) {
        char *scratch = scratches->prewritten.memory;
        if (callback_of(step))
            refresh(callback_of(step), &step->arguments, scratch);
        return step->prewritten->implementation->launch(device, step->prewritten, scratch);
    }
    for (fg_pass *pass = step->passes; pass < step->passes + step->n_passes; pass++) {
        refresh(pass, &step->arguments, scratches->traced.memory);
        FG_TRY(pass->kernel->backend->launch(device, pass, scratches->traced.memory));
        fg_device_count(device, FG_COUNTER_LAUNCHES);
    }
    return FG_OK;
}

void fg_step_unbind(fg_step *step)
{
    if (step->prewritten && step->prewritten->kernel)
        fg_kernel_release(step->prewritten->kernel);
    step->prewritten = NULL;
    while (step->n_passes > 0)
        fg_kernel_release(step->passes[--step->n_passes].kernel);
}

void fg_step_release(fg_step *step)
{
    fg_free(step->memory);
    fg_free(step->arguments.list);
}
