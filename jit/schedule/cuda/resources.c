#include "jit/schedule/cuda/resources.h"

enum { MAX_GROUPED_COST = 400, MAX_CHEAP_COST = 200, HUGE_VALUES = 4000 };

/* Past either of these a kernel has a workspace. A pre-written one has several copies of the frames
 * and much else on its stack. */
enum { MAX_SUMS_IN_REGISTERS = 64, MAX_FRAME_BYTES = 1024, MAX_SPLICED_FRAME_BYTES = 256 };

size_t fg_cuda_parameter_bytes(const fg_signature *signature, int slot)
{
    const fg_parameter parameter = signature->parameters[slot];
    if (parameter.access == FG_SUPPLIED)
        return 0;
    if (fg_has_dense_copies(parameter))
        return sizeof(fg_dense_copies);
    return 8 * (1 + (size_t)(fg_has_strides(parameter) ? signature->rank : 0));
}

size_t fg_cuda_argument_bytes(const fg_signature *signature)
{
    size_t bytes = sizeof(fg_launch);
    for (int slot = 0; slot < signature->n_parameters; slot++)
        bytes += fg_cuda_parameter_bytes(signature, slot);
    return bytes;
}

bool fg_sums_dense_copies(const fg_signature *signature)
{
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        if (fg_has_dense_copies(signature->parameters[slot]))
            return true;
    }
    return false;
}

/* Enough to give the widest operand 16-byte loads, unless so many would strain the registers. */
static uint32_t choose_group(const fg_program *program)
{
    const uint32_t cost = program->footprint.cost;
    int64_t widest = 0;
    if (program->spliced_into)
        return (uint32_t)program->spliced_into->group;
    FG_EACH_SLOT (slot, program)
        widest = fg_greatest(widest, fg_cuda_packed_bytes(fg_parameter_in(program, slot)));
    if (widest >= 16 || cost > MAX_GROUPED_COST || program->traits.is_sequential)
        return 1;
    return widest > 0 && widest <= 2 && cost <= MAX_CHEAP_COST ? 8 : 4;
}

/* The workspace */

static uint32_t bytes_of(const fg_program *program, fg_type type)
{
    return type == FG_REAL   ? (uint32_t)fg_dtype_bytes(program->signature->dtype)
           : type == FG_MASK ? 1
                             : 8;
}

/* This is how the compiler lays out a struct: in order, with each member aligned to its size. */
fg_instruction fg_lay_out_field(const fg_program *program, fg_instruction field,
                                uint32_t frame_bytes[FG_N_FRAMES])
{
    const uint32_t size = bytes_of(program, field.type);
    field.field.copies = fg_bytes_for_frames(program) ? FG_WARP_THREADS : 1;
    field.field.offset = (uint32_t)fg_round_up(frame_bytes[field.frame], size);
    frame_bytes[field.frame] = field.field.offset + size * field.field.copies;
    return field;
}

/* As workspace.cuh lays it out, which asserts that this is enough. A warp's is whole cache lines.
 */
static void choose_workspace(fg_program *program, const fg_program *outlined)
{
    enum { EMPTY_FRAME_BYTES = FG_N_FRAMES };
    fg_traits *traits = &program->traits;
    uint32_t frame_bytes = 0, most_of_sweep = 0;
    FG_EACH_INSTRUCTION (it, outlined) {
        frame_bytes += it->op == FG_IR_FIELD ? bytes_of(program, it->type) : 0;
        if (it->op == FG_IR_ACCUMULATOR && it->scope == FG_SCOPE_ROW)
            most_of_sweep = (uint32_t)fg_greatest(most_of_sweep, it->accumulator.position + 1);
    }
    const uint32_t per_output = program->signature->keeps_innermost ? program->footprint.group : 1;
    const uint32_t outer_sums = traits->n_totals + per_output * traits->n_axis_sums;
    const uint32_t most_bytes = program->spliced_into ? MAX_SPLICED_FRAME_BYTES : MAX_FRAME_BYTES;
    traits->n_sums = (uint32_t)fg_sums_for(program->signature, (int)outer_sums) +
                     program->footprint.n_row_reductions;
    if (outer_sums + most_of_sweep <= MAX_SUMS_IN_REGISTERS &&
        (!traits->is_large || frame_bytes <= most_bytes))
        return;
    const uint32_t sum_bytes = (FG_REALS_PER_SUM * traits->n_sums + 1) * bytes_of(program, FG_REAL);
    program->footprint.workspace_bytes =
        (uint32_t)fg_round_up(sum_bytes + frame_bytes + EMPTY_FRAME_BYTES, 4);
}

uint32_t fg_cuda_tape_bytes(const fg_program *program, const fg_instruction *tape)
{
    return (uint32_t)fg_round_up(tape->integer * bytes_of(program, fg_pointee(tape->type)), 8);
}

/* No tape outlives its function, so the functions share their room. */
static void add_tapes(fg_program *program, const fg_program *outlined)
{
    uint32_t own = 0, *most = &program->traits.tape_bytes;
    FG_EACH_INSTRUCTION (it, outlined) {
        own = it->op == FG_IR_FUNCTION ? 0 : own;
        own += it->op == FG_IR_TAPE ? fg_cuda_tape_bytes(program, it) : 0;
        *most = (uint32_t)fg_greatest(*most, own);
    }
    program->footprint.workspace_bytes += *most;
}

/* The contiguous inputs that more than one sweep loads, with a bit for each of the first slots. */
static uint32_t find_holdable_inputs(const fg_program *outlined)
{
    uint32_t earlier = 0, own = 0, reread = 0;
    FG_EACH_INSTRUCTION (it, outlined) {
        earlier |= it->op == FG_IR_FUNCTION ? own : 0;
        if (it->op != FG_IR_LOAD || it->operands[0])
            continue;
        const fg_parameter parameter = fg_parameter_in(outlined, (int)it->slot);
        const uint32_t slot =
            it->slot - (parameter.access == FG_INTERLEAVED ? parameter.component : 0);
        if (slot < 32 && fg_cuda_packed_width(fg_parameter_in(outlined, (int)slot))) {
            own |= UINT32_C(1) << slot;
            reread |= earlier & UINT32_C(1) << slot;
        }
    }
    return reread;
}

fg_status fg_choose_resources(fg_program *program, const fg_program *outlined)
{
    fg_footprint *footprint = &program->footprint;
    fg_traits *traits = &program->traits;
    if (program->spliced_into &&
        fg_cuda_argument_bytes(program->signature) > FG_CUDA_MAX_SPLICED_BYTES)
        return FG_FAIL(FG_ERR_LIMIT,
                       "the callback's tensors and components take more than the %d bytes of "
                       "arguments that a pre-written CUDA kernel has",
                       FG_CUDA_MAX_SPLICED_BYTES - (int)sizeof(fg_launch));
    footprint->group = choose_group(program);
    choose_workspace(program, outlined);
    add_tapes(program, outlined);

    /* A warp's lanes would part ways in a sweep that holds rows or takes batches. */
    const bool is_in_lockstep = fg_sums_dense_copies(program->signature);
    footprint->holdable_inputs =
        traits->is_large || is_in_lockstep ? 0 : find_holdable_inputs(outlined);
    traits->is_cheap =
        footprint->cost <= MAX_CHEAP_COST && !footprint->workspace_bytes && !is_in_lockstep;
    footprint->arguments_in_memory =
        fg_cuda_argument_bytes(program->signature) > FG_CUDA_MAX_ARGUMENT_BYTES;
    FG_EACH_SLOT (slot, program) {
        const fg_parameter parameter = fg_parameter_in(program, slot);
        traits->finishes |= fg_is_fault_record(parameter) ||
                            (fg_is_written(parameter) && parameter.scope == FG_SCOPE_SHARED);
    }
    traits->is_huge = traits->n_values > HUGE_VALUES;
    return FG_OK;
}
