#include "src/base/base.h"
#include "src/runtime/cache/cache.h"

#include <string.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)((const fg_key *)(key))->low)
#define uthash_malloc(bytes) fg_allocate(1, bytes)
#define uthash_free(block, bytes) fg_free(block)
#include <uthash.h>

typedef struct fg_cached_kernel {
    fg_kernel kernel; /* first, so that the two convert */
    fg_key key;
    int holders;
    uint64_t last_used;
    UT_hash_handle hh;
} cached_kernel;

typedef struct order {
    const fg_function *f;
    const fg_signature *signature;
    const fg_template *into;
} order;

/* An image, as the disk cache keeps it, is the footprint followed by the back end's binary. */
static fg_status load_image(fg_kernel *kernel, fg_device *device, const order *o,
                            const fg_text *image)
{
    const size_t header = sizeof kernel->footprint;
    memcpy(&kernel->footprint, image->data, header);
    kernel->backend = device->backend;
    return device->backend->load(device, image->data + header, image->length - header, o->into,
                                 &kernel->code);
}

static fg_footprint footprint_of(const fg_program *program)
{
    bool reads_first_input = false;
    for (const fg_node *node = program->nodes; node < program->nodes + program->n_nodes; node++)
        reads_first_input |= node->op == FG_OP_INPUT && node->slot == 0;
    return (fg_footprint){(uint32_t)fg_sums_for(program->signature, program->n_totals),
                          (uint32_t)program->n_sweeps,
                          (uint32_t)program->n_row_reductions,
                          (uint32_t)program->n_kept,
                          fg_program_cost(program),
                          reads_first_input};
}

static fg_status generate(fg_text *source, fg_footprint *footprint, fg_device *device,
                          const order *o)
{
    fg_program *program;
    FG_TRY(fg_plan(&program, o->f, o->signature, device->backend->rewrites));
    *footprint = footprint_of(program);
    const fg_status status = device->backend->emit(source, footprint, program, o->into, device);
    fg_program_free(program);
    return status;
}

static fg_status compile_image(fg_text *image, fg_device *device, const order *o)
{
    fg_footprint footprint = {0};
    fg_text source = {0};
    fg_status status = generate(&source, &footprint, device, o);
    fg_text_append(image, &footprint, sizeof footprint);
    if (status == FG_OK)
        status = device->backend->compile(image, &source, o->signature, o->into, device);
    fg_text_free(&source);
    return status == FG_OK ? fg_text_status(image) : status;
}

/* The disk cache keeps no source, so this generates it again. */
static fg_status dump(const char *folder, fg_key key, const fg_text *image, fg_device *device,
                      const order *o)
{
    const char *suffix = device->backend->processor == FG_ON_CUDA ? "cu" : "c";
    fg_footprint footprint;
    fg_text source = {0};
    fg_status status = generate(&source, &footprint, device, o);
    if (status == FG_OK)
        status = fg_dump_file(folder, key, suffix, source.data, source.length);
    fg_text_free(&source);
    FG_TRY(status);
    return fg_dump_file(folder, key, "bin", image->data + sizeof footprint,
                        image->length - sizeof footprint);
}

static bool load_from_disk(fg_text *image, cached_kernel *entry, fg_device *device, const order *o)
{
    const bool loaded = fg_disk_cache_read(image, entry->key, device->backend->name) &&
                        image->length > sizeof(fg_footprint) &&
                        load_image(&entry->kernel, device, o, image) == FG_OK;
    if (loaded)
        fg_device_count(device, FG_COUNTER_DISK_HITS);
    return loaded;
}

static fg_status compile(fg_text *image, cached_kernel *entry, fg_device *device, const order *o)
{
    FG_TRY(compile_image(image, device, o));
    FG_TRY(load_image(&entry->kernel, device, o, image));
    fg_disk_cache_write(image, entry->key, device->backend->name);
    fg_device_count(device, FG_COUNTER_COMPILES);
    return FG_OK;
}

static fg_status load_or_compile(cached_kernel *entry, fg_device *device, const order *o)
{
    const char *dump_folder = fg_setting("FUSEGRAD_DUMP_DIR");
    fg_text stored = {0}, compiled = {0};
    const bool was_stored = load_from_disk(&stored, entry, device, o);
    fg_status status = was_stored ? FG_OK : compile(&compiled, entry, device, o);
    if (status == FG_OK && dump_folder) {
        status = dump(dump_folder, entry->key, was_stored ? &stored : &compiled, device, o);
        if (status != FG_OK)
            device->backend->unload(device, entry->kernel.code);
    }
    fg_text_free(&stored);
    fg_text_free(&compiled);
    return status;
}

/* The reference does not fuse, so it gives what the callback gives on plain numbers. */
static fg_status interpret(fg_kernel *kernel, fg_device *device, const order *o, fg_counter counter)
{
    fg_program *program;
    FG_TRY(fg_plan(&program, o->f, o->signature, fg_interp_backend.rewrites));
    *kernel = (fg_kernel){&fg_interp_backend, program, footprint_of(program)};
    fg_device_count(device, counter);
    return FG_OK;
}

static fg_status create(cached_kernel *entry, fg_device *device, const order *o)
{
    if (!device->backend->compile)
        return interpret(&entry->kernel, device, o, FG_COUNTER_COMPILES);
    const fg_status status = load_or_compile(entry, device, o);
    if (status != FG_ERR_COMPILE || !device->backend->uses_host_memory || device->strict)
        return status;

    if (!device->fallback_reason)
        device->fallback_reason = fg_copy_string(fg_last_error(), strlen(fg_last_error()));
    if (!device->fallback_reason)
        return FG_ERR_NOMEM;
    return interpret(&entry->kernel, device, o, FG_COUNTER_FALLBACKS);
}

static void destroy(cached_kernel *entry, fg_device *device)
{
    entry->kernel.backend->unload(device, entry->kernel.code);
    fg_free(entry);
}

static void make_room(fg_device *device)
{
    while (HASH_COUNT(device->kernels) >= FG_MAX_LOADED_KERNELS) {
        cached_kernel *oldest = NULL;
        for (cached_kernel *entry = device->kernels; entry; entry = entry->hh.next) {
            if (entry->holders == 0 && (!oldest || entry->last_used < oldest->last_used))
                oldest = entry;
        }
        if (!oldest)
            return;
        HASH_DEL(device->kernels, oldest);
        destroy(oldest, device);
    }
}

static fg_status add(cached_kernel **out, fg_key key, fg_device *device, const order *o)
{
    cached_kernel *entry = fg_allocate(1, sizeof *entry);
    if (!entry)
        return FG_ERR_NOMEM;
    entry->key = key;
    const uint64_t mode = fg_float_mode_enter(false);
    const fg_status status = create(entry, device, o);
    fg_float_mode_leave(mode);
    if (status != FG_OK) {
        fg_free(entry);
        return status;
    }

    make_room(device);
    HASH_ADD(hh, device->kernels, key, sizeof key, entry);
    if (!entry->hh.tbl) {
        destroy(entry, device);
        return FG_ERR_NOMEM;
    }
    *out = entry;
    return FG_OK;
}

fg_status fg_kernel_acquire(fg_kernel **out, fg_device *device, const fg_function *f,
                            const fg_signature *signature, const fg_template *t)
{
    fg_key key = fg_key_of(signature, fg_signature_bytes(signature->n_parameters));
    if (t && t->path)
        key = fg_key_of((fg_key[]){key, fg_template_key(t)}, 2 * sizeof key);
    cached_kernel *entry;
    HASH_FIND(hh, device->kernels, &key, sizeof key, entry);
    if (entry)
        fg_device_count(device, FG_COUNTER_MEMORY_HITS);
    else
        FG_TRY(add(&entry, key, device, &(order){f, signature, t}));
    entry->holders++;
    entry->last_used = ++device->clock;
    *out = &entry->kernel;
    return FG_OK;
}

void fg_kernel_release(fg_kernel *kernel)
{
    ((cached_kernel *)kernel)->holders--;
}

void fg_kernels_free(fg_device *device)
{
    cached_kernel *entry = device->kernels;
    HASH_CLEAR(hh, device->kernels);
    for (cached_kernel *next; entry; entry = next) {
        next = entry->hh.next;
        destroy(entry, device);
    }
}
