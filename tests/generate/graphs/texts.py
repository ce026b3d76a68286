"""Graphs in ONNX's text format: those that tests run by hand, and those that must be refused."""

from pathlib import Path

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from .builder import floats
from .cases import write_runs

HEAD = '<ir_version: 10, opset_import: ["": 21, "own": 1], metadata_props: ["größe": "東京"]>'
OWN = '<domain: "own", opset_import: ["own": 1]>'

SOUND = {
    "sum": """g (float[n, 2] a, float[n, 2] b) => (float[n, 2] sum, float[n, 2] rest) {
        sum = Add(a, b)
        rest = Sub(a, b)
    }""",
    "quantizing": """g (int64[n, m] input_ids, int64[n, m] attention_mask)
        => (float[n, m, 8] last_hidden_state)
        <int64[1] last = {2}, float[8] row = {1, 0.9, 0.7, 0.6, 0.4, 0.3, 0.2, 0.1}> {
        ids = Cast <to = 1> (input_ids)
        column = Unsqueeze(ids, last)
        states = Mul(column, row)
        codes, scale, zero = DynamicQuantizeLinear(states)
        last_hidden_state = DequantizeLinear(codes, scale, zero)
    }""",
    "endless": """g (float[2] x) => (y) {
        go = Constant <value = bool {1}> ()
        y = Loop <body = turn (int64 at, bool goes, float[2] sum) => (bool still, float[2] next) {
            still = Identity(goes)
            next = Add(sum, x)
        }> ("", go, x)
    }""",
}

BAD = {
    "lacking": "g (float[2] x) => (y) { a = own.Fancy(x) b = Relu <leak = 1> (a) y = Unheard(b) }",
    "cycle": "g (float[2] x) => (y) { a = Add(x, y) y = Relu(a) }",
    "undefined": "g (float[2] x) => (y) { y = Add(x, ghost) }",
    "recursive": f"g (float[2] x) => (y) {{ y = own.F(x) }} {OWN} F (a) => (b) {{ b = own.F(a) }}",
    "doubling": "g (float[2] x) => (y) { y = own.F0(x) }"
    + "".join(f"{OWN} F{at} (a) => (b) {{ c = own.F{at + 1}(a) b = own.F{at + 1}(c) }}" for at in range(22)),
}


def parsed(text: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(HEAD + text)


def network() -> onnx.ModelProto:
    """A convolution with a batch norm, and two linear layers."""
    model = parsed("""g (float[n, 2, 4, 4] image) => (float[n, 3] logits) {
        a = Conv <pads = [1, 1, 1, 1]> (image, filters)
        b = BatchNormalization(a, gamma, beta, mean, variance)
        c = Relu(b)
        d = Flatten(c)
        e = MatMul(d, hidden)
        f = Tanh(e)
        logits = Gemm <transB = 1> (f, last, bias)
    }""")
    stored = {name: floats(4) for name in ["gamma", "beta", "mean"]} | {"variance": 1 + abs(floats(4))}
    stored |= {"filters": floats(4, 2, 3, 3) / 4, "hidden": floats(64, 32) / 8, "last": floats(3, 32) / 6}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in stored.items())
    model.graph.initializer.append(numpy_helper.from_array(floats(3), "bias"))
    return model


def with_weight(dims: list[int], **external: str) -> onnx.ModelProto:
    model = parsed("g (float[2] x) => (y) { y = Add(x, w) }")
    weight = numpy_helper.from_array(np.ones(2, np.float32), "w")
    weight.dims[:] = dims
    if external:
        external_data_helper.set_external_data(weight, **external)
        weight.ClearField("raw_data")
    model.graph.initializer.append(weight)
    return model


def nested(depth: int) -> onnx.ModelProto:
    body = "y = Identity(x)"
    for _ in range(depth):
        body = f"y = If <then_branch = g () => (y) {{ {body} }}, else_branch = g () => (x) {{}}> (c)"
    return parsed(f"g (float[2] x, bool c) => (y) {{ {body} }}")


def write(folder: Path) -> None:
    feeds = [{"image": floats(batch, 2, 4, 4)} for batch in (1, 5)]
    model = network()
    onnx.save(model, folder / "network.onnx")
    (folder / "external.data").unlink(missing_ok=True)
    onnx.save(model, folder / "external.onnx", save_as_external_data=True, location="external.data")
    for name in ["network", "external"]:
        write_runs(folder / f"{name}.onnx", feeds)
    bad = {name: parsed(text) for name, text in BAD.items()} | {
        "nested": nested(28),
        "lying": with_weight([1 << 20, 1 << 20]),
        "parent": with_weight([2], location="../external.data"),
        "absolute": with_weight([2], location="/external.data"),
        "short": with_weight([1 << 30], location="short.onnx"),
    }
    for own, models in [("plain", {name: parsed(text) for name, text in SOUND.items()}), ("bad", bad)]:
        (folder / own).mkdir(exist_ok=True)
        for name, model in models.items():
            (folder / own / f"{name}.onnx").write_bytes(model.SerializeToString())
