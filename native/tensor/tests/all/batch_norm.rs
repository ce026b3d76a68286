//! The batch norm kernels for planes and for columns, each against the other in float64.

use crate::common::*;
use corten::ops::{self, BatchNorm};
use corten::transforms::{jvp, vjp, vmap};
use corten::{DType, Result, Tensor};
use proptest::prelude::*;

/// Of an array, a scale and a shift: the result, and the new running values if there are any.
fn normalized(inputs: &[Tensor], training: bool, channels_last: bool) -> Result<Vec<Tensor>> {
    let moved = |x: &Tensor| if channels_last { ops::swap_axes(x, 1, 2) } else { Ok(x.clone()) };
    let running = ops::full(inputs[1].shape(), 0.5, inputs[1].dtype())?;
    let how = BatchNorm {
        running: [&running; 2],
        scale: Some(&inputs[1]),
        shift: Some(&inputs[2]),
        axis: if channels_last { 2 } else { 1 },
        epsilon: 1e-3,
        momentum: training.then_some(0.9),
    };
    let (result, updated) = ops::batch_norm(&moved(&inputs[0])?, how)?;
    Ok([moved(&result)?].into_iter().chain(updated.into_iter().flatten()).collect())
}

/// The results under each transform, end to end.
fn everything(inputs: &[Tensor], training: bool, channels_last: bool) -> Result<Tensor> {
    let first = |inputs: Vec<Tensor>| Ok(normalized(&inputs, training, channels_last)?[..1].to_vec());
    let weights = [Some(ops::cast(&random(4, inputs[0].shape(), DType::F32), inputs[0].dtype())?)];
    // As means, so that the sums over a channel are of the size of the other results.
    let as_mean = |gradient: &Tensor| ops::div(gradient, (inputs[0].size() / gradient.size()) as f64);
    let gradients = |inputs: Vec<Tensor>| {
        vjp(first, &inputs, &[0, 1, 2])?.1.apply(&weights)?.iter().map(as_mean).collect()
    };
    let tangents = [weights[0].clone(), Some(inputs[2].clone()), None];
    let twice = [
        ops::stack(&[inputs[0].clone(), ops::mul(&inputs[0], 2)?], 0)?,
        inputs[1].clone(),
        inputs[2].clone(),
    ];
    let all = [
        normalized(inputs, training, channels_last)?,
        gradients(inputs.to_vec())?,
        jvp(gradients, inputs, &tangents)?.1,
        vmap(first, &twice, &[Some(0), None, None], &[Some(0)])?,
    ];
    let flat = |x: &Tensor| ops::reshape(x, &[-1]);
    ops::concat(&all.iter().flatten().map(flat).collect::<Result<Vec<_>>>()?, 0)
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn columns_have_their_moments(rows in size(3000), columns in size(300), offset in prop::sample::select(&[0.0, 1e3, 1e6]), how in arrangement()) {
        let x = ops::add(&arranged(1, &[rows, columns], DType::F32, how), offset).unwrap();
        let all = values(&x);
        let column = |at: usize| all[at..].iter().step_by(columns);
        let means: Vec<f64> = (0..columns).map(|at| column(at).sum::<f64>() / rows as f64).collect();
        let deviation = |at: usize| (column(at).map(|x| (x - means[at]).powi(2)).sum::<f64>() / rows as f64).sqrt();
        let expected: Vec<f64> = means.iter().copied().chain((0..columns).map(deviation)).collect();
        on_every_isa(|| ops::concat(&ops::column_moments(&x)?, 0), |result| assert_close(result, &expected, 2.0));
    }

    #[test]
    fn running_moments_give_the_gradients_of_the_formula(shape in [size(20), size(9), size(3000)], how in arrangement()) {
        let inputs = [arranged(1, &shape, DType::F64, how), random(2, &shape[1..2], DType::F64), random(3, &shape[1..2], DType::F64)];
        let g = random(4, &shape, DType::F64);
        let (xs, scales, gs, gain) = (values(&inputs[0]), values(&inputs[1]), values(&g), 0.501f64.sqrt().recip());
        let mut expected = vec![0.0; xs.len() + 2 * shape[1]];
        for (at, (x, g)) in xs.iter().zip(gs).enumerate() {
            let channel = at / shape[2] % shape[1];
            expected[at] = g * gain * scales[channel];
            expected[xs.len() + channel] += g * gain * (x - 0.5);
            expected[xs.len() + shape[1] + channel] += g;
        }
        let pullback = vjp(|all: Vec<Tensor>| normalized(&all, false, false), &inputs, &[0, 1, 2]).unwrap().1;
        let flat: Vec<Tensor> = pullback.apply(&[Some(g)]).unwrap().iter().map(|x| ops::reshape(x, &[-1]).unwrap()).collect();
        assert_close(&ops::concat(&flat, 0).unwrap(), &expected, (shape[0] * shape[2]) as f64);
    }

    #[test]
    fn kernels_agree((batch, places) in prop_oneof![(1..4usize, 16..70usize), (1..4usize, 16..2500usize), (20..300usize, 2..16usize)],
                     channels in size(9), training: bool,
                     wide: bool, in_columns: bool, how in arrangement()) {
        let dtype = if wide { DType::F64 } else { DType::F32 };
        let inputs = [arranged(1, &[batch, channels, places], dtype, how), random(2, &[channels], dtype), random(3, &[channels], dtype)];
        let exact = inputs.each_ref().map(|x| ops::cast(x, DType::F64).unwrap());
        let expected = values(&everything(&exact, training, !in_columns).unwrap());

        on_every_isa(|| everything(&inputs, training, in_columns), |result| assert_close(result, &expected, 30.0));
    }
}
