/* The command line of the commands that turn a formula into source: FORMULA [NAME...]. */
#ifndef FG_CLI_SOURCE_H
#define FG_CLI_SOURCE_H

#include "model.h"
#include "report.h"

#include <fusegrad/call.h>

typedef struct source_request {
    int dtype, reduction;
    model model;
} source_request;

/* clang-format off */
#define SOURCE_OPTIONS(request) \
    {"dtype", .chosen = &(request).dtype, .choices = dtype_choices}, \
    {"reduce", .chosen = &(request).reduction, .choices = reduction_choices}
/* clang-format on */

/** `options` include SOURCE_OPTIONS(*out). Call model_free() afterwards, on failure too. */
static inline bool parse_source_request(source_request *out, arguments args,
                                        const option_rule *options)
{
    const char *command_name = args.words[0];
    *out = (source_request){FG_F64, FG_SUM};
    if (!parse_options(&args, options))
        return false;
    if (args.count == 0)
        return misuse("%s needs a formula", command_name);
    const arguments names = {args.count - 1, args.words + 1};
    return model_parse(&out->model, args.words[0], names, VALUES_OPTIONAL);
}

#endif
