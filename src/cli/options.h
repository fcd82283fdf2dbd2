/* Command-line options, declared as a table. */
#ifndef FG_CLI_OPTIONS_H
#define FG_CLI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct arguments {
    int count;
    char **words;
} arguments;

/** A word that an option accepts. A list of them ends with a zeroed one. */
typedef struct choice {
    const char *word;
    int value;
} choice;

/** The values of an option that may be repeated. `words` is for free(). */
typedef struct word_list {
    size_t count, capacity;
    const char **words;
} word_list;

/** Has one of `flag`, `text`, `list` and `chosen`, which an absent option leaves as it is. */
typedef struct option_rule {
    const char *name;
    bool *flag;
    const char **text;
    word_list *list;
    int *chosen;
    const choice *choices;
} option_rule;

/** Choices of fg_dtype, and of the fg_reduction values that a loss over a table can have. */
extern const choice dtype_choices[], reduction_choices[];

/**
 * Take the command's name and the options out of `args`, and leave the operands. `options` ends
 * with a zeroed one. They may stand anywhere before "--", as "--name VALUE" or "--name=VALUE".
 */
bool parse_options(arguments *args, const option_rule *options);

/** Whether -h or --help stands before any "--". */
bool asks_for_help(arguments args);

#endif
