/* CUDA kernels. This writes only what depends on the graph. The loops and reductions around it are
 * written by hand, in jit/emit/cuda/prelude/items.cuh and rows.cuh. */
#include "jit/emit/cuda/cuda.h"
#include "jit/emit/cuda/prelude/geometry.h"
#include "jit/emit/emit.h"
#include "jit/lower/specialize.h"
#include "src/base/base.h"

enum { MAX_GROUPED_COST = 400, MAX_CHEAP_COST = 200, HUGE_NODES = 4000 };

/* Past either of these a kernel has a workspace. A pre-written one has several copies of the
 * structs and much else in its frame. */
enum { MAX_SUMS_IN_REGISTERS = 64, MAX_STRUCT_BYTES = 1024, MAX_SPLICED_STRUCT_BYTES = 256 };

static bool is_huge(const fg_program *program)
{
    return program->n_nodes > HUGE_NODES;
}

/* Enough to give the widest operand 16-byte loads, unless so many would strain the registers. */
int fg_cuda_group(const fg_signature *signature, uint32_t cost)
{
    int64_t widest = 0;
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        const int64_t bytes = fg_cuda_packed_bytes(signature->parameters[slot]);
        widest = bytes > widest ? bytes : widest;
    }
    if (widest >= 16 || cost > MAX_GROUPED_COST)
        return 1;
    return widest > 0 && widest <= 2 && cost <= MAX_CHEAP_COST ? 8 : 4;
}

size_t fg_cuda_parameter_bytes(const fg_signature *signature, int slot)
{
    const fg_parameter parameter = signature->parameters[slot];
    if (parameter.access == FG_SUPPLIED)
        return 0;
    return 8 * (1 + (size_t)(fg_has_strides(parameter) ? signature->rank : 0));
}

size_t fg_cuda_argument_bytes(const fg_signature *signature)
{
    size_t bytes = sizeof(fg_launch);
    for (int slot = 0; slot < signature->n_parameters; slot++)
        bytes += fg_cuda_parameter_bytes(signature, slot);
    return bytes;
}

static bool is_shared_output(fg_parameter parameter)
{
    return fg_is_written(parameter) && parameter.scope == FG_SCOPE_SHARED;
}

static bool is_axis_sum(fg_parameter parameter)
{
    return parameter.scope == FG_SCOPE_AXES;
}

static bool is_narrow(fg_parameter parameter)
{
    return fg_is_narrow(parameter.dtype);
}

static int count_parameters(const fg_writer *w, bool counts(fg_parameter))
{
    int count = 0;
    FG_EACH_SLOT (slot, w)
        count += counts(fg_parameter_at(w, slot));
    return count;
}

/* The totals and the sums over axes, without their scaled forms. */
static int count_outer_sums(const fg_writer *w)
{
    const int per_output = w->program->signature->keeps_innermost ? w->group : 1;
    return w->program->n_totals + per_output * count_parameters(w, is_axis_sum);
}

static int count_all_sums(const fg_writer *w)
{
    return fg_sums_for(w->program->signature, count_outer_sums(w)) + w->program->n_row_reductions;
}

static bool has_workspace(const fg_writer *w, const fg_template *t)
{
    const fg_program *program = w->program;
    int most_of_row = 0;
    for (int stage = FG_STAGE_BODY; stage < program->last_stage; stage++) {
        const int own = program->stages[stage].n_reductions;
        most_of_row = own > most_of_row ? own : most_of_row;
    }
    return count_outer_sums(w) + most_of_row > MAX_SUMS_IN_REGISTERS ||
           (w->is_large && fg_struct_bytes(w) > (t ? MAX_SPLICED_STRUCT_BYTES : MAX_STRUCT_BYTES));
}

/* As workspace.cuh lays it out, which asserts that this is enough. A warp's is whole cache lines.
 */
static uint32_t size_workspace(const fg_writer *w)
{
    const uint32_t reals = FG_REALS_PER_SUM * (uint32_t)count_all_sums(w) + 1, empty_structs = 3;
    const uint32_t bytes = reals * fg_kind_bytes(w, FG_REAL) + fg_struct_bytes(w) + empty_structs;
    return (bytes + 3) / 4 * 4;
}

static void write_configuration(fg_writer *w, const fg_cuda_needs *needs)
{
    const fg_signature *signature = w->program->signature;
    if (is_huge(w->program))
        fg_line(w, FG_CUDA_HUGE_LINE);
    fg_line(w, "#define FG_RANK %d", signature->rank);
    fg_line(w, "#define FG_GROUP %d", w->group);
    fg_line(w, "#define FG_IS_CHEAP %d",
            fg_program_cost(w->program) <= MAX_CHEAP_COST && !needs->workspace_bytes);
    fg_line(w, "#define FG_HOLDS_ROWS %d", needs->holdable_inputs != 0);
    fg_line(w, "#define FG_WORKSPACE_BYTES %d", (int)needs->workspace_bytes);
    fg_line(w, "#define FG_WORKSPACE_SUMS %d", count_all_sums(w));
    fg_line(w, "#define FG_SWEEPS %d", w->program->n_sweeps);
    fg_line(w, "#define FG_ROW_REDUCTIONS %d", w->program->n_row_reductions);
    fg_line(w, "#define FG_TOTALS %d", w->program->n_totals);
    fg_line(w, "#define FG_AXIS_SUMS %d", count_parameters(w, is_axis_sum));
    fg_line(w, "#define FG_IS_MEAN %d", signature->is_mean);
    fg_line(w, "#define FG_FINISHES %d",
            count_parameters(w, is_shared_output) || count_parameters(w, fg_is_fault_record));
    fg_line(w, "#define FG_KEEPS_INNERMOST %d", signature->keeps_innermost);
    fg_line(w, "#define FG_IS_SUM %d", signature->combine == FG_COMBINE_SUM);
    fg_line(w, "#define FG_MERGE merge_%s", fg_combine_name(signature->combine));
    fg_line(w, "#define FG_IDENTITY %s", fg_combine_identity(signature->combine));
    fg_line(w, "#define FG_ARGUMENTS_IN_MEMORY %d",
            fg_cuda_argument_bytes(signature) > FG_CUDA_MAX_ARGUMENT_BYTES);
}

static void write_arguments(fg_writer *w)
{
    const fg_signature *signature = w->program->signature;
    fg_line(w, "struct arguments {");
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        const fg_parameter parameter = signature->parameters[slot];
        const char *type = fg_dtype_type(parameter.dtype);
        if (parameter.scope == FG_SCOPE_NUMBER)
            fg_line(w, "%s p%d;", parameter.dtype == FG_I64 ? type : "double", slot);
        else if (parameter.access != FG_SUPPLIED)
            fg_line(w, fg_has_strides(parameter) ? "view<%s> p%d;" : "%s *p%d;", type, slot);
    }
    fg_line(w, "fg_launch launch;");
    fg_line(w, "};");
    fg_line(w, "");
}

static void close_function(fg_writer *w)
{
    fg_line(w, "}");
    fg_line(w, "");
}

static void write_divisor(fg_writer *w)
{
    const int slot = fg_slot_of(w->program->signature, FG_ROLE_DIVISOR, 0, 0);
    fg_line(w, "INLINE real divisor_of(const arguments &a)");
    fg_line(w, "{");
    fg_line(w, "return %sa.p%d;", fg_parameter_at(w, slot).scope == FG_SCOPE_NUMBER ? "" : "*",
            slot);
    close_function(w);
}

static void write_store_axis_sums(fg_writer *w)
{
    int n = 0;
    fg_line(w, "INLINE void store_axis_sums(const arguments &a, const place &at, reals sums)");
    fg_line(w, "{");
    FG_EACH_SLOT (slot, w) {
        if (is_axis_sum(fg_parameter_at(w, slot)))
            fg_line(w, "store_axis_sum(a.p%d, at, sums, %d);", slot, n++);
    }
    close_function(w);
}

static void write_finish(fg_writer *w)
{
    const fg_program *program = w->program;
    fg_line(w, "INLINE void finish(const arguments &a, locals &own, reals totals)");
    fg_open_cuda_stage(w);
    FG_EACH_NODE (ref, program, program->last_stage) {
        if (fg_reads_total(&program->nodes[ref]))
            fg_line(w, "%V = totals[%d];", ref, fg_total_number(program, ref));
    }
    fg_write_stage(w, program->last_stage);
    FG_EACH_SLOT (slot, w) {
        if (is_shared_output(fg_parameter_at(w, slot)))
            fg_line(w, "*a.p%d = %v;", slot, program->results[slot]);
        if (fg_is_fault_record(fg_parameter_at(w, slot)))
            fg_line(w, "latch_fault((fg_fault *)a.p%d);", slot);
    }
    close_function(w);
}

static void write_hold_inputs(fg_writer *w, uint32_t inputs)
{
    fg_paste(w, "", "row_holder", ".cuh");
    fg_line(w, "INLINE void hold_inputs(arguments &a, row_holder &holder)");
    fg_line(w, "{");
    for (int slot = 0; inputs; slot++, inputs >>= 1) {
        if (inputs & 1)
            fg_line(w, "holder.hold<%d>(a.p%d, %d);",
                    fg_cuda_packed_width(fg_parameter_at(w, slot)), slot, slot);
    }
    close_function(w);
}

typedef struct target {
    const fg_template *prewritten;
    fg_cuda_needs *needs;
    fg_ptx_value *ptx_values;
} target;

static void write_kernel(fg_writer *w, const void *context)
{
    const target *t = context;
    const fg_signature *signature = w->program->signature;
    w->group = t->prewritten ? t->prewritten->group
                             : fg_cuda_group(signature, fg_program_cost(w->program));
    w->is_kept_per_lane = has_workspace(w, t->prewritten);
    *t->needs =
        (fg_cuda_needs){w->is_kept_per_lane ? size_workspace(w) : 0, fg_find_holdable_inputs(w)};
    write_configuration(w, t->needs);
    fg_paste(w, "", "memory", ".cuh");
    if (count_parameters(w, is_narrow) || signature->scatters_into_halves)
        fg_paste(w, "", "narrow", ".cuh");
    if (count_parameters(w, fg_is_fault_record))
        fg_paste(w, "", "fault", ".cuh");
    write_arguments(w);
    if (t->ptx_values)
        fg_use_ptx(w, t->ptx_values);
    fg_write_parts(w, "static __device__ __noinline__",
                   is_huge(w->program) ? "OWN_PRIMITIVES" : "");
    fg_paste(w, "", "workspace", ".cuh");
    if (t->prewritten) {
        fg_write_cuda_splice(w);
        fg_paste_template(w, t->prewritten);
        return;
    }
    fg_line(w, "INLINE void setup(const arguments &a, locals &own)");
    fg_write_cuda_setup(w);
    fg_write_cuda_body(w);
    if (t->needs->holdable_inputs)
        write_hold_inputs(w, t->needs->holdable_inputs);
    write_divisor(w);
    write_store_axis_sums(w);
    write_finish(w);
    fg_paste(w, "", signature->has_rows ? "rows" : "items", ".cuh");
    fg_paste(w, "", "kernel", ".cuh");
    if (fg_has_scatters(signature))
        fg_paste(w, "", "scatter", ".cuh");
    if (fg_has_scatters(signature) && signature->fast)
        fg_paste(w, "", "atomic_scatter", ".cuh");
}

fg_status fg_emit_cuda(fg_text *out, fg_cuda_needs *needs, const fg_program *program,
                       const fg_template *t)
{
    if (t && fg_cuda_argument_bytes(program->signature) > FG_CUDA_MAX_SPLICED_BYTES)
        return FG_FAIL(FG_ERR_LIMIT,
                       "the callback's tensors and components take more than the %d bytes of "
                       "arguments that a pre-written CUDA kernel has",
                       FG_CUDA_MAX_SPLICED_BYTES - (int)sizeof(fg_launch));
    fg_ptx_value *values = is_huge(program) ? fg_allocate(program->n_nodes, sizeof *values) : NULL;
    if (is_huge(program) && !values)
        return FG_ERR_NOMEM;
    const fg_status status = fg_write_kernel(out, program, "jit/emit/cuda/prelude/", 0,
                                             write_kernel, &(target){t, needs, values});
    fg_free(values);
    return status;
}
