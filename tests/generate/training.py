"""Writes what PyTorch's optimizers make of fixed gradients, and its first losses when fine-tuning."""

import math
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import optim
from transformers import AutoModel, AutoTokenizer

ROOT = Path(__file__).parent.parent.parent
OUTPUT = ROOT / "tests" / "reference" / "training"
MESSAGES = ROOT / "java/examples/src/main/resources/dev/corten/examples/messages.tsv"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOPICS = ["billing", "delivery", "account", "fault"]
BATCH = 8
RESCALE, CLIP = 0.5, 0.7
OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "sgd": partial(optim.SGD, lr=0.1),
    "momentum": partial(optim.SGD, lr=0.1, momentum=0.8),
    "nag": partial(optim.SGD, lr=0.1, momentum=0.8, nesterov=True),
    "adam": partial(optim.Adam, lr=0.1),
    "adamW": partial(optim.AdamW, lr=0.1),
    "adagrad": partial(optim.Adagrad, lr=0.1),
    "rmsprop": partial(optim.RMSprop, lr=0.1, alpha=0.9),
    "centered": partial(optim.RMSprop, lr=0.1, alpha=0.9, momentum=0.9, centered=True),
    "adadelta": partial(optim.Adadelta, eps=1e-3),
}


def step(optimizer: optim.Optimizer, count: int) -> None:
    if isinstance(optimizer, optim.Adam):
        # DJL adds epsilon before it corrects the variance's bias, and PyTorch adds it after.
        optimizer.param_groups[0]["eps"] = 1e-8 / math.sqrt(1 - 0.999**count)
    optimizer.step()


def write_optimizers() -> None:
    start, gradients = torch.randn(5, 7), torch.randn(6, 5, 7)
    # Away from zero, where it matters whether epsilon is added under the root or outside it.
    gradients += 0.5 * gradients.sign()
    arrays = {"start": start, "gradients": gradients}
    for name, make in OPTIMIZERS.items():
        arrays[name] = weight = start.clone()
        optimizer = make([weight], weight_decay=0.02)
        for count, gradient in enumerate(gradients, 1):
            weight.grad = (gradient * RESCALE).clamp(-CLIP, CLIP)
            step(optimizer, count)
    save_file(arrays, OUTPUT / "optimizers.safetensors")


def write_finetune_losses() -> None:
    rows = [line.split("\t") for line in MESSAGES.read_text(encoding="utf-8").splitlines()[1:]]
    tokenizer, encoder = AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM).eval()
    optimizer = optim.Adam(encoder.parameters(), lr=1e-4)
    losses = []
    for count in range(1, 8):
        topics, texts = zip(*rows[(count - 1) * BATCH : count * BATCH], strict=True)
        inputs = tokenizer(list(texts), padding=True, return_tensors="pt")
        sums = (encoder(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
        vectors = torch.nn.functional.normalize(sums)
        labels = torch.tensor([TOPICS.index(topic) for topic in topics])
        loss = torch.nn.functional.mse_loss(vectors @ vectors.T, (labels[:, None] == labels).float())
        optimizer.zero_grad()
        loss.backward()
        step(optimizer, count)
        losses.append(f"{loss.item():.7f}\n")
    (OUTPUT / "finetune-losses.txt").write_text("".join(losses))


if __name__ == "__main__":
    torch.manual_seed(1)
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir()
    write_optimizers()
    write_finetune_losses()
