/* Ctrl-C during a call with loops.
 *
 * Python's own handler only sets a flag, which nothing reads until the call returns. So for the
 * length of such a call on the main thread, a handler in front of it also interrupts the device. */
#include "core.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct sigaction displaced;
static _Atomic(fg_device *) watched;
static atomic_int handlers_running;
static atomic_uint signals_seen;

static void on_signal(int number, siginfo_t *info, void *context)
{
    if (displaced.sa_flags & SA_SIGINFO)
        displaced.sa_sigaction(number, info, context);
    else
        displaced.sa_handler(number);
    handlers_running++;
    signals_seen++;
    fg_device_interrupt(watched);
    handlers_running--;
}

/* Gives false if ours is there already, or if there is no handler to go in front of. */
static bool install_handler(void)
{
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) != 0 || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN || action.sa_sigaction == on_signal)
        return false;
    displaced = action;
    action.sa_sigaction = on_signal;
    action.sa_flags |= SA_SIGINFO;
    return sigaction(SIGINT, &action, NULL) == 0;
}

/* A fit's progress function may have set another handler, which then stays. */
static void remove_handler(void)
{
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_sigaction == on_signal)
        sigaction(SIGINT, &displaced, NULL);
}

static fg_status run_without_gil(work *job, void *context)
{
    PyThreadState *thread = PyEval_SaveThread();
    const fg_status status = job(context);
    PyEval_RestoreThread(thread);
    return status;
}

static fg_status resume(void *device)
{
    fg_device_resume(device);
    return FG_OK;
}

static fg_status run_watched(fg_device *device, work *job, void *context)
{
    const unsigned signals_before = signals_seen;
    fg_device *outer = atomic_exchange(&watched, device);
    const bool has_installed = install_handler();

    /* A signal from just before the handler was in place has only set Python's flag. */
    const fg_status status =
        PyErr_CheckSignals() ? FG_ERR_INTERRUPTED : run_without_gil(job, context);
    if (has_installed)
        remove_handler();
    watched = outer;

    /* A handler on another thread may be about to interrupt, which must not outlast this call. */
    while (handlers_running)
        sched_yield();
    if (signals_seen != signals_before)
        run_without_gil(resume, device);
    return status;
}

/* The call starts again if no exception is raised: the program's own handler may raise none, and
 * the call of another thread is interrupted only because it shares the device. */
bool run_interruptibly(fg_device *device, bool has_loops, work *job, void *context)
{
    const bool watches = has_loops && syscall(SYS_gettid) == getpid();
    for (;;) {
        const fg_status status =
            watches ? run_watched(device, job, context) : run_without_gil(job, context);
        if (status != FG_ERR_INTERRUPTED || PyErr_Occurred() || PyErr_CheckSignals())
            return succeeded(status);
    }
}
