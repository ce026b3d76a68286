//! Matrices stored as small integers.

use corten::ops::{self, Epilogue, Quantized};
use corten::{Tensor, UnaryOp};

natives! {
    fn quantize(x: Tensor, group: i64, bits: i64) -> Vec<Tensor> { ops::quantize(&x, group, bits).map(Vec::from) }

    fn dequantize(codes: Tensor, scales: Tensor, biases: Tensor, group: i64, bits: i64) -> Tensor {
        ops::dequantize(Quantized { codes: &codes, scales: &scales, biases: &biases, group, bits })
    }

    fn quantizedMatMul(x: Tensor, codes: Tensor, scales: Tensor, biases: Tensor, transposed: bool, group: i64, bits: i64) -> Tensor {
        ops::quantized_matmul(&x, Quantized { codes: &codes, scales: &scales, biases: &biases, group, bits }, transposed)
    }

    fn gatherQmm(
        x: Tensor, codes: Tensor, scales: Tensor, biases: Tensor, left: Option<Tensor>, right: Option<Tensor>,
        transposed: bool, group: i64, bits: i64,
    ) -> Tensor {
        let weight = Quantized { codes: &codes, scales: &scales, biases: &biases, group, bits };
        ops::gather_qmm(&x, weight, transposed, [left.as_ref(), right.as_ref()])
    }

    fn quantizeRows(x: Tensor) -> Vec<Tensor> { ops::quantize_rows(&x).map(Vec::from) }

    fn int8Linear(
        x: Tensor, weight: Tensor, scales: Tensor, bias: Option<Tensor>, activation: Option<UnaryOp>, residual: Option<Tensor>,
    ) -> Tensor {
        ops::int8_linear(&x, &weight, &scales, Epilogue::default().bias(&bias).activation(activation).residual(&residual))
    }
}
