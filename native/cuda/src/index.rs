//! Reading elements at positions that index arrays give.

use crate::Array;
use crate::launch::Team;
use crate::scan::{Direction, scan};
use crate::signature::Family;
use corten_base::{DType, Error, ReduceOp, Result, Typed};

/// A gather takes up to so many index arrays as arguments, whatever their rank.
const MOST_INDEX_ARRAYS: usize = 4;

/// The most that a thread moves at once.
const VECTOR_BYTES: usize = 16;

/// A bad index must be an error before anything is written, so this waits for the GPU unless the host knows better.
pub(crate) fn check(op: &'static str, sizes: &[usize], indices: &[Array]) -> Result<()> {
    let allowed = |size: usize| -(size as i64)..size as i64;
    let is_unknown =
        |&(index, &size): &(&Array, &usize)| index.size() > 0 && !index.is_known_to_lie_in(allowed(size));
    let unknown: Vec<_> = indices.iter().zip(sizes).filter(is_unknown).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    let faults = indices[0].gpu.zeros(DType::I64, &[unknown.len(), 2])?;
    for (at, &(index, &size)) in unknown.iter().enumerate() {
        let mut launch = faults.gpu.kernel(Family::Index, "find_fault");
        launch.sizes([index.size()]).words([size as u64]).pointer(&faults.narrowed(0, at, 1));
        launch.array(index).run(index.size(), Team::Thread)?;
    }
    for (fault, (index, &size)) in faults.to_vec::<i64>()?.chunks(2).zip(unknown) {
        if fault[0] != 0 {
            return Err(Error::Index { op, index: fault[1], size });
        }
        index.found_within(allowed(size));
    }
    Ok(())
}

/// The size and the stride of so many axes from one on.
fn indexed_axes(array: &Array, axis: usize, count: usize) -> Vec<isize> {
    (axis..axis + count).flat_map(|at| [array.shape()[at] as isize, array.layout.strides()[at]]).collect()
}

/// The storage offset that each position of checked index arrays names, on the axes from `axis` on.
pub(crate) fn offsets(array: &Array, axis: usize, indices: &[Array]) -> Result<Array> {
    let (count, mut offsets) = (indices[0].size(), None);
    let dtype = if array.reach() < 1 << 31 { DType::I32 } else { DType::I64 };
    for (first, some) in (axis..).step_by(MOST_INDEX_ARRAYS).zip(indices.chunks(MOST_INDEX_ARRAYS)) {
        let axes = [indexed_axes(array, first, some.len()), OFFSETS.to_vec()].concat();
        let own = array.gpu.empty(dtype, &[count])?;
        let mut launch = array.gpu.kernel(Family::Index, "find_offsets");
        launch.reaching(array.reach()).sizes([count]).pointer(&own).list(&axes);
        launch.arrays(some).arrays(&offsets).run(count, Team::Thread)?;
        offsets = Some(own);
    }
    Ok(offsets.expect("there is an index array"))
}

/// The size and the stride under which offsets are indices.
const OFFSETS: [isize; 2] = [0, 1];

pub(crate) fn gather(axis: usize, source: &Array, indices: &[Array], output: &Array) -> Result<()> {
    check("gather", &source.shape()[axis..], indices)?;
    if output.size() == 0 {
        return Ok(());
    }
    let (source, count) = (source.bits(), indices[0].size());
    let (outer, piece) = (source.permuted(0..axis), source.permuted(axis + indices.len()..source.rank()));
    let (axes, indices) = match indices.len() {
        ..=MOST_INDEX_ARRAYS => (indexed_axes(&source, axis, indices.len()), indices),
        _ => (OFFSETS.to_vec(), &[offsets(&source, axis, indices)?][..]),
    };
    let mut launch = output.gpu.kernel(Family::Index, "gather");
    let lanes = VECTOR_BYTES / output.dtype.size();
    let is_whole = piece.layout.is_contiguous() && piece.size().is_multiple_of(lanes);
    let lanes = if is_whole { lanes } else { 1 };
    launch.of_number(lanes).sizes([output.size(), count, piece.size()]).pointer(&output.bits());
    launch.arrays([&outer, &piece]).list(&axes).arrays(indices).run(output.size() / lanes, Team::Thread)
}

pub(crate) fn nonzero(mask: &Array, output: &Array) -> Result<()> {
    let (flat, ranks) = (mask.reshaped(&[mask.size()])?, output.gpu.empty(DType::I64, &[mask.size()])?);
    scan(ReduceOp::Sum, Direction { axis: 0, reverse: false, inclusive: false }, &flat, &ranks)?;
    output
        .gpu
        .kernel(Family::Index, "nonzero")
        .sizes([mask.size()])
        .pointer(output)
        .pointer(&ranks)
        .list(&mask.shape().iter().map(|&len| len as isize).collect::<Vec<_>>())
        .array(&flat)
        .run(mask.size(), Team::Thread)
}
