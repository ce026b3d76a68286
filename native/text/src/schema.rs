//! The tokens that keep a reply within a JSON schema.

use crate::error::{Error, Result};
use crate::tokenizer::Tokenizer;
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Map, Value, json};
use std::sync::Arc;

/// A vocabulary as bytes, made ready for schemas.
pub struct Vocabulary(ParserFactory);

/// How far one reply has come.
pub struct Constraint(Matcher);

fn refusal(error: impl std::fmt::Display) -> Error {
    Error::Input(format!("the JSON schema cannot be followed: {error}"))
}

/// Byte-level vocabularies spell the bytes that do not print with the letters from U+0100 on, in order.
fn byte_of(letter: char) -> Option<u8> {
    let prints = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..);
    match u8::try_from(letter) {
        Ok(byte) => Some(byte).filter(prints),
        Err(_) => (0..=255).filter(|byte| !prints(byte)).nth(letter as usize - 256),
    }
}

/// Any date but 29 February, or else one of a leap year.
const REAL_DAY: &str = concat!(
    "^(?:[0-9]{4}-(?:1|0[^2]|02-(?:[01]|2[0-8]))",
    "|[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)"
);

/// Adds the limits that llguidance does not read from a schema.
fn tighten(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(tighten)
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(all)) => {
                all.iter_mut().for_each(tighten)
            }
            ("items" | "additionalProperties", inner) => tighten(inner),
            _ => {}
        }
    }
    if keywords.get("uniqueItems") == Some(&Value::Bool(false)) {
        keywords.remove("uniqueItems");
    }
    if keywords.get("format").is_some_and(|format| format == "date" || format == "date-time")
        && let Value::Array(parts) = keywords.entry("allOf").or_insert_with(|| json!([]))
    {
        parts.push(json!({"pattern": REAL_DAY}));
    }
    bound_integers(keywords);
}

/// Holds integers to their format, or else to 18 digits, which fit a `long`. A small model may write digits without end.
fn bound_integers(keywords: &mut Map<String, Value>) {
    let types = keywords.get("type").map(Value::to_string).unwrap_or_default();
    if types.contains("integer")
        && !types.contains("number")
        && !keywords.contains_key("enum")
        && !keywords.contains_key("const")
    {
        let most = if keywords.get("format").is_some_and(|format| format == "int32") {
            i32::MAX.into()
        } else {
            10i64.pow(18) - 1024
        };
        for (keyword, sign) in [("minimum", -1), ("maximum", 1)] {
            if keywords.get(keyword).and_then(Value::as_f64).is_none_or(|own| own * sign as f64 > most as f64)
            {
                keywords.insert(keyword.into(), (sign * most).into());
            }
        }
    }
}

impl Vocabulary {
    /// For a model with so many logits, which ends its text with this token.
    pub fn new(tokenizer: &Tokenizer, size: usize, end: u32) -> Result<Vocabulary> {
        let splitter = &tokenizer.0.splitter;
        let decoder = serde_json::to_string(&splitter.get_decoder()).map_err(refusal)?;
        let (is_byte_level, added) =
            (decoder.contains("\"ByteLevel\""), splitter.get_added_vocabulary().get_added_tokens_decoder());
        if !(is_byte_level || decoder.contains('▁')) || end as usize >= size {
            return Err(refusal("the model needs an end token, and a byte-level or SentencePiece tokenizer"));
        }
        let spelling = |id: u32| {
            let piece = splitter.id_to_token(id)?;
            let byte = piece
                .strip_prefix("<0x")
                .and_then(|rest| u8::from_str_radix(rest.strip_suffix('>')?, 16).ok());
            match (added.get(&id), byte) {
                (Some(token), _) if token.special || id == end => None,
                (Some(_), _) if is_byte_level => Some(piece.into_bytes()),
                _ if is_byte_level => piece.chars().map(byte_of).collect(),
                (_, Some(byte)) if decoder.contains("ByteFallback") => Some(vec![byte]),
                _ => Some(piece.replace('▁', " ").into_bytes()),
            }
        };
        let unusable = |id: u32| [&[TokTrie::SPECIAL_TOKEN_MARKER], format!("<{id}>").as_bytes()].concat();
        let words: Vec<Vec<u8>> =
            (0..size as u32).map(|id| spelling(id).unwrap_or_else(|| unusable(id))).collect();
        let words: TokEnv =
            Arc::new(ApproximateTokEnv::new(TokTrie::from(&TokRxInfo::new(size as u32, end), &words)));
        let mut factory = ParserFactory::new_simple(&words).map_err(refusal)?;
        factory.quiet();
        Ok(Vocabulary(factory))
    }

    pub fn constrain(&self, schema: &str) -> Result<Constraint> {
        let mut schema: Value = serde_json::from_str(schema).map_err(refusal)?;
        tighten(&mut schema);
        if let Some(keywords) = schema.as_object_mut() {
            // A small model that may write any amount of white space sometimes writes nothing else.
            let spacing =
                json!({"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": "});
            keywords.insert("x-guidance".into(), spacing);
        }
        let parser = self.0.create_parser(TopLevelGrammar::from_json_schema(schema)).map_err(refusal)?;
        Ok(Constraint(Matcher::new(Ok(parser))))
    }
}

impl Constraint {
    /// A bit for each token that may come next, 32 to a word. Once the value is whole, that is the end token.
    pub fn allowed(&mut self) -> Result<Vec<u32>> {
        Ok(self.0.compute_mask_or_eos().map_err(refusal)?.as_slice().to_vec())
    }

    pub fn accept(&mut self, token: u32) -> Result<()> {
        self.0.consume_token(token).map_err(refusal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a token for each byte.
    fn allows(schema: Value, text: &str) -> bool {
        let mut factory = ParserFactory::new_simple(&ApproximateTokEnv::single_byte_env()).unwrap();
        factory.quiet();
        let mut constraint = Vocabulary(factory).constrain(&schema.to_string()).unwrap();
        text.bytes().all(|byte| constraint.accept(byte.into()).is_ok())
    }

    #[test]
    fn only_a_leap_year_has_29_february() {
        let days = [
            ("2023-02-28", true),
            ("2023-12-29", true),
            ("2023-03-29", true),
            ("2023-02-09", true),
            ("2023-02-29", false),
            ("2024-02-29", true),
            ("2024-02-30", false),
            ("2008-02-29", true),
            ("2000-02-29", true),
            ("1900-02-29", false),
        ];
        for (day, is_real) in days {
            let list = json!({"type": "array", "items": {"type": ["string", "null"], "format": "date", "pattern": "^[12]"}});
            assert_eq!(allows(list, &format!("[null, \"{day}\"]")), is_real, "{day}");
            let time = json!({"type": "string", "format": "date-time"});
            assert_eq!(allows(time, &format!("\"{day}T10:00:00Z\"")), is_real, "{day}");
        }
    }
}
