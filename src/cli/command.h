/* A command is a file that defines one of these, and an entry in the list in main.c. */
#ifndef FG_CLI_COMMAND_H
#define FG_CLI_COMMAND_H

#include "options.h"

typedef struct command {
    const char *name;
    const char *summary;
    const char *help;
    bool (*run)(arguments args); /**< the first argument is the command's name */
} command;

extern const command eval_command, fit_command, explain_command, export_command, info_command,
    cache_command;

#endif
