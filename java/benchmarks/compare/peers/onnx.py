from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from .serve import THREADS, Operand, Task, operand, serve_tasks

# In ONNX's text format, from the operands a, b and c to y. `all` is the size of the last axis.
GRAPHS = {
    "add": "y = Add(a, b)",
    "exp": "y = Exp(a)",
    "gelu": "y = Gelu(a)",
    "softmax": "y = Softmax(a)",
    "layerNorm": "y = LayerNormalization(a, b, c)",
    "sum": "y = ReduceSum(a)",
    "sumColumns": "axes = Constant <value_ints = [0]> () y = ReduceSum(a, axes)",
    "argMax": "y = ArgMax <axis = -1> (a)",
    "transpose": "y = Transpose(a)",
    "matmul": "y = MatMul(a, b)",
    "top10": "k = Constant <value_ints = [10]> () y, positions = TopK(a, k)",
    "sort": "all = Shape <start = -1> (a) y, positions = TopK <largest = 0> (a, all)",
    "argSort": "all = Shape <start = -1> (a) values, y = TopK <largest = 0> (a, all)",
    "cumSum": "axis = Constant <value_int = 0> () y = CumSum(a, axis)",
    "conv": 'y = Conv <auto_pad = "SAME_UPPER"> (a, b)',
}


def task(model: str | bytes, inputs: dict[str, np.ndarray]) -> Task:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options)
    return Task("session.run(None, inputs)[0]", {"session": session, "inputs": inputs})


MINILM = "Xenova/all-MiniLM-L6-v2"
TEXT = Path(__file__).parents[2] / "src/main/resources/dev/corten/benchmarks/text.txt"


def mini_lm(is_int8: bool, ids: np.ndarray, mask: np.ndarray) -> Task:
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    encoding = task(hf_hub_download(MINILM, f"onnx/model{'_quantized' * is_int8}.onnx"), inputs)
    encoding.checked = lambda states: states[:, 0]
    return encoding


def similarity() -> Task:
    """The mean and the least cosine to float32. Sentences go alone, which suits its rounding best."""
    # Imported late, so that it does not count towards MiniLM's memory.
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    sentences = [
        np.array([tokenizer.encode(line).ids]) for line in TEXT.read_text(encoding="utf-8").splitlines()
    ]

    def embed(is_int8: bool) -> np.ndarray:
        session = mini_lm(is_int8, sentences[0], sentences[0]).names["session"]
        inputs = ({"input_ids": x, "attention_mask": 0 * x + 1, "token_type_ids": 0 * x} for x in sentences)
        means = np.array([session.run(None, each)[0][0].mean(0) for each in inputs])
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    cosines = (embed(False) * embed(True)).sum(1)
    return Task("figures", {"figures": [cosines.mean(), cosines.min()]})


def one_operation(operation: str, operands: list[Operand]) -> Task:
    # Imported late, so that it does not count towards MiniLM's memory.
    from onnx import helper, numpy_helper, parser

    inputs, body = {}, GRAPHS[operation]
    for name, each in zip("abc", operands, strict=False):
        inputs[f"{name}_stored" if each.is_transposed else name] = each.stored
        body = f"{name} = Transpose({name}_stored) {body}" if each.is_transposed else body
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> graph () => (y) {{ {body} }}')
    if operation == "conv":
        # A constant weight lets ONNX Runtime choose its blocked layout.
        model.graph.initializer.append(numpy_helper.from_array(inputs.pop("b"), "b"))
    for name, x in inputs.items():
        dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, dtype, x.shape))
    return task(model.SerializeToString(), inputs)


def network(name: str, run: str) -> Task:
    with np.load(f"{name}.{run}.inputs.npz") as arrays:
        inputs = dict(arrays)
    running = task(
        f"{name}.onnx", {key: x.astype(object) if x.dtype.kind == "U" else x for key, x in inputs.items()}
    )
    if running.names["session"].get_outputs()[0].type != "tensor(float)":
        running.checked = None
    return running


def run_once(name: str) -> None:
    running = network(name, "0")
    eval(running.expression, running.names)


def prepare(operation: str, *words: str) -> Task | None:
    if operation == "network":
        return network(*words)
    if operation == "loadNetwork":
        return Task("once(name)", {"once": run_once, "name": words[0]}, None)
    operands = [operand(*each) for each in enumerate(words)]
    if operation == "similarity/int8":
        return similarity()
    if operation.startswith("miniLm"):
        return mini_lm(operation == "miniLm/int8", *(each.stored for each in operands))
    # Its sum of int32 stays int32, and overflows where the others' do not.
    if operation not in GRAPHS or operation == "sum" and operands[0].stored.dtype == np.int32:
        return None
    try:
        return one_operation(operation, operands)
    except NoKernel:
        return None


serve_tasks(f"ONNX Runtime {onnxruntime.__version__}", prepare)
