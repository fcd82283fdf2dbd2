/* Recovers the conductivity of a plate from temperature readings, by descent through the solve.
 *
 * The plate's rim is held at 0. Each of 16 probes heats it in turn, while all 16 read it. */
#include "try.h"

#include <err.h>
#include <math.h>

enum { SIDE = 32, CELLS = SIDE * SIDE, PROBES = 16, MAX_ENTRIES = 8 * CELLS, STEPS = 400 };
enum { PIXELS = 10, MARGIN = 30 };

/* An entry is its sign times the conductance between its two cells. Entries at one place add up. */
typedef struct mesh {
    int64_t count;
    int32_t rows[MAX_ENTRIES], columns[MAX_ENTRIES], cells[MAX_ENTRIES][2];
    double signs[MAX_ENTRIES];
} mesh;

typedef struct plate {
    fg_tape *tape;
    fg_pattern *pattern;
    fg_function *conductance, *roughness;
    fg_tensor *cells, *signs, *heat, *probes;
} plate;

static void add_entry(mesh *m, int row, int column, int other, double sign)
{
    m->rows[m->count] = m->cells[m->count][0] = row;
    m->columns[m->count] = column;
    m->cells[m->count][1] = other;
    m->signs[m->count++] = sign;
}

static void add_cell(mesh *m, int cell)
{
    for (int face = 0; face < 4; face++) {
        const int y = cell / SIDE + (face == 0) - (face == 1);
        const int x = cell % SIDE + (face == 2) - (face == 3);
        if (y < 0 || y == SIDE || x < 0 || x == SIDE) {
            add_entry(m, cell, cell, cell, 2); /* the rim is half a cell away */
        } else {
            add_entry(m, cell, cell, y * SIDE + x, 1);
            add_entry(m, cell, y * SIDE + x, y * SIDE + x, -1);
        }
    }
}

/* The field is the logarithm of the conductivity, and two half cells conduct in series. */
static fg_expr conductance(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr a = fg_take(in[0], fg_at(in[1], 0)), b = fg_take(in[0], fg_at(in[1], 1));
    return fg_div(fg_mul(2, in[2]), fg_add(fg_exp(fg_neg(a)), fg_exp(fg_neg(b))));
}

/* There are more cells than readings, so the smoothest field that explains them is preferred. */
static fg_expr roughness(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr step = fg_sub(fg_take(in[0], fg_at(in[1], 0)), fg_take(in[0], fg_at(in[1], 1)));
    return fg_mul(1e-4, fg_square(step));
}

static int probe_cell(int probe)
{
    return (probe / 4 * 7 + 5) * SIDE + probe % 4 * 7 + 5;
}

static plate make_plate(fg_device *device)
{
    static mesh m;
    static double heat[CELLS][PROBES];
    int32_t probes[PROBES];
    plate p;
    for (int cell = 0; cell < CELLS; cell++)
        add_cell(&m, cell);
    for (int i = 0; i < PROBES; i++)
        heat[probes[i] = probe_cell(i)][i] = 1;
    TRY(fg_tape_create(&p.tape, device, NULL));
    TRY(fg_pattern_from_triplets(&p.pattern, device, CELLS, CELLS, m.count, m.rows, m.columns));
    TRY(fg_trace(&p.conductance, conductance, 3, NULL));
    TRY(fg_trace(&p.roughness, roughness, 2, NULL));
    TRY(fg_tensor_create(&p.cells, device, FG_I32, 2, (int64_t[]){m.count, 2}, m.cells));
    TRY(fg_tensor_create(&p.signs, device, FG_F64, 1, &m.count, m.signs));
    TRY(fg_tensor_create(&p.heat, device, FG_F64, 2, (int64_t[]){CELLS, PROBES}, heat));
    TRY(fg_tensor_create(&p.probes, device, FG_I32, 1, (int64_t[]){PROBES}, probes));
    return p;
}

static void free_plate(const plate *p)
{
    fg_tape_free(p->tape);
    fg_pattern_free(p->pattern);
    fg_function_free(p->conductance);
    fg_function_free(p->roughness);
    fg_tensor_free(p->cells);
    fg_tensor_free(p->signs);
    fg_tensor_free(p->heat);
    fg_tensor_free(p->probes);
}

static fg_var readings_of(const plate *p, fg_var field)
{
    const fg_var inputs[] = {field, fg_var_input(p->tape, p->cells),
                             fg_var_input(p->tape, p->signs)};
    const fg_var values = fg_var_map(p->conductance, 3, inputs);
    const fg_var temperatures =
        fg_var_sparse_solve(p->pattern, values, fg_var_input(p->tape, p->heat));
    return fg_var_embedding(temperatures, fg_var_input(p->tape, p->probes));
}

static void descend(const plate *p, fg_tensor *estimate, fg_tensor *readings)
{
    fg_optimizer *adam;
    fg_optimizer_settings settings = FG_OPTIMIZER_INIT(FG_ADAM, 0.05);
    settings.total_steps = STEPS;
    TRY(fg_optimizer_create(&adam, 1, &estimate, &settings));
    for (int step = 0; step <= STEPS; step++) {
        fg_tape_reset(p->tape);
        const fg_var inputs[] = {fg_var_parameter(p->tape, estimate),
                                 fg_var_input(p->tape, p->cells)};
        const fg_var misfit =
            fg_var_mse(readings_of(p, inputs[0]), fg_var_input(p->tape, readings));
        TRY(fg_backward(fg_var_add(misfit, fg_var_loss(p->roughness, FG_MEAN, 2, inputs))));
        TRY(fg_optimizer_step(adam));
        if (step % 100 == 0) {
            double squares;
            TRY(fg_var_read(misfit, &squares));
            printf("step %3d: the readings are off by %.1e\n", step, sqrt(squares));
        }
    }
    fg_optimizer_free(adam);
}

static void draw_field(FILE *svg, int left, const char *title, const double *field)
{
    fprintf(svg, "<text x='%d' y='%d'>%s</text>\n", left, MARGIN - 9, title);
    fprintf(svg, "<g transform='translate(%d %d) scale(%d)'>\n", left, MARGIN, PIXELS);
    for (int cell = 0; cell < CELLS; cell++) {
        const double warm = fmin(fmax(field[cell], 0), 1), cool = fmin(fmax(-field[cell], 0), 1);
        fprintf(svg, "<rect x='%d' y='%d' width='1' height='1' fill='rgb(%.0f,%.0f,%.0f)'/>\n",
                cell % SIDE, cell / SIDE, 240 - 60 * warm - 210 * cool,
                240 - 210 * warm - 140 * cool, 240 - 200 * warm - 70 * cool);
    }
    for (int i = 0; i < PROBES; i++)
        fprintf(svg, "<circle cx='%d.5' cy='%d.5' r='0.3'/>\n", probe_cell(i) % SIDE,
                probe_cell(i) / SIDE);
    fputs("</g>\n", svg);
}

static void draw(FILE *svg, const double *truth, const double *estimate)
{
    const int size = SIDE * PIXELS;
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-size='14' "
            "font-family='sans-serif' shape-rendering='crispEdges'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            2 * size + 3 * MARGIN, size + 2 * MARGIN);
    draw_field(svg, MARGIN, "Truth", truth);
    draw_field(svg, size + 2 * MARGIN, "Estimate", estimate);
    fprintf(svg,
            "<text x='%d' y='%d'>Conductivity from 0.37 (blue) to 2.7 (red). Dots are probes."
            "</text>\n</svg>\n",
            MARGIN, size + MARGIN + 20);
}

static double bump(int cell, double x, double y)
{
    const div_t place = div(cell, SIDE);
    return exp(-(pow(place.rem - x, 2) + pow(place.quot - y, 2)) / 50);
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] == '-')
        errx(2, "usage: conductivity PICTURE.svg");
    FILE *svg = fopen(argv[1], "w");
    if (!svg)
        err(EXIT_FAILURE, "%s", argv[1]);
    double truth[CELLS], estimate[CELLS], error = 0, size = 0;
    for (int cell = 0; cell < CELLS; cell++)
        truth[cell] = bump(cell, 10, 11) - bump(cell, 22, 20);

    fg_device *device;
    fg_tensor *field, *readings;
    TRY(fg_device_open(&device, NULL));
    const plate p = make_plate(device);
    TRY(fg_tensor_create(&field, device, FG_F64, 1, (int64_t[]){CELLS}, truth));
    TRY(fg_tensor_create(&readings, device, FG_F64, 2, (int64_t[]){PROBES, PROBES}, NULL));
    TRY(fg_tensor_copy(readings, fg_var_tensor(readings_of(&p, fg_var_input(p.tape, field)))));

    TRY(fg_tensor_write(field, (double[CELLS]){0}, sizeof estimate));
    descend(&p, field, readings);
    TRY(fg_tensor_read(field, estimate, sizeof estimate));
    draw(svg, truth, estimate);
    if (fclose(svg) != 0)
        err(EXIT_FAILURE, "%s", argv[1]);
    for (int cell = 0; cell < CELLS; cell++) {
        error = hypot(error, estimate[cell] - truth[cell]);
        size = hypot(size, truth[cell]);
    }
    printf("the field is off by %.0f%%, and is drawn in %s\n", 100 * error / size, argv[1]);

    free_plate(&p);
    fg_tensor_free(field);
    fg_tensor_free(readings);
    fg_device_close(device);
    return error < 0.25 * size ? EXIT_SUCCESS : EXIT_FAILURE;
}
