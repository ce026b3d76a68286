//! The tokens that are found in text before it is split. Four files may list them.

use crate::classes::Class;
use crate::error::{Result, damaged};
use crate::folder::{DESCRIPTION, Folder, Object, SETTINGS, Settings};
use aho_corasick::{AhoCorasickBuilder, AhoCorasickKind};
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};
use tokenizers::AddedToken;

/// In the order in which transformers numbers those that a vocabulary lacks.
const ROLES: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

pub(crate) struct Added {
    /// In the order in which they are added. A later one replaces an earlier one of the same text.
    pub tokens: Vec<AddedToken>,
    /// The text of each special token, by a role such as `cls_token`.
    pub roles: BTreeMap<String, String>,
}

impl Added {
    pub fn read(folder: &Folder, settings: &Settings, description: &Object, class: Class) -> Result<Added> {
        let named = named(settings, class)?;
        let extras = extras(settings, class)?;
        let roles: BTreeMap<_, _> =
            named.iter().map(|(role, token)| (role.clone(), token.content.clone())).collect();
        let specials: Vec<_> = named.into_iter().map(|(_, token)| token).chain(extras).collect();
        let described = described(description)?;
        let mut listed = listed(folder, settings, &described, &specials)?;
        let texts: HashSet<_> = roles.values().collect();
        listed
            .iter_mut()
            .filter(|token| texts.contains(&token.content))
            .for_each(|token| token.special = true);

        let kept = if class == Class::Described { described.into_values().collect() } else { vec![] };
        let mut tokens = [kept, listed].concat();
        let mut known: HashSet<_> = tokens.iter().map(|token| token.content.clone()).collect();
        tokens.extend(specials.into_iter().filter(|token| known.insert(token.content.clone())));
        Ok(Added { tokens, roles })
    }

    pub fn role(&self, role: &str) -> Result<&str> {
        self.roles.get(role).map(String::as_str).ok_or_else(|| damaged(SETTINGS, format!("{role} is needed")))
    }
}

/// A token is written as its text, or as an object with its flags.
fn token(file: &'static str, value: &Value, is_special: bool) -> Result<AddedToken> {
    let content = value.as_str().or_else(|| value["content"].as_str());
    let content = content.ok_or_else(|| damaged(file, format!("{value} is not a token")))?;
    let flag = |key: &str| value[key].as_bool();
    let special = is_special || flag("special") == Some(true);
    Ok(AddedToken::from(content, special)
        .single_word(flag("single_word") == Some(true))
        .lstrip(flag("lstrip") == Some(true))
        .rstrip(flag("rstrip") == Some(true))
        .normalized(flag("normalized").unwrap_or(!special)))
}

fn named(settings: &Settings, class: Class) -> Result<Vec<(String, AddedToken)>> {
    let mut tokens = vec![];
    for role in ROLES {
        let default = class.default_token(role).map(Value::from);
        if let Some(value) = settings.0.get(role).or(default.as_ref()).filter(|value| !value.is_null()) {
            let mut own = token(SETTINGS, value, true)?;
            own.lstrip |= role == "mask_token" && value.is_string() && class.mask_takes_a_space();
            tokens.push((role.into(), own));
        }
    }
    let is_own_role = |(key, value): &(&String, &Value)| {
        key.ends_with("_token") && !ROLES.contains(&key.as_str()) && value.is_string()
    };
    let by_name = settings.get("extra_special_tokens").and_then(Value::as_object).into_iter().flatten();
    for (role, value) in settings.0.iter().filter(is_own_role).chain(by_name) {
        tokens.push((role.clone(), token(SETTINGS, value, true)?));
    }
    Ok(tokens)
}

fn extras(settings: &Settings, class: Class) -> Result<Vec<AddedToken>> {
    let newer =
        settings.get("extra_special_tokens").and_then(Value::as_array).filter(|list| !list.is_empty());
    match newer.or(settings.typed("additional_special_tokens", "a list", Value::as_array)?) {
        Some(list) => list.iter().map(|value| token(SETTINGS, value, true)).collect(),
        None => Ok(class.default_extras().iter().map(|&text| AddedToken::from(text, true)).collect()),
    }
}

fn described(description: &Object) -> Result<BTreeMap<u64, AddedToken>> {
    let numbered = |value: &Value| {
        let id = value["id"].as_u64().ok_or_else(|| damaged(DESCRIPTION, format!("{value} has no id")))?;
        Ok((id, token(DESCRIPTION, value, false)?))
    };
    description.get("added_tokens").and_then(Value::as_array).into_iter().flatten().map(numbered).collect()
}

/// The settings' own list, or else that of the older files, in the order of the ids.
fn listed(
    folder: &Folder,
    settings: &Settings,
    described: &BTreeMap<u64, AddedToken>,
    specials: &[AddedToken],
) -> Result<Vec<AddedToken>> {
    let mut tokens = BTreeMap::new();
    if let Some(list) = settings.typed("added_tokens_decoder", "an object", Value::as_object)? {
        for (id, value) in list {
            let id: u64 = id.parse().map_err(|_| damaged(SETTINGS, format!("'{id}' is not a token's id")))?;
            tokens.insert(id, token(SETTINGS, value, false)?);
        }
    } else {
        const FILE: &str = "added_tokens.json";
        let specials: HashSet<_> = specials.iter().map(|token| &token.content).collect();
        for (text, id) in folder.object(FILE)?.unwrap_or_default() {
            let id = id.as_u64().ok_or_else(|| damaged(FILE, format!("{id} is not a token's id")))?;
            tokens.insert(id, AddedToken::from(&text, specials.contains(&text)));
        }
        tokens.extend(described.clone());
    }
    Ok(tokens.into_values().collect())
}

/// For finding added tokens in text. The default kind takes quadratic time to build for a long token.
pub(crate) fn token_search() -> AhoCorasickBuilder {
    let mut builder = AhoCorasickBuilder::new();
    builder.kind(Some(AhoCorasickKind::ContiguousNFA));
    builder
}
