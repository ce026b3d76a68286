//! Puts together the steps from text to ids, as transformers would from the same files.

use crate::added::Added;
use crate::ascii::AsciiWords;
use crate::classes::Class;
use crate::error::{Error, Result, caught, damaged};
use crate::folder::{DESCRIPTION, Folder, Object, Settings, not_a_tokenizer};
use crate::limits;
use crate::model::{Splitter, WordModel};
use crate::pairs::BytePairs;
use crate::tables::{self, Tables};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use tokenizers::{
    DecoderWrapper, Encoding, ModelWrapper, NormalizerWrapper, PostProcessor, PostProcessorWrapper,
    PreTokenizerWrapper, Token,
};

/// Has characters that few vocabularies know.
const PROBE: &str = "A déjà vu, 12 \u{a66e}\u{13000}.";

pub(crate) struct Pipeline {
    /// Without its post-processor, which runs only once the texts are cut.
    pub splitter: Splitter,
    ascii: Option<AsciiWords>,
    pub post_processor: PostProcessorWrapper,
    /// The id of each special token, by a role such as `cls_token`.
    pub roles: BTreeMap<String, u32>,
    pub keeps_ends: bool,
    pub pads_starts: bool,
    pub gives_types: bool,
    pub cleans_spaces: bool,
}

impl Pipeline {
    pub fn new(folder: &Folder, mut settings: Settings, lowercases: bool) -> Result<Pipeline> {
        let class = Class::of(folder, &settings)?;
        let (mut description, tables) = description(folder, class, &mut settings)?;
        let own_post_processor = checked_parts(&description)?;
        let added = Added::read(folder, &settings, &description, class)?;
        class.rebuild(&mut description, &settings, &added)?;
        if lowercases {
            let steps = [json!({"type": "Lowercase"})].into_iter().chain(description.remove("normalizer"));
            let steps = Value::from_iter(steps.filter(|step| !step.is_null()));
            description.insert("normalizer".into(), json!({"type": "Sequence", "normalizers": steps}));
        }
        let mut splitter = splitter(description, tables, &added)?;
        splitter.set_encode_special_tokens(settings.flag("split_special_tokens")? == Some(true));

        let token = |role: &str| {
            let text = added.role(role)?;
            let id =
                splitter.token_to_id(text).ok_or_else(|| damaged(DESCRIPTION, format!("{role} is empty")))?;
            Ok((text.to_owned(), id))
        };
        let rebuilt = class.post_processor(own_post_processor.is_some(), &settings, token)?;
        let post_processor = parsed::<Option<_>>("post_processor", rebuilt.into())?.or(own_post_processor);
        let side = |value: &Value| ["right", "left"].iter().position(|side| value == side);
        let inputs = settings.typed("model_input_names", "a list", Value::as_array)?;
        Ok(Pipeline {
            post_processor: post_processor.ok_or_else(|| damaged(DESCRIPTION, "it has no post_processor"))?,
            roles: added.roles.keys().filter_map(|role| Some((role.clone(), token(role).ok()?.1))).collect(),
            keeps_ends: settings.typed("truncation_side", "right or left", side)? == Some(1),
            pads_starts: settings
                .typed("padding_side", "right or left", side)?
                .map_or(matches!(class, Class::Llama | Class::Gemma), |at| at == 1),
            gives_types: inputs.map_or(class == Class::Bert { has_types: true }, |names| {
                names.iter().any(|name| name == "token_type_ids")
            }),
            cleans_spaces: settings.flag("clean_up_tokenization_spaces")? == Some(true)
                && splitter.get_model().other().is_some_and(|model| !matches!(model, ModelWrapper::BPE(_))),
            ascii: AsciiWords::of(&splitter),
            splitter,
        })
    }

    /// Without the special tokens around it.
    pub fn split(&self, text: &str) -> tokenizers::Result<Encoding> {
        let quick = self.ascii.as_ref().and_then(|words| words.split(&self.splitter, text));
        quick.map_or_else(|| self.splitter.encode(text, false), Ok)
    }
}

/// Also settles what `tokenizer.json` decides among the settings.
fn description<'a>(
    folder: &'a Folder,
    class: Class,
    settings: &mut Settings,
) -> Result<(Object, Option<Tables<'a>>)> {
    let (description, tables) = match folder.text(DESCRIPTION)? {
        Some(text) => {
            settings.0.retain(|key, _| key != "add_bos_token" && key != "add_eos_token");
            tables::set_apart(text).map_err(|error| not_a_tokenizer(DESCRIPTION, error))?
        }
        None => class.early_description(folder)?,
    };
    if let Some(version) = description.get("version").filter(|version| *version != "1.0") {
        return Err(Error::Unsupported(format!("{DESCRIPTION}: Corten reads version 1.0, not {version}")));
    }
    let stated = |part: &str, key: &str| description.get(part).and_then(|part| part[key].as_str());
    for part in ["truncation", "padding"] {
        if let Some(side) = stated(part, "direction") {
            settings.0.entry(format!("{part}_side")).or_insert(side.to_lowercase().into());
        }
    }
    if let Some(token) = stated("padding", "pad_token").filter(|_| class.default_token("pad_token").is_none())
    {
        settings.0.entry("pad_token").or_insert(token.into());
    }
    limits::check(&description)?;
    Ok((description, tables))
}

fn parsed<T: DeserializeOwned>(name: &str, part: Value) -> Result<T> {
    caught(|| Ok(serde_json::from_value(part)?))
        .map_err(|error| not_a_tokenizer(DESCRIPTION, format!("{name}: {error}")))
}

fn part<T: DeserializeOwned>(description: &Object, name: &str) -> Result<Option<T>> {
    parsed(name, description.get(name).cloned().into())
}

/// A damaged file is refused even where its class would replace the damaged part. Returns the post-processor.
fn checked_parts(description: &Object) -> Result<Option<PostProcessorWrapper>> {
    part::<NormalizerWrapper>(description, "normalizer")?;
    part::<PreTokenizerWrapper>(description, "pre_tokenizer")?;
    part::<DecoderWrapper>(description, "decoder")?;
    let Some(processor) = part::<PostProcessorWrapper>(description, "post_processor")? else {
        return Ok(None);
    };
    let one = || Encoding::from_tokens(vec![Token::new(0, "a".into(), (0, 1))], 0);
    for is_pair in [false, true] {
        let length = caught(|| Ok(processor.process(one(), is_pair.then(one), true)?.len()));
        let refusal = |reason: &dyn std::fmt::Display| {
            damaged(DESCRIPTION, format!("its post_processor does not fit its special_tokens: {reason}"))
        };
        if length.map_err(|error| refusal(&error))?
            > 1 + usize::from(is_pair) + processor.added_tokens(is_pair)
        {
            return Err(refusal(&"it repeats the text"));
        }
    }
    Ok(Some(processor))
}

fn word_model(description: Value, tables: Option<Tables>) -> Result<WordModel> {
    Ok(match (parsed("model", description)?, tables) {
        (ModelWrapper::BPE(settings), Some(tables)) => {
            WordModel::Pairs(Box::new(BytePairs::new(settings, tables)?))
        }
        (_, Some(_)) => {
            return Err(damaged(DESCRIPTION, "its model has merges, but not the settings of one that does"));
        }
        (mut model, None) => {
            if let ModelWrapper::BPE(merges) = &mut model {
                // Each thread would keep its cache of words even after the tokenizer is gone.
                merges.resize_cache(0);
            }
            WordModel::Other(Box::new(model))
        }
    })
}

fn splitter(mut description: Object, tables: Option<Tables>, added: &Added) -> Result<Splitter> {
    let model = word_model(description.remove("model").into(), tables)?;
    let normalizer = part::<NormalizerWrapper>(&description, "normalizer")?;
    let mut splitter = Splitter::new(model);
    splitter.with_pre_tokenizer(part::<PreTokenizerWrapper>(&description, "pre_tokenizer")?);
    splitter.with_decoder(part::<DecoderWrapper>(&description, "decoder")?);
    let tried = caught(|| {
        splitter.with_normalizer(normalizer)?;
        splitter.add_tokens(added.tokens.iter().cloned())?;
        splitter.decode(splitter.encode(PROBE, false)?.get_ids(), false)
    });
    tried.map_err(|error| not_a_tokenizer(DESCRIPTION, error))?;
    Ok(splitter)
}
