/* In place of libFuzzer: runs a target on each file of a folder. */
#include "src/base/text.h"
#include "target.h"

#include <dirent.h>
#include <fcntl.h>

int main(int argc, char **argv)
{
    int count = 0;
    DIR *folder = argc == 2 ? opendir(argv[1]) : NULL;
    PROMISE(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        fg_text seed = {0};
        if (entry->d_name[0] == '.')
            continue;
        fprintf(stderr, "%s\n", entry->d_name);
        const int fd = openat(dirfd(folder), entry->d_name, O_RDONLY | O_CLOEXEC);
        PROMISE(fd >= 0 && fg_read_all(&seed, fd) && close(fd) == 0);
        LLVMFuzzerTestOneInput((const uint8_t *)seed.data, seed.length);
        fg_text_free(&seed);
        count++;
    }
    closedir(folder);
    return count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
