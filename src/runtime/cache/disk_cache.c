/* An entry is a file named KEY.KIND that holds an image, then the key and the image's checksum.
 *
 * It holds code that will run, so only a file that no other user can have written is trusted. It
 * is written under another name and renamed, so processes need no lock; and it is not synced,
 * since the checksum catches one that a crash has torn. */
#include "src/base/base.h"
#include "src/base/text.h"
#include "src/runtime/cache/cache.h"
#include "src/runtime/device/backend.h"

#include <fusegrad/cache.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEY_DIGITS = 32, DEFAULT_MEGABYTES = 256 };

typedef struct trailer {
    fg_key key, checksum;
} trailer;

typedef struct path {
    char text[PATH_MAX];
} path;

static fg_status find_folder(path *folder)
{
    const char *base = fg_setting("FUSEGRAD_CACHE_DIR"), *below = "";
    if (!base && (base = fg_setting("XDG_CACHE_HOME")))
        below = "/fusegrad";
    if (!base && (base = fg_setting("HOME")))
        below = "/.cache/fusegrad";
    if (!base)
        return FG_FAIL(FG_ERR_IO, "there is no disk cache: set FUSEGRAD_CACHE_DIR or HOME");
    if (snprintf(folder->text, sizeof folder->text, "%s%s", base, below) >= PATH_MAX - 64)
        return FG_FAIL(FG_ERR_IO, "the path of the disk cache is too long");
    return FG_OK;
}

static bool find_entry(path *entry, fg_key key, const char *kind, const char *suffix)
{
    if (find_folder(entry) != FG_OK)
        return false;
    const size_t length = strlen(entry->text);
    snprintf(entry->text + length, sizeof entry->text - length,
             "/%016" PRIx64 "%016" PRIx64 ".%s%s", key.high, key.low, kind, suffix);
    return true;
}

fg_status fg_cache_directory(char **out)
{
    path folder;
    FG_REQUIRE_OUT(out);
    FG_TRY(find_folder(&folder));
    *out = fg_copy_string(folder.text, strlen(folder.text));
    return *out ? FG_OK : FG_ERR_NOMEM;
}

fg_status fg_cache_limit(uint64_t *bytes)
{
    long megabytes = DEFAULT_MEGABYTES;
    FG_REQUIRE(bytes);
    FG_TRY(fg_setting_number("FUSEGRAD_CACHE_MB", 0, 1 << 20, &megabytes));
    *bytes = (uint64_t)megabytes << 20;
    return FG_OK;
}

static bool is_trusted(int fd)
{
    struct stat file;
    uint64_t limit;
    return fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_uid == geteuid() &&
           !(file.st_mode & (S_IWGRP | S_IWOTH)) && fg_cache_limit(&limit) == FG_OK &&
           (uint64_t)file.st_size <= limit;
}

bool fg_disk_cache_read(fg_text *image, fg_key key, const char *kind)
{
    path entry;
    if (!find_entry(&entry, key, kind, ""))
        return false;
    const int fd = open(entry.text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;

    bool sound = is_trusted(fd) && fg_read_all(image, fd) && !image->failed &&
                 image->length >= sizeof(trailer);
    if (sound) {
        image->length -= sizeof(trailer);
        const trailer expected = {key, fg_key_of(image->data, image->length)};
        sound = memcmp(image->data + image->length, &expected, sizeof expected) == 0;
    }
    if (sound)
        futimens(fd, NULL); /* marks it as recently used */
    close(fd);
    return sound;
}

typedef struct file {
    char name[KEY_DIGITS + 32];
    uint64_t bytes;
    struct timespec used;
    bool is_whole; /* not one that is still being written, or whose writer died */
} file;

typedef struct listing {
    DIR *folder;
    fg_text files; /* an array of `file`, the most recently used first */
    size_t count;
} listing;

static const file *file_at(const listing *l, size_t i)
{
    return (const file *)l->files.data + i;
}

/* Whether the cache gave this name, which is all that it may list or remove. */
static bool recognize(file *f, const char *name)
{
    if (strspn(name, "0123456789abcdef") != KEY_DIGITS || name[KEY_DIGITS] != '.')
        return false;
    const char *kind = name + KEY_DIGITS + 1, *rest = kind + strcspn(kind, "~");
    f->is_whole = !*rest;
    return fg_backend_named(kind, (size_t)(rest - kind)) &&
           (f->is_whole || strlen(rest) == strlen("~XXXXXX")) &&
           snprintf(f->name, sizeof f->name, "%s", name) > 0;
}

static int by_recent_use(const void *left, const void *right)
{
    const struct timespec a = ((const file *)left)->used, b = ((const file *)right)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? 1 : -1;
    return (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

/* close_listing() follows, whatever the outcome. */
static fg_status open_listing(listing *l)
{
    path folder;
    *l = (listing){0};
    FG_TRY(find_folder(&folder));
    l->folder = opendir(folder.text);
    if (!l->folder)
        return errno == ENOENT ? FG_OK
                               : FG_FAIL(FG_ERR_IO, "cannot read the cache folder %s: %s",
                                         folder.text, strerror(errno));

    for (const struct dirent *entry; (entry = readdir(l->folder));) {
        file f;
        struct stat about;
        if (!recognize(&f, entry->d_name) ||
            fstatat(dirfd(l->folder), f.name, &about, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        f.bytes = (uint64_t)about.st_size;
        f.used = about.st_mtim;
        fg_text_append(&l->files, &f, sizeof f);
    }
    FG_TRY(fg_text_status(&l->files));
    l->count = l->files.length / sizeof(file);
    if (l->count > 0)
        qsort(l->files.data, l->count, sizeof(file), by_recent_use);
    return FG_OK;
}

static void close_listing(listing *l)
{
    if (l->folder)
        closedir(l->folder);
    fg_text_free(&l->files);
}

/* Keeps the most recently used entries that fit. */
static fg_status trim(uint64_t most_bytes, size_t most_entries)
{
    listing l;
    fg_status status = open_listing(&l);
    uint64_t bytes = 0;
    for (size_t i = 0; i < l.count; i++) {
        const file *f = file_at(&l, i);
        bytes += f->bytes;
        if ((bytes > most_bytes || i >= most_entries) &&
            unlinkat(dirfd(l.folder), f->name, 0) != 0 && errno != ENOENT)
            status =
                FG_FAIL(FG_ERR_IO, "cannot remove %s from the cache: %s", f->name, strerror(errno));
    }
    close_listing(&l);
    return status;
}

fg_status fg_cache_clear(void)
{
    return trim(0, 0);
}

fg_status fg_cache_list(fg_cache_visitor *visit, void *user)
{
    FG_REQUIRE(visit);
    listing l;
    const fg_status status = open_listing(&l);
    for (size_t i = 0; i < l.count; i++) {
        file f = *file_at(&l, i);
        f.name[KEY_DIGITS] = '\0';
        if (f.is_whole)
            visit(&(fg_cache_entry){f.name, f.name + KEY_DIGITS + 1, f.bytes, f.used.tv_sec}, user);
    }
    close_listing(&l);
    return status;
}

static void make_parents(path entry)
{
    for (char *slash = entry.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(entry.text, 0700); /* if this matters, creating the entry fails too */
    }
}

void fg_disk_cache_write(const fg_text *image, fg_key key, const char *kind)
{
    path entry, draft;
    uint64_t limit;
    if (!find_entry(&entry, key, kind, "") || !find_entry(&draft, key, kind, "~XXXXXX") ||
        fg_cache_limit(&limit) != FG_OK || image->length + sizeof(trailer) > limit)
        return;
    make_parents(entry);
    const int fd = mkostemp(draft.text, O_CLOEXEC);
    if (fd < 0)
        return;

    const trailer end = {key, fg_key_of(image->data, image->length)};
    bool written =
        fg_write_all(fd, image->data, image->length) && fg_write_all(fd, &end, sizeof end);
    written &= close(fd) == 0;
    if (written && rename(draft.text, entry.text) == 0)
        trim(limit, FG_MAX_CACHE_ENTRIES);
    else
        unlink(draft.text);
}
