/* What an exported function's inputs are, and the signature that says so to the compiler. A call
 * learns this from its tensors' shapes. An export has only flags. */
#include "jit/emit/export/export.h"

#include <stdio.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    LAYOUTS = FG_INPUT_SHARED | FG_INPUT_PER_ROW | FG_INPUT_PER_COLUMN | FG_INPUT_PER_ITEM,
    INTEGERS = FG_INPUT_I32 | FG_INPUT_I64,
};

/* Names */

bool fg_is_exportable_name(const char *name)
{
    const size_t length = strspn(name, LETTERS "0123456789_");
    return strspn(name, LETTERS) > 0 && !name[length] && length <= FG_MAX_EXPORTED_NAME;
}

const char *fg_exported_type(fg_dtype dtype)
{
    return dtype == FG_F32   ? "float"
           : dtype == FG_F64 ? "double"
           : dtype == FG_I32 ? "int"
                             : "long long";
}

static bool are_several(unsigned flags)
{
    return flags & (flags - 1);
}

void fg_put_length_name(fg_text *out, const fg_exported_input *array, int axis)
{
    const bool is_numbered = are_several(array->lengths) && axis != FG_LAST_AXIS;
    fg_text_printf(out, is_numbered ? "%slength%d" : "%slength", array->name, axis);
}

void fg_put_extent(fg_text *out, const fg_exported_input *input, int axis)
{
    if (input->lengths >> axis & 1)
        fg_put_length_name(out, input, axis);
    else if (input->components)
        fg_text_printf(out, "%d", input->components);
    else
        fg_put_length_name(out, input, input->taken - 1);
}

void fg_put_sample_size(fg_text *out, const fg_exported_input *array)
{
    if (array->taken)
        fg_put_length_name(out, array, 0);
    else if (array->components)
        fg_text_printf(out, array->has_columns ? "%d * columns" : "%d", array->components);
    else
        fg_text_put(out, "columns");
}

/* Inputs */

static fg_status check_flags(const fg_input_usage *usage, unsigned flags, int i)
{
    const char *complaint = NULL;
    if (flags & ~(unsigned)(LAYOUTS | INTEGERS | FG_INPUT_GRADIENT))
        complaint = "has an unknown flag";
    else if (are_several(flags & LAYOUTS) || are_several(flags & INTEGERS))
        complaint = "has flags that exclude each other";
    else if (flags & INTEGERS && flags & FG_INPUT_GRADIENT)
        complaint = "asks for the gradient of an integer";
    else if (usage->taken && flags & (FG_INPUT_PER_ROW | FG_INPUT_PER_ITEM))
        complaint = "gives each sample its own table, but all samples share what fg_take() reads";
    return complaint
               ? FG_FAIL(FG_ERR_ARGUMENT, "input_flags[%d] is %u, which %s", i, flags, complaint)
               : FG_OK;
}

static bool is_compared_with_column(const fg_usage *usage, int i)
{
    bool is_compared = false;
    for (int n = 0; n < usage->column_tests.count; n++)
        is_compared |= fg_is_source(&usage->column_tests.at[n].labels, i);
    return is_compared && !usage->inputs[i].taken;
}

/* Whether an input picks a column, or a whole row of a table, and so has one value in each row. */
static bool is_label(const fg_function *f, const unsigned *flags, int i)
{
    bool picks = f->usage.inputs[i].is_label || is_compared_with_column(&f->usage, i);
    for (const fg_site *site = f->usage.sites; site < f->usage.sites + f->usage.n_sites; site++)
        picks |= flags[site->table] & FG_INPUT_PER_COLUMN && fg_is_source(&site->sources, i);
    return picks;
}

/* The underscore keeps a name apart from C's words and from the file's own. */
static fg_exported_input describe(const fg_interface *interface, const unsigned *flags, int i)
{
    const fg_function *f = interface->f;
    const fg_input_usage *usage = &f->usage.inputs[i];
    const bool is_per_item = flags[i] & FG_INPUT_PER_ITEM ||
                             (!(flags[i] & LAYOUTS) && !usage->taken && !is_label(f, flags, i));
    const int taken = usage->taken ? usage->taken : usage->has_elements;
    const bool is_only_measured = usage->measured && !usage->is_used;
    fg_exported_input input = {
        .dtype = flags[i] & FG_INPUT_I32   ? FG_I32
                 : flags[i] & FG_INPUT_I64 ? FG_I64
                                           : interface->dtype,
        .components = usage->components,
        .taken = taken,
        .lengths = is_only_measured ? usage->measured : (1U << taken) - 1,
        .is_dense = usage->is_dense,
        .is_shared =
            usage->taken || is_only_measured || flags[i] & (FG_INPUT_SHARED | FG_INPUT_PER_COLUMN),
        .has_columns = !is_only_measured &&
                       (flags[i] & FG_INPUT_PER_COLUMN || (interface->has_rows && is_per_item)),
        .has_gradient = flags[i] & FG_INPUT_GRADIENT,
        .first_slope = interface->n_slopes,
    };
    if (fg_is_exportable_name(f->input_names[i]))
        snprintf(input.name, sizeof input.name, "%s_", f->input_names[i]);
    else
        snprintf(input.name, sizeof input.name, "input%d", i);
    return input;
}

/* The axes that fg_length() may measure, which are those that are not the items' own. */
static unsigned measurable_axes(const fg_exported_input *input)
{
    if (input->lengths && !input->taken)
        return input->lengths;
    const bool ends_in_own_axis = input->components || (input->taken && !input->has_columns);
    const int n_leading = input->taken + (input->components && !input->has_columns);
    return (unsigned)ends_in_own_axis << FG_LAST_AXIS |
           (input->is_shared ? (1U << n_leading) - 1 : 0);
}

static fg_status check_axes(const fg_exported_input *input, const fg_input_usage *usage, int i)
{
    if (input->is_dense && input->has_columns)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "input %d is read by fg_element() or as a table in a loop, so in an export "
                       "it cannot change from column to column%s",
                       i, usage->taken ? "" : ": use FG_INPUT_PER_ROW or FG_INPUT_SHARED");
    if (usage->measured & ~measurable_axes(input))
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "fg_length() measures an axis that input %d lacks, or one of the items' "
                       "own: for the axis that fg_element() reads, use -1",
                       i);
    return FG_OK;
}

static fg_status check_rows(const fg_interface *interface)
{
    const fg_usage *usage = &interface->f->usage;
    for (int i = 0; i < interface->f->n_inputs; i++) {
        if (usage->inputs[i].is_label && !usage->inputs[i].taken &&
            interface->inputs[i].has_columns)
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "input %d is a label, so it cannot change from column to column", i);
    }
    for (const fg_site *site = usage->sites; site < usage->sites + usage->n_sites; site++) {
        if (interface->inputs[site->table].has_columns &&
            !fg_is_per_row(&site->sources, &interface->by_column))
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "fg_take() reads whole rows of input %d, so its index cannot change "
                           "from column to column",
                           site->table);
    }
    return FG_OK;
}

fg_status fg_find_interface(fg_interface *interface, const fg_function *f, const unsigned *flags,
                            const fg_export_settings *settings)
{
    *interface =
        (fg_interface){f, settings->name, settings->dtype, strcmp(settings->target, "cuda") == 0,
                       .has_rows = f->usage.has_row_ops};
    if (f->n_inputs > 0)
        FG_REQUIRE(flags);
    for (fg_ref ref = 0; ref < f->graph.count; ref++)
        interface->has_while_loops |= f->graph.nodes[ref].op == FG_OP_MAX_STEPS;
    for (int i = 0; i < f->n_inputs; i++) {
        FG_TRY(check_flags(&f->usage.inputs[i], flags[i], i));
        interface->has_rows |= f->usage.inputs[i].taken && flags[i] & FG_INPUT_PER_COLUMN;
    }
    interface->inputs = fg_allocate((size_t)f->n_inputs, sizeof *interface->inputs);
    if (!interface->inputs)
        return FG_ERR_NOMEM;

    for (int i = 0; i < f->n_inputs; i++) {
        if (!interface->has_rows && flags[i] & (FG_INPUT_PER_ROW | FG_INPUT_PER_COLUMN))
            return FG_FAIL(FG_ERR_ARGUMENT,
                           "input %d is per row or per column, but the function has no rows", i);
        if (!(flags[i] & LAYOUTS) && is_compared_with_column(&f->usage, i) &&
            f->usage.inputs[i].is_summed && !f->usage.inputs[i].is_label)
            return FG_FAIL(
                FG_ERR_ARGUMENT,
                "input %d is compared with fg_column() and also summed along the row, so "
                "it needs FG_INPUT_PER_ROW or FG_INPUT_PER_ITEM",
                i);
        const fg_exported_input input = interface->inputs[i] = describe(interface, flags, i);
        FG_TRY(check_axes(&input, &f->usage.inputs[i], i));
        if (input.has_columns)
            fg_add_source(&interface->by_column, i);
        if (input.has_gradient && fg_is_array(&input))
            interface->has_array_gradients = true;
        else if (input.has_gradient)
            interface->n_slopes += fg_width(input.components);
    }
    interface->sums_row =
        interface->has_rows && !fg_is_per_row(&f->usage.outputs[0], &interface->by_column);
    return check_rows(interface);
}

/* The signature */

typedef struct builder {
    const fg_interface *interface;
    fg_parameter *parameters; /* While this is NULL, they are only counted. */
    int count;
} builder;

static fg_scope scope_of(const builder *b, bool has_columns)
{
    return has_columns || !b->interface->has_rows ? FG_SCOPE_ITEM : FG_SCOPE_ROW;
}

static void add(builder *b, fg_role role, fg_scope scope, fg_dtype dtype, fg_parameter parameter)
{
    parameter.role = role;
    parameter.scope = scope;
    parameter.dtype = dtype;
    if (b->parameters)
        b->parameters[b->count] = parameter;
    b->count++;
}

static void add_components(builder *b, fg_role role, fg_scope scope, fg_parameter parameter)
{
    const fg_exported_input *input = &b->interface->inputs[parameter.position];
    for (; parameter.component < fg_width(input->components); parameter.component++)
        add(b, role, scope, input->dtype, parameter);
}

/* A table's gradient is a key and a term from each place that reads it. */
static void add_sites(builder *b, fg_role role)
{
    const fg_interface *interface = b->interface;
    const fg_usage *usage = &interface->f->usage;
    for (int site = 0; site < usage->n_sites; site++) {
        const fg_exported_input *table = &interface->inputs[usage->sites[site].table];
        const fg_parameter own = {(uint16_t)usage->sites[site].table, .site = (uint16_t)site};
        const fg_scope scope =
            scope_of(b, table->has_columns ||
                            !fg_is_per_row(&usage->sites[site].sources, &interface->by_column));
        if (table->has_gradient && role == FG_ROLE_KEY)
            add(b, role, scope, FG_I64, own);
        else if (table->has_gradient)
            add_components(b, role, scope, own);
    }
}

static void add_shapes(builder *b)
{
    const fg_interface *interface = b->interface;
    add(b, FG_ROLE_COUNT, FG_SCOPE_NUMBER, interface->dtype, (fg_parameter){0});
    add(b, FG_ROLE_INDEX, FG_SCOPE_ITEM, FG_I64, (fg_parameter){.index_kind = FG_INDEX_ITEM});
    if (interface->has_rows) {
        add(b, FG_ROLE_INDEX, FG_SCOPE_ROW, FG_I64, (fg_parameter){.index_kind = FG_INDEX_ROW});
        add(b, FG_ROLE_INDEX, FG_SCOPE_ITEM, FG_I64, (fg_parameter){.index_kind = FG_INDEX_COLUMN});
        add(b, FG_ROLE_COLUMNS, FG_SCOPE_NUMBER, FG_I64, (fg_parameter){0});
    }
    for (int i = 0; i < interface->f->n_inputs; i++) {
        const fg_exported_input *input = &interface->inputs[i];
        const unsigned axes = input->lengths | interface->f->usage.inputs[i].measured;
        for (fg_parameter extent = {(uint16_t)i}; axes >> extent.axis; extent.axis++) {
            if (axes >> extent.axis & 1)
                add(b, FG_ROLE_EXTENT, FG_SCOPE_NUMBER, FG_I64, extent);
        }
        if (input->taken)
            add(b, FG_ROLE_STRIDE, FG_SCOPE_NUMBER, FG_I64,
                (fg_parameter){(uint16_t)i, .table_role = FG_ROLE_INPUT});
        if (input->is_dense && input->has_gradient)
            add(b, FG_ROLE_STRIDE, FG_SCOPE_NUMBER, FG_I64,
                (fg_parameter){(uint16_t)i, .table_role = FG_ROLE_GRADIENT});
    }
    if (interface->has_while_loops)
        add(b, FG_ROLE_MAX_STEPS, FG_SCOPE_NUMBER, FG_I64, (fg_parameter){0});
}

/* A shared input counts as the sample's own, so that its gradient is not summed over samples. */
static void add_parameters(builder *b)
{
    const fg_interface *interface = b->interface;
    const fg_exported_input *inputs = interface->inputs;
    for (int i = 0; i < interface->f->n_inputs; i++)
        add_components(b, FG_ROLE_INPUT,
                       inputs[i].taken && !inputs[i].has_columns
                           ? FG_SCOPE_TABLE
                           : scope_of(b, inputs[i].has_columns),
                       (fg_parameter){(uint16_t)i});
    add(b, FG_ROLE_VALUE, scope_of(b, interface->sums_row), interface->dtype, (fg_parameter){0});
    for (int i = 0; i < interface->f->n_inputs; i++) {
        if (inputs[i].has_gradient && (inputs[i].is_dense || !inputs[i].lengths))
            add_components(b, FG_ROLE_GRADIENT,
                           inputs[i].is_dense ? FG_SCOPE_TABLE : scope_of(b, inputs[i].has_columns),
                           (fg_parameter){(uint16_t)i});
    }
    add_sites(b, FG_ROLE_GRADIENT);
    add_sites(b, FG_ROLE_KEY);
    add_shapes(b);
    for (uint16_t part = 0; interface->f->usage.checks_indices && part < FG_FAULT_PARTS; part++)
        add(b, FG_ROLE_FAULT, FG_SCOPE_TABLE, part == FG_FAULT_SOURCE ? interface->dtype : FG_I64,
            (fg_parameter){.fault_part = part});
}

fg_status fg_sample_signature(fg_signature **out, const fg_interface *interface)
{
    builder counter = {interface};
    add_parameters(&counter);
    FG_TRY(fg_check_count("values that a sample reads and writes", counter.count, UINT16_MAX));
    *out = fg_allocate(1, fg_signature_bytes(counter.count));
    if (!*out)
        return FG_ERR_NOMEM;
    **out = (fg_signature){.dtype = interface->dtype,
                           .has_rows = interface->has_rows,
                           .loss_is_per_row = interface->has_rows && !interface->sums_row,
                           .n_parameters = (uint16_t)counter.count};
    add_parameters(&(builder){interface, (*out)->parameters});
    return FG_OK;
}
