//! The header of llama.cpp's GGUF files: settings by name, and then where each array lies.

use super::blocks::KINDS;
use super::{Index, Listed, Refusal, check_size};
use serde_json::{Map, Value};
use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, Read};

pub(super) const MAGIC: &[u8] = b"GGUF";

/// The largest vocabularies, with their merges, have a fifth of these.
const MOST_VALUES: u64 = 1 << 22;
const MOST_BYTES: u64 = 128 << 20;

const MOST_NAMES: u64 = 1 << 16;

/// The types that Corten lacks, by their numbers.
const OTHER_KINDS: [(u32, &str); 24] = [
    (9, "Q8_1"),
    (10, "Q2_K"),
    (11, "Q3_K"),
    (15, "Q8_K"),
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (20, "IQ4_NL"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (23, "IQ4_XS"),
    (24, "I8"),
    (25, "I16"),
    (26, "I32"),
    (27, "I64"),
    (28, "F64"),
    (29, "IQ1_M"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (39, "MXFP4"),
    (40, "NVFP4"),
    (41, "Q1_0"),
    (42, "Q2_0"),
];

struct Header<'a> {
    file: BufReader<&'a mut File>,
    size: u64,
    position: u64,
    values: u64,
}

impl Header<'_> {
    fn fill(&mut self, bytes: &mut [u8]) -> Result<(), Refusal> {
        self.position += bytes.len() as u64;
        check_size(self.size, self.position.into())?;
        Ok(self.file.read_exact(bytes)?)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Refusal> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    /// A number of things that take a byte or more each.
    fn count(&mut self, things: &str, most: u64) -> Result<u64, Refusal> {
        let count = u64::from_le_bytes(self.bytes()?);
        if count > most {
            return Err(format!(
                "the file is damaged or too large: its header lists {count} {things}, past the limit"
            )
            .into());
        }
        check_size(self.size, (self.position + count).into()).map(|()| count)
    }

    fn text(&mut self) -> Result<String, Refusal> {
        let mut bytes =
            vec![0; self.count("bytes of text", MOST_BYTES.saturating_sub(self.position))? as usize];
        self.fill(&mut bytes)?;
        Ok(String::from_utf8(bytes)
            .map_err(|_| "the file is damaged: a text in its header is not in UTF-8")?)
    }

    fn value(&mut self, kind: u32, is_item: bool) -> Result<Value, Refusal> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => u32::from_le_bytes(self.bytes()?).into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            7 => (self.bytes()? != [0]).into(),
            8 => self.text()?.into(),
            9 if !is_item => {
                let (kind, count) =
                    (u32::from_le_bytes(self.bytes()?), self.count("values", MOST_VALUES - self.values)?);
                self.values += count;
                (0..count).map(|_| self.value(kind, true)).collect::<Result<_, _>>()?
            }
            9 => return Err("its header has a list of lists, which Corten does not read".into()),
            10 => u64::from_le_bytes(self.bytes()?).into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => f64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(format!("the file is damaged: {kind} is not the type of a setting").into()),
        })
    }

    /// With its bytes. The offset is still from the start of the data.
    fn array(&mut self) -> Result<(Listed, u128), Refusal> {
        let (name, rank) = (self.text()?, u32::from_le_bytes(self.bytes()?));
        if !(1..=4).contains(&rank) {
            return Err(format!("the file is damaged: '{name}' has {rank} axes").into());
        }
        let mut shape = (0..rank)
            .map(|_| self.bytes().map(|len| u64::from_le_bytes(len) as usize))
            .collect::<Result<Vec<_>, _>>()?;
        let (number, offset) = (u32::from_le_bytes(self.bytes()?), u64::from_le_bytes(self.bytes()?));
        let Some(kind) = KINDS.iter().find(|kind| kind.number == number) else {
            let named = OTHER_KINDS
                .iter()
                .find(|other| other.0 == number)
                .map_or(number.to_string(), |other| other.1.into());
            let known = KINDS.map(|kind| kind.name).join(", ");
            return Err(format!("'{name}' has the type {named}, which Corten lacks: it reads {known}").into());
        };
        if !shape[0].is_multiple_of(kind.values) || shape.contains(&0) {
            return Err(format!(
                "the file is damaged: '{name}' of {shape:?} is not whole blocks of {}",
                kind.name
            )
            .into());
        }
        let size = shape.iter().fold(1u128, |size, &len| size.saturating_mul(len as u128));
        shape.reverse();
        Ok((
            Listed { name, kind: kind.name.into(), shape, offset },
            (size / kind.values as u128).saturating_mul(kind.bytes as u128),
        ))
    }
}

pub(super) fn index(file: &mut File) -> Result<Index, Refusal> {
    let size = file.metadata()?.len();
    let mut header = Header { file: BufReader::new(file), size, position: 0, values: 0 };
    header.bytes::<4>()?;
    match u32::from_le_bytes(header.bytes()?) {
        2 | 3 => {}
        0x0200_0000 | 0x0300_0000 => {
            return Err("this GGUF file is big-endian, which Corten does not read".into());
        }
        version => return Err(format!("Corten reads versions 2 and 3 of GGUF, not {version}").into()),
    }
    let (arrays, mut settings) = (header.count("arrays", MOST_NAMES)?, Map::new());
    for _ in 0..header.count("settings", MOST_NAMES)? {
        let (key, kind) = (header.text()?, u32::from_le_bytes(header.bytes()?));
        settings.insert(key, header.value(kind, false)?);
    }
    let mut arrays = (0..arrays).map(|_| header.array()).collect::<Result<Vec<_>, _>>()?;
    let alignment = settings.get("general.alignment").map_or(Some(32), Value::as_u64);
    let alignment = alignment
        .filter(|bytes| bytes.is_power_of_two())
        .ok_or("the file is damaged: general.alignment is no power of two")?;
    let (start, mut names) = (u128::from(header.position).next_multiple_of(alignment.into()), HashSet::new());
    arrays.sort_by_key(|(array, _)| array.offset);
    // Arrays that shared their bytes could take far more memory than the file has.
    let mut end = start;
    for (array, bytes) in &mut arrays {
        let first = start + u128::from(array.offset);
        if first < end || !names.insert(array.name.clone()) {
            return Err(format!(
                "the file is damaged: '{}' has the place or the name of another array",
                array.name
            )
            .into());
        }
        end = first.saturating_add(*bytes);
        check_size(size, end)?;
        array.offset = first as u64;
    }
    Ok(Index { settings, arrays: arrays.into_iter().map(|(array, _)| array).collect() })
}
