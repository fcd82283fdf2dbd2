/* fusegrad explain: what the compiler makes of a formula. */
#include "command.h"
#include "report.h"
#include "source.h"
#include "text.h"

#include <fusegrad/fusegrad.h>

static const char help[] =
    "Usage: fusegrad explain [OPTION...] [--] FORMULA [NAME...]\n"
    "\n"
    "Shows the derivatives of FORMULA, without computing anything. As in eval,\n"
    "each NAME is a parameter that is shared by all rows and differentiated, and\n"
    "the other names are data. With no NAME, all are parameters. NAME=VALUE is\n"
    "taken as NAME.\n"
    "\n"
    "Options:\n"
    "  --format FORMAT    formulas  the value and each derivative (the default)\n"
    "                     graphviz  their shared graph, for dot(1)\n"
    "                     cpu       the kernel's C source\n"
    "                     cuda      the kernel's CUDA source; needs no GPU\n"
    "                     cpu-ir, cuda-ir  the compiler's IR after each pass\n"
    "  --dtype f32|f64    the kernel's type (default: f64)\n"
    "  --reduce sum|mean  how the kernel combines rows (default: sum)\n"
    "\n"
    "Examples:\n"
    "  fusegrad explain '(a*exp(-k*t) - y)^2' a k\n"
    "  fusegrad explain --format graphviz 'x*sin(x*y)' | dot -Tsvg > graph.svg\n"
    "  fusegrad explain --format cuda --dtype f32 '(a*exp(-k*t) - y)^2' a k\n";

enum { FORMULAS, GRAPHVIZ, CPU_SOURCE, CUDA_SOURCE, CPU_IR, CUDA_IR };

static const choice format_choices[] = {
    {"formulas", FORMULAS},
    {"graphviz", GRAPHVIZ},
    {"cpu", CPU_SOURCE},
    {"cuda", CUDA_SOURCE},
    {"cpu-ir", CPU_IR},
    {"cuda-ir", CUDA_IR},
    {0},
};

static int count_differentiated(const model *m)
{
    return m->n_parameters > 0 ? m->n_parameters : m->n_columns;
}

static bool format_derivatives(char **out, const model *m, fg_format format)
{
    int wrt[FG_MAX_INPUTS] = {0}, n_wrt = count_differentiated(m);
    for (int i = 0; i < n_wrt; i++)
        wrt[i] = i;

    fg_function *derivatives;
    bool ok = succeeded(fg_function_differentiate(&derivatives, m->function, n_wrt, wrt)) &&
              succeeded(fg_function_format(out, derivatives, format));
    fg_function_free(derivatives);
    return ok;
}

static bool format_kernel(char **out, const source_request *r, const char *target)
{
    const fg_function *f = r->model.function;
    unsigned flags[FG_MAX_INPUTS] = {0};
    for (int i = 0; i < count_differentiated(&r->model); i++)
        flags[i] = FG_INPUT_SHARED | FG_INPUT_GRADIENT;
    return succeeded(fg_kernel_source(out, f, target, (fg_dtype)r->dtype,
                                      (fg_reduction)r->reduction, fg_function_input_count(f), flags,
                                      NULL));
}

static bool run(arguments args)
{
    source_request r;
    int format = FORMULAS;
    const option_rule options[] = {
        {"format", .chosen = &format, .choices = format_choices},
        SOURCE_OPTIONS(r),
        {0},
    };
    char *text = NULL;
    bool ok = parse_source_request(&r, args, options);
    if (ok && (format == FORMULAS || format == GRAPHVIZ))
        ok = format_derivatives(&text, &r.model,
                                format == FORMULAS ? FG_FORMAT_FORMULAS : FG_FORMAT_GRAPHVIZ);
    else if (ok)
        ok = format_kernel(&text, &r, format_choices[format].word);
    if (ok)
        print_text(stdout, text);
    fg_string_free(text);
    model_free(&r.model);
    return ok;
}

const command explain_command = {"explain", "a formula's derivatives, graph or generated source",
                                 help, run};
