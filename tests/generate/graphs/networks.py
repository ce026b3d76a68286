"""Writes whole networks into a folder, each with three runs. A second argument is a pattern for their names.

The published ones are downloaded. The others get random weights, and go through PyTorch's two exporters.
"""

import re
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization

from . import classical, homemade
from .builder import RANDOM, floats
from .cases import Feed, write_runs

Writer = Callable[[Path], list[Feed]]


def tokens(batch: int, length: int, padding: int = 0) -> Feed:
    mask = np.ones((batch, length), np.int64)
    mask[1:, length - padding :] = 0
    return {"input_ids": RANDOM.integers(10, 900, (batch, length)), "attention_mask": mask}


def texts(length: int = 128) -> list[Feed]:
    """Batches of 1 and of 8 for the benchmark, and one of another length with padding."""
    return [tokens(1, length), tokens(8, length), tokens(3, 21, 5)]


def images(side: int, other: int, name: str = "pixel_values") -> list[Feed]:
    return [{name: floats(batch, 3, own, own)} for batch, own in [(1, side), (8, side), (2, other)]]


class Wrapped(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)


def export(
    path: Path,
    model: torch.nn.Module,
    feeds: list[Feed],
    is_new: bool,
    call: Callable[..., Any] | None = None,
) -> list[Feed]:
    """The axes along which the feeds differ are dynamic."""
    names = list(feeds[0])
    free = {
        name: [axis for axis in range(x.ndim) if len({feed[name].shape[axis] for feed in feeds}) > 1]
        for name, x in feeds[0].items()
    }
    if is_new:
        own = {"dynamic_shapes": (tuple(dict.fromkeys(free[name], torch.export.Dim.AUTO) for name in names),)}
    else:
        own = {"dynamic_axes": {name: {axis: f"{name}_{axis}" for axis in free[name]} for name in names}}
        own["opset_version"] = 14 if len(path.stem) % 2 else 17
    call = call or (lambda inner, *inputs: inner(**dict(zip(names, inputs, strict=True)))[0])
    example = tuple(map(torch.from_numpy, feeds[-1].values()))
    with torch.no_grad():
        wrapped = Wrapped(model, call).eval()
        torch.onnx.export(wrapped, example, path, input_names=names, dynamo=is_new, verbose=False, **own)
    return feeds


def from_timm(name: str, is_new: bool, side: int = 224, other: int = 160, pretrained: bool = False) -> Writer:
    def write(path: Path) -> list[Feed]:
        model = timm.create_model(name, pretrained=pretrained)
        if not pretrained:
            # Fresh statistics, and scales that start at zero, would hide most layers.
            for own, values in model.named_parameters():
                values.data += 0.1 * torch.randn_like(values) * (values.ndim == 1 or "gamma" in own)
            torch.optim.swa_utils.update_bn([torch.randn(4, 3, side, side)], model)
        return export(path, model, images(side, other), is_new, lambda inner, x: inner(x))

    return write


def from_transformers(
    kind: str, is_new: bool, feeds: Callable[[], list[Feed]] = texts, **settings: Any
) -> Writer:
    def write(path: Path) -> list[Feed]:
        config = transformers.AutoConfig.for_model(kind, **settings, use_cache=False)
        return export(path, transformers.AutoModel.from_config(config), feeds(), is_new)

    return write


def small(kind: str, is_new: bool, **settings: Any) -> Writer:
    sizes = {"vocab_size": 1000, "hidden_size": 256, "num_attention_heads": 4, "num_hidden_layers": 3}
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    return from_transformers(kind, is_new, **sizes | ids | {"intermediate_size": 768} | settings)


def made(build: Callable[[], torch.nn.Module], sizes: list[int], other: list[int]) -> Writer:
    def write(path: Path) -> list[Feed]:
        feeds = [{"x": floats(batch, 3, *own)} for batch, own in [(1, sizes), (8, sizes), (2, other)]]
        return export(path, build(), feeds, False, lambda inner, x: inner(x))

    return write


def calibrated(plain: Writer, form: quantization.QuantFormat) -> Writer:
    """Quantized statically, on its own inputs."""

    def write(path: Path) -> list[Feed]:
        feeds = plain(path)
        reader = SimpleNamespace(get_next=partial(next, iter(feeds), None))
        types = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True, "reduce_range": True}
        quantization.quantize_static(path, path, reader, form, **types)
        return feeds

    return write


def downloaded(repository: str, file: str, feeds: Callable[[], list[Feed]]) -> Writer:
    def write(path: Path) -> list[Feed]:
        shutil.copyfile(hf_hub_download(repository, file), path)
        return feeds()

    return write


def sentences() -> list[Feed]:
    return [feed | {"token_type_ids": 0 * feed["input_ids"]} for feed in texts()]


def phonemes() -> list[Feed]:
    # Without noise, a voice says the same each time.
    scales = np.array([0, 1, 0], np.float32)
    return [
        {
            "input": RANDOM.integers(1, 120, shape),
            "input_lengths": np.full(shape[0], shape[1]),
            "scales": scales,
        }
        for shape in [(1, 60), (8, 60), (1, 23)]
    ]


def vit(path: Path) -> list[Feed]:
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return export(path, model, images(224, 224), is_new=True)


def detr(path: Path) -> list[Feed]:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return export(path, model, images(480, 320), False, lambda inner, x: inner(x)[:2])


def gpt2(path: Path) -> list[Feed]:
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2", use_cache=False)
    return export(path, model, texts(64), is_new=True)


def whisper() -> Any:
    return transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")


def whisper_encoder(path: Path) -> list[Feed]:
    feeds = [{"input_features": floats(batch, 80, 3000)} for batch in (1, 8, 2)]
    return export(path, whisper().model.encoder, feeds, is_new=False)


def whisper_decoder(path: Path) -> list[Feed]:
    """One step, which takes each layer's keys and values and gives its own back longer."""
    parts = ["key", "value", "encoder_key", "encoder_value"]

    def feed(batch: int, past: int) -> Feed:
        lengths = dict(zip(parts, [past, past, 1500, 1500], strict=True))
        cache = {
            f"{part}_{layer}": floats(batch, 6, lengths[part], 64) for layer in range(4) for part in parts
        }
        return {"input_ids": RANDOM.integers(10, 900, (batch, 1))} | cache

    def step(model: Any, ids: torch.Tensor, *held: torch.Tensor) -> Any:
        own, encoder = (
            transformers.DynamicCache([held[at + first : at + first + 2] for at in range(0, 16, 4)])
            for first in (0, 2)
        )
        cache = transformers.EncoderDecoderCache(own, encoder)
        unused = held[2].transpose(1, 2).flatten(2)
        states = model.model.decoder(ids, encoder_hidden_states=unused, past_key_values=cache, use_cache=True)
        return model.proj_out(states[0]), *(x for layer in own.layers for x in (layer.keys, layer.values))

    return export(path, whisper(), [feed(1, 32), feed(8, 32), feed(2, 5)], True, step)


def sounds() -> list[Feed]:
    return [{"input_values": floats(*shape)} for shape in [(1, 32000), (8, 32000), (2, 9000)]]


def pairs() -> list[Feed]:
    return [feed | {"decoder_input_ids": feed["input_ids"][:, 3:].copy()} for feed in texts()]


MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SEQUENCES = {"vocab_size": 1000, "d_model": 256}

PUBLISHED: dict[str, Writer] = {
    "minilm": downloaded(MINILM, "onnx/model.onnx", sentences),
    "minilm-quantized": downloaded(MINILM, "onnx/model_quantized.onnx", sentences),
    "resnet50": from_timm("resnet50.a1_in1k", False, pretrained=True),
    "mobilenetv3": from_timm("mobilenetv3_large_100", True),
    "vit": vit,
    "detr": detr,
    "whisper-encoder": whisper_encoder,
    "whisper-decoder": whisper_decoder,
    "gpt2": gpt2,
    "piper": downloaded("rhasspy/piper-voices", VOICE, phonemes),
    "forest": partial(classical.forest, trees=100, rows=5000),
    "boosting": partial(classical.boosting, trees=200, rows=5000),
}

OTHERS: dict[str, Writer] = {
    "efficientnet": from_timm("tf_efficientnet_b0", False, other=224),
    "convnext": from_timm("convnext_atto", True),
    "densenet": from_timm("densenet121", False),
    "regnet": from_timm("regnety_008", False),
    "resnext": from_timm("seresnext26d_32x4d", True),
    "inception": from_timm("inception_v3", False, 299, 224),
    "ghostnet": from_timm("ghostnet_100", False),
    "mobilenetv4": from_timm("mobilenetv4_conv_small", False),
    "lcnet": from_timm("lcnet_100", True),
    "swin": from_timm("swin_tiny_patch4_window7_224", False, other=224),
    "mobilevit": from_timm("mobilevit_xs", False, 256, 256),
    "mixer": from_timm("mixer_s32_224", True, other=224),
    "poolformer": from_timm("poolformer_s12", False),
    "levit": from_timm("levit_128s", False, other=224),
    "segformer": from_transformers("segformer", True, partial(images, 256, 192)),
    "clip": from_transformers("clip_vision_model", False, partial(images, 224, 224), num_hidden_layers=3),
    "wav2vec2": from_transformers("wav2vec2", False, sounds, num_hidden_layers=2),
    "t5": from_transformers("t5", True, pairs, **SEQUENCES, num_layers=2, d_ff=768),
    "bart": from_transformers("bart", True, pairs, **SEQUENCES, encoder_layers=2, decoder_layers=2),
    "deberta": small("deberta-v2", False, relative_attention=True, pos_att_type=["p2c", "c2p"]),
    "modernbert": small("modernbert", True, cls_token_id=1, sep_token_id=2),
    "albert": small("albert", False),
    "roberta": small("roberta", True),
    "llama": small("llama", True, num_key_value_heads=2),
    "qwen3": small("qwen3", False, num_key_value_heads=2, head_dim=64),
    "gemma2": small("gemma2", True, num_key_value_heads=2, head_dim=64),
    "detector": made(homemade.detector, [416, 416], [96, 160]),
    "unet": made(homemade.u_net, [160, 160], [64, 96]),
    "unet3d": made(partial(homemade.u_net, 3, 8), [32, 40, 40], [16, 16, 24]),
    "upscaler": made(homemade.upscaler, [96, 96], [31, 45]),
    "painter": made(homemade.painter, [160, 160], [50, 70]),
    "denoiser": made(homemade.denoiser, [64, 64], [21, 30]),
    "segmenter": made(homemade.segmenter, [320, 320], [100, 75]),
    "faces": made(homemade.faces, [112, 112], [96, 80]),
    "shuffler": made(homemade.shuffler, [224, 224], [100, 130]),
    "reader": made(homemade.reader, [32, 280], [32, 100]),
    "listener": made(homemade.listener, [600], [170]),
    "resnet18-quantized": calibrated(from_timm("resnet18", False), quantization.QuantFormat.QDQ),
    "mobilenetv2-quantized": calibrated(
        from_timm("mobilenetv2_100", False), quantization.QuantFormat.QOperator
    ),
}


def main(folder: Path, chosen: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name, write in (PUBLISHED | OTHERS).items():
        path = folder / f"{name}.onnx"
        if re.fullmatch(chosen, name) and not path.with_suffix(".2.npz").exists():
            torch.manual_seed(0)
            write_runs(path, write(path))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else ".*")
