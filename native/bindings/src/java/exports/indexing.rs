//! Indexed reads and writes.

use super::elementwise::operand;
use crate::java::convert::{FromJava, from_java};
use crate::registry::Handle;
use corten::ops::{self, Index};
use corten::{ReduceOp, Result, Scalar, Tensor, invalid};
use jni::JNIEnv;
use jni::objects::JLongArray;

from_java! {
    Vec<Index>: JLongArray<'local>, "[J", |env, raw| Vec::<i64>::from_java(env, raw)?.chunks(4).map(decode_item).collect();
}

/// Four numbers per item, the first of which is its kind, as `EncodedIndex` writes them.
fn decode_item(numbers: &[i64]) -> Result<Index> {
    Ok(match *numbers {
        [0, at, ..] => Index::At(at),
        [1, start, stop, step] => Index::Slice { start: Some(start), stop: Some(stop), step },
        [2, ..] => Index::NewAxis,
        [3, ..] => Index::Ellipsis,
        [4, handle, ..] => Index::Array(Handle(handle as u64).get()?),
        [5, handle, ..] => Index::Pick(Handle(handle as u64).get()?),
        _ => return Err(invalid!("index", "{numbers:?} is not an index item")),
    })
}

natives! {
    fn get(x: Tensor, index: Vec<Index>) -> Tensor { ops::get(&x, &index) }

    fn set(target: Handle, index: Vec<Index>, values: Option<Tensor>, is_double: bool, bits: i64, fold: Option<ReduceOp>) -> () {
        target.update(|value| ops::set(value, &index, operand(&values, is_double, bits), fold))
    }

    fn item(x: Tensor, indices: Vec<i64>) -> i64 {
        Ok(match ops::get(&x, &indices.into_iter().map(Index::At).collect::<Vec<_>>())?.item()? {
            Scalar::Float(value) => value.to_bits() as i64,
            integer => integer.to(),
        })
    }

    fn assign(target: Handle, values: Tensor) -> () { target.update(|value| ops::assign(value, values)) }
    fn take(x: Tensor, indices: Tensor, has_axis: bool, axis: i64) -> Tensor { ops::take(&x, &indices, has_axis.then_some(axis)) }
    fn nonzero(x: Tensor) -> Tensor { ops::nonzero(&x) }
}
