/* A forward walk over the records finds what each variable depends on. A backward walk then
 * carries the loss's coefficient through sums and constant factors, down to the terms. */
#include "src/autograd/terms.h"

#include "src/autograd/ops/builtin.h"
#include "src/base/base.h"
#include "src/base/dtypes.h"

#include <string.h>

typedef struct fg_slot_facts {
    int source; /* A detached variable shares the facts of the slot that it came from. */

    /* What it depends on. Data that reaches it only through weighted means does not count. */
    const fg_weighted_mean *mean; /* the first, or NULL */
    bool has_parameter, has_batch;
    bool has_data;        /* This is the batch, or any other tensor that is no parameter. */
    bool is_some_samples; /* It is data, such as labels, of only a slice of the batch. */

    bool is_reached, is_summand;
    double coefficient;
} facts;

typedef struct walk {
    fg_terms *out;
    const fg_tape *tape;
    const fg_weighted_mean *means;
    int n_means, n_batch;
} walk;

static facts *facts_of(const walk *s, int slot)
{
    return &s->out->facts.at[s->out->facts.at[slot].source];
}

static facts *facts_at(const walk *s, const fg_record *record, int edge)
{
    return facts_of(s, s->tape->edges.at[record->first_edge + edge].slot);
}

static const fg_tensor *tensor_at(const walk *s, const fg_record *record, int edge)
{
    return s->tape->slots.at[s->tape->edges.at[record->first_edge + edge].slot].value;
}

static bool is_named(const fg_record *record, const char *name)
{
    return strcmp(record->operation->name, name) == 0;
}

static const fg_weighted_mean *mean_of(const walk *s, const fg_record *record)
{
    for (int i = 0; i < s->n_means; i++) {
        if (&s->tape->records.at[s->means[i].record] == record)
            return &s->means[i];
    }
    return NULL;
}

/* Forward */

/* A slot that no record wrote is a leaf, unless it has the tensor of an earlier slot. */
static void note_leaves(const walk *s)
{
    const fg_slot *slots = s->tape->slots.at;
    facts *all = s->out->facts.at;
    for (int i = 0; i < s->tape->slots.count; i++)
        all[i] = (facts){-1, .has_parameter = slots[i].is_parameter, .has_batch = i < s->n_batch,
                         .has_data = slots[i].value->device && !slots[i].is_parameter};
    for (int r = 0; r < s->tape->records.count; r++) {
        const fg_record *record = &s->tape->records.at[r];
        const fg_edge *outputs = s->tape->edges.at + record->first_edge + record->n_inputs;
        for (int i = 0; i < record->n_outputs; i++)
            all[outputs[i].slot].source = outputs[i].slot;
    }
    for (int i = 0; i < s->tape->slots.count; i++) {
        const bool is_lent = slots[i].value->lender == &s->tape->arena;
        const int end = !all[i].has_data ? 0 : is_lent ? i : s->n_batch;
        for (int other = 0; all[i].source < 0 && other < end; other++)
            all[i].source = slots[other].value == slots[i].value ? other : -1;
        all[i].source = all[i].source < 0 ? i : all[i].source;
    }
}

/* A mean times a figure of the batch, such as its count of labels, has been reweighted by hand. */
static bool reweights(const walk *s, const fg_record *record)
{
    const bool is_product = is_named(record, "fg.mul");
    if (!is_product && !is_named(record, "fg.div"))
        return false;
    for (int i = !is_product; i < 2; i++) {
        const facts *factor = facts_at(s, record, i);
        if (factor->has_batch && !factor->has_parameter && !factor->mean)
            return true;
    }
    return false;
}

/* In a batch of one sample, a loop over the samples slices the whole of it. */
static bool slices_samples(const walk *s, const fg_record *record)
{
    if (!is_named(record, "fg.slice") || facts_at(s, record, 0)->source >= s->n_batch ||
        fg_sliced_axis(s->tape->attributes.at + record->attributes) != 0)
        return false;
    const int64_t length = tensor_at(s, record, 1)->shape.extents[0];
    return length == 1 || length < tensor_at(s, record, 0)->shape.extents[0];
}

/* A mean over a slice of the samples, such as one sequence, has no counterpart in another batch.
 * So it is left to the rest of the loss. */
static void note_outputs(const walk *s, const fg_record *record)
{
    facts joined = {.is_some_samples = slices_samples(s, record)};
    for (int i = 0; i < record->n_inputs; i++) {
        const facts *input = facts_at(s, record, i);
        joined.mean = joined.mean ? joined.mean : input->mean;
        joined.has_parameter |= input->has_parameter;
        joined.has_batch |= input->has_batch;
        joined.has_data |= input->has_data;
        joined.is_some_samples |= input->is_some_samples;
    }
    if (mean_of(s, record) && !joined.is_some_samples)
        joined = (facts){.mean = mean_of(s, record), .has_parameter = joined.has_parameter};
    else if (joined.mean && reweights(s, record))
        joined.mean = NULL;
    joined.is_some_samples &= !joined.has_parameter && !is_named(record, "fg.concatenate");
    for (int i = 0; i < record->n_outputs; i++) {
        facts *output = facts_at(s, record, record->n_inputs + i);
        joined.source = output->source;
        *output = joined;
    }
}

/* Backward */

/* Gives each input's factor, if the record is a linear function of scalars. A number that is itself
 * a factor gets 0. */
static bool is_linear(double factors[2], const walk *s, const fg_record *record)
{
    if (record->n_inputs > 2 || record->n_outputs != 1)
        return false;
    const fg_tensor *a = tensor_at(s, record, 0), *b = tensor_at(s, record, record->n_inputs - 1);
    const fg_tensor *result = tensor_at(s, record, record->n_inputs);
    if (a->size != 1 || b->size != 1 || !fg_is_floating(result->dtype))
        return false;
    factors[0] = 1;
    factors[1] = is_named(record, "fg.sub") ? -1 : 1;
    if (is_named(record, "fg.mul") || is_named(record, "fg.div")) {
        const bool divides = is_named(record, "fg.div");
        factors[0] = b->device ? 0 : divides ? 1 / fg_number_of(b) : fg_number_of(b);
        factors[1] = a->device ? 0 : fg_number_of(a);
        return !b->device || (!a->device && !divides);
    }
    return is_named(record, "fg.add") || is_named(record, "fg.sub") ||
           is_named(record, "fg.cast") || is_named(record, "fg.reshape") ||
           is_named(record, "fg.reduce");
}

static void cross(const walk *s, const fg_record *record)
{
    facts *result = facts_at(s, record, record->n_inputs);
    bool is_reached = false, takes_mean = false, takes_batch = false;
    double factors[2];
    for (int i = 0; i < record->n_outputs; i++)
        is_reached |= facts_at(s, record, record->n_inputs + i)->is_reached;
    if (!is_reached || !result->mean)
        return;
    for (int i = 0; i < record->n_inputs; i++) {
        facts *input = facts_at(s, record, i);
        input->is_reached = true;
        takes_mean |= input->mean != NULL;
        takes_batch |= input->has_batch;
    }
    if (!takes_mean)
        return;
    if (!is_linear(factors, s, record)) {
        s->out->is_nonlinear = true;
        s->out->is_entangled |= takes_batch;
        return;
    }
    for (int i = 0; result->is_summand && i < record->n_inputs; i++) {
        facts *input = facts_at(s, record, i);
        input->is_summand |= factors[i] != 0 || input->mean;
        input->coefficient += factors[i] * result->coefficient;
    }
    result->is_summand = false;
}

static fg_status collect(const walk *s)
{
    fg_terms *out = s->out;
    for (int i = 0; i < s->tape->slots.count; i++) {
        const facts *own = &out->facts.at[i];
        fg_tensor *value = s->tape->slots.at[i].value;
        const bool is_mean = own->mean && own->mean->value == value;
        if (own->is_reached && is_mean)
            FG_TRY(FG_APPEND(out->means, *own->mean));
        if (own->is_summand && own->mean)
            FG_TRY(FG_APPEND(out->terms,
                             (fg_term){value, own->coefficient, own->mean->weights, is_mean}));
        else if (own->is_summand && out->rest != FG_REST_OF_DATA)
            out->rest = own->has_data ? FG_REST_OF_DATA : FG_REST_OF_PARAMETERS;
    }
    return FG_OK;
}

static void begin(fg_terms *out, fg_var loss, fg_rest rest)
{
    out->loss = fg_var_tensor(loss);
    out->terms.count = out->means.count = 0;
    out->rest = rest;
    out->is_nonlinear = out->is_entangled = false;
}

fg_status fg_terms_find(fg_terms *out, fg_var loss, int n_batch)
{
    const fg_tape *tape = loss.tape;
    const walk s = {out, tape, tape->mean_log->means.at, tape->mean_log->means.count, n_batch};
    begin(out, loss, s.n_means ? FG_NO_REST : FG_REST_OF_DATA);
    if (s.n_means == 0)
        return FG_OK;
    FG_TRY(FG_MAKE_ROOM(out->facts, tape->slots.count));
    note_leaves(&s);
    for (int r = 0; r < tape->records.count; r++)
        note_outputs(&s, &tape->records.at[r]);

    facts *root = facts_of(&s, loss.index);
    root->is_reached = root->is_summand = true;
    root->coefficient = 1;
    for (int r = tape->records.count; r-- > s.means[0].record;)
        cross(&s, &tape->records.at[r]);
    return collect(&s);
}

fg_status fg_terms_of_weight(fg_terms *out, fg_var loss, fg_var weight)
{
    begin(out, loss, FG_NO_REST);
    fg_tensor *weights = fg_var_tensor(weight);
    FG_TRY(FG_APPEND(out->means, (fg_weighted_mean){.value = out->loss, .weights = weights}));
    return FG_APPEND(out->terms, (fg_term){out->loss, 1, weights});
}

void fg_terms_free(fg_terms *terms)
{
    fg_free(terms->terms.at);
    fg_free(terms->means.at);
    fg_free(terms->facts.at);
}
