/* Writing a safetensors file. */
#include "src/base/base.h"
#include "src/base/text.h"
#include "src/io/io.h"
#include "src/tensor/tensor.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

enum {
    DATA_ALIGNMENT = 64,
    WIDEST_ELEMENT = 8, /* wider elements go first, so that each tensor is aligned for its type */
};

typedef struct contents {
    int count;
    const char *const *names;
    fg_tensor *const *tensors;
    int *order;
    fg_text head; /* the length and the header */
} contents;

static fg_status put_in_order(contents *c)
{
    for (int i = 0; i < c->count; i++) {
        if (!c->names || !c->names[i] || !c->tensors || !c->tensors[i])
            return FG_FAIL(FG_ERR_ARGUMENT, "names[%d] or tensors[%d] is NULL", i, i);
    }
    int *next = c->order = fg_allocate((size_t)c->count + 1, sizeof *c->order);
    if (!next)
        return FG_ERR_NOMEM;
    for (size_t size = WIDEST_ELEMENT; size > 0; size /= 2) {
        for (int i = 0; i < c->count; i++) {
            if (fg_dtype_bytes(c->tensors[i]->dtype) == size)
                *next++ = i;
        }
    }
    return FG_OK;
}

/* Takes over `value`, which is NULL if it could not be made. */
static fg_status put(json_t *object, const char *key, json_t *value, const char *what)
{
    const bool is_repeated = json_object_get(object, key);
    if (json_object_set_new(object, key, value) != 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "the %s '%.200s' is not UTF-8, or memory ran out", what,
                       key);
    return is_repeated ? FG_FAIL(FG_ERR_ARGUMENT, "the %s '%.200s' is there twice", what, key)
                       : FG_OK;
}

static fg_status add_metadata(json_t *header, int count, const char *const *keys,
                              const char *const *values)
{
    json_t *metadata = json_object();
    FG_TRY(put(header, FG_METADATA_KEY, metadata, "metadata"));
    for (int i = 0; i < count; i++) {
        if (!keys || !keys[i] || !values || !values[i])
            return FG_FAIL(FG_ERR_ARGUMENT, "keys[%d] or values[%d] is NULL", i, i);
        FG_TRY(put(metadata, keys[i], json_string(values[i]), "metadata"));
    }
    return FG_OK;
}

static json_t *entry_of(const fg_tensor *t, json_int_t begin, json_int_t end)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < t->shape.rank; axis++) {
        if (json_array_append_new(shape, json_integer(t->shape.extents[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return json_pack("{ss so s[II]}", "dtype", fg_stored_type_name(t->dtype), "shape", shape,
                     "data_offsets", begin, end);
}

static fg_status add_entries(json_t *header, const contents *c)
{
    json_int_t begin = 0, end;
    for (const int *i = c->order; i < c->order + c->count; i++, begin = end) {
        if (strcmp(c->names[*i], FG_METADATA_KEY) == 0)
            return FG_FAIL(FG_ERR_ARGUMENT, "the format reserves the name '%s'", FG_METADATA_KEY);
        if (__builtin_add_overflow(begin, fg_tensor_bytes(c->tensors[*i]), &end))
            return FG_FAIL(FG_ERR_LIMIT, "the tensors' sizes overflow");
        FG_TRY(put(header, c->names[*i], entry_of(c->tensors[*i], begin, end), "name"));
    }
    return FG_OK;
}

static fg_status encode(fg_text *head, const json_t *header)
{
    const size_t text_bytes = json_dumpb(header, NULL, 0, JSON_COMPACT);
    const uint64_t length =
        (uint64_t)fg_round_up((int64_t)(sizeof length + text_bytes), DATA_ALIGNMENT) -
        sizeof length;
    if (length > FG_MAX_HEADER_BYTES)
        return FG_FAIL(FG_ERR_LIMIT, "a header of %" PRIu64 " bytes is past the limit of %d",
                       length, FG_MAX_HEADER_BYTES);
    fg_text_append(head, &length, sizeof length);
    char *text = fg_text_extend(head, length);
    if (!text || !json_dumpb(header, memset(text, ' ', length), length, JSON_COMPACT) ||
        !text_bytes)
        return FG_FAIL(FG_ERR_NOMEM, "out of memory for the header");
    return FG_OK;
}

static fg_status write_bytes(int fd, const void *bytes, size_t length)
{
    return fg_write_all(fd, bytes, length) ? FG_OK : fg_system_error();
}

static fg_status write_tensor(int fd, const fg_tensor *t)
{
    const size_t bytes = fg_tensor_bytes(t);
    if (bytes == 0 || (t->device && t->device->backend->uses_host_memory && fg_tensor_is_packed(t)))
        return write_bytes(fd, t->data, bytes);
    void *copy = fg_allocate(bytes, 1);
    fg_status status = copy ? fg_tensor_read(t, copy, bytes) : FG_ERR_NOMEM;
    if (status == FG_OK)
        status = write_bytes(fd, copy, bytes);
    fg_free(copy);
    return status;
}

static fg_status write_contents(int fd, const void *context)
{
    const contents *c = context;
    FG_TRY(write_bytes(fd, c->head.data, c->head.length));
    for (int i = 0; i < c->count; i++)
        FG_TRY(write_tensor(fd, c->tensors[c->order[i]]));
    return FG_OK;
}

static fg_status save(const char *path, contents *c, json_t *header)
{
    FG_TRY(put_in_order(c));
    FG_TRY(add_entries(header, c));
    FG_TRY(encode(&c->head, header));
    return fg_replace_file(path, write_contents, c);
}

fg_status fg_safetensors_save(const char *path, int n_tensors, const char *const *names,
                              fg_tensor *const *tensors, int n_metadata, const char *const *keys,
                              const char *const *values)
{
    FG_REQUIRE(path);
    FG_TRY(fg_check_count("tensors", n_tensors, FG_MAX_HEADER_BYTES));
    FG_TRY(fg_check_count("keys", n_metadata, FG_MAX_HEADER_BYTES));
    contents c = {n_tensors, names, tensors};
    json_t *header = json_object();
    fg_status status = n_metadata ? add_metadata(header, n_metadata, keys, values) : FG_OK;
    if (status == FG_OK)
        status = save(path, &c, header);
    json_decref(header);
    fg_free(c.order);
    fg_text_free(&c.head);
    return status == FG_OK ? FG_OK : FG_FAIL(status, "cannot save %s: %s", path, fg_last_error());
}
