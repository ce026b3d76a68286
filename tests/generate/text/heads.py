"""Tiny masked language models, stored weights that their settings tie, and the pipelines of transformers."""

import itertools
import shutil
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file

from ..models import tiny
from .edits import OUTPUT, REFERENCES, Edits, edited, rounded, write_cases

TEXTS = ["Iron rusts", "déjà VU, 中 x", "a long line of text that is cut somewhere"]
MASKED = ["Iron [MASK] rusts", "[MASK]"]
LETTERS = "text/letters"


def store(name: str, model: torch.nn.Module, untied: str | None = None) -> None:
    for parameter in model.parameters():
        parameter.add_(0.3 * torch.randn_like(parameter))
    model.save_pretrained(OUTPUT / name)
    if untied:
        weights = load_file(OUTPUT / name / "model.safetensors")
        weights[untied] = torch.randn_like(model.get_input_embeddings().weight)
        save_file(weights, OUTPUT / name / "model.safetensors", {"format": "pt"})
    mask = torch.tensor([[1] * 6, [1] * 3 + [0] * 3])
    ids = torch.where(mask == 1, torch.randint(2, len(tiny.PIECES), mask.shape), model.config.pad_token_id)
    inputs = {"input_ids": ids, "attention_mask": mask}
    logits = type(model).from_pretrained(OUTPUT / name)(**inputs).logits * mask[..., None]
    save_file(inputs | {"logits": logits}, OUTPUT / f"{name}.safetensors")


def write_models() -> None:
    sizes = tiny.ENCODER | {"num_hidden_layers": 1, "max_position_embeddings": 30}
    for kind in ["bert", "roberta", "distilbert", "mpnet"]:
        own = {"hidden_dim": 11, "activation": "relu"} if kind == "distilbert" else {"hidden_act": "relu"}
        config = transformers.AutoConfig.for_model(kind, **sizes | own)
        store(f"{kind}-words", transformers.AutoModelForMaskedLM.from_config(config))
    model = transformers.BertForMaskedLM(transformers.BertConfig(**sizes))
    store("bert-untied", model, "cls.predictions.decoder.weight")
    config = transformers.LlamaConfig(**sizes, tie_word_embeddings=True, pad_token_id=0)
    store("llama-untied", transformers.LlamaForCausalLM(config), "lm_head.weight")


def case(task: str, model: str, edits: Edits, **arguments: Any) -> dict[str, Any]:
    texts = MASKED if task == "fill-mask" else TEXTS
    with edited([model, LETTERS], edits) as folder:
        pipeline = transformers.pipeline(task, folder, dtype=torch.float32, **arguments)
        more = {"top_k": None, "truncation": True} if task == "text-classification" else {}
        results = [pipeline([text, text], **more)[0] for text in texts]
    keys = ["label", "token_str", "entity", "entity_group", "word", "start", "end"]
    return {
        "task": task,
        "layers": [model, LETTERS],
        "edits": edits,
        "arguments": arguments,
        "texts": texts,
        "names": [
            [" ".join(str(item[key]) for key in keys if key in item) for item in row] for row in results
        ],
        "scores": rounded([[item["score"] for item in row] for row in results]),
    }


def write_dropouts() -> None:
    """Each rate at 1, with the others at 0."""
    usual = ["hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"]
    distilled = ["dropout", "attention_dropout", "seq_classif_dropout", "qa_dropout"]
    cases = []
    for kind in ["bert", "roberta", "distilbert", "mpnet"]:
        keys = distilled if kind == "distilbert" else usual
        for head, key in itertools.product(["sequences", "tokens", "answers"], keys):
            layers, edits = (
                [f"models/{kind}-{head}"],
                {"config.json": {each: float(each == key) for each in keys}},
            )
            with edited(layers, edits) as folder:
                model = tiny.HEADS[head].from_pretrained(
                    folder, dtype=torch.float32, attn_implementation="eager"
                )
            output = model.train()(torch.arange(2, 14).reshape(2, 6))[0]
            cases.append({"layers": layers, "edits": edits, "output": rounded(output.flatten().tolist())})
    write_cases("dropouts", cases)


def write() -> None:
    write_models()
    write_dropouts()
    (OUTPUT / "letters").mkdir()
    for file in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(REFERENCES / "models/reranker" / file, OUTPUT / "letters")
    tags = {"config.json": {"id2label": {"0": "O", "1": "B-X", "2": "I-X"}}}
    cased = {"tokenizer_config.json": {"do_lower_case": False}}
    problems = [
        {"config.json": {"problem_type": each}} for each in ["regression", "multi_label_classification"]
    ]
    strategies = ["none", "simple", "first", "max", "average"]
    cases = [
        *(case("fill-mask", f"text/{kind}-words", {}) for kind in ["bert", "distilbert"]),
        *(
            case("text-classification", "models/bert-sequences", each)
            for each in [{}, tags, cased, *problems]
        ),
        case("text-classification", "models/reranker", {}),
        *(
            case("token-classification", f"models/{kind}-tokens", tags, aggregation_strategy=each)
            for kind in ["bert", "distilbert"]
            for each in strategies
        ),
    ]
    write_cases("pipelines", cases)
