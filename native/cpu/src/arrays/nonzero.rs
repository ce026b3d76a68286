//! The coordinates of the true elements.

use crate::arrays::reader::{BLOCK, Reader};
use crate::threads::{self, Shared};
use crate::{Output, View};
use corten_base::{DType, Result};

/// So many flags are read before tasks could be planned.
const FEW: usize = 256;

pub(crate) fn nonzero(mask: View, output: &mut Output) -> Result<()> {
    if let Some(flags) = mask.contiguous_bytes().filter(|flags| flags.len() <= FEW && mask.layout.rank() == 1)
    {
        let (results, mut count) = (output.values::<i64>(), 0);
        for (at, &flag) in (0..).zip(flags) {
            let Some(next) = results.get_mut(count) else { break };
            (*next, count) = (at, count + usize::from(flag));
        }
        return Ok(());
    }
    let (size, shape, rows) = (mask.layout.size(), mask.shape(), mask.untransposed()?);
    let (per_task, work) = (threads::items_per_task(size, 4).next_multiple_of(BLOCK), size.saturating_mul(4));
    let for_blocks = |task: usize, visit: &mut dyn FnMut(usize, &[u8])| {
        let (mut reader, end) = (Reader::new(rows.view(), DType::Bool), size.min((task + 1) * per_task));
        (task * per_task..end).step_by(BLOCK).try_for_each(|start| {
            reader.read_bytes(start, BLOCK.min(end - start)).map(|block| visit(start, block))
        })
    };
    // Each task's results follow those of the tasks before it.
    let mut firsts = vec![0; size.div_ceil(per_task)];
    threads::for_chunks(&mut firsts[1..], 1, size / 4, |task, count| {
        for_blocks(task, &mut |_, block| {
            count[0] +=
                dispatch!(_simd => block.iter().fold(0u16, |sum, &flag| sum + u16::from(flag))) as usize;
        })
    })?;
    (1..firsts.len()).for_each(|task| firsts[task] += firsts[task - 1]);
    let results = Shared::new(output.values::<i64>());
    threads::for_each(firsts.len(), work, |task| {
        let (mut done, mut found) = (firsts[task], [0; BLOCK]);
        for_blocks(task, &mut |start, block| {
            let count = find(block, &mut found);
            // SAFETY: the counts give each task its own rows.
            let rows = unsafe { results.slice(done * shape.len(), count * shape.len()) };
            done += count;
            if let [_] = shape {
                return rows
                    .iter_mut()
                    .zip(&found)
                    .for_each(|(row, &at)| *row = (start + usize::from(at)) as i64);
            }
            for (row, &at) in rows.chunks_exact_mut(shape.len()).zip(&found) {
                let mut index = start + usize::from(at);
                for (coordinate, &len) in row[1..].iter_mut().zip(&shape[1..]).rev() {
                    (*coordinate, index) = ((index % len) as i64, index / len);
                }
                row[0] = index as i64;
            }
        })
    })
}

/// Lists the positions of the ones, and counts them.
fn find(flags: &[u8], found: &mut [u16; BLOCK]) -> usize {
    let (mut count, (groups, rest)) = (0, flags.as_chunks::<64>());
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    for (first, group) in (0..).step_by(64).zip(groups.iter().chain([&last])) {
        // The product gathers the lowest bit of each byte in the top byte.
        let byte = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let mut bits = group.as_chunks().0.iter().rev().fold(0, |all, bytes| all << 8 | byte(bytes));
        while bits != 0 {
            found[count] = first + bits.trailing_zeros() as u16;
            (count, bits) = (count + 1, bits & (bits - 1));
        }
    }
    count
}
