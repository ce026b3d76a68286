//! Byte-pair encoding. It gives the tokens of the `tokenizers` crate, from tables that are quicker to read and smaller.

use crate::error::Result;
use crate::folder::not_a_tokenizer;
use crate::limits;
use crate::pieces::Pieces;
use crate::tables::{Merges, Tables};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use tokenizers::Token;
use tokenizers::models::bpe::BPE;

#[derive(Clone)]
pub(crate) struct BytePairs {
    /// Has no tables of its own.
    settings: BPE,
    pub pieces: Pieces,
    merges: foldhash::HashMap<[u32; 2], Merge>,
}

#[derive(Clone, Copy)]
struct Merge {
    rank: u32,
    id: u32,
}

/// A piece of a word. One that has been merged into the piece before it has no length.
#[derive(Clone, Copy)]
struct Symbol {
    id: u32,
    len: usize,
    before: Option<usize>,
    after: usize,
}

impl BytePairs {
    pub fn new(settings: BPE, tables: Tables) -> Result<BytePairs> {
        let pieces: Pieces = serde_json::from_str(tables.vocabulary)
            .map_err(|error| not_a_tokenizer(tables.file, format!("its vocabulary: {error}")))?;
        limits::check_id(pieces.iter().next_back().map_or(0, |(_, id)| id.into()))?;
        let (mut merges, mut joined, mut rank) = (foldhash::HashMap::default(), String::new(), 0);
        let id = |piece: &str| {
            pieces.id(piece).ok_or_else(|| format!("a merge needs '{piece}', which the vocabulary lacks"))
        };
        let outcome = tables.merges.try_for_each(&mut |left, right| {
            joined.clear();
            joined.extend([left, right]);
            merges.insert([id(left)?, id(right)?], Merge { rank, id: id(&joined)? });
            rank += 1;
            Ok(())
        });
        let file = if matches!(tables.merges, Merges::Lines(_)) { "merges.txt" } else { tables.file };
        outcome.map_err(|reason| not_a_tokenizer(file, reason))?;
        Ok(BytePairs { settings, pieces, merges })
    }

    pub fn tokenize(&self, word: &str) -> tokenizers::Result<Vec<Token>> {
        if self.settings.ignore_merges
            && !word.is_empty()
            && let Some(id) = self.pieces.id(word)
        {
            return Ok(vec![Token::new(id, word.into(), (0, word.len()))]);
        }
        let (mut symbols, mut end) = (self.letters(word)?, 0);
        self.merge(&mut symbols);
        let token = |symbol: &Symbol| {
            end += symbol.len;
            Token::new(symbol.id, self.spelling(symbol.id).into(), (end - symbol.len, end))
        };
        Ok(symbols.iter().filter(|symbol| symbol.len > 0).map(token).collect())
    }

    fn spelling(&self, id: u32) -> &str {
        self.pieces.text(id).expect("every id comes from the pieces")
    }

    /// A letter that the vocabulary lacks becomes its bytes, or the unknown token, or nothing.
    fn letters(&self, word: &str) -> tokenizers::Result<Vec<Symbol>> {
        let BPE { unk_token, fuse_unk, byte_fallback, .. } = &self.settings;
        let mut symbols = Vec::with_capacity(word.len());
        let mut add = |(id, len)| {
            symbols.push(Symbol { id, len, before: symbols.len().checked_sub(1), after: symbols.len() + 1 })
        };
        let bytes_of = |letter: &str| {
            letter.bytes().map(|byte| self.pieces.id(&format!("<0x{byte:02X}>"))).collect::<Option<Vec<_>>>()
        };
        // As in the crate, an unknown token waits for the next whole letter, even past bytes.
        let mut unknown = None;
        for letter in word.split_inclusive(|_| true) {
            if let Some(id) = self.pieces.id(letter) {
                unknown.take().into_iter().chain([(id, letter.len())]).for_each(&mut add);
            } else if let Some(ids) = byte_fallback.then(|| bytes_of(letter)).flatten() {
                ids.into_iter().for_each(|id| add((id, 1)));
            } else if let Some((_, len)) = unknown.as_mut().filter(|_| *fuse_unk) {
                *len += letter.len();
            } else if let Some(name) = unk_token {
                let id = self
                    .pieces
                    .id(name)
                    .ok_or_else(|| format!("the vocabulary lacks its unknown token '{name}'"))?;
                unknown.replace((id, letter.len())).into_iter().for_each(&mut add);
            }
        }
        unknown.into_iter().for_each(add);
        Ok(symbols)
    }

    /// The pair of the lowest rank goes first, and among equals the leftmost.
    fn merge(&self, symbols: &mut [Symbol]) {
        let merge_at = |symbols: &[Symbol], at: usize| {
            let left = Some(symbols[at]).filter(|own| own.len > 0)?;
            self.merges.get(&[left.id, symbols.get(left.after)?.id])
        };
        let entry = |symbols: &[Symbol], at: usize| {
            merge_at(symbols, at).map(|merge| Reverse((merge.rank, at, merge.id)))
        };
        let mut waiting: BinaryHeap<_> = (0..symbols.len()).filter_map(|at| entry(symbols, at)).collect();
        while let Some(Reverse((_, at, id))) = waiting.pop() {
            // Either half may have been merged since.
            if merge_at(symbols, at).is_none_or(|merge| merge.id != id) {
                continue;
            }
            let (left, right) = (symbols[at], symbols[symbols[at].after]);
            symbols[at] = Symbol { id, len: left.len + right.len, after: right.after, ..left };
            symbols[left.after].len = 0;
            if let Some(next) = symbols.get_mut(right.after) {
                next.before = Some(at);
            }
            waiting.extend([left.before, Some(at)].into_iter().filter_map(|own| entry(symbols, own?)));
        }
    }

    /// Its part of `tokenizer.json`.
    pub fn describe(&self) -> Value {
        let (mut model, mut merges) = (json!(self.settings), Vec::from_iter(&self.merges));
        merges.sort_unstable_by_key(|(_, merge)| merge.rank);
        model["vocab"] = self.pieces.iter().collect();
        model["merges"] = merges.iter().map(|(pair, _)| json!(pair.map(|id| self.spelling(id)))).collect();
        model
    }
}
