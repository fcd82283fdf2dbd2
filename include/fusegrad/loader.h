/* A loader yields samples in batches, epoch after epoch. */
#ifndef FUSEGRAD_LOADER_H
#define FUSEGRAD_LOADER_H

#include <fusegrad/team.h>

typedef struct fg_loader fg_loader;

/** Start from FG_LOADER_INIT. */
typedef struct fg_loader_settings {
    uint32_t size;
    int64_t batch_size;
    bool shuffle;   /**< true by default: the order then depends on the seed and the epoch alone */
    bool drop_last; /**< leaves out the last batch of an epoch, if that is short */
    uint64_t seed;

    /**
     * Optional, and must outlive the loader. Every rank has the same data, and gets its own part of
     * each batch, which may be empty. A trainer on this loader is then collective.
     */
    fg_team *team;
} fg_loader_settings;

/* clang-format off */
#define FG_LOADER_INIT(batch_size) {sizeof(fg_loader_settings), (batch_size), true, false, 0, NULL}
/* clang-format on */

/**
 * `data`, such as images and labels, are row-major tensors on one device, of any types. Their first
 * axis counts the samples, of which there are fewer than 2^31. The loader keeps them alive.
 */
FG_API fg_status fg_loader_create(fg_loader **out, int n_tensors, fg_tensor *const *data,
                                  const fg_loader_settings *settings);
FG_API void fg_loader_free(fg_loader *loader);

/**
 * Gather the next batch on the device: a tensor for each of `data`, which the loader owns and
 * overwrites in the next call. At an epoch's end `*batch` is NULL, and the next epoch starts.
 */
FG_API fg_status fg_loader_next(fg_loader *loader, fg_tensor *const **batch);

/* These give 0 for NULL. */
FG_API int64_t fg_loader_batches(const fg_loader *loader); /**< in each epoch */
FG_API int64_t fg_loader_epoch(const fg_loader *loader);   /**< how many have ended */

#endif
