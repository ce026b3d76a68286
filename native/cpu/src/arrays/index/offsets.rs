//! Turns index arrays into offsets in storage.

use crate::arrays::reader::{BLOCK, Reader};
use crate::arrays::rows::SHORT_ROW;
use crate::arrays::runs::for_each_run;
use crate::memory::Scratch;
use crate::{View, threads};
use corten_base::{DType, Layout, Result, Strides, shape};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Index arrays of one shape, for some axes of a layout. An index along one axis comes with arrays that only count along
/// the others. Those are not read, but become strides.
pub(super) struct Indices<'a> {
    op: &'static str,
    listed: SmallVec<[Listed<'a>; 2]>,
    /// What the counting arrays add to `base`.
    counted: Layout,
    base: isize,
    /// Where `counted` is many short rows, its first offsets: a block of them, from any column on.
    pattern: Vec<isize>,
    /// Only positions within one run of so many can name the same element.
    pub span: usize,
    /// A span is lines of this length, and only positions at the same place in theirs can.
    pub line: usize,
}

/// With the size and the stride of the axis that it indexes.
struct Listed<'a> {
    array: View<'a>,
    size: usize,
    stride: isize,
}

/// Positions that lie in order, and each pick an element of a contiguous row.
pub(super) struct AlongRows<'a> {
    positions: &'a [i64],
    /// Added to `base`, it has the offset of each position's row. That stays the same along its last axis.
    rows: &'a Layout,
    base: isize,
    pub len: usize,
}

impl AlongRows<'_> {
    /// Visits the runs of some positions that share a row, with the row's offset and the number of their first.
    #[inline(always)]
    pub fn for_each_run(
        &self,
        own: Range<usize>,
        mut visit: impl FnMut(usize, usize, &[i64]) -> Result<()>,
    ) -> Result<()> {
        // Short rows would spend more on the general walk than on their elements.
        if let (&[_, width], &[pitch, _]) = (self.rows.shape(), self.rows.strides())
            && own.start.is_multiple_of(width)
        {
            let (mut offset, mut first) =
                (self.rows.position(own.start).wrapping_add_signed(self.base), own.start);
            for positions in self.positions[own].chunks(width) {
                visit(offset, first, positions)?;
                (offset, first) = (offset.wrapping_add_signed(pitch), first + width);
            }
            return Ok(());
        }
        let mut outcome = Ok(());
        for_each_run(
            self.rows,
            own.start,
            own.len(),
            #[inline(always)]
            |done, count, first, _| {
                if outcome.is_ok()
                    && let Err(error) = visit(
                        first.wrapping_add_signed(self.base),
                        own.start + done,
                        &self.positions[own.start + done..][..count],
                    )
                {
                    outcome = Err(error);
                }
            },
        );
        outcome
    }

    /// The positions that share a row.
    pub fn width(&self) -> usize {
        self.rows.shape()[self.rows.rank() - 1]
    }

    /// Where a position lies in a row of a length. Negative ones count from the end.
    #[inline(always)]
    pub fn place(op: &'static str, position: i64, len: usize) -> Result<usize> {
        match position.wrapping_add(position >> 63 & len as i64) as usize {
            place if place < len => Ok(place),
            _ => shape::index(op, position, len),
        }
    }
}

/// An array that is `first + step × position` along one of its axes, and the same along the others.
struct Count {
    axis: usize,
    first: i64,
    step: i64,
}

impl Count {
    /// Only where it stays within a size.
    fn of(array: View, size: usize) -> Option<Count> {
        let (shape, strides) = (array.shape(), array.layout.strides());
        let mut varying = (0..shape.len()).filter(|&axis| shape[axis] > 1 && strides[axis] != 0);
        let axis = varying.next().unwrap_or(0);
        if varying.next().is_some()
            || array.dtype != DType::I64
            || shape.is_empty()
            || array.layout.size() == 0
        {
            return None;
        }
        let (storage, start) = (array.storage::<i64>(), array.layout.offset());
        let value = |at: usize| storage[start.wrapping_add_signed(at as isize * strides[axis])];
        let len = if strides[axis] == 0 { 1 } else { shape[axis] };
        let (first, step) = (value(0), value(1.min(len - 1)).wrapping_sub(value(0)));
        let last = i128::from(first) + i128::from(step) * (len as i128 - 1);
        let is_inside = [first.into(), last].iter().all(|end| (0..size as i128).contains(end));
        let follows = || match strides[axis] {
            1 => has_steps_of(&storage[start..][..len], step),
            _ => (1..len).all(|at| value(at).wrapping_sub(value(at - 1)) == step),
        };
        (is_inside && follows()).then_some(Count { axis, first, step })
    }
}

/// Whether each value is a step above the one before.
fn has_steps_of(values: &[i64], step: i64) -> bool {
    let (steps, has_other) = (values.len() - 1, AtomicBool::new(false));
    let _ = threads::for_each(steps.div_ceil(threads::GRAIN), steps, |task| {
        let own = &values[task * threads::GRAIN..=steps.min((task + 1) * threads::GRAIN)];
        let faults = || dispatch!(_simd => own[1..].iter().zip(own).fold(0, |all, (next, &value)| all | (next.wrapping_sub(value) ^ step)));
        if !has_other.load(Relaxed) && faults() != 0 {
            has_other.store(true, Relaxed);
        }
        Ok(())
    });
    !has_other.into_inner()
}

impl<'a> Indices<'a> {
    /// For the axes from `axis` on.
    pub fn new(op: &'static str, arrays: &[View<'a>], layout: &Layout, axis: usize) -> Indices<'a> {
        let shape = arrays[0].shape();
        let listing =
            |axis: usize, array| Listed { array, size: layout.shape()[axis], stride: layout.strides()[axis] };
        if let &[array] = arrays {
            let (listed, span) = (smallvec![listing(axis, array)], array.layout.size());
            return Indices {
                op,
                listed,
                counted: Layout::new(smallvec![span], smallvec![0], 0),
                base: 0,
                pattern: Vec::new(),
                span,
                line: 1,
            };
        }
        let (mut listed, mut strides, mut base): (_, Strides, _) =
            (SmallVec::new(), smallvec![0; shape.len()], 0);
        let mut is_apart: SmallVec<[bool; 8]> = shape.iter().map(|&len| len == 1).collect();
        for (axis, &array) in (axis..).zip(arrays) {
            let own @ Listed { size, stride, .. } = listing(axis, array);
            match Count::of(array, size) {
                Some(Count { axis, first, step }) => {
                    strides[axis] += step as isize * stride;
                    base += first as isize * stride;
                    is_apart[axis] |= step != 0;
                }
                None => listed.push(own),
            }
        }
        let first = is_apart.iter().take_while(|&&is| is).count();
        let last = is_apart[first..].iter().rev().take_while(|&&is| is).count();
        let [span, line] = [first, shape.len() - last].map(|axis| shape[axis..].iter().product());
        let (counted, mut pattern) = (Layout::new(shape.into(), strides, 0).coalesced(), Vec::new());
        if let &[_, len @ ..SHORT_ROW] = counted.shape()
            && counted.size() >= 4 * BLOCK
        {
            pattern.resize(BLOCK + len, 0);
            count(&counted, 0, 0, &mut pattern);
        }
        Indices { op, listed, counted, base, pattern, span, line }
    }

    pub fn count(&self) -> usize {
        self.counted.size()
    }

    /// None unless each row serves enough positions to repay finding it.
    pub fn along_rows(&self) -> Option<AlongRows<'_>> {
        let ([Listed { array, size: len @ 1.., stride: 1 }], [.., (3..)], [.., 0]) =
            (&self.listed[..], self.counted.shape(), self.counted.strides())
        else {
            return None;
        };
        let positions = bytemuck::cast_slice(array.contiguous_bytes().filter(|_| array.dtype == DType::I64)?);
        Some(AlongRows { positions, rows: &self.counted, base: self.base, len: *len })
    }

    pub fn readers(&self) -> SmallVec<[Reader<'a>; 1]> {
        self.listed.iter().map(|listed| Reader::new(listed.array, DType::I64)).collect()
    }

    /// The offsets that the positions from `start` on name.
    pub fn read(&self, readers: &mut [Reader], mut start: usize, mut offsets: &mut [isize]) -> Result<()> {
        while !offsets.is_empty() {
            let len = readers
                .iter_mut()
                .fold(BLOCK.min(offsets.len()), |len, reader| len.min(reader.natural_len(start)));
            let block;
            (block, offsets) = offsets.split_at_mut(len);
            dispatch!(_simd => self.count_into(start, block));
            for (&Listed { size, stride, .. }, reader) in self.listed.iter().zip(&mut *readers) {
                let values: &[i64] = reader.read(start, len)?;
                // Vectors multiply halves of their lanes several times more quickly.
                let is_outside = match (u32::try_from(size), u32::try_from(stride)) {
                    (Ok(_), Ok(stride)) => add_positions(block, values, size, move |at| {
                        (u64::from(at as u32) * u64::from(stride)) as isize
                    }),
                    _ => add_positions(block, values, size, move |at| (at as isize).wrapping_mul(stride)),
                };
                if is_outside {
                    values.iter().try_for_each(|&value| shape::index(self.op, value, size).map(drop))?;
                }
            }
            start += len;
        }
        Ok(())
    }

    /// For at most a block.
    #[inline(always)]
    fn count_into(&self, start: usize, offsets: &mut [isize]) {
        if self.pattern.is_empty() {
            return count(&self.counted, self.base, start, offsets);
        }
        let (len, pitch) = (self.counted.shape()[1], self.counted.strides()[0]);
        let first = self.base + (start / len) as isize * pitch;
        offsets
            .iter_mut()
            .zip(&self.pattern[start % len..])
            .for_each(|(offset, own)| *offset = first.wrapping_add(*own));
    }

    pub fn offsets(&self) -> Result<Scratch<isize>> {
        let (mut offsets, work) = (Scratch::new(self.count())?, 1 + 2 * self.listed.len());
        let per_task = threads::items_per_task(self.count(), work);
        threads::for_chunks(&mut offsets, per_task, self.count().saturating_mul(work), |start, chunk| {
            self.read(&mut self.readers(), start, chunk)
        })?;
        Ok(offsets)
    }
}

/// Negative values count from the end. Returns whether any lies outside the size.
fn add_positions(
    offsets: &mut [isize],
    values: &[i64],
    size: usize,
    offset_of: impl Fn(i64) -> isize + Copy,
) -> bool {
    dispatch!(_simd => {
        let (size, offset_of, mut faults) = (size as i64, offset_of, 0);
        for (offset, &value) in offsets.iter_mut().zip(values) {
            let position = value.wrapping_add(value >> 63 & size);
            *offset = offset.wrapping_add(offset_of(position));
            faults |= position | (size - 1).wrapping_sub(position);
        }
        faults < 0
    })
}

#[inline(always)]
fn count(layout: &Layout, base: isize, start: usize, offsets: &mut [isize]) {
    for_each_run(
        layout,
        start,
        offsets.len(),
        #[inline(always)]
        |done, len, first, stride| {
            let mut next = base.wrapping_add_unsigned(first);
            for offset in &mut offsets[done..done + len] {
                (*offset, next) = (next, next.wrapping_add(stride));
            }
        },
    )
}
