//! What the host knows of an integer array's values without asking the GPU.
//!
//! A bad index must be an error at once, and to look for one is to wait. But indices are mostly uploaded, counted up or
//! found by a search, and then shifted a little, so their bounds can be followed here instead.

use crate::Array;
use corten_base::{
    BinaryOp, DType, Kind, Law, Link, Primitive, Ramp, ReduceOp, Reduction, Typed, UnaryOp, with_element,
};
use corten_base::{Element, Scalar};
use smallvec::SmallVec;
use std::ops::Range;

/// No value is outside these two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bounds {
    low: i64,
    high: i64,
}

impl Bounds {
    pub fn of_range(range: Range<i64>) -> Option<Bounds> {
        (!range.is_empty()).then(|| Bounds { low: range.start, high: range.end - 1 })
    }

    /// None if one of the values is unknown, or if there is none.
    fn around(values: impl IntoIterator<Item = Option<i64>>) -> Option<Bounds> {
        Bounds::union(values.into_iter().map(|value| value.map(|value| Bounds { low: value, high: value })))
    }

    fn union(all: impl IntoIterator<Item = Option<Bounds>>) -> Option<Bounds> {
        let mut all = all.into_iter();
        let first = all.next()??;
        all.try_fold(first, |a, b| b.map(|b| Bounds { low: a.low.min(b.low), high: a.high.max(b.high) }))
    }

    /// Of elements on the host. Narrow types are pixels or weights, and not worth the time.
    pub fn of_bytes(bytes: &[u8], dtype: DType) -> Option<Bounds> {
        match dtype {
            DType::I32 => {
                Bounds::around(bytes.as_chunks().0.iter().map(|&x| Some(i32::from_ne_bytes(x).into())))
            }
            DType::I64 => Bounds::around(bytes.as_chunks().0.iter().map(|&x| Some(i64::from_ne_bytes(x)))),
            _ => None,
        }
    }

    fn of_scalar(value: Scalar) -> Option<Bounds> {
        Bounds::around([match value {
            Scalar::Bool(value) => Some(value.into()),
            Scalar::Int(value) => Some(value),
            Scalar::UInt(value) => value.try_into().ok(),
            Scalar::Float(_) | Scalar::Complex(_) => None,
        }])
    }

    fn ends(self) -> [i64; 2] {
        [self.low, self.high]
    }

    /// For a function whose extremes lie at the corners.
    fn combine(self, other: Bounds, function: impl Fn(i64, i64) -> Option<i64>) -> Option<Bounds> {
        Bounds::around(self.ends().map(|a| other.ends().map(|b| function(a, b))).into_iter().flatten())
    }
}

/// After a conversion, which wraps whatever does not fit.
fn converted(bounds: Option<Bounds>, dtype: DType) -> Option<Bounds> {
    let fits = |bounds: &Bounds| bounds.ends().iter().all(|&end| Scalar::Int(end).fits(dtype));
    match dtype.kind() {
        Kind::Bool => Bounds::of_range(0..2),
        Kind::Integer => bounds.filter(fits),
        Kind::Float | Kind::Complex => None,
    }
}

fn of_elementwise(primitive: &Primitive, operands: &[Option<Bounds>]) -> Option<Bounds> {
    use BinaryOp::*;
    match *primitive {
        Primitive::Cast(dtype) => converted(operands[0], dtype),
        Primitive::Select(dtype) => Bounds::union(operands[1..].iter().map(|&each| converted(each, dtype))),
        Primitive::Unary(UnaryOp::Neg, dtype) => {
            converted(Bounds::around(converted(operands[0], dtype)?.ends().map(i64::checked_neg)), dtype)
        }
        Primitive::Binary(op, dtype) if op.result_dtype(dtype) == DType::Bool => Bounds::of_range(0..2),
        Primitive::Binary(op, dtype) => {
            let [a, b] = [0, 1].map(|side| converted(operands[side], dtype));
            // One side is enough to bound a maximum or a minimum, which makes a clipped index known.
            let whole = Bounds { low: i64::MIN, high: i64::MAX };
            let either = |pick: fn(i64, i64) -> i64| {
                let [a, b] = [a, b].map(|each| each.or((dtype == DType::I64).then_some(whole)));
                a?.combine(b?, |a, b| Some(pick(a, b)))
            };
            let result = match op {
                Add => a?.combine(b?, i64::checked_add),
                Sub => a?.combine(b?, i64::checked_sub),
                Mul => a?.combine(b?, i64::checked_mul),
                Maximum => either(i64::max),
                Minimum => either(i64::min),
                FloorDivide if b?.low > 0 => a?.combine(b?, i64::checked_div_euclid),
                Mod if b?.low > 0 => Bounds::of_range(0..b?.high),
                _ => None,
            };
            converted(result, dtype)
        }
        _ => None,
    }
}

/// Of a primitive's first result, which has this dtype.
pub(crate) fn of_result(primitive: &Primitive, inputs: &[Array], dtype: DType) -> Option<Bounds> {
    use Primitive::*;
    if dtype.is_inexact() {
        return None;
    }
    let below = |len: usize| Bounds::of_range(0..len as i64);
    let first = |dtype| converted(inputs[0].bounds(), dtype);
    let sums = |terms: usize, dtype| first(dtype)?.combine(below(terms + 1)?, i64::checked_mul);
    let result = match *primitive {
        Fill { value, .. } => Bounds::of_scalar(value),
        Iota { len, ramp: Ramp::Whole([start, step]), .. } => {
            Bounds::around(below(len)?.ends().map(|at| at.checked_mul(step)?.checked_add(start)))
        }
        Iota { .. } => None,
        Random { law: Law::Below(bound), .. } => Bounds::of_range(0..bound.try_into().ok()?),
        View(_) | Gather { .. } | Sort { .. } => inputs[0].bounds(),
        Concat { .. } => Bounds::union(inputs.iter().filter(|x| x.size() > 0).map(Array::bounds)),
        SliceUpdate(_) | Scatter { fold: None, .. } => Bounds::union(inputs[..2].iter().map(Array::bounds)),
        TopK { .. } | ArgExtreme { .. } | Partition { .. } => below(inputs[0].width()),
        NonZero { .. } => below(*inputs[0].shape().iter().max()?),
        Reduce { op: Reduction::Fold(ReduceOp::Min | ReduceOp::Max), dtype, .. } if inputs[0].size() > 0 => {
            first(dtype)
        }
        Reduce { op: Reduction::Fold(ReduceOp::Sum), ref axes, dtype } => {
            sums(axes.iter().map(|&axis| inputs[0].shape()[axis]).product(), dtype)
        }
        Scan { op: ReduceOp::Sum, axis, dtype, .. } => sums(inputs[0].shape()[axis], dtype),
        _ => of_elementwise(primitive, &inputs.iter().map(Array::bounds).collect::<SmallVec<[_; 3]>>()),
    };
    converted(result, dtype)
}

/// Of each value of a chain.
pub(crate) fn of_chain(links: &[Link], inputs: &[Array]) -> Vec<Option<Bounds>> {
    let mut values: Vec<_> = inputs.iter().map(Array::bounds).collect();
    for link in links {
        let operands: SmallVec<[_; 3]> = link.operands.iter().map(|&operand| values[operand]).collect();
        values.push(converted(of_elementwise(&link.primitive, &operands), link.dtype));
    }
    values
}

impl Array {
    pub(crate) fn bounds(&self) -> Option<Bounds> {
        let known = match &self.buffer {
            Some(buffer) => *buffer.bounds.lock(),
            None => with_element!(self.dtype, T => {
                Bounds::of_scalar(bytemuck::pod_read_unaligned::<T>(&self.value[..size_of::<T>()]).to_scalar())
            }),
        };
        converted(known, self.dtype)
    }

    /// They must hold for the whole buffer, and not only for this view of it.
    pub(crate) fn keep_bounds(&self, bounds: Option<Bounds>) {
        if let Some(buffer) = &self.buffer {
            *buffer.bounds.lock() = bounds;
        }
    }

    /// False where the host cannot tell.
    pub fn is_known_to_lie_in(&self, range: Range<i64>) -> bool {
        self.bounds().is_some_and(|bounds| bounds.ends().iter().all(|end| range.contains(end)))
    }

    /// Notes that the GPU found no element outside a range.
    pub(crate) fn found_within(&self, range: Range<i64>) {
        let distinct = self.layout.select((0..self.rank()).filter(|&axis| self.layout.strides()[axis] != 0));
        let bytes = self.buffer.as_ref().map(|buffer| buffer.bytes());
        if distinct.is_contiguous() && Some(distinct.size() * self.dtype.size()) == bytes {
            self.keep_bounds(Bounds::of_range(range));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_lies_within_its_bounds() {
        type Exact = fn(i64, i64) -> i64;
        let floor: Exact = |a, b| (a as f64 / b as f64).floor() as i64;
        let cases: [(BinaryOp, Exact); 7] = [
            (BinaryOp::Add, |a, b| a + b),
            (BinaryOp::Sub, |a, b| a - b),
            (BinaryOp::Mul, |a, b| a * b),
            (BinaryOp::Maximum, i64::max),
            (BinaryOp::Minimum, i64::min),
            (BinaryOp::FloorDivide, floor),
            (BinaryOp::Mod, |a, b| (a % b + b) % b),
        ];
        let ranges = [-130..-120, -128..-100, -5..6, 0..1, 1..9, 100..128, 120..135];
        for (op, exact) in cases {
            let mut known = 0;
            for (a, b) in ranges.iter().flat_map(|a| ranges.iter().map(move |b| (a, b))) {
                let operands = [a, b].map(|range| Bounds::of_range(range.clone()));
                let Some(Bounds { low, high }) = of_elementwise(&Primitive::Binary(op, DType::I8), &operands)
                else {
                    continue;
                };
                known += 1;
                let wrapped = |value: i64| i64::from(value as i8);
                for (a, b) in a.clone().flat_map(|a| b.clone().map(move |b| (a, b))) {
                    assert!(
                        (low..=high).contains(&wrapped(exact(wrapped(a), wrapped(b)))),
                        "{op:?} of {a} and {b}"
                    );
                }
            }
            assert!(known >= 9, "{op:?}");
        }
    }
}
