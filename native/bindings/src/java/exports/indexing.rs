//! Indexed reads and writes.

use super::elementwise::operand;
use crate::java::codes::{Code, INDEX_ITEM_LEN, IndexKind};
use crate::java::convert::{Axes, FromJava, count, from_java};
use crate::registry::Handle;
use corten::ops::{self, Index};
use corten::{DType, ReduceOp, Result, Scalar, Tensor};
use jni::JNIEnv;
use jni::objects::JLongArray;

from_java! {
    Vec<Index>: JLongArray<'local>, "[J", |env, raw| Vec::<i64>::from_java(env, raw)?.as_chunks().0.iter().map(decode_item).collect();
}

/// Reads what `EncodedIndex` writes.
fn decode_item(&[kind, first, stop, step]: &[i64; INDEX_ITEM_LEN]) -> Result<Index> {
    Ok(match IndexKind::of(kind)? {
        IndexKind::At => Index::At(first),
        IndexKind::Slice => Index::Slice { start: Some(first), stop: Some(stop), step },
        IndexKind::NewAxis => Index::NewAxis,
        IndexKind::Ellipsis => Index::Ellipsis,
        IndexKind::Array => Index::Array(Handle(first as u64).get()?),
        IndexKind::Pick => Index::Pick(Handle(first as u64).get()?),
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

    fn takeAlongAxis(x: Tensor, indices: Tensor, axis: i64) -> Tensor { ops::take_along_axis(&x, &indices, axis) }
    fn gatherAlong(x: Tensor, index: Tensor, axis: i64) -> Tensor { ops::gather_along(&x, &index, axis) }
    fn gatherNd(x: Tensor, index: Tensor) -> Tensor { ops::gather_nd(&x, &index) }
    fn put(x: Tensor, positions: Tensor, values: Tensor) -> Tensor { ops::put(&x, &positions, &values) }
    fn booleanMask(x: Tensor, mask: Tensor, axis: i64) -> Tensor { ops::boolean_mask(&x, &mask, axis) }
    fn sequenceMask(x: Tensor, lengths: Tensor, value: f64) -> Tensor { ops::sequence_mask(&x, &lengths, value.into()) }

    fn scatterAlong(x: Tensor, index: Tensor, values: Tensor, axis: i64) -> Tensor {
        ops::scatter_along(&x, &index, &values, axis)
    }

    fn gatherSlices(x: Tensor, starts: Vec<Tensor>, axes: Axes, sizes: Vec<i64>) -> Tensor {
        ops::gather_slices(&x, &starts, &axes, &ops::sizes("gather", &sizes)?)
    }

    fn scatterSlices(x: Tensor, updates: Tensor, starts: Vec<Tensor>, axes: Axes, fold: Option<ReduceOp>) -> Tensor {
        ops::scatter_slices(&x, &starts, &updates, &axes, fold)
    }

    fn oneHot(x: Tensor, depth: i64, on: f64, off: f64, dtype: DType) -> Tensor {
        ops::one_hot(&x, count("oneHot", depth)?, [on.into(), off.into()], dtype)
    }

    fn updatedAt(
        x: Tensor, index: Vec<Index>, values: Option<Tensor>, is_double: bool, bits: i64, fold: Option<ReduceOp>,
    ) -> Tensor {
        let mut result = x;
        ops::set(&mut result, &index, operand(&values, is_double, bits), fold).map(|()| result)
    }

    fn dividedAt(x: Tensor, index: Vec<Index>, divisors: Option<Tensor>, is_double: bool, bits: i64) -> Tensor {
        ops::divide_at(&x, &index, operand(&divisors, is_double, bits))
    }
}
