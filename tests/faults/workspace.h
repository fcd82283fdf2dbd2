/* All that a job may make, in one place, so that it can return at its first failure. */
#ifndef FG_TESTS_FAULTS_WORKSPACE_H
#define FG_TESTS_FAULTS_WORKSPACE_H

#include <fusegrad/fusegrad.h>

#include <limits.h>

enum { SIDE = 4, N_SPARE_TENSORS = 8, N_TEXTS = 8, N_PARTS = 4 };

typedef struct workspace {
    /* What every job starts with. */
    const char *folder, *device_name;
    char path[PATH_MAX]; /* of a file in the folder */
    fg_device *device;
    fg_tensor *x, *y, *z, *vector, *scalar; /* the first three are square */
    fg_function *f;                         /* of a parameter and a datum */

    double result;
    bool has_noted_text;
    uint64_t ballots; /* a digest of all that the team has voted, which ranks must agree on */

    fg_device *own_device;
    fg_function *g;
    fg_call *call;
    fg_tape *tape;
    fg_layer *model, *copy, *parts[N_PARTS];
    fg_optimizer *optimizer;
    fg_loader *loader;
    fg_trainer *trainer;
    fg_kv_cache *cache;
    fg_pattern *pattern;
    fg_lu *lu;
    fg_safetensors *file;
    fg_team *team;
    char *texts[N_TEXTS];
    fg_tensor *more[N_SPARE_TENSORS];
} workspace;

/* workspace_close() follows, whatever the outcome. */
fg_status workspace_open(workspace *w, const char *device_name, const char *folder);
void workspace_close(workspace *w);

/* Tensors of fixed values: f64 from 1 to 1.5, and SIDE indices below SIDE. */
fg_status make_reals(fg_tensor **out, const workspace *w, int rank, const int64_t *shape);
fg_status make_indices(fg_tensor **out, const workspace *w);

/* A team of one, on a transport of its own. */
fg_status make_team(workspace *w);

/* Appends to a file in the folder with "a", and replaces it with "w". No fault strikes this. */
fg_status write_text(const workspace *w, const char *name, const char *mode, const char *text);

/* These add to the result. A text is also kept in the file "texts". */
fg_status note(workspace *w, const fg_tensor *t);
fg_status note_text(workspace *w, const char *text);

/* Notes the message of a call that is to be refused, and passes on any other failure. */
fg_status note_refusal(workspace *w, fg_status wanted, fg_status got);

#endif
