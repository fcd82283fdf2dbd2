#include "src/backends/cpu/compiler.h"

#include "src/base/base.h"
#include "src/base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* From here on, -Og compiles a third sooner, into as few instructions. */
enum { HUGE_SOURCE_BYTES = 2 << 20 };

static const char *const common_flags[] = {
    /* The graph is optimized already: -O2 compiles a third longer, for a few percent at most. */
    "-O1", "-fstrict-aliasing",
    /* These searches are quadratic in a long run of stores, and find nothing. clang ignores them.
     */
    "--param=dse-max-alias-queries-per-store=8", "--param=max-dse-active-local-stores=20",
    "--param=sccvn-max-alias-queries-per-access=20", "--param=max-cselib-memory-locations=20",
    /* Only the emitter may fuse a multiply and an add. */
    "-ffp-contract=off", "-fno-math-errno",
    /* A shared object that needs no library. */
    "-fPIC", "-shared", "-nostdlib", "-fno-stack-protector", "-std=gnu11", "-w", "-Wno-psabi",
    "-pipe"};

/* Code and constants then share their pages, which takes a sixth off the first call of a process
 * that finds its kernel on disk. gold does that unasked, and refuses the flag. */
#define PACKED_SEGMENTS "noseparate-code"

static bool try_path(fg_compiler *compiler, const char *folder, size_t length, const char *name)
{
    struct stat file;
    snprintf(compiler->path, sizeof compiler->path, "%.*s%s%s", (int)length, folder,
             length ? "/" : "", name);
    if (stat(compiler->path, &file) != 0 || !S_ISREG(file.st_mode) ||
        access(compiler->path, X_OK)) {
        compiler->path[0] = '\0';
        return false;
    }
    snprintf(compiler->stamp, sizeof compiler->stamp, "%lld %lld.%09ld", (long long)file.st_size,
             (long long)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    return true;
}

static bool find_program(fg_compiler *compiler, const char *name)
{
    if (strchr(name, '/'))
        return try_path(compiler, "", 0, name);
    const char *folders = fg_setting("PATH");
    for (const char *at = folders ? folders : "/usr/bin:/bin"; *at; at += *at == ':') {
        const size_t length = strcspn(at, ":");
        if (length > 0 && try_path(compiler, at, length, name))
            return true;
        at += length;
    }
    return false;
}

fg_status fg_compiler_find(fg_compiler *compiler)
{
    const char *named = fg_setting("FUSEGRAD_CC");
    compiler->path[0] = '\0';
    if (named && !find_program(compiler, named))
        return FG_FAIL(FG_ERR_COMPILE, "FUSEGRAD_CC is '%s', but there is no such program", named);
    if (!named && !find_program(compiler, "cc") && !find_program(compiler, "gcc") &&
        !find_program(compiler, "clang"))
        return FG_FAIL(FG_ERR_COMPILE,
                       "no C compiler found: install gcc or clang, or set FUSEGRAD_CC");
    return FG_OK;
}

/* The SLEEF that this library was linked to, which the compiler may have no other way to find. */
static const char *sleef_path(void)
{
    extern double Sleef_fabs(double);
    const union {
        double (*function)(double);
        void *address;
    } symbol = {Sleef_fabs};
    Dl_info found;
    return dladdr(symbol.address, &found) ? found.dli_fname : "-lsleef";
}

typedef struct workshop {
    char folder[PATH_MAX - 16], source[PATH_MAX], object[PATH_MAX], log[PATH_MAX];
} workshop;

static fg_status failed_on(const char *action, const char *path, int error)
{
    return FG_FAIL(FG_ERR_COMPILE, "cannot %s %s: %s", action, path, strerror(error));
}

static fg_status write_file(const char *path, const fg_text *text)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return failed_on("create", path, errno);
    const int error = fg_write_all(fd, text->data, text->length) ? 0 : errno;
    close(fd);
    return error ? failed_on("write", path, error) : FG_OK;
}

static fg_status read_file(fg_text *text, const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return failed_on("open the compiler's output", path, errno);
    const int error = fg_read_all(text, fd) ? 0 : errno;
    close(fd);
    return error ? failed_on("read", path, error) : fg_text_status(text);
}

static int spawn(pid_t *child, const char **arguments, const char *log)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    if (!(error = posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0)) &&
        !(error = posix_spawn_file_actions_addopen(&actions, 1, log, O_WRONLY | O_CREAT, 0600)) &&
        !(error = posix_spawn_file_actions_adddup2(&actions, 1, 2)))
        error = posix_spawn(child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static fg_status run(const char **arguments, const char *log_path)
{
    pid_t child;
    const int error = spawn(&child, arguments, log_path);
    if (error)
        return failed_on("run", arguments[0], error);

    /* A program that ignores SIGCHLD leaves no status to wait for. The output then decides. */
    int ending = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &ending, 0)) < 0 || ending == 0)
        return FG_OK;

    fg_text log = {0};
    read_file(&log, log_path);
    while (log.length > 0 && log.data[log.length - 1] == '\n')
        log.data[--log.length] = '\0';
    fg_set_error("the compiler %s %s %d%s%.1200s", arguments[0],
                 WIFEXITED(ending) ? "failed with status" : "was killed by signal",
                 WIFEXITED(ending) ? WEXITSTATUS(ending) : WTERMSIG(ending),
                 log.length ? ":\n" : "", log.length ? log.data : "");
    fg_text_free(&log);

    /* Ctrl-C reaches the compiler too, which is no reason to interpret from then on. */
    return WIFSIGNALED(ending) && WTERMSIG(ending) == SIGINT ? FG_ERR_INTERRUPTED : FG_ERR_COMPILE;
}

static fg_status build(const workshop *shop, const fg_compiler *compiler, const fg_isa *isa,
                       bool is_prewritten, const fg_source *source, fg_text *binary)
{
    const char *arguments[40] = {compiler->path, "-o", shop->object, shop->source};
    const char **next = arguments + 4;
    for (size_t i = 0; i < sizeof common_flags / sizeof *common_flags; i++)
        *next++ = common_flags[i];
    for (const char *const *flag = isa->flags; *flag; flag++)
        *next++ = *flag;
    if (!compiler->has_plain_linker)
        *next++ = "-Wl,-z," PACKED_SEGMENTS;
    if (is_prewritten) /* its loops are not optimized already */
        *next++ = "-O2";
    if (source->text.length > HUGE_SOURCE_BYTES)
        *next++ = "-Og";
    if (source->calls_sleef) /* linking it takes time, so only where it is called */
        *next = sleef_path();

    FG_TRY(run(arguments, shop->log));
    return read_file(binary, shop->object);
}

fg_status fg_compiler_run(fg_compiler *compiler, const fg_isa *isa, bool is_prewritten,
                          const fg_source *source, fg_text *binary)
{
    workshop shop;
    const char *parent = fg_setting("TMPDIR");
    parent = parent ? parent : "/tmp";
    snprintf(shop.folder, sizeof shop.folder, "%s/fusegrad-XXXXXX", parent);
    if (!mkdtemp(shop.folder))
        return failed_on("make a folder for the compiler in", parent, errno);
    snprintf(shop.source, sizeof shop.source, "%s/kernel.c", shop.folder);
    snprintf(shop.object, sizeof shop.object, "%s/kernel.so", shop.folder);
    snprintf(shop.log, sizeof shop.log, "%s/log", shop.folder);

    fg_status status = write_file(shop.source, &source->text);
    if (status == FG_OK)
        status = build(&shop, compiler, isa, is_prewritten, source, binary);
    if (status == FG_ERR_COMPILE && !compiler->has_plain_linker &&
        strstr(fg_last_error(), PACKED_SEGMENTS)) {
        compiler->has_plain_linker = true;
        unlink(shop.log);
        status = build(&shop, compiler, isa, is_prewritten, source, binary);
    }
    unlink(shop.source);
    unlink(shop.object);
    unlink(shop.log);
    rmdir(shop.folder);
    return status;
}
