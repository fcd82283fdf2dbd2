/* The source and the header: this folder's templates, with a function's own text for each $word. */
#include "jit/emit/export/export.h"

#include "jit/schedule/schedule.h"
#include "src/base/embedded.h"

#include <fusegrad/structure.h>
#include <stdio.h>
#include <string.h>

/* No word starts with one before it. */
/* clang-format off */
#define WORDS(X) \
    X(name) X(real) X(total) X(divisor) X(n_sums) X(n_slopes) X(slopes) X(notes) X(helpers) \
    X(body) X(sample_parameters) X(sample_arguments) X(batch_parameters) X(batch_arguments) \
    X(take_slopes) X(store_totals)
/* clang-format on */

typedef struct exporter {
    const fg_export_settings *settings;
    fg_interface interface;
    fg_function *row_mean; /* If there is one, it stands in for the user's function. */
    const char *real;
    int n_sums;
#define X(word) fg_text word;
    struct {
        WORDS(X)
    } words;
#undef X
} exporter;

/* Parameters */

/* Starts the next item of a list in parentheses. */
static fg_text *next_in(fg_text *list)
{
    fg_text_put(list, list->length ? ", " : "");
    return list;
}

/* One that NAME_sample() gets just as the function over all samples does. */
static void add_common(exporter *e, const char *type, const char *name, const char *suffix)
{
    fg_text_printf(next_in(&e->words.sample_parameters), "%s%s%s", type, name, suffix);
    fg_text_printf(next_in(&e->words.sample_arguments), "%s%s", name, suffix);
    fg_text_printf(&e->words.batch_parameters, ",\n    %s%s%s", type, name, suffix);
    fg_text_printf(&e->words.batch_arguments, ", %s%s", name, suffix);
}

/* Where sample i's part of an input or of its gradient starts. */
static void put_sample_offset(fg_text *out, const fg_exported_input *input)
{
    fg_text_put(out, " + ");
    fg_put_sample_size(out, input);
    fg_text_put(out, " * i");
}

static void put_shape(fg_text *out, const fg_exported_input *input)
{
    if (input->lengths && !input->taken) {
        fg_text_put(out, " /* is only measured, and may be NULL */");
        return;
    }
    fg_text_put(out, input->is_shared ? " /* shared " : " /* [count]");
    for (int axis = 0; axis < input->taken; axis++) {
        fg_text_put(out, "[");
        fg_put_length_name(out, input, axis);
        fg_text_put(out, "]");
    }
    fg_text_put(out, input->has_columns ? "[columns]" : "");
    fg_text_printf(out, input->components ? "[%d] */" : " */", input->components);
}

static void add_input(exporter *e, const fg_exported_input *input)
{
    const char *name = input->name, *type = fg_exported_type(input->dtype);
    const bool is_pointer = fg_is_array(input) || input->components;
    fg_text_printf(next_in(&e->words.sample_parameters),
                   fg_is_array(input)  ? "const %s *%s"
                   : input->components ? "const %s %s[%d]"
                                       : "%s %s",
                   type, name, input->components);
    fg_text_printf(next_in(&e->words.sample_arguments),
                   is_pointer || input->is_shared ? "%s" : "%s[i]", name);
    if (is_pointer && !input->is_shared)
        put_sample_offset(&e->words.sample_arguments, input);
    fg_text_printf(&e->words.batch_parameters,
                   is_pointer || !input->is_shared ? ",\n    const %s *%s" : ",\n    %s %s", type,
                   name);
    if (is_pointer || (e->interface.has_rows && !input->is_shared))
        put_shape(&e->words.batch_parameters, input);
    fg_text_printf(&e->words.batch_arguments, ", %s", name);

    FG_EACH_LENGTH (axis, input) {
        fg_text length = {0};
        fg_put_length_name(&length, input, axis);
        e->words.batch_parameters.failed |= length.failed;
        add_common(e, "size_t ", length.failed ? "" : length.data, "");
        fg_text_free(&length);
    }
}

/* Gradients */

static void add_slope(exporter *e, const fg_exported_input *input, int component)
{
    const char *name = input->name;
    const int slope = input->first_slope + component;
    fg_text_printf(&e->words.slopes,
                   input->components ? " *   [%d] in %s[%d]\n" : " *   [%d] in %s\n", slope, name,
                   component);
    if (input->is_shared) {
        fg_text_printf(&e->words.take_slopes, "        add(sums[%d], gradient[%d]);\n", e->n_sums,
                       slope);
        fg_text_printf(&e->words.store_totals,
                       "    if (%sgrad)\n        %sgrad[%d] = (%s)totals[%d];\n", name, name,
                       component, e->real, e->n_sums++);
    } else {
        fg_text_printf(&e->words.take_slopes,
                       input->components ? "        if (%sgrad)\n            %sgrad[%d * i + %d]"
                                         : "        if (%sgrad)\n            %sgrad[i]",
                       name, name, input->components, component);
        fg_text_printf(&e->words.take_slopes, " = (%s)(gradient[%d] / divisor);\n", e->real, slope);
    }
}

/* A gradient that samples add to is of doubles, as a float would lose a long sum's later terms. */
static void add_gradient(exporter *e, const fg_exported_input *input)
{
    const char *name = input->name;
    if (fg_is_array(input) && input->is_shared) {
        add_common(e, "double *", name, "grad");
        fg_text_put(&e->words.batch_parameters, " /* is added to */");
        return;
    }
    fg_text_printf(&e->words.batch_parameters, ",\n    %s *%sgrad", e->real, name);
    fg_text_printf(&e->words.batch_arguments, ", %sgrad", name);
    if (fg_is_array(input)) {
        fg_text_printf(&e->words.sample_parameters, ", %s *%sgrad", e->real, name);
        fg_text_printf(&e->words.sample_arguments, ", %sgrad ? %sgrad", name, name);
        put_sample_offset(&e->words.sample_arguments, input);
        fg_text_put(&e->words.sample_arguments, " : 0");
    } else {
        for (int component = 0; component < fg_width(input->components); component++)
            add_slope(e, input, component);
    }
}

static void add_parameters(exporter *e)
{
    const fg_interface *interface = &e->interface;
    if (interface->f->usage.uses_index) {
        fg_text_put(&e->words.sample_parameters, "size_t position");
        fg_text_put(&e->words.sample_arguments, "i");
    }
    if (interface->has_rows)
        add_common(e, "size_t ", "columns", "");
    FG_EACH_EXPORTED_INPUT (input, interface)
        add_input(e, input);
    fg_text_printf(next_in(&e->words.sample_parameters), "%s *gradient", e->real);
    fg_text_put(next_in(&e->words.sample_arguments), "gradient");
    if (interface->has_array_gradients) {
        fg_text_put(&e->words.sample_parameters, ", double scale");
        fg_text_put(&e->words.sample_arguments, ", 1 / divisor");
    }
    FG_EACH_EXPORTED_INPUT (input, interface) {
        if (input->has_gradient)
            add_gradient(e, input);
    }
    if (interface->f->usage.checks_indices)
        add_common(e, "unsigned long long *", "bad_samples", "");
}

/* The other words */

static void add_notes(exporter *e)
{
    const fg_interface *interface = &e->interface;
    const struct {
        bool applies;
        const char *text;
    } notes[] = {
        {interface->has_rows,
         "A sample is a row of `columns` items, of which there is at least 1."},
        {interface->sums_row, "Its value is the sum of its items' values."},
        {e->row_mean, "Its value is the mean of its items' values."},
        {interface->f->usage.uses_index, "`position` counts the samples from 0."},
        {interface->has_array_gradients,
         "An array has its gradient, times `scale`, through a pointer of its own, which\n"
         " * may be NULL. If all samples share that array, its gradient is added to: zero it "
         "first."},
        {interface->f->usage.checks_indices,
         "A sample with an index, a label or a count that is out of range gives NaN, has "
         "gradients\n"
         " * of 0, and adds 1 to `bad_samples` unless that is NULL."},
        {interface->has_while_loops,
         "So does one with a while loop that passes its limit, which a macro in the source sets."},
        {interface->f->usage.checks_indices && interface->f->usage.has_dense_inputs,
         "Such a sample may still have added to the gradient of an array that all share."},
    };
    for (size_t i = 0; i < sizeof notes / sizeof *notes; i++) {
        if (notes[i].applies)
            fg_text_printf(&e->words.notes, " *\n * %s\n", notes[i].text);
    }
}

/* The interpreter's nest is in scalars and fuses nothing. Only what libm lacks gets a helper. */
static fg_status add_code(exporter *e)
{
    const fg_target target = {FG_ON_INTERP, .features = FG_FEATURE_LIBM | FG_FEATURE_DIVISION,
                              .has_small_tapes = true};
    fg_signature *signature;
    fg_program *nest;
    FG_TRY(fg_sample_signature(&signature, &e->interface));
    fg_status status =
        fg_schedule(&nest, &(fg_kernel_spec){e->interface.f, signature, target}, NULL);
    if (status == FG_OK)
        status = fg_run_pass(nest, fg_expand_to_helpers, "expand to helpers");
    if (status == FG_OK) {
        fg_put_primitives(&e->words.helpers, &e->interface, nest);
        status = fg_put_sample(&e->words.helpers, &e->words.body, &e->interface, nest);
    }
    fg_program_free(nest);
    fg_free(signature);
    return status;
}

/* A mean over items is taken as the mean of their rows' means, since a row's sum might overflow. */
static fg_status average_each_row(exporter *e)
{
    const fg_function *f = e->interface.f;
    fg_graph trace;
    fg_ref root;
    fg_graph_open(&trace, FG_MAX_DERIVED_NODES);
    fg_status status = fg_rebuild(&trace, &root, fg_function_rooted(f), fg_rebuild_same, NULL);
    if (status == FG_OK) {
        const fg_expr mean = fg_row_mean(fg_graph_expr(&trace, root));
        status = fg_function_create(&e->row_mean, &trace, f->n_inputs, NULL, 1, &mean);
    }
    fg_graph_free(&trace);
    FG_TRY(status);
    e->interface.f = e->row_mean;
    e->interface.sums_row = false;
    return FG_OK;
}

static fg_status find_words(exporter *e)
{
    const bool is_mean = e->settings->reduction == FG_MEAN;
    if (is_mean && e->interface.sums_row)
        FG_TRY(average_each_row(e));
    add_parameters(e);
    add_notes(e);
    if (e->interface.has_while_loops)
        fg_text_printf(&e->words.helpers,
                       "/* A while loop may take so many steps, up to 2^40 - 1. */\n"
                       "#ifndef %s_MAX_STEPS\n#define %s_MAX_STEPS %d\n#endif\n\n",
                       e->settings->name, e->settings->name, FG_DEFAULT_MAX_STEPS);
    fg_text_put(&e->words.slopes, e->interface.n_slopes ? "" : " *   none\n");
    fg_text_put(&e->words.name, e->settings->name);
    fg_text_put(&e->words.real, e->real);
    fg_text_put(&e->words.total, is_mean ? "mean" : "sum");
    fg_text_put(&e->words.divisor, is_mean ? "count > 0 ? (double)count : 1" : "1");
    fg_text_printf(&e->words.n_sums, "%d", e->n_sums);
    fg_text_printf(&e->words.n_slopes, "%d", fg_width(e->interface.n_slopes));
    return add_code(e);
}

static fg_status fill_in(char **out, const exporter *e, const char *kind)
{
    char path[32];
    fg_text text = {0};
    snprintf(path, sizeof path, "jit/emit/export/%s.%s.in", e->settings->target, kind);
    for (const char *at = fg_embedded_text(path); *at;) {
        const size_t plain = strcspn(at, "$");
        fg_text_append(&text, at, plain);
        at += plain;
#define X(word)                                                                                    \
    if (strncmp(at, "$" #word, sizeof #word) == 0) {                                               \
        fg_text_put(&text, e->words.word.data ? e->words.word.data : "");                          \
        text.failed |= e->words.word.failed;                                                       \
        at += sizeof #word;                                                                        \
    }
        WORDS(X)
#undef X
    }
    return fg_text_release(out, &text, FG_OK);
}

static fg_status check(const fg_function *f, int n_inputs, const fg_export_settings *settings)
{
    FG_TRY(fg_function_check_arity(f, n_inputs, 1));
    FG_REQUIRE(settings);
    FG_TRY(fg_check_struct_size("settings", settings->size, sizeof *settings, "FG_EXPORT_INIT"));
    if (f->outputs[0].components)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "an exported function gives one value, so it cannot use fg_pack()");
    if (f->is_weighted && settings->reduction == FG_MEAN)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "a mean of what fg_weighted() gives cannot be exported: export the sum, and "
                       "divide by the sum of the weights");
    if (!settings->name || !fg_is_exportable_name(settings->name))
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the name must be up to %d ASCII letters, digits and underscores, and start "
                       "with a letter",
                       FG_MAX_EXPORTED_NAME);
    if (!settings->target ||
        (strcmp(settings->target, "c") != 0 && strcmp(settings->target, "cuda") != 0))
        return FG_FAIL(FG_ERR_ARGUMENT, "the target must be \"c\" or \"cuda\"");
    if ((settings->dtype != FG_F32 && settings->dtype != FG_F64) ||
        (settings->reduction != FG_SUM && settings->reduction != FG_MEAN))
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the type must be f32 or f64, and the reduction a sum or a mean");
    return FG_OK;
}

fg_status fg_export(char **source, char **header, const fg_function *f, int n_inputs,
                    const unsigned *input_flags, const fg_export_settings *settings)
{
    FG_REQUIRE_OUT(source);
    FG_REQUIRE_OUT(header);
    FG_TRY(check(f, n_inputs, settings));
    exporter e = {settings, .real = fg_exported_type(settings->dtype), .n_sums = 1};
    fg_status status = fg_find_interface(&e.interface, f, input_flags, settings);
    if (status == FG_OK)
        status = find_words(&e);
    if (status == FG_OK)
        status = fill_in(source, &e, "c");
    if (status == FG_OK)
        status = fill_in(header, &e, "h");
    if (status != FG_OK) {
        fg_string_free(*source);
        *source = NULL;
    }
    fg_free(e.interface.inputs);
    fg_function_free(e.row_mean);
#define X(word) fg_text_free(&e.words.word);
    WORDS(X)
#undef X
    return status;
}
