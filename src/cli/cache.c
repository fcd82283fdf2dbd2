/* fusegrad cache: list or clear the compiled kernels on disk. */
#include "command.h"

#include "cli.h"
#include "report.h"
#include "text.h"

#include <fusegrad/cache.h>

#include <inttypes.h>
#include <string.h>
#include <time.h>

static const char help[] =
    "Usage: fusegrad cache [list|clear] [--json]\n"
    "\n"
    "Compiled kernels are kept on disk, so that a later run need not compile them.\n"
    "\n"
    "  list    show them, the most recently used first (the default)\n"
    "  clear   remove them all, which is safe at any time\n"
    "  --json  print what is listed or was removed as JSON\n"
    "\n"
    "FUSEGRAD_CACHE_DIR names the folder, and FUSEGRAD_CACHE_MB limits its size.\n"
    "\n"
    "Example:\n"
    "  fusegrad cache list\n";

static void count_entry(const fg_cache_entry *entry, void *user)
{
    cache_summary *summary = user;
    summary->kernels++;
    summary->bytes += entry->bytes;
}

bool summarize_cache(cache_summary *out)
{
    *out = (cache_summary){0};
    return succeeded(fg_cache_directory(&out->directory)) &&
           succeeded(fg_cache_limit(&out->limit)) && succeeded(fg_cache_list(count_entry, out));
}

void print_cache_summary(const cache_summary *summary)
{
    printf("%" PRIu64 " kernel%s, %s of %s, in ", summary->kernels,
           summary->kernels == 1 ? "" : "s", format_bytes(summary->bytes).text,
           format_bytes(summary->limit).text);
    print_text(stdout, summary->directory);
    putchar('\n');
}

json_t *cache_summary_json(const cache_summary *summary)
{
    return json_pack("{so sI sI sI}", "directory", json_from_text(summary->directory), "kernels",
                     (json_int_t)summary->kernels, "bytes", (json_int_t)summary->bytes,
                     "limit_bytes", (json_int_t)summary->limit);
}

static void append_entry(const fg_cache_entry *entry, void *array)
{
    json_array_append_new(array, json_pack("{ss ss sI sI}", "key", entry->key, "kind", entry->kind,
                                           "bytes", (json_int_t)entry->bytes, "last_used",
                                           (json_int_t)entry->last_used));
}

static void print_entry(const fg_cache_entry *entry, void *user)
{
    (void)user;
    char date[32] = "?";
    struct tm local;
    if (localtime_r(&(time_t){entry->last_used}, &local))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S", &local);
    printf("%-32s  %-4s  %10s  %s\n", entry->key, entry->kind, format_bytes(entry->bytes).text,
           date);
}

static bool list_plain(const cache_summary *summary)
{
    if (summary->kernels > 0)
        printf("%-32s  %-4s  %10s  %s\n", "KEY", "KIND", "SIZE", "LAST USED");
    if (!succeeded(fg_cache_list(print_entry, NULL)))
        return false;
    print_cache_summary(summary);
    return true;
}

static bool list_json(const cache_summary *summary)
{
    json_t *document = cache_summary_json(summary), *entries = json_array();
    json_put(document, "entries", entries);
    if (!succeeded(fg_cache_list(append_entry, entries))) {
        json_decref(document);
        return false;
    }
    json_print(document);
    return true;
}

static bool clear(const cache_summary *before, bool json)
{
    if (!succeeded(fg_cache_clear()))
        return false;
    if (json) {
        json_print(cache_summary_json(before));
    } else {
        fputs("removed ", stdout);
        print_cache_summary(before);
    }
    return true;
}

static bool run(arguments args)
{
    bool json = false;
    if (!parse_options(&args, (const option_rule[]){{"json", .flag = &json}, {0}}))
        return false;
    const char *action = args.count > 0 ? args.words[0] : "list";
    bool clearing = strcmp(action, "clear") == 0;
    if (!clearing && strcmp(action, "list") != 0)
        return misuse("cache takes list or clear, not %s", quote(action).text);
    if (args.count > 1)
        return misuse("unexpected argument %s", quote(args.words[1]).text);

    cache_summary summary;
    bool ok = summarize_cache(&summary);
    if (ok && clearing)
        ok = clear(&summary, json);
    else if (ok)
        ok = json ? list_json(&summary) : list_plain(&summary);
    fg_string_free(summary.directory);
    return ok;
}

const command cache_command = {"cache", "list or clear the compiled kernels on disk", help, run};
