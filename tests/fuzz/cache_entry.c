/* An entry is used only as it was written, and clearing the cache spares every other file. An input
 * is a file's name, a line's end, and an image whose first three bytes say how to damage its entry.
 */
#include "src/runtime/cache/cache.h"
#include "target.h"

#include <fcntl.h>
#include <limits.h>
#include <regex.h>

static char folder[] = "/tmp/fusegrad-fuzz-XXXXXX";
static int folder_fd = -1;
static regex_t own_names;

static void remove_folder(void)
{
    rmdir(folder);
    regfree(&own_names);
}

static void damage_and_read(const uint8_t *data, size_t size)
{
    const fg_key key = {0, 1};
    const fg_text image = {(char *)data, size};
    fg_text read = {0};
    uint8_t byte = 0;
    fg_disk_cache_write(&image, key, "cpu");
    const int fd = openat(folder_fd, "00000000000000000000000000000001.cpu", O_RDWR | O_CLOEXEC);
    const off_t end = lseek(fd, 0, SEEK_END), at = data[0] * end / 256;
    PROMISE(pread(fd, &byte, 1, at) == 1);
    byte ^= data[1];
    PROMISE(pwrite(fd, &byte, 1, at) == 1 && ftruncate(fd, data[2] ? data[2] - 1 : end) == 0);
    const bool is_whole = !data[1] && lseek(fd, 0, SEEK_END) == end;
    close(fd);
    const bool may_hold_entry = memmem(data, size, &key, sizeof key); /* which a cut could bare */
    PROMISE(fg_disk_cache_read(&read, key, "cpu") == is_whole || (!is_whole && may_hold_entry));
    PROMISE(!is_whole || (read.length == size && memcmp(read.data, data, size) == 0));
    fg_text_free(&read);
}

static void check_entry(const fg_cache_entry *entry, void *user)
{
    (void)user;
    PROMISE(strlen(entry->key) == 32 && *entry->kind);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char name[NAME_MAX];
    const uint8_t *end = memchr(data, '\n', size);
    if (!end || data + size - end <= 3)
        return 0;
    if (folder_fd < 0) {
        PROMISE(mkdtemp(folder) && !setenv("FUSEGRAD_CACHE_DIR", folder, 1) &&
                !atexit(remove_folder));
        PROMISE(!regcomp(&own_names, "^[0-9a-f]{32}\\.(cpu|cuda|interp)(~.{6})?$", REG_EXTENDED));
        folder_fd = open(folder, O_RDONLY | O_CLOEXEC);
    }
    damage_and_read(end + 1, (size_t)(data + size - end - 1));

    snprintf(name, sizeof name, "%.*s", (int)(end - data), (const char *)data);
    const int fd =
        strchr(name, '/') ? -1 : openat(folder_fd, name, O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
    PROMISE(fg_cache_list(check_entry, NULL) == FG_OK && fg_cache_clear() == FG_OK);
    if (fd >= 0) {
        const bool is_own = regexec(&own_names, name, 0, NULL, 0) == 0;
        PROMISE(close(fd) == 0 && (unlinkat(folder_fd, name, 0) != 0) == is_own);
    }
    return 0;
}
