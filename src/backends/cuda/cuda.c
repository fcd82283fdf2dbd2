/* The CUDA back end: kernels built by NVRTC and launched through the Driver API. */
#include "jit/schedule/cuda/resources.h"
#include "src/backends/cuda/gpu.h"
#include "src/backends/cuda/grid.h"
#include "src/base/base.h"

#include <string.h>

_Static_assert(sizeof(fg_grid) <= FG_SCHEDULE_BYTES, "a pass has room for its grid");
_Static_assert((int)FG_MAX_ENTRY_POINTS <= (int)FG_N_ENTRIES, "code has room for its entries");
_Static_assert(FG_N_ENTRIES <= 8, "a byte has a bit for each entry");

static void arrange(const fg_device *device, fg_pass *pass)
{
    (void)device;
    pass->signature->rank = (uint8_t)pass->rank;
}

static fg_status aim(fg_target *target, const fg_device *device)
{
    (void)device;
    *target = (fg_target){FG_ON_CUDA,
                          .features = FG_FEATURE_FMA | FG_FEATURE_DIVISION | FG_FEATURE_SATURATION |
                                      FG_FEATURE_ROUGH_INVERSE | FG_FEATURE_LIBM,
                          .has_small_tapes = true};
    return FG_OK;
}

static uint8_t find_entries(const fg_signature *signature)
{
    const int end = !fg_has_scatters(signature) ? FG_ENTRY_SORT
                    : !signature->fast          ? FG_ENTRY_CLEAR
                                                : FG_N_ENTRIES;
    const unsigned absent = fg_sums_dense_copies(signature) ? 0 : 1U << FG_ENTRY_SUM_COPIES;
    return (uint8_t)(((1U << end) - 1) & ~absent);
}

static bool has_latch(const fg_signature *signature)
{
    return signature->parameters[signature->n_parameters - 1].role == FG_ROLE_FAULT;
}

/* A byte after NVRTC's output has a bit for each entry point that the emitter gave it. */
static fg_status compile(fg_text *binary, const fg_source *source, const fg_program *program,
                         fg_device *device)
{
    const fg_gpu *g = device->state;
    const fg_signature *signature = program->signature;
    const unsigned options =
        (signature->fast ? FG_NVRTC_FAST_MATH : 0) | (program->traits.is_huge ? FG_NVRTC_HUGE : 0);
    const uint8_t entries = program->spliced_into ? has_latch(signature) : find_entries(signature);
    FG_TRY(fg_driver_refuse_fork());
    fg_text log = {0};
    const fg_status status = fg_nvrtc_compile(&g->nvrtc, source->text.data, options, binary, &log);
    fg_text_free(&log);
    fg_text_append(binary, &entries, 1);
    return status;
}

static void unload(fg_device *device, void *loaded)
{
    const fg_gpu *g = device->state;
    fg_cuda_code *c = loaded;
    if (c->module && fg_gpu_enter_idle(g)) {
        g->driver->cuModuleUnload(c->module);
        fg_gpu_leave_quietly(g);
    }
    fg_free(c);
}

/* A kernel may hold rows in all the shared memory that it does not use otherwise. */
static fg_status fit_to_card(const fg_gpu *g, fg_cuda_code *c)
{
    CUfunction kernel = c->entries[FG_ENTRY_KERNEL];
    FG_TRY(FG_DRIVER(g, cuFuncGetAttribute, &c->static_shared_bytes,
                     FG_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel));
    FG_TRY(FG_DRIVER(g, cuFuncSetAttribute, kernel,
                     FG_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     g->shared_bytes - c->static_shared_bytes));
    return FG_DRIVER(g, cuOccupancyMaxActiveBlocksPerMultiprocessor, &c->resident_blocks, kernel,
                     FG_BLOCK_THREADS, 0);
}

static fg_status load_module(const fg_gpu *g, fg_cuda_code *c, const uint8_t *binary, size_t bytes)
{
    static const char *const names[FG_N_ENTRIES] = {
        [FG_ENTRY_KERNEL] = "fg_kernel",       [FG_ENTRY_COPY_ARGUMENTS] = "fg_copy_arguments",
        [FG_ENTRY_SORT] = "fg_sort",           [FG_ENTRY_SUM_RUNS] = "fg_sum_runs",
        [FG_ENTRY_SUM_KEYS] = "fg_sum_keys",   [FG_ENTRY_CLEAR] = "fg_clear",
        [FG_ENTRY_ADD_TERMS] = "fg_add_terms", [FG_ENTRY_SUM_COPIES] = "fg_sum_copies"};
    FG_TRY(FG_DRIVER(g, cuModuleLoadData, &c->module, binary));
    for (int i = 0; i < FG_N_ENTRIES; i++) {
        if (binary[bytes - 1] >> i & 1)
            FG_TRY(FG_DRIVER(g, cuModuleGetFunction, &c->entries[i], c->module, names[i]));
    }
    return fit_to_card(g, c);
}

static fg_status load_prewritten(const fg_gpu *g, fg_cuda_code *c, const uint8_t *binary,
                                 size_t bytes, const fg_entry_point *points)
{
    FG_TRY(FG_DRIVER(g, cuModuleLoadData, &c->module, binary));
    for (int i = 0; i < FG_MAX_ENTRY_POINTS && points[i].name; i++) {
        FG_TRY(FG_DRIVER(g, cuModuleGetFunction, &c->entries[i], c->module, points[i].name));
        FG_TRY(FG_DRIVER(g, cuFuncSetAttribute, c->entries[i],
                         FG_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                         (int)points[i].shared_bytes));
    }
    return binary[bytes - 1] ? FG_DRIVER(g, cuModuleGetFunction, &c->latch, c->module, "fg_latch")
                             : FG_OK;
}

static fg_status load(fg_device *device, const void *binary, size_t bytes, const fg_template *t,
                      void **loaded)
{
    const fg_gpu *g = device->state;
    fg_cuda_code *c = fg_allocate(1, sizeof *c);
    if (!c)
        return FG_ERR_NOMEM;
    fg_status status = fg_gpu_enter(g);
    if (status == FG_OK)
        status = fg_gpu_leave(g, t ? load_prewritten(g, c, binary, bytes, t->entries)
                                   : load_module(g, c, binary, bytes));
    if (status == FG_OK)
        *loaded = c;
    else
        unload(device, c);
    return status;
}

static size_t schedule(const fg_device *device, fg_pass *pass)
{
    fg_grid *grid = pass->schedule;
    fg_grid_plan(grid, device->state, pass);
    return grid->bytes + fg_cuda_scatter_bytes(pass);
}

/* Kernel parameters are copied as the launch is queued. So unlike a memcpy, this need not wait
 * before the buffer is used again, and a graph can capture it. */
static fg_status copy_arguments(const fg_gpu *g, const fg_cuda_code *c, char *to, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += sizeof(fg_argument_piece)) {
        fg_argument_piece piece = {0};
        char *destination = to + done;
        memcpy(&piece, g->arguments + done,
               (size_t)fg_least((int64_t)(bytes - done), sizeof piece));
        FG_TRY(fg_gpu_launch(g, c->entries[FG_ENTRY_COPY_ARGUMENTS], 1, 1, 0,
                             (void *[]){&destination, &piece}));
    }
    return FG_OK;
}

static fg_status queue_pass(fg_device *device, const fg_pass *pass, char *scratch)
{
    fg_gpu *g = device->state;
    const fg_cuda_code *c = pass->kernel->code;
    const fg_grid *grid = pass->schedule;
    char *in_memory = scratch + grid->arguments;
    void *arguments = g->arguments;

    FG_TRY(fg_cuda_clear_dense(g, pass, scratch));
    fg_grid_pack_arguments(pass, 0, g->arguments);
    fg_pack_dense_copies(pass, scratch, g->arguments);
    if (pass->kernel->footprint.arguments_in_memory) {
        FG_TRY(copy_arguments(g, c, in_memory, grid->argument_bytes));
        arguments = &in_memory;
    }
    for (unsigned launch = 0; launch < grid->launches; launch++) {
        fg_geometry geometry = fg_grid_geometry(pass, scratch, launch);
        FG_TRY(fg_gpu_launch(g, c->entries[FG_ENTRY_KERNEL], grid->blocks, 1, grid->shared_bytes,
                             (void *[]){&geometry, arguments}));
        if (launch > 0) /* the runtime counts the first */
            fg_device_count(device, FG_COUNTER_LAUNCHES);
    }
    FG_TRY(fg_cuda_store_dense(device, pass, scratch));
    return fg_cuda_scatter(device, pass, scratch + grid->bytes);
}

static fg_status launch(fg_device *device, const fg_pass *pass, void *scratch)
{
    FG_TRY(fg_gpu_enter(device->state));
    return fg_gpu_leave(device->state, queue_pass(device, pass, scratch));
}

const fg_backend fg_cuda_backend = {
    .name = "cuda",
    .processor = FG_ON_CUDA,
    .open = fg_gpu_open,
    .close = fg_gpu_close,
    .allocate = fg_pool_allocate,
    .release = fg_pool_release,
    .wait_quietly = fg_pool_wait_quietly,
    .drain = fg_pool_drain,
    .trim = fg_pool_trim,
    .upload = fg_gpu_upload,
    .download = fg_gpu_download,
    .check_address = fg_gpu_check_address,
    .synchronize = fg_gpu_synchronize,
    .stream = fg_gpu_stream,
    .set_stream = fg_gpu_set_stream,
    .precede = fg_gpu_precede,
    .is_capturing = fg_gpu_is_capturing,
    .allocate_mapped = fg_gpu_allocate_mapped,
    .release_mapped = fg_gpu_release_mapped,
    .is_forked = fg_driver_is_forked,
    .arrange = arrange,
    .aim = aim,
    .compile = compile,
    .load = load,
    .unload = unload,
    .schedule = schedule,
    .launch = launch,
    .workspace_bytes = fg_workspace_bytes,
};
