//! Splits only as much of a long text as its kept tokens need.
//!
//! A window at the kept side doubles until it holds enough tokens that the rest of the text cannot change.

use crate::pipeline::Pipeline;
use std::collections::HashSet;
use tokenizers::{Encoding, TruncationDirection};

/// What follows may change a token this near to the cut, in bytes. An added token adds its length.
const MARGIN: usize = 256;

/// It may also change any token of the word that is cut, but not from this far.
const LONG_WORD: usize = 1 << 16;

/// A stretch of this many units in which no token starts or ends is blank, or part of an unknown word.
const STRETCH: usize = 512;

/// A token may end this near to the cut though its word goes on, if accents are dropped.
const TAIL: usize = 32;

/// Of two texts with more tokens than this, the one with more characters counts as the longer.
const MOST_COUNTED: usize = 1 << 16;

/// A text in UTF-16, or as much of it as lies at the side that is kept.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub units: &'a [u16],
    /// How many units are left out at the other side.
    pub omitted: usize,
}

/// Enough units for this many tokens of most texts.
pub(crate) fn first_window(tokens: usize) -> usize {
    tokens.saturating_mul(6).saturating_add(2 * STRETCH)
}

/// Returns up to this many tokens, or `None` if that takes more of the text than was given.
pub(crate) fn split(pipeline: &Pipeline, text: Text, tokens: usize) -> tokenizers::Result<Option<Encoding>> {
    let (len, keeps_ends) = (text.units.len(), pipeline.keeps_ends);
    let mut unread = (0..len).map(|at| if keeps_ends { len - 1 - at } else { at }).peekable();
    let mut taken = vec![];
    loop {
        taken.extend(unread.by_ref().take(taken.len().max(first_window(tokens))));
        // The window must not end inside a pair.
        taken.extend(unread.next_if(|&at| starts_pair(text.units, if keeps_ends { at } else { at - 1 })));
        let window = Window::new(text, &taken, keeps_ends);
        let encoding = pipeline.split(&window.text)?;
        let is_all = unread.peek().is_none();
        if is_all && text.omitted == 0 || window.settled(&encoding, margin(pipeline)) >= tokens {
            return Ok(Some(window.finish(encoding, tokens)));
        }
        if is_all {
            return Ok(None);
        }
        if window.ends_in_a_stretch(&encoding) {
            // More of the same characters would only lengthen it.
            let characters =
                |positions: &[usize]| positions.iter().map(|&at| character(text.units, at)).collect();
            let (stretch, tail) = taken[taken.len() - STRETCH - TAIL..].split_at(STRETCH);
            let [same, last]: [HashSet<u32>; 2] = [stretch, tail].map(characters);
            if last.is_subset(&same) {
                while unread.next_if(|&at| same.contains(&character(text.units, at))).is_some() {}
            }
        }
    }
}

fn starts_pair(units: &[u16], at: usize) -> bool {
    matches!(units[at..], [0xd800..=0xdbff, 0xdc00..=0xdfff, ..])
}

/// Stands for the character that a unit is, or is half of.
fn character(units: &[u16], at: usize) -> u32 {
    let start = [at, at.saturating_sub(1)].into_iter().find(|&start| starts_pair(units, start));
    start.map_or(units[at].into(), |start| u32::from(units[start]) << 16 | u32::from(units[start + 1]))
}

/// Whether the first of two texts, which both have this many tokens, has more than the second.
pub(crate) fn is_longer(
    pipeline: &Pipeline,
    pair: [Text; 2],
    mut tokens: usize,
) -> tokenizers::Result<Option<bool>> {
    while tokens < MOST_COUNTED {
        tokens = (8 * tokens).min(MOST_COUNTED);
        let [first, second] =
            pair.map(|text| split(pipeline, text, tokens).map(|part| part.map(|part| part.len())));
        let (Some(first), Some(second)) = (first?, second?) else { return Ok(None) };
        if first.min(second) < tokens {
            return Ok(Some(first > second));
        }
    }
    let [first, second] = pair.map(|text| text.units.len() + text.omitted);
    Ok(Some(first > second))
}

fn margin(pipeline: &Pipeline) -> usize {
    MARGIN + pipeline.splitter.get_added_vocabulary().get_vocab().keys().map(String::len).max().unwrap_or(0)
}

struct Window {
    text: String,
    /// For each byte and for the end, its position in the whole text.
    positions: Vec<usize>,
    keeps_ends: bool,
}

impl Window {
    /// Half of a surrogate pair becomes U+FFFD.
    fn new(source: Text, taken: &[usize], keeps_ends: bool) -> Window {
        let mut order = taken.to_vec();
        if keeps_ends {
            order.reverse();
        }
        let shift = if keeps_ends { source.omitted } else { 0 };
        let (mut text, mut positions, mut read) = (String::new(), vec![], 0);
        for character in char::decode_utf16(order.iter().map(|&at| source.units[at])) {
            let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
            text.push(character);
            positions.resize(text.len(), shift + order[read]);
            read += character.len_utf16();
        }
        positions.push(order.last().map_or(0, |last| shift + last + 1));
        Window { text, positions, keeps_ends }
    }

    /// The indices of the tokens, from the kept side on.
    fn order(&self, encoding: &Encoding) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let (len, keeps_ends) = (encoding.len(), self.keeps_ends);
        (0..len).map(move |at| if keeps_ends { len - 1 - at } else { at })
    }

    fn distance_to_cut(&self, byte: usize) -> usize {
        if self.keeps_ends { byte } else { self.text.len() - byte }
    }

    /// How many tokens the rest of the text cannot change.
    fn settled(&self, encoding: &Encoding, margin: usize) -> usize {
        let distance = |at: usize| {
            let (start, end) = encoding.get_offsets()[at];
            self.distance_to_cut(start).min(self.distance_to_cut(end))
        };
        let nearest =
            self.order(encoding).find(|&at| distance(at) < margin).or(self.order(encoding).next_back());
        let words = encoding.get_word_ids();
        let open_word = nearest.map(|at| words[at]);
        self.order(encoding)
            .take_while(|&at| Some(words[at]) != open_word || distance(at) >= LONG_WORD)
            .count()
    }

    fn ends_in_a_stretch(&self, encoding: &Encoding) -> bool {
        // A unit takes three bytes at most.
        let reach = TAIL..=3 * (STRETCH + TAIL);
        let mut edges = encoding.get_offsets().iter().flat_map(|&(start, end)| [start, end]);
        self.text.len() > *reach.end() && !edges.any(|edge| reach.contains(&self.distance_to_cut(edge)))
    }

    fn finish(&self, mut encoding: Encoding, tokens: usize) -> Encoding {
        let side = if self.keeps_ends { TruncationDirection::Left } else { TruncationDirection::Right };
        encoding.truncate(tokens, 0, side);
        encoding.take_overflowing();
        for (start, end) in encoding.get_offsets_mut() {
            (*start, *end) = (self.positions[*start], self.positions[*end]);
        }
        encoding
    }
}
