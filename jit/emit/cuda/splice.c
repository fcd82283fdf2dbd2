/* A traced function as a pre-written CUDA kernel calls it. The kernel's last parameter is
 * `const arguments a`.
 *
 *     own_locals own;
 *     splice_begin(a, own.of(a), shared_inputs);
 *     splice(a, own.of(a), at, inputs, results);
 *
 * With a workspace, all of a thread's own_locals are the same memory, and each entry point must
 * take its block from block_number(). See jit/emit/cuda/prelude/workspace.cuh.
 *
 * splice() runs the function for the FG_GROUP items along axis 0 from the `place` at, and
 * touches no memory for those past at.count. Supplied inputs are inputs[position][item]. Supplied
 * values come back as results[position][item], and a supplied gradient as results[1][item]. */
#include "jit/emit/cuda/cuda.h"

/* A pre-written kernel has no last block to do this, so it is a launch of its own. */
static void write_latch(fg_writer *w, int slot)
{
    fg_line(w, "extern \"C\" __global__ void fg_latch(const arguments a)");
    fg_line(w, "{");
    fg_line(w, "latch_fault((fg_fault *)a.p%d);", slot);
    fg_line(w, "}");
}

void fg_write_cuda_splice(fg_writer *w)
{
    fg_line(w, "typedef float f32;");
    fg_line(w, "typedef double f64;");
    fg_paste(w, "", "halves", ".cuh");
    fg_line(w, "INLINE void splice_begin(const arguments &a, locals &own, const real *supplied)");
    fg_write_cuda_setup(w);
    fg_line(w, "INLINE void splice(const arguments &a, locals &own, const place &at,");
    fg_line(w, "    const real (*supplied)[FG_GROUP], real (*returned)[FG_GROUP])");
    fg_write_cuda_group(w, FG_STAGE_BODY);
    FG_EACH_SLOT (slot, w) {
        if (fg_is_fault_record(fg_parameter_at(w, slot)))
            write_latch(w, slot);
    }
}
