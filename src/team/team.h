/* How ranks keep in step.
 *
 * No data moves before a vote, which has the same size whatever the call. So a rank that has
 * failed, has other shapes or is in another call is found out before anyone waits for it. Between
 * two votes, a rank makes every exchange that the others do, even after a failure of its own. */
#ifndef FG_TEAM_TEAM_H
#define FG_TEAM_TEAM_H

#include "src/base/base.h"
#include "src/base/text.h"
#include "src/tensor/tensor.h"

#include <fusegrad/team.h>

struct fg_team {
    fg_transport transport;
    fg_status breakdown; /* once the ranks are out of step, every call fails with this */
    char cause[FG_MESSAGE_BYTES];
    fg_text claims; /* a line for each thing that must be the same on all ranks */
    void *bucket;
    size_t bucket_bytes;
};

/* The functions below take a NULL team too. */

/* For the next vote. It completes "rank 1 has ...". */
__attribute__((format(printf, 2, 3))) void fg_team_claim(fg_team *team, const char *format, ...);
void fg_team_claim_tensor(fg_team *team, const char *list, int index, const fg_tensor *t);
void fg_team_claim_bytes(fg_team *team, const char *name, const void *data, size_t bytes);

/* Claims that never change can be written once, and then made for each vote. */
void fg_write_tensor_claim(fg_text *claims, const char *list, int index, const fg_tensor *t);
void fg_team_claim_written(fg_team *team, const fg_text *claims);

/* Gives FG_OK only if all ranks come to this `call` with FG_OK and with the same claims. */
fg_status fg_team_vote(fg_team *team, const char *call, fg_status status);

/* Takes what a call of the transport gave. A failure there ends the team. */
fg_status fg_team_exchanged(fg_team *team, fg_status status);

/* After a vote that passed. */
fg_status fg_team_add_up(fg_team *team, int64_t count, double *numbers);
fg_status fg_team_find_greatest(fg_team *team, int count, int64_t *numbers);
fg_status fg_team_copy_first(fg_team *team, size_t bytes, void *data);

/* Replaces each floating tensor by the sum of `weight` times it, or of zeros where that is 0. It
 * skips NULL, and starts and ends with a vote. */
fg_status fg_team_add_tensors(fg_team *team, const char *call, fg_status status, double weight,
                              int count, fg_tensor *const *tensors);

/* As fg_hvp(), over the items of all ranks, in the first `n_shared` inputs. Where a mean's weights
 * move, each rank's part of the product takes its own mean for that of all. */
fg_status fg_team_hvp(fg_team *team, const fg_function *f, fg_reduction reduction, int n_shared,
                      int n_inputs, fg_tensor *const *inputs, fg_tensor *const *tangents,
                      fg_tensor *const *products, const fg_options *options);

/* Asks a rank's own watcher, which may be NULL. Gives false if any says stop, or on a failure. */
bool fg_team_goes_on(fg_team *team, bool (*watcher)(int64_t, int64_t, void *), int64_t done,
                     int64_t total, void *user);

#endif
