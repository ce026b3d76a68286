//! Running folds. Few long lines are cut into segments, whose totals are found first.

use crate::Array;
use crate::folds::{MANY_THREADS, MOST_SEGMENTS, total_type};
use crate::launch::Team;
use crate::signature::Family;
use corten_base::{DType, ReduceOp, Result, Span, Typed};

#[derive(Clone, Copy)]
pub(crate) struct Direction {
    pub axis: usize,
    pub reverse: bool,
    pub inclusive: bool,
}

pub(crate) fn scan(op: ReduceOp, how: Direction, input: &Array, output: &Array) -> Result<()> {
    let (gpu, len, shape) = (output.gpu, input.shape()[how.axis], input.shape());
    let step = |axis: usize| if how.reverse && axis == how.axis { -1 } else { 1 };
    let spans: Vec<Span> =
        (0..shape.len()).map(|axis| Span::resolve(None, None, step(axis), shape[axis])).collect();
    let [input, lined] =
        [input, output].map(|array| array.with(array.layout.slice(&spans).with_axis_last(how.axis)));
    let is_innermost = shape[how.axis + 1..].iter().all(|&size| size == 1);
    let team = if is_innermost && len >= 48 { Team::Warp } else { Team::Thread };
    let total = total_type(op, output.dtype);
    let (lines, least) = (output.size() / len, if team == Team::Warp { 2048 } else { 64 });
    let wanted = (MANY_THREADS / (lines * team as usize)).clamp(1, MOST_SEGMENTS);
    // A second pass must bring many more threads.
    let segment_len = if wanted <= 4 { len } else { len.div_ceil(wanted).next_multiple_of(least) };
    let segments = len.div_ceil(segment_len);
    let scratch = (segments > 1).then(|| gpu.scratch(lines * segments)).transpose()?;
    let pass = |is_first: bool| {
        gpu.kernel(Family::Scan, "scan")
            .of_fold(op.name())
            .of_name(total)
            .of_number(team as usize)
            .sizes([lines, len, segment_len, how.inclusive.into(), is_first.into()])
            .pointer_or_null(scratch.as_ref(), DType::U64)
            .arrays([&input, &lined])
            .run(lines * segments, team)
    };
    if let Some(scratch) = &scratch {
        pass(true)?;
        let mut launch = gpu.kernel(Family::Scan, "scan_totals");
        launch
            .of_fold(op.name())
            .of_name(total)
            .sizes([lines, segments])
            .pointer(scratch)
            .run(lines, Team::Warp)?;
    }
    pass(false)
}
