/* The reference device. It runs a program's nest one item and one instruction at a time, and shares
 * no loop with the other devices. */
#include "src/backends/interp/interp.h"

#include "src/runtime/device/device.h"
#include "src/runtime/device/host.h"

#include <stdio.h>
#include <string.h>

typedef struct machine {
    const fg_pass *pass;
    const fg_program *program;
    fg_cell *cells;       /* Each instruction has one. */
    fg_cascade *cascades; /* Each accumulator has one, but a spliced function has none. */
    fg_cell *tapes;       /* Those of all loops follow each other. */
    double *dense_sums;
    int64_t index[FG_MAX_RANK];
    const double *supplied;
    double *returned;
} machine;

/* The axis that a row's items lie along, as a set, which is empty without rows. */
static unsigned column_axes(const fg_pass *pass)
{
    return fg_loops_of(pass->signature).depth > 1 ? 1U << pass->signature->column_axis : 0;
}

static int64_t along_row(const fg_pass *pass, const int64_t *by_axis, int64_t without_rows)
{
    return column_axes(pass) ? by_axis[pass->signature->column_axis] : without_rows;
}

/* Memory */

static int64_t offset_of(const machine *m, int slot)
{
    const bool has_strides = fg_has_strides(fg_parameter_in(m->program, slot));
    int64_t offset = 0;
    for (int axis = 0; has_strides && axis < m->pass->rank; axis++)
        offset += m->index[axis] * m->pass->bindings[slot].strides[axis];
    return offset;
}

static fg_cell load(const machine *m, int slot, fg_kind kind, int64_t in_table)
{
    const fg_parameter parameter = fg_parameter_in(m->program, slot);
    const fg_binding *binding = &m->pass->bindings[slot];
    const int64_t offset = offset_of(m, slot) + in_table;

    if (parameter.access == FG_SUPPLIED)
        return fg_cell_of(m->supplied[parameter.position], FG_REAL, m->pass->signature->dtype);
    if (parameter.role == FG_ROLE_INDEX)
        return (fg_cell){.integer = offset};
    if (parameter.scope == FG_SCOPE_NUMBER && parameter.dtype == FG_I64)
        return (fg_cell){.integer = binding->integer};
    if (parameter.scope == FG_SCOPE_NUMBER)
        return fg_cell_of(binding->number, kind, m->pass->signature->dtype);
    if (fg_is_wide_integer(parameter.dtype))
        return (fg_cell){.integer = fg_host_load_integer(binding->data, parameter.dtype, offset)};
    return (fg_cell){.real = fg_host_load(binding->data, parameter.dtype, offset)};
}

static void store(const machine *m, int slot, fg_cell value)
{
    const fg_parameter parameter = fg_parameter_in(m->program, slot);
    void *data = m->pass->bindings[slot].data;
    if (parameter.access == FG_SUPPLIED)
        m->returned[fg_returned_position(parameter)] = value.real;
    else if (fg_is_wide_integer(parameter.dtype))
        fg_host_store_integer(data, parameter.dtype, offset_of(m, slot), value.integer);
    else
        fg_host_store(data, parameter.dtype, offset_of(m, slot), value.real);
}

static void report_any_fault(const machine *m, int slot, const fg_cell *parts)
{
    fg_fault *record = m->pass->bindings[slot].data;
    if (parts[0].real != 0)
        record->report(record, (long long)parts[0].real, parts[1].integer, parts[2].integer,
                       parts[3].integer);
}

static void add_at(const machine *m, int slot, int64_t offset, double term)
{
    const fg_parameter gradient = fg_parameter_in(m->program, slot);
    const fg_binding *binding = &m->pass->bindings[slot];
    if (gradient.is_direct)
        fg_host_store(binding->data, gradient.dtype, offset,
                      fg_host_load(binding->data, gradient.dtype, offset) + term);
    else
        m->dense_sums[binding->integer + offset] += term;
}

/* Accumulators. Each has a cascade, whose rows have a plain sum and in a mean a scaled one. With
 * rows, a sum over axes has those for all columns side by side. */

static int forms_of(const fg_pass *pass, const fg_instruction *accumulator)
{
    return accumulator->scope == FG_SCOPE_ROW ? 1 : fg_sums_for(pass->signature, 1);
}

static fg_cascade *cascade_of(const machine *m, fg_ref accumulator)
{
    return &m->cascades[accumulator];
}

static void accumulate(const machine *m, fg_ref accumulator, double term)
{
    const fg_instruction *own = &m->program->code[accumulator];
    fg_cascade *cascade = cascade_of(m, accumulator);
    const size_t forms = (size_t)forms_of(m->pass, own);
    const size_t first =
        own->scope == FG_SCOPE_AXES ? forms * (size_t)along_row(m->pass, m->index, 0) : 0;
    double *terms = fg_cascade_next(cascade) + first;
    terms[forms - 1] = term * FG_SUM_SCALE;
    terms[0] = term;
    if (first + forms == cascade->width)
        fg_cascade_push(cascade);
}

/* Leaves the results of the accumulators that a loop feeds at the start of their cascades. */
static void drain_reductions(const machine *m, fg_ref loop)
{
    const fg_instruction *code = m->program->code;
    for (fg_ref ref = loop + 1; ref < code[loop].end; ref = fg_next(m->program, ref)) {
        if (code[ref].op == FG_IR_ACCUMULATE &&
            fg_operand_of(m->program, ref, 0)->scope != FG_SCOPE_AXES)
            fg_cascade_drain(cascade_of(m, code[ref].operands[0]));
    }
}

/* Loops */

static bool is_empty(const fg_pass *pass, unsigned axes)
{
    for (int axis = 0; axis < pass->rank; axis++) {
        if (axes >> axis & 1 && pass->extents[axis] == 0)
            return true;
    }
    return false;
}

/* Moves the index on along these axes. After the last it wraps to the first, and gives false. */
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

static void store_axis_sums(machine *m)
{
    const double divisor = fg_pass_divisor(m->pass);
    const fg_instruction *code = m->program->code;
    for (fg_ref ref = 1; code[ref].op == FG_IR_ACCUMULATOR; ref++) {
        if (code[ref].scope != FG_SCOPE_AXES)
            continue;
        const int forms = forms_of(m->pass, &code[ref]);
        const double *sums = fg_cascade_drain(cascade_of(m, ref));
        EACH_INDEX (m, column_axes(m->pass)) {
            const fg_cell result = {.real = fg_mean_of(sums[0], sums[forms - 1], divisor)};
            store(m, (int)code[ref].accumulator.slot, result);
            sums += forms;
        }
    }
}

static bool run_region(machine *m, fg_ref begin, fg_ref end);

static void run_along(machine *m, fg_ref loop, unsigned axes)
{
    EACH_INDEX (m, axes)
        run_region(m, loop + 1, m->program->code[loop].end);
}

/* The outer loop takes the axes that its sums keep last, and stores those sums as it moves on. */
static void run_loop(machine *m, fg_ref loop)
{
    const unsigned columns = column_axes(m->pass), kept = m->pass->kept_axes & ~columns;
    if (!m->cascades) { /* A spliced function runs for the one item at hand. */
        run_region(m, loop + 1, m->program->code[loop].end);
        return;
    }
    if (m->program->code[loop].binds & FG_BY_ROW) {
        EACH_INDEX (m, kept) {
            run_along(m, loop, ~(kept | columns));
            store_axis_sums(m);
        }
    } else {
        run_along(m, loop, columns);
    }
    drain_reductions(m, loop);
}

/* Users' loops. In a nest, nothing is set between an expression and its uses, so it is evaluated
 * where it stands, and a tape's cell has where it starts among the tapes. */

static fg_cell *place_of(const machine *m, fg_ref place)
{
    const fg_ref *x = m->program->code[place].operands;
    return m->program->code[place].op == FG_IR_VARIABLE
               ? &m->cells[place]
               : &m->tapes[m->cells[x[0]].integer + m->cells[x[1]].integer];
}

static size_t lay_out_tapes(const fg_program *program, fg_cell *cells)
{
    int64_t length = 0;
    for (fg_ref ref = 1; program->footprint.has_loops && ref < program->count; ref++) {
        if (cells && program->code[ref].op == FG_IR_TAPE)
            cells[ref].integer = length;
        length += program->code[ref].op == FG_IR_TAPE ? program->code[ref].integer : 0;
    }
    return (size_t)length * sizeof(fg_cell);
}

static int64_t compute_index(const machine *m, const fg_instruction *it, const fg_cell *x)
{
    const int64_t a = x[0].integer, b = x[1].integer;
    switch (it->op) {
    case FG_IR_INTEGER:
        return it->integer;
    case FG_IR_PLUS:
        return a + b;
    case FG_IR_MINUS:
        return a - b;
    case FG_IR_TIMES:
        return a * b;
    case FG_IR_QUOTIENT:
        return a / b;
    case FG_IR_REMAINDER:
        return a % b;
    case FG_IR_LESS:
        return a < b;
    case FG_IR_ANY_ITEM:
        return x[0].real != 0;
    default:
        return __atomic_load_n(&((fg_fault *)m->pass->bindings[it->slot].data)->stops,
                               __ATOMIC_RELAXED);
    }
}

/* Instructions */

static fg_cell execute(machine *m, fg_ref ref)
{
    const fg_instruction *it = &m->program->code[ref], *first = fg_operand_of(m->program, ref, 0);
    const fg_dtype dtype = m->pass->signature->dtype;
    fg_cell x[FG_MAX_OPERANDS];
    for (int k = 0; k < FG_MAX_OPERANDS; k++)
        x[k] = m->cells[it->operands[k]];

    switch (it->op) {
    case FG_OP_CONSTANT:
        return fg_cell_of(it->number, it->type, dtype);
    case FG_OP_BROADCAST:
    case FG_IR_VARIABLE:
    case FG_IR_COPY:
    case FG_IR_SPLAT:
        return x[0];
    case FG_IR_ELEMENT:
        return *place_of(m, ref);
    case FG_IR_SET:
        *place_of(m, it->operands[0]) = x[1];
        break;
    case FG_IR_ADD_AT:
        add_at(m, (int)it->slot, x[0].integer, x[1].real);
        break;
    case FG_IR_REPEAT:
        while (run_region(m, ref + 1, it->end)) {
        }
        break;
    case FG_IR_LOAD:
        return load(m, (int)it->slot, it->type, x[0].integer);
    case FG_IR_TAKE:
        return load(m, (int)first->slot, it->type, x[1].integer);
    case FG_IR_REDUCED:
        return fg_cell_of(cascade_of(m, it->operands[0])->levels[it->flags & FG_SCALED ? 1 : 0],
                          FG_REAL, dtype);
    case FG_IR_STORE:
        store(m, (int)it->slot, x[0]);
        break;
    case FG_IR_ACCUMULATE:
        accumulate(m, it->operands[0], x[1].real);
        break;
    case FG_IR_CHECK:
    case FG_IR_GIVE_UP:
        report_any_fault(m, (int)it->slot, x);
        break;
    case FG_IR_LOOP:
        run_loop(m, ref);
        break;
    case FG_IR_ACCUMULATOR:
    case FG_IR_TABLE:
    case FG_IR_TAPE:
        break;
    default:
        if (it->type == FG_TYPE_INDEX)
            return (fg_cell){.integer = compute_index(m, it, x)};
        return fg_evaluate(it->op, it->type, first->type, x, dtype);
    }
    return m->cells[ref];
}

/* Gives false if it has left a `repeat`. */
static bool run_region(machine *m, fg_ref begin, fg_ref end)
{
    const fg_instruction *code = m->program->code;
    for (fg_ref ref = begin; ref < end; ref++) {
        const fg_instruction *it = &code[ref];
        if (it->op == FG_IR_STAY_IF || it->op == FG_IR_IF) {
            const bool holds = m->cells[it->operands[0]].integer;
            if (it->op == FG_IR_IF ? holds && !run_region(m, ref + 1, it->end) : !holds)
                return false;
        } else {
            m->cells[ref] = execute(m, ref);
        }
        if (it->op == FG_IR_LOOP || it->op == FG_IR_REPEAT || it->op == FG_IR_IF)
            ref = it->end;
    }
    return true;
}

static void run_program(machine *m)
{
    m->cells[0].integer = 0; /* An operand that is absent reads this. */
    lay_out_tapes(m->program, m->cells);
    run_region(m, 1, m->program->count);
}

/* The back end */

/* Gives the bytes of scratch memory. Unless that is NULL, it also sets up the machine there. */
static size_t lay_out(machine *m, char *scratch)
{
    const fg_pass *pass = m->pass;
    const fg_instruction *code = m->program->code;
    const int64_t columns = along_row(pass, pass->extents, 1);
    const int64_t outer = column_axes(pass) ? pass->n_rows : pass->count;
    fg_ref end = 1;
    while (code[end].op == FG_IR_ACCUMULATOR)
        end++;

    size_t bytes = 0;
    fg_reserve(&bytes, m->program->count * sizeof(fg_cell));
    const size_t tapes = fg_reserve(&bytes, lay_out_tapes(m->program, NULL));
    const size_t dense_sums = fg_reserve(&bytes, (size_t)pass->n_dense_sums * sizeof(double));
    const size_t cascades = fg_reserve(&bytes, end * sizeof(fg_cascade));
    for (fg_ref ref = 1; ref < end; ref++) {
        const fg_scope scope = code[ref].scope;
        const size_t width =
            (size_t)(forms_of(pass, &code[ref]) * (scope == FG_SCOPE_AXES ? columns : 1));
        const size_t levels =
            fg_reserve(&bytes, fg_cascade_bytes(width, scope == FG_SCOPE_ROW ? columns : outer));
        if (scratch)
            ((fg_cascade *)(scratch + cascades))[ref] =
                (fg_cascade){(double *)(scratch + levels), width, code[ref].combine};
    }
    m->cells = (fg_cell *)scratch;
    m->tapes = scratch ? (fg_cell *)(scratch + tapes) : NULL;
    m->dense_sums = scratch ? (double *)(scratch + dense_sums) : NULL;
    m->cascades = scratch ? (fg_cascade *)(scratch + cascades) : NULL;
    return bytes;
}

static fg_status launch(fg_device *device, const fg_pass *pass, void *scratch)
{
    machine m = {pass, pass->kernel->code};
    const uint64_t mode = fg_float_mode_enter(false);
    lay_out(&m, scratch);
    memset(m.dense_sums, 0, (size_t)pass->n_dense_sums * sizeof(double));
    fg_clear_direct_gradients(pass);
    run_program(&m);
    fg_store_dense_gradients(pass, m.dense_sums, 1);
    for (int i = 0; i < pass->n_scatters; i++) {
        fg_plain_scatter(&pass->scatters[i], pass->signature->dtype, fg_pass_divisor(pass),
                         scratch);
        fg_device_count(device, FG_COUNTER_LAUNCHES);
    }
    fg_float_mode_leave(mode);
    return FG_OK;
}

static size_t schedule(const fg_device *device, fg_pass *pass)
{
    (void)device;
    size_t bytes = lay_out(&(machine){pass, pass->kernel->code}, NULL);
    for (int i = 0; i < pass->n_scatters; i++)
        bytes = (size_t)fg_greatest((int64_t)bytes,
                                    (int64_t)fg_plain_scatter_bytes(&pass->scatters[i]));
    return bytes;
}

size_t fg_interp_splice_bytes(const fg_pass *pass)
{
    const fg_program *program = pass->kernel->code;
    return program->count * sizeof(fg_cell) + lay_out_tapes(program, NULL);
}

void fg_interp_splice(const fg_pass *pass, void *scratch, const int64_t *index,
                      const double *supplied, double *returned)
{
    machine m = {pass, pass->kernel->code, scratch, .supplied = supplied};
    m.returned = returned;
    m.tapes = m.cells + m.program->count;
    memcpy(m.index, index, (size_t)pass->rank * sizeof *index);
    run_program(&m);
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
    .schedule = schedule,
    .launch = launch,
};
