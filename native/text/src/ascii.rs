//! BERT's way of splitting, for ASCII text. There it only changes case, so none of the general steps need follow positions.

use crate::added::token_search;
use crate::model::Splitter;
use aho_corasick::AhoCorasick;
use tokenizers::{Encoding, Model, ModelWrapper, NormalizerWrapper, PreTokenizerWrapper};

pub(crate) struct AsciiWords {
    lowercases: bool,
    /// In either case.
    added: AhoCorasick,
}

impl AsciiWords {
    /// If the tokenizer is of that kind.
    pub fn of(splitter: &Splitter) -> Option<AsciiWords> {
        let (
            NormalizerWrapper::BertNormalizer(normalizer),
            PreTokenizerWrapper::BertPreTokenizer(_),
            ModelWrapper::WordPiece(_),
        ) = (splitter.get_normalizer()?, splitter.get_pre_tokenizer()?, splitter.get_model().other()?)
        else {
            return None;
        };
        let tokens = splitter.get_added_vocabulary().get_added_tokens_decoder().values();
        // Once it is normalized, any other token might be found where its own text is not.
        if tokens
            .clone()
            .any(|own| own.normalized && !own.content.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return None;
        }
        let added = token_search().ascii_case_insensitive(true).build(tokens.map(|own| &own.content));
        Some(AsciiWords { lowercases: normalizer.lowercase, added: added.ok()? })
    }

    /// What the tokenizer would give, unless the text has other characters or an added token.
    pub fn split(&self, splitter: &Splitter, text: &str) -> Option<Encoding> {
        let is_plain = |byte: u8| byte.is_ascii_graphic() || b" \t\n\r".contains(&byte);
        if !text.bytes().all(is_plain) || self.added.is_match(text) {
            return None;
        }
        let text = if self.lowercases { text.to_ascii_lowercase() } else { text.into() };
        let (mut tokens, mut start, mut word) = (Vec::with_capacity(text.len() / 4), 0, 0);
        while let Some(blanks) = text[start..].bytes().position(|byte| byte.is_ascii_graphic()) {
            start += blanks;
            // A punctuation mark is a word of its own.
            let len = text[start..].bytes().take_while(u8::is_ascii_alphanumeric).count().max(1);
            for piece in splitter.get_model().tokenize(&text[start..start + len]).ok()? {
                let span = (start + piece.offsets.0, start + piece.offsets.1);
                tokens.push((piece.id, piece.value, span, Some(word), 0));
            }
            (start, word) = (start + len, word + 1);
        }
        Some(tokens.into_iter().collect())
    }
}
