//! The Walsh-Hadamard transform.

use super::{cast, computed_wide, matmul, mul, reshaped};
use crate::Tensor;
use corten_base::{Result, invalid, shape};

/// Hadamard matrices of orders 12, 20 and 28, with a set bit for each -1. There are many of each order; these
/// give the same results as MLX.
const ORDER_12: [u32; 12] =
    [0x2, 0xaab, 0x3c8, 0x96e, 0xf20, 0x5ba, 0xc8c, 0x6e6, 0x23c, 0xb96, 0x8f0, 0xe5a];
const ORDER_20: [u32; 20] = [
    0x6cc3e, 0xd1c5d, 0xab89b, 0x5f117, 0xb660f, 0x9cbde, 0x397bd, 0x72b7b, 0xe52f7, 0xca5ef, 0xf79ac,
    0xef758, 0xdeeb1, 0xbdd63, 0x7bec6, 0xf0592, 0xe8b05, 0xd922a, 0xba074, 0x7c0c9,
];
const ORDER_28: [u32; 28] = [
    0x32961fe, 0x65283fd, 0xc85477b, 0x92a8e77, 0x2751c6f, 0x4ca785f, 0x994b0bf, 0x4b9bf3c, 0x9537ef8,
    0x2a6fdf1, 0x54dbbe3, 0xa9b37c7, 0x5366f8f, 0xa4cdf9e, 0x79f8cda, 0xf1f5935, 0xe3ef26a, 0xc7de4d5,
    0x8fbc9ab, 0x1f7d356, 0x3cfe62d, 0xfd0ed66, 0xfa1dacd, 0xf63b51b, 0xee72ab6, 0xdee15ec, 0xbfc2b59,
    0x7f856b3,
];

/// The largest factor of the power of two that one product applies.
const RADIX: usize = 32;

/// Along the last axis, whose size must be 1, 12, 20 or 28 times a power of two. By default it is orthonormal.
pub fn hadamard_transform(x: &Tensor, scale: Option<f64>) -> Result<Tensor> {
    const OP: &str = "hadamardTransform";
    let len = x.shape()[shape::axis(OP, -1, x.rank())?];
    let fits = |rows: &&[u32]| len.is_multiple_of(rows.len()) && (len / rows.len()).is_power_of_two();
    let odd_part = [&[0][..], &ORDER_12, &ORDER_20, &ORDER_28].into_iter().find(fits);
    let odd_part = odd_part.ok_or_else(|| {
        invalid!(OP, "the last axis has size {len}, not 1, 12, 20 or 28 times a power of two")
    })?;
    computed_wide(x, |x| {
        // The matrix is a Kronecker product, so each factor acts on its own digit of the position.
        let (mut result, mut inner) = (mul(x, scale.unwrap_or((len as f64).sqrt().recip()))?, 1);
        while inner < len {
            let order = RADIX.min(len / odd_part.len() / inner);
            result = match order {
                1 => apply_factor(&result, odd_part.len(), inner, |row, column| odd_part[row] >> column)?,
                _ => apply_factor(&result, order, inner, |row, column| (row & column).count_ones())?,
            };
            inner *= if order == 1 { odd_part.len() } else { order };
        }
        reshaped(&result, x.shape())
    })
}

/// Multiplies the middle axis of `(.., order, inner)` by the matrix that is -1 where `parity` is odd.
fn apply_factor(
    x: &Tensor,
    order: usize,
    inner: usize,
    parity: impl Fn(usize, usize) -> u32,
) -> Result<Tensor> {
    let signs: Vec<i8> =
        (0..order * order).map(|at| 1 - 2 * (parity(at / order, at % order) % 2) as i8).collect();
    let matrix = cast(&x.beside(|| Tensor::from_slice(&signs, &[order, order]))?, x.dtype())?;
    match inner {
        1 => matmul(&reshaped(x, &[x.size() / order, order])?, &matrix),
        _ => matmul(
            &super::transpose(&matrix, None)?,
            &reshaped(x, &[x.size() / order / inner, order, inner])?,
        ),
    }
}
