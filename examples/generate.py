#!/usr/bin/env python3
"""Stream a model's continuation of a text. Other options, such as --steps, go to `generate`.

It needs `pip install huggingface_hub tokenizers`, and jinja2 for --chat.
"""

import argparse
import codecs
import json
import os
import subprocess
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

PROGRAM = Path(__file__).resolve().parent.parent / "build" / "examples" / "generate"
FILES = [
    "config.json",
    "generation_config.json",
    "model*.safetensors*",
    "tokenizer*.json",
    "chat_template.jinja",
]

Coded = tuple[list[int], Callable[[int], str | None]]  # a prompt, and the text of each next id


def refuse(reason: str) -> None:
    raise ValueError(f"the chat template says: {reason}")


def as_chat(folder: Path, message: str) -> str:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    apart = folder / "chat_template.jinja"
    template = apart.read_text("utf-8") if apart.exists() else config.get("chat_template")
    if not isinstance(template, str):
        raise ValueError("the model has no chat template")
    names = {
        k: v["content"] if isinstance(v, dict) else v
        for k, v in config.items()
        if k.endswith("_token")
    }
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    text: str = environment.from_string(template).render(
        names,
        messages=[{"role": "user", "content": message}],
        add_generation_prompt=True,
        raise_exception=refuse,
        strftime_now=datetime.now().strftime,
    )
    return text


def with_tokenizer(folder: Path, prompt: str, is_chat: bool) -> Coded:
    tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text("utf-8"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    prompt.encode()  # the tokenizer's own error for a prompt that is not UTF-8 names no cause
    text = as_chat(folder, prompt) if is_chat else prompt
    ids = tokenizer.encode(text, add_special_tokens=not is_chat).ids
    stream = DecodeStream(ids, skip_special_tokens=True)
    return ids, lambda token: stream.step(tokenizer, token)


def as_bytes(prompt: str) -> Coded:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return list(os.fsencode(prompt)), lambda token: decoder.decode(bytes([token]))


def is_byte_model(folder: Path) -> bool:
    """As train_lm saves them."""
    config = json.loads((folder / "config.json").read_bytes())
    return config.get("vocab_size") == 256 and not (folder / "tokenizer.json").exists()


def continue_text(args: argparse.Namespace, options: list[str]) -> int:
    folder = Path(args.model)
    if not folder.is_dir() and not args.model.startswith((".", "/")):
        folder = Path(snapshot_download(args.model, allow_patterns=FILES))
    if is_byte_model(folder) and not args.chat:
        ids, decode = as_bytes(args.prompt)
    else:
        ids, decode = with_tokenizer(folder, args.prompt, args.chat)
    if not ids:
        raise ValueError("the prompt is empty")

    command = [args.program, folder.resolve(), "--tokens", "-", *options]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdin and process.stdout
        print(*ids, sep=",", file=process.stdin, flush=True)
        lead = "" if args.chat else args.prompt
        for line in process.stdout:
            print(lead, decode(int(line)) or "", sep="", end="", flush=True)
            lead = ""
    if process.returncode == 0:
        print(lead)
    return process.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("prompt")
    parser.add_argument("--chat", action="store_true", help="answer the prompt as a message")
    parser.add_argument("--program", default=PROGRAM, help="default: %(default)s")
    for option in (passed := ("--steps", "--temperature", "--top-p", "--seed", "--device")):
        parser.add_argument(option, dest=option, metavar="VALUE")
    args = parser.parse_args()
    try:
        given = vars(args)
        return continue_text(args, [f"{o}={given[o]}" for o in passed if given[o] is not None])
    except KeyboardInterrupt:
        return 130
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    sys.exit(main())
