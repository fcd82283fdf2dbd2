"""Compares fusegrad with PyTorch and the safetensors package.

Usage: check.py PROGRAM DRIVER_FOLDER DEVICE... Only the program sees that CUDA driver.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

# As in ../nn/transformer.c.
SYMBOLS, WIDTH, HEADS, HIDDEN, BATCH, TOKENS = 11, 16, 2, 24, 2, 7
TOLERANCE = 1e-4


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x):
        parts = (self.query, self.key, self.value)
        q, k, v = (part(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        mixed = scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.output(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attention = Attention()
        self.mlp = nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH))

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Parameter(torch.empty(SYMBOLS, WIDTH))
        self.positions = nn.Parameter(torch.empty(TOKENS, WIDTH))
        self.blocks = nn.Sequential(Block(), Block())
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, tokens):
        return self.norm(self.blocks(self.embedding[tokens] + self.positions)) @ self.embedding.T


def worst_difference(ours, theirs):
    return torch.stack([(ours[name] - t).abs().max() for name, t in theirs.items()]).max().item()


def compare_training(run, folder):
    our_losses = torch.tensor([float(line) for line in run("train").split()], dtype=torch.float64)
    model = Model().double()
    model.load_state_dict(load_file(folder / "start.safetensors"))
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, eps=1e-4, weight_decay=0.1)
    text = torch.tensor([(i * i + 3 * i) // 2 % SYMBOLS for i in range(BATCH * TOKENS + 1)])
    losses = []
    for _ in range(10):
        optimizer.zero_grad()
        loss = cross_entropy(model(text[:-1].view(BATCH, TOKENS)).flatten(0, 1), text[1:])
        loss.backward()
        losses.append(loss.item())
        gradients = {name: p.grad.clone() for name, p in model.named_parameters()}
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()

    errors = {
        "losses": (our_losses - torch.tensor(losses, dtype=torch.float64)).abs().max().item(),
        "gradients": worst_difference(load_file(folder / "gradients.safetensors"), gradients),
        "weights": worst_difference(load_file(folder / "end.safetensors"), model.state_dict()),
    }
    print("  PyTorch's losses:", ", ".join(f"{loss:.8f}" for loss in losses))
    print("  worst differences:", ", ".join(f"{name} {e:.1e}" for name, e in errors.items()))
    assert all(error <= TOLERANCE for error in errors.values())


def compare_files(run, folder):
    names = "float64 float32 float16 bfloat16 int64 int32 int16 uint16 uint8 bool"
    torch.manual_seed(0)
    tensors = {name: (100 * torch.rand(3, 5)).to(getattr(torch, name)) for name in names.split()}
    tensors |= {"large": torch.randn(300, 301), "é/0": torch.tensor(1.5), "no": torch.ones(2, 0)}
    metadata = {"note": 'a "quoted" ünïcode\nline', "empty": ""}
    save_file(tensors, folder / "theirs.safetensors", metadata)
    run("copy")
    torch.testing.assert_close(load_file(folder / "copy.safetensors"), tensors, rtol=0, atol=0)
    with safe_open(folder / "copy.safetensors", "pt") as copy:
        assert copy.metadata() == metadata
    print(f"  {len(tensors)} tensors and their metadata came back unchanged")


def check(program, driver, device):
    print(f"{device}, beside PyTorch {torch.__version__} in f64")
    with tempfile.TemporaryDirectory() as folder:

        def run(task):
            environment = os.environ | {"LD_LIBRARY_PATH": driver}
            command = [program, task, device, folder]
            return subprocess.check_output(command, text=True, env=environment)

        compare_training(run, Path(folder))
        compare_files(run, Path(folder))


if __name__ == "__main__":
    for device in sys.argv[3:]:
        check(*sys.argv[1:3], device)
