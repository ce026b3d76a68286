//! The short way for operands that a kernel can read where they lie: whole arrays, rows, and a number for each row.

use super::Plan;
use crate::arrays::reader::{BLOCK, fill};
use crate::arrays::runs::PIECE_BYTES;
use crate::memory::Buffer;
use crate::{Output, View, threads};
use bytemuck::{cast_slice_mut, from_bytes};
use corten_base::Result;

/// Rows of fewer bytes are gathered into blocks instead. Arithmetic takes many at once, and asks that of their period.
const SHORTEST_ROW: usize = 256;

/// A row that all share is repeated up to so many bytes, since each costs a call.
const JOINED_BYTES: usize = 4096;

/// The rows of the result that repay each copy.
const ROWS_FOR_A_COPY: usize = 8;

/// Where an operand has its values for each row of the result. Lengths are in elements.
#[derive(Clone, Copy, Default)]
struct Rows<'a> {
    bytes: &'a [u8],
    size: usize,
    offset: usize,
    pitch: isize,
    /// After this many rows it starts again, `leap` further on. Zero for a whole array, or a single number.
    period: usize,
    leap: isize,
    is_number: bool,
    /// Whether the kernel needs the number once for each element.
    is_spread: bool,
}

impl<'a> Rows<'a> {
    /// Over `len` columns of the result, from a place in it on down.
    #[inline(always)]
    fn walk(&self, [row, column]: [usize; 2], width: usize, len: usize) -> Walk<'a> {
        let (shift, pitch, rows) = match self.period {
            0 if self.is_number => (0, 0, usize::MAX),
            0 => ((row * width) as isize, width as isize, usize::MAX),
            period => {
                let (turn, own) = (row / period, row % period);
                (turn as isize * self.leap + own as isize * self.pitch, self.pitch, period - own)
            }
        };
        let (column, len) = if self.is_number { (0, 1) } else { (column, len) };
        let first = self.offset.wrapping_add_signed(shift) + column;
        Walk {
            bytes: self.bytes,
            start: first * self.size,
            len: len * self.size,
            pitch: pitch * self.size as isize,
            rows,
        }
    }
}

/// Blocks of an operand that lie evenly apart. Lengths are in bytes.
pub(super) struct Walk<'a> {
    pub bytes: &'a [u8],
    pub start: usize,
    pub len: usize,
    pub pitch: isize,
    /// Those before the operand starts again.
    rows: usize,
}

impl<'a> Walk<'a> {
    #[inline(always)]
    fn next(&mut self) -> &'a [u8] {
        let block = &self.bytes[self.start..][..self.len];
        self.start = self.start.wrapping_add_signed(self.pitch);
        block
    }
}

pub(super) struct Direct<'a> {
    operands: [Rows<'a>; 3],
    width: usize,
}

impl<'a> Direct<'a> {
    /// The operands must have the plan's dtypes.
    pub fn new(plan: &Plan, inputs: &[View<'a>], output: &Output) -> Option<Direct<'a>> {
        let (mut operands, mut width) = ([Rows::default(); 3], None);
        let has_rows = |input: &View| {
            input.layout.size() != 1
                && !(input.layout.is_contiguous() && input.layout.size() == output.size())
        };
        for (index, (rows, input)) in operands.iter_mut().zip(inputs).enumerate() {
            let (bytes, size, offset) = (input.bytes, input.dtype.size(), input.layout.offset());
            *rows = Rows {
                bytes,
                size,
                offset,
                pitch: 0,
                period: 0,
                leap: 0,
                is_number: input.layout.size() == 1,
                is_spread: false,
            };
            if has_rows(input) {
                let layout = input.layout.broadcast(output.shape).coalesced();
                let (period, len, leap, pitch, stride) = match (layout.shape(), layout.strides()) {
                    (&[period, len], &[pitch, stride]) => (period, len, 0, pitch, stride),
                    (&[_, period, len], &[leap, pitch, stride]) => (period, len, leap, pitch, stride),
                    _ => return None,
                };
                let goes_together =
                    plan.arithmetic.is_some_and(|own| own.takes_rows(len)) && (index > 0 || stride == 1);
                let is_joined = (pitch, leap, stride) == (0, 0, 1)
                    && inputs.iter().filter(|each| has_rows(each)).count() == 1;
                let rows_of_call = match (goes_together, is_joined) {
                    (true, _) => period.div_ceil(2),
                    (_, true) => (period / ROWS_FOR_A_COPY).max(1),
                    _ => 1,
                };
                if rows_of_call * len * size.max(plan.result.size()).min(4) < SHORTEST_ROW
                    || *width.get_or_insert(len) != len
                    || !(0..=1).contains(&stride)
                {
                    return None;
                }
                *rows = Rows { pitch, period, leap, is_number: stride == 0, ..*rows };
            }
            rows.is_spread = rows.is_number && !(index > 0 && plan.kernel.takes_number);
        }
        let spread = operands.iter().filter(|each| each.is_spread);
        let spreads_short_rows =
            |each: &Rows| each.period > 0 && width.is_some_and(|len| len * each.size <= PIECE_BYTES);
        let has_short_rows = width.is_some_and(|len| len * size_of::<f32>() < SHORTEST_ROW);
        if has_short_rows && operands[0].is_spread
            || spread.clone().count() > 1
            || spread.into_iter().any(spreads_short_rows)
        {
            return None;
        }
        Some(Direct { operands, width: width.unwrap_or(output.size()) })
    }

    pub fn run(&self, plan: &Plan, output: &mut Output) -> Result<()> {
        let mut with_rows = self.operands.iter().enumerate().filter(|(_, each)| each.period > 0);
        if let (Some((at, row @ Rows { pitch: 0, leap: 0, is_number: false, .. })), None) =
            (with_rows.next(), with_rows.next())
            && let bytes = &row.bytes[row.offset * row.size..][..self.width * row.size]
            && let copies @ 2.. = (JOINED_BYTES / bytes.len()).min(row.period / ROWS_FOR_A_COPY)
        {
            let (mut room, mut operands) = (Buffer::default(), self.operands);
            let joined = room.reserve(copies * bytes.len())?;
            joined[..bytes.len()].copy_from_slice(bytes);
            for done in (0..copies.next_power_of_two().ilog2()).map(|doublings| bytes.len() << doublings) {
                joined.copy_within(..done.min(joined.len() - done), done);
            }
            operands[at] = Rows { bytes: joined, offset: 0, ..*row };
            return Direct { operands, width: copies * self.width }.by_rows(plan, output);
        }
        self.by_rows(plan, output)
    }

    fn by_rows(&self, plan: &Plan, output: &mut Output) -> Result<()> {
        let (count, shift) = (output.size(), plan.result.size().ilog2());
        let chunk_len = threads::items_per_task(count, plan.kernel.work)
            .next_multiple_of(self.width.min(1024).next_multiple_of(64));
        let spread = self.operands.iter().position(|each| each.is_spread);
        let most = spread.map_or(self.width, |at| self.width.min(4 * BLOCK / self.operands[at].size.min(4)));
        let together = plan
            .arithmetic
            .filter(|own| spread.is_none() && own.takes_rows(self.width) && self.width < count);
        threads::for_chunks(output.bytes, chunk_len << shift, plan.work(count), |start, mut chunk| {
            let mut index = start >> shift;
            let (mut copies, mut copied) = (Buffer::default(), None);
            while !chunk.is_empty() {
                let (row, column, left) = (index / self.width, index % self.width, chunk.len() >> shift);
                let len = (self.width - column).min(most).min(left);
                let mut walks =
                    self.operands.each_ref().map(|each| each.walk([row, column], self.width, len));
                let rows = walks
                    .iter()
                    .fold(if len == self.width { left / len } else { 1 }, |rows, walk| rows.min(walk.rows));
                let results = chunk.split_off_mut(..(rows * len) << shift).expect("the chunk has those rows");
                index += rows * len;
                if let Some(arithmetic) = together {
                    arithmetic.by_rows([&walks[0], &walks[1]], results);
                    continue;
                }
                for results in results.chunks_exact_mut(len << shift) {
                    let mut blocks = [walks[0].next(), walks[1].next(), walks[2].next()];
                    if let Some(at) = spread {
                        let (number, size) = (blocks[at], self.operands[at].size);
                        let copies = copies.reserve(most * size)?;
                        if copied.replace(number.as_ptr()) != Some(number.as_ptr()) {
                            with_bits!(plan.operands[at], T => fill::<T>(cast_slice_mut(copies), *from_bytes(number)));
                        }
                        blocks[at] = &copies[..len * size];
                    }
                    (plan.kernel.run)(&blocks, results);
                }
            }
            Ok(())
        })
    }
}
