//! Views and pieces.

use crate::java::codes::{Failure, PadKind};
use crate::java::convert::{Axes, count, number};
use crate::java::errors::throw_as;
use corten::ops::{self, Padding, Repetition, Slices};
use corten::{Error, Tensor, ensure};

fn repetition(whole: bool) -> Repetition {
    if whole { Repetition::Tile } else { Repetition::Repeat }
}

fn slices<'a>(starts: &'a [i64], stops: &'a [i64], steps: &'a Option<Vec<i64>>) -> Slices<'a> {
    Slices { starts, stops, steps: steps.as_deref() }
}

natives! {
    fn reshape(x: Tensor, shape: Vec<i64>) -> Tensor { ops::reshape(&x, &shape) }
    fn flatten(x: Tensor, first: i64, last: i64) -> Tensor { ops::flatten(&x, first, last) }
    fn expandDims(x: Tensor, axes: Axes) -> Tensor { ops::expand_dims(&x, &axes) }
    fn squeeze(x: Tensor, axes: Option<Axes>) -> Tensor { ops::squeeze(&x, axes.as_deref()) }
    fn transpose(x: Tensor, order: Option<Axes>) -> Tensor { ops::transpose(&x, order.as_deref()) }
    fn swapAxes(x: Tensor, first: i64, second: i64) -> Tensor { ops::swap_axes(&x, first, second) }
    fn broadcast(x: Tensor, shape: Vec<i64>) -> Tensor { ops::broadcast_to(&x, &ops::sizes("broadcast", &shape)?) }
    fn flip(x: Tensor, axes: Axes) -> Tensor { ops::flip(&x, &axes) }
    fn concat(pieces: Vec<Tensor>, axis: i64) -> Tensor { ops::concat(&pieces, axis) }

    /// Shapes that differ are an `EngineException`, which DJL's batchifier catches to explain which inputs differ.
    fn stack[env](pieces: Vec<Tensor>, axis: i64) -> Tensor {
        ops::stack(&pieces, axis).inspect_err(|error| {
            if matches!(error, Error::Invalid { .. }) && pieces.iter().any(|x| x.shape() != pieces[0].shape()) {
                throw_as(env, Failure::Engine, error);
            }
        })
    }

    fn split(x: Tensor, count: i64, axis: i64) -> Vec<Tensor> { ops::split(&x, count, axis) }
    fn splitAt(x: Tensor, positions: Vec<i64>, axis: i64) -> Vec<Tensor> { ops::split_at(&x, &positions, axis) }

    fn splitSizes(x: Tensor, lengths: Vec<i64>, axis: i64) -> Vec<Tensor> { ops::split_sizes(&x, &lengths, axis) }
    fn moveAxis(x: Tensor, source: i64, destination: i64) -> Tensor { ops::move_axis(&x, source, destination) }
    fn atLeast(x: Tensor, rank: i64) -> Tensor { ops::at_least(&x, count("atLeast", rank)?) }
    fn broadcastArrays(arrays: Vec<Tensor>) -> Vec<Tensor> { ops::broadcast_arrays("broadcastArrays", &arrays) }
    fn rotate90(x: Tensor, times: i64, axes: Axes) -> Tensor { ops::rotate90(&x, times, &axes) }
    fn diagonal(x: Tensor, offset: i64, first: i64, second: i64) -> Tensor { ops::diagonal(&x, offset, first, second) }
    fn diag(x: Tensor, offset: i64) -> Tensor { ops::diag(&x, offset) }
    fn triangle(x: Tensor, offset: i64, upper: bool) -> Tensor { ops::triangle(&x, offset, upper) }
    fn roll(x: Tensor, shifts: Vec<i64>, axes: Option<Axes>) -> Tensor { ops::roll(&x, &shifts, axes.as_deref()) }
    fn repeatEach(x: Tensor, counts: Tensor, axis: i64) -> Tensor { ops::repeat_each(&x, &counts, axis) }
    fn repeatByCounts(x: Tensor, whole: bool, counts: Vec<i64>) -> Tensor { repetition(whole).by_counts(&x, &counts) }

    fn repeatAlong(x: Tensor, whole: bool, times: i64, has_axis: bool, axis: i64) -> Tensor {
        repetition(whole).along(&x, times, has_axis.then_some(axis))
    }

    fn repeatToShape(x: Tensor, whole: bool, shape: Vec<i64>) -> Tensor {
        repetition(whole).to_shape(&x, &ops::sizes("repeat", &shape)?)
    }

    fn asStrided(x: Tensor, shape: Vec<i64>, strides: Vec<i64>, offset: i64) -> Tensor {
        ops::as_strided(&x, &ops::sizes("asStrided", &shape)?, &strides, offset)
    }

    fn slice(x: Tensor, starts: Vec<i64>, stops: Vec<i64>, steps: Option<Vec<i64>>) -> Tensor {
        ops::slice(&x, slices(&starts, &stops, &steps))
    }

    fn sliceUpdate(x: Tensor, values: Tensor, starts: Vec<i64>, stops: Vec<i64>, steps: Option<Vec<i64>>) -> Tensor {
        ops::slice_update(&x, &values, slices(&starts, &stops, &steps))
    }

    fn embedSlice(x: Tensor, shape: Vec<i64>, starts: Vec<i64>, stops: Vec<i64>, steps: Option<Vec<i64>>) -> Tensor {
        ops::embed_slice(&x, &ops::sizes("embedSlice", &shape)?, slices(&starts, &stops, &steps))
    }

    fn pad(x: Tensor, widths: Vec<i64>, last_first: bool, mode: PadKind, is_double: bool, bits: i64) -> Tensor {
        ensure!(widths.len().is_multiple_of(2), "pad", "widths come in pairs, but {} were given", widths.len());
        let mut pairs = widths.as_chunks().0.to_vec();
        if last_first {
            pairs.reverse();
        }
        ops::pad(&x, &pairs, match mode {
            PadKind::Constant => Padding::Constant(number(is_double, bits)),
            PadKind::Edge => Padding::Edge,
            PadKind::Reflect => Padding::Reflect,
            PadKind::Symmetric => Padding::Symmetric,
            PadKind::Wrap => Padding::Wrap,
        })
    }
}
