/* The fusegrad command: picks a subcommand, and turns its result into an exit status. */
#include "command.h"
#include "report.h"
#include "text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_MISUSE = 2 };

static const command *const commands[] = {
    &eval_command, &fit_command, &explain_command, &export_command, &info_command, &cache_command,
};
enum { N_COMMANDS = sizeof commands / sizeof(const command *) };

static void print_overview(FILE *stream)
{
    fputs("Usage: fusegrad COMMAND [ARGUMENT...]\n"
          "       fusegrad --help | --version\n"
          "\n"
          "Differentiates a formula, and runs its value and gradient as one compiled kernel.\n"
          "\n"
          "Commands:\n",
          stream);
    for (int i = 0; i < N_COMMANDS; i++)
        fprintf(stream, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n"
          "Example:\n"
          "  fusegrad eval 'x^2 + sin(x*y)' x=1 y=2\n"
          "\n"
          "'fusegrad COMMAND --help' describes a command.\n",
          stream);
}

static const command *find_command(const char *name)
{
    const char *names[N_COMMANDS];
    for (int i = 0; i < N_COMMANDS; i++) {
        names[i] = commands[i]->name;
        if (strcmp(name, names[i]) == 0)
            return commands[i];
    }
    record_misuse("unknown command %s", quote(name).text);
    const char *near = nearest(name, N_COMMANDS, names);
    if (near)
        elaborate("; did you mean '%s'?", near);
    return NULL;
}

/* Run what the arguments ask for, and leave in `chosen` the command that they name, if any. */
static bool dispatch(arguments args, const command **chosen)
{
    const char *first = args.words[0];
    bool help = strcmp(first, "help") == 0 || asks_for_help((arguments){1, args.words});
    if (strcmp(first, "--version") == 0) {
        printf("fusegrad %s\n", fg_version());
        return true;
    }
    if (help && args.count == 1) {
        print_overview(stdout);
        return true;
    }

    *chosen = find_command(help ? args.words[1] : first);
    if (!*chosen)
        return false;
    if (help || asks_for_help(args)) {
        fputs((*chosen)->help, stdout);
        return true;
    }
    return (*chosen)->run(args);
}

/* Writes go unchecked until here, as a stream remembers that one failed. */
static bool finish_output(void)
{
    bool lost = ferror(stdout);
    if (fclose(stdout) != 0 || lost)
        return fail("cannot write to standard output: %s", strerror(errno));
    return true;
}

int main(int argc, char **argv)
{
    use_utf8();
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_MISUSE;
    }

    const command *chosen = NULL;
    const bool ok = dispatch((arguments){argc - 1, argv + 1}, &chosen);
    if (finish_output() && ok) /* a fit that has failed still prints */
        return EXIT_SUCCESS;

    tell("%s", failure_message());
    if (!failure_is_misuse())
        return EXIT_FAILURE;
    fprintf(stderr, "Try 'fusegrad %s%s--help'.\n", chosen ? chosen->name : "", chosen ? " " : "");
    return EXIT_MISUSE;
}
