use crate::{Dims, shape};
use smallvec::{SmallVec, smallvec};
use std::cmp::Reverse;

pub type Strides = SmallVec<[isize; 4]>;

/// `len` positions along an axis, from `start`, `step` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub len: usize,
    pub step: isize,
}

impl Span {
    pub fn range(start: usize, len: usize) -> Span {
        Span { start, len, step: 1 }
    }

    /// Python's `start:stop:step` on an axis of `size`, clamped. The step must not be zero.
    pub fn resolve(start: Option<i64>, stop: Option<i64>, step: i64, size: usize) -> Span {
        let size = size as i64;
        let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let clamp = |at: i64| (if at < 0 { at + size } else { at }).clamp(first.min(last), first.max(last));
        let (start, stop) = (start.map_or(first, clamp), stop.map_or(last, clamp));
        let distance = ((stop - start) * step.signum()).max(0) as u64;
        match distance.div_ceil(step.unsigned_abs()) as usize {
            0 => Span::range(0, 0),
            1 => Span::range(start as usize, 1),
            len => Span { start: start as usize, len, step: step as isize },
        }
    }
}

/// Where each element of a tensor lies in its storage, counted in elements. Strides may be negative or zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    shape: Dims,
    strides: Strides,
    offset: usize,
    size: usize,
    contiguous: bool,
}

impl Layout {
    /// Runs shorter than this do not repay a vector loop.
    pub const SHORT_RUN: usize = 16;

    #[inline(always)]
    pub fn new(shape: Dims, strides: Strides, offset: usize) -> Layout {
        assert_eq!(shape.len(), strides.len());
        let (mut size, mut contiguous) = (1, true);
        for (&len, &stride) in shape.iter().zip(&strides).rev() {
            contiguous &= len == 1 || stride == size as isize;
            size *= len;
        }
        if size == 0 {
            Layout::row_major(&shape)
        } else {
            Layout { shape, strides, offset, size, contiguous }
        }
    }

    #[inline(always)]
    pub fn row_major(shape: &[usize]) -> Layout {
        // Fixed-size copies for the commonest ranks, where a call to memcpy would show.
        let (shape, mut strides) = match shape.len() {
            rank @ ..=4 => (
                Dims::from_buf_and_len(
                    std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0)),
                    rank,
                ),
                Strides::from_buf_and_len([0; 4], rank),
            ),
            rank => (Dims::from_slice(shape), smallvec![0; rank]),
        };
        let mut size = 1;
        for (stride, &len) in strides.iter_mut().zip(&shape).rev() {
            *stride = size as isize;
            size *= len;
        }
        Layout { shape, strides, offset: 0, size, contiguous: true }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Whether the elements lie side by side in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.contiguous
    }

    /// The position in storage of the element at a row-major index.
    #[inline]
    pub fn position(&self, mut index: usize) -> usize {
        if self.contiguous {
            return self.offset + index;
        }
        let mut position = self.offset;
        for (&len, &stride) in self.shape.iter().zip(&self.strides).rev() {
            position = position.wrapping_add_signed((index % len) as isize * stride);
            index /= len;
        }
        position
    }

    /// The listed axes in the listed order. Axes left out stay at index 0.
    pub fn select(&self, axes: impl IntoIterator<Item = usize>) -> Layout {
        let (mut shape, mut strides) = (Dims::new(), Strides::new());
        for axis in axes {
            shape.push(self.shape()[axis]);
            strides.push(self.strides()[axis]);
        }
        Layout::new(shape, strides, self.offset)
    }

    /// The same elements with one axis moved to the end.
    pub fn with_axis_last(&self, axis: usize) -> Layout {
        self.select((0..self.rank()).filter(|&other| other != axis).chain([axis]))
    }

    /// Stretches to a shape that this one broadcasts to.
    pub fn broadcast(&self, shape: &[usize]) -> Layout {
        let Layout { shape, mut strides, .. } = Layout::row_major(shape);
        let (added, own) = strides.split_at_mut(shape.len() - self.rank());
        added.iter_mut().for_each(|stride| *stride = 0);
        for (slot, (&len, &stride)) in own.iter_mut().zip(self.shape.iter().zip(&self.strides)) {
            *slot = if len == 1 { 0 } else { stride };
        }
        Layout::new(shape, strides, self.offset)
    }

    /// Takes one span of each axis.
    pub fn slice(&self, spans: &[Span]) -> Layout {
        let pairs = || spans.iter().zip(&self.strides);
        let shift = pairs().map(|(span, stride)| span.start as isize * stride).sum();
        let (shape, strides) = pairs().map(|(span, stride)| (span.len, span.step * stride)).unzip();
        Layout::new(shape, strides, self.offset.wrapping_add_signed(shift))
    }

    /// See [`crate::ViewOp::Walk`].
    pub fn walk(&self, start: &[usize], shape: &[usize], steps: &[Strides]) -> Layout {
        let shift = start.iter().zip(&self.strides).map(|(&at, stride)| at as isize * stride).sum();
        // A step that is never taken may be of any size.
        let stride = |(&len, step): (&usize, &Strides)| match len < 2 || shape.contains(&0) {
            true => 0,
            false => step.iter().zip(&self.strides).map(|(step, stride)| step * stride).sum(),
        };
        Layout::new(
            shape.into(),
            shape.iter().zip(steps).map(stride).collect(),
            self.offset.wrapping_add_signed(shift),
        )
    }

    /// Takes a range of one axis.
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Layout {
        let offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        Layout::new(shape::with_size(&self.shape, axis, len), self.strides.clone(), offset)
    }

    /// Orders the axes as (kept, reduced, kept) so that the innermost loop is long and follows memory. Returns
    /// that order with the sizes of its last two groups. Kept axes go last if they have `fewest` elements.
    pub fn folding_order(&self, axes: &[usize], fewest: usize) -> (Dims, usize, usize) {
        let size = |axes: &[usize]| axes.iter().map(|&axis| self.shape()[axis]).product::<usize>();
        let pace = |axis: usize| match (self.shape()[axis], self.strides()[axis]) {
            (1, _) | (_, 0) => usize::MAX,
            (_, stride) => stride.unsigned_abs(),
        };
        let (kept, mut reduced) = (shape::other_axes(axes, self.rank()), Dims::from_slice(axes));
        reduced.sort_by_key(|&axis| Reverse(pace(axis)));
        let fastest = reduced.last().map_or(usize::MAX, |&axis| pace(axis));
        let split = match kept.iter().position(|&axis| pace(axis) < fastest) {
            Some(first) if size(&kept[first..]) >= fewest => first,
            _ if size(&reduced) < Layout::SHORT_RUN => 0,
            _ => kept.len(),
        };
        (shape::join(&[&kept[..split], &reduced, &kept[split..]]), size(&reduced), size(&kept[split..]))
    }

    /// The same elements in the same order on the fewest axes, and at least one.
    pub fn coalesced(&self) -> Layout {
        if self.contiguous {
            return Layout { offset: self.offset, ..Layout::row_major(&[self.size]) };
        }
        let (mut merged, mut rank) = (Layout { offset: self.offset, ..Layout::row_major(&self.shape) }, 0);
        let (shape, strides) = (&mut merged.shape[..], &mut merged.strides[..]);
        for (&len, &stride) in self.shape.iter().zip(&self.strides).filter(|&(&len, _)| len != 1) {
            if rank > 0 && strides[rank - 1] == stride * len as isize {
                (shape[rank - 1], strides[rank - 1]) = (shape[rank - 1] * len, stride);
            } else {
                (shape[rank], strides[rank], rank) = (len, stride, rank + 1);
            }
        }
        merged.shape.truncate(rank);
        merged.strides.truncate(rank);
        Layout { contiguous: false, ..merged }
    }

    /// The same elements under a shape of equal size, if strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Option<Layout> {
        if self.contiguous {
            return Some(Layout { offset: self.offset, ..Layout::row_major(shape) });
        }
        let merged = self.coalesced();
        let mut runs = merged.shape.iter().copied().zip(merged.strides.iter().copied()).rev();
        let mut strides: Strides = smallvec![0; shape.len()];
        let (mut left, mut stride) = (1, 0);
        for (slot, &len) in strides.iter_mut().zip(shape).rev().filter(|&(_, &len)| len != 1) {
            if left == 1 {
                (left, stride) = runs.next()?;
            }
            if left % len != 0 {
                return None;
            }
            *slot = stride;
            left /= len;
            stride *= len as isize;
        }
        Some(Layout::new(shape.into(), strides, self.offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn positions(layout: &Layout) -> Vec<usize> {
        (0..layout.size()).map(|index| layout.position(index)).collect()
    }

    fn any_layout() -> impl Strategy<Value = Layout> {
        let axis = (1usize..7, prop::sample::select(vec![1i64, 1, 1, 2, -1]));
        (prop::collection::vec(axis, 1..5), any::<prop::sample::Index>()).prop_map(|(axes, moved)| {
            let spans: Vec<Span> =
                axes.iter().map(|&(len, step)| Span::resolve(None, None, step, len)).collect();
            let whole = Layout::row_major(&axes.iter().map(|axis| axis.0).collect::<Dims>());
            whole.slice(&spans).with_axis_last(moved.index(axes.len()))
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn coalescing_and_reshaping_keep_the_order(layout in any_layout(), rows in 1usize..7) {
            prop_assert_eq!(positions(&layout.coalesced()), positions(&layout));
            prop_assert!(layout.reshape(layout.shape()).is_some());
            if layout.size() % rows == 0 && let Some(reshaped) = layout.reshape(&[rows, 1, layout.size() / rows]) {
                prop_assert_eq!(positions(&reshaped), positions(&layout));
            }
        }
    }

    #[test]
    fn spans_follow_python() {
        let take = |start, stop, step| {
            positions(&Layout::row_major(&[5]).slice(&[Span::resolve(start, stop, step, 5)]))
        };
        assert_eq!(take(Some(1), Some(99), 2), [1, 3]);
        assert_eq!(take(None, None, -2), [4, 2, 0]);
        assert_eq!(take(Some(-2), Some(-99), -1), [3, 2, 1, 0]);
        assert_eq!(take(Some(3), Some(1), 1), []);
        assert_eq!(take(Some(i64::MAX), Some(i64::MIN), i64::MIN), [4]);
    }
}
