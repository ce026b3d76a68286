//! The short way for operands that a kernel can read where they lie: whole arrays, rows, and a number for each row.

use super::Plan;
use crate::arrays::reader::{BLOCK, fill};
use crate::arrays::runs::PIECE_BYTES;
use crate::memory::Buffer;
use crate::{Output, View, threads};
use bytemuck::{cast_slice_mut, from_bytes};
use corten_base::Result;

/// Rows of fewer bytes are gathered into blocks instead.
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
    /// After this many rows it starts again.
    period: usize,
    is_number: bool,
    /// Whether the kernel needs the number once for each element.
    is_spread: bool,
}

pub(super) struct Direct<'a> {
    operands: [Rows<'a>; 3],
    width: usize,
}

impl<'a> Direct<'a> {
    /// The operands must have the plan's dtypes.
    pub fn new(plan: &Plan, inputs: &[View<'a>], output: &Output) -> Option<Direct<'a>> {
        let (mut operands, mut width) = ([Rows::default(); 3], None);
        for (index, (rows, input)) in operands.iter_mut().zip(inputs).enumerate() {
            let (bytes, size, offset) = (input.bytes, input.dtype.size(), input.layout.offset());
            *rows = Rows {
                bytes,
                size,
                offset,
                pitch: 0,
                period: 0,
                is_number: input.layout.size() == 1,
                is_spread: false,
            };
            let is_whole = input.layout.is_contiguous() && input.layout.size() == output.size();
            if !is_whole && !rows.is_number {
                let layout = input.layout.broadcast(output.shape).coalesced();
                let ((&[period, len], &[pitch, stride]) | (&[_, period, len], &[0, pitch, stride])) =
                    (layout.shape(), layout.strides())
                else {
                    return None;
                };
                if len * size.max(plan.result.size()).min(4) < SHORTEST_ROW
                    || *width.get_or_insert(len) != len
                    || !(0..=1).contains(&stride)
                {
                    return None;
                }
                *rows = Rows { pitch, period, is_number: stride == 0, ..*rows };
            }
            rows.is_spread = rows.is_number && !(index > 0 && plan.kernel.takes_number);
        }
        let spread = operands.iter().filter(|each| each.is_spread);
        let spreads_short_rows =
            |each: &Rows| each.period > 0 && width.is_some_and(|len| len * each.size <= PIECE_BYTES);
        if spread.clone().count() > 1 || spread.into_iter().any(spreads_short_rows) {
            return None;
        }
        Some(Direct { operands, width: width.unwrap_or(output.size()) })
    }

    pub fn run(&self, plan: &Plan, output: &mut Output) -> Result<()> {
        let mut with_rows = self.operands.iter().enumerate().filter(|(_, each)| each.period > 0);
        if let (Some((at, row @ Rows { pitch: 0, is_number: false, .. })), None) =
            (with_rows.next(), with_rows.next())
            && let bytes = &row.bytes[row.offset * row.size..][..self.width * row.size]
            && let copies @ 2.. = (JOINED_BYTES / bytes.len()).min(row.period / ROWS_FOR_A_COPY)
        {
            let (mut room, mut operands) = (Buffer::default(), self.operands);
            let joined = room.reserve(copies * bytes.len())?;
            joined.chunks_exact_mut(bytes.len()).for_each(|copy| copy.copy_from_slice(bytes));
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
        let most = if spread.is_some() { self.width.min(BLOCK) } else { self.width };
        threads::for_chunks(output.bytes, chunk_len << shift, plan.work(count), |start, mut chunk| {
            let mut index = start >> shift;
            let mut column = index % self.width;
            let mut rows = self
                .operands
                .each_ref()
                .map(|each| (index / self.width).checked_rem(each.period).unwrap_or(0));
            let (mut copies, mut copied) = (Buffer::default(), None);
            while !chunk.is_empty() {
                let (len, mut blocks, target) =
                    ((self.width - column).min(most).min(chunk.len() >> shift), [&[][..]; 3], chunk);
                let ends_row = column + len == self.width;
                for ((block, each), row) in blocks.iter_mut().zip(&self.operands).zip(&mut rows) {
                    let first = each.offset.wrapping_add_signed(*row as isize * each.pitch);
                    let (skipped, len) = if each.is_number {
                        (0, 1)
                    } else {
                        (if each.period == 0 { index } else { column }, len)
                    };
                    *block = &each.bytes[(first + skipped) * each.size..][..len * each.size];
                    if ends_row {
                        *row = if *row + 1 >= each.period { 0 } else { *row + 1 };
                    }
                }
                if let Some(at) = spread {
                    let (number, size) = (blocks[at], self.operands[at].size);
                    let copies = copies.reserve(most * size)?;
                    if copied.replace(number.as_ptr()) != Some(number.as_ptr()) {
                        with_bits!(plan.operands[at], T => fill::<T>(cast_slice_mut(copies), *from_bytes(number)));
                    }
                    blocks[at] = &copies[..len * size];
                }
                let (results, rest) = target.split_at_mut(len << shift);
                (plan.kernel.run)(&blocks, results);
                (index, column, chunk) = (index + len, if ends_row { 0 } else { column + len }, rest);
            }
            Ok(())
        })
    }
}
