#include "options.h"

#include "cli.h"
#include "report.h"
#include "text.h"

#include <fusegrad/call.h>

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CODE = 256 }; /* getopt_long() returns this plus an option's position */

const choice dtype_choices[] = {{"f32", FG_F32}, {"f64", FG_F64}, {0}};
const choice reduction_choices[] = {{"sum", FG_SUM}, {"mean", FG_MEAN}, {0}};

static bool choose(const option_rule *o, const char *word)
{
    for (const choice *c = o->choices; c->word; c++) {
        if (strcmp(c->word, word) == 0) {
            *o->chosen = c->value;
            return true;
        }
    }
    record_misuse("--%s takes %s", o->name, o->choices->word);
    for (const choice *c = o->choices + 1; c->word; c++)
        elaborate("%s%s", c[1].word ? ", " : " or ", c->word);
    elaborate(", not %s", quote(word).text);
    return false;
}

static bool apply(const option_rule *o, const char *value)
{
    if (o->flag)
        *o->flag = true;
    else if (o->text)
        *o->text = value;
    if (o->list) {
        word_list *l = o->list;
        l->words = reserve(l->words, &l->capacity, l->count + 1, sizeof *l->words);
        l->words[l->count++] = value;
    }
    return !o->chosen || choose(o, value);
}

/* Explain what getopt_long() has just refused. `word` is the last one that it stepped over. */
static bool refuse(const option_rule *options, const char *word)
{
    if (optopt >= FIRST_CODE) {
        const option_rule *o = &options[optopt - FIRST_CODE];
        return misuse("--%s %s", o->name, o->flag ? "takes no value" : "needs a value");
    }
    if (optopt)
        return misuse("unknown option '-%c'; put -- before a formula that starts with a minus",
                      optopt);
    return misuse("unknown option %s", quote(word).text);
}

bool parse_options(arguments *args, const option_rule *options)
{
    size_t count = 0;
    while (options[count].name)
        count++;
    struct option *known = allocate(count + 1, sizeof *known);
    bool *given = allocate(count, sizeof *given);
    for (size_t i = 0; i < count; i++)
        known[i] = (struct option){.name = options[i].name,
                                   .has_arg = options[i].flag ? no_argument : required_argument,
                                   .val = FIRST_CODE + (int)i};

    bool ok = true;
    for (int code; ok && (code = getopt_long(args->count, args->words, ":", known, NULL)) != -1;) {
        int i = code - FIRST_CODE;
        if (i < 0) {
            ok = refuse(options, args->words[optind - 1]);
        } else if (given[i] && !options[i].list) {
            ok = misuse("--%s is given twice", options[i].name);
        } else {
            given[i] = true;
            ok = apply(&options[i], optarg);
        }
    }
    args->count -= optind;
    args->words += optind;
    free(given);
    free(known);
    return ok;
}

bool asks_for_help(arguments args)
{
    for (int i = 0; i < args.count && strcmp(args.words[i], "--") != 0; i++)
        if (strcmp(args.words[i], "--help") == 0 || strcmp(args.words[i], "-h") == 0)
            return true;
    return false;
}
