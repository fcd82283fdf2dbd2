"""llama.cpp, for decoding, through its C calls. Words:

f16    the weights are converted from bf16 to f16
flash  its fused attention
"""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import gguf
import llama_cpp as llama
import numpy as np
from safetensors import deserialize

import bfloat16
import decoding
from peers import Case, Device, Outputs
from workloads import Array, Arrays

VERSION = f"llama.cpp from llama-cpp-python {llama.__version__}"
DEVICES = {"cpu": Device}


def _convert(folder: Path, path: Path, as_f16: bool) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in deserialize((folder / "model.safetensors").read_bytes()):
        bits = np.frombuffer(stored["data"], bfloat16.BITS).reshape(stored["shape"])
        if "q_proj" in name or "k_proj" in name:  # its rotary pairs are interleaved
            halves = bits.reshape(-1, 2, head_size // 2, bits.shape[1])
            bits = halves.swapaxes(1, 2).reshape(bits.shape)
        theirs = names.get_name(name, try_suffixes=[".weight"])
        if bits.ndim == 1 or as_f16:
            writer.add_tensor(
                theirs, bfloat16.decode(bits).astype("f4" if bits.ndim == 1 else "f2")
            )
        else:
            writer.add_tensor(theirs, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    os.sync()  # or the kernel writes it back during the timing


def build(kind: str, words: set[str], inputs: Arrays, device: str) -> Case:
    prompt, tokens = (ids.tolist() for ids in inputs)
    path = Path(tempfile.gettempdir()) / "model.gguf"
    _convert(decoding.model_folder(), path, "f16" in words)
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
    settings = llama.llama_context_default_params()
    settings.n_ctx = len(prompt) + len(tokens)
    settings.n_threads = settings.n_threads_batch = len(os.sched_getaffinity(0))
    settings.flash_attn_type = int("flash" in words)
    context = llama.llama_init_from_model(model, settings)

    def feed(ids: Sequence[int]) -> Array:
        listed = (llama.llama_token * len(ids))(*ids)
        if llama.llama_decode(context, llama.llama_batch_get_one(listed, len(ids))) != 0:
            raise RuntimeError("llama_decode failed")
        return llama.llama_get_logits_ith(context, -1)

    def call() -> Outputs:
        llama.llama_memory_seq_rm(llama.llama_get_memory(context), 0, len(prompt), -1)
        for token in tokens:
            logits = feed([token])
        return [np.ctypeslib.as_array(logits, (decoding.VOCABULARY,))]

    feed(prompt)
    return call


def verify() -> None:
    features = llama.llama_print_system_info().decode()
    if "AVX2 = 1" not in features and "NEON = 1" not in features:
        raise RuntimeError(f"this llama.cpp was built without vector instructions: {features}")


def from_disk_cache() -> bool:
    return False
