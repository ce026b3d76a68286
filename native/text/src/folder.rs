//! The files that describe a tokenizer, and its settings among them.

use crate::error::{Error, Result, damaged};
use serde_json::{Map, Value};
use std::collections::HashMap;

pub(crate) const DESCRIPTION: &str = "tokenizer.json";
pub(crate) const SETTINGS: &str = "tokenizer_config.json";

pub(crate) type Object = Map<String, Value>;

/// The contents of a model's files, by their names.
#[derive(Default)]
pub struct Folder(pub HashMap<String, Vec<u8>>);

impl Folder {
    pub(crate) fn text(&self, file: &'static str) -> Result<Option<&str>> {
        let Some(bytes) = self.0.get(file) else { return Ok(None) };
        let text = str::from_utf8(bytes).map_err(|_| damaged(file, "it is not in UTF-8"))?;
        Ok(Some(text.trim_start_matches('\u{feff}')))
    }

    pub(crate) fn object(&self, file: &'static str) -> Result<Option<Object>> {
        let parse = |text| serde_json::from_str(text).map_err(|error| not_a_tokenizer(file, error));
        self.text(file)?.map(parse).transpose()
    }
}

pub(crate) fn not_a_tokenizer(file: &'static str, reason: impl std::fmt::Display) -> Error {
    damaged(file, format!("it is not a tokenizer's file: {reason}"))
}

/// What transformers passes to the class of a tokenizer.
pub(crate) struct Settings(pub Object);

impl Settings {
    pub fn read(folder: &Folder, overrides: &str) -> Result<Settings> {
        let mut values = folder.object(SETTINGS)?.unwrap_or_default();
        // The list of added tokens took the place of this older file.
        if !values.contains_key("added_tokens_decoder") {
            values.extend(folder.object("special_tokens_map.json")?.unwrap_or_default());
        }
        values.extend(serde_json::from_str::<Object>(overrides).map_err(|e| Error::Input(e.to_string()))?);
        let settings = Settings(values);
        settings.refuse_what_is_lacking()?;
        Ok(settings)
    }

    fn refuse_what_is_lacking(&self) -> Result<()> {
        let runs_code =
            self.get("auto_map").is_some_and(|map| map.is_array() || !map["AutoTokenizer"].is_null());
        let is_on = |key: &&str| {
            self.get(key).is_some_and(|value| value != false && value.as_array() != Some(&vec![]))
        };
        let others =
            ["init_inputs", "fast_tokenizer_files", "fix_mistral_regex", "gguf_file", "vocab", "merges"];
        match runs_code.then_some("auto_map").or_else(|| others.into_iter().find(is_on)) {
            Some(key) => Err(Error::Unsupported(format!("{SETTINGS}: Corten cannot honour {key}"))),
            None => Ok(()),
        }
    }

    /// Null counts as missing.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.typed(key, "true or false", Value::as_bool)
    }

    pub fn typed<'a, T>(
        &'a self,
        key: &str,
        expected: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let refusal = |value| damaged(SETTINGS, format!("{key} must be {expected}, not {value}"));
        self.get(key).map(|value| convert(value).ok_or_else(|| refusal(value))).transpose()
    }
}
