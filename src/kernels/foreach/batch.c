#include "src/kernels/foreach/foreach.h"

#include "jit/schedule/cuda/resources.h"
#include "src/backends/cuda/grid.h"
#include "src/backends/cuda/prewritten.h"
#include "src/base/base.h"
#include "src/kernels/foreach/launch.h"
#include "src/runtime/bind/layout.h"

#include <string.h>

enum { WORD = sizeof(int64_t), HEAD_WORDS = sizeof(fg_foreach_head) / WORD };

/* The kernel */

typedef struct job {
    void *sums;
    int n_sums;
    fg_dtype sum_dtype;
} job;

static void describe(void *out, fg_layout *items, const void *context)
{
    const fg_tensor *sums = context;
    *(job *)out = sums ? (job){sums->data, (int)sums->shape.extents[1], sums->dtype}
                       : (job){.sum_dtype = FG_F32};
    fg_layout_simplify(items, 0);
}

static void configure(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    const job *j = step->job;
    fg_template *t = &step->source;
    t->path = "src/kernels/foreach/foreach.cu";
    t->group = FG_FOREACH_GROUP;
    t->entries[0] = (fg_entry_point){"fg_foreach", FG_FOREACH_THREADS};
    fg_define(t, "N_SUMS", j->n_sums);
    fg_define_dtype(t, "SUM_TYPE", j->sum_dtype);
}

const fg_prewritten fg_foreach_batch_kernel = {
    describe, {[FG_ON_CUDA] = &(const fg_implementation){configure}}};

/* Calls */

static int first_argument(const fg_pass *pass)
{
    return HEAD_WORDS + pass->rank;
}

static int argument_words(const fg_pass *pass)
{
    return (int)(fg_cuda_argument_bytes(pass->signature) / WORD);
}

/* Until a call has a place in a launch, its `end_block` is the number of its own blocks. */
fg_status fg_foreach_batch_add(fg_foreach_batch *batch, const fg_prewritten_step *step)
{
    const fg_pass *pass = step->callback;
    const int words = first_argument(pass) + argument_words(pass);
    const fg_foreach_head head = {(unsigned)fg_divide_up(pass->count, FG_FOREACH_BLOCK_ITEMS),
                                  fg_cuda_splice_is_aligned(step), ((const job *)step->job)->sums};
    FG_TRY(FG_MAKE_ROOM(batch->calls, words));
    int64_t *call = batch->calls.at + batch->calls.count;
    memcpy(call, &head, sizeof head);
    memcpy(call + HEAD_WORDS, pass->extents, (size_t)pass->rank * WORD);
    fg_grid_pack_arguments(pass, 0, (char *)(call + first_argument(pass)));
    batch->calls.count += words;
    return FG_OK;
}

/* Launches */

typedef struct call_table {
    fg_foreach_layout layout;
    int64_t words[FG_FOREACH_TABLE_WORDS(0)];
} call_table;

static fg_foreach_layout layout_of(const fg_foreach_batch *batch)
{
    const fg_pass *pass = batch->step.prewritten->callback;
    const int first = first_argument(pass), n = argument_words(pass);
    const int64_t *words = batch->calls.at;
    fg_foreach_layout layout = {.row_words = first};
    for (int i = 0; i < n; i++) {
        bool varies = false;
        for (int at = first + i; !varies && at < batch->calls.count; at += first + n)
            varies = words[at] != words[first + i];
        layout.varies[i / 64] |= (uint64_t)varies << i % 64;
        layout.row_words += varies;
    }
    return layout;
}

/* Gives the blocks that the launch then has. */
static unsigned add_row(call_table *t, const fg_pass *pass, const int64_t *call, unsigned blocks)
{
    int64_t *row = t->words + (ptrdiff_t)t->layout.n_rows++ * t->layout.row_words;
    fg_foreach_head head;
    memcpy(&head, call, sizeof head);
    head.end_block += blocks;
    row = mempcpy(row, &head, sizeof head);
    row = mempcpy(row, call + HEAD_WORDS, (size_t)pass->rank * WORD);
    for (int i = 0, n = argument_words(pass); i < n; i++) {
        if (t->layout.varies[i / 64] >> i % 64 & 1)
            *row++ = call[first_argument(pass) + i];
    }
    return head.end_block;
}

fg_status fg_foreach_batch_launch(const fg_foreach_batch *batch, fg_device *device)
{
    const fg_pass *pass = batch->step.prewritten->callback;
    const int words = first_argument(pass) + argument_words(pass);
    call_table t = {layout_of(batch)};
    const int most_rows =
        (int)FG_FOREACH_TABLE_WORDS(fg_cuda_argument_bytes(pass->signature)) / t.layout.row_words;
    for (int at = 0; at < batch->calls.count;) {
        unsigned blocks = 0;
        for (t.layout.n_rows = 0; t.layout.n_rows < most_rows && at < batch->calls.count;
             at += words)
            blocks = add_row(&t, pass, batch->calls.at + at, blocks);
        FG_TRY(fg_cuda_launch_entry(device, batch->step.prewritten, 0, blocks, &t));
    }
    return FG_OK;
}
