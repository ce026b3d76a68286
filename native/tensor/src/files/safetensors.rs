//! The safetensors format: the length of a JSON header, the header, then little-endian data.

use super::{Archive, Entry, Index, Listed, Refusal, check_size};
use crate::Tensor;
use corten_base::DType;
use corten_cpu::memory::check_room;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use std::cmp::Reverse;
use std::fs::File;
use std::io::{BufWriter, Read, Seek, Write};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

/// The most that one item, list or object of the header takes while it is parsed.
const NODE_BYTES: u128 = 288;

const DTYPES: [(Dtype, DType); 14] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::U8),
    (Dtype::U16, DType::U16),
    (Dtype::U32, DType::U32),
    (Dtype::U64, DType::U64),
    (Dtype::I8, DType::I8),
    (Dtype::I16, DType::I16),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::C64, DType::C64),
];

pub(super) fn read(file: &mut File) -> Result<Archive, Refusal> {
    let header = read_header(file)?;
    let mut archive =
        Archive { arrays: Vec::new(), metadata: header.metadata().clone().into_iter().flatten().collect() };
    // The header was checked to describe adjacent arrays, so they are read one after another.
    for name in header.offset_keys() {
        let info = header.info(&name).expect("a name from this header");
        let known = DTYPES.iter().find(|(stored, _)| *stored == info.dtype);
        let &(_, dtype) =
            known.ok_or_else(|| format!("'{name}' has dtype {}, which Corten lacks", info.dtype))?;
        let tensor =
            Tensor::from_bytes_with::<Refusal>(dtype, &info.shape, |bytes| Ok(file.read_exact(bytes)?))?;
        archive.arrays.push(Entry { name, tensor, is_text: false });
    }
    Ok(archive)
}

pub(super) fn index(file: &mut File) -> Result<Index, Refusal> {
    let (header, start) = (read_header(file)?, file.stream_position()?);
    let listed = |name: String| {
        let info = header.info(&name).expect("a name from this header");
        Listed {
            kind: info.dtype.to_string(),
            shape: info.shape.clone(),
            offset: start + info.data_offsets.0 as u64,
            name,
        }
    };
    Ok(Index { settings: Default::default(), arrays: header.offset_keys().into_iter().map(listed).collect() })
}

pub(super) fn dtype_named(name: &str) -> Result<DType, Refusal> {
    let known = DTYPES.iter().find(|(stored, _)| stored.to_string() == name);
    Ok(known.ok_or_else(|| format!("an array has dtype {name}, which Corten lacks"))?.1)
}

fn read_header(file: &mut File) -> Result<Metadata, Refusal> {
    let size = file.metadata()?.len();
    let mut length = [0; 8];
    check_size(size, 8)?;
    file.read_exact(&mut length)?;
    if &length == b"version " {
        return Err("this is a Git LFS pointer, not the file itself: run `git lfs pull`".into());
    }
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER {
        return Err(format!(
            "not a .npy, .npz or safetensors file: as the last, its header would take {length} bytes, past the limit of {MAX_HEADER}"
        )
        .into());
    }
    check_size(size, (8 + length).into())?;
    check_room(3 * u128::from(length))?;
    let mut json = vec![0; length as usize];
    file.read_exact(&mut json)?;
    // The parser builds the whole tree first, and aborts if it gets no memory.
    check_room(NODE_BYTES * json.iter().filter(|byte| b",[{".contains(byte)).count() as u128)?;
    let header: Metadata = serde_json::from_slice(&json)
        .map_err(|error| format!("the safetensors header is damaged: {error}"))?;
    let expected = (header.data_len() as u64).saturating_add(8 + length);
    check_size(size, expected.into())?;
    if size > expected {
        return Err(
            format!("the file is damaged: it has {size} bytes, but its header describes {expected}").into()
        );
    }
    Ok(header)
}

/// Wider dtypes go first, so that readers which map the file find every array aligned.
pub(super) fn write(archive: &Archive, file: &mut BufWriter<&File>) -> Result<(), Refusal> {
    let mut arrays: Vec<_> = archive.arrays.iter().collect();
    arrays.sort_by_key(|entry| Reverse(entry.tensor.dtype().size()));
    let (mut infos, mut end) = (Vec::new(), 0);
    for Entry { name, tensor, is_text } in &arrays {
        if *is_text {
            return Err(format!("'{name}' holds strings, which only .npy and .npz files can").into());
        }
        if name == "__metadata__" {
            return Err("the format reserves the name __metadata__".into());
        }
        let &(dtype, _) =
            DTYPES.iter().find(|(_, own)| *own == tensor.dtype()).expect("every dtype is listed");
        let start = end;
        end += tensor.size() * tensor.dtype().size();
        infos.push((
            name.clone(),
            TensorInfo { dtype, shape: tensor.shape().into(), data_offsets: (start, end) },
        ));
    }
    let metadata = (!archive.metadata.is_empty()).then(|| archive.metadata.clone().into_iter().collect());
    let mut header = serde_json::to_vec(&Metadata::new(metadata, infos)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MAX_HEADER {
        return Err(format!(
            "the names and metadata take {} bytes, past the format's {MAX_HEADER}",
            header.len()
        )
        .into());
    }
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    arrays.iter().try_for_each(|entry| Ok(entry.tensor.with_bytes(|bytes| file.write_all(bytes))??))
}
