#include "idx.h"

#include "try.h"

#include <endian.h>
#include <err.h>
#include <limits.h>
#include <zlib.h>

enum { UNSIGNED_BYTES = 8 };

static void read_exactly(gzFile file, void *to, size_t bytes, const char *path)
{
    if (gzfread(to, 1, bytes, file) != bytes)
        errx(EXIT_FAILURE, "%s is truncated or damaged", path);
}

static uint32_t read_number(gzFile file, const char *path)
{
    uint32_t number;
    read_exactly(file, &number, sizeof number, path);
    return be32toh(number);
}

fg_tensor *load_idx(fg_device *device, const char *folder, const char *name)
{
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s/%s.gz", folder, name);
    gzFile file = gzopen(path, "rb");
    if (!file && length < PATH_MAX) {
        path[length - 3] = '\0';
        file = gzopen(path, "rb");
    }
    if (!file)
        err(EXIT_FAILURE, "%s, or the same with .gz", path);

    const uint32_t magic = read_number(file, path), axes = magic & 0xff;
    if (magic >> 8 != UNSIGNED_BYTES || axes == 0)
        errx(EXIT_FAILURE, "%s is not an IDX file of bytes", path);
    const double items = read_number(file, path);
    double pixels = 1;
    for (uint32_t axis = 1; axis < axes; axis++)
        pixels *= read_number(file, path);
    if (!(items * pixels >= 1 && items * pixels <= INT_MAX))
        errx(EXIT_FAILURE, "%s is empty, or past the limit of 2 GiB", path);

    const int64_t shape[] = {(int64_t)items, (int64_t)pixels};
    const size_t bytes = (size_t)(shape[0] * shape[1]);
    void *data = malloc(bytes);
    if (!data)
        err(EXIT_FAILURE, "%s", path);
    read_exactly(file, data, bytes, path);
    if (gzgetc(file) >= 0 || gzclose(file) != Z_OK)
        errx(EXIT_FAILURE, "%s is damaged, or longer than its header says", path);

    fg_tensor *tensor;
    TRY(fg_tensor_create(&tensor, device, FG_U8, axes == 1 ? 1 : 2, shape, data));
    free(data);
    return tensor;
}
