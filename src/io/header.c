#include "src/io/io.h"

#include "src/base/base.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DAMAGED(...) FG_FAIL(FG_ERR_FORMAT, __VA_ARGS__)

static fg_status read_dtype(fg_dtype *dtype, const json_t *entry)
{
    const char *name = json_string_value(json_object_get(entry, "dtype"));
    if (!name)
        return DAMAGED("has no dtype");
    for (*dtype = 0; fg_stored_type_name(*dtype); ++*dtype) {
        if (strcmp(fg_stored_type_name(*dtype), name) == 0)
            return FG_OK;
    }
    return DAMAGED("has the type '%.40s', which is unknown to this library", name);
}

/* False unless `list` is an array of at most `room` whole numbers, none of them negative. */
static bool read_sizes(int64_t *sizes, int *count, int room, const json_t *list)
{
    if (!json_is_array(list) || json_array_size(list) > (size_t)room)
        return false;
    for (*count = 0; (size_t)*count < json_array_size(list); ++*count) {
        const json_t *size = json_array_get(list, (size_t)*count);
        sizes[*count] = json_integer_value(size);
        if (!json_is_integer(size) || sizes[*count] < 0)
            return false;
    }
    return true;
}

static fg_status read_entry(fg_stored_tensor *t, const json_t *entry)
{
    int64_t offsets[2], size;
    int count;
    FG_TRY(read_dtype(&t->dtype, entry));
    if (!read_sizes(t->shape.extents, &t->shape.rank, FG_MAX_RANK, json_object_get(entry, "shape")))
        return DAMAGED("needs a shape of at most %d whole numbers, none negative", FG_MAX_RANK);
    if (!read_sizes(offsets, &count, 2, json_object_get(entry, "data_offsets")) || count != 2 ||
        offsets[0] > offsets[1])
        return DAMAGED("needs data_offsets of two whole numbers in order, neither negative");
    if (fg_shape_size(&t->shape, fg_dtype_bytes(t->dtype), &size) != FG_OK)
        return DAMAGED("has the shape %s, whose size overflows", fg_describe(&t->shape).text);

    const int64_t bytes = size * (int64_t)fg_dtype_bytes(t->dtype);
    if (bytes != offsets[1] - offsets[0])
        return DAMAGED("is %s %s, which takes %" PRId64 " bytes, but its offsets span %" PRId64,
                       fg_dtype_name(t->dtype), fg_describe(&t->shape).text, bytes,
                       offsets[1] - offsets[0]);
    t->extent.begin = offsets[0];
    t->extent.end = offsets[1];
    return FG_OK;
}

fg_status fg_header_find(fg_stored_tensor *out, const fg_header *header, const char *name)
{
    FG_REQUIRE(name);
    const json_t *entry = json_object_get(header->tensors, name);
    if (!entry)
        return DAMAGED("there is no tensor '%.200s'", name);
    out->extent.name = name;
    return read_entry(out, entry) == FG_OK
               ? FG_OK
               : DAMAGED("the tensor '%.200s' %s", name, fg_last_error());
}

static int by_offsets(const void *left, const void *right)
{
    const fg_extent *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return a->end != b->end ? (a->end < b->end ? -1 : 1) : strcmp(a->name, b->name);
}

static fg_status check_tiling(const fg_header *header, int64_t data_bytes)
{
    int64_t covered = 0;
    for (const fg_extent *e = header->extents; e < header->extents + header->count; e++) {
        if (e->end > data_bytes)
            return DAMAGED("the tensor '%.200s' ends at byte %" PRId64 " of the data, but there "
                           "are only %" PRId64 ": the file may be truncated",
                           e->name, e->end, data_bytes);
        if (e->begin < covered)
            return DAMAGED("the tensors '%.200s' and '%.200s' overlap", e[-1].name, e->name);
        if (e->begin > covered)
            return DAMAGED("the %" PRId64 " bytes before '%.200s' belong to no tensor",
                           e->begin - covered, e->name);
        covered = e->end;
    }
    return covered == data_bytes
               ? FG_OK
               : DAMAGED("the last %" PRId64 " bytes belong to no tensor", data_bytes - covered);
}

static fg_status list_tensors(fg_header *header)
{
    const char *name;
    json_t *entry;
    header->extents = fg_allocate(json_object_size(header->tensors) + 1, sizeof *header->extents);
    if (!header->extents)
        return FG_ERR_NOMEM;
    json_object_foreach (header->tensors, name, entry) {
        fg_stored_tensor t;
        FG_TRY(fg_header_find(&t, header, name));
        header->extents[header->count++] = t.extent;
    }
    qsort(header->extents, (size_t)header->count, sizeof *header->extents, by_offsets);
    return FG_OK;
}

static fg_status list_metadata(fg_header *header)
{
    const char *key;
    json_t *value;
    if (header->metadata && !json_is_object(header->metadata) && !json_is_null(header->metadata))
        return DAMAGED("the metadata is not an object");
    header->keys = fg_allocate(json_object_size(header->metadata) + 1, sizeof *header->keys);
    if (!header->keys)
        return FG_ERR_NOMEM;
    json_object_foreach (header->metadata, key, value) {
        if (!json_is_string(value))
            return DAMAGED("the metadata '%.200s' is not text", key);
        header->keys[header->n_keys++] = key;
    }
    return FG_OK;
}

/* Each object or array costs the parser some 200 bytes. A tensor has three, in about 50 of text. */
static bool has_too_many_brackets(const char *text, size_t length)
{
    size_t count = 0;
    bool is_quoted = false;
    for (size_t i = 0; i < length; i += text[i] == '\\' ? 2 : 1) {
        is_quoted ^= text[i] == '"';
        count += !is_quoted && (text[i] == '{' || text[i] == '[');
    }
    return count > length / 16 + 1024;
}

fg_status fg_header_parse(fg_header *header, const char *text, size_t length, int64_t data_bytes)
{
    json_error_t error;
    if (has_too_many_brackets(text, length))
        return DAMAGED("the header has more objects and arrays than its tensors could");
    FG_TRY(fg_json_parse(&header->tensors, &error, text, length));
    if (!header->tensors)
        return DAMAGED("the header's JSON fails at byte %d: %s", error.position, error.text);
    if (!json_is_object(header->tensors))
        return DAMAGED("the header is not a JSON object");
    header->metadata = json_incref(json_object_get(header->tensors, FG_METADATA_KEY));
    json_object_del(header->tensors, FG_METADATA_KEY);
    FG_TRY(list_metadata(header));
    FG_TRY(list_tensors(header));
    return check_tiling(header, data_bytes);
}

void fg_header_free(fg_header *header)
{
    json_decref(header->tensors);
    json_decref(header->metadata);
    fg_free(header->extents);
    fg_free(header->keys);
}
