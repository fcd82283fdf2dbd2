/* Train a small language model on the bytes of any file, and let it write. */
#include "arguments.h"
#include "generator.h"
#include "progress.h"
#include "try.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <unistd.h>

enum { BYTES = 256, WIDTH = 128, BLOCKS = 4, HEADS = 4, CONTEXT = 256, BATCH = 8 };
enum { REPORT_STEPS = 100, PROMPT = 16, MAX_FILE_BYTES = 1 << 30 };

static const char usage[] =
    "usage: train_lm [--steps N] [--out FOLDER] [--seed S] FILE\n"
    "Trains for N steps in all, by default 1000. FOLDER, by default byte_model, gets the model as\n"
    "generate and transformers load it, and a checkpoint: every 100 steps, and on Ctrl-C.\n"
    "A run resumes from that checkpoint if it exists.\n";

typedef struct run {
    const char *file, *folder;
    int64_t steps;
    uint64_t seed;
    char checkpoint[PATH_MAX];
    unsigned char *text;
    int64_t length;
} run;

static void read_arguments(run *r, int argc, char **argv)
{
    static const struct option options[] = {{"steps", required_argument, NULL, 'n'},
                                            {"out", required_argument, NULL, 'o'},
                                            {"seed", required_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'n') {
            r->steps = whole_argument("--steps", optarg, 1, INT_MAX);
        } else if (option == 'o') {
            r->folder = optarg;
        } else if (option == 's') {
            r->seed = (uint64_t)whole_argument("--seed", optarg, 0, LLONG_MAX);
        } else {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option != 'h');
        }
    }
    if (argc - optind != 1)
        errx(EXIT_FAILURE, "it takes one file\n%s", usage);
    r->file = argv[optind];
}

static void read_text(run *r)
{
    FILE *file = fopen(r->file, "rb");
    for (size_t room = 1 << 16; file && !feof(file) && r->length <= MAX_FILE_BYTES; room *= 2) {
        unsigned char *larger = realloc(r->text, room + 1);
        if (!larger)
            err(EXIT_FAILURE, "%s", r->file);
        r->text = larger;
        r->length += (int64_t)fread(r->text + r->length, 1, room + 1 - (size_t)r->length, file);
        if (ferror(file))
            err(EXIT_FAILURE, "%s", r->file);
    }
    if (!file || fclose(file) != 0)
        err(EXIT_FAILURE, "%s", r->file);
    if (r->length < 2 || r->length > MAX_FILE_BYTES)
        errx(EXIT_FAILURE, "%s must have from 2 bytes to 1 GiB", r->file);
}

/* A sample is a window of the text, and its labels are the same window a byte later. */
static fg_loader *make_loader(const run *r, fg_device *device, int64_t window)
{
    const int64_t shape[] = {(r->length - 1) / window, window};
    fg_loader_settings settings = FG_LOADER_INIT(BATCH);
    fg_tensor *text, *data[2];
    fg_loader *loader;
    settings.seed = r->seed;
    TRY(fg_tensor_create(&text, device, FG_U8, 1, &r->length, r->text));
    for (int i = 0; i < 2; i++)
        TRY(fg_tensor_view(&data[i], text, i, 2, shape, NULL));
    TRY(fg_loader_create(&loader, 2, data, &settings));
    fg_tensor_free(data[0]);
    fg_tensor_free(data[1]);
    fg_tensor_free(text);
    return loader;
}

static fg_checkpoint set_up(const run *r, fg_device *device)
{
    fg_checkpoint parts = FG_CHECKPOINT_INIT(NULL, NULL, NULL, NULL);
    fg_decoder_settings settings = FG_DECODER_INIT(BYTES, WIDTH, BLOCKS, HEADS);
    settings.context = CONTEXT;
    settings.tied = true;
    TRY(fg_layer_decoder(&parts.model, &(fg_initializer){device, FG_F32, r->seed}, &settings));

    fg_optimizer_settings rule = FG_OPTIMIZER_INIT(FG_ADAMW, 3e-3);
    rule.beta2 = 0.99;
    rule.weight_decay = 0.1;
    rule.decay_matrices_only = true;
    rule.clip_norm = 1;
    rule.warmup_steps = r->steps / 20;
    rule.total_steps = r->steps;
    rule.final_rate = rule.rate / 10;
    TRY(fg_optimizer_for_layer(&parts.optimizer, parts.model, &rule));
    parts.loader = make_loader(r, device, r->length > CONTEXT ? CONTEXT : r->length - 1);
    TRY(fg_tape_create(&parts.tape, device, NULL));
    return parts;
}

static double take_step(const fg_checkpoint *parts)
{
    fg_tensor *const *batch = NULL;
    while (!batch)
        TRY(fg_loader_next(parts->loader, &batch));
    fg_tape_reset(parts->tape);
    const fg_var loss = fg_decoder_loss(parts->model, fg_var_input(parts->tape, batch[0]),
                                        fg_var_input(parts->tape, batch[1]));
    double value;
    TRY(fg_backward(loss));
    TRY(fg_optimizer_step(parts->optimizer));
    TRY(fg_var_read(loss, &value));
    return value;
}

static void save(const run *r, const fg_checkpoint *parts)
{
    TRY(fg_decoder_save(parts->model, r->folder));
    TRY(fg_checkpoint_save(parts, r->checkpoint));
}

/* FNV-1a, so that a checkpoint serves only the text and the seed that it came from. */
static unsigned fingerprint(const run *r)
{
    uint32_t hash = 2166136261u ^ (uint32_t)(r->seed ^ r->seed >> 32);
    for (int64_t i = 0; i < r->length; i++)
        hash = (hash ^ r->text[i]) * 16777619u;
    return hash;
}

/* Gives the number of steps that are done. A folder with some other model is left alone. */
static int64_t resume(run *r, const fg_checkpoint *parts)
{
    char config[PATH_MAX];
    double done;
    snprintf(config, sizeof config, "%s/config.json", r->folder);
    snprintf(r->checkpoint, sizeof r->checkpoint, "%s/checkpoint-%08x.safetensors", r->folder,
             fingerprint(r));
    if (access(r->checkpoint, F_OK) != 0) {
        if (access(config, F_OK) == 0)
            errx(EXIT_FAILURE,
                 "%s has a model but no checkpoint for this text and seed: name another with --out",
                 r->folder);
        save(r, parts);
        return 0;
    }
    TRY(fg_checkpoint_load(parts, r->checkpoint));
    TRY(fg_optimizer_read(parts->optimizer, FG_OPTIMIZER_STEPS, &done));
    printf("resuming from %s, with %.0f steps done\n", r->checkpoint, done);
    return (int64_t)done;
}

static void train(run *r, const fg_checkpoint *parts)
{
    double sum = 0, count = 0;
    catch_interrupts();
    for (int64_t step = resume(r, parts) + 1; step <= r->steps; step++) {
        sum += take_step(parts);
        show_progress("training", (double)step / (double)r->steps, sum / ++count);
        const bool stops = was_interrupted();
        if (step % REPORT_STEPS != 0 && step < r->steps && !stops)
            continue;
        hide_progress();
        save(r, parts);
        printf("step %lld of %lld: loss %.4f\n", (long long)step, (long long)r->steps, sum / count);
        fflush(stdout);
        sum = count = 0;
        if (stops)
            return;
    }
}

/* Goes on from the text's first bytes. Control characters are kept from the terminal. */
static void print_sample(const run *r, fg_layer *model)
{
    sampling how = {.temperature = 0.8, .top_p = 0.95, .seed = r->seed};
    generator g = start_generator(model, CONTEXT);
    printf("the model is in %s, and writes:\n\n", r->folder);
    for (int64_t i = 0; i < CONTEXT; i++) {
        const int32_t byte = i < PROMPT && i < r->length ? r->text[i] : draw(&g, &how);
        putchar(iscntrl(byte) && byte != '\n' && byte != '\t' ? ' ' : byte);
        feed(&g, 1, &byte);
    }
    putchar('\n');
    end_generator(&g);
}

int main(int argc, char **argv)
{
    run r = {.folder = "byte_model", .steps = 1000};
    fg_device *device;
    read_arguments(&r, argc, argv);
    read_text(&r);
    TRY(fg_device_open(&device, NULL));
    const fg_checkpoint parts = set_up(&r, device);
    train(&r, &parts);
    if (was_interrupted())
        printf("interrupted: run this again to resume from %s\n", r.checkpoint);
    else
        print_sample(&r, parts.model);

    fg_tape_free(parts.tape);
    fg_loader_free(parts.loader);
    fg_optimizer_free(parts.optimizer);
    fg_layer_free(parts.model);
    fg_device_close(device);
    free(r.text);
    return was_interrupted() ? 130 : EXIT_SUCCESS;
}
