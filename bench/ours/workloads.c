/* Each formula and constant has its twin in ../workloads.py. */
#include "workloads.h"

#include <math.h>
#include <string.h>

/* A mean loss of predictions against targets, with the gradient in the predictions. */
static void bind_pairs(job *j)
{
    fg_tensor *x = append(&j->inputs, job_load(j, 0));
    append(&j->inputs, job_load(j, 1));
    j->reduction = FG_MEAN;
    j->loss = append(&j->results, job_scalar(j, fg_tensor_dtype(x)));
    j->grads[0] = append(&j->results, job_like(j, x));
}

/* focal: the mean focal loss of logits x against labels t, with a gradient per logit. */

static const double FOCAL_ALPHA = 0.25;

static fg_expr focal(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0], t = in[1];
    fg_expr p = fg_sigmoid(x);
    fg_expr miss = fg_sub(1, fg_add(fg_mul(p, t), fg_mul(fg_sub(1, p), fg_sub(1, t))));
    fg_expr weight = fg_add(fg_mul(FOCAL_ALPHA, t), fg_mul(1 - FOCAL_ALPHA, fg_sub(1, t)));
    fg_expr bce = fg_sub(fg_softplus(x), fg_mul(x, t));
    return fg_mul(fg_mul(fg_mul(weight, miss), miss), bce);
}

static fg_status trace_focal(fg_function **out)
{
    return fg_trace(out, focal, 2, NULL);
}

/* peaks: the mean squared error of two Gaussians on a decay, with shared parameters b. */

enum { PEAKS_PARAMETERS = 8 };

static fg_expr gaussian(fg_expr x, fg_expr height, fg_expr centre, fg_expr width)
{
    return fg_mul(height, fg_exp(fg_div(fg_neg(fg_square(fg_sub(x, centre))), fg_square(width))));
}

static fg_expr peaks(const fg_expr *in, void *user)
{
    (void)user;
    const fg_expr *b = in;
    fg_expr x = in[PEAKS_PARAMETERS], y = in[PEAKS_PARAMETERS + 1];
    fg_expr model = fg_mul(b[0], fg_exp(fg_mul(fg_neg(b[1]), x)));
    model = fg_add(model, gaussian(x, b[2], b[3], b[4]));
    model = fg_add(model, gaussian(x, b[5], b[6], b[7]));
    return fg_square(fg_sub(model, y));
}

static fg_status trace_peaks(fg_function **out)
{
    return fg_trace(out, peaks, PEAKS_PARAMETERS + 2, NULL);
}

static void bind_peaks(job *j)
{
    fg_tensor *b = job_load(j, 0);
    j->reduction = FG_MEAN;
    j->loss = append(&j->results, job_scalar(j, fg_tensor_dtype(b)));
    fg_tensor *gradient = append(&j->results, job_like(j, b));
    for (int k = 0; k < PEAKS_PARAMETERS; k++) {
        append(&j->inputs, job_element(j, b, k));
        j->grads[k] = job_element(j, gradient, k);
    }
    append(&j->inputs, job_load(j, 1));
    append(&j->inputs, job_load(j, 2));
}

/* peaks-hessian: the same, with the second derivatives in b. */

static void bind_peaks_hessian(job *j)
{
    bind_peaks(j);
    const int64_t shape[] = {PEAKS_PARAMETERS, PEAKS_PARAMETERS};
    j->hessian = append(&j->results, job_tensor(j, fg_tensor_dtype(j->loss), 2, shape));
}

/* greeks: the Black-Scholes price of each call option, and its slope in every term. */

enum { OPTION_TERMS = 5 };

static fg_expr normal_cdf(fg_expr d)
{
    return fg_mul(0.5, fg_add(1, fg_erf(fg_mul(d, M_SQRT1_2))));
}

static fg_expr call_price(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr s = in[0], k = in[1], t = in[2], r = in[3], sigma = in[4];
    fg_expr spread = fg_mul(sigma, fg_sqrt(t));
    fg_expr drift = fg_mul(fg_add(r, fg_mul(fg_mul(0.5, sigma), sigma)), t);
    fg_expr d1 = fg_div(fg_add(fg_log(fg_div(s, k)), drift), spread);
    fg_expr discounted = fg_mul(k, fg_exp(fg_mul(fg_neg(r), t)));
    return fg_sub(fg_mul(s, normal_cdf(d1)), fg_mul(discounted, normal_cdf(fg_sub(d1, spread))));
}

static fg_status trace_greeks(fg_function **out)
{
    return fg_trace(out, call_price, OPTION_TERMS, NULL);
}

static void bind_greeks(job *j)
{
    for (int k = 0; k < OPTION_TERMS; k++)
        append(&j->inputs, job_load(j, k));
    j->reduction = FG_PER_ITEM;
    j->loss = append(&j->results, job_like(j, j->inputs.at[0]));
    for (int k = 0; k < OPTION_TERMS; k++)
        j->grads[k] = append(&j->results, job_like(j, j->inputs.at[k]));
}

/* adam: an AdamW step in place. What changes from step to step is an input, not a constant. */

static const double LR = 1e-3, BETA1 = 0.9, BETA2 = 0.999, ADAM_EPS = 1e-8, DECAY = 0.01, STEP = 10;

static void adamw(const fg_expr *in, fg_expr *out, void *user)
{
    (void)user;
    fg_expr p = in[0], m = in[1], v = in[2], g = in[3];
    fg_expr lr = in[4], correction1 = in[5], correction2 = in[6];
    m = fg_add(fg_mul(BETA1, m), fg_mul(1 - BETA1, g));
    v = fg_add(fg_mul(BETA2, v), fg_mul(fg_mul(1 - BETA2, g), g));
    fg_expr denominator = fg_add(fg_div(fg_sqrt(v), fg_sqrt(correction2)), ADAM_EPS);
    fg_expr step = fg_div(fg_mul(fg_div(lr, correction1), m), denominator);
    out[0] = fg_sub(fg_mul(p, fg_sub(1, fg_mul(lr, DECAY))), step);
    out[1] = m;
    out[2] = v;
}

static fg_status trace_adam(fg_function **out)
{
    return fg_trace_many(out, adamw, 7, 3, NULL);
}

static void bind_adam(job *j)
{
    for (int k = 0; k < 3; k++)
        append(&j->results, append(&j->inputs, job_load(j, k)));
    append(&j->inputs, job_load(j, 3));
    append(&j->inputs, job_number(j, LR));
    append(&j->inputs, job_number(j, 1 - pow(BETA1, STEP)));
    append(&j->inputs, job_number(j, 1 - pow(BETA2, STEP)));
}

/* ciou: the mean complete-IoU loss of boxes given as x1, y1, x2, y2. */

static const double CIOU_EPS = 1e-7;

static fg_expr ciou(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr p[4], t[4], size[2], target_size[2], overlap[2], hull[2], offset[2];
    fg_unpack(in[0], 4, p);
    fg_unpack(in[1], 4, t);
    for (int low = 0, high = 2; low < 2; low++, high++) {
        size[low] = fg_sub(p[high], p[low]);
        target_size[low] = fg_sub(t[high], t[low]);
        overlap[low] = fg_relu(fg_sub(fg_min(p[high], t[high]), fg_max(p[low], t[low])));
        hull[low] = fg_sub(fg_max(p[high], t[high]), fg_min(p[low], t[low]));
        offset[low] = fg_mul(0.5, fg_sub(fg_sub(fg_add(p[low], p[high]), t[low]), t[high]));
    }
    fg_expr inter = fg_mul(overlap[0], overlap[1]);
    fg_expr areas = fg_add(fg_mul(size[0], size[1]), fg_mul(target_size[0], target_size[1]));
    fg_expr miss = fg_sub(1, fg_div(inter, fg_add(fg_sub(areas, inter), CIOU_EPS)));
    fg_expr distance = fg_div(fg_dot(2, offset, offset), fg_add(fg_dot(2, hull, hull), CIOU_EPS));
    fg_expr target_angle = fg_atan(fg_div(target_size[0], target_size[1]));
    fg_expr angle = fg_sub(target_angle, fg_atan(fg_div(size[0], size[1])));
    fg_expr v = fg_mul(fg_mul(4 / (M_PI * M_PI), angle), angle);
    fg_expr alpha = fg_stop_gradient(fg_div(v, fg_add(fg_add(miss, v), CIOU_EPS)));
    return fg_add(fg_add(miss, distance), fg_mul(alpha, v));
}

static fg_status trace_ciou(fg_function **out)
{
    return fg_trace(out, ciou, 2, NULL);
}

/* reproject: the mean squared error in the image, of points seen by Snavely's cameras. */

enum { CAMERAS, POINTS, WHICH_CAMERA, WHICH_POINT, SEEN, REPROJECT_INPUTS };
enum { ROTATION, TRANSLATION = 3, FOCAL_LENGTH = 6, K1, K2, CAMERA_SIZE };

static void to_camera_frame(fg_expr out[3], const fg_expr *camera, const fg_expr point[3])
{
    fg_expr theta = fg_sqrt(fg_dot(3, camera + ROTATION, camera + ROTATION));
    fg_expr cosine = fg_cos(theta), sine = fg_sin(theta), inverse = fg_div(1, theta);
    fg_expr axis[3], across[3];
    for (int k = 0; k < 3; k++)
        axis[k] = fg_mul(camera[ROTATION + k], inverse);
    fg_cross(axis, point, across);
    fg_expr along = fg_mul(fg_dot(3, axis, point), fg_sub(1, cosine));
    for (int k = 0; k < 3; k++) {
        fg_expr turned = fg_add(fg_mul(point[k], cosine), fg_mul(across[k], sine));
        out[k] = fg_add(fg_add(turned, fg_mul(axis[k], along)), camera[TRANSLATION + k]);
    }
}

static fg_expr reproject(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr camera[CAMERA_SIZE], point[3], p[3], image[2], error[2];
    fg_unpack(fg_take(in[CAMERAS], in[WHICH_CAMERA]), CAMERA_SIZE, camera);
    fg_unpack(fg_take(in[POINTS], in[WHICH_POINT]), 3, point);
    to_camera_frame(p, camera, point);
    for (int k = 0; k < 2; k++)
        image[k] = fg_div(fg_neg(p[k]), p[2]);
    fg_expr r2 = fg_dot(2, image, image);
    fg_expr distortion = fg_add(1, fg_mul(r2, fg_add(camera[K1], fg_mul(camera[K2], r2))));
    fg_expr scale = fg_mul(camera[FOCAL_LENGTH], distortion);
    for (int k = 0; k < 2; k++)
        error[k] = fg_sub(fg_mul(scale, image[k]), fg_at(in[SEEN], k));
    return fg_dot(2, error, error);
}

static fg_status trace_reproject(fg_function **out)
{
    return fg_trace(out, reproject, REPROJECT_INPUTS, NULL);
}

static void bind_reproject(job *j)
{
    for (int k = 0; k < REPROJECT_INPUTS; k++) {
        fg_tensor *input = job_load(j, k);
        const bool is_index = k == WHICH_CAMERA || k == WHICH_POINT;
        append(&j->inputs, is_index ? job_index_plan(j, input) : input);
    }
    j->reduction = FG_MEAN;
    j->loss = append(&j->results, job_scalar(j, fg_tensor_dtype(j->inputs.at[CAMERAS])));
    for (int k = CAMERAS; k <= POINTS; k++)
        j->grads[k] = append(&j->results, job_like(j, j->inputs.at[k]));
}

/* xent: the mean cross-entropy of rows of logits, with label smoothing and a z-loss. */

static const double SMOOTHING = 0.1, Z_LOSS = 1e-4;

static fg_expr xent(const fg_expr *in, void *user)
{
    (void)user;
    fg_expr x = in[0], label = in[1], lse = fg_row_logsumexp(x);
    fg_expr loss = fg_sub(lse, fg_mul(1 - SMOOTHING, fg_row_pick(x, label)));
    loss = fg_sub(loss, fg_mul(SMOOTHING, fg_row_mean(x)));
    return fg_add(loss, fg_mul(fg_mul(Z_LOSS, lse), lse));
}

static fg_status trace_xent(fg_function **out)
{
    return fg_trace(out, xent, 2, NULL);
}

/* The calls. */

fg_status call_loss(const job *j)
{
    return fg_value_and_grad(j->function, j->reduction, j->inputs.count, j->inputs.at, j->loss,
                             j->grads, NULL);
}

static fg_status prepare_loss(fg_call **out, const job *j)
{
    return fg_prepare_value_and_grad(out, j->function, j->reduction, j->inputs.count, j->inputs.at,
                                     j->loss, j->grads, NULL);
}

static fg_status call_hessian(const job *j)
{
    return fg_value_grad_hessian(j->function, j->reduction, j->inputs.count, j->inputs.at, j->loss,
                                 j->grads, j->hessian, NULL);
}

static fg_status prepare_hessian(fg_call **out, const job *j)
{
    return fg_prepare_value_grad_hessian(out, j->function, j->reduction, j->inputs.count,
                                         j->inputs.at, j->loss, j->grads, j->hessian, NULL);
}

static fg_status call_map(const job *j)
{
    return fg_map(j->function, j->inputs.count, j->inputs.at, j->results.count, j->results.at,
                  NULL);
}

static fg_status prepare_map(fg_call **out, const job *j)
{
    return fg_prepare_map(out, j->function, j->inputs.count, j->inputs.at, j->results.count,
                          j->results.at, NULL);
}

static const workload WORKLOADS[] = {
    {"focal", bind_pairs, trace_focal, call_loss, prepare_loss, 1},
    {"peaks", bind_peaks, trace_peaks, call_loss, prepare_loss, 1},
    {"peaks-hessian", bind_peaks_hessian, trace_peaks, call_hessian, prepare_hessian, 1},
    {"greeks", bind_greeks, trace_greeks, call_loss, prepare_loss, 1},
    {"adam", bind_adam, trace_adam, call_map, prepare_map, 1},
    {"ciou", bind_pairs, trace_ciou, call_loss, prepare_loss, 1},
    {"reproject", bind_reproject, trace_reproject, call_loss, prepare_loss, 3},
    {"xent", bind_pairs, trace_xent, call_loss, prepare_loss, 1},
};

const workload *find_among(size_t count, const workload *workloads, const char *kind)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(workloads[i].kind, kind) == 0)
            return &workloads[i];
    return NULL;
}

const workload *find_workload(const char *kind)
{
    return find_among(sizeof WORKLOADS / sizeof *WORKLOADS, WORKLOADS, kind);
}
