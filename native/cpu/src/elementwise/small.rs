//! The short way for so few elements that setting up readers and tasks would take longer than the work.

use super::Plan;
use crate::arrays::convert::convert;
use crate::arrays::runs::gather;
use crate::memory::Buffer;
use crate::{Output, View};
use corten_base::Result;

pub(super) const MOST: usize = 512;

/// Lays each operand out whole, in its compute type.
pub(super) fn run(plan: &Plan, inputs: &[View], output: &mut Output) -> Result<()> {
    let (size, mut room, mut blocks) = (output.size(), Buffer::default(), [&[][..]; 3]);
    let mut parts = room.reserve(8 * size * (inputs.len() + 1))?.chunks_exact_mut(8 * size);
    let spare = parts.next().expect("one more than the operands");
    for (((block, input), &dtype), part) in blocks.iter_mut().zip(inputs).zip(&plan.operands).zip(parts) {
        let (from, to, is_converted) = (size * input.dtype.size(), size * dtype.size(), input.dtype != dtype);
        let spread = |target: &mut [u8]| {
            gather(input.bytes, input.dtype, &input.layout.broadcast(output.shape).coalesced(), 0, target)
        };
        match input.contiguous_bytes().filter(|bytes| bytes.len() == from) {
            Some(whole) if !is_converted => {
                *block = whole;
                continue;
            }
            Some(whole) => convert(input.dtype, whole, dtype, &mut part[..to]),
            None if is_converted => {
                spread(&mut spare[..from]);
                convert(input.dtype, &spare[..from], dtype, &mut part[..to]);
            }
            None => spread(&mut part[..to]),
        }
        *block = &part[..to];
    }
    if output.dtype == plan.result {
        (plan.kernel.run)(&blocks, output.bytes);
    } else {
        let results = &mut spare[..size * plan.result.size()];
        (plan.kernel.run)(&blocks, results);
        convert(plan.result, results, output.dtype, output.bytes);
    }
    Ok(())
}
