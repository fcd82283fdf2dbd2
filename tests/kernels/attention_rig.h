/* What the suites of attention share: seeded trials, and a dense reference in f64.
 *
 * Every trial has NaN wherever attention must not look: in the keys and values that no query sees,
 * in the queries that see no key and their cotangents, and in the gaps of views. */
#ifndef FG_TESTS_KERNELS_ATTENTION_RIG_H
#define FG_TESTS_KERNELS_ATTENTION_RIG_H

#include "tests/structure/rig.h"

typedef enum storage {
    HEADS_FIRST,
    TOKENS_FIRST,   /* as [batch, tokens, heads, size] */
    MISALIGNED,     /* with one element before each token */
    FEATURES_FIRST, /* as [batch, heads, size, tokens], and the tokens run backward */
} storage;

/* What a kernel is compiled for. */
typedef struct flavour {
    fg_dtype queries, cache, results; /* the last is that of the output and its cotangent */
    int64_t size, value_size;
    storage storage;
} flavour;

/* How much is padded differs between the sequences of a batch. */
typedef enum padding { UNPADDED, ON_THE_RIGHT, ON_THE_LEFT, IN_HOLES, ALL_OF_THE_FIRST } padding;

/* What needs no new kernel. */
typedef struct scene {
    int64_t batches, heads, kv_heads, queries, keys;
    bool causal;
    int64_t window;
    padding padding;
    const double *offsets; /* for each sequence, or NULL */
    double scale;
    int missing_axes;
} scene;

typedef struct site {
    int64_t batch, head, query, position, key;
} site;

/* A score, its slope in the raw one, and that in one element of the callback's first own input. */
typedef struct rescored {
    double score, slope;
    int64_t element;
    double own_slope;
} rescored;

/* A score callback once more, in plain arithmetic. `own` has the values of its own inputs. */
typedef rescored twin(double score, const site *at, const scene *s, double *const *own);

enum { MAX_OWN_INPUTS = 3 };

typedef struct trial {
    flavour flavour;
    scene scene;
    fg_scoring scoring;
    twin *twin;
    fg_tensor *q, *k, *v, *output, *statistics, *cotangent, *grad_q, *grad_k, *grad_v;
    fg_tensor *own_grads[MAX_OWN_INPUTS];
} trial;

/* Values lie in [-2, 2], and results are blank. */
trial set_up(flavour f, scene s);

/* The inputs end at the first NULL, and must outlast the trial. */
void score_with(trial *t, fg_callback *callback, twin *plain, fg_tensor *const *own);

fg_status run_forward(const trial *t);
fg_status run_backward(const trial *t);

/* Both plant the NaNs, run, and hold each element to a bound on its rounding errors. The second
 * goes on to those gradients that are not NULL. */
void assert_forward_is_right(const trial *t);
void assert_is_right(const trial *t);

void write_values(fg_tensor *tensor, const double *values);

#endif
