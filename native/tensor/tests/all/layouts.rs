//! Operations on permuted and short axes, against the same on row-major copies or plain loops.

use crate::common::*;
use corten::ops::{self, Index, Over, Pool, PoolWindows, Repetition};
use corten::transforms::vjp;
use corten::{BinaryOp, DType, ReduceOp, Result, Tensor, UnaryOp};
use proptest::prelude::*;

/// A shape, and the order in which its axes are stored.
fn permuted_shape() -> impl Strategy<Value = (Vec<usize>, Vec<usize>)> {
    let shape = prop::collection::vec(prop_oneof![1..5usize, 1..5usize, 5..40usize, 60..150usize], 2..5);
    shape.prop_filter("too large", |shape| shape.iter().product::<usize>() < 60_000).prop_flat_map(|shape| {
        let order = Just((0..shape.len()).collect::<Vec<_>>()).prop_shuffle();
        (Just(shape), order)
    })
}

fn stored(seed: u64, shape: &[usize], order: &[usize], dtype: DType) -> Tensor {
    let x = random(seed, &order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>(), DType::F64);
    let back: Vec<i64> =
        (0..shape.len()).map(|axis| order.iter().position(|&each| each == axis).unwrap() as i64).collect();
    ops::transpose(&ops::cast(&ops::mul(&x, 20).unwrap(), dtype).unwrap(), Some(&back)).unwrap()
}

fn dtypes() -> impl Strategy<Value = DType> {
    prop::sample::select(&[DType::F32, DType::F64, DType::BF16, DType::I8, DType::I64])
}

/// The coordinates of a row-major index.
fn coordinates(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut all = shape.to_vec();
    all.iter_mut().rev().for_each(|len| (*len, index) = (index % *len, index / *len));
    all
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn sizes_add_up_along_any_axes((shape, order) in permuted_shape(), dtype in float(), folded in 0..16usize) {
        let x = stored(1, &shape, &order, dtype);
        let (axes, kept): (Vec<usize>, Vec<usize>) = (0..shape.len()).partition(|axis| folded >> axis & 1 == 1);
        let mut sums = vec![0.0; kept.iter().map(|&axis| shape[axis]).product()];
        for (index, value) in values(&x).into_iter().enumerate() {
            let at = coordinates(index, &shape);
            sums[kept.iter().fold(0, |result, &axis| result * shape[axis] + at[axis])] += value.abs();
        }
        let largest = sums.iter().copied().fold(0.0, f64::max);
        prop_assume!(dtype != DType::F16 || largest < 65e3);
        let axes: Vec<i64> = axes.iter().map(|&axis| axis as i64).collect();
        on_every_isa(|| ops::vector_norm(&x, 1.0, Over::axes(&axes)), |result| assert_close(result, &sums, 4.0 * largest));
    }

    #[test]
    fn a_copy_has_every_element_in_its_place((shape, order) in permuted_shape(), dtype in dtypes()) {
        let x = stored(1, &shape, &order, dtype);
        let memory = values(&ops::transpose(&x, Some(&order.iter().map(|&axis| axis as i64).collect::<Vec<_>>())).unwrap());
        let element = |index| {
            let at = coordinates(index, &shape);
            memory[order.iter().fold(0, |position, &axis| position * shape[axis] + at[axis])]
        };
        let expected: Vec<f64> = (0..x.size()).map(element).collect();
        on_every_isa(|| ops::copy(&x), |copy| assert!(values(copy) == expected));
    }

    #[test]
    fn repeated_elements_are_in_their_places((shape, order) in permuted_shape(), dtype in dtypes(), is_tiled: bool,
                                             counts in prop::collection::vec(prop_oneof![Just(1), 1..4usize], 4)) {
        let (x, counts) = (stored(1, &shape, &order, dtype), &counts[..shape.len()]);
        prop_assume!(x.size() * counts.iter().product::<usize>() < 50_000);
        let how = if is_tiled { Repetition::Tile } else { Repetition::Repeat };
        let result = how.by_counts(&x, &counts.iter().map(|&count| count as i64).collect::<Vec<_>>()).unwrap();
        let (given, sizes): (_, Vec<_>) = (values(&x), shape.iter().zip(counts).map(|(len, count)| len * count).collect());
        let element = |index| {
            let at = coordinates(index, &sizes);
            let source = |axis: usize| if is_tiled { at[axis] % shape[axis] } else { at[axis] / counts[axis] };
            given[(0..shape.len()).fold(0, |position, axis| position * shape[axis] + source(axis))]
        };
        prop_assert_eq!(result.shape(), &sizes);
        prop_assert!(values(&result).into_iter().eq((0..result.size()).map(element)));
    }

    #[test]
    fn results_do_not_depend_on_the_order_in_memory((shape, order) in permuted_shape(), dtype in dtypes(), axis in 0..4usize) {
        let (axis, mut narrow) = (axis % shape.len(), shape.clone());
        narrow[axis] = 1;
        let inputs = [stored(1, &shape, &order, dtype), stored(2, &shape, &order, dtype), random(3, &narrow, DType::F32), random(4, &shape[shape.len() - 1..], dtype)];
        let axis = axis as i64;
        let compute = |x: &[Tensor]| -> Result<Tensor> {
            let mask = ops::binary(BinaryOp::Lt, &x[0], &x[1])?;
            let mut results = vec![
                ops::unary(UnaryOp::Sin, &x[0])?,
                ops::select(&mask, &ops::mul(&x[0], &x[2])?, &ops::sub(&x[3], &x[1])?)?,
                ops::concat(&[x[0].clone(), x[1].clone(), x[0].clone()], axis)?,
                ops::reduce(ReduceOp::Max, &x[0], Over::axes(&[axis]))?,
                ops::get(&x[0], &[Index::Array(mask.clone())])?,
                ops::nonzero(&mask)?,
            ];
            if dtype.is_inexact() {
                let sizes = &vec![2; shape.len() - 1][..(shape.len() - 1).min(2)];
                results.push(ops::pool(Pool::Max, &x[0], PoolWindows { kernel: sizes, stride: &[1], padding: &[1], ceil: false })?);
            }
            ops::concat(&results.iter().map(|x| ops::reshape(&ops::cast(x, DType::F64)?, &[-1])).collect::<Result<Vec<_>>>()?, 0)
        };
        let copies = inputs.each_ref().map(|x| ops::copy(x).unwrap());
        on_every_isa(|| compute(&inputs), |result| assert!(bytes(result) == bytes(&compute(&copies).unwrap())));
    }

    #[test]
    fn indexing_equals_its_loops((shape, order) in permuted_shape(), axis in 0..4usize) {
        let (axis, x) = (axis % shape.len(), stored(1, &shape, &order, DType::I64));
        let positions = ops::binary(BinaryOp::Mod, &stored(2, &shape, &order, DType::I64), shape[axis] as i64).unwrap();
        let (given, named, inner) = (values(&x), values(&positions), shape[axis + 1..].iter().product::<usize>());
        let place = |index: usize, to: f64| index - index / inner % shape[axis] * inner + to as usize * inner;
        let expected: Vec<f64> = (0..x.size()).map(|index| given[place(index, named[index])]).collect();
        on_every_isa(|| ops::take_along_axis(&x, &positions, axis as i64), |result| assert!(values(result) == expected));

        let line = ops::binary(BinaryOp::Mod, &stored(3, &shape[axis..=axis], &[0], DType::I64), shape[axis] as i64).unwrap();
        let (mut sums, named) = (given.clone(), values(&line));
        (0..x.size()).for_each(|index| sums[place(index, named[index / inner % shape[axis]])] += given[index]);
        let items = [vec![Index::ALL; axis], vec![Index::Array(line)]].concat();
        for dtype in [DType::I64, DType::F32] {
            let added = || {
                let mut target = ops::cast(&x, dtype)?;
                ops::set(&mut target, &items, (&x).into(), Some(ReduceOp::Sum)).map(|()| target)
            };
            on_every_isa(added, |result| assert!(values(result) == sums));
        }

        let places = (0..x.size()).filter(|&index| given[index] != 0.0);
        let expected: Vec<f64> = places.flat_map(|index| coordinates(index, &shape)).map(|at| at as f64).collect();
        on_every_isa(|| ops::nonzero(&x), |result| assert!(values(result) == expected));
    }
}

/// Large arrays take one pass, and their rows the separate operations.
#[test]
fn a_long_axis_is_padded_as_a_short_one_is() {
    for (len, widths) in [(100, [3, 0]), (128, [0, 5]), (130, [300, 129])] {
        let x = ops::iota(len as usize).unwrap();
        let padded = |how| ops::pad(&x, &[widths], how).unwrap().to_vec::<i64>().unwrap();
        let expected =
            |source: &dyn Fn(i64) -> i64| (-widths[0]..len + widths[1]).map(source).collect::<Vec<_>>();
        assert_eq!(padded(ops::Padding::Edge), expected(&|at| at.clamp(0, len - 1)));
        assert_eq!(padded(ops::Padding::Wrap), expected(&|at| at.rem_euclid(len)));
        assert_eq!(
            padded(ops::Padding::Reflect),
            expected(&|at| len - 1 - (at.rem_euclid(2 * len - 2) - len + 1).abs())
        );
    }
}

#[test]
fn composed_operations_and_their_gradients_do_not_depend_on_the_size() {
    let functions: [fn(&Tensor) -> Result<Tensor>; 9] = [
        |x| ops::clip(x, Some((-1).into()), Some(6.into())),
        ops::selu,
        |x| ops::normalize(x, 2.0, 1, 1e-12),
        |x| ops::mul(x, &ops::log_sum_exp(&ops::expand_dims(x, &[2])?, Over::axes(&[2]))?),
        |x| ops::mul(x, &ops::is_close(x, &ops::unary(UnaryOp::Round, x)?, 0.01, 0.1, false)?),
        ops::soft_sign,
        |x| ops::nan_to_num(&ops::unary(UnaryOp::Log, x)?, 3.0, None, None),
        |x| ops::unary(UnaryOp::Gelu, x),
        |x| ops::binary(BinaryOp::Atan2, x, &ops::unary(UnaryOp::Cos, x)?),
    ];
    for (dtype, order) in [(DType::F32, [0, 1]), (DType::F32, [1, 0]), (DType::BF16, [0, 1])] {
        let x = stored(1, &[2, 70_000], &order, dtype);
        for function in functions {
            let both = |x: &Tensor| {
                let (results, pullback) =
                    vjp(|x: Vec<Tensor>| Ok(vec![function(&x[0])?]), std::slice::from_ref(x), &[0])?;
                ops::concat(&[results[0].clone(), pullback.apply(&[Some(x.clone())])?.remove(0)], 1)
            };
            let _settings = settings();
            let rows: Vec<Tensor> =
                ops::split(&x, 2, 0).unwrap().iter().map(|row| both(row).unwrap()).collect();
            assert_close(&both(&x).unwrap(), &values(&ops::concat(&rows, 0).unwrap()), 0.0);
        }
    }
}

#[test]
fn pictures_change_between_planes_and_pixels() {
    for dtype in [DType::I8, DType::BF16, DType::F32, DType::F64] {
        for shape in [[2, 3, 1501], [2, 1501, 3]] {
            let x = stored(1, &shape, &[0, 2, 1], dtype);
            let lying = values(&ops::swap_axes(&x, 1, 2).unwrap());
            let element = |index| {
                let at = coordinates(index, &shape);
                lying[(at[0] * shape[2] + at[2]) * shape[1] + at[1]]
            };
            let expected: Vec<f64> = (0..x.size()).map(element).collect();
            on_every_isa(|| ops::copy(&x), |result| assert_close(result, &expected, 0.0));
        }
    }
}

#[test]
fn each_example_has_its_own_short_row() {
    for ([rows, len], dtype) in [([70, 16], DType::F32), ([1100, 3], DType::BF16), ([9, 300], DType::F32)] {
        let (x, gates) = (random(1, &[5, rows, len], DType::F32), random(2, &[5, 1, len], dtype));
        let own = values(&gates);
        let product = |(at, x): (usize, f64)| x * own[at / (rows * len) * len + at % len];
        let expected: Vec<f64> = values(&x).into_iter().enumerate().map(product).collect();
        on_every_isa(|| ops::mul(&x, &gates), |result| assert_close(result, &expected, 0.0));
    }
}

#[test]
fn a_number_for_each_row_serves_any_operand_and_dtype() {
    for (shape, dtype) in [([70, 100], DType::I32), ([130, 2500], DType::I64), ([3, 1024], DType::F32)] {
        let whole = |seed, shape: &[usize]| {
            ops::cast(&ops::mul(&random(seed, shape, DType::F32), 1000).unwrap(), DType::I32).unwrap()
        };
        let (x, column) = (
            ops::cast(&whole(1, &shape), dtype).unwrap(),
            ops::cast(&whole(2, &[shape[0], 1]), dtype).unwrap(),
        );
        let (all, numbers) = (values(&x), values(&column));
        let differences = |sign: f64| {
            (0..all.len()).map(|at| sign * (all[at] - numbers[at / shape[1]])).collect::<Vec<_>>()
        };
        on_every_isa(|| ops::sub(&x, &column), |result| assert!(values(result) == differences(1.0)));
        on_every_isa(|| ops::sub(&column, &x), |result| assert!(values(result) == differences(-1.0)));
        let from_three: Vec<f64> = all.iter().map(|value| 3.0 - value).collect();
        on_every_isa(
            || ops::binary_reversed(BinaryOp::Sub, &x, 3),
            |result| assert!(values(result) == from_three),
        );
    }
}

#[test]
fn a_running_products_gradient_fits_where_its_partial_products_do_not() {
    let gradient = |factors: &[f32], cotangents: &[f32]| {
        let [x, g] = [factors, cotangents].map(|own| Tensor::from_slice(own, &[own.len()]).unwrap());
        let products = |x: Vec<Tensor>| Ok(vec![ops::scan(ReduceOp::Prod, &x[0], ops::Scan::along(0))?]);
        values(&vjp(products, &[x], &[0]).unwrap().1.apply(&[Some(g)]).unwrap()[0])
    };
    let (large, of_last) = (2f32.powi(100), [vec![0.0; 23], vec![1.0]].concat());
    for first in [large, large.recip()] {
        let factors = [[first; 12], [first.recip(); 12]].concat();
        let expected: Vec<f64> = factors.iter().map(|factor| factor.recip().into()).collect();
        assert_eq!(gradient(&factors, &of_last), expected);
    }
    assert!(gradient(&[vec![0.0], vec![2.0; 1100]].concat(), &[1.0; 1101])[1..] == [0.0; 1100]);
}

#[test]
fn a_running_product_has_the_gradient_of_its_terms_even_at_zeros() {
    let (rows, len) = (300, 9);
    let x = ops::unary(UnaryOp::Round, &random(1, &[len, rows], DType::F32)).unwrap();
    let g = random(2, &[len, rows], DType::F32);
    let (factors, cotangents) = (values(&x), values(&g));
    for reverse in [false, true] {
        let reaches = |from: usize, to: usize| if reverse { from >= to } else { from <= to };
        let slope = |own: usize, row: usize| -> f64 {
            let others = |result: usize| {
                (0..len)
                    .filter(|&at| at != own && reaches(at, result))
                    .map(|at| factors[at * rows + row])
                    .product::<f64>()
            };
            (0..len)
                .filter(|&result| reaches(own, result))
                .map(|result| cotangents[result * rows + row] * others(result))
                .sum()
        };
        let expected: Vec<f64> = (0..len * rows).map(|at| slope(at / rows, at % rows)).collect();
        let products = |x: Vec<Tensor>| {
            Ok(vec![ops::scan(ReduceOp::Prod, &x[0], ops::Scan { reverse, ..ops::Scan::along(0) })?])
        };
        let gradient =
            || Ok(vjp(products, std::slice::from_ref(&x), &[0])?.1.apply(&[Some(g.clone())])?.remove(0));
        on_every_isa(gradient, |result| assert_close(result, &expected, 1.0));
    }
}

#[test]
fn bounds_and_comparisons_equal_their_loops_at_any_size() {
    for (len, dtype) in [1, 15, 37, 9000, 66_000]
        .into_iter()
        .flat_map(|len| [DType::BF16, DType::F32, DType::F64, DType::I64].map(|dtype| (len, dtype)))
    {
        let [x, y] = [1, 2].map(|seed| stored(seed, &[len], &[0], dtype));
        let (left, right) = (values(&x), values(&y));
        let check = |compute: &dyn Fn() -> Result<Tensor>, each: fn(f64, f64) -> f64| {
            let expected: Vec<f64> = left.iter().zip(&right).map(|(&a, &b)| each(a, b)).collect();
            on_every_isa(compute, |result| assert!(values(result) == expected, "{len} of {dtype}"));
        };
        check(&|| ops::clip(&x, Some((-7).into()), Some((&y).into())), |a, b| a.max(-7.0).min(b));
        check(&|| ops::binary(BinaryOp::Lt, &x, &y), |a, b| (a < b).into());
        check(&|| ops::binary(BinaryOp::Gte, &x, 3), |a, _| (a >= 3.0).into());
        check(&|| ops::unary(UnaryOp::Sign, &x), |a, _| if a == 0.0 { a } else { a.signum() });
        if dtype.is_inexact() {
            let odd = ops::div(&ops::unary(UnaryOp::Trunc, &x).unwrap(), 0).unwrap();
            check(&|| ops::nan_to_num(&odd, 0.0, Some(1.0), Some(-1.0)), |a, _| a.trunc().clamp(-1.0, 1.0));
            check(&|| ops::nan_to_num(&odd, 0.0, Some(1.0), Some(-2.0)), |a, _| {
                if a <= -1.0 { -2.0 } else { a.trunc().min(1.0) }
            });
        }
    }
}

#[test]
fn clipping_to_numbers_gives_the_bits_of_a_maximum_and_a_minimum() {
    let layouts = [Arrangement::Dense, Arrangement::Offset, Arrangement::Transposed, Arrangement::Broadcast];
    let dtypes = [DType::F32, DType::F64, DType::BF16, DType::I8, DType::I64];
    for (at, shape) in [[1, 1], [3, 7], [0, 4], [130, 301]].into_iter().cycle().take(20).enumerate() {
        let (x, dtype) = (arranged(1, &shape, DType::F32, layouts[at / 4 % 4]), dtypes[at % 5]);
        // Signed zeros, and the NaNs of 0 / 0.
        let whole = ops::unary(UnaryOp::Trunc, &x).unwrap();
        let odd = ops::mul(&ops::div(&whole, &whole).unwrap(), &x).unwrap();
        for (x, bounds) in [
            (&x, [-1.0, 1.0]),
            (&whole, [0.0, 0.0]),
            (&odd, [1.0, -1.0]),
            (&odd, [-2.0, 1.0]),
            (&x, [f64::NAN, 1.0]),
        ] {
            let x = ops::cast(x, dtype).unwrap();
            let [low, high] = bounds.map(|bound| Tensor::scalar(bound, dtype).unwrap());
            let expected = bytes(&ops::minimum(&ops::maximum(&x, &low).unwrap(), &high).unwrap());
            let clipped = || ops::clip(&x, Some((&low).into()), Some((&high).into()));
            on_every_isa(clipped, |result| {
                assert!(bytes(result) == expected, "{shape:?} of {dtype} to {bounds:?}")
            });
        }
    }
}

#[test]
fn values_that_are_not_finite_are_replaced_in_any_layout() {
    let odd = [f64::NAN, f64::INFINITY, -0.0, f64::NEG_INFINITY, 1.5, -f64::NAN, -3.0];
    let mended = [7.0, -9.0, -0.0, 9.0, 1.5, 7.0, -3.0];
    for dtype in [DType::F32, DType::F64, DType::F16, DType::BF16] {
        for shape in [[1, 1], [3, 5], [130, 301]] {
            let [x, expected] = [odd, mended].map(|cycle| {
                let rows = ops::cast(&Tensor::from_fn(&shape, |at| cycle[at % 7]).unwrap(), dtype).unwrap();
                [ops::transpose(&rows, None).unwrap(), ops::flip(&rows, &[1]).unwrap(), rows]
            });
            for (x, expected) in x.iter().zip(&expected) {
                on_every_isa(
                    || ops::nan_to_num(x, 7.0, Some(-9.0), Some(9.0)),
                    |result| assert!(bytes(result) == bytes(expected), "{shape:?} of {dtype}"),
                );
            }
        }
    }
}

#[test]
fn a_row_that_all_share_reaches_every_column() {
    for ([rows, width], dtype) in [
        ([17, 64], DType::F32),
        ([701, 77], DType::F32),
        ([333, 130], DType::F64),
        ([9001, 2], DType::F32),
        ([4099, 7], DType::F64),
        ([2000, 31], DType::BF16),
    ] {
        let (x, both) = (random(1, &[rows, width], dtype), random(2, &[2, width], dtype));
        let row = ops::get(&both, &[ops::Index::At(1)]).unwrap();
        let spread = ops::copy(&ops::broadcast_to(&row, x.shape()).unwrap()).unwrap();
        let mask = ops::binary(BinaryOp::Gt, &x, 0).unwrap();
        for kind in 0..3 {
            let with = |row: &Tensor| match kind {
                0 => ops::sub(row, &x),
                1 => ops::binary(BinaryOp::Lt, &x, row),
                _ => ops::select(&mask, row, 3),
            };
            let expected = bytes(&with(&spread).unwrap());
            on_every_isa(|| with(&row), |result| assert!(bytes(result) == expected, "{rows} of {width}"));
        }
    }
}

#[test]
fn sixteen_bit_sums_and_squares_are_those_of_float32_rounded() {
    for (shape, dtype) in
        [([3, 9000], DType::BF16), ([300, 20], DType::BF16), ([140, 70], DType::BF16), ([5, 37], DType::F16)]
    {
        let x = random(1, &shape, dtype);
        let functions: [fn(&Tensor) -> Result<Tensor>; 3] = [
            |x| ops::sum(x, Over::axes(&[0])),
            |x| ops::sum(x, Over::axes(&[1])),
            |x| ops::unary(UnaryOp::Square, x),
        ];
        for function in functions {
            let wide = || ops::cast(&function(&ops::cast(&x, DType::F32)?)?, dtype);
            on_every_isa(
                || function(&x),
                |result| assert!(bytes(result) == bytes(&wide().unwrap()), "{shape:?}"),
            );
        }
    }
}

#[test]
fn another_dtype_sees_the_same_bytes_wherever_they_start() {
    for (len, start) in [16usize, 48, 400].into_iter().flat_map(|len| (0..9).map(move |start| (len, start))) {
        for total in [start + len, start + len + 3, (start + len).next_multiple_of(8)] {
            let all: Vec<u8> = (0..total).map(|at| (at * 7 % 61) as u8).collect();
            let whole = Tensor::from_slice(&all, &[total]).unwrap();
            let part = ops::as_strided(&whole, &[len], &[1], start as i64).unwrap();
            for dtype in [DType::I8, DType::I16, DType::I32, DType::I64] {
                let seen = ops::bitcast(&part, dtype).unwrap();
                assert_eq!(bytes(&seen), all[start..start + len]);
                let doubled: Vec<u8> = all[start..start + len].iter().map(|byte| 2 * byte).collect();
                assert_eq!(bytes(&ops::add(&seen, &seen).unwrap()), doubled);
            }
        }
    }
}

#[test]
fn columns_are_taken_from_a_transposed_matrix() {
    let x = stored(1, &[37, 11], &[1, 0], DType::F32);
    let picks = [10i64, 0, -2, 3, 3];
    let taken = ops::take(&x, &Tensor::from_slice(&picks, &[5]).unwrap(), Some(1)).unwrap();
    let all = values(&x);
    let expected = all.chunks(11).flat_map(|row| picks.map(|at| row[at.rem_euclid(11) as usize]));
    assert_eq!((taken.shape(), values(&taken)), (&[37, 5][..], expected.collect()));
    assert!(ops::take(&x, &Tensor::from_slice(&[11i64], &[1]).unwrap(), Some(1)).is_err());
}

#[test]
fn short_rows_meet_rows_and_numbers_that_lie_any_way() {
    use Arrangement::*;
    for (width, how) in
        [3, 8, 16, 17, 85].into_iter().flat_map(|width| [Dense, Offset, Broadcast].map(|how| (width, how)))
    {
        let backwards = [Index::Slice { start: None, stop: None, step: -1 }];
        let x = arranged(1, &[700, width], DType::F32, how);
        for other in [[700, 1], [700, width], [1, width]].map(|shape| random(2, &shape, DType::F32)) {
            for (x, other) in [
                (ops::get(&x, &backwards).unwrap(), other.clone()),
                (x.clone(), ops::get(&other, &backwards).unwrap()),
            ] {
                let spread = values(&ops::broadcast_to(&other, x.shape()).unwrap());
                let expected: Vec<f64> = values(&x).iter().zip(spread).map(|(a, b)| a - b).collect();
                on_every_isa(|| ops::sub(&x, &other), |result| assert_close(result, &expected, 0.0));
            }
        }
    }
}

#[test]
fn wide_columns_and_ragged_rows_are_folded_whole() {
    for ([rows, width], dtype) in
        [([7, 9001], DType::F32), ([133, 4100], DType::F64), ([301, 105], DType::F32), ([6, 63], DType::F64)]
    {
        let x = ops::add(&ops::mul(&random(1, &[rows, width], dtype), 0.01).unwrap(), 1).unwrap();
        let all = values(&x);
        for (axis, op) in [0, 1]
            .into_iter()
            .flat_map(|axis| [ReduceOp::Sum, ReduceOp::Prod, ReduceOp::Max].map(|op| (axis, op)))
        {
            let (count, len, apart, step) =
                if axis == 0 { (width, rows, 1, width) } else { (rows, width, width, 1) };
            let fold = |at: usize| {
                let line = all[at * apart..].iter().step_by(step).take(len);
                match op {
                    ReduceOp::Sum => line.sum(),
                    ReduceOp::Prod => line.product(),
                    _ => line.copied().fold(f64::MIN, f64::max),
                }
            };
            let expected: Vec<f64> = (0..count).map(fold).collect();
            let scale = if op == ReduceOp::Max { 0.0 } else { 4.0 * len as f64 };
            on_every_isa(
                || ops::reduce(op, &x, Over::axes(&[axis])),
                |result| assert_close(result, &expected, scale),
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn slices_are_set_in_any_order_of_memory_and_seen_by_no_other_array((shape, order) in permuted_shape(), dtype in dtypes(), axis in 0..4usize,
                                                                      step in prop::sample::select(&[-2i64, -1, 1, 3]), is_shared: bool) {
        let (mut x, axis) = (stored(1, &shape, &order, dtype), axis % shape.len());
        let (mut expected, kept) = (values(&x), is_shared.then(|| x.clone()));
        let before = expected.clone();
        for (seed, item) in [(2, Index::Slice { start: None, stop: None, step }), (3, Index::At(-1))] {
            let items: Vec<Index> = std::iter::repeat_n(Index::ALL, axis).chain([item]).collect();
            let places = ops::get(&Tensor::from_fn(&shape, |at| at as i64).unwrap(), &items).unwrap();
            let news = ops::cast(&ops::mul(&random(seed, places.shape(), DType::F32), 20).unwrap(), dtype).unwrap();
            values(&places).into_iter().zip(values(&news)).for_each(|(place, new)| expected[place as usize] = new);
            ops::set(&mut x, &items, (&news).into(), None).unwrap();
            prop_assert!(x.shape() == shape && values(&x) == expected);
        }
        prop_assert!(kept.is_none_or(|kept| values(&kept) == before));
    }

    #[test]
    fn any_axis_is_taken_from_any_order_of_memory((shape, order) in permuted_shape(), dtype in dtypes(), axis in 0..4usize) {
        let (x, axis) = (stored(1, &shape, &order, dtype), (axis % shape.len()) as i64);
        let take = |x: &Tensor| values(&ops::take(x, &Tensor::from_slice(&[-1i64, 0, 0], &[3]).unwrap(), Some(axis)).unwrap());
        prop_assert!(take(&x) == take(&ops::contiguous(&x).unwrap()));
    }
}

#[test]
fn rows_that_lie_apart_are_folded_without_their_neighbours() {
    for (len, dtype) in [3, 4, 13, 17, 143, 1030]
        .into_iter()
        .flat_map(|len| [DType::F32, DType::F64].map(|dtype| (len, dtype)))
    {
        let spoiled =
            ops::pad(&random(1, &[301, len], dtype), &[[1, 2]], ops::Padding::Constant(f64::NAN.into()))
                .unwrap();
        let x = ops::get(&spoiled, &[Index::ALL, Index::Slice { start: Some(1), stop: Some(-2), step: 1 }])
            .unwrap();
        for (op, fold) in [(ReduceOp::Sum, (|a, b| a + b) as fn(f64, f64) -> f64), (ReduceOp::Min, f64::min)]
        {
            let expected: Vec<f64> =
                values(&x).chunks(len).map(|row| row.iter().copied().reduce(fold).unwrap()).collect();
            on_every_isa(
                || ops::reduce(op, &x, Over::axes(&[1])),
                |result| assert_close(result, &expected, len as f64),
            );
        }
    }
}

#[test]
fn narrow_matrices_are_transposed_past_each_block_size() {
    for ([rows, columns], dtype) in [[8, 8], [65, 9], [9, 131], [333, 257]]
        .into_iter()
        .flat_map(|shape| [DType::I8, DType::BF16].map(|dtype| (shape, dtype)))
    {
        let x = stored(1, &[5, rows, columns], &[0, 1, 2], dtype);
        let all = values(&x);
        let source = |at: usize| {
            all[at / (rows * columns) * rows * columns + at % rows * columns + at / rows % columns]
        };
        let expected: Vec<f64> = (0..x.size()).map(source).collect();
        on_every_isa(|| ops::copy(&ops::swap_axes(&x, 1, 2)?), |result| assert!(values(result) == expected));
    }
}

#[test]
fn planes_and_pixels_are_padded_along_both_axes() {
    for ([planes, height, width, channels], dtype) in
        [([9, 7, 45, 1], DType::F32), ([31, 40, 61, 1], DType::I8), ([2, 30, 33, 5], DType::F64)]
    {
        let x = stored(1, &[planes, height, width, channels], &[0, 1, 2, 3], dtype);
        let (all, mut expected) = (values(&x), Vec::new());
        let mirrored = |at: i64, len: usize| (len as i64 - 1 - (at.abs() - len as i64 + 1).abs()) as usize;
        for (plane, line) in
            (0..planes).flat_map(|plane| (-2..height as i64 + 1).map(move |line| (plane, line)))
        {
            for column in -1..width as i64 + 3 {
                let pixel = (plane * height + mirrored(line, height)) * width + mirrored(column, width);
                expected.extend_from_slice(&all[pixel * channels..][..channels]);
            }
        }
        on_every_isa(
            || ops::pad(&x, &[[2, 1], [1, 3], [0, 0]], ops::Padding::Reflect),
            |result| assert!(values(result) == expected),
        );
    }
}

#[test]
fn pixels_are_resized_by_their_nearest() {
    for ([height, width], [lines, columns], dtype) in
        [([37, 90], [21, 47], DType::F32), ([20, 19], [65, 200], DType::I8)]
    {
        let x = stored(1, &[2, height, width, 3], &[0, 1, 2, 3], dtype);
        let (all, mut expected) = (values(&x), Vec::new());
        for (image, line) in (0..2).flat_map(|image| (0..lines).map(move |line| (image, line))) {
            for column in 0..columns {
                let pixel = (image * height + line * height / lines) * width + column * width / columns;
                expected.extend_from_slice(&all[3 * pixel..][..3]);
            }
        }
        on_every_isa(
            || ops::resize(&x, lines as i64, columns as i64, ops::Resampling::Nearest),
            |result| assert!(values(result) == expected),
        );
    }
}

#[test]
fn a_mirrored_picture_keeps_its_colours_in_order() {
    for (dtype, [height, width]) in [(DType::I8, [3, 700]), (DType::F32, [130, 97]), (DType::BF16, [5, 12])] {
        let x = stored(1, &[height, width, 3], &[0, 1, 2], dtype);
        let given = values(&x);
        let expected: Vec<f64> =
            given.chunks(3 * width).flat_map(|line| line.chunks(3).rev().flatten().copied()).collect();
        on_every_isa(|| ops::copy(&ops::flip(&x, &[1])?), |copy| assert!(values(copy) == expected));
    }
}

#[test]
fn padded_and_repeated_pixels_have_the_gradients_of_planes() {
    let functions: [fn(&Tensor) -> Result<Tensor>; 4] = [
        |x| ops::pad(x, &[[2, 1], [1, 3]], ops::Padding::Reflect),
        |x| ops::pad(x, &[[0, 2], [-1, 3]], ops::Padding::Edge),
        |x| ops::pad(x, &[[1, 1], [2, 0], [0, 1]], ops::Padding::Constant(1.into())),
        |x| Repetition::Repeat.by_counts(x, &[1, 2, 1, 3]),
    ];
    let pixels = stored(1, &[2, 17, 9, 11], &[0, 2, 3, 1], DType::F32);
    for function in functions {
        let gradient = |x: &Tensor| {
            let (results, pullback) =
                vjp(|x: Vec<Tensor>| Ok(vec![function(&x[0])?]), std::slice::from_ref(x), &[0])?;
            Ok(pullback.apply(&[Some(results[0].clone())])?.remove(0))
        };
        let expected: Result<Tensor> = gradient(&ops::contiguous(&pixels).unwrap());
        let expected = values(&expected.unwrap());
        on_every_isa(|| gradient(&pixels), |result| assert_close(result, &expected, 100.0));
    }
}
