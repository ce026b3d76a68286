//! From a conversation to its tokens. Only the template can write a special token: what a message spells stays text.
//!
//! A mark is put inside each special token's spelling in the variables, and taken out again once the tokenizer has
//! looked for its special tokens.

use crate::error::{Error, Result};
use crate::tokenizer::{Tokenizer, attempt};
use serde_json::Value;
use std::ops::RangeInclusive;
use tokenizers::{Model, OffsetType, PreTokenizer};

/// Unicode keeps these from ever being characters.
pub(crate) const MARKS: RangeInclusive<char> = '\u{fdd0}'..='\u{fdef}';

/// No token stands for more bytes of ordinary text, on average.
const MOST_BYTES_IN_A_TOKEN: usize = 256;

fn rewrite_texts(value: &mut Value, change: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_texts(item, change)),
        Value::Object(entries) => {
            *entries = std::mem::take(entries).into_iter().map(|(key, item)| (change(&key), item)).collect();
            entries.values_mut().for_each(|item| rewrite_texts(item, change));
        }
        _ => {}
    }
}

impl Tokenizer {
    /// Runs a template on a JSON object of variables, at a local time from the year down to the second. Returns none if
    /// there are clearly more tokens than the limit.
    pub fn encode_chat(
        &self,
        template: &str,
        variables: &str,
        now: [i64; 6],
        limit: usize,
    ) -> Result<Option<Vec<u32>>> {
        let mark = MARKS.into_iter().find(|&mark| !variables.contains(mark) && !template.contains(mark));
        let mark = mark
            .ok_or_else(|| Error::Input("the messages hold every one of Unicode's noncharacters".into()))?;
        let mut variables: Value =
            serde_json::from_str(variables).map_err(|error| Error::Input(error.to_string()))?;
        let splitter = &self.0.splitter;
        let added = splitter.get_added_vocabulary().get_added_tokens_decoder().values();
        let specials: Vec<&str> = added.filter(|token| token.special).map(|token| &*token.content).collect();
        let finder =
            crate::added::token_search().build(&specials).map_err(|error| Error::Input(error.to_string()))?;
        rewrite_texts(&mut variables, &|text| {
            let starts: std::collections::HashSet<usize> =
                finder.find_overlapping_iter(text).map(|found| found.start()).collect();
            text.char_indices()
                .flat_map(|(at, own)| [Some(own), starts.contains(&at).then_some(mark)])
                .flatten()
                .collect()
        });
        for (role, &id) in &self.0.roles {
            variables[role] = splitter.id_to_token(id).into();
        }
        let text = crate::template::render(template, &variables, now)?;
        if text.len() / MOST_BYTES_IN_A_TOKEN > limit {
            return Ok(None);
        }
        attempt(|| {
            let mut pieces =
                splitter.get_added_vocabulary().extract_and_normalize(splitter.get_normalizer(), &text);
            if text.contains(mark) {
                pieces.normalize(|piece| piece.replace(mark, ""))?;
            }
            splitter.get_pre_tokenizer().map_or(Ok(()), |own| own.pre_tokenize(&mut pieces))?;
            pieces.tokenize(|piece| splitter.get_model().tokenize(piece.get()))?;
            Ok(Some(pieces.into_encoding(None, 0, OffsetType::None)?.get_ids().to_vec()))
        })
    }
}
