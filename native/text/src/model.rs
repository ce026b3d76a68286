//! What turns a word into tokens, in the form that the `tokenizers` crate asks for.

use crate::pairs::BytePairs;
use serde::{Serialize, Serializer};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use tokenizers::models::bpe::BpeTrainer;
use tokenizers::{
    DecoderWrapper, Model, ModelWrapper, NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper,
    Result, Token, TokenizerImpl,
};

pub(crate) type Splitter =
    TokenizerImpl<WordModel, NormalizerWrapper, PreTokenizerWrapper, PostProcessorWrapper, DecoderWrapper>;

#[derive(Clone)]
pub(crate) enum WordModel {
    Pairs(Box<BytePairs>),
    Other(Box<ModelWrapper>),
}

impl WordModel {
    pub fn other(&self) -> Option<&ModelWrapper> {
        if let WordModel::Other(model) = self { Some(model) } else { None }
    }
}

impl Model for WordModel {
    type Trainer = BpeTrainer;

    fn tokenize(&self, word: &str) -> Result<Vec<Token>> {
        match self {
            WordModel::Pairs(model) => model.tokenize(word),
            WordModel::Other(model) => model.tokenize(word),
        }
    }

    fn token_to_id(&self, piece: &str) -> Option<u32> {
        match self {
            WordModel::Pairs(model) => model.pieces.id(piece),
            WordModel::Other(model) => model.token_to_id(piece),
        }
    }

    fn id_to_token(&self, id: u32) -> Option<String> {
        match self {
            WordModel::Pairs(model) => model.pieces.text(id).map(String::from),
            WordModel::Other(model) => model.id_to_token(id),
        }
    }

    fn get_vocab(&self) -> HashMap<String, u32> {
        match self {
            WordModel::Pairs(model) => model.pieces.iter().map(|(piece, id)| (piece.into(), id)).collect(),
            WordModel::Other(model) => model.get_vocab(),
        }
    }

    fn get_vocab_size(&self) -> usize {
        match self {
            WordModel::Pairs(model) => model.pieces.iter().len(),
            WordModel::Other(model) => model.get_vocab_size(),
        }
    }

    fn save(&self, _: &Path, _: Option<&str>) -> Result<Vec<PathBuf>> {
        Err("a tokenizer is saved whole, as tokenizer.json".into())
    }

    fn get_trainer(&self) -> BpeTrainer {
        BpeTrainer::default()
    }
}

impl Serialize for WordModel {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match self {
            WordModel::Pairs(model) => model.describe().serialize(serializer),
            WordModel::Other(model) => model.serialize(serializer),
        }
    }
}
