"""The rows that train or run whole models."""

import math
from dataclasses import replace

import decoding
from row import Row, Target, Work

BATCH, PIXELS, HIDDEN, CLASSES = 128, 784, 256, 10
ADAM = 16  # multiply-adds for each weight

MLP = Work(
    "mlp-train",
    BATCH,
    "float32",
    fmas=HIDDEN * (2 * PIXELS + 3 * CLASSES + ADAM * (PIXELS + CLASSES) // BATCH),
    tolerance=3e-4,
    mean_tolerance=1e-6,
    max_extra_mib=math.inf,
    sizes=(PIXELS, HIDDEN, CLASSES),
    stand_in_items=9,
    stand_in_sizes=(40, 24, CLASSES),
)

TOKENS, SYMBOLS, WIDTH, GATED, BLOCKS = 256, 256, 256, 704, 4
MATRICES = WIDTH * (BLOCKS * (4 * WIDTH + 3 * GATED) + SYMBOLS)

LLM = replace(
    MLP,
    kind="llm-train",
    items=8,
    fmas=TOKENS * (3 * MATRICES + BLOCKS * 7 * WIDTH * TOKENS // 2),
    sizes=(TOKENS, SYMBOLS, WIDTH, GATED, BLOCKS),
    stand_in_items=2,
    stand_in_sizes=(9, 13, 16, 24, 1),
)

LINEAR_XENT = Work(
    "linear-xent",
    1024,
    "float32",
    fmas=(3 * 576 + 17) * decoding.VOCABULARY,
    max_extra_mib=1024 * decoding.VOCABULARY * 4 / 2**20 / 4,  # a quarter of the logits
    sizes=(576, decoding.VOCABULARY),
    stand_in_items=9,
    stand_in_sizes=(24, 67),
)

DECODE = Work(
    decoding.KIND,
    128,
    "float32",
    fmas=decoding.WEIGHTS,
    tolerance=0.03,  # the peers round their activations to 16 bits
    mean_tolerance=0.005,
    max_extra_mib=math.inf,
    streamed=2 * decoding.WEIGHTS,
    sizes=(32,),
)

STEPPERS = "torch:fused torch:compile+fast torch:compile+fast+cpp jax jax:w512"
DECODERS = "llamacpp llamacpp:flash llamacpp:f16+flash transformers:bfloat16"

CPU_ROWS = (
    Row("mlp-train", MLP, Target(1.2), Target(2), STEPPERS),
    Row("llm-train", LLM, Target(1.1), Target(1.5), f"{STEPPERS} jax:bands+w512"),
    Row("llm-decode", DECODE, Target(0.9), Target(1.2), DECODERS),
    Row("linear-xent", LINEAR_XENT, Target(0.9), Target(1.2), "torch torch:compile+fast jax:w512"),
)

GPU_ROWS = (
    Row("mlp-train", MLP, None, None, "torch:fused torch:compile+fast jax"),
    Row("llm-train", LLM, None, None, "torch:fused torch:compile+fast jax"),
    Row(
        "linear-xent",
        replace(LINEAR_XENT, max_extra_mib=math.inf),
        None,
        None,
        "torch:compile+fast jax",
    ),
)
