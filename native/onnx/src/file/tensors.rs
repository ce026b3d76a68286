//! Stored tensors, whose bytes lie in the model's file or beside it.

use super::wire::{Field, Packing, Reader, unreadable};
use crate::{Element, Value};
use corten::shape::{Tuple, checked_size};
use corten::{DType, Result, Tensor, ops};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

const UINT4: i64 = 21;
const INT4: i64 = 22;

/// Tensors may share external bytes, but a small file cannot claim a large one over and over.
const MOST_REUSE: u64 = 4;

#[derive(Clone, Default)]
pub(crate) struct Stored {
    pub name: String,
    pub value: Value,
    pub is_widened: bool,
}

/// Where external data may lie.
pub(super) struct Surroundings {
    folder: PathBuf,
    /// With every link resolved. In Hugging Face's cache the model and its data are both links into a second folder.
    real_folders: [PathBuf; 2],
    /// The bytes taken from each file, and the names by which the model knows the files.
    seen: RefCell<HashMap<PathBuf, u64>>,
    pub locations: RefCell<BTreeSet<String>>,
    /// Only the locations are wanted, and no tensor is read.
    pub is_listing: bool,
}

impl Surroundings {
    pub fn of(model: &Path) -> Result<Surroundings> {
        let parent = |path: PathBuf| path.parent().map(PathBuf::from).unwrap_or_default();
        let folder = parent(std::path::absolute(model).map_err(unreadable)?);
        let real_folders =
            [folder.canonicalize().map_err(unreadable)?, parent(model.canonicalize().map_err(unreadable)?)];
        Ok(Surroundings {
            folder,
            real_folders,
            seen: RefCell::default(),
            locations: RefCell::default(),
            is_listing: false,
        })
    }

    /// Returns the file, at the tensor's first byte.
    fn open(&self, settings: &HashMap<String, String>, len: u64) -> Result<File> {
        let location = settings.get("location").map_or("", String::as_str);
        let outside = || bad!("its external data '{location}' lies outside the model's folder");
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(location).components().all(is_plain) {
            return Err(outside());
        }
        let lacking = |error| bad!("its external data '{location}' cannot be read: {error}");
        let path = self.folder.join(location).canonicalize().map_err(lacking)?;
        if !self.real_folders.iter().any(|folder| path.starts_with(folder)) {
            return Err(outside());
        }
        let about = path.metadata().map_err(lacking)?;
        need!(about.is_file(), "its external data '{location}' is not a file");
        let number = |key: &str, default: u64| {
            settings
                .get(key)
                .map_or(Ok(default), |text| text.parse().map_err(|_| bad!("its external {key} is '{text}'")))
        };
        let (offset, stated) = (number("offset", 0)?, number("length", len)?);
        need!(stated == len || stated == 0, "it needs {len} bytes, but its external length is {stated}");
        let size = about.len();
        need!(
            offset <= size && len <= size - offset,
            "it needs {len} bytes from {offset} on, but '{location}' has {size}"
        );
        let mut file = File::open(&path).map_err(lacking)?;
        let mut seen = self.seen.borrow_mut();
        let taken = seen.entry(path).or_default();
        *taken += len;
        need!(
            *taken / MOST_REUSE <= size,
            "the tensors claim {taken} bytes of '{location}', which has {size}"
        );
        self.locations.borrow_mut().insert(location.into());
        file.seek(SeekFrom::Start(offset)).map_err(lacking)?;
        Ok(file)
    }
}

#[derive(Default)]
struct Parts {
    name: String,
    sizes: Vec<i64>,
    code: i64,
    raw: Option<Range<u64>>,
    numbers: Vec<u64>,
    strings: Vec<String>,
    external: HashMap<String, String>,
    is_external: bool,
}

pub(super) fn tensor(reader: &mut Reader, message: &Field, around: Option<&Surroundings>) -> Result<Stored> {
    let mut parts = Parts::default();
    reader.fields(message, &mut |reader, number, field| {
        match number {
            1 => reader.numbers(field, Packing::Varint, &mut |size| parts.sizes.push(size as i64))?,
            2 => parts.code = field.int()?,
            4 => reader.numbers(field, Packing::Fixed(4), &mut |bits| parts.numbers.push(bits))?,
            10 => reader.numbers(field, Packing::Fixed(8), &mut |bits| parts.numbers.push(bits))?,
            5 | 7 | 11 => reader.numbers(field, Packing::Varint, &mut |bits| parts.numbers.push(bits))?,
            6 => parts.strings.push(reader.text(field)?),
            8 => parts.name = reader.text(field)?,
            9 => parts.raw = Some(field.range()?),
            13 => parts.external.extend([reader.pair(field)?]),
            14 => parts.is_external = field.int()? == 1,
            _ => {}
        }
        Ok(())
    })?;
    let (name, is_widened) = (std::mem::take(&mut parts.name), matches!(parts.code, UINT4 | INT4));
    if let Some(around) = around.filter(|around| around.is_listing) {
        around.locations.borrow_mut().extend(parts.external.remove("location").filter(|_| parts.is_external));
        return Ok(Stored::default());
    }
    match parts.value(reader, around) {
        Ok(value) => Ok(Stored { name, value, is_widened }),
        Err(error @ corten::Error::OutOfMemory { .. }) => Err(error),
        Err(error) => Err(bad!("the tensor '{name}': {}", crate::reason(&error))),
    }
}

impl Parts {
    fn value(self, reader: &mut Reader, around: Option<&Surroundings>) -> Result<Value> {
        let shape = ops::sizes(crate::OP, &self.sizes)?;
        let count = checked_size(crate::OP, &shape)?;
        if matches!(self.code, UINT4 | INT4) {
            let pairs = self.numbers(reader, around, DType::U8, &[count.div_ceil(2)])?.to_vec::<u8>()?;
            let raised = |at: usize| pairs[at / 2] >> (4 * (at % 2)) << 4;
            return Ok(Value::Tensor(match self.code {
                UINT4 => Tensor::from_fn(&shape, |at| raised(at) >> 4)?,
                _ => Tensor::from_fn(&shape, |at| raised(at) as i8 >> 4)?,
            }));
        }
        match Element::of(self.code)? {
            Element::Text => Value::of_strings(self.strings, &shape),
            Element::Number(dtype) => self.numbers(reader, around, dtype, &shape).map(Value::Tensor),
        }
    }

    /// Checks the size against what is there before it takes any memory.
    fn numbers(
        &self,
        reader: &mut Reader,
        around: Option<&Surroundings>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Tensor> {
        let len = (shape.iter().product::<usize>() as u64).saturating_mul(dtype.size() as u64);
        if self.is_external {
            let around = around.ok_or_else(|| bad!("its data is external: load the model from its file"))?;
            let mut file = around.open(&self.external, len)?;
            return Tensor::from_bytes_with(dtype, shape, |bytes| file.read_exact(bytes).map_err(unreadable));
        }
        let width = if dtype == DType::C64 { 4 } else { dtype.size() };
        let held = self.raw.as_ref().map_or((self.numbers.len() * width) as u64, |raw| raw.end - raw.start);
        need!(held == len, "{dtype} {} needs {len} bytes, but it has {held}", Tuple(shape));
        Tensor::from_bytes_with(dtype, shape, |bytes| match &self.raw {
            Some(raw) => reader.read_at(raw.start, bytes),
            None => {
                for (slot, bits) in bytes.chunks_mut(width).zip(&self.numbers) {
                    slot.copy_from_slice(&bits.to_le_bytes()[..width]);
                }
                Ok(())
            }
        })
    }
}

/// Spreads a sparse tensor out.
pub(super) fn sparse_tensor(
    reader: &mut Reader,
    message: &Field,
    around: Option<&Surroundings>,
    spread: &Cell<usize>,
) -> Result<Stored> {
    const MOST_ELEMENTS: usize = 1 << 27;
    let (mut values, mut positions, mut sizes) = (Stored::default(), Stored::default(), Vec::new());
    reader.fields(message, &mut |reader, number, field| {
        match number {
            1 => values = tensor(reader, field, around)?,
            2 => positions = tensor(reader, field, around)?,
            3 => reader.numbers(field, Packing::Varint, &mut |size| sizes.push(size as i64))?,
            _ => {}
        }
        Ok(())
    })?;
    if around.is_some_and(|around| around.is_listing) {
        return Ok(values);
    }
    let (shape, own, positions) =
        (ops::sizes(crate::OP, &sizes)?, values.value.tensor()?, positions.value.tensor()?);
    spread.set(spread.get().saturating_add(checked_size(crate::OP, &shape)?));
    need!(spread.get() <= MOST_ELEMENTS, "its sparse tensors have more than {MOST_ELEMENTS} elements");
    let zeros = ops::zeros(&shape, own.dtype())?;
    let dense = if positions.rank() == 1 {
        ops::put(&zeros, positions, own)?
    } else {
        crate::operators::scattered(zeros, positions, own, None)?
    };
    Ok(Stored { value: dense.into(), ..values })
}
