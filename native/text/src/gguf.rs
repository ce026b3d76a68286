//! Writes the tokenizer, chat template and end tokens in a GGUF file's settings as transformers' files.

use crate::error::{Error, Result, damaged};
use crate::folder::Object;
use serde::Serializer;
use serde_json::{Value, json};
use std::collections::BTreeSet;

const NORMAL: u64 = 1;
const UNKNOWN: u64 = 2;
const CONTROL: u64 = 3;
const USER_DEFINED: u64 = 4;

/// A longer piece is no product of merges, and trying its splits would take long.
const LONGEST_MERGED: usize = 256;

/// The largest vocabularies' merges take a third of these bytes. Pieces that repeat each other could give gigabytes.
const MOST_MERGE_BYTES: usize = 64 << 20;

/// The format names one end token, and llama.cpp knows these beside it.
const ENDS: [&str; 8] = [
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|end|>",
    "<|endoftext|>",
    "<end_of_turn>",
    "<eos>",
];

/// Returns `tokenizer.json`, `tokenizer_config.json` and `generation_config.json`.
pub fn files_of_gguf(settings: &Object) -> Result<[Vec<u8>; 3]> {
    let vocabulary = Vocabulary::read(Header(settings))?;
    let [settings, generation] = [vocabulary.settings()?, vocabulary.generation()?];
    Ok([vocabulary.description()?, format!("{settings:#}\n").into(), format!("{generation:#}\n").into()])
}

fn refusal(reason: String) -> Error {
    damaged("tokenizer", reason)
}

#[derive(Clone, Copy)]
struct Header<'a>(&'a Object);

impl<'a> Header<'a> {
    fn get<T>(
        self,
        key: &str,
        expected: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let typed = |value| convert(value).ok_or_else(|| refusal(format!("{key} must be {expected}")));
        self.0.get(key).filter(|value| !value.is_null()).map(typed).transpose()
    }

    fn text(self, key: &str) -> Result<Option<&'a str>> {
        self.get(key, "text", Value::as_str)
    }

    fn flag(self, name: &str, otherwise: bool) -> Result<bool> {
        Ok(self.get(&format!("tokenizer.ggml.{name}"), "true or false", Value::as_bool)?.unwrap_or(otherwise))
    }

    fn list<T>(self, name: &str, items: &str, convert: impl Fn(&'a Value) -> Option<T>) -> Result<Vec<T>> {
        let all = |list: &'a Value| list.as_array()?.iter().map(&convert).collect();
        Ok(self
            .get(&format!("tokenizer.ggml.{name}"), &format!("a list of {items}"), all)?
            .unwrap_or_default())
    }
}

struct Vocabulary<'a> {
    header: Header<'a>,
    pieces: Vec<&'a str>,
    types: Vec<u64>,
    /// Of a piece that comes twice, the first holds.
    ids: foldhash::HashMap<&'a str, usize>,
    is_byte_level: bool,
}

impl<'a> Vocabulary<'a> {
    fn read(header: Header<'a>) -> Result<Self> {
        let model = header.text("tokenizer.ggml.model")?.unwrap_or_default();
        if !["gpt2", "llama"].contains(&model) {
            return Err(Error::Unsupported(format!(
                "tokenizer.ggml.model '{model}' is unknown: Corten has gpt2 and llama"
            )));
        }
        let pieces = header.list("tokens", "texts", Value::as_str)?;
        let types = header.list("token_type", "numbers", Value::as_u64)?;
        if pieces.is_empty() || types.len() != pieces.len() {
            return Err(refusal(format!(
                "it has {} tokens, and {} types for them",
                pieces.len(),
                types.len()
            )));
        }
        let ids = pieces.iter().enumerate().rev().map(|(id, &piece)| (piece, id)).collect();
        Ok(Vocabulary { header, pieces, types, ids, is_byte_level: model == "gpt2" })
    }

    /// The token that has a role, if any.
    fn named(&self, role: &str) -> Result<Option<&'a str>> {
        let id = self.header.get(&format!("tokenizer.ggml.{role}_token_id"), "a number", Value::as_f64)?;
        Ok(id.filter(|&id| id >= 0.0).and_then(|id| self.pieces.get(id as usize).copied()))
    }

    fn settings(&self) -> Result<Value> {
        let mut templates = Vec::new();
        for (name, key) in
            [("default", "tokenizer.chat_template"), ("tool_use", "tokenizer.chat_template.tool_use")]
        {
            templates
                .extend(self.header.text(key)?.map(|template| json!({"name": name, "template": template})));
        }
        Ok(json!({
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": self.named("bos")?,
            "eos_token": self.named("eos")?,
            "chat_template": (!templates.is_empty()).then_some(templates),
        }))
    }

    fn generation(&self) -> Result<Value> {
        let named = [self.named("eos")?, self.named("eot")?, self.named("eom")?].into_iter().flatten();
        let ends: BTreeSet<_> = named.chain(ENDS).filter_map(|piece| self.ids.get(piece)).collect();
        let mut settings = json!({"eos_token_id": ends});
        for (theirs, key) in [
            ("temp", "temperature"),
            ("top_k", "top_k"),
            ("top_p", "top_p"),
            ("min_p", "min_p"),
            ("penalty_repeat", "repetition_penalty"),
        ] {
            if let Some(number) =
                self.header.get(&format!("general.sampling.{theirs}"), "a number", Value::as_number)?
            {
                (settings[key], settings["do_sample"]) = (number.clone().into(), true.into());
            }
        }
        Ok(settings)
    }

    fn description(&self) -> Result<Vec<u8>> {
        let splitting = self.header.text("tokenizer.ggml.pre")?.unwrap_or("default");
        // These vocabularies have tokens that no merges lead to.
        let takes_whole_words =
            self.is_byte_level && ["llama-bpe", "llama3", "llama-v3", "tekken"].contains(&splitting);
        let mut model = json!({"type": "BPE", "ignore_merges": takes_whole_words});
        let mut all = if self.is_byte_level {
            byte_steps(splitting)?
        } else {
            let unknown = self.types.iter().position(|&kind| kind == UNKNOWN).map(|id| self.pieces[id]);
            (model["byte_fallback"], model["fuse_unk"], model["unk_token"]) =
                (true.into(), true.into(), json!(unknown));
            piece_steps(self.header.flag("add_space_prefix", true)?)
        };
        let starts = self.header.flag("add_bos_token", !self.is_byte_level || takes_whole_words)?;
        let ends = self.header.flag("add_eos_token", false)?;
        all["post_processor"] =
            self.surrounding(self.named("bos")?.filter(|_| starts), self.named("eos")?.filter(|_| ends));
        (all["added_tokens"], all["model"]) = (self.added()?, model);

        // As values, the tables would take more memory than a small model. So they are written into the end of the
        // model, which comes last since objects keep their order.
        let mut text = all.to_string().into_bytes();
        text.truncate(text.len() - "}}".len());
        text.extend(br#","vocab":"#);
        let own = self.pieces.iter().zip(0..).filter(|&(piece, id)| self.ids[piece] == id);
        serde_json::Serializer::new(&mut text).collect_map(own).expect("texts and numbers are JSON");
        text.extend(br#","merges":"#);
        let written = if self.is_byte_level {
            serde_json::to_writer(&mut text, &self.header.list("merges", "texts", Value::as_str)?)
        } else {
            serde_json::to_writer(&mut text, &self.merges_by_score()?)
        };
        written.expect("texts are JSON");
        text.extend(b"}}");
        Ok(text)
    }

    fn added(&self) -> Result<Value> {
        // Phi-3's marks take the blanks that follow them.
        let strips = !self.is_byte_level && self.header.text("general.architecture")? == Some("phi3");
        let describe = |(id, (piece, &kind)): (usize, (&&str, &u64))| {
            [UNKNOWN, CONTROL, USER_DEFINED].contains(&kind).then(|| {
                json!({
                    "id": id,
                    "content": piece,
                    "special": kind != USER_DEFINED || ENDS.contains(piece),
                    "normalized": false,
                    "rstrip": strips && !["<unk>", "<s>", "<|endoftext|>"].contains(piece),
                })
            })
        };
        Ok(self.pieces.iter().zip(&self.types).enumerate().filter_map(describe).collect())
    }

    /// SentencePiece joins the neighbours whose union has the best score.
    fn merges_by_score(&self) -> Result<Vec<(&'a str, &'a str)>> {
        let scores = self.header.list("scores", "numbers", Value::as_f64)?;
        if scores.len() != self.pieces.len() {
            return Err(refusal(format!(
                "it has {} tokens, and {} scores for them",
                self.pieces.len(),
                scores.len()
            )));
        }
        let is_merged =
            |&id: &usize| self.types[id] == NORMAL && self.pieces[id].chars().count() <= LONGEST_MERGED;
        let mut order: Vec<usize> = (0..scores.len()).filter(is_merged).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let splits = |piece: &'a str| piece.char_indices().skip(1).map(|(at, _)| piece.split_at(at));
        let all = order.into_iter().flat_map(move |id| splits(self.pieces[id]));
        let mut bytes = 0;
        let counted = |merge @ (left, right): (&'a str, &'a str)| {
            bytes += size_of_val(&merge) + left.len() + right.len();
            (bytes <= MOST_MERGE_BYTES)
                .then_some(merge)
                .ok_or_else(|| refusal("its pieces give too many merges".into()))
        };
        all.filter(|(left, right)| self.ids.contains_key(left) && self.ids.contains_key(right))
            .map(counted)
            .collect()
    }

    fn surrounding(&self, start: Option<&str>, end: Option<&str>) -> Value {
        let special = |token| json!({"SpecialToken": {"id": token, "type_id": 0}});
        let text = |name, kind| Some(json!({"Sequence": {"id": name, "type_id": kind}}));
        let pair: Vec<_> = [start.map(special), text("A", 0), end.map(special), text("B", 1)]
            .into_iter()
            .flatten()
            .collect();
        let describe = |token| (token, json!({"id": token, "ids": [self.ids[token]], "tokens": [token]}));
        let specials: Value = [start, end].into_iter().flatten().map(describe).collect();
        json!({"type": "TemplateProcessing", "single": pair[..pair.len() - 1], "pair": pair, "special_tokens": specials})
    }
}

/// The steps around a vocabulary of SentencePiece.
fn piece_steps(has_prefix: bool) -> Value {
    let replacing = |old, new| json!({"type": "Replace", "pattern": {"String": old}, "content": new});
    let steps = [json!({"type": "Prepend", "prepend": "▁"}), replacing(" ", "▁")];
    let strip = json!({"type": "Strip", "content": " ", "start": usize::from(has_prefix), "stop": 0});
    json!({
        "normalizer": {"type": "Sequence", "normalizers": steps[usize::from(!has_prefix)..]},
        "decoder": {"type": "Sequence", "decoders": [replacing("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip]},
    })
}

/// The steps around a vocabulary of bytes, by the name of its way to split text.
fn byte_steps(name: &str) -> Result<Value> {
    const ENDINGS: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
    const LEAD: &str = r"[^\r\n\p{L}\p{N}]?";
    const UPPER: &str = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
    const LOWER: &str = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";
    const SIGNS: &str = r" ?[^\s\p{L}\p{N}]+";
    const BLANKS: &str = r"\s*[\r\n]+|\s+(?!\S)|\s+";
    const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
    let (digit, digits) = (r"\p{N}", r"\p{N}{1,3}");
    let plain = |number| format!(r"{ENDINGS}|{LEAD}\p{{L}}+|{number}|{SIGNS}[\r\n]*|{BLANKS}");
    let cased = |ending: &str, number| {
        format!(
            r"{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}|{number}|{SIGNS}[\r\n/]*|{BLANKS}"
        )
    };
    let patterns = match name {
        "gpt-2" => vec![GPT2.into()],
        "smollm" | "starcoder" => vec![digit.into(), GPT2.into()],
        "llama-bpe" | "llama3" | "llama-v3" | "smaug-bpe" | "dbrx" => vec![plain(digits)],
        "qwen2" | "deepseek-r1-qwen" => vec![plain(digit)],
        "tekken" => vec![cased("", digit)],
        "gpt-4o" => vec![cased(&format!("{ENDINGS}?"), digits)],
        _ => return Err(refusal(format!("Corten does not know how '{name}' splits text"))),
    };
    let bytes =
        json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false});
    let split = |pattern| json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    let steps: Vec<_> = patterns.into_iter().map(split).chain([bytes.clone()]).collect();
    Ok(json!({"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}, "decoder": bytes}))
}
