//! Views and pieces.

use crate::java::convert::Axes;
use corten::{Tensor, ops};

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
    fn stack(pieces: Vec<Tensor>, axis: i64) -> Tensor { ops::stack(&pieces, axis) }
    fn split(x: Tensor, count: i64, axis: i64) -> Vec<Tensor> { ops::split(&x, count, axis) }
    fn splitAt(x: Tensor, positions: Vec<i64>, axis: i64) -> Vec<Tensor> { ops::split_at(&x, &positions, axis) }
}
