/* The CPU back end: vector C, built by the host's compiler and run on a pool of threads. */
#include "src/backends/cpu/cpu.h"

#include "src/backends/cpu/compiler.h"
#include "src/backends/cpu/tiling.h"
#include "src/base/base.h"
#include "src/runtime/device/device.h"
#include "src/runtime/device/host.h"

#include <stdio.h>
#include <string.h>

_Static_assert(sizeof(fg_tiling) <= FG_SCHEDULE_BYTES, "a pass has room for its tiling");

static fg_status open_device(fg_device *device, int ordinal)
{
    (void)ordinal;
    fg_cpu *c = device->state = fg_allocate(1, sizeof *c);
    if (!c)
        return FG_ERR_NOMEM;
    FG_TRY(fg_isa_choose(&c->isa));
    FG_TRY(fg_workers_init(&c->workers, device->sharing.earlier_on_cores,
                           1 + device->sharing.others_on_cores));

    if (fg_compiler_find(&c->compiler) != FG_OK) {
        snprintf(device->description, sizeof device->description,
                 "interpreting, for lack of a compiler");
        device->fallback_reason = fg_copy_string(fg_last_error(), strlen(fg_last_error()));
        return device->fallback_reason ? FG_OK : FG_ERR_NOMEM;
    }
    snprintf(device->description, sizeof device->description, "%s, %d thread%s, compiler %.400s",
             c->isa->name, c->workers.count, c->workers.count == 1 ? "" : "s", c->compiler.path);
    char target[PATH_MAX + 128];
    snprintf(target, sizeof target, "%s %s %s", c->isa->name, c->compiler.path, c->compiler.stamp);
    fg_device_set_target(device, target);
    return FG_OK;
}

static void close_device(fg_device *device)
{
    fg_cpu *c = device->state;
    if (c)
        fg_workers_free(&c->workers);
    fg_free(c);
}

static void arrange(const fg_device *device, fg_pass *pass)
{
    const fg_cpu *c = device->state;
    fg_choose_vector_axis(pass, c->isa);
}

static fg_status aim(fg_target *target, const fg_device *device)
{
    const fg_isa *isa;
    if (device)
        isa = ((const fg_cpu *)device->state)->isa;
    else
        FG_TRY(fg_isa_choose(&isa));
    *target = (fg_target){FG_ON_CPU, isa->name, isa->vector_bytes, isa->features};
    return FG_OK;
}

static fg_status compile(fg_text *binary, const fg_source *source, const fg_program *program,
                         fg_device *device)
{
    fg_cpu *c = device->state;
    if (!c->compiler.path[0])
        return FG_FAIL(FG_ERR_COMPILE, "%s", fg_device_fallback_reason(device));
    return fg_compiler_run(&c->compiler, c->isa, program->spliced_into != NULL, source, binary);
}

static fg_status load(fg_device *device, const void *binary, size_t bytes, const fg_template *t,
                      void **code)
{
    (void)device;
    fg_cpu_code *loaded;
    FG_TRY(fg_cpu_code_load(&loaded, binary, bytes, t != NULL));
    *code = loaded;
    return FG_OK;
}

static void unload(fg_device *device, void *code)
{
    (void)device;
    fg_cpu_code_free(code);
}

static size_t schedule(const fg_device *device, fg_pass *pass)
{
    const fg_cpu *c = device->state;
    size_t bytes = fg_tile_pass(pass->schedule, pass, c->isa, c->workers.count);
    for (int i = 0; i < pass->n_scatters; i++)
        bytes =
            (size_t)fg_greatest((int64_t)bytes, (int64_t)fg_cpu_scatter_bytes(&pass->scatters[i]));
    return bytes;
}

static fg_status launch(fg_device *device, const fg_pass *pass, void *scratch)
{
    fg_cpu *c = device->state;
    fg_run_tiles(pass, pass->schedule, &c->workers, scratch);
    for (int i = 0; i < pass->n_scatters; i++) {
        fg_cpu_scatter(&pass->scatters[i], pass->signature->dtype, fg_pass_divisor(pass),
                       &c->workers, scratch);
        fg_device_count(device, FG_COUNTER_LAUNCHES);
    }
    return FG_OK;
}

const fg_backend fg_cpu_backend = {
    .name = "cpu",
    .processor = FG_ON_CPU,
    .open = open_device,
    .close = close_device,
    .uses_host_memory = true,
    .allocate = fg_host_allocate,
    .release = fg_host_release,
    .upload = fg_host_copy,
    .download = fg_host_copy,
    .arrange = arrange,
    .aim = aim,
    .compile = compile,
    .load = load,
    .unload = unload,
    .schedule = schedule,
    .launch = launch,
};
