//! Loops and conditionals under every pair of transforms, against the same functions with Rust's own loops.

use crate::common::*;
use corten::ops::{self, Over};
use corten::transforms::{Compiled, checkpoint, cond, hessian, jvp, scan, value_and_grad, vmap, while_loop};
use corten::{BinaryOp, DType, Result, Tensor, UnaryOp, random};

type Function<'a> = &'a dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>;
type Transform = fn(Function, &[Tensor]) -> Result<Vec<Tensor>>;

fn total(results: Vec<Tensor>) -> Result<Tensor> {
    let term = |x: &Tensor| ops::sum(&ops::unary(UnaryOp::Sin, &ops::cast(x, DType::F64)?)?, Over::ALL);
    results.iter().try_fold(Tensor::scalar(0, DType::F64)?, |sum, x| ops::add(&sum, &term(x)?))
}

fn examples(x: &Tensor) -> Result<Tensor> {
    ops::stack(&[x.clone(), ops::mul(x, -0.7)?, ops::add(x, 0.4)?], 0)
}

fn mapped(function: Function, x: &[Tensor], which: usize) -> Result<Vec<Tensor>> {
    let (mut x, axes) = (x.to_vec(), (0..x.len()).map(|at| (at == which).then_some(0)).collect::<Vec<_>>());
    x[which] = examples(&x[which])?;
    vmap(|x: Vec<Tensor>| function(&x), &x, &axes, &[Some(0)])
}

/// The same, one example at a time.
fn looped(function: Function, x: &[Tensor], which: usize) -> Result<Vec<Tensor>> {
    let each =
        |own: &Tensor| function(&[&x[..which], &[ops::squeeze(own, Some(&[0]))?], &x[which + 1..]].concat());
    let all = ops::split(&examples(&x[which])?, 3, 0)?.iter().map(each).collect::<Result<Vec<_>>>()?;
    (0..all[0].len())
        .map(|at| ops::stack(&all.iter().map(|own| own[at].clone()).collect::<Vec<_>>(), 0))
        .collect()
}

const PLAIN: Transform = |function, x| function(x);
const GRAD: Transform =
    |function, x| Ok(value_and_grad(|x| total(function(&x)?), x, &(0..x.len()).collect::<Vec<_>>())?.1);
const GRAD_OF_LAST: Transform =
    |function, x| Ok(value_and_grad(|x| total(function(&x)?.split_off(1)), x, &[x.len() - 1])?.1);
const JVP: Transform = |function, x| {
    let tangents: Vec<_> = x.iter().enumerate().map(|(at, x)| (at > 0).then(|| x.clone())).collect();
    let (_, pushed) = jvp(|x: Vec<Tensor>| function(&x), x, &tangents)?;
    pushed.iter().map(|x| ops::cast(x, DType::F64)).collect()
};

/// Each with what gives the same results for a function that reads its values.
const TRANSFORMS: [(&str, Transform, Transform); 9] = [
    ("plain", PLAIN, PLAIN),
    ("grad", GRAD, GRAD),
    ("grad of the last", GRAD_OF_LAST, GRAD_OF_LAST),
    ("jvp", JVP, JVP),
    ("compile", |function, x| Compiled::default().call(|x: Vec<Tensor>| function(&x), x), PLAIN),
    ("checkpoint", |function, x| checkpoint(|x: Vec<Tensor>| function(&x), x), PLAIN),
    ("vmap of the first", |function, x| mapped(function, x, 0), |function, x| looped(function, x, 0)),
    ("vmap of the second", |function, x| mapped(function, x, 1), |function, x| looped(function, x, 1)),
    (
        "vmap of the last",
        |function, x| mapped(function, x, x.len() - 1),
        |function, x| looped(function, x, x.len() - 1),
    ),
];

fn assert_same(context: &str, actual: &[Tensor], expected: &[Tensor]) {
    assert_eq!(format!("{actual:?}"), format!("{expected:?}"), "{context}");
    for (actual, expected) in actual.iter().flat_map(values).zip(expected.iter().flat_map(values)) {
        assert!(
            (actual - expected).abs() <= 1e-9 * (1.0 + expected.abs()),
            "{context}: {actual} is not {expected}"
        );
    }
}

/// `refuses` says which pairs cannot go backwards through the function.
fn check(function: Function, reference: Function, x: &[Tensor], refuses: fn(&str, &str) -> bool) {
    for (outer_name, outer, outer_reference) in TRANSFORMS {
        for (inner_name, inner, inner_reference) in TRANSFORMS {
            let padded = |results: Vec<Tensor>| [&results[..1], &results].concat();
            let context = format!("{outer_name} around {inner_name}");
            let expected =
                outer_reference(&|x| inner_reference(reference, x).map(padded), x).expect(&context);
            match outer(&|x| inner(function, x).map(padded), x) {
                Err(error) if refuses(outer_name, inner_name) => {
                    assert!(error.to_string().contains("use scan"), "{context}: {error}")
                }
                actual => assert_same(&context, &actual.expect(&context), &expected),
            }
        }
    }
}

fn doubles<const N: usize>(shapes: [&[usize]; N]) -> Vec<Tensor> {
    (1..).zip(shapes).map(|(seed, shape)| crate::common::random(seed, shape, DType::F64)).collect()
}

fn is_below(x: &Tensor, bound: f64) -> Result<Tensor> {
    ops::binary(BinaryOp::Lt, &ops::sum(x, Over::ALL)?, bound)
}

fn holds(x: &Tensor) -> Result<bool> {
    Ok(x.item()?.to::<u8>() != 0)
}

fn plain_scan(
    body: impl Fn(Vec<Tensor>) -> Result<Vec<Tensor>>,
    initial: &[Tensor],
    sliced: &Tensor,
) -> Result<Vec<Tensor>> {
    let (mut carried, mut outputs) = (initial.to_vec(), Vec::new());
    for slice in ops::split(sliced, sliced.shape()[0] as i64, 0)? {
        carried.push(ops::squeeze(&slice, Some(&[0]))?);
        carried = body(carried)?;
        outputs.push(carried.pop().unwrap());
    }
    carried.push(ops::stack(&outputs, 0)?);
    Ok(carried)
}

#[test]
fn a_scan_equals_its_loop() {
    // The second state gets what the first had, so a mark takes two turns to reach it.
    let cell = |weight: &Tensor, x: Vec<Tensor>| {
        let next = ops::unary(UnaryOp::Tanh, &ops::add(&ops::matmul(&x[0], weight)?, &x[3])?)?;
        let output = ops::mul(&ops::mul(&x[1], &next)?, &x[2])?;
        Ok(vec![next, x[0].clone(), ops::add(&x[2], 1)?, output])
    };
    let initial = |x: &[Tensor]| {
        Ok::<_, corten::Error>([
            x[0].clone(),
            ops::full(&[3], 0.5, DType::F64)?,
            Tensor::scalar(1, DType::I32)?,
        ])
    };
    let function = |x: &[Tensor]| scan(|all| cell(&x[2], all), &initial(x)?, &x[1..2], None);
    let (reference, x) = (
        |x: &[Tensor]| plain_scan(|all| cell(&x[2], all), &initial(x)?, &x[1]),
        doubles([&[3], &[4, 3], &[3, 3]]),
    );
    check(&function, &reference, &x, |_, _| false);
    let second =
        |function: Function| hessian(|x: Vec<Tensor>| Ok(vec![total(function(&x)?)?]), &x, &[0, 2]).unwrap();
    assert_same("hessian", &second(&function), &second(&reference));
}

#[test]
fn a_cond_equals_its_branch() {
    // Each branch has no value, and no slope, where the other is taken.
    let branch = |x: &[Tensor], own: &Tensor, sign: f64| {
        let root = ops::unary(UnaryOp::Sqrt, &ops::mul(&ops::sum(&x[0], Over::ALL)?, sign)?)?;
        Ok(vec![
            ops::mul(&ops::mul(own, &root)?, &x[2])?,
            if sign > 0.0 { root } else { Tensor::scalar(2, DType::F64)? },
        ])
    };
    let function = |x: &[Tensor]| {
        cond(
            &is_below(&x[0], 0.0)?,
            |own: Vec<Tensor>| branch(x, &own[0], -1.0),
            |own: Vec<Tensor>| branch(x, &own[0], 1.0),
            &x[1..2],
        )
    };
    let reference = |x: &[Tensor]| branch(x, &x[1], if holds(&is_below(&x[0], 0.0)?)? { -1.0 } else { 1.0 });
    check(&function, &reference, &doubles([&[3], &[2], &[2]]), |_, _| false);
}

#[test]
fn a_cond_in_a_scan_equals_its_loop() {
    let step = |factor: &Tensor, x: &[Tensor], is_low: bool| {
        let next = if is_low { ops::add(&ops::mul(&x[0], factor)?, 1)? } else { ops::mul(&x[0], &x[1])? };
        Ok(vec![next.clone(), next])
    };
    let function = |x: &[Tensor]| {
        let body = |all: Vec<Tensor>| {
            cond(
                &is_below(&all[1], 0.0)?,
                |all: Vec<Tensor>| step(&x[2], &all, true),
                |all: Vec<Tensor>| step(&x[2], &all, false),
                &all,
            )
        };
        scan(body, &x[..1], &x[1..2], None)
    };
    let reference =
        |x: &[Tensor]| plain_scan(|all| step(&x[2], &all, holds(&is_below(&all[1], 0.0)?)?), &x[..1], &x[1]);
    check(&function, &reference, &doubles([&[2], &[5, 2], &[]]), |_, _| false);
}

#[test]
fn a_while_loop_equals_its_loop() {
    let turn = |x: &[Tensor], all: Vec<Tensor>| {
        let growth = ops::add(&ops::mul(&x[1], &x[1])?, 0.3)?;
        Ok(vec![ops::add(&all[0], &growth)?, ops::mul(&all[1], &ops::unary(UnaryOp::Cos, &x[2])?)?])
    };
    let initial = |x: &[Tensor]| [x[0].clone(), x[2].clone()];
    let function = |x: &[Tensor]| {
        while_loop(|all: Vec<Tensor>| Ok(vec![is_below(&all[0], 9.0)?]), |all| turn(x, all), &initial(x))
    };
    let reference = |x: &[Tensor]| {
        let mut all = initial(x).to_vec();
        while holds(&is_below(&all[0], 9.0)?)? {
            all = turn(x, all)?;
        }
        Ok(all)
    };
    let refuses =
        |outer: &str, inner: &str| inner.starts_with("grad") && ["co", "ch", "vm"].contains(&&outer[..2]);
    check(&function, &reference, &doubles([&[2], &[2], &[3]]), refuses);
}

#[test]
fn an_example_that_has_ended_reads_nothing_out_of_range() {
    let table = Tensor::from_slice(&[1i64, 2, 3, 4], &[4]).unwrap();
    let sum_from = |start: Vec<Tensor>| {
        let test = |all: Vec<Tensor>| Ok(vec![ops::binary(BinaryOp::Lt, &all[0], 4)?]);
        let body = |all: Vec<Tensor>| {
            Ok(vec![ops::add(&all[0], 1)?, ops::add(&all[1], &ops::take(&table, &all[0], None)?)?])
        };
        let first = cond(
            &test(start.clone())?[0],
            |_| Ok(vec![ops::take(&table, &start[0], None)?]),
            |_| Ok(vec![Tensor::scalar(-1, DType::I64)?]),
            &[],
        )?;
        Ok([while_loop(test, body, &[start[0].clone(), Tensor::scalar(0, DType::I64)?])?, first].concat())
    };
    for (starts, expected) in
        [(&[9i64, 0, 3][..], [9, 4, 4, 0, 10, 4, -1, 1, 4].to_vec()), (&[7], vec![7, 0, -1]), (&[], vec![])]
    {
        let results =
            vmap(sum_from, &[Tensor::from_slice(starts, &[starts.len()]).unwrap()], &[Some(0)], &[Some(0)])
                .unwrap();
        assert_eq!(ops::concat(&results, 0).unwrap().to_vec::<i64>().unwrap(), expected);
    }
}

#[test]
fn every_turn_draws_its_own_numbers() {
    let _settings = settings();
    let noise = || {
        ops::add(&random::uniform(0.0, 1.0, &[2], DType::F64)?, &random::normal(0.0, 1.0, &[2], DType::F64)?)
    };
    random::set_seed(3);
    let scanned = scan(|_| Ok(vec![noise()?]), &[], &[], Some(5)).unwrap();
    random::set_seed(3);
    assert_same("draws", &scanned, &[ops::stack(&[(); 5].map(|()| noise().unwrap()), 0).unwrap()]);

    let test = |all: Vec<Tensor>| Ok(vec![is_below(&all[0], 4000.0)?]);
    let body = |all: Vec<Tensor>| {
        Ok(vec![ops::add(&all[0], 1)?, ops::add(&all[1], &random::uniform(0.0, 1.0, &[8], DType::F64)?)?])
    };
    let sums = while_loop(
        test,
        body,
        &[Tensor::scalar(0, DType::I32).unwrap(), ops::zeros(&[8], DType::F64).unwrap()],
    )
    .unwrap();
    assert!(values(&sums[1]).iter().all(|sum| (sum - 2000.0).abs() < 100.0), "{:?}", values(&sums[1]));
}

#[test]
fn a_long_loop_and_its_gradient_are_a_few_steps() {
    let decay = |x: Vec<Tensor>| {
        Ok(scan(|v: Vec<Tensor>| Ok(vec![ops::mul(&v[0], 0.9999)?]), &x, &[], Some(20_000))?.remove(0))
    };
    let (compiled, x) = (Compiled::default(), [Tensor::scalar(3, DType::F64).unwrap()]);
    let gradient = |x: Vec<Tensor>| Ok(value_and_grad(decay, &x, &[0])?.1);
    let text = compiled.describe(gradient, &x).unwrap();
    assert!(text.lines().count() < 20 && !text.contains("20000"), "a linear turn keeps nothing:\n{text}");
    assert_close(&compiled.call(gradient, &x).unwrap()[0], &[0.9999f64.powi(20_000)], 100.0);
}

#[test]
fn no_turns_leave_the_carried_values() {
    let x = doubles([&[2], &[0, 2]]);
    let function = |x: &[Tensor]| {
        scan(|all: Vec<Tensor>| Ok(vec![ops::mul(&all[0], &all[1])?; 2]), &x[..1], &x[1..], None)
    };
    assert_same("values", &function(&x).unwrap(), &x);
    assert_same(
        "gradients",
        &GRAD(&function, &x).unwrap(),
        &[ops::unary(UnaryOp::Cos, &x[0]).unwrap(), x[1].clone()],
    );
}
