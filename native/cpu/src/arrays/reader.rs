//! Turns any layout and dtype into contiguous blocks, so that kernels are written for that one case.

use crate::View;
use crate::arrays::convert::convert;
use crate::arrays::runs::gather;
use crate::memory::Buffer;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use corten_base::{DType, Element, Layout, Result};

/// Elements per block: a few blocks fit in the L1 cache together.
pub(crate) const BLOCK: usize = 1024;

/// Rows at least this long are worth a kernel call of their own, which saves copying them into a block.
const LONG_ROW: usize = 128;

/// Reads ranges of a view's elements, in row-major order and in a chosen dtype.
pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    from: DType,
    to: DType,
    layout: Layout,
    gathered: Buffer,
    converted: Buffer,
    /// The position and count of the single value that the last block repeated, if it did.
    repeated: Option<(usize, usize)>,
    /// Where a row stands many times in turn, the elements in all those. Otherwise zero.
    span: usize,
    /// The position of such a row, and how many elements of its repeats are ready.
    ready: (usize, usize),
    row: Row,
    /// Shorter rows are copied into blocks.
    long_row: usize,
}

/// The innermost run of elements that was read last. Most reads need it or the next, and so no division.
struct Row {
    len: usize,
    stride: isize,
    /// Of its first element.
    index: usize,
    position: usize,
    /// Rows that follow `pitch` apart.
    followers: usize,
    pitch: isize,
}

impl<'a> Reader<'a> {
    pub fn new(view: View<'a>, to: DType) -> Reader<'a> {
        let (gathered, converted) = Default::default();
        let layout = view.layout.coalesced();
        let (last, position) = (layout.rank() - 1, layout.offset());
        let (len, stride, pitch) =
            (layout.shape()[last], layout.strides()[last], layout.strides()[last.saturating_sub(1)]);
        let span = match *layout.shape() {
            [rows, _] if pitch == 0 => rows * len,
            [.., rows, _] if pitch == 0 && rows * len >= BLOCK => rows * len,
            _ => 0,
        };
        let row = Row { len, stride, index: 0, position, followers: 0, pitch };
        Reader {
            bytes: view.bytes,
            from: view.dtype,
            to,
            layout,
            gathered,
            converted,
            repeated: None,
            span,
            ready: (0, 0),
            row,
            long_row: LONG_ROW,
        }
    }

    /// For a caller to whom each block costs much more than a call.
    pub fn in_long_blocks(self) -> Reader<'a> {
        Reader { long_row: BLOCK / 2, ..self }
    }

    /// Moves to the row of an element, and returns the element's column.
    #[inline]
    fn seek(&mut self, index: usize) -> usize {
        let row = &mut self.row;
        let column = index.wrapping_sub(row.index);
        if column < row.len || self.layout.rank() == 1 {
            return column;
        }
        if column == row.len && row.followers > 0 {
            (row.index, row.position, row.followers) =
                (index, row.position.wrapping_add_signed(row.pitch), row.followers - 1);
            return 0;
        }
        let (number, rows) = (index / row.len, self.layout.shape()[self.layout.rank() - 2]);
        (row.index, row.followers) = (number * row.len, rows - 1 - number % rows);
        row.position = self.layout.position(row.index);
        index - row.index
    }

    /// The longest read from `start` that is not made slower by crossing into another row.
    #[inline]
    pub fn natural_len(&mut self, start: usize) -> usize {
        if self.layout.rank() > 1 && self.row.len >= self.long_row {
            self.row.len - self.seek(start)
        } else if self.span > 0 && self.layout.rank() > 2 {
            self.span - start % self.span
        } else {
            usize::MAX
        }
    }

    #[inline]
    pub fn read<T: Element>(&mut self, start: usize, len: usize) -> Result<&[T]> {
        debug_assert_eq!(T::DTYPE, self.to);
        self.read_bytes(start, len).map(cast_slice)
    }

    #[inline]
    pub fn read_bytes(&mut self, start: usize, len: usize) -> Result<&[u8]> {
        let (size, column) = (self.from.size(), self.seek(start));
        let position = self.row.position.wrapping_add_signed(column as isize * self.row.stride);
        let in_one_row = column + len <= self.row.len;
        if in_one_row && self.row.stride == 1 && self.from == self.to {
            return Ok(&self.bytes[position * size..][..len * size]);
        }
        if self.span > 0 && self.row.len < self.long_row && start % self.span + len <= self.span {
            return self.cycle(start, column, len);
        }
        self.ready = (0, 0);
        self.copy_bytes(start, len, position, in_one_row)
    }

    fn cycle(&mut self, start: usize, column: usize, len: usize) -> Result<&[u8]> {
        if self.ready.0 != self.row.position || self.ready.1 < column + len {
            self.ready = (self.row.position, (self.row.len + len).min(self.span));
            self.copy_bytes(start - start % self.span, self.ready.1, self.row.position, false)?;
        }
        let block = if self.from == self.to { &self.gathered } else { &self.converted };
        Ok(&block[column * self.to.size()..][..len * self.to.size()])
    }

    fn copy_bytes(&mut self, start: usize, len: usize, position: usize, in_one_row: bool) -> Result<&[u8]> {
        let (size, stride) = (self.from.size(), self.row.stride);
        if in_one_row && stride == 0 && len > 0 {
            return self.repeat(position, len);
        }
        self.repeated = None;
        let source = if in_one_row && stride == 1 {
            &self.bytes[position * size..][..len * size]
        } else {
            let block = self.gathered.reserve(len * size)?;
            gather(self.bytes, self.from, &self.layout, start, block);
            block
        };
        if self.from == self.to {
            return Ok(source);
        }
        let block = self.converted.reserve(len * self.to.size())?;
        convert(self.from, source, self.to, block);
        Ok(block)
    }

    fn repeat(&mut self, position: usize, len: usize) -> Result<&[u8]> {
        let is_ready = self.repeated.is_some_and(|(last, count)| last == position && count >= len);
        let (size, block) = (self.from.size(), self.converted.reserve(len * self.to.size())?);
        if !is_ready {
            convert(self.from, &self.bytes[position * size..][..size], self.to, &mut block[..self.to.size()]);
            with_bits!(self.to, T => {
                let copies = cast_slice_mut::<u8, T>(block);
                fill(copies, copies[0])
            });
            self.repeated = Some((position, len));
        }
        Ok(block)
    }
}

pub(crate) fn fill<T: Pod>(target: &mut [T], value: T) {
    dispatch!(_simd => for slot in target {
        *slot = value;
    });
}
