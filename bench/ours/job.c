#include "job.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("fusegrad-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void require(fg_status status)
{
    if (status != FG_OK)
        die("%s", fg_last_error());
}

fg_tensor *append(tensor_list *list, fg_tensor *tensor)
{
    if (list->count == MAX_TENSORS)
        die("a job has more than %d tensors", MAX_TENSORS);
    return list->at[list->count++] = tensor;
}

fg_tensor *job_tensor(job *j, fg_dtype dtype, int rank, const int64_t *shape)
{
    fg_tensor *tensor;
    require(fg_tensor_create(&tensor, j->device, dtype, rank, shape, NULL));
    j->bytes += fg_tensor_bytes(tensor);
    return append(&j->owned, tensor);
}

fg_tensor *job_like(job *j, const fg_tensor *model)
{
    return job_tensor(j, fg_tensor_dtype(model), fg_tensor_rank(model), fg_tensor_shape(model));
}

fg_tensor *job_scalar(job *j, fg_dtype dtype)
{
    return job_tensor(j, dtype, 0, NULL);
}

fg_tensor *job_number(job *j, double value)
{
    fg_tensor *number;
    require(fg_tensor_number(&number, value));
    return append(&j->owned, number);
}

fg_tensor *job_element(job *j, fg_tensor *vector, int index)
{
    fg_tensor *element;
    require(fg_tensor_select(&element, vector, 0, index));
    return append(&j->owned, element);
}

fg_tensor *job_index_plan(job *j, fg_tensor *indices)
{
    fg_tensor *plan;
    require(fg_index_plan(&plan, indices));
    return append(&j->owned, plan);
}

static FILE *open_file(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (!file)
        die("%s: %s", path, strerror(errno));
    return file;
}

/* Not from malloc, which may keep a freed buffer resident, to be counted as the library's. */
static void *map_buffer(size_t bytes)
{
    void *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
        die("cannot map %zu bytes: %s", bytes, strerror(errno));
    return buffer;
}

/* NumPy has no bf16, so its bits come as u16. */
static fg_dtype dtype_in(const char *header, const char *path)
{
    static const struct {
        const char *code;
        fg_dtype dtype;
    } types[] = {{"'<f4'", FG_F32}, {"'<f8'", FG_F64}, {"'<u2'", FG_BF16}, {"'<i4'", FG_I32}};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (strstr(header, types[i].code))
            return types[i].dtype;
    die("%s: not an f32, f64, bf16 or i32 array", path);
}

/* A .npy file is ten bytes of preamble, one line that describes the array, then its elements. */
static fg_tensor *create_from_header(job *j, FILE *file, const char *path)
{
    static const char shape_key[] = "'fortran_order': False, 'shape': (";
    char header[256] = "";
    const bool has_header = fseek(file, 10, SEEK_SET) == 0 && fgets(header, sizeof header, file);
    char *cursor = strstr(header, shape_key);
    if (!has_header || !cursor)
        die("%s: not a row-major array", path);

    int64_t shape[FG_MAX_RANK];
    int rank = 0;
    for (cursor += strlen(shape_key); *cursor != ')' && rank < FG_MAX_RANK; rank++) {
        shape[rank] = strtoll(cursor, &cursor, 10);
        cursor += strspn(cursor, ", ");
    }
    return job_tensor(j, dtype_in(header, path), rank, shape);
}

static const char *input_path(char path[PATH_MAX], const job *j, int index)
{
    snprintf(path, PATH_MAX, "%s/input-%d.npy", j->folder, index);
    return path;
}

bool job_has_input(const job *j, int index)
{
    char path[PATH_MAX];
    return access(input_path(path, j, index), F_OK) == 0;
}

fg_tensor *job_load(job *j, int index)
{
    char path[PATH_MAX];
    FILE *file = open_file(input_path(path, j, index), "rb");
    fg_tensor *tensor = create_from_header(j, file, path);

    const size_t bytes = fg_tensor_bytes(tensor);
    void *elements = map_buffer(bytes);
    const size_t n_read = fread(elements, 1, bytes, file);
    if (n_read == bytes)
        require(fg_tensor_write(tensor, elements, bytes));
    else if (j->repeat && n_read > 0)
        j->repeat(tensor, elements, n_read);
    else
        die("%s: cannot read %zu bytes", path, bytes);
    munmap(elements, bytes);
    fclose(file);
    return tensor;
}

static void save(const fg_tensor *tensor, const char *path)
{
    const size_t bytes = fg_tensor_bytes(tensor);
    void *elements = map_buffer(bytes);
    require(fg_tensor_read(tensor, elements, bytes));

    FILE *file = open_file(path, "wb");
    if (fwrite(elements, 1, bytes, file) != bytes || fclose(file) != 0)
        die("%s: %s", path, strerror(errno));
    munmap(elements, bytes);
}

void job_save_results(const job *j)
{
    for (int k = 0; k < j->results.count; k++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/output-%d.bin", j->folder, k);
        save(j->results.at[k], path);
    }
}

void job_free(job *j)
{
    for (int k = 0; k < j->owned.count; k++)
        fg_tensor_free(j->owned.at[k]);
    fg_tape_free(j->tape);
    fg_pattern_free(j->pattern);
    fg_kv_cache_free(j->cache);
    fg_optimizer_free(j->optimizer);
    fg_layer_free(j->model);
    fg_function_free(j->addition);
    fg_function_free(j->function);
    fg_device_close(j->device);
}
