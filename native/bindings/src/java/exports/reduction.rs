//! Reductions and order.

use crate::java::convert::Axes;
use corten::ops::{self, Over};
use corten::{ReduceOp, Tensor};

fn over(axes: &Option<Axes>, keep: bool) -> Over<'_> {
    Over { axes: axes.as_deref(), keep }
}

natives! {
    fn reduce(op: ReduceOp, x: Tensor, axes: Option<Axes>, keep: bool) -> Tensor { ops::reduce(op, &x, over(&axes, keep)) }
    fn mean(x: Tensor, axes: Option<Axes>, keep: bool) -> Tensor { ops::mean(&x, over(&axes, keep)) }
    fn all(x: Tensor, axes: Option<Axes>, keep: bool) -> Tensor { ops::all(&x, over(&axes, keep)) }
    fn any(x: Tensor, axes: Option<Axes>, keep: bool) -> Tensor { ops::any(&x, over(&axes, keep)) }
    fn normalize(x: Tensor, p: f64, axis: i64, epsilon: f64) -> Tensor { ops::normalize(&x, p, axis, epsilon) }

    fn topk(x: Tensor, k: i64, axis: i64, largest: bool) -> Vec<Tensor> {
        ops::topk(&x, k, axis, largest).map(|(values, positions)| vec![values, positions])
    }

    fn contentEquals(a: Tensor, b: Tensor) -> bool { ops::array_equal(&a, &b, false)?.item().map(|equal| equal.to::<u8>() != 0) }
}
