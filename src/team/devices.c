/* Dividing a host among its ranks. */
#include "src/base/base.h"
#include "src/team/team.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

static const char CALL[] = "fg_team_open_device()";

/* Ranks share what they can all see. A launcher may have given each its own already. */
enum { CORES, GPUS, N_KINDS };

static void describe_reach(int64_t reach[N_KINDS])
{
    struct {
        char host[HOST_NAME_MAX + 1];
        cpu_set_t cores;
    } own = {0};
    char gpus[512];
    const char *visible = fg_setting("CUDA_VISIBLE_DEVICES");
    gethostname(own.host, sizeof own.host - 1);
    sched_getaffinity(0, sizeof own.cores, &own.cores);
    const int length = snprintf(gpus, sizeof gpus, "%s %.400s", own.host, visible ? visible : "");
    reach[CORES] = (int64_t)(fg_key_of(&own, sizeof own).low >> 1);
    reach[GPUS] = (int64_t)(fg_key_of(gpus, (size_t)length).low >> 1);
}

static fg_status find_sharing(fg_sharing *out, fg_team *team, int64_t (*reaches)[N_KINDS])
{
    const fg_transport *t = &team->transport;
    describe_reach(reaches[t->rank]);
    FG_TRY(fg_team_exchanged(team, t->max(N_KINDS * t->n_ranks, *reaches, t->user)));
    for (int rank = 0; rank < t->n_ranks; rank++) {
        const bool shares_cores = reaches[rank][CORES] == reaches[t->rank][CORES];
        out->others_on_cores += shares_cores && rank != t->rank;
        out->earlier_on_cores += shares_cores && rank < t->rank;
        out->earlier_on_gpus += reaches[rank][GPUS] == reaches[t->rank][GPUS] && rank < t->rank;
    }
    return FG_OK;
}

fg_status fg_team_open_device(fg_device **out, fg_team *team, const char *name)
{
    FG_REQUIRE_OUT(out);
    if (!team)
        return fg_device_open(out, name);
    fg_sharing sharing = {0};
    int64_t(*reaches)[N_KINDS] = fg_allocate((size_t)fg_team_size(team), sizeof *reaches);
    fg_status status = fg_team_vote(team, CALL, reaches ? FG_OK : FG_ERR_NOMEM);
    if (status == FG_OK && reaches)
        status = find_sharing(&sharing, team, reaches);
    fg_free(reaches);
    FG_TRY(status);
    status = fg_device_open_shared(out, name, sharing);
    if (status == FG_OK && !name) /* or one rank's missing GPU would go unnoticed */
        fg_team_claim(team, "%s as its default device", (*out)->backend->name);
    status = fg_team_vote(team, CALL, status);
    if (status != FG_OK) {
        fg_device_close(*out);
        *out = NULL;
    }
    return status;
}
