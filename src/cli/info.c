/* fusegrad info: what this machine can run, and why not the rest.
 *
 * What is missing or broken is the command's subject, so it is output, not a failure. */
#include "command.h"
#include "report.h"
#include "text.h"

#include <fusegrad/fusegrad.h>

#include <string.h>

static const char help[] =
    "Usage: fusegrad info [--json]\n"
    "\n"
    "Lists the devices and names the default one. Says why a device is missing,\n"
    "whether cpu compiles its kernels or has to interpret them, and where the\n"
    "kernel cache is.\n"
    "\n"
    "FUSEGRAD_DEVICE names the default device, FUSEGRAD_CC the compiler for cpu,\n"
    "and FUSEGRAD_THREADS the number of its threads.\n"
    "\n"
    "Example:\n"
    "  FUSEGRAD_CC=clang fusegrad info\n";

static fg_expr square(const fg_expr *in, void *user)
{
    (void)user;
    return fg_square(in[0]);
}

/* Only running a kernel shows that the compiler, the assembler and the loader all work. */
static void try_compiler(json_t *report, fg_device *cpu)
{
    double x = 3, slope;
    bool ran = fg_value_and_grad_at(cpu, square, NULL, 1, &x, NULL, &slope) == FG_OK;
    const char *problem = ran ? fg_device_fallback_reason(cpu) : fg_last_error();
    json_put(report, "mode", json_string(!ran ? "failing" : problem ? "interpreted" : "compiled"));
    if (problem)
        json_put(report, "reason", json_from_text(problem));
}

/* On a device, or the default one for NULL. A report has "reason" if anything is amiss. */
static json_t *report_on(const char *name)
{
    fg_device *device;
    if (fg_device_open(&device, name) != FG_OK)
        return json_pack("{so sb so}", "name", json_from_text(name), "available", false, "reason",
                         json_from_text(fg_last_error()));

    json_t *report = json_pack("{ss sb}", "name", fg_device_name(device), "available", true);
    if (name && strcmp(name, "cpu") == 0)
        try_compiler(report, device);
    json_put(report, "description", json_from_text(fg_device_description(device)));
    fg_device_close(device);
    return report;
}

static const char *field(const json_t *report, const char *key)
{
    return json_string_value(json_object_get(report, key));
}

static bool is_available(const json_t *report)
{
    return json_is_true(json_object_get(report, "available"));
}

static json_t *report_on_devices(void)
{
    json_t *reports = json_array(), *gpu = report_on("cuda");
    for (int next = 1; is_available(gpu); next++) {
        json_array_append_new(reports, gpu);
        char name[32];
        snprintf(name, sizeof name, "cuda:%d", next);
        gpu = report_on(name);
    }
    if (json_array_size(reports) == 0) /* that there is no further GPU needs no reason */
        json_array_append(reports, gpu);
    json_decref(gpu);

    json_array_append_new(reports, report_on("cpu"));
    json_array_append_new(reports, report_on("interp"));
    return reports;
}

/* A labelled line, as "STATE", or "STATE: REASON". */
static void print_line(const char *label, const char *state, const char *reason)
{
    printf("%-9s", label);
    print_text(stdout, state);
    if (reason) {
        fputs(": ", stdout);
        print_text(stdout, reason);
    }
    putchar('\n');
}

static void print_plain(const json_t *devices, const json_t *preferred, const cache_summary *cache)
{
    print_line("fusegrad", fg_version(), NULL);
    print_line("default", is_available(preferred) ? field(preferred, "name") : "none",
               field(preferred, "reason"));

    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *report = json_array_get(devices, i);
        if (is_available(report))
            print_line(field(report, "name"), field(report, "description"), NULL);
        else
            print_line(field(report, "name"), "missing", field(report, "reason"));
        if (field(report, "mode")) {
            char state[64];
            snprintf(state, sizeof state, "kernels are %s", field(report, "mode"));
            print_line("", state, field(report, "reason"));
        }
    }

    if (cache) {
        printf("%-9s", "cache");
        print_cache_summary(cache);
    } else {
        print_line("cache", "unusable", failure_message());
    }
}

static void print_json(json_t *devices, json_t *preferred, const cache_summary *cache)
{
    json_print(json_pack("{ss sO sO so}", "version", fg_version(), "default", preferred, "devices",
                         devices, "cache",
                         cache ? cache_summary_json(cache)
                               : json_pack("{so}", "reason", json_from_text(failure_message()))));
}

static bool run(arguments args)
{
    bool json = false;
    if (!parse_options(&args, (const option_rule[]){{"json", .flag = &json}, {0}}))
        return false;
    if (args.count > 0)
        return misuse("unexpected argument %s", quote(args.words[0]).text);

    json_t *devices = report_on_devices(), *preferred = report_on(NULL);
    cache_summary summary;
    const cache_summary *cache = summarize_cache(&summary) ? &summary : NULL;
    if (json)
        print_json(devices, preferred, cache);
    else
        print_plain(devices, preferred, cache);

    fg_string_free(summary.directory);
    json_decref(preferred);
    json_decref(devices);
    return true;
}

const command info_command = {"info", "the devices, why any is missing, and the cache", help, run};
