//! Reductions and order.

use crate::java::convert::Axes;
use corten::ops::{self, Over, Scan};
use corten::{DType, ReduceOp, Tensor};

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

    fn sort(x: Tensor, axis: i64) -> Tensor { ops::sort(&x, axis) }
    fn argSort(x: Tensor, axis: i64, ascending: bool) -> Tensor { ops::arg_sort(&x, axis, ascending) }
    fn partition(x: Tensor, kth: i64, axis: i64) -> Tensor { ops::partition(&x, kth, axis) }
    fn argPartition(x: Tensor, kth: i64, axis: i64) -> Tensor { ops::arg_partition(&x, kth, axis) }
    fn diff(x: Tensor, order: i64, axis: i64) -> Tensor { ops::diff(&x, order, axis) }
    fn trace(x: Tensor, offset: i64, first: i64, second: i64) -> Tensor { ops::trace(&x, offset, first, second) }
    fn logSumExp(x: Tensor, axes: Option<Axes>, keep: bool) -> Tensor { ops::log_sum_exp(&x, over(&axes, keep)) }
    fn norm(x: Tensor, order: i64, axes: Option<Axes>, keep: bool) -> Tensor { ops::norm(&x, order, over(&axes, keep)) }
    fn euclideanNorm(x: Tensor, axes: Option<Axes>, keep: bool) -> Tensor { ops::vector_norm(&x, 2.0, over(&axes, keep)) }
    fn percentile(x: Tensor, percent: f64, axes: Option<Axes>) -> Tensor { ops::percentile(&x, percent, over(&axes, false)) }

    fn argExtreme(x: Tensor, has_axis: bool, axis: i64, largest: bool) -> Tensor {
        ops::arg_extreme(&x, has_axis.then_some(axis), largest)
    }

    fn variance(x: Tensor, axes: Option<Axes>, keep: bool, ddof: i64, root: bool) -> Tensor {
        ops::variance(&x, over(&axes, keep), ddof, root)
    }

    fn numberOfElements(x: Tensor, axes: Axes, inverted: bool, dtype: DType) -> Tensor {
        ops::number_of_elements(&x, &axes, inverted, dtype)
    }

    fn scan(op: ReduceOp, x: Tensor, axis: i64, reverse: bool, inclusive: bool, dtype: Option<DType>) -> Tensor {
        ops::scan(op, &x, Scan { axis, reverse, inclusive, dtype })
    }

    fn countNonzero(x: Tensor, axes: Option<Axes>) -> Tensor { ops::sum(&ops::cast(&x, DType::Bool)?, over(&axes, false)) }

    fn unique(x: Tensor, has_axis: bool, axis: i64, inverse: bool, counts: bool) -> Vec<Tensor> {
        let (distinct, nothing) = (ops::unique(&x, has_axis.then_some(axis), inverse)?, ops::iota(0)?);
        let counts = if counts { distinct.counts()? } else { nothing.clone() };
        Ok(vec![distinct.values, distinct.inverse.unwrap_or(nothing), counts])
    }
}
