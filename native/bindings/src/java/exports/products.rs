//! Products and linear algebra.

use crate::java::convert::Axes;
use corten::{Tensor, ops};

natives! {
    fn matmul(a: Tensor, b: Tensor) -> Tensor { ops::matmul(&a, &b) }
    fn dot(a: Tensor, b: Tensor) -> Tensor { ops::dot(&a, &b) }
    fn inner(a: Tensor, b: Tensor) -> Tensor { ops::inner(&a, &b) }
    fn outer(a: Tensor, b: Tensor) -> Tensor { ops::outer(&a, &b) }
    fn einsum(equation: String, operands: Vec<Tensor>) -> Tensor { ops::einsum(&equation, &operands) }
    fn addMm(c: Tensor, a: Tensor, b: Tensor, alpha: f64, beta: f64) -> Tensor { ops::add_mm(&c, &a, &b, alpha, beta) }
    fn tensorDot(a: Tensor, b: Tensor, left: Axes, right: Axes) -> Tensor { ops::tensor_dot(&a, &b, &left, &right) }

    fn gatherMm(a: Tensor, b: Tensor, left: Option<Tensor>, right: Option<Tensor>) -> Tensor {
        ops::gather_mm(&a, &b, left.as_ref(), right.as_ref())
    }

    fn blockMaskedMm(
        a: Tensor, b: Tensor, block: i64, result: Option<Tensor>, left: Option<Tensor>, right: Option<Tensor>,
    ) -> Tensor {
        ops::block_masked_mm(&a, &b, block, [result.as_ref(), left.as_ref(), right.as_ref()])
    }

    fn matmulTopk(a: Tensor, b: Tensor, k: i64, largest: bool) -> Vec<Tensor> {
        ops::matmul_topk(&a, &b, k, largest).map(|(values, columns)| vec![values, columns])
    }

    fn hadamardTransform(x: Tensor, has_scale: bool, scale: f64) -> Tensor {
        ops::hadamard_transform(&x, has_scale.then_some(scale))
    }

    fn solve(a: Tensor, b: Tensor) -> Tensor { ops::solve(&a, &b) }
    fn inverse(x: Tensor) -> Tensor { ops::inverse(&x) }
    fn det(x: Tensor) -> Tensor { ops::det(&x) }
    fn cholesky(x: Tensor, upper: bool) -> Tensor { ops::cholesky(&x, upper) }
    fn qr(x: Tensor) -> Vec<Tensor> { ops::qr(&x).map(Vec::from) }
    fn svd(x: Tensor, full: bool) -> Vec<Tensor> { ops::svd(&x, full).map(Vec::from) }
    fn eigh(x: Tensor, upper: bool) -> Vec<Tensor> { ops::eigh(&x, upper).map(Vec::from) }
}
