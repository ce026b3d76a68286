"""A small tokenizer of each kind, and the ids of transformers under each of its settings."""

import json
from typing import Any

import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from .edits import OUTPUT, Edits, edited, write_cases

CORPUS = [
    "Iron rusts in wet air, and Gold does not.",
    "Déjà vu: 中文 12 345 years!",
    "the rusting ironing of Irons",
]
TEXTS = [
    "Iron rusts.\n",
    "",
    "  Déjà VU 中文😀  12345 ",
    "a [MASK] <mask> b [CLS]<s>Iron</s> Gold corten Corten <new>x",
    "the rusting of iron, " * 9 + "Gold",
    "wet air " * 30,
]
PAIRS = [(0, 2), (4, 0), (4, 4), (3, 4), (1, 1), (4, 5), (5, 4)]
SETTINGS = "tokenizer_config.json"
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def save(name: str, tokenizer: Tokenizer, trainer: trainers.Trainer, model_type: str) -> dict[str, Any]:
    tokenizer.train_from_iterator(CORPUS * 3, trainer)
    (OUTPUT / name).mkdir()
    tokenizer.save(str(OUTPUT / name / "tokenizer.json"), pretty=False)
    (OUTPUT / name / "config.json").write_text(json.dumps({"model_type": model_type}))
    (OUTPUT / name / SETTINGS).write_text('{"model_max_length": 24}')
    return json.loads(tokenizer.to_str())["model"]


def named(name: str, **settings: Any) -> Edits:
    return {SETTINGS: {"tokenizer_class": name} | settings}


def word_pieces() -> list[Edits]:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    ids = save(
        "pieces", tokenizer, trainers.WordPieceTrainer(vocab_size=90, special_tokens=specials), "bert"
    )["vocab"]
    early = {"tokenizer.json": None, "vocab.txt": "\r\n".join(sorted(ids, key=ids.get))}
    listed = {"500": {"content": "corten", "normalized": True}, "501": {"content": "<new>", "special": True}}
    settings = [
        {"do_lower_case": False},
        {"do_lower_case": False, "strip_accents": True},
        {"strip_accents": False},
        {"tokenize_chinese_chars": False},
        {"truncation_side": "left"},
        {"split_special_tokens": True},
        {"model_input_names": ["input_ids", "attention_mask"]},
        {"cls_token": "[MASK]", "unk_token": "[PAD]"},
        {"additional_special_tokens": ["<new>"]},
        {"extra_special_tokens": {"thing_token": "<new>"}},
        {"added_tokens_decoder": listed},
        {"model_max_length": 17},
    ]
    cut = {"direction": "Left", "max_length": 9, "strategy": "OnlyFirst", "stride": 2}
    return [
        *({SETTINGS: each} for each in settings),
        *(named(name) for name in ["DistilBertTokenizerFast", "ElectraTokenizer", "MPNetTokenizer"]),
        named("PreTrainedTokenizerFast", do_lower_case=True),
        {"config.json": {"tokenizer_class": "MPNetTokenizer"}},
        {"tokenizer.json": {"truncation": cut}},
        {"special_tokens_map.json": {"sep_token": {"content": "<new>", "lstrip": True}}},
        early,
        early | {"added_tokens.json": {"corten": len(ids)}},
    ]


def byte_pairs() -> list[Edits]:
    tokenizer = Tokenizer(models.BPE())
    bytes_ = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), bytes_])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 0)])
    trainer = trainers.BpeTrainer(vocab_size=300, special_tokens=SPECIALS, initial_alphabet=bytes_.alphabet())
    model = save("bytes", tokenizer, trainer, "roberta")
    merges = "#version: 0.2\n" + "".join(" ".join(pair) + "\n" for pair in model["merges"])
    early = {"tokenizer.json": None, "vocab.json": model["vocab"], "merges.txt": merges}
    decoder = {"config.json": {"model_type": "llama"}}
    return [
        {SETTINGS: {"add_prefix_space": True}},
        {SETTINGS: {"truncation_side": "left"}},
        early,
        decoder,
        decoder | named("GPT2Tokenizer", add_bos_token=False),
        decoder | named("LlamaTokenizerFast"),
        {"config.json": {"model_type": "qwen3"}} | named("Qwen2Tokenizer"),
        {"config.json": {"model_type": "qwen2"}} | named("LlamaTokenizerFast"),
        {"config.json": {"model_type": "phi3"}} | named("GPT2Tokenizer"),
        decoder | early | named("GPT2Tokenizer", add_bos_token=True, bos_token="<s>"),
    ]


def unigrams() -> list[Edits]:
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.UnigramTrainer(vocab_size=60, special_tokens=SPECIALS, unk_token="<unk>")
    save("unigrams", tokenizer, trainer, "xlm-roberta")
    return [
        {SETTINGS: {"add_prefix_space": False}},
        named("CamembertTokenizer"),
        named("PreTrainedTokenizerFast"),
    ]


def sentence_pieces() -> list[Edits]:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 0)])
    trainer = trainers.BpeTrainer(vocab_size=70, special_tokens=[*SPECIALS, "<0x0A>"], max_token_length=5)
    save("llama", tokenizer, trainer, "llama")
    changes = [{}, {"legacy": True}, {"add_prefix_space": False}, {"add_eos_token": True}]
    others = {"gemma3_text": "GemmaTokenizer", "mistral": "LlamaTokenizer", "phi3": "LlamaTokenizer"}
    families = [{"config.json": {"model_type": kind}} | named(name) for kind, name in others.items()]
    return [named("LlamaTokenizer", **each) for each in changes] + families


def write() -> None:
    cases = []
    kinds = {"pieces": word_pieces, "bytes": byte_pairs, "unigrams": unigrams, "llama": sentence_pieces}
    for name, make in kinds.items():
        for edits in [{}, *make()]:
            with edited([f"text/{name}"], edits) as folder:
                tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            pairs = [tokenizer([TEXTS[a]], [TEXTS[b]], truncation=True) for a, b in PAIRS]
            cases.append(
                {
                    "layers": [f"text/{name}"],
                    "edits": edits,
                    "whole": tokenizer(TEXTS)["input_ids"],
                    "cut": tokenizer(TEXTS, truncation=True)["input_ids"],
                    "pairs": [pair["input_ids"][0] for pair in pairs],
                    "types": [
                        pair.get("token_type_ids", [[0] * len(pair["input_ids"][0])])[0] for pair in pairs
                    ],
                    "decoded": tokenizer.decode(tokenizer(TEXTS[2])["input_ids"], skip_special_tokens=True),
                }
            )
    write_cases("tokens", cases)
    (OUTPUT / "texts.json").write_text(
        json.dumps({"texts": TEXTS, "pairs": PAIRS}, ensure_ascii=False) + "\n"
    )
