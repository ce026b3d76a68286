//! Convolution and pooling, and their gradients, against plain loops in f64.

use crate::common::*;
use corten::ops::{self, Convolution, Pool, PoolWindows};
use corten::transforms::vjp;
use corten::{DType, Grid, Result, Tensor};
use proptest::prelude::*;

#[derive(Clone, Copy, Debug)]
struct Axis {
    len: usize,
    size: usize,
    stride: usize,
    dilation: usize,
    padding: [i64; 2],
}

impl Axis {
    fn places(self) -> i64 {
        let room = self.len as i64 + self.padding[0] + self.padding[1]
            - ((self.size - 1) * self.dilation + 1) as i64;
        room.div_euclid(self.stride as i64) + 1
    }
}

fn axis(longest: usize) -> impl Strategy<Value = Axis> {
    (2..=longest, 1..5usize, 1..4usize, 1..3usize, [-1..4i64, -1..4i64])
        .prop_map(|(len, size, stride, dilation, padding)| Axis { len, size, stride, dilation, padding })
        .prop_filter("the window must fit", |axis| axis.places() > 0)
}

fn axes() -> impl Strategy<Value = Vec<Axis>> {
    use prop::collection::vec;
    prop_oneof![vec(axis(700), 1), vec(axis(45), 2), vec(axis(45), 2), vec(axis(8), 3)]
}

/// Large windows, strides and long lines.
fn wide_axes() -> impl Strategy<Value = Vec<Axis>> {
    let wide = |longest: usize, largest: usize| {
        (largest..=longest, 1..largest, prop_oneof![1..3usize, 3..13usize], 0..40i64).prop_map(
            |(len, size, stride, padding)| Axis { len, size, stride, dilation: 1, padding: [padding; 2] },
        )
    };
    prop_oneof![prop::collection::vec(wide(3000, 90), 1), prop::collection::vec(wide(40, 12), 2)]
}

fn list(axes: &[Axis], field: impl Fn(&Axis) -> i64) -> Vec<i64> {
    axes.iter().map(field).collect()
}

fn shape(leading: [usize; 2], axes: &[Axis], field: impl Fn(&Axis) -> usize) -> Vec<usize> {
    leading.into_iter().chain(axes.iter().map(field)).collect()
}

/// Every place, tap and element that meet, as row-major indices.
fn meetings(axes: &[Axis]) -> Vec<[usize; 3]> {
    axes.iter().fold(vec![[0; 3]], |outer, axis| {
        let (places, mut all) = (axis.places() as usize, Vec::new());
        for [place, tap, element] in outer {
            for (at, step) in (0..places).flat_map(|at| (0..axis.size).map(move |step| (at, step))) {
                let read = (at * axis.stride + step * axis.dilation) as i64 - axis.padding[0];
                if (0..axis.len as i64).contains(&read) {
                    all.push([
                        place * places + at,
                        tap * axis.size + step,
                        element * axis.len + read as usize,
                    ]);
                }
            }
        }
        all
    })
}

fn convolve(x: &Tensor, weight: &Tensor, axes: &[Axis], groups: usize) -> Result<Tensor> {
    let how = Convolution {
        stride: &list(axes, |axis| axis.stride as i64),
        padding: [&list(axes, |axis| axis.padding[0]), &list(axes, |axis| axis.padding[1])],
        kernel_dilation: &list(axes, |axis| axis.dilation as i64),
        input_dilation: &[1],
        groups: groups as i64,
        flip: false,
    };
    ops::convolve(x, weight, how, Default::default())
}

fn check_convolution(
    axes: &[Axis],
    [batch, groups, channels, filters]: [usize; 4],
    dtype: DType,
    how: Arrangement,
) {
    let of_cotangent = if matches!(how, Arrangement::ChannelsLast) { how } else { Arrangement::Dense };
    let terms = [
        arranged(1, &shape([batch, groups * channels], axes, |axis| axis.len), dtype, how),
        arranged(2, &shape([groups * filters, channels], axes, |axis| axis.size), dtype, how),
        arranged(
            3,
            &shape([batch, groups * filters], axes, |axis| axis.places() as usize),
            dtype,
            of_cotangent,
        ),
    ];
    let [plane, taps, places] = terms.each_ref().map(|term| term.shape()[2..].iter().product::<usize>());
    let (given, meetings) = (terms.each_ref().map(values), meetings(axes));
    let mut expected = terms.each_ref().map(|term| vec![0.0; term.size()]);
    // Indexing a `Vec` is a call in the tests' build.
    let (given, sums) = (given.each_ref().map(Vec::as_slice), expected.each_mut().map(Vec::as_mut_slice));
    for (image, filter) in
        (0..batch * groups).flat_map(|image| (0..filters).map(move |filter| (image, filter)))
    {
        for channel in 0..channels {
            for &[place, tap, element] in &meetings {
                let x = (image * channels + channel) * plane + element;
                let w = ((image % groups * filters + filter) * channels + channel) * taps + tap;
                let y = (image * filters + filter) * places + place;
                sums[0][x] += given[1][w] * given[2][y];
                sums[1][w] += given[0][x] * given[2][y];
                sums[2][y] += given[0][x] * given[1][w];
            }
        }
    }
    let function = |inputs: Vec<Tensor>| Ok(vec![convolve(&inputs[0], &inputs[1], axes, groups)?]);
    for (term, summed) in [filters * taps, batch * places, channels * taps].into_iter().enumerate() {
        let compute = || match term {
            2 => convolve(&terms[0], &terms[1], axes, groups),
            _ => Ok(vjp(function, &terms[..2], &[term])?.1.apply(&[Some(terms[2].clone())])?.remove(0)),
        };
        on_every_isa(compute, |result| assert_close(result, &expected[term], summed as f64));
    }
}

fn three_wide(len: usize, padding: [i64; 2]) -> Axis {
    Axis { len, size: 3, stride: 1, dilation: 1, padding }
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn convolution(axes in axes(), counts in (1..4usize, 1..3usize, size(20), size(30)), dtype in float(), how in arrangement()) {
        check_convolution(&axes, counts.into(), dtype, how);
    }

    #[test]
    fn few_filters_without_a_stride(mut axes in axes(), counts in (1..7usize, 1..3usize, size(9), size(11)), how in arrangement()) {
        axes.iter_mut().for_each(|axis| (axis.stride, axis.len) = (1, axis.len + 6));
        check_convolution(&axes, counts.into(), DType::F32, how);
    }

    #[test]
    fn stems(lens in [12..20usize, 20..80usize], size in 3..9usize, stride in 2..5usize, padding in 0..4i64,
             counts in (1..3usize, 1..2usize, 1..9usize, 14..36usize), dtype in float()) {
        let axes = lens.map(|len| Axis { len, size, stride, dilation: 1, padding: [padding; 2] });
        check_convolution(&axes, counts.into(), dtype, Arrangement::Dense);
    }

    #[test]
    fn small_planes(axes in prop_oneof![prop::collection::vec(axis(7), 1..3), prop::collection::vec(axis(3), 3)],
                    counts in (4..40usize, 1..3usize, size(9), size(12)), dtype in float(), how in arrangement()) {
        check_convolution(&axes, counts.into(), dtype, how);
    }

    #[test]
    fn depthwise_small_planes(axes in prop::collection::vec(axis(4), 1..3), batch in 4..70usize, groups in 1..6usize, dtype in float()) {
        check_convolution(&axes, [batch, groups, 1, 1], dtype, Arrangement::Dense);
    }

    #[test]
    fn depthwise(axes in axes(), batch in 1..4usize, groups in 1..6usize, dtype in float(), how in arrangement()) {
        check_convolution(&axes, [batch, groups, 1, 1], dtype, how);
    }

    #[test]
    fn pointwise(lens in [1..24usize, 2..24usize], counts in (1..7usize, 1..3usize, size(40), size(60)), dtype in float(), how in arrangement()) {
        let axes = lens.map(|len| Axis { len, size: 1, stride: 1, dilation: 1, padding: [0; 2] });
        check_convolution(&axes, counts.into(), dtype, how);
    }

    #[test]
    fn winograd(lens in [7..12usize, 7..70usize], padding in [[-1..4i64, -1..4i64], [-1..4i64, -1..4i64]], batch in 1..4usize,
                channels in 16..35usize, filters in 16..55usize, dtype in float(), how in arrangement()) {
        let axes = [three_wide(lens[0], padding[0]), three_wide(lens[1], padding[1])];
        check_convolution(&axes, [batch, 1, channels, filters], dtype, how);
    }

    #[test]
    fn channels_last(axes in axes(), counts in (1..3usize, 1..3usize, size(20), size(30)), dtype in float()) {
        check_convolution(&axes, counts.into(), dtype, Arrangement::ChannelsLast);
    }

    #[test]
    fn few_channels_last(axes in axes(), counts in (1..3usize, Just(1), 2..6usize, size(30)), dtype in float()) {
        check_convolution(&axes, counts.into(), dtype, Arrangement::ChannelsLast);
    }

    #[test]
    fn few_filters_last(axes in axes(), counts in (1..3usize, Just(1), size(70), 1..5usize), dtype in float()) {
        check_convolution(&axes, counts.into(), dtype, Arrangement::ChannelsLast);
    }

    #[test]
    fn depthwise_channels_last(axes in axes(), batch in 1..3usize, groups in 16..40usize, dtype in float()) {
        check_convolution(&axes, [batch, groups, 1, 1], dtype, Arrangement::ChannelsLast);
    }

    #[test]
    fn narrow_groups_channels_last(axes in axes(), batch in 1..3usize, groups in 2..8usize, width in prop::sample::select(&[4, 8usize]), dtype in float()) {
        check_convolution(&axes, [batch, groups, width, width], dtype, Arrangement::ChannelsLast);
    }

    #[test]
    fn narrow_groups_slide(lens in [3..9usize, 3..24usize], padding in [[0..3i64, 0..2i64], [0..2i64, 0..3i64]], stride in 1..3usize,
                groups in 4..8usize, width in prop::sample::select(&[4, 8usize])) {
        let axes = [0, 1].map(|at| Axis { stride, ..three_wide(lens[at], padding[at]) });
        check_convolution(&axes, [1, groups, width, width], DType::F32, Arrangement::ChannelsLast);
    }

    #[test]
    fn winograd_channels_last(lens in [9..16usize, 11..30usize], padding in [[0..3i64, -1..3i64], [-1..3i64, 0..3i64]], batch in 1..3usize,
                channels in prop_oneof![16..20usize, 48..50usize], filters in prop::sample::select(&[16, 17, 24, 70usize]), dtype in float()) {
        let axes = [three_wide(lens[0], padding[0]), three_wide(lens[1], padding[1])];
        check_convolution(&axes, [batch, 1, channels, filters], dtype, Arrangement::ChannelsLast);
    }

    #[test]
    fn pooling((axes, own) in prop_oneof![(axes(), size(40)), (axes(), 1..5usize), (wide_axes(), 1..4usize)], batch in 1..4usize, is_max: bool, wide: bool, how in prop_oneof![arrangement(), Just(Arrangement::ChannelsLast)]) {
        check_pooling(&axes, [batch, own], (is_max, wide), how);
    }

    #[test]
    fn pooling_in_pairs(mut axes in prop::collection::vec(axis(9), 0..3), len in prop_oneof![2..40usize, 2..700usize], planes in [1..3usize, 1..20usize],
                        kind: (bool, bool)) {
        axes.push(Axis { len, size: 2, stride: 2, dilation: 1, padding: [0; 2] });
        prop_assume!(axes.iter().map(|axis| axis.len).product::<usize>() < 3000);
        check_pooling(&axes, planes, kind, Arrangement::Dense);
    }
}

fn check_pooling(axes: &[Axis], [batch, own]: [usize; 2], (is_max, wide): (bool, bool), how: Arrangement) {
    let allowed = |axis: &Axis| Axis {
        dilation: 1,
        padding: [axis.padding[0].clamp(0, axis.size as i64 - 1); 2],
        ..*axis
    };
    let (axes, dtype) =
        (axes.iter().map(allowed).collect::<Vec<_>>(), if wide { DType::F64 } else { DType::F32 });
    if axes.iter().any(|axis| axis.places() <= 0) {
        return;
    }
    let planes = batch * own;
    // Whole numbers, so that maxima tie.
    let x = ops::round(&arranged(1, &shape([batch, own], &axes, |axis| axis.len), dtype, how), 0).unwrap();
    let g = random(2, &shape([batch, own], &axes, |axis| axis.places() as usize), dtype);
    let (given, cotangents, taps) =
        (values(&x), values(&g), axes.iter().map(|axis| axis.size as f64).product::<f64>());
    let mut windows = vec![Vec::new(); g.size()];
    for [place, _, element] in meetings(&axes) {
        (0..planes).for_each(|plane| {
            windows[plane * g.size() / planes + place].push(plane * x.size() / planes + element)
        });
    }
    let (mut expected, mut gradient) = (Vec::new(), vec![0.0; x.size()]);
    for (mut window, cotangent) in windows.into_iter().zip(cotangents) {
        let inside = window.iter().map(|&at| given[at]);
        let result = if is_max { inside.fold(f64::MIN, f64::max) } else { inside.sum::<f64>() / taps };
        window.retain(|&at| !is_max || given[at] == result);
        window
            .iter()
            .for_each(|&at| gradient[at] += cotangent / if is_max { window.len() as f64 } else { taps });
        expected.push(result);
    }
    let how = PoolWindows {
        kernel: &list(&axes, |axis| axis.size as i64),
        stride: &list(&axes, |axis| axis.stride as i64),
        padding: &list(&axes, |axis| axis.padding[0]),
        ceil: false,
    };
    let pool = |x: &Tensor| {
        ops::pool(if is_max { Pool::Max } else { Pool::Average { counts_padding: true } }, x, how)
    };
    on_every_isa(|| pool(&x), |result| assert_close(result, &expected, 1.0));
    let pullback = vjp(|inputs: Vec<Tensor>| Ok(vec![pool(&inputs[0])?]), &[x], &[0]).unwrap().1;
    on_every_isa(
        || Ok(pullback.apply(&[Some(g.clone())])?.remove(0)),
        |result| assert_close(result, &gradient, taps),
    );
}

#[test]
fn an_infinity_or_nan_reaches_its_own_windows_unchanged() {
    for special in [f32::INFINITY, f32::NAN] {
        let mut input = vec![1f32; 16 * 12 * 12];
        input[5 * 12 + 6] = special;
        let x = Tensor::from_slice(&input, &[1, 16, 12, 12]).unwrap();
        let weight = ops::full(&[48, 16, 3, 3], 1, DType::F32).unwrap();
        let sees_it = |at: usize| (3..=5).contains(&(at / 10 % 10)) && (4..=6).contains(&(at % 10));
        let expected: Vec<f64> =
            (0..4800).map(|at| if sees_it(at) { special.into() } else { 144.0 }).collect();
        let channels_last =
            ops::move_axis(&ops::copy(&ops::move_axis(&x, 1, -1).unwrap()).unwrap(), -1, 1).unwrap();
        for x in [x, channels_last] {
            on_every_isa(
                || convolve(&x, &weight, &[three_wide(12, [0; 2]); 2], 1),
                |result| assert_close(result, &expected, 0.0),
            );
        }
    }
}

#[test]
fn large_winograd_tiles_at_every_edge() {
    let cases = [
        ([20, 20], [[1, 1], [1, 1]], [1, 16, 16]),
        ([21, 26], [[0, 1], [1, -1]], [2, 17, 19]),
        ([23, 19], [[1, 0], [2, 2]], [1, 33, 70]),
        ([3, 410], [[1, 1], [0, 0]], [1, 16, 16]),
        ([110, 3], [[-1, 0], [0, 0]], [3, 16, 24]),
    ];
    for (lens, padding, [batch, channels, filters]) in cases {
        let axes = [0, 1].map(|axis| three_wide(lens[axis], padding[axis]));
        check_convolution(&axes, [batch, 1, channels, filters], DType::F32, Arrangement::ChannelsLast);
    }
    // So many planes are turned into pixels in several groups.
    check_convolution(&[three_wide(42, [1, 1]); 2], [11, 1, 16, 16], DType::F32, Arrangement::Dense);
}

#[test]
fn an_outlier_leaves_the_other_windows_exact() {
    const SIDE: usize = 26;
    let axes = [three_wide(SIDE, [0; 2]); 2];
    let (pixels, weight) =
        (random(1, &[1, SIDE, SIDE, 32], DType::F32), random(2, &[32, 32, 3, 3], DType::F32));
    for (outlier, [y, x]) in [(1e5, [9, 10]), (-3e38, [0, 25]), (f32::INFINITY, [13, 4]), (f32::NAN, [7, 7])]
    {
        let mut input = pixels.to_vec::<f32>().unwrap();
        input[(y * SIDE + x) * 32 + 5] = outlier;
        let input = ops::move_axis(&Tensor::from_slice(&input, pixels.shape()).unwrap(), -1, 1).unwrap();
        let wide = [&input, &weight].map(|each| ops::copy(&ops::cast(each, DType::F64).unwrap()).unwrap());
        let others = |result: &Tensor| -> Vec<f64> {
            let sees_it = |at: usize| {
                y.wrapping_sub(at / (SIDE - 2) % (SIDE - 2)) < 3 && x.wrapping_sub(at % (SIDE - 2)) < 3
            };
            values(result)
                .into_iter()
                .enumerate()
                .filter(|&(at, _)| !sees_it(at))
                .map(|(_, value)| value)
                .collect()
        };
        let expected = others(&convolve(&wide[0], &wide[1], &axes, 1).unwrap());
        on_every_isa(
            || convolve(&input, &weight, &axes, 1),
            |result| {
                assert!(others(result).iter().zip(&expected).all(|(got, want)| (got - want).abs() < 1e-4))
            },
        );
    }
}

#[test]
fn an_outlier_reaches_only_its_own_taps_of_the_gradient() {
    for side in [9, 23] {
        let (axes, cotangent) =
            ([three_wide(side, [0; 2]); 2], random(3, &[1, 16, side - 2, side - 2], DType::F32));
        let mut input = random(1, &[16, side, side], DType::F32).to_vec::<f32>().unwrap();
        let mut other_taps = |corner: f32| -> Vec<f64> {
            input[side * side - 1] = corner;
            let x = Tensor::from_slice(&input, &[1, 16, side, side]).unwrap();
            let function = |weight: Vec<Tensor>| Ok(vec![convolve(&x, &weight[0], &axes, 1)?]);
            let pullback = vjp(function, &[random(2, &[16, 16, 3, 3], DType::F32)], &[0]).unwrap().1;
            let gradient = values(&pullback.apply(&[Some(cotangent.clone())]).unwrap()[0]);
            gradient.chunks(9).flat_map(|taps| &taps[..8]).copied().collect()
        };
        let (plain, beside) = (other_taps(1.0), other_taps(1e8));
        assert!(plain.iter().zip(beside).all(|(plain, beside)| (plain - beside).abs() < 1e-3));
    }
}

#[test]
fn usual_depthwise_windows_of_every_width() {
    for (size, stride) in [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)] {
        for len in [4, 7, 8, 13, 14, 23] {
            let axis = |len| Axis { len, size, stride, dilation: 1, padding: [size as i64 / 2, 2] };
            check_convolution(&[axis(5), axis(len)], [2, 19, 1, 1], DType::F32, Arrangement::ChannelsLast);
        }
    }
}

#[test]
fn windows_read_in_place_past_each_block_size() {
    for (len, channels, groups) in [(2000, 8, 2), (20, 600, 1), (50, 100, 1)] {
        let axis = Axis { len, size: 7, stride: 1, dilation: 2, padding: [6, 3] };
        check_convolution(&[axis], [1, groups, channels, 24], DType::F32, Arrangement::ChannelsLast);
    }
}

#[test]
fn few_filters_in_several_bands() {
    check_convolution(
        &[three_wide(70, [1, 1]), three_wide(41, [2, 1])],
        [2, 1, 3, 5],
        DType::F32,
        Arrangement::Dense,
    );
    check_convolution(
        &[three_wide(9, [1, 0]), three_wide(20, [1, 1]), three_wide(18, [1, 1])],
        [1, 1, 2, 3],
        DType::F32,
        Arrangement::Dense,
    );
}

#[test]
fn deep_windows_on_planes_become_pixels() {
    let five = |len, stride| Axis { size: 5, stride, ..three_wide(len, [2, 1]) };
    check_convolution(&[five(14, 1), three_wide(15, [1, 1])], [3, 1, 33, 34], DType::F32, Arrangement::Dense);
    check_convolution(&[five(17, 2), five(16, 2)], [1, 1, 17, 33], DType::F64, Arrangement::Transposed);
}

#[test]
fn small_planes_of_many_channels_or_examples() {
    for (stride, counts) in [(1, [31, 2, 133, 5]), (2, [5, 1, 128, 7]), (1, [400, 1, 2, 3])] {
        check_convolution(
            &[Axis { stride, ..three_wide(3, [1, 1]) }; 2],
            counts,
            DType::F32,
            Arrangement::Dense,
        );
    }
}

#[test]
fn small_planes_end_in_their_own_bias_and_residual() {
    let (x, weight) = (random(1, &[37, 6, 3, 3], DType::F32), random(2, &[10, 3, 2, 2], DType::F32));
    let (bias, residual) = (random(3, &[10], DType::F32), random(4, &[37, 10, 2, 2], DType::F32));
    let how = Convolution {
        stride: &[1],
        padding: [&[0]; 2],
        kernel_dilation: &[1],
        input_dilation: &[1],
        groups: 2,
        flip: false,
    };
    let product = ops::convolve(&x, &weight, how, Default::default()).unwrap();
    let expected =
        ops::add(&ops::add(&product, &ops::reshape(&bias, &[10, 1, 1]).unwrap()).unwrap(), &residual)
            .unwrap();
    on_every_isa(
        || ops::convolve(&x, &weight, how, ops::Epilogue::default().bias(&bias).residual(&residual)),
        |result| assert_close(result, &values(&expected), 12.0),
    );
}

#[test]
fn a_window_may_leave_the_last_axis_alone_or_cover_it() {
    let whole = |len, size| Axis { len, size, stride: 1, dilation: 1, padding: [0; 2] };
    for (stride, last) in [(1, whole(19, 1)), (2, whole(19, 1)), (1, whole(120, 120))] {
        for counts in [[2, 1, 3, 5], [9, 3, 1, 1], [9, 1, 1, 4]] {
            check_convolution(
                &[Axis { stride, ..three_wide(11, [2, 1]) }, last],
                counts,
                DType::F32,
                Arrangement::Dense,
            );
        }
    }
}

#[test]
fn a_depthwise_gradient_over_a_huge_batch_is_summed_accurately() {
    let (batch, axes) = (50_000, [three_wide(16, [0; 2])]);
    let (x, ones) = (
        ops::full(&[batch, 1, 16], 0.1, DType::F32).unwrap(),
        ops::full(&[batch, 1, 14], 1, DType::F32).unwrap(),
    );
    let function = |weight: Vec<Tensor>| Ok(vec![convolve(&x, &weight[0], &axes, 1)?]);
    let pullback = vjp(function, &[random(1, &[1, 1, 3], DType::F32)], &[0]).unwrap().1;
    let sum = f64::from(0.1f32) * (14 * batch) as f64;
    on_every_isa(
        || Ok(pullback.apply(&[Some(ones.clone())])?.remove(0)),
        |result| assert_close(result, &[sum; 3], 4.0 * sum),
    );
}

#[test]
fn light_windows_go_in_longer_chunks() {
    let axis = Axis { len: 200, size: 3, stride: 2, dilation: 1, padding: [1, 0] };
    check_convolution(&[axis; 2], [1, 1, 3, 9], DType::F32, Arrangement::ChannelsLast);
}

#[test]
fn padding_may_be_wider_than_a_vector() {
    let axes = [three_wide(5, [3, 0]), three_wide(6, [37, 20])];
    for dtype in [DType::F32, DType::F64] {
        check_convolution(&axes, [1, 1, 16, 16], dtype, Arrangement::Dense);
    }
}

#[test]
fn whole_tiles_of_padding_add_nothing_but_nan() {
    let dilated = Axis { len: 9, size: 3, stride: 1, dilation: 6, padding: [6; 2] };
    let narrow = Axis { len: 2, size: 5, stride: 1, dilation: 1, padding: [2; 2] };
    for (axes, counts) in
        [([dilated; 2], [1, 2, 70, 9]), ([narrow; 2], [7, 1, 40, 17]), ([dilated, narrow], [1, 1, 5, 70])]
    {
        check_convolution(&axes, counts, DType::F32, Arrangement::ChannelsLast);
    }
    let x = arranged(1, &[1, 16, 9, 9], DType::F32, Arrangement::ChannelsLast);
    let weight = Tensor::from_fn(&[16, 16, 3, 3], |at| if at == 0 { f32::INFINITY } else { 1.0 }).unwrap();
    // The first filter's first tap reads padding in the first six lines.
    on_every_isa(
        || convolve(&x, &weight, &[dilated; 2], 1),
        |result| assert!(values(result)[..54].iter().all(|value| value.is_nan())),
    );
}

#[test]
fn an_infinite_depthwise_weight_on_padding_gives_nan_in_every_layout() {
    let weight = Tensor::from_fn(&[16, 1, 3, 3], |at| if at == 0 { f32::INFINITY } else { 1.0 }).unwrap();
    for arrangement in [Arrangement::Dense, Arrangement::ChannelsLast] {
        let x = arranged(1, &[1, 16, 9, 9], DType::F32, arrangement);
        on_every_isa(
            || convolve(&x, &weight, &[three_wide(9, [1; 2]); 2], 16),
            |result| {
                for (at, value) in values(result).into_iter().enumerate() {
                    assert_eq!(value.is_nan(), at < 81 && (at < 9 || at % 9 == 0), "at {at}");
                }
            },
        );
    }
}

#[test]
fn large_windows_are_summed_accurately() {
    let x = ops::full(&[1, 1, 300, 300], 0.1, DType::F32).unwrap();
    let whole = PoolWindows { kernel: &[300, 300], stride: &[1], padding: &[0], ceil: false };
    let average = || ops::pool(Pool::Average { counts_padding: true }, &x, whole);
    on_every_isa(average, |result| assert_close(result, &[0.1], 0.2));
    let axis = Axis { len: 201, size: 200, stride: 1, dilation: 1, padding: [0; 2] };
    check_convolution(&[axis; 2], [1, 1, 1, 2], DType::F32, Arrangement::Dense);
}

#[test]
fn windows_may_be_nearly_all_padding() {
    let along = |size, dilation, padding| ops::Sliding { size, stride: 1, dilation, padding };
    let x = Tensor::from_slice(&[3f32, 5.0], &[1, 1, 2]).unwrap();
    let far = || ops::pool_along(Pool::Max, &x, &[along(2, 1 << 30, [1 << 30, 0])], false);
    on_every_isa(far, |result| assert_eq!(values(result), [3.0, 5.0]));
    let empty = ops::zeros(&[1, 1, 0, 2000], DType::F32).unwrap();
    let average =
        || ops::pool_along(Pool::Average { counts_padding: true }, &empty, &[along(2, 1, [1, 1]); 2], false);
    on_every_isa(average, |result| assert_eq!(values(result), [0.0; 2001]));
}

#[test]
fn a_masked_region_has_one_gradient_in_every_layout() {
    let pixels =
        ops::move_axis(&ops::full(&[1, 4, 5, 8], f64::NEG_INFINITY, DType::F32).unwrap(), -1, 1).unwrap();
    let how = PoolWindows { kernel: &[3, 3], stride: &[1], padding: &[1], ceil: false };
    let gradient = |x: Tensor| {
        let pullback =
            vjp(|inputs: Vec<Tensor>| Ok(vec![ops::pool(Pool::Max, &inputs[0], how)?]), &[x], &[0])
                .unwrap()
                .1;
        pullback.apply(&[Some(random(1, pixels.shape(), DType::F32))]).unwrap().remove(0)
    };
    assert_close(&gradient(pixels.clone()), &values(&gradient(ops::contiguous(&pixels).unwrap())), 2.0);
}

/// Whole numbers from `lowest` on, of which there are so many.
fn codes(seed: u64, shape: &[usize], lowest: i64, count: i64) -> Tensor {
    let spread = ops::mul(&ops::add(&random(seed, shape, DType::F32), 2).unwrap(), (count - 1) as f64 / 4.0);
    ops::add(&ops::round(&spread.unwrap(), 0).unwrap(), lowest).unwrap()
}

proptest! {
    #![proptest_config(seeded(60))]

    /// A stray value in the input or the weight lies off its grid, and must keep its share of the result.
    #[test]
    fn a_grid_changes_no_convolution(axes in axes(), batch in 1..3usize, channels in size(40), filters in size(140), zero: u8,
                                     most in prop::sample::select(&[5i64, 64, 127]), stray in 0..6usize) {
        let grid = Grid { step: 0.037, zero };
        let strayed = |x: Tensor, is_stray: bool, by: f64| {
            let mut all = values(&x);
            all[x.size() / 2] += if is_stray { by } else { 0.0 };
            ops::cast(&Tensor::from_slice(&all, x.shape()).unwrap(), DType::F32).unwrap()
        };
        let levels = codes(1, &shape([batch, channels], &axes, |own| own.len), -i64::from(zero), 256);
        let x = ops::mul(&strayed(levels, stray < 2, [0.4, 256.0][stray % 2]), grid.step).unwrap();
        let steps = ops::div(&ops::add(&random(3, &shape([filters, 1], &axes, |_| 1), DType::F32), 3).unwrap(), 100 * most).unwrap();
        let weight = strayed(codes(2, &shape([filters, channels], &axes, |own| own.size), -most, 2 * most + 1), stray == 2, 0.2913);
        let weight = ops::mul(&weight, &steps).unwrap();
        let how = Convolution {
            stride: &list(&axes, |own| own.stride as i64),
            padding: [&list(&axes, |own| own.padding[0]), &list(&axes, |own| own.padding[1])],
            kernel_dilation: &list(&axes, |own| own.dilation as i64),
            input_dilation: &[1],
            groups: 1,
            flip: false,
        };
        let (x, bias) = (ops::channels_last_for(&x, &weight).unwrap(), random(4, &[filters], DType::F32));
        let epilogue = ops::Epilogue::default().bias(&bias).clip(-1.0, 2.0).bias(&bias);
        let expected = values(&ops::convolve(&ops::cast(&x, DType::F64).unwrap(), &weight, how, epilogue.clone()).unwrap());
        on_every_isa(
            || ops::convolve_on_grid(&x, Some(grid), &weight, how, epilogue.clone()),
            |result| assert_close(result, &expected, 8.0 + (weight.size() / filters) as f64 / 2.0),
        );
    }
}

#[test]
fn strided_convolutions_go_back_phase_by_phase() {
    let along = |len, size, stride, dilation, padding| Axis { len, size, stride, dilation, padding };
    for (axes, sizes) in [
        (vec![along(15, 3, 2, 1, [1, 1]), along(38, 4, 2, 1, [1, 1])], [2, 1, 20, 9]),
        (vec![along(9, 2, 3, 1, [0, 0]), along(12, 3, 2, 2, [3, -1])], [3, 1, 8, 8]),
        (vec![along(601, 7, 4, 3, [-1, 5])], [1, 1, 17, 8]),
        (
            vec![along(2, 1, 3, 1, [0, 0]), along(6, 2, 2, 1, [0, 0]), along(7, 3, 1, 1, [1, 0])],
            [2, 1, 8, 11],
        ),
    ] {
        check_convolution(&axes, sizes, DType::F32, Arrangement::ChannelsLast);
    }
    check_convolution(&[along(1101, 5, 2, 1, [2, 1])], [2, 1, 33, 16], DType::F32, Arrangement::Dense);
}

#[test]
fn an_infinite_weight_of_a_transposed_convolution_reaches_only_its_own_pixels() {
    let x = arranged(1, &[1, 8, 5, 6], DType::F32, Arrangement::ChannelsLast);
    let weight = Tensor::from_fn(&[8, 8, 3, 3], |at| if at == 0 { f32::INFINITY } else { 1.0 }).unwrap();
    on_every_isa(
        || ops::deconvolve(&x, &weight, None, [&[2], &[0], &[0], &[1]], 1),
        |result| {
            for (at, value) in values(result).into_iter().enumerate() {
                let (line, column) = (at / 13, at % 13);
                let is_reached = line < 10 && column < 12 && line % 2 + column % 2 == 0;
                assert!(!value.is_nan() && value.is_infinite() == is_reached, "{value} at {at}");
            }
        },
    );
}

#[test]
fn volumes_are_convolved_by_slices() {
    for deep in [three_wide(3, [1, 1]), Axis { len: 7, size: 2, stride: 2, dilation: 3, padding: [2, -1] }] {
        let axes = [deep, three_wide(8, [1, 1]), three_wide(9, [0, 2])];
        check_convolution(&axes, [1, 1, 24, 24], DType::F32, Arrangement::Dense);
    }
}

#[test]
fn tall_depthwise_windows_share_their_rows() {
    for (size, stride, [height, width]) in
        [(3, 1, [8, 11]), (5, 1, [19, 37]), (7, 1, [13, 14]), (7, 2, [33, 41]), (9, 1, [16, 17])]
    {
        let axes =
            [height, width].map(|len| Axis { len, size, stride, dilation: 1, padding: [size as i64 / 2; 2] });
        for dtype in [DType::F32, DType::F64] {
            check_convolution(&axes, [1, 3, 1, 1], dtype, Arrangement::Dense);
        }
    }
}

#[test]
fn pixels_go_back_in_every_size_of_tile() {
    let plane = |size, stride, len| [Axis { len, size, stride, dilation: 1, padding: [1, 2] }; 2];
    for (axes, counts) in [
        (plane(2, 1, 25), [2, 1, 7, 12]),
        (plane(3, 2, 7), [3, 1, 13, 150]),
        (plane(1, 1, 9), [1, 2, 6, 40]),
        (plane(4, 1, 6), [1, 3, 9, 17]),
        (plane(3, 2, 31), [3, 83, 1, 1]),
        (plane(5, 3, 11), [1, 16, 1, 1]),
        (plane(3, 2, 12), [2, 19, 4, 4]),
        (plane(2, 3, 12), [1, 5, 8, 8]),
    ] {
        for dtype in [DType::F32, DType::F64] {
            check_convolution(&axes, counts, dtype, Arrangement::ChannelsLast);
        }
    }
}

#[test]
fn an_infinity_reaches_the_same_gradients_in_every_layout() {
    for (stride, groups) in [1, 2].into_iter().flat_map(|stride| [1, 8, 32].map(|groups| (stride, groups))) {
        let axes = [Axis { stride, ..three_wide(20, [1; 2]) }; 2];
        let shapes = [[1, 32, 20, 20], [32, 32 / groups, 3, 3], [1, 32, 20 / stride, 20 / stride]];
        // The input's gradient has the weight as a factor, and either has the cotangent.
        for (infinite, wanted) in [(1, 0), (2, 0), (2, 1)] {
            let gradient = |as_pixels: bool| {
                let term = |at: usize| {
                    let value = |index| if (at, index) == (infinite, 0) { f32::INFINITY } else { 1.0 };
                    let x = Tensor::from_fn(&shapes[at], value)?;
                    if as_pixels {
                        ops::move_axis(&ops::contiguous(&ops::move_axis(&x, 1, -1)?)?, -1, 1)
                    } else {
                        Ok(x)
                    }
                };
                let function =
                    |inputs: Vec<Tensor>| Ok(vec![convolve(&inputs[0], &inputs[1], &axes, groups)?]);
                Ok(vjp(function, &[term(0)?, term(1)?], &[wanted])?.1.apply(&[Some(term(2)?)])?.remove(0))
            };
            let expected = values(&gradient(false).unwrap());
            assert!(expected.iter().any(|value| !value.is_finite()));
            on_every_isa(|| gradient(true), |result| assert_close(result, &expected, 400.0));
        }
    }
}

#[test]
fn an_infinite_cotangent_of_padding_alone_gives_nan_in_every_layout() {
    let axes = [Axis { size: 1, ..three_wide(4, [1; 2]) }; 2];
    let cotangent = Tensor::from_fn(&[1, 16, 6, 6], |at| if at == 0 { f32::INFINITY } else { 1.0 }).unwrap();
    for how in [Arrangement::Dense, Arrangement::ChannelsLast] {
        let terms = [arranged(1, &[1, 8, 4, 4], DType::F32, how), random(2, &[16, 8, 1, 1], DType::F32)];
        let function = |inputs: Vec<Tensor>| Ok(vec![convolve(&inputs[0], &inputs[1], &axes, 1)?]);
        let gradient = || Ok(vjp(function, &terms, &[1])?.1.apply(&[Some(cotangent.clone())])?.remove(0));
        on_every_isa(gradient, |result| {
            assert!((0..).zip(values(result)).all(|(at, value)| value.is_nan() == (at < 8)))
        });
    }
}
