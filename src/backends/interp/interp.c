/* The reference device: one item and one node at a time, sharing no loop with the others. */
#include "src/backends/interp/interp.h"

#include "jit/ir/graph.h"
#include "src/base/base.h"
#include "src/runtime/device/device.h"
#include "src/runtime/device/host.h"

#include <stdio.h>
#include <string.h>

typedef struct schedule {
    size_t cells, totals, axis_sums, row_sums, row_maxima; /* offsets into the scratch memory */
} schedule;

typedef struct machine {
    const fg_pass *pass;
    const fg_program *program;
    fg_cell *cells;
    fg_cascade totals, axis_sums, row_sums, row_maxima;
    int64_t index[FG_MAX_RANK];
    const double *supplied;
    double *returned;
} machine;

static fg_parameter parameter_at(const machine *m, int slot)
{
    return m->pass->signature->parameters[slot];
}

static int64_t offset_of(const machine *m, int slot)
{
    int64_t offset = 0;
    for (int axis = 0; fg_has_strides(parameter_at(m, slot)) && axis < m->pass->rank; axis++)
        offset += m->index[axis] * m->pass->bindings[slot].strides[axis];
    return offset;
}

/* For an input, or for what is taken from a table. */
static fg_cell load(const machine *m, const fg_node *node)
{
    const int slot = (int)node->slot;
    const fg_parameter parameter = parameter_at(m, slot);
    const fg_binding *binding = &m->pass->bindings[slot];
    const int64_t offset =
        offset_of(m, slot) + (node->op == FG_OP_INPUT ? 0 : m->cells[node->operands[0]].integer);

    if (parameter.access == FG_SUPPLIED)
        return fg_cell_of(m->supplied[parameter.position], FG_REAL, m->pass->signature->dtype);
    if (parameter.role == FG_ROLE_INDEX)
        return (fg_cell){.integer = offset};
    if (parameter.scope == FG_SCOPE_NUMBER && parameter.dtype == FG_I64)
        return (fg_cell){.integer = binding->integer};
    if (parameter.scope == FG_SCOPE_NUMBER)
        return fg_cell_of(binding->number, node->kind, m->pass->signature->dtype);
    if (fg_is_wide_integer(parameter.dtype))
        return (fg_cell){.integer = fg_host_load_integer(binding->data, parameter.dtype, offset)};
    return (fg_cell){.real = fg_host_load(binding->data, parameter.dtype, offset)};
}

static fg_cell result_of(const machine *m, int slot)
{
    return m->cells[m->program->results[slot]];
}

static void store(const machine *m, int slot, fg_cell value)
{
    void *data = m->pass->bindings[slot].data;
    const fg_dtype dtype = parameter_at(m, slot).dtype;
    if (fg_is_wide_integer(dtype))
        fg_host_store_integer(data, dtype, offset_of(m, slot), value.integer);
    else
        fg_host_store(data, dtype, offset_of(m, slot), value.real);
}

static void report_any_fault(const machine *m, int slot)
{
    fg_fault *record = m->pass->bindings[slot].data;
    if (result_of(m, slot).real != 0)
        record->report(record, (long long)result_of(m, slot).real, result_of(m, slot + 1).integer,
                       result_of(m, slot + 2).integer, result_of(m, slot + 3).integer);
}

/* With rows, the sums over axes are kept for all columns side by side. */
static int64_t kept_columns(const fg_pass *pass)
{
    return pass->signature->has_rows ? pass->extents[pass->signature->column_axis] : 1;
}

/* Fills the second half of a mean's `count` terms from the first. */
static void scale_terms(const machine *m, double *terms, size_t count)
{
    for (size_t k = 0; m->pass->signature->is_mean && k < count / 2; k++)
        terms[count / 2 + k] = terms[k] * FG_SUM_SCALE;
}

static void write_results(machine *m, int stage)
{
    const fg_signature *signature = m->pass->signature;
    const int64_t first =
        signature->has_rows ? m->index[signature->column_axis] * m->pass->n_axis_sums : 0;
    int64_t term = first;
    for (int slot = 0; slot < signature->n_parameters; slot++) {
        const fg_parameter parameter = parameter_at(m, slot);
        if (fg_result_stage(m->program, slot) != stage)
            continue;
        if (parameter.scope == FG_SCOPE_AXES)
            fg_cascade_next(&m->axis_sums)[term++] = result_of(m, slot).real;
        else if (parameter.access == FG_SUPPLIED)
            m->returned[fg_returned_position(parameter)] = result_of(m, slot).real;
        else if (parameter.role != FG_ROLE_FAULT)
            store(m, slot, result_of(m, slot));
        else if (fg_is_fault_record(parameter))
            report_any_fault(m, slot);
    }
    if (term > first)
        scale_terms(m, fg_cascade_next(&m->axis_sums) + first, (size_t)m->pass->n_axis_sums);
}

static void run_stage(machine *m, int stage)
{
    const fg_node *nodes = m->program->nodes;
    const fg_stage *own = &m->program->stages[stage];
    for (fg_ref ref = own->begin + (fg_ref)own->n_reductions; ref < own->end; ref++) {
        const fg_op op = nodes[ref].op;
        if (op == FG_OP_INPUT || op == FG_OP_TAKE || op == FG_OP_TAKE_ROW)
            m->cells[ref] = load(m, &nodes[ref]);
        else if (op == FG_OP_SPREAD)
            m->cells[ref] = m->cells[nodes[ref].operands[0]];
        else if (op != FG_OP_SCALED_TOTAL)
            m->cells[ref] = fg_evaluate(nodes, ref, m->cells, m->pass->signature->dtype);
    }
    write_results(m, stage);
}

/* These two are for as many reductions as the cascade is wide, from `first` on. */
static void add_terms(const machine *m, fg_cascade *cascade, fg_ref first)
{
    for (size_t k = 0; k < cascade->width; k++)
        fg_cascade_next(cascade)[k] = m->cells[m->program->nodes[first + k].operands[0]].real;
    fg_cascade_push(cascade);
}

static void finish_reductions(const machine *m, fg_cascade *cascade, fg_ref first)
{
    const double *results = fg_cascade_drain(cascade);
    for (size_t k = 0; k < cascade->width; k++)
        m->cells[first + k] = fg_cell_of(results[k], FG_REAL, m->pass->signature->dtype);
}

static void run_sweep(machine *m, int stage)
{
    const int axis = m->pass->signature->column_axis;
    const fg_stage *step = &m->program->stages[stage + 1];
    const fg_ref first_maximum = step->begin + (fg_ref)step->n_sums;
    m->row_sums.width = (size_t)step->n_sums;
    m->row_maxima.width = (size_t)(step->n_reductions - step->n_sums);

    for (; m->index[axis] < m->pass->extents[axis]; m->index[axis]++) {
        run_stage(m, stage);
        add_terms(m, &m->row_sums, step->begin);
        add_terms(m, &m->row_maxima, first_maximum);
    }
    m->index[axis] = 0;
    finish_reductions(m, &m->row_sums, step->begin);
    finish_reductions(m, &m->row_maxima, first_maximum);
}

static void add_to_totals(machine *m)
{
    double *terms = fg_cascade_next(&m->totals);
    FG_EACH_REDUCTION (ref, m->program, m->program->last_stage - 1)
        terms[fg_total_number(m->program, ref)] = m->cells[m->program->nodes[ref].operands[0]].real;
    scale_terms(m, terms, m->totals.width);
    fg_cascade_push(&m->totals);
}

static void finish_totals(machine *m)
{
    const double *sums = fg_cascade_drain(&m->totals);
    FG_EACH_NODE (ref, m->program, m->program->last_stage) {
        if (fg_reads_total(&m->program->nodes[ref]))
            m->cells[ref] = fg_cell_of(sums[fg_total_number(m->program, ref)], FG_REAL,
                                       m->pass->signature->dtype);
    }
}

/* For one row if there are any, and else for one item. */
static void run_body(machine *m)
{
    const fg_program *program = m->program;
    for (int stage = FG_STAGE_BODY; stage < program->last_stage; stage++) {
        if (program->signature->has_rows && program->stages[stage].level == FG_LEVEL_ITEM)
            run_sweep(m, stage);
        else
            run_stage(m, stage);
    }
    add_to_totals(m);
    fg_cascade_push(&m->axis_sums);
}

static bool is_empty(const fg_pass *pass, unsigned axes)
{
    for (int axis = 0; axis < pass->rank; axis++) {
        if (axes >> axis & 1 && pass->extents[axis] == 0)
            return true;
    }
    return false;
}

/* Steps the index along these axes. After the last it wraps to the first, and gives false. */
static bool advance(machine *m, unsigned axes)
{
    for (int axis = 0; axis < m->pass->rank; axis++) {
        if (!(axes >> axis & 1))
            continue;
        if (++m->index[axis] < m->pass->extents[axis])
            return true;
        m->index[axis] = 0;
    }
    return false;
}

#define EACH_INDEX(m, axes)                                                                        \
    for (bool more = !is_empty((m)->pass, axes); more; more = advance(m, axes))

static void run_bodies(machine *m, unsigned axes)
{
    EACH_INDEX (m, axes)
        run_body(m);
}

static void store_axis_sums(machine *m, unsigned axes)
{
    const double *sum = fg_cascade_drain(&m->axis_sums), divisor = fg_pass_divisor(m->pass);
    const ptrdiff_t to_scaled = fg_scaled_axis_sums(m->pass);
    EACH_INDEX (m, axes) {
        for (int slot = 0; slot < m->pass->signature->n_parameters; slot++) {
            if (parameter_at(m, slot).scope != FG_SCOPE_AXES)
                continue;
            store(m, slot, (fg_cell){.real = fg_mean_of(*sum, sum[to_scaled], divisor)});
            sum++;
        }
        sum += to_scaled;
    }
}

static void run_program(machine *m)
{
    const fg_signature *signature = m->pass->signature;
    const unsigned columns = signature->has_rows ? 1u << signature->column_axis : 0;
    const unsigned kept = m->pass->kept_axes & ~columns;

    run_stage(m, FG_STAGE_CONSTANT);
    run_stage(m, FG_STAGE_SHARED);
    EACH_INDEX (m, kept) {
        run_bodies(m, ~(kept | columns));
        store_axis_sums(m, columns);
    }
    finish_totals(m);
    run_stage(m, m->program->last_stage);
}

static fg_status launch(fg_device *device, const fg_pass *pass, void *scratch)
{
    const fg_combine combine = pass->signature->combine;
    const schedule *at = pass->schedule;
    char *memory = scratch;
    machine m = {
        pass,
        pass->kernel->code,
        (fg_cell *)(memory + at->cells),
        {(double *)(memory + at->totals), pass->kernel->footprint.n_totals, combine},
        {(double *)(memory + at->axis_sums), (size_t)(pass->n_axis_sums * kept_columns(pass)),
         combine},
        {(double *)(memory + at->row_sums), .combine = FG_COMBINE_SUM},
        {(double *)(memory + at->row_maxima), .combine = FG_COMBINE_MAX},
    };
    const uint64_t mode = fg_float_mode_enter(false);
    run_program(&m);
    for (int i = 0; i < pass->n_scatters; i++) {
        fg_plain_scatter(&pass->scatters[i], pass->signature->dtype, fg_pass_divisor(pass),
                         scratch);
        fg_device_count(device, FG_COUNTER_LAUNCHES);
    }
    fg_float_mode_leave(mode);
    return FG_OK;
}

static size_t make_schedule(const fg_device *device, fg_pass *pass)
{
    (void)device;
    const fg_program *program = pass->kernel->code;
    const int64_t columns = kept_columns(pass);
    const int64_t bodies = pass->signature->has_rows ? pass->n_rows : pass->count;
    const size_t row_bytes = fg_cascade_bytes((size_t)program->n_row_reductions, columns);
    schedule *at = pass->schedule;
    size_t bytes = 0;
    at->cells = fg_reserve(&bytes, program->n_nodes * sizeof(fg_cell));
    at->totals = fg_reserve(&bytes, fg_cascade_bytes(pass->kernel->footprint.n_totals, bodies));
    at->axis_sums =
        fg_reserve(&bytes, fg_cascade_bytes((size_t)(pass->n_axis_sums * columns), bodies));
    at->row_sums = fg_reserve(&bytes, row_bytes);
    at->row_maxima = fg_reserve(&bytes, row_bytes);
    for (int i = 0; i < pass->n_scatters; i++)
        bytes = (size_t)fg_greatest((int64_t)bytes,
                                    (int64_t)fg_plain_scatter_bytes(&pass->scatters[i]));
    return bytes;
}

size_t fg_interp_splice_bytes(const fg_pass *pass)
{
    return ((const fg_program *)pass->kernel->code)->n_nodes * sizeof(fg_cell);
}

void fg_interp_splice(const fg_pass *pass, void *scratch, const int64_t *index,
                      const double *supplied, double *returned)
{
    machine m = {pass, pass->kernel->code, scratch, .supplied = supplied};
    m.returned = returned;
    memcpy(m.index, index, (size_t)pass->rank * sizeof *index);
    for (int stage = FG_STAGE_CONSTANT; stage <= FG_STAGE_BODY; stage++)
        run_stage(&m, stage);
}

static void unload(fg_device *device, void *code)
{
    (void)device;
    fg_program_free(code);
}

static fg_status open_device(fg_device *device, int ordinal)
{
    (void)ordinal;
    snprintf(device->description, sizeof device->description,
             "the reference evaluator: one thread, no compiler");
    return FG_OK;
}

const fg_backend fg_interp_backend = {
    .name = "interp",
    .processor = FG_ON_INTERP,
    .open = open_device,
    .uses_host_memory = true,
    .allocate = fg_host_allocate,
    .release = fg_host_release,
    .upload = fg_host_copy,
    .download = fg_host_copy,
    .unload = unload,
    .schedule = make_schedule,
    .launch = launch,
};
