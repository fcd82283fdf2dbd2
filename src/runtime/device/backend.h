/* The interface between the runtime and a kind of device. */
#ifndef FG_RUNTIME_DEVICE_BACKEND_H
#define FG_RUNTIME_DEVICE_BACKEND_H

#include "jit/emit/emit.h"
#include "jit/front/function.h"
#include "jit/ir/binding.h"
#include "jit/ir/template.h"
#include "src/base/integers.h"
#include "src/base/text.h"

#include <fusegrad/tensor.h>

enum { FG_ANY_ORDINAL = -1 };

_Static_assert((int)FG_MAX_AXES == (int)FG_MAX_RANK, "bindings have a stride for every axis");

typedef struct fg_backend fg_backend;

typedef struct fg_kernel {
    const fg_backend *backend; /* This is the device's, or the interpreter in its place. */
    void *code;                /* Only that back end knows what this is. */
    fg_footprint footprint;
} fg_kernel;

enum { FG_SCHEDULE_BYTES = 512 };

/* A scatter's units and their keys, sorted stably by key. */
typedef struct fg_order {
    const int32_t *keys, *units;
} fg_order;

/* The gradient of a gather: sums[key][i] is the sum of term i of the units that have that key, over
 * the pass's divisor. A unit is an item or a row. Counts fit in 32 bits, and every address is the
 * device's. */
typedef struct fg_scatter {
    void *sums;
    fg_dtype dtype;      /* The sums have this type, and the terms that of the pass. */
    const void *earlier; /* Unless this is NULL, it has the sums so far, which this adds to. */
    int64_t n_keys, n_units, width;

    /* The kernel writes these. Keys are in range, unless there is none to be in. */
    const int32_t *keys;
    const void *terms;
    int64_t unit_stride, term_stride; /* One of them is 1. */

    /* An index plan gives this, with INT32_MAX for a key that is negative or larger. Without a
     * plan it is NULL. */
    fg_order planned;
} fg_scatter;

/* The gradient of a dense input, to which a kernel adds at offsets that it computes. If each item
 * has entries of its own, that may be direct, and the back end only clears the tensor first.
 * Otherwise it keeps copies of all such sums in f64, each for a share of the items that the shapes
 * fix, and merges them afterwards. The parameter's binding is then an offset into a copy. */
typedef struct fg_dense_gradient {
    void *data;
    fg_dtype dtype;
    bool is_direct;
    int64_t size, first_sum;
    bool is_exclusive; /* Each item has entries of its own, so one copy would do for all. */
} fg_dense_gradient;

/* A pass is one run of a traced kernel over the items. */
typedef struct fg_pass {
    fg_signature *signature;
    fg_binding *bindings; /* Each parameter has one. */
    fg_kernel *kernel;

    /* Axes are merged where they can be, and listed innermost first. There is at least one; if
     * there is only one, a second of extent 1 follows it all the same. With rows there are at least
     * two, and the columns stay an axis of their own, which is the only one that sums can keep. */
    int rank;
    int64_t extents[FG_MAX_RANK];
    unsigned kept_axes; /* This has a bit for each axis that the FG_SCOPE_AXES outputs keep. */
    int n_axis_sums;    /* Those outputs have this many sums, as fg_sums_for() counts them. */
    int64_t count;      /* There are this many items. */
    int64_t n_rows;
    double divisor;
    const void *stored_divisor; /* Unless NULL, an earlier pass leaves the divisor here instead. */
    bool in_place;

    const fg_scatter *scatters; /* launch() runs these next, in order, and counts them. */
    int n_scatters;

    const fg_dense_gradient *dense;
    int n_dense;
    int64_t n_dense_sums; /* One copy has so many. */

    void *schedule; /* These FG_SCHEDULE_BYTES are the back end's own. */

    /* A kernel's workspace follows the scratch memory that it was scheduled with. */
    size_t workspace_offset;
    void *workspace; /* Each launch sets this anew. */
} fg_pass;

typedef enum fg_contents { FG_ZEROS, FG_ANYTHING } fg_contents;

/* The runtime holds the device's lock around all but open, close and the memory calls, which
 * may come from any thread at any time. */
struct fg_backend {
    const char *name;
    fg_processor processor;

    /* open() sets the device's state, description and target. Its ordinal may be FG_ANY_ORDINAL.
     * close() follows even if it fails. */
    fg_status (*open)(fg_device *device, int ordinal);
    void (*close)(fg_device *device);

    /* Memory is aligned for any vector. All four calls are ordered with launches, but only copies
     * are sure to have ended when they return. */
    bool uses_host_memory;
    fg_status (*allocate)(fg_device *device, size_t bytes, fg_contents contents, void **out);
    void (*release)(fg_device *device, void *memory);
    fg_status (*upload)(fg_device *device, void *to, const void *from, size_t bytes);
    fg_status (*download)(fg_device *device, void *to, const void *from, size_t bytes);

    /* Only a device that works apart from the host has these. */
    fg_status (*check_address)(fg_device *device, const void *memory);
    fg_status (*synchronize)(fg_device *device);
    void *(*stream)(const fg_device *device);
    fg_status (*set_stream)(fg_device *device, void *stream);
    fg_status (*precede)(fg_device *device, void *stream);
    /* This tells whether that stream or the device's own is being captured. */
    fg_status (*is_capturing)(fg_device *device, void *stream, bool *out);

    /* Such a device may share its memory with code on other streams. wait_quietly() waits for
     * the device's own work, and drain() for that of all streams. While its own stream is captured,
     * the first does nothing, and the second holds up later releases until it can be done. */
    void (*wait_quietly)(fg_device *device);
    void (*drain)(fg_device *device);
    fg_status (*trim)(fg_device *device); /* This gives released memory back to the system. */

    /* Such a device also has zeroed host memory that kernels can reach, at an address of their own.
     * A forked child must not touch it. */
    fg_status (*allocate_mapped)(fg_device *device, size_t bytes, void **on_host, void **on_device);
    void (*release_mapped)(fg_device *device, void *on_host);
    bool (*is_forked)(void);

    /* If there is one, this may reorder a pass's axes before its kernel is chosen. */
    void (*arrange)(const fg_device *device, fg_pass *pass);

    /* A back end without these two interprets: its code is the program itself. With no device,
     * aim() describes the processor that one on this host would have. */
    fg_status (*aim)(fg_target *target, const fg_device *device);
    fg_status (*compile)(fg_text *binary, const fg_source *source, const fg_program *program,
                         fg_device *device);
    fg_status (*load)(fg_device *device, const void *binary, size_t bytes, const fg_template *t,
                      void **code);
    void (*unload)(fg_device *device, void *code);

    /* Fills in the schedule, and gives the bytes of scratch memory that a launch needs. Scratch is
     * zero at first, and otherwise as the device's last launch with it left it. */
    size_t (*schedule)(const fg_device *device, fg_pass *pass);
    fg_status (*launch)(fg_device *device, const fg_pass *pass, void *scratch);

    /* For a scheduled pass whose footprint has a workspace, the bytes that all its threads need.
     * If the pass is a callback, `t` is the kernel that calls it, and otherwise NULL. */
    size_t (*workspace_bytes)(const fg_device *device, const fg_pass *pass, const fg_template *t);
};

extern const fg_backend fg_interp_backend, fg_cpu_backend, fg_cuda_backend;

/* Gives NULL if there is none. */
const fg_backend *fg_backend_named(const char *name, size_t length);

/* Makes another axis the innermost, as arrange() may. */
void fg_pass_move_inward(fg_pass *pass, int axis);

/* Whether an operand's every run along the innermost axis starts at a multiple of `bytes`. */
bool fg_pass_is_aligned(const fg_pass *pass, int slot, size_t bytes);

#endif
