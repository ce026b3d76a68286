use crate::error::{Error, Result, caught};
use crate::folder::{Folder, Settings};
use crate::kept::{self, Text};
use crate::pipeline::Pipeline;
use std::ops::Range;
use tokenizers::{
    Decoder, Encoding, ModelWrapper, PostProcessor, TruncationDirection, TruncationParams, truncate_encodings,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub id: u32,
    pub type_id: u32,
    /// 0 or 1 for the text that it comes from, and `None` for one that the tokenizer puts around them.
    pub text: Option<usize>,
    /// Where it lies in its text.
    pub span: Range<usize>,
}

pub struct Tokenizer(pub(crate) Pipeline);

pub(crate) fn attempt<T>(work: impl FnOnce() -> tokenizers::Result<T>) -> Result<T> {
    caught(work).map_err(|error| Error::Input(error.to_string()))
}

impl Tokenizer {
    /// `overrides` is a JSON object of settings that replace the folder's. With `lowercases`, text is put in
    /// lower case before the tokenizer's own normalization.
    pub fn new(folder: &Folder, overrides: &str, lowercases: bool) -> Result<Tokenizer> {
        Pipeline::new(folder, Settings::read(folder, overrides)?, lowercases).map(Tokenizer)
    }

    /// The part of a text of this length that nearly always holds the tokens within a limit.
    pub fn likely_part(&self, len: usize, limit: usize) -> Range<usize> {
        let part = kept::first_window(limit).saturating_mul(4).min(len);
        if self.0.keeps_ends { len - part..len } else { 0..part }
    }

    /// Returns at most `limit` tokens, with the special ones. A pair loses tokens of its longer text. The result
    /// is `None` if a text was given in part, and more of it is needed.
    pub fn encode(&self, first: Text, second: Option<Text>, limit: usize) -> Result<Option<Vec<Token>>> {
        let direction =
            if self.0.keeps_ends { TruncationDirection::Left } else { TruncationDirection::Right };
        let cut = TruncationParams {
            max_length: self.room(limit, second.is_some())?,
            direction,
            ..Default::default()
        };
        attempt(|| {
            let pair = second.map(|second| [first, second]);
            let Some(first) = kept::split(&self.0, first, limit)? else { return Ok(None) };
            let mut second = match second.map(|text| kept::split(&self.0, text, limit)).transpose()? {
                Some(None) => return Ok(None),
                second => second.flatten(),
            };
            // Where both are cut, an odd token goes to the text that was longer, or else to the second.
            if let (Some(pair), Some(second)) = (pair, &mut second)
                && first.len().min(second.len()) == limit
                && cut.max_length % 2 == 1
            {
                let Some(is_longer) = kept::is_longer(&self.0, pair, limit)? else { return Ok(None) };
                second.truncate(limit - usize::from(is_longer), 0, direction);
            }
            let (mut first, mut second) = truncate_encodings(first, second, &cut)?;
            // The post-processor would pair every part that is cut off with every other.
            std::iter::once(&mut first).chain(&mut second).for_each(|text| drop(text.take_overflowing()));
            self.surround(first, second).map(Some)
        })
    }

    /// Pairs a question with each window of a whole context. The question takes half of the limit at most, and
    /// windows share up to `overlap` tokens.
    pub fn encode_windows(
        &self,
        question: &[u16],
        context: &[u16],
        limit: usize,
        overlap: usize,
    ) -> Result<Vec<Vec<Token>>> {
        let room = self.room(limit, true)?;
        let words = |units, tokens| -> tokenizers::Result<Encoding> {
            Ok(kept::split(&self.0, Text { units, omitted: 0 }, tokens)?.unwrap_or_default())
        };
        attempt(|| {
            let (mut question, mut context) = (words(question, room)?, words(context, usize::MAX)?);
            question.truncate(
                room.saturating_sub(context.len()).max(room / 2),
                0,
                TruncationDirection::Right,
            );
            question.take_overflowing();
            let size = room - question.len();
            context.truncate(size.max(1), overlap.min(size / 2), TruncationDirection::Right);
            let later = context.take_overflowing();
            [context]
                .into_iter()
                .chain(later)
                .map(|window| self.surround(question.clone(), Some(window)))
                .collect()
        })
    }

    fn room(&self, limit: usize, is_pair: bool) -> Result<usize> {
        let room = limit.checked_sub(self.0.post_processor.added_tokens(is_pair)).filter(|&room| room > 0);
        room.ok_or_else(|| Error::Input(format!("a limit of {limit} tokens leaves no room for text")))
    }

    fn surround(&self, first: Encoding, second: Option<Encoding>) -> tokenizers::Result<Vec<Token>> {
        let whole = self.0.post_processor.process(first, second, true)?;
        let token = |at: usize| Token {
            id: whole.get_ids()[at],
            type_id: if self.0.gives_types { whole.get_type_ids()[at] } else { 0 },
            text: whole.token_to_sequence(at).filter(|_| whole.get_special_tokens_mask()[at] == 0),
            span: whole.get_offsets()[at].0..whole.get_offsets()[at].1,
        };
        Ok((0..whole.len()).map(token).collect())
    }

    pub fn decode(&self, ids: &[u32], skips_special: bool) -> Result<String> {
        let text = attempt(|| self.0.splitter.decode(ids, skips_special))?;
        let spaced = [" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"];
        let cleaned = spaced.iter().filter(|_| self.0.cleans_spaces);
        Ok(cleaned.fold(text, |text, spaced| text.replace(spaced, spaced.trim())))
    }

    /// A token as the vocabulary spells it.
    pub fn piece(&self, id: u32) -> Option<String> {
        self.0.splitter.id_to_token(id)
    }

    pub fn join(&self, pieces: Vec<String>) -> Result<String> {
        match self.0.splitter.get_decoder() {
            Some(decoder) => attempt(|| decoder.decode(pieces)),
            None => Ok(pieces.join(" ")),
        }
    }

    /// Whether a piece inside a word is spelled with a prefix.
    pub fn marks_inner_pieces(&self) -> bool {
        match self.0.splitter.get_model().other() {
            Some(ModelWrapper::WordPiece(model)) => !model.continuing_subword_prefix.is_empty(),
            Some(ModelWrapper::BPE(model)) => {
                model.continuing_subword_prefix.as_ref().is_some_and(|text| !text.is_empty())
            }
            _ => false,
        }
    }

    /// Whether a batch has its padding before the tokens.
    pub fn pads_starts(&self) -> bool {
        self.0.pads_starts
    }

    /// The id of the token with a role such as `mask_token`.
    pub fn special_id(&self, role: &str) -> Option<u32> {
        self.0.roles.get(role).copied()
    }

    /// The text of a `tokenizer.json` that does the same.
    pub fn describe(&self) -> Result<String> {
        let mut whole = self.0.splitter.clone();
        whole.with_post_processor(Some(self.0.post_processor.clone()));
        attempt(|| whole.to_string(false))
    }
}
