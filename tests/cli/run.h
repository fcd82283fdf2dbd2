/* Running the fusegrad command as a user would, but with no shell in between. */
#ifndef FG_TESTS_CLI_RUN_H
#define FG_TESTS_CLI_RUN_H

#include "files.h"

#include <jansson.h>

typedef struct invocation {
    const char *const *words; /* ends with NULL */
    const char *input;        /* standard input, or NULL for none */
    const char *output_path;  /* where standard output goes, or NULL to capture it */
    const char *program;      /* from the test's own folder, or NULL for the command */
} invocation;

typedef struct outcome {
    int status;
    char *out, *err;
} outcome;

/* The outcome lasts until the next run. Death by a signal fails the test. */
outcome run(invocation call);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define RUN(...) run((invocation){.words = WORDS(__VA_ARGS__)})

/* The output of a run that must have succeeded without a word on standard error. */
const char *output_of(outcome o);

/* Likewise, as JSON that lasts until the next call. */
json_t *json_of(outcome o);

/* The run failed with this status and message, and printed no result. */
void assert_refused(outcome o, int status, const char *message);

#endif
