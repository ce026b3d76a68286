//! The tokenizer classes of transformers. Most take only the vocabulary from `tokenizer.json`, and build the
//! other parts from their settings.

use crate::added::Added;
use crate::error::{Error, Result, damaged};
use crate::folder::{DESCRIPTION, Folder, Object, Settings};
use crate::tables::{Merges, Tables, empty_tables};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    /// Does what `tokenizer.json` says.
    Described,
    Bert {
        has_types: bool,
    },
    MpNet,
    Roberta,
    Gpt2,
    XlmRoberta,
    Camembert,
    Llama,
    Qwen2,
    Gemma,
}

const NAMES: [(&str, Class); 16] = [
    ("BertTokenizer", Class::Bert { has_types: true }),
    ("DistilBertTokenizer", Class::Bert { has_types: false }),
    ("ElectraTokenizer", Class::Bert { has_types: true }),
    ("MobileBertTokenizer", Class::Bert { has_types: true }),
    ("SqueezeBertTokenizer", Class::Bert { has_types: true }),
    ("MPNetTokenizer", Class::MpNet),
    ("RobertaTokenizer", Class::Roberta),
    ("BartTokenizer", Class::Roberta),
    ("GPT2Tokenizer", Class::Gpt2),
    ("XLMRobertaTokenizer", Class::XlmRoberta),
    ("CamembertTokenizer", Class::Camembert),
    ("LlamaTokenizer", Class::Llama),
    ("Qwen2Tokenizer", Class::Qwen2),
    ("GemmaTokenizer", Class::Gemma),
    ("PreTrainedTokenizer", Class::Described),
    ("TokenizersBackend", Class::Described),
];

const SPACE: &str = "▁";

const QWEN_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

impl Class {
    pub fn of(folder: &Folder, settings: &Settings) -> Result<Class> {
        let model = Value::from(folder.object("config.json")?);
        let stated = settings.typed("tokenizer_class", "a name", Value::as_str)?;
        // For these, transformers pays no heed to the name that the files give.
        let fixed = match model["model_type"].as_str() {
            Some("mistral" | "phi3" | "modernbert") => Some("TokenizersBackend"),
            Some("qwen2") => Some("Qwen2Tokenizer"),
            _ => None,
        };
        let name = fixed.or(stated).or(model["tokenizer_class"].as_str()).unwrap_or(
            match model["model_type"].as_str() {
                Some("bert" | "distilbert") => "BertTokenizer",
                Some("mpnet") => "MPNetTokenizer",
                Some("roberta") => "RobertaTokenizer",
                Some("xlm-roberta") => "XLMRobertaTokenizer",
                Some("qwen3") => "Qwen2Tokenizer",
                Some("gemma3_text" | "gemma3") => "GemmaTokenizer",
                // Early checkpoints name no type.
                None if !folder.0.contains_key(DESCRIPTION) => "BertTokenizer",
                _ => "TokenizersBackend",
            },
        );
        let Some(&(_, class)) = NAMES.iter().find(|(known, _)| *known == name.trim_end_matches("Fast"))
        else {
            return Err(Error::Unsupported(format!(
                "the tokenizer_class '{name}' is unknown: Corten has {}. The last does what {DESCRIPTION} says.",
                NAMES.map(|(known, _)| known).join(", ")
            )));
        };
        // Many byte-level tokenizers wrongly name Llama's class, and transformers overrules them.
        let is_misnamed = class == Class::Llama
            && folder.text(DESCRIPTION)?.is_some_and(|text| text.contains("\"ByteLevel\""));
        Ok(if is_misnamed { Class::Described } else { class })
    }

    pub fn default_token(self, role: &str) -> Option<&'static str> {
        use Class::*;
        Some(match (self, role.trim_end_matches("_token")) {
            (Described, _) | (Bert { .. }, "bos" | "eos") => return None,
            (Bert { .. } | MpNet, "unk") => "[UNK]",
            (Bert { .. }, "sep") => "[SEP]",
            (Bert { .. }, "pad") => "[PAD]",
            (Bert { .. }, "cls") => "[CLS]",
            (Bert { .. }, "mask") => "[MASK]",
            (Gpt2, "bos" | "eos" | "unk") => "<|endoftext|>",
            (Qwen2, "eos" | "unk" | "pad") => "<|endoftext|>",
            (Gemma, "bos") => "<bos>",
            (Gemma, "eos") => "<eos>",
            (Gpt2 | Qwen2, _) | (Gemma, "sep" | "cls") | (Llama, "sep" | "pad" | "cls" | "mask") => {
                return None;
            }
            (_, "bos" | "cls") => "<s>",
            (_, "eos" | "sep") => "</s>",
            (_, "unk") => "<unk>",
            (_, "pad") => "<pad>",
            _ => "<mask>",
        })
    }

    pub fn default_extras(self) -> &'static [&'static str] {
        if self == Class::Camembert { &["<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"] } else { &[] }
    }

    pub fn mask_takes_a_space(self) -> bool {
        matches!(self, Class::MpNet | Class::Camembert)
    }

    /// A description with a vocabulary alone, from the files that came before `tokenizer.json`.
    pub fn early_description(self, folder: &Folder) -> Result<(Object, Option<Tables<'_>>)> {
        let (model, tables) = match (self, folder.text("vocab.txt")?, folder.text("merges.txt")?) {
            (Class::Bert { .. } | Class::MpNet, Some(lines), _) => {
                let ids: Object =
                    lines.lines().zip(0..).map(|(piece, id)| (piece.trim_end().into(), id.into())).collect();
                (json!({"vocab": ids}), None)
            }
            (Class::Roberta | Class::Gpt2, _, Some(lines)) if folder.0.contains_key("vocab.json") => {
                let (file, merges) = ("vocab.json", Merges::Lines(lines));
                (empty_tables(), folder.text(file)?.map(|vocabulary| Tables { file, vocabulary, merges }))
            }
            _ => return Err(Error::Unsupported(format!("{DESCRIPTION} is missing"))),
        };
        Ok((Object::from_iter([("model".into(), model)]), tables))
    }

    /// Replaces the parts that the class builds itself, but for the post-processor.
    pub fn rebuild(self, description: &mut Object, settings: &Settings, added: &Added) -> Result<()> {
        let prefix = settings.flag("add_prefix_space")?;
        let parts = match self {
            Class::Described => return Ok(()),
            Class::Bert { .. } | Class::MpNet => json!({
                "model": {
                    "type": "WordPiece",
                    "unk_token": added.role("unk_token")?,
                    "continuing_subword_prefix": "##",
                    "max_input_chars_per_word": 100,
                },
                "normalizer": {
                    "type": "BertNormalizer",
                    "clean_text": true,
                    "handle_chinese_chars": settings.flag("tokenize_chinese_chars")?.unwrap_or(true),
                    "strip_accents": settings.flag("strip_accents")?,
                    "lowercase": settings.flag("do_lower_case")?.unwrap_or(true),
                },
                "pre_tokenizer": {"type": "BertPreTokenizer"},
                "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
            }),
            Class::Roberta | Class::Gpt2 => {
                let bytes = json!({"type": "ByteLevel", "add_prefix_space": prefix == Some(true), "trim_offsets": true});
                json!({"model": {"type": "BPE"}, "normalizer": null, "pre_tokenizer": bytes, "decoder": bytes})
            }
            Class::XlmRoberta | Class::Camembert => {
                let spaces = metaspace(if prefix == Some(false) { "never" } else { "always" }, true);
                json!({
                    "model": {"type": "Unigram", "unk_id": self.unknown_id(description, added)?},
                    "normalizer": description.get("normalizer").and_then(character_map),
                    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, spaces]},
                    "decoder": spaces,
                })
            }
            Class::Qwen2 => {
                let words = json!({"type": "Split", "pattern": {"Regex": QWEN_WORDS}, "behavior": "Isolated", "invert": false});
                let bytes = json!({"type": "ByteLevel", "add_prefix_space": prefix == Some(true), "trim_offsets": true, "use_regex": false});
                let steps = json!({"type": "Sequence", "pretokenizers": [words, bytes]});
                json!({"model": {"type": "BPE"}, "normalizer": {"type": "NFC"}, "pre_tokenizer": steps, "decoder": bytes})
            }
            Class::Gemma => {
                let mut parts = llama(false, false);
                parts["model"]["unk_token"] = added.role("unk_token")?.into();
                parts["normalizer"] =
                    json!({"type": "Replace", "pattern": {"String": " "}, "content": SPACE});
                parts["pre_tokenizer"] = Value::Null;
                parts
            }
            Class::Llama => llama(prefix != Some(false), settings.flag("legacy")? == Some(true)),
        };
        let mut old = description.remove("model").unwrap_or_default();
        description.extend(parts.as_object().cloned().unwrap_or_default());
        move_vocabulary(&mut old, &mut description["model"])
    }

    fn unknown_id(self, description: &Object, added: &Added) -> Result<usize> {
        if self == Class::XlmRoberta {
            return Ok(3);
        }
        let unknown = added.role("unk_token")?;
        let pieces = description.get("model").and_then(|model| model["vocab"].as_array());
        Ok(pieces.into_iter().flatten().position(|piece| piece[0] == unknown).unwrap_or(0))
    }

    /// What surrounds a text or a pair, or `None` where that of `tokenizer.json` stays.
    pub fn post_processor(
        self,
        has_own: bool,
        settings: &Settings,
        token: impl Fn(&str) -> Result<(String, u32)>,
    ) -> Result<Option<Value>> {
        let roberta = |start, end, trims: bool, prefix: bool| -> Result<Value> {
            let (cls, sep) = (token(start)?, token(end)?);
            Ok(
                json!({"type": "RobertaProcessing", "cls": cls, "sep": sep, "trim_offsets": trims, "add_prefix_space": prefix}),
            )
        };
        Ok(Some(match self {
            Class::Bert { .. } => {
                json!({"type": "BertProcessing", "cls": token("cls_token")?, "sep": token("sep_token")?})
            }
            Class::MpNet => roberta("cls_token", "sep_token", true, false)?,
            Class::Roberta => {
                let trims = settings.flag("trim_offsets")? != Some(false);
                roberta("cls_token", "sep_token", trims, settings.flag("add_prefix_space")? == Some(true))?
            }
            Class::XlmRoberta | Class::Camembert => roberta("bos_token", "eos_token", false, false)?,
            _ if has_own => return Ok(None),
            _ => {
                let wanted = |key, role| (settings.flag(key)? == Some(true)).then(|| token(role)).transpose();
                surrounding(wanted("add_bos_token", "bos_token")?, wanted("add_eos_token", "eos_token")?)
            }
        }))
    }
}

fn move_vocabulary(old: &mut Value, model: &mut Value) -> Result<()> {
    let found = match (old["vocab"].is_array(), old["merges"].is_array()) {
        (true, _) => "Unigram",
        (false, true) => "BPE",
        (false, false) => "WordPiece",
    };
    if model["type"] != found {
        let reason =
            format!("it holds a {found} vocabulary, but the tokenizer_class needs {}", model["type"]);
        return Err(damaged(DESCRIPTION, reason));
    }
    for key in ["vocab", "merges"] {
        if let Some(value) = old.get_mut(key) {
            model[key] = value.take();
        }
    }
    Ok(())
}

fn metaspace(scheme: &str, splits: bool) -> Value {
    json!({"type": "Metaspace", "replacement": SPACE, "prepend_scheme": scheme, "split": splits})
}

/// SentencePiece's normalization, alone or in a sequence.
fn character_map(normalizer: &Value) -> Option<&Value> {
    let steps = normalizer["normalizers"].as_array().into_iter().flatten();
    steps.chain([normalizer]).find(|step| step["type"] == "Precompiled")
}

fn llama(has_prefix: bool, is_legacy: bool) -> Value {
    let scheme = match (has_prefix, is_legacy) {
        (false, _) => "never",
        (true, true) => "always",
        (true, false) => "first",
    };
    json!({
        "model": {"type": "BPE", "fuse_unk": true, "byte_fallback": true},
        "normalizer": null,
        "pre_tokenizer": metaspace(scheme, false),
        "decoder": {"type": "Sequence", "decoders": [
            {"type": "Replace", "pattern": {"String": SPACE}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": u8::from(has_prefix), "stop": 0},
        ]},
    })
}

/// Puts these tokens around each text.
fn surrounding(start: Option<(String, u32)>, end: Option<(String, u32)>) -> Value {
    let around = |text: &str, kind: u32| {
        let special = |token: &Option<(String, u32)>| {
            token.as_ref().map(|(name, _)| json!({"SpecialToken": {"id": name, "type_id": kind}}))
        };
        [special(&start), Some(json!({"Sequence": {"id": text, "type_id": kind}})), special(&end)]
            .into_iter()
            .flatten()
    };
    let entry =
        |(name, id): &(String, u32)| (name.clone(), json!({"id": name, "ids": [id], "tokens": [name]}));
    json!({
        "type": "TemplateProcessing",
        "single": Value::from_iter(around("A", 0)),
        "pair": Value::from_iter(around("A", 0).chain(around("B", 1))),
        "special_tokens": Object::from_iter(start.iter().chain(&end).map(entry)),
    })
}
