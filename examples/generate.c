/* Continue a list of token ids with a Llama-family model. generate.py does so for text. */
#include "arguments.h"
#include "generator.h"
#include "try.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>

static const char usage[] =
    "usage: generate FOLDER --tokens 1,2,3 [--steps N] [--json]\n"
    "                [--temperature T] [--top-p P] [--seed S] [--device NAME]\n"
    "FOLDER has a model as transformers saves it. Each new id is printed on a line, until the\n"
    "model ends the text or N have come: by default 256, or as many as its context has room for.\n"
    "With --tokens -, the list is a line of standard input.\n"
    "--json takes exactly N steps, and prints them with the logits that follow the prompt.\n"
    "The likeliest token is taken, unless there is a temperature; --top-p alone sets that to 1.\n";

typedef struct request {
    const char *folder, *device;
    char *tokens;
    int64_t steps; /* negative for the default */
    bool as_json;
    sampling how;
} request;

static request read_arguments(int argc, char **argv)
{
    static const struct option options[] = {{"tokens", required_argument, NULL, 't'},
                                            {"steps", required_argument, NULL, 'n'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"temperature", required_argument, NULL, 'T'},
                                            {"top-p", required_argument, NULL, 'p'},
                                            {"seed", required_argument, NULL, 's'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    request r = {.steps = -1, .how = {.temperature = -1, .top_p = 1}};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 't':
            r.tokens = optarg;
            break;
        case 'n':
            r.steps = whole_argument("--steps", optarg, 0, FG_MAX_TOKENS);
            break;
        case 'j':
            r.as_json = true;
            break;
        case 'T':
            r.how.temperature = real_argument("--temperature", optarg, 0, 1e6);
            break;
        case 'p':
            r.how.top_p = real_argument("--top-p", optarg, 0, 1);
            break;
        case 's':
            r.how.seed = (uint64_t)whole_argument("--seed", optarg, 0, LLONG_MAX);
            break;
        case 'd':
            r.device = optarg;
            break;
        default:
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option != 'h');
        }
    }
    if (argc - optind != 1 || !r.tokens)
        errx(EXIT_FAILURE, "it takes one folder, and --tokens\n%s", usage);
    if (r.how.temperature < 0)
        r.how.temperature = r.how.top_p < 1;
    r.folder = argv[optind];
    return r;
}

static int32_t *read_tokens(int64_t *count, char *list, int64_t vocabulary)
{
    char *line = NULL;
    if (strcmp(list, "-") == 0 && getline(&line, &(size_t){0}, stdin) < 0)
        errx(EXIT_FAILURE, "standard input has no tokens");
    list = line ? line : list;
    int32_t *tokens = calloc(strlen(list) + 1, sizeof *tokens);
    if (!tokens)
        err(EXIT_FAILURE, "--tokens");
    for (*count = 0; list; ++*count) {
        const long long id = whole_argument("a token id", strsep(&list, ","), 0, INT32_MAX);
        if (id >= vocabulary)
            errx(EXIT_FAILURE, "the token id %lld is past the vocabulary, which has %lld", id,
                 (long long)vocabulary);
        tokens[*count] = (int32_t)id;
    }
    free(line);
    return tokens;
}

/* The last new token is never fed, so it needs no room. */
static int64_t count_steps(int64_t asked, int64_t prompt, int64_t context)
{
    const int64_t room = context - prompt + 1, steps = asked >= 0 ? asked : room < 256 ? room : 256;
    if (prompt > context || steps > room)
        errx(EXIT_FAILURE,
             "the cache would be full: the model's context has %lld tokens, but the prompt has "
             "%lld and then come %lld steps",
             (long long)context, (long long)prompt, (long long)(steps > 0 ? steps : 0));
    return steps;
}

static bool ends_text(const fg_decoder_settings *s, int32_t token)
{
    bool ends = false;
    for (int i = 0; i < s->n_end_tokens; i++)
        ends |= s->end_tokens[i] == token;
    return ends;
}

static void stream(generator *g, request *r)
{
    for (int64_t step = 1; step <= r->steps; step++) {
        const int32_t token = draw(g, &r->how);
        if (printf("%d\n", token) < 0 || fflush(stdout) != 0 || ends_text(&g->settings, token))
            return;
        if (step < r->steps)
            feed(g, 1, &token);
    }
}

/* Nothing is printed until all has worked. */
static void print_json(generator *g, request *r)
{
    float *logits = calloc((size_t)g->settings.vocabulary, sizeof *logits);
    int32_t *tokens = calloc((size_t)r->steps + 1, sizeof *tokens);
    if (!logits || !tokens)
        err(EXIT_FAILURE, "the results");
    memcpy(logits, g->logits, (size_t)g->settings.vocabulary * sizeof *logits);
    for (int64_t step = 0; step < r->steps; step++) {
        if (step > 0)
            feed(g, 1, &tokens[step - 1]);
        tokens[step] = draw(g, &r->how);
    }

    fputs("{\"tokens\": [", stdout);
    for (int64_t i = 0; i < r->steps; i++)
        printf("%s%d", i ? ", " : "", tokens[i]);
    fputs("], \"logits\": [", stdout);
    for (int64_t i = 0; i < g->settings.vocabulary; i++)
        printf("%s%.9g", i ? ", " : "", logits[i]);
    puts("]}");
    free(logits);
    free(tokens);
}

int main(int argc, char **argv)
{
    request r = read_arguments(argc, argv);
    fg_device *device;
    fg_layer *model;
    TRY(fg_device_open(&device, r.device));
    TRY(fg_decoder_load(&model, r.folder, device, FG_F32, 0));

    fg_decoder_settings s = FG_DECODER_INIT(0, 0, 0, 0);
    TRY(fg_decoder_describe(model, &s));
    int64_t count;
    int32_t *prompt = read_tokens(&count, r.tokens, s.vocabulary);
    r.steps = count_steps(r.steps, count, s.context);
    generator g = start_generator(model, count + r.steps);
    feed(&g, count, prompt);
    (r.as_json ? print_json : stream)(&g, &r);
    if (fflush(stdout) != 0 || ferror(stdout))
        errx(EXIT_FAILURE, "the output could not be written");

    end_generator(&g);
    free(prompt);
    fg_layer_free(model);
    fg_device_close(device);
    return EXIT_SUCCESS;
}
