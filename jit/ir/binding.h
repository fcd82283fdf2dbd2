/* What a kernel's parameter stands for in one launch. CPU kernels include this file too. */
#ifndef FG_JIT_IR_BINDING_H
#define FG_JIT_IR_BINDING_H

enum { FG_MAX_AXES = 12 };

/* A scaled sum multiplies each term by this, and so cannot overflow. See jit/lower/means.c. */
#define FG_SUM_SCALE 0x1p-64f

typedef struct fg_binding {
    union {
        void *data;
        double number;
        long long integer; /* a number whose parameter is FG_I64 */
    };
    long long strides[FG_MAX_AXES]; /* in elements, innermost axis first; 0 where broadcast */
} fg_binding;

/* These stand for a real that can be no index. They are out of every range, and exact as doubles.
 */
#define FG_NAN_INDEX (-0x7ffffffffffffc00LL)
#define FG_FRACTIONAL_INDEX (-0x7ffffffffffff800LL)

/* A fault has these sources too: a loop's count that is out of range, and a while loop that has
 * passed its limit. */
enum { FG_FAULT_OF_COUNT = 30000, FG_FAULT_OF_STEPS };

/* The first index out of range that a device has met. Its kernels share one, which starts zeroed.
 */
typedef struct fg_fault {
    /* 0 for none, 1 for a label, else 2 + the table's position; negated if it is a row's. */
    long long source;
    long long position, value, limit;
    union {
        /* On the host, the kernel's threads call this. */
        void (*report)(struct fg_fault *, long long, long long, long long, long long);
        unsigned long long pending[9]; /* see jit/emit/cuda/prelude/fault.cuh */
    };
    int lock;
    int stops; /* The call has failed, so all its loops are to end soon. */

    /* On a GPU, the launches that have met one, and a second record that the host can read. */
    long long count;
    struct fg_fault *mailbox;
} fg_fault;

#endif
