//! Protocol buffers, read in place from a file. A generated parser would hold every weight twice.

use corten::Result;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

/// Bounds the memory that a file of tiny messages can claim.
const MOST_ITEMS: usize = 1 << 23;

pub(super) struct Reader {
    file: BufReader<File>,
    at: u64,
    items: usize,
}

/// A field's value: a number of any width, or the place of its bytes.
pub(super) enum Field {
    Number(u64),
    Bytes(Range<u64>),
}

/// How the numbers of a repeated field are packed.
#[derive(Clone, Copy)]
pub(super) enum Packing {
    Varint,
    Fixed(usize),
}

pub(super) fn unreadable(error: std::io::Error) -> corten::Error {
    bad!("it cannot be read: {error}")
}

impl Field {
    pub fn int(&self) -> Result<i64> {
        if let Field::Number(value) = self {
            Ok(*value as i64)
        } else {
            Err(damaged("bytes stand for a number"))
        }
    }

    pub fn range(&self) -> Result<Range<u64>> {
        if let Field::Bytes(range) = self {
            Ok(range.clone())
        } else {
            Err(damaged("a number stands for bytes"))
        }
    }
}

fn damaged(how: &str) -> corten::Error {
    bad!("it is damaged, or no ONNX model: {how}")
}

impl Reader {
    pub fn new(file: File) -> Reader {
        Reader { file: BufReader::with_capacity(1 << 15, file), at: 0, items: 0 }
    }

    #[inline(always)]
    fn go_to(&mut self, at: u64) -> Result<()> {
        if at != self.at {
            self.file.seek_relative(at.wrapping_sub(self.at) as i64).map_err(unreadable)?;
            self.at = at;
        }
        Ok(())
    }

    pub fn read_at(&mut self, at: u64, bytes: &mut [u8]) -> Result<()> {
        self.go_to(at)?;
        self.at += bytes.len() as u64;
        self.file.read_exact(bytes).map_err(unreadable)
    }

    /// A forest is millions of short numbers, each with its key.
    #[inline(always)]
    fn number(&mut self, packing: Packing, end: u64) -> Result<u64> {
        let (value, len) = match (packing, self.file.buffer()) {
            (Packing::Varint, &[low @ ..0x80, ..]) => (u32::from(low), 1),
            (Packing::Varint, &[low, high @ ..0x80, ..]) => (u32::from(low & 0x7f) | u32::from(high) << 7, 2),
            (Packing::Fixed(4), &[a, b, c, d, ..]) => (u32::from_le_bytes([a, b, c, d]), 4),
            _ => (0, 0),
        };
        if len == 0 || self.at + len > end {
            return self.number_by_bytes(packing, end);
        }
        self.file.consume(len as usize);
        self.at += len;
        Ok(value.into())
    }

    fn number_by_bytes(&mut self, packing: Packing, end: u64) -> Result<u64> {
        let (most, bits) = if let Packing::Fixed(len) = packing { (len, 8) } else { (10, 7) };
        let mut value = 0;
        for index in 0..most {
            if self.at >= end {
                return Err(damaged("it ends within a number"));
            }
            let mut byte = [0];
            self.file.read_exact(&mut byte).map_err(unreadable)?;
            self.at += 1;
            value |= (u64::from(byte[0]) & ((1 << bits) - 1)) << (bits * index);
            if bits == 7 && byte[0] < 0x80 {
                return Ok(value);
            }
        }
        if bits == 8 { Ok(value) } else { Err(damaged("a number has no end")) }
    }

    fn count_item(&mut self) -> Result<()> {
        self.items += 1;
        need!(self.items <= MOST_ITEMS, "it has more than {MOST_ITEMS} names and messages");
        Ok(())
    }

    /// Visits each field of a message, with its number.
    pub fn fields(
        &mut self,
        message: &Field,
        visit: &mut dyn FnMut(&mut Reader, u64, &Field) -> Result<()>,
    ) -> Result<()> {
        let Range { start: mut next, end } = message.range()?;
        self.count_item()?;
        while next < end {
            self.go_to(next)?;
            let key = self.number(Packing::Varint, end)?;
            let field = match key & 7 {
                _ if key < 8 => return Err(damaged("a field has no number")),
                0 => Field::Number(self.number(Packing::Varint, end)?),
                1 => Field::Number(self.number(Packing::Fixed(8), end)?),
                5 => Field::Number(self.number(Packing::Fixed(4), end)?),
                2 => match self.number(Packing::Varint, end)? {
                    len if len <= end - self.at => Field::Bytes(self.at..self.at + len),
                    len => {
                        return Err(damaged(&format!(
                            "a part claims {len} bytes, but {} follow",
                            end - self.at
                        )));
                    }
                },
                _ => return Err(damaged("a field is of no known kind")),
            };
            next = if let Field::Bytes(range) = &field { range.end } else { self.at };
            visit(self, key >> 3, &field)?;
        }
        Ok(())
    }

    /// Visits one number, or each of a packed run.
    pub fn numbers(&mut self, field: &Field, packing: Packing, visit: &mut dyn FnMut(u64)) -> Result<()> {
        match field {
            Field::Number(value) => visit(*value),
            Field::Bytes(range) => {
                self.go_to(range.start)?;
                while self.at < range.end {
                    visit(self.number(packing, range.end)?);
                }
            }
        }
        Ok(())
    }

    pub fn text(&mut self, field: &Field) -> Result<String> {
        let range = field.range()?;
        self.count_item()?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(range.start, &mut bytes)?;
        String::from_utf8(bytes).map_err(|_| damaged("a text is not UTF-8"))
    }

    /// A key and its value.
    pub fn pair(&mut self, message: &Field) -> Result<(String, String)> {
        let mut pair = <(String, String)>::default();
        self.fields(message, &mut |reader, number, field| {
            match number {
                1 => pair.0 = reader.text(field)?,
                2 => pair.1 = reader.text(field)?,
                _ => {}
            }
            Ok(())
        })?;
        Ok(pair)
    }
}
