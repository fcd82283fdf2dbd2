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

/* An image, as the disk cache keeps it, is the footprint followed by the back end's binary. */
static fg_status load_image(fg_kernel *kernel, fg_device *device, const fg_kernel_spec *spec,
                            const fg_text *image)
{
    const size_t header = sizeof kernel->footprint;
    memcpy(&kernel->footprint, image->data, header);
    kernel->backend = device->backend;
    return device->backend->load(device, image->data + header, image->length - header,
                                 spec->spliced_into, &kernel->code);
}

static fg_status compile_image(fg_text *image, fg_device *device, const fg_kernel_spec *spec)
{
    fg_program *program;
    FG_TRY(fg_schedule(&program, spec, NULL));
    fg_source source = {0};
    fg_status status = fg_emit(&source, program);
    fg_text_append(image, &program->footprint, sizeof program->footprint);
    if (status == FG_OK)
        status = device->backend->compile(image, &source, program, device);
    fg_text_free(&source.text);
    fg_program_free(program);
    return status == FG_OK ? fg_text_status(image) : status;
}

static bool load_from_disk(fg_text *image, cached_kernel *entry, fg_device *device,
                           const fg_kernel_spec *spec)
{
    const bool loaded = fg_disk_cache_read(image, entry->key, device->backend->name) &&
                        image->length > sizeof(fg_footprint) &&
                        load_image(&entry->kernel, device, spec, image) == FG_OK;
    if (loaded)
        fg_device_count(device, FG_COUNTER_DISK_HITS);
    return loaded;
}

static fg_status compile(fg_text *image, cached_kernel *entry, fg_device *device,
                         const fg_kernel_spec *spec)
{
    FG_TRY(compile_image(image, device, spec));
    FG_TRY(load_image(&entry->kernel, device, spec, image));
    fg_disk_cache_write(image, entry->key, device->backend->name);
    fg_device_count(device, FG_COUNTER_COMPILES);
    return FG_OK;
}

static fg_status load_or_compile(cached_kernel *entry, fg_device *device,
                                 const fg_kernel_spec *spec)
{
    const char *dump_folder = fg_setting("FUSEGRAD_DUMP_DIR");
    fg_text stored = {0}, compiled = {0};
    const bool was_stored = load_from_disk(&stored, entry, device, spec);
    fg_status status = was_stored ? FG_OK : compile(&compiled, entry, device, spec);
    if (status == FG_OK && dump_folder) {
        const fg_text *image = was_stored ? &stored : &compiled;
        status = fg_dump_kernel(dump_folder, entry->key, spec, image->data + sizeof(fg_footprint),
                                image->length - sizeof(fg_footprint));
        if (status != FG_OK)
            device->backend->unload(device, entry->kernel.code);
    }
    fg_text_free(&stored);
    fg_text_free(&compiled);
    return status;
}

static fg_status interpret(fg_kernel *kernel, fg_device *device, const fg_kernel_spec *spec,
                           fg_counter counter)
{
    fg_program *program;
    FG_TRY(
        fg_schedule(&program, &(fg_kernel_spec){spec->f, spec->signature, {FG_ON_INTERP}}, NULL));
    *kernel = (fg_kernel){&fg_interp_backend, program, program->footprint};
    fg_device_count(device, counter);
    return FG_OK;
}

static fg_status create(cached_kernel *entry, fg_device *device, fg_kernel_spec *spec)
{
    if (!device->backend->compile)
        return interpret(&entry->kernel, device, spec, FG_COUNTER_COMPILES);
    FG_TRY(device->backend->aim(&spec->target, device));
    const fg_status status = load_or_compile(entry, device, spec);
    if (status != FG_ERR_COMPILE || !device->backend->uses_host_memory || device->strict)
        return status;

    if (!device->fallback_reason)
        device->fallback_reason = fg_copy_string(fg_last_error(), strlen(fg_last_error()));
    if (!device->fallback_reason)
        return FG_ERR_NOMEM;
    return interpret(&entry->kernel, device, spec, FG_COUNTER_FALLBACKS);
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

static fg_status add(cached_kernel **out, fg_key key, fg_device *device, fg_kernel_spec *spec)
{
    cached_kernel *entry = fg_allocate(1, sizeof *entry);
    if (!entry)
        return FG_ERR_NOMEM;
    entry->key = key;
    const uint64_t mode = fg_float_mode_enter(false);
    const fg_status status = create(entry, device, spec);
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
        FG_TRY(add(&entry, key, device, &(fg_kernel_spec){f, signature, .spliced_into = t}));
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
