#ifndef FG_NN_LOADER_H
#define FG_NN_LOADER_H

#include "src/tensor/tensor.h"

#include <fusegrad/loader.h>

/* All that the next batch depends on. */
typedef struct fg_loader_position {
    uint64_t seed, epoch, batch;
} fg_loader_position;

struct fg_loader {
    fg_loader_position position;
    int64_t samples, batch_size, batches;
    bool shuffles;
    fg_team *team;

    int count;
    fg_tensor **data, **whole, **last; /* `last` views `whole`, in the size of the last batch */

    int32_t *host_order;
    fg_tensor *order;
    fg_loader_position ordered; /* what `order` is for, if `has_order` */
    bool has_order;
};

/* The number of samples in the next batches of this epoch, up to so many of them. */
int64_t fg_loader_upcoming(const fg_loader *loader, int64_t batches);

/* Likewise, this rank's part of them. */
int64_t fg_loader_own_upcoming(const fg_loader *loader, int64_t batches);

/* For the team's next vote. */
void fg_loader_claim(const fg_loader *loader, fg_team *team);

#endif
