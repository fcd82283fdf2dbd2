/* A step is one pass for each set of axes that some output is summed over, or just one if there is
 * no such output. The last pass also writes the per-item and shared outputs, so an input that is
 * overwritten has served all passes by then. A weighted mean adds up its weights before all these.
 */
#include "src/base/base.h"
#include "src/runtime/bind/bind.h"
#include "src/runtime/cache/cache.h"
#include "src/runtime/call/call.h"
#include "src/runtime/device/fault.h"

enum { WORKSPACE_ALIGNMENT = 256 };

void fg_step_release(fg_step *step)
{
    fg_free(step->passes);
    fg_free(step->arguments.list);
}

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
    const bool is_prewritten = binder->request->prewritten;
    size_t each = 0, total = 0;
    const size_t signature = fg_reserve(&each, fg_signature_bytes(needs->n_parameters));
    const size_t bindings = fg_reserve(&each, (size_t)needs->n_parameters * sizeof(fg_binding));
    const size_t schedule = fg_reserve(&each, FG_SCHEDULE_BYTES);
    const size_t job = fg_reserve(&each, is_prewritten ? FG_JOB_BYTES : 0);
    const size_t source = fg_reserve(&each, is_prewritten ? sizeof(fg_template) : 0);
    fg_reserve(&total, (size_t)n_passes * sizeof(fg_pass));
    const size_t first_scatter = fg_reserve(&total, (size_t)needs->n_scatters * sizeof(fg_scatter));
    const size_t first = fg_reserve(&total, (size_t)n_passes * each);

    step->passes = ensure(step->passes, &step->pass_bytes, total);
    if (!step->passes)
        return FG_ERR_NOMEM;
    binder->scatters = (fg_scatter *)((char *)step->passes + first_scatter);
    for (int i = 0; i < n_passes; i++) {
        char *own = (char *)step->passes + first + (size_t)i * each;
        step->passes[i].signature = (fg_signature *)(own + signature);
        step->passes[i].bindings = (fg_binding *)(own + bindings);
        step->passes[i].schedule = own + schedule;
        step->passes[i].job = is_prewritten ? own + job : NULL;
        step->passes[i].source = is_prewritten ? (fg_template *)(own + source) : NULL;
    }
    return FG_OK;
}

/* Gives the bytes of scratch memory that it needs. */
static size_t schedule_pass(const fg_device *device, fg_pass *pass)
{
    const fg_backend *backend = pass->kernel->backend;
    const size_t bytes = !pass->job                ? backend->schedule(device, pass)
                         : pass->edition->schedule ? pass->edition->schedule(device, pass)
                                                   : 0;
    if (!pass->kernel->footprint.workspace_bytes)
        return bytes;
    pass->workspace_offset = (size_t)fg_round_up((int64_t)bytes, WORKSPACE_ALIGNMENT);
    return pass->workspace_offset + backend->workspace_bytes(device, pass);
}

static fg_status add_pass(fg_step *step, fg_scratches *scratches, const fg_binder *binder,
                          fg_duty duty)
{
    const fg_prewritten *prewritten = binder->request->prewritten;
    fg_device *device = binder->device;
    fg_pass *pass = &step->passes[step->n_passes];
    fg_bind_pass(pass, binder, duty);
    FG_TRY(fg_kernel_acquire(&pass->kernel, device, binder->request->f, pass->signature,
                             pass->source));
    step->n_passes++;
    if (prewritten)
        pass->edition = prewritten->editions[pass->kernel->backend->processor];
    return fg_block_ensure(prewritten ? &scratches->prewritten : &scratches->traced, device,
                           schedule_pass(device, pass));
}

/* Every pass starts with the same arguments, which are all that can be numbers. */
static void read_numbers(fg_step *step)
{
    const fg_arguments *a = &step->arguments;
    for (const fg_argument *it = a->list; it < a->list + a->first_output; it++) {
        if (it->parameter.scope != FG_SCOPE_NUMBER || !it->tensor)
            continue;
        for (fg_pass *pass = step->passes; pass < step->passes + step->n_passes; pass++) {
            if (it->parameter.dtype == FG_I64)
                pass->bindings[it->slot].integer = it->tensor->integer;
            else
                pass->bindings[it->slot].number = fg_number_of(it->tensor);
        }
    }
}

void fg_step_forget_transients(fg_step *step)
{
    const fg_arguments *a = &step->arguments;
    read_numbers(step);
    for (fg_argument *it = a->list; it < a->list + a->count; it++)
        it->tensor = fg_is_transient(it->tensor) ? NULL : it->tensor;
}

fg_status fg_step_bind(fg_step *step, fg_device *device, fg_scratches *scratches,
                       const fg_request *request)
{
    fg_arguments *a = &step->arguments;
    a->list = ensure(a->list, &step->argument_bytes,
                     (size_t)fg_request_capacity(request) * sizeof *a->list);
    if (!a->list)
        return FG_ERR_NOMEM;
    FG_TRY(fg_request_check(request, device, a));

    fg_needs needs;
    FG_TRY(fg_find_needs(&needs, request, a));
    FG_TRY(fg_block_ensure(&step->staging, device, needs.staging_bytes));
    step->checks_indices = request->f->usage.checks_indices;
    if (step->checks_indices)
        FG_TRY(fg_fault_prepare(device));

    const unsigned first_axes = next_reduced_axes(a, 0);
    const bool sums_weights = a->divides_by_weights || request->sum_of_weights;
    int n_passes = 1 + sums_weights;
    for (unsigned axes = first_axes; axes && (axes = next_reduced_axes(a, axes));)
        n_passes++;
    fg_binder binder = {request, a, device, step->staging.memory};
    FG_TRY(allocate_passes(step, n_passes, &needs, &binder));

    if (sums_weights)
        FG_TRY(add_pass(step, scratches, &binder, (fg_duty){.sums_weights = true}));
    for (unsigned axes = first_axes; step->n_passes < n_passes; axes = next_reduced_axes(a, axes))
        FG_TRY(add_pass(step, scratches, &binder,
                        (fg_duty){axes, .is_last = step->n_passes == n_passes - 1}));
    return FG_OK;
}

void fg_step_unbind(fg_step *step)
{
    while (step->n_passes > 0)
        fg_kernel_release(step->passes[--step->n_passes].kernel);
}

fg_status fg_step_launch(fg_step *step, fg_device *device, const fg_scratches *scratches)
{
    read_numbers(step);
    char *scratch = step->passes->job ? scratches->prewritten.memory : scratches->traced.memory;
    for (fg_pass *pass = step->passes; pass < step->passes + step->n_passes; pass++) {
        if (pass->kernel->footprint.workspace_bytes)
            pass->workspace = scratch + pass->workspace_offset;
        if (pass->job)
            return pass->edition->launch(device, pass, scratch);
        FG_TRY(pass->kernel->backend->launch(device, pass, scratch));
        fg_device_count(device, FG_COUNTER_LAUNCHES);
    }
    return FG_OK;
}
