/* A linear layer, silu(x·wᵀ + bias), and its gradients.
 *
 * The bias and the activation are an ordinary callback. It is compiled into the product, which
 * applies it before storing each element, and its derivative is found for the backward pass. */
#include "try.h"

#include <fusegrad/fusegrad.h>

#include <math.h>

enum { N_SAMPLES = 37, N_IN = 50, N_OUT = 21 };
enum { X, W, BIAS, DY, Y, DX, DW, DBIAS, PRODUCT, N_TENSORS };

static const int64_t shapes[N_TENSORS][2] = {
    [X] = {N_SAMPLES, N_IN},  [W] = {N_OUT, N_IN},       [BIAS] = {1, N_OUT},
    [DX] = {N_SAMPLES, N_IN}, [DW] = {N_OUT, N_IN},      [DBIAS] = {1, N_OUT},
    [Y] = {N_SAMPLES, N_OUT}, [DY] = {N_SAMPLES, N_OUT}, [PRODUCT] = {N_SAMPLES, N_OUT},
};

static float data[N_TENSORS][N_SAMPLES * N_IN];
static double by_hand[N_TENSORS][N_SAMPLES * N_IN];

static fg_expr bias_silu(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr product = in[0], bias = in[1];
    return fg_silu(fg_add(product, bias));
}

/* One element of y, and what it adds to each gradient. */
static void add_by_hand(int sample, int unit)
{
    const int x = sample * N_IN, w = unit * N_IN, y = sample * N_OUT + unit;
    double z = data[BIAS][unit];
    for (int k = 0; k < N_IN; k++)
        z += (double)data[X][x + k] * data[W][w + k];
    const double gate = 1 / (1 + exp(-z)), dz = data[DY][y] * gate * (1 + z * (1 - gate));
    by_hand[Y][y] = z * gate;
    by_hand[DBIAS][unit] += dz;
    for (int k = 0; k < N_IN; k++) {
        by_hand[DX][x + k] += dz * data[W][w + k];
        by_hand[DW][w + k] += dz * data[X][x + k];
    }
}

static int count_wrong(const char *name, int which, const fg_tensor *tensor)
{
    TRY(fg_tensor_read(tensor, data[which], fg_tensor_bytes(tensor)));
    int wrong = 0;
    for (int i = 0; i < fg_tensor_size(tensor); i++)
        wrong += !(fabs(data[which][i] - by_hand[which][i]) < 1e-4);
    printf("%-5s starts with %8.5f, and %8.5f by hand; %d of %d differ\n", name, data[which][0],
           by_hand[which][0], wrong, (int)fg_tensor_size(tensor));
    return wrong;
}

int main(void)
{
    for (int k = X; k <= DY; k++)
        for (int i = 0; i < shapes[k][0] * shapes[k][1]; i++)
            data[k][i] = (float)(2 * fg_value(fg_uniform(k, i)) - 1);

    fg_device *device;
    fg_function *f;
    TRY(fg_device_open(&device, NULL));
    TRY(fg_trace(&f, bias_silu, 2, NULL));

    /* The weights are stored with a row for each unit. A transposed view copies nothing. */
    fg_tensor *t[N_TENSORS], *w_transposed, *dw_transposed;
    for (int k = 0; k < N_TENSORS; k++)
        TRY(fg_tensor_create(&t[k], device, FG_F32, 2, shapes[k], data[k]));
    TRY(fg_tensor_transpose(&w_transposed, t[W], 0, 1));
    TRY(fg_tensor_transpose(&dw_transposed, t[DW], 0, 1));

    fg_epilogue epilogue = FG_EPILOGUE_INIT(f, 1, &t[BIAS]);
    epilogue.product = t[PRODUCT]; /* saved, so that the backward pass need not compute it again */

    TRY(fg_matmul(t[X], w_transposed, &epilogue, t[Y], NULL));
    TRY(fg_matmul_vjp(t[X], w_transposed, &epilogue, t[DY], t[DX], dw_transposed, &t[DBIAS], NULL));

    for (int sample = 0; sample < N_SAMPLES; sample++)
        for (int unit = 0; unit < N_OUT; unit++)
            add_by_hand(sample, unit);
    printf("%d samples from %d to %d units, on %s\n", N_SAMPLES, N_IN, N_OUT,
           fg_device_name(device));
    int wrong = count_wrong("y", Y, t[Y]);
    wrong += count_wrong("dx", DX, t[DX]);
    wrong += count_wrong("dw", DW, t[DW]);
    wrong += count_wrong("dbias", DBIAS, t[DBIAS]);

    for (int k = 0; k < N_TENSORS; k++)
        fg_tensor_free(t[k]);
    fg_tensor_free(w_transposed);
    fg_tensor_free(dw_transposed);
    fg_function_free(f);
    fg_device_close(device);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
