"""The rows that take whole training steps."""

import math

from row import Row, Target, Work

BATCH, PIXELS, HIDDEN, CLASSES = 128, 784, 256, 10
ADAM = 16  # multiply-adds for each weight

MLP = Work(
    "mlp-train",
    BATCH,
    "float32",
    fmas=HIDDEN * (2 * PIXELS + 3 * CLASSES + ADAM * (PIXELS + CLASSES) // BATCH),
    # Adam's first step is 3% of a weight, whatever the gradient's size. So it magnifies the
    # rounding errors of those few gradients that are as small as its epsilon.
    tolerance=3e-3,
    mean_tolerance=1e-6,
    max_extra_mib=math.inf,
    sizes=(PIXELS, HIDDEN, CLASSES),
    stand_in_items=9,
    stand_in_sizes=(40, 24, CLASSES),
)

CPU_ROWS = (
    Row(
        "mlp-train",
        MLP,
        must=Target(1.2),
        goal=Target(2),
        peers="torch:fused torch:compile+fast torch:compile+fast+cpp jax jax:w512",
    ),
)

GPU_ROWS = (Row("mlp-train", MLP, None, None, "torch:fused torch:compile+fast jax"),)
