/* The formula has its twin in ../jacobian.py. */
#include "jacobian.h"

enum { CAMERAS, POINTS, WEIGHT, WHICH_CAMERA, WHICH_POINT, SEEN, N_INPUTS };
enum { ROTATION, CENTRE = 3, FOCAL_LENGTH = 6, PRINCIPAL_POINT, K1 = 9, K2, CAMERA_SIZE };
enum { ROWS = 2, COLUMNS = CAMERA_SIZE + 3 + 1 };

static void rotate(fg_expr point[3], const fg_expr rotation[3])
{
    const fg_expr theta = fg_sqrt(fg_dot(3, rotation, rotation));
    const fg_expr cosine = fg_cos(theta), sine = fg_sin(theta), inverse = fg_div(1, theta);
    fg_expr axis[3], across[3];
    for (int k = 0; k < 3; k++)
        axis[k] = fg_mul(rotation[k], inverse);
    fg_cross(axis, point, across);
    const fg_expr along = fg_mul(fg_dot(3, axis, point), fg_sub(1, cosine));
    for (int k = 0; k < 3; k++) {
        const fg_expr turned = fg_add(fg_mul(point[k], cosine), fg_mul(across[k], sine));
        point[k] = fg_add(turned, fg_mul(axis[k], along));
    }
}

static void residuals(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    fg_expr camera[CAMERA_SIZE], point[3], image[ROWS];
    fg_unpack(fg_take(in[CAMERAS], in[WHICH_CAMERA]), CAMERA_SIZE, camera);
    fg_unpack(fg_take(in[POINTS], in[WHICH_POINT]), 3, point);
    for (int k = 0; k < 3; k++)
        point[k] = fg_sub(point[k], camera[CENTRE + k]);
    rotate(point, camera + ROTATION);
    for (int k = 0; k < ROWS; k++)
        image[k] = fg_div(point[k], point[2]);
    const fg_expr r2 = fg_dot(ROWS, image, image);
    const fg_expr distortion = fg_add(1, fg_mul(r2, fg_add(camera[K1], fg_mul(camera[K2], r2))));
    const fg_expr scale = fg_mul(camera[FOCAL_LENGTH], distortion);
    for (int k = 0; k < ROWS; k++) {
        const fg_expr predicted = fg_add(fg_mul(scale, image[k]), camera[PRINCIPAL_POINT + k]);
        out[k] = fg_mul(in[WEIGHT], fg_sub(predicted, fg_at(in[SEEN], k)));
    }
}

static fg_status trace(fg_function **out)
{
    return fg_trace_many(out, residuals, N_INPUTS, ROWS, NULL);
}

static void bind(job *j)
{
    for (int k = 0; k < N_INPUTS; k++)
        append(&j->inputs, job_load(j, k));
    const fg_tensor *seen = j->inputs.at[SEEN];
    const int64_t shape[] = {fg_tensor_shape(seen)[0], ROWS, COLUMNS};
    append(&j->results, job_like(j, seen));
    append(&j->results, job_tensor(j, fg_tensor_dtype(seen), 3, shape));
}

static fg_status call(const job *j)
{
    return fg_jacobian(j->function, N_INPUTS, j->inputs.at, 3, (int[]){CAMERAS, POINTS, WEIGHT},
                       j->results.at[0], j->results.at[1], NULL);
}

const workload *find_jacobian(const char *kind)
{
    static const workload only = {"jacobian", bind, trace, call, .max_launches = 1};
    return find_among(1, &only, kind);
}
