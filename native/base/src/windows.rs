//! Windows that slide over the trailing axes of an array, for convolution and pooling.

use crate::Epilogue;
use std::ops::Range;

/// A window's way along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slide {
    /// Of the axis, without padding.
    pub len: usize,
    /// Where the window stops: the length of the result.
    pub places: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding in front. A negative one cuts.
    pub before: isize,
}

impl Slide {
    /// An axis of one element, which lets a kernel for planes take lines.
    pub const UNIT: Slide = Slide { len: 1, places: 1, size: 1, stride: 1, dilation: 1, before: 0 };

    /// Whether each place reads just the element that lies there.
    #[inline]
    pub fn is_pointwise(&self) -> bool {
        (self.size, self.stride, self.before, self.places) == (1, 1, 0, self.len)
    }

    /// What the window's tap reads at a place. It is padding if it lies outside `0..len`.
    #[inline(always)]
    pub fn position(&self, place: usize, tap: usize) -> isize {
        (place * self.stride + tap * self.dilation) as isize - self.before
    }

    /// The places where a tap does not read padding.
    #[inline]
    pub fn places_inside(&self, tap: usize) -> Range<usize> {
        let first_from =
            |position: isize| ((position - self.position(0, tap)).max(0) as usize).div_ceil(self.stride);
        first_from(0)..first_from(self.len as isize).min(self.places)
    }

    /// From a window's first tap to its last.
    #[inline]
    pub fn reach(&self) -> usize {
        (self.size - 1) * self.dilation
    }

    /// The padding behind that the last window reaches. It is negative if elements are left over.
    pub fn after(&self) -> isize {
        self.position(self.places - 1, self.size - 1) + 1 - self.len as isize
    }

    /// For a stride of 1, the way of the mirrored window from the result back to the input.
    pub fn reversed(&self) -> Slide {
        let before = self.reach() as isize - self.before;
        Slide { len: self.places, places: self.len, before, ..*self }
    }
}

/// One of the arrays of a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// `(batch, channels, lens...)`
    Input,
    /// `(filters, channels / groups, sizes...)`
    Weight,
    /// `(batch, filters, places...)`
    Output,
}

impl Term {
    /// The other two, in order.
    pub fn others(self) -> [Term; 2] {
        match self {
            Term::Input => [Term::Weight, Term::Output],
            Term::Weight => [Term::Input, Term::Output],
            Term::Output => [Term::Input, Term::Weight],
        }
    }

    /// Puts this term's value in its place among the others'.
    pub fn among<T>(self, own: T, [first, second]: [T; 2]) -> [T; 3] {
        match self {
            Term::Input => [own, first, second],
            Term::Weight => [first, own, second],
            Term::Output => [first, second, own],
        }
    }
}

/// The sum of a convolution's result times an array of the same shape is linear in each of three terms. This is
/// its gradient for one of them, so the convolution and all its derivatives are one primitive.
#[derive(Clone, Debug, PartialEq)]
pub struct ConvolutionOp {
    pub wanted: Term,
    pub slides: Vec<Slide>,
    pub groups: usize,
    /// Empty unless the output is wanted.
    pub epilogue: Epilogue,
    /// Where the input is expected to lie, in a quantized network. A kernel that finds it there may multiply integers.
    pub grid: Option<Grid>,
}

/// The values `(byte - zero) × step`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub step: f32,
    pub zero: u8,
}

impl ConvolutionOp {
    /// The same windows for another term, without an epilogue.
    pub fn plain(&self, wanted: Term) -> ConvolutionOp {
        ConvolutionOp {
            wanted,
            slides: self.slides.clone(),
            groups: self.groups,
            epilogue: Epilogue::default(),
            grid: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PoolOp {
    /// Otherwise the sum over [`PoolOp::divisor`].
    pub is_max: bool,
    pub slides: Vec<Slide>,
}

impl PoolOp {
    pub fn taps(&self) -> usize {
        self.slides.iter().fold(1, |taps, slide| taps.saturating_mul(slide.size))
    }

    /// A power of two, so that dividing each term by it is exact, and so large that their sum cannot overflow.
    pub fn divisor(&self) -> f64 {
        (self.taps() as f64).log2().ceil().exp2()
    }
}
