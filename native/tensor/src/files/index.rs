//! A model's weights, read one part at a time so that no more than that is in memory in the file's own form.

use super::blocks::KINDS;
use super::{Refusal, at, gguf, safetensors};
use crate::Tensor;
use corten_base::shape::checked_size;
use corten_base::{DType, Error};
use corten_cpu::coded::{self, PANEL};
use corten_cpu::memory;
use serde_json::{Map, Value, json};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

/// What a safetensors or a GGUF file holds. Its arrays lie within it.
pub struct Index {
    pub settings: Map<String, Value>,
    pub arrays: Vec<Listed>,
}

pub struct Listed {
    pub name: String,
    /// As the formats name it, such as BF16 or Q4_K.
    pub kind: String,
    pub shape: Vec<usize>,
    pub offset: u64,
}

impl Index {
    pub fn of(path: &Path) -> Result<Index, Error> {
        let read = || {
            let (mut file, mut start) = (File::open(path)?, Vec::new());
            Read::take(&file, 4).read_to_end(&mut start)?;
            file.rewind()?;
            match path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gguf")) {
                _ if start == gguf::MAGIC => gguf::index(&mut file),
                true if start != b"vers" => {
                    Err("this is not a GGUF file: it lacks the mark at its start".into())
                }
                _ => safetensors::index(&mut file),
            }
        };
        read().map_err(at(path))
    }

    /// Without a tokenizer's tables, which are most of a header.
    pub fn into_json(mut self) -> String {
        self.settings.retain(|key, value| !(key.starts_with("tokenizer.ggml.") && value.is_array()));
        let describe = |Listed { name, kind, shape, offset }| json!({"name": name, "kind": kind, "shape": shape, "offset": offset});
        let arrays = Value::from_iter(self.arrays.into_iter().map(describe));
        Value::from_iter([("settings", self.settings.into()), ("arrays", arrays)]).to_string()
    }
}

/// Some rows of an array in a file.
pub struct Rows<'a> {
    pub kind: &'a str,
    /// Of the whole array.
    pub offset: u64,
    pub len: usize,
    pub first: usize,
    pub count: usize,
    /// Unless zero, each run of so many rows has the pairs of a rotary embedding side by side, and is put into halves.
    pub paired: usize,
}

impl Rows<'_> {
    /// Returns `(count, len)` elements, or the panels of a coded weight.
    pub fn read(&self, path: &Path) -> Result<Tensor, Error> {
        self.read_from(path).map_err(at(path))
    }

    fn read_from(&self, path: &Path) -> Result<Tensor, Refusal> {
        let Rows { len, count, paired, .. } = *self;
        checked_size("read", &[self.first.saturating_add(count), len])?;
        if paired > 0 && !(paired.is_multiple_of(2) && count.is_multiple_of(paired)) {
            return Err(format!("{count} rows are not whole heads of {paired}").into());
        }
        let source = |row: usize| match row.checked_rem(paired) {
            Some(within) => row - within + within % (paired / 2) * 2 + within / (paired / 2),
            None => row,
        };
        let stored = |dtype: DType, len: usize| {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(self.offset.saturating_add((self.first * len * dtype.size()) as u64)))?;
            Tensor::from_bytes_with::<Refusal>(dtype, &[count, len], |bytes| Ok(file.read_exact(bytes)?))
        };
        let Some((kind, format)) =
            KINDS.iter().find(|kind| kind.name == self.kind).and_then(|kind| Some((kind, kind.format()?)))
        else {
            let rows = stored(safetensors::dtype_named(self.kind)?, len)?;
            let order = || Tensor::from_fn(&[count], |row| source(row) as i64);
            return Ok(if paired == 0 { rows } else { crate::ops::take(&rows, &order()?, Some(0))? });
        };
        if !format.divides(len) {
            return Err(format!("rows of {len} are not whole blocks of {}", kind.name).into());
        }
        let row_bytes = len / kind.values * kind.bytes;
        let panels = memory::lasting(|| {
            stored(DType::U8, row_bytes)?
                .with_bytes(|blocks| {
                    Tensor::written_by(
                        DType::U8,
                        &[count.div_ceil(PANEL), format.panel_bytes(len)],
                        |bytes| {
                            coded::fill(format, len, bytes, |first, mut panel| {
                                for row in first..count.min(first + PANEL) {
                                    kind.place(
                                        &blocks[source(row) * row_bytes..][..row_bytes],
                                        &mut panel,
                                        row - first,
                                    );
                                }
                                Ok(())
                            })
                        },
                    )
                })
                .map_err(Refusal::from)
        });
        Ok(panels??)
    }
}
