"""Hugging Face's transformers, for decoding. Its one word is a type, such as float32."""

import numpy as np
import torch
import transformers

import decoding
from peers import Case, Device, Outputs
from workloads import Arrays

VERSION = f"transformers {transformers.__version__}"
DEVICES = {"cpu": Device}


def build(kind: str, words: set[str], inputs: Arrays, device: str) -> Case:
    (dtype,) = words
    torch.set_grad_enabled(False)
    model = transformers.AutoModelForCausalLM.from_pretrained(decoding.model_folder(), dtype=dtype)
    prompt, tokens = (torch.tensor(np.array(ids, np.int64))[None] for ids in inputs)
    cache = transformers.DynamicCache()
    model(prompt, cache=cache)

    def call() -> Outputs:
        for token in tokens.split(1, dim=1):
            logits = model(token, cache=cache).logits
        cache.crop(-tokens.shape[1])
        return [logits.float()]

    return call


def from_disk_cache() -> bool:
    return False
