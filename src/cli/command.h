/* The commands, and what several of them print. */
#ifndef FG_CLI_COMMAND_H
#define FG_CLI_COMMAND_H

#include "options.h"

#include <jansson.h>

#include <stdbool.h>
#include <stdint.h>

/* A command is a file that defines one of these, and an entry in the list in main.c. */

typedef struct command {
    const char *name;
    const char *summary;
    const char *help;
    bool (*run)(arguments args); /**< the first argument is the command's name */
} command;

extern const command eval_command, fit_command, explain_command, export_command, info_command,
    cache_command;

/* JSON output that any number and any text can go into. */

/** A number that reads back exactly, or "inf", "-inf" or "nan", for which JSON has no numbers. */
json_t *json_from_number(double value);

/** A string, escaped as for a terminal if it is not UTF-8. NULL gives null. */
json_t *json_from_text(const char *text);

/** Set a member whose key is the user's text. Takes over `value`. */
void json_put(json_t *object, const char *key, json_t *value);

/** Print a document as one line on standard output, and release it. */
void json_print(json_t *document);

/* The state of the disk cache, which both `cache` and `info` show. */

typedef struct cache_summary {
    char *directory; /**< for fg_string_free(), on failure too */
    uint64_t kernels, bytes, limit;
} cache_summary;

bool summarize_cache(cache_summary *out);

/** One line. */
void print_cache_summary(const cache_summary *summary);
json_t *cache_summary_json(const cache_summary *summary);

#endif
