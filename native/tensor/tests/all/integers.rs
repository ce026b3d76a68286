//! Integer division and powers, against 128-bit arithmetic.

use crate::common::*;
use corten::{BinaryOp, Tensor, ops};
use proptest::prelude::*;

fn check(op: BinaryOp, pairs: &[(i64, i64)], exact: impl Fn(i128, i128) -> i128) {
    let (left, right): (Vec<i64>, Vec<i64>) = pairs.iter().copied().unzip();
    let [left, right] = [left, right].map(|values| Tensor::from_slice(&values, &[pairs.len()]).unwrap());
    let expected: Vec<i64> = pairs.iter().map(|&(a, b)| exact(a.into(), b.into()) as i64).collect();
    on_every_isa(
        || ops::binary(op, &left, &right),
        |result| assert_eq!(result.to_vec::<i64>().unwrap(), expected),
    );
}

fn floored(a: i128, b: i128) -> i128 {
    (a * b.signum()).div_euclid(b.abs())
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn quotients_are_floored(pairs in prop::collection::vec(any::<(i64, i64)>(), 1..70),
                             shift in prop_oneof![0..63u32, 11..15u32], of_divisors in 0..63u32, is_near: bool) {
        let shortened = |&(a, b): &(i64, i64)| {
            let (a, b) = (a >> shift, b >> shift.max(of_divisors) | 1);
            (if is_near { (a - a.wrapping_rem(b)).saturating_sub(1) } else { a }, b)
        };
        let pairs: Vec<_> = pairs.iter().map(shortened).collect();
        check(BinaryOp::FloorDivide, &pairs, floored);
        check(BinaryOp::Mod, &pairs, |a, b| a - floored(a, b) * b);
    }

    #[test]
    fn powers_wrap(pairs in prop::collection::vec((any::<i64>(), 0..100i64), 1..70), most in 2..7i64) {
        let pairs: Vec<_> = pairs.iter().map(|&(a, b)| (a, b % most)).collect();
        check(BinaryOp::Pow, &pairs, |a, b| a.wrapping_pow(b as u32));
    }
}

#[test]
fn every_pair_of_bytes_divides_exactly() {
    let (left, right): (Vec<u8>, Vec<u8>) = (0..=255).flat_map(|a| (1..=255).map(move |b| (a, b))).unzip();
    let [a, b] = [&left, &right].map(|bytes| Tensor::from_slice(bytes, &[bytes.len()]).unwrap());
    for (op, exact) in
        [(BinaryOp::FloorDivide, u8::wrapping_div as fn(u8, u8) -> u8), (BinaryOp::Mod, u8::wrapping_rem)]
    {
        let expected: Vec<u8> = left.iter().zip(&right).map(|(&a, &b)| exact(a, b)).collect();
        on_every_isa(|| ops::binary(op, &a, &b), |result| assert!(bytes(result) == expected));
    }
}
