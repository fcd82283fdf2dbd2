/* Choosing a CUDA kernel and its tile for a product, and launching it. */
#include "jit/schedule/cuda/resources.h"
#include "src/backends/cuda/prewritten.h"
#include "src/base/base.h"
#include "src/kernels/matmul/contraction.h"
#include "src/kernels/matmul/factors.h"

_Static_assert(sizeof(fg_matmul_launch) <= FG_CUDA_MAX_JOB_BYTES, "a kernel has room for it");
_Static_assert(sizeof(fg_repack_launch) <= FG_CUDA_MAX_JOB_BYTES, "a kernel has room for it");

enum { MULTIPLY, MERGE, REPACK };
enum { THIN_ROWS = 8, BUFFERS = 3, MAX_SPLITS = 64, CACHE_LINE_BYTES = 128 };

/* Factors */

/* Each of these is by the factor's side. */
typedef struct factors {
    bool by_depth[2], is_wide[2];
} factors;

static fg_factor *factor_at(fg_matmul_job *job, int side)
{
    return side == FG_SIDE_OF_A ? &job->a : &job->b;
}

static bool is_thin(const fg_matmul_job *job)
{
    return job->extents[1] <= THIN_ROWS;
}

static factors factors_of(const fg_matmul_job *job)
{
    const bool a = is_thin(job) || fg_factor_is_by_depth(&job->a, FG_SIDE_OF_A);
    const bool b = fg_factor_is_by_depth(&job->b, FG_SIDE_OF_B);
    return (factors){{[FG_SIDE_OF_A] = a, [FG_SIDE_OF_B] = b},
                     {[FG_SIDE_OF_A] = fg_factor_is_wide(job, &job->a, FG_SIDE_OF_A, a),
                      [FG_SIDE_OF_B] = fg_factor_is_wide(job, &job->b, FG_SIDE_OF_B, b)}};
}

/* Has the job take the strides of the copy. A factor that is wide needs none, and gets no lines. */
static fg_repack_launch repack(fg_matmul_job *job, factors f, int side)
{
    return f.is_wide[side] ? (fg_repack_launch){0}
                           : fg_factor_repack(job, factor_at(job, side), side, f.by_depth[side]);
}

static bool suits_tensor_cores(const fg_device *device, const fg_prewritten_step *step, factors f)
{
    fg_matmul_job job = *(const fg_matmul_job *)step->job;
    const fg_repack_launch a = repack(&job, f, FG_SIDE_OF_A), b = repack(&job, f, FG_SIDE_OF_B);
    return fg_cuda_architecture(device) >= 80 && step->dtype == FG_F32 &&
           job.a.dtype == job.b.dtype && (job.a.dtype != FG_F32 || job.allows_tf32) &&
           !fg_repack_is_wasteful(&a) && !fg_repack_is_wasteful(&b);
}

/* Tiles */

typedef struct tile {
    const char *path;
    int rows, columns, depth;
    int threads, shared_bytes, group;
    bool has_tensor_cores;
    int resident; /* One multiprocessor should hold this many blocks. */
    int speed;    /* This is a percentage of the largest tile's, estimated from its traffic. */
} tile;

/* These three follow the layouts in their files, which assert what they rely on. */

static tile thin_tile(const fg_matmul_job *job, factors f)
{
    const int run = FG_WIDE_BYTES / (int)fg_dtype_bytes(job->b.dtype);
    int rows = 1;
    while (rows < job->extents[1])
        rows *= 2;
    return (tile){.path = "src/kernels/matmul/thin.cu",
                  .rows = rows,
                  .columns = f.by_depth[FG_SIDE_OF_B] ? 16 : 8 * run,
                  .depth = f.by_depth[FG_SIDE_OF_B] ? 32 * run : 64,
                  .threads = 128,
                  .group = 4,
                  .resident = rows < THIN_ROWS ? 3 : 2};
}

static tile plain_tile(fg_dtype summed, int side, int speed)
{
    enum { PANEL = 1024, SQUARE = 64, PATCH = 4 };
    const int depth = PANEL / side, panels = 4 * depth * (side + PATCH), sums = SQUARE * side;
    return (tile){.path = "src/kernels/matmul/plain.cu",
                  .rows = side,
                  .columns = side,
                  .depth = depth,
                  .threads = PANEL / PATCH,
                  .shared_bytes = (int)fg_greatest(panels, sums) * (int)fg_dtype_bytes(summed),
                  .group = PATCH,
                  .resident = summed == FG_F64 && side > SQUARE ? 1 : 2,
                  .speed = speed};
}

static tile mma_tile(fg_dtype stored, int rows, int columns, int speed)
{
    enum { KTILE_BYTES = 128 };
    const int size = (int)fg_dtype_bytes(stored);
    const bool is_small = rows == 64;
    return (tile){.path = "src/kernels/matmul/mma.cu",
                  .rows = rows,
                  .columns = columns,
                  .depth = KTILE_BYTES / size,
                  .threads = is_small ? 128 : 256,
                  .shared_bytes = BUFFERS * (rows + columns) * KTILE_BYTES,
                  .group = FG_WIDE_BYTES / size,
                  .has_tensor_cores = true,
                  .resident = is_small ? 3 : 1,
                  .speed = speed};
}

/* Plans */

typedef struct plan {
    tile tile;
    factors factors;
    int64_t tiles[2], ktiles, share, splits, blocks;
    size_t copies[2]; /* Each side's copy begins here in the scratch memory. */
} plan;

_Static_assert(sizeof(plan) <= FG_SCHEDULE_BYTES, "a step has room for its plan");

/* Splits the depth until the GPU is full, or a share is too short to pay for the second launch. */
static plan plan_for(const fg_device *device, const fg_matmul_job *job, tile t)
{
    enum { LEAST_KTILES = 4, LEAST_DEPTH = 512 };
    plan p = {t,
              factors_of(job),
              {fg_divide_up(job->extents[0], t.columns), fg_divide_up(job->extents[1], t.rows)},
              fg_divide_up(job->depths[0], t.depth)};
    const int64_t tiles = p.tiles[0] * p.tiles[1] * job->batches, ktiles = p.ktiles * job->rounds;
    const int64_t room = (int64_t)fg_cuda_processors(device) * t.resident / fg_greatest(tiles, 1);
    const int64_t worthwhile = ktiles / fg_greatest(LEAST_KTILES, LEAST_DEPTH / t.depth);
    p.share =
        fg_divide_up(ktiles, fg_greatest(fg_least(fg_least(room, worthwhile), MAX_SPLITS), 1));
    p.splits = p.share ? fg_divide_up(ktiles, p.share) : 1;
    p.blocks = tiles * p.splits;
    return p;
}

/* The work of the busiest multiprocessor. Starting and finishing a block count as some depth. */
static double cost_of(const fg_device *device, const plan *p)
{
    const double overhead = p->splits > 1 ? 512 : 256;
    const double waves = (double)fg_divide_up(p->blocks, fg_cuda_processors(device));
    return waves * p->tile.rows * p->tile.columns * ((double)p->share * p->tile.depth + overhead) /
           p->tile.speed;
}

/* The tiles grow, and the first fits every GPU. */
static plan cheapest(const fg_device *device, const fg_matmul_job *job, int count,
                     const tile *tiles)
{
    plan best = plan_for(device, job, tiles[0]);
    for (int i = 1; i < count && tiles[i].shared_bytes <= fg_cuda_shared_bytes(device); i++) {
        const plan p = plan_for(device, job, tiles[i]);
        best = cost_of(device, &p) < cost_of(device, &best) ? p : best;
    }
    return best;
}

static plan choose_plan(const fg_device *device, const fg_prewritten_step *step)
{
    const fg_matmul_job *job = step->job;
    const fg_dtype stored = job->a.dtype, summed = step->dtype;
    const factors f = factors_of(job);
    if (is_thin(job))
        return plan_for(device, job, thin_tile(job, f));
    if (!suits_tensor_cores(device, step, f)) {
        const tile tiles[] = {plain_tile(summed, 64, 60), plain_tile(summed, 128, 100)};
        return cheapest(device, job, 2, tiles);
    }
    /* Rounding to TF32 takes registers that the largest tile lacks. */
    const tile tiles[] = {mma_tile(stored, 64, 64, 45), mma_tile(stored, 128, 128, 75),
                          mma_tile(stored, 128, 256, 100)};
    return cheapest(device, job, stored == FG_F32 ? 2 : 3, tiles);
}

/* The implementation */

/* See finish_down(). Only beside tensor cores does the epilogue take long enough to matter. */
static bool groups_down(const fg_prewritten_step *step, const plan *p)
{
    const int output = fg_slot_of(step->signature, FG_ROLE_VALUE, 0, 0);
    return p->tile.has_tensor_cores && p->splits == 1 &&
           !fg_pass_is_aligned(step->callback, output, FG_WIDE_BYTES);
}

static void configure(const fg_device *device, fg_prewritten_step *step)
{
    const fg_matmul_job *job = step->job;
    const plan p = *(plan *)step->schedule = choose_plan(device, step);
    const bool is_down = groups_down(step, &p);
    fg_template *t = &step->source;
    t->path = p.tile.path;
    t->group = p.tile.group;
    t->entries[MULTIPLY] =
        (fg_entry_point){"fg_multiply", (unsigned)p.tile.threads, (unsigned)p.tile.shared_bytes};
    t->entries[MERGE] = (fg_entry_point){"fg_merge_splits", FG_MERGE_THREADS};
    if (p.tile.has_tensor_cores)
        t->entries[REPACK] = (fg_entry_point){"fg_repack", FG_REPACK_THREADS};
    if (is_down)
        fg_pass_move_inward(step->callback, 1);
    fg_define(t, "GROUPS_DOWN", is_down);
    fg_define_dtype(t, "A_TYPE", job->a.dtype);
    fg_define_dtype(t, "B_TYPE", job->b.dtype);
    fg_define(t, "A_BY_DEPTH", p.factors.by_depth[FG_SIDE_OF_A]);
    fg_define(t, "B_BY_DEPTH", p.factors.by_depth[FG_SIDE_OF_B]);
    fg_define(t, "HAS_ONE_SPAN", job->rounds == 1 && job->depths[0] <= FG_LONGEST_SPAN);
    fg_define(t, "TILE_ROWS", p.tile.rows);
    fg_define(t, "TILE_COLUMNS", p.tile.columns);
    fg_define(t, "TILE_DEPTH", p.tile.depth);
    fg_define(t, "THREADS", p.tile.threads);
    fg_define(t, "RESIDENT", p.tile.resident);
    fg_define(t, "BUFFERS", BUFFERS);
}

static int64_t groups_to_merge(const fg_prewritten_step *step)
{
    const fg_matmul_job *job = step->job;
    const plan *p = step->schedule;
    return p->splits > 1
               ? fg_divide_up(job->extents[0], p->tile.group) * job->extents[1] * job->batches
               : 0;
}

/* The partial sums come first. */
static size_t schedule(const fg_device *device, fg_prewritten_step *step)
{
    (void)device;
    fg_matmul_job job = *(const fg_matmul_job *)step->job;
    plan *p = step->schedule;
    size_t bytes =
        (size_t)(p->splits * groups_to_merge(step) * p->tile.group) * fg_dtype_bytes(step->dtype);
    for (int side = 0; p->tile.has_tensor_cores && side < 2; side++) {
        const fg_repack_launch copy = repack(&job, p->factors, side);
        p->copies[side] = (size_t)fg_round_up((int64_t)bytes, CACHE_LINE_BYTES);
        bytes = p->copies[side] + (size_t)(copy.lines * copy.pitch) * fg_dtype_bytes(job.a.dtype);
    }
    return bytes;
}

/* Points the job at the copy. */
static fg_status launch_repack(fg_device *device, const fg_prewritten_step *step,
                               fg_matmul_job *job, int side, char *scratch)
{
    const plan *p = step->schedule;
    fg_repack_launch copy = repack(job, p->factors, side);
    if (copy.lines * copy.length == 0)
        return FG_OK;
    factor_at(job, side)->data = copy.to = scratch + p->copies[side];
    return fg_cuda_launch_entry(device, step, REPACK,
                                fg_divide_up(copy.lines * copy.segments, FG_REPACK_THREADS / 32),
                                &copy);
}

static fg_status launch(fg_device *device, const fg_prewritten_step *step, void *scratch)
{
    const plan *p = step->schedule;
    fg_matmul_launch l = {.job = *(const fg_matmul_job *)step->job,
                          .ktiles = p->ktiles,
                          .share = p->share,
                          .tiles = {(unsigned)p->tiles[0], (unsigned)p->tiles[1]},
                          .splits = (unsigned)p->splits,
                          .partials = scratch,
                          .groups = (unsigned)groups_to_merge(step),
                          .a_is_wide = p->factors.is_wide[FG_SIDE_OF_A],
                          .b_is_wide = p->factors.is_wide[FG_SIDE_OF_B],
                          .splice_is_aligned = fg_cuda_splice_is_aligned(step)};
    for (int side = 0; p->tile.has_tensor_cores && side < 2; side++)
        FG_TRY(launch_repack(device, step, &l.job, side, scratch));
    FG_TRY(fg_cuda_launch_entry(device, step, MULTIPLY, p->blocks, &l));
    return fg_cuda_launch_entry(device, step, MERGE, fg_divide_up(l.groups, FG_MERGE_THREADS), &l);
}

const fg_implementation fg_matmul_on_cuda = {configure, schedule, launch};
