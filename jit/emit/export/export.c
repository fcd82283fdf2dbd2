/* Standalone source: the files in export/, with a function's own text in place of their $words. */
#include "jit/emit/export/body.h"
#include "jit/front/function.h"
#include "src/base/base.h"
#include "src/base/embedded.h"

#include <fusegrad/export.h>

#include <stdio.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { MAX_NAME = 64 };

/* No word starts with one before it. */
/* clang-format off */
#define WORDS(X) \
    X(name) X(real) X(total) X(divisor) X(n_sums) X(n_slopes) X(slopes) X(helpers) X(body) \
    X(sample_parameters) X(sample_arguments) X(batch_parameters) X(batch_arguments) \
    X(take_slopes) X(store_totals)
/* clang-format on */

typedef struct exporter {
    const fg_function *f;
    const unsigned *flags;
    const fg_export_settings *settings;
    const char *real;
    int n_slopes, n_sums;
    char *names[FG_MAX_INPUTS];
#define X(word) fg_text word;
    struct {
        WORDS(X)
    } words;
#undef X
} exporter;

static bool is_identifier(const char *name)
{
    const size_t length = strspn(name, LETTERS "0123456789_");
    return strspn(name, LETTERS) > 0 && !name[length] && length <= MAX_NAME;
}

/* The underscore keeps a name apart from C's words and from the file's own. */
static fg_status name_inputs(exporter *e)
{
    for (int i = 0; i < e->f->n_inputs; i++) {
        fg_text name = {0};
        if (is_identifier(e->f->input_names[i]))
            fg_text_printf(&name, "%s_", e->f->input_names[i]);
        else
            fg_text_printf(&name, "input%d", i);
        FG_TRY(fg_text_release(&e->names[i], &name, FG_OK));
    }
    return FG_OK;
}

static void add_input(exporter *e, int i)
{
    const char *name = e->names[i];
    const int components = e->f->usage.inputs[i].components;
    const bool is_shared = e->flags[i] & FG_INPUT_SHARED;
    if (components)
        fg_text_printf(&e->words.sample_parameters, "const %s %s[%d], ", e->real, name, components);
    else
        fg_text_printf(&e->words.sample_parameters, "%s %s, ", e->real, name);
    if (components && !is_shared)
        fg_text_printf(&e->words.sample_arguments, "%s + %d * i, ", name, components);
    else
        fg_text_printf(&e->words.sample_arguments, is_shared ? "%s, " : "%s[i], ", name);
    fg_text_printf(&e->words.batch_parameters,
                   is_shared && !components ? ",\n    %s %s%s" : ",\n    const %s *%s%s", e->real,
                   name, is_shared && components ? " /* shared */" : "");
    fg_text_printf(&e->words.batch_arguments, ", %s", name);
    if (!e->f->usage.inputs[i].is_used)
        fg_text_printf(&e->words.body, "    (void)%s;\n", name);
}

static void add_gradient(exporter *e, int i)
{
    const char *name = e->names[i];
    const int components = e->f->usage.inputs[i].components, width = fg_width(components);
    fg_text_printf(&e->words.batch_parameters, ",\n    %s *%sgrad", e->real, name);
    fg_text_printf(&e->words.batch_arguments, ", %sgrad", name);
    for (int c = 0; c < width; c++, e->n_slopes++) {
        fg_text_printf(&e->words.slopes, components ? " *   [%d] in %s[%d]\n" : " *   [%d] in %s\n",
                       e->n_slopes, name, c);
        if (e->flags[i] & FG_INPUT_SHARED) {
            fg_text_printf(&e->words.take_slopes, "        add(sums[%d], gradient[%d]);\n",
                           e->n_sums, e->n_slopes);
            fg_text_printf(&e->words.store_totals,
                           "    if (%sgrad)\n        %sgrad[%d] = (%s)totals[%d];\n", name, name, c,
                           e->real, e->n_sums++);
        } else {
            fg_text_printf(&e->words.take_slopes,
                           components ? "        if (%sgrad)\n            %sgrad[%d * i + %d]"
                                      : "        if (%sgrad)\n            %sgrad[i]",
                           name, name, width, c);
            fg_text_printf(&e->words.take_slopes, " = (%s)(gradient[%d] / divisor);\n", e->real,
                           e->n_slopes);
        }
    }
}

static fg_status add_body(exporter *e, const fg_function *derivatives, fg_graph *graph)
{
    fg_ref roots[FG_MAX_OUTPUTS];
    graph->expands = FG_EXPAND_ALL;
    graph->is_f32 = e->settings->dtype == FG_F32;
    FG_TRY(fg_rebuild(graph, roots, fg_function_rooted(derivatives), fg_rebuild_same, NULL));
    for (int i = 0; i < derivatives->n_roots; i++)
        roots[i] = fg_graph_ref(graph, fg_graph_expr(graph, roots[i]), FG_REAL);
    FG_TRY(fg_graph_status(graph));
    fg_scalar_code code = {&e->words.helpers,
                           {graph, roots, derivatives->n_roots},
                           e->names,
                           e->settings->dtype == FG_F32};
    fg_put_helpers(&code,
                   strcmp(e->settings->target, "c") == 0 ? "static inline" : "__device__ inline");
    code.out = &e->words.body;
    return fg_put_statements(&code);
}

static fg_status find_words(exporter *e)
{
    const bool is_mean = e->settings->reduction == FG_MEAN;
    int wrt[FG_MAX_INPUTS], n_wrt = 0;
    FG_TRY(name_inputs(e));
    for (int i = 0; i < e->f->n_inputs; i++)
        add_input(e, i);
    for (int i = 0; i < e->f->n_inputs; i++) {
        if (e->flags[i] & FG_INPUT_GRADIENT)
            add_gradient(e, wrt[n_wrt++] = i);
    }
    fg_text_printf(&e->words.sample_parameters, "%s *gradient", e->real);
    fg_text_put(&e->words.sample_arguments, "gradient");
    fg_text_put(&e->words.name, e->settings->name);
    fg_text_put(&e->words.real, e->real);
    fg_text_put(&e->words.total, is_mean ? "mean" : "sum");
    fg_text_put(&e->words.divisor, is_mean ? "count > 0 ? (double)count : 1" : "1");
    fg_text_printf(&e->words.n_sums, "%d", e->n_sums);
    fg_text_printf(&e->words.n_slopes, "%d", fg_width(e->n_slopes));

    fg_function *derivatives;
    fg_graph graph;
    FG_TRY(fg_function_differentiate(&derivatives, e->f, n_wrt, wrt));
    fg_graph_open(&graph, FG_MAX_DERIVED_NODES);
    const fg_status status = add_body(e, derivatives, &graph);
    fg_graph_free(&graph);
    fg_function_free(derivatives);
    return status;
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
    if (f->outputs[0].components || f->is_weighted || f->usage.n_sites || f->usage.has_row_ops ||
        f->usage.uses_index)
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "an exported function gives one value from one sample, so it cannot use "
                       "fg_pack(), fg_weighted(), fg_take(), fg_index() or rows");
    if (!settings->name || !is_identifier(settings->name))
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the name must be up to %d ASCII letters, digits and underscores, and start "
                       "with a letter",
                       MAX_NAME);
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
    FG_TRY(fg_check_input_flags(n_inputs, input_flags));
    exporter e = {f, input_flags, settings, settings->dtype == FG_F32 ? "float" : "double",
                  .n_sums = 1};
    fg_status status = find_words(&e);
    if (status == FG_OK)
        status = fill_in(source, &e, "c");
    if (status == FG_OK)
        status = fill_in(header, &e, "h");
    if (status != FG_OK) {
        fg_string_free(*source);
        *source = NULL;
    }
    for (int i = 0; i < n_inputs; i++)
        fg_free(e.names[i]);
#define X(word) fg_text_free(&e.words.word);
    WORDS(X)
#undef X
    return status;
}
