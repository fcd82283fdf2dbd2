"""Distil a teacher's output layer into a student's, holding only a chunk of the logits at a time.

PyTorch multiplies. One fusegrad launch per chunk gives both softmaxes, their divergence and its
gradient, with no temporary the size of the logits.
"""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import fusegrad as fg
import fusegrad.torch

TOKENS, WIDTH, VOCABULARY, CHUNK, TEMPERATURE = 2048, 64, 32_000, 128, 2.0
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@fusegrad.torch.operation(reduce="sum")
def divergence(student: fg.Expr, teacher: fg.Expr, temperature: fg.Expr) -> fg.Value:
    s, t = student / temperature, teacher / temperature
    log_q, log_p = s - fg.row_logsumexp(s), t - fg.row_logsumexp(t)
    return temperature**2 * fg.row_sum(fg.exp(log_p) * (log_p - log_q))


def in_chunks(hidden: Tensor, student: Tensor, teacher: Tensor) -> float:
    total = torch.zeros((), device=DEVICE)
    for chunk in hidden.split(CHUNK):
        loss = divergence(chunk @ student.T, chunk @ teacher.T, TEMPERATURE) / len(hidden)
        loss.backward()
        total += loss.detach()
    return float(total)


def all_at_once(hidden: Tensor, student: Tensor, teacher: Tensor) -> float:
    log_q, log_p = ((hidden @ w.T / TEMPERATURE).log_softmax(1) for w in (student, teacher))
    loss = TEMPERATURE**2 * (log_p.exp() * (log_p - log_q)).sum(1).mean()
    loss.backward()
    return float(loss.detach())


def resident_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def extra_mib(step: Callable[[], object]) -> float:
    if DEVICE == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return float(torch.cuda.max_memory_allocated() - before) / 2**20
    Path("/proc/self/clear_refs").write_text("5")
    resident = resident_mib("VmRSS")
    step()
    return resident_mib("VmHWM") - resident


def main() -> None:
    torch.manual_seed(0)
    hidden = torch.randn(TOKENS, WIDTH, device=DEVICE)
    teacher, student = torch.randn(2, VOCABULARY, WIDTH, device=DEVICE) / 4
    student = student.clone().requires_grad_()
    print(f"the student's logits would take {TOKENS * VOCABULARY * 4 / 2**20:.0f} MiB")

    gradients = []
    for step in (in_chunks, all_at_once):
        student.grad = None
        loss = step(hidden, student, teacher)
        gradients.append(student.grad.clone())
        mib = extra_mib(partial(step, hidden, student, teacher))
        print(f"{step.__name__:<12} loss {loss:.5f}, with {mib:.0f} MiB beyond the weights")
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-7)


if __name__ == "__main__":
    main()
