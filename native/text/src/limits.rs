//! Refuses descriptions that would exhaust the memory or the stack, from which no process recovers.

use crate::error::{Result, damaged};
use crate::folder::{DESCRIPTION, Object};
use serde_json::Value;

const MAX_ID: u64 = 1 << 24;

/// Unigram's trie is freed by recursion, a level for each byte of a piece.
const MAX_PIECE_BYTES: usize = 256;

/// How many times longer one part may make a text.
const MAX_GROWTH: usize = 1 << 10;

const MAX_POST_PROCESSOR_BYTES: usize = 1 << 14;

pub(crate) fn check(description: &Object) -> Result<()> {
    let part = |name: &str| description.get(name).unwrap_or(&Value::Null);
    check_vocabulary(&part("model")["vocab"])?;
    let encoding = growth(part("normalizer"))?.saturating_mul(growth(part("pre_tokenizer"))?);
    for (name, growth) in [("normalizer", encoding), ("decoder", growth(part("decoder"))?)] {
        within(&format!("the growth of text in its {name}"), growth, MAX_GROWTH)?;
    }
    within(
        "the size of its post_processor",
        part("post_processor").to_string().len(),
        MAX_POST_PROCESSOR_BYTES,
    )
}

fn within<T: PartialOrd + std::fmt::Display>(what: &str, value: T, limit: T) -> Result<()> {
    if value > limit {
        Err(damaged(DESCRIPTION, format!("{what} is {value}, past the limit of {limit}")))
    } else {
        Ok(())
    }
}

pub(crate) fn check_id(id: u64) -> Result<()> {
    within("a token's id", id, MAX_ID)
}

fn check_vocabulary(vocabulary: &Value) -> Result<()> {
    let ids = vocabulary.as_object().into_iter().flat_map(Object::values).filter_map(Value::as_u64);
    check_id(ids.max().unwrap_or(0))?;
    let pieces = vocabulary.as_array().into_iter().flatten().filter_map(|piece| piece[0].as_str());
    within("the length of a piece", pieces.map(str::len).max().unwrap_or(0), MAX_PIECE_BYTES)
}

/// Steps in a sequence multiply. Unicode's forms count as 1, since they do not compound.
fn growth(part: &Value) -> Result<usize> {
    let steps =
        ["normalizers", "pretokenizers", "decoders"].into_iter().filter_map(|key| part[key].as_array());
    let inserted = ["content", "prepend", "replacement"].into_iter().filter_map(|key| part[key].as_str());
    let mut total = match part["precompiled_charsmap"].as_str() {
        Some(map) => longest_replacement(map)?,
        None if part.get("add_prefix_space").is_some() || part.get("handle_chinese_chars").is_some() => 3,
        None if part["type"] == "ByteLevel" => 2,
        None => inserted.map(|text| 1 + text.chars().count()).max().unwrap_or(1),
    };
    for step in steps.flatten() {
        total = total.saturating_mul(growth(step)?);
    }
    Ok(total)
}

/// SentencePiece's map holds the size of a trie, the trie, and then texts that end in zero.
fn longest_replacement(encoded: &str) -> Result<usize> {
    let bytes = base64::decode(encoded).unwrap_or_default();
    let texts =
        bytes.split_first_chunk().and_then(|(size, rest)| rest.get(u32::from_le_bytes(*size) as usize..));
    let texts = texts.ok_or_else(|| damaged(DESCRIPTION, "its precompiled_charsmap is damaged"))?;
    Ok(texts.split(|&byte| byte == 0).map(<[u8]>::len).max().unwrap_or(0).max(1))
}
