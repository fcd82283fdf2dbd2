"""Compares fusegrad's decoder with Hugging Face's transformers.

Usage: language.py BUILD_FOLDER. Only our programs see its stand-in CUDA driver.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM

BUILD = Path(sys.argv[1]).resolve()
EXAMPLES = Path(__file__).parents[2] / "examples"
PUBLISHED = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):\n",
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n",
    "Übermorgen, 明日, 🙂:",
    "Once upon a time, in a town by the sea, there lived an old clockmaker. " * 20,
]

# As in ../lm/tiny.c.
TOKENS = torch.tensor([[3, 1, 4, 1, 5, 9], [18, 0, 7, 7, 2, 11]])
LABELS = torch.tensor([[1, 4, 1, 5, 9, 2], [0, 7, -100, 2, 11, 18]])


def run(program, *arguments):
    environment = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests" / "gpusim")}
    command = [BUILD / program, *map(str, arguments)]
    return subprocess.check_output(
        command, env=environment | {"FUSEGRAD_DEVICE": "cpu"}, text=True, errors="replace"
    )


def load(folder, dtype=torch.float32):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def compare_gradients(device, folder):
    our_loss = float(run("tests/lm/crosscheck_decoder", device, folder))
    model, ours = load(folder, torch.float64), load_file(folder / "gradients.safetensors")
    loss = cross_entropy(model(TOKENS).logits.flatten(0, 1), LABELS.flatten())
    loss.backward()
    theirs = {name: p.grad for name, p in model.named_parameters()}
    assert ours.keys() == theirs.keys()
    worst = max((ours[name] - g).abs().max() / g.abs().max() for name, g in theirs.items())
    print(f"{device}: loss {loss.item():.8f}, off by {abs(our_loss - loss.item()):.1e}")
    print(f"{device}: gradients off by {worst:.1e} of their largest")
    assert abs(our_loss - loss.item()) < 1e-5 and worst < 1e-4
    return [theirs[name].norm().item() for name in sorted(theirs)]


@torch.no_grad()
def compare_generation(label, folder, model, prompt, steps, device="cpu"):
    listed = ",".join(map(str, prompt))
    ours = json.loads(
        run(
            "examples/generate",
            folder,
            "--tokens",
            listed,
            "--steps",
            steps,
            "--json",
            "--device",
            device,
        )
    )
    output = model(torch.tensor([prompt]))
    logits, tokens = output.logits[0, -1], []
    for _ in range(steps):
        tokens.append(output.logits[0, -1].argmax().item())
        output = model(torch.tensor([tokens[-1:]]), cache=output.cache)
    error = (torch.tensor(ours["logits"]) - logits).abs().max() / (logits.max() - logits.min())
    print(f"{label}: logits off by {error:.1e} of their range, and {steps} greedy tokens")
    assert error < 1e-3 and ours["tokens"] == tokens, (ours["tokens"], tokens)


def compare_saved_forms(folder):
    llama3 = {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    forms = {
        "f32, tied": (torch.float32, "1GB", {"tie_word_embeddings": True}),
        "f16 in shards": (torch.float16, "10KB", {"num_key_value_heads": 1, "head_dim": 10}),
        "bf16, linear rope": (
            torch.bfloat16,
            "1GB",
            {"rope_parameters": {"rope_type": "linear", "factor": 3.0}},
        ),
        "llama3 rope": (
            torch.float32,
            "1GB",
            {
                "rope_parameters": llama3
                | {"rope_theta": 500.0, "original_max_position_embeddings": 40}
            },
        ),
    }
    sizes = {
        "vocab_size": 50,
        "hidden_size": 24,
        "intermediate_size": 40,
        "num_hidden_layers": 2,
        "num_attention_heads": 3,
    }
    torch.manual_seed(0)
    for label, (dtype, shard_size, options) in forms.items():
        model = LlamaForCausalLM(LlamaConfig(**sizes, **options, initializer_range=0.3))
        model.to(dtype).save_pretrained(folder / label, max_shard_size=shard_size)
        for device in "cpu", "cuda":
            compare_generation(
                f"{label}, on {device}",
                folder / label,
                load(folder / label),
                [*range(3, 24)],
                8,
                device,
            )


def compare_trained(folder):
    run("examples/train_lm", "--steps", 30, "--out", folder, __file__)
    compare_generation("from train_lm", folder, load(folder), list(b"def compare"), 20)


def compare_published():
    folder = snapshot_download(PUBLISHED, allow_patterns=["*.json", "model.safetensors"])
    model, tokenizer = load(folder), AutoTokenizer.from_pretrained(folder)
    for prompt in map(tokenizer.encode, PROMPTS):
        compare_generation(f"{PUBLISHED} after {len(prompt)} tokens", folder, model, prompt, 50)

    message = [{"role": "user", "content": "Say 'naïve café' with an emoji."}]
    chat = tokenizer.apply_chat_template(message, add_generation_prompt=True, return_tensors="pt")
    answer = model.generate(**chat, max_new_tokens=40, do_sample=False)[
        0, chat["input_ids"].shape[1] :
    ]
    script = [sys.executable, EXAMPLES / "generate.py", "--program", BUILD / "examples/generate"]
    text = subprocess.check_output(
        [*script, "--chat", "--steps=40", PUBLISHED, message[0]["content"]], text=True
    )
    print(f"generate.py answers {text!r}")
    assert text == tokenizer.decode(answer, skip_special_tokens=True) + "\n"


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    print(f"beside transformers {transformers.__version__}")
    with tempfile.TemporaryDirectory() as temporary:
        for device in "interp", "cpu", "cuda":
            norms = compare_gradients(device, Path(temporary))
        print("their gradients' norms, by name:", ", ".join(f"{norm:.7g}" for norm in norms))
        compare_saved_forms(Path(temporary))
        compare_trained(Path(temporary) / "trained")
    compare_published()
