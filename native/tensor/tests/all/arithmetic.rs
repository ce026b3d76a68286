//! Arithmetic on rows that lie apart or repeat, in place, and on narrow integers, against plain loops.

use crate::common::*;
use corten::ops::{self, Over};
use corten::{BinaryOp, DType, ReduceOp, Tensor};
use proptest::prelude::*;
use proptest::sample::select;

fn basic() -> impl Strategy<Value = BinaryOp> {
    select(&[BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul, BinaryOp::Div])
}

fn expected(op: BinaryOp, a: &Tensor, b: &Tensor) -> Vec<f64> {
    let whole = ops::broadcast_arrays("test", &[a.clone(), b.clone()]).unwrap();
    let combine = |(a, b): (f64, f64)| match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        _ => a / b,
    };
    values(&whole[0]).into_iter().zip(values(&whole[1])).map(combine).collect()
}

/// Each bit of `ones` shrinks an axis to one element.
fn operand(seed: u64, sizes: [usize; 3], dtype: DType, (ones, how): (usize, Arrangement)) -> Tensor {
    arranged(seed, &[0, 1, 2].map(|axis| if ones >> axis & 1 == 1 { 1 } else { sizes[axis] }), dtype, how)
}

fn form() -> impl Strategy<Value = (usize, Arrangement)> {
    (
        prop_oneof![Just(0), 0..8usize],
        prop_oneof![Just(Arrangement::Dense), Just(Arrangement::Offset), arrangement()],
    )
}

fn wrapped(values: &[i64], shape: &[usize], dtype: DType) -> Tensor {
    ops::cast(&Tensor::from_slice(values, shape).unwrap(), dtype).unwrap()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn rows_of_any_spacing(sizes in [1..5usize, 1..60usize], width in size(600), dtypes in [float(), float()], op in basic(), forms in [form(), form()]) {
        let [a, b] = [0, 1].map(|at| operand(at as u64, [sizes[0], sizes[1], width], dtypes[at], forms[at]));
        on_every_isa(|| ops::binary(op, &a, &b), |result| assert_close(result, &expected(op, &a, &b), 1.0));
    }

    #[test]
    fn updates_in_place(sizes in [1..4usize, 1..60usize], width in size(600), dtypes in [float(), float()], op in basic(), form in form()) {
        let sizes = [sizes[0], sizes[1], width];
        let (target, other) = (|| random(1, &sizes, dtypes[0]), operand(2, sizes, dtypes[1], form));
        let updated = || {
            let mut own = target();
            ops::binary_in_place(op, &mut own, (&other).into(), false).map(|()| own)
        };
        on_every_isa(updated, |result| assert_close(result, &expected(op, &target(), &other), 1.0));
    }
}

#[test]
fn narrow_integers_give_what_int64_does() {
    use BinaryOp::*;
    let spread = |factor: i64| Vec::from_iter((0..1500).map(|at| if at % 7 == 0 { at } else { at * factor }));
    for dtype in [DType::I8, DType::I16] {
        let [a, b] = [40_503, 977].map(|factor| wrapped(&spread(factor), &[1500], dtype));
        for op in
            [Add, Sub, Mul, Maximum, Minimum, Eq, Neq, Lt, Lte, Gt, Gte, BitwiseAnd, BitwiseOr, BitwiseXor]
        {
            for b in [&b, &Tensor::scalar(-3, dtype).unwrap()] {
                let wide = ops::binary(op, &ops::cast(&a, DType::I64).unwrap(), b).unwrap();
                let narrowed = ops::cast(&wide, op.result_dtype(dtype)).unwrap();
                on_every_isa(
                    || ops::binary(op, &a, b),
                    |result| assert_eq!(bytes(result), bytes(&narrowed), "{op:?}"),
                );
            }
        }
    }
}

#[test]
fn products_of_integers_are_exact_and_wrap() {
    const SIDE: usize = 20;
    for (dtype, bits) in [
        (DType::I32, 8),
        (DType::I32, 20),
        (DType::I64, 23),
        (DType::I64, 26),
        (DType::I64, 62),
        (DType::U64, 8),
    ] {
        let draw = |at: usize| ((at as i64 + 1).wrapping_mul(0x2545_f491_4f6c_dd1d) >> (63 - bits)) | 1;
        let [a, b] = [0, 999].map(|first| Vec::from_iter((first..first + SIDE * SIDE).map(draw)));
        let term =
            |at: usize, step: usize| a[at / SIDE * SIDE + step].wrapping_mul(b[step * SIDE + at % SIDE]);
        let sums = Vec::from_iter(
            (0..SIDE * SIDE).map(|at| (0..SIDE).map(|step| term(at, step)).fold(0, i64::wrapping_add)),
        );
        let [a, b, sums] = [&a, &b, &sums].map(|values| wrapped(values, &[SIDE; 2], dtype));
        on_every_isa(
            || ops::matmul(&a, &b),
            |result| assert_eq!(bytes(result), bytes(&sums), "{dtype} {bits}"),
        );
    }
}

#[test]
fn a_product_of_picked_integer_matrices_copies_no_others() {
    let matrix = wrapped(&Vec::from_iter((0..400).map(|at| at % 13 - 6)), &[20, 20], DType::I32);
    // A copy of this stack would take terabytes.
    let stack = ops::broadcast_to(&matrix, &[1 << 30, 20, 20]).unwrap();
    let picks = wrapped(&[5, 1 << 29], &[2], DType::I64);
    let products = ops::gather_mm(&stack, &matrix, Some(&picks), None).unwrap();
    assert_eq!(values(&products), values(&ops::matmul(&matrix, &matrix).unwrap()).repeat(2));
}

#[test]
fn narrow_integers_have_the_extremes_of_int64() {
    for (dtype, shape) in [DType::I8, DType::I16]
        .into_iter()
        .flat_map(|dtype| [[3, 5000], [300, 7], [140, 130], [0, 200]].map(|shape| (dtype, shape)))
    {
        // Most values are near one end, so that a lost element shows.
        for sign in [1, -1] {
            let draw = |at: i64| sign * if at * 37 % 911 == 5 { at * 40_503 } else { 100 + at % 20 };
            let x =
                wrapped(&Vec::from_iter((0..shape[0] * shape[1]).map(|at| draw(at as i64))), &shape, dtype);
            let wide = ops::cast(&x, DType::I64).unwrap();
            for (op, axis) in [ReduceOp::Max, ReduceOp::Min].into_iter().flat_map(|op| [(op, 0), (op, 1)]) {
                if shape[axis as usize] > 0 {
                    let fold = |x| ops::reduce(op, x, Over::axes(&[axis]));
                    let expected = values(&fold(&wide).unwrap());
                    on_every_isa(|| fold(&x), |result| assert_eq!(values(result), expected));
                }
            }
        }
    }
}
