//! Sets a byte-pair model's vocabulary and merges apart from its description. As a tree of values they would take
//! more memory than the weights of a small model.

use crate::folder::{DESCRIPTION, Object};
use serde_json::value::RawValue;
use serde_json::{Value, from_str, json};
use std::collections::HashMap;

type Parts<'a> = HashMap<String, &'a RawValue>;

type Visit<'a> = &'a mut dyn FnMut(&str, &str) -> Result<(), String>;

/// Still the text of their files.
pub(crate) struct Tables<'a> {
    /// The one that has the vocabulary.
    pub file: &'static str,
    pub vocabulary: &'a str,
    pub merges: Merges<'a>,
}

pub(crate) enum Merges<'a> {
    Json(&'a str),
    Lines(&'a str),
}

/// What stands in a model's description for its tables.
pub(crate) fn empty_tables() -> Value {
    json!({"vocab": {}, "merges": []})
}

/// Reads `tokenizer.json`. Other models keep their tables in the description.
pub(crate) fn set_apart(text: &str) -> serde_json::Result<(Object, Option<Tables<'_>>)> {
    let mut parts: Parts = from_str(text)?;
    let mut model: Parts = parts.remove("model").and_then(|own| from_str(own.get()).ok()).unwrap_or_default();
    let (tables, mut model) =
        (["vocab", "merges"].map(|key| model.remove(key).map(RawValue::get)), parsed(model)?);
    match tables {
        [Some(vocabulary), Some(merges)]
            if vocabulary.starts_with('{') && merges.starts_with('[') && is_plain(&model) =>
        {
            model.extend(empty_tables().as_object().cloned().unwrap_or_default());
            let mut description = parsed(parts)?;
            description.insert("model".into(), model.into());
            Ok((description, Some(Tables { file: DESCRIPTION, vocabulary, merges: Merges::Json(merges) })))
        }
        _ => Ok((from_str(text)?, None)),
    }
}

fn parsed(parts: Parts) -> serde_json::Result<Object> {
    parts.into_iter().map(|(key, part)| Ok((key, from_str(part.get())?))).collect()
}

/// Whether a model merges byte pairs without chance, and marks neither end of a word.
fn is_plain(model: &Object) -> bool {
    let is_off = |key| model.get(key).is_none_or(|value| value.is_null() || value == "" || value == 0.0);
    model.get("type").is_none_or(|kind| kind == "BPE")
        && ["dropout", "continuing_subword_prefix", "end_of_word_suffix"].into_iter().all(is_off)
}

impl Merges<'_> {
    /// Visits the two halves of each, in order.
    pub fn try_for_each(&self, visit: Visit) -> Result<(), String> {
        let refusal = |error| format!("its merges: {error}");
        match *self {
            Merges::Lines(text) => {
                text.lines().filter(|line| !line.is_empty()).try_for_each(|line| visit_line(line, visit))
            }
            Merges::Json(text) => {
                from_str::<Vec<&RawValue>>(text).map_err(refusal)?.into_iter().try_for_each(|merge| {
                    if merge.get().starts_with('"') {
                        return visit_line(&from_str::<String>(merge.get()).map_err(refusal)?, visit);
                    }
                    let [left, right]: [String; 2] = from_str(merge.get()).map_err(refusal)?;
                    visit(&left, &right)
                })
            }
        }
    }
}

fn visit_line(line: &str, visit: Visit) -> Result<(), String> {
    match line.split_once(' ') {
        _ if line.starts_with("#version") => Ok(()),
        Some((left, right)) if !right.contains(' ') => visit(left, right),
        _ => Err(format!("the merge '{line}' is not two pieces")),
    }
}
