/* A program for CUDA as C++. This writes only what depends on the graph. The loops and reductions
 * that call it are written by hand, in the prelude. */
#include "jit/emit/cuda/cuda.h"
#include "jit/lower/functions/functions.h"
#include "jit/schedule/cuda/resources.h"

static bool is_narrow(fg_parameter parameter)
{
    return fg_is_narrow(parameter.dtype);
}

/* The first slot whose parameter matches, or -1. */
static int find_slot(const fg_writer *w, bool matches(fg_parameter))
{
    FG_EACH_SLOT (slot, w->program) {
        if (matches(fg_parameter_in(w->program, slot)))
            return slot;
    }
    return -1;
}

/* What comes before the functions */

static void list_libm_functions(const fg_writer *w)
{
    fg_variant variant = {0, FG_REAL, w->program->signature->dtype, w->program->target.features};
    fg_text_put(w->out, "#define FG_LIBM_FUNCTIONS");
    for (; variant.op < FG_PUBLIC_OP_COUNT; variant.op++) {
        const fg_op_info *info = &fg_ops[variant.op];
        if (info->heavy && !fg_needs_algorithm(variant))
            fg_text_printf(w->out, " LIBM_%d(%s)", info->arity, info->name);
    }
    fg_text_put(w->out, "\n");
}

static void write_configuration(fg_writer *w)
{
    static const char *const identities[] = {
        [FG_COMBINE_SUM] = "0", [FG_COMBINE_MAX] = "-FG_INF", [FG_COMBINE_MIN] = "FG_INF"};
    const fg_signature *signature = w->program->signature;
    const fg_footprint *footprint = &w->program->footprint;
    const fg_traits *traits = &w->program->traits;
    const bool checks_indices = find_slot(w, fg_is_fault_record) >= 0;
    const struct {
        const char *name;
        uint32_t value;
    } macros[] = {
        {"IS_HUGE", traits->is_huge},
        {"IS_CHEAP", traits->is_cheap},
        {"RANK", signature->rank},
        {"GROUP", footprint->group},
        {"HOLDS_ROWS", footprint->holdable_inputs != 0},
        {"WORKSPACE_BYTES", fg_bytes_for_frames(w->program)},
        {"TAPE_BYTES", traits->tape_bytes},
        {"HAS_LOOPS", footprint->has_loops},
        {"SUMS_DENSE_COPIES", fg_sums_dense_copies(signature)},
        {"IS_FAST", signature->fast},
        {"WORKSPACE_SUMS", traits->n_sums},
        {"SWEEPS", footprint->n_sweeps},
        {"ROW_REDUCTIONS", footprint->n_row_reductions},
        {"TOTALS", traits->n_totals},
        {"AXIS_SUMS", traits->n_axis_sums},
        {"IS_MEAN", signature->is_mean},
        {"CHECKS_INDICES", checks_indices},
        {"FINISHES", traits->finishes},
        {"KEEPS_INNERMOST", signature->keeps_innermost},
        {"IS_SUM", signature->combine == FG_COMBINE_SUM},
        {"ARGUMENTS_IN_MEMORY", footprint->arguments_in_memory},
    };
    for (size_t i = 0; i < sizeof macros / sizeof *macros; i++)
        fg_line(w, "#define FG_%s %u", macros[i].name, macros[i].value);
    fg_line(w, "#define FG_MERGE merge_%s", fg_combine_name(signature->combine));
    fg_line(w, "#define FG_IDENTITY %s", identities[signature->combine]);
    list_libm_functions(w);
}

static void write_arguments(fg_writer *w)
{
    fg_line(w, "struct arguments {");
    FG_EACH_SLOT (slot, w->program) {
        const fg_parameter parameter = fg_parameter_in(w->program, slot);
        const char *type = fg_dtype_type(parameter.dtype);
        if (parameter.scope == FG_SCOPE_NUMBER)
            fg_line(w, "%s p%d;", parameter.dtype == FG_I64 ? type : "double", slot);
        else if (fg_has_dense_copies(parameter))
            fg_line(w, "fg_dense_copies p%d;", slot);
        else if (parameter.access != FG_SUPPLIED)
            fg_line(w, fg_has_strides(parameter) ? "view<%s> p%d;" : "%s *p%d;", type, slot);
    }
    fg_line(w, "fg_launch launch;");
    fg_end_block(w, "};");
}

/* The program's functions */

static void open_body(fg_writer *w)
{
    fg_line(w, "{");
    fg_line(w, "shared *const s = &own.s; row *const r = &own.r; carried *const c = &own.c;");
}

static void write_body(fg_writer *w, fg_ref function)
{
    open_body(w);
    fg_write_statements(w, function + 1, w->program->code[function].end);
    fg_end_block(w, "}");
}

static void write_part(fg_writer *w, fg_ref part, fg_ptx_value *values)
{
    const fg_instruction *own = &w->program->code[part];
    fg_line(w,
            "static __device__ __noinline__ void part%u(shared *__restrict s, %s *__restrict %s)",
            own->ordinal, fg_frame_name(fg_frame_of_part(own)), fg_own_frame(own));
    fg_line(w, "{");
    if (w->program->traits.is_huge)
        fg_line(w, "OWN_PRIMITIVES");
    fg_write_cuda_part(w, part, values);
    fg_end_block(w, "}");
}

/* FIRST is where a sweep's reductions begin among all those of a row. Each sum of exponentials is
 * visited with its number, and with its position and its maximum's among the terms. */
static void describe_reductions(fg_writer *w, fg_ref function)
{
    const fg_instruction *code = w->program->code;
    uint32_t first = 0, count = 0, n_maxima = 0, n_exp_sums = 0;
    fg_line(w, "template <typename Visit> INLINE void each_exp_sum(Visit visit)");
    fg_line(w, "{");
    FG_EACH_INSIDE (ref, w->program, function) {
        const fg_instruction *sum = fg_operand_of(w->program, ref, 0);
        if (code[ref].op != FG_IR_ACCUMULATE || sum->scope != FG_SCOPE_ROW)
            continue;
        first = sum->accumulator.number - sum->accumulator.position;
        count++;
        n_maxima += sum->combine == FG_COMBINE_MAX;
        n_exp_sums += sum->operands[0] != 0;
        if (sum->operands[0])
            fg_line(w, "visit(%u, %u, %u);", sum->exp_sum, sum->accumulator.position,
                    code[sum->operands[0]].accumulator.position);
    }
    fg_line(w, "}");
    fg_line(w, "static constexpr int FIRST = %u, REDUCTIONS = %u, MAXIMA = %u, EXP_SUMS = %u;",
            first, count, n_maxima, n_exp_sums);
}

static void declare_groups(fg_writer *w, fg_ref function, unsigned op)
{
    FG_EACH_INSIDE (ref, w->program, function) {
        const fg_instruction *it = &w->program->code[ref];
        if (it->op == op)
            fg_line(w, "group<%s, %d> %s_%u;",
                    fg_dtype_type(fg_parameter_in(w->program, (int)it->slot).dtype), it->width,
                    it->name, ref);
    }
}

/* The loads stand apart, so that a thread can start those of several groups at once. */
static void write_item_loop(fg_writer *w, fg_ref function)
{
    const fg_instruction *code = w->program->code;
    fg_ref ref = function + 1;
    fg_line(w, "template <> struct item_loop<%u> {", code[function].ordinal);
    describe_reductions(w, function);
    fg_line(w, "struct operands {");
    declare_groups(w, function, FG_IR_LOAD_GROUP);
    fg_line(w, "};");
    fg_line(w, "INLINE operands load(const arguments &a, locals &own, const place &at)");
    open_body(w);
    fg_line(w, "operands in;");
    for (; code[ref].op == FG_IR_LOAD_GROUP; ref++) {
        fg_text_printf(w->out, "        in.%s_%u = ", code[ref].name, ref);
        fg_put_cuda_op(w, &code[ref]);
        fg_text_put(w->out, ";\n");
    }
    fg_line(w, "return in;");
    fg_line(w, "}");

    fg_line(
        w, "INLINE void run(const arguments &a, locals &own, const place &at, const operands &in,");
    fg_line(w, "    reals terms, real (*exponents)[FG_GROUP], reals axis_terms%s",
            w->program->spliced_into ? "," : ")");
    if (w->program->spliced_into)
        fg_line(w, "    const real (*supplied)[FG_GROUP], real (*returned)[FG_GROUP])");
    open_body(w);
    declare_groups(w, function, FG_IR_NEW_GROUP);
    while (code[ref].op == FG_IR_NEW_GROUP)
        ref++;
    fg_write_statements(w, ref, code[function].end);
    fg_line(w, "}");
    fg_end_block(w, "};");
}

static void write_function(fg_writer *w, fg_ref function)
{
    const fg_instruction *own = &w->program->code[function];
    if (own->role == FG_SETUP) {
        fg_line(w, "INLINE void setup(const arguments &a, locals &own%s)",
                w->program->spliced_into ? ", const real *supplied" : "");
        write_body(w, function);
    } else if (own->role == FG_FINISH) {
        fg_line(w, "INLINE void finish(const arguments &a, locals &own, reals reduced)");
        write_body(w, function);
    } else if (own->role == FG_ROW_CODE) {
        fg_line(w, "template <> struct row_code<%u> {", own->ordinal);
        fg_line(w, "INLINE void run(const arguments &a, locals &own, const place &at,");
        fg_line(w, "    reals reduced, reals terms)");
        write_body(w, function);
        fg_end_block(w, "};");
    } else if (own->role == FG_ITEM_LOOP) {
        write_item_loop(w, function);
    } else if (own->role == FG_HELPER) {
        fg_write_function(w, function, fg_ops[own->computes].heavy ? "HEAVY" : "INLINE");
    }
}

/* What the prelude needs to know of the parameters */

static void write_latch(fg_writer *w)
{
    const int slot = find_slot(w, fg_is_fault_record);
    fg_line(w, "INLINE void latch_any_fault(const arguments &a)");
    fg_line(w, "{");
    if (slot >= 0)
        fg_line(w, "latch_fault((fg_fault *)a.p%d);", slot);
    fg_end_block(w, "}");
}

static void write_divisor(fg_writer *w)
{
    const int slot = fg_slot_of(w->program->signature, FG_ROLE_DIVISOR, 0, 0);
    fg_line(w, "INLINE real divisor_of(const arguments &a)");
    fg_line(w, "{");
    fg_line(w, "return %sa.p%d;",
            fg_parameter_in(w->program, slot).scope == FG_SCOPE_NUMBER ? "" : "*", slot);
    fg_end_block(w, "}");
}

static void write_store_axis_sums(fg_writer *w)
{
    fg_line(w, "INLINE void store_axis_sums(const arguments &a, const place &at, reals sums)");
    fg_line(w, "{");
    FG_EACH_INSTRUCTION (it, w->program) {
        if (it->op == FG_IR_ACCUMULATOR && it->scope == FG_SCOPE_AXES)
            fg_line(w, "store_axis_sum(a.p%u, at, sums, %u);", it->accumulator.slot,
                    it->accumulator.number);
    }
    fg_end_block(w, "}");
}

static void write_hold_inputs(fg_writer *w)
{
    uint32_t inputs = w->program->footprint.holdable_inputs;
    fg_paste(w, "row_holder.cuh");
    fg_line(w, "INLINE void hold_inputs(arguments &a, row_holder &holder)");
    fg_line(w, "{");
    for (int slot = 0; inputs; slot++, inputs >>= 1) {
        if (inputs & 1)
            fg_line(w, "holder.hold<%d>(a.p%d, %d);",
                    fg_cuda_packed_width(fg_parameter_in(w->program, slot)), slot, slot);
    }
    fg_end_block(w, "}");
}

static void write_driver(fg_writer *w)
{
    const fg_signature *signature = w->program->signature;
    if (w->program->footprint.holdable_inputs)
        write_hold_inputs(w);
    write_divisor(w);
    write_store_axis_sums(w);
    fg_paste(w, fg_loops_of(signature).depth > 1 ? "rows.cuh" : "items.cuh");
    fg_paste(w, "kernel.cuh");
    if (fg_sums_dense_copies(signature))
        fg_paste(w, "dense_sums.cuh");
    if (fg_has_scatters(signature))
        fg_paste(w, "scatter.cuh");
    if (fg_has_scatters(signature) && signature->fast)
        fg_paste(w, "atomic_scatter.cuh");
}

static void write_kernel(fg_writer *w, fg_ptx_value *values)
{
    const fg_program *program = w->program;
    write_configuration(w);
    fg_paste(w, "memory.cuh");
    if (find_slot(w, is_narrow) >= 0 || program->signature->scatters_into_halves)
        fg_paste(w, "narrow.cuh");
    if (find_slot(w, fg_is_fault_record) >= 0)
        fg_paste(w, "fault.cuh");
    write_arguments(w);
    fg_write_frames(w);
    fg_paste(w, "workspace.cuh");
    fg_line(w, "template <int N> struct row_code;");
    fg_end_block(w, "template <int N> struct item_loop;");
    FG_EACH_FUNCTION (ref, program) {
        if (program->code[ref].role == FG_PART)
            write_part(w, ref, values);
        else
            write_function(w, ref);
    }
    write_latch(w);
    if (program->spliced_into) {
        fg_paste(w, "splice.cuh");
        fg_paste_template(w);
    } else {
        write_driver(w);
    }
}

fg_status fg_write_cuda_kernel(fg_writer *w)
{
    fg_ptx_value *values = fg_allocate(w->program->count, sizeof *values);
    if (!values)
        return FG_ERR_NOMEM;
    w->put_own_op = fg_put_cuda_op;
    write_kernel(w, values);
    fg_free(values);
    return FG_OK;
}
