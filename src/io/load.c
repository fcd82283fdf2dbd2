/* An open safetensors file, and the tensors that come from it. */
#include "src/io/io.h"

#include "src/base/base.h"
#include "src/base/text.h"
#include "src/tensor/tensor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Smaller tensors are never mapped, since a process may have only some 65,000 mappings. */
enum { LEAST_MAPPED_BYTES = 1 << 16 };

struct fg_safetensors {
    int fd;
    struct stat when_opened;
    int64_t data_start;
    fg_header header;
    char path[];
};

static fg_status with_path(const fg_safetensors *file, fg_status status)
{
    return status == FG_OK ? FG_OK : FG_FAIL(status, "%s: %s", file->path, fg_last_error());
}

static size_t into_page(uintptr_t address)
{
    return address % (uintptr_t)sysconf(_SC_PAGESIZE);
}

/* The header no longer describes a file that has been rewritten in place. */
static fg_status check_unchanged(const fg_safetensors *file)
{
    const struct stat *then = &file->when_opened;
    struct stat now;
    if (fstat(file->fd, &now) != 0)
        return fg_system_error();
    if (now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == then->st_mtim.tv_nsec)
        return FG_OK;
    return FG_FAIL(FG_ERR_FORMAT, "the file has been %s since it was opened",
                   now.st_size < then->st_size ? "truncated" : "rewritten");
}

static fg_status read_at(char *out, const fg_safetensors *file, int64_t offset, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = pread(file->fd, out + done, bytes - done, offset + (int64_t)done);
        if (count == 0)
            return FG_FAIL(FG_ERR_FORMAT, "the file has been truncated since it was opened");
        if (count < 0 && errno != EINTR)
            return fg_system_error();
        done += count > 0 ? (size_t)count : 0;
    }
    return check_unchanged(file);
}

static fg_status map(char **out, const fg_safetensors *file, int64_t offset, size_t bytes)
{
    FG_TRY(check_unchanged(file));
    const size_t lead = into_page((uintptr_t)offset);
    char *pages = mmap(NULL, lead + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                       file->fd, offset - (int64_t)lead);
    if (pages == MAP_FAILED)
        return fg_system_error();
    *out = pages + lead;
    return FG_OK;
}

static void unmap(char *data, size_t bytes)
{
    const size_t lead = into_page((uintptr_t)data);
    munmap(data - lead, lead + bytes);
}

static fg_status read_length(uint64_t *length, int fd, int64_t file_bytes)
{
    const ssize_t count = pread(fd, length, sizeof *length, 0);
    if (count < 0)
        return fg_system_error();
    if (count != sizeof *length)
        return FG_FAIL(FG_ERR_FORMAT, "it has only %zd bytes, too few for a safetensors file",
                       count);
    if (*length > (uint64_t)(file_bytes - count))
        return FG_FAIL(FG_ERR_FORMAT,
                       "its header would have %" PRIu64 " bytes, but the whole file has %" PRId64
                       ": it is truncated, or is not a safetensors file",
                       *length, file_bytes);
    if (*length > FG_MAX_HEADER_BYTES)
        return FG_FAIL(FG_ERR_LIMIT, "its header of %" PRIu64 " bytes is past the limit of %d",
                       *length, FG_MAX_HEADER_BYTES);
    return FG_OK;
}

static fg_status read_header(fg_safetensors *file)
{
    const struct stat *about = &file->when_opened;
    uint64_t length;
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait */
    if (file->fd < 0 || fstat(file->fd, &file->when_opened) != 0)
        return fg_system_error();
    if (!S_ISREG(about->st_mode))
        return FG_FAIL(FG_ERR_IO, "it is not a regular file");
    FG_TRY(read_length(&length, file->fd, about->st_size));
    file->data_start = (int64_t)(sizeof length + length);

    char *text = fg_allocate(length + 1, 1);
    fg_status status = text ? read_at(text, file, sizeof length, length) : FG_ERR_NOMEM;
    if (status == FG_OK)
        status = fg_header_parse(&file->header, text, length, about->st_size - file->data_start);
    fg_free(text);
    return status;
}

fg_status fg_safetensors_open(fg_safetensors **out, const char *path)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(path);
    const size_t path_bytes = strlen(path) + 1;
    fg_safetensors *file = fg_allocate(1, sizeof *file + path_bytes);
    if (!file)
        return FG_ERR_NOMEM;
    memcpy(file->path, path, path_bytes);
    const fg_status status = with_path(file, read_header(file));
    if (status == FG_OK)
        *out = file;
    else
        fg_safetensors_close(file);
    return status;
}

void fg_safetensors_close(fg_safetensors *file)
{
    if (!file)
        return;
    if (file->fd >= 0)
        close(file->fd);
    fg_header_free(&file->header);
    fg_free(file);
}

int fg_safetensors_count(const fg_safetensors *file)
{
    return file ? file->header.count : 0;
}

const char *fg_safetensors_name(const fg_safetensors *file, int index)
{
    return file && index >= 0 && index < file->header.count ? file->header.extents[index].name
                                                            : NULL;
}

const char *fg_safetensors_metadata_key(const fg_safetensors *file, int index)
{
    return file && index >= 0 && index < file->header.n_keys ? file->header.keys[index] : NULL;
}

const char *fg_safetensors_metadata(const fg_safetensors *file, const char *key)
{
    return file && key ? json_string_value(json_object_get(file->header.metadata, key)) : NULL;
}

fg_status fg_safetensors_describe(const fg_safetensors *file, const char *name, fg_dtype *dtype,
                                  int *rank, int64_t *shape)
{
    fg_stored_tensor t;
    FG_REQUIRE(file);
    FG_TRY(with_path(file, fg_header_find(&t, &file->header, name)));
    if (dtype)
        *dtype = t.dtype;
    if (rank)
        *rank = t.shape.rank;
    if (shape)
        memcpy(shape, t.shape.extents, (size_t)t.shape.rank * sizeof *shape);
    return FG_OK;
}

static void release_mapping(const fg_tensor *t)
{
    unmap(t->data, fg_tensor_bytes(t));
}

static size_t bytes_of(const fg_stored_tensor *t)
{
    return (size_t)(t->extent.end - t->extent.begin);
}

static fg_status load_mapped(fg_tensor **out, const fg_safetensors *file, const fg_stored_tensor *t,
                             fg_device *device)
{
    char *data = NULL;
    FG_TRY(map(&data, file, file->data_start + t->extent.begin, bytes_of(t)));
    const fg_status status =
        fg_tensor_wrap(out, device, t->dtype, t->shape.rank, t->shape.extents, NULL, data);
    if (status == FG_OK)
        (*out)->release = release_mapping;
    else
        unmap(data, bytes_of(t));
    return status;
}

static fg_status load_on_host(fg_tensor **out, const fg_safetensors *file,
                              const fg_stored_tensor *t, fg_device *device)
{
    FG_TRY(fg_tensor_create(out, device, t->dtype, t->shape.rank, t->shape.extents, NULL));
    const fg_status status =
        read_at((*out)->data, file, file->data_start + t->extent.begin, bytes_of(t));
    if (status != FG_OK) {
        fg_tensor_free(*out);
        *out = NULL;
    }
    return status;
}

/* Copying from a mapping would save this buffer, but a truncation would then end the process. */
static fg_status load_through_host(fg_tensor **out, const fg_safetensors *file,
                                   const fg_stored_tensor *t, fg_device *device)
{
    char *data = fg_allocate(bytes_of(t) + 1, 1);
    fg_status status =
        data ? read_at(data, file, file->data_start + t->extent.begin, bytes_of(t)) : FG_ERR_NOMEM;
    if (status == FG_OK)
        status = fg_tensor_create(out, device, t->dtype, t->shape.rank, t->shape.extents,
                                  bytes_of(t) > 0 ? data : NULL);
    fg_free(data);
    return status;
}

static fg_status load(fg_tensor **out, const fg_safetensors *file, const char *name,
                      fg_device *device, bool may_map)
{
    fg_stored_tensor t;
    FG_TRY(fg_header_find(&t, &file->header, name));
    if (!device->backend->uses_host_memory)
        return load_through_host(out, file, &t, device);
    const bool is_aligned =
        (size_t)(file->data_start + t.extent.begin) % fg_dtype_bytes(t.dtype) == 0;
    return may_map && is_aligned && bytes_of(&t) >= LEAST_MAPPED_BYTES
               ? load_mapped(out, file, &t, device)
               : load_on_host(out, file, &t, device);
}

fg_status fg_safetensors_load(fg_tensor **out, const fg_safetensors *file, const char *name,
                              fg_device *device)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(file);
    FG_REQUIRE(device);
    return with_path(file, load(out, file, name, device, false));
}

fg_status fg_safetensors_map(fg_tensor **out, const fg_safetensors *file, const char *name,
                             fg_device *device)
{
    FG_REQUIRE_OUT(out);
    FG_REQUIRE(file);
    FG_REQUIRE(device);
    return with_path(file, load(out, file, name, device, true));
}

const char *fg_safetensors_path(const fg_safetensors *file)
{
    return file->path;
}

bool fg_safetensors_has(const fg_safetensors *file, const char *name)
{
    return json_object_get(file->header.tensors, name);
}

fg_status fg_safetensors_compare(bool *is_same, const fg_safetensors *file, const char *name,
                                 const fg_safetensors *other_file, const char *other_name)
{
    fg_stored_tensor a, b;
    FG_TRY(with_path(file, fg_header_find(&a, &file->header, name)));
    FG_TRY(with_path(other_file, fg_header_find(&b, &other_file->header, other_name)));
    *is_same = a.dtype == b.dtype && fg_shapes_equal(&a.shape, &b.shape);

    enum { CHUNK = 1 << 14 };
    char data[CHUNK], other[CHUNK];
    for (int64_t at = 0, bytes = (int64_t)bytes_of(&a); *is_same && at < bytes; at += CHUNK) {
        const size_t count = (size_t)(bytes - at < CHUNK ? bytes - at : CHUNK);
        FG_TRY(with_path(file, read_at(data, file, file->data_start + a.extent.begin + at, count)));
        FG_TRY(with_path(other_file, read_at(other, other_file,
                                             other_file->data_start + b.extent.begin + at, count)));
        *is_same = memcmp(data, other, count) == 0;
    }
    return FG_OK;
}
