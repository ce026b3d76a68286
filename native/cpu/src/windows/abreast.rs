//! Small planes side by side. The lines of one are too short for a vector, so the planes become the innermost axis.

use crate::arrays::planes::turn;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::threads;
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Result, Slide};
use smallvec::SmallVec;

/// Gets a number of items, and the inputs and the results in which they lie side by side.
type Kernel<'a, T> = &'a (dyn Fn(usize, &[&[T]], &mut [T]) -> Result<()> + Sync);

pub(super) fn side_by_side<T: Real>(items: &[T], count: usize) -> Result<Scratch<T>> {
    let mut copy = Scratch::<T>::new(items.len())?;
    turn(cast_slice(items), [count, items.len() / count], cast_slice_mut(&mut copy));
    Ok(copy)
}

/// Runs a kernel on `count` items, so many at a time.
pub(super) fn run<T: Real>(
    [count, together]: [usize; 2],
    work: usize,
    inputs: &[&[T]],
    results: &mut [T],
    kernel: Kernel<T>,
) -> Result<()> {
    // With a few large pieces, the threads share the kernel's own tasks instead.
    let (len, pieces) = (results.len() / count, count.div_ceil(together));
    let work = if pieces >= 4 * threads::count() || work / pieces <= 64 * threads::GRAIN { work } else { 0 };
    threads::for_chunks(results, together * len, work, |start, results| {
        let (first, own) = (start / len, results.len() / len);
        let turned = |input: &&[T]| {
            side_by_side(&input[input.len() / count * first..][..input.len() / count * own], own)
        };
        let (inputs, mut computed) =
            (inputs.iter().map(turned).collect::<Result<SmallVec<[_; 3]>>>()?, Scratch::new(results.len())?);
        kernel(own, &inputs.iter().map(|input| &input[..]).collect::<SmallVec<[_; 3]>>(), &mut computed)?;
        turn(cast_slice(&computed), [len, own], cast_slice_mut(results));
        Ok(())
    })
}

/// The same windows over so many planes. Without a stride, the last axis and the planes make one long line.
pub(super) fn slides(own: &[Slide], count: usize) -> Vec<Slide> {
    match *own {
        [ref outer @ .., last @ Slide { stride: 1, .. }] => {
            let [len, places, dilation] = [last.len, last.places, last.dilation].map(|each| each * count);
            [outer, &[Slide { len, places, dilation, before: last.before * count as isize, ..last }]].concat()
        }
        _ => [own, &[Slide { len: count, places: count, ..Slide::UNIT }]].concat(),
    }
}
