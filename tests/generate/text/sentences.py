"""The vectors and scores of sentence-transformers, under each setting of its modules."""

from typing import Any

import torch
from safetensors.torch import save_file
from sentence_transformers import CrossEncoder, SentenceTransformer

from .edits import OUTPUT, Edits, edited, rounded, write_cases

TEXTS = ["Iron rusts.\n", "", "A long, long line of text that the model has to cut somewhere."]
ENCODER, WHOLE = "sentence_bert_config.json", "config_sentence_transformers.json"
POOLING, DENSE = "1_Pooling/config.json", "2_Dense/config.json"
EXACT = {"dtype": torch.float32}


def modules(*kinds: str) -> Edits:
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense"}
    listed = [
        {
            "idx": at,
            "name": str(at),
            "path": paths.get(kind, kind),
            "type": f"sentence_transformers.models.{kind}",
        }
        for at, kind in enumerate(["Transformer", "Pooling", *kinds])
    ]
    return {"modules.json": listed}


def write_layer(name: str, folder: str, shapes: dict[str, tuple[int, ...]]) -> str:
    (OUTPUT / name / folder).mkdir(parents=True)
    weights = {key: 0.3 * torch.randn(shape) for key, shape in shapes.items()}
    save_file(weights, OUTPUT / name / folder / "model.safetensors")
    return f"text/{name}"


def embedding(edits: Edits, *layers: str) -> dict[str, Any]:
    with edited(["models/embedder", *layers], edits) as folder:
        model = SentenceTransformer(folder, model_kwargs=EXACT)
    calls = {"plain": model.encode, "queries": model.encode_query, "documents": model.encode_document}
    results = {name: rounded(call(TEXTS).tolist()) for name, call in calls.items()}
    return {"layers": ["models/embedder", *layers], "edits": edits, "texts": TEXTS} | results


def scoring(edits: Edits) -> dict[str, Any]:
    with edited(["models/reranker"], edits) as folder:
        scores = CrossEncoder(folder, model_kwargs=EXACT).predict([("rust ", text) for text in TEXTS])
    return {"layers": ["models/reranker"], "edits": edits, "texts": TEXTS, "scores": rounded(scores.tolist())}


def write() -> None:
    square = write_layer("square", "2_Dense", {"linear.weight": (8, 8), "linear.bias": (8,)})
    bypass = write_layer("bypass", "2_Dense", {"linear.weight": (5, 48), "residual.weight": (5, 48)})
    norm = write_layer("norm", "LayerNorm", {"norm.weight": (5,), "norm.bias": (5,)})
    prompts = {
        WHOLE: {"prompts": {"query": "ask ", "document": "doc ", "x": "x "}, "default_prompt_name": "x"}
    }
    cased = {"tokenizer_config.json": {"do_lower_case": False}}
    first = {POOLING: '{"word_embedding_dimension": 8, "pooling_mode_cls_token": true}'}
    write_cases(
        "embeddings",
        [
            embedding(prompts),
            embedding(prompts | {POOLING: {"include_prompt": False}}),
            embedding({WHOLE: {"truncate_dim": 3, "default_prompt_name": None}}),
            embedding(modules("Normalize") | first),
            embedding(modules() | {POOLING: {"pooling_mode": "lasttoken"}}),
            embedding(cased),
            embedding(cased | {ENCODER: {"do_lower_case": True}}),
            embedding({ENCODER: {"max_seq_length": 30}}),
            embedding({ENCODER: {"max_seq_length": 30, "tokenizer_args": {"model_max_length": 9}}}),
            embedding({ENCODER: {"processor_kwargs": {"truncation_side": "left", "do_lower_case": False}}}),
            embedding({ENCODER: {"processing_kwargs": {"text": {"max_length": 7}}}}),
            embedding({ENCODER: {"query_length": 6, "document_length": 28}}),
            embedding({ENCODER: None, "sentence_roberta_config.json": {"max_seq_length": 8}}),
            embedding(first | {DENSE: {"in_features": 8, "out_features": 8, "use_residual": True}}, square),
            embedding({DENSE: {"bias": False, "use_residual": True}}, bypass),
            embedding(modules("Dense", "LayerNorm") | {"LayerNorm/config.json": {"dimension": 5}}, norm),
        ],
    )
    own = {
        "modules.json": modules()["modules.json"][:1],
        ENCODER: {"transformer_task": "sequence-classification"},
        WHOLE: {"model_type": "CrossEncoder"},
    }
    write_cases(
        "scores",
        [
            scoring({}),
            scoring(cased),
            scoring(
                {"config.json": {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}}
            ),
            scoring(own | {WHOLE: own[WHOLE] | prompts[WHOLE] | {"activation_fn": "torch.nn.Tanh"}}),
            scoring(own | {ENCODER: own[ENCODER] | {"max_seq_length": 12}}),
        ],
    )
