"""Published models. Only the first features of each output are kept."""

import torch
import transformers
from safetensors.torch import save_file
from sentence_transformers import CrossEncoder, SentenceTransformer

from .tiny import HEADS, OUTPUT, TEXTS, outputs

FEATURES = 16
LONG = "Wolfgang lives in Berlin, where the old bridges of steel slowly rust in the rain. "
MODELS = {
    "dslim/bert-base-NER": HEADS["tokens"],
    "cross-encoder/ms-marco-MiniLM-L6-v2": HEADS["sequences"],
    "FacebookAI/roberta-base": HEADS["hidden"],
    "FacebookAI/xlm-roberta-base": HEADS["hidden"],
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": HEADS["sequences"],
    "distilbert/distilbert-base-cased-distilled-squad": HEADS["answers"],
    "sentence-transformers/all-mpnet-base-v2": HEADS["hidden"],
    "answerdotai/ModernBERT-base": HEADS["hidden"],
    "HuggingFaceTB/SmolLM2-135M-Instruct": transformers.AutoModelForCausalLM,
}


def write() -> None:
    folder = OUTPUT / "checkpoints"
    folder.mkdir()
    for name, maker in MODELS.items():
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        # In float32, transformers is itself 1e-3 off on this one.
        dtype = torch.float64 if "ModernBERT" in name else torch.float32
        model = maker.from_pretrained(name, dtype=dtype).eval()
        inputs = dict(tokenizer([LONG * 8, TEXTS[3]], padding=True, return_tensors="pt"))
        results = {
            key: (x[..., :FEATURES] if x.dim() == 3 else x).float().contiguous()
            for key, x in outputs(model, inputs).items()
        }
        if model.can_generate():
            ids = tokenizer("Once upon a time", return_tensors="pt").input_ids
            results["greedy"] = model.generate(ids, do_sample=False, max_new_tokens=64)[
                0, ids.shape[1] :
            ].clone()
        save_file(inputs | results, folder / f"{name.split('/')[1]}.safetensors")

    texts = [*TEXTS, LONG * 40]
    results = {
        name: SentenceTransformer(f"sentence-transformers/{name}").encode(texts)
        for name in ["all-MiniLM-L6-v2", "all-mpnet-base-v2"]
    }
    results["scores"] = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2").predict(
        [("rust", text) for text in texts]
    )
    save_file(
        {key: torch.tensor(values) for key, values in results.items()}, folder / "sentences.safetensors"
    )
    vector = SentenceTransformer("FacebookAI/roberta-base").encode("Iron rusts.\n")
    save_file({"vector": torch.tensor(vector)}, folder / "line-break.safetensors")
