#include "run.h"

#include "tests/bundle/paths.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char *read_and_close(FILE *file)
{
    ck_assert_int_eq(fseek(file, 0, SEEK_END), 0);
    size_t size = (size_t)ftell(file);
    char *text = calloc(size + 1, 1);
    ck_assert_int_eq(fseek(file, 0, SEEK_SET), 0);
    ck_assert_uint_eq(fread(text, 1, size, file), size);
    fclose(file);
    return text;
}

static pid_t start(invocation call, FILE *out, FILE *err)
{
    size_t count = 0;
    while (call.words[count])
        count++;
    char program[PATH_MAX], **argv = calloc(count + 2, sizeof *argv);
    argv[0] = beside_program(program, call.program ? call.program : FUSEGRAD_PROGRAM);
    memcpy(argv + 1, call.words, count * sizeof *argv);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO,
                                     call.input ? write_file("stdin", call.input) : "/dev/null",
                                     O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(err), STDERR_FILENO);
    if (call.output_path)
        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, call.output_path, O_WRONLY, 0);

    pid_t child;
    ck_assert_int_eq(posix_spawn(&child, argv[0], &actions, NULL, argv, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    free(argv);
    return child;
}

outcome run(invocation call)
{
    static outcome latest;
    FILE *out = tmpfile(), *err = tmpfile();
    ck_assert(out && err);

    int status;
    pid_t child = start(call, out, err);
    ck_assert_int_eq(waitpid(child, &status, 0), child);

    free(latest.out);
    free(latest.err);
    latest = (outcome){WEXITSTATUS(status), read_and_close(out), read_and_close(err)};

    /* A sanitizer's exit status could pass for the one that a test expects. */
    bool clean = !strstr(latest.err, "Sanitizer") && !strstr(latest.err, "runtime error");
    ck_assert_msg(WIFEXITED(status) && clean, "the command crashed:\n%.1500s", latest.err);
    return latest;
}

const char *output_of(outcome o)
{
    ck_assert_msg(o.status == 0 && !*o.err, "exit status %d:\n%.1500s", o.status, o.err);
    return o.out;
}

json_t *json_of(outcome o)
{
    static json_t *latest;
    json_error_t error;
    json_decref(latest);
    latest = json_loads(output_of(o), JSON_REJECT_DUPLICATES, &error);
    ck_assert_msg(latest, "%s in:\n%.1500s", error.text, o.out);
    return latest;
}

void assert_refused(outcome o, int status, const char *message)
{
    ASSERT_CONTAINS(o.err, message);
    ck_assert_int_eq(o.status, status);
    ck_assert_str_eq(o.out, "");
}
