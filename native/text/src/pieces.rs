//! A vocabulary whose pieces lie end to end in one text.

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use std::fmt;
use std::hash::BuildHasher;

#[derive(Clone, Default)]
pub(crate) struct Pieces {
    text: String,
    /// In the order of their ids.
    by_id: Vec<Piece>,
    by_text: HashTable<Piece>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Piece {
    id: u32,
    start: u32,
    end: u32,
}

impl Piece {
    fn within(self, text: &str) -> &str {
        &text[self.start as usize..self.end as usize]
    }
}

impl Pieces {
    pub fn id(&self, piece: &str) -> Option<u32> {
        self.by_text
            .find(self.hasher.hash_one(piece), |own| own.within(&self.text) == piece)
            .map(|own| own.id)
    }

    pub fn text(&self, id: u32) -> Option<&str> {
        // Most vocabularies number their pieces without a gap.
        let at_once = self.by_id.get(id as usize).filter(|own| own.id == id);
        let found =
            at_once.or_else(|| Some(&self.by_id[self.by_id.binary_search_by_key(&id, |own| own.id).ok()?]));
        found.map(|own| own.within(&self.text))
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, u32)> + DoubleEndedIterator {
        self.by_id.iter().map(|own| (own.within(&self.text), own.id))
    }

    /// Of a piece that comes twice, the later id holds.
    fn insert(&mut self, piece: &str, id: u32) -> Option<()> {
        let Pieces { text, by_text, hasher, .. } = self;
        let (start, end) = (text.len() as u32, u32::try_from(text.len() + piece.len()).ok()?);
        text.push_str(piece);
        let hash_of = |own: &Piece| hasher.hash_one(own.within(text));
        by_text.entry(hasher.hash_one(piece), |own| own.within(text) == piece, hash_of).insert(Piece {
            id,
            start,
            end,
        });
        Some(())
    }
}

impl<'de> Deserialize<'de> for Pieces {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Pieces, D::Error> {
        deserializer.deserialize_map(Pieces::default())
    }
}

impl<'de> Visitor<'de> for Pieces {
    type Value = Pieces;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("pieces with their ids")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Pieces, A::Error> {
        while let Some((piece, id)) = entries.next_entry::<String, u32>()? {
            self.insert(&piece, id).ok_or_else(|| Error::custom("its pieces have more than 4 GiB"))?;
        }
        self.by_id = self.by_text.iter().copied().collect();
        self.by_id.sort_unstable_by_key(|own| (own.id, own.start));
        Ok(self)
    }
}
