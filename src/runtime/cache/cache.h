/* The caches of kernels, in memory and on disk. */
#ifndef FG_RUNTIME_CACHE_CACHE_H
#define FG_RUNTIME_CACHE_CACHE_H

#include "jit/schedule/schedule.h"
#include "src/base/base.h"
#include "src/base/text.h"
#include "src/runtime/device/device.h"

/* Getting a kernel: from the device's memory, else from disk, else from the compiler. */

/* Beyond this many on one device, the least recently used kernel that no call holds is unloaded. */
enum { FG_MAX_LOADED_KERNELS = 512 };

/* Both need the device's lock. The function is spliced into `t`, unless that is NULL. */
fg_status fg_kernel_acquire(fg_kernel **out, fg_device *device, const fg_function *f,
                            const fg_signature *signature, const fg_template *t);
void fg_kernel_release(fg_kernel *kernel);

void fg_kernels_free(fg_device *device);

/* Writes a kernel's binary, its source and its IR after each pass to files that are named by its
 * key. */
fg_status fg_dump_kernel(const char *folder, fg_key key, const fg_kernel_spec *spec,
                         const char *binary, size_t bytes);

/* The disk cache. Whatever goes wrong with it costs a recompile and nothing else. */

/* Bounds the time that a write spends looking over the folder. */
enum { FG_MAX_CACHE_ENTRIES = 4096 };

/* Fills an empty `image`, and tells whether the entry was there and sound. */
bool fg_disk_cache_read(fg_text *image, fg_key key, const char *kind);

void fg_disk_cache_write(const fg_text *image, fg_key key, const char *kind);

#endif
