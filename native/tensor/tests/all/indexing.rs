//! Gathers and scatters along one axis of many elements, against plain loops.

use crate::common::*;
use corten::ops::{self, Index};
use corten::transforms::vjp;
use corten::{DType, Tensor};
use proptest::prelude::*;

fn shape() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![Just(1), 2..10usize, 10..40usize, 130..170usize], 2..5)
        .prop_filter("of another size", |shape| (1100..40_000).contains(&shape.iter().product::<usize>()))
}

/// From `-len` up to `len`.
fn positions(shape: &[usize], len: usize) -> Tensor {
    let scaled = ops::mul(&random(7, shape, DType::F64), len as f64 / 2.0).unwrap();
    ops::cast(&scaled, DType::I64).unwrap()
}

/// The row-major place in an array of a shape that each element of the index names.
fn places(index: &Tensor, shape: &[usize], axis: usize) -> Vec<usize> {
    let place = |(mut at, position): (usize, i64)| {
        let (mut place, mut stride) = (0, 1);
        for each in (0..shape.len()).rev() {
            let own = if each == axis {
                position.rem_euclid(shape[axis] as i64) as usize
            } else {
                at % index.shape()[each]
            };
            (place, stride, at) = (place + own * stride, stride * shape[each], at / index.shape()[each]);
        }
        place
    };
    index.to_vec().unwrap().into_iter().enumerate().map(place).collect()
}

/// `own` is the shape of the index.
fn check_along(shape: &[usize], own: &[usize], axis: usize, dtype: DType, how: [Arrangement; 2]) {
    let (x, updates, index) =
        (arranged(1, shape, dtype, how[0]), arranged(2, own, dtype, how[1]), positions(own, shape[axis]));
    let (mut replaced, mut sums, mut picked) = (values(&x), vec![0.0; x.size()], Vec::new());
    let places = places(&index, shape, axis);
    picked.extend(places.iter().map(|&place| replaced[place]));
    for (&place, update) in places.iter().zip(values(&updates)) {
        (replaced[place], sums[place]) = (update, sums[place] + update);
    }
    let gather = |x: &Tensor| ops::gather_along(x, &index, axis as i64);
    on_every_isa(|| gather(&x), |result| assert!(values(result) == picked));
    on_every_isa(
        || ops::scatter_along(&x, &index, &updates, axis as i64),
        |result| assert!(values(result) == replaced),
    );
    let pullback = vjp(|x: Vec<Tensor>| Ok(vec![gather(&x[0])?]), &[x], &[0]).unwrap().1;
    on_every_isa(
        || Ok(pullback.apply(&[Some(updates.clone())])?.remove(0)),
        |result| assert_close(result, &sums, (own[axis] as f64).sqrt()),
    );
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn along_an_axis(own in shape(), axis in 0..4usize, len in size(200), is_larger: bool, dtype in float(), how in [arrangement(), arrangement()]) {
        let axis = axis % own.len();
        let shape: Vec<usize> = (0..own.len()).map(|each| if each == axis { len } else { own[each] + usize::from(is_larger) }).collect();
        prop_assume!(shape.iter().product::<usize>() < 200_000);
        check_along(&shape, &own, axis, dtype, how);
    }
}

fn column(rows: impl Iterator<Item = i64>) -> Index {
    let rows: Vec<i64> = rows.collect();
    Index::Array(Tensor::from_slice(&rows, &[rows.len(), 1]).unwrap())
}

#[test]
fn rows_may_count_in_any_steps_or_only_seem_to() {
    let (x, columns) = (random(1, &[200, 30], DType::F32), positions(&[60, 40], 30));
    let lists: [fn(i64) -> i64; 5] = [|at| 190 - 3 * at, |_| 7, |at| at - 30, |at| at.min(58), |at| at % 2];
    for row in lists {
        let items = [column((0..60).map(row)), Index::Array(columns.clone())];
        let place = |(at, own): (usize, i64)| {
            (row(at as i64 / 40).rem_euclid(200) * 30 + own.rem_euclid(30)) as usize
        };
        let places: Vec<usize> = columns.to_vec().unwrap().into_iter().enumerate().map(place).collect();
        let (mut expected, updates) = (values(&x), random(2, columns.shape(), DType::F32));
        assert!(
            values(&ops::get(&x, &items).unwrap())
                .into_iter()
                .eq(places.iter().map(|&place| expected[place]))
        );
        places.iter().zip(values(&updates)).for_each(|(&place, update)| expected[place] = update);
        let set = || {
            let mut target = ops::copy(&x)?;
            ops::set(&mut target, &items, (&updates).into(), None).map(|()| target)
        };
        on_every_isa(set, |result| assert!(values(result) == expected));
    }
}

#[test]
fn a_late_bad_index_changes_nothing() {
    let mut bad = vec![0i64; 100 * 40];
    bad[100 * 40 - 1] = 30;
    let columns = [Tensor::from_slice(&bad, &[100, 40]).unwrap(), positions(&[100, 40], 30)];
    for (first_row, columns) in (0..).zip(columns) {
        let mut target = random(1, &[100, 30], DType::F32);
        let (before, items) = (values(&target), [column(first_row..first_row + 100), Index::Array(columns)]);
        let error = ops::set(&mut target, &items, 9.into(), None).unwrap_err();
        assert!(matches!(error, corten::Error::Index { .. }) && values(&target) == before, "{error}");
    }
}

#[test]
fn threads_share_the_columns_of_few_long_lines() {
    let how = [Arrangement::Dense; 2];
    check_along(&[4, 1030], &[6, 1030], 0, DType::F32, how);
    check_along(&[2, 3, 25, 31], &[2, 5, 24, 30], 1, DType::F64, how);
    check_along(&[3, 2100], &[140, 2100], 0, DType::F32, how);
}

#[test]
fn a_long_count_may_break_anywhere() {
    let (x, columns) = (random(1, &[33_000, 2], DType::F32), positions(&[33_000, 1], 2));
    for broken in [16_384, 16_385, 32_998] {
        let row = |at: i64| if at == broken { 5 } else { at };
        let picked = ops::get(&x, &[column((0..33_000).map(row)), Index::Array(columns.clone())]).unwrap();
        let (given, own) = (values(&x), columns.to_vec::<i64>().unwrap());
        let expected = (0..).zip(own).map(|(at, own)| given[(2 * row(at) + own.rem_euclid(2)) as usize]);
        assert!(values(&picked).into_iter().eq(expected));
    }
}

#[test]
fn rows_of_every_length_are_taken_and_joined_whole() {
    let _settings = settings();
    let lens = (1..=130)
        .flat_map(|len| [DType::I8, DType::BF16, DType::F32, DType::F64].map(|dtype| (9, len, dtype)));
    for (rows, len, dtype) in lens.chain([(3000, 401, DType::F64)]) {
        let x = ops::cast(&ops::mul(&random(1, &[rows, len], DType::F64), 50).unwrap(), dtype).unwrap();
        let (given, order) = (values(&x), Tensor::from_slice(&[8i64, 0, 3, 3, -1], &[5]).unwrap());
        let taken = ops::take(&x, &order, Some(0)).unwrap();
        let expected = [8, 0, 3, 3, rows - 1].map(|row| given[row * len..][..len].repeat(2)).concat();
        assert!(values(&ops::concat(&[taken.clone(), taken], 1).unwrap()) == expected, "{len} of {dtype}");
    }
}

#[test]
fn the_first_bad_index_is_named_on_any_number_of_threads() {
    let (_settings, mut places) = (settings(), vec![0i64; 8 * 1024]);
    (places[600], places[1024]) = (99, 77);
    let (x, index) = (random(1, &[8, 1024], DType::F32), Tensor::from_slice(&places, &[8, 1024]).unwrap());
    for threads in [1, 3] {
        corten::runtime::set_threads(threads).unwrap();
        let error = ops::scatter_along(&x, &index, &x, 0).unwrap_err();
        assert!(matches!(error, corten::Error::Index { index: 99, .. }), "{error}");
    }
}

#[test]
fn a_position_outside_its_row_does_not_reach_the_next() {
    let x = random(1, &[40, 30], DType::F32);
    for bad in [30, -31, i64::MIN, i64::MAX] {
        let index = Tensor::from_fn(&[40, 50], |at| if at == 777 { bad } else { -30 }).unwrap();
        let error = ops::gather_along(&x, &index, 1).unwrap_err();
        assert!(matches!(error, corten::Error::Index { index, .. } if index == bad), "{error}");
    }
}

#[test]
fn many_updates_fold_into_bins_of_any_number() {
    use corten::ReduceOp::{Max, Min, Sum};
    for (bins, dtype) in
        [(3, DType::I32), (4000, DType::F32), (4000, DType::U32), (30_000, DType::F64), (597, DType::I64)]
    {
        let whole = |seed, len| {
            ops::cast(&ops::round(&ops::mul(&ops::add(&random(seed, &[len], DType::F32), 2)?, 9)?, 0)?, dtype)
        };
        let (x, updates, index) =
            (whole(1, bins).unwrap(), whole(2, 70_001).unwrap(), positions(&[70_001], bins));
        for (op, fold) in [(Sum, (|a, b| a + b) as fn(f64, f64) -> f64), (Max, f64::max), (Min, f64::min)] {
            let mut expected = values(&x);
            for (place, update) in places(&index, &[bins], 0).into_iter().zip(values(&updates)) {
                expected[place] = fold(expected[place], update);
            }
            let folded = |index: &Tensor| {
                let mut result = x.clone();
                ops::set(&mut result, &[Index::Array(index.clone())], (&updates).into(), Some(op))
                    .map(|()| result)
            };
            on_every_isa(|| folded(&index), |result| assert!(values(result) == expected));
            assert!(folded(&ops::add(&index, 2).unwrap()).is_err());
        }
    }
}

#[test]
fn a_few_columns_of_many_rows_are_added_to() {
    let (x, updates) = (random(1, &[20_001, 5], DType::F64), random(2, &[20_001, 3], DType::F64));
    let mut expected = values(&x);
    for (at, update) in values(&updates).into_iter().enumerate() {
        expected[at / 3 * 5 + [4, 0, 4][at % 3]] += update;
    }
    let added = || {
        let (mut result, items) =
            (x.clone(), [Index::ALL, Index::Array(Tensor::from_slice(&[4i64, 0, -1], &[3])?)]);
        ops::set(&mut result, &items, (&updates).into(), Some(corten::ReduceOp::Sum)).map(|()| result)
    };
    on_every_isa(added, |result| assert!(values(result) == expected));
}

#[test]
fn many_updates_do_not_overflow_before_they_meet_the_old_value() {
    let updates = Tensor::from_fn(&[5000], |at| if at < 2 { 1e308 } else { 0.0 }).unwrap();
    let mut x = Tensor::from_fn(&[100], |at| if at == 0 { -1e308 } else { 0.0 }).unwrap();
    let places = [Index::Array(Tensor::from_fn(&[5000], |at| at as i64 / 50).unwrap())];
    ops::set(&mut x, &places, (&updates).into(), Some(corten::ReduceOp::Sum)).unwrap();
    assert_eq!(values(&x)[0], 1e308);
}
