/* Whatever parses can be printed, differentiated, emitted and exported, and its derivative keeps
 * its value. */
#include "target.h"

#include <math.h>
#include <string.h>

enum { MOST_INPUTS = 6, MOST_BYTES_TO_EMIT = 200 };

static void emit(const fg_function *f, int n)
{
    char *source = NULL, *header = NULL;
    unsigned flags[MOST_INPUTS];
    for (int i = 0; i < n; i++)
        flags[i] = FG_INPUT_GRADIENT | (i % 2 ? FG_INPUT_SHARED : 0);
    PROMISE(fg_kernel_source(&source, f, n % 2 ? "cpu" : "cuda", FG_F32, FG_MEAN, n, flags, NULL) ==
            FG_OK);
    fg_string_free(source);
    fg_export(&source, &header, f, n, flags, &(fg_export_settings)FG_EXPORT_INIT("loss"));
    fg_string_free(source);
    fg_string_free(header);
}

/* A sum is not evaluated, since it may have 2^40 terms. */
static void use(const fg_function *f, int n, bool has_sum)
{
    const double inputs[MOST_INPUTS] = {0.5, -3, 0, 1e300, NAN, 7};
    double value, again[1 + MOST_INPUTS];
    fg_function *derivative;
    char *text;
    PROMISE(fg_function_differentiate(&derivative, f, 0, NULL) == FG_OK);
    for (fg_format format = FG_FORMAT_FORMULAS; format <= FG_FORMAT_GRAPHVIZ; format++) {
        PROMISE(fg_function_format(&text, derivative, format) == FG_OK);
        fg_string_free(text);
    }
    if (!has_sum && fg_function_eval(f, n, inputs, 1, &value) == FG_OK) {
        PROMISE(fg_function_eval(derivative, n, inputs, 1 + n, again) == FG_OK);
        PROMISE(again[0] == value || (isnan(again[0]) && isnan(value)));
    }
    fg_function_free(derivative);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fg_function *f;
    char *formula = strndup((const char *)data, size);
    const fg_status status = fg_parse(&f, formula, 0, NULL);
    const int n = fg_function_input_count(f);
    PROMISE(status == FG_OK || status == FG_ERR_PARSE || status == FG_ERR_LIMIT);
    if (f && n <= MOST_INPUTS) {
        use(f, n, strstr(formula, "sum"));
        if (size <= MOST_BYTES_TO_EMIT)
            emit(f, n);
    }
    fg_function_free(f);
    free(formula);
    return 0;
}
