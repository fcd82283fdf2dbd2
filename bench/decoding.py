"""What the decoding row computes. ours/decoding.c does the same in fusegrad.

The prompt is in the cache already. A call feeds the later tokens one at a time, brings each one's
logits to the host, and gives the last. All sides get the same tokens, since rounding would soon
send each down a path of its own.
"""

from pathlib import Path

import numpy as np

from workloads import Arrays

KIND = "llm-decode"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOCABULARY, WEIGHTS = 49_152, 134_515_008


def model_folder() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(MODEL, allow_patterns=["*config.json", "model.safetensors"]))


def make_inputs(steps: int, prompt: int) -> Arrays:
    rng = np.random.default_rng(0)
    return [rng.integers(VOCABULARY, size=count, dtype=np.int32) for count in (prompt, steps)]
