//! Slices, windows and raw strides.

use super::{Operand, Padding, fitted, pad, reshaped, view_of, whole_spans, zeros};
use crate::Tensor;
use crate::apply::apply_in_place;
use corten_base::shape::{self, Tuple};
use corten_base::{Dims, Primitive, Result, Scalar, Slide, Span, Spans, Strides, ViewOp, ensure};
use smallvec::smallvec;

/// Python's `start:stop:step` for each axis. Without steps they are all 1.
#[derive(Clone, Copy)]
pub struct Slices<'a> {
    pub starts: &'a [i64],
    pub stops: &'a [i64],
    pub steps: Option<&'a [i64]>,
}

impl Slices<'_> {
    fn resolve(self, op: &'static str, shape: &[usize]) -> Result<Spans> {
        let complete =
            [self.starts, self.stops].into_iter().chain(self.steps).all(|list| list.len() == shape.len());
        ensure!(complete, op, "needs a start, a stop and a step for each axis of {}", Tuple(shape));
        ensure!(self.steps.is_none_or(|steps| !steps.contains(&0)), op, "a step cannot be zero");
        let step = |axis: usize| self.steps.map_or(1, |steps| steps[axis]);
        let span = |axis: usize| {
            Span::resolve(Some(self.starts[axis]), Some(self.stops[axis]), step(axis), shape[axis])
        };
        Ok((0..shape.len()).map(span).collect())
    }
}

pub fn slice(x: &Tensor, slices: Slices) -> Result<Tensor> {
    view_of(x, ViewOp::Slice(slices.resolve("slice", x.shape())?))
}

/// `x` with the values broadcast into one span of each axis.
pub(crate) fn with_spans(op: &'static str, mut x: Tensor, spans: Spans, values: &Tensor) -> Result<Tensor> {
    let values =
        fitted(op, Operand::Tensor(values), x.dtype(), &spans.iter().map(|span| span.len).collect::<Dims>())?;
    apply_in_place(&Primitive::SliceUpdate(spans), &mut x, &[&values])?;
    Ok(x)
}

pub fn slice_update(x: &Tensor, values: &Tensor, slices: Slices) -> Result<Tensor> {
    with_spans("sliceUpdate", x.clone(), slices.resolve("sliceUpdate", x.shape())?, values)
}

/// The inverse of [`slice`]: zeros of a shape, with `x` in the slices.
pub fn embed_slice(x: &Tensor, shape: &[usize], slices: Slices) -> Result<Tensor> {
    with_spans("embedSlice", x.beside(|| zeros(shape, x.dtype()))?, slices.resolve("embedSlice", shape)?, x)
}

/// A span of one axis that is known to be in bounds.
pub(crate) fn spanned(x: &Tensor, axis: usize, span: Span) -> Result<Tensor> {
    let mut spans = whole_spans(x.shape());
    spans[axis] = span;
    view_of(x, ViewOp::Slice(spans))
}

/// A move of `size` along one axis.
pub(crate) fn step_along(rank: usize, axis: usize, size: usize) -> Strides {
    (0..rank).map(|each| if each == axis { size as isize } else { 0 }).collect()
}

/// A window that slides along an axis.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
}

impl Window {
    /// The distance from its first element to just past its last.
    pub fn reach(self) -> usize {
        (self.size - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// Its way along an axis of `x` that is padded before and after. Negative widths cut.
    pub fn slide(
        self,
        op: &'static str,
        (x, axis): (&Tensor, usize),
        [before, after]: [i64; 2],
    ) -> Result<Slide> {
        let Window { size, stride, dilation } = self;
        let (len, reach) = (x.shape()[axis], self.reach());
        let cut = -before.min(0) - after.min(0);
        ensure!(cut <= len as i64, op, "cannot cut {cut} from the {len} of axis {axis}");
        let padded = (len as i64 + before + after) as usize;
        ensure!(
            reach <= padded,
            op,
            "a window that spans {reach} does not fit the {padded} of axis {axis}, padding included"
        );
        Ok(Slide {
            len,
            places: (padded - reach) / stride + 1,
            size,
            stride,
            dilation,
            before: before as isize,
        })
    }
}

/// Pads the trailing axes, and replaces them by the places of their windows and the positions within a window.
pub(crate) fn windows(x: &Tensor, slides: &[Slide], filler: Scalar) -> Result<Tensor> {
    let widths: Vec<[i64; 2]> =
        slides.iter().map(|slide| [slide.before, slide.after()].map(|width| width.max(0) as i64)).collect();
    let (rank, padded) = (x.rank(), pad(x, &widths, Padding::Constant(filler))?);
    let (mut start, mut shape): (Dims, _) = (smallvec![0; rank], Dims::from_slice(x.shape()));
    let mut steps: Vec<Strides> = (0..rank).map(|axis| step_along(rank, axis, 1)).collect();
    for (axis, slide) in (rank - slides.len()..).zip(slides) {
        start[axis] = (-slide.before).max(0) as usize;
        (shape[axis], steps[axis]) = (slide.places, step_along(rank, axis, slide.stride));
        shape.push(slide.size);
        steps.push(step_along(rank, axis, slide.dilation));
    }
    view_of(&padded, ViewOp::Walk { start, shape, steps })
}

/// Any layout over the elements of `x`, taken in row-major order.
pub fn as_strided(x: &Tensor, shape: &[usize], strides: &[i64], offset: i64) -> Result<Tensor> {
    const OP: &str = "asStrided";
    ensure!(
        shape.len() == strides.len(),
        OP,
        "shape {} and strides {} differ in length",
        Tuple(shape),
        Tuple(strides)
    );
    if shape::checked_size(OP, shape)? == 0 {
        return x.beside(|| zeros(shape, x.dtype()));
    }
    let reaches = || shape.iter().zip(strides).map(|(&len, &stride)| (len as i128 - 1) * i128::from(stride));
    let lowest = i128::from(offset) + reaches().map(|reach| reach.min(0)).sum::<i128>();
    let highest = i128::from(offset) + reaches().map(|reach| reach.max(0)).sum::<i128>();
    let size = x.size();
    ensure!(
        lowest >= 0 && highest < size as i128,
        OP,
        "the view spans positions {lowest} to {highest} of {size} elements"
    );
    let steps = strides.iter().map(|&stride| smallvec![stride as isize]).collect();
    view_of(
        &reshaped(x, &[size])?,
        ViewOp::Walk { start: smallvec![offset as usize], shape: shape.into(), steps },
    )
}
