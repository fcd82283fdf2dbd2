#include "src/autograd/ops/builtin.h"
#include "src/base/base.h"

#include <string.h>

/* Entries are only ever added, at the front, so readers need no lock. */
typedef struct entry {
    fg_operation operation;
    const struct entry *next;
    char name[];
} entry;

static _Atomic(const entry *) registered;

static const fg_operation *find_builtin(const char *name)
{
    static const fg_operation *const families[] = {fg_traced_operations,  fg_formula_operations,
                                                   fg_product_operations, fg_attention_operations,
                                                   fg_rope_operations,    fg_reduction_operations,
                                                   fg_shape_operations,   NULL};
    for (const fg_operation *const *family = families; *family; family++) {
        for (const fg_operation *op = *family; op->name; op++) {
            if (strcmp(op->name, name) == 0)
                return op;
        }
    }
    return NULL;
}

static const fg_operation *find_from(const entry *e, const char *name)
{
    while (e && strcmp(e->name, name) != 0)
        e = e->next;
    return e ? &e->operation : NULL;
}

static bool is_builtin(const char *name)
{
    return strncmp(name, "fg.", 3) == 0;
}

const fg_operation *fg_operation_find(const char *name)
{
    if (!name)
        return NULL;
    return is_builtin(name) ? find_builtin(name) : find_from(registered, name);
}

bool fg_operation_exists(const char *name)
{
    return fg_operation_find(name);
}

static fg_status check(const fg_operation *operation)
{
    FG_REQUIRE(operation);
    FG_TRY(
        fg_check_struct_size("operation", operation->size, sizeof *operation, "FG_OPERATION_INIT"));
    FG_REQUIRE(operation->name);
    FG_REQUIRE(operation->infer);
    if (!*operation->name || is_builtin(operation->name))
        return FG_FAIL(FG_ERR_ARGUMENT,
                       "the name '%s' is empty, or starts with the library's 'fg.'",
                       operation->name);
    if (operation->n_inputs == 0)
        return FG_FAIL(FG_ERR_ARGUMENT, "%s needs at least one input", operation->name);
    if (operation->attribute_bytes > FG_MAX_ATTRIBUTE_BYTES)
        return FG_FAIL(FG_ERR_LIMIT, "%zu bytes of attributes are past the limit of %d",
                       operation->attribute_bytes, FG_MAX_ATTRIBUTE_BYTES);
    return operation->n_inputs == FG_ANY_INPUTS
               ? FG_OK
               : fg_check_count("inputs", operation->n_inputs, FG_MAX_INPUTS);
}

fg_status fg_operation_register(const fg_operation *operation)
{
    FG_TRY(check(operation));
    const size_t bytes = strlen(operation->name) + 1;
    entry *e = fg_allocate(1, sizeof *e + bytes);
    if (!e)
        return FG_ERR_NOMEM;
    e->operation = *operation;
    e->operation.name = memcpy(e->name, operation->name, bytes);
    for (e->next = registered; !find_from(e->next, e->name);) {
        if (atomic_compare_exchange_weak(&registered, &e->next, e))
            return FG_OK;
    }
    fg_free(e);
    return FG_FAIL(FG_ERR_ARGUMENT, "an operation is already registered as '%s'", operation->name);
}
