/* fusegrad eval: the value and gradient of a formula, at a point or reduced over a table. */
#include "cli.h"
#include "command.h"
#include "model.h"
#include "report.h"
#include "text.h"

#include <fusegrad/fusegrad.h>

static const char help[] =
    "Usage: fusegrad eval [OPTION...] [--] FORMULA [NAME=VALUE...]\n"
    "\n"
    "Prints the value of FORMULA and its derivative in each NAME. The formula's\n"
    "other names are columns of the --data table.\n"
    "\n"
    "Options:\n"
    "  --data FILE            a table with a header line; - is standard input\n"
    "  --reduce sum|mean      how to combine the table's rows\n" TABLE_HELP
    "  --device DEVICE        cpu, interp, cuda or cuda:N; see 'fusegrad info'\n"
    "  --dtype f32|f64        the type to compute in (default: f64)\n"
    "  --hessian              print the matrix of second derivatives too\n"
    "  --json                 print {\"value\": ..., \"gradient\": {NAME: ...}}\n"
    "\n"
    "A formula has numbers, names, pi, + - * / ^, comparisons, and functions such\n"
    "as exp, log, sqrt, sin, abs, min, max and where(condition, a, b). Any text in\n"
    "backticks is a name, as in `Time (s)`. Put -- before a leading minus.\n"
    "sum(j, n, TERM) adds up TERM for j from 0 to n - 1.\n"
    "\n"
    "Examples:\n"
    "  fusegrad eval 'x^2 + sin(x*y)' x=1 y=2\n"
    "  fusegrad eval --data decay.csv --reduce sum '(a*exp(-k*t) - y)^2' a=5 k=0.3\n";

typedef struct settings {
    const char *device, *data;
    int dtype, reduction;
    table_format format;
    bool json, hessian;
} settings;

static bool parse_settings(settings *s, arguments *args)
{
    *s = (settings){.dtype = FG_F64, .reduction = FG_PER_ITEM, .format = TABLE_FORMAT_INIT};
    const option_rule options[] = {
        {"data", .text = &s->data},
        {"reduce", .chosen = &s->reduction, .choices = reduction_choices},
        TABLE_OPTIONS(s->format),
        {"device", .text = &s->device},
        {"dtype", .chosen = &s->dtype, .choices = dtype_choices},
        {"hessian", .flag = &s->hessian},
        {"json", .flag = &s->json},
        {0},
    };
    if (!parse_options(args, options))
        return false;
    if (args->count == 0)
        return misuse("eval needs a formula");
    if (s->data && s->reduction == FG_PER_ITEM)
        return misuse("--data needs --reduce sum or --reduce mean, to combine its rows");
    if (!s->data && s->reduction != FG_PER_ITEM)
        return misuse("--reduce needs --data, for rows to combine");
    const char *about_table = s->format.decimal != DECIMAL_UNKNOWN ? "decimal"
                              : s->format.encoding                 ? "encoding"
                              : s->format.lines                    ? "lines"
                              : s->format.columns                  ? "columns"
                                                                   : NULL;
    if (!s->data && about_table)
        return misuse("--%s needs --data, as it is about a table", about_table);
    return true;
}

static bool find_columns(model *m, const settings *s)
{
    if (s->data)
        return model_read_data(m, s->data, s->format);
    if (m->n_columns == 0)
        return true;

    const char *name = m->names[m->n_parameters];
    record_failure("%s has no value", quote(name).text);
    const char *near = nearest(name, m->n_parameters, (const char *const *)m->names);
    if (near)
        elaborate("; did you mean %s?", quote(near).text);
    elaborate("\nGive it as NAME=VALUE, or as a column of --data FILE.");
    return false;
}

static bool upload(fg_tensor **out, fg_device *device, fg_dtype dtype, int64_t length,
                   const double *values)
{
    return succeeded(fg_tensor_create(out, device, dtype, 1, &length, NULL)) &&
           succeeded(fg_tensor_write_doubles(*out, fg_tensor_size(*out), values));
}

static bool download(const fg_tensor *tensor, double *values)
{
    return succeeded(fg_tensor_read_doubles(tensor, fg_tensor_size(tensor), values));
}

typedef struct results {
    double value, gradient[FG_MAX_INPUTS];
    double hessian[FG_MAX_HESSIAN * FG_MAX_HESSIAN]; /* row by row, with no gaps */
} results;

static bool compute(const model *m, const settings *s, fg_device *device, results *r)
{
    fg_dtype dtype = (fg_dtype)s->dtype;
    int n_inputs = m->n_parameters + m->n_columns;
    int64_t n_rows = (int64_t)m->data.n_rows, square[] = {m->n_parameters, m->n_parameters};
    fg_tensor *inputs[FG_MAX_INPUTS] = {0}, *grads[FG_MAX_INPUTS] = {0}, *loss, *hessian = NULL;

    bool ok = succeeded(fg_tensor_create(&loss, device, dtype, 0, NULL, NULL));
    if (ok && s->hessian && m->n_parameters > 0)
        ok = succeeded(fg_tensor_create(&hessian, device, dtype, 2, square, NULL));
    for (int i = 0; ok && i < m->n_parameters; i++)
        ok = succeeded(fg_tensor_number(&inputs[i], m->values[i])) &&
             succeeded(fg_tensor_create(&grads[i], device, dtype, 0, NULL, NULL));
    for (int i = 0; ok && i < m->n_columns; i++)
        ok =
            upload(&inputs[m->n_parameters + i], device, dtype, n_rows, m->data.columns[i].numbers);

    ok = ok && succeeded(fg_value_grad_hessian(m->function, (fg_reduction)s->reduction, n_inputs,
                                               inputs, loss, grads, hessian, NULL));

    ok = ok && download(loss, &r->value) && (!hessian || download(hessian, r->hessian));
    for (int i = 0; ok && i < m->n_parameters; i++)
        ok = download(grads[i], &r->gradient[i]);

    for (int i = 0; i < n_inputs; i++) {
        fg_tensor_free(inputs[i]);
        fg_tensor_free(grads[i]);
    }
    fg_tensor_free(loss);
    fg_tensor_free(hessian);
    return ok;
}

static const double *hessian_row(const model *m, const results *r, int row)
{
    return r->hessian + (ptrdiff_t)row * m->n_parameters;
}

static json_t *json_by_parameter(const model *m, const double *numbers)
{
    json_t *object = json_object();
    for (int i = 0; i < m->n_parameters; i++)
        json_put(object, m->names[i], json_from_number(numbers[i]));
    return object;
}

static void print_json(const model *m, const settings *s, const fg_device *device, const results *r)
{
    json_t *result = json_pack("{so so}", "value", json_from_number(r->value), "gradient",
                               json_by_parameter(m, r->gradient));
    if (s->hessian) {
        json_t *rows = json_object();
        for (int i = 0; i < m->n_parameters; i++)
            json_put(rows, m->names[i], json_by_parameter(m, hessian_row(m, r, i)));
        json_put(result, "hessian", rows);
    }
    json_put(result, "device", json_string(fg_device_name(device)));
    if (m->data.n_rows > 0)
        json_put(result, "rows", json_integer((json_int_t)m->data.n_rows));
    json_print(result);
}

static int wider(int width, const char *text)
{
    return display_width(text) > width ? display_width(text) : width;
}

static void print_right_aligned(const char *text, int width)
{
    printf("  %*s%s", width - display_width(text), "", text);
}

static void print_hessian(const model *m, fg_dtype dtype, const results *r, char *const *names,
                          int label_width)
{
    int n = m->n_parameters, widths[FG_MAX_HESSIAN];
    printf("\n%-*s", wider(label_width, "hessian"), "hessian");
    for (int column = 0; column < n; column++) {
        widths[column] = display_width(names[column]);
        for (int row = 0; row < n; row++)
            widths[column] =
                wider(widths[column], format_number(hessian_row(m, r, row)[column], dtype).text);
        print_right_aligned(names[column], widths[column]);
    }
    for (int row = 0; row < n; row++) {
        printf("\n%s%*s", names[row], wider(label_width, "hessian") - display_width(names[row]),
               "");
        for (int column = 0; column < n; column++)
            print_right_aligned(format_number(hessian_row(m, r, row)[column], dtype).text,
                                widths[column]);
    }
    printf("\n");
}

static void print_plain(const model *m, const settings *s, const results *r)
{
    fg_dtype dtype = (fg_dtype)s->dtype;
    char *names[FG_MAX_INPUTS];
    int widest = 2; /* so that "d/d" and a name are as wide as "value" */
    for (int i = 0; i < m->n_parameters; i++) {
        names[i] = escape(m->names[i]);
        widest = wider(widest, names[i]);
    }

    if (m->data.n_rows > 0)
        printf("%-*s  %zu\n", widest + 3, "rows", m->data.n_rows);
    printf("%-*s  %s\n", widest + 3, "value", format_number(r->value, dtype).text);
    for (int i = 0; i < m->n_parameters; i++)
        printf("d/d%s%*s  %s\n", names[i], widest - display_width(names[i]), "",
               format_number(r->gradient[i], dtype).text);
    if (s->hessian && m->n_parameters > 0)
        print_hessian(m, dtype, r, names, widest);
    for (int i = 0; i < m->n_parameters; i++)
        free(names[i]);
}

static bool run(arguments args)
{
    settings s;
    if (!parse_settings(&s, &args))
        return false;

    model m;
    fg_device *device = NULL;
    results r;
    arguments parameters = {args.count - 1, args.words + 1};
    bool ok = model_parse(&m, args.words[0], parameters, VALUES_REQUIRED) &&
              succeeded(fg_device_open(&device, s.device)) && find_columns(&m, &s) &&
              compute(&m, &s, device, &r);

    if (ok && fg_device_fallback_reason(device))
        tell("interpreting, which is slower: %s", fg_device_fallback_reason(device));
    if (ok && s.json)
        print_json(&m, &s, device, &r);
    else if (ok)
        print_plain(&m, &s, &r);
    fg_device_close(device);
    model_free(&m);
    return ok;
}

const command eval_command = {"eval", "the value and gradient of a formula", help, run};
