/* generate and train_lm, run as a user would. */
#include "examples/generator.h"
#include "tests/autograd/rig.h"
#include "tests/cli/run.h"
#include "tests/lm/tiny.h"

#include <stdio.h>
#include <stdlib.h>

#define EXAMPLE(name, ...) run((invocation){WORDS(__VA_ARGS__), .program = "../../examples/" name})
#define GENERATE(...) EXAMPLE("generate", folder, __VA_ARGS__)

static fg_layer *model;
static const char *folder;

static void save_tiny(int64_t end_token)
{
    fg_decoder_settings s = tiny_settings();
    s.n_end_tokens = 1;
    s.end_tokens[0] = end_token;
    use_tape(ON_CPU);
    model = KEPT(fg_layer, make_tiny(&made, device, FG_F32, &s));
    folder = path_to("tiny");
    ASSERT_OK(fg_decoder_save(model, folder));
}

static const double *logits_after(int64_t count, const double *tokens)
{
    const fg_var all = fg_layer_forward(model, input(tensor_of(FG_I32, SHAPE(count), tokens)));
    return values_of(value_of(all)) + (count - 1) * TINY_VOCABULARY;
}

static int likeliest(const double *logits)
{
    int best = 0;
    for (int i = 1; i < TINY_VOCABULARY; i++)
        best = logits[i] > logits[best] ? i : best;
    return best;
}

START_TEST(generate_takes_the_likeliest_tokens)
{
    double text[9] = {1, 2, 3};
    save_tiny(-1);
    const double *first = logits_after(3, text);
    for (int i = 3; i < COUNT(text); i++)
        text[i] = likeliest(logits_after(i, text));
    save_tiny((int64_t)text[3]);

    json_t *reply = json_of(GENERATE("--tokens", "1,2,3", "--steps", "6", "--json"));
    const json_t *tokens = json_object_get(reply, "tokens"),
                 *logits = json_object_get(reply, "logits");
    ck_assert(json_array_size(tokens) == 6 && json_array_size(logits) == TINY_VOCABULARY);
    for (size_t i = 0; i < 6; i++)
        ck_assert_int_eq(json_integer_value(json_array_get(tokens, i)), (int)text[3 + i]);
    for (size_t i = 0; i < TINY_VOCABULARY; i++)
        ck_assert_double_eq_tol(json_number_value(json_array_get(logits, i)), first[i], 1e-5);

    char line[16];
    snprintf(line, sizeof line, "%d\n", (int)text[3]);
    ck_assert_str_eq(output_of(GENERATE("--tokens", " 1, 2 ,3")), line);
    const invocation piped = {WORDS(folder, "--tokens", "-"), "1,2,3\r\n",
                              .program = "../../examples/generate"};
    ck_assert_str_eq(output_of(run(piped)), line);
    ck_assert_str_eq(output_of(GENERATE("--tokens", "1,2,3", "--top-p", "0.01")), line);
}
END_TEST

START_TEST(draws_follow_the_temperature_and_top_p)
{
    enum { DRAWS = 20000 };
    save_tiny(-1);
    generator g = start_generator(model, 1);
    const double chances[] = {0.1, 0.5, 0.25, 0.15},
                 kept[] = {0, 0.5 / 0.9, 0.25 / 0.9, 0.15 / 0.9};
    for (int i = 0; i < TINY_VOCABULARY; i++)
        g.logits[i] = i < 4 ? (float)(2 * log(chances[i])) : -100;
    for (int cuts = 0; cuts < 2; cuts++) {
        sampling how = {.temperature = 2, .top_p = cuts ? 0.8 : 1};
        double shares[TINY_VOCABULARY] = {0};
        for (int i = 0; i < DRAWS; i++)
            shares[draw(&g, &how)] += 1.0 / DRAWS;
        for (int i = 0; i < 4; i++)
            ASSERT_CLOSE(shares[i], cuts ? kept[i] : chances[i], 0.07);
    }
    end_generator(&g);

    char first[256];
#define SAMPLE(seed) output_of(GENERATE("--tokens", "1", "--temperature", "1", "--seed", seed))
    snprintf(first, sizeof first, "%s", SAMPLE("1"));
    ck_assert_str_eq(SAMPLE("1"), first);
    ck_assert_str_ne(SAMPLE("2"), first);
}
END_TEST

START_TEST(generate_refuses_with_the_cause)
{
    save_tiny(-1);
    assert_refused(GENERATE("--tokens", "1,19"), 1, "19 is past the vocabulary");
    assert_refused(GENERATE("--tokens", "1,,2"), 1, "a token id is ''");
    assert_refused(GENERATE("--tokens", "1,2", "--steps", "64"), 1, "the cache would be full");
    assert_refused(GENERATE("--tokens", "1", "--top-p", "2"), 1, "--top-p is '2'");
    assert_refused(EXAMPLE("generate", path_to("none"), "--tokens", "1"), 1, "config.json");
    output_of(GENERATE("--tokens", "1,2", "--steps", "63"));
}
END_TEST

START_TEST(train_lm_learns_a_text_and_resumes)
{
    const char *text = write_file("text", "abcdefghijklmnopqrstuvwxyz");
    setenv("FUSEGRAD_DEVICE", "cpu", 1); /* the stand-in would take many minutes */
    folder = path_to("trained");
    ASSERT_CONTAINS(output_of(EXAMPLE("train_lm", "--steps", "30", "--out", folder, text)),
                    "step 30 of 30");
    ASSERT_CONTAINS(output_of(EXAMPLE("train_lm", "--steps", "60", "--out", folder, text)),
                    "with 30 steps done");
    ck_assert_str_eq(output_of(GENERATE("--tokens", "97,98", "--steps", "3")), "99\n100\n101\n");
    assert_refused(
        EXAMPLE("train_lm", "--out", folder, write_file("text", "bacdefghijklmnopqrstuvwxyz")), 1,
        "no checkpoint for this text");
    assert_refused(EXAMPLE("train_lm", write_file("empty", "")), 1, "from 2 bytes");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear_tape_rig);
    tcase_add_test(tests, generate_takes_the_likeliest_tokens);
    tcase_add_test(tests, draws_follow_the_temperature_and_top_p);
    tcase_add_test(tests, generate_refuses_with_the_cause);
    tcase_add_test(tests, train_lm_learns_a_text_and_resumes);
}
