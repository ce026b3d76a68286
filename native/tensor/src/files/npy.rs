//! NumPy's format for one array: a header that is a Python dictionary, then the elements.

use super::{Entry, Refusal, check_size};
use crate::{Tensor, ops};
use corten_base::DType;
use serde_json::Value;
use std::io::{Read, Write};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy itself refuses headers far shorter than this.
const MAX_HEADER: u64 = 1 << 20;

/// Such as `f4`. NumPy has no bfloat16.
fn code(dtype: DType) -> Option<String> {
    (dtype != DType::BF16).then(|| format!("{}{}", &dtype.name()[..1], dtype.size()))
}

/// Reads exactly the array, from a source of `size` bytes.
pub(super) fn read(name: String, source: &mut dyn Read, size: u64) -> Result<Entry, Refusal> {
    let (header, header_size) = read_header(source, size)?;
    let damaged = || format!("the .npy header is damaged: {:.200}", header.to_string());
    let shape: Vec<usize> = serde_json::from_value(header["shape"].clone()).map_err(|_| damaged())?;
    let fortran = header["fortran_order"].as_bool().ok_or_else(damaged)?;
    let description = header["descr"].as_str().ok_or("it holds a structured array, which Corten lacks")?;
    let stored = description.trim_start_matches(['<', '>', '|', '=']);
    // NumPy never writes a width of 0, with which a few bytes could describe billions of strings.
    let text_width: Option<usize> =
        stored.strip_prefix('U').and_then(|width| width.parse().ok()).filter(|&width| width > 0);
    let stored = if text_width.is_some() { "u4" } else { stored };
    let dtype =
        DType::ALL.into_iter().find(|&dtype| code(dtype).as_deref() == Some(stored)).ok_or_else(|| {
            match stored {
                "O" => "it holds pickled Python objects, which Corten does not run".into(),
                _ => format!("it has dtype '{description}', which Corten lacks"),
            }
        })?;
    let rank = shape.len() as i64;
    let mut stored_shape: Vec<usize> = if fortran { shape.into_iter().rev().collect() } else { shape };
    stored_shape.extend(text_width);
    let bytes =
        stored_shape.iter().fold(dtype.size() as u128, |bytes, &len| bytes.saturating_mul(len as u128));
    check_size(size, bytes.saturating_add(header_size.into()))?;

    let tensor = Tensor::from_bytes_with::<Refusal>(dtype, &stored_shape, |bytes| {
        source.read_exact(bytes)?;
        if description.starts_with('>') {
            bytes
                .chunks_exact_mut(if dtype == DType::C64 { 4 } else { dtype.size() })
                .for_each(<[u8]>::reverse);
        }
        Ok(())
    })?;
    let reversed: Vec<i64> = (0..rank).rev().chain(text_width.map(|_| rank)).collect();
    let tensor = if fortran { ops::transpose(&tensor, Some(&reversed))? } else { tensor };
    Ok(Entry { name, tensor, is_text: text_width.is_some() })
}

/// The dictionary, and the bytes up to its end.
fn read_header(source: &mut dyn Read, size: u64) -> Result<(Value, u64), Refusal> {
    let (mut start, mut length) = ([0; 8], [0; 4]);
    check_size(size, 12)?;
    source.read_exact(&mut start)?;
    let length_size = match start[6] {
        _ if !start.starts_with(MAGIC) => return Err("it is not a NumPy array".into()),
        1 => 2,
        2 | 3 => 4,
        version => return Err(format!("it has .npy version {version}, and Corten reads 1 to 3").into()),
    };
    source.read_exact(&mut length[..length_size])?;
    let length = u64::from(u32::from_le_bytes(length));
    if length > MAX_HEADER {
        return Err(format!("the .npy header takes {length} bytes, past the limit of {MAX_HEADER}").into());
    }
    let header_size = 8 + length_size as u64 + length;
    check_size(size, header_size.into())?;
    let mut text = Vec::new();
    source.take(length).read_to_end(&mut text)?;
    // The literal is JSON but for its spelling, and that parser cannot be made to overflow the stack.
    let spellings = [
        (" ", ""),
        ("'", "\""),
        ("(", "["),
        (")", "]"),
        ("L,", ","),
        ("L]", "]"),
        (",]", "]"),
        (",}", "}"),
        ("True", "true"),
        ("False", "false"),
    ];
    let json = spellings
        .iter()
        .fold(String::from_utf8_lossy(&text).into_owned(), |text, (from, to)| text.replace(from, to));
    match serde_json::from_str(&json) {
        Ok(header) => Ok((header, header_size)),
        _ => Err("the .npy header is damaged".into()),
    }
}

pub(super) fn write(Entry { tensor, is_text, .. }: &Entry, target: &mut dyn Write) -> Result<(), Refusal> {
    let (code, shape) = match tensor.shape() {
        [shape @ .., width] if *is_text => (format!("U{width}"), shape),
        shape => (
            code(tensor.dtype())
                .ok_or("NumPy has no bfloat16: convert the array, or save it as safetensors")?,
            shape,
        ),
    };
    let order = if tensor.dtype().size() == 1 { '|' } else { '<' };
    let shape = match shape {
        [len] => format!("({len},)"),
        shape => corten_base::shape::Tuple(shape).to_string(),
    };
    let header = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': {shape}, }}");
    // With the ten bytes before it and its newline, the header ends on a multiple of 64.
    let length = (header.len() + 11).next_multiple_of(64) - 10;
    target.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(target, "{header:<0$}", length - 1)?;
    Ok(tensor.with_bytes(|bytes| target.write_all(bytes))??)
}
